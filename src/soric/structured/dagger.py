"""DAGGER: the FDR among hypotheses that form a directed acyclic graph, such as an ontology."""

from typing import Any, ClassVar, Literal

import numpy as np

from soric.core.arrays import Array, Bools, Data, Floats, Ints, Labels
from soric.core.checks import check_alpha, check_choice
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import Missing, check_family
from soric.core.grouping import distinct_pairs
from soric.core.guarantee import ANY_DEPENDENCE, POSITIVE_DEPENDENCE
from soric.core.labels import as_positions
from soric.core.results import result_type
from soric.core.scales import Scale, to_log
from soric.core.statements import InputError
from soric.structured import entries


@result_type
class DagDiscoveries(Discoveries):
    """Discoveries in a graph. Each one's parents are discoveries too. There are no adjusted values.

    Attributes:
        depth: The length of the longest path to each node, with roots at 1.
        thresholds: The cut-off of each node that was tested, as a plain p-value; else NaN.

    Examples:
        >>> import soric
        >>> soric.structured.dag([0.001, 0.01, 0.6], [(0, 1), (0, 2)]).depth
        array([1, 2, 2])
    """

    depth: Ints
    thresholds: Floats

    plots: ClassVar[tuple[str, ...]] = ("structured.depths", "discoveries.histogram")

    def columns(self) -> dict[str, Array]:
        return {**super().columns(), "depth": self.depth, "threshold": self.thresholds}


def _check_edges(edges: Data, size: int, labels: Labels) -> tuple[Ints, Ints]:
    """The parent and the child of each distinct edge, sorted by parent."""
    given: Any = getattr(edges, "edges", edges)
    listed = given if hasattr(given, "shape") else list(given)
    pairs = np.asarray(listed) if len(listed) else np.empty((0, 2), np.intp)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError("edges", f"edges has shape {pairs.shape}; give (parent, child) pairs.")
    ends = as_positions(pairs.ravel(), "edges", size, labels, "p").reshape(-1, 2)
    return distinct_pairs(ends[:, 0], ends[:, 1], size, size)


def _levels(parents: Ints, children: Ints, size: int, labels: Labels) -> list[tuple[Ints, Ints]]:
    """For each depth, its nodes and the positions of the edges that leave them."""
    waiting, fan = np.bincount(children, minlength=size), np.bincount(parents, minlength=size)
    starts, levels = np.cumsum(fan) - fan, []
    nodes: Ints = np.flatnonzero(waiting == 0)
    while len(nodes):
        counts = fan[nodes]
        leaving = np.repeat(starts[nodes] - np.cumsum(counts) + counts, counts)
        leaving += np.arange(len(leaving))
        levels.append((nodes, leaving))
        reached, times = np.unique(children[leaving], return_counts=True)
        waiting[reached] -= times
        nodes = reached[waiting[reached] == 0]
    if waiting.any():
        node: Any = int(waiting.argmax())
        named = node if labels is None else labels[node]
        raise InputError("edges", f"edges has a cycle, at or above {named!r}.")
    return levels


def _step_up(needed: Floats) -> int:
    """The largest r for which at least r nodes pass with r rejections."""
    return int(
        (np.flatnonzero(np.sort(needed) <= np.arange(1, len(needed) + 1)) + 1).max(initial=0)
    )


@documented(entries.DAG)
def dag(
    p: Data,
    edges: Data,
    *,
    alpha: float = 0.05,
    dependence: Literal["positive", "any"] = "positive",
    scale: Scale = "p",
    missing: Missing = "omit",
) -> DagDiscoveries:
    """Control the false discovery rate on a directed acyclic graph, by DAGGER.

    Nodes are tested from the roots down, each only if all its parents were rejected. A node's
    cut-off grows with its share of the leaves and with the discoveries so far. With no edges it
    is BH, and on a chain it is a fixed-sequence procedure.

    Args:
        edges: (parent, child) pairs of labels of `p`, or of positions; or a NetworkX graph. An
            effect in a child must imply one in its parents, as for nested gene sets.
        dependence: "any" uses cut-offs reshaped as in BY.
        missing: "raise" refuses a missing p-value. Otherwise its node stays in the graph, and
            neither it nor anything below it is rejected.

    Returns:
        The decisions in `rejected`, with each node's `depth` and cut-off.

    Examples:
        >>> import soric
        >>> edges = [(0, 1), (0, 2), (1, 3), (2, 3)]
        >>> soric.structured.dag([0.001, 0.01, 0.6, 0.002], edges).rejected
        array([ True,  True, False, False])
    """
    from scipy.special import digamma

    alpha = check_alpha(alpha)
    reshaped = check_choice(dependence, "dependence", ("positive", "any")) == "any"
    counting: Missing = "raise" if missing == "raise" else "count"
    family = check_family(p, scale=scale, missing=counting, flat=True)
    size, values = len(family.values), np.exp(to_log(family.given, scale))
    parents, children = _check_edges(edges, size, family.labels)
    levels = _levels(parents, children, size, family.labels)

    # Each node passes equal shares of the leaves and of the nodes below it to its parents.
    n_parents, nodes_below = np.bincount(children, minlength=size), np.ones(size)
    leaves = (np.bincount(parents, minlength=size) == 0) * 1.0
    n_leaves = leaves.sum()
    for _, leaving in reversed(levels):
        above, below = parents[leaving], children[leaving]
        np.add.at(leaves, above, leaves[below] / n_parents[below])
        np.add.at(nodes_below, above, nodes_below[below] / n_parents[below])

    rejected: Bools = np.zeros(size, dtype=bool)
    blocked, depth, thresholds = rejected.copy(), np.zeros(size, np.intp), np.full(size, np.nan)
    seen = found = 0
    for number, (nodes, leaving) in enumerate(levels, start=1):
        depth[nodes], seen, tested = number, seen + len(nodes), nodes[~blocked[nodes]]
        mass = nodes_below[tested]
        # A cut-off is slope * (r + offset), for r rejections at this depth.
        slope, offset = alpha * leaves[tested] / (n_leaves * mass), mass + found - 1
        if reshaped:
            slope /= digamma(mass + seen) - digamma(mass + number - 1)
            offset = np.full(len(tested), found - number + 1.0)
        needed = values[tested] / (slope * (1 + family.tolerance)) - offset
        count = _step_up(needed)
        rejected[tested] = (needed <= count) & (count > 0)
        thresholds[tested], found = slope * (max(count, 1) + offset), found + count
        blocked[children[leaving[~rejected[parents[leaving]]]]] = True
    guarantee = entries.DAG.guarantee(alpha)
    return DagDiscoveries(
        procedure=entries.DAG,
        guarantee=guarantee.replacing(POSITIVE_DEPENDENCE, ANY_DEPENDENCE)
        if reshaped
        else guarantee,
        alpha=alpha,
        notes=family.notes(),
        options={"dependence": dependence},
        labels=family.labels,
        rejected=rejected,
        m=size,
        n_missing=family.n_missing,
        scale=scale,
        p=family.given,
        depth=depth,
        thresholds=thresholds,
    )
