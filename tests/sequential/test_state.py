"""Threads, copies, stored states, running totals, and intervals that agree with decisions."""

import copy
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import soric
from soric.sequential import (
    BoundedMean,
    GaussianMean,
    PoissonRate,
    Product,
    TTest,
    TwoProportions,
    monitor,
    monitor_counts,
)

KNOWN = partial(GaussianMean, sigma=0.5)
ONE_VALUE = [
    (TTest, lambda test: test.update(0.5)),
    (KNOWN, lambda test: test.update([0.5])),
    (BoundedMean, lambda test: test.update(0.5)),
    (TwoProportions, lambda test: test.update(1, [])),
    (PoissonRate, lambda test: test.update(1)),
    (Product, lambda test: test.update(1.01)),
]
DAY = [
    (TTest, "update_summary", lambda n, a, b: (n, a, 0.3, n, b, 0.3)),
    (KNOWN, "update_summary", lambda n, a, b: (n, a, n, b)),
    (BoundedMean, "update_summary", lambda n, a, b: (n, a, 0.3, n, b, 0.3)),
    (BoundedMean, "update_summary", lambda n, a, b: (n, a, 0.3)),
    (TwoProportions, "update_counts", lambda n, a, b: (round(n * a), n, round(n * b), n)),
]


@pytest.mark.parametrize(("process", "add"), ONE_VALUE)
def test_threads_take_turns_and_copies_share_nothing(process, add):
    test, interval = process(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: [add(test) for _ in range(50)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert (test.n, add(copy.copy(test)).n, test.n) == (200, 201, 200)
    settings, state = json.loads(json.dumps([test.settings, test.state], allow_nan=False))
    assert add(type(test).from_settings(settings).restore(state)).state == add(test).state


def test_settings_and_states_stored_before_the_robust_methods_go_on_exactly():
    settings = {"alpha": 0.05, "alternative": "two-sided", "effect": None, "n": None}
    state = {"n": 2, "log_e": 0.0, "log_peak": 0.0, "arms": 1, "x": [2, 1.5, 0.5], "y": [0, 0, 0]}
    test = TTest.from_settings({**settings, "null": 0.0}).restore(state).update(3)
    assert (test.evalue, test.guarantee.kind) == (pytest.approx(2.342648), "finite-sample")
    rates = TwoProportions.from_settings({**settings, "method": "mixture"})
    assert rates.update_counts(1000, 10**4, 1000, 10**4).evalue == pytest.approx(0.6598346)
    with pytest.raises(soric.InputError, match="not the state"):
        TwoProportions().restore(state)


@pytest.mark.parametrize(("process", "method", "day"), DAY)
def test_running_totals_have_their_own_call(process, method, day):
    test, vouched, totals = process(), process(), process()
    for n in (1000, 2000):
        getattr(test, method)(*day(n, 0.3, 0.28))
    before = test.state
    with pytest.raises(soric.InputError, match="update_totals"):
        getattr(test, method)(*day(3000, 0.3, 0.28))
    assert test.state == before
    for n in (1000, 2000, 3000):
        getattr(vouched, method)(*day(n, 0.3, 0.28), cumulative=False)
        totals.update_totals(*day(n, 0.3, 0.28))
    once = getattr(process(), method)(*day(3000, 0.3, 0.28))
    assert (vouched.n, totals.n, totals.evalue) == (2 * once.n, once.n, once.evalue)
    assert totals.guarantee.kind == "asymptotic"
    with pytest.raises(soric.InputError, match="cannot fall"):
        totals.update_totals(*day(2000, 0.3, 0.28))


def test_slow_totals_and_a_fixed_audience_show_by_the_fifth_day():
    slow = [(n // 10, n, n // 10, n) for n in range(10_000, 12_500, 500)]
    fixed = [(1050 + 5 * day, 10_000, 1000 + 5 * day, 10_000) for day in range(5)]
    for days in (slow, fixed):
        with pytest.raises(soric.InputError, match="running totals"):
            TwoProportions().follow_counts(*np.transpose(days))
        with pytest.raises(soric.InputError, match="running totals"):
            monitor_counts(["a"] * 5, *np.transpose(days))


def test_totals_keep_their_peak_and_decline_a_ramp():
    test = TwoProportions().update_totals(200, 1000, 100, 1000).update_totals(300, 2000, 290, 2000)
    assert test.rejected and test.evalue < 1 and test.interval[0] > 0 > test.limits[0]
    with pytest.raises(soric.Declined, match="split"):
        test.update_totals(900, 9000, 400, 3000)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("process", [TTest, KNOWN, BoundedMean, TwoProportions])
def test_an_interval_leaves_out_the_null_just_when_it_is_rejected(process, alternative):
    rng, seen = np.random.default_rng(0), set()
    for sign in (1, -1):
        test = process(alternative=alternative, alpha=0.2)
        for gap in (0, 0.1, 0.15, 0.15, -0.15, -0.15, -0.1):
            test.update(rng.random(150) < 0.5 + sign * gap, rng.random(150) < 0.5)
            lower, upper = test.interval
            assert test.rejected == (not lower <= 0 <= upper)
            seen.add((test.rejected, test.limits[0] <= 0 <= test.limits[1]))
    assert {(True, True), (False, True)} <= seen


def test_monitoring_agrees_with_its_intervals():
    tests = [
        TwoProportions().update_counts(hits, 2000, 200, 2000) for hits in (330, 272, *[200] * 8)
    ]
    found = monitor(tests)
    assert tests[1].limits[0] > 0 == found.lower[1]
    assert found.rejected.tolist() == (found.lower > 0).tolist() == [True] + [False] * 9


def test_labels_are_not_ignored():
    counts = [pd.Series([hits, 40], index=["a", "b"]) for hits in (9, 50, 5, 50)]
    with pytest.raises(soric.InputError, match="different orders"):
        monitor_counts(["a", "b"], *counts[:3], counts[3][::-1])
    with pytest.raises(soric.InputError, match="different orders"):
        monitor({"a": TTest(), "b": TTest()}, weights=counts[0][::-1])
    with pytest.raises(soric.InputError, match="different orders"):
        BoundedMean().update_counts([0, 1], counts[0], counts[1][::-1])


def test_a_broken_split_has_no_winner():
    days = [["aa"] * 3, [1500] * 3, [3000, 2990, 3010], [1400] * 3, [3300, 3310, 3290]]
    found = monitor_counts(*days)
    assert found.mismatch[0] and not found.rejected[0] and np.isnan(found.lower[0])
    assert monitor_counts(*days, split=0.476).rejected[0]


@pytest.mark.parametrize("arms", [1, 2])
@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_the_robust_t_is_the_shrunken_statistic_and_never_above_the_exact_one(arms, alternative):
    x, y = np.random.default_rng(0).exponential([[2], [0.5]], (2, 400))
    data, options = (x, y)[:arms], {"null": 2.7, "effect": 0.3, "alternative": alternative}
    found, exact = (TTest(method=each, **options).update(*data) for each in ("robust", "normal"))
    variances = np.array([arm.var(ddof=1) / 400 for arm in data])
    se = np.sqrt(variances.sum())
    cumulants = np.array([stats.moment(arm, 3) for arm in data]) / 400**2 / se**3
    skew = np.array([1, -0.5])[:arms] @ cumulants
    rate = 1.5 * skew + (2 if arms == 2 else -1.5) * variances.max() / se**2 / 400
    t = (2.7 - found.estimate) / se
    moved = {**options, "null": found.estimate + se * np.log1p(rate * t) / rate}
    assert found.evalue == pytest.approx(TTest(method="normal", **moved).update(*data).evalue)
    assert 1 < found.evalue < exact.evalue
    single = TTest(**options)
    for values in zip(*data, strict=True):
        single.update(*values)
    assert (single.evalue, single.pvalue) == pytest.approx((found.evalue, found.pvalue))


def test_a_summary_of_rare_purchases_is_taken_to_be_skewed():
    assert TTest(null=1.66, method="normal").update_summary(100, 0.2, 1.5).rejected
    assert not TTest(null=1.66).update_summary(100, 0.2, 1.5).rejected


def test_a_bounded_plan_asks_for_the_spread():
    with pytest.raises(soric.InputError, match="sd="):
        BoundedMean(bounds=(0, 500)).plan(0.5, samples=2)
    assert BoundedMean(bounds=(0, 500)).plan(0.5, samples=2, sd=15, n_reps=20).n < 10**5


def test_a_product_and_its_inversion():
    x = np.random.default_rng(0).normal(1, 1, 300)

    def factor(values, null):
        return 0.2 * (values - null) - 0.02

    test = Product(factor, null=0.123, grid=np.linspace(-1, 3, 401), scale="log").update(x)
    assert test.log_evalue == pytest.approx(factor(x, 0.123).sum())
    root = x.mean() - 0.1 - np.log(20) / 60
    assert root - 0.01 <= test.interval[0] <= root and test.interval[1] == np.inf
    ruined = Product().update([30, 0, 5])
    assert (ruined.evalue, ruined.pvalue, ruined.interval) == (0, pytest.approx(1 / 30), None)
    rows = Product(grid=[0, 1, 2], null=1).update([[5, 1, 9], [5, 1, 9]])
    assert (rows.estimate, rows.interval) == (1, (0, 2))
    for bad in ([2, -1], [np.inf], [np.nan], [[1, 2]]):
        with pytest.raises(soric.InputError):
            ruined.update(bad)
    assert ruined.n == 3


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_poisson_evalues_have_mean_one_by_enumeration(alternative):
    make = partial(PoissonRate, null=1.5, dispersion=1, alternative=alternative, effect=0.1)
    e = [make().update(k, 1, 12 - k, 3).evalue for k in range(13)]
    assert stats.binom.pmf(range(13), 12, 1.5 / 4.5) @ e == pytest.approx(1)
    e = [make().update(k, 0.2).evalue for k in range(60)]
    assert stats.poisson.pmf(range(60), 0.3) @ e == pytest.approx(1)


@pytest.mark.parametrize("data", [([50, 61], 10), ([50, 20], [10, 3], [30, 70], [9, 20]), (0, 99)])
def test_poisson_limits_invert_the_test(data):
    test = PoissonRate(dispersion=1).update(*data)
    assert test.limits[0] <= test.estimate < test.limits[1]
    for end in filter(None, test.limits):
        assert PoissonRate(null=end, dispersion=1).update(*data).evalue == pytest.approx(20)
