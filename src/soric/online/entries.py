"""Catalog entries of the online rules."""

from soric.core.calls import call
from soric.core.catalog import UNDER_ANY_DEPENDENCE, Audit, Procedure, Twin
from soric.core.guarantee import ANY_DEPENDENCE, INDEPENDENCE, POSITIVE_DEPENDENCE, VALID_PVALUES
from soric.core.statements import Assumption

ORDER = Assumption(
    "order", "No test's place in the stream, or whether it enters, depends on its own result."
)
FIXED_TIME = Assumption(
    "fixed_time", "The FDR is that of all discoveries up to any fixed number of tests."
)
ANY_TIME = Assumption(
    "any_time", "The FDR is that of all discoveries so far, whenever the stream is stopped."
)
OVERLAP = Assumption(
    "overlap",
    "Unless the tests are independent, when each one finishes does not depend on the data.",
)

_INDEPENDENT = (
    Audit("stream", min_power=0.25, n_reps=150),
    Audit("stream", {"signals": 0, "stop": True}),
    Audit("stream", {"m": 5, "signals": 0}, {"gamma": [0.2] * 5}),
    Audit("stream", {"signals": 0.5}, min_power=0.35, n_reps=0),
    Audit("stream", {"ordered": True, "signals": 0, "m": 100}, n_reps=50),
    Audit("roughly_sorted_stream", n_reps=50),
    Audit("roughly_sorted_stream", {"m": 30}, n_reps=0, ordinary=("small n",)),
    Audit("roughly_sorted_stream", {"signals": 0.01, "noise": 0, "moved": 10}, n_reps=30),
    Audit("censored_stream", n_reps=100),
    Audit("censored_stream", {"signals": 0.1, "exact": 5}, n_reps=0, ordinary=("ties",)),
)
# All wealth is staked at once, so that the bound is nearly met.
_ALL_IN = Audit(
    "stream",
    {"m": 12, "signals": 0},
    {"alpha": 0.2, "w0": 0.2, "gamma": [1.0]},
    n_reps=100,
    twin=Twin(options={"w0": 0.4}, reason="The initial wealth is given, so it doubles too."),
)
_RAMDAS_2018 = (
    "Ramdas, Zrnic, Wainwright and Jordan (2018). SAFFRON: an adaptive algorithm for online "
    "control of the false discovery rate. ICML."
)
_JAVANMARD = (
    "Javanmard and Montanari (2018). Online rules for control of false discovery rate and false "
    "discovery exceedance. Annals of Statistics 46, 526-554. doi:10.1214/17-AOS1559."
)
_CORRELATED = Audit("stream", {"rho": 0.8, "signals": 0}, covered=False)

_HALF_CENSORED = {"signals": 0.1, "steps": (0.05, 1), "exact": 2}
_MOSTLY_CENSORED = {"signals": 0.3, "steps": (0.2, 1), "exact": 20}

_DECIDED_ONCE = "Each test is decided once, so it allows no second look at one."

LOND = Procedure(
    name="online.LOND",
    title="the LOND procedure",
    purpose="Online FDR for dependent tests, or tests that overlap in time.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, POSITIVE_DEPENDENCE, ORDER, FIXED_TIME),
    source="Javanmard and Montanari 2015; Zrnic, Ramdas and Jordan 2021",
    references=(
        _JAVANMARD,
        "Zrnic, Ramdas and Jordan (2021). Asynchronous online testing of multiple hypotheses. "
        "Journal of Machine Learning Research 22.",
    ),
    call=call().then("test_many", "p"),
    caveat=_DECIDED_ONCE,
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    over_time=True,
    audits=(
        *_INDEPENDENT,
        Audit("stream", {"rho": 0.5}, min_power=0.25, n_reps=150),
        Audit("stream", {"rho": 0.5, "stop": True, "signals": 0}, {"dependence": "any"}),
        Audit("stream", {}, {"dependence": "any"}, min_power=0.1, n_reps=100),
        Audit("stream", {"m": 2, "signals": 0}, {"gamma": [0.5] * 2}, n_reps=100, twin=Twin()),
        Audit("overlapping_stream", min_power=0.25, n_reps=100),
        Audit("stream_of_shares", {}, {"gamma": [0.02] * 50}, n_reps=0, ordinary=("ties",)),
    ),
)
LORD = Procedure(
    name="online.LORD",
    title="the LORD++ procedure",
    purpose="Online FDR for independent tests, with levels that rise after each discovery.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE, ORDER, FIXED_TIME),
    source="Ramdas, Yang, Wainwright and Jordan 2017",
    references=(
        _JAVANMARD,
        "Ramdas, Yang, Wainwright and Jordan (2017). Online control of the false discovery rate "
        "with decaying memory. NeurIPS.",
    ),
    call=call().then("test_many", "p"),
    caveat=_DECIDED_ONCE,
    claim="discoveries",
    evidence="p",
    dependence="independent",
    over_time=True,
    rank="usual",
    aliases=("lord++",),
    audits=(*_INDEPENDENT, _ALL_IN),
)
SAFFRON = Procedure(
    name="online.SAFFRON",
    title="the SAFFRON procedure",
    purpose="More power than LORD++ where many of the independent tests are real effects.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE, ORDER, FIXED_TIME),
    source="Ramdas, Zrnic, Wainwright and Jordan 2018",
    references=(_RAMDAS_2018,),
    call=call().then("test_many", "p"),
    caveat=_DECIDED_ONCE,
    claim="discoveries",
    evidence="p",
    dependence="independent",
    over_time=True,
    audits=(*_INDEPENDENT, _ALL_IN, _CORRELATED),
)
ADDIS = Procedure(
    name="online.ADDIS",
    title="the ADDIS procedure",
    purpose="More power than SAFFRON where null p-values pile up near 1, as one-sided ones can.",
    error_rate="FDR",
    assumptions=(
        Assumption(
            "uniformly_conservative",
            "Each null p-value stays valid below tau: P(p <= x tau | p <= tau) <= x.",
        ),
        INDEPENDENCE,
        ORDER,
        FIXED_TIME,
    ),
    source="Tian and Ramdas 2019",
    references=(
        "Tian and Ramdas (2019). ADDIS: an adaptive discarding algorithm for online FDR control "
        "with conservative nulls. NeurIPS.",
    ),
    call=call().then("test_many", "p"),
    caveat=_DECIDED_ONCE,
    claim="discoveries",
    evidence="p",
    dependence="independent",
    over_time=True,
    audits=(
        *_INDEPENDENT,
        Audit("stream", {"null_shift": -1}, min_power=0.6, n_reps=100),
        Audit("rounded_stream", min_power=0.8, n_reps=30),
        Audit("censored_stream", {"signals": 0.1, "steps": (0.2, 0.6, 1)}, n_reps=100),
        Audit("censored_stream", _HALF_CENSORED, min_power=0.35, n_reps=30, ordinary=("ties",)),
        Audit("censored_stream", {**_HALF_CENSORED, "decimals": 1}, n_reps=0, ordinary=("ties",)),
        Audit("censored_stream", _MOSTLY_CENSORED, n_reps=0, ordinary=("ties",)),
        _ALL_IN,
        Audit("stream", {"rho": 0.3, "signals": 0.4}, n_reps=0, ordinary=("blocks",)),
        _CORRELATED,
    ),
)
ALPHA_INVESTING = Procedure(
    name="online.AlphaInvesting",
    title="monotone alpha-investing",
    purpose="Online FDR for independent tests, in which a discovery costs nothing.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE, ORDER, FIXED_TIME),
    source="Foster and Stine 2008; Ramdas, Zrnic, Wainwright and Jordan 2018",
    references=(
        "Foster and Stine (2008). Alpha-investing: a procedure for sequential control of expected "
        "false discoveries. JRSS B 70, 429-444. doi:10.1111/j.1467-9868.2007.00643.x.",
        _RAMDAS_2018,
    ),
    call=call().then("test_many", "p"),
    caveat=_DECIDED_ONCE,
    claim="discoveries",
    evidence="p",
    dependence="independent",
    over_time=True,
    aliases=("alpha_investing",),
    audits=(*_INDEPENDENT, _ALL_IN),
)
ELOND = Procedure(
    name="online.ELOND",
    title="the e-LOND procedure",
    purpose="Online FDR from e-values, under any dependence and whenever the stream stops.",
    error_rate="FDR",
    assumptions=(
        Assumption("valid_evalues", "Each null e-value has an expectation of at most 1."),
        ANY_DEPENDENCE,
        ORDER,
        ANY_TIME,
    ),
    source="Xu and Ramdas 2024; Fischer, Xu and Ramdas 2024",
    references=(
        "Xu and Ramdas (2024). Online multiple testing with e-values. AISTATS, 3997-4005.",
        "Fischer, Xu and Ramdas (2024). An online generalization of the (e-)Benjamini-Hochberg "
        "procedure. Preprint.",
    ),
    call=call().then("test_many", "e"),
    caveat=_DECIDED_ONCE,
    claim="discoveries",
    evidence="e",
    dependence="any",
    over_time=True,
    rank="usual",
    aliases=("e_lond",),
    audits=(
        Audit("stream", {"evalues": True, "shift": 4}, min_power=0.3, n_reps=150),
        Audit("stream", {"evalues": True, "rho": 0.8, "signals": 0, "stop": True}),
        Audit("all_or_nothing_stream", {}, {"gamma": [0.5] * 2}, n_reps=100, twin=Twin()),
        Audit("overlapping_stream", {"evalues": True, "shift": 4}, min_power=0.3, n_reps=50),
    ),
)
TRUE_DISCOVERIES = Procedure(
    name="online.true_discoveries",
    title="online bounds on true discoveries",
    purpose="Bound the real effects in any set of a stream's tests, whenever it is stopped.",
    error_rate="simultaneous coverage",
    assumptions=(
        Assumption(
            "sequential_evalues",
            "Given all earlier tests, each null e-value has an expectation of at most 1, as it has "
            "if every test uses new data.",
        ),
        ORDER,
    ),
    source="Fischer and Ramdas 2024",
    references=(
        "Fischer and Ramdas (2024). Admissible online closed testing must employ e-values. "
        "arXiv:2407.15733.",
    ),
    call=call("e").then("at_least", "indices"),
    caveat=_DECIDED_ONCE,
    claim="bound",
    evidence="e",
    dependence="independent",
    over_time=True,
    audits=(
        Audit("counted_stream", min_power=0.4, n_reps=100),
        Audit("counted_stream", {"signals": 0.8, "shift": 1}, {"hedge": False}, 0.05, 100),
        Audit("counted_stream", {"signals": 0, "shift": 0.5}, {"hedge": False}, 0, 0, twin=Twin()),
        Audit("counted_stream", {"signals": 0, "rho": 0.5}, covered=False),
    ),
)
