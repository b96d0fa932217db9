"""Discrete tests, overlapping sets, ontologies and replication."""

from functools import partial

import numpy as np
from scipy import stats

from benchmarks.harness import at_most, speedup, timed
from soric import audit, evalues, fdr, structured

TITLE = "Discrete, ordered and private tests; sets and ontologies"
PEERS = ("scipy",)


def draw(name, **settings):
    return audit.scenarios[name].using(**settings).sample(np.random.default_rng(0))


def simes_loop(p, sets):
    combined = [(np.sort(p[rows]) * len(rows) / np.arange(1, len(rows) + 1)).min() for rows in sets]
    return stats.false_discovery_control(combined) <= 0.05


def run(full):
    rng = np.random.default_rng(0)
    sizes = rng.geometric(0.02, 15_000)
    hits = rng.binomial(sizes, 0.05)
    tables = np.column_stack([hits, sizes - hits, 1000 - hits, 19_000 - sizes + hits])
    ours, found = timed(lambda: fdr.discrete(fdr.fisher_exact(tables, alternative="greater")))
    peer, p = timed(lambda: stats.hypergeom.sf(hits - 1, 20_000, 1000, sizes), 1, False)
    same = f"p-values within {np.abs(found.p / p - 1).max():.0e}"
    work = "Fisher's tests of 15,000 gene sets, and discrete BH"
    yield speedup(work, ours, {"SciPy's `hypergeom`, p-values alone": peer}, 2, same)

    p = rng.random(20_000) ** 1.5
    sets = {k: rng.choice(len(p), size, replace=False) for k, size in enumerate(sizes)}
    ours, found = timed(lambda: structured.group_bh(p, sets).layers[0].selected)
    peer, expected = timed(lambda: simes_loop(p, sets.values()))
    same = "same" if (found == expected).all() else "DIFFER"
    yield speedup("`group_bh` on 15,000 overlapping sets", ours, {"a NumPy loop": peer}, 2, same)

    for work, name, setting, size, method in (
        ("`dag`", "ontology", "width", 10_000, structured.dag),
        (
            "AdaFilter",
            "sparse_studies",
            "m",
            100_000,
            lambda P: structured.replicability(P, independent=True),
        ),
    ):
        extra = {"count": 4} if setting == "m" else {}
        small, large = (draw(name, **{setting: n}, **extra).args for n in (size, 10 * size))
        times = [
            timed(lambda args=args, method=method: method(*args))[0] for args in (small, large)
        ]
        yield at_most(f"{work}, {setting} = {size:,}", 1e3 * times[0], None, "ms")
        yield at_most(f"{work}, ten times that", times[1] / times[0], 20, "times the time")

    for work, sizes, method in (
        ("`ordered_lfdr`", (10_000, 100_000), fdr.ordered_lfdr),
        ("`boost`", (10_000, 100_000), lambda z: evalues.boost(np.exp(2 * z - 2), effect=2)),
        (
            "`private_bh`",
            (1000, 10_000) if full else (100, 1000),
            lambda z: fdr.private_bh(stats.norm.sf(z), sensitivity=1e-3, epsilon=1, delta=1e-6),
        ),
    ):
        times = [timed(partial(method, *draw("runs", m=m).args), repeats=1)[0] for m in sizes]
        yield at_most(f"{work}, m = {sizes[0]:,}", 1e3 * times[0], None, "ms")
        yield at_most(f"{work}, ten times that", times[1] / times[0], 20, "times the time")
    alternative = np.outer(*(stats.binom.pmf(np.arange(101), 100, rate) for rate in (0.2, 0.3)))
    yield at_most(
        "`project`, two arms of 100",
        1e3 * timed(lambda: evalues.project(alternative))[0],
        None,
        "ms",
    )
