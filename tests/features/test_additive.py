from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import linalg, stats
from sklearn.datasets import load_diabetes

from soric import audit
from soric.core.additive import analysis, least_squares, pilot, robust, terms
from soric.core.additive.analysis import Analysis
from soric.core.additive.pilot import forward
from soric.core.additive.products import leading_product
from soric.core.design import standardise
from soric.features import select
from tests.support import CONFIDENCE


def explained(columns, y):
    return np.sum((y @ linalg.orth(columns, 1e-9)) ** 2)


def test_forward_selection_equals_refitting():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 12)) + rng.normal(size=(80, 1))
    data = np.c_[X, X[:, :4] @ [1, -1, 0.7, 0.5] + rng.normal(size=80)]
    wanted, y = [], data[:, -1]
    while True:
        left = [y @ y - explained(X[:, [*wanted, j]], y) for j in range(12)]
        before = y @ y - (explained(X[:, wanted], y) if wanted else 0)
        if (80 - len(wanted) - 1.5) * np.log(before / min(left)) <= 4:
            break
        wanted.append(int(np.argmin(left)))
    assert forward(terms.Gram.of(data.T @ data), 80, 4).tolist() == wanted and len(wanted) >= 4


def test_scores_equal_weighted_refits_without_each_feature():
    rng = np.random.default_rng(0)
    x, site = rng.lognormal(size=400), rng.integers(4, size=400)
    kind = np.where(site == 0, 0, rng.integers(1, 3, 400))  # It shares one level with the site.
    y = 3 * np.log(x) + site + np.sqrt(x) * rng.normal(size=400)
    fit = Analysis.of([x, site, kind], y, "gaussian")
    model, owner, d = fit.model, fit.terms.owner, fit.terms.n_main
    assert fit.curved and fit.pilot.uneven
    roots, given = np.sqrt(model.design.weights)[:, None], model.chosen
    columns = np.c_[fit.terms.matrix, fit.pilot.extras] * roots
    whole, z = np.c_[roots, columns[:, d + given], columns[:, :d]], fit.pilot.response * roots[:, 0]
    for j, df in enumerate((1, 2, 1)):
        own = np.flatnonzero(owner[:d] == j)
        estimable = model._estimable(own)
        main, slopes = estimable.T @ model.basis[own], model.slopes[own].T @ estimable
        coef, scores = model._of_main(main, slopes, given)
        without = np.delete(whole, 1 + len(given) + own, axis=1)
        assert scores @ scores == pytest.approx(explained(whole, z) - explained(without, z))
        directions = model.design.times(model.border, coef)
        np.testing.assert_allclose(directions.T @ directions, np.eye(df), atol=1e-8)
        np.testing.assert_allclose(directions.T @ without, 0, atol=1e-7)


def test_a_linear_model_gives_the_published_t_tests(monkeypatch):
    # lm(y ~ ., diabetes), as in Efron, Hastie, Johnstone and Tibshirani's data.
    published = np.array([-0.168, -3.917, 7.813, 4.958, -1.901, 1.406, 0.475, 1.097, 4.370, 1.025])
    X, y = load_diabetes(return_X_y=True)
    for module in (terms, least_squares):
        monkeypatch.setattr(module, "curves", lambda values: np.empty((len(values), 0)))
    monkeypatch.setattr(robust, "_MARGIN", np.inf)
    fit = Analysis.of(list(X.T), y, "gaussian")
    fit.pilot = replace(
        fit.pilot, weights=np.ones(442), uneven=False, extras=np.empty((442, 0)), response=y
    )
    p = fit.tests(np.zeros(10, bool)).p
    np.testing.assert_allclose(stats.t.isf(p / 2, 431), np.abs(published), atol=1e-3)


def test_batches_and_single_precision_change_nothing(monkeypatch):
    sample = audit.scenarios["mixed_table"].using(n=700).sample(np.random.default_rng(0))
    wanted = select(*sample.args).p
    monkeypatch.setattr(terms, "_SINGLE_FROM", 0)
    monkeypatch.setattr(terms, "_BATCH_ENTRIES", 1)
    monkeypatch.setattr(least_squares, "_BATCH_ENTRIES", 2000)
    np.testing.assert_allclose(select(*sample.args).p, wanted, rtol=1e-2)


def test_the_logarithm_of_a_true_feature_takes_no_credit():
    false = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        logs, y = rng.normal(size=(2, 500))
        X = np.c_[np.exp(logs), logs + 0.15 * rng.normal(size=500), rng.normal(size=500)]
        false += select(X, y + 0.6 * logs).p[1] < 0.05
    assert false <= 4  # More has a chance of 0.003.


def test_an_outlier_in_a_rare_level_is_no_discovery():
    rng = np.random.default_rng(0)
    y = rng.standard_t(2, 1000)
    flag = np.arange(1000) == np.argsort(y)[-5]
    assert stats.ttest_ind(y[flag], y[~flag]).pvalue < 1e-3
    assert select(np.c_[flag, rng.normal(size=1000)], y).p[0] > 0.004


@pytest.mark.strict
def test_the_simulation_catches_a_fit_without_weights(monkeypatch):
    fit_pilot = analysis.fit_pilot
    monkeypatch.setattr(
        analysis,
        "fit_pilot",
        lambda t, y, f: replace(fit_pilot(t, y, f), weights=np.ones(len(y)), uneven=False),
    )
    monkeypatch.setattr(robust, "_MARGIN", np.inf)
    monkeypatch.setattr(robust, "_NEAR_CENTRE", 0)
    scene = audit.scenarios["sized_features"].using(signals=3, p=30)
    assert not audit.simulate(select, scene, n_reps=20, rng=0, confidence=CONFIDENCE).holds


def test_a_test_has_few_degrees_of_freedom_only_on_a_few_rows():
    spread = linalg.orth(np.random.default_rng(0).normal(size=(9000, 3)))
    for directions in (spread[:, :1], spread):
        assert robust._tail_df(directions, 6) == pytest.approx(3000, rel=0.1)
    # The mean of five errors has a fifth of their excess kurtosis, and t has about 6 / df.
    assert robust._tail_df(np.full((5, 1), 5**-0.5), 6) == pytest.approx(5)


@pytest.mark.long
def test_holm_holds_on_rare_levels(monkeypatch):
    def rates():
        drawn = (audit.scenarios["rare_features"].sample(rng) for _ in range(200))
        found = np.array([select(*d.args, alpha=0.05, correction="holm").rejected for d in drawn])
        return found[:, 1:].any(axis=1).mean(), found[:, 0].mean()

    rng = np.random.default_rng(0)
    error, power = rates()
    assert error < 0.065 and power > 0.75  # The standard error at 0.05 is 0.015.
    monkeypatch.setattr(robust, "_tail_df", lambda *_: np.inf)
    assert rates()[0] > 0.08


def test_rows_of_a_gram_matrix_equal_the_whole():
    rng = np.random.default_rng(0)
    design = terms.Weighted(rng.normal(1, 1, (50, 6)), rng.lognormal(size=50))
    for _ in range(2):  # The second border meets the rows that the first one stored.
        border = design.border(rng.standard_normal((50, 2)))
        whole, lazy = design.gram(border), design.rows_of_gram(border)
        np.testing.assert_allclose([lazy.row(j) for j in range(8)], whole, atol=1e-10)
        np.testing.assert_allclose(lazy.diagonal, whole.diagonal())


def test_normal_scores_are_those_of_mid_ranks():
    values = np.random.default_rng(0).poisson([0.1, 3, 1000], (40, 3)).clip(max=[1, 99, 9999])
    expected = stats.norm.ppf((stats.rankdata(values, axis=0) - 0.5) / 40)
    np.testing.assert_allclose(terms.normal_scores(values[:, 1]), expected[:, 1], atol=1e-12)
    np.testing.assert_allclose(pilot._ranked(values)[:, :3], stats.zscore(expected), atol=1e-12)


def test_straight_effects_find_what_least_squares_finds_and_say_so():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.5, 500)
    X = np.c_[x, np.log(x) + 0.01 * rng.standard_normal(500), rng.standard_normal(500)]
    X[:50, 2] = np.nan
    y = 2 * X[:, 1] + np.isnan(X[:, 2]) + rng.standard_normal(500)
    careful, straight = select(X, y), select(X, y, curves=False)
    assert straight.selected.tolist() == [1, 2] and careful.selected.tolist() == [2]
    assert [each.key for each in straight.guarantee.assumptions][-1] == "straight_effects"


def test_a_total_takes_no_credit_for_a_curve_of_its_parts(monkeypatch):
    scene = audit.scenarios["summed_features"].using(link="tanh", p=3)
    samples = [scene.sample(np.random.default_rng(seed)).args for seed in range(8)]
    assert sum(select(*each).rejected[2] for each in samples) <= 2
    monkeypatch.setattr(least_squares.Model, "_link", lambda _: np.empty((400, 0)))
    assert sum(select(*each).rejected[2] for each in samples) >= 6


@pytest.mark.parametrize("mean", [0.0, 1.0, 3.0])
def test_a_column_near_a_product_does_not_take_its_credit(mean):
    scene = audit.scenarios["multiplied_features"].using(mean=mean, p=4)
    samples = [scene.sample(np.random.default_rng(seed)) for seed in range(10)]
    found = np.array([select(*each.args).rejected for each in samples])
    assert found[:, 2].sum() <= 2  # Without the search for products, it is nearly always selected.
    assert not mean or found[:, :2].all()


def test_the_leading_product_by_definition():
    rng = np.random.default_rng(0)
    X = standardise(rng.lognormal(0, 0.5, (80, 6)) + rng.standard_normal((80, 1)))
    noise, pairs = rng.standard_normal(80), list(combinations(range(6), 2))
    y = X[:, 1] * X[:, 4] + X[:, 0] + noise

    def gain(pair):
        columns = np.c_[np.ones(80), X[:, pair], X[:, pair].prod(axis=1)]
        return np.linalg.lstsq(columns[:, :3], y)[1] / np.linalg.lstsq(columns, y)[1]

    expected = X[:, max(pairs, key=gain)].prod(axis=1, keepdims=True)
    np.testing.assert_allclose(leading_product(X, np.arange(6), y), expected)
    assert not leading_product(X, np.arange(6), X[:, 0] + noise).size


@pytest.mark.long
def test_a_stand_in_for_a_product_is_not_selected_from_few_rows(monkeypatch):
    scene = audit.scenarios["multiplied_features"].using(n=100, p=80)
    found = audit.simulate("features.select", scene, n_reps=100, rng=0)
    assert found.error < 0.14 and found.power > 0.55  # Errors of 0.02 and 0.04.
    monkeypatch.setattr("soric.core.additive.distilled.leading_product", lambda X, *_: X[:, :0])
    assert audit.simulate("features.select", scene, n_reps=10, rng=0).error > 0.6


@pytest.mark.long
def test_a_stand_in_for_a_faint_product_is_not_selected(monkeypatch):
    def found(noise, effect):
        rng, rows = np.random.default_rng(0), []
        for _ in range(50):
            X = rng.lognormal(0, 0.4, (120, 100))
            X[:, 4] = X[:, 0] * X[:, 1] * rng.lognormal(0, noise, 120)
            y = effect * (X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3]) + rng.standard_normal(120)
            rows.append(select(X, y).rejected)
        return np.mean(rows, axis=0)

    shares = found(0.15, 1.5)
    assert shares[4] < 0.07 and shares[2:4].min() > 0.85  # Errors of 0.02 and 0.04.
    assert found(0, 1.5)[4] > 0.3  # The product itself may be selected.
    monkeypatch.setattr("soric.core.additive.distilled._FAINT_FACTOR", np.inf)
    assert found(0.15, 1.5)[4] > 0.1
