"""Dates, groups and predictions reach the check for a series, by every route."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from soric import Declined, conformal
from soric.core.dates import oldest_first
from tests.cli.runner import run_soric

ROWS, ZERO = np.arange(100), np.zeros(100)
FAINT = np.random.default_rng(1).normal(size=100) * (1 + ROWS / 300)
DAYS = pd.date_range("2024-01-01", periods=100)
DATED = pd.Series(FAINT, DAYS)
EXPECTED = conformal.intervals(ZERO, DATED, [0]).upper[0]


def allows(found):
    return "drift term" in str(found.guarantee)


@pytest.mark.parametrize(
    "index",
    [
        DAYS[::2].repeat(2),
        DAYS.astype(str),
        DAYS.tz_localize("Asia/Tokyo"),
        pd.MultiIndex.from_arrays([["shop"] * 100, DAYS]),
    ],
)
def test_an_index_of_dates_is_read_in_any_form(index):
    assert conformal.intervals(ZERO, pd.Series(FAINT, index), [0]).upper[0] == EXPECTED


@pytest.mark.parametrize(
    "dates", [DAYS.where(ROWS != 40), DAYS.tz_localize("UTC"), list(DAYS.strftime("%Y-%m-%dT00Z"))]
)
def test_dates_may_have_gaps_and_time_zones(dates):
    assert allows(conformal.IntervalCalibration(ZERO, FAINT, dates=dates).predict_interval([0]))


def test_dates_are_sorted_unless_shuffled():
    shops = np.argsort(ROWS % 4, kind="stable")
    for rows in (shops, shops[::-1], ROWS[::-1]):
        np.testing.assert_array_equal(rows[oldest_first(DAYS.to_numpy()[rows])], ROWS)
    rng = np.random.default_rng(0)
    assert all(oldest_first(rng.permutation(DAYS.to_numpy())) is None for _ in range(200))


def split(X):
    model = make_pipeline(make_column_transformer(("passthrough", [0])), Ridge())
    held = conformal.SplitRegressor(model.fit(X[:2], [0, 0])).calibrate(X, FAINT)
    return held.predict_interval(X[:1])


@pytest.mark.parametrize(
    "call",
    [
        lambda: split(pd.DataFrame({"x": ROWS}, DAYS)),
        lambda: split(pd.DataFrame({"x": ROWS, "day": DAYS})),
        lambda: split(pl.DataFrame({"x": ROWS, "day": DAYS.to_numpy()})),
        lambda: conformal.CVPlus(Ridge()).fit(ZERO[:, None], DATED).predict_interval([[0]]),
        lambda: conformal.FullRegressor(Ridge()).fit(ZERO[:, None], DATED).predict_interval([[0]]),
        lambda: conformal.risk_control(lambda limit: DATED.abs() > limit, ROWS / 10),
    ],
)
def test_dates_are_found_wherever_they_are(call):
    assert allows(call())


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d/%m/%Y %H:%M", "%d-%b-%Y", "%b %d, %Y"]
)
def test_the_command_reads_dates_under_any_name(tmp_path, form):
    table = pd.DataFrame({"day": DAYS.day_name(), "sold": DAYS.strftime(form), "y": FAINT})
    table.assign(prediction=0).to_csv(path := tmp_path / "days.csv", index=False)
    assert f"median {2 * EXPECTED:.4g}" in run_soric("conformal", path, path).out


# Each takes predictions and responses, calibrates on the first 100 and gives the later misses.
def outside(found, y):
    return np.mean((y[100:] < found.lower.ravel()) | (y[100:] > found.upper.ravel()))


def grouped(p, y, **options):
    groups = {"groups": ROWS % 4, "test_groups": ROWS % 4}
    return outside(conformal.intervals(p[:100], y[:100], p[100:], **groups, **options), y)


def stacked(p, y, **options):
    rows = np.argsort(ROWS % 4, kind="stable")
    past = pd.Series(y[rows], DAYS[rows // 4])
    return outside(conformal.intervals(p[rows], past, p[100:], **options), y)


def boxed(p, y, **options):
    return outside(conformal.boxes(p[:100, None], y[:100, None], p[100:, None], **options), y)


def classified(p, y, **options):
    table, truth = expit(np.c_[-p, p]), 1 * (y > 0)
    found = conformal.sets(table[:100], truth[:100], table[100:], **options)
    return 1 - found.members[ROWS, truth[100:]].mean()


def limited(p, y, **options):
    losses = np.abs(y - p)[:, None] > ROWS / 8
    return losses[100:, conformal.risk_control(pd.DataFrame(losses[:100], DAYS), **options).index]


@pytest.mark.parametrize("route", [grouped, stacked, boxed, classified, limited])
def test_the_level_holds_where_the_spread_doubles(route):
    time, missed = np.arange(200), []
    for noise in np.random.default_rng(0).normal(size=(60, 200)):
        p = 4 * np.sin(time / 3)
        with suppress(Declined):
            y = p + noise * (1 + time / 100)
            missed.append([np.mean(route(p, y, robust=robust)) for robust in (True, False)])
    found, plain = np.mean(missed, axis=0)
    assert len(missed) > 50
    assert 0.02 < found < 0.11 < 0.13 < plain  # The standard errors are about 0.01.


GROWING = pd.Series(np.random.default_rng(0).normal(size=100) * (1 + ROWS / 100), DAYS)


def test_losses_continue_the_tail_as_intervals_do():
    reach = conformal.intervals(ZERO, GROWING.abs(), [0]).upper[0]
    assert reach > GROWING.abs().max() + 0.1
    scores = -GROWING.abs().to_frame()
    found = conformal.multilabel_sets(scores, np.ones((100, 1)), [[0]])
    assert found.options["threshold"] == pytest.approx(-reach)
    limits = np.arange(1000) / 100
    found = conformal.risk_control(lambda limit: GROWING.abs() > limit, limits)
    assert GROWING.abs().max() + 0.1 < found.setting < 1.5 * reach
    few = conformal.risk_control(lambda limit: GROWING.abs() > limit, limits[: found.index])
    assert [note.key for note in few.notes] == ["series", "last_setting"]


def test_short_series_keep_finite_limits():
    sides = {"features": ROWS % 3 == 0, "test_features": [False, True]}
    found = conformal.conditional_intervals(ZERO, GROWING / (1 + ROWS / 300), [0, 0], **sides)
    assert allows(found)
    assert (found.upper > 2).all()
    assert np.isfinite(found.upper).all()
    levels = np.linspace(0.02, 0.98, 193)
    limits = conformal.PredictiveDistribution(ZERO[:60], GROWING[:60]).quantile([0], levels)[0]
    assert np.isfinite(limits).all()
    assert (np.diff(limits) >= 0).all()


def test_every_risk_gets_the_stated_allowance():
    steady = np.random.default_rng(0).random((100, 1)) / 10
    losses = {"steady": steady, "growing": GROWING.abs().to_frame() / 1000}
    target = {"steady": 0.15, "growing": 0.99}
    assert conformal.learn_then_test(steady, target=0.15).n_rejected == 1
    assert conformal.learn_then_test(losses, target=target).n_rejected == 0
