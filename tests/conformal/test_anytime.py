import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from soric import Declined, InputError, audit, conformal
from soric.conformal import Anytime, IntervalCalibration, SetCalibration


def held(errors, **options):
    return IntervalCalibration(np.zeros(len(errors)), errors, **options)


def literal_evalue(scores, score):
    return score / np.mean([*scores, score])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.sampled_from([0.3, 1]), st.integers(1, 3))
def test_a_limit_is_where_the_martingale_would_reach_one_over_alpha(seed, stake, points):
    rng, running, wealth = np.random.default_rng(seed), Anytime(stake=stake), 1.0
    for t in (1, 2, 3):
        errors, y = rng.uniform(t, 2 * t, 900), rng.uniform(t, 1.5 * t, points)
        share = stake
        edge = running.predict_interval(held(errors), np.zeros(points)).upper[0]
        at_edge = wealth * (1 - share + share * literal_evalue(errors, edge) / points)
        assert at_edge == pytest.approx(10)
        wealth *= 1 - share + share * np.mean([literal_evalue(errors, each) for each in y])
        assert running.update(-y).evalue == pytest.approx(wealth)


def test_sets_keep_the_classes_that_leave_the_martingale_low():
    rng, running, wealth = np.random.default_rng(0), Anytime(alpha=0.3, stake=1), 1.0
    for truth in "bab":
        past, new = rng.dirichlet([60, 3, 1], 200), np.array([[0.6, 0.399, 0.001]])
        calibration = SetCalibration(past, ["a"] * 198 + ["b", "c"], classes=[*"abc"], score="log")
        e = np.array([literal_evalue(calibration.scores, -np.log(p)) for p in new[0]])
        found = running.predict_set(calibration, new)
        assert found.members[0].tolist() == (min(wealth, 1) * e < 1 / 0.3).tolist()
        assert ("spent" in [note.key for note in found.notes]) == (wealth >= 1 / 0.3)
        with pytest.raises(InputError, match="classes"):
            running.update(["z"])
        wealth *= e["abc".index(truth)]
        assert running.update(truth).evalue == pytest.approx(wealth)


def test_scales_quantiles_groups_and_estimators_score_as_in_calibration():
    ones, running = np.ones(99), Anytime(stake=1)
    running.predict_interval(held(ones, error_scale=ones), [0], error_scale=[4])
    assert running.update(4).evalue == pytest.approx(1)
    running.predict_interval(IntervalCalibration(np.outer(ones, [-1, 1]), 2 * ones), [[3, 7]])
    assert running.update(2).evalue == pytest.approx(1)
    running.predict_interval(held([1, 5] * 50, groups=[0, 1] * 50), [0], groups=[1])
    assert running.update(5).evalue == pytest.approx(1)
    line = LinearRegression().fit([[0], [1]], [0, 2])
    model = conformal.SplitRegressor(line).calibrate(ones[:, None] * 3, 7 * ones)
    assert running.predict_interval(model, [[10]]).estimate == pytest.approx([20])
    assert running.update(19).evalue == pytest.approx(1)


def test_a_calibration_that_repeats_the_last_is_declined():
    errors, running = np.random.default_rng(0).standard_normal(400).round(1), Anytime(stake=0.5)
    running.predict_interval(held(errors[:200]), [0])
    running.update(1)
    for rows in (errors[:200], errors[:300], errors[50:250]):
        with pytest.raises(Declined, match="rows of its own"):
            running.predict_interval(held(rows), [0])
    assert np.isfinite(running.predict_interval(held(errors[200:]), [0]).upper[0])


def test_a_failed_step_changes_nothing_and_copies_share_nothing():
    running, new = Anytime(stake=0.5), pd.Series([0.0, 0.0], ["a", "b"])
    with pytest.raises(InputError, match="No batch is open"):
        running.update(1)
    running.predict_interval(held(np.ones(99)), new)
    for bad in ([1], [1, np.nan], new[::-1]):
        with pytest.raises(InputError):
            running.update(bad)
    with pytest.raises(InputError, match="no outcomes yet"):
        running.predict_interval(held(np.ones(99)), new)
    assert copy.copy(running).update(None).evalue == 0.5
    assert pickle.loads(pickle.dumps(running)).update(new + 1).evalue == 1
    assert (running.n_batches, running.evalue) == (1, 1)


def test_a_horizon_gives_bonferroni_in_whole_ranks_and_nothing_is_overspent():
    calibration, running = held(np.arange(1.0, 240)), Anytime(horizon=10)
    uppers = [running.predict_interval(calibration, [0]).upper[0] for _ in range(12)]
    assert uppers == [238] * 6 + [237] * 4 + [np.inf] * 2  # All 24 ranks of 240.
    assert running.remaining == pytest.approx(0)
    assert [note.key for note in running.predict_interval(calibration, [0]).notes] == ["spent"]
    with pytest.raises(InputError, match="not both"):
        Anytime(horizon=3, stake=1)


def test_a_batch_that_excludes_nothing_spends_nothing():
    running = Anytime()
    assert np.isinf(running.predict_interval(held(np.arange(99.0)), np.zeros(6)).upper).all()
    assert running.remaining == 0.1
    grouped = held(np.arange(104.0), groups=[0] * 5 + [1] * 99)
    found = running.predict_interval(grouped, [0, 0], groups=[0, 1])
    assert found.upper.tolist() == [np.inf, 103]
    assert running.remaining == pytest.approx(0.08)


def test_one_calibration_serves_twenty_batches_at_the_level():
    draws, missed = np.random.default_rng(0).standard_t(3, (150, 259)), 0
    for errors in draws:
        running, calibration = Anytime(), held(errors[20:], robust=False)
        uppers = [running.predict_interval(calibration, [0]).upper[0] for _ in range(20)]
        assert np.isfinite(uppers).all()
        missed += (np.abs(errors[:20]) > uppers).any()
    assert missed <= 22  # Two Monte Carlo errors above 10%.


@pytest.mark.parametrize("options", [{}, {"by_class": True}, {"score": "aps"}])
def test_sets_are_split_conformal_at_the_level_spent(options):
    rng, running = np.random.default_rng(0), Anytime()
    chances = rng.dirichlet([0.2] * 3, 602)
    truth = (chances.cumsum(axis=1) < rng.random((602, 1))).sum(axis=1)
    calibration = SetCalibration(chances[2:], truth[2:], **options)
    found = running.predict_set(calibration, chances[:2], rng=0)
    plain = calibration.predict_set(chances[:2], alpha=(0.1 - running.remaining) / 2, rng=0)
    assert found.to_lists() == plain.to_lists()
    assert found.options["level"] == pytest.approx(plain.alpha)
    assert not found.members.all()


def test_a_series_shows_in_the_headline():
    errors = audit.scenarios["daily_errors"].sample(np.random.default_rng(0)).args[1]
    assert "drift term" in str(Anytime().predict_interval(held(errors), [0]).guarantee)
