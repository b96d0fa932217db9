"""Refusing to pool tests as independent where many families show that they are not."""

import math
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import bdtrc, chdtr, ndtri

from soric.core import combiners
from soric.core.arrays import Floats
from soric.core.checks import check_choice
from soric.core.statements import Declined, option
from soric.global_tests.driver import SHARED, Calibration
from soric.global_tests.evidence import Evidence

Independent: TypeAlias = Literal["independent"] | None

POOLED = SHARED | {
    "dependence": '"independent" vouches for the tests. By default, many families are declined\n'
    "if they show that the tests inside them are correlated."
}

_COMBINED_TAILS = (0.2, 0.05, 0.005)
_SINGLE_TAILS = np.array([0.5, 0.1, 0.01, 0.001])
_CROWDED, _TOO_ALIKE = 0.01, 0.02  # The chances of two signs that must both show.
_NARROW = 0.95  # Slightly conservative tests narrow the scores by less.
_CUTS = (0, 0.1)  # Effects in single tests add variance, and few of them lie above the second.
_DEVIATIONS = 2  # With more, a fifth of lists with deflated scores beside effects are declined.
_MOST_SCORE = 8
_CHECKED_SAMPLE = 200_000


def _crowd_one(combined: Floats) -> bool:
    """Whether the combined p-values above 1/2 crowd 1. Real effects only ever thin them there."""
    large, *counts = (
        np.count_nonzero(combined > math.log1p(-tail)) for tail in (0.5, *_COMBINED_TAILS)
    )
    return any(
        count and bdtrc(count - 1, large, 2 * tail) < _CROWDED
        for count, tail in zip(counts, _COMBINED_TAILS, strict=True)
    )


def _conservative(blocks: list[Floats], judges: list[Floats], level: float) -> bool:
    """Whether single p-values crowd 1 as well, as those of discrete tests or contrary effects do.

    Dependence leaves each of them uniform. Effects would hide the crowd, so the tests whose log
    p-value in `judges` is below `level` are left out, and the rest allowed what that may add.
    """
    parts = []
    for each, judge in zip(blocks, judges, strict=True):
        kept = judge > math.log(level)
        shares = [((each > math.log1p(-tail)) & kept).mean(axis=1) for tail in _SINGLE_TAILS]
        parts.append(np.array(shares) - np.outer(_SINGLE_TAILS / (1 - level), kept.mean(axis=1)))
    excess = np.hstack(parts)
    variance = np.minimum(excess.var(axis=1), _SINGLE_TAILS * (1 - _SINGLE_TAILS))
    return bool((excess.mean(axis=1) > _DEVIATIONS * np.sqrt(variance / excess.shape[1])).any())


def _agree_too_well(blocks: list[Floats], cut: float) -> bool:
    """Whether the p-values above `cut` vary too little inside the families that show no effect.

    Among independent normal scores that variance has nothing to do with their mean.
    """
    squares = df = 0.0
    for each in blocks:
        shares = (np.exp(each) - cut) / (1 - cut)
        kept = shares > 0
        scores = np.clip(ndtri(np.where(kept, shares, 0.5)), -_MOST_SCORE, _MOST_SCORE)
        totals = scores.sum(axis=1)
        sizes = kept[quiet := totals > 0].sum(axis=1)
        squares += (scores[quiet] ** 2).sum() - (totals[quiet] ** 2 / sizes).sum()
        df += (sizes - 1).sum()
    return bool(df and squares < _NARROW * df and chdtr(df, max(squares, 0)) < _TOO_ALIKE)


def refuse_dependent(
    evidence: Evidence, how: Calibration, dependence: Independent, combined: Floats | None = None
) -> None:
    """Decline families whose `combined` log p-values spread both ways, as shared noise makes them.

    One family cannot show that: its shared noise looks like an effect that its tests share.
    A test that is no sum says little near 1, so it gives no `combined`, and Fisher's are used.
    """
    if dependence is not None:
        check_choice(dependence, "dependence", ("independent",))
    if dependence or how.is_given or evidence.family.sizes.size < 2:
        return
    if combined is not None and not _crowd_one(combined):
        return
    step = 1 + evidence.held.size // _CHECKED_SAMPLE
    blocks = [block.values[::step] for block in evidence.blocks()]
    if combined is None and not _crowd_one(np.hstack([combiners.fisher(x)[1] for x in blocks])):
        return
    if not any(_agree_too_well(blocks, cut) for cut in _CUTS):
        return
    by_family = [combiners.simes(each)[1][:, None] for each in blocks]
    if not (_conservative(blocks, blocks, 0.2) or _conservative(blocks, by_family, 0.02)):
        raise Declined(
            "dependent",
            "The tests inside the families look correlated, as when studies share subjects, which "
            "makes this combined p-value too small. Use simes or cauchy, which bear that, or "
            f"describe the dependence with {option('corr')} or {option('null')}. If the tests "
            f"are known to be independent, give {option('dependence', 'independent')}.",
        )
