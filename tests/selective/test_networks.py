"""Each region is checked against the network's own forward pass, and the p-values by simulation."""

import numpy as np
import pytest
from scipy import stats
from sklearn.neural_network import MLPClassifier

import soric
from soric import selective
from soric.audit.laws import noise
from soric.audit.scenes.networks import trained
from soric.selective.noise_laws import _MARGIN, under_fitted_law
from soric.selective.separation import Separation

REPS = [150, pytest.param(1000, marks=pytest.mark.long)]


def check_region(found, x, groups_of):
    gap = Separation.between(x.reshape(len(found.clusters), -1), found.clusters, found.pair)
    edges = found.region[(found.region > 0) & (found.region < gap.distance + 7 * found.scale)]
    grid = np.linspace(1e-3, gap.distance + 7 * found.scale, 60)
    points = np.r_[gap.distance, grid, edges - 1e-6, edges + 1e-6]
    for point in points[points > gap.distance - 10 * found.scale]:
        same = np.array_equal(groups_of(gap.at(point).reshape(x.shape)), found.clusters)
        assert same == ((found.region[:, 0] < point) & (point < found.region[:, 1])).any()


def check_uniform(test, shape, n_reps):
    found = [test(x) for x in np.random.default_rng(0).standard_normal((n_reps, *shape))]
    assert stats.kstest([each.pvalue for each in found], "uniform").pvalue > 1e-3
    return stats.kstest([each.naive_pvalue for each in found], "uniform").pvalue


def largest(scores, count):
    return stats.rankdata(-np.ravel(scores), "ordinal") <= count


def segments(score, window):
    def groups_of(x):
        windows = np.array([x[i : i + window] for i in range(len(x) - window + 1)])
        return np.arange(len(x)) >= score(windows).argmax() + window // 2

    return groups_of


def test_regions_of_an_mlp():
    rng = np.random.default_rng(0)
    x, series, mapper, scorer = (
        *map(rng.standard_normal, (8, 30)),
        trained(8, "bright"),
        trained(8, "step"),
    )
    found = selective.saliency(x, mapper, sigma=1, top=3)
    check_region(found, x, lambda x: largest(mapper.predict([x]), 3))
    found = selective.network_change_points(series, scorer, window=8, sigma=1)
    check_region(found, series, segments(scorer.predict, 8))

    def attribution(x):
        return x * (scorer.predict(x + 1e-8 * np.eye(8)) - scorer.predict([x])) / 1e-8

    found = selective.saliency(x, scorer, sigma=1, top=2)
    check_region(found, x, lambda x: largest(attribution(x), 2))

    seen = rng.standard_normal((100, 8))
    marker = MLPClassifier(8, solver="lbfgs", tol=0.03, random_state=0).fit(seen, seen > 0)
    found = selective.saliency(x, marker, sigma=1, threshold=0.7)
    check_region(found, x, lambda x: marker.predict_proba([x])[0] > 0.7)


@pytest.mark.parametrize("n_reps", REPS)
def test_null_pvalues_of_an_mlp_are_uniform(n_reps):
    mapper, scorer = trained(8, "bright"), trained(8, "step")
    naive = check_uniform(
        lambda x: selective.saliency(x, mapper, sigma=1, top=2, robust=False), [8], n_reps
    )
    assert naive < 1e-6
    check_uniform(
        lambda x: selective.network_change_points(x, scorer, window=8, sigma=1), [14], n_reps
    )


def test_several_changes():
    x = np.random.default_rng(0).standard_normal(60) + np.repeat([0, 8, 0], 20)
    found = selective.network_change_points(x, trained(8, "step"), window=8, n_changes=2, sigma=1)
    assert found.positions.tolist() == [20, 40]
    assert found.rejected.all()
    assert found.plot().axes


@pytest.mark.parametrize(
    ("x", "options", "key"),
    [(8, {}, "threshold"), (8, {"threshold": 99}, "threshold"), (9, {"top": 2}, "network")],
)
def test_bad_calls_are_refused(x, options, key):
    with pytest.raises(soric.InputError) as caught:
        selective.saliency(np.arange(x), trained(8, "bright"), sigma=1, **options)
    assert caught.value.key == key


def sequentials():
    import torch
    from torch import nn

    torch.manual_seed(0)
    pool = nn.MaxPool2d(3, stride=2, padding=1)
    encoder = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.LeakyReLU(), pool)
    mapper = nn.Sequential(encoder, nn.Dropout(), nn.ConvTranspose2d(2, 1, 2, 2), nn.Sigmoid())
    layers = nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 2, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Flatten()
    return mapper, nn.Sequential(*layers, nn.Linear(4, 1))


@pytest.mark.model
def test_regions_of_a_sequential():
    import torch

    def forward(network, batch):
        return network.double().eval()(torch.from_numpy(batch)).detach().numpy()

    (mapper, scorer), rng = sequentials(), np.random.default_rng(0)
    x, series = rng.standard_normal((1, 4, 4)), rng.standard_normal(15)
    found = selective.saliency(x, mapper, sigma=1, top=4)
    assert mapper.training
    check_region(found, x, lambda x: largest(forward(mapper, x[None]), 4))
    found = selective.network_change_points(series, scorer, window=6, sigma=1)
    check_region(found, series, segments(lambda windows: forward(scorer, windows), 6))
    with pytest.raises(soric.InputError, match="Tanh"):
        selective.saliency(x, torch.nn.Sequential(torch.nn.Tanh()), sigma=1, top=4)


@pytest.mark.model
def test_null_pvalues_of_a_sequential_are_uniform():
    mapper, scorer = sequentials()
    check_uniform(
        lambda x: selective.saliency(x, mapper, sigma=1, top=4, robust=False), [1, 4, 4], 200
    )
    check_uniform(lambda x: selective.network_change_points(x, scorer, window=6, sigma=1), [9], 200)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_fitted_law_by_numerical_integration(sign):
    truth = stats.lognorm(1, -np.exp(0.5) / 2.16120, 1 / 2.16120)
    x = truth.ppf((np.arange(30) + 0.5) / 30) + 0.4 * (np.arange(30) >= 26)
    gap = Separation.between(sign * x[:, None], 1 * (np.arange(30) >= 26), (1, 0))
    law, log_pvalue = under_fitted_law(gap, np.array([[gap.distance - 0.6, np.inf]]))
    moves, means = np.arange(-0.58, 12, 0.04), np.linspace(-0.4, 0.4, 80)
    moved = x + np.outer(moves, gap.labels)
    density = truth.pdf(moved[:, None] - means[:, None]).prod(axis=2).sum(axis=1)
    assert law == f"log-normal({sign})"
    tail = density[moves > 0].sum() / density.sum()
    assert np.exp(log_pvalue) == pytest.approx(_MARGIN * tail, rel=0.05)


@pytest.mark.strict
def test_outliers_are_no_region():
    signals, mapper = noise(np.random.default_rng(0), "log-normal", (100, 8)), trained(8, "bright")
    plain, robust = (
        sum(selective.saliency(x, mapper, sigma=1, top=2, robust=r).rejected for x in signals)
        for r in (False, True)
    )
    assert robust <= 8 < plain


@pytest.mark.long
@pytest.mark.parametrize(("law", "n", "top"), [("laplace", 100, 10), ("logistic", 400, 20)])
def test_the_brightest_entries_of_long_tailed_noise_are_no_region(law, n, top):
    rng, labels = np.random.default_rng(0), 1 * (np.arange(n) >= n - top)

    def rate(signals):
        found = []
        for x in np.sort(signals):
            gap = Separation.between(x[:, None], labels, (1, 0))
            least = gap.distance - (x[-top] - x[-top - 1])
            tails = stats.norm.logsf([gap.distance, least], scale=gap.spread)
            found.append(
                tails[0] - tails[1] <= np.log(0.05)
                and under_fitted_law(gap, np.array([[least, np.inf]]))[1] <= np.log(0.05)
            )
        return np.mean(found)

    draws = getattr(rng, law)(size=(2000, n))
    assert rate(draws / draws.std()) < 0.06  # Two Monte Carlo errors.
    assert rate(rng.standard_normal((200, n)) + 5 * labels) > 0.85
