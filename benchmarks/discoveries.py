"""IHW and q-values against R's, AdaPT, dBH and the structured procedures."""

import csv
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.harness import (
    Row,
    adjusting,
    at_most,
    beside_r,
    lead,
    seconds,
    speedup,
    timed,
    traced_megabytes,
)
from soric import audit, fdr, structured

TITLE = "Covariates, known dependence and structure"
PEERS = ()

GOLUB = Path(__file__).parent.parent / "examples" / "golub.csv"
R_PROGRAM = """
if (!requireNamespace("IHW", quietly = TRUE)) quit()
cat(format(packageVersion("IHW")), "\\n")
for (file in commandArgs(TRUE)) {
  data <- matrix(readBin(file, "double", file.size(file) / 8), ncol = 2)
  time <- system.time(fit <- IHW::ihw(data[, 1], data[, 2], 0.05))
  cat(IHW::rejections(fit), time[["elapsed"]], "\\n")
}
"""


def draw(seed=0, **settings):
    return audit.scenarios["with_covariate"].using(**settings).sample(np.random.default_rng(seed))


def in_r(datasets):
    """IHW's name and version, and its discoveries and seconds on each (p, covariate)."""
    if not shutil.which("Rscript"):
        return None, []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "ihw.R")
        program.write_text(R_PROGRAM)
        files = [Path(folder, f"{number}.bin") for number in range(len(datasets))]
        for file, data in zip(files, datasets, strict=True):
            np.array(data).tofile(file)
        done = subprocess.run(["Rscript", program, *files], check=True, capture_output=True)
    if not (lines := done.stdout.decode().splitlines()):
        return None, []
    return f"R IHW {lines[0].strip()}", [tuple(map(float, line.split())) for line in lines[1:]]


def at_least(work, ours, theirs, share, peer):
    measured = f"{ours / theirs:.1%} ({ours:,.0f} against {theirs:,.0f})"
    return Row(work, measured, f"at least {share:.0%}", bool(ours >= share * theirs), peer)


def growth(name, small, large, sizes):
    return at_most(f"{name}: time at {sizes}", large / small, None, "times")


def covariate_rows(full):
    with GOLUB.open(newline="") as lines:
        golub = np.array([(row["p"], row["sd"]) for row in csv.DictReader(lines)], dtype=float).T
    usual, large, million = (draw(m=m).args for m in (20_000, 200_000, 10**6))
    cases = {"20,000 tests": usual, "200,000 tests": large, "Golub with sd": golub}
    if full:
        cases["20,000 tests, covariate predicts power"] = draw(m=20_000, slope=0, gain=1.5).args
        cases["10^6 tests"] = million
    peer, theirs = in_r(list(cases.values()))
    if not peer:
        yield Row("ihw beside R's IHW", "not run", answers="R's IHW is not installed")
    for (name, data), (count, r_time) in zip(cases.items(), theirs, strict=False):
        for procedure in (fdr.ihw, fdr.adapt):
            time, found = timed(adjusting(procedure, *data), 2)
            answers = f"{found.n_rejected:,} and {count:,.0f} discoveries"
            row = speedup(f"`{procedure.__name__}`: {name}", time, {peer: r_time}, 2, answers)
            leads = procedure is fdr.ihw and (data is usual or data is large)
            yield lead(row) if leads else row
    useless = [draw(seed, m=3000, slope=0, signals=0.05).args for seed in range(50)]
    plain = sum(fdr.bh(p).n_rejected for p, _ in useless)
    ours = sum(fdr.ihw(*data).n_rejected for data in useless)
    yield at_least("ihw, useless covariate, 50 x 3,000 tests", ours, plain, 0.97, "BH")

    # A third of the 5.4 s that it took in 0.1.0, on the machine of the published figures.
    time, found = timed(adjusting(fdr.covariate_lfdr, *million), 2, False)
    yield at_most("covariate_lfdr, 10^6 tests", time, 1.8, "s", f"{found.n_rejected:,} discoveries")
    for name, work in {
        "ihw": adjusting(fdr.ihw, *million),
        "adapt": adjusting(fdr.adapt, *million),
        "adapt with masking": adjusting(fdr.adapt, *million, dependence="independent"),
        "local_fdr of p-values": adjusting(fdr.local_fdr, p=million[0]),
        "local_fdr of z-scores": adjusting(fdr.local_fdr, -ndtri(million[0])),
    }.items():
        time, found = timed(work, 1, False)
        yield Row(f"{name}, 10^6 tests", seconds(time), answers=f"{found.n_rejected:,} discoveries")
    yield at_most("ihw: memory at 10^6", traced_megabytes(adjusting(fdr.ihw, *million)), None, "MB")
    if full:
        larger = draw(m=10**7).args
        for procedure in (fdr.ihw, fdr.adapt):
            times = [timed(adjusting(procedure, *data), 1, False)[0] for data in (million, larger)]
            yield growth(procedure.__name__, *times, "10^7 over 10^6")


def qvalue_rows():
    def discoveries(ours, theirs):
        return f"{np.sum(ours <= 0.05):,} and {np.sum(theirs <= 0.05):,} discoveries"

    p, in_qvalue = draw(m=10**6).args[0], "qvalue(x, lfdr.out = FALSE)$qvalues"
    for name, pi0 in ("q-values", "auto"), ("q-values by R's smoother", "smoother"):
        work, call = f"{name}, 10^6 tests", lambda pi0=pi0: fdr.qvalue(p, pi0=pi0).adjusted
        yield beside_r(work, call, "qvalue", in_qvalue, p, 2, discoveries)


def hierarchy(m):
    """Genes of 20 tests in pathways of 500 genes, with effects at 1% of the leaves."""
    rng, rows = np.random.default_rng(0), np.arange(m)
    pathway, gene = rows // 10_000, rows // 20
    p = rng.random(m)
    real = np.flatnonzero((pathway % 10 == 0) & (gene % 5 == 0) & (rows % 2 == 0))
    p[real] = ndtr(-rng.normal(4, size=len(real)))
    return p, [pathway, gene]


def structured_rows(full):
    for m, size in ((10**6, "10^6"), (10**7, "10^7"))[: 1 + full]:
        p, layers = hierarchy(m)
        order = np.random.default_rng(1).permutation(m)
        shuffled = p[order], [each[order] for each in layers]
        for procedure in (structured.tree_bh, structured.p_filter):
            name = f"{procedure.__name__}, {size} leaves in three layers"
            time, found = timed(partial(procedure, p, layers))
            yield Row(f"{name}, in order", seconds(time), answers=f"{found.n_rejected:,} leaves")
            time, again = timed(partial(procedure, *shuffled), 2, False)
            same = "the same" if (again.rejected == found.rejected[order]).all() else "DIFFERENT"
            yield Row(f"{name}, shuffled", seconds(time), answers=f"{same} leaves")
            memory = traced_megabytes(partial(procedure, p, layers))
            yield at_most(f"{procedure.__name__}: memory at {size}", memory, None, "MB")


def dbh_rows():
    scene = audit.scenarios["known_correlation"].using(rho=0.8, signals=0.05)
    for df in (0, 30):
        times = {}
        for m in (100, 1000, 2000):
            sample = scene.using(m=m, df=df).sample(np.random.default_rng(0))
            work = partial(fdr.dbh, *sample.args, **sample.options, rng=0)
            times[m], found = timed(work, 1, warm=m == 100)
            answers = f"{found.n_rejected} discoveries; BH {fdr.bh(found.p).n_rejected}"
            kind = "t" if df else "z"
            yield Row(f"dbh, {m:,} two-sided {kind} tests", seconds(times[m]), answers=answers)
        yield growth(f"dbh on {kind}", times[100], times[1000], "1,000 over 100")


def run(full):
    yield from covariate_rows(full)
    yield from qvalue_rows()
    yield from structured_rows(full)
    yield from dbh_rows()
