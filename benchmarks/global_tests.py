"""Global tests beside SciPy's."""

from functools import partial

import numpy as np
from scipy import stats

from benchmarks.harness import Row, at_most, lead, seconds, speedup, timed, traced_megabytes
from soric import global_tests

TITLE = "Global tests"
PEERS = ("scipy",)


def agreement(ours, theirs):
    return f"largest relative difference {np.max(np.abs(ours / theirs - 1)):.1e}"


def run(full):
    rng = np.random.default_rng(0)
    p = rng.random((100_000, 10))
    for name, rows in (
        *(("fisher", rows) for rows in (20_000, 1_000_000)),
        *((name, 100_000) for name in ("stouffer", "pearson", "tippett")),
    ):
        test, some = getattr(global_tests, name), rng.random((rows, 10))
        ours, found = timed(lambda test=test, some=some: test(some, axis=1).pvalue)
        peer, expected = timed(partial(stats.combine_pvalues, some, name, axis=1))
        work = f"`{name}`: {rows:,} rows of 10"
        row = speedup(work, ours, {"SciPy": peer}, 2, agreement(found, expected.pvalue))
        yield lead(row) if name == "fisher" else row
    for name in ("simes", "cauchy", "harmonic_mean"):
        time, _ = timed(partial(getattr(global_tests, name), p, axis=1))
        yield Row(f"{name}, 100,000 rows of 10", seconds(time))

    usual, _ = timed(partial(global_tests.fisher, p, axis=1))
    large = partial(global_tests.fisher, rng.random((1_000_000, 10)), axis=1)
    yield at_most("fisher, time at ten times the rows", timed(large)[0] / usual, None, "times")
    yield at_most("fisher, memory for 80 MB of p-values", traced_megabytes(large), None, "MB")

    for m in (1000, 10_000, *([40_000] if full else [])):
        test = partial(global_tests.higher_criticism, rng.random(m) ** 1.03)
        exact, found = timed(test, repeats=1, warm=m == 1000)
        work = f"higher_criticism, exact p-value for m = {m:,}"
        yield Row(work, seconds(exact), answers=f"p = {found.pvalue:.4f}")
    for m in (300, 3000):
        X = rng.standard_normal((60, m + 1))
        test = partial(global_tests.two_sample_maximum, X[:, 1:] + X[:, :-1], np.arange(60) % 2)
        yield Row(f"two_sample_maximum, 60 samples of {m:,} features", seconds(timed(test, 1)[0]))
    screen = partial(global_tests.higher_criticism, rng.random(10**6), max_rank=1000)
    yield Row(
        "higher_criticism, exact for m = 1,000,000 and 1,000 ranks", seconds(timed(screen)[0])
    )
