"""Plots of discoveries that used covariates."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.core.scales import from_log, to_log
from soric.core.statements import InputError
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal, panels

if TYPE_CHECKING:
    from soric.fdr.adapt_procedure import MaskedDiscoveries
    from soric.fdr.ihw_bh import StratifiedDiscoveries
    from soric.fdr.lfdr import LocalDiscoveries

_MOST_PANELS = 8
_MOST_POINTS = 10_000
_BINS = 20


def strata(result: "StratifiedDiscoveries") -> Figure:
    """Each stratum's weight, and p-value histograms, which should be flat away from 0.

    A tilt or a hump in some strata shows a covariate that is tied to the null p-values.
    """
    assert result.p is not None
    labels = [literal(label) for label in result.stratum_labels] or ["none"]
    parts = np.array_split(np.arange(len(labels)), min(len(labels), _MOST_PANELS))
    columns, rows = min(len(parts), 4), 1 + -(-len(parts) // 4)
    figure, axes = panels(columns, rows, size=(9, 1.2 + 2 * rows))
    top = figure.add_subplot(axes[0].get_gridspec()[0, :])
    for ax in axes[:columns] + axes[columns + len(parts) :]:
        ax.remove()
    top.spines[["top", "right"]].set_visible(False)
    top.axhline(1, color=MUTED, linestyle=":")
    if result.stratum_weights.size:
        top.plot(result.stratum_weights.T, ".", color=MUTED, alpha=0.6)
        top.plot(result.stratum_weights.mean(axis=0), "o-", color=MAIN)
    ticks = np.unique(np.linspace(0, len(labels) - 1, 6).round().astype(int))
    top.set_xticks(ticks, [labels[tick] for tick in ticks], fontsize="small")
    top.set(xlabel="Covariate", ylabel="Weight", ylim=(0, None))
    top.set_title("Weight by stratum (grey: each fold's)")

    p = np.exp(to_log(result.p, result.scale))
    for ax, part in zip(axes[columns:], parts, strict=False):
        held = p[(result.strata >= part[0]) & (result.strata <= part[-1]) & ~np.isnan(p)]
        counts, edges = np.histogram(held, _BINS, (0, 1))
        ax.stairs(counts * _BINS / max(len(held), 1), edges, fill=True, color=MUTED)
        ax.axhline(1, color=MAIN, linewidth=1)
        first, last = labels[part[0]], labels[part[-1]]
        span = f"{first.split(' to ')[0]} to {last.split(' to ')[-1]}"
        ax.set_title(first if len(part) == 1 else span, fontsize="small")
        ax.set(xlabel="p", xlim=(0, 1), ylim=(0, 4))  # The peak at 0 is cut: the rest matters.
    axes[columns].set_ylabel("Density (cut at 4)")
    return figure  # type: ignore[no-any-return]


def boundary(result: "MaskedDiscoveries | LocalDiscoveries") -> Figure:
    """The p-values against each of the first covariates, with the discoveries marked."""
    if not result.covariates or result.p is None:
        raise InputError("kind", "This plot needs covariates, which this result does not have.")
    shown = result.covariates[:3]
    figure, axes = panels(len(shown), size=(2.4 + 4 * len(shown), 4))
    heights = np.minimum(from_log(to_log(result.p, result.scale), "neglog10"), 10)
    groups = ((~result.rejected, MUTED, "not rejected"), (result.rejected, FOUND, "rejected"))
    for ax, covariate in zip(axes, shown, strict=True):
        x = covariate.values.astype(np.float64)
        if covariate.categories is not None:
            x += np.arange(len(x)) * 0.618034 % 0.6 - 0.3  # Spreads each category's points.
            names = list(map(literal, covariate.categories))
            ax.set_xticks(range(len(names)), names, rotation=90 * (len(names) > 6))
        for chosen, colour, name in groups:
            rows = np.flatnonzero(chosen)
            label = f"{name} ({len(rows):,})"
            rows = rows[:: 1 + len(rows) // _MOST_POINTS]
            ax.plot(x[rows], heights[rows], ".", markersize=3, color=colour, label=label)
        ax.set_xlabel(literal(covariate.name))
    axes[0].set_ylabel("-log10 p (cut at 10)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure  # type: ignore[no-any-return]


def path(result: "MaskedDiscoveries", *, ax: Axes | None = None) -> Figure:
    """AdaPT's estimate of the false share as tests are unmasked."""
    figure, ax = canvas(ax)
    left = np.arange(len(result.fdp_path), 0, -1)
    if not len(left):
        ax.set_title('No tests were masked: that needs dependence="independent"')
    ax.plot(left, np.minimum(result.fdp_path, 1), color=MAIN)
    ax.axhline(result.alpha, color=FOUND, label=f"level {result.alpha:g}")
    ax.set(xscale="log", xlim=(max(len(left), 2), 1), ylim=(0, None))
    ax.set(xlabel="Tests still masked", ylabel="Estimated false share")
    ax.legend(frameon=False)
    return figure
