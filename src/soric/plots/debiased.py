"""Plots of the debiased lasso."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal

if TYPE_CHECKING:
    from soric.debiased import DebiasedIntervals

_MOST_NAMED = 4


def scores(result: "DebiasedIntervals", *, ax: Axes | None = None) -> Figure:
    """Studentised estimates against normal quantiles. In a sparse model most lie on the line."""
    from scipy.special import ndtri

    assert result.estimate is not None and result.se is not None
    figure, ax = canvas(ax)
    rows = np.flatnonzero(np.isfinite(result.se))
    studentised = result.estimate[rows] / result.se[rows]
    rows, observed = rows[np.argsort(studentised)], np.sort(studentised)
    expected = ndtri((np.arange(len(observed)) + 0.5) / len(observed))
    ax.axline((0, 0), slope=1, color=MUTED, linewidth=0.8)
    ax.scatter(expected, observed, 12, np.where(np.abs(observed) > result.critical, FOUND, MAIN))
    if result.labels is not None:
        # The most extreme at each end, in a column beside the points, where none can overlap.
        for sign, x, top, side in ((1, 0.62, 0.97, "right"), (-1, 0.38, 0.03, "left")):
            beyond = np.flatnonzero(sign * observed > result.critical)[::-sign][:_MOST_NAMED]
            for line, at in enumerate(beyond):
                ax.annotate(
                    literal(result.labels[rows[at]]),
                    (expected[at], observed[at]),
                    (x, top - sign * 0.06 * line),
                    textcoords="axes fraction",
                    arrowprops={"arrowstyle": "-", "color": "0.8", "linewidth": 0.6},
                    ha=side,
                    va="center",
                    fontsize="small",
                )
    ax.set(xlabel="Normal quantile", ylabel="Estimate / standard error")
    ax.set_title("Orange: the interval leaves out zero", fontsize="medium")
    return figure
