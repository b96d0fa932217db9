from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.fft import dct
from scipy.signal import lfilter
from scipy.special import logit
from scipy.stats import rankdata, zscore
from sklearn.linear_model import LogisticRegression, Ridge

from soric import Declined, audit, conformal
from soric.conformal.serial import order_of
from soric.conformal.serial_checks import _cosines, _standard
from soric.conformal.serial_rule import Rows, series_course
from tests.cli.runner import run_soric

DAILY = audit.scenarios["daily_errors"]
ZERO, ERRORS, _ = DAILY.sample(np.random.default_rng(0)).args
ROWS = np.arange(1000)
DAYS = pd.date_range("2024-01-01", periods=100)


def is_series(scores, sparse=False):
    with suppress(Declined):
        return series_course(Rows(scores, sparse=sparse)) is not None
    return True


def drifts(scores, sides=None):
    with suppress(Declined):
        series_course(Rows(scores, sides))
        return False
    return True


def in_groups(sizes, rng):
    return rng.normal(size=1000) + 3 * rng.normal(size=1000)[np.repeat(ROWS, sizes)[:1000]]


@pytest.mark.parametrize("options", [{}, {"randomize": True, "rng": 0}])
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


@pytest.mark.parametrize("share", [0, 0.03, 0.1, 0.4])
def test_exchangeable_sparse_losses_are_no_series(share):
    losses = np.random.default_rng(0).random((500, 200)) < share
    assert sum(is_series(1.0 * each, sparse=True) for each in losses) <= 6  # 1 in 100.


def test_losses_count_double_only_in_the_order_of_a_series():
    found = conformal.risk_control(LOSSES)
    np.testing.assert_allclose(found.adjusted_risks, 2 * (LOSSES.sum(axis=0) + 1) / 1001)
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


def test_the_tail_is_continued_where_the_rows_are_too_few():
    top = np.sort(np.abs(ERRORS))[-251:]
    # At 0.001 a miss counts 2 ** 3 times, and the largest of 1,000 certifies 1 / 1,001.
    expected = top[-1] + np.mean(top[1:] - top[0]) * np.log(8 / 1.001)
    assert conformal.intervals(ZERO, ERRORS, [0], alpha=0.001).upper[0] == pytest.approx(expected)
    assert conformal.intervals(ZERO, ERRORS, [0], alpha=0.0009).upper[0] == np.inf


def test_sets_widen_too():
    chance = np.exp(-np.abs(ERRORS) / 3)
    table, y = np.c_[chance, 1 - chance], ZERO.astype(int)
    held = conformal.from_json(conformal.SetCalibration(table, y).to_json())
    plain = conformal.sets(table, y, table, alpha=0.05, robust=False)
    np.testing.assert_array_equal(held.predict_set(table).members, plain.members)


def test_rows_sorted_by_class_are_no_series():
    y, rng = ROWS // 500, np.random.default_rng(0)
    right = rng.beta(2 + 6 * y, 2)
    table = np.where(y[:, None] == [0, 1], right[:, None], 1 - right[:, None])
    assert is_series(1 - right)
    assert str(conformal.sets(table, y, table).guarantee).startswith("coverage >= 0.9")


def test_stored_calibrations_keep_their_answers():
    held = conformal.IntervalCalibration(ZERO, ERRORS)
    old = held.to_json().replace('"version": 2', '"version": 1')
    for text, alpha in ((held.to_json(), 0.05), (old, 0.1)):
        found = conformal.from_json(text).predict_interval([0])
        assert found.upper[0] == conformal.quantile(np.abs(ERRORS), alpha=alpha)
    stored = conformal.load(Path(__file__).parent / "fixtures" / "intervals_v2.json")
    assert stored.predict_interval([0]).upper.tolist() == [19]


@pytest.mark.parametrize("draw", [lambda r: r.standard_t(2, 1000), lambda r: r.poisson(1, 200)])
def test_exchangeable_rows_are_no_series(draw):
    rng = np.random.default_rng(0)
    assert sum(is_series(np.abs(draw(rng)) * 1.0) for _ in range(500)) <= 10  # 1 in 100.


@pytest.mark.parametrize(
    ("draw", "most"),
    [
        (lambda rng: rng.normal(size=1000) * (1000 + ROWS), 2),
        (lambda rng: in_groups(4, rng), 2),
        (lambda rng: in_groups(25, rng), 2),
        (lambda rng: in_groups(rng.geometric(0.08, 1000), rng), 2),
        (lambda rng: in_groups(5, rng)[:200], 2),
        (lambda rng: in_groups(5, rng)[:100], 15),  # Twenty levels can pass for a walk.
    ],
)
def test_sorted_and_grouped_rows_are_seldom_declined(draw, most):
    rng = np.random.default_rng(0)
    drawn = (draw(rng) for _ in range(100))
    assert sum(drifts(np.abs(each), (each, 0 * each)) for each in drawn) <= most


def test_rows_sorted_by_the_response_are_not_declined():
    predictions, noise = np.random.default_rng(0).normal(size=(2, 1000)) * [[0.3], [1]]
    rows = np.argsort(y := predictions + noise)
    assert "drift term" in str(conformal.intervals(predictions[rows], y[rows], [0]).guarantee)


def test_typed_patterns_are_no_series():
    for scores in (ROWS, ROWS % 2, ROWS % 7, ROWS % 50, ROWS // 9, ROWS - 500, np.sin(ROWS / 5)):
        assert not is_series(np.abs(scores) * 1.0)


def test_wandering_errors_are_a_series():
    walks = lfilter([1], [1, -0.99], np.random.default_rng(0).normal(size=(20, 1000)))
    assert all(map(is_series, np.abs(walks)))


@pytest.mark.parametrize(
    ("name", "scenario", "power", "reps"),
    [
        ("intervals", "daily_errors", 0.95, 60),
        ("intervals", "swelling_errors", 0.95, 60),
        ("intervals", "wandering_errors", 0, 60),
        ("outliers", "daily_anomalies", 0.95, 60),
        ("select", "daily_candidates", 0.05, 400),
    ],
)
def test_the_level_holds_on_a_series_only_by_default(name, scenario, power, reps):
    found, plain = (
        audit.simulate(f"conformal.{name}", scenario, alpha=0.1, n_reps=reps, rng=0, robust=robust)
        for robust in (True, False)
    )
    assert found.holds
    assert not plain.holds
    assert found.power >= power


def test_full_conformal_holds_on_a_weekly_series():
    misses = []
    for seed in range(40):
        drawn = audit.scenarios["weekly_regression"].sample(np.random.default_rng(seed))
        model, past, y, new = drawn.args
        model = conformal.FullRegressor(model).fit(past, y)
        both = (model.predict_interval(new[:70], robust=robust) for robust in (True, False))
        misses.append([np.mean(abs(drawn.truth[:70] - f.estimate) > f.width / 2) for f in both])
    found, plain = np.mean(misses, axis=0)
    assert 0.06 < found < 0.11 < 0.13 < plain  # The standard errors are below 0.01.


WALK = audit.scenarios["wandering_errors"].sample(np.random.default_rng(0)).args[1]


@pytest.mark.parametrize(
    "call",
    [
        lambda **o: conformal.intervals(ZERO, WALK, [0], **o),
        lambda **o: conformal.CVPlus(Ridge()).fit(X, WALK).predict_interval(X[:1], **o),
        lambda **o: conformal.select(ZERO, WALK, [0], above=0, **o),
        lambda **o: conformal.outliers(WALK, [0], **o),
        lambda **o: conformal.risk_control(np.abs(WALK)[:, None] / 1000, **o),
        lambda **o: conformal.VennAbers(np.abs(WALK), ROWS > 0, **o).predict_set([0]),
    ],
)
def test_wandering_errors_are_declined_with_both_ways_on(call):
    with pytest.raises(Declined, match=r"robust=False.*conformal.adaptive"):
        call()
    assert "drift" not in str(call(robust=False).guarantee)


def test_the_weight_follows_the_trend_and_is_stored():
    errors = np.random.default_rng(0).normal(size=1000) * (1 + 0.6 * ROWS / 1000)
    held = conformal.from_json(conformal.IntervalCalibration(ZERO, errors).to_json())
    savage = -np.log((1001 - rankdata(np.abs(errors))) / 1000)
    slope = np.sqrt(12) * np.corrcoef(savage, -np.cos(np.pi * (ROWS + 0.5) / 1000))[0, 1]
    weight, found = 2 ** int(6.5 * slope), held.predict_interval([0])
    assert weight > 2
    assert found.upper[0] == conformal.quantile(np.abs(errors), alpha=0.1 / weight)
    assert str(found.guarantee).startswith("unknown drift term + coverage >= 0.9")
    assert f"{weight} times" in found.notes[0]
    upper = conformal.PredictiveDistribution(ZERO, errors).quantile([0], 0.9)
    assert upper[0] == conformal.quantile(errors, alpha=0.1 / weight)


@pytest.mark.parametrize("n", [30, 31, 499, 1000])
def test_the_terms_are_scipys_cosine_transform(n):
    scores = np.random.default_rng(n).normal(size=(2, n))
    expected = dct(zscore(scores, axis=1) / np.sqrt(n), norm="ortho")[:, 1 : n // 2 + 1]
    np.testing.assert_allclose(_cosines(_standard(scores))[0], expected, atol=1e-12)


GROWTH = 1000 + (10 + lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=100))).cumsum()


@pytest.mark.parametrize("dates", [None, DAYS])
def test_a_series_that_never_turns_is_declined(dates):
    assert (np.diff(GROWTH) > 0).all()
    with pytest.raises(Declined, match="grows fast"):
        conformal.IntervalCalibration(np.full(100, 1000), GROWTH, dates=dates)


def test_a_smooth_series_that_rises_and_falls_is_no_typed_pattern():
    steps = (8 * np.sin(ROWS[:60] / 6) + np.random.default_rng(0).normal(size=60)).round()
    assert is_series(200 + steps.cumsum())
    assert not is_series(2 + np.sin(ROWS[:60] / 6))


def test_a_rise_with_small_dips_is_not_sorted():
    rng = np.random.default_rng(0)
    assert is_series(rng.normal(3, 1, 40).cumsum() - 4.5 * np.isin(ROWS[:40], [10, 30]))
    assert not is_series(np.sort(rng.random((2, 20))).ravel())


def test_rows_sorted_by_the_prediction_are_not_declined():
    rng = np.random.default_rng(0)
    rates = np.sort(rng.lognormal(2, 1.5, 1000))
    assert "drift term" in str(conformal.intervals(rates, rng.poisson(rates), [1]).guarantee)


def test_a_few_dated_rows_are_read_too():
    with pytest.raises(Declined, match="grows fast"):
        conformal.IntervalCalibration(np.full(16, 1000), GROWTH[:16], dates=DAYS[:16])


@pytest.mark.parametrize("n", [20, 60, 500])
def test_sorted_samples_and_formulas_get_the_textbook_answer(n):
    drawn = np.sort(np.random.default_rng(0).normal(size=n))
    formulas = np.geomspace(1, 99, n).round(2), np.sqrt(ROWS[:n]).round(2), np.linspace(0, 1, n)
    for y in (drawn, np.sort(np.abs(drawn)), *formulas):
        assert not conformal.intervals(ZERO[:n], y, [0]).notes
        both = np.zeros(2 * n), np.append(y, 10 * y), [0]
        assert not conformal.intervals(*both, groups=np.repeat([0, 1], n), test_groups=[0]).notes


def test_short_groups_are_read_together():
    groups, missed = np.repeat(np.arange(60), 10), []
    for errors in np.random.default_rng(0).normal(size=(20, 60, 20)) * (1 + ROWS[:20] / 10):
        held = conformal.IntervalCalibration(ZERO[:600], errors[:, :10].ravel(), groups=groups)
        upper = held.predict_interval(ZERO[:600], groups=groups).upper
        missed.append(np.mean(np.abs(errors[:, 10:]).ravel() > upper))
    assert 0.04 < np.mean(missed) < 0.12  # The standard error is 0.005; the textbook misses 0.3.
    for y in (np.sort(np.abs(errors[:4, :10])), np.outer(ROWS[1:5], ROWS[1:11])):
        typed = conformal.intervals(ZERO[:40], y.ravel(), [0], groups=groups[:40], test_groups=[0])
        assert not typed.notes


def test_a_long_formula_is_no_series():
    x = np.linspace(0, 3, 5000)
    assert not conformal.intervals(x, x**2, [0]).notes


def test_rounding_errors_are_no_series():
    rng, line = np.random.default_rng(0), np.linspace(0, 10, 100)
    assert not conformal.intervals(line, pd.Series(line + 0.1, DAYS), [0]).notes
    held = 10 * rng.normal(size=100)
    assert not conformal.intervals(held, held + np.sort(rng.normal(size=100)).round(1), [0]).notes


def test_a_few_dates_do_not_hide_the_other_rows():
    with pytest.raises(Declined, match="grows fast"):
        conformal.IntervalCalibration(np.full(100, 1000), GROWTH, dates=DAYS.where(ROWS[:100] < 3))


def test_a_long_series_is_read_all_along():
    rng, times = np.random.default_rng(0), np.arange(100_000)
    errors = rng.normal(size=100_000) * (1 + times / 100_000)
    found = conformal.intervals(np.zeros(50_000), errors[:50_000], [0])
    assert 0.04 < np.mean(np.abs(errors[50_000:]) > found.upper[0]) < 0.1  # The textbook's is 0.24.
    for period in range(90, 106):  # About as long as the stretches.
        cycle = 3 * np.sin(2 * np.pi * times[:50_000] / period) + rng.normal(size=50_000)
        assert not drifts(np.abs(cycle), (cycle, 0 * cycle))


def test_errors_that_grow_too_fast_are_declined():
    with pytest.raises(Declined, match="grows fast"):
        conformal.intervals(ZERO, np.random.default_rng(0).normal(size=1000) * ROWS, [0])


def test_errors_in_runs_count_double():
    errors = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=300))
    found = conformal.intervals(ZERO[:300], errors, [0])
    assert found.upper[0] == conformal.quantile(np.abs(errors), alpha=0.05)
    assert [note.key for note in found.notes] == ["series"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"n": 60, "growth": 2}, {"growth": 1, "bias": 1}, {"n": 200, "growth": 1, "walk": 1}],
)
@pytest.mark.parametrize("alpha", [0.02, 0.1])
def test_the_level_holds_on_short_forecasts_only_by_default(settings, alpha):
    scenario, rng, missed = audit.scenarios["short_forecasts"], np.random.default_rng(0), []
    for drawn in (scenario.draw(rng, **settings) for _ in range(200)):
        with suppress(Declined):
            both = [conformal.intervals(*drawn.args, alpha=alpha, robust=r) for r in (True, False)]
            missed.append([np.mean(abs(drawn.truth - f.estimate) > f.width / 2) for f in both])
    found, plain = np.mean(missed, axis=0) / alpha
    assert len(missed) > 170
    assert 0.3 < found < 1.1 < 1.6 < plain  # The first has a standard error below 0.15.


@pytest.mark.parametrize(("n", "most"), [(100, 1.3), (1000, 1.05)])
def test_steady_forecasts_pay_little(n, most):
    scenario, rng = audit.scenarios["short_forecasts"], np.random.default_rng(0)
    drawn = (scenario.draw(rng, n=n, growth=1) for _ in range(200))
    assert np.mean([conformal.intervals(*each.args).width[0] for each in drawn]) < most * 2 * 1.67


@pytest.mark.parametrize("n", [9, 12, 20, 30, 60, 200])
def test_exchangeable_rows_are_never_declined_and_seldom_widened(n):
    drawn = np.random.default_rng(n).normal(size=(500, 2, n))
    weights = [order_of(abs(e), True, (p + e, p)).weight for e, p in drawn]
    assert np.count_nonzero(np.array(weights) > 1) <= 12  # About 1 in 100.


FAINT = np.random.default_rng(1).normal(size=100) * (1 + ROWS[:100] / 300)


@pytest.mark.parametrize("index", [DAYS, DAYS.tz_localize("UTC"), DAYS.to_period(), DAYS.date])
@pytest.mark.parametrize(
    "call",
    [
        lambda y: conformal.intervals(0 * y, y, [0]),
        lambda y: conformal.intervals(0 * y, y, [0], groups=ZERO[:100], test_groups=[0]),
        lambda y: conformal.select(0 * y, y, [0], above=0),
        lambda y: conformal.outliers(y.abs(), [0]),
        lambda y: conformal.risk_control(y.abs().to_frame() / 10),
        lambda y: conformal.learn_then_test(y.abs().to_frame() / 10, target=0.5),
        lambda y: conformal.boxes(0 * y.to_frame(), y.to_frame(), [[0]]),
        lambda y: conformal.CVPlus(Ridge()).fit(0 * y.to_frame(), y).predict_interval([[0]]),
    ],
)
def test_dates_show_a_series_in_either_direction(call, index):
    dated = pd.Series(FAINT, index)
    found = call(dated)
    assert "drift term" in str(found.guarantee)
    assert "drift term" in str(call(dated[::-1]).guarantee)
    assert "drift term" not in str(call(dated.reset_index(drop=True)).guarantee)
    assert "drift term" not in str(call(dated.sample(frac=1, random_state=0)).guarantee)


def test_the_command_reads_a_column_of_dates(tmp_path):
    table = pd.DataFrame({"Date": DAYS, "prediction": 0, "y": FAINT})
    expected = conformal.IntervalCalibration(ZERO[:100], FAINT, dates=DAYS).predict_interval([0])
    assert expected.upper[0] > conformal.quantile(np.abs(FAINT), alpha=0.1)
    for rows in (table, table[::-1]):
        rows.to_csv(path := tmp_path / "days.csv", index=False)
        printed = " ".join(run_soric("conformal", path, path).out.split())
        assert f"median {expected.width[0]:.4g}" in printed
        assert "dates 'Date'" in printed


@pytest.mark.parametrize("dates", [range(100), ["soon"] * 100, DAYS[:5]])
def test_bad_dates_are_refused(dates):
    with pytest.raises(ValueError, match="dates"):
        conformal.IntervalCalibration(ZERO[:100], FAINT, dates=dates)


def test_a_walk_is_declined_though_the_seasons_repeat():
    season = 20 * np.sin(2 * np.pi * ROWS / 1000)
    with pytest.raises(Declined, match="random walk"):
        conformal.intervals(season, season + WALK, season)


def misses(errors, n, **options):
    """The share of the later errors outside the interval; none if it is declined."""
    try:
        found = conformal.intervals(ZERO[:n], errors[:n], [0], **options)
    except Declined:
        return 0.0
    return np.mean(np.abs(errors[n:]) > found.upper[0])


def test_the_level_holds_on_a_short_walk_under_noise():
    steps, noise = np.random.default_rng(0).normal(size=(2, 200, 300))
    walks = steps.cumsum(axis=1) + 2 * noise
    assert np.mean([misses(each, 100) for each in walks]) < 0.1  # The standard error is 0.015.
    assert np.mean([misses(each, 100, robust=False) for each in walks]) > 0.4


def test_the_level_holds_where_the_spread_grows_by_half():
    noise = np.random.default_rng(0).normal(size=(200, 700))
    growing = noise * (1 + ROWS[:700] / 1000)
    assert np.mean([misses(each, 500) for each in growing]) < 0.11  # The standard error is 0.004.
    assert np.mean([misses(each, 500, robust=False) for each in growing]) > 0.18
    assert np.mean([misses(each, 500) for each in noise]) > 0.095


def test_smooth_errors_are_not_taken_for_a_typed_pattern():
    noise = np.random.default_rng(0).normal(size=(20, 1000))
    smooth = np.abs(lfilter([1], [1, -1.8, 0.82], noise))
    assert all(is_series(each) for each in smooth)
    assert all(is_series(each, sparse=True) for each in (10 * smooth).round())
    assert not any(is_series(each * 1.0) for each in (ROWS, ROWS % 7, ROWS % 10))


def test_rows_sorted_by_a_rounded_response_are_not_declined():
    rng = np.random.default_rng(0)
    y = np.sort(rng.lognormal(2, 1, 300).round())
    predictions = y.min() + 0.1 * rng.normal(size=300).cumsum()
    assert drifts(np.abs(y - predictions))
    assert "drift term" in str(conformal.intervals(predictions, y, [0]).guarantee)


def test_the_tails_of_a_distribution_count_for_more_in_a_series():
    found, plain = (
        conformal.PredictiveDistribution(ZERO, ERRORS, robust=robust) for robust in (True, False)
    )
    limits = found.quantile([0], [0.05, 0.5, 0.95])
    tail = 0.05 / 2 ** -np.log10(0.05)
    np.testing.assert_array_equal(limits, plain.quantile([0], [tail, 0.5, 1 - tail]))
    assert conformal.intervals(ZERO, ERRORS, [0], symmetric=False).lower[0] == limits[0, 0]
    assert found.predict_interval([0]).upper[0] == limits[0, 2]
    np.testing.assert_allclose(found.cdf([0] * 3, limits[0], rng=0), [0.05, 0.5, 0.95], atol=0.004)


def test_venn_abers_allows_twice_the_odds_in_a_series():
    y = X[:, 0] > 0
    scores = np.where(y, 1, -1) * (2 - np.abs(ERRORS))
    found, plain = (conformal.VennAbers(scores, y, robust=robust) for robust in (True, False))
    new = np.linspace(-1, 1, 9)
    wide, narrow = (logit(each.bounds(new)) for each in (found, plain))
    np.testing.assert_allclose(wide - narrow, np.log([0.5, 2])[:, None, None] * np.ones((9, 2)))
    np.testing.assert_array_equal(found.predict_proba(new), plain.predict_proba(new))
    assert found.predict_set(new).to_lists() == plain.predict_set(new, alpha=0.05).to_lists()


def test_evalues_are_halved_in_a_series():
    held, plain = (conformal.IntervalCalibration(ZERO, ERRORS, robust=r) for r in (True, False))
    found = conformal.e_intervals(held, [0])
    assert found.upper[0] == conformal.e_intervals(plain, [0], alpha=0.05).upper[0]
    assert "drift term" in str(found.guarantee)
    earned = conformal.e_intervals(held, [0], width=found.width[0])
    assert earned.levels[0] == pytest.approx(0.1)


def test_the_command_can_ignore_the_order(tmp_path):
    path = tmp_path / "days.csv"
    pd.DataFrame({"prediction": ZERO, "y": ERRORS}).to_csv(path, index=False)
    assert "drift term" in run_soric("conformal", path, path).out
    assert "drift term" not in run_soric("conformal", path, path, "--no-robust").out


def test_the_interval_of_a_coverage_allows_for_spells_of_misses():
    scenario, rng = audit.scenarios["coverage_in_spells"], np.random.default_rng(0)
    missed, widened = [], 0
    for drawn in (scenario.sample(rng) for _ in range(200)):
        both = (conformal.coverage(*drawn.args, robust=robust) for robust in (True, False))
        missed.append([not each.lower[0] <= drawn.truth <= each.upper[0] for each in both])
        widened += bool(conformal.coverage(drawn.args[0], rng.permutation(drawn.args[1])).notes)
    found, plain = np.mean(missed, axis=0)
    assert found < 0.08 < 0.2 < plain  # The standard error at 0.05 is 0.015.
    assert widened <= 4


def test_the_interval_of_a_coverage_holds_on_a_calm_stretch():
    fixed = conformal.intervals(np.zeros(9), np.full(9, 1.645), np.zeros(100))
    noise = np.random.default_rng(0).normal(size=(200, 200))
    errors = lfilter([0.19**0.5], [1, -0.9], noise)[:, 100:]
    found = [conformal.coverage(fixed, each) for each in errors]
    # From the misses alone it is 0.15. The standard error at 0.05 is 0.015.
    assert np.mean([not each.lower[0] <= 0.9 <= each.upper[0] for each in found]) < 0.07
    assert np.median([each.lower[0] for each in found]) > 0.55
