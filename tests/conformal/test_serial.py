from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, Ridge

from soric import audit, conformal
from soric.conformal.serial_checks import patterns
from tests.cli.runner import run_soric

DAILY = audit.scenarios["daily_errors"]
ZERO, ERRORS, _ = DAILY.sample(np.random.default_rng(0)).args
ROWS = np.arange(1000)


def sorted_by_y(rng):
    predictions = 0.3 * rng.normal(size=1000)
    y = predictions + rng.normal(size=1000)
    return (y - predictions)[np.argsort(y)]


def in_groups(sizes, rng):
    return rng.normal(size=1000) + 3 * rng.normal(size=1000)[np.repeat(ROWS, sizes)[:1000]]


@pytest.mark.parametrize("options", [{}, {"symmetric": False}, {"randomize": True, "rng": 0}])
def test_a_series_is_calibrated_at_half_the_level(options):
    found = conformal.intervals(ZERO, ERRORS, [0, 50], **options)
    plain = conformal.intervals(ZERO, ERRORS, [0, 50], alpha=0.05, robust=False, **options)
    np.testing.assert_array_equal([found.lower, found.upper], [plain.lower, plain.upper])
    assert str(found.guarantee).startswith("unknown drift term + coverage >= 0.9")
    assert str(plain.guarantee).startswith("coverage >= 0.95")
    assert [note.key for note in found.notes] == ["series"]


X = np.random.default_rng(1).standard_normal((len(ERRORS), 1))
SIDES = {"features": X > 0, "test_features": X[:2] > 0}


@pytest.mark.parametrize(
    "call",
    [
        lambda **o: (
            conformal.FullRegressor(Ridge()).fit(X, ERRORS).predict_interval(X[:2] + 1, **o)
        ),
        lambda **o: conformal.CVPlus(Ridge()).fit(X, ERRORS).predict_interval(X[:2] + 1, **o),
        lambda **o: conformal.boxes(ZERO[:, None], ERRORS[:, None], [[0]], **o),
        lambda **o: conformal.conditional_intervals(ZERO, ERRORS, [0, 0], **SIDES, **o),
    ],
)
def test_the_other_intervals_allow_for_a_series_too(call):
    found, plain = call(), call(alpha=0.05, robust=False)
    np.testing.assert_array_equal(found.upper, plain.upper)
    assert "drift term" in str(found.guarantee)
    assert "drift term" not in str(plain.guarantee)


def test_cross_conformal_sets_allow_for_a_series_too():
    labels = X[:, 0] > 0
    inputs = np.sign(X) * (2 - np.abs(ERRORS)[:, None]).clip(-2)
    model = conformal.CVPlusClassifier(LogisticRegression()).fit(inputs, labels)
    found, plain = model.predict_set(X), model.predict_set(X, alpha=0.05, robust=False)
    np.testing.assert_array_equal(found.members, plain.members)
    assert found.notes[0].key == "series"


MARGINS = np.geomspace(1, 100, 40)
LOSSES = np.abs(ERRORS)[:, None] > MARGINS


def test_risk_control_holds_on_daily_losses_only_by_default():
    found, plain = (
        audit.simulate("conformal.risk_control", "daily_losses", alpha=0.1, n_reps=60, rng=0, **o)
        for o in ({}, {"robust": False})
    )
    assert found.holds
    assert not plain.holds
    assert found.power > 0.6  # Half the allowance, and what the growth adds.


@pytest.mark.parametrize("share", [0, 0.03, 0.4])
def test_exchangeable_sparse_losses_are_no_series(share):
    losses = np.random.default_rng(0).random((500, 200)) < share
    assert sum(is_series(1.0 * each, sparse=True) for each in losses) <= 2


def test_losses_count_double_only_in_the_order_of_a_series():
    found = conformal.risk_control(LOSSES)
    np.testing.assert_allclose(found.adjusted_risks, (2 * LOSSES.sum(axis=0) + 1) / 1001)
    assert str(found.guarantee).startswith("expected loss - unknown drift term <= 0.1")
    shuffled = conformal.risk_control(np.random.default_rng(0).permutation(LOSSES))
    assert shuffled.index == conformal.risk_control(LOSSES, robust=False).index < found.index


def test_a_series_of_losses_must_meet_half_the_target():
    found = conformal.learn_then_test(LOSSES, MARGINS, target=0.1)
    plain = conformal.learn_then_test(LOSSES, MARGINS, target=0.05, robust=False)
    assert found.certified.tolist() == plain.certified.tolist() != []
    assert found.targets == {"loss": 0.1}
    assert "drift term" in found.claim()
    assert "drift term" not in plain.claim()


def test_multilabel_sets_allow_for_a_series_too():
    scores, y = -np.abs(ERRORS)[:, None], np.ones((len(ERRORS), 1))
    found = conformal.multilabel_sets(scores, y, scores)
    plain = conformal.multilabel_sets(scores, y, scores, alpha=0.05, robust=False)
    np.testing.assert_array_equal(found.members, plain.members)
    assert [note.key for note in found.notes] == ["series"]


def test_half_the_level_does_not_make_an_interval_infinite():
    assert conformal.intervals(ZERO, ERRORS, [0], alpha=0.001).upper[0] == np.abs(ERRORS).max()


def test_sets_widen_too():
    chance = np.exp(-np.abs(ERRORS) / 3)
    table, y = np.c_[chance, 1 - chance], ZERO.astype(int)
    held = conformal.from_json(conformal.SetCalibration(table, y).to_json())
    plain = conformal.sets(table, y, table, alpha=0.05, robust=False)
    np.testing.assert_array_equal(held.predict_set(table).members, plain.members)


def test_stored_calibrations_keep_their_answers():
    held = conformal.IntervalCalibration(ZERO, ERRORS)
    old = held.to_json().replace('"version": 2', '"version": 1')
    for text, alpha in ((held.to_json(), 0.05), (old, 0.1)):
        found = conformal.from_json(text).predict_interval([0])
        assert found.upper[0] == conformal.quantile(np.abs(ERRORS), alpha=alpha)
    stored = conformal.load(Path(__file__).parent / "fixtures" / "intervals_v2.json")
    assert stored.predict_interval([0]).upper.tolist() == [19]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_t(2, 1000),
        lambda rng: rng.poisson(1, 200),
        lambda rng: rng.normal(size=1000) * ROWS,
        sorted_by_y,
        lambda rng: in_groups(4, rng),
        lambda rng: in_groups(25, rng),
        lambda rng: in_groups(rng.geometric(0.08, 1000), rng),
    ],
)
def test_exchangeable_sorted_and_grouped_rows_are_no_series(draw):
    rng = np.random.default_rng(0)
    assert sum(is_series(np.abs(draw(rng)) * 1.0) for _ in range(100)) <= 2


def test_typed_patterns_are_no_series():
    for scores in (ROWS, ROWS % 2, ROWS % 7, ROWS % 50, ROWS // 9, ROWS - 500, np.sin(ROWS / 5)):
        assert not is_series(np.abs(scores) * 1.0)


def test_wandering_errors_are_a_series():
    walks = lfilter([1], [1, -0.99], np.random.default_rng(0).normal(size=(20, 1000)))
    assert all(map(is_series, np.abs(walks)))


def test_the_level_holds_on_daily_errors_only_by_default():
    for robust in (True, False):
        found = audit.simulate(
            "conformal.intervals", DAILY, alpha=0.1, n_reps=60, rng=0, robust=robust
        )
        assert found.holds == robust


def test_the_command_can_ignore_the_order(tmp_path):
    path = tmp_path / "days.csv"
    pd.DataFrame({"prediction": ZERO, "y": ERRORS}).to_csv(path, index=False)
    assert "drift term" in run_soric("conformal", path, path).out
    assert "drift term" not in run_soric("conformal", path, path, "--no-robust").out
