"""A family too large to plot point by point."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.scales import from_log, to_log
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, rank_axis

if TYPE_CHECKING:
    from soric.partitioned import PartitionedDiscoveries


def counts(result: "PartitionedDiscoveries", *, ax: Axes | None = None) -> Figure:
    """The small p-values by rank, drawn from the counts of the first pass."""
    figure, ax = canvas(ax)
    nonzero = result.log_edges > (-700 if result.scale == "p" else -1e300)
    ranks, heights = result.n_below[nonzero], from_log(result.log_edges[nonzero], "neglog10")
    ax.plot(ranks, heights, ".", color=MUTED, markersize=4, label="observed")
    if len(ranks):
        ends = np.array([1, ranks[-1]])
        ax.plot(ends, -np.log10(ends / (result.m + 1)), color=MAIN, label="if all were null")
    threshold = from_log(to_log(np.array(result.threshold), result.scale), "neglog10")
    if np.isfinite(threshold):
        label = f"last of {result.n_rejected:,} discoveries"
        ax.plot(result.n_rejected, threshold, "o", color=FOUND, label=label)
    rank_axis(ax, ranks.max(initial=0))
    ax.set_ylabel("-log10 p")
    ax.set_title(f"{result.method} on {result.m:,} tests: {result.guarantee}")
    ax.legend(frameon=False)
    return figure
