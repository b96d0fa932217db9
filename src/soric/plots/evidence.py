"""Plots of e-values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.scales import LN10, to_log
from soric.evalues import EDiscoveries
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, rank_axis, thinned


def boundary(result: EDiscoveries, *, ax: Axes | None = None) -> Figure:
    """E-values by rank, beside e-BH's boundary. Those of 0 or infinity are drawn at the edges."""
    present = ~np.isnan(result.log_e)
    logs, rejected = result.log_e[present], result.rejected[present]
    if result.weights is not None:
        weights = result.weights[present]
        logs = np.where(weights > 0, logs, 0) + to_log(weights, "p")
    order = np.argsort(-logs, kind="stable")
    kept = thinned(len(order))
    heights, rejected = logs[order[kept]] / LN10, rejected[order[kept]]
    top = np.log10(max(result.m, 1) / result.alpha)
    finite = heights[np.isfinite(heights)]
    heights = heights.clip(finite.min(initial=0) - 1, finite.max(initial=top) + 1)
    figure, ax = canvas(ax)
    counts = (len(logs) - result.n_rejected, result.n_rejected)
    for chosen, colour, name in ((False, MUTED, "not rejected"), (True, FOUND, "rejected")):
        shown = rejected == chosen
        label = f"{name} ({counts[chosen]:,})"
        ax.plot(kept[shown] + 1, heights[shown], ".", color=colour, label=label)
    if result.by is None and result.log_e.ndim == 1:  # Separate families have separate boundaries.
        ends = np.array([1, max(len(logs), 2)])
        ax.plot(ends, top - np.log10(ends), color=MAIN, label="e-BH boundary")
    rank_axis(ax, len(logs))
    ax.set_title(f"{result.method}: {result.guarantee}")
    ax.set_ylabel("log10 e" if result.weights is None else "log10 weighted e")
    ax.legend(frameon=False)
    return figure
