"""The allowance for correlation inside the families of a test that needs independence."""

import numpy as np

from soric.core import shared_noise
from soric.core.arrays import Floats
from soric.core.statements import Note, option
from soric.global_tests.evidence import Block, Evidence, log_pvalues


def allow_for(evidence: Evidence, blocks: list[Block], combined: Floats, *, plain: bool) -> bool:
    """Raise the families' `combined` log p-values in place, and say whether there was cause."""

    def logs(values: Floats) -> Floats:
        if evidence.is_z:
            return log_pvalues(values, "two-sided")
        return np.log(values) if plain else values

    some = shared_noise.sample([block.values for block in blocks])
    correlation = shared_noise.correlation_allowance(
        some if plain else [np.exp(logs(each)) for each in some]
    )
    for block in blocks if correlation else ():
        rows = block.families
        combined[rows] = shared_noise.allowed_for(correlation, combined[rows], logs(block.values))
    return bool(correlation)


def note() -> Note:
    """What was done, and how to avoid it."""
    return Note(
        "correlated",
        "The tests inside the families look correlated, as when studies share subjects, so each "
        "p-value is raised towards Simes', which bears that. Describing the dependence with "
        f"{option('corr')} or {option('null')} keeps more power. If the tests are known to be "
        f"independent, {option('dependence', 'independent')} gives the textbook values.",
    )
