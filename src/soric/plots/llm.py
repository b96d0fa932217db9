"""Plots of model comparisons, judges, watermark and contamination tests, and factuality."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from soric.core.checks import check_count
from soric.core.statements import InputError
from soric.llm import (
    ArenaRanks,
    Contamination,
    CorrectedMean,
    JudgedScore,
    PairwiseDifferences,
    Ranks,
)
from soric.llm.factuality import Calibration, KeptClaims
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal

_DIVERGING = colormaps["RdBu"].with_extremes(bad="#DDDDDD")


def _places(keys: list[Any], strength: Any, most: int) -> tuple[dict[Any, int], int]:
    """A line for each of the `most` keys with the smallest `strength`, and the number of keys."""
    best: dict[Any, float] = {}
    for key, value in zip(keys, strength, strict=True):
        best[key] = min(best.get(key, value), value)
    kept = set(sorted(best, key=best.__getitem__)[:most])
    return {key: line for line, key in enumerate(k for k in best if k in kept)}, len(best)


def heatmap(result: PairwiseDifferences, *, most: int = 40, ax: Axes | None = None) -> Figure:
    """Differences by pair and task; for all pairs on one task, model by model.

    A dot marks a discovery. Past `most` rows or columns, those with the smallest p-values show.
    """
    models, versus, tasks = (each.tolist() for each in (result.model, result.versus, result.task))
    values, found, p = result.difference, result.rejected, np.asarray(result.p)
    most, label = check_count(most, "most"), "Difference in mean score"
    if "baseline" in result.options:
        rows, columns, label = models, tasks, f"Mean score minus {literal(versus[0])}"
    elif len(set(tasks)) == 1:
        rows, columns, label = models + versus, versus + models, "Row minus column"
        values, found, p = np.append(values, -values), np.tile(found, 2), np.tile(p, 2)
    else:
        rows, columns = list(zip(models, versus, strict=True)), tasks
    row_of, n_rows = _places(rows, p, most)
    column_of, n_columns = (row_of, n_rows) if len(rows) > result.m else _places(columns, p, most)
    grid = np.full((len(row_of), len(column_of)), np.nan)
    marks = np.zeros(grid.shape, bool)
    for row, column, value, real in zip(rows, columns, values, found, strict=True):
        if row in row_of and column in column_of:
            grid[row_of[row], column_of[column]] = value
            marks[row_of[row], column_of[column]] = real
    names = [" - ".join(map(literal, r)) if isinstance(r, tuple) else literal(r) for r in row_of]
    width = 2.6 + 0.08 * max(map(len, names)) + 0.3 * max(len(column_of), 8)
    figure, ax = canvas(ax, size=(width, 2.4 + 0.27 * max(len(row_of), 4)))
    reach = float(np.abs(np.nan_to_num(grid)).max()) or 1.0
    image = ax.imshow(grid, cmap=_DIVERGING, vmin=-reach, vmax=reach, aspect="auto")
    down, across = np.nonzero(marks)
    ax.scatter(across, down, s=30, c="black", edgecolors="white")
    ax.set_yticks(range(len(names)), names)
    ax.set_xticks(range(len(column_of)), map(literal, column_of), rotation=40, ha="right")
    ax.spines[:].set_visible(False)
    figure.colorbar(image, ax=ax, label=label)
    part = f"\n{grid.shape[0]} of {n_rows:,} rows, {grid.shape[1]} of {n_columns:,} columns"
    whole = grid.shape == (n_rows, n_columns)
    ax.set_title(f"Dots: {result.guarantee}{'' if whole else part}", fontsize="medium")
    return figure


def rank_intervals(result: Ranks, *, most: int = 50, ax: Axes | None = None) -> Figure:
    """Each model's observed rank and its interval, best first."""
    rows = result.leading_rows(check_count(most, "most"))
    figure, ax = canvas(ax, size=(7.2, 1.5 + 0.27 * len(rows)))
    lines, lower, upper = np.arange(len(rows)), result.lower[rows], result.upper[rows]
    colours = np.where(lower == 1, FOUND, MAIN)
    ax.barh(lines, upper - lower + 0.6, 0.55, left=lower - 0.3, color=colours, alpha=0.35)
    ax.scatter(np.asarray(result.estimate)[rows], lines, c=colours, zorder=3)
    ax.set_yticks(lines, [f"{literal(result.labels[i])} ({result.mean[i]:.3g})" for i in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlim=(0.5, upper.max() + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    part = f"; {len(rows)} of {len(result.mean):,} shown" if len(rows) < len(result.mean) else ""
    ax.set_xlabel(f"Rank (orange: could be best{part})")
    ax.set_title(str(result.guarantee), fontsize="medium")
    return figure


def strengths(result: ArenaRanks, *, most: int = 50, ax: Axes | None = None) -> Figure:
    """Each model's Bradley-Terry strength and its standard error, best first."""
    rows = result.leading_rows(check_count(most, "most"))
    figure, ax = canvas(ax, size=(7.2, 1.5 + 0.27 * len(rows)))
    lines, strength, se = np.arange(len(rows)), result.strength[rows], result.strength_se[rows]
    colours = np.where(result.lower[rows] == 1, FOUND, MAIN)
    shown = np.where(np.isfinite(se), se, np.nan)
    ax.errorbar(strength, lines, xerr=shown, fmt="none", ecolor=MUTED)
    ax.scatter(strength, lines, c=colours, zorder=3)
    ax.set_yticks(lines, [literal(result.labels[row]) for row in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Strength (log-odds) ± one standard error")
    ax.set_title("Orange: could be best", fontsize="medium")
    return figure


def correction(result: CorrectedMean, *, ax: Axes | None = None) -> Figure:
    """The corrected interval, beside the judges' own mean and the interval of the labels alone."""
    assert result.estimate is not None
    figure, ax = canvas(ax, size=(6.4, 2.4))
    ax.plot(result.judged_mean, 0, "o", color=MUTED)
    ax.hlines(1, *result.labels_alone, color=MUTED)
    ax.hlines(2, result.lower, result.upper, color=MAIN)
    ax.plot(result.estimate[0], 2, "o", color=MAIN)
    names = ["Judges alone", f"{result.n_labelled:,} labels alone", "Judges, corrected"]
    ax.set_yticks(range(3), names)
    ax.set(xlabel=f"Mean {literal(result.labels[0])}", ylim=(2.5, -0.5))
    ax.set_title(str(result.guarantee), fontsize="medium")
    return figure


def agreement(result: JudgedScore, *, ax: Axes | None = None) -> Figure:
    """The correlation of the judges' errors, with each family together."""
    order = np.argsort(result.families.astype(str), kind="stable")
    figure, ax = canvas(ax, size=(4.2 + 0.25 * len(order), 2.8 + 0.25 * len(order)))
    grid = result.error_correlation[np.ix_(order, order)]
    figure.colorbar(ax.imshow(grid, cmap=_DIVERGING, vmin=-1, vmax=1), label="Error correlation")
    names = [literal(result.judges[i]) for i in order]
    families = [literal(result.families[i]) for i in order]
    ax.set_yticks(range(len(order)), map("{} ({})".format, names, families))
    ax.set_xticks(range(len(order)), names, rotation=40, ha="right")
    ax.set_title(f"Effective judges: {result.effective_judges:.1f} of {len(order)}")
    return figure


def resampled(result: Any, *, ax: Axes | None = None) -> Figure:
    """The observed statistic against its values under other keys or orders."""
    if result.null_statistics is None:
        raise InputError(
            "kind", "This test resampled nothing, so there is no distribution to draw."
        )
    figure, ax = canvas(ax)
    ax.hist(result.null_statistics, bins=40, color=MUTED, label="Under the null, resampled")
    ax.axvline(result.statistic, color=FOUND, label=f"Observed (p = {result.pvalue:.3g})")
    ax.set(xlabel="Statistic", ylabel="Draws")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure


def shards(result: Contamination, *, ax: Axes | None = None) -> Figure:
    """How much likelier each shard is in its published order than shuffled."""
    figure, ax = canvas(ax)
    colours = np.where(result.gains > 0, FOUND, MUTED)
    ax.bar(np.arange(len(result.gains)) + 1, result.gains, color=colours)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Shard", ylabel="Gain in log-likelihood", title=f"p = {result.pvalue:.3g}")
    return figure


def _mark_threshold(ax: Axes, threshold: float) -> None:
    if np.isfinite(threshold):
        ax.axvline(threshold, color=FOUND, linestyle="--", label=f"Threshold {threshold:.3g}")
    ax.legend(frameon=False)


def factual_share(result: Calibration, *, ax: Axes | None = None) -> Figure:
    """The share of calibration answers that each threshold leaves wholly true."""
    figure, ax = canvas(ax)
    scores = np.sort(result.scores)
    steps = np.unique(scores[np.isfinite(scores)])
    shares = scores.searchsorted(steps, side="right") / max(len(scores), 1)
    ax.step(steps, shares, where="post", color=MAIN)
    ax.axhline(1 - result.alpha, color=MUTED, linestyle=":", label="Target")
    _mark_threshold(ax, result.threshold)
    ax.set(xlabel="Threshold", ylabel="Share of answers with nothing false", ylim=(0, 1.02))
    ax.set_title(str(result.guarantee), fontsize="medium")
    return figure


def kept_claims(result: KeptClaims, *, ax: Axes | None = None) -> Figure:
    """The confidences of the claims kept and dropped."""
    figure, ax = canvas(ax)
    parts = [result.confidence[~result.kept], result.confidence[result.kept]]
    ax.hist(parts, bins=30, stacked=True, color=[MUTED, MAIN], label=["Dropped", "Kept"])
    _mark_threshold(ax, result.threshold)
    ax.set(xlabel="Confidence", ylabel="Claims")
    return figure
