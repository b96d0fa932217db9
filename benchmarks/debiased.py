"""The debiased lasso, beside hidimstat and a short script on scikit-learn's lasso."""

import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV, lasso_path

from benchmarks.debiased_coverage import LOGISTIC, TARGETS
from benchmarks.harness import at_most, lead, seconds, speedup, timed
from soric import debiased

TITLE = "The debiased lasso"
PEERS = ("hidimstat", "scikit-learn")


def by_soric(X, y, count):
    found = debiased.lasso(X, y, coordinates=range(count))
    return found.lower, found.upper


def by_script(X, y, count):
    """Van de Geer et al. (2014), with soric's nodewise penalty in place of a tuned one."""
    (n, p), X, y = X.shape, np.asfortranarray(X - X.mean(axis=0)), y - y.mean()
    coef = LassoCV(alphas=20, eps=0.03).fit(X, y).coef_
    residual, Z = y - X @ coef, np.empty((n, count))
    penalty = [np.sqrt(2 * np.log(p) / n) / 8]
    for j in range(count):
        own, X[:, j] = X[:, j].copy(), 0
        fit = lasso_path(X, own, alphas=penalty, copy_X=False, check_input=False, precompute=False)
        left = own - X @ fit[1][:, 0]
        Z[:, j], X[:, j] = left / (left @ own), own
    sigma = np.sqrt(residual @ residual / (n - 1 - np.count_nonzero(coef)))
    estimate, reach = coef[:count] + residual @ Z, 1.96 * sigma * np.linalg.norm(Z, axis=0)
    return estimate - reach, estimate + reach


def by_hidimstat(X, y, _):
    """Set so that it covers: by default its nodewise penalties are far larger."""
    try:
        from hidimstat import DesparsifiedLasso
    except ImportError:
        raise SystemExit("hidimstat is missing: pip install 'soric[bench]'.") from None

    model = DesparsifiedLasso(preconfigure_model_x_path=None, random_state=0).fit(X, y)
    model.importance()
    return model.confidence_bound_min_, model.confidence_bound_max_


def coverage(limits, coef):
    (lower, upper), coef = limits, coef[: len(limits[0])]
    covered = (lower <= coef) & (coef <= upper)
    return f"{covered.mean():.1%} at length {np.mean(upper - lower):.2f}"


def draw(p):
    return TARGETS[0]._replace(p=p).draw(np.random.default_rng(0))


def beside(name, peer, p, count, target):
    X, y, coef = draw(p)
    ours, limits = timed(partial(by_soric, X, y, count), repeats=2)
    with warnings.catch_warnings(action="ignore"):
        peer(X[:, :10], y, 10)
        theirs, others = timed(partial(peer, X, y, count), repeats=1, warm=False)
    answers = f"cover {coverage(limits, coef)}, against {coverage(others, coef)}"
    work = f"Debiased lasso: {'all' if count == p else count} of {p:,} columns, n = 200"
    return speedup(work, ours, {name: theirs}, target, answers)


def growth(work, unit, sizes, prepare):
    small, large = (timed(prepare(size), repeats=1, warm=False)[0] for size in sizes)
    work = f"{work}, time from {sizes[0]:,} to {sizes[1]:,} {unit}"
    return at_most(work, large / small, None, "x", f"{seconds(small)} and {seconds(large)}")


def logistic(p):
    X, y, _ = LOGISTIC[0]._replace(p=p).draw(np.random.default_rng(0))
    return partial(debiased.lasso, X, y)


def stream(n):
    rows = np.random.default_rng(0).standard_normal((10**4, 101))

    def work():
        held = debiased.Streaming()
        for _ in range(n // len(rows)):
            held.update(rows[:, 1:], rows[:, 0])
        return held.intervals()

    return work


def run(full):
    script = "A script on scikit-learn"
    yield lead(beside(script, by_script, 500, 500, 2))
    yield lead(beside(script, by_script, 5000, 256, 2))
    yield beside("hidimstat", by_hidimstat, *[500 if full else 120] * 2, 10)
    X, y, coef = draw(5000)
    took, limits = timed(partial(by_soric, X, y, 5000), repeats=1, warm=False)
    yield at_most("All of 5,000 columns", took, 6, "s", f"cover {coverage(limits, coef)}")
    yield growth("Logistic model, n = 500", "columns", (300, 1000), logistic)
    yield growth("Streaming intervals, p = 100", "rows", (10**4, 10**5), stream)
