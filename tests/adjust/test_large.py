"""The partitioned sort and deferred adjustment give what a plain sort gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import soric
from soric.core import ranking, stepwise
from soric.core.ranking import through_ranks

M = 40_000


@pytest.fixture(autouse=True)
def compiled_route(monkeypatch):
    monkeypatch.setattr(ranking, "repays_compiling", lambda _: True)
    monkeypatch.setattr(ranking, "_FEWEST_DEALT", 1000)


def shapes():
    rng = np.random.default_rng(0)
    p = np.where(rng.random(M) < 0.1, rng.beta(0.05, 5, M), rng.random(M))
    return {
        "usual": p,
        "ties": p.round(2),
        "signed zeros": np.where(p < 0.3, rng.choice([0.0, -0.0], M), p),
        "sorted": np.sort(p),
        "equal": np.full(M, 0.01),
        "zeros alone": np.where(p < 0.5, 0, p),
        "none small": 0.5 + p / 2,
        "tight cluster": np.where(p > 0.1, 0.04 + p * 1e-13, p * 9),
        "missing": np.where(rng.random(M) < 0.05, np.nan, p),
        "boundary": np.where(np.arange(M) % 10 < 7, 0.035, 0.9),
    }


SHAPES = shapes()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["bh", "holm", "hochberg", "holm_sidak", "hommel", "storey"])
def test_fast_path_equals_plain_path(shape, method, monkeypatch):
    with np.errstate(divide="ignore"):
        inputs = {"p": SHAPES[shape], "neglog10": -np.log10(SHAPES[shape])}
    for scale, p in inputs.items():
        monkeypatch.setattr(ranking, "_FEWEST_DEALT", 10 * M)
        plain = soric.adjust(p, method, scale=scale, by=np.zeros(M, dtype=int))
        monkeypatch.setattr(ranking, "_FEWEST_DEALT", 1000)
        for name in ("LARGE", "_DEFER_FROM"):
            monkeypatch.setattr(stepwise, name, 1000)
        fast = soric.adjust(p, method, scale=scale)
        assert_array_equal(fast.rejected, plain.rejected)
        assert_array_equal(fast.adjusted, plain.adjusted)


def test_ranking_handles_every_float():
    values = np.random.default_rng(1).integers(-(2**63), 2**63 - 1, 5000).view(float)
    values = np.append(values[~np.isnan(values)], [np.inf, -np.inf, 0.0, 5e-324])

    def to_ranks(ascending):
        ascending[:] = np.arange(len(ascending))

    assert_array_equal(through_ranks(values, to_ranks), values.argsort().argsort())


def test_a_million_against_scipy():
    from scipy.stats import false_discovery_control

    p = np.random.default_rng(2).beta(0.4, 1, 1_200_000)
    for method in ("bh", "by"):
        expected = false_discovery_control(p, method=method)
        result = soric.adjust(p, method)
        assert_array_equal(result.rejected, expected <= 0.05)
        assert_allclose(result.adjusted, expected, rtol=1e-12)
    p[-1] = 1.5
    with pytest.raises(ValueError, match=r"p\[1199999\]"):
        soric.adjust(p)


@pytest.mark.parametrize("scale", ["p", "log"])
def test_a_large_family_computes_only_what_is_read(scale, monkeypatch):
    p = np.random.default_rng(3).beta(0.3, 1, 6000)
    p = p if scale == "p" else np.log(p)
    expected = soric.adjust(p, scale=scale, by=np.zeros(len(p), int))
    decisions, values = soric.adjust(p, scale=scale), soric.adjust(p, scale=scale)
    p[:] = p[0]  # Neither may depend on the caller's memory.
    with monkeypatch.context() as patch:
        patch.delattr(stepwise, "through_ranks")
        assert_array_equal(decisions.rejected, expected.rejected)
    monkeypatch.delattr(stepwise, "decide_values")
    assert_array_equal(values.adjusted, expected.adjusted)
    values.adjusted[:] = 0
    assert_array_equal(values.rejected, expected.rejected)
