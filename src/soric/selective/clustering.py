"""Tests of a difference in means between groups that were found in the same data."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core import truncated
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.catalog import Procedure
from soric.core.checks import check_alpha, check_choice, check_count, check_length
from soric.core.docstrings import documented
from soric.core.inputs import as_groups
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.statements import InputError, Note, option
from soric.core.units import common_unit
from soric.selective import entries, line
from soric.selective.cluster_events import Hierarchy, Lloyd, by_first_appearance
from soric.selective.drift import drift_log_pvalue
from soric.selective.inputs import check_robust
from soric.selective.separation import Separation, SeparationTest, as_rows
from soric.selective.valley import valley_log_pvalue

_LINKAGES = ("average", "single", "centroid", "ward", "complete", "kmeans")
_MOST_ROWS = 20_000  # Hierarchical clustering holds every pair's distance.
_MOST_DRAWS = 10**6
_NEAR = 5  # The rows on each side of a change that show how noisy its stretch is.


@documented(entries.CLUSTERS)
def clusters(
    X: Data,
    *,
    n_clusters: int = 2,
    pair: tuple[int, int] = (0, 1),
    linkage: Literal["average", "single", "centroid", "ward", "complete", "kmeans"] = "ward",
    sigma: float | None = None,
    covariance: Data = None,
    robust: bool | None = None,
    start: Data = None,
    max_iter: int = 20,
    alpha: float = 0.05,
    rng: Seed = None,
) -> SeparationTest:
    """Selective inference after clustering: test whether two of the clusters differ in mean.

    Args:
        X: Observations in rows. Distances are squared Euclidean.
        n_clusters: The number of clusters, fixed before seeing X.
        pair: The two to compare. Clusters are numbered by first appearance.
        linkage: A hierarchical linkage, or "kmeans". Ward's is the least apt to split off outliers.
        sigma: The known noise level, common to independent features.
        covariance: Instead, the known covariance of a row's noise. With neither, the total
            spread estimates both a common level and a covariance (with under 3 rows per feature,
            the noise along the gap), and the larger p-value counts. "spherical" estimates the
            common level alone.
        robust: Where the rows do not pass as normal, also require a dip in the density between
            the clusters, so that a tail is no cluster. The default, unless the noise is given.
        start: For k-means, the rows that are the first centres. By default random ones.
        max_iter: For k-means, the most assignment steps.
        alpha: The level.
        rng: A seed or Generator, for the random start.

    Returns:
        The clusters, and a p-value that allows for how they were found.

    Examples:
        >>> import numpy as np, soric
        >>> x = np.random.default_rng(0).normal(size=60) + np.repeat([0, 8], 30)
        >>> soric.selective.clusters(x, n_clusters=2).rejected
        True
    """
    alpha, rows = check_alpha(alpha), as_rows(X, covariance)
    rows = rows - rows[0]
    unit = common_unit(rows)
    check_choice(linkage, "linkage", _LINKAGES)
    n_clusters = check_count(n_clusters, "n_clusters", least=2, most=len(rows))
    options: dict[str, Any] = {"linkage": linkage, "n_clusters": n_clusters}
    algorithm: Hierarchy | Lloyd
    seed = None
    if linkage == "kmeans":
        if start is None:
            seed = resolve_seed(rng)
            start = stream(seed).choice(len(rows), n_clusters, replace=False)
        first = [
            check_count(i, "start", least=0, most=len(rows) - 1) for i in np.ravel(start).tolist()
        ]
        if len(set(first)) != n_clusters or len(first) != n_clusters:
            raise InputError("start", f"start must name {n_clusters} different rows.")
        algorithm = Lloyd(rows / unit, np.array(first), check_count(max_iter, "max_iter"))
    elif start is not None:
        raise InputError("start", f"{option('start')} goes with {option('linkage', 'kmeans')}.")
    elif len(rows) > _MOST_ROWS:
        raise InputError(
            "X", f"X has {len(rows):,} rows; the limit is {_MOST_ROWS:,}. Use 'kmeans'."
        )
    else:
        algorithm = Hierarchy(rows / unit, n_clusters, linkage)

    gap = Separation.between(rows, algorithm.labels, pair)
    laws, guarantee = gap.laws(sigma, covariance, entries.CLUSTERS.guarantee(alpha))
    moves = unit * line.surviving(algorithm.breaks(gap.speeds, gap.direction), -gap.distance / unit)
    region = gap.distance + moves
    log_pvalue, law, notes = 0.0, laws[0], []
    if line.is_tied(moves, law.scale):
        notes.append(
            Note(
                "tied",
                "Tied distances decided the clustering, so nothing can be certified. The test is "
                "for continuous data; for counts, use cluster_markers.",
            )
        )
    else:
        log_pvalue, law = max(
            (truncated.chi_tails(gap.distance, region, each.df, each.scale)[1], each)
            for each in laws
        )
    options["robust"] = is_robust(robust, sigma, covariance)
    if options["robust"]:
        log_pvalue = guarded(log_pvalue, gap, alpha, notes)
    return SeparationTest(
        procedure=entries.CLUSTERS,
        guarantee=guarantee,
        alpha=alpha,
        notes=tuple(notes),
        seed=seed,
        options=options,
        statistic=gap.distance,
        log_pvalue=log_pvalue,
        clusters=algorithm.labels,
        pair=gap.pair,
        naive_pvalue=law.naive_pvalue(gap.distance),
        scale=law.scale,
        df=law.df,
        region=region,
    )


@documented(entries.GROUPS)
def groups(
    X: Data,
    select: Callable[[Floats], Data],
    *,
    pair: tuple[int, int] = (0, 1),
    sigma: float | None = None,
    covariance: Data = None,
    robust: bool | None = None,
    n_draws: int = 2000,
    alpha: float = 0.05,
    rng: Seed = None,
) -> SeparationTest:
    """A Monte Carlo selective test of a difference in means between groups found in X.

    The groups are moved together and apart, and `select` is rerun to see where it still finds
    them. The p-value is valid for any `n_draws`; more draws make it less conservative.

    Args:
        X: Observations in rows, or a vector.
        select: A function from an array shaped like X to a label for each row. It must include
            every step that looked at the data, and be repeatable: fix its seed.
        pair: The two groups to compare, numbered by first appearance.
        sigma: As in `clusters`.
        covariance: As in `clusters`.
        robust: As in `clusters`. Where `select` goes by the rows' order, as in `change_points`.
        n_draws: About the most times that `select` is rerun.
        alpha: The level.
        rng: A seed or Generator.

    Returns:
        The groups, and a p-value that allows for how they were found.

    Examples:
        >>> import numpy as np, soric
        >>> x = np.random.default_rng(0).normal(size=60) + np.repeat([0, 8], 30)
        >>> soric.selective.groups(x, lambda x: x > x.mean(), n_draws=200, rng=0).rejected
        True
    """
    rows, shape = as_rows(X, covariance), np.shape(X)
    if not callable(select):
        raise InputError(
            "select", "select must be the function that finds the groups, not its labels."
        )

    def labels_of(data: Floats) -> Data:
        return select(data.reshape(shape))

    noise = sigma, covariance, robust
    found = _simulate(entries.GROUPS, rows, labels_of, [pair], noise, n_draws, alpha, rng)
    return SeparationTest(**one_pair(found))


@result_type
class ChangeTest(SeparationTest):
    """A test of each change-point, by the segments on its two sides.

    Attributes:
        positions: The first row after each change.
        series: The data, one row per time.

    Examples:
        >>> import numpy as np, soric
        >>> x = np.random.default_rng(0).normal(size=60) + np.repeat([0, 8], 30)
        >>> soric.selective.change_points(x, n_draws=100, rng=0).positions
        array([30])
    """

    positions: Ints
    series: Floats

    plots: ClassVar[tuple[str, ...]] = ("selective.segments", "basic.pvalues")

    def columns(self) -> dict[str, Array]:
        shown = {k: v for k, v in super().columns().items() if k not in ("first", "second")}
        return {"position": self.positions, **shown}


@documented(entries.CHANGE_POINTS)
def change_points(
    x: Data,
    *,
    n_changes: int = 1,
    sigma: float | None = None,
    covariance: Data = None,
    robust: bool | None = None,
    n_draws: int = 2000,
    alpha: float = 0.05,
    rng: Seed = None,
) -> ChangeTest:
    """Find shifts in the mean by binary segmentation, and test each one given the search.

    Args:
        x: One entry, or one row, per time.
        n_changes: The number of changes, fixed before seeing x.
        sigma: As in `clusters`.
        covariance: As in `clusters`.
        robust: Allow for outliers, unequal spreads and serial correlation. It is the default,
            unless the noise is given.
        n_draws: About the most times that the search is rerun for each change.

    Returns:
        The changes and their p-values, which are an array if there are several.

    Examples:
        >>> import numpy as np, soric
        >>> x = np.random.default_rng(0).normal(size=60) + np.repeat([0, 8], 30)
        >>> soric.selective.change_points(x, n_draws=100, rng=0).rejected
        True
    """
    rows = as_rows(x, covariance, "x")
    n_changes = check_count(n_changes, "n_changes", most=len(rows) - 1)
    pairs = [(i, i + 1) for i in range(n_changes)]
    select, noise = partial(_segments, n_changes=n_changes), (sigma, covariance, robust)
    found = _simulate(entries.CHANGE_POINTS, rows, select, pairs, noise, n_draws, alpha, rng)
    found["options"]["n_changes"] = n_changes
    return ChangeTest(
        positions=np.flatnonzero(np.diff(found["clusters"])) + 1,
        series=rows.copy(),
        **(one_pair(found) if n_changes == 1 else found),
    )


def _segments(rows: Floats, n_changes: int) -> Ints:
    """Each row's segment, after repeatedly making the cut that lowers the squared error most."""
    rows = rows - rows[0]
    rows /= common_unit(rows)
    gains, starts = np.full(len(rows), -1.0), np.zeros(len(rows), dtype=np.intp)
    edges, fresh = [0, len(rows)], [(0, len(rows))]
    for _ in range(n_changes):
        for first, end in fresh:
            sums, before = rows[first:end].cumsum(axis=0), np.arange(1.0, end - first)
            shares = before / (end - first)
            excess = sums[:-1] - shares[:, None] * sums[-1]
            gains[first + 1 : end] = np.einsum("ij,ij->i", excess, excess) / (
                before - before * shares
            )
        cut = int(gains.argmax())
        gains[cut], starts[cut] = -1.0, 1
        fresh = [(max(e for e in edges if e < cut), cut), (cut, min(e for e in edges if e > cut))]
        edges.append(cut)
    return starts.cumsum()


PER_PAIR = ("statistic", "log_pvalue", "pair", "naive_pvalue", "scale", "df")


def _simulate(
    entry: Procedure,
    rows: Floats,
    select: Callable[[Floats], Data],
    pairs: list[tuple[int, int]],
    noise: tuple[float | None, Data, bool | None],
    n_draws: int,
    alpha: float,
    rng: Seed,
) -> dict[str, Any]:
    """The fields of a `SeparationTest` by Monte Carlo, with one entry per pair."""
    alpha, seed = check_alpha(alpha), resolve_seed(rng)
    n_draws = check_count(n_draws, "n_draws", least=20, most=_MOST_DRAWS)
    codes, _ = as_groups(select(rows.copy()), "the result of select")
    check_length(codes, "the result of select", len(rows), "X")
    labels = by_first_appearance(codes)
    firsts = np.unique(labels, return_index=True)[1]
    leaders = firsts[labels]

    def keeps(data: Floats) -> bool:
        """Whether `select` finds the same groups, under any names."""
        found = np.asarray(select(data))
        together = found.shape == labels.shape and bool((found[leaders] == found).all())
        return together and len(set(found[firsts].tolist())) == len(firsts)

    if not (keeps(rows.copy()) and keeps(rows.copy())):
        raise InputError("select", "select gives different groups for the same data. Fix its seed.")
    sigma, covariance, robust = noise
    robust = is_robust(robust, sigma, covariance)
    places = len(rows) if robust else 0
    if robust and entry is entries.GROUPS:
        places = _places_in_order(select, rows, labels)
    outcomes, notes = [], list[Note]()
    for task, pair in enumerate(pairs):
        gap = Separation.between(rows, labels, pair)
        laws, guarantee = gap.laws(sigma, covariance, entry.guarantee(alpha))
        if places:
            laws = gap.widened(laws, _NEAR)
        test = partial(gap.simulated_log_pvalue, estimated=guarantee.assumes(entries.TOTAL_SPREAD))
        log_pvalue, law = max(
            (test(each, keeps, n_draws, stream(seed, task)), each) for each in laws
        )
        if robust:
            log_pvalue = guarded(log_pvalue, gap, alpha, notes, places)
        outcomes.append((gap.distance, log_pvalue, gap.pair, law.naive_pvalue(gap.distance), *law))
    fields = dict(zip(PER_PAIR, map(np.array, zip(*outcomes, strict=True)), strict=True))
    shared = {"procedure": entry, "guarantee": guarantee, "alpha": alpha, "seed": seed}
    options = {"n_draws": n_draws, "robust": robust}
    return {**fields, **shared, "clusters": labels, "options": options, "notes": tuple(notes)}


def _places_in_order(select: Callable[[Floats], Data], rows: Floats, labels: Ints) -> int:
    """How many places `select` tries along the rows; 0 if it goes by their values instead.

    In shuffled rows, groups that go by order stay more with the positions than with the values.
    """
    order = stream(0).permutation(len(rows))
    found, _ = as_groups(select(rows[order]), "the result of select")

    def pairs_together(old: Ints) -> int:
        return int(np.sum(np.unique(found * len(old) + old, return_counts=True)[1] ** 2))

    if pairs_together(labels) <= pairs_together(labels[order]):
        return 0
    return 1 if np.array_equal(by_first_appearance(found), labels) else len(rows)


def is_robust(robust: bool | None, sigma: float | None, covariance: Data) -> bool:
    """Whether to allow for noise that is not normal: by default, unless it is given."""
    return check_robust(robust, sigma, None if isinstance(covariance, str) else covariance)


def guarded(
    log_pvalue: float, gap: Separation, alpha: float, notes: list[Note], places: int = 0
) -> float:
    """The larger of this and the valley's log p-value, or the drift's if `places` were searched.

    A note says if that changes the verdict.
    """
    guard = drift_log_pvalue(gap, places) if places else valley_log_pvalue(gap)
    if log_pvalue <= math.log(alpha) < guard:
        sizes = np.bincount(gap.labels)[list(gap.pair)]
        apart = f"The groups, of {sizes[0]:,} and {sizes[1]:,} rows, lie too far apart for "
        notes.append(
            Note("drift", apart + "independent noise. But a slow drift could make such a step.")
            if places
            else Note(
                "no_valley",
                apart + "one normal population. But the density shows no clear dip between them, "
                "so one may be the other's tail.",
            )
        )
    return max(log_pvalue, guard)


def one_pair(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a test of one pair, as plain values."""
    plain = {name: fields[name][0].tolist() for name in PER_PAIR}
    return fields | plain | {"pair": tuple(plain["pair"])}
