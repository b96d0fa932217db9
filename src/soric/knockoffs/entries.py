"""Catalog entries of the knockoff filters and the conditional randomisation test."""

from soric.core.calls import Given, call
from soric.core.catalog import Audit, Procedure, Twin, Variant
from soric.core.guarantee import POSITIVE_DEPENDENCE
from soric.core.statements import Assumption

_FEATURE_LAW = Assumption(
    "feature_law", "The rows are independent, and the law of the features is known."
)
LINEAR_NULL = Assumption("null", "A feature is null if its coefficient in the linear model is 0.")
CONDITIONAL_NULL = Assumption(
    "null", "A feature is null if it is independent of the response given all the others."
)
LINEAR_MODEL = Assumption(
    "linear_model",
    "The response is linear in the features, with independent Gaussian errors of equal variance.",
)
INDEPENDENT_ROWS = Assumption(
    "independent_rows", "The rows are independent draws from one population."
)
GROUPED = Assumption(
    "groups", "Errors are counted over groups; a group is null if its features are null together."
)
_EITHER_MODEL = Assumption(
    "either_model",
    "The response follows a linear model with Gaussian errors (fixed-X), or the rows are "
    "independent and the law of the features is known (model-X).",
)
_ESTIMATED = {"known": False}
_SHARP = {"n": 80, "p": 30, "signals": 6, "effect": 1, "rho": 0}
_UNCORRECTED = Twin(
    2, {"c": 0.7}, reason="Each layer is filtered at alpha / 1.93, which only the worst case needs."
)

_FIXED_X = (
    "Barber and Candès (2015). Controlling the false discovery rate via knockoffs. Annals of "
    "Statistics 43, 2055-2085."
)
_MODEL_X = (
    "Candès, Fan, Janson and Lv (2018). Panning for gold: model-X knockoffs for high dimensional "
    "controlled variable selection. JRSS B 80, 551-577."
)
_DEEP = (
    "Romano, Sesia and Candès (2020). Deep knockoffs. JASA 115, 1861-1872. "
    "doi:10.1080/01621459.2019.1660174."
)
_MULTILAYER = (
    "Katsevich and Sabatti (2019). Multilayer knockoff filter: controlled variable selection at "
    "multiple resolutions. Annals of Applied Statistics 13, 1-33. doi:10.1214/18-AOAS1185."
)

# The parameters that several docstrings share.
SHARED = {
    "X": "The features, with samples in rows.",
    "y": "The response: numbers, or two classes.",
    "covariance": "The features' known covariance; short for `sampler=Gaussian(covariance)`.",
    "groups": "A label for each feature. Whole groups are then tested and counted.",
    "n_copies": "The knockoffs of each feature (Gimenez and Zou 2019). With more, as few as\n"
    "1 / (alpha n_copies) features can be selected, and the seed matters less. By\n"
    "default it is 1, or up to 5 where the data choose fixed-X knockoffs and have the rows.",
    "layers": "For each layer, a label per feature, or None for the features themselves:\n"
    "`[None, genes]`. The layers need not be nested.",
    "c": "Each layer is filtered at alpha / c. Below 1.93, the guarantee is 1.93 alpha / c.",
}

SELECT = Procedure(
    name="knockoffs.select",
    title="the knockoff filter",
    purpose="Select the features that matter given all the others, where ten or more do.",
    error_rate="FDR",
    assumptions=(_EITHER_MODEL,),
    source="Barber and Candès 2015; Candès, Fan, Janson and Lv 2018",
    references=(
        _FIXED_X,
        _MODEL_X,
        "Bates, Candès, Janson and Wang (2021). Metropolized knockoff sampling. JASA 116.",
        _DEEP,
    ),
    call=call("X", "y"),
    claim="features",
    evidence="data",
    dependence="any",
    accepts=("groups",),
    rank="usual",
    audits=(
        Audit("gaussian_features", min_power=0.7, n_reps=100),
        Audit("gaussian_features", {"signals": 0}, n_reps=0),
        Audit("gaussian_features", _SHARP, {"statistic": "lasso"}, n_reps=0, twin=Twin()),
        Audit("gaussian_features", {"signals": 40, "p": 150, "n": 300}, min_power=0.9, n_reps=0),
        Audit("gaussian_features", {**_ESTIMATED, "n": 150}, min_power=0.7, n_reps=60),
        Audit("gaussian_features", {**_ESTIMATED, "n": 80}, min_power=0.4, n_reps=60),
        Audit("gaussian_features", {"response": "binary", "n": 200}, min_power=0.3, n_reps=0),
        Audit("gaussian_features", {"response": "skewed"}, min_power=0.3, n_reps=0),
        Audit("gaussian_features", {"group_size": 2, "p": 60, "rho": 0.7}, min_power=0.5, n_reps=0),
        Audit("gaussian_features", {"signals": 25, "n": 150}, {"n_draws": 5}, 0.5, n_reps=0),
        Audit("gaussian_features", options={"statistic": "entry"}, min_power=0.1, n_reps=0),
        Audit("gaussian_features", {"signals": 3, "p": 20}, {"n_copies": 5}, 0.8, n_reps=40),
        Audit("gaussian_features", {**_ESTIMATED, "signals": 3, "p": 12}, {"n_copies": 5}, 0.8, 0),
        Audit("gaussian_features", {"signals": 0, "p": 10}, {"n_copies": 10}, n_reps=0),
        Audit("sized_features", {"p": 10, "signals": 2}, {}, 0.8, 0, ordinary=("unequal spreads",)),
        Audit("coarse_features", {"p": 10, "signals": 0}, n_reps=0, ordinary=("heavy tails",)),
        Audit("sized_features", min_power=0.7, n_reps=15, ordinary=("unequal spreads", "skew")),
        Audit("curved_features", min_power=0.5, n_reps=15, ordinary=("nonlinearity", "blocks")),
        Audit(
            "coarse_features",
            min_power=0.3,
            n_reps=0,
            ordinary=("ties", "unequal sizes", "heavy tails"),
        ),
        Audit("coarse_features", {"n": 50, "effect": 1}, n_reps=0, ordinary=("small n",)),
        Audit("coarse_features", {"response": "binary", "n": 600}, min_power=0.3, n_reps=0),
        Audit("serial_features", {"n": 100, "p": 50, "signals": 0}, n_reps=0, ordinary=("blocks",)),
        Audit("sized_features", {"n": 120}, n_reps=0),
        Audit("curved_features", {"n": 90}, n_reps=0),
        Audit("twinned_features", min_power=0.1, n_reps=0),
        Audit("twinned_features", {"shrinkage": 0.7}, n_reps=0, covered=False),
        Audit("markov_features", min_power=0.5, n_reps=40),
        Audit("heavy_tailed_chain", min_power=0.6, n_reps=20),
        Audit("genotypes", min_power=0.5, n_reps=0),
        Audit("genotypes", {**_ESTIMATED, "p": 30, "signals": 12}, min_power=0.5, n_reps=0),
        Audit("shuffled_knockoffs", options={"statistic": "marginal"}, covered=False),
    ),
)
MULTILAYER = Procedure(
    name="knockoffs.multilayer",
    title="the multilayer knockoff filter",
    purpose="Select features with the FDR held both for them and for their groups.",
    error_rate="FDR",
    assumptions=(_EITHER_MODEL,),
    source="Katsevich and Sabatti 2019",
    references=(_MULTILAYER,),
    call=call("X", "y", "[None, genes]"),
    claim="features",
    evidence="data",
    dependence="any",
    needs=("groups",),
    audits=(
        Audit("layered_features", min_power=0.5, n_reps=20),
        Audit(
            "layered_features",
            {"p": 100, "signals": 10, "n": 150, "scored": 1},
            {"statistic": "marginal"},
            n_reps=0,
            twin=_UNCORRECTED,
        ),
        Audit(
            "sized_features",
            {"layered": True, "signals": 25},
            {"alpha": 0.3},
            n_reps=0,
            ordinary=("unequal spreads", "skew"),
        ),
        Audit(
            "curved_features",
            {"layered": True, "signals": 20},
            {"alpha": 0.3},
            n_reps=0,
            ordinary=("nonlinearity", "blocks"),
        ),
        Audit(
            "coarse_features",
            {"layered": True, "signals": 22},
            {"alpha": 0.3},
            n_reps=0,
            ordinary=("ties", "unequal sizes", "heavy tails"),
        ),
        Audit(
            "coarse_features",
            {"layered": True, "n": 50},
            {"alpha": 0.3},
            n_reps=0,
            ordinary=("small n",),
        ),
        Audit("layered_features", {"scored": 1}, min_power=0.5, n_reps=0),
    ),
)
MULTILAYER_FILTER = Procedure(
    name="knockoffs.multilayer_filter",
    title="the multilayer knockoff filter on given statistics",
    purpose="Hold the FDR at several resolutions, from knockoff statistics that you have.",
    error_rate="FDR",
    assumptions=(
        Assumption(
            "fair_signs",
            "In each layer, the signs of the null statistics are independent fair coins.",
        ),
    ),
    source="Katsevich and Sabatti 2019",
    references=(_MULTILAYER,),
    call=call("W", "[None, genes]"),
    claim="features",
    evidence="scores",
    dependence="any",
    needs=("groups",),
    audits=(
        Audit("layered_statistics", min_power=0.5, n_reps=150),
        Audit("layered_statistics", {"signals": 10, "scored": 1}, n_reps=0, twin=_UNCORRECTED),
        Audit("layered_statistics", {"scored": 1}, min_power=0.5, n_reps=150),
        Audit("layered_statistics", {"signals": 0}, n_reps=150),
        Audit("layered_statistics", {"law": "t3"}, n_reps=50, ordinary=("heavy tails",)),
        Audit("layered_statistics", {"law": "rounded"}, n_reps=50, ordinary=("ties",)),
        Audit("layered_statistics", {"p": 120, "signals": 22}, n_reps=50, ordinary=("small n",)),
    ),
    not_ordinary=dict.fromkeys(
        ("skew", "unequal spreads", "unequal sizes", "blocks", "nonlinearity"),
        "It sees only the signs and the order of statistics that are already made.",
    ),
)
CRT = Procedure(
    name="knockoffs.crt",
    title="the conditional randomisation test",
    purpose="A p-value for each feature given all the others, however few of them matter.",
    error_rate="FDR",
    assumptions=(_FEATURE_LAW, POSITIVE_DEPENDENCE),
    source="Candès, Fan, Janson and Lv 2018; Liu, Katsevich, Janson and Ramdas 2022",
    references=(
        _MODEL_X,
        "Liu, Katsevich, Janson and Ramdas (2022). Fast and powerful conditional randomization "
        "testing via distillation. Biometrika 109.",
    ),
    call=call("X", "y", covariance=Given("covariance")),
    variants=(Variant({"correction": "by"}, dependence="any"),),
    claim="features",
    evidence="data",
    dependence="positive",
    audits=(
        Audit("gaussian_features", {"p": 12, "signals": 3}, min_power=0.8, n_reps=60),
        Audit("gaussian_features", {"p": 12, "signals": 0}, n_reps=100),
        Audit("gaussian_features", {"p": 4, "signals": 0, "n": 30}, n_reps=0, twin=Twin()),
        Audit("gaussian_features", {"p": 12, "signals": 3, **_ESTIMATED}, min_power=0.8, n_reps=0),
        Audit("gaussian_features", {"n": 45, "signals": 3, **_ESTIMATED}, min_power=0.2, n_reps=0),
        Audit("gaussian_features", {"p": 12, "signals": 3, "response": "skewed"}, n_reps=0),
        Audit(
            "sized_features",
            {"signals": 5},
            min_power=0.8,
            n_reps=0,
            ordinary=("unequal spreads", "skew"),
        ),
        Audit("curved_features", min_power=0.7, n_reps=0, ordinary=("nonlinearity", "blocks")),
        Audit(
            "coarse_features",
            {"signals": 3},
            min_power=0.5,
            n_reps=0,
            ordinary=("ties", "unequal sizes", "heavy tails"),
        ),
        Audit("coarse_features", {"n": 40, "signals": 3}, n_reps=0, ordinary=("small n",)),
        Audit("markov_features", {"p": 8, "signals": 2}, {"n_draws": 99}, 0.5, n_reps=0),
    ),
)
FROM_SUMMARY = Procedure(
    name="knockoffs.from_summary",
    title="GhostKnockoffs",
    purpose="Select features given all the others, from their z-scores and correlations alone.",
    error_rate="FDR",
    kind="model-based",
    assumptions=(
        CONDITIONAL_NULL,
        Assumption(
            "summary_law",
            "The scores come from the same independent samples and are close to normal, with the "
            "given correlations and none between blocks.",
        ),
    ),
    source="He et al. 2022; Gimenez and Zou 2019",
    references=(
        "He et al. (2022). GhostKnockoff inference empowers identification of putative causal "
        "variants in genome-wide association studies. Nature Communications 13, 7209.",
        "Gimenez and Zou (2019). Improving the stability of the knockoff procedure: multiple "
        "simultaneous knockoffs and entropy maximization. AISTATS.",
    ),
    call=call("z", "corr", n=Given("n")),
    claim="features",
    evidence="z",
    dependence="any",
    accepts=("groups",),
    audits=(
        Audit("summary_statistics", min_power=0.7, n_reps=40),
        Audit("summary_statistics", {"signals": 0}, {"n_copies": 10}, n_reps=0),
        Audit(
            "summary_statistics",
            {"p": 80, "signals": 8},
            {"n_copies": 1, "statistic": "marginal"},
            n_reps=0,
            twin=Twin(),
        ),
        Audit("summary_statistics", {"effect": 0.7}, {"group_above": None}, n_reps=0),
        Audit("summary_statistics", {"effect": 0.7, "panel": 5000}, min_power=0.9, n_reps=0),
        Audit("summary_statistics", {"panel": 500}, min_power=0.5, n_reps=0),
        Audit("summary_statistics", options={"statistic": "marginal"}, min_power=0.2, n_reps=0),
    ),
)
_BUDGET = {"epsilon": 2.0, "delta": 1e-6}
_PUBLIC_LAW = "The features' law is stated beforehand, and checking it would be a release."
PRIVATE_SELECT = Procedure(
    name="knockoffs.private_select",
    title="the differentially private knockoff filter",
    purpose="Release a list of features that says almost nothing of any one person.",
    error_rate="FDR",
    assumptions=(
        CONDITIONAL_NULL,
        INDEPENDENT_ROWS,
        Assumption("feature_law", "The features are Gaussian with the given mean and covariance."),
    ),
    source="Candès, Fan, Janson and Lv 2018; Tao and Javanmard 2025 for the problem",
    references=(
        _MODEL_X,
        "Tao and Javanmard (2025). Differentially private model-X knockoffs via "
        "Johnson-Lindenstrauss transform. arXiv:2508.04800.",
    ),
    call=call("X", "y", covariance=Given("covariance"), mean=0, bounds=(-3, 3), **_BUDGET),
    claim="features",
    evidence="data",
    dependence="any",
    rank="narrow",
    audits=(
        Audit("public_features", {}, _BUDGET, min_power=0.7, n_reps=20),
        Audit("public_features", {"signals": 3}, {**_BUDGET, "n_copies": 5}, 0.7, n_reps=0),
        Audit(
            "public_features",
            {"n": 300, "p": 60, "signals": 3},
            {**_BUDGET, "epsilon": 30.0},
            n_reps=0,
            twin=Twin(),
        ),
        Audit(
            "public_features",
            {"response": "skewed"},
            _BUDGET,
            n_reps=0,
            ordinary=("skew", "heavy tails", "unequal spreads", "nonlinearity"),
        ),
        Audit("public_features", {"response": "binary"}, _BUDGET, n_reps=0, ordinary=("ties",)),
        Audit("public_features", {"n": 20}, _BUDGET, n_reps=0, ordinary=("small n",)),
    ),
    not_ordinary=dict.fromkeys(("unequal sizes", "blocks"), _PUBLIC_LAW),
)
DIAGNOSE = Procedure(
    name="knockoffs.diagnose",
    title="a swap test of knockoffs",
    purpose="Check that knockoffs are exchangeable with their features.",
    error_rate="type I error",
    assumptions=(
        Assumption(
            "independent_rows", "The rows of the features and their knockoffs are independent."
        ),
    ),
    source="Romano, Sesia and Candès 2020; Lopez-Paz and Oquab 2017",
    references=(
        _DEEP,
        "Lopez-Paz and Oquab (2017). Revisiting classifier two-sample tests. ICLR.",
    ),
    call=call("X", "knockoffs"),
    rank="narrow",
    claim="test",
    evidence="data",
    dependence="any",
    audits=(
        Audit("knockoff_pairs", min_power=0.95, n_reps=50),
        Audit("knockoff_pairs", {"n": 20, "shuffled": 0}, n_reps=0, ordinary=("small n", "blocks")),
        Audit(
            "knockoff_pairs",
            {"n": 100, "shuffled": 0, "distorted": True},
            n_reps=0,
            ordinary=(
                "skew",
                "heavy tails",
                "unequal spreads",
                "unequal sizes",
                "ties",
                "nonlinearity",
            ),
        ),
        Audit(
            "knockoff_pairs",
            {"n": 40, "p": 2, "shuffled": 0},
            {"alpha": 0.03},
            n_reps=0,
            twin=Twin(
                30, reason="The checks share the level, and the moment check is a union bound."
            ),
        ),
    ),
)
