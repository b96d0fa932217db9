"""Plots of inference after selection."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.display import pvalue_text
from soric.core.truncated import chi_log_density
from soric.plots.basic import forest
from soric.plots.canvas import BACKING, FOUND, MAIN, MUTED, canvas

if TYPE_CHECKING:
    from soric.selective import ChangeTest, ConditionalIntervals, SeparationTest, ShrunkIntervals


def widening(result: "ConditionalIntervals", *, most: int = 40, ax: Axes | None = None) -> Figure:
    """The selective intervals, over the normal ones that ignore the selection."""
    from scipy.special import ndtri

    assert result.estimate is not None and result.se is not None
    figure = forest(result, most=most, ax=ax)
    ax, rows = ax or figure.axes[0], result.leading_rows(most)
    centre, reach = result.estimate[rows], -ndtri(result.alpha / 2) * result.se[rows]
    ax.hlines(range(len(rows)), centre - reach, centre + reach, "0.8", linewidth=7, zorder=0)
    ax.set_xlabel("Coefficient (grey: ignoring the selection)")
    return figure


def shrinkage(result: "ShrunkIntervals", *, ax: Axes | None = None) -> Figure:
    """Each shrunken estimate against the raw one."""
    assert result.estimate is not None
    figure, ax = canvas(ax)
    colours = np.where((result.lower > 0) | (result.upper < 0), FOUND, MAIN)
    ax.axline((0, 0), slope=1, color=MUTED, linewidth=0.8)
    ax.scatter(result.raw, result.estimate, 8, colours, rasterized=True)
    ax.set(xlabel="Raw estimate", ylabel="Posterior mean")
    ax.set_title("Orange: the interval leaves out zero", fontsize="medium")
    return figure


def separation(result: "SeparationTest", *, ax: Axes | None = None) -> Figure:
    """The null law of the distance between the groups, before and after selection."""
    figure, ax = canvas(ax)
    right = max(1.25 * result.statistic, (np.sqrt(result.df) + 3) * result.scale)
    distance = np.linspace(0, right, 2001)[1:]
    logs = chi_log_density(distance / result.scale, result.df)
    ax.plot(distance, np.exp(logs - logs.max()), color=MUTED, label="Null, ignoring selection")
    if result.region is not None:
        edges = result.region[result.region < right]
        distance = np.sort(np.r_[distance, edges[edges > 0]])
        lower, upper = result.region.T[:, :, None]
        kept = ((lower <= distance) & (distance <= upper)).any(axis=0)
        logs = np.where(kept, chi_log_density(distance / result.scale, result.df), -np.inf)
        height = np.exp(logs - logs.max()) if kept.any() else np.zeros(len(distance))
        ax.fill_between(distance, height, color=MAIN, alpha=0.6, label="Null, given these groups")
    ax.axvline(result.statistic, color=FOUND, label="Observed")
    title = f"p = {pvalue_text(result.log_pvalue)} (ignoring selection: {result.naive_pvalue:.2g})"
    ax.set(xlabel="Distance between the means", ylabel="Relative density", title=title)
    ax.set(xlim=(0, right), ylim=(0, 1.35))
    ax.legend(loc="upper left", framealpha=1, edgecolor="none", fontsize="small")
    return figure


def segments(result: "ChangeTest", *, feature: int = 0, ax: Axes | None = None) -> Figure:
    """One feature of the series with its segments' means, and each change's p-value."""
    figure, ax = canvas(ax)
    values, labels = result.series[:, feature], result.clusters
    ax.plot(values, ".", color=MUTED, markersize=4)
    ax.plot((np.bincount(labels, values) / np.bincount(labels))[labels], ds="steps-mid", color=MAIN)
    tests = zip(
        result.positions, np.ravel(result.log_pvalue), np.ravel(result.rejected), strict=True
    )
    for position, log_pvalue, rejected in tests:
        colour, where = FOUND if rejected else MUTED, ax.get_xaxis_transform()
        ax.axvline(position - 0.5, color=colour, linestyle="--", linewidth=1)
        text = f"p = {pvalue_text(log_pvalue)}"
        place: dict[str, Any] = {"xytext": (3, 0), "textcoords": "offset points", "va": "top"}
        ax.annotate(
            text,
            (position - 0.5, 1),
            xycoords=where,
            color=colour,
            rotation=90,
            bbox=BACKING,
            **place,
        )
    ax.margins(y=0.15)
    ax.set(xlabel="Position", ylabel="Value")
    ax.set_title(f"{result.method}: {result.guarantee}", fontsize="medium")
    return figure
