import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from sklearn.datasets import load_breast_cancer, load_iris

from soric import Declined, audit, debiased, features, knockoffs, selective
from soric.core.design import standardise
from soric.core.noise_spectrum import Spectrum
from soric.core.serial_noise import SerialNoise, filtered, serial_noise
from soric.debiased.series import Series


def series(rho, shape, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).standard_normal(shape), axis=0)


def draw(seed, **options):
    sample = audit.scenarios["serial_features"].using(**options).sample(np.random.default_rng(seed))
    return *sample.args, sample.truth


def test_inflation_by_definition():
    rows = series(0.7, (200, 4))
    found, weights = SerialNoise.of(rows[:, 0], rows[:, :0]), rows[:, 1:]
    window, scores = toeplitz(found.window[:200]), found.scores
    lagged = toeplitz(np.correlate(scores, scores, "full")[199:] / 200)
    margin = 1 + 2.5 * np.sum(found.window**2) / 200
    expected = [
        max(w @ (window * lagged) @ w / (w @ w), margin * u @ window @ u / (u @ u), 1)
        for w, u in zip(weights.T, weights.T * scores, strict=True)
    ]
    flat = found.spectrum._replace(levels=0 * found.spectrum.levels)
    np.testing.assert_allclose(found._replace(spectrum=flat).inflation(weights), expected)


def test_the_spectrum_recovers_what_a_fit_hides():
    n, ratios = 200, []
    covariance = toeplitz(0.8 ** np.arange(n)) / (1 - 0.8**2)
    for seed in range(10):
        rows = standardise(series(0.8, (n, 40), seed))
        noise, weights = series(0.8, n, 100 + seed), np.linalg.pinv(rows).T
        residuals = noise - noise.mean() - rows @ (noise @ weights)
        usual = residuals @ residuals / (n - 41) * (weights**2).sum(axis=0)
        true = np.einsum("ij,ij->j", covariance @ weights, weights)
        found = Spectrum.of(residuals, rows).inflation(standardise(weights))
        ratios.append([np.mean(usual / true), np.mean(usual * found / true)])
    plain, modelled = np.mean(ratios, axis=0)
    assert plain < 0.5 and 0.9 < modelled < 1.3


def test_the_filter_undoes_an_autoregression():
    noise = np.random.default_rng(0).standard_normal(5000)
    values = lfilter([1], [1, -0.5, -0.3], noise)
    weights = SerialNoise.of(values, np.empty((5000, 0))).filter()
    np.testing.assert_allclose(weights, [1, -0.5, -0.3], atol=0.04)
    assert np.corrcoef(filtered(values, weights), noise)[0, 1] > 0.995


def test_sorted_rows_and_independent_columns_are_left_alone():
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((500, 3)), rng.standard_normal(500)
    y = X[:, 0] + noise
    for order in (np.argsort(y), np.argsort(y + rng.standard_normal(500))):
        assert serial_noise(noise[order], X[order], X[order], y[order]) is None
    slow = series(0.8, 500, 1)
    assert serial_noise(slow, X, X, X[:, 0] + slow) is None
    assert "serial_noise" not in [n.key for n in features.select(*load_iris(return_X_y=True)).notes]


@pytest.mark.parametrize(
    "case", [{}, {"rho": 0.95}, {"n": 100, "run": 5}, {"p": 60, "signals": 0}], ids=str
)
def test_intervals_cover_in_a_series_and_the_usual_ones_do_not(case):
    misses = [
        [
            (debiased.lasso(X, y, robust=robust).pvalue[~real] < 0.05).mean()
            for robust in (None, False)
        ]
        for X, y, real in (draw(seed, **case) for seed in range(8 if "p" in case else 50))
    ]
    ours, usual = np.mean(misses, axis=0)
    assert ours < 0.08 < 0.11 < usual  # Errors of about 0.013.


def test_random_walks_are_not_taken_to_explain_each_other():
    walks = (series(1, (60, 5), seed) for seed in range(200))
    missed = [debiased.lasso(each[:, 1:], each[:, 0]).pvalue < 0.05 for each in walks]
    assert np.mean(missed) < 0.075  # An error of 0.01.


def test_a_stream_and_two_classes_allow_for_a_series():
    X, y, _ = draw(0, n=6000, signals=0)
    stream, order = debiased.Streaming().update(X, y).intervals(), np.argsort(series(0, 6000))
    shuffled = debiased.Streaming().update(X[order], y[order]).intervals()
    assert np.mean(stream.se / shuffled.se) == pytest.approx(np.sqrt(1.64 / 0.36), rel=0.15)
    assert [note.key for note in stream.notes] == ["serial_noise"]
    for holdout in ("none", "split"):
        options = {"penalty": 1e-3, "family": "binomial", "holdout": holdout, "rng": 0}
        found, plain = (selective.lasso(X, y > 0, robust=r, **options) for r in (None, False))
        assert 1.6 < np.mean(found.se / plain.se) < 2.4


def test_a_streams_sums_do_not_depend_on_its_batches():
    scores, found = series(0, (1500, 2)), Series(np.ones(1), 1, np.empty((0, 2)))
    for batch in np.split(scores, [3, 250, 257, 1001]):
        found = found.extended(batch)
    assert found.length == 8
    np.testing.assert_allclose(found.sums, np.add.reduceat(scores, np.arange(0, 1500, 8)))


def test_model_x_knockoffs_notice_a_series_but_not_a_sort():
    X, y, _ = draw(0, n=100, p=50)
    with pytest.raises(Declined, match="Neighbouring rows"):
        knockoffs.select(X, y)
    for call in (knockoffs.select, knockoffs.crt):
        assert call(X, y, covariance=np.eye(50), rng=0).guarantee.kind == "none"
    assert knockoffs.crt(X, y).options["statistic"] == "additive"
    for seed in range(3):
        X = series(0, (100, 50), seed) + series(0, (100, 1), seed + 10)
        X = X[np.argsort(X[:, 0])]
        y = 0.3 * X[:, :12].sum(axis=1) + series(0, 100, seed + 20)
        assert knockoffs.select(X, y, rng=0).guarantee.kind == "model-based"


def test_weak_effects_of_serial_columns_are_not_taken_for_serial_noise():
    declined = 0
    for seed in range(20):
        X = 0.6 * series(0.8, (200, 20), seed)
        y = 0.3 * X[:, :12].sum(axis=1) + series(0, 200, 100 + seed)
        try:
            knockoffs.select(X, y, rng=0)
        except Declined:
            declined += 1
    assert declined <= 2  # One in 30 is expected. The sparse fit's residuals would give over half.


def test_a_faint_drift_leaves_two_classes_their_logistic_model():
    rng, drift, found = np.random.default_rng(0), np.linspace(-1, 1, 600), []
    for _ in range(15):
        X = rng.standard_normal((600, 8)) + np.outer(drift, [0.7, 0, 0, 0, 0, 0.7, 0.7, 0])
        y = X[:, :4] @ [0.6, 3, 0.6, 0.6] + drift + rng.logistic(size=600) > 0
        found.append(features.select(X, y).rejected)
    assert np.mean(found, axis=0)[:4].mean() > 0.96 and np.mean(found, axis=0)[4:].mean() < 0.2
    X, y = load_breast_cancer(return_X_y=True)
    assert features.select(X[:, :10], y).p[1] < 1e-4  # Texture; filtered, it is 0.1.


def test_selection_in_a_series():
    X, y, real = draw(0, rho=0.95)
    found = features.select(X, y)
    assert (found.rejected == real).all() and found.notes[0].key == "serial_noise"
    order = np.random.default_rng(0).permutation(300)  # This hides the dependence.
    assert features.select(X[order], y[order]).rejected[~real].sum() >= 2
    with pytest.raises(Declined, match="Neighbouring rows"):
        knockoffs.select(X, y)


@pytest.mark.long
def test_few_runs_need_fewer_degrees_of_freedom(monkeypatch):
    scene = audit.scenarios["serial_features"].using(n=100, run=5, signals=0)
    bound = 0.1 + 0.012  # One standard error of 600 runs.
    assert audit.simulate("features.select", scene, n_reps=600, rng=11).error < bound
    monkeypatch.setattr("soric.core.additive.robust.serial_df", lambda df, _: df)
    assert audit.simulate("features.select", scene, n_reps=600, rng=11).error > bound
