"""Cluster a count matrix and find each cluster's markers, without using any count twice."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.blas import one_openmp_thread
from soric.core.checks import check_alpha, check_count, check_length, refuse
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import check_family
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import column_labels, row_labels, same_labels
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import result_type
from soric.core.statements import Assumption, Declined, InputError, Note, option
from soric.selective import entries
from soric.selective.marker_tests import (
    FEWEST_ROWS,
    against_each,
    against_totals,
    log_scaled,
    own_share,
    squared,
)
from soric.selective.thinning import like, thin, unwrapped

_THREADED_FROM = 10**6
_COMPONENTS = 20
_PILOT_CLUSTERS, _PILOT_ROWS, _PILOT_FEATURES = 10, 50, 200  # The usual; the fewest of each.
_FEWEST_GUIDES = 3  # With fewer, "most features" says nothing of a row's depth.
_MANY_GUIDES = 10
_GUIDE_COUNTS = 20  # A feature with fewer counts in all can hardly be compared between clusters.
_READY_MADE = (
    "Clusters found in the same counts differ in them even where there is only noise, so no test "
    "of them is valid. Give a function that clusters the fold that it is passed. For groups known "
    "without the counts, use genomics.differential_expression."
)
_FEW_MARKERS = Assumption(
    "few_markers",
    f"Most of the features with {_GUIDE_COUNTS} or more counts do not differ between the clusters, "
    "and nor do most of the abundant ones.",
)
_EQUAL_DEPTH = Assumption(
    "equal_depth", "The rows have equal depth, or depth counts as a difference."
)
_KNOWN_SIZE = Assumption("known_size", "The given size is the true one.")


@result_type
class Markers(Discoveries):
    """Features that set a cluster apart: one row per cluster and feature.

    With two clusters, or a `pair`, there is a single comparison.

    Attributes:
        clusters: Each input row's cluster, numbered by first appearance.
        cluster_names: For each of those numbers, the label that the clustering gave it.
        cluster: The cluster that each test is about.
        feature: The column that each test is about.
        log2_fold_change: Of that cluster against the others, in the held-out counts.
        size: Each feature's negative binomial size, as used to thin; infinite is Poisson.

    Examples:
        >>> import numpy as np
        >>> from soric import selective
        >>> counts = np.random.default_rng(0).poisson(3, (90, 20))
        >>> selective.cluster_markers(counts, n_clusters=3, rng=0).to_frame().shape
        (60, 6)
    """

    clusters: Ints
    cluster_names: Array
    cluster: Ints
    feature: Ints
    log2_fold_change: Floats
    size: Floats

    plots: ClassVar[tuple[str, ...]] = ("markers.volcano", *Discoveries.plots)

    def columns(self) -> dict[str, Array]:
        own = {name: getattr(self, name) for name in ("cluster", "feature", "log2_fold_change")}
        return own | super().columns()


@documented(entries.CLUSTER_MARKERS)
def cluster_markers(
    counts: Data,
    *,
    n_clusters: int = 2,
    cluster: Callable[[Any], Data] | None = None,
    pair: tuple[int, int] | None = None,
    size: Data = None,
    fraction: float = 0.5,
    normalize: bool = True,
    layer: str | None = None,
    alpha: float = 0.05,
    rng: Seed = None,
) -> Markers:
    """Marker genes by count splitting: cluster one fold, test on the other, and control the FDR.

    Each test is one-sided, in the direction that the first fold shows. An overstated dispersion
    makes the folds disagree, so it costs power and cannot make a false marker. What a feature's
    folds still share, as under dropout, is taken off its statistic.

    Args:
        counts: Raw counts, with cells in rows: an AnnData, frame, array or sparse matrix.
        n_clusters: For the default clustering: k-means on principal components of log counts.
        cluster: Instead, a function from the first fold, in the type of `counts`, to a label for
            each row. It must use nothing else that was made from the counts.
        pair: Two clusters to compare. By default each is compared with all the others.
        size: The negative binomial size, one or one per feature; `math.inf` for Poisson counts.
            By default it is estimated within clusters that other features give.
        fraction: The share of each count that goes to clustering.
        normalize: Allow for rows of different depth, taking most features not to differ between
            clusters. False compares raw means. True needs 3 features with 20 counts each.
        layer: The layer of an AnnData that holds the counts, or "raw". By default its `X`.
        alpha: The false discovery rate.
        rng: A seed or Generator. Do not try several and pick one.

    Returns:
        A test for each cluster and feature, and each row's cluster in `clusters`.

    Examples:
        >>> import numpy as np
        >>> from soric import selective
        >>> mean = np.full((200, 30), 5.0)
        >>> mean[:100, :4] *= 5
        >>> found = selective.cluster_markers(np.random.default_rng(0).poisson(mean), rng=0)
        >>> bool(found.rejected[:4].all())
        True
    """
    if cluster is not None and not callable(cluster):
        raise InputError("cluster", f"cluster holds ready-made labels. {_READY_MADE}")
    annotated, counts = unwrapped(counts, layer)
    model = counts if annotated is None else annotated
    names = column_labels(counts) if annotated is None else annotated.var_names
    alpha, fraction = check_alpha(alpha), check_alpha(fraction, "fraction")
    seed, sparse = resolve_seed(rng), hasattr(counts, "tocsr")
    if sparse:
        from scipy.sparse import csr_array

        X = csr_array(counts)
        stored, name = X.data, "counts.data"
    else:
        X = stored = as_floats(counts, name := "counts", ndim=2)
    whole = np.isfinite(stored) & (stored >= 0)
    if stored.dtype.kind == "f":
        whole &= stored == np.rint(stored)
    where = "" if annotated is None else f", or name the layer that has them with {option('layer')}"
    refuse(~whole, stored, name, f"counts are whole and not negative. Give raw counts{where}.")
    n, width = X.shape
    if n < 2 * FEWEST_ROWS or not width:
        raise InputError("counts", f"counts has shape {X.shape}; it needs {2 * FEWEST_ROWS} rows.")
    if not stored.any():
        raise InputError("counts", "Every count is zero, so there is nothing to cluster.")
    n_clusters = check_count(n_clusters, "n_clusters", least=2, most=n)
    notes, guarantee = [], entries.CLUSTER_MARKERS.guarantee(alpha)
    guides = np.flatnonzero(X.sum(axis=0, dtype=np.float64) >= _GUIDE_COUNTS)
    if normalize and len(guides) < _FEWEST_GUIDES:
        raise InputError(
            "normalize",
            f"To tell a marker from a row's depth, {_FEWEST_GUIDES} features need {_GUIDE_COUNTS} "
            f"counts each, and counts has {len(guides)} such. Add features that do not differ "
            f"between clusters, or pass {option('normalize', False)} if the rows have equal depth.",
        )
    guarantee = guarantee.assuming(_FEW_MARKERS if normalize else _EQUAL_DEPTH)
    pilots = []
    if size is None:
        pilots = _pilots(X, n_clusters if cluster is None else _PILOT_CLUSTERS, normalize, seed)
        sizes = np.empty(width)
        for columns, pilot in pilots:
            sizes[columns] = _estimate_sizes(X, pilot, normalize)[columns]
    else:
        same_labels(counts=names, size=row_labels(size))
        sizes = as_floats(size, "size", ndim=None, allow_infinite=True)
        if sizes.shape not in ((), (width,)):
            raise InputError(
                "size", f"size has shape {sizes.shape}; give one number, or one per feature."
            )
        guarantee = guarantee.assuming(_KNOWN_SIZE)
    first, second = thin(X, family="negative_binomial", size=sizes, fractions=fraction, rng=seed)

    if cluster is None:
        found = _kmeans(first, n_clusters, normalize, seed)
    else:
        found = _clustered(cluster, counts, first, annotated)
        cells = row_labels(getattr(model, "obs", model))
        same_labels(**{"counts": cells, "the result of cluster": row_labels(found)})
    codes, given = as_groups(found, "the result of cluster")
    firsts = np.sort(np.unique(codes, return_index=True)[1])
    labels = np.argsort(codes[firsts])[codes]
    check_length(labels, "the result of cluster", n, "counts")
    count = int(labels.max()) + 1
    if count < 2:
        raise Declined(
            "cluster", "All the rows fell in one cluster, so there is nothing to compare."
        )
    if pair is None:
        sides = [(k, np.arange(count) != k) for k in range(count if count > 2 else 1)]
    elif np.shape(pair) != (2,) or pair[0] == pair[1]:
        raise InputError("pair", f"pair is {pair!r}; give two different clusters, such as (0, 1).")
    else:
        a, b = (check_count(each, "pair", least=0, most=count - 1) for each in pair)
        sides = [(a, np.arange(count) == b)]
    carried = np.zeros((count, width))
    for columns, pilot in pilots:
        carried[:, columns] = own_share((first, second), labels, pilot, normalize)[:, columns]
    if normalize and len(guides) < _MANY_GUIDES:
        pvalues, change = against_each((first, second), labels, sides, guides, carried)
    else:
        pvalues, change = against_totals(
            (first, second), labels, sides, guides if normalize else None, carried
        )
    if np.bincount(labels).min() < FEWEST_ROWS:
        notes.append(Note("small_clusters", f"Clusters of under {FEWEST_ROWS} rows have no tests."))

    family, features = check_family(pvalues, m=len(pvalues)), np.tile(np.arange(width), len(sides))
    family.labels = None if names is None else names[features]
    return stepwise.discover(
        entries.CLUSTER_MARKERS,
        family,
        steps.BH,
        alpha,
        guarantee=guarantee,
        notes=tuple(notes),
        result=Markers,
        seed=seed,
        options={"n_clusters": count, "fraction": fraction, "normalize": normalize},
        clusters=labels,
        cluster_names=np.arange(count) if cluster is None else given[codes[firsts]],
        cluster=np.repeat([k for k, _ in sides], width),
        feature=features,
        log2_fold_change=change,
        size=np.broadcast_to(sizes, width).copy(),
    )


def _clustered(cluster: Callable[[Any], Data], counts: Data, first: Any, annotated: Any) -> Data:
    """The user's clustering of the first fold, which may not just hand back a column of `obs`."""

    def run() -> Data:  # On a copy, since clustering pipelines normalise in place.
        fold = like(counts, first.copy())
        return cluster(fold if annotated is None else like(annotated, fold))

    found = run()
    if annotated is None or np.shape(found) != (len(annotated.obs),):
        return found
    codes = as_groups(found, "the result of cluster")[0]
    count = len(np.unique(codes))
    alike = [
        name
        for name, column in annotated.obs.items()
        if column.nunique() == count == len(np.unique(column.factorize()[0] * count + codes)) > 1
    ]
    if not alike:
        return found
    # Clear clusters are found again without those columns. Copied ones are not.
    annotated.obs = annotated.obs.drop(columns=alike)
    try:
        return run()
    except (KeyError, AttributeError) as error:
        problem = f"cluster gives back the ready-made labels in obs[{alike[0]!r}]. {_READY_MADE}"
        raise InputError("cluster", problem) from error


def _pilots(X: Any, n_clusters: int, normalize: bool, seed: int) -> list[tuple[slice, Ints]]:
    """Each half of the features, with the clusters that the other half gives.

    A dispersion that takes in the clusters' differences would blur them when thinning. Clusters
    found with the feature itself would understate it.
    """
    n, width = X.shape
    n_clusters = min(n_clusters, n // _PILOT_ROWS)
    if width < _PILOT_FEATURES or n_clusters < 2:
        return [(slice(None), np.zeros(n, np.intp))]
    halves = slice(0, None, 2), slice(1, None, 2)
    return [
        (own, _kmeans(X[:, other], n_clusters, normalize, seed))
        for own, other in (halves, halves[::-1])
    ]


def _estimate_sizes(X: Any, pilot: Ints, normalize: bool) -> Floats:
    """Moment estimates within the `pilot` clusters, which leave a feature's folds uncorrelated.

    For depths of mean 1, E[x (x - 1)] = mean^2 (1 + 1 / size) E[depth^2]. A feature's products
    with all the others give E[depth^2]. Markers rise together, so the median feature's is taken.
    """
    excess, base = np.zeros((2, X.shape[1]))
    for k in np.flatnonzero(np.bincount(pilot) > 1):
        rows = X[pilot == k]
        n = rows.shape[0]
        mean, square = rows.mean(axis=0, dtype=np.float64), squared(rows).mean(axis=0)
        depth, cross = 1.0, mean * (mean.sum() - mean)
        if normalize and (seen := cross > 0).any():
            products = rows.sum(axis=1, dtype=np.float64) @ rows / n - square
            weights = np.minimum(mean[seen], np.median(mean[seen]))
            middle = np.quantile(
                products[seen] / cross[seen], 0.5, weights=weights, method="inverted_cdf"
            )
            depth = max(float(middle), 1.0)
        expected = n * depth * (n * mean**2 - square) / (n - 1)
        excess += n * (square - mean) - expected
        base += expected
    sizes: Floats = np.divide(
        base, excess, out=np.full(len(base), np.inf), where=(excess > 0) & (base > 0)
    )
    return sizes


def _kmeans(X: Any, n_clusters: int, normalize: bool, seed: int) -> Ints:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    logs = log_scaled(X, normalize, by_noise=True)
    if min(X.shape) > 5 * _COMPONENTS:
        logs = PCA(_COMPONENTS, random_state=seed % 2**32).fit_transform(logs)
    with one_openmp_thread(logs.size < _THREADED_FROM):
        labels: Ints = KMeans(n_clusters, n_init=3, random_state=seed % 2**32).fit_predict(logs)
    return labels
