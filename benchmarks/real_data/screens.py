"""Procedures on p-values, on real RNA-seq counts with planted fold changes."""

from functools import partial

import numpy as np
import polars as pl
from scipy.stats import ttest_ind

from benchmarks.real_data import Job, Outcome
from soric import fdr, structured
from soric.audit.scoring import score_rejections

TITLE = "Screens"
DATA = (
    "`yeast_counts.csv.gz`: the 42 wild-type replicates of Schurch et al. (2016) and Gierliński et "
    "al. (2015). Each run draws two groups from them, and thins a tenth of the genes in one group. "
    "P-values are from t-tests of log counts per million, so they are as dependent as the genes. "
    "The small counts are one replicate's reads of each gene, thinned to 1 in 100 and dealt "
    "between two alleles, evenly or 85 to 15."
)
RUNS = 200


def tested(rng, counts, real, fold):
    drawn, half = counts.copy(), counts.shape[1] // 2
    cells = real[:, None] & (
        (np.arange(2 * half) < half) == (np.arange(len(real)) % 2 == 0)[:, None]
    )
    drawn[cells] = rng.binomial(drawn[cells], 1 / fold)
    logs = np.log2(drawn + 0.5)
    logs -= np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)
    test = ttest_ind(logs[:, :half], logs[:, half:], axis=1)
    error = np.hypot(logs[:, :half].std(axis=1), logs[:, half:].std(axis=1))
    return test.pvalue, test.statistic, logs.mean(axis=1), error


def job(work, ours, peer, runs):
    """`runs` yields both methods' rejections and the truth."""
    scores = np.array(
        [[score_rejections(each, real, "FDR") for each in both] for *both, real in runs]
    )
    return Job(work, "FDR", 0.05, Outcome(ours, *scores[:, 0].T), Outcome(peer, *scores[:, 1].T))


def run(folder):
    table = pl.read_csv(folder / "yeast_counts.csv.gz")
    counts = table.select(pl.selectors.starts_with("WT")).to_numpy()
    counts = counts[counts.mean(axis=1) > 2]
    rng, m = np.random.default_rng(0), len(counts)

    def covariate(method, share, which, peer=lambda p, _: fdr.bh(p)):
        rng = np.random.default_rng(1)
        for _ in range(RUNS):
            real = rng.random(m) < share
            found = tested(rng, counts[:, rng.permutation(42)[:10]], real, 1.5)
            yield *(each(found[0], found[which]).rejected for each in (method, peer)), real

    yield job("5 v 5, mean count as covariate", "ihw", "BH", covariate(fdr.ihw, 0.1, 2))
    yield job("the same", "adapt", "BH", covariate(fdr.adapt, 0.1, 2))
    masked = partial(fdr.adapt, dependence="independent")
    yield job("the same", "adapt(dependence='independent')", "BH", covariate(masked, 0.1, 2))
    yield job("the same", "covariate_lfdr", "BH", covariate(fdr.covariate_lfdr, 0.1, 2))
    yield job("the standard error as covariate", "ihw", "BH", covariate(fdr.ihw, 0.1, 3))
    yield job("no effects, t as covariate", "ihw", "BH", covariate(fdr.ihw, 0, 1))
    yield job("40% of genes changed", "adapt", "AdaPT", covariate(fdr.adapt, 0.4, 2, masked))
    for share, work in ((0.4, "the same, no covariate"), (0.1, "10% changed, no covariate")):
        adaptive = covariate(
            lambda p, _: fdr.qvalue(p), share, 2, lambda p, _: fdr.qvalue(p, pi0="smoother")
        )
        yield job(work, "qvalue", "R's q-values", adaptive)
    adaptive = covariate(
        lambda p, _: fdr.bky(p), 0.4, 2, lambda p, _: fdr.qvalue(p, pi0="smoother")
    )
    yield job("40% changed, no covariate", "bky", "R's q-values", adaptive)

    def alleles():
        for _ in range(RUNS):
            real, reads = rng.random(m) < 0.1, rng.binomial(counts[:, rng.integers(42)], 0.01)
            tests = fdr.binomial(rng.binomial(reads, np.where(real, 0.85, 0.5)), reads)
            yield fdr.discrete(tests).rejected, fdr.bh(tests).rejected, real

    yield job("binomial tests of small counts", "discrete", "BH", alleles())

    def studies():
        for _ in range(RUNS):
            kind, order = rng.random(m) // 0.03, rng.permutation(42)
            own = [(kind == 0) | (kind == study) for study in (1, 2)]
            P = np.column_stack(
                [tested(rng, counts[:, order[8 * k : 8 * k + 8]], own[k], 1.6)[0] for k in (0, 1)]
            )
            found = structured.replicability(P, independent=True)
            yield found.rejected, fdr.bh(P.max(axis=1), m=m).rejected, kind == 0

    yield job(
        "two studies of 4 v 4", "replicability(independent=True)", "BH on the larger p", studies()
    )
