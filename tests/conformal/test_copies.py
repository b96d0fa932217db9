import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from soric import Declined, conformal

RNG = np.random.default_rng(0)
X = RNG.standard_normal((460, 3))
Y = X[:, 0] + RNG.standard_normal(460)
OVERSAMPLED = RNG.integers(60, size=180)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(
    "model",
    [
        conformal.CVPlus(KNeighborsRegressor(1)),
        conformal.JackknifePlus(Ridge()),
        conformal.JackknifeAfterBootstrap(Ridge()),
        conformal.FullRegressor(Ridge()),
    ],
)
def test_oversampled_rows_are_declined(model, table):
    model.fit(table(X[OVERSAMPLED]), Y[OVERSAMPLED])
    with pytest.raises(Declined, match="exact copy"):
        model.predict_interval(table(X[60:]))
    assert len(model.fit(table(X[:60]), Y[:60]).predict_interval(table(X[60:])).lower) == 400


def test_an_oversampled_class_is_declined():
    rare = Y > 1.5
    rows = np.r_[:200, np.tile(np.flatnonzero(rare[:200]), 4)]
    model = conformal.CVPlusClassifier(KNeighborsClassifier()).fit(X[rows], rare[rows])
    with pytest.raises(Declined, match="exact copy"):
        model.predict_set(X[200:])


def test_copies_in_one_fold_cover():
    model = conformal.CVPlus(KNeighborsRegressor(1))
    found = model.fit(X[OVERSAMPLED], Y[OVERSAMPLED], groups=OVERSAMPLED).predict_interval(X[60:])
    assert np.mean((found.lower <= Y[60:]) & (Y[60:] <= found.upper)) > 0.8


@pytest.mark.parametrize("step", [0.3, 0.6, 2])
def test_discrete_rows_repeat_innocently(step):
    coarse = np.round(X / step)
    model = conformal.CVPlus(Ridge()).fit(coarse[:200], coarse[:200].prod(axis=1))
    for new in (coarse[200:], np.full((500, 3), 0.5)):
        assert np.isfinite(model.predict_interval(new).width).all()


def test_a_replicated_design_may_be_asked_about_a_grid():
    dose = np.repeat(np.arange(5.0), 40)[:, None]
    model = conformal.CVPlus(Ridge()).fit(dose, np.round(dose[:, 0] + Y[:200]))
    assert np.isfinite(model.predict_interval(np.linspace(0, 4, 100)[:, None]).width).all()
