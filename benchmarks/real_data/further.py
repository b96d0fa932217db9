"""The less common methods, one row each, beside what a user would otherwise take."""

from functools import partial

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.real_data import Job, Outcome
from benchmarks.real_data.features import Table, load, mice
from benchmarks.real_data.regression import Houses, scored
from benchmarks.real_data.screens import tested
from soric import (
    Declined,
    conformal,
    debiased,
    evalues,
    fdr,
    global_tests,
    knockoffs,
    online,
    selective,
)
from soric.audit.scoring import score_rejections

TITLE = "Further methods"
DATA = (
    "Genes are the wild-type yeast's (see Screens), in genome order, with 1.5-fold changes; the "
    "global test has one gene shifted by a standard deviation. Visits are drawn from Hillstrom's "
    "customers (see A/B tests): `project` compares two real arms, and the stream and the private "
    "list take only their visit rates from the data. The bound's power is its share of the real "
    "effects. Houses, mice and cells are those of the sections on regression and feature "
    "selection, with responses planted likewise; `Anytime` predicts real log prices. Knockoffs "
    "have 15 true columns to find. The chain and the network are fitted once, to the rows on which "
    "they are used. Private knockoffs get the mice's true mean and covariance. Both private "
    "methods have epsilon 1 and delta 1e-6, and take no seed, so their figures vary a little. A "
    "run that is declined finds nothing."
)
BUDGET = {"epsilon": 1, "delta": 1e-6}


def job(ours, work, peer, error_rate, level, once, n_runs, **more):
    """`once(rng)` gives our error and power, then the peer's."""
    rng = np.random.default_rng(0)
    columns = np.array([once(rng) for _ in range(n_runs)], dtype=float).T.tolist()
    both = Outcome(ours, *columns[:2]), Outcome(peer, *columns[2:])
    return Job(work, error_rate, level, *both, **more)


def lists(real, ours, peer):
    return *score_rejections(ours, real, "FDR"), *score_rejections(peer, real, "FDR")


def rejected(method, m, *data, **options):
    try:
        return method(*data, **options).rejected
    except Declined:
        return np.zeros(m, bool)


def genes(folder):
    table = pl.read_csv(folder / "yeast_counts.csv.gz")
    counts = table.select(pl.selectors.starts_with("WT")).to_numpy()
    counts = counts[counts.mean(axis=1) > 2]
    logs, m = np.log2(counts + 0.5), len(counts)
    logs -= np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)

    def any_shift(rng):
        X, group = stats.zscore(logs[rng.choice(m, 50, replace=False)].T), rng.permutation(42) < 21
        both = X, X + np.outer(group, np.arange(50) == 0)
        ours = [global_tests.two_sample_maximum(x, group, rng=rng).pvalue for x in both]
        peer = [stats.ttest_ind(x[group], x[~group], equal_var=False).pvalue.min() for x in both]
        return np.array([*ours, *np.multiply(peer, 50)]) <= 0.05

    work = "50 genes, 21 v 21", "Welch tests, Bonferroni", "type I error", 0.05
    yield job("global_tests.two_sample_maximum", *work, any_shift, 400)

    def scores(rng, real):
        """Two-sided p-values, and z-scores that the planted changes raise."""
        p, t, *_ = tested(rng, counts[: len(real), rng.permutation(42)[:10]], real, 1.5)
        return p, stats.norm.isf(p / 2) * np.sign(t) * np.where(np.arange(len(t)) % 2, 1, -1)

    def in_runs(rng):
        real = np.repeat(rng.permutation(100) < 10, 20)
        p, z = scores(rng, real)
        return lists(real, rejected(fdr.ordered_lfdr, len(z), z), fdr.bh(p).rejected)

    work = "2,000 genes, 5 v 5, changed in runs of 20", "BH", "FDR", 0.05
    yield job("fdr.ordered_lfdr", *work, in_runs, 300)

    def boosted(rng):
        real = rng.random(m) < 0.1
        z = scores(rng, real)[1]
        ours = evalues.ebh(evalues.boost(np.exp(3 * z - 4.5), effect=3))
        return lists(real, ours.rejected, fdr.by(stats.norm.sf(z)).rejected)

    work = "then e-BH; all genes, 5 v 5, one-sided, `effect=3`", "BY", "FDR", 0.05
    yield job("evalues.boost", *work, boosted, 300)


def visits(folder):
    table = pl.read_csv(folder / "hillstrom.csv.gz")
    plain, mailed = (
        table.filter(treatment=arm)["visit"].to_numpy() for arm in ("No E-Mail", "Womens E-Mail")
    )

    def z_score(first, second, n):
        return (second - first) / np.sqrt((first + second) * (1 - (first + second) / (2 * n)))

    def stream(rng):
        real = rng.random(200) < 0.3
        treated = rng.binomial(1000, np.where(real, mailed.mean(), plain.mean()))
        z = z_score(rng.binomial(1000, plain.mean(), 200), treated, 1000)
        bounds, sure = online.true_discoveries(np.exp(3 * z - 4.5)), stats.norm.sf(z) <= 0.05 / 200
        ours = bounds.at_least(~real) > 0, bounds.at_least() / real.sum()
        return *ours, sure[~real].any(), sure.sum() / real.sum()

    work = "200 A/B tests, 30% real", "Count of Bonferroni's rejections", "any bound wrong", 0.05
    yield job("online.true_discoveries", *work, stream, 1000)

    block = evalues.project(np.outer(*stats.binom.pmf(np.arange(21), 20, [[0.1], [0.15]])))

    def blocks(rng):
        first, *others = (rng.choice(arm, (50, 20)).sum(axis=1) for arm in (plain, plain, mailed))
        ours = [block.test(np.c_[first, each]).pvalue for each in others]
        peer = [stats.norm.sf(z_score(first.sum(), each.sum(), 1000)) for each in others]
        return np.array([*ours, *peer]) <= 0.05

    work = "50 looks, each at 20 v 20 more", "One-sided z test, at the end only", "type I error"
    yield job("evalues.project", *work, 0.05, blocks, 1000)

    n, rate = len(table), table["visit"].mean()
    tails = stats.binom.sf(np.arange(-1, n), n, rate)
    sensitivity = np.abs(np.diff(np.log(np.maximum(tails, 1e-12)))).max()

    def private(rng):
        real = rng.random(200) < 0.1
        p = tails[rng.binomial(n, rate * np.where(real, 1.05, 1))]
        ours = fdr.private_bh(p, sensitivity=sensitivity, **BUDGET)
        return lists(real, ours.rejected, fdr.bh(p).rejected)

    work = "200 rates in 64,000 people, a tenth raised by 5%", "BH, not private", "FDR", 0.05
    yield job("fdr.private_bh", *work, private, 100)


def houses():
    from statsmodels.api import OLS, Logit, add_constant

    ames = Houses()
    design, price = add_constant(ames.numbers), np.log(ames.table["Sale_Price"].to_numpy(float))

    def batches(rng, horizon):
        train, *parts = np.split(rng.permutation(len(price)), range(530, len(price), 240))
        fitted, running = design @ np.linalg.lstsq(design[train], price[train])[0], []
        promise = conformal.Anytime(horizon=horizon)
        for rows in parts:
            new, old = rows[:1], rows[1:]
            held = conformal.IntervalCalibration(fitted[old], price[old])
            ours = promise.predict_interval(held, fitted[new])
            # The rank of split conformal at 0.01, among 239 residuals.
            reach = np.sort(np.abs(price - fitted)[old])[237]
            limits = [ours.lower, fitted[new] - reach], [ours.upper, fitted[new] + reach]
            running.append(np.array(limits)[..., 0] - price[new])
        lower, upper = np.swapaxes(running, 0, 1)
        missed = ((lower > 0) | (upper < 0)).any(axis=0)
        useful = (upper - lower < np.ptp(price)).mean(axis=0)  # Some widths are infinite.
        return missed[0], useful[0], missed[1], useful[1]

    narrow = {"power_name": "share narrower than the range of all prices"}
    for horizon, told in ((None, "their number unknown"), (10, "`horizon=10`")):
        work = f"10 batches of one house, {told}", "Split conformal at 0.1 / 10", "any miss", 0.1
        yield job("conformal.Anytime", *work, partial(batches, horizon=horizon), 1000, **narrow)

    def streamed(rng):
        (X, y, coef), running = ames.draw(rng, len(price), 0.08), debiased.Streaming()
        for rows in np.array_split(np.arange(len(y)), 10):
            running.update(X[rows], y[rows])
        ours, peer = running.intervals(), OLS(y, add_constant(X)).fit(cov_type="HC3").conf_int()
        real = coef != 0
        return *scored(ours.lower, ours.upper, coef, real), *scored(*peer[1:].T, coef, real)

    work = "2,930 houses in 10 batches", "Least squares on all rows, HC3", "miscoverage", 0.05
    yield job("debiased.Streaming", *work, streamed, 300)

    def fission(rng):
        X, _, coef = ames.draw(rng, 1000, 0.4)
        X, y = add_constant(X), 1.0 * (X @ coef + rng.logistic(size=1000) > 0)
        noisy, offset, _ = selective.binary_fission(y, rng=rng)

        def confirmed(first, second):
            top = np.argsort(first.fit(disp=0).pvalues[1:])[:6]
            return scored(*second.fit(disp=0).conf_int()[1:][top].T, coef[top], coef[top] != 0)

        ours = confirmed(Logit(noisy, X), Logit(y, X, offset=offset))
        return *ours, *confirmed(Logit(y[:500], X[:500]), Logit(y[500:], X[500:]))

    work = "the top 6 of 22 logistic slopes, 1,000 houses", "Half the rows each", "miscoverage"
    yield job("selective.binary_fission", *work, 0.05, fission, 400)


def second_order_chain(X):
    """Metropolized knockoffs for genotypes that each depend on the two before."""
    factors = {}
    for j in range(X.shape[1]):
        scope = tuple(range(max(j - 2, 0), j + 1))
        seen = np.full([3] * len(scope), 0.1)
        np.add.at(seen, tuple(X[:, scope].astype(int).T), 1)
        logs = np.log(seen / seen.sum(axis=-1, keepdims=True))
        factors[scope] = lambda *values, logs=logs: logs[tuple(np.array(values, int))]
    return knockoffs.Metropolis(factors, [stats.binom(2, each / 2) for each in X.mean(axis=0)])


def samplers(folder):
    def beside_default(table, sampler):
        def once(rng):
            y, real = table.plant(rng, 15, "linear", 15)
            data = knockoffs.select, len(real), table.frame, y
            return lists(real, rejected(*data, sampler=sampler, rng=rng), rejected(*data, rng=rng))

        return once

    variants, peer = Table(mice(folder, 0.7, 50)), ("`select` with no sampler", "FDR", 0.1)
    once = beside_default(variants, second_order_chain(variants.frame.to_numpy()))
    yield job("knockoffs.Metropolis", "50 variants as a second-order chain", *peer, once, 80)

    cells = Table(load("cells").iloc[:, ::2])
    once = beside_default(cells, knockoffs.Deep.fit(cells.frame, rng=0))
    yield job("knockoffs.Deep", "every other column of the cells", *peer, once, 80)


def private_knockoffs(folder, most):
    population = mice(folder, most, 50)
    drawn = Table(population.sample(10_000, replace=True, random_state=0))
    public = {"covariance": population.cov(ddof=0), "mean": population.mean(), "bounds": (-3, 3)}

    def once(rng):
        y, real = drawn.plant(rng, 15, "linear", 15)
        ours = knockoffs.private_select(drawn.frame, y, **public, **BUDGET)
        return lists(real, ours.rejected, drawn.least_squares(y))

    work = f"10,000 draws of the mice, 50 variants, correlations below {most}"
    peer = "Least squares and BH, not private"
    return job("knockoffs.private_select", work, peer, "FDR", 0.1, once, 50)


def run(folder):
    yield from genes(folder)
    yield from visits(folder)
    yield from houses()
    yield from samplers(folder)
    yield from (private_knockoffs(folder, most) for most in (0.3, 0.7))
