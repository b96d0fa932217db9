"""Conditioning on cross-validation, AIC and BIC, and uneven noise."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import GroupKFold, KFold

import soric
from soric import audit, selective
from tests.selective.test_regression import check_regions, data, inside
from tests.support import CONFIDENCE

EXACT = {"tol": 1e-12, "max_iter": 10**6}


@pytest.mark.parametrize(
    ("n", "p", "settings"),
    [
        (30, 5, {"alphas": 8, "eps": 0.02, "cv": 3}),
        (30, 5, {"alphas": [0.05, 0.4, 0.15], "cv": KFold(2, shuffle=True, random_state=0)}),
        (18, 25, {"alphas": 5, "eps": 0.15, "cv": 3, "fit_intercept": False}),
        pytest.param(60, 12, {}, marks=pytest.mark.long),
        pytest.param(30, 40, {"alphas": 15, "eps": 0.02}, marks=pytest.mark.long),
    ],
)
def test_the_region_is_where_scikit_learn_keeps_the_model(n, p, settings):
    X, y, _ = data(1, n, p, effect=1)
    model = LassoCV(**settings, **EXACT).fit(X, y)
    found = selective.lasso(X, y, penalty=model, holdout="none", intercept=model.fit_intercept)
    assert found.penalty == pytest.approx(model.alpha_)
    assert found.indices.tolist() == np.flatnonzero(model.coef_).tolist() != []
    contrasts = np.linalg.pinv(X[:, found.indices])
    for contrast, estimate, region in zip(
        contrasts[:2], found.estimate, found.regions, strict=False
    ):
        edges = region.ravel()[np.argsort(np.abs(region.ravel() - estimate))[:5]]
        edges = edges[np.isfinite(edges)]
        for value in [*(edges - 1e-5), *(edges + 1e-5), -3, 0, 3]:
            moved = y + (value - estimate) * contrast / (contrast @ contrast)
            kept = np.flatnonzero(np.abs(model.fit(X, moved).coef_) > 1e-12).tolist()
            assert inside(region, value) == (kept == found.indices.tolist())


def test_cv_means_the_default_lassocv_in_any_units():
    X, y, _ = data(3, 31, 4)
    found = selective.lasso(X, y, holdout="none")
    assert found.penalty == pytest.approx(LassoCV(**EXACT).fit(X, y).alpha_)
    moved = selective.lasso(X * 1e6 + 1e7, y * 1e-3 + 5, penalty=LassoCV(), holdout="none")
    np.testing.assert_allclose(moved.lower * 1e9, found.lower, rtol=1e-4)


def test_an_indicator_that_a_fold_lacks_and_a_constant_column():
    X, y, _ = data(0, 30, 4, effect=2)
    X = np.c_[X, np.arange(30) < 2, np.ones(30)]
    found = selective.lasso(X, y, holdout="none")
    assert found.indices.tolist() == np.flatnonzero(LassoCV(**EXACT).fit(X, y).coef_).tolist()
    assert np.isfinite(found.lower).all()


def test_a_model_fitted_to_other_data_is_noted():
    X, y, _ = data(0, effect=2)
    model = LassoCV(alphas=[0.5]).fit(X[:, ::-1], y)
    found = selective.lasso(X, y, penalty=model, holdout="none")
    assert "other_model" in [note.key for note in found.notes]


@pytest.mark.long
def test_null_pivots_after_cross_validation_are_uniform():
    model, exact, naive = LassoCV(alphas=10, eps=0.02, cv=3), [], []
    for seed in range(3000):
        X, y, _ = data(seed, 30, 8, effect=0)
        found = selective.lasso(X, y, penalty=model, holdout="none", sigma=1)
        exact += list(found.pvalue[:1])
        naive += list(
            selective.lasso(X, y, penalty=found.penalty, sigma=1).pvalue[:1]
            if len(found.se)
            else []
        )
    assert stats.kstest(exact, "uniform").pvalue > 1e-3 > stats.kstest(naive, "uniform").pvalue


@pytest.mark.long
def test_cross_validation_on_few_rows_allows_for_the_error_in_sigma():
    def run(n_reps, **case):
        scene = audit.scenarios["ordinary_selection"].using(n=15, p=4, **case)
        options = {"penalty": LassoCV(alphas=14, eps=0.01), "holdout": "none"}
        return audit.simulate("selective.lasso", scene, n_reps=n_reps, rng=1, **options)

    assert run(2500, signals=0).error < 0.062  # An error of 0.006. Unpadded, it is 0.07.
    assert run(100, effect=1.5).power > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": Lasso()}, "LassoCV"),
        ({"penalty": LassoCV(fit_intercept=False)}, "fit_intercept"),
        ({"penalty": LassoCV(alphas=[1, 0])}, "positive"),
        ({"condition": "signs"}, "condition='model'"),
        ({"holdout": "carve", "robust": True}, "one level"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(soric.InputError, match=message):
        selective.lasso(*data(0)[:2], **{"holdout": "none", **options})


def test_a_penalty_that_lassocv_chose_on_these_data_is_declined():
    X, y, _ = data(3, 40, 8)
    chosen = LassoCV(cv=3).fit(X + 5, 100 * y).alpha_
    with pytest.raises(soric.Declined, match="estimator itself"):
        selective.lasso(X + 5, 100 * y, penalty=chosen)
    assert selective.lasso(X[1:] + 5, 100 * y[1:], penalty=chosen).penalty == pytest.approx(chosen)


def test_work_that_could_not_finish_is_refused():
    with pytest.raises(soric.InputError, match="too large"):
        selective.lasso(*data(0, 20, 20_000)[:2], holdout="none", sigma=1)


@pytest.mark.parametrize(("stop", "price"), [("aic", 2), ("bic", np.log(25))])
@pytest.mark.parametrize("seed", range(3))
def test_the_region_is_where_the_criterion_stops_alike(stop, price, seed):
    X, y, _ = data(seed, 25, 5, effect=1)

    def reselect(values):
        def criterion(columns):
            design = np.c_[np.ones(25), X[:, columns]]
            return 25 * np.log(np.linalg.lstsq(design, values)[1][0]) + price * len(columns)

        order = []
        while True:
            best = min([order, *([*order, j] for j in range(5) if j not in order)], key=criterion)
            if best == order:
                return order
            order = best

    found = selective.forward_stepwise(X, y, stop=stop, condition="order")
    assert found.indices.tolist() == reselect(y) != []
    check_regions(found, X, y, reselect)
    found = selective.forward_stepwise(X, y, stop=stop, condition="model")
    check_regions(found, X, y, lambda values: sorted(reselect(values)))
    assert len(selective.forward_stepwise(X, y, stop=stop, n_steps=1).indices) == 1


def test_bic_may_select_nothing():
    rng = np.random.default_rng(0)
    found = selective.forward_stepwise(rng.normal(size=(200, 2)), rng.normal(size=200))
    assert (found.options["stop"], len(found.to_frame())) == ("bic", 0)


@pytest.mark.parametrize("options", [{"penalty": 0.15}, {"penalty": 0.15, "holdout": "split"}])
def test_widening_keeps_the_exact_interval_inside_and_the_audit_needs_it(options):
    scene = audit.scenarios["ordinary_selection"].using(columns="log-normal", spread="mean")
    X, y = scene.sample(np.random.default_rng(0)).args
    wide, exact = (selective.lasso(X, y, robust=r, rng=0, **options) for r in (None, False))
    assert (wide.lower <= exact.lower).all() and (exact.upper <= wide.upper).all()
    assert ((wide.pvalue <= 0.05) == (wide.lower * wide.upper > 0)).all()
    settings = {"n_reps": 50, "confidence": CONFIDENCE, "rng": 0, "robust": False, **options}
    assert not audit.simulate("selective.lasso", scene.using(watched=2), **settings).holds


def test_an_indicator_missing_from_the_held_out_rows_spoils_only_its_own_interval():
    X, y, _ = data(0, effect=3)
    held = selective.lasso(X, y, penalty=0.1, holdout="split", rng=0).held_out
    rare = np.isin(np.arange(40), np.setdiff1d(np.arange(40), held)[:4])
    found = selective.lasso(np.c_[X, rare], y + 9 * rare, penalty=0.1, holdout="split", rng=0)
    assert found.indices[np.isinf(found.upper)].tolist() == [8]


def test_folds_given_as_masks_choose_the_same_model():
    X, y, _ = data(1, 30, 5, effect=1)
    thirds = np.arange(30) % 3
    model = LassoCV(alphas=8, cv=[(thirds != k, thirds == k) for k in range(3)], **EXACT).fit(X, y)
    found = selective.lasso(X, y, penalty=model, holdout="none")
    assert found.penalty == pytest.approx(model.alpha_)
    with pytest.raises(soric.InputError, match="lists all the rows"):
        selective.lasso(X, y, penalty=model)


@pytest.mark.parametrize("holdout", ["none", "split"])
def test_folds_that_cannot_be_made_again_are_refused(holdout):
    X, y, _ = data(1, 30, 5, effect=1)
    for model in (LassoCV(alphas=3, cv=KFold(3).split(X)).fit(X, y), LassoCV(cv=GroupKFold(3))):
        with pytest.raises(soric.InputError, match="list"):
            selective.lasso(X, y, penalty=model, holdout=holdout)
