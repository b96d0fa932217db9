"""Refusing to pool tests as independent where many families show that they are not."""

import math

import numpy as np
from scipy.special import bdtrc, chdtr, ndtri_exp

from soric.core import combiners
from soric.core.arrays import Floats
from soric.core.statements import Declined, option
from soric.global_tests.evidence import Evidence

_COMBINED_TAILS = (0.2, 0.05, 0.005)
_SINGLE_TAILS = np.array([0.5, 0.1, 0.01, 0.001])
_CROWDED, _TOO_ALIKE = 0.03, 0.001  # The chances of two signs that must both show.
_NARROW = 0.97  # Slightly conservative tests narrow the scores by less.
_EVIDENT = 0.1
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


def _conservative(blocks: list[Floats]) -> bool:
    """Whether single p-values crowd 1 as well, as those of discrete tests or contrary effects do.

    Dependence leaves each of them uniform. Simes' test, which bears it, counts the null families.
    """
    null = np.hstack([combiners.simes(each)[1] > math.log(_EVIDENT) for each in blocks])
    cuts = np.log1p(-_SINGLE_TAILS)
    shares = np.hstack([[(each > cut).mean(axis=1) for cut in cuts] for each in blocks])
    excess = shares - np.outer(_SINGLE_TAILS, null / (1 - _EVIDENT))
    variance = np.minimum(excess.var(axis=1), _SINGLE_TAILS * (1 - _SINGLE_TAILS))
    return bool((excess.mean(axis=1) > 2 * np.sqrt(variance / len(null))).any())


def _agree_too_well(blocks: list[Floats]) -> bool:
    """Whether normal scores vary too little inside the families that show no effect.

    Among independent ones that variance has nothing to do with their mean.
    """
    squares = df = 0.0
    for each in blocks:
        scores = np.clip(ndtri_exp(each), -_MOST_SCORE, _MOST_SCORE)
        quiet = scores[scores.mean(axis=1) > 0]
        squares += quiet.var(axis=1).sum() * each.shape[1]
        df += quiet.size - len(quiet)
    return bool(squares < _NARROW * df and chdtr(df, squares) < _TOO_ALIKE)


def refuse_dependent(combined: Floats, evidence: Evidence) -> None:
    """Decline families whose `combined` log p-values spread both ways, as shared noise makes them.

    One family cannot show that: its shared noise looks like an effect that its tests share.
    """
    if len(combined) < 2 or not _crowd_one(combined):
        return
    step = 1 + evidence.held.size // _CHECKED_SAMPLE
    blocks = [block.values[::step] for block in evidence.blocks()]
    if _agree_too_well(blocks) and not _conservative(blocks):
        raise Declined(
            "dependent",
            "The tests inside the families look correlated, as when studies share subjects, which "
            "makes this combined p-value too small. Use simes or cauchy, which bear that, or "
            f"describe the dependence with {option('corr')} or {option('null')}. If the tests "
            f"are known to be independent, give {option('dependence', 'independent')}.",
        )
