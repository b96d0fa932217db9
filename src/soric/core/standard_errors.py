"""Standard errors, known by name, since their values may not show them to be unfit covariates."""

import re

NAMES = "se stderr std_error standard_error lfcSE sebeta se_beta slope_se sem"
WHY_UNFIT = (
    "One that came out small makes its own p-value small, so as a covariate it would favour false "
    "discoveries. Give one that ignores the groups, such as the mean count, the allele frequency "
    "or the sample size."
)


def names_standard_error(name: object) -> bool:
    """Whether this is a usual name of a standard error, in any case and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold()) in NAMES.casefold().replace("_", "").split()
