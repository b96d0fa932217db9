"""Volcano, QQ and Manhattan plots. Points that would share a pixel are drawn once."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv

from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.checks import check_choice, check_count, check_length
from soric.core.discoveries import Discoveries
from soric.core.display import counted, smallest
from soric.core.family import check_family
from soric.core.scales import Scale, from_log, to_log
from soric.genomics.control import inflation
from soric.genomics.regions import Loci, check_loci
from soric.plots.canvas import FOUND, MAIN, MUTED, canvas, literal, name_points, thinned

if TYPE_CHECKING:
    from soric.genomics import AssociationDiscoveries, ExpressionDiscoveries

__all__ = ["manhattan", "manhattan_plot", "qq", "qq_plot", "volcano"]

GENOME_WIDE = 5e-8
_COLUMNS, _ROWS = 1000, 250
_BANDS = ("#B8B8B8", "#7A7A7A")


def _heights(p: Data, scale: Scale) -> Floats:
    """-log10 p, with an exact 0 drawn just above everything else."""
    heights = from_log(to_log(check_family(p, scale=scale).given, scale), "neglog10")
    if (infinite := np.isinf(heights)).any():
        heights[infinite] = 1.05 * np.fmax.reduce(heights[~infinite], initial=1)
    return heights


def _visible(x: Floats, y: Floats, chosen: Bools) -> Ints:
    """One of the chosen points from each cell of a fine grid."""
    rows = np.flatnonzero(chosen & ~np.isnan(x) & ~np.isnan(y))
    if len(rows) < 5 * _COLUMNS:
        return rows
    cells = np.zeros(len(rows), np.int32)
    for values, count in ((x[rows], _COLUMNS), (y[rows], _ROWS)):
        values -= values.min()
        values *= (count - 1) / (values.max() or 1)
        cells *= count
        cells += values.astype(np.int32)
    holder = np.full(_COLUMNS * _ROWS, -1)
    holder[cells] = rows
    return holder[holder >= 0]


def points(ax: Axes, x: Floats, y: Floats, chosen: Bools, colour: str, **style: Any) -> None:
    rows = _visible(x, y, chosen)
    style = {"markersize": 4, "markeredgewidth": 0, "rasterized": len(rows) > 5000} | style
    ax.plot(x[rows], y[rows], "o", color=colour, **style)


def draw_volcano(
    ax: Axes, result: Discoveries, rows: Ints, x: Floats, names: Any, n_labels: int
) -> None:
    """The evidence in some `rows` of a result against their effects, the strongest named."""
    assert result.p is not None
    x, y, found = x[rows], _heights(result.p[rows], result.scale), result.rejected[rows]
    rest = np.count_nonzero(~found & ~np.isnan(y))
    points(ax, x, y, ~found, MUTED, label=f"not rejected ({rest:,})")
    for side, colour, word in ((x > 0, FOUND, "higher"), (x < 0, MAIN, "lower")):
        points(ax, x, y, found & side, colour, label=f"{word} ({np.sum(found & side):,})")
    ax.margins(y=0.08)
    if names is not None:
        for side, count in ((x > 0, n_labels - n_labels // 2), (x < 0, n_labels // 2)):
            best = np.flatnonzero(found & side)[smallest(-y[found & side], 5 * count)]
            name_points(ax, x[best], y[best], names[rows[best]], count)
    ax.set(ylabel="-log10 p", ylim=(0, None))


def volcano(
    result: "ExpressionDiscoveries",
    *,
    contrast: str | None = None,
    n_labels: int = 6,
    ax: Axes | None = None,
) -> Figure:
    """Each gene's evidence against its effect, for one `contrast`: by default the first."""
    n_labels = check_count(n_labels, "n_labels", least=0)
    names = dict.fromkeys(result.contrast.tolist())
    contrast = check_choice(contrast or next(iter(names), None), "contrast", names)
    figure, ax = canvas(ax, size=(6.4, 4.8))
    rows = np.flatnonzero(result.contrast == contrast)
    draw_volcano(ax, result, rows, result.effect, result.labels, n_labels)
    unit = "log2 fold change" if result.options["counts"] else "Difference in means"
    ax.set(xlabel=f"{unit}, {literal(contrast, 60)}")
    ax.set_title(f"{result.chosen.method}: {result.guarantee}")
    ax.legend(loc="lower right", fontsize="small")
    return figure


def qq_plot(p: Data, *, scale: Scale = "p", ax: Axes | None = None) -> Figure:
    """Sorted p-values against uniform ones, with the genomic inflation.

    The band holds each point with probability 0.95 if the tests are null and independent.
    """
    figure, ax = canvas(ax, size=(5, 4.8))
    heights = _heights(p, scale)
    heights.sort()
    m = int(heights.searchsorted(np.nan))
    ranks = thinned(m, 4000) + 1
    expected = -np.log10(ranks / (m + 1))
    few = thinned(m, 200) + 1
    low, high = (-np.log10(betaincinv(few, m + 1 - few, tail)) for tail in (0.975, 0.025))
    middle = -np.log10(few / (m + 1))
    ax.fill_between(middle, low, high, color=MAIN, alpha=0.15, linewidth=0, label="95% pointwise")
    ax.plot(middle, middle, color=MAIN, linewidth=1, label="if all were null")
    ax.plot(expected, heights[m - ranks], ".", color="black", markersize=4)
    ax.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p", xlim=(0, None), ylim=(0, None))
    ax.set_title(f"{m:,} tests, inflation {inflation(p, scale=scale):.3f}")
    ax.legend(frameon=False, loc="upper left")
    return figure


def qq(result: Discoveries, *, ax: Axes | None = None) -> Figure:
    """The sorted p-values against those expected if every test were null."""
    return qq_plot(result.p, scale=result.scale, ax=ax)


def _genome(ax: Axes, loci: Loci, y: Floats, found: Bools) -> Floats:
    """Draw the variants along the chromosomes, and return their places."""
    ends = np.zeros(len(loci.names) + 1, np.int64)
    starts = np.full(len(ends), np.iinfo(np.int64).max)
    np.maximum.at(ends, loci.codes, loci.positions)
    np.minimum.at(starts, loci.codes, loci.positions)
    lengths = np.maximum(ends - starts, 1)[:-1]
    gap = lengths.sum() / max(250, 4 * len(lengths))
    offsets = np.cumsum(lengths + gap) - lengths - gap if len(lengths) > 1 else starts[:-1]
    x = np.append(offsets - starts[:-1], np.nan)[loci.codes] + loci.positions
    odd = (loci.codes & 1).astype(bool)
    for band, colour in zip((~odd, odd), _BANDS, strict=True):
        points(ax, x, y, band & ~found, colour, markersize=3)
    if len(lengths) == 1:
        ax.xaxis.set_major_formatter(lambda place, _: f"{place / 1e6:g}")
        ax.set_xlabel(f"Chromosome {literal(loci.names[0])} (Mb)")
    else:
        ticks: dict[float, str] = {}
        last = -np.inf
        for centre, name in zip(offsets + lengths / 2, loci.names, strict=True):
            if centre - last > lengths.sum() * 0.009 * (len(name) + 0.5):
                ticks[last := centre] = literal(name)
        ax.set_xticks(list(ticks), list(ticks.values()), fontsize=8)
        ax.set_xlabel("Chromosome")
    ax.axhline(-np.log10(GENOME_WIDE), color=MAIN, linewidth=1, linestyle="--", label="p = 5e-8")
    ax.set_ylabel("-log10 p")
    ax.margins(x=0.01, y=0.1)
    places: Floats = x
    return places


def manhattan_plot(
    p: Data, chromosome: Data, position: Data, *, scale: Scale = "p", ax: Axes | None = None
) -> Figure:
    """P-values along the genome."""
    loci, y = check_loci(chromosome, position), _heights(p, scale)
    check_length(loci.codes, "chromosome", len(y), "p")
    figure, ax = canvas(ax, size=(10, 4))
    _genome(ax, loci, y, np.zeros(len(y), dtype=bool))
    ax.set_ylim(bottom=0)
    return figure


def manhattan(
    result: "AssociationDiscoveries", *, n_labels: int = 6, ax: Axes | None = None
) -> Figure:
    """P-values along the genome, with the discoveries marked and the strongest regions named."""
    n_labels = check_count(n_labels, "n_labels", least=0)
    figure, ax = canvas(ax, size=(10, 4))
    y = _heights(result.p, result.scale)
    x = _genome(ax, result.loci, y, result.rejected)
    label = f"{counted(result.n_rejected, 'variant')} in {result.regions_found}"
    points(ax, x, y, result.rejected, FOUND, label=label)
    rows = np.flatnonzero(result.rejected)
    rows = rows[np.argsort(-y[rows], kind="stable")]
    leads = rows[np.sort(np.unique(result.regions.codes[rows], return_index=True)[1])][:200]
    name_points(ax, x[leads], y[leads], result.regions.names[result.regions.codes[leads]], n_labels)
    ax.set_ylim(bottom=0)
    ax.set_title(f"Variants: {result.guarantee}", loc="left", fontsize=10)
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, fontsize=9)
    return figure
