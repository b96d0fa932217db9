"""The plot of a feature selection."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.plots.canvas import FOUND, MUTED, canvas, literal

if TYPE_CHECKING:
    from soric.features import FeatureSelection


def evidence(
    result: "FeatureSelection", *, top: int | None = None, ax: Axes | None = None
) -> Figure:
    """The p-values of the leading features, by name.

    `top` is how many to show; by default the selected ones and ten more, up to 60.
    """
    p = np.asarray(result.p)
    order = np.argsort(p, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    order = order[: top or min(result.n_rejected + 10, 60)]
    figure, ax = canvas(ax, size=(6.4, 1.5 + 0.18 * len(order)))
    for chosen, colour, name in ((True, FOUND, "selected"), (False, MUTED, "not selected")):
        if len(places := np.flatnonzero(result.rejected[order] == chosen)):
            ax.barh(places, -np.log10(p[order[places]]), color=colour, label=name)
    names = order if result.labels is None else np.asarray(result.labels)[order]
    ax.set_yticks(range(len(order)), [literal(name) for name in names], fontsize=8)
    if (p[order] < 1e-20).any():  # One huge effect would flatten the other bars.
        ax.set_xscale("symlog", linthresh=1, subs=range(2, 10))
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set(ylim=(len(order) - 0.4, -0.6), title=str(result.guarantee))
    ax.set_xlabel("-log10 p, given all the other features")
    ax.legend(frameon=False, loc="lower right")
    return figure
