"""Two arms whose baseline drifts and whose sizes change."""

import json
from itertools import product

import numpy as np
import pytest
from scipy import stats

from soric import audit
from soric.sequential import (
    BoundedMean,
    TTest,
    TwoProportions,
    confidence_sequence,
    monitor,
    monitor_counts,
)

RNG = np.random.default_rng(0)
X, Y = RNG.choice([1, 2, 5], 60, p=[0.1, 0.2, 0.7]), RNG.choice([1, 2, 5], 90)
DAYS = np.array([[0, 0, 2000, 10_000], [1000, 10_000, 1000, 10_000]])


def literal_evalue(blocks, null):
    """The mixture for "greater", from every observation's distance to its arm's running mean."""
    stakes = 0.9 * 2.0 ** (-np.arange(32) / 2)
    gain = variation = 0
    past = [], []
    for block in blocks:
        weight = min(map(len, block))
        gain += weight * (np.mean(block[0]) - np.mean(block[1]) - null)
        for arm, seen in zip(block, past, strict=True):
            for value in arm:
                variation += (weight / len(arm) * (value - np.mean(seen or [0.5]))) ** 2
                seen.append(value)
    return np.exp(stakes * gain + (np.log1p(-stakes) + stakes) * variation).mean()


@pytest.mark.parametrize("seed", range(5))
def test_summaries_never_claim_more_than_the_observations_in_any_order(seed):
    rng = np.random.default_rng(seed)
    blocks = [
        [rng.beta(0.3, 0.3 + side * day, rng.integers(2, 30)) for side in (0, 1)]
        for day in range(4)
    ]
    process = BoundedMean(null=0.1, alternative="greater")
    for x, y in blocks:
        process.update_summary(len(x), x.mean(), x.std(ddof=1), len(y), y.mean(), y.std(ddof=1))
    for order in (np.array, np.sort):
        literal = literal_evalue([[order(arm) for arm in block] for block in blocks], 0.1)
        assert literal / 1000 < process.evalue <= literal


def test_a_difference_has_mean_at_most_one_under_drift_and_adaptive_allocation():
    baselines = np.array(list(product([0, 0.05, 0.4, 0.7], repeat=2))).T
    mean = 0
    for a, b in product(range(4), range(2)):
        n_x, n_y = (5, 2) if a / 3 > b else (1, 4)
        for c, d in product(range(n_x + 1), range(n_y + 1)):
            process = BoundedMean(null=0.3, alternative="greater", effect=0.5)
            process.update_counts([1, 0], [a, 3 - a], [b, 1 - b])
            process.update_counts([1, 0], [c, n_x - c], [d, n_y - d])
            rates = baselines[[0, 0, 1, 1]].T + np.array([0.3, 0, 0.3, 0])
            chance = stats.binom.pmf([a, b, c, d], [3, 1, n_x, n_y], rates).prod(axis=1)
            mean += chance * process.evalue
    assert 0.3 < mean.max() <= 1


def test_bounded_arms_agree_with_the_sequence_and_with_proportions():
    process, found = (
        BoundedMean(bounds=(1, 5)).update(X, Y),
        confidence_sequence(X, Y, bounds=(1, 5)),
    )
    assert process.interval == pytest.approx((found.lower[-1], found.upper[-1]))
    assert monitor([process]).upper[0] == process.interval[1]
    assert "drift" in process.result().describe()
    edge = BoundedMean(bounds=(1, 5), null=process.interval[0], alternative="greater")
    assert edge.update(X, Y).evalue == pytest.approx(40, rel=1e-3)
    rates = TwoProportions(stakes="even").update(X == 5, Y == 5)
    assert BoundedMean().update(X == 5, Y == 5).pvalue == pytest.approx(rates.pvalue)


def test_one_block_in_any_form():
    counts = [np.bincount(arm)[[1, 2, 5]] for arm in (X, Y)]
    summaries = [value for arm in (X, Y) for value in (len(arm), arm.mean(), arm.std(ddof=1))]
    waiting = BoundedMean(bounds=(1, 5)).update(X, [])
    resumed = BoundedMean(bounds=(1, 5)).restore(json.loads(json.dumps(waiting.state))).update(y=Y)
    assert (waiting.n, waiting.evalue, waiting.interval) == (60, 1, (-4, 4))
    assert resumed.estimate == pytest.approx(X.mean() - Y.mean())
    for other in (
        BoundedMean(bounds=(1, 5)).update_counts([1, 2, 5], *counts),
        BoundedMean(bounds=(1, 5)).update_summary(*summaries),
    ):
        assert (other.n, other.evalue) == pytest.approx((150, resumed.evalue))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BoundedMean().update(0.5).update(0.5, 0.5), "one-sample"),
        (lambda: BoundedMean().update(0.5, 0.5).update_summary(3, 0.5, 0.1), "needs n_y"),
        (lambda: BoundedMean().update(0.5, 0.5).update_counts([1], [2]), "needs counts_y"),
        (lambda: BoundedMean().update(0.5, 2), r"y\[0\] is 2.*outside"),
        (lambda: BoundedMean(null=0).update(0.5), r"inside \(0, 1\)"),
        (lambda: BoundedMean(null=11, bounds=(10, 12)).update(11, 11), r"inside \(-2, 2\)"),
        (lambda: BoundedMean(null=3), "strictly inside"),
        (lambda: TwoProportions().follow_counts([5], [4], [0], [4]), "more than n_x"),
        (lambda: confidence_sequence([0, 1], [1], method="normal_mixture"), "differ in length"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_plan_for_two_bounded_arms_comes_true():
    plan, rng = BoundedMean().plan(0.3, samples=2, n_reps=200), np.random.default_rng(1)
    runs = rng.random((200, 2, plan.n)) < [[0.65], [0.35]]
    power = np.mean([BoundedMean().update(*arms).rejected for arms in runs])
    assert power == pytest.approx(0.8, abs=0.13)  # 3.3 standard errors of both simulations.


def test_a_plan_follows_the_number_of_arms():
    assert TTest().update(y=[]).plan(1, n_reps=20) == TTest().plan(1, samples=2, n_reps=20)


def test_a_day_with_one_arm_does_not_turn_drift_into_an_effect():
    found = monitor_counts(["a", "a"], *DAYS.T)
    assert (found.n_rejected, found.estimate[0], found.n[0]) == (0, 0, 20_000)
    assert "only one arm had new users: 1." in found.notes[-1]
    rates, bounded = TwoProportions(stakes="even"), BoundedMean()
    for a, n_x, b, n_y in DAYS:
        rates.update_counts(a, n_x, b, n_y)
        bounded.update_counts([1, 0], [a, n_x - a], [b, n_y - b])
    assert rates.evalue == pytest.approx(bounded.evalue)
    assert found.e[0] == pytest.approx(TwoProportions().update_counts(*DAYS[1]).evalue)
    assert monitor_counts(["a"], *DAYS[:1].T).plot().axes


@pytest.mark.parametrize("method", ["plugin", "mixture"])
def test_following_many_days_equals_updating_each(method):
    days = np.array([[9, 50, 5, 40], [0, 0, 7, 30], [20, 60, 9, 45], [9, 40, 8, 70]])
    single, expected = TwoProportions(method=method), []
    for day in days:
        single.update_counts(*day)
        expected.append((single.n, single.log_evalue, single.estimate, *single.limits))
    past = TwoProportions(method=method).follow_counts(*days.T)
    found = np.column_stack([past.n, past.log_e, past.estimate, past.lower, past.upper])
    np.testing.assert_allclose(found, np.delete(expected, 1, axis=0))


def test_totals_are_noticed_after_two_days_or_with_a_correction():
    totals = np.outer(np.arange(1, 9), [55, 500, 50, 500])
    totals[4, 2] = totals[3, 2] - 1
    for rows in (totals, totals[:2]):
        with pytest.raises(ValueError, match="running totals"):
            monitor_counts(["a"] * len(rows), *rows.T)


def test_tuning_for_one_level_gives_no_other():
    assert TTest().update(X, Y).result().at_level(0.5) == "rejected"
    assert TTest(n=50).update(X, Y).result().at_level(0.5) is None
    assert monitor_counts(["a", "a"], *DAYS.T, n=100, baseline=0.1).at_level(0.1) is None


def test_sizes_set_inside_a_block_are_outside_the_guarantee():
    def played(steered):
        rng, test = np.random.default_rng(0), BoundedMean()
        for size in rng.geometric(0.5, 600):
            until_a_loss = np.arange(size) < size - 1
            test.update(until_a_loss if steered else rng.random(size) < 0.5, rng.random(1) < 0.5)
        return test

    assert played(True).rejected and not played(False).rejected
    assert any("finished blocks only" in each for each in played(True).guarantee.assumptions)
    unequal = confidence_sequence(X, Y, bounds=(1, 5)).guarantee.assumptions
    assert "The arms' lengths were set without regard to the data." in unequal


@pytest.mark.parametrize("side", [0, 1])
def test_one_outlier_does_not_hide_a_plain_difference(side):
    arms = np.random.default_rng(0).normal([[13], [10]], 1, (2, 2000))
    arms[side, 0] = 200
    test = TTest().update(*arms)
    lower, upper = test.limits
    assert test.rejected
    assert 1 < lower < 3 < upper < 5
    assert [TTest(null=end).update(*arms).evalue for end in test.limits] == pytest.approx([20, 20])


def test_a_small_arm_is_taken_to_share_the_skew_of_a_large_one():
    """Judged by its own skew, the small arm has the true difference rejected in a quarter."""
    rng = np.random.default_rng(0)

    def spend(size, rate):
        return (rng.random(size) < rate) * rng.lognormal(-1.125, 1.5, size) * 100

    runs = [TTest(null=1).update(spend(150, 0.02), spend(1350, 0.01)) for _ in range(100)]
    assert sum(test.rejected for test in runs) <= 5


def test_arms_that_are_nearly_constant_wait_for_their_rare_values():
    """Each user costs 5 in one arm and 1 in the other, and the first's rare buyers repay that."""
    costs = np.full(40, -5.0), np.full(40, -1.0)
    costs[1][20] = 2  # One small purchase, which gives a t statistic above 50.
    assert TTest().update(*costs).evalue <= 1
    costs[0][10] = -3
    assert not TTest().update(*costs).rejected
    jitter = np.random.default_rng(0).normal(size=(2, 40))
    assert TTest().update(*(costs + jitter)).rejected


@pytest.mark.long
def test_one_arms_first_small_purchase_is_not_taken_for_an_outlier(monkeypatch):
    def share(runs):
        rng, shape = np.random.default_rng(0), (runs, 2, 400)
        cost, rate = np.array([[5], [0.1]]), np.array([[0.02], [0.3]])
        net = (rng.random(shape) < rate) * rng.lognormal(-0.5, 1, shape) * cost / rate - cost
        tests = [TTest().update(*arms) for arms in net]
        return np.mean([test.rejected or "withdrawn" in str(test.result().notes) for test in tests])

    assert share(1500) < 0.05
    monkeypatch.setattr("soric.core.monitoring._LONG_ARM", 0)
    assert share(700) > 0.07


@pytest.mark.long
@pytest.mark.parametrize("spread", [3, 5])
def test_the_level_holds_on_revenue_net_of_unequal_costs(spread):
    scene = audit.scenarios["peeking_ordinary"].using(law="revenue", ratio=1, spread=spread)
    options = {"n_reps": 2000, "rng": 0}
    assert audit.simulate("sequential.TTest", scene, **options).error < 0.03  # At most 0.02.
    assert audit.simulate("sequential.TTest", scene, method="normal", **options).error > 0.3
