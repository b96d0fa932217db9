"""Allowing for correlated tests where many families show that they are not independent."""

import math
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import bdtrc, chdtr, ndtri

from soric.core import combiners
from soric.core.arrays import Floats
from soric.core.checks import check_choice
from soric.core.statements import Note, option
from soric.global_tests import entries
from soric.global_tests.driver import SHARED, Calibration, GlobalTest
from soric.global_tests.evidence import Evidence

Independent: TypeAlias = Literal["independent"] | None

POOLED = SHARED | {
    "dependence": '"independent" vouches for the tests. By default, where many families show\n'
    "that the tests inside them are correlated, each p-value is raised to Simes'."
}

_COMBINED_TAILS = (0.2, 0.05, 0.005)
_SINGLE_TAILS = np.array([0.5, 0.1, 0.01, 0.001])
_CROWDED, _TOO_ALIKE = 0.01, 0.1  # The chances of two signs that must both show.
_NARROW = 0.95  # Slightly conservative tests narrow the scores by less.
_HIDDEN, _PLAIN = 0.25, 0.02  # Each share of families with a plain effect hides this much more.
_CUTS = (0, 0.03, 0.1, 0.25)  # Effects in single tests add variance, and few lie above the last.
_DEVIATIONS = 2.5  # With fewer, chance hides too many correlated lists to keep the level.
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


def _agree_too_well(blocks: list[Floats], cut: float, narrow: float) -> bool:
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
    return bool(df and squares < narrow * df and chdtr(df, max(squares, 0)) < _TOO_ALIKE)


def _look_correlated(evidence: Evidence, combined: Floats | None) -> bool:
    """Whether the `combined` log p-values spread both ways, as shared noise makes them.

    A test that is no sum says little near 1, so it gives no `combined`, and Fisher's are used.
    """
    if combined is not None and not _crowd_one(combined):
        return False
    step = 1 + evidence.held.size // _CHECKED_SAMPLE
    blocks = [block.values[::step] for block in evidence.blocks()]
    if combined is None and not _crowd_one(np.hstack([combiners.fisher(x)[1] for x in blocks])):
        return False
    by_family = [combiners.simes(each)[1][:, None] for each in blocks]
    narrow = _NARROW - _HIDDEN * float(np.mean(np.vstack(by_family) < math.log(_PLAIN)))
    return any(_agree_too_well(blocks, cut, narrow) for cut in _CUTS) and not (
        _conservative(blocks, blocks, 0.2) or _conservative(blocks, by_family, _PLAIN)
    )


def allow_for_correlation(
    result: GlobalTest,
    evidence: Evidence,
    how: Calibration,
    dependence: Independent,
    *,
    is_sum: bool = False,
) -> GlobalTest:
    """The result, raised to Simes' p-values if the families show correlation inside them.

    One family cannot show that: its shared noise looks like an effect that its tests share.
    Independent studies of correlated genes now and then look the same, so nothing is refused.
    """
    if dependence is not None:
        check_choice(dependence, "dependence", ("independent",))
    if dependence or how.is_given or evidence.family.sizes.size < 2:
        return result
    logs = np.ravel(result.log_pvalue)
    if not _look_correlated(evidence, logs if is_sum else None):
        return result
    logs = logs.copy()
    for block in evidence.blocks():
        logs[block.families] = np.maximum(logs[block.families], combiners.simes(block.values)[1])
    note = Note(
        "correlated",
        "The tests inside the families look correlated, as when studies share subjects, so each "
        "p-value is raised to Simes', which bears that. Describing the dependence with "
        f"{option('corr')} or {option('null')} keeps more power. If the tests are known to be "
        f"independent, {option('dependence', 'independent')} gives the textbook values.",
    )
    return replace(
        result,
        log_pvalue=logs.reshape(np.shape(result.log_pvalue)),
        guarantee=result.guarantee.replacing(
            entries.INDEPENDENT[-1], entries.SIMES.assumptions[-1]
        ),
        notes=(note, *result.notes),
    )
