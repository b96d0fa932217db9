"""Catalog entries of the step-up procedures, and through the other `*_entries` of the rest."""

from dataclasses import replace

from soric.core import steps
from soric.core.calls import Given, call
from soric.core.catalog import UNDER_ANY_DEPENDENCE, Audit, Procedure, Twin, Variant
from soric.core.guarantee import ANY_DEPENDENCE, INDEPENDENCE, POSITIVE_DEPENDENCE, VALID_PVALUES
from soric.core.statements import Assumption
from soric.fdr import covariate_entries, dbh_entries, lfdr_entries, references

_INDEPENDENT = (
    Audit("independent", min_power=0.4),
    Audit("independent", {"signals": 0}),
    Audit("independent", {"m": 5, "signals": 0}, twin=Twin()),
    Audit("discrete", min_power=0.2),
)
_POSITIVE = (
    *_INDEPENDENT,
    Audit("equicorrelated", min_power=0.4),
    Audit("ar1", min_power=0.4),
    Audit("block", min_power=0.4),
)
_TWO_NULLS = Audit("independent", {"m": 2, "signals": 0}, twin=Twin())
_CORRELATED_NULLS = Audit("equicorrelated", {"signals": 0}, covered=False)
_SHARED_NOISE = tuple(
    Audit("equicorrelated", settings, n_reps=0, ordinary=("blocks",))
    for settings in ({"signals": 0}, {"signals": 0.4, "rho": 0.3, "m": 1000})
)

BH = Procedure(
    name="fdr.bh",
    default_for="nothing",
    title="the Benjamini-Hochberg procedure",
    purpose="The usual choice for a screen: few false findings among those reported.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, POSITIVE_DEPENDENCE),
    source="Benjamini and Hochberg 1995; Benjamini and Yekutieli 2001",
    references=(references.BH, references.BY),
    call=call("p"),
    rule=steps.BH,
    in_passes=("weights", "mean_weight", "m"),
    stable=True,
    claim="discoveries",
    evidence="p",
    dependence="positive",
    accepts=("weights",),
    rank="usual",
    aliases=("fdr", "fdr_bh", "fdr_i", "fdr_p", "fdri", "fdrp", "benjamini_hochberg"),
    audits=(
        *_POSITIVE,
        Audit("weighted", min_power=0.6),
        Audit("permutation_shares", ordinary=("ties",)),
        Audit("permutation_shares", {"m": 50, "draws": 2000}, n_reps=0, ordinary=("ties",)),
        Audit("worst_case", covered=False),
        Audit("daily_peeking", covered=False),
    ),
)
BH_Z = Procedure(
    name="fdr.bh_z",
    title="the Benjamini-Hochberg procedure on z-scores",
    purpose="BH from z-scores, with the cut-off on that scale and no underflow.",
    error_rate="FDR",
    assumptions=(
        lfdr_entries.STANDARD_NORMAL,
        INDEPENDENCE,
    ),
    source="Benjamini and Hochberg 1995; Benjamini and Yekutieli 2001",
    references=(references.BH, references.BY),
    call=call("z"),
    rule=steps.BH,
    stable=True,
    # Positive correlation makes one-sided p-values PRDS, but not two-sided ones.
    variants=(Variant({"alternative": "greater"}, dependence="positive"),),
    claim="discoveries",
    evidence="z",
    dependence="independent",
    audits=(
        Audit("z_scores", min_power=0.5),
        Audit("z_scores", {"signals": 0}, twin=Twin()),
        Audit("z_scores", {"rho": 0.5}, {"alternative": "greater"}, min_power=0.5),
    ),
)
BY = Procedure(
    name="fdr.by",
    title="the Benjamini-Yekutieli procedure",
    purpose="FDR control when nothing is known about dependence.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, ANY_DEPENDENCE),
    source="Benjamini and Yekutieli 2001",
    references=(references.BY,),
    call=call("p"),
    rule=steps.BY,
    in_passes=("weights", "mean_weight", "m"),
    stable=True,
    claim="discoveries",
    evidence="p",
    dependence="any",
    accepts=("weights",),
    aliases=("fdr_by", "fdr_n", "fdr_c", "fdrn", "fdrcorr", "benjamini_yekutieli"),
    audits=(
        *(replace(each, twin=None) for each in _POSITIVE),
        Audit("negative", min_power=0.4),
        Audit("worst_case"),
        _TWO_NULLS,
    ),
)
STEP_UP = Procedure(
    name="fdr.step_up",
    title="the reshaped step-up procedure",
    purpose="Under any dependence, spend the level where you expect the discoveries to end.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, ANY_DEPENDENCE),
    source="Blanchard and Roquain 2008",
    references=(references.RESHAPING,),
    call=call("p", prior=Given("[1] * 20")),
    stable=True,
    rank="narrow",
    claim="discoveries",
    evidence="p",
    dependence="any",
    accepts=("weights",),
    audits=(
        Audit("negative", options={"prior": [1] * 20}, min_power=0.4),
        Audit("equicorrelated", options={"prior": [1] * 20}, min_power=0.4),
        Audit("worst_case", options={"prior": [1] * 10}),
        Audit("worst_case"),
        _TWO_NULLS,
    ),
)
GENERAL_STEP_UP = Procedure(
    name="fdr.general_step_up",
    title="the generalised Benjamini-Hochberg procedure",
    purpose="A step-up rule in which each test has its own curve of cut-offs.",
    error_rate="FDR",
    assumptions=(
        VALID_PVALUES,
        POSITIVE_DEPENDENCE,
        Assumption(
            "fixed_curves", "The cut-off curves were chosen without looking at the p-values."
        ),
    ),
    source="Blanchard and Roquain 2008 for the weighted BH to which it reduces",
    references=(references.RESHAPING,),
    call=call("p", cutoffs=Given("lambda t: t * weights")),
    rank="narrow",
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("weights",),
    audits=(
        Audit("cutoff_curves", min_power=0.4, n_reps=100),
        Audit("cutoff_curves", {"signals": 0}, n_reps=100),
        Audit("cutoff_curves", {"signals": 0}, n_reps=0, twin=Twin()),
    ),
)
BKY = Procedure(
    name="fdr.bky",
    title="the two-stage Benjamini-Krieger-Yekutieli procedure",
    purpose="More power than BH when many hypotheses are false, by running it twice.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE),
    source="Benjamini, Krieger and Yekutieli 2006",
    references=(references.BKY,),
    call=call("p"),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    aliases=("fdr_tsbky", "fdr_2sbky", "fdr_twostage"),
    audits=(*_INDEPENDENT, Audit("independent", {"signals": 0.6}, min_power=0.88)),
)
STOREY = Procedure(
    name="fdr.storey",
    title="Storey's adaptive procedure",
    purpose="More power than BH where many effects are real, by estimating the null fraction.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE),
    source="Storey, Taylor and Siegmund 2004; Blanchard and Roquain 2009",
    references=(references.STOREY, references.LEVEL_LAMBDA),
    call=call("p"),
    rule=steps.BH,
    in_passes=("lambda_", "m"),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    audits=(
        *_INDEPENDENT,
        Audit("independent", {"signals": 0.6}, min_power=0.9),
        *_SHARED_NOISE,
        replace(_CORRELATED_NULLS, options={"lambda_": 0.5}),
    ),
)
SMOOTHER_ASSUMPTIONS = (
    Assumption("uniform_pvalues", "Null p-values are uniform."),
    Assumption(
        "weak_dependence",
        "The tests are many, and independent but for small blocks. No noise is shared by most "
        "of them, as it is by the genes of one experiment.",
    ),
)
QVALUE = Procedure(
    name="fdr.qvalue",
    title="the q-value method",
    purpose="Q-values for a large screen: the least FDR at which each test is a discovery.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE),
    source="Storey and Tibshirani 2003; Blanchard and Roquain 2009",
    references=(references.QVALUE, references.LEVEL_LAMBDA),
    call=call("p"),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    aliases=("qvalues", "q_value"),
    audits=(
        *_INDEPENDENT,
        Audit("independent", {"m": 20, "signals": 0}),
        Audit("independent", {"m": 3000}, min_power=0.7),
        Audit("independent", {"m": 1200, "signals": 0}, {"pi0": "smoother"}),
        *_SHARED_NOISE,
        Audit("truncated", {"signals": 0}),
        Audit("truncated", {"signals": 0, "m": 30}),
        Audit("truncated", {"cut": 0.05, "m": 10_000}, n_reps=100),
        Audit("truncated", {"cut": 0.7, "m": 10_000}, min_power=0.3, n_reps=100),
    ),
)
MIRROR = Procedure(
    name="fdr.mirror",
    title="the mirror procedure",
    purpose="Estimate false discoveries from the p-values near 1; needs only symmetric nulls.",
    error_rate="FDR",
    assumptions=(
        Assumption(
            "mirror_conservative",
            "Each null p-value is no more likely to lie at t than at 1 - t, for t below 1/2.",
        ),
        INDEPENDENCE,
    ),
    source="Barber and Candès 2015",
    references=(references.MIRROR,),
    call=call("p"),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    audits=(
        Audit("independent", {"m": 500}, min_power=0.6, twin=Twin()),
        Audit("independent", {"signals": 0}),
        *_SHARED_NOISE,
        replace(_CORRELATED_NULLS, options={"dependence": "independent"}),
    ),
)
DISCRETE = Procedure(
    name="fdr.discrete",
    title="the discrete Benjamini-Hochberg procedure",
    purpose="More discoveries than BH from exact tests on small counts, such as Fisher's.",
    error_rate="FDR",
    assumptions=(
        VALID_PVALUES,
        INDEPENDENCE,
        Assumption("known_supports", "Each support holds every p-value that its test can give."),
    ),
    source="Döhler, Durand and Roquain 2018",
    references=(references.DISCRETE, references.DISCRETE_BY),
    call=call("p", "supports"),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    rank="narrow",
    audits=(
        Audit("small_counts", min_power=0.2, n_reps=100),
        # At high levels the rule is conservative, since 1 - F at its largest cut-off is small.
        Audit("small_counts", {"m": 300}, {"alpha": 0.1}, n_reps=0, twin=Twin()),
        Audit("small_counts", {"signals": 0}, n_reps=100),
        Audit("small_counts", {"m": 5, "signals": 0}, n_reps=0),
        Audit("small_counts", {}, {"direction": "down"}, min_power=0.2, n_reps=0),
        Audit("small_counts", {}, {"dependence": "any"}, min_power=0.05, n_reps=0),
    ),
)

LOCAL_FDR = lfdr_entries.LOCAL_FDR
LFDR_STEP_UP = lfdr_entries.LFDR_STEP_UP
COVARIATE_LFDR = covariate_entries.COVARIATE_LFDR
BAYES_FDR = lfdr_entries.BAYES_FDR
PFDR = lfdr_entries.PFDR
IHW = covariate_entries.IHW
ADAPT = covariate_entries.ADAPT
DBH = dbh_entries.DBH
DBY = dbh_entries.DBY

_BUDGET = {"sensitivity": 0.01, "epsilon": 1.0, "delta": 1e-6, "most": 10}
PRIVATE_BH = Procedure(
    name="fdr.private_bh",
    title="the differentially private Benjamini-Hochberg procedure",
    purpose="Release a list of discoveries that says almost nothing of any one person.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, INDEPENDENCE),
    source="Dwork, Su and Zhang 2021 for the outline",
    references=(references.PRIVATE,),
    call=call("p", sensitivity=1e-6, epsilon=1.0, delta=1e-6),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    most_audited=10,
    rank="narrow",
    audits=(
        Audit("independent", {"m": 10}, _BUDGET, min_power=0.4, n_reps=200, twin=Twin()),
        Audit("independent", {"m": 10}, {**_BUDGET, "sensitivity": 0.06}, n_reps=0),
        Audit("independent", {"m": 30}, {**_BUDGET, "most": 3}, min_power=0.2, n_reps=0),
    ),
)
ORDERED_LFDR = lfdr_entries.ORDERED_LFDR
