"""Default plots of tests, intervals and prediction sets."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from soric.core.arrays import Ints
from soric.core.results import Intervals, Result, Sets, Test
from soric.core.scales import from_log
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal


def _rows_canvas(
    result: Result, ax: Axes | None, rows: Ints, total: int, numbers: Ints | None = None
) -> tuple[Figure, Axes]:
    """Axes with one labelled line per row, from the top down."""
    figure, ax = canvas(ax, size=(6.4, 1.4 + 0.22 * len(rows)))
    names = result.labels if result.labels is not None else numbers
    ax.set_yticks(range(len(rows)), [literal(i if names is None else names[i]) for i in rows])
    ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    shown = f"; {len(rows)} of {total:,} shown" if len(rows) < total else ""
    ax.set_title(f"{result.method}: {result.guarantee}{shown}", fontsize="medium")
    return figure, ax


def pvalues(result: Test, *, most: int = 30, ax: Axes | None = None) -> Figure:
    """P-values against the level, smallest first.

    `most` is how many to draw.
    """
    rows = result.leading_rows(most)
    figure, ax = _rows_canvas(result, ax, rows, np.size(result.log_pvalue))
    if np.size(result.log_pvalue) == 1 and result.labels is None:
        ax.set_yticks([])
    heights = from_log(np.ravel(result.log_pvalue)[rows], "neglog10")
    level = -np.log10(result.alpha)
    ceiling = 1.1 * np.max(heights[np.isfinite(heights)], initial=2 * level)
    colours = np.where(np.ravel(result.rejected)[rows], FOUND, MUTED)
    ax.barh(range(len(rows)), np.minimum(heights, ceiling), 0.6, color=colours)
    ax.axvline(level, color=MAIN, linestyle="--")
    ax.set_xlabel(f"-log10 p (dashed: level {result.alpha:g})")
    return figure


def forest(result: Intervals, *, most: int = 40, ax: Axes | None = None) -> Figure:
    """The leading intervals. An arrow marks an infinite end.

    `most` is how many to draw.
    """
    rows = result.leading_rows(most)
    figure, ax = _rows_canvas(result, ax, rows, len(result.lower), result.indices)
    lower, upper, lines = result.lower[rows], result.upper[rows], np.arange(len(rows))
    estimates = np.array([]) if result.estimate is None else result.estimate[rows]
    finite = np.concatenate([lower, upper, estimates])
    finite = finite[np.isfinite(finite)] if np.isfinite(finite).any() else np.zeros(1)
    margin = 0.1 * np.ptp(finite) or 1.0
    left, right = finite.min() - margin, finite.max() + margin
    ax.hlines(lines, np.clip(lower, left, right), np.clip(upper, left, right), color=MAIN)
    for open_end, edge, arrow in ((lower == -np.inf, left, "<"), (upper == np.inf, right, ">")):
        ax.plot(np.full(open_end.sum(), edge), lines[open_end], arrow, color=MAIN, markersize=5)
    ax.plot(estimates, lines[: len(estimates)], "o", color=MAIN, markersize=4)
    if left < 0 < right:
        ax.axvline(0, color=MUTED, linewidth=0.8)
    ax.set_xlabel("Interval" if result.estimate is None else "Estimate and interval")
    return figure


def sizes(result: Sets, *, ax: Axes | None = None) -> Figure:
    """How many prediction sets have each size."""
    figure, ax = canvas(ax)
    counts = np.bincount(result.sizes)
    ax.bar(range(len(counts)), counts, color=MAIN)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Classes in the set", ylabel="Sets", title=str(result.guarantee))
    return figure
