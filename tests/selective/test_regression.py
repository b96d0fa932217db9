import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

from soric import audit, selective
from soric.audit.scenes.selection import autoregressive_design, projection_targets
from soric.core import lasso
from tests.support import CONFIDENCE, floats, reference_cases


def data(seed, n=40, p=8, effect=0.6, rho=0.5):
    rng = np.random.default_rng(seed)
    X = autoregressive_design(rng, n, p, rho)
    X -= X.mean(axis=0)
    mean = effect * (X[:, 0] - X[:, 3])
    return X, mean + rng.standard_normal(n), mean


def inside(region, value):
    return bool(((region[:, 0] <= value) & (value <= region[:, 1])).any())


def check_regions(found, X, y, reselect):
    """Reselecting just inside and outside every edge, and along the line, gives the region."""
    contrasts, original = np.linalg.pinv(X[:, found.indices]), reselect(y)
    for contrast, estimate, region in zip(contrasts, found.estimate, found.regions, strict=True):
        edges = region[np.abs(region) < 1e3]
        for value in [*(edges - 1e-6), *(edges + 1e-6), *np.linspace(-4, 4, 9)]:
            moved = y + (value - estimate) * contrast / (contrast @ contrast)
            assert inside(region, value) == (reselect(moved) == original)


@pytest.mark.parametrize("case", reference_cases("selective", lambda c: "lasso_inf" in c["id"]))
def test_lasso_reference(case):
    given_, expected = case["input"], case["expected"]
    options = {name: given_[name] for name in ("sigma", "alpha", "intercept")}
    penalty = given_["lam"] / len(given_["y"])
    found = selective.lasso(given_["X"], given_["y"], penalty=penalty, condition="signs", **options)
    assert found.indices.tolist() == expected["active"]
    assert found.signs.tolist() == expected["signs"]
    limits = np.column_stack([floats(expected["vlo"]), floats(expected["vup"])])
    np.testing.assert_allclose(np.vstack(found.regions), limits, rtol=1e-6)
    np.testing.assert_allclose(found.pvalue, expected["pvalue_two_sided"], rtol=1e-6)
    np.testing.assert_allclose(np.c_[found.lower, found.upper], expected["ci"], rtol=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([(30, 6, 0.08), (15, 25, 0.25)]))
def test_model_region_is_where_the_lasso_keeps_the_model(seed, sizes):
    n, p, penalty = sizes
    X, y, _ = data(seed, n, p, rho=0.7)
    gram = X.T @ X / n
    found = selective.lasso(X, y, penalty=penalty, sigma=1)

    def reselect(values):
        return np.flatnonzero(lasso.solve(gram, values @ X / n, penalty, tol=1e-12)).tolist()

    check_regions(found, X, y, reselect)


@pytest.mark.parametrize("condition", ["model", "order", "signs"])
@pytest.mark.parametrize("seed", range(3))
def test_stepwise_region_is_where_the_steps_repeat(seed, condition):
    X, y, _ = data(seed, 20, 5)

    def reselect(values):
        order, signs = [], []
        for _ in range(3):
            fits = {j: np.linalg.lstsq(X[:, [*order, j]], values) for j in {*range(5)} - {*order}}
            order.append(min(fits, key=lambda j: fits[j][1][0]))
            signs.append(fits[order[-1]][0][-1] > 0)
        return sorted(order) if condition == "model" else order, signs * (condition == "signs")

    found = selective.forward_stepwise(X, y, n_steps=3, sigma=1, condition=condition)
    chosen = found.indices.tolist()
    assert (sorted(chosen) if condition == "model" else chosen) == reselect(y)[0]
    check_regions(found, X, y, reselect)


def test_forgetting_the_order_of_entry_finds_more_and_still_covers():
    scene = audit.scenarios["ordinary_selection"].using(signals=4, effect=0.5)
    model, order = (
        audit.simulate("selective.forward_stepwise", scene, n_reps=40, rng=0, condition=condition)
        for condition in ("model", "order")
    )
    assert model.error < 0.09 and model.power > order.power + 0.1  # Errors of 0.02 and 0.04.


@pytest.mark.parametrize("seed", range(4))
def test_a_column_in_other_units_changes_no_stepwise_interval(seed):
    X, y, _ = data(seed, 60, 6)
    plain, doubled = (
        selective.forward_stepwise(each, y, n_steps=4, sigma=1, condition="model")
        for each in (X, np.c_[X, 1.8 * X[:, 0] + 32])
    )
    rows = np.argsort(doubled.indices % 6)  # The copy may enter in place of column 0.
    np.testing.assert_allclose(doubled.pvalue[rows], plain.pvalue, rtol=1e-6)


def test_a_large_model_is_conditioned_on_its_order():
    X, y, _ = data(0, 60, 25)
    found = selective.forward_stepwise(X, y, n_steps=22, condition="model")
    assert found.options["condition"] == "order"


@pytest.mark.strict
def test_the_first_row_keeps_its_level():
    def error(condition, reorder=False):
        def select(X, y, seed):
            found = selective.forward_stepwise(X, y, n_steps=5, sigma=1, condition=condition)
            assert condition == "order" or np.all(np.diff(found.indices) > 0)
            if reorder:
                first = selective.forward_stepwise(X, y, n_steps=1, sigma=1).indices
                return replace(found, pvalue=found.pvalue[found.indices == first])
            return found

        return np.mean(np.array(null_pvalues(select, 200, n=60, p=20)) < 0.05)

    # The standard error is 0.015.
    assert max(error("order"), error("model")) < 0.085 < error("model", reorder=True)


def test_the_model_alone_gives_shorter_intervals():
    def length(condition):
        fits = [
            selective.lasso(*data(seed)[:2], penalty=0.1, sigma=1, condition=condition)
            for seed in range(12)
        ]
        return np.mean(np.concatenate([np.log(each.upper - each.lower) for each in fits]))

    assert length("model") < length("signs") - 0.2


def null_pvalues(select, n_reps, **sizes):
    fits = [select(*data(seed, effect=0, **sizes)[:2], seed) for seed in range(n_reps)]
    assert all(np.isfinite([each.lower, each.upper]).all() for each in fits)
    return [each.pvalue[0] for each in fits if len(each.pvalue)]


SELECTIONS = {
    "model": lambda X, y, seed: selective.lasso(X, y, penalty=0.25, sigma=1),
    "signs": lambda X, y, seed: selective.lasso(X, y, penalty=0.25, sigma=1, condition="signs"),
    "estimated": lambda X, y, seed: selective.lasso(X, y, penalty=0.25),
    "stepwise": lambda X, y, seed: selective.forward_stepwise(X, y, n_steps=2),
    "carved": lambda X, y, seed: selective.lasso(X, y, sigma=1, rng=seed),
}


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.parametrize("n_reps", [50, pytest.param(2000, marks=pytest.mark.long)])
def test_null_pivots_are_uniform(name, n_reps):
    pvalues = null_pvalues(SELECTIONS[name], n_reps, n=16)
    assert stats.kstest(pvalues, "uniform").pvalue > 1e-3


def test_ignoring_the_selection_is_not_uniform():
    fits = [SELECTIONS["model"](*data(seed, 16, effect=0)[:2], seed) for seed in range(50)]
    naive = [2 * stats.norm.sf(abs(f.estimate[0] / f.se[0])) for f in fits if len(f.se)]
    assert stats.kstest(naive, "uniform").pvalue < 1e-3


@pytest.mark.long
@pytest.mark.parametrize("condition", ["model", "signs"])
def test_a_thousand_wide_fits_are_finite_and_cover(condition):
    X, _, mean = data(0, 200, 500, effect=1)
    covered = []
    for seed in range(1000):
        y = mean + np.random.default_rng(seed + 1).standard_normal(200)
        found = selective.lasso(X, y, penalty=0.19, sigma=1, condition=condition)
        assert np.isfinite([found.lower, found.upper, found.log_pvalue]).all()
        targets = projection_targets(found, X, mean)
        covered += list((found.lower <= targets) & (targets <= found.upper))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.long
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ({"n": 15, "p": 30}, {"penalty": 0.4}),
        ({"n": 60, "p": 300}, {"penalty": 0.3}),
        ({"n": 16}, {"penalty": 0.3, "holdout": "fission"}),
        ({"n": 16}, {"penalty": 0.3, "holdout": "carve"}),
    ],
)
def test_a_roughly_estimated_sigma_holds_the_level(sizes, options):
    scene = audit.scenarios["selected_model"].using(signals=0, **sizes)
    found = audit.simulate(
        "selective.lasso", scene, n_reps=2500, confidence=CONFIDENCE, rng=0, **options
    )
    assert found.holds, found


@pytest.mark.parametrize("holdout", [None, "fission", "carve"])
def test_an_estimated_sigma_is_not_taken_as_known(holdout):
    X, y, _ = data(0, 30, 40, effect=5)
    options = {"penalty": 2.0, "holdout": holdout, "rng": 0}
    estimated = selective.lasso(X, y, **options)
    known = selective.lasso(X, y, sigma=estimated.sigma, **options)
    assert (estimated.upper - estimated.lower > 1.02 * (known.upper - known.lower)).all()
    assert estimated.at_level(0.05) == "2 of 2 differ from zero"


def test_tiny_pvalues_keep_their_logarithm():
    X = np.eye(4)[:, :1]
    found = selective.lasso(X, [50, 0, 1, 0], penalty=0.5, sigma=1, intercept=False)
    assert found.log_pvalue == pytest.approx(stats.norm.logsf(50) - stats.norm.logsf(2))


def test_units_do_not_matter():
    X, y, _ = data(1)
    plain = selective.lasso(X, y, penalty=0.1)
    scaled = selective.lasso(X * 1e5 + 1e7, y * 1e-6 + 1, penalty=0.01)
    np.testing.assert_allclose(scaled.lower * 1e11, plain.lower, rtol=1e-5)


@pytest.mark.parametrize(
    "model", [LassoCV(cv=2, alphas=[0.05, 0.2]), GridSearchCV(Lasso(), {"alpha": [0.1]}, cv=2)]
)
def test_a_cross_validated_model_is_refitted_on_part_of_the_data(model):
    X, y, _ = data(2, 60, effect=2)
    found = selective.lasso(X, y, penalty=model.fit(X, y), rng=0)
    assert found.options["holdout"] == "split"
    changed = y.copy()
    changed[found.held_out] = np.random.default_rng(0).normal(size=30)
    assert selective.lasso(X, changed, penalty=model, rng=0).indices.tolist() == list(found.indices)
    columns = np.c_[X[:, found.indices], np.ones(60)][found.held_out]
    np.testing.assert_allclose(found.estimate, np.linalg.lstsq(columns, y[found.held_out])[0][:-1])
    assert selective.lasso(X, y, penalty=model, sigma=1, rng=0).options["holdout"] == "fission"


def test_carving_is_never_longer_than_fission():
    for seed in range(5):
        X, y, _ = data(seed)
        options = {"penalty": 0.15, "sigma": 1, "fraction": 0.75, "rng": seed}
        carved, plain = (selective.lasso(X, y, holdout=h, **options) for h in ("carve", "fission"))
        assert carved.indices.tolist() == plain.indices.tolist()
        assert (carved.upper - carved.lower < plain.upper - plain.lower).all()


def test_a_strong_logistic_effect_gets_the_usual_interval():
    rng = np.random.default_rng(0)
    x = np.repeat([0.0, 1.0], 500)
    y = rng.binomial(1, np.where(x, 0.9, 0.2))
    found = selective.lasso(x[:, None], y, penalty=0.02, family="binomial")
    cells = np.histogram2d(x, y, 2)[0]
    odds, se = (
        np.log(cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0]),
        np.sum(1 / cells) ** 0.5,
    )
    assert [*found.lower, *found.upper] == pytest.approx(stats.norm.interval(0.95, odds, se))
    assert found.guarantee.kind == "asymptotic"


@pytest.mark.parametrize("holdout", [None, "split"])
def test_separated_classes_certify_nothing(holdout):
    X, _, _ = data(0)
    found = selective.lasso(X, X[:, 0] > 0, penalty=0.2, family="binomial", holdout=holdout, rng=0)
    assert (found.pvalue > 0.5).all()
    assert (found.upper - found.lower > 100).all()


@pytest.mark.parametrize("holdout", [None, "carve", "fission", "split"])
def test_an_empty_model(holdout):
    X, y, _ = data(0)
    found = selective.lasso(pd.DataFrame(X), y, penalty=50, holdout=holdout)
    assert len(found.to_frame()) == 0
    assert "Nothing was selected" in repr(found)
    json.dumps(found.to_dict(), allow_nan=False)
    found.plot()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 0}, "positive"),
        ({"penalty": "aic"}, "'cv' or an estimator"),
        ({"penalty": KNeighborsRegressor()}, "coef_"),
        ({"penalty": Lasso(), "holdout": "carve"}, "cannot be carved"),
        ({"family": "binomial"}, "0 or 1"),
        ({"family": "poisson"}, "count"),
        ({"fraction": 0.99}, "between"),
        ({"penalty": 0.1, "fraction": 0.5}, "holdout"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        selective.lasso(*data(0)[:2], **options)


def test_polyhedral_threshold_split():
    w, v = np.array([-1.0, -0.4, 0.8]), np.array([0.5, 0.5, -1])
    found = selective.polyhedral(w, np.diag([1, 1, -1]), np.zeros(3), v, sigma=1)
    assert found.regions[0] == pytest.approx(np.array([[-math.inf, -0.3]]))
    tail = stats.norm.cdf(-1.5, scale=1.5**0.5) / stats.norm.cdf(-0.3, scale=1.5**0.5)
    assert found.pvalue == pytest.approx([2 * tail])
    with pytest.raises(ValueError, match="not in the selection event"):
        selective.polyhedral(-w, np.diag([1, 1, -1]), np.zeros(3), v, sigma=1)


def test_polyhedral_with_a_covariance_equals_the_whitened_problem():
    root, y = np.array([[2.0, 0], [1, 1]]), np.array([3.0, 1.0])
    A, contrast = np.array([[-1.0, 1]]), np.array([1.0, 0])
    direct = selective.polyhedral(y, A, [0], contrast, covariance=root @ root.T)
    white = selective.polyhedral(np.linalg.solve(root, y), A @ root, [0], contrast @ root, sigma=1)
    assert [*direct.lower, *direct.upper] == pytest.approx([*white.lower, *white.upper])


def test_a_tie_certifies_nothing():
    found = selective.polyhedral([2, 2], [[-1, 1]], [0], [1, 0], sigma=1)
    assert (found.lower[0], found.upper[0], found.pvalue[0]) == (-math.inf, math.inf, 1)


@pytest.mark.parametrize("case", reference_cases("selective", lambda c: "posi" in c["id"]))
def test_posi_reference(case):
    given_, expected = case["input"], case["expected"]
    options = {"df": float(given_["df"]), "max_size": given_["max_size"], "rng": 0}
    for i, alpha in enumerate(given_["alpha"]):
        for method, key in (("auto", "K"), ("scheffe", "K_scheffe")):
            found = selective.posi_constant(given_["X"], alpha=alpha, method=method, **options)
            assert found == pytest.approx(expected[key][i], rel=case["rtol"])


def test_posi_constant_against_direct_simulation():
    X = data(0, 12, 5, rho=0.8)[0]
    models = [list(m) for k in range(1, 6) for m in itertools.combinations(range(5), k)]
    contrasts = np.vstack([np.linalg.pinv(X[:, model]) for model in models])
    contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
    maxima = np.abs(np.random.default_rng(0).normal(size=(40_000, 12)) @ contrasts.T).max(axis=1)
    assert selective.posi_constant(X, rng=0) == pytest.approx(np.quantile(maxima, 0.95), abs=0.03)
    sidak = stats.norm.isf((1 - 0.95 ** (1 / 6)) / 2)
    assert selective.posi_constant(np.eye(6), rng=0) == pytest.approx(sidak, abs=0.01)


def test_posi_beyond_the_limit():
    X, y, _ = data(0, 60, 30)
    found = selective.posi(pd.DataFrame(X).add_prefix("x"), y, ["x3", "x0"])
    assert found.constant == pytest.approx((30 * stats.f.isf(0.05, 30, 29)) ** 0.5)
    assert list(found.labels) == ["x3", "x0"]
    assert selective.posi(X, y, [3, 0], max_size=2, n_draws=500).constant < 4.5
    with pytest.raises(ValueError, match="too many"):
        selective.posi_constant(X, method="simulate")
    with pytest.raises(ValueError, match="max_size"):
        selective.posi(X, y, [0, 1], max_size=1)
