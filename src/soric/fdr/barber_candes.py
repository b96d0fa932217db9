"""The mirror rule, which counts p-values near 1 to estimate the false ones near 0."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core import stepwise
from soric.core.arrays import Data, Floats
from soric.core.checks import TOLERANCE, check_alpha, check_choice
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.family import Family, FamilySize, Missing, check_family
from soric.core.ranking import count_below
from soric.core.scales import Scale, log1mexp
from soric.core.statements import Note
from soric.fdr import entries
from soric.fdr.level_lambda import least_levels


@dataclass(frozen=True)
class _Mirror:
    tolerance: float
    vouched: bool
    prefix_decides: ClassVar[bool] = False

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        # 0.07 and 0.93 mirror each other in decimals, though not quite in binary.
        if log:
            facing = log1mexp(ascending) * (1 + self.tolerance)
        else:
            facing = 1 - ascending - _rounding_near_one(self.tolerance)
        mirrored = m - count_below(ascending, facing, inclusive=False)  # Absent tests are at 1.
        estimate = (1 + mirrored) / np.arange(1.0, ascending.shape[1] + 1)
        estimate[ascending >= (math.log(0.5) if log else 0.5)] = 1
        levels = np.log(estimate) if log else estimate
        if not self.vouched:
            # The count above the level is known to the masked walk, so this is a stopping time too.
            levels = np.maximum(levels, least_levels(ascending, m, log))
        ascending[:] = np.minimum.accumulate(levels[:, ::-1], axis=1)[:, ::-1]


def _rounding_near_one(tolerance: float) -> float:
    return tolerance if tolerance > TOLERANCE else float(np.finfo(float).eps)


@documented(entries.MIRROR)
def mirror(
    p: Data,
    *,
    dependence: Literal["independent"] | None = None,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> Discoveries:
    """Control the false discovery rate by the mirror (Barber-Candès) procedure.

    Reject p <= t at the largest t below 1/2 with (1 + #{p >= 1 - t}) / #{p <= t} <= alpha.

    It makes either no discoveries or at least 1 / alpha. Every p-value of 1, and every test
    counted in `m` but absent, weighs against every threshold.

    Args:
        dependence: Noise that tests share empties one end of the p-values as it fills the other,
            so by default t must also pass `storey`. "independent" gives the published rule.

    Returns:
        The decisions in `rejected`, and the adjusted p-values in `adjusted`.

    Examples:
        >>> import soric
        >>> soric.fdr.mirror([0.001] * 25 + [0.4, 0.6, 0.7]).n_rejected
        25
    """
    alpha = check_alpha(alpha)
    # Rounding treats both ends alike, so the estimate needs no allowance for it.
    family = check_family(p, m, by, scale, missing, axis, lift=False)
    if dependence is not None:
        check_choice(dependence, "dependence", ("independent",))
    rule = _Mirror(family.tolerance, vouched=dependence is not None)
    adjusted = stepwise.adjust_family(family, rule)
    notes = _power_notes(family, alpha, found=bool((adjusted <= family.level(alpha)).any()))
    return stepwise.discover(entries.MIRROR, family, adjusted, alpha, notes=notes)


def _power_notes(family: Family, alpha: float, *, found: bool) -> tuple[Note, ...]:
    at_one = int(np.count_nonzero(family.values == family.level(1)))
    at_one += family.m - int(family.observed.sum())
    if at_one:
        return (
            Note(
                "ones",
                f"{counted(at_one, 'test')} at p = 1 (or absent) count against every threshold and "
                "cost the mirror rule power; BH does not suffer from them.",
            ),
        )
    if not found:
        return (
            Note(
                "fewest_discoveries",
                f"The mirror rule makes no discoveries or at least {math.ceil(1 / alpha - 1e-9)}.",
            ),
        )
    return ()
