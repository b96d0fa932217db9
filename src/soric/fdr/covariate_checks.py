"""Whether a covariate was made from the test statistic, so that null p-values depend on it."""

import math

import numpy as np

from soric.core.arrays import Array, Bools, Floats
from soric.core.display import printable
from soric.core.ranking import mid_ranks
from soric.core.standard_errors import WHY_UNFIT
from soric.core.statements import Note
from soric.fdr.covariates import MOST_CATEGORIES, OTHER, Covariate, stratify

_CHECKED_SAMPLE = 20_000
_FEWEST_CHECKED = 50
_CHECKED_BINS = 8
_CROWDED, _THINNED = 4.0, 1.0  # In standard errors.
_ALL_CROWDED = 20.0  # Squared standard errors over all strata: a chance of about 0.001.
_FADING = 4.0  # A sum of two z-scores, which noise reaches about once in 70 lists.
_EVEN = 0.775  # The mean of p-values spread evenly above 1/2 is 0.75.
_SLOPE = 0.03  # Standard deviations per squared z-score: nearly a third of one at a usual cut-off.
_SQUARE_MEAN, _SQUARE_SD = 0.9205, 1.1131  # Of a standard normal score squared, capped at 4.
_SMALL_SQUARE_MEAN = 0.4377  # Of one whose two-sided p-value is above 0.2.


def fit_covariates(
    covariates: list[Covariate], log_p: Floats, *, independent: bool
) -> tuple[list[Covariate], tuple[Note, ...]]:
    """Those that were not plainly made from the test statistic, and notes on the rest."""
    step = 1 + len(log_p) // _CHECKED_SAMPLE
    p, kept, notes = np.exp(log_p[::step]), [], []
    for each in covariates:
        name = "the covariate" if len(covariates) == 1 else printable(each.name)
        pooled = each.categories is not None and each.categories[-1:] == [OTHER]
        if pooled and np.mean(each.values == MOST_CATEGORIES) > 0.5:
            notes.append(
                Note(
                    "rare_labels",
                    f"Most labels in {name} are too rare to learn from. If they are numbers, give "
                    "them as numbers.",
                )
            )
        if each.is_error:
            sentence = f"By its name, {name} is a standard error, so it was not used. {WHY_UNFIT}"
            notes.append(Note("leaky_covariate", sentence))
        elif _leaks(sample := each.take(slice(None, None, step)), p, independent):
            notes.append(
                Note(
                    "leaky_covariate",
                    f"The null p-values seem to depend on {name}, as on an estimated effect or its "
                    "standard error, so it was not used. "
                    "Give one that ignores the groups, such as the overall mean.",
                )
            )
        elif _acts_as_standard_error(sample, p):
            sentence = (
                f"Even the large p-values fall with {name}, as with a standard error, so it was "
                "not used. If it ignores the groups, give its negative, which cannot be one."
            )
            notes.append(Note("leaky_covariate", sentence))
        else:
            kept.append(each)
    return kept, tuple(notes)


def _acts_as_standard_error(covariate: Covariate, p: Floats) -> bool:
    """Whether a covariate that could be a standard error is low where null statistics are large.

    Given a null t on d degrees of freedom, its standard error is shrunk by sqrt(1 + t^2 / d). The
    slope in t^2 shows among the p-values above 0.2, which few effects reach. It is faint, so this
    is asked only of positive measurements whose low values would be favoured.
    """
    from scipy.special import ndtri

    known = np.isfinite(covariate.values)
    values, p = covariate.values[known], p[known]
    small, large = p < 0.01, (p > 0.2) & (p < 1)
    if covariate.categories is not None or np.count_nonzero(large) < _FEWEST_CHECKED:
        return False
    if values.min() < 0 or (values == np.rint(values)).all():
        return False
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    if middle**3 >= low * high**2:  # It crowds 0, as distances and frequencies do.
        return False
    scores, squares = mid_ranks(values, ndtri), ndtri(p[large] / 2) ** 2 - _SMALL_SQUARE_MEAN
    if -scores[small].sum() <= 2 * math.sqrt(np.count_nonzero(small)):
        return False
    # Weak effects lie where the plain ones do, so measured from there they add no slope.
    return bool((scores[small].mean() - scores[large]) @ squares > _SLOPE * (squares @ squares))


def _leaks(covariate: Covariate, p: Floats, independent: bool) -> bool:
    """Whether the p-values above 1/2, which are nearly all null, depend on the covariate.

    A fit covariate may mark conservative tests, whose p-values crowd towards 1. One made from
    the statistic only sorts uniform p-values, so the other strata then thin out towards 1.
    """
    large = (p > 0.5) & (p < 1)
    if np.count_nonzero(large) < _FEWEST_CHECKED:
        return False
    spread = p[large] - p[large].mean()
    codes = stratify(covariate.take(large), _CHECKED_BINS).codes
    sizes = np.bincount(codes)
    explained = (np.bincount(codes, spread) ** 2 / np.maximum(sizes, 1)).sum()
    if explained > (0.25 + 2 * len(sizes) / len(spread)) * (spread @ spread) + 1e-12:
        return True
    if not independent:  # Blocks crowd and thin their strata by chance.
        return False
    if covariate.categories is None and _fades_below_noise(covariate, p):
        return True
    strata = stratify(covariate, _CHECKED_BINS).codes
    totals = np.bincount(strata)
    excess = 2 * np.bincount(strata, large) - totals
    scores = excess / np.sqrt(np.maximum(totals, 1))
    if _only_sorts(p, excess, scores, large & (scores > 2)[strata]):
        return True
    crowded = (scores > _CROWDED)[strata]
    rises = [p[large & side] - 0.75 for side in (crowded, ~crowded)]
    up, down = (float(each.sum()) for each in rises)
    return up > 0 and -down > max(up / 2, _THINNED * math.sqrt(len(rises[1]) / 48))


def _only_sorts(p: Floats, excess: Array, scores: Floats, crowded: Bools) -> bool:
    """Whether strata trade large p-values for small ones, as by a t-test's standard error.

    Some hold an `excess` above 1/2, spread evenly, which conservative one-sided or discrete tests
    would pile near 1. The others lack as many, yet the whole list shows few of those effects.
    """
    if np.sum(np.maximum(scores, 0) ** 2) < _ALL_CROWDED or not crowded.any():
        return False
    if p[crowded].mean() > _EVEN:
        return False
    gained, lost = excess[excess > 0].sum(), -excess[excess < 0].sum()
    shown = np.count_nonzero(p < 0.05) - 0.05 * len(p)
    return bool(lost > gained / 2 and shown < 0.3 * min(lost, 4 * gained))


def _fades_below_noise(covariate: Covariate, p: Floats) -> bool:
    """Whether the evidence keeps falling as the covariate grows, to less than noise would give.

    A standard error that came out large shrinks its own statistic. A fit covariate can mark
    tests with no effects, but those still reach the level of noise; and conservative tests lie
    at the low end of counts and frequencies, or pile up near 1. A false alarm costs only power.
    """
    from scipy.special import ndtri

    known = ~np.isnan(covariate.values) & (p < 1)
    scores = mid_ranks(covariate.values[known], ndtri)
    scores, p = scores[scores > 0], p[known][scores > 0]
    top = np.maximum(scores - ndtri(0.75), 0)
    large = p[(top > 0) & (p > 0.5)]
    if len(large) < _FEWEST_CHECKED or np.ptp(scores) == 0:
        return False
    if large.mean() > _EVEN + math.sqrt(1 / 48 / len(large)):
        return False
    lack = (_SQUARE_MEAN - np.minimum(ndtri(p / 2) ** 2, 4)) / _SQUARE_SD
    trend, depth = (each @ lack / np.linalg.norm(each) for each in (scores - scores.mean(), top))
    return bool(trend > 1.5 and depth > 0 and trend + depth > _FADING)
