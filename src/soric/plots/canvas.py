"""The look that all plots share."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from soric.core.arrays import Floats, Ints
from soric.core.display import printable

# Colours that people with the common colour deficiencies can tell apart (Okabe and Ito).
FOUND = "#D55E00"
MAIN = "#0072B2"
MUTED = "#8C8C8C"
PALETTE = (MAIN, FOUND, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Keeps text legible where it lies over points.
BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5}


def panels(columns: int = 1, rows: int = 1, *, size: tuple[float, float] = (6.4, 4)) -> Any:
    """A new figure, `size` inches in all, and a flat list of its axes."""
    figure, grid = pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=PALETTE)
    return figure, list(grid.flat)


def canvas(ax: Axes | None = None, *, size: tuple[float, float] = (6.4, 4)) -> tuple[Figure, Axes]:
    """The caller's axes or new ones, with their figure."""
    if ax is None:
        figure, (fresh,) = panels(size=size)
        return figure, fresh
    return ax.get_figure(root=True), ax  # type: ignore[return-value]


def literal(label: Any, longest: int = 32) -> str:
    """A user's label, kept from being read as mathematics, and short enough to leave room."""
    text = printable(str(label))
    if len(text) > longest:
        text = f"{text[: longest // 2 - 2]}...{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def rank_axis(ax: Axes, count: int) -> None:
    """A logarithmic axis for ranks up to `count`, with plain numbers."""
    ax.set(xscale="log", xlabel="Rank", xlim=(0.8, 1.2 * max(count, 2)))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if count <= 500 else (1,)))
    ax.xaxis.set_minor_formatter(NullFormatter())
    if count < 10**6:
        ax.xaxis.set_major_formatter("{x:,.0f}")


def name_points(ax: Axes, x: Floats, y: Floats, names: Any, count: int) -> None:
    """Label the first `count` points that would not cover an earlier label."""
    ax.autoscale_view()
    places = ax.transLimits.transform(np.column_stack([x, y]))
    taken: list[Floats] = []
    for place, point, name in zip(places, zip(x, y, strict=True), names, strict=True):
        if len(taken) < count and not any((abs(place - at) < (0.2, 0.05)).all() for at in taken):
            taken.append(place)
            side = "left" if place[0] < 0.1 else "right" if place[0] > 0.9 else "center"
            offset: dict[str, Any] = {"xytext": (0, 4), "textcoords": "offset points"}
            ax.annotate(literal(name), point, ha=side, fontsize=7, bbox=BACKING, **offset)


def thinned(count: int, most: int = 2000) -> Ints:
    """Positions among `count` sorted points: all the first ones, then ever fewer."""
    if count <= most:
        return np.arange(count)
    spaced = [np.geomspace(1, count, most // 2), np.linspace(1, count, most // 2)]
    return np.unique(np.concatenate(spaced).round().astype(np.intp)) - 1
