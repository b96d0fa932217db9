"""Checks on two arms followed over time. Arrays are comparisons by looks, with running sizes."""

import math
from typing import Any

import numpy as np

from soric.core.arrays import Bools, Floats, Ints
from soric.core.statements import Assumption, InputError, Note, option

SPLIT_LEVEL = 0.001
MOST_CELLS = 20_000_000
# A few large values move a two-arm t statistic by only a few units. So however skewed the data,
# this share of what lies beyond that reach counts, and one outlier cannot hide a plain effect.
OUTLIERS_REACH, SHARE_BEYOND = 6.0, 0.5
_PLAIN = 10.0  # In standard errors.
_ONE_VALUE = 0.7  # The sum of cubes over that of squares to the power 3/2, for two equal outliers.
_LONG_ARM = 1000  # So many users have shown the values that one in 200 has.
_EVEN_BAND = 0.05
_SPLIT_STRENGTHS = (1e2, 1e4, 1e6)  # Beta priors about the planned share, from wide to narrow.

RUNNING_TOTALS = Assumption(
    "running_totals",
    "Running totals gain information as independent new users would, and the arms' users have "
    "had equally long to convert.",
)
OWN_INTERVALS = Note(
    "own_intervals",
    "Each interval holds over all looks, for its own row. It is not widened for picking winners, "
    "except that it reaches the null where the row is no discovery.",
)


def have_varied(x: tuple[Any, Any, Any], y: tuple[Any, Any, Any]) -> Any:
    """Whether two arms are past being nearly constant, from their sizes, squares and cubes.

    Both need some spread. In one long arm, it may come from a value or two.
    """
    broad_x = abs(x[2]) <= _ONE_VALUE * x[1] * abs(x[1]) ** 0.5
    broad_y = abs(y[2]) <= _ONE_VALUE * y[1] * abs(y[1]) ** 0.5
    shown = (broad_x & (broad_y | (y[0] >= _LONG_ARM))) | (broad_y & (x[0] >= _LONG_ARM))
    return (x[1] > 0) & (y[1] > 0) & shown


def is_plain(size: Any, varied: Any) -> Any:
    """Whether means of this `size` in standard errors may count beyond the outliers' reach.

    A sparse arm's first values may all be tiny, and arms that have not `varied` may be waiting for
    rare values that close the gap.
    """
    return varied & (size > _PLAIN)


def empty_grid(rows: int, looks: int) -> Floats:
    """Zeros, one for each series and look."""
    if rows * looks > MOST_CELLS:
        raise InputError(
            "looks",
            f"{rows:,} series of up to {looks:,} looks pass the limit of {MOST_CELLS:,} cells. "
            "Use coarser looks, such as days.",
        )
    return np.zeros((rows, looks))


def places(groups: Ints) -> Ints:
    """Each entry's number within its group, from 0."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    numbers = np.empty(len(groups), np.intp)
    numbers[order] = np.arange(len(groups)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return numbers


def latest(present: Bools) -> Ints:
    """For each look, the last look up to it that is `present`; 0 before the first."""
    return np.maximum.accumulate(present * np.arange(present.shape[-1]), axis=-1)


def _new(totals: Floats) -> Floats:
    return np.maximum(np.diff(totals, prepend=0), 0)


def split_log_evalues(n_x: Floats, n_y: Floats, share: Any) -> Floats:
    """The beta-binomial test of the first arm's planned share (Lindon and Malek 2022)."""
    from scipy.special import betaln

    mixed = [
        betaln(k * share + n_x, k * (1 - share) + n_y) - betaln(k * share, k * (1 - share))
        for k in _SPLIT_STRENGTHS
    ]
    null = n_x * np.log(share) + n_y * np.log1p(-share)
    return np.asarray(np.logaddexp.reduce(mixed, axis=0) - math.log(len(mixed)) - null)


def check_splits(n_x: Floats, n_y: Floats, share: Floats) -> tuple[Bools, Bools]:
    """Which splits could be checked, and which of those are broken.

    Where the planned `share` is NaN, a split that has kept within 45/55 is tested against even.
    """
    x, y = _new(n_x), _new(n_y)
    strayed = np.abs(x - y) / 2 > _EVEN_BAND * (x + y) + 2 * np.sqrt(x + y)  # Four sds outside.
    total = n_x[:, -1] + n_y[:, -1]
    near_even = np.abs(n_x[:, -1] - total / 2) <= _EVEN_BAND * total * (1 + 1e-12)
    checked = ~np.isnan(share) | (near_even & ~strayed.any(axis=1))
    logs = split_log_evalues(n_x, n_y, np.nan_to_num(share, nan=0.5)[:, None])
    return checked, checked & (logs.max(axis=1) >= -math.log(SPLIT_LEVEL))


def ramped(n_x: Floats, n_y: Floats) -> Bools:
    """Whether the share of new users has varied beyond chance."""
    x, y = _new(n_x), _new(n_y)
    total = np.maximum((x + y).sum(axis=1), 1)
    share = x.sum(axis=1) / total
    spread = ((x - share[:, None] * (x + y)) ** 2 / np.maximum(x + y, 1)).sum(axis=1)
    df = np.maximum((x + y > 0).sum(axis=1) - 1, 1)
    chance = share * (1 - share) * (df + 5 * np.sqrt(2 * df) + 5)
    return np.asarray(spread > chance)


def shifted(n_x: Floats, n_y: Floats) -> Bools:
    """Whether running totals show a change of split, and more than one arm's rows loading late."""
    total = np.maximum(n_x[:, -1:] + n_y[:, -1:], 1)
    share = n_x[:, -1:] / total
    ahead = np.abs(n_x - share * (n_x + n_y)) > 0.01 * np.sqrt(share * (1 - share)) * total
    return np.asarray(ramped(n_x, n_y) & ahead.any(axis=1))


def confounded(n_x: Floats, mean_x: Floats, n_y: Floats, mean_y: Floats, se: Floats) -> Bools:
    """Whether running totals mix a change of split with a change of baseline.

    The difference of the totals is set against one within periods, as in Hausman's test.
    """
    x, y = _new(n_x), _new(n_y)
    gained_x, gained_y = (np.diff(total, prepend=0) for total in (n_x * mean_x, n_y * mean_y))
    size = np.maximum(x + y, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        information = (x * y / size).sum(axis=1)
        within = ((gained_x * y - gained_y * x) / size).sum(axis=1) / information
        gap = np.abs(mean_x[:, -1] - mean_y[:, -1] - within)
        noise = np.sqrt(np.maximum(1 / (1 / n_x[:, -1] + 1 / n_y[:, -1]) / information - 1, 0))
        return np.asarray(shifted(n_x, n_y) & ~(gap <= se * np.maximum(2.5 * noise, 0.5)))


def are_totals(sizes: Floats, sums: Floats) -> bool:
    """Whether a table holds running totals, from its changes, arms by steps. Doubt is refused.

    Corrections make real totals fall now and then, so a few falls do not settle the matter.
    """
    fell = ((sizes < 0) | (sums < 0)).any(axis=0)
    grew = ~fell & sizes.any(axis=0)
    converted = ~fell & ~grew & sums.any(axis=0)  # A fixed audience gains conversions alone.
    rose = int(grew.sum()) + int(converted.sum()) * (converted.sum() >= 3)
    if grew.sum() >= 200 and (sizes < 0).any(axis=0).mean() < 0.001:
        return True
    if rose and rose >= 2 * fell.sum():
        raise InputError(
            "cumulative",
            "The counts mostly rise from one row to the next, so they look like running totals. "
            f"Say which they are: {option('cumulative', True)} or {option('cumulative', False)}.",
        )
    return False


def agreeing(lower: Floats, upper: Floats, null: Any, rejected: Bools) -> tuple[Floats, Floats]:
    """Limits that leave out the null just where it is rejected; NaN where they cannot."""
    holds = rejected & (lower <= null) & (null <= upper)
    lower = np.where(rejected, lower, np.minimum(lower, null))
    upper = np.where(rejected, upper, np.maximum(upper, null))
    return np.where(holds, np.nan, lower), np.where(holds, np.nan, upper)
