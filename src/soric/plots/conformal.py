"""Plots of prediction intervals, measured coverage and controlled risks."""

from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.conformal import (
    AdaptiveIntervals,
    CertifiedSettings,
    Coverage,
    PredictionIntervals,
    PredictiveDistribution,
    RiskControl,
)
from soric.conformal.residuals import as_column
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import check_count, check_length
from soric.core.display import cell
from soric.core.labels import aligned
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal, panels


def _per_row(values: Data, name: str, result: PredictionIntervals) -> Any:
    column = as_column(values, name)
    check_length(column, name, len(result.lower), "the result")
    return column


def _one_output(result: Any, output: Any) -> Any:
    return (
        result.column(result.outputs[0] if output is None else output) if result.outputs else result
    )


def over_time(result: AdaptiveIntervals, *, last: int = 300, output: Any = None) -> Figure:
    """The `last` intervals with their outcomes, and the running coverage of the whole series."""
    result, (figure, (top, bottom)) = _one_output(result, output), panels(rows=2, size=(6.4, 5.2))
    times, judged = np.arange(len(result.y)), np.isfinite(result.upper - result.y)
    covered = (result.lower <= result.y) & (result.y <= result.upper)
    shown = (times >= len(times) - check_count(last, "last")) & np.isfinite(result.upper)
    limits = result.lower[shown], result.upper[shown]
    top.fill_between(times[shown], *limits, color=MAIN, alpha=0.3, linewidth=0, label="Interval")
    for part, style, colour, name in (
        (covered, ".", "black", "Covered"),
        (~covered, "x", FOUND, "Missed"),
    ):
        top.plot(times[shown & part], result.y[shown & part], style, c=colour, ms=3, label=name)
    top.set_ylabel("Outcome")
    top.set_title(str(result.guarantee), fontsize="medium")
    top.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)
    bottom.plot(times[judged], covered[judged].cumsum() / np.arange(1, judged.sum() + 1), c=MAIN)
    if shown.any() and len(times) > last:
        bottom.axvspan(*times[shown][[0, -1]], color="0.94", zorder=0, label="Shown above")
        bottom.legend(loc="lower right", framealpha=1)
    bottom.axhline(1 - result.alpha, color=MUTED, linestyle="--")
    bottom.set(xlabel="Time", ylabel="Coverage so far", ylim=(max(0, 1 - 3 * result.alpha), 1.01))
    return cast(Figure, figure)


def band(
    result: PredictionIntervals,
    *,
    y: Data = None,
    x: Data = None,
    most: int = 300,
    output: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """The intervals in order of prediction. An infinite one is grey, and runs to the edge.

    At most `most` are drawn. `x` gives another order, and `y` adds the true responses. Of a box,
    the first side is drawn, or the `output` named.
    """
    result = _one_output(result, output)
    figure, ax = canvas(ax)
    total = len(result.lower)
    centre = result.estimate
    if centre is None:
        centre = (
            np.nan_to_num(result.lower, neginf=0) / 2 + np.nan_to_num(result.upper, posinf=0) / 2
        )
    key = centre if x is None else _per_row(x, "x", result)
    picks = np.linspace(0, total - 1, min(total, check_count(most, "most"))).round().astype(np.intp)
    rows = np.argsort(key, kind="stable")[picks]
    at = picks if x is None else key[rows]
    lower, upper = result.lower[rows], result.upper[rows]
    truth = np.empty(0) if y is None else _per_row(y, "y", result)[rows]
    drawn = np.concatenate([lower, upper, truth, centre[rows]])
    drawn = drawn[np.isfinite(drawn)] if len(rows) else np.zeros(1)
    margin = 0.05 * np.ptp(drawn) or 1.0
    bottom, top = drawn.min() - margin, drawn.max() + margin
    infinite = np.isinf(lower) | np.isinf(upper)
    for part, colour, name in ((~infinite, MAIN, "Interval"), (infinite, MUTED, "Infinite")):
        if part.any():
            ends = np.clip([lower[part], upper[part]], bottom, top)
            ax.vlines(at[part], *ends, color=colour, alpha=0.35, label=name)
    if result.estimate is not None:
        ax.plot(at, centre[rows], ".", color=MAIN, markersize=3, label="Prediction")
    if y is not None:
        covered = (lower <= truth) & (truth <= upper)
        ax.plot(at[covered], truth[covered], ".", color="black", markersize=3, label="Covered")
        ax.plot(at[~covered], truth[~covered], "x", color=FOUND, markersize=5, label="Missed")
    shown = f"; {len(rows)} of {total:,} shown" if len(rows) < total else ""
    ax.set(xlabel="New points, in order of prediction" if x is None else "x", ylabel="Response")
    ax.set_ylim(bottom, top)
    ax.locator_params(axis="x", integer=x is None)
    ax.set_title(f"{result.method}: {result.guarantee}{shown}", fontsize="medium")
    if len(rows):
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=5, frameon=False)
    return figure


def widths(result: PredictionIntervals, *, ax: Axes | None = None) -> Figure:
    """A histogram of the finite widths. The title counts the infinite ones."""
    figure, ax = canvas(ax)
    finite = result.width[np.isfinite(result.width)]
    ax.hist(finite, bins=40, range=(0, 1.05 * finite.max(initial=0) or 1), color=MAIN)
    ax.set(xlabel="Width", ylabel="Intervals")
    n_infinite = result.lower.size - len(finite)
    ax.set_title(f"{result.guarantee}; {n_infinite:,} infinite", fontsize="medium")
    return figure


def distributions(
    system: PredictiveDistribution,
    predictions: Data,
    *,
    y: Data = None,
    error_scale: Data = None,
    groups: Data = None,
    most: int = 5,
    ax: Axes | None = None,
) -> Figure:
    """The distribution functions of the first `most` new points; `y` adds the true responses."""
    labels = aligned(predictions=predictions, y=y, error_scale=error_scale, groups=groups)
    levels = np.linspace(0.005, 0.995, 199)
    curves = system.quantile(predictions, levels, error_scale=error_scale, groups=groups)
    truth = np.full(len(curves), np.nan) if y is None else as_column(y, "y")
    check_length(truth, "y", len(curves), "predictions")
    figure, ax = canvas(ax)
    for row, curve in enumerate(curves[: check_count(most, "most")]):
        (line,) = ax.plot(curve, levels, label=literal(row if labels is None else labels[row]))
        ax.plot(truth[row], np.interp(truth[row], curve, levels), "o", color=line.get_color())
    ax.set(xlabel="Response", ylabel="Chance of a response this low", ylim=(-0.02, 1.02))
    ax.set_title("Predictive distributions" + "; dots are true" * (y is not None), size="medium")
    if len(curves):
        ax.legend(title="New point", frameon=False)
    return figure


def calibration(
    scores: Floats, lower: Floats, upper: Floats, names: tuple[Any, Any], *, ax: Axes | None = None
) -> Figure:
    """Venn-Abers bounds at each score. `names` are the scored class and the bounded one."""
    figure, ax = canvas(ax)
    ax.fill_between(scores, lower, upper, color=MAIN, alpha=0.3, linewidth=0, label="Bounds")
    ax.plot(scores, upper / (1 - lower + upper), color=MAIN, label="Merged probability")
    if scores[0] >= 0 and scores[-1] <= 1:
        ends = [0, 1] if names[0] == names[1] else [1, 0]
        ax.plot([0, 1], ends, "--", color=MUTED, label="The model's own")
    ax.set_xlabel(f"The model's score for class {literal(names[0])}")
    ax.set_ylabel(f"Probability of class {literal(names[1])}")
    ax.set_title("Venn-Abers calibration", fontsize="medium")
    ax.legend(frameon=False)
    return figure


def coverage(result: Coverage, *, most: int = 40, ax: Axes | None = None) -> Figure:
    """Measured coverage against the level aimed at. Rows wholly below it stand out."""
    count = min(len(result.counts), check_count(most, "most"))
    figure, ax = canvas(ax, size=(6.4, 1.5 + 0.25 * count))
    lines = np.arange(count)
    colours = np.where(result.upper[lines] < result.nominal, FOUND, MAIN)
    ax.hlines(lines, result.lower[lines], result.upper[lines], color=colours)
    ax.scatter(result.estimate[lines], lines, color=colours, s=18)
    ax.set_yticks(lines, [f"{literal(result.labels[i])} (n = {result.counts[i]:,})" for i in lines])
    ax.set_ylim(count - 0.5, -0.5)
    label = f"Coverage, with {100 * result.guarantee.level:g}% intervals"
    if np.isfinite(result.nominal):
        ax.axvline(result.nominal, color=MUTED, linestyle="--")
        label += f" (dashed: {result.nominal:g})"
    ax.set_xlabel(label)
    ax.locator_params(axis="x", nbins=5)
    return figure


def _setting_axis(ax: Axes, settings: Array) -> Any:
    """Where each setting stands: at its value if it is a number, else at its position."""
    ax.set_xlabel("Setting")
    if settings.dtype.kind in "fiu":
        return settings
    ticks = np.unique(np.linspace(0, len(settings) - 1, 12).round().astype(np.intp))
    ax.set_xticks(ticks, [literal(settings[i], 24) for i in ticks], rotation=30, ha="right")
    return np.arange(len(settings))


def risk(result: RiskControl, *, ax: Axes | None = None) -> Figure:
    """Each setting's mean loss, the limit, and the chosen setting."""
    figure, ax = canvas(ax)
    at = _setting_axis(ax, result.settings)
    ax.plot(at, result.risks, color=MUTED, label="Mean loss")
    ax.plot(at, result.adjusted_risks, color=MAIN, label="With one worst case added")
    ax.axhline(result.alpha, color="black", linestyle="--", linewidth=0.8, label="Limit")
    if result.index is not None:
        chosen = f"Chosen: {literal(cell(result.setting))}"
        ax.plot(at[result.index], result.adjusted_risks[result.index], "o", c=FOUND, label=chosen)
    ax.set_ylabel("Loss")
    ax.set_title(str(result.guarantee), fontsize="medium")
    ax.legend(frameon=False)
    return figure


def certified(result: CertifiedSettings) -> Figure:
    """Each setting's mean loss against its target, with one panel per risk."""
    figure, axes = panels(rows=len(result.risks), size=(6.4, 1.4 + 2.4 * len(result.risks)))
    passed = "Certified" if "FWER" in result.guarantee.error_rate else "Selected, not certified"
    for ax, (name, means) in zip(axes, result.risks.items(), strict=True):
        at, kept = _setting_axis(ax, result.settings), result.rejected
        ax.plot(at[~kept], means[~kept], ".", color=MUTED, label="Not shown to be safe")
        ax.plot(at[kept], means[kept], "o", color=FOUND, markersize=4, label=passed)
        ax.axhline(result.targets[name], color=MAIN, linestyle="--", label="Target")
        ax.set_ylabel(f"Mean {literal(name)}")
    axes[0].set_title(str(result.guarantee), fontsize="medium")
    axes[0].legend(frameon=False)
    return cast(Figure, figure)
