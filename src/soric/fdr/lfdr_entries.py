"""Catalog entries of the empirical Bayes procedures."""

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin
from soric.core.guarantee import VALID_PVALUES
from soric.core.statements import Assumption
from soric.fdr import references

STANDARD_NORMAL = Assumption("standard_normal", "Each null z-score is standard normal.")
_TWO_GROUPS = Assumption(
    "two_groups",
    "The tests are many, and drawn independently from one mixture of nulls and effects.",
)
_WEAK_EFFECTS = {"m": 10_000, "signals": 0.3, "shift": 1.5}
FEW_REPS = 40  # Repetitions, where each fits a model.

LOCAL_FDR = Procedure(
    name="fdr.local_fdr",
    title="the local false discovery rate",
    purpose="Give each test its chance of being null, under a theoretical or an empirical null.",
    error_rate="FDR",
    kind="model-based",
    assumptions=(
        STANDARD_NORMAL,
        _TWO_GROUPS,
        Assumption("fitted_density", "The fitted density is close to the true one."),
    ),
    source="Efron 2004",
    references=(references.EMPIRICAL_NULL,),
    call=call("z"),
    claim="discoveries",
    evidence="z",
    dependence="independent",
    aliases=("locfdr", "lfdr"),
    audits=(
        Audit("two_groups", min_power=0.4, n_reps=100, twin=Twin()),
        Audit("two_groups", {"signals": 0}, n_reps=100),
        Audit("two_groups", {"m": 200}, min_power=0.3, n_reps=0),
        Audit("two_groups", {"m": 200, "signals": 0}, n_reps=0),
        Audit("two_groups", {"as_p": True}, min_power=0.4, n_reps=100),
        Audit("two_groups", {"as_p": True, "m": 200, "signals": 0}, n_reps=0),
        Audit(
            "two_groups", {"mean": 0.3, "sd": 1.3}, {"null": "mle"}, min_power=0.3, n_reps=FEW_REPS
        ),
        Audit("two_groups", {"signals": 0, "m": 5000}, {"null": "mle"}, n_reps=0),
        Audit("two_groups", {"signals": 0, "m": 1000}, {"null": "mle"}, n_reps=0),
        Audit("two_groups", {}, {"null": "central_matching"}, min_power=0.3, n_reps=0),
        Audit("two_groups", {"signals": 0, "m": 1000}, {"null": "central_matching"}, n_reps=0),
        Audit("z_scores", {"m": 1000, "rho": 0.3}, n_reps=0, ordinary=("blocks",)),
        Audit("two_groups", {"mean": 0.3, "sd": 1.3}, covered=False),
    ),
)
LFDR_STEP_UP = Procedure(
    name="fdr.lfdr_step_up",
    title="the average local fdr step-up rule",
    purpose="Turn posterior probabilities of the null, from any model, into discoveries.",
    error_rate="FDR",
    kind="model-based",
    assumptions=(
        Assumption(
            "posterior_probabilities",
            "Each value is its test's probability of being null, given all the data.",
        ),
    ),
    source="Sun and Cai 2007",
    references=(references.SUN_CAI,),
    not_ordinary=dict.fromkeys(
        ("skew", "heavy tails", "unequal spreads", "unequal sizes", "blocks", "nonlinearity"),
        "It sees only posterior probabilities, which no data could show to be wrong.",
    ),
    call=call("lfdr"),
    claim="discoveries",
    evidence="scores",
    dependence="any",
    audits=(
        Audit("oracle_lfdr", min_power=0.5, twin=Twin()),
        Audit("oracle_lfdr", {"m": 8, "step": 1.0}, ordinary=("ties", "small n")),
    ),
)
MIXTURE_IN_RUNS = Assumption(
    "mixture",
    "The tests are drawn from one mixture of nulls and effects. Correlated ones lie together, in "
    "runs of at most a twentieth of the rows; the allowance for those is approximate.",
)
_IN_BLOCKS = {"m": 2000, "block": 40, "rho": 0.5}
BAYES_FDR = Procedure(
    name="fdr.bayes_fdr",
    title="the empirical Bayes estimate of a region's false discovery rate",
    purpose="Estimate what share of the z-scores in a fixed region is null, and how precisely.",
    error_rate="coverage",
    kind="model-based",
    assumptions=(
        MIXTURE_IN_RUNS,
        Assumption("known_null", "The null law is as given, and so is pi0 if it was set below 1."),
        Assumption("fixed_region", "The region was fixed in advance."),
    ),
    source="Efron 2010 for the estimate; Clopper and Pearson 1934",
    references=(references.LARGE_SCALE,),
    call=call("z", "(3, float('inf'))"),
    rank="narrow",
    claim="intervals",
    evidence="z",
    dependence="independent",
    audits=(
        Audit("tail_region", min_power=0.9, twin=Twin()),
        Audit("tail_region", {"m": 20}),
        Audit("tail_region", _WEAK_EFFECTS, {"pi0": 1.0}, min_power=0.9, n_reps=100),
        Audit("tail_region", _IN_BLOCKS, min_power=0.9, n_reps=0, ordinary=("blocks",)),
    ),
)
PFDR = Procedure(
    name="fdr.pfdr",
    title="Storey's estimate of the positive false discovery rate",
    purpose="Estimate what share of the p-values below a fixed cut-off is null.",
    error_rate="coverage",
    kind="model-based",
    assumptions=(
        MIXTURE_IN_RUNS,
        VALID_PVALUES,
        Assumption("fixed_cutoff", "The cut-off was fixed in advance."),
    ),
    source="Storey 2002 for the estimate; Clopper and Pearson 1934",
    references=(references.PFDR,),
    call=call("p", "0.01"),
    rank="narrow",
    claim="intervals",
    evidence="p",
    dependence="independent",
    audits=(
        Audit("tail_region", {"as_p": True}, min_power=0.9),
        Audit("tail_region", {"as_p": True, **_WEAK_EFFECTS}, min_power=0.9, n_reps=100),
        Audit("tail_region", {"as_p": True, "shift": 5}, n_reps=0, twin=Twin()),
        Audit(
            "tail_region",
            {"as_p": True, **_IN_BLOCKS},
            min_power=0.9,
            n_reps=0,
            ordinary=("blocks",),
        ),
    ),
)
ORDERED_LFDR = Procedure(
    name="fdr.ordered_lfdr",
    title="the local index of significance",
    purpose="More discoveries than BH where effects come in runs, as along a chromosome.",
    error_rate="FDR",
    kind="model-based",
    assumptions=(
        STANDARD_NORMAL,
        Assumption("markov_effects", "Which tests are real follows a Markov chain in their order."),
        Assumption("autoregressive", "The noise depends on its past through the last test alone."),
    ),
    source="Sun and Cai 2009",
    references=(references.HIDDEN_MARKOV,),
    call=call("z"),
    claim="discoveries",
    evidence="z",
    dependence="independent",
    needs=("order",),
    audits=(
        Audit("runs", min_power=0.7, n_reps=FEW_REPS, twin=Twin()),
        Audit("runs", {"signals": 0}, n_reps=FEW_REPS),
        Audit("runs", {"length": 1, "shift": 3}, min_power=0.3, n_reps=0),
        Audit("runs", {"m": 200}, n_reps=0, ordinary=("small n",)),
        Audit("runs", {"rho": 0.5}, min_power=0.3, n_reps=0, ordinary=("blocks",)),
        Audit("runs", {"rho": 0.5, "signals": 0}, n_reps=0, ordinary=("blocks",)),
        Audit("runs", {"rho": 0.8, "block": 5, "signals": 0}, n_reps=0, ordinary=("blocks",)),
        Audit("runs", {"rho": 0.6, "block": 50, "signals": 0}, n_reps=0, ordinary=("blocks",)),
    ),
)
