"""Plots of discoveries in layers and across studies."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.display import smallest
from soric.core.scales import from_log, to_log
from soric.plots.canvas import FOUND, MUTED, canvas, literal, panels, rank_axis, thinned

if TYPE_CHECKING:
    from soric.structured import DagDiscoveries, LayeredDiscoveries, Replicated

_ACROSS = 4
_MOST_NAMED = 12


def layers(result: "LayeredDiscoveries") -> Figure:
    """For each layer, its groups' p-values by rank, with the discoveries marked."""
    count = len(result.layers)
    columns, rows = min(count, _ACROSS), -(-count // _ACROSS)
    figure, axes = panels(columns, rows, size=(1.6 + 3 * columns, 3.6 * rows))
    for ax, layer in zip(axes, result.layers, strict=False):
        order = np.argsort(layer.log_p)[: layer.m]
        heights = from_log(layer.log_p[order], "neglog10")
        heights = np.minimum(heights, 1.05 * heights[np.isfinite(heights)].max(initial=1))
        for chosen, colour, name in ((False, MUTED, "not selected"), (True, FOUND, "selected")):
            ranks = np.flatnonzero(layer.selected[order] == chosen)
            ranks = ranks[thinned(len(ranks))]
            ax.plot(ranks + 1, heights[ranks], "o", ms=4, color=colour, label=name)
        ax.set_title(
            f"{literal(layer.name)}: {layer.n_selected:,} of {layer.m:,}\n"
            f"{layer.guarantee.error_rate} {layer.alpha:g}",
            fontsize="medium",
        )
        ax.set_ylim(0, 1.08 * heights.max(initial=1))
        if layer.m > _MOST_NAMED:
            rank_axis(ax, layer.m)
        else:
            names = [literal(layer.labels[group], 16) for group in order]
            upright = any(len(name) > 2 for name in names)
            ax.set_xticks(range(1, layer.m + 1), names, rotation=90 * upright)
            ax.set_xlabel(f"{literal(layer.name)}, by rank")
    for ax in axes[count:]:
        ax.set_visible(False)
    axes[0].set_ylabel("-log10 p")
    axes[0].legend(frameon=False)
    return figure  # type: ignore[no-any-return]


def studies(result: "Replicated", *, top: int = 25, ax: Axes | None = None) -> Figure:
    """Each study's evidence for the features that replicate best. Blank cells are missing."""
    assert result.p is not None
    rows = smallest(to_log(result.p, result.scale), top)
    heights = from_log(to_log(result.study_p[rows], result.scale), "neglog10")
    figure, ax = canvas(ax, size=(6.4, 1.6 + 0.2 * len(rows)))
    image = ax.imshow(np.minimum(heights, 10), cmap="Blues", vmin=-1, vmax=10, aspect="auto")
    figure.colorbar(image, ax=ax, label="-log10 p", extend="max", ticks=range(0, 11, 2))
    names = range(heights.shape[1]) if result.studies is None else result.studies
    ax.set_xticks(range(heights.shape[1]), map(literal, names))
    features = rows if result.labels is None else np.asarray(result.labels)[rows]
    ax.set_yticks(range(len(rows)), map(literal, features), fontsize="small")
    for tick, found in zip(ax.get_yticklabels(), result.rejected[rows], strict=True):
        tick.set_color(FOUND if found else MUTED)
    ax.set(xlabel="Study", title=f"{result.n_rejected:,} replicate in {result.r} or more (orange)")
    return figure


def depths(result: "DagDiscoveries", *, ax: Axes | None = None) -> Figure:
    """At each depth of the graph, how many nodes were rejected, tested and never reached."""
    figure, ax = canvas(ax)
    kinds = {"rejected": (result.rejected, FOUND), "tested": (~np.isnan(result.thresholds), MUTED)}
    for name, (chosen, colour) in reversed({**kinds, "all": (result.depth > 0, "0.9")}.items()):
        counts = np.bincount(result.depth, chosen)[1:]
        ax.barh(np.arange(1, len(counts) + 1), counts, color=colour, label=name)
    ax.invert_yaxis()
    ax.locator_params(axis="y", integer=True)
    ax.set(xlabel="Nodes", ylabel="Depth")
    ax.legend(frameon=False)
    return figure
