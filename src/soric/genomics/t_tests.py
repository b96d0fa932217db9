"""The t tests of fitted contrasts: Student's, Welch's, Hsu's, and two that are moderated."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from soric.core import tails
from soric.core.arrays import Bools, Floats
from soric.core.moderation import centred_logs, moderated
from soric.genomics.linear_models import Fit

GeneTest: TypeAlias = Literal["moderated_welch", "moderated", "hsu", "welch", "student"]
FEWEST_GENES = 50  # With fewer, no ratio, trend or sample weight is estimated across genes.
_FEWEST_FOR_PRIOR = 10
_RATIO_STEPS = 20
_ALIKE = 0.1  # The variance, over genes, of the true log ratio of groups' variances.
_CAUTION = 5  # Several contrasts reach further into the tail, where the prior is least sure.
_BYSTANDER = 0.05  # A group with so little, against the largest part, is not in a contrast.
_SCATTERED = 0.3  # From this variance of the true log ratio on, a gene keeps all its excess.
_LEFT_TO_DOUBT = 0.3  # The share of the doubt that a gene which keeps its excess still pays for.
_MILD = 0.63  # With less imbalance the excess covers less, and that share rises.
_SHOWN = 4  # With more degrees of freedom a wide group seldom looks narrow, and it falls.
_LOPSIDED = 2  # The ratio of degrees of freedom from which roots show the scatter best.
_AGREEING = 1.5  # A few samples that agree on a hidden factor look up to so much less variable.
_HARMLESS = 0.5  # Small, equal groups with log variances this near their mean are simply pooled.


class Tests(NamedTuple):
    """Each gene's contrasts and their tests, gene by gene. NaN where there is no test."""

    effect: Floats
    se: Floats
    df: Floats
    log_p: Floats


def t_tests(
    fit: Fit, test: GeneTest, floored: Callable[[Bools], Bools], least: Floats | float
) -> Tests:
    """Test each contrast against both directions. None gets a variance below `least`.

    Where a gene's values are `floored`, as counts are at 0, a small group can lie at the floor
    by chance and show no spread. Hsu's and Welch's tests then take the pooled variance.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        residual_df = fit.df.sum(axis=1, keepdims=True).round()
        pooled, df = fit.squares.sum(axis=1, keepdims=True) / residual_df, residual_df
        if test == "moderated":
            pooled, df = moderated(pooled, df, caution=0)
        variance = pooled * fit.unscaled.sum(axis=2)
        if test not in ("moderated", "student"):
            # A group with no residual of its own, such as a single sample, has the pooled variance.
            own_df = np.where(fit.df > 0, fit.df, residual_df)[:, None]
            parts = fit.unscaled * np.where(fit.df > 0, fit.squares / fit.df, pooled)[:, None]
            involved = fit.unscaled > 1e-9 * fit.unscaled.sum(axis=2, keepdims=True)
            welch, df = parts.sum(axis=2), np.where(involved, own_df, np.inf).min(axis=2)
            if test == "welch":
                df = 1 / ((parts / welch[..., None]) ** 2 / own_df).sum(axis=2)
            if test != "moderated_welch":
                raised = (variance > welch * (1 + 1e-9)).any(axis=1)
                raised[raised] = floored(raised)
                variance = np.where(raised[:, None], np.maximum(welch, variance), welch)
            elif np.count_nonzero(pooled > 0) < FEWEST_GENES:
                variance = np.maximum(welch, variance)
                if np.count_nonzero(pooled > 0) >= _FEWEST_FOR_PRIOR:
                    shrunk, with_prior = moderated(pooled, residual_df, caution=2)
                    scaled = variance * shrunk / pooled
                    variance = np.where(pooled > 0, scaled, shrunk * fit.unscaled.sum(axis=2))
                    gained = np.minimum(with_prior - residual_df, df)
                    df = df + gained * (1 - _unequal(df, residual_df))
            else:
                variance, df = _among_groups(fit, welch, df)
    testable = (variance > 0) & (residual_df > 0) & ~np.isnan(fit.effects)
    se = np.sqrt(np.where(testable, np.maximum(variance, least), np.nan))
    df = np.where(testable, df, np.nan)
    log_p = np.minimum(tails.log_t_sf(np.abs(fit.effects / se), df) + math.log(2), 0)
    return Tests(fit.effects, se, df, log_p)


def _among_groups(fit: Fit, welch: Floats, fewest_df: Floats) -> tuple[Floats, Floats]:
    """`_moderated_welch`, where a contrast borrows from other groups only if they are alike.

    Pooling groups whose spreads differ gene by gene would cost more than it brings.
    """
    if fit.df.shape[1] == 2:
        return _moderated_welch(fit, welch, fewest_df)
    alike = _ratio_scatter(fit.squares, fit.df).mean() < _ALIKE
    variance, df = _moderated_welch(fit, welch, fewest_df, _CAUTION, alike=alike)
    for c in range(0 if alike else welch.shape[1]):
        parts = fit.unscaled[:, [c]]
        sums = parts.sum(axis=(0, 1))
        own = sums > _BYSTANDER * sums.max()
        usable = (fit.df[:, own].sum(axis=1) > 2.5) & (fit.squares[:, own].sum(axis=1) > 0)
        if own.all() or np.count_nonzero(usable) < FEWEST_GENES:
            continue
        kept = parts[..., own] * (parts.sum(axis=2) / parts[..., own].sum(axis=2))[..., None]
        alone = fit._replace(unscaled=kept, squares=fit.squares[:, own], df=fit.df[:, own])
        found = _moderated_welch(alone, welch[:, [c]], fewest_df[:, [c]], _CAUTION)
        variance[usable, c], df[usable, c] = (each[usable, 0] for each in found)
    return variance, df


def _moderated_welch(
    fit: Fit, welch: Floats, fewest_df: Floats, caution: float = 1, *, alike: bool = False
) -> tuple[Floats, Floats]:
    """Variances and degrees of freedom of a moderated t that lets the groups' variances differ.

    What they differ by in all genes is estimated and taken out before pooling. What is left
    matters only where a group's share in the effect's variance is not its share in the pooled
    one, as with unequal sizes. There a gene whose Welch variance is the larger keeps that excess,
    which also guards against skew, and the doubt that remains costs degrees of freedom.
    """
    total_df = fit.df.sum(axis=1, keepdims=True).round()
    compared = fit.unscaled > _BYSTANDER * fit.unscaled.max(axis=2, keepdims=True)
    unequal = _unequal(fewest_df, (compared * fit.df[:, None]).sum(axis=2) if alike else total_df)
    logs = np.log(_variance_ratios(fit))
    harmless = _HARMLESS * (1 - np.nanmedian(unequal)) * min(6 / max(np.median(total_df), 1), 1)
    ratios = np.exp(logs - np.clip(logs - logs.mean(), -harmless, harmless))
    squares = fit.squares / ratios
    unequal = np.maximum(unequal, min(np.ptp(np.log(ratios)), 1))
    scatter = _ratio_scatter(squares, fit.df)
    pooled, parts = squares.sum(axis=1, keepdims=True) / total_df, fit.unscaled * ratios
    unscaled = parts.sum(axis=2)
    imbalance = parts / unscaled[..., None] - (fit.df / total_df)[:, None]
    doubt = imbalance**2 @ scatter / 2  # The variance of a log variance.
    left = np.clip(_MILD * _LEFT_TO_DOUBT / abs(imbalance).max(axis=2), _LEFT_TO_DOUBT, 1)
    left *= np.minimum(_SHOWN / fewest_df, 1)
    left *= max(1.5 - 0.7 * scatter.mean(), 1)  # A t's tail is too short for a mild scatter.
    doubt *= 1 - unequal * (1 - np.minimum(left, 1))
    # Pooling variances that differ leaves fewer degrees of freedom, even between equal groups.
    lost = (1 - np.nanmedian(unequal)) * scatter.mean() / (4 + scatter.mean())
    shrunk, df = moderated(pooled, total_df / (1 + lost), caution)
    excess = np.where(pooled > 0, np.maximum(welch / pooled / unscaled, 1), 1)
    excess **= np.clip(scatter.mean() / _SCATTERED, 0.5, 1)
    if len(ratios) == 2:
        as_if_equal = ((fit.df / total_df) @ ratios)[:, None] * fit.unscaled.sum(axis=2)
        excess *= np.clip(as_if_equal / unscaled, 1, _AGREEING)
    variance = shrunk * unscaled * excess**unequal
    # Satterthwaite's formula, with no group's variance taken to be below the pooled one.
    own = parts * np.fmax(squares / fit.df, pooled + 1e-300)[:, None]
    shares = own / own.sum(axis=2, keepdims=True)
    separate = np.minimum(df / total_df, 2) / np.nansum(
        shares**2 / np.maximum(fit.df, 1)[:, None], axis=2
    )
    return variance, np.fmax(1 / (1 / df + doubt / 2), np.minimum(separate, df))


def _unequal(fewest_df: Floats, total_df: Floats) -> Floats:
    """0 for two groups of one size, and 1 once a group has a third of the samples or less."""
    return np.clip(3 - 6 * (fewest_df + 1) / (total_df + 2), 0, 1)


def _variance_ratios(fit: Fit) -> Floats:
    """Each group's variance relative to the rest, at which it has its due share of the squares."""
    usable = fit.squares.sum(axis=1) > 0
    squares, df = fit.squares[usable], fit.df[usable]
    due, ratios = (df / df.sum(axis=1, keepdims=True)).mean(axis=0), np.ones(df.shape[1])
    for _ in range(_RATIO_STEPS):
        shares = (1 / (squares @ (1 / ratios))) @ squares / ratios / len(squares)
        ratios *= np.where(shares * due > 0, shares / due, 1)
    return ratios


def _ratio_scatter(squares: Floats, df: Floats) -> Floats:
    """For each group, the variance over genes of its true log variance ratio to the others."""
    rest, rest_df = (each.sum(axis=1, keepdims=True) - each for each in (squares, df))
    scatter = np.zeros(df.shape[1])
    for k in range(len(scatter)):
        usable = (squares[:, k] > 0) & (rest[:, k] > 0) & (df[:, k] >= 0.5) & (rest_df[:, k] >= 0.5)
        if np.count_nonzero(usable) >= FEWEST_GENES:
            pair = [(sums[usable, k], n[usable, k]) for sums, n in ((squares, df), (rest, rest_df))]
            scatter[k] = max(_true_scatter(*sorted(pair, key=lambda each: each[1].mean())), 0)
    return scatter


def _true_scatter(small: tuple[Floats, Floats], large: tuple[Floats, Floats]) -> float:
    """The variance of true log ratios, from two groups' sums of squares and degrees of freedom.

    The logarithm of a small group's variance is noisiest near 0, which says nothing of the truth.
    Beside a large group, the moments of the ratio's fourth root are several times as precise.
    """
    (squares, df), (rest, rest_df) = small, large
    if rest_df.min() < 3 or rest_df.mean() < _LOPSIDED * df.mean():
        (own, own_noise), (other, noise) = (centred_logs(s / n, n) for s, n in (small, large))
        return float(np.var(own - other) - own_noise - noise)
    a, b = df / 2, rest_df / 2
    first, second = (
        np.mean((squares / rest) ** power / (special.poch(a, power) * special.poch(b, -power)))
        for power in (0.25, 0.5)
    )
    return 16 * math.log(second / first**2)
