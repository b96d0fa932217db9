"""Plots of a list of discoveries."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.arrays import Bools, Floats
from soric.core.checks import TOLERANCE
from soric.core.discoveries import Discoveries
from soric.core.scales import from_log, to_log
from soric.core.statements import InputError
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, rank_axis, thinned


def _observed(result: Discoveries, values: Floats | None, what: str) -> tuple[Floats, Bools]:
    """Natural logs of the values that are not missing, and which of them are discoveries."""
    if values is None:
        raise InputError("kind", f"This plot needs {what}, which this result does not have.")
    present = ~np.isnan(values)
    return to_log(values[present], result.scale), result.rejected[present]


def ranks(result: Discoveries, *, ax: Axes | None = None) -> Figure:
    """P-values by rank, beside what uniform ones would give."""
    evidence = result.adjusted if result.p is None else result.p
    logs, rejected = _observed(result, evidence, "p-values")
    figure, ax = canvas(ax)
    ascending = np.sort(logs)
    heights = from_log(ascending[np.isfinite(ascending)], "neglog10")
    ceiling = 1.05 * heights.max(initial=1)  # Where a p-value of exactly 0 is drawn.
    for chosen, colour, name in ((~rejected, MUTED, "not rejected"), (rejected, FOUND, "rejected")):
        shown = np.sort(logs[chosen])
        kept = thinned(len(shown))
        ties_before = kept - np.searchsorted(shown, shown[kept])
        rank = 1 + np.searchsorted(ascending, shown[kept]) + ties_before
        height = np.minimum(from_log(shown[kept], "neglog10"), ceiling)
        ax.plot(rank, height, ".", color=colour, label=f"{name} ({len(shown):,})")
    if result.p is not None and len(logs):
        ends = np.array([1, len(logs)])
        ax.plot(ends, -np.log10(ends / (result.m + 1)), color=MAIN, label="if all were null")
    rank_axis(ax, len(logs))
    ax.set_title(f"{result.method}: {result.guarantee}")
    ax.set_ylabel("-log10 adjusted value" if result.p is None else "-log10 p")
    ax.legend(frameon=False)
    return figure


def histogram(result: Discoveries, *, bins: int = 40, ax: Axes | None = None) -> Figure:
    """The p-values' histogram. Uniform nulls make it flat, and real effects add a peak at 0."""
    logs, rejected = _observed(result, result.p, "p-values")
    figure, ax = canvas(ax)
    p = np.exp(logs)
    for values, colour, name in ((p, MUTED, "not rejected"), (p[rejected], FOUND, "rejected")):
        ax.stairs(*np.histogram(values, bins, (0, 1)), fill=True, color=colour, label=name)
    ax.axhline(result.m / bins, color=MAIN, label="if all were null")
    ax.set(xlabel="p", ylabel="Tests", xlim=(0, 1), title=f"{result.method}: {result.guarantee}")
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])  # Room for the legend above a flat histogram.
    ax.legend(frameon=False, loc="upper right", ncols=3)
    return figure


def levels(result: Discoveries, *, ax: Axes | None = None) -> Figure:
    """Discoveries at other levels. Exploratory: the guarantee is not for one picked here."""
    logs, _ = _observed(result, result.adjusted, "adjusted values")
    if result.at_level(result.alpha) is None:
        raise InputError(
            "kind", "This result was tuned to its level, so another level takes another run."
        )
    figure, ax = canvas(ax)
    grid = np.linspace(0, min(0.99, max(0.25, 2 * result.alpha)), 500)[1:]
    grid = np.union1d(grid, result.alpha)
    counts = np.searchsorted(np.sort(logs), np.log(grid) + TOLERANCE, "right")
    ax.step(grid, counts, where="post", color=MAIN)
    ax.plot(result.alpha, result.n_rejected, "o", color=FOUND)
    ax.set(xlabel=f"{result.guarantee.error_rate} level", ylabel="Discoveries", ylim=(0, None))
    ax.set_title("Other levels (exploratory)")
    return figure


def positions(result: Discoveries, *, ax: Axes | None = None) -> Figure:
    """Where in the input the discoveries lie."""
    figure, ax = canvas(ax, size=(6.4, 1.8))
    ax.vlines(np.flatnonzero(result.rejected), 0, 1, color=FOUND)
    ax.set(xlabel="Position", xlim=(-1, result.rejected.size), yticks=[])
    return figure
