import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from soric import conformal
from soric.conformal import CVPlus, FullRegressor, JackknifePlus
from soric.conformal.grid import adaptive_cells
from tests.support import reference_cases


def data(seed, n, p):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n + 4, p)) + 1
    return X[:n], X[:n, 0] + rng.standard_normal(n), X[n:]


def solved(X, y, new, ridge, intercept):
    """Minimum-norm least squares or ridge, for one response or a column of each."""
    centre, level = (X.mean(axis=0), y.mean(axis=0)) if intercept else (0, 0)
    rows = np.vstack([X - centre, np.sqrt(ridge) * np.eye(X.shape[1])])
    return (new - centre) @ np.linalg.pinv(rows, rcond=1e-10)[:, : len(X)] @ (y - level) + level


def linear(ridge, intercept):
    return (
        Ridge(ridge, fit_intercept=intercept)
        if ridge
        else LinearRegression(fit_intercept=intercept)
    )


def literal_plus(predict, X, y, new, folds, alpha):
    centres, errors = np.empty((len(y), len(new))), np.empty((len(y), 1))
    for fold in set(folds):
        out = folds == fold
        centres[out] = predict(X[~out], y[~out], new)
        errors[out, 0] = np.abs(y[out] - predict(X[~out], y[~out], X[out]))
    k = conformal.rank(len(y), alpha=alpha)
    return np.sort(centres - errors, axis=0)[-k], np.sort(centres + errors, axis=0)[k - 1]


@pytest.mark.parametrize("case", reference_cases("conformal", lambda c: "_plus" in c["id"]))
@pytest.mark.parametrize("model", [LinearRegression(), make_pipeline(LinearRegression())])
def test_reference(case, model):
    given = case["input"]
    wrapper = CVPlus(model, cv=given["fold"]) if "fold" in given else JackknifePlus(model)
    found = wrapper.fit(given["X"], given["y"]).predict_interval(
        given["X_test"], alpha=given["alpha"]
    )
    assert found.lower == pytest.approx(case["expected"]["lower"], rel=case["rtol"])
    assert found.upper == pytest.approx(case["expected"]["upper"], rel=case["rtol"])


@given(
    st.integers(0, 99),
    st.sampled_from([1, 4, 11, 20]),
    st.sampled_from([0, 0.01, 5]),
    st.booleans(),
    st.sampled_from([3, 5, 12]),
    st.booleans(),
)
def test_closed_forms_equal_refitting(seed, p, ridge, intercept, n_folds, awkward):
    X, y, new = data(seed, 12, p)
    if awkward:  # A repeated column, and one that only the first row uses.
        X = np.column_stack([X, X[:, 0], np.arange(12) == 0])
        new = np.column_stack([new, new[:, 0], np.ones(4)])
    wrapper = CVPlus(linear(ridge, intercept), cv=n_folds, rng=seed).fit(X, y)
    found = wrapper.predict_interval(new, alpha=0.25, robust=False)
    expected = literal_plus(
        lambda *rows: solved(*rows, ridge, intercept), X, y, new, wrapper.folds_, 0.25
    )
    assert np.array([found.lower, found.upper]) == pytest.approx(np.array(expected), rel=1e-6)
    assert found.estimate == pytest.approx(solved(X, y, new, ridge, intercept))


def test_the_search_window_loses_nothing_on_many_rows():
    X, y, _ = data(0, 300, 2)
    new = data(1, 1000, 2)[0]
    found = JackknifePlus(Ridge()).fit(X, y).predict_interval(new)
    expected = literal_plus(lambda *rows: solved(*rows, 1, True), X, y, new, np.arange(300), 0.1)
    np.testing.assert_allclose([found.lower, found.upper], expected, atol=1e-10)


def test_an_unstable_model_equals_the_definition():
    X, y, new = data(0, 20, 1)
    found = JackknifePlus(KNeighborsRegressor(1)).fit(X, y).predict_interval(new)
    expected = literal_plus(
        lambda X, y, new: y[np.abs(new - X.T).argmin(axis=1)], X, y, new, np.arange(20), 0.1
    )
    np.testing.assert_allclose([found.lower, found.upper], expected)


def test_five_points_by_hand():
    X, y = np.arange(5.0)[:, None], np.array([1.0, 1.8, 3.2, 3.9, 5.1])
    found = JackknifePlus(LinearRegression()).fit(X, y).predict_interval([[2.5]], alpha=0.2)
    # Without the middle point the line gives 3.465 there, and errs by 0.25.
    expected = literal_plus(lambda *rows: solved(*rows, 0, True), X, y, [[2.5]], np.arange(5), 0.2)
    assert found.lower[0] == pytest.approx(3.465 - 0.25)
    assert found.upper == pytest.approx(expected[1])


def test_guarantees_state_the_proven_bound():
    X, y, new = data(0, 100, 2)
    assert JackknifePlus(Ridge()).fit(X, y).predict_interval(new).guarantee.level == 0.8
    equal = CVPlus(Ridge(), cv=KFold(10)).fit(X, y).predict_interval(new)
    assert equal.guarantee.level == pytest.approx(0.8 - 0.9 / 11)
    assert "whole fold" in equal.guarantee.assumptions[-1]
    unequal = CVPlus(Ridge(), cv=PredefinedSplit(np.arange(100) % 7)).fit(X, y)
    assert unequal.predict_interval(new).guarantee.level == pytest.approx(0.8 - 12 / 107)
    assert unequal.predict_interval(new, alpha=0.6).guarantee.level == 0


@pytest.mark.parametrize("wrap", [JackknifePlus, CVPlus, FullRegressor])
def test_nine_points_suffice_and_eight_do_not(wrap):
    X, y, _ = data(0, 9, 1)
    enough = wrap(Ridge()).fit(X, y).predict_interval(X[:1], alpha=1 - 0.9)
    assert np.isfinite(enough.width).all()
    short = wrap(Ridge()).fit(X[:8], y[:8]).predict_interval(X[:1])
    assert (short.lower[0], short.upper[0]) == (-np.inf, np.inf)
    assert "at least 9 " in short.notes[0]


@pytest.mark.parametrize("wrap", [JackknifePlus, CVPlus, FullRegressor])
def test_bad_input(wrap):
    X, y, _ = data(0, 20, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        wrap(Ridge()).fit(frame, y).predict_interval(frame[["b", "a"]])
    with pytest.raises(ValueError, match="NaN"):
        wrap(Ridge()).fit(X, y).predict_interval([[np.nan, 0]])
    with pytest.raises(ValueError, match=r"y\[0\] is nan"):
        wrap(Ridge()).fit(X, y * np.nan)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        wrap(FrozenEstimator(Ridge().fit(X, y))).fit(X, y)


@pytest.mark.parametrize(
    "cv", [1, 21, [0] * 20, [0, 1], ShuffleSplit(random_state=0), TimeSeriesSplit()]
)
def test_bad_folds(cv):
    with pytest.raises(ValueError, match="cv"):
        CVPlus(Ridge(), cv=cv).fit(*data(0, 20, 2)[:2])


@given(
    st.integers(0, 999),
    st.sampled_from([1, 3, 8, 20]),
    st.sampled_from([0, 0.1, 5]),
    st.booleans(),
    st.sampled_from([0.1, 0.3]),
)
def test_exact_full_conformal_is_the_hull_of_the_literal_set(seed, p, ridge, intercept, alpha):
    X, y, new = data(seed, 12, p)
    new = new * [[1], [1], [3], [10]]
    found = FullRegressor(linear(ridge, intercept)).fit(X, y).predict_interval(new, alpha=alpha)
    for row, centre, lower, upper in zip(
        new, found.estimate, found.lower, found.upper, strict=True
    ):
        ends = np.clip([lower, upper], -1e7, 1e7)
        inside = centre + (ends - centre) * (1 - 1e-6)
        outside = np.outer(
            [lower - centre, upper - centre], 1 + np.geomspace(1e-5, 1e3, 200)
        ).ravel()
        candidates = np.concatenate([inside, centre + outside[np.isfinite(outside)]])
        rows, responses = (
            np.vstack([X, row]),
            np.vstack([np.tile(y[:, None], len(candidates)), candidates]),
        )
        errors = np.abs(responses - solved(rows, responses, rows, ridge, intercept))
        kept = (errors >= errors[-1] - 1e-12 * (1 + np.abs(candidates))).mean(axis=0) > alpha
        assert kept[:2].all() and not kept[2:].any()


def test_a_fine_grid_approaches_the_exact_interval():
    X, y, new = data(0, 30, 2)
    exact = FullRegressor(Ridge()).fit(X, y).predict_interval(new[:1])
    gridded = FullRegressor(make_pipeline(Ridge()), grid=80).fit(X, y).predict_interval(new[:1])
    assert gridded.lower == pytest.approx(exact.lower, abs=0.05)
    assert gridded.upper == pytest.approx(exact.upper, abs=0.05)
    assert gridded.guarantee.level == 0.9


@settings(max_examples=25)
@given(
    st.lists(st.integers(-20, 20) | st.sampled_from([0.1, 2.5, -300]), min_size=4, max_size=7),
    st.sampled_from([2, 4, 9]),
)
def test_every_candidate_in_a_cell_gives_its_targets(y, count):
    y = np.array(y, dtype=float)
    cells = adaptive_cells(y, count)
    if cells is None:
        assert np.ptp(np.sort(y)[1:-1]) == 0
        return
    targets = np.array([cells.rounding(np.append(y, member)) for member in cells.members])
    for candidate in np.r_[-1e6, -301:-20:9.7, -25:25:1.25, cells.edges[1:-1], 1e6]:
        holding = (cells.edges[:-1] <= candidate) & (candidate <= cells.edges[1:])
        own = cells.rounding(np.append(candidate, y))
        assert (targets[holding] == np.roll(own, -1)).all(axis=1).any()


def test_the_default_grid_covers_the_extreme_responses():
    # Over the range of the other nine alone, a grid leaves out both the least and the greatest.
    X, y, _ = data(0, 10, 1)
    covered = []
    for i in range(10):
        wrapper = FullRegressor(DecisionTreeRegressor(), grid=8)
        found = wrapper.fit(np.delete(X, i, 0), np.delete(y, i)).predict_interval(X[[i]])
        covered.append(found.lower[0] <= y[i] <= found.upper[0])
    assert sum(covered) >= 9 and np.isfinite(found.width).all()


def test_constant_responses_give_no_grid():
    X = np.arange(12.0)[:, None]
    found = FullRegressor(DummyRegressor()).fit(X, np.ones(12)).predict_interval(X[:1])
    assert found.width[0] == np.inf and "grid=" in found.notes[0]


def test_a_coarse_grid_that_misses_the_data_still_covers():
    X, y, _ = data(0, 10, 1)
    covered = []
    for i in range(10):
        wrapper = FullRegressor(DummyRegressor(), grid=[-1, 0.5, 1])
        found = wrapper.fit(np.delete(X, i, 0), np.delete(y, i)).predict_interval(X[[i]], alpha=0.2)
        covered.append(found.lower[0] <= y[i] <= found.upper[0])
    assert sum(covered) == 8
    assert found.guarantee.level == 0.8
