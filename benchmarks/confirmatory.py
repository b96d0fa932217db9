"""Permutation tests, graphs and post hoc bounds."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from benchmarks.harness import at_most, lead, speedup, timed, traced_megabytes
from soric import fwer

TITLE = "Confirmatory testing"
PEERS = ("mne",)

# It needs R with multtest, which also holds the data of Golub et al. (1999). R uses one core, so
# its processor time is never more than its wall time.
MULTTEST = """
suppressMessages(library(multtest))
data(golub)
time <- system.time(capture.output(found <- mt.maxT(golub, golub.cl, B = 10000)))
writeBin(c(time[["user.self"]], golub.cl, found$adjp[order(found$index)], golub), "golub.bin")
"""


def sign_flips():
    try:
        from mne.stats import permutation_t_test
    except ModuleNotFoundError:
        raise SystemExit("This benchmark needs MNE: pip install 'soric[bench]'.") from None

    X = np.random.default_rng(0).standard_normal((40, 20_000)) + (np.arange(20_000) < 200)
    ours, found = timed(partial(fwer.westfall_young, X, None, rng=1))
    peer, (_, expected, _) = timed(partial(permutation_t_test, X, 10_000, verbose=False), 2, False)
    answers = (
        f"{found.n_rejected} against {np.sum(expected <= 0.05)} discoveries; adjusted p-values "
        f"within {np.abs(found.adjusted - expected).max():.3f}, from different sign flips"
    )
    yield lead(speedup("maxT: 20,000 by 40, 10,000 sign flips", ours, {"MNE": peer}, 6, answers))


def permutations():
    missing = "This benchmark needs R with multtest: apt install r-bioc-multtest"
    if not shutil.which("Rscript"):
        raise SystemExit(missing)
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["Rscript", "-e", MULTTEST], cwd=folder, capture_output=True).returncode:
            raise SystemExit(missing)
        (peer,), groups, expected, X = np.split(
            np.fromfile(Path(folder) / "golub.bin"), [1, 39, 3090]
        )
    test = partial(fwer.westfall_young, X.reshape(38, 3051), groups, equal_var=True, rng=1)
    ours, found = timed(test)
    answers = (
        f"{found.n_rejected} against {np.sum(expected <= 0.05)} discoveries; adjusted p-values "
        f"within {np.abs(found.adjusted - expected).max():.3f}, from different permutations"
    )
    work = "maxT: 3,051 by 38, 10,000 permutations"
    yield lead(speedup(work, ours, {"multtest (R)": peer}, 8, answers))
    both, default = timed(partial(test, equal_var=None))
    answers = f"{default.n_rejected} discoveries, since the classes differ in spread"
    yield speedup(
        "maxT with the bootstrap, by default", both, {"multtest (R)": peer}, None, answers
    )
    larger = partial(test, n_permutations=100_000)
    slower = timed(larger, repeats=1, warm=False)[0] / ours
    yield at_most("maxT, time at ten times the permutations", slower, None, "times")
    usual, more = traced_megabytes(test), traced_megabytes(larger)
    memory = f"{usual:.1f} MB, then {more:.1f} MB"
    yield at_most("maxT, memory at ten times the permutations", more / usual, 1.1, "times", memory)


def power():
    third = 1 / 3
    graph = fwer.Graph(
        {"H1": third, "H2": third, "H3": third, "H4": 0, "H5": 0, "H6": 0},
        {
            "H1": {"H2": 0.5, "H4": 0.5},
            "H2": {"H1": third, "H3": third, "H5": third},
            "H3": {"H2": 0.5, "H6": 0.5},
            "H4": {"H2": 1},
            "H5": {"H1": 0.5, "H3": 0.5},
            "H6": {"H2": 1},
        },
    )
    marginal, corr = np.linspace(0.9, 0.7, 6), np.where(np.eye(6), 1, 0.4)
    simulate = partial(graph.power, marginal, corr, alpha=0.025, rng=1)
    ours, _ = timed(simulate)
    yield at_most("Graph.power, 6 hypotheses, 100,000 draws", ours * 1e3, None, "ms")
    slower = timed(partial(simulate, n_draws=10**6))[0] / ours
    yield at_most("Graph.power, time at ten times the draws", slower, None, "times")


def screen(m):
    return ndtr(-np.random.default_rng(0).standard_normal(m) - 3 * (np.arange(m) < m // 10))


def bounds():
    p, large = screen(10**6), screen(10**7)
    for dependence in ("any", "positive"):
        ours, found = timed(partial(fwer.true_discoveries, p, dependence=dependence), repeats=9)
        work = f"true_discoveries, 1,000,000 p-values, {dependence} dependence"
        answers = f"at least {found.at_least():,} of the 100,000 real effects"
        yield at_most(work, ours * 1e3, None, "ms", answers)
    slower, wide = timed(partial(fwer.true_discoveries, large))
    yield at_most("true_discoveries, time at ten times the size", slower / ours, None, "times")
    for prepared in (found, wide):
        query, _ = timed(partial(prepared.at_least, np.arange(0, 10**6, 1000)), repeats=9)
        yield at_most(f"at_least, 1,000 of {prepared.m:,} tests", query * 1e6, None, "µs")


def run(full):
    yield from permutations()
    yield from sign_flips()
    yield from power()
    yield from bounds()
