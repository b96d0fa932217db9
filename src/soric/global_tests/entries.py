"""Catalog entries of the global tests."""

from typing import Any

from soric.core.calls import Call, Given, call
from soric.core.catalog import Audit, Dependence, Evidence, Procedure, Twin, Variant
from soric.core.guarantee import ANY_DEPENDENCE, POSITIVE_DEPENDENCE, VALID_PVALUES, Kind
from soric.core.statements import Assumption
from soric.global_tests.references import REFERENCES

_INDEPENDENT_TESTS = Assumption("independent_tests", "The tests are independent.")
INDEPENDENT = (VALID_PVALUES, _INDEPENDENT_TESTS)
UNIFORM = (
    Assumption("uniform_pvalues", "Each null p-value is exactly uniform, not merely valid."),
    _INDEPENDENT_TESTS,
)
SHARED_NOISE = Assumption(
    "shared_noise",
    "The tests are independent, or share no more normal noise than the families show. For those "
    "the level rests on simulation, not on a proof.",
)
TWO_MOMENTS = Assumption(
    "two_moments", "The level is approximate: gamma laws match two moments of the statistic."
)
_STANDARD_NORMAL = Assumption("standard_normal", "Each null z-score is standard normal.")
INDEPENDENT_NORMAL = (_STANDARD_NORMAL, _INDEPENDENT_TESTS)
KNOWN_CORR = Assumption(
    "known_corr", "The null z-scores are jointly standard normal with the given correlations."
)


def _audit(
    settings: dict[str, Any],
    power: float = 0.0,
    *,
    scenario: str = "global_batch",
    n_reps: int = 50,
    covered: bool = True,
    **options: Any,
) -> Audit:
    return Audit(scenario, settings, options, power, n_reps, covered)


def _independent(power: float, **options: Any) -> tuple[Audit, ...]:
    return (_audit({}, power, **options), _audit({"m": 3}, **options))


_DISCRETE = _audit({"steps": 5})
_CORRELATED = _audit({"rho": 0.5})
# Many families show their correlation, and are raised towards Simes'. A lone one cannot.
_RAISED = Audit("global_batch", {"rho": 0.5}, ordinary=("blocks",), n_reps=10)
_FAINT = {"rho": 0.3, "m": 4, "families": 2000, "two_sided": True, "signals": 1, "shift": 4}
_POOLED = (
    _RAISED,
    Audit("global_batch", {"rho": 0.3, "m": 4, "families": 1000}, ordinary=("blocks",), n_reps=0),
    Audit("global_batch", _FAINT, ordinary=("blocks",), n_reps=0),
    _audit({"rho": 0.5}, covered=False, dependence="independent"),
)
_CALIBRATED = _audit({"rho": 0.5, "tell": True}, 0.15, n_draws=199)
_WORST = _audit({}, scenario="global_worst_case")
_WORST_BREAKS = _audit({}, scenario="global_worst_case", covered=False)
_ANY = (_DISCRETE, _CORRELATED, _audit({"m": 2, "rho": -0.9}), _audit({"rho": 0.99}), _WORST)
_SIMULATED: dict[str, Any] = {"n_draws": 199}


def _sharp(scenario: str = "global_batch", **settings: Any) -> Audit:
    """Few tests to a family, where no test is conservative, so that a liberal twin shows."""
    return Audit(scenario, {"m": 2, **settings}, n_reps=0, twin=Twin())


_SHARP = _sharp()
_SHARP_Z, _SHARP_SERIES = _sharp("global_z_batch"), _sharp("global_z_batch", rho=0.5, tell=True)


def _test(
    name: str,
    title: str,
    purpose: str,
    source: str,
    audits: tuple[Audit, ...],
    assumptions: tuple[Assumption, ...] = INDEPENDENT,
    dependence: Dependence = "independent",
    evidence: Evidence = "p",
    plainest: Call | None = None,
    sharp: Audit = _SHARP,
    variants: tuple[Variant, ...] = (),
    **fields: Any,
) -> Procedure:
    sides = {"alternative": "two-sided"} if evidence == "p" else {}
    given_corr = Variant({"corr": Given("corr"), **sides}, dependence="known", kind="finite-sample")
    return Procedure(
        name=f"global_tests.{name}",
        title=title,
        purpose=purpose,
        error_rate="type I error",
        assumptions=assumptions,
        source=source,
        call=plainest or call(evidence),
        variants=() if dependence == "known" else (*variants, given_corr),
        claim="test",
        evidence=evidence,
        dependence=dependence,
        references=REFERENCES[name],
        audits=(*audits, sharp),
        **fields,
    )


BONFERRONI = _test(
    "bonferroni",
    "the Bonferroni global test",
    "Detect a few strong effects, under any dependence.",
    "Bonferroni 1936",
    (*_independent(0.5), *_ANY, _CALIBRATED),
    (VALID_PVALUES, ANY_DEPENDENCE),
    "any",
    rank="usual",
    accepts=("weights",),
)
TIPPETT = _test(
    "tippett",
    "Tippett's minimum p-value test",
    "Detect a few strong effects among independent tests.",
    "Tippett 1931",
    (*_independent(0.5), _DISCRETE),
)
SIMES = _test(
    "simes",
    "Simes' test",
    "Detect one or several strong effects; never worse than Bonferroni.",
    "Simes 1986; Benjamini and Yekutieli 2001",
    (*_independent(0.5), _DISCRETE, _CORRELATED),
    (VALID_PVALUES, POSITIVE_DEPENDENCE),
    "positive",
    rank="dominant",
    accepts=("weights",),
)
FISHER = _test(
    "fisher",
    "Fisher's combination test",
    "Pool many weak effects from independent tests.",
    "Fisher 1932",
    (*_independent(0.7), _DISCRETE, _CALIBRATED, *_POOLED),
)
PEARSON = _test(
    "pearson",
    "Pearson's combination test",
    "Detect an effect that nearly all of the independent tests share.",
    "Pearson 1933",
    (*_independent(0.21), _DISCRETE, _audit({}, against="large"), *_POOLED),
)
STOUFFER = _test(
    "stouffer",
    "Stouffer's combination test",
    "Pool independent studies of one effect, with weights for their sizes.",
    "Stouffer et al. 1949",
    (*_independent(0.5), _DISCRETE, _audit({"rho": 0.5, "tell": True}, 0.05), *_POOLED),
    accepts=("weights",),
)
_GAUSSIAN = (
    VALID_PVALUES,
    Assumption(
        "gaussian_dependence",
        "The tests are independent, or their z-scores are jointly normal with correlations of 0 "
        "or more. For those the level rests on simulation, not on a proof.",
    ),
)


def _textbook(title: str, source: str, kind: Kind) -> Variant:
    options = {"dependence": "independent"}
    return Variant(options, dependence="independent", kind=kind, title=title, source=source)


_HEAVY_TAILED = (
    *_independent(0.5),
    _DISCRETE,
    *(_audit({"m": m, "rho": rho}) for m, rho in ((5, 0.5), (100, 0.3))),
    _audit({"m": 1000, "rho": 0.15}, n_reps=0),
    _audit({}, 0.5, dependence="independent"),
    _audit({"m": 100, "rho": 0.3}, covered=False, dependence="independent"),
    _WORST_BREAKS,
)
CAUCHY = _test(
    "cauchy",
    "the Cauchy combination test, raised towards Simes' p-value",
    "Detect sparse effects among correlated tests, as in a gene or a region.",
    "Liu and Xie 2020; Simes 1986",
    (*_HEAVY_TAILED, _CALIBRATED),
    _GAUSSIAN,
    "positive",
    kind="model-based",
    variants=(_textbook("the Cauchy combination test", "Liu and Xie 2020", "finite-sample"),),
    accepts=("weights",),
    aliases=("acat",),
)
HARMONIC_MEAN = _test(
    "harmonic_mean",
    "the harmonic mean p-value, raised towards Simes'",
    "Detect sparse effects among correlated tests, unharmed by p-values near 1.",
    "Wilson 2019; Simes 1986",
    _HEAVY_TAILED,
    _GAUSSIAN,
    "positive",
    kind="model-based",
    variants=(_textbook("the harmonic mean p-value", "Wilson 2019", "asymptotic"),),
    accepts=("weights",),
    aliases=("hmp",),
)
MERGE = _test(
    "merge",
    "p-value merging",
    "Average p-values, such as those of repeated splits, under any dependence.",
    "Hommel 1983; Rüger 1978; Vovk and Wang 2020",
    (
        *_independent(0.3),
        *_ANY,
        *(
            _audit({"rho": 0.9}, method=m)
            for m in ("harmonic", "geometric", "median", "arithmetic")
        ),
        _audit({}, scenario="global_worst_case", method="harmonic"),
    ),
    (VALID_PVALUES, ANY_DEPENDENCE),
    "any",
)
BROWN = _test(
    "brown",
    "Brown's correction of Fisher's test",
    "Pool weak effects from tests with known correlations, without simulation.",
    "Brown 1975",
    (
        _audit({"rho": 0.5, "tell": True}, 0.15),
        _audit({"rho": 0.8, "m": 3, "tell": True}),
        _audit({"rho": 0.3, "tell": True, "two_sided": True}, 0.15),
        _audit({"rho": 0.3, "tell": True, "two_sided": True}, n_reps=0, alpha=0.001),
    ),
    (KNOWN_CORR, TWO_MOMENTS),
    "known",
    plainest=call("p", "corr", alternative="two-sided"),
    sharp=_sharp(rho=0.5, tell=True),
    kind="model-based",
)
CALIBRATE = _test(
    "calibrate",
    "a Monte Carlo test",
    "Give your own statistic an exact p-value under the null law that you describe.",
    "Dwass 1957; Barnard 1963",
    (_audit({}, 0.15, scenario="global_own_statistic", n_draws=199),),
    UNIFORM,
    "known",
    plainest=call("p", "statistic", null=Given("sampler")),
    sharp=Audit("global_own_statistic", {"m": 3}, {"n_draws": 99}, n_reps=0, twin=Twin()),
    rank="narrow",
)
KS = _test(
    "ks",
    "the Kolmogorov-Smirnov test",
    "Detect a broad excess of smallish p-values.",
    "Smirnov 1944; Birnbaum and Tingey 1951",
    (*_independent(0.25), _DISCRETE, *_POOLED, _audit({}, 0.1, one_sided=False)),
    aliases=("kolmogorov_smirnov",),
)
_QUADRATIC = (
    _audit({}, 0.25),
    _audit({"m": 8}),
    _audit({"m": 3}, n_reps=0),
    _audit({}, 0.2, one_sided=False),
    _DISCRETE,
    _audit({"null_shift": -0.5}, 0.02),
    _audit({"null_shift": -0.5}, covered=False, one_sided=False),
    _RAISED,
)
CRAMER_VON_MISES = _test(
    "cramer_von_mises",
    "the Cramér-von Mises test",
    "Detect a broad excess of smallish p-values, by its squared area.",
    "Cramér 1928; Csörgő and Faraway 1996",
    _QUADRATIC,
    sharp=_sharp(m=8),
    kind="asymptotic",
)
ANDERSON_DARLING = _test(
    "anderson_darling",
    "the Anderson-Darling test",
    "Detect a broad excess of small p-values, with more weight on the least.",
    "Anderson and Darling 1952; Marsaglia and Marsaglia 2004",
    _QUADRATIC,
    sharp=_sharp(m=8),
    kind="asymptotic",
)
HIGHER_CRITICISM = _test(
    "higher_criticism",
    "higher criticism",
    "Detect rare, weak effects without knowing how rare.",
    "Donoho and Jin 2004",
    (
        *_independent(0.5),
        _DISCRETE,
        _CALIBRATED,
        _RAISED,
        _audit({"m": 100, "rho": 0.3}, covered=False, dependence="independent"),
    ),
    aliases=("hc",),
)
BERK_JONES = _test(
    "berk_jones",
    "the Berk-Jones test",
    "Detect rare or moderately common effects, with even attention to all ranks.",
    "Berk and Jones 1979",
    (*_independent(0.6), _DISCRETE, _CALIBRATED, *_POOLED),
    aliases=("bj",),
)
AVERAGE_LIKELIHOOD_RATIO = _test(
    "average_likelihood_ratio",
    "the average likelihood ratio test",
    "Detect effects of unknown sparsity by averaging over the ranks.",
    "Walther 2013",
    (*_independent(0.6, **_SIMULATED), _audit({"steps": 5}, n_reps=0), _RAISED),
    sharp=Audit("global_batch", {"m": 4}, _SIMULATED, n_reps=0, twin=Twin()),
    aliases=("alr",),
)
MAXIMUM = _test(
    "maximum",
    "the maximum test",
    "Detect a few large means among z-scores, under any dependence.",
    "Bonferroni 1936",
    (
        _audit({}, 0.4, scenario="global_z_batch"),
        _audit({"rho": 0.7}, scenario="global_z_batch"),
        _audit({"rho": 0.7, "tell": True}, 0.4, scenario="global_z_batch", n_draws=199),
    ),
    (_STANDARD_NORMAL, ANY_DEPENDENCE),
    "any",
    "z",
    sharp=_SHARP_Z,
)
L2 = _test(
    "l2",
    "the chi-square test of the sum of squares",
    "Detect many small means of either sign among independent z-scores.",
    "Pearson 1900",
    (
        _audit({}, 0.5, scenario="global_z_batch"),
        _audit({"rho": 0.7, "tell": True}, 0.15, scenario="global_z_batch", n_draws=199),
        Audit("global_z_batch", {"rho": 0.7, "families": 1000}, ordinary=("blocks",), n_reps=0),
        _audit({"rho": 0.7}, scenario="global_z_batch", covered=False, dependence="independent"),
    ),
    INDEPENDENT_NORMAL,
    evidence="z",
    sharp=_SHARP_Z,
)
_SERIES = {"rho": 0.7, "tell": True}
PRECISION_MAXIMUM = _test(
    "precision_maximum",
    "the precision-adjusted maximum test",
    "Use known correlations to see a sparse effect that the plain maximum misses.",
    "Cai, Liu and Xia 2014",
    (
        _audit(_SERIES, 0.8, scenario="global_z_batch"),
        _audit(_SERIES, 0.8, scenario="global_z_batch", n_draws=199),
    ),
    (KNOWN_CORR,),
    "known",
    "z",
    call("z", "corr"),
    _SHARP_SERIES,
)
INNOVATED_HC = _test(
    "innovated_hc",
    "innovated higher criticism",
    "Detect rare, weak effects in a series with known correlations.",
    "Hall and Jin 2010",
    (
        _audit(_SERIES, 0.8, scenario="global_z_batch"),
        _audit(_SERIES, 0.8, scenario="global_z_batch", bandwidth=3, n_draws=199),
    ),
    (KNOWN_CORR,),
    "known",
    "z",
    call("z", "corr"),
    _SHARP_SERIES,
)
_QUICK = {"n_permutations": 99}


def _ordinary(*features: str, n_reps: int = 0, **settings: Any) -> Audit:
    return Audit("two_samples", settings, _QUICK, n_reps=n_reps, ordinary=features)


TWO_SAMPLE_MAXIMUM = Procedure(
    name="global_tests.two_sample_maximum",
    title="the two-sample precision-adjusted maximum test",
    purpose="Detect whether two groups differ in the mean of any of many correlated features.",
    error_rate="type I error",
    assumptions=(
        Assumption(
            "exchangeable_samples",
            "The samples are independent. Under the null hypothesis both groups have one joint "
            "distribution: equal spreads and correlations too, not merely equal means.",
        ),
    ),
    source="Cai, Liu and Xia 2014",
    references=REFERENCES["precision_maximum"],
    call=call("X", "groups"),
    claim="test",
    evidence="data",
    dependence="exchangeable",
    not_ordinary={"nonlinearity": "It compares groups, and fits no trend."},
    audits=(
        Audit("two_samples", {"shift": 0.8, "signals": 0.5}, _QUICK, min_power=0.7, n_reps=50),
        Audit("two_samples", {"m": 3}, _QUICK, n_reps=0, twin=Twin()),
        _ordinary("unequal spreads", "unequal sizes", sizes=(10, 40), spread=2, n_reps=30),
        _ordinary("skew", law="log-normal", spread=2),
        _ordinary("skew", "small n", law="exponential", sizes=(15, 15), spread=3),
        _ordinary("heavy tails", "small n", law="t3", sizes=(6, 6), spread=2),
        _ordinary("ties", law="rounded", rho=0),
        _ordinary("blocks", rho=0.95, sizes=(10, 30), spread=1.5),
    ),
)
