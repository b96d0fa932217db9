from functools import partial

import numpy as np
import pytest
from scipy import signal

from soric import selective

CALLS = [
    partial(selective.lasso, rng=0),
    partial(selective.lasso, penalty=0.05),
    partial(selective.forward_stepwise, n_steps=3),
    partial(selective.posi, selected=[0, 1, 2], rng=0),
]


def series(n, rho):
    noise = np.random.default_rng(0).standard_normal((n, 4))
    rows = signal.lfilter([(1 - rho**2) ** 0.5], [1, -rho], noise, axis=0)
    return rows[:, :3], rows.sum(axis=1)


@pytest.mark.parametrize("call", CALLS)
def test_errors_grow_by_the_factor_of_two_autoregressions(call):
    X, y = series(4000, 0.7)
    found, plain = call(X, y), call(X, y, robust=False)
    assert found.se / plain.se == pytest.approx(np.sqrt(1.49 / 0.51), rel=0.15)
    assert "serial_noise" in [note.key for note in found.notes]
    order = np.random.default_rng(1).permutation(len(y))
    assert "serial_noise" not in [note.key for note in call(X[order], y[order]).notes]


def test_a_very_persistent_series_gets_wide_intervals():
    X, y = series(100, 0.98)
    found, plain = (selective.posi(X, y, [0, 1, 2], robust=r, rng=0) for r in (None, False))
    assert np.all(found.se > 2 * plain.se)
