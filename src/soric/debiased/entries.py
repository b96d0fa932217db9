"""Catalog entries of the debiased lasso."""

from typing import Any

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin
from soric.core.serial_noise import NEIGHBOURS
from soric.core.statements import Assumption

LINEAR = Assumption("linear", "The mean of y is linear in the columns.")
LINK = Assumption("link", "The log odds, or log mean, is linear in the columns.")
INDEPENDENT = Assumption("independent_rows", "The rows' noise is independent.")
EQUAL_NOISE = Assumption("equal_noise", "The noise has the same variance in every row.")
SPARSE = Assumption(
    "sparse",
    "Few coefficients are nonzero, and no column is close to a combination of a few others.",
)
CHOSEN_BEFORE = Assumption("chosen_before", "The coordinates were chosen without looking at y.")

_ASSUMPTIONS = (LINEAR, NEIGHBOURS, SPARSE, CHOSEN_BEFORE)
_SIGNALS_ONLY = {"coordinates": (0, 1, 2)}
_ALL_AT_ONCE = {"simultaneous": True, "n_draws": 250}
_TEXTBOOK = {"adjust_df": False, "nodewise_penalty": 0.38}
_GLM = {"n": 200, "p": 120, "signals": 3}


def _ordinary(options: dict[str, Any], p: int = 150) -> tuple[Audit, ...]:
    cases: dict[tuple[str, ...], dict[str, Any]] = {
        ("skew", "unequal spreads"): {"columns": "log-normal", "spread": "mean"},
        ("skew", "unequal sizes"): {"columns": "rare", "law": "log-normal"},
        ("heavy tails", "small n"): {"n": 30, "p": 40, "law": "t3"},
        ("ties", "blocks"): {"columns": "blocks", "rho": 0.8, "law": "rounded"},
        ("blocks",): {"rho": 0.9, "signals": 6, "alternate": True, "effect": 1.0},
        ("nonlinearity",): {"curve": 0.5},
    }
    series: list[dict[str, Any]] = [{"p": 10, "run": 5}, {"n": 300, "p": 10, "memory": 0.95}]
    series.append({"n": 40, "p": 5, "run": 10})
    listed = [*cases.items(), *((("blocks",), case) for case in series)]
    scenario, sizes = "ordinary_coefficients", {"p": p, "signals": 3}
    return tuple(
        Audit(scenario, sizes | case, options, n_reps=0 if number else 30, ordinary=features)
        for number, (features, case) in enumerate(listed)
    )


LASSO = Procedure(
    name="debiased.lasso",
    title="the debiased lasso",
    purpose="Intervals for the coefficients of a sparse model with more columns than rows.",
    error_rate="coverage",
    kind="asymptotic",
    assumptions=_ASSUMPTIONS,
    source="Zhang and Zhang 2014; van de Geer et al. 2014; Javanmard and Montanari 2014; "
    "Bellec and Zhang 2022",
    references=(
        "Zhang and Zhang (2014). Confidence intervals for low dimensional parameters in high "
        "dimensional linear models. JRSS B 76, 217-242.",
        "van de Geer, Bühlmann, Ritov and Dezeure (2014). On asymptotically optimal confidence "
        "regions and tests for high-dimensional models. Annals of Statistics 42, 1166-1202. "
        "doi:10.1214/14-AOS1221.",
        "Javanmard and Montanari (2014). Confidence intervals and hypothesis testing for "
        "high-dimensional regression. JMLR 15, 2869-2909.",
        "Bellec and Zhang (2022). De-biasing the lasso with degrees-of-freedom adjustment. "
        "Bernoulli 28, 713-743.",
    ),
    call=call("X", "y"),
    claim="intervals",
    evidence="data",
    dependence="any",
    rank="usual",
    audits=(
        Audit("high_dimensional", {}, _SIGNALS_ONLY, min_power=0.9, n_reps=100),
        Audit(
            "high_dimensional",
            {"signals": 0},
            {"coordinates": tuple(range(8))},
            n_reps=60,
            twin=Twin(),
        ),
        Audit("high_dimensional", {}, {**_SIGNALS_ONLY, "method": "jm"}, min_power=0.9, n_reps=60),
        Audit("high_dimensional", {"uneven": True}, {**_SIGNALS_ONLY, "robust": True}, n_reps=60),
        Audit("high_dimensional", {"p": 10}, min_power=0.9, n_reps=60),
        Audit("high_dimensional", {"n": 40, "p": 44}, _ALL_AT_ONCE, n_reps=0),
        Audit("high_dimensional", {"rho": 0.9}, _SIGNALS_ONLY, n_reps=0),
        Audit("high_dimensional", {"rho": 0.9}, {**_SIGNALS_ONLY, **_TEXTBOOK}, covered=False),
        Audit(
            "high_dimensional",
            {"uneven": True},
            {"coordinates": (0,), "robust": False},
            covered=False,
        ),
        *_ordinary(_SIGNALS_ONLY),
        *(
            Audit(
                "ordinary_coefficients",
                {"p": p, "rho": rho, "signals": 6, "alternate": True, "effect": 1.0},
                _SIGNALS_ONLY,
                min_power=0.9,
                n_reps=0,
                ordinary=("blocks",),
            )
            for p, rho in ((800, 0.5), (2100, 0.35))
        ),
        Audit(
            "ordinary_coefficients",
            {**_GLM, "family": "binomial"},
            _SIGNALS_ONLY,
            min_power=0.8,
            n_reps=30,
        ),
        Audit(
            "ordinary_coefficients",
            {"n": 200, "p": 300, "family": "binomial", "rho": 0.5, "signals": 6}
            | {"alternate": True, "effect": 1.0},
            _SIGNALS_ONLY,
            min_power=0.8,
            n_reps=0,
        ),
        Audit(
            "ordinary_coefficients",
            {**_GLM, "family": "poisson", "effect": 0.3, "size": 2.0},
            _SIGNALS_ONLY,
            n_reps=0,
        ),
    ),
)
STEP_DOWN = Procedure(
    name="debiased.step_down",
    title="bootstrap step-down tests on the debiased lasso",
    purpose="Name nonzero coefficients of a sparse model with no false one among them.",
    error_rate="FWER",
    kind="asymptotic",
    assumptions=_ASSUMPTIONS,
    source="Zhang and Cheng 2017; Romano and Wolf 2005",
    references=(
        "Zhang and Cheng (2017). Simultaneous inference for high-dimensional linear models. "
        "JASA 112, 757-768. doi:10.1080/01621459.2016.1166114.",
        "Romano and Wolf (2005). Exact and approximate stepdown methods for multiple hypothesis "
        "testing. JASA 100, 94-108.",
    ),
    call=call("X", "y"),
    rank="narrow",
    claim="discoveries",
    evidence="data",
    dependence="any",
    audits=(
        Audit("high_dimensional_tests", {}, {"n_draws": 250}, min_power=0.7, n_reps=40),
        Audit(
            "high_dimensional_tests",
            {"p": 8, "signals": 0},
            {"n_draws": 100},
            n_reps=0,
            twin=Twin(),
        ),
        Audit("high_dimensional_tests", {"signals": 0}, {"n_draws": 250}, n_reps=0),
        *_ordinary({"n_draws": 200}, p=60),
        Audit(
            "ordinary_coefficients",
            {**_GLM, "p": 60, "family": "binomial", "columns": "rare", "effect": 0.5},
            {"n_draws": 200},
            n_reps=0,
        ),
    ),
)

_STREAMED = {"n": 2500, "p": 20, "signals": 3, "effect": 0.2}
STREAMING = Procedure(
    name="debiased.Streaming",
    title="the debiased lasso on a stream",
    purpose="Intervals for a regression's coefficients from batches of rows that are not kept.",
    error_rate="coverage",
    kind="asymptotic",
    assumptions=(
        *_ASSUMPTIONS,
        Assumption("row_order", "The rows so far were not picked by their y, given the columns."),
        Assumption("planned_look", "The time of this look was not chosen by earlier results."),
    ),
    source="Luo, Han, Lin and Huang 2021; van de Geer et al. 2014",
    references=(
        "Luo, Han, Lin and Huang (2021). Statistical inference in high-dimensional generalized "
        "linear models with streaming data. arXiv:2108.04437.",
        LASSO.references[1],
        "Duffield, Lund and Thorup (2007). Priority sampling for estimation of arbitrary subset "
        "sums. Journal of the ACM 54.",
    ),
    call=call().then("update", "X", "y").then("intervals"),
    rank="narrow",
    claim="intervals",
    evidence="data",
    dependence="any",
    audits=(
        Audit("streamed_rows", _STREAMED, min_power=0.9, n_reps=20, twin=Twin()),
        Audit("streamed_rows", {"p": 150}, _SIGNALS_ONLY, n_reps=0),
        *(
            Audit("streamed_rows", _STREAMED | case, _SIGNALS_ONLY, n_reps=0, ordinary=features)
            for case, features in (
                ({"columns": "log-normal", "spread": "column"}, ("skew", "unequal spreads")),
                ({"columns": "rare", "law": "log-normal"}, ("skew", "unequal sizes")),
                ({"n": 30, "law": "t3"}, ("heavy tails", "small n")),
                ({"columns": "blocks", "rho": 0.8, "law": "rounded"}, ("ties", "blocks")),
                ({"curve": 0.5}, ("nonlinearity",)),
                ({"memory": 0.95}, ("blocks",)),
                ({"run": 5}, ("blocks",)),
                ({"family": "binomial", "effect": 1.0}, ()),
                ({"family": "poisson", "size": 1.0}, ()),
                ({"n": 5000, "p": 5, "spread": "column", "ordered": 1.0}, ("unequal spreads",)),
                ({"n": 5000, "p": 5, "family": "binomial", "effect": 0.6, "ordered": 0.3}, ()),
            )
        ),
    ),
)
