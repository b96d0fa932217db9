"""The cost of inference after selection."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage

from benchmarks.debiased_coverage import TARGETS
from benchmarks.harness import Row, at_most, process_megabytes, seconds, timed
from soric import selective

TITLE = "Inference after selection"
PEERS = ("scikit-learn",)


def ward():
    """Any test after Ward's method must first cluster, in time that grows with the rows' square."""
    for n in (300, 3000):
        X = np.random.default_rng(0).standard_normal((n, 10))
        ours, found = timed(partial(selective.clusters, X, n_clusters=3, sigma=1), repeats=2)
        alone, tree = timed(partial(linkage, X, "ward"), repeats=2)
        same = len(set(zip(found.clusters, fcluster(tree, 3, "maxclust"), strict=True))) == 3
        work = f"Cluster {n:,} rows by Ward's method and test them ({seconds(ours)})"
        answers = "the same clusters" if same else "other clusters"
        yield at_most(work, ours / alone, None, "times SciPy's clustering alone", answers)


def sparse_counts(n_rows, n_columns=20_000):
    """5% nonzeros, built with no large temporary array."""
    each = n_columns // 20
    indices, data = np.empty((2, n_rows, each), np.int32)
    rng = np.random.default_rng(0)
    for start in range(0, n_rows, 500):
        shape = indices[start : start + 500].shape
        indices[start : start + 500] = 20 * np.arange(each) + rng.integers(20, size=shape)
        data[start : start + 500] = rng.geometric(0.5, shape)
    pointers = each * np.arange(n_rows + 1, dtype=np.int32)
    return sparse.csr_array((data.ravel(), indices.ravel(), pointers), (n_rows, n_columns))


def thinning(full):
    setup = "from benchmarks.selective import *\nX = sparse_counts({})\n"
    for n_rows in (10_000, 100_000)[: 1 + full]:
        before = process_megabytes(setup.format(n_rows))
        after = process_megabytes(setup.format(n_rows) + "selective.thin(X, family='poisson')")
        stored = n_rows * 1000 * 8 / 1e6
        work = f"Thin a sparse {n_rows:,} by 20,000 matrix of {stored:,.0f} MB: added memory"
        yield at_most(work, (after - before) / stored, 2.5, "times the input")
    X = sparse_counts(10_000)
    spent, folds = timed(lambda: selective.thin(X, family="poisson", rng=0), repeats=1, warm=False)
    assert (folds[0] + folds[1] != X).nnz == 0
    yield Row("Thin 10 million nonzeros", seconds(spent), answers="the folds sum to the input")


def growth(work, unit, sizes, prepare):
    small, large = (timed(prepare(size), 1, warm=size == sizes[0])[0] for size in sizes)
    measured = f"{seconds(small)} and {seconds(large)} ({large / small:.0f} times)"
    return Row(f"{work}, {sizes[0]:,} and {sizes[1]:,} {unit}", measured)


def after_selection(full):
    rng = np.random.default_rng(0)

    def fcr(m):
        estimates = rng.normal(0, 1.5, m)
        return lambda: selective.fcr(estimates, 1.0)

    def lasso(p):
        X, y, _ = TARGETS[0]._replace(p=p).draw(rng)
        return lambda: selective.lasso(X, y, penalty=0.2, sigma=1)

    def kmeans(n):
        X = rng.standard_normal((n, 10))
        return lambda: selective.clusters(X, n_clusters=3, linkage="kmeans", sigma=1, rng=0)

    def tuned(p):
        X, y, _ = TARGETS[0]._replace(p=p).draw(rng)
        return lambda: selective.lasso(X, y, holdout="none")

    def shrink(m):
        estimates = rng.normal(size=m) + rng.normal(0, 3, m) * (rng.random(m) < 0.2)
        return lambda: selective.shrink(estimates, 1.0)

    def posi(p):
        X = rng.standard_normal((100, p))
        return lambda: selective.posi_constant(X, rng=0)

    def markers(n):
        X = sparse_counts(n, 4000)
        return lambda: selective.cluster_markers(X, n_clusters=4, rng=0)

    yield growth("FCR intervals", "estimates", (10**5, 10**6), fcr)
    yield growth("Lasso intervals given the model, n = 200", "columns", (500, 5000), lasso)
    yield growth("Empirical-Bayes shrinkage", "estimates", (20_000, 200_000), shrink)
    yield growth("Test after k-means", "rows", (3000, 30_000), kmeans)
    yield growth("PoSI constant (11 times the contrasts)", "columns", (10, 13), posi)
    if full:
        yield growth("The same given cross-validation", "columns", (10, 100), tuned)
        yield growth("Cluster and find markers, 4,000 features", "rows", (1000, 10_000), markers)


def run(full):
    yield from thinning(full)
    yield from ward()
    yield from after_selection(full)
