"""The betting sequence beside the plain array method, and the growth of the other sequences."""

import numpy as np

from benchmarks.harness import at_most, process_megabytes, seconds, speedup, timed
from soric.evalues import closed_ebh, ebh
from soric.sequential import BoundedMean, PoissonRate, TTest, TwoProportions, confidence_sequence

TITLE = "Confidence sequences and e-values"
PEERS = ()

WHOLE_JOB = """
import numpy, soric
soric.sequential.confidence_sequence(numpy.random.default_rng(0).beta(2, 5, {}))
"""


def plain_lower_limits(x, grid):
    """Capital at every time and every grid point, a few thousand times at once."""
    t, means = np.arange(1, len(x) + 1), np.arange(1, grid + 1) / grid
    variance = (0.25 + np.cumsum((x - (0.5 + x.cumsum()) / (t + 1)) ** 2)) / (t + 1)
    bets = np.sqrt(2 * np.log(40) / (np.append(0.25, variance[:-1]) * t * np.log1p(t)))
    capital, limits = np.zeros((1, grid)), []
    for rows in np.array_split(t - 1, len(x) // 2000):
        growth = np.log1p(np.minimum(bets[rows, None], 0.5 / means) * (x[rows, None] - means))
        capital = capital[-1] + growth.cumsum(axis=0)
        limits.append((capital >= np.log(40)).sum(axis=1) / grid)
    return np.maximum.accumulate(np.concatenate(limits))


def betting(x):
    theirs, (lower, upper) = timed(
        lambda: (plain_lower_limits(x, 1000), 1 - plain_lower_limits(1 - x, 1000)), 1, False
    )
    peers = {"time-by-grid arrays, 1,000 steps": theirs}
    for grid in (1000, 10_000):
        ours, found = timed(lambda grid=grid: confidence_sequence(x, grid=grid))
        gap = max(np.abs(found.lower - lower).max(), np.abs(found.upper - upper).max())
        work = f"Betting sequence, 10^5 observations, {grid:,} steps"
        yield speedup(work, ours, peers, 20, f"limits differ by at most {gap:.1g}")
    for power, limit in ((5, 100), (6, None)):
        memory = process_megabytes(WHOLE_JOB.format(10**power))
        yield at_most(
            f"Betting sequence, 10^{power} observations, whole process", memory, limit, "MB"
        )


def run(full):
    rng = np.random.default_rng(0)
    x, (a, b) = rng.beta(2, 5, 10**6), rng.random((2, 10**6)) < 0.1
    z = rng.standard_normal(10**6) + 4 * (rng.random(10**6) < 0.1)
    e = np.exp(4 * z - 8)
    yield from betting(x[: 10**5])
    single, values = TTest(), x[:5000].tolist()
    each = timed(lambda: [single.update(value) for value in values])[0] / len(values)
    yield at_most("TTest.update of one value", 1e6 * each, 33, "µs")
    for name, work in (
        ("Betting sequence", lambda n: confidence_sequence(x[:n])),
        ("TTest", lambda n: TTest().update(x[:n])),
        ("BoundedMean", lambda n: BoundedMean().update(x[:n])),
        ("BoundedMean, two arms", lambda n: BoundedMean().update(a[:n], b[:n])),
        ("TwoProportions", lambda n: TwoProportions().update(a[:n], b[:n])),
        ("PoissonRate", lambda n: PoissonRate(null=0.1).update(a[:n])),
        ("e-BH", lambda n: ebh(e[:n])),
        ("Closed e-BH", lambda n: closed_ebh(e[:n])),
    ):
        small, large = (timed(lambda n=n, work=work: work(n), 2, False)[0] for n in (10**5, 10**6))
        times = f"{seconds(small)} to {seconds(large)}"
        yield at_most(f"{name}, time from 10^5 to 10^6", large / small, 15, "times", times)
