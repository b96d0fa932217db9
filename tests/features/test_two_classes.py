import numpy as np
import pytest

from soric.features import select


@pytest.mark.long
def test_weak_effects_on_a_rare_class_are_found_beside_a_strong_one():
    coef, shares, found = np.r_[1.2, 0.4, 0.4, np.zeros(9)], [], []
    for rng in map(np.random.default_rng, range(150)):
        X = (rng.standard_normal((1000, 12)) + 0.7 * rng.standard_normal((1000, 1))) / 1.22
        rejected = select(X, X @ coef - 4 + rng.logistic(size=1000) > 0).rejected
        shares.append(rejected[3:].sum() / max(rejected.sum(), 1))
        found.append(rejected[:3].mean())
    # Errors of 0.013 and 0.02. With a least weight of a tenth of the mean, the power is 0.49.
    assert np.mean(shares) < 0.1 and np.mean(found) > 0.55


@pytest.mark.long
def test_small_p_values_are_right_beside_strong_effects():
    nulls, found = [], []
    for rng in map(np.random.default_rng, range(300)):
        X = rng.standard_normal((300, 30))
        p = select(X, 1.5 * X[:, :3].sum(axis=1) + rng.logistic(size=300) > 0).p
        nulls.append(p[3:])
        found.append(p[:3] < 0.001)
    assert np.mean(np.array(nulls) < 0.001) < 0.002  # An error of 0.0004.
    assert np.mean(found) > 0.95
