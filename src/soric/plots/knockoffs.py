"""Plots of knockoff selections and their diagnostics."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.arrays import Bools, Floats
from soric.core.statements import InputError
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal, panels

if TYPE_CHECKING:
    from soric.knockoffs import Diagnostics, LayeredSelection, Selection

_MOST_NAMED = 30


def _stems(ax: Axes, W: Floats, rejected: Bools, cut: float | None) -> None:
    kinds = (
        (~rejected & (W >= 0), MUTED, "not selected"),
        (~rejected & (W < 0), MAIN, "knockoff won"),
        (rejected, FOUND, "selected"),
    )
    for chosen, colour, name in kinds:
        places = np.flatnonzero(chosen & (W != 0))
        ax.vlines(places, 0, W[places], color=colour, linewidth=0.8)
        ax.plot(places, W[places], ".", color=colour, label=f"{name} ({chosen.sum():,})")
    ax.axhline(0, color=MUTED, linewidth=0.5)
    if cut is not None and math.isfinite(cut):
        ax.axhline(cut, color=FOUND, linestyle="--", linewidth=0.8)
        ax.axhline(-cut, color=MAIN, linestyle="--", linewidth=0.8)
    ax.margins(y=0.05)
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 0.98))


def statistics(result: "Selection", *, ax: Axes | None = None) -> Figure:
    """How far each feature beat its knockoff, in column order.

    The count below the lower dashed line, over the number of copies, estimates the false selections
    above the upper one.
    """
    figure, ax = canvas(ax)
    _stems(ax, result.W, result.rejected, result.threshold)
    if result.labels is not None and len(result.W) <= _MOST_NAMED:
        names = [literal(label, 16) for label in result.labels]
        ax.set_xticks(range(len(names)), names, rotation=90, fontsize="small")
    ax.set_xlabel("Feature" if result.codes is None else "Group")
    ax.set_ylabel("W" if result.frequency is None else f"Mean W over {len(result.draws)} draws")
    ax.set_title(f"Knockoffs: {result.guarantee}", pad=24)
    return figure


def frequencies(result: "Selection", *, top: int | None = None, ax: Axes | None = None) -> Figure:
    """How often each leading feature passed the filter, over the draws of knockoffs.

    `top` is how many to show; by default the selected ones and ten more.
    """
    if result.frequency is None:
        raise InputError("kind", "This plot needs several draws; give select an n_draws above 1.")
    order = np.lexsort((-result.W, -result.frequency))[: top or min(result.n_rejected + 10, 80)]
    figure, ax = canvas(ax, size=(6.4, 1.3 + 0.17 * len(order)))
    for chosen, colour, name in ((True, FOUND, "selected"), (False, MUTED, "not selected")):
        if len(places := np.flatnonzero(result.rejected[order] == chosen)):
            ax.barh(places, result.frequency[order[places]], color=colour, label=name)
    names = order if result.labels is None else np.asarray(result.labels)[order]
    ax.set_yticks(range(len(order)), [literal(name) for name in names], fontsize=8)
    ax.set(xlim=(0, 1), ylim=(len(order) - 0.4, -0.6))
    ax.set_xlabel(f"Share of {len(result.draws)} draws in which it passed the filter")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def layers(result: "LayeredSelection") -> Figure:
    """Each layer's statistics and threshold."""
    figure, axes = panels(rows=len(result.layers), size=(6.4, 2.6 * len(result.layers)))
    for place, (ax, layer) in enumerate(zip(axes, result.layers, strict=True)):
        _stems(ax, layer.W, layer.rejected, layer.threshold)
        ax.set(xlabel=f"Group in layer {place} (FDR <= {layer.level:.3g})", ylabel="W")
    return figure  # type: ignore[no-any-return]


def discrepancies(result: "Diagnostics", *, ax: Axes | None = None) -> Figure:
    """Each feature's swap discrepancy against its correlation with its knockoff."""
    figure, ax = canvas(ax)
    flagged = result.flagged
    for chosen, colour, name in ((~flagged, MUTED, "within chance"), (flagged, FOUND, "flagged")):
        label = f"{name} ({chosen.sum():,})"
        ax.plot(result.similarity[chosen], result.discrepancy[chosen], ".", c=colour, label=label)
    ax.axhline(result.limit, color=FOUND, linestyle="--", linewidth=0.8)
    ax.set(xlabel="Correlation with the knockoff (lower gives more power)", ylim=(0, None))
    ax.set(ylabel="Swap discrepancy (z)", title=f"Classifier accuracy {result.accuracy:.2f}")
    ax.legend(frameon=False)
    return figure
