"""Lists as they are reported: cut by p-value, rounded, or as a matrix of pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, stdtr

import soric
from soric.core.reporting import UpperEnd

NULLS = np.random.default_rng(3).random(5000)
PAIRS = np.array([[1, 0.001, 0.2, 0.5], [0, 1, 0.6, 0.004], [0, 0, 1, 0.9], [0, 0, 0, 1]])
PAIRS = PAIRS + np.triu(PAIRS, 1).T


def stopped(lists):
    return np.mean([UpperEnd.of(np.log(p)).is_cut(len(p)) for p in lists])


@pytest.mark.parametrize("method", ["bh", "holm", "storey"])
def test_a_cut_list_needs_its_size(method):
    cut = NULLS[NULLS < 0.05]
    with pytest.raises(soric.Declined, match=f"m={len(cut)} if the list is complete") as caught:
        soric.adjust(cut, method)
    assert caught.value.key == "prefiltered"
    assert soric.adjust(cut, method, m=5000).n_rejected == 0
    assert soric.adjust(cut, method, m=len(cut)).m == len(cut)


def test_other_scales_and_global_tests_decline_too():
    cut = NULLS[NULLS < 0.05]
    with pytest.raises(soric.Declined):
        soric.adjust(-np.log10(cut), scale="neglog10")
    with pytest.raises(soric.Declined):
        soric.global_tests.fisher(cut)


@pytest.mark.parametrize(("cut", "least"), [(0.05, 0.95), (0.001, 0.89), (0.0037, 0.75)])
def test_twenty_rows_of_noise_show_the_cut(cut, least):
    assert stopped(np.random.default_rng(0).random((400, 20)) * cut) > least


@pytest.mark.parametrize("decimals", [3, 15])
def test_a_cut_shows_among_real_effects(decimals):
    rng = np.random.default_rng(0)
    p = 2 * ndtr(-np.abs(rng.standard_normal((50, 5000)) + 3 * (rng.random(5000) < 0.2)))
    assert stopped(row[row < 0.05].round(decimals).clip(1e-300) for row in p) == 1


@pytest.mark.parametrize("size", [10, 20, 100])
@pytest.mark.parametrize("n_lists", [500, pytest.param(10_000, marks=pytest.mark.long)])
def test_whole_lists_of_strong_effects_pass(size, n_lists):
    rng = np.random.default_rng(size)
    z = rng.uniform(2.5, 6, (n_lists, 1)) + rng.standard_normal((n_lists, size))
    t = (z + 2) / np.sqrt(rng.chisquare(8, z.shape) / 8)
    for p in (2 * ndtr(-np.abs(z)), ndtr(-z), 2 * stdtr(8, -np.abs(t))):
        assert stopped(p) < 0.001
        assert stopped(np.ceil(p * 1000) / 1000) < 0.001  # As from 999 permutations.


def test_planned_hypotheses_are_no_cut_list():
    p = np.linspace(0.001, 0.05, 20)
    graph = soric.fwer.Graph(np.full(20, 1 / 20), np.zeros((20, 20)))
    assert graph.test(p).n_rejected == 1


@pytest.mark.parametrize(
    ("given", "scale"),
    [
        (lambda p: p, "p"),
        (lambda p: p.astype(np.float32), "p"),
        (lambda p: np.r_[p, np.nan], "p"),
        (np.log, "log"),
        (lambda p: -np.log10(p), "neglog10"),
    ],
)
def test_zeros_among_rounded_values_are_bounds(given, scale):
    with np.errstate(divide="ignore"):
        p = given(NULLS.round(3))
    before = p.copy()
    found = soric.adjust(p, scale=scale)
    assert found.n_rejected == 0
    assert "Each is read as 0.0005" in found.notes[-1]
    np.testing.assert_array_equal(p, before)


def test_a_zero_among_unrounded_values_stays():
    assert soric.adjust(np.r_[0, NULLS]).adjusted[0] == 0


@pytest.mark.parametrize("diagonal", [0, 1, np.nan])
def test_a_symmetric_matrix_counts_each_pair_once(diagonal):
    matrix = np.where(np.eye(4), diagonal, PAIRS)
    found = soric.adjust(pd.DataFrame(matrix, list("abcd"), list("abcd")))
    assert (found.m, found.labels[found.rejected].tolist()) == (6, ["a vs b", "b vs d"])
    assert soric.adjust(matrix, "holm").labels[0] == "0 vs 1"


def test_whole_lists_with_a_short_tail_mostly_pass():
    """Correlated tests, and permutation tests near their floor, end more steeply than t tests."""
    rng = np.random.default_rng(0)
    z = 3 + 0.95 * rng.standard_normal((200, 1)) + 0.31 * rng.standard_normal((200, 1000))
    assert stopped(2 * ndtr(-np.abs(z))) < 0.02
    assert stopped((1 + rng.poisson(rng.exponential(2, (200, 1000)))) / 1000) < 0.05


def test_a_cut_by_p_value_and_by_fold_change_shows():
    """Of genes with a large fold change, few lie near 0.05, but those run right up to it."""
    rng = np.random.default_rng(0)
    p = np.r_[np.exp(-rng.uniform(6, 25, 800)), np.geomspace(0.003, 0.0495, 140)]
    with pytest.raises(soric.Declined):
        soric.adjust(p)


def test_a_few_added_rows_do_not_hide_a_cut():
    cut = NULLS[NULLS < 0.05]
    for added in ([0.9], [0.3], [0.2, 0.6, 1]):
        with pytest.raises(soric.Declined, match=f"but for {len(added)}, run up to 0.049"):
            soric.adjust(np.r_[added, cut])
    strong = 2 * ndtr(-np.abs(np.random.default_rng(0).normal(4, 1, 200)))
    assert not soric.adjust(np.r_[strong, 0.9]).notes


@pytest.mark.parametrize("decimals", [2, 4, 15])
def test_the_upper_end_of_a_long_list_is_exact(decimals):
    p = np.random.default_rng(0).uniform(0.01, 0.4, 40_000).round(decimals)
    values, counts = np.unique(p, return_counts=True)
    end = UpperEnd.of(np.r_[np.nan, p], log=False)
    np.testing.assert_allclose(np.exp(np.r_[end.least, end.logs]), np.r_[values[0], values[-256:]])
    np.testing.assert_array_equal(end.counts, counts[-256:])


def test_short_lists_of_correlated_tests_mostly_pass():
    rng = np.random.default_rng(0)
    z = 3.5 + 0.95 * rng.standard_normal((500, 1)) + 0.31 * rng.standard_normal((500, 20))
    assert stopped(2 * ndtr(-np.abs(z))) < 0.04
