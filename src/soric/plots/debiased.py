"""Plots of the debiased lasso."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, name_points

if TYPE_CHECKING:
    from soric.debiased import DebiasedIntervals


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
        best = np.argsort(-np.abs(observed))[:30]
        best = best[np.abs(observed[best]) > result.critical]
        ax.margins(0.08)
        name_points(ax, expected[best], observed[best], np.asarray(result.labels)[rows[best]], 6)
    ax.set(xlabel="Normal quantile", ylabel="Estimate / standard error")
    ax.set_title("Orange: the interval leaves out zero", fontsize="medium")
    return figure
