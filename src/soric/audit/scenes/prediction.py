"""Prediction on data as users have them: rounded, nonlinear, and from sites that differ."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr, softmax

from soric import conformal
from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise
from soric.audit.scenes.conformal import (
    _any_bad_setting,
    _at_confidence,
    _holds_true_coverage,
    _misses,
    _share_finite,
    _size,
    _true_risk,
)
from soric.core.arrays import Floats
from soric.core.checks import check_choice, check_number

_Procedure = Callable[..., Any]
_NEW = 200
_POPULATION = 20_000  # Rows from which true risks are read, and calibration rows drawn.
_FINITE: dict[str, Any] = {"score": _share_finite, "power_name": "finite intervals"}


def _messy(rng: Generator, count: int, law: str) -> tuple[Floats, Floats, Floats]:
    """Features, a linear model's predictions, and responses, for rows from four unequal sites."""
    X, site = rng.standard_normal((count, 2)), rng.choice(4, count, p=[0.55, 0.25, 0.15, 0.05])
    effects, spreads = 0.5 * rng.standard_normal(4), np.array([0.5, 1, 1, 2])
    y = 2 * X[:, 0] + X[:, 1] ** 2 / 2 + effects[site] + spreads[site] * noise(rng, law, count)
    return X, (2 * X[:, 0] + 0.5).round(1), y.round(1)


@scenario(**_FINITE)
def messy_residuals(
    rng: Generator, *, n: int = 99, law: str = "normal", calibrated: bool = False
) -> Sample:
    """A linear model's predictions for rounded, nonlinear data from four unequal sites."""
    _, centre, y = _messy(rng, _size(n) + _NEW, law)
    past = (
        (conformal.IntervalCalibration(centre[:n], y[:n]),) if calibrated else (centre[:n], y[:n])
    )
    return Sample((*past, centre[n:]), y[n:])


def _calibrate_then_ask(procedure: _Procedure, sample: Sample, alpha: float, _: Generator) -> Any:
    held = procedure(*sample.args[:2])
    return (getattr(held, "predict_set", None) or held.predict_interval)(
        sample.args[2], alpha=alpha
    )


@scenario(apply=_calibrate_then_ask, **_FINITE)
def predictive_system(rng: Generator, *, n: int = 99, law: str = "normal") -> Sample:
    """The data of `messy_residuals`, for a class that calibrates and then predicts."""
    drawn: Sample = messy_residuals.draw(rng, n=n, law=law)
    return drawn


@scenario(power_name="correct singletons")
def messy_classes(
    rng: Generator, *, n: int = 99, law: str = "normal", calibrated: bool = False
) -> Sample:
    """Three classes of unequal size, with rounded probabilities from a wrong model."""
    _, centre, y = _messy(rng, _size(n) + _NEW, law)
    chances = softmax(-np.abs(centre[:, None] - [-1, 2.5, 5]), axis=1).round(2)
    classes = np.digitize(y, [1, 4])
    past: Any = chances[:n], classes[:n]
    past = (conformal.SetCalibration(*past, score="log"),) if calibrated else past
    return Sample((*past, chances[n:]), classes[n:])


@scenario(power_name="correct singletons")
def sure_but_wrong(rng: Generator, *, n: int = 199) -> Sample:
    """A classifier that is certain, and wrong half of the time: Markov's bound is near tight."""
    chances, y = np.eye(2)[rng.integers(2, size=_size(n) + _NEW)], rng.integers(2, size=n + _NEW)
    return Sample((conformal.SetCalibration(chances[:n], y[:n]), chances[n:]), y[n:])


@scenario(apply=_calibrate_then_ask, power_name="correct singletons")
def overconfident_scores(
    rng: Generator, *, n: int = 99, law: str = "normal", signal: float = 1
) -> Sample:
    """Two classes of unequal size, and rounded probabilities that are too near 0 and 1."""
    _, centre, y = _messy(rng, _size(n) + _NEW, law)
    chances = expit(5 * signal * (centre - 1.6)).round(2)
    table, classes = np.column_stack([1 - chances, chances]), (y > 1.6).astype(int)
    return Sample((table[:n], classes[:n], table[n:]), classes[n:])


@scenario(power_name="correct singletons")
def label_shift(rng: Generator, *, n: int = 500, known: bool = False) -> Sample:
    """Three Gaussian classes, the rarest of which becomes the commonest."""
    old, new = np.array([0.6, 0.3, 0.1]), np.array([0.2, 0.2, 0.6])
    y = np.append(rng.choice(3, _size(n), p=old), rng.choice(3, _NEW, p=new))
    chances = softmax(
        2 * (2 * np.eye(3)[y] + rng.standard_normal((len(y), 3))) + np.log(old), axis=1
    )
    return Sample(
        (chances[:n], y[:n], chances[n:]), y[n:], {"label_shift": new / old} if known else {}
    )


def _wrap_then_predict(procedure: _Procedure, sample: Sample, alpha: float, _: Generator) -> Any:
    model, X, y, new = sample.args
    wrapped = procedure(model)
    if hasattr(wrapped, "calibrate"):
        wrapped.fit(X[::2], y[::2]).calibrate(X[1::2], y[1::2])
    else:
        wrapped.fit(X, y, **sample.options)
    return (getattr(wrapped, "predict_set", None) or wrapped.predict_interval)(new, alpha=alpha)


@scenario(apply=_wrap_then_predict, **_FINITE)
def messy_regression(
    rng: Generator, *, n: int = 60, law: str = "normal", model: str = "linear"
) -> Sample:
    """The data of `messy_residuals`, to fit least squares, the "mean" or a "pair" of quantiles."""
    from sklearn.dummy import DummyRegressor
    from sklearn.linear_model import LinearRegression

    pair = tuple(DummyRegressor(strategy="quantile", quantile=q) for q in (0.1, 0.9))
    models = {"linear": LinearRegression(), "mean": DummyRegressor(), "pair": pair}
    X, _, y = _messy(rng, _size(n) + _NEW, law)
    return Sample((models[check_choice(model, "model", models)], X[:n], y[:n], X[n:]), y[n:])


@scenario(apply=_wrap_then_predict, power_name="correct singletons")
def messy_classification(rng: Generator, *, n: int = 100, law: str = "normal") -> Sample:
    """Two classes of unequal size from the data of `messy_residuals`, to fit naive Bayes."""
    from sklearn.naive_bayes import GaussianNB

    X, _, y = _messy(rng, _size(n) + _NEW, law)
    classes = np.where(y > np.quantile(y, 0.6), "high", "low")
    classes[[0, 2]] = "high", "low"  # So that even a small training half has both.
    return Sample((GaussianNB(), X[:n], classes[:n], X[n:]), classes[n:])


@scenario(apply=_wrap_then_predict, **_FINITE)
def new_groups_of_rows(rng: Generator, *, groups: int = 80) -> Sample:
    """Near copies within groups of 1 to 9 rows, a nearest-neighbour model, and new groups."""
    from sklearn.neighbors import KNeighborsRegressor

    X, _, y = _messy(rng, _size(groups, "groups") + _NEW, "normal")
    labels = np.repeat(np.arange(groups), rng.integers(1, 10, groups))
    rows = X[labels] + 0.01 * rng.standard_normal((len(labels), 2))
    return Sample(
        (KNeighborsRegressor(1), rows, y[labels], X[groups:]), y[groups:], {"groups": labels}
    )


@scenario(**_FINITE)
def messy_series(
    rng: Generator, *, n: int = 1000, law: str = "normal", change: float = 3
) -> Sample:
    """Messy errors with a weekly pattern and a wandering bias, whose spread changes midway."""
    _, centre, y = _messy(rng, _size(n), law)
    times = np.arange(n)
    errors = (y - centre) * np.where(times < n / 2, 1, change) + (times % 7 > 4)
    y = (centre + errors + 0.1 * rng.standard_normal(n).cumsum()).round(1)
    return Sample((centre, y), y)


@scenario(**_FINITE)
def growing_series(rng: Generator, *, n: int = 300, growth: float = 20) -> Sample:
    """Errors whose spread grows at a steady rate, by the factor `growth` in all."""
    y = np.geomspace(1, check_number(growth, "growth", positive=True), _size(n))
    y *= rng.standard_normal(n)
    return Sample((np.zeros(n), y), y)


@scenario(**_FINITE)
def daily_errors(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """Errors that swell by season and in spells of a few days, and later grow by `growth`."""
    count = _size(n) + _NEW
    spells = np.convolve(rng.standard_normal(count + 2), [0.6] * 3, "valid")
    errors = np.exp(spells + 0.7 * np.sin(np.arange(count) * np.pi / 100)) * rng.standard_normal(
        count
    )
    return Sample((np.zeros(n), errors[:n], np.zeros(_NEW)), growth * errors[n:])


@scenario(apply=_wrap_then_predict, **_FINITE)
def daily_regression(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """The errors of daily_errors about a line, to fit least squares."""
    from sklearn.linear_model import LinearRegression

    drawn, X = daily_errors.draw(rng, n=n, growth=growth), rng.standard_normal((n + _NEW, 1))
    y = X[:, 0] + np.append(drawn.args[1], drawn.truth)
    return Sample((LinearRegression(), X[:n], y[:n], X[n:]), y[n:])


@scenario(**_FINITE)
def daily_groups(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """The errors of daily_errors, with weekends marked."""
    drawn, marks = daily_errors.draw(rng, n=n, growth=growth), np.arange(n + _NEW)[:, None] % 7 < 2
    return Sample(drawn.args, drawn.truth, {"features": marks[:n], "test_features": marks[n:]})


@scenario(**_FINITE)
def swelling_errors(rng: Generator, *, n: int = 500, growth: float = 2.5) -> Sample:
    """Independent errors whose spread grows `growth`-fold over `n` rows, and goes on growing."""
    errors = rng.standard_normal(_size(n) + _NEW) * (1 + (growth - 1) * np.arange(n + _NEW) / n)
    return Sample((np.zeros(n), errors[:n], np.zeros(_NEW)), errors[n:])


@scenario(**_FINITE)
def short_forecasts(
    rng: Generator, *, n: int = 100, growth: float = 1.5, bias: float = 0.0, walk: float = 0.0
) -> Sample:
    """Seasonal forecasts for `n` times and as many more, whose errors grow or lean under noise.

    Over `n` times their spread grows `growth`-fold, their mean moves by `bias`, and a random walk
    adds a spread of `walk`.
    """
    times = np.arange(2 * _size(n))
    noise, steps = rng.standard_normal((2, 2 * n))
    errors = noise * (1 + (growth - 1) * times / n) + bias * times / n
    forecasts = 5 * np.sin(np.pi * times / 6)
    y = forecasts + errors + walk * steps.cumsum() / np.sqrt(n)
    return Sample((forecasts[:n], y[:n], forecasts[n:]), y[n:])


@scenario(**_FINITE)
def wandering_errors(rng: Generator, *, n: int = 1000) -> Sample:
    """A stale model, whose bias is a random walk that goes on among the new points."""
    errors = rng.standard_normal(_size(n) + _NEW).cumsum() + 0.5 * rng.standard_normal(n + _NEW)
    return Sample((np.zeros(n), errors[:n], np.zeros(_NEW)), errors[n:])


@scenario(apply=_wrap_then_predict, **_FINITE)
def weekly_regression(rng: Generator, *, n: int = 500, growth: float = 1.15) -> Sample:
    """A weekly cycle that least squares removes. The errors last a few days, and later grow."""
    from sklearn.linear_model import LinearRegression

    times = np.arange(_size(n) + _NEW)
    errors = np.convolve(rng.standard_normal(len(times) + 2), [0.6] * 3, "valid")
    X = 1.0 * (times[:, None] % 7 < 2)
    y = errors * np.where(times < n, 1, growth) - 5 * X[:, 0]
    return Sample((LinearRegression(), X[:n], y[:n], X[n:]), y[n:])


@scenario()
def daily_anomalies(rng: Generator, *, n: int = 1000, growth: float = 1.3) -> Sample:
    """The errors of daily_errors as anomaly scores; every fifth new day is an outlier."""
    drawn, real = daily_errors.draw(rng, n=n, growth=growth), np.arange(_NEW) % 5 == 0
    return Sample((np.abs(drawn.args[1]), np.abs(drawn.truth) + 30 * real), real)


@scenario()
def daily_candidates(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """Candidates whose predictions have the errors of daily_errors, to select those above 1."""
    drawn, centre = daily_errors.draw(rng, n=n, growth=growth), rng.standard_normal(n + _NEW)
    y = centre + np.append(drawn.args[1], drawn.truth) / 2
    return Sample((centre[:n], y[:n], centre[n:]), y[n:] > 1, {"above": 1})


@scenario(apply=_calibrate_then_ask, **_FINITE)
def daily_system(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """The errors of daily_errors, for a class that calibrates and then predicts."""
    drawn: Sample = daily_errors.draw(rng, n=n, growth=growth)
    return drawn


def _batch_by_batch(procedure: _Procedure, sample: Sample, alpha: float, _: Generator) -> Any:
    running, found = procedure(alpha=alpha), []
    for errors, y in zip(*sample.args, strict=True):
        held = conformal.IntervalCalibration(0 * errors, errors)
        found.append(running.predict_interval(held, 0 * y))
        running.update(y)
    lower, upper = np.array([(each.lower, each.upper) for each in found]).swapaxes(0, 1)
    return replace(found[-1], lower=lower, upper=upper, estimate=None)


def _any_miss(result: Any, y: Floats) -> tuple[float, float]:
    return float(_misses(result, y).any()), float(np.isfinite(result.width).mean())


_IN_BATCHES: dict[str, Any] = _FINITE | {"apply": _batch_by_batch, "score": _any_miss}


@scenario(**_IN_BATCHES)
def rare_errors_in_batches(
    rng: Generator, *, n: int = 199, batches: int = 8, points: int = 1, rate: float = 0.2
) -> Sample:
    """Rare errors, of one size within a batch: Ville's bound is near tight."""
    shape = (_size(batches, "batches"), _size(n) + _size(points, "points"))
    errors = (rng.random(shape) < rate) * rng.lognormal(size=(batches, 1))
    return Sample((errors[:, :n], errors[:, n:]), errors[:, n:])


@scenario(**_IN_BATCHES)
def messy_batches(rng: Generator, *, n: int = 299, batches: int = 5, law: str = "normal") -> Sample:
    """Messy errors, with other sites and twice the spread in each batch, and one new point."""
    drawn = [_messy(rng, _size(n) + 1, law) for _ in range(_size(batches, "batches"))]
    errors = np.array([(y - centre) * 2.0 ** (t % 8) for t, (_, centre, y) in enumerate(drawn)])
    return Sample((errors[:, :n], errors[:, n:]), errors[:, n:])


@scenario()
def changing_scores(
    rng: Generator, *, n: int = 300, law: str = "normal", change: float = 1
) -> Sample:
    """Messy errors, whose spread changes by a factor midway in half of the runs."""
    _, centre, y = _messy(rng, _size(n), law)
    real = change != 1 and rng.random() < 0.5
    return Sample(((y - centre) * np.where(real & (np.arange(n) >= n / 2), change, 1),), real)


@scenario()
def messy_anomalies(rng: Generator, *, n: int = 499, law: str = "normal") -> Sample:
    """Messy errors as anomaly scores; a fifth of 100 test points are outliers."""
    _, centre, y = _messy(rng, _size(n) + 100, law)
    scores, real = np.abs(y - centre), np.arange(100) < 20
    return Sample((scores[:n], scores[n:] + 8 * real), real)


@scenario()
def messy_candidates(
    rng: Generator, *, n: int = 99, law: str = "normal", above: float = 1
) -> Sample:
    """Candidates with messy outcomes, to select those above a value."""
    _, centre, y = _messy(rng, _size(n) + _NEW, law)
    return Sample((centre[:n], y[:n], centre[n:]), y[n:] > above, {"above": above})


@scenario()
def shifted_candidates(rng: Generator, *, n: int = 500, weighted: bool = True) -> Sample:
    """Candidates that are worse in a feature that the model ignores. The ratio is known."""
    centre, hidden, error = rng.standard_normal((3, _size(n) + _NEW))
    hidden[n:] -= 0.7
    y, ratios = 2 * centre + hidden + error / 2, np.exp(-0.7 * hidden)
    options = {"weights": ratios[:n], "test_weights": ratios[n:]} if weighted else {}
    return Sample((centre[:n], y[:n], centre[n:]), y[n:] > 0, {"above": 0, **options})


def _box_misses(result: Any, y: Floats) -> tuple[float, float]:
    inside = ((result.lower <= y) & (y <= result.upper)).all(axis=1)
    return 1 - float(inside.mean()), float(np.isfinite(result.width).mean())


@scenario(score=_box_misses, power_name="finite intervals")
def several_responses(rng: Generator, *, n: int = 99, law: str = "normal") -> Sample:
    """Three messy responses in very different units, two of them correlated."""
    (_, a, y), (_, b, z) = (_messy(rng, _size(n) + _NEW, law) for _ in range(2))
    centres, Y = (
        np.column_stack([a, 1e3 * b, (a + b) / 1e3]),
        np.column_stack([y, 1e3 * z, (y + z) / 1e3]),
    )
    return Sample((centres[:n], Y[:n], centres[n:]), Y[n:])


@scenario(score=_box_misses, power_name="finite intervals")
def daily_responses(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """The errors of daily_errors, split at random between two responses in different units."""
    drawn, share = daily_errors.draw(rng, n=n, growth=growth), rng.random(n + _NEW)
    Y = np.append(drawn.args[1], drawn.truth)[:, None] * np.column_stack([share, 1e3 * (1 - share)])
    return Sample((np.zeros((n, 2)), Y[:n], np.zeros((_NEW, 2))), Y[n:])


def _labels_missed(result: Any, Y: Any) -> tuple[float, float]:
    missed = (Y & ~result.members).sum(axis=1) / np.maximum(Y.sum(axis=1), 1)
    return float(missed.mean()), float(np.mean(~result.members[~Y]))


@scenario(score=_labels_missed, power_name="false labels left out")
def several_labels(rng: Generator, *, n: int = 99, law: str = "normal") -> Sample:
    """Five labels of unequal frequency, with rounded probabilities from a wrong model."""
    _, centre, y = _messy(rng, 5 * (_size(n) + _NEW), law)
    chances, Y = expit(centre.reshape(-1, 5)).round(2), y.reshape(-1, 5) > np.arange(5) - 1
    return Sample((chances[:n], Y[:n], chances[n:]), Y[n:])


@scenario(**_FINITE)
def overlapping_groups(rng: Generator, *, n: int = 200, law: str = "normal") -> Sample:
    """Two overlapping groups that each double the errors; all new points are in the first."""
    _, centre, y = _messy(rng, _size(n) + _NEW, law)
    marks = rng.random((n + _NEW, 2)) < 0.4
    marks[n:, 0] = True
    y = centre + (y - centre) * 2 ** marks.sum(axis=1)
    return Sample(
        (centre[:n], y[:n], centre[n:]), y[n:], {"features": marks[:n], "test_features": marks[n:]}
    )


def _losses(rng: Generator, n: int, law: str) -> tuple[Floats, Floats]:
    """Calibration rows' losses from errors beyond each of 20 margins, and the true risks."""
    _, centre, y = _messy(rng, _POPULATION, law)
    losses = np.clip(np.abs(y - centre)[:, None] - np.linspace(0, 4, 20), 0, 1)
    return losses[rng.integers(_POPULATION, size=_size(n))], losses.mean(axis=0)


@scenario(score=_true_risk, power_name="share of the allowance used")
def messy_losses(rng: Generator, *, n: int = 99, law: str = "normal") -> Sample:
    """How far messy errors exceed a margin, capped at 1."""
    losses, risks = _losses(rng, n, law)
    return Sample((losses,), risks)


@scenario(score=_true_risk, power_name="share of the allowance used")
def daily_losses(rng: Generator, *, n: int = 1000, growth: float = 1.5) -> Sample:
    """Whether the errors of daily_errors exceed each of 100 margins."""
    drawn, margins = daily_errors.draw(rng, n=n, growth=growth), np.geomspace(1, 100, 100)
    past, future = (np.abs(each)[:, None] > margins for each in (drawn.args[1], drawn.truth))
    return Sample((past, margins), future.mean(axis=0))


@scenario(score=_any_bad_setting)
def messy_settings(rng: Generator, *, n: int = 99, law: str = "normal") -> Sample:
    """The losses of `messy_losses`, against a target of 0.2."""
    losses, risks = _losses(rng, n, law)
    return Sample((losses,), risks <= 0.2, {"target": 0.2})


@scenario(apply=_at_confidence, score=_holds_true_coverage, power_name="shown to exceed a half")
def messy_coverage(rng: Generator, *, n: int = 100, law: str = "normal") -> Sample:
    """Intervals on messy data, whose coverage in the whole population is known."""
    _, centre, y = _messy(rng, _POPULATION, law)
    held, rows = (
        conformal.IntervalCalibration(centre[:99], y[:99]),
        rng.integers(_POPULATION, size=_size(n)),
    )
    truth = conformal.coverage(held.predict_interval(centre), y).coverage
    return Sample((held.predict_interval(centre[rows]), y[rows]), truth)


@scenario(apply=_at_confidence, score=_holds_true_coverage, power_name="shown to exceed a half")
def coverage_in_spells(rng: Generator, *, n: int = 1000, run: int = 10) -> Sample:
    """Fixed intervals on a series whose errors last for `run` times."""
    errors = rng.standard_normal(_size(n) + _size(run, "run") - 1)
    errors = np.convolve(errors, np.full(run, run**-0.5), "valid")
    found = conformal.intervals(np.zeros(9), np.full(9, 1.645), np.zeros(n))
    return Sample((found, errors), 2 * ndtr(1.645) - 1)
