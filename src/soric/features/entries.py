"""The catalog entry of feature selection on any table."""

from soric.core.additive.assumptions import ADDITIVE_MODEL, MEAN_NULL
from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin, Variant
from soric.core.guarantee import POSITIVE_DEPENDENCE

_UNKNOWN = {"known": False}

SELECT = Procedure(
    name="features.select",
    title="robust conditional tests in an additive model",
    purpose="Select the columns of any table that matter given all the others, however few.",
    error_rate="FDR",
    kind="asymptotic",
    assumptions=(ADDITIVE_MODEL, MEAN_NULL, POSITIVE_DEPENDENCE),
    source="Hastie and Tibshirani 1986; MacKinnon and White 1985; Shah and Peters 2020",
    references=(
        "Hastie and Tibshirani (1986). Generalized additive models. Statistical Science 1, "
        "297-318.",
        "MacKinnon and White (1985). Some heteroskedasticity-consistent covariance matrix "
        "estimators with improved finite sample properties. Journal of Econometrics 29, 305-325.",
        "Shah and Peters (2020). The hardness of conditional independence testing and the "
        "generalised covariance measure. Annals of Statistics 48, 1514-1538.",
    ),
    call=call("X", "y"),
    variants=(Variant({"correction": "by"}, dependence="any"),),
    claim="features",
    evidence="data",
    dependence="positive",
    rank="dominant",
    audits=(
        Audit("mixed_table", min_power=0.7, n_reps=40, ordinary=("ties", "unequal sizes")),
        Audit("mixed_table", {"signals": 0, "law": "log-normal"}, n_reps=0, ordinary=("skew",)),
        Audit("mixed_table", {"law": "t3"}, min_power=0.6, n_reps=0, ordinary=("heavy tails",)),
        Audit("mixed_table", {"response": "binary"}, min_power=0.4, n_reps=0),
        Audit("mixed_table", {"response": "classes"}, min_power=0.3, n_reps=0),
        Audit("mixed_table", {"response": "count"}, min_power=0.5, n_reps=0),
        Audit("mixed_table", {"n": 40, "effect": 0.8}, n_reps=0, ordinary=("small n",)),
        Audit("gaussian_features", {**_UNKNOWN, "p": 4, "signals": 0}, n_reps=0, twin=Twin()),
        Audit("gaussian_features", _UNKNOWN, {"curves": False}, min_power=0.6, n_reps=0),
        Audit("gaussian_features", {**_UNKNOWN, "p": 120}, min_power=0.6, n_reps=0),
        Audit("gaussian_features", {**_UNKNOWN, "n": 200, "response": "skewed"}, n_reps=0),
        Audit("sized_features", min_power=0.8, n_reps=20, ordinary=("unequal spreads", "skew")),
        Audit("sized_features", {"n": 100, "p": 100}, n_reps=0),
        Audit("rare_features", min_power=0.7, n_reps=0, ordinary=("heavy tails", "small n")),
        Audit("curved_features", min_power=0.7, n_reps=20, ordinary=("nonlinearity", "blocks")),
        Audit("summed_features", min_power=0.9, n_reps=0, ordinary=("nonlinearity", "skew")),
        Audit("summed_features", {"link": "tanh"}, n_reps=0, ordinary=("nonlinearity",)),
        Audit("multiplied_features", min_power=0.9, n_reps=0, ordinary=("nonlinearity",)),
        Audit("multiplied_features", {"mean": 0.0}, n_reps=0, ordinary=("nonlinearity",)),
        Audit(
            "multiplied_features",
            {"n": 100, "p": 80},
            min_power=0.5,
            n_reps=0,
            ordinary=("nonlinearity", "small n"),
        ),
        Audit("serial_features", min_power=0.9, n_reps=0, ordinary=("blocks",)),
        Audit("serial_features", {"n": 400, "run": 10}, n_reps=0, ordinary=("blocks",)),
        Audit("serial_features", {"n": 100, "run": 5}, n_reps=0, ordinary=("blocks", "small n")),
        Audit(
            "serial_features", {"n": 100, "run": 5, "signals": 0}, n_reps=0, ordinary=("blocks",)
        ),
        Audit("serial_features", {"rho": 0.95}, n_reps=0, ordinary=("blocks",)),
        Audit("serial_features", {"binary": True, "signals": 0}, n_reps=0, ordinary=("blocks",)),
        Audit("curved_features", {"n": 80, "p": 80}, n_reps=0),
    ),
)
