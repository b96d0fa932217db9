"""Ranking without Numba gives what a plain sort gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import soric
from soric.core import ranking, steps, stepwise

RANDOM = np.random.default_rng(0).random(20_000)


@pytest.mark.parametrize("method", ["bh", "by", "holm", "sidak", "hochberg"])
@pytest.mark.parametrize("scale", ["p", "log"])
@pytest.mark.parametrize("p", [RANDOM, 0.6 + RANDOM * 1e-11, RANDOM.round(2).clip(0.01), RANDOM**9])
def test_one_family_equals_a_row_of_many(monkeypatch, method, scale, p):
    p = np.r_[p, 1e-9, 1] if scale == "p" else np.log(np.r_[p, 1e-9, 1])
    expected = soric.adjust([p, p], method, scale=scale, axis=1).adjusted[0]
    np.testing.assert_array_equal(soric.adjust(p, method, scale=scale).adjusted, expected)
    for module in (ranking, steps):
        monkeypatch.setattr(module, "BLOCK", 3000)
    monkeypatch.setattr(steps, "_SCORED_AT_ONCE", 4099)
    monkeypatch.setattr(ranking, "n_threads", lambda: 3)
    np.testing.assert_array_equal(soric.adjust(p, method, scale=scale).adjusted, expected)


@pytest.mark.parametrize("rule", [steps.BY, steps.HOCHBERG, steps.HOLM, steps.HOLM_SIDAK])
@pytest.mark.parametrize("absent", [0, 1, 10**6])
@pytest.mark.parametrize("largest", [1e-7, 1e-3, 0.05, 0.3, 0.7, 1.0])
def test_values_on_a_plateau_need_no_order(rule, absent, largest):
    p = np.r_[RANDOM[:3000] ** 5 * largest, largest, largest]
    m = float(len(p) + absent)
    expected = stepwise.adjust_values(p, rule, m)
    found = stepwise._adjust_plain(p, rule, m, 0.05, 0.05)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("up", [True, False])
@pytest.mark.parametrize("log", [True, False])
def test_bits_give_the_running_extreme(up, log):
    rng = np.random.default_rng(0)
    pool = np.r_[0.0, -0.0, 5e-324, 1e-310, 1, np.inf, rng.exponential(size=9)]
    scores = rng.choice(np.r_[pool, -pool] if log else pool, (300, 5))
    capped, found = np.minimum(scores, 0 if log else np.inf), np.empty(scores.shape)
    expected = [[min(row[i:]) if up else max(row[: i + 1]) for i in range(5)] for row in capped]
    steps._running_extreme(scores, up, log, found)
    np.testing.assert_array_equal(found, expected)


def hommel_by_definition(p, m):
    """The largest Simes p-value of each test with the j largest others; absent tests are 1."""
    padded = np.r_[np.sort(p), np.ones(m - len(p))]
    adjusted = p.copy()
    for size in range(2, m + 1):
        rest = np.min(size * padded[m - size + 1 :] / np.arange(2, size + 1))
        adjusted = np.maximum(adjusted, np.minimum(size * np.minimum(p, padded[m - size]), rest))
    return adjusted


SOME = RANDOM[:4500]


@pytest.mark.parametrize("absent", [0, 3])
@pytest.mark.parametrize(
    "p",
    [
        SOME**3,
        np.r_[SOME[1:] / 1e4, 0.9],
        np.linspace(1e-3, 1, 4500) ** 2,
        np.where(SOME < 0.3, 0, SOME**4),
        np.ceil(SOME**2 * 1e4) / 1e4,
        np.where(SOME < 0.5, np.exp(-1400 * SOME), 0.7),
    ],
)
def test_hommel_on_a_large_family(p, absent):
    m = len(p) + absent
    expected = hommel_by_definition(p, m)
    found = soric.fwer.hommel(np.r_[np.nan, p], m=m).adjusted
    np.testing.assert_allclose(found, np.r_[np.nan, expected], rtol=1e-11)
    with np.errstate(divide="ignore"):
        logs = soric.fwer.hommel(np.log(p), m=m, scale="log").adjusted
    np.testing.assert_allclose(np.exp(logs), expected, rtol=1e-11)


def test_hommel_below_the_range_of_floats():
    logs, expected = np.log(SOME**3), soric.fwer.hommel(SOME**3).adjusted
    shifted = soric.fwer.hommel(logs - 2000, scale="log", m=len(logs)).adjusted
    np.testing.assert_allclose(shifted + 2000, np.log(expected), atol=1e-9)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=12), st.integers(0, 99))
def test_packed_keys_sort_any_floats(pool, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(pool, 1400)
    nudged = rng.random(1400) < 0.5
    with np.errstate(over="ignore"):
        values[nudged] = np.nextafter(values[nudged], rng.choice([-np.inf, np.inf], nudged.sum()))
    ascending, order = ranking.ranked(values[::2])
    np.testing.assert_array_equal(ascending, np.sort(values[::2]))
    np.testing.assert_array_equal(values[::2][order], ascending)
    assert len(set(order.tolist())) == 700
