"""Catalog entries of the sequential procedures."""

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin, Variant
from soric.core.guarantee import NORMAL_INCREMENTS, PLANNED_LOOKS
from soric.core.statements import Assumption
from soric.sequential.assumptions import (
    ALLOCATION,
    ARRIVAL,
    BOUNDED_DATA,
    KNOWN_SIGMA,
    MONITORING,
    RATES,
    THIRD_MOMENT,
)

_ERROR = "type I error"

_HOWARD = (
    "Howard, Ramdas, McAuliffe and Sekhon (2021). Time-uniform, nonparametric, nonasymptotic "
    "confidence sequences. Annals of Statistics 49, 1055-1080. doi:10.1214/20-AOS1991."
)
_ROBBINS = (
    "Robbins (1970). Statistical methods related to the law of the iterated logarithm. Annals of "
    "Mathematical Statistics 41, 1397-1409."
)
_BETTING = (
    "Waudby-Smith and Ramdas (2024). Estimating means of bounded random variables by betting. "
    "JRSS B 86, 1-27. doi:10.1093/jrsssb/qkad009."
)
_EBH = (
    "Wang and Ramdas (2022). False discovery rate control with e-values. JRSS B 84, 822-852. "
    "doi:10.1111/rssb.12489."
)
_GAMES = (
    "Ramdas, Grünwald, Vovk and Shafer (2023). Game-theoretic statistics and safe anytime-valid "
    "inference. Statistical Science 38, 576-601. doi:10.1214/23-STS894."
)

_NO_COVARIATES = {"nonlinearity": "It has no covariates."}
_OWN_UNITS = {
    **_NO_COVARIATES,
    "blocks": "A plain sequence does not say which values belong together; give one per unit.",
}
_BINARY = {
    **_NO_COVARIATES,
    "heavy tails": "Outcomes are 0 or 1.",
    "unequal spreads": "A rate fixes the spread of outcomes that are 0 or 1.",
}
_UNENDING = "A test that may go on for ever has spent only part of its level at any one size."


def _at(factor: float) -> Twin:
    return Twin(factor=factor, reason=_UNENDING)


def _peeking(ordinary: tuple[str, ...], options: dict[str, float], **settings: object) -> Audit:
    return Audit("peeking_ordinary", settings, options, n_reps=80, ordinary=ordinary)


def _unbounded(**options: float) -> tuple[Audit, ...]:
    return (
        _peeking(("skew",), options, law="log-normal"),
        _peeking(("skew", "ties"), options, law="revenue", n=2000),
        _peeking(("heavy tails",), options, law="t3"),
        _peeking(("small n", "ties"), options, law="poisson", n=20),
        _peeking(("unequal sizes", "skew"), options, law="revenue", ratio=19, n=200),
    )


GAUSSIAN_MEAN = Procedure(
    name="sequential.GaussianMean",
    title="the normal-mixture sequential test",
    purpose="Test a mean, or a difference of two, at any time, when the variance is known.",
    error_rate=_ERROR,
    assumptions=(KNOWN_SIGMA, ARRIVAL),
    source="Robbins 1970; Howard, Ramdas, McAuliffe and Sekhon 2021",
    references=(_ROBBINS, _HOWARD),
    not_ordinary={**_OWN_UNITS, "unequal spreads": "The call states one sigma for both arms."},
    call=call(sigma=1).then("update", "x").then("result"),
    claim="test",
    evidence="data",
    dependence="independent",
    over_time=True,
    audits=(
        Audit("peeking_normal", {}, {"sigma": 1}),
        Audit("peeking_normal", {"samples": 2}, {"sigma": 1, "n": 100}, n_reps=150),
        Audit("peeking_normal", {}, {"sigma": 1, "alternative": "greater"}, n_reps=150),
        Audit(
            "peeking_normal", {"shift": 0.25, "share": 0.5}, {"sigma": 1}, min_power=0.8, n_reps=100
        ),
        Audit("peeking_normal", {}, {"sigma": 0.7}, covered=False),
        Audit("peeking_normal", {"n": 1000}, {"sigma": 1, "alpha": 0.2}, n_reps=0, twin=_at(3)),
        *_unbounded(sigma=1),
    ),
)
T_TEST = Procedure(
    name="sequential.TTest",
    title="the anytime-valid t-test",
    purpose="Test a mean, or a difference of two, at any time, with unknown variance.",
    error_rate=_ERROR,
    kind="asymptotic",
    assumptions=(THIRD_MOMENT, ARRIVAL),
    source="Lai 1976; Pérez-Ortiz, Lardy, de Heide and Grünwald 2024; Grünwald and Koolen 2026",
    references=(
        "Lai (1976). On confidence sequences. Annals of Statistics 4, 265-280.",
        "Hall (1992). On the removal of skewness by transformation. JRSS B 54, 221-228.",
    ),
    variants=(Variant({"method": "normal"}, kind="finite-sample"),),
    not_ordinary=_OWN_UNITS,
    call=call().then("update", "x", "y").then("result"),
    claim="test",
    evidence="data",
    dependence="independent",
    over_time=True,
    audits=(
        Audit("peeking_normal", {"sd": 7}),
        Audit("peeking_normal", {"samples": 2, "sd": 0.1}, n_reps=150),
        Audit("peeking_normal", {"n": 200}, {"alternative": "greater"}, n_reps=100),
        Audit("peeking_normal", {"shift": 0.25, "share": 0.5}, min_power=0.8, n_reps=100),
        Audit("peeking_ordinary", {"law": "log-normal"}, {"method": "normal"}, covered=False),
        Audit("peeking_normal", {"n": 1000}, {"alpha": 0.2}, n_reps=0, twin=_at(3)),
        *_unbounded(),
        _peeking(("unequal spreads", "skew"), {}, law="log-normal", ratio=1, spread=3),
        _peeking(("unequal spreads", "ties"), {}, law="revenue", ratio=1, spread=3),
        _peeking(("unequal spreads", "unequal sizes"), {}, ratio=9, spread=3, n=100),
    ),
)
BOUNDED_MEAN = Procedure(
    name="sequential.BoundedMean",
    title="the betting test of a bounded mean",
    purpose="Test the mean of bounded data, or a difference of two, at any time, with no model.",
    error_rate=_ERROR,
    assumptions=(BOUNDED_DATA, ARRIVAL),
    source="Waudby-Smith and Ramdas 2024 for the bets; Howard, Ramdas, McAuliffe and Sekhon 2021",
    references=(_BETTING, _HOWARD),
    not_ordinary={**_NO_COVARIATES, "heavy tails": "The data are bounded."},
    call=call(null=0.5, bounds=(0, 1)).then("update", "x").then("result"),
    claim="test",
    evidence="data",
    dependence="independent",
    over_time=True,
    rank="usual",
    audits=(
        Audit("peeking_bounded", {}, {"effect": 0.2}, n_reps=200),
        Audit(
            "peeking_bounded",
            {"null": 0.05},
            {"alternative": "less", "n": 100},
            n_reps=100,
            ordinary=("skew", "ties"),
        ),
        Audit("peeking_bounded", {"n": 15}, n_reps=60, ordinary=("small n",)),
        Audit("peeking_bounded", {"n": 100}, {"effect": 0.2}, n_reps=0, twin=Twin()),
        Audit("peeking_capped", n_reps=40, ordinary=("unequal spreads", "skew")),
        Audit("peeking_bounded", {"shift": 0.15, "share": 0.5}, min_power=0.8, n_reps=60),
        Audit("peeking_interval", min_power=0.9, n_reps=40),
        Audit("peeking_interval", {"mean": 0.05, "concentration": 2}, {"n": 500}, n_reps=0),
        Audit(
            "peeking_rates",
            {"ratio": 3, "drift": 0.8},
            {"effect": 0.1},
            n_reps=60,
            ordinary=("unequal sizes", "blocks"),
        ),
        Audit("peeking_rates", {"shift": 0.2, "share": 0.5}, min_power=0.7, n_reps=40),
    ),
)
TWO_PROPORTIONS = Procedure(
    name="sequential.TwoProportions",
    title="the anytime-valid test of two proportions",
    purpose="Compare two conversion rates at any time, from outcomes or daily counts.",
    error_rate=_ERROR,
    assumptions=(RATES, ALLOCATION, ARRIVAL),
    source="Turner, Ly and Grünwald 2024; Howard, Ramdas, McAuliffe and Sekhon 2021",
    references=(
        _HOWARD,
        "Turner, Ly and Grünwald (2024). Generic e-variables for exact sequential k-sample tests "
        "that allow for optional stopping. Journal of Statistical Planning and Inference 230.",
    ),
    not_ordinary=_BINARY,
    call=call().then("update", "x", "y").then("result"),
    claim="test",
    evidence="data",
    dependence="independent",
    over_time=True,
    rank="usual",
    audits=(
        Audit("peeking_rates"),
        Audit("peeking_rates", {"ratio": 3, "drift": 0.8}, {"alternative": "greater"}, n_reps=100),
        Audit("peeking_rates", {"ratio": 3, "drift": 0.8}, {"method": "plugin"}, n_reps=60),
        Audit(
            "peeking_rates",
            {"ratio": 19, "baseline": 0.02, "drift": 0.8},
            n_reps=40,
            ordinary=("skew", "ties", "unequal sizes", "blocks"),
        ),
        Audit("peeking_rates", {"n": 20}, n_reps=60, ordinary=("small n",)),
        Audit("peeking_days", {}, {"alpha": 0.2}, n_reps=0, twin=_at(4)),
        Audit("peeking_rates", {"shift": 0.15, "share": 0.5}, min_power=0.7, n_reps=100),
    ),
)
CONFIDENCE_SEQUENCE = Procedure(
    name="sequential.confidence_sequence",
    title="a confidence sequence",
    purpose="Intervals for a mean or a difference that hold at every sample size together.",
    error_rate="time-uniform coverage",
    assumptions=(BOUNDED_DATA, ARRIVAL),
    source="Howard, Ramdas, McAuliffe and Sekhon 2021; Waudby-Smith and Ramdas 2024",
    references=(_HOWARD, _BETTING),
    not_ordinary=_OWN_UNITS,
    call=call("x", bounds=(0, 1)),
    claim="intervals",
    evidence="data",
    dependence="independent",
    over_time=True,
    audits=(
        Audit("bounded_sequence", {}, {"grid": 1000}, min_power=0.9, n_reps=40),
        Audit("bounded_sequence", {"mean": 0.503, "concentration": 20}, min_power=0.9, n_reps=30),
        *(
            Audit("bounded_sequence", {}, {"method": method}, min_power=0.7, n_reps=100)
            for method in ("empirical_bernstein", "hoeffding", "plugin_hoeffding", "normal_mixture")
        ),
        Audit("bounded_sequence", {"lift": 0.2}, min_power=0.3, n_reps=30),
        Audit("bounded_sequence", {"lift": 0.2, "ratio": 3}, min_power=0.3, n_reps=60),
        Audit("normal_sequence", {}, {"sigma": 1}, min_power=0.7, n_reps=150),
        Audit("normal_sequence", {"samples": 2}, {"method": "t"}, min_power=0.7, n_reps=150),
        Audit(
            "bounded_sequence",
            {"mean": 0.05, "n": 30},
            n_reps=40,
            ordinary=("skew", "ties", "small n"),
        ),
        Audit(
            "bounded_sequence",
            {"mean": 0.03, "lift": 0.4, "ratio": 9},
            n_reps=30,
            ordinary=("unequal sizes", "unequal spreads"),
        ),
        Audit(
            "normal_sequence",
            {"law": "log-normal"},
            {"method": "t"},
            n_reps=80,
            ordinary=("skew", "heavy tails"),
        ),
        Audit("bounded_sequence", {"n": 100}, {"grid": 100, "alpha": 0.2}, n_reps=0, twin=_at(3)),
    ),
)
MONITOR = Procedure(
    name="sequential.monitor",
    title="e-BH on e-processes",
    purpose="FDR control over many running experiments, whenever you look or stop.",
    error_rate="FDR",
    assumptions=(
        Assumption("valid_processes", "Each experiment meets the assumptions of its e-process."),
        *MONITORING,
    ),
    source="Wang and Ramdas 2022; Wang, Dandapanthula and Ramdas 2025",
    references=(_EBH,),
    call=call("processes"),
    claim="discoveries",
    evidence="e",
    dependence="any",
    accepts=("weights",),
    over_time=True,
    audits=(
        Audit("daily_experiments", {"m": 3, "days": 8}, n_reps=20),
        Audit("daily_experiments", {"m": 4, "days": 6, "signals": 0.5}, min_power=0.4, n_reps=20),
        Audit("stopped_products", n_reps=0, twin=Twin()),
    ),
)
MONITOR_COUNTS = Procedure(
    name="sequential.monitor_counts",
    title="e-BH on anytime-valid tests of two proportions",
    purpose="FDR control over many A/B tests from a table of their daily counts.",
    error_rate="FDR",
    assumptions=(RATES, ALLOCATION, *MONITORING),
    source="Wang and Ramdas 2022; Howard, Ramdas, McAuliffe and Sekhon 2021",
    references=(_EBH, _HOWARD),
    not_ordinary=_BINARY,
    call=call("experiment", "successes_x", "n_x", "successes_y", "n_y"),
    claim="discoveries",
    evidence="data",
    dependence="any",
    over_time=True,
    audits=(
        Audit("daily_counts", {"m": 4, "days": 4, "signals": 0.5}, min_power=0.5, n_reps=20),
        Audit("daily_counts", {"m": 2, "days": 30}, n_reps=40),
        Audit(
            "daily_counts",
            {"m": 2, "days": 30, "drift": 0.8},
            n_reps=40,
            ordinary=("blocks", "unequal sizes"),
        ),
        Audit(
            "daily_counts",
            {"m": 2, "days": 4, "users": 10},
            n_reps=40,
            ordinary=("skew", "ties", "small n"),
        ),
        Audit(
            "daily_counts",
            {"m": 1, "days": 200, "users": 2000},
            {"alpha": 0.2},
            n_reps=0,
            twin=_at(4),
        ),
        Audit("daily_counts", {"m": 1, "days": 30, "drift": 0.8}, {"method": "plugin"}, n_reps=40),
    ),
)
PRODUCT = Procedure(
    name="sequential.Product",
    title="a product of conditional e-values",
    purpose="Test at any time, and get a confidence sequence, from e-values of your own making.",
    error_rate=_ERROR,
    assumptions=(
        Assumption(
            "conditional_evalues",
            "Under its null and given all that came before, each factor has a mean of at most 1.",
        ),
    ),
    source="Ville 1939; Grünwald, de Heide and Koolen 2024",
    references=(_GAMES,),
    call=call().then("update", "e").then("result"),
    claim="test",
    evidence="e",
    dependence="independent",
    over_time=True,
    audits=(
        Audit("likelihood_ratios", twin=Twin()),
        Audit("likelihood_ratios", {"share": 0.5}, min_power=0.9, n_reps=100),
    ),
)
POISSON_RATE = Procedure(
    name="sequential.PoissonRate",
    title="the anytime-valid test of Poisson rates",
    purpose="Test a rate of events, or the ratio of two, at any time.",
    error_rate=_ERROR,
    kind="asymptotic",
    assumptions=(
        Assumption(
            "poisson_counts",
            "Counts are independent and Poisson given their exposures. Two arms' rates may drift "
            "between blocks, but their ratio does not.",
        ),
        ARRIVAL,
    ),
    source="Robbins 1970",
    references=(_ROBBINS, _GAMES),
    variants=(Variant({"dispersion": 1}, kind="finite-sample"),),
    call=call(null=1).then("update", "counts").then("result"),
    claim="test",
    evidence="data",
    dependence="independent",
    over_time=True,
    not_ordinary={**_NO_COVARIATES, "unequal spreads": "A rate fixes the spread of its counts."},
    audits=(
        Audit("peeking_events", {"n": 10}, n_reps=40, ordinary=("small n", "ties")),
        Audit("peeking_events", {"lift": 0.5, "share": 0.5}, min_power=0.8, n_reps=40),
        Audit("peeking_events", {"arms": 2, "lift": 0.8, "share": 0.5}, min_power=0.8, n_reps=30),
        Audit("peeking_events", {"arms": 2}, n_reps=40, ordinary=("unequal sizes", "blocks")),
        Audit("peeking_events", {"clustering": 4}, n_reps=60, ordinary=("skew", "heavy tails")),
        Audit(
            "peeking_events",
            {"clustering": 0.1, "rate": 30, "n": 30},
            n_reps=60,
            ordinary=("blocks",),
        ),
        Audit(
            "peeking_events",
            {"clustering": 0.05, "rate": 20, "n": 60, "uneven": 2},
            n_reps=0,
            ordinary=("unequal sizes",),
        ),
        Audit("peeking_events", {"rate": 60, "bursts": 0.12}, n_reps=0, ordinary=("heavy tails",)),
        Audit(
            "peeking_events",
            {"rate": 60, "bursts": 0.05, "clustering": 0.15},
            n_reps=0,
            ordinary=("heavy tails",),
        ),
        Audit("peeking_events", {"clustering": 0.07, "rate": 30}, n_reps=0, ordinary=("blocks",)),
        Audit(
            "peeking_events",
            {"rate": 30, "n": 60},
            {"alpha": 0.2, "dispersion": 1},
            n_reps=0,
            twin=_at(3),
        ),
    ),
)
SPENDING_BOUNDS = Procedure(
    name="sequential.spending_bounds",
    title="a group-sequential test by alpha spending",
    purpose="Test one hypothesis at a few interim looks, with a planned largest sample size.",
    error_rate="type I error",
    assumptions=(NORMAL_INCREMENTS, PLANNED_LOOKS),
    source="Lan and DeMets 1983",
    references=(
        "Lan and DeMets (1983). Discrete sequential boundaries for clinical trials. Biometrika "
        "70, 659-663.",
        "Jennison and Turnbull (2000). Group Sequential Methods with Applications to Clinical "
        "Trials. Chapman and Hall.",
    ),
    call=call("information", alpha=0.025).then("test", "p"),
    claim="test",
    evidence="p",
    dependence="any",
    over_time=True,
    audits=(
        Audit("interim_looks", {"shift": 3.0, "share": 0.5}, min_power=0.8),
        Audit("interim_looks", {}, {"alpha": 0.2}, twin=Twin()),
        Audit("interim_looks", {"information": (0.1, 0.11, 0.5, 0.9, 1.1)}, {"spending": "pocock"}),
    ),
)
