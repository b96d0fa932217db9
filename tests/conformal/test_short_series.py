"""Series and panels of so few rows that their errors show little."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from soric import Declined, conformal
from soric.conformal.serial import order_of
from soric.conformal.typed import is_sorted, is_typed
from soric.core.dates import oldest_first
from soric.llm import factuality


def misses(cases, dates=None):
    """Among the calls that answer: the default's misses, the textbook's, and how many there are."""
    missed = []
    for predictions, y, later in cases:
        with suppress(Declined):
            both = [
                conformal.IntervalCalibration(predictions, y, dates=dates, robust=robust)
                for robust in (True, False)
            ]
            missed.append([np.mean(abs(later) > each.predict_interval([0]).upper) for each in both])
    return *np.mean(missed, axis=0), len(missed)


@pytest.mark.parametrize("n", [9, 15])
def test_the_level_holds_on_a_short_walk_against_a_line(n):
    times = np.arange(2 * n)
    walks = np.random.default_rng(n).normal(size=(200, 2 * n)).cumsum(axis=1)
    found, plain, answered = misses((times[:n], (times + e)[:n], e[n:]) for e in walks)
    assert answered > 170
    assert found < 0.12 < 0.3 < plain  # The standard errors are about 0.02.


def test_a_few_dated_rows_get_an_allowance_whatever_they_show():
    flat, days = np.tile([1.0, 3, 2], 6), np.arange(18).astype("datetime64[D]")
    weights = [order_of(flat[:n], True, dates=days[:n]).weight for n in (9, 12, 15, 18)]
    assert weights == [128, 16, 2, 1]


def test_the_level_holds_where_the_spread_triples():
    times = np.arange(120) / 60
    errors = np.random.default_rng(0).normal(size=(200, 120)) * 3**times
    found, plain, answered = misses((9 * times[:60], (9 * times + e)[:60], e[60:]) for e in errors)
    assert answered > 190
    assert 0.04 < found < 0.115 < 0.4 < plain  # The standard errors are below 0.01.


def growing_animals(rng, count, times):
    """Each animal's weights against its own line, then as many later errors."""
    ages = np.arange(2 * times)
    lines = 100 + 30 * rng.normal(size=(count, 1)) + 5 * ages
    errors = rng.normal(size=(count, 1)) * (2 + ages) ** 1.5 + rng.normal(size=lines.shape)
    return lines[:, :times].ravel(), (lines + errors)[:, :times].ravel(), errors[:, times:]


@pytest.mark.parametrize(("count", "times", "dated"), [(6, 4, False), (4, 4, True), (8, 2, True)])
def test_the_level_holds_on_a_panel_of_very_short_series(count, times, dated):
    rng = np.random.default_rng(0)
    dates = np.tile(np.arange(times), count).astype("datetime64[D]") if dated else None
    found, plain, answered = misses((growing_animals(rng, count, times) for _ in range(100)), dates)
    assert answered > 90
    assert found < 0.13 < 0.3 < plain  # The standard errors are about 0.02.


def test_dates_that_repeat_are_in_order():
    days = np.tile([3, 5, 9], 3).astype("datetime64[D]")
    assert oldest_first(days).tolist() == [0, 3, 6, 1, 4, 7, 2, 5, 8]
    assert oldest_first(days[[0, 2, 1, 4, 3, 5, 8, 6, 7]]) is None


def test_a_rise_in_uneven_steps_from_a_fitted_level_is_a_series():
    y = 5000 + np.random.default_rng(0).exponential(40, 40).cumsum()
    with pytest.raises(Declined, match="grows fast"):
        conformal.intervals(np.full(40, 4987.3), y, [0])
    assert not conformal.intervals(np.zeros(40), y, [0]).notes  # These could be sorted scores.
    assert not conformal.intervals(np.full(40, y.mean()), y, [0]).notes  # A sample about its mean.


def test_kinds_of_row_in_turn_are_no_stack_of_series():
    kinds, noise = np.arange(600) % 2, np.random.default_rng(0).normal(size=(20, 600))
    errors = noise * (1 + 2 * kinds)
    assert np.median([order_of(abs(e), True, (e, 0 * e)).weight for e in errors]) == 1
    groups = np.arange(60) // 20
    means = 5.0 * groups
    found = [order_of(abs(e), True, (means + e, means), groups=groups) for e in noise[:, :60]]
    assert sum(each.weight > 1 for each in found) <= 2


def test_a_smoothed_record_against_a_fitted_level_is_no_formula():
    rates = (2 + 4 * np.exp(-np.arange(32) / 20)).round(3)
    for level in (rates[:16].mean(), rates[15]):
        with pytest.raises(Declined, match="grows fast"):
            conformal.intervals(np.full(16, level), rates[16:], [0])
    assert not conformal.intervals(np.zeros(16), rates[16:], [0]).notes


def test_a_rounded_formula_with_predictions_made_from_it_gets_the_textbook_answer():
    x = np.arange(30.0)
    y = (1000 * 1.05**x).round(2)
    fitted = Ridge().fit(x[:, None], y).predict(x[:, None])
    for predictions in (fitted, np.full(30, y.mean()), 0.9 * y, y + np.linspace(-1, 1, 30)):
        found = conformal.intervals(predictions, y, [0])
        assert found.upper[0] == conformal.quantile(np.abs(y - predictions), alpha=0.1)


def test_predictions_that_follow_the_last_response_show_a_series():
    noise = np.random.default_rng(0).normal(size=12) * np.geomspace(1, 4, 12)
    y, last = noise[1:], noise[:-1]
    assert order_of(abs(y), True, (y, 0 * y)).weight == 1
    assert order_of(abs(y - last / 9), True, (y, last / 9)).weight > 1
    counts = np.array([10.0, 12, 11, 14, 10, 15, 9, 17, 8, 20, 6])
    assert conformal.intervals(counts[:-1], counts[1:], [0]).upper[0] > 14


def test_scores_that_repeat_with_the_quarters_show_a_series():
    rng, times = np.random.default_rng(0), np.arange(60)
    scores = (rng.random((50, 60)) + 2 * (times % 2)) + times / 60
    assert np.mean([order_of(each, True).weight > 1 for each in scores]) > 0.8
    assert sum(order_of(rng.permutation(each), True).weight > 1 for each in scores) <= 2


@pytest.mark.parametrize(
    "errors",
    [
        [0.2, 0.5, 0.7, 1.1, 1.3, 1.8, 2.0, 2.6, 3.1],
        [0.12, 0.35, 0.41, 0.58, 0.77, 0.93, 1.24, 1.51, 1.98, 2.41],
        [0.2, -0.1, 0.1, 0.3, -0.2, 0.4, -0.5, 0.7, -0.9, 1.2],
        np.arange(1, 20) / 7,
        np.linspace(0, 1, 30).round(2),
    ],
)
def test_worked_examples_get_the_textbook_answer(errors):
    for predictions in (np.zeros(len(errors)), np.linspace(0, 20, len(errors))):
        found = conformal.intervals(predictions, predictions + errors, [0])
        assert found.upper[0] == pytest.approx(conformal.quantile(np.abs(errors), alpha=0.1))


@given(st.integers(9, 500), st.floats(1e-6, 1e6), st.integers(0, 2**32))
def test_any_grid_is_typed_and_long_noise_is_neither_typed_nor_sorted(n, scale, seed):
    assert is_typed(np.linspace(0, scale, n))
    noise = scale * np.random.default_rng(seed).normal(size=n + 100)
    assert not is_typed(noise)
    assert not is_sorted(noise)


def test_a_claim_without_a_drift_term_says_that_the_data_must_not_drift():
    y = np.random.default_rng(0).normal(size=40)
    losses = np.abs(y)[:, None] > [1, 2, 9]
    for found in (
        conformal.intervals(0 * y, y, [0]),
        conformal.outliers(y, [0]),
        conformal.select(0 * y, y, [0], above=0),
        conformal.Anytime().predict_interval(conformal.IntervalCalibration(0 * y, y), [0]),
        conformal.CVPlus(Ridge()).fit(losses, y, groups=range(40)).predict_interval([[2, 2, 2]]),
        conformal.risk_control(losses),
        conformal.learn_then_test(losses, target=0.5),
        factuality.calibrate(np.abs(y)[:, None], y[:, None] > 0),
    ):
        assert found.claim().endswith(", if the data do not drift.")
    growing = pd.Series(y * np.arange(10, 50), pd.date_range("2024", periods=40))
    for found in (
        conformal.intervals(0 * y, growing, [0]),
        conformal.intervals(0 * y, y, [0], drift=0.99),
        conformal.intervals(0 * y, y, [0], weights=1 + 0 * y, test_weights=[1]),
        conformal.select(0 * y, y, [0], above=0, weights=1 + 0 * y, test_weights=[1]),
    ):
        assert not found.guarantee.condition
    chosen = conformal.e_intervals(conformal.IntervalCalibration(0 * y, growing), [0], width=9)
    assert str(chosen.guarantee).startswith("E[miss / level] - unknown drift term <= 1")
