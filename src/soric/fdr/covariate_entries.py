"""Catalog entries of the FDR procedures that learn from covariates."""

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin, Variant
from soric.core.guarantee import INDEPENDENCE
from soric.core.statements import Assumption
from soric.fdr import references
from soric.fdr.lfdr_entries import FEW_REPS

VALID_GIVEN_COVARIATES = Assumption(
    "valid_given_covariates", "Each null p-value is valid given the covariates: P(p <= t | x) <= t."
)
SHARED_NOISE = Assumption(
    "shared_noise",
    "The tests are many, and independent or positively dependent. Noise that they share is not "
    "confined to tests with like covariates; under it the level rests on simulation, not on a "
    "proof.",
)
FITTED_MODEL = (
    Assumption("uniform_given_covariates", "Null p-values are uniform given the covariates."),
    Assumption("many_independent", "The tests are many and independent."),
    Assumption(
        "fitted_model",
        "The share of nulls and the effects' strength follow the fitted smooth model.",
    ),
)
MASKABLE = (
    Assumption(
        "nondecreasing_density",
        "Given the covariates, each null p-value has a density that is flat or rises.",
    ),
    INDEPENDENCE,
)
_INDEPENDENT = {"dependence": "independent"}
_CROSS_WEIGHTED = "Ignatiadis and Huber 2021; Benjamini, Krieger and Yekutieli 2006"
_ORDINARY_COVARIATES = (
    Audit("fold_change", n_reps=FEW_REPS),
    Audit("leaky_covariate", {"m": 3000}, n_reps=0),
    Audit("standard_error", {"spread": 0.7}, n_reps=0, ordinary=("small n", "unequal spreads")),
    Audit("standard_error", {"n": 10, "signals": 0}, n_reps=0, ordinary=("small n",)),
    Audit("standard_error", {"n": 5, "spread": 1, "m": 1500}, n_reps=0, ordinary=("small n",)),
    Audit("shared_noise", min_power=0.4, n_reps=0, ordinary=("blocks",)),
    Audit("shared_noise", {"signals": 0}, n_reps=0, ordinary=("blocks",)),
    Audit("covariate_by_block", n_reps=0, ordinary=("blocks",)),
    Audit("covariate_by_block", {"signals": 0.05}, min_power=0.4, n_reps=10, ordinary=("blocks",)),
    Audit("covariate_by_block", {"two_sided": True}, n_reps=0, ordinary=("blocks",)),
    Audit("covariate_by_block", {"tell": True, "m": 2000}, n_reps=0, ordinary=("blocks",)),
)

COVARIATE_LFDR = Procedure(
    name="fdr.covariate_lfdr",
    title="adaptive BH with cross-fitted weights from covariate-assisted local fdrs",
    purpose="Give each test its chance of being null, using side information about it.",
    error_rate="FDR",
    kind="asymptotic",
    assumptions=(VALID_GIVEN_COVARIATES, SHARED_NOISE),
    source=f"Scott, Kelly, Smith, Zhou and Kass 2015; {_CROSS_WEIGHTED}",
    references=(references.FDR_REGRESSION, references.CROSS_WEIGHTING, references.BKY),
    variants=(
        Variant(
            _INDEPENDENT,
            dependence="independent",
            kind="model-based",
            title="the covariate-assisted local false discovery rate",
            source="Scott, Kelly, Smith, Zhou and Kass 2015",
        ),
    ),
    call=call("p", "covariates"),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("covariate",),
    audits=(
        Audit("with_covariate", min_power=0.4, n_reps=FEW_REPS, twin=Twin()),
        Audit("with_covariate", {"signals": 0}, n_reps=0),
        Audit("with_covariate", {}, _INDEPENDENT, min_power=0.4, n_reps=0),
        Audit("with_covariate", {"signals": 0}, _INDEPENDENT, n_reps=0),
        Audit("with_covariate", {"m": 200}, min_power=0.2, n_reps=0),
        Audit("with_covariate", {"slope": 0}, min_power=0.2, n_reps=0),
        Audit("with_covariate", {"slope": 0, "gain": 1.5}, min_power=0.3, n_reps=0),
        *_ORDINARY_COVARIATES,
    ),
)
IHW = Procedure(
    name="fdr.ihw",
    default_for="covariate",
    title="independent hypothesis weighting",
    purpose="More discoveries than BH in a large screen, from one covariate such as read depth.",
    error_rate="FDR",
    kind="asymptotic",
    assumptions=(VALID_GIVEN_COVARIATES, INDEPENDENCE),
    source="Ignatiadis and Huber 2021",
    references=(references.IHW, references.CROSS_WEIGHTING),
    call=call("p", "covariate"),
    variants=(
        Variant(
            {"correction": "bonferroni"},
            error_rate="FWER",
            kind="finite-sample",
            purpose="More findings than Bonferroni in a large screen, from one covariate.",
        ),
    ),
    claim="discoveries",
    evidence="p",
    dependence="independent",
    needs=("covariate",),
    rank="usual",
    audits=(
        Audit("with_covariate", min_power=0.4, n_reps=100, twin=Twin()),
        Audit("with_covariate", {"signals": 0}, n_reps=100),
        Audit(
            "with_covariate", {"slope": 0, "signals": 0.02, "shift": 3.5}, min_power=0.4, n_reps=0
        ),
        Audit("with_covariate", {"categories": 8}, min_power=0.4, n_reps=0),
        Audit("with_covariate", {}, {"censor": True}, min_power=0.35, n_reps=FEW_REPS),
        Audit("with_covariate", {"signals": 0}, {"censor": True}, n_reps=0),
        Audit("with_covariate", {}, {"correction": "by"}, min_power=0.1, n_reps=0),
        Audit("with_covariate", {}, {"correction": "bonferroni"}, min_power=0.08, n_reps=0),
        Audit("with_covariate", {"signals": 0}, {"correction": "bonferroni"}, n_reps=0),
        *_ORDINARY_COVARIATES,
    ),
)
ADAPT = Procedure(
    name="fdr.adapt",
    default_for="covariates",
    title="adaptive BH with cross-fitted covariate weights",
    purpose="More discoveries than BH from several covariates, with any model.",
    error_rate="FDR",
    kind="asymptotic",
    assumptions=(VALID_GIVEN_COVARIATES, SHARED_NOISE),
    source=_CROSS_WEIGHTED,
    references=(references.CROSS_WEIGHTING, references.BKY, references.ADAPT, references.MASKING),
    variants=(
        Variant(
            _INDEPENDENT,
            dependence="independent",
            kind="finite-sample",
            purpose="More discoveries than BH from several covariates, with any model and a proof.",
            title="the AdaPT procedure",
            source="Lei and Fithian 2018; Chao and Fithian 2021",
        ),
    ),
    call=call("p", "covariates"),
    claim="discoveries",
    evidence="p",
    dependence="positive",
    needs=("covariate",),
    audits=(
        Audit("with_covariate", min_power=0.4, n_reps=FEW_REPS, twin=Twin()),
        Audit("with_covariate", {"signals": 0, "m": 100}, n_reps=0),
        Audit("with_covariate", {"m": 100}, min_power=0.2, n_reps=0),
        Audit("shared_noise", {"signals": 0.4}, min_power=0.7, n_reps=0, ordinary=("blocks",)),
        Audit("with_covariate", {"pile": 0.2}, min_power=0.4, n_reps=0),
        Audit("with_covariate", {}, _INDEPENDENT, min_power=0.4, n_reps=0),
        Audit("with_covariate", {"signals": 0, "m": 100}, _INDEPENDENT | {"n_fits": 2}, n_reps=100),
        Audit("with_covariate", {"m": 100}, _INDEPENDENT | {"n_fits": 3}, min_power=0.2, n_reps=0),
        Audit("with_covariate", {"pile": 0.2}, _INDEPENDENT, min_power=0.4, n_reps=0),
        Audit("with_covariate", {"null_shift": -1}, _INDEPENDENT, min_power=0.5, n_reps=0),
        Audit("shared_noise", {}, _INDEPENDENT, n_reps=0, covered=False),
        Audit("with_covariate", {}, {"masking": "mirror"}, min_power=0.3, n_reps=0),
        *_ORDINARY_COVARIATES,
    ),
)
