"""Knockoffs and the distilled CRT, beside knockpy, hidimstat and a short script."""

import time
import warnings
from functools import partial

import numpy as np
from scipy.linalg import toeplitz
from sklearn.base import BaseEstimator
from sklearn.linear_model import LassoCV

from benchmarks.harness import Row, at_most, lead, process_megabytes, seconds, speedup, timed
from soric import audit, knockoffs
from soric.audit.scenes.features import simulate_genotypes
from soric.audit.scoring import score_rejections

TITLE = "Knockoffs and conditional randomisation"
PEERS = ("knockpy", "hidimstat")

SCENE = audit.scenarios["gaussian_features"].using(n=1000, p=500, signals=50, effect=0.15)
SETUP = """
import numpy as np
from scipy.linalg import toeplitz
from soric import audit, knockoffs
from soric.audit.scenes.features import simulate_genotypes
rng = np.random.default_rng(0)
"""
# One shared factor makes the matrix dense, so that no zeros can be skipped.
WIDE = """
X, y = audit.scenarios["gaussian_features"].using(
    n=1000, p={p}, signals=40, effect=0.3, known=False).sample(rng).args
X += 0.5 * rng.standard_normal((1000, 1))
covariance = toeplitz(0.5 ** np.minimum(np.arange({p}), 100) + 0.25)
assert knockoffs.select(X, y, covariance=covariance, rng=0).n_rejected
"""
GENOTYPES = """
X, _ = simulate_genotypes(rng, 2000, {p})
y = X[:, :: {p} // 50].sum(axis=1) * 0.4 + rng.standard_normal(2000)
assert knockoffs.select(X, y, sampler=knockoffs.HiddenMarkov.fit(X), rng=0).n_rejected
"""


def ar1(p):
    return toeplitz(0.5 ** np.arange(p))


def once(work):
    return timed(work, repeats=1, warm=False)


def draw(scene, seed):
    sample = scene.sample(np.random.default_rng(seed))
    return *sample.args, sample.truth


class KnownCovariance(BaseEstimator):
    def __init__(self, covariance):
        self.covariance = covariance

    def fit(self, X):
        self.covariance_, self.n_features_in_ = self.covariance, X.shape[1]
        return self


def by_soric(X, y, covariance):
    return knockoffs.select(X, y, covariance=covariance, rng=0).rejected


def by_knockpy(X, y, covariance):
    from knockpy import KnockoffFilter

    peer = KnockoffFilter(ksampler="gaussian", fstat="lasso")
    return peer.forward(X=X, y=y, Sigma=covariance, fdr=0.1) > 0


def by_hidimstat(X, y, covariance):
    from hidimstat import ModelXKnockoff
    from hidimstat.samplers import GaussianKnockoffs

    peer = ModelXKnockoff(
        ko_generator=GaussianKnockoffs(KnownCovariance(covariance)), random_state=0
    )
    peer.fit_importance(X, y)
    return np.asarray(peer.fdr_selection(fdr=0.1), dtype=bool)


def by_script(X, y, covariance):
    """Equicorrelated knockoffs and a cross-validated lasso, as one would write them by hand."""
    (n, p), rng = X.shape, np.random.default_rng(0)
    s = min(1, 1.5 * np.linalg.eigvalsh(covariance)[0])
    pull = s * np.linalg.inv(covariance)
    root = np.linalg.cholesky(s * (2 * np.eye(p) - pull))
    both = np.c_[X, X - X @ pull + rng.standard_normal((n, p)) @ root.T]
    W = np.subtract(*np.abs(LassoCV(alphas=15, eps=0.03).fit(both, y).coef_).reshape(2, p))
    return knockoffs.threshold(W) <= W


SCRIPT = "A script on scikit-learn"
RIVALS = {"knockpy": by_knockpy, "hidimstat": by_hidimstat, SCRIPT: by_script}


def whole_filter(n, p, names, n_sets):
    times, powers, covariance = {}, {}, ar1(p)
    scene = SCENE.using(n=n, p=p, signals=min(p // 5, 50), effect=4.75 / n**0.5)
    for name, run in {"soric": by_soric, **{name: RIVALS[name] for name in names}}.items():
        try:
            run(*draw(SCENE.using(n=100, p=20, signals=10), 0)[:2], ar1(20))
        except ImportError:
            raise SystemExit(f"{name} is missing: pip install 'soric[bench]'.") from None
        outcomes = []
        for seed in range(n_sets):
            X, y, real = draw(scene, seed)
            took, rejected = once(partial(run, X, y, covariance))
            outcomes.append((took, score_rejections(rejected, real, "FDR")[1]))
        times[name], powers[name] = np.mean(outcomes, axis=0)
    answers = "; ".join(
        f"{name}: {seconds(times[name])}, power {powers[name]:.2f}" for name in times
    )
    return speedup(f"Knockoff filter: n = {n:,}, p = {p:,}", times.pop("soric"), times, 2, answers)


def error_and_power():
    found = audit.simulate("knockoffs.select", SCENE, n_reps=300, rng=0)
    low, high = found.power_interval
    measured = f"{found.power:.3f} ({low:.3f} to {high:.3f})"
    yield Row("Power at n = 1,000, p = 500", measured, "at least 0.80", found.power >= 0.8)
    low, high = found.error_interval
    yield Row("Its FDR", f"{found.error:.3f} ({low:.3f} to {high:.3f})", "held at 0.1", found.holds)


def s_vectors(method, p, target):
    from knockpy.smatrix import compute_smatrix

    def objective(s):
        inverse = 1 / np.linalg.eigvalsh(2 * C - np.diag(s))
        return s.sum() if method == "sdp" else np.sum(1 / s) + inverse.sum()

    C = ar1(p)
    ours, s = timed(lambda: knockoffs.s_vector(C, method), repeats=1)
    theirs, S = once(lambda: compute_smatrix(C, method=method))
    better = "higher" if method == "sdp" else "lower"
    answers = (
        f"objective {objective(s):.4f} against {objective(np.diag(S)):.4f} ({better} is better)"
    )
    return speedup(f"{method.upper()}, p = {p:,}", ours, {"knockpy": theirs}, target, answers)


def distilled(p, target):
    from hidimstat import D0CRT
    from sklearn.linear_model import LassoCV

    X, y, real = draw(SCENE.using(n=200, p=p, signals=10, effect=0.5), 0)
    ours, found = timed(lambda: knockoffs.crt(X, y), repeats=1)
    peer = D0CRT(LassoCV(), screening_threshold=None, random_state=0)
    theirs, _ = once(lambda: peer.fit_importance(X, y))
    small = [f"{np.sum(each[real] <= 0.01)}" for each in (found.p, peer.pvalues_)]
    answers = (
        f"p <= 0.01 for {' against '.join(small)} of 10 signals; log p-values correlate "
        f"{np.corrcoef(np.log(found.p), np.log(peer.pvalues_ + 1e-300))[0, 1]:.2f}"
    )
    work = f"Distilled CRT of all features, law estimated, n = 200, p = {p}"
    return speedup(work, ours, {"hidimstat": theirs}, target, answers)


def memory(work, code, limit):
    start = time.perf_counter()
    peak = process_megabytes(SETUP + code)
    return at_most(
        work, peak, limit, "MB", f"the process took {seconds(time.perf_counter() - start)}"
    )


def growth():
    def filtering(n):
        X, y, _ = draw(SCENE.using(n=n), 0)
        return once(lambda: by_soric(X, y, ar1(500)))[0]

    def sampling(p):
        X, model = simulate_genotypes(np.random.default_rng(0), 500, p)
        return once(lambda: model.sample(X, rng=0))[0]

    yield at_most(
        "Filter time, n from 1,000 to 10,000", filtering(10_000) / filtering(1000), 15, "x"
    )
    yield at_most("HMM knockoff time, p from 300 to 3,000", sampling(3000) / sampling(300), 15, "x")


def more_samplers():
    X, y, real = draw(SCENE.using(p=100, signals=5, effect=0.2), 0)
    for work, values, options in (
        ("Five copies", X, {"n_copies": 5}),
        ("Five copula copies, rounded", X.round(), {"n_copies": 5, "sampler": knockoffs.Copula()}),
    ):
        took, found = timed(partial(knockoffs.select, values, y, rng=0, **options), repeats=1)
        hits = f"{found.rejected[real].sum()} of 5 signals among {found.n_rejected}"
        yield at_most(f"{work}, n = 1,000, p = 100", took, None, "s", hits)

    def summaries(count):
        rng, block = np.random.default_rng(0), ar1(200)
        z = (
            rng.standard_normal((count, 200)) @ np.linalg.cholesky(block).T + 8 * block[50]
        ).ravel()
        return timed(lambda: knockoffs.from_summary(z, [block] * count, n=10**5, rng=0), repeats=1)

    (few, _), (many, found) = summaries(5), summaries(50)
    hits = f"{found.rejected[50::200].sum()} of 50 signals among {found.n_rejected}"
    yield at_most("From 10,000 z-scores in blocks of 200", many, None, "s", hits)
    yield at_most("Its time over that for 1,000", many / few, 15, "x")


def run(full):
    warnings.simplefilter("ignore")  # The peers' lassos often fail to converge.
    yield lead(whole_filter(500, 200, ["knockpy", SCRIPT], 2))
    yield lead(whole_filter(2000, 1000, [SCRIPT], 1))
    yield s_vectors("mvr", 1000, 10) if full else s_vectors("mvr", 200, None)
    yield from more_samplers()
    if full:
        yield whole_filter(1000, 500, RIVALS, 1)
        yield from error_and_power()
        yield distilled(100, 10)
        yield s_vectors("sdp", 200, None)
        yield from growth()
    p, variants, limit = (20_000, 10_000, 8000) if full else (3000, 500, None)
    yield memory(f"Filter in blocks, dense covariance, p = {p:,}", WIDE.format(p=p), limit)
    work = f"HMM fit and filter, 2,000 by {variants:,} genotypes"
    yield memory(work, GENOTYPES.format(p=variants), limit)
