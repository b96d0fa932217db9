"""The plot of an audit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from soric.audit.own_data import DataAudit
from soric.audit.simulation import AuditResult, mean_interval
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal


def convergence(result: AuditResult, *, ax: Axes | None = None) -> Figure:
    """The measured error rate and its interval as repetitions accumulate, against the level."""
    figure, ax = canvas(ax)
    runs = [(result, MAIN, "measured")]
    if isinstance(result, DataAudit):
        runs = [(result, MAIN, "with planted effects"), (result.null, MUTED, "with no effects")]
    for run, colour, name in runs:
        if np.isnan(run.error) and len(runs) > 1:
            continue
        counts = np.unique(np.linspace(max(2, run.n_reps / 20), run.n_reps, 60).astype(int))
        mean, lower, upper = np.transpose(
            [mean_interval(run.errors[:count], run.guarantee.level) for count in counts]
        )
        ax.fill_between(counts, lower, upper, color=colour, alpha=0.2, linewidth=0)
        ax.plot(counts, mean, color=colour, label=name)
    ax.axhline(result.bound, color=FOUND, linestyle="--", label=f"level {result.bound:g}")
    ax.set(xlabel="Repetitions", ylabel=literal(result.error_rate), ylim=(0, None))
    ax.set_title(literal(f"{result.audited} in {result.scenario}", 70))
    ax.legend(frameon=False)
    return figure
