"""Catalog entries of the structured procedures."""

from soric.core import steps
from soric.core.calls import call
from soric.core.catalog import UNDER_ANY_DEPENDENCE, Audit, Procedure, Twin, Variant
from soric.core.guarantee import POSITIVE_DEPENDENCE, VALID_PVALUES
from soric.core.statements import Assumption
from soric.structured import references

FIXED_GROUPS = Assumption("fixed_groups", "The groups were formed without looking at the p-values.")
ANY_STUDIES = Assumption("any_studies", "The studies may depend on each other in any way.")
POSITIVE_FEATURES = Assumption(
    "positive_features",
    "The features are independent, or the p-values of all studies together are positively "
    "dependent (PRDS).",
)
ANY_FEATURES = Assumption("any_features", "The features may depend on each other in any way.")

_REPS = 100
_FISHER = {"combine": "fisher"}
_SEPARATE = {"independent": True}

GROUP_BH = Procedure(
    name="structured.group_bh",
    title="the Benjamini-Hochberg procedure on groups",
    purpose="Report groups, such as genes, with few false ones; optionally test inside them.",
    error_rate="group FDR",
    assumptions=(VALID_PVALUES, POSITIVE_DEPENDENCE, FIXED_GROUPS),
    source="Barber and Ramdas 2017; Benjamini and Bogomolov 2014",
    references=(references.UNIFIED, references.SELECTED_FAMILIES),
    call=call("p", "groups"),
    rule=steps.BH,
    in_passes=("groups", "within", "combine", "dependence"),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("groups",),
    accepts=("weights",),
    audits=(
        Audit("grouped", min_power=0.7, n_reps=_REPS),
        Audit("grouped", {"signals": 0}, n_reps=_REPS, twin=Twin()),
        Audit("grouped", {"weighted": True}, min_power=0.7, n_reps=_REPS),
        Audit("overlapping", min_power=0.7, n_reps=_REPS),
        Audit("overlapping", {"signals": 0}, n_reps=0),
        Audit("grouped", {"rho": 0.7}, min_power=0.7, n_reps=0),
        Audit("grouped", {"rho": 0.7}, {"combine": "bonferroni"}, min_power=0.7, n_reps=0),
        Audit("grouped", {"rho": 0.7}, {"dependence": "any"}, min_power=0.5, n_reps=0),
        Audit("grouped", {"layer": 1}, {"within": True}, min_power=0.4, n_reps=_REPS),
        Audit("grouped", {"rho": 0.3, "groups": 500}, _FISHER, n_reps=0, ordinary=("blocks",)),
        Audit("grouped", {"rho": 0.7}, {**_FISHER, "dependence": "independent"}, covered=False),
    ),
)
TREE_BH = Procedure(
    name="structured.tree_bh",
    title="the TreeBH procedure",
    purpose="Follow discoveries down a hierarchy, such as pathways, genes and variants.",
    error_rate="selective FDR",
    assumptions=(VALID_PVALUES, POSITIVE_DEPENDENCE, FIXED_GROUPS),
    source="Bogomolov, Peterson, Benjamini and Sabatti 2021 for the procedure",
    references=(references.TREE,),
    call=call("p", "[pathway, gene]"),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("groups",),
    accepts=("weights",),
    aliases=("treebh",),
    audits=(
        Audit("hierarchy", min_power=0.4, n_reps=_REPS),
        Audit("hierarchy", {"layer": 1}, min_power=0.6, n_reps=_REPS),
        Audit("hierarchy", {"layer": 0}, min_power=0.8, n_reps=0),
        Audit("hierarchy", {"signals": 0}, n_reps=0),
        Audit("hierarchy", {"rho": 0.7}, min_power=0.4, n_reps=0),
        Audit("hierarchy", {"rho": 0.5, "block": 250}, min_power=0.4, n_reps=0),
        Audit("hierarchy", {}, {"combine": "fisher"}, min_power=0.3, n_reps=0),
        Audit("hierarchy", {"rho": 0.7}, {"dependence": "any"}, min_power=0.1, n_reps=0),
        Audit("hierarchy", {"signals": 0, "size": 2}, n_reps=0, twin=Twin()),
    ),
)
P_FILTER = Procedure(
    name="structured.p_filter",
    default_for="layers",
    title="the p-filter",
    purpose="Control the FDR among single tests and in each of several groupings at once.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, POSITIVE_DEPENDENCE, FIXED_GROUPS),
    source="Barber and Ramdas 2017",
    references=(references.P_FILTER, references.UNIFIED),
    call=call("p", "[rows, columns]"),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("groups",),
    accepts=("weights",),
    rank="usual",
    aliases=("pfilter",),
    audits=(
        Audit("crossed", min_power=0.6, n_reps=_REPS),
        Audit("crossed", {"layer": 0}, min_power=0.8, n_reps=_REPS),
        Audit("crossed", {"layer": 1}, min_power=0.8, n_reps=0),
        Audit("crossed", {"signals": 0}, n_reps=0),
        Audit("crossed", {"rho": 0.7, "layer": 1}, min_power=0.7, n_reps=0),
        Audit("crossed", {"rho": 0.7}, {"dependence": "any"}, min_power=0.2, n_reps=0),
        Audit("crossed", {"signals": 0, "side": 4}, n_reps=0, twin=Twin()),
    ),
)
DAG = Procedure(
    name="structured.dag",
    title="the DAGGER procedure",
    purpose="Follow discoveries down an ontology, in which a term may have several parents.",
    error_rate="FDR",
    assumptions=(
        VALID_PVALUES,
        POSITIVE_DEPENDENCE,
        Assumption("fixed_graph", "The graph was drawn without looking at the p-values."),
    ),
    source="Ramdas, Chen, Wainwright and Jordan 2019",
    references=(references.DAGGER,),
    call=call("p", "edges"),
    variants=(UNDER_ANY_DEPENDENCE,),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("groups", "order"),
    aliases=("dagger",),
    audits=(
        Audit("ontology", min_power=0.7, n_reps=_REPS),
        Audit("ontology", {"signals": 0}, n_reps=_REPS, twin=Twin()),
        Audit("ontology", {"rho": 0.7}, min_power=0.6, n_reps=0),
        Audit("ontology", {"rho": 0.7}, {"dependence": "any"}, min_power=0.3, n_reps=0),
    ),
)
PARTIAL_CONJUNCTION = Procedure(
    name="structured.partial_conjunction",
    title="a partial conjunction test",
    purpose="Test whether an effect is present in at least r of several studies.",
    error_rate="type I error",
    assumptions=(VALID_PVALUES, ANY_STUDIES),
    source="Benjamini and Heller 2008",
    references=(references.CONJUNCTION,),
    call=call("p", r=2),
    claim="test",
    evidence="p",
    dependence="any",
    needs=("studies",),
    audits=(
        Audit("conjunctions", min_power=0.7, n_reps=_REPS, twin=Twin()),
        Audit("conjunctions", {"rho": 0.7}, min_power=0.6, n_reps=0),
        Audit("conjunctions", {"rho": 0.7}, {"combine": "simes"}, min_power=0.6, n_reps=0),
        Audit("conjunctions", {}, {"combine": "fisher"}, min_power=0.7, n_reps=_REPS),
        Audit("conjunctions", {}, {"combine": "stouffer"}, min_power=0.4, n_reps=0),
        Audit("conjunctions", {"rho": 0.7}, {"combine": "fisher"}, covered=False),
    ),
)
REPLICABILITY = Procedure(
    name="structured.replicability",
    title="the Benjamini-Hochberg procedure on partial conjunction p-values",
    purpose="Find the features whose effect is present in at least r of several studies.",
    error_rate="FDR",
    assumptions=(VALID_PVALUES, ANY_STUDIES, POSITIVE_FEATURES),
    source="Benjamini and Heller 2008 for the procedure",
    references=(references.CONJUNCTION, references.TWO_STUDIES, references.ADAFILTER),
    call=call("P", r=2),
    caveat="If the studies share no subjects, independent=True finds far more.",
    variants=(
        UNDER_ANY_DEPENDENCE,
        Variant(
            {"independent": True},
            dependence="independent",
            kind="asymptotic",
            purpose="Far more replicated features, where the studies share no subjects.",
        ),
    ),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("studies",),
    audits=(
        Audit("studies", min_power=0.4, n_reps=_REPS, twin=Twin()),
        Audit("studies", {"signals": 0}, n_reps=_REPS),
        Audit("sparse_studies", {}, _SEPARATE, min_power=0.2, n_reps=_REPS),
        Audit("sparse_studies", {"count": 4}, _SEPARATE, min_power=0.2, n_reps=_REPS),
        Audit("studies", {"count": 2}, _SEPARATE, min_power=0.4, n_reps=_REPS),
        Audit("studies", {"count": 2, "signals": 0}, _SEPARATE, n_reps=_REPS),
        Audit("studies", {}, _SEPARATE, min_power=0.4, n_reps=_REPS),
        Audit("studies", {"signals": 0}, _SEPARATE, n_reps=_REPS),
        Audit("studies", {"rho": 0.7}, min_power=0.3, n_reps=0),
        Audit("studies", {}, {"combine": "fisher"}, min_power=0.4, n_reps=0),
        Audit("studies", {"rho": 0.7}, {"combine": "fisher"}, covered=False),
    ),
)
