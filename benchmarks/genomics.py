"""Per-gene tests beside limma and SciPy, and the plots of a scan beside plain Matplotlib."""

import io
from functools import partial

import matplotlib
import numpy as np
from scipy import stats

from benchmarks.harness import (
    Row,
    adjusting,
    at_most,
    lead,
    seconds,
    speedup,
    timed,
    traced_megabytes,
)
from benchmarks.real_data import _limma as limma
from soric import genomics

TITLE = "Genomics"
PEERS = ("scipy", "matplotlib")
matplotlib.use("Agg")


def expression(n_genes):
    rng = np.random.default_rng(0)
    second = np.arange(100) >= 50
    return rng.standard_normal((n_genes, 100)) + np.outer(rng.random(n_genes) < 0.1, second), second


def with_scipy(X, second):
    p = stats.ttest_ind(X[:, second], X[:, ~second], axis=1, equal_var=False).pvalue
    return stats.false_discovery_control(p)


def genes():
    X, second = expression(20_000)
    our_time, found = timed(adjusting(genomics.differential_expression, X, second, test="welch"))
    peer_time, adjusted = timed(partial(with_scipy, X, second))
    np.testing.assert_allclose(found.adjusted, adjusted, rtol=1e-9)
    work = "Welch tests and BH, 20,000 genes by 100 samples"
    yield speedup(work, our_time, {"scipy": peer_time}, 2, "adjusted values within 1e-9")
    usual, large = (
        timed(lambda data=data: genomics.differential_expression(*data).to_frame(), 2)[0]
        for data in ((X, second), expression(200_000))
    )
    yield Row("The whole table: tests, q-values, local fdr, weights, intervals", seconds(usual))
    yield at_most("The whole table at ten times the genes", large / usual, 15, "times")


def counts(full):
    rng, second = np.random.default_rng(0), np.arange(100) >= 50
    mean = rng.lognormal(5, 1.5, (20_000, 1)) * rng.lognormal(0, 0.3, 100)
    mean *= 1.3 ** np.outer(rng.choice([-1, 0, 1], 20_000, p=[0.05, 0.9, 0.05]), second)
    X = rng.negative_binomial(10, 10 / (10 + mean))
    few, batches = np.r_[:6, 94:100], np.arange(100) % 5
    for rows, batch in ((few, None), (np.arange(100), None), (np.arange(100), batches)):
        study = X[:, rows], second[rows]
        our_time, found = timed(
            adjusting(genomics.differential_expression, *study, adjust_for=batch)
        )
        peer = limma.run([(*study, batch)])[0]
        work = f"Differential expression on counts: 20,000 genes by {len(rows)} samples"
        work += "" if batch is None else " in five batches"
        shared = np.count_nonzero(found.rejected & peer.rejected)
        answers = f"{found.n_rejected:,} and {peer.rejected.sum():,} genes, {shared:,} in common"
        row = speedup(work, our_time, {"limma-voom": peer.seconds}, 5, answers)
        yield lead(row) if batch is None else row
    if not full:
        return
    large = adjusting(
        genomics.differential_expression, np.tile(X, (10, 1)), second, adjust_for=batch
    )
    growth = timed(large, 2, warm=False)[0] / our_time
    yield at_most("Read counts at ten times the genes", growth, 15, "times")


def scan(n):
    """Sorted variants on 22 chromosomes, with 50 peaks."""
    rng = np.random.default_rng(0)
    chromosome, step = np.divmod(np.arange(n), n // 22 + 1)
    p = rng.random(n)
    for start in rng.integers(0, n - 50, 50):
        p[start : start + 50] = 10 ** -rng.exponential(5, 50)
    return p, chromosome + 1, 1 + step * (3 * 10**9 // n)


def saved(figure):
    figure.savefig(io.BytesIO(), format="png")
    matplotlib.pyplot.close(figure)


def every_point(x, y):
    from matplotlib import pyplot

    figure, ax = pyplot.subplots()
    ax.plot(x, y, ".")
    saved(figure)


def variants(n):
    data = scan(n)
    large, found = timed(partial(genomics.gwas, *data), 2, warm=False)
    small, _ = timed(partial(genomics.gwas, *scan(n // 10)), 2)
    work = f"`gwas` on {n:,} variants"
    yield Row(work, seconds(large))
    yield at_most(f"{work}: time against a tenth of them", large / small, 15, "times")
    yield at_most(f"{work}: memory", traced_megabytes(partial(genomics.gwas, *data)), None, "MB")
    plain = {
        "manhattan": lambda: every_point(data[1] * 1.4e8 + data[2], -np.log10(data[0])),
        "qq": lambda: every_point(
            -np.log10(np.arange(1, n + 1) / (n + 1)), -np.log10(np.sort(data[0]))
        ),
    }
    for kind, draw in plain.items():
        our_time, _ = timed(lambda kind=kind: saved(found.plot(kind)), 2, warm=False)
        peers = {"matplotlib, every point": timed(draw, 1, warm=False)[0]}
        yield speedup(f"`plot({kind!r})` of {n:,} variants, as PNG", our_time, peers, 1, "")


def run(full):
    yield from genes()
    yield from counts(full)
    yield from variants(10**7 if full else 10**6)
