"""Correlated tests: the defaults hold, and sums of evidence are declined."""

from functools import partial

import numpy as np
import pytest
from scipy.special import ndtr

from soric import Declined
from soric.structured import group_bh, partial_conjunction, replicability, tree_bh

GROUPS, REAL = np.arange(2500) // 5, np.arange(500) < 50


def pvalues(seed, rho):
    noise = np.random.default_rng(seed).standard_normal((500, 6))
    return ndtr(-(rho**0.5) * noise[:, :1] - (1 - rho) ** 0.5 * noise[:, 1:] - 2.5 * REAL[:, None])


CALLS = [
    (lambda p, **o: group_bh(p.ravel(), GROUPS, **o).layers[0].selected, "dependence"),
    (lambda p, **o: tree_bh(p.ravel(), [GROUPS], **o).layers[0].selected, "dependence"),
    (lambda p, **o: replicability(p, r=1, **o).rejected, "independent"),
    (lambda p, **o: partial_conjunction(p, r=1, axis=1, alpha=0.003, **o).rejected, "independent"),
]


@pytest.mark.parametrize(("call", "keyword"), CALLS)
def test_a_sum_of_correlated_tests_is_declined(call, keyword):
    vouch = {keyword: "independent" if keyword == "dependence" else True}

    def rejected(p, **options):
        try:
            return call(p, **options)
        except Declined:
            return np.zeros(len(p), dtype=bool)

    def rates(rho, **options):
        found = np.array([rejected(pvalues(seed, rho), **options) for seed in range(20)])
        false = found[:, ~REAL].sum(axis=1) / np.maximum(found.sum(axis=1), 1)
        return false.mean(), found[:, REAL].mean()

    with pytest.raises(Declined, match=f"simes.*{keyword}"):
        call(pvalues(0, 0.3), combine="fisher")
    # The errors' standard errors are under 0.01.
    assert rates(0.3, combine="fisher", **vouch)[0] > 0.1
    for error, power in (rates(0.3), rates(0, combine="fisher")):
        assert error < 0.07 and power > 0.5


def test_the_claim_of_a_sum_names_independence_unless_it_was_declared():
    p, groups = pvalues(0, 0)[:5], GROUPS[:25]
    for call, vouch in (
        (partial(group_bh, p.ravel(), groups), {"dependence": "independent"}),
        (partial(tree_bh, p.ravel(), [groups]), {"dependence": "independent"}),
        (partial(replicability, p), {"independent": True}),
        (partial(partial_conjunction, p[0]), {"independent": True}),
    ):
        for combine in ("fisher", "stouffer"):
            assert call(combine=combine).claim().endswith(", if the tests are independent.")
        assert "independent" not in call(combine="fisher", **vouch).claim() + call().claim()
