"""The separations of two clusters at which a clustering algorithm does just as it did.

Along the line, row i moves by d * speed[i] in one direction, on which its own coordinate is
along[i]. Every squared distance is then a quadratic in d.
"""

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.compiled import kernel, spans
from soric.core.progress import track
from soric.selective import line

_BLOCK = 2**18


def by_first_appearance(labels: Ints) -> Ints:
    """Labels renumbered 0, 1, ... in the order in which they first occur."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _squared_distances(left: Floats, right: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    distances: Floats = cdist(left, right, "sqeuclidean")
    return distances


@kernel
def _all_within(X: Floats, direction: Floats, rows: Ints, heights: Floats, found: Floats) -> None:
    """The shifts of one group that bring all its rows within a squared height of all another's.

    Each row of `rows` holds the first group's start and stop in X, then the second's.
    """
    for k in range(len(rows)):
        low, high = -np.inf, np.inf
        width = rows[k, 3] - rows[k, 2]
        for pair in range((rows[k, 1] - rows[k, 0]) * width):
            square, along = 0.0, 0.0
            for f in range(len(direction)):
                gap = X[rows[k, 0] + pair // width, f] - X[rows[k, 2] + pair % width, f]
                square += gap * gap
                along += gap * direction[f]
            reach = np.sqrt(max(heights[k] - square + along * along, 0.0))
            low, high = max(low, -along - reach), min(high, reach - along)
            if low >= high:
                break
        found[k, 0], found[k, 1] = low, high


class Hierarchy:
    """Agglomerative clustering on squared Euclidean distances (Gao, Bien and Witten 2024)."""

    def __init__(self, X: Floats, n_clusters: int, linkage: str) -> None:
        from scipy.cluster.hierarchy import linkage as build
        from scipy.spatial.distance import pdist

        n, steps = len(X), len(X) - n_clusters
        squared = linkage in ("single", "average", "complete")
        tree = build(pdist(X, "sqeuclidean" if squared else "euclidean"), linkage)[:steps]
        self.X, self.linkage, self.merges = X, linkage, tree[:, :2].astype(np.intp)
        self.heights = tree[:, 2] if squared else tree[:, 2] ** 2
        self.sizes = np.concatenate([np.ones(n), tree[:, 3]])
        roots = list(range(n + steps))
        for step, (a, b) in reversed(list(enumerate(self.merges.tolist()))):
            roots[a] = roots[b] = roots[n + step]
        numbers: dict[int, int] = {}
        self.node_labels = np.array([numbers.setdefault(root, len(numbers)) for root in roots])
        self.labels = self.node_labels[:n]

    def breaks(self, speeds: Floats, direction: Floats) -> list[Floats]:
        """Where two groups from different clusters would merge before their time.

        `speeds` has one entry per cluster.
        """
        n, steps = len(self.X), len(self.merges)
        if not steps:
            return []
        nodes = n if self.linkage == "single" else n + steps - 1
        centres, spreads = self._groups(nodes)
        born = np.maximum(np.arange(nodes) - n + 1, 0)
        dies = np.full(n + steps, steps - 1)
        if self.linkage != "single":
            dies[self.merges] = np.arange(steps)[:, None]
        highest = _RangeMaximum(self.heights)
        speed, along = speeds[self.node_labels[:nodes]], centres @ direction
        # The move leaves the distance across the line as it is, which rules out most pairs.
        across = centres - np.outer(along, direction)
        limit = np.maximum.accumulate(self.heights)[dies[:nodes]]
        limit = limit * (1 / self.sizes[:nodes] + 1) / 2 if self.linkage == "ward" else limit
        ordered, extents = self._leaf_order() if self.linkage == "complete" else (None, born)
        found = []
        for mine, theirs in ((speed > 0, speed <= 0), (speed < 0, speed == 0)):
            rows, others = np.flatnonzero(mine), np.flatnonzero(theirs)
            blocks = spans(len(rows), max(1, _BLOCK // len(others))) if len(others) else []
            for block in track(blocks, "Conditioning"):
                apart = _squared_distances(across[rows[block]], across[others])
                near = (apart <= limit[rows[block], None]) & (apart <= limit[others])
                i, j = np.divmod(np.flatnonzero(near), len(others))
                a, b = rows[block][i], others[j]
                first, last = np.maximum(born[a], born[b]), np.minimum(dies[a], dies[b])
                coexist = first <= last
                a, b, apart = a[coexist], b[coexist], apart[near][coexist]
                height = highest.over(first[coexist], last[coexist])
                gap = speed[a] - speed[b]
                if ordered is not None:
                    shifts = np.empty((len(a), 2))
                    _all_within(ordered, direction, np.c_[extents[a], extents[b]], height, shifts)
                    moves = (shifts / gap[:, None])[shifts[:, 0] < shifts[:, 1]]
                    found.append(line.merged(np.sort(moves, axis=1)))
                    continue
                if self.linkage == "ward":
                    height = height * (1 / self.sizes[a] + 1 / self.sizes[b]) / 2
                offset = along[a] - along[b]
                slack = apart + offset * offset + spreads[a] + spreads[b] - height
                found.append(line.broken(gap * gap, 2 * gap * offset, slack))
        return found

    def _leaf_order(self) -> tuple[Floats, Ints]:
        """The rows arranged so that every group is a run, and each group's start and stop."""
        n, sizes = len(self.X), self.sizes.astype(np.intp)
        counts = np.bincount(self.labels)
        starts = (np.cumsum(counts) - counts)[self.node_labels]
        for step, (a, b) in reversed(list(enumerate(self.merges.tolist()))):
            starts[a], starts[b] = starts[n + step], starts[n + step] + sizes[a]
        return self.X[np.argsort(starts[:n])], np.column_stack([starts, starts + sizes])

    def _groups(self, nodes: int) -> tuple[Floats, Floats]:
        """Each group's centre and, for average linkage, its mean squared distance from it."""
        n, sizes = len(self.X), self.sizes[:nodes]
        sums = np.empty((nodes, self.X.shape[1]))
        sums[:n] = self.X
        # An average height is the squared distance of the centres plus both groups' spreads.
        spreads, counts = [0.0] * nodes, sizes.tolist()
        merges = zip(range(n, nodes), self.merges.tolist(), self.heights.tolist(), strict=False)
        for node, (a, b), height in merges:
            np.add(sums[a], sums[b], out=sums[node])
            if self.linkage == "average":
                mine, theirs = counts[a] / counts[node], counts[b] / counts[node]
                own = mine * mine * spreads[a] + theirs * theirs * spreads[b]
                spreads[node] = own + mine * theirs * height
        return sums / sizes[:, None], np.array(spreads)


class _RangeMaximum:
    """Maxima over ranges of merge heights, which centroid linkage leaves unsorted."""

    def __init__(self, values: Floats) -> None:
        self.table = np.tile(values, (len(values).bit_length(), 1))
        for level in range(1, len(self.table)):
            half, below = 1 << (level - 1), self.table[level - 1]
            self.table[level, :-half] = np.maximum(below[:-half], below[half:])

    def over(self, first: Ints, last: Ints) -> Floats:
        level = np.frexp(last - first + 1)[1] - 1
        found: Floats = np.maximum(self.table[level, first], self.table[level, last + 1 - 2**level])
        return found


class Lloyd:
    """k-means from given rows, keeping every assignment (Chen and Witten 2023)."""

    def __init__(self, X: Floats, start: Ints, max_iter: int) -> None:
        self.X, self.start = X, start
        self.history: list[Ints] = []
        centres = X[start]
        for _ in range(max_iter):
            self.history.append(_squared_distances(X, centres).argmin(axis=1).astype(np.int32))
            if len(self.history) > 1 and np.array_equal(self.history[-2], self.history[-1]):
                break
            centres = self._means(X, self.history[-1], centres)
        self.labels = by_first_appearance(self.history[-1])

    @staticmethod
    def _means(values: Floats, assigned: Ints, old: Floats) -> Floats:
        """Each cluster's mean. An empty cluster stays where it was."""
        members = (assigned == np.arange(len(old))[:, None]).astype(np.float64)
        counts = members.sum(axis=1, keepdims=True)
        return np.where(counts > 0, members @ values / np.maximum(counts, 1), old)

    def breaks(self, speeds: Floats, direction: Floats) -> list[Floats]:
        """Where some row would be assigned otherwise in some iteration."""
        speed, rows = speeds[self.labels][:, None], np.arange(len(self.X))
        centres, paces, found = self.X[self.start], speed[self.start], []
        along, both = self.X @ direction, np.concatenate([self.X, speed], axis=1)
        for block in spans(len(self.history), max(1, _BLOCK // (len(rows) * len(centres)))):
            terms = []
            for assigned in self.history[block]:
                gap = speed - paces.T
                gap[np.abs(gap) < 1e-13] = 0
                offset = along[:, None] - centres @ direction
                own = np.array([gap * gap, 2 * gap * offset, _squared_distances(self.X, centres)])
                terms.append(own - own[:, rows, assigned, None])
                means = self._means(both, assigned, np.concatenate([centres, paces], axis=1))
                centres, paces = means[:, :-1], means[:, -1:]
            found.append(line.broken(*np.concatenate(terms, axis=1)))
        return found
