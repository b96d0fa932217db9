"""What a permutation test needs besides, to be a test of means and not of whole distributions."""

import numpy as np

from soric.core import display, skew
from soric.core.arrays import Floats
from soric.core.checks import check_choice
from soric.core.statements import Assumption, InputError, Note, option
from soric.fwer import bootstrap, designs, welch

EQUAL_MEANS = Assumption(
    "equal_means",
    "The samples or pairs are independent. A feature is null when its means are equal, or its "
    f"mean difference is 0. {skew.COVERED}",
)


def are_tested(design: designs.Design, statistic: str, equal_var: bool | None) -> bool:
    """Whether the call asks for more than permutation, and the groups allow it."""
    has_spreads = design.codes is None or np.bincount(design.codes).min() > 1
    possible = bool(statistic == "welch" and has_spreads)
    forced = check_choice(equal_var, "equal_var", (None, True, False)) is not None and not equal_var
    if forced and not possible:
        raise InputError(
            "equal_var",
            f"{option('equal_var', False)} needs Welch's statistic and two samples in each group.",
        )
    return possible and not equal_var


def skewed(design: designs.Design) -> Floats:
    """P-values that allow for a skew that no check would see, and below them the adjusted ones.

    Permutation already pays for the family, so these pay for one more feature at the most.
    """
    p = welch.skewed_pvalues(design.by_group(design.data), design.signed)
    return np.array([p, np.minimum(2 * p, p.max())])


def notes(design: designs.Design, shape: bootstrap.Shape | None, lost: int) -> tuple[Note, ...]:
    found, way = [], f"{option('equal_var', True)} permutes only, and can report that as an effect."
    if shape:
        paired = design.codes is None
        fault = "The differences are skewed" if paired else "The groups differ in spread"
        if not shape.unequal:
            fault = "The features are too skewed to show whether the groups differ in spread"
        sentence = f"{fault}, so each discovery also passed a bootstrap test of the means. {way}"
        found.append(Note("bootstrap", sentence))
    if lost:
        sentence = (
            "So few values can hide a skew, and the allowance for it holds back "
            f"{display.counted(lost, 'feature')}. {way}"
        )
        found.append(Note("skew", sentence))
    return tuple(found)
