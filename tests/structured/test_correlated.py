"""Correlated tests: the defaults hold, and sums of evidence are raised."""

import numpy as np
import pytest
from scipy.special import ndtr

from soric.structured import group_bh, partial_conjunction, replicability, tree_bh

GROUPS, REAL = np.arange(2500) // 5, np.arange(500) < 50


def pvalues(seed, rho):
    noise = np.random.default_rng(seed).standard_normal((500, 6))
    z = rho**0.5 * noise[:, :1] + (1 - rho) ** 0.5 * noise[:, 1:] + 2.5 * REAL[:, None]
    return 2 * ndtr(-np.abs(z))


CALLS = [
    (lambda p, **o: group_bh(p.ravel(), GROUPS, **o).layers[0].selected, "dependence"),
    (lambda p, **o: tree_bh(p.ravel(), [GROUPS], **o).layers[0].selected, "dependence"),
    (lambda p, **o: replicability(p, r=1, **o).rejected, "independent"),
    (lambda p, **o: partial_conjunction(p, r=1, axis=1, alpha=0.003, **o).rejected, "independent"),
]


@pytest.mark.parametrize(("call", "keyword"), CALLS)
def test_a_sum_of_correlated_tests_is_raised(call, keyword):
    vouch = {keyword: "independent" if keyword == "dependence" else True}

    def rates(rho, **options):
        found = np.array([call(pvalues(seed, rho), **options) for seed in range(20)])
        false = found[:, ~REAL].sum(axis=1) / np.maximum(found.sum(axis=1), 1)
        return false.mean(), found[:, REAL].mean()

    # The errors' standard errors are under 0.01.
    assert rates(0.3, combine="fisher", **vouch)[0] > 0.08
    for error, power in (rates(0.3), rates(0.3, combine="fisher"), rates(0, combine="fisher")):
        assert error < 0.07 and power > 0.4
    assert rates(0, combine="fisher", **vouch)[1] > 0.9


def test_a_note_says_how_to_vouch():
    p = pvalues(0, 0)[:5]
    for found in (
        group_bh(p.ravel(), GROUPS[:25], combine="fisher"),
        tree_bh(p.ravel(), [GROUPS[:25]], combine="stouffer"),
        replicability(p, combine="fisher", m=5),
        partial_conjunction(p[:2], combine="fisher", axis=1),
    ):
        assert any(note.key == "correlated" and "independent" in note for note in found.notes)
