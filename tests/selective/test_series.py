from functools import partial

import numpy as np
import pytest
from scipy import signal

from soric import audit, selective
from soric.core.serial_noise import NEIGHBOURS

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
    assert found.guarantee.kind == "asymptotic" and found.guarantee.assumes(NEIGHBOURS)
    assert not plain.guarantee.assumes(NEIGHBOURS)
    order = np.random.default_rng(1).permutation(len(y))
    assert "serial_noise" not in [note.key for note in call(X[order], y[order]).notes]


def test_a_very_persistent_series_gets_wide_intervals():
    X, y = series(100, 0.98)
    found, plain = (selective.posi(X, y, [0, 1, 2], robust=r, rng=0) for r in (None, False))
    assert np.all(found.se > 2 * plain.se)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "options"), [("lasso", {"penalty": 0.1}), ("forward_stepwise", {"n_steps": 2})]
)
def test_four_runs_of_ten_rows(name, options, monkeypatch):
    scene = audit.scenarios["ordinary_selection"].using(n=40, p=5, run=10)
    simulate = partial(audit.simulate, f"selective.{name}", n_reps=600, rng=0, **options)
    assert simulate(scene.using(signals=0)).error < 0.065  # Two standard errors.
    assert simulate(scene.using(effect=2.0), n_reps=200).power > 0.6
    monkeypatch.setattr("soric.core.serial_noise._FEW_ROWS", 0)
    monkeypatch.setattr("soric.core.serial_noise._LEAST_SHARE", 1)
    assert simulate(scene.using(signals=0)).error > 0.075


@pytest.mark.parametrize("call", CALLS[1:])
def test_a_short_series_loses_degrees_of_freedom(call):
    X, y = series(40, 0.8)
    found = call(X, y + 5 * X.sum(axis=1))
    if call.func is selective.posi:
        assert found.constant > 1.15 * call(X, y, robust=False).constant
    else:
        assert np.all(found.upper - found.lower > 2 * 2.4 * found.se)
