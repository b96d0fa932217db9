"""The signs of an order in scores alone."""

import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import linregress, norm, rankdata, zscore

from soric import Declined, conformal
from soric.conformal import deviances, serial_signs
from soric.conformal.serial import order_of
from soric.conformal.serial_rule import Rows
from soric.conformal.stacks import short_series
from soric.conformal.typed import is_typed


def weight(scores, sides=None, **options):
    with suppress(Declined):
        return order_of(scores, True, sides, **options).weight
    return math.inf


def unit(values):
    return zscore(values) / np.sqrt(len(values))


def test_a_correlations_deviance_is_the_normal_likelihood_ratio():
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    line = linregress(x, y := x + noise)
    left = y - line.intercept - line.slope * x
    gain = norm.logpdf(left, 0, left.std()).sum() - norm.logpdf(y, y.mean(), y.std()).sum()
    assert deviances.of_correlation(line.rvalue, 30) == pytest.approx(2 * gain * 28 / 30)
    assert deviances.of_correlation(-line.rvalue, 30) == 0


def test_the_deviance_of_short_series_is_that_of_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    table = 2 * rng.normal(size=(7, 1)) + rng.normal(size=(7, 5)) + np.arange(5) / 2
    left = table - table.mean(axis=0)
    between = 5 * np.sum(left.mean(axis=1) ** 2)
    within = np.sum(left**2) - between
    levels = 30 * np.log((between + within) / 30) - 6 * np.log(between / 6)
    levels -= 24 * np.log(within / 24)
    growth = np.corrcoef(table.ravel(), np.arange(35) % 5)[0, 1]
    found = short_series(unit(table.ravel()), unit(table.ravel()))
    assert found == pytest.approx((levels - 33 * np.log(1 - growth**2), 5))


@given(st.integers(9, 200), st.integers(0, 2**32))
def test_the_evidence_depends_on_ranks_alone(n, seed):
    scores = np.random.default_rng(seed).normal(size=n).cumsum()
    found = [Rows(each).course().evidence for each in (scores, np.exp(scores), rankdata(scores))]
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("n", [9, 12, 24, 100])
def test_exchangeable_scores_are_seldom_widened_and_never_declined(n):
    weights = np.array([weight(each) for each in np.random.default_rng(n).random((800, n))])
    assert np.count_nonzero(weights > 1) <= 14  # 8 are expected, give or take 3.
    assert np.isfinite(weights).all()


def test_a_few_scores_that_stand_out_among_ties_are_no_series(monkeypatch):
    losses = 1.0 * (np.random.default_rng(0).random((400, 200)) < 0.02)
    assert sum(Rows(each).course().evidence.order > 20 for each in losses) <= 6  # 1 in 100.
    monkeypatch.setattr(deviances, "tempered", lambda deviance, *_: deviance)
    assert sum(Rows(each).course().evidence.order > 20 for each in losses) > 16


def test_scores_that_persist_and_grow_are_seen_in_a_few_rows():
    noise = np.random.default_rng(0).normal(size=(300, 16))
    scores = lfilter([1], [1, -0.6], noise) + np.arange(16) / 6
    assert np.mean([weight(each) > 1 for each in scores]) > 0.55  # The standard error is 0.03.


def test_the_level_holds_on_the_scores_of_very_short_series(monkeypatch):
    rng = np.random.default_rng(0)
    errors = np.abs(rng.normal(size=(200, 20, 1)) + rng.normal(size=(200, 20, 6)) / 2)
    errors *= np.arange(2, 8)

    def misses():
        for past, later in ((each[:, :3].ravel(), each[:, 3:]) for each in errors):
            with suppress(Declined):
                yield np.mean(later > conformal.intervals(0 * past, past, [0]).upper[0])

    assert 0.01 < np.mean(list(misses())) < 0.11  # The standard errors are about 0.01.
    monkeypatch.setattr(serial_signs, "short_series", lambda *_: (0.0, 0))
    assert np.mean(list(misses())) > 0.13


@pytest.mark.parametrize("period", [7, 12, 24])
def test_a_spread_that_follows_the_calendar_is_not_declined(period):
    rng, times = np.random.default_rng(0), np.arange(30 * period)
    for phase in range(period):
        cycle = np.sin(2 * np.pi * (times + phase + 0.5) / period)
        errors, predictions = rng.normal(size=len(times)) * 2**cycle, 5 * cycle
        assert weight(np.abs(errors)) < math.inf
        assert weight(np.abs(errors), (predictions + errors, predictions)) < math.inf


def test_a_repeated_list_is_typed():
    assert is_typed(repeated := np.tile([1.0, 3, 2, 5, 8, 7, 9], 10))
    assert not is_typed(repeated + np.random.default_rng(0).random(70))


@pytest.mark.parametrize("n", [12, 20, 100])
def test_a_sine_in_place_of_noise_is_typed(n):
    wave = np.sin(x := np.arange(n))
    assert weight(wave) == weight(np.abs(wave), (x + wave, x)) == 1


def test_a_sine_with_a_little_noise_is_not_typed():
    noise = np.random.default_rng(0).normal(size=100) / 100
    assert not is_typed(np.sin(2 * np.arange(100)) + noise)
