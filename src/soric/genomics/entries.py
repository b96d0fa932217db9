"""Catalog entries of the genomics workflows."""

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin, Variant
from soric.core.guarantee import POSITIVE_DEPENDENCE, VALID_PVALUES
from soric.core.statements import Assumption

NORMAL_SAMPLES = Assumption(
    "normal_samples",
    "The samples are independent, and each gene's values are normal within a group.",
)
EQUAL_VARIANCES = Assumption("equal_variances", "Each gene has the same variance in all groups.")
LARGE_GROUPS = Assumption("large_groups", "The groups are large.")
ADDITIVE_TERMS = Assumption(
    "additive_terms", "What is adjusted for acts on each gene as modelled, alike in all groups."
)
COMMON_PRIOR = Assumption(
    "common_prior", "Across genes, the variances are close to one inverse gamma law."
)
LOG_COUNTS = Assumption(
    "log_counts",
    "The counts, scaled by estimated library sizes, are close to normal on a log scale, and most "
    "genes do not differ.",
)
FIXED_REGIONS = Assumption(
    "fixed_regions", "The windows or regions were drawn without looking at the p-values."
)
SEPARATE_LOCI = Assumption(
    "separate_loci", "Loci are few enough that a chance association seldom joins two of them."
)
UNIFORM_INFLATION = Assumption(
    "uniform_inflation",
    "Confounding multiplies every null chi-square statistic by the same factor.",
)

_REPS = 30
_NULL = {"signals": 0}
_SMALL_GROUP = {"sizes": (3, 12), "signals": 0}
_TRIPLICATES = {"sizes": (3, 3), "genes": 2000}
_LIMMA = {"test": "moderated"}

DIFFERENTIAL_EXPRESSION = Procedure(
    name="genomics.differential_expression",
    title="a linear model and t test for each gene, with a multiplicity correction",
    purpose="Find the genes whose mean expression differs between groups.",
    error_rate="FDR",
    kind="model-based",
    assumptions=(NORMAL_SAMPLES, POSITIVE_DEPENDENCE, COMMON_PRIOR),
    source="Smyth 2004; Law et al. 2014; Mickey and Brown 1966; Benjamini and Hochberg 1995",
    references=(
        "Smyth (2004). Linear models and empirical Bayes methods for assessing differential "
        "expression in microarray experiments. Statistical Applications in Genetics and Molecular "
        "Biology 3, article 3. doi:10.2202/1544-6115.1027.",
        "Law, Chen, Shi and Smyth (2014). voom: precision weights unlock linear model analysis "
        "tools for RNA-seq read counts. Genome Biology 15, R29. doi:10.1186/gb-2014-15-2-r29.",
        "Mickey and Brown (1966). Bounds on the distribution functions of the Behrens-Fisher "
        "statistic. Annals of Mathematical Statistics 37, 639-642.",
    ),
    call=call("X", "groups"),
    variants=(
        Variant({"correction": "by"}, dependence="any"),
        Variant({"test": "hsu"}, kind="finite-sample"),
    ),
    rank="narrow",
    claim="discoveries",
    evidence="data",
    dependence="positive",
    audits=(
        Audit("expression", min_power=0.75, n_reps=_REPS, twin=Twin()),
        Audit("expression", _NULL | {"spread": 10}, n_reps=0),
        Audit(
            "expression",
            _SMALL_GROUP | {"spread": 4},
            n_reps=_REPS,
            ordinary=("unequal spreads", "unequal sizes", "small n"),
        ),
        Audit(
            "expression",
            _NULL | {"sizes": (30, 300), "law": "exponential", "prior_df": 1000},
            n_reps=_REPS,
            ordinary=("skew", "unequal sizes"),
        ),
        Audit(
            "expression",
            _NULL | {"sizes": (15, 15), "genes": 30, "spread": 3, "law": "log-normal"},
            n_reps=0,
            ordinary=("skew", "unequal spreads"),
        ),
        Audit("expression", {"sizes": (4, 6), "law": "t3"}, n_reps=0, ordinary=("heavy tails",)),
        Audit("expression", _NULL | {"sizes": (3, 3)}, n_reps=0, ordinary=("small n",)),
        Audit("expression", {"rho": 0.6}, min_power=0.7, n_reps=0, ordinary=("blocks",)),
        Audit("expression", _TRIPLICATES | _NULL | {"factor": 1}, n_reps=0, ordinary=("blocks",)),
        Audit("expression", _TRIPLICATES | {"shift": 4}, min_power=0.65, n_reps=0),
        Audit("expression", {}, {"test": "hsu"}, min_power=0.6, n_reps=0),
        Audit("expression", _SMALL_GROUP | {"spread": 4}, {"test": "hsu"}, n_reps=0),
        Audit("expression", _SMALL_GROUP, {"test": "student"}, n_reps=0),
        Audit("expression", _TRIPLICATES | {"shift": 4}, _LIMMA, 0.7, n_reps=0),
        Audit("expression", {"genes": 2000}, {"correction": "ihw"}, min_power=0.6, n_reps=0),
        Audit("confounded_expression", min_power=0.6, n_reps=_REPS, ordinary=("nonlinearity",)),
        Audit("read_counts", min_power=0.4, n_reps=_REPS, ordinary=("ties", "skew")),
        Audit("read_counts", {"sizes": (3, 3), "typical": 100}, min_power=0.3, n_reps=0),
        Audit("read_counts", {"sizes": (10, 200), "signals": 0}, n_reps=0),
        Audit("read_counts", {"sizes": (200, 200), "signals": 0}, n_reps=0),
        Audit("read_counts", {"sizes": (200, 200)}, {"min_count": 0}, min_power=0.9, n_reps=0),
        Audit("read_counts", {"sizes": (50, 50), "typical": 0.1}, {"min_count": 0}, n_reps=0),
        Audit("expression", _SMALL_GROUP, {"test": "welch"}, covered=False),
        Audit("expression", _TRIPLICATES | _NULL | {"factor": 1}, _LIMMA, covered=False),
        Audit("expression", _SMALL_GROUP | {"spread": 2}, _LIMMA, covered=False),
    ),
)
GWAS = Procedure(
    name="genomics.gwas",
    title="the p-filter on variants and on loci or regions",
    purpose="Report associated loci and variants, with few false ones at both resolutions.",
    error_rate="FDR",
    kind="asymptotic",
    assumptions=(VALID_PVALUES, POSITIVE_DEPENDENCE, FIXED_REGIONS, SEPARATE_LOCI),
    source="Barber and Ramdas 2017; Brzyski et al. 2017",
    references=(
        "Barber and Ramdas (2017). The p-filter: multilayer false discovery rate control for "
        "grouped hypotheses. JRSS B 79, 1247-1268. arXiv:1512.03397.",
        "Brzyski, Peterson, Sobczyk, Candès, Bogdan and Sabatti (2017). Controlling the rate of "
        "GWAS false discoveries. Genetics 205, 61-75.",
    ),
    call=call("p", "chromosome", "position"),
    variants=(Variant({"dependence": "any"}, dependence="any", kind="finite-sample"),),
    rank="narrow",
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("groups",),
    audits=(
        Audit("association_scan", min_power=0.6, n_reps=60),
        Audit("association_scan", {"layer": 0}, min_power=0.8, n_reps=60),
        Audit("association_peaks", min_power=0.8, n_reps=60, twin=Twin()),
        Audit("association_peaks", {"signals": 0}, n_reps=0),
        Audit("association_peaks", {"shown": 0.01}, min_power=0.8, n_reps=0),
        Audit("association_scan", {"signals": 0, "rho": 0}, n_reps=0),
        Audit("association_scan", {"signals": 0}, n_reps=0),
        Audit("association_scan", {"layer": 0}, {"dependence": "any"}, min_power=0.6, n_reps=0),
        Audit("association_scan", {"inflation": 1.5, "layer": 0}, covered=False),
        Audit("association_scan", {"causal_only": True}, covered=False),
    ),
)
