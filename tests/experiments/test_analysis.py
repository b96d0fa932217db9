"""Estimates against their definitions and tea-tasting's numbers, and evidence against limits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import soric
from soric import audit, experiments
from soric.experiments import Comparison, Ratio, analyze, from_summaries
from soric.sequential import TwoProportions, spending_bounds
from tests.support import CONFIDENCE


def users(size=3000, seed=0):
    rng = np.random.default_rng(seed)
    treated, habit = rng.random(size) < 0.5, rng.gamma(2, 1, size)
    sessions, earlier = 1 + rng.poisson(habit, (2, size))
    return pd.DataFrame(
        {
            "arm": np.where(treated, "new", "control"),
            "day": np.arange(size) * 5 // size,
            "sessions": sessions,
            "orders": rng.binomial(sessions, 0.2 + 0.06 * treated),
            "spend": 5 * habit + rng.gamma(2, 2 + 0.6 * treated),
            "past_sessions": earlier,
            "past_orders": rng.binomial(earlier, 0.2),
            "past": 5 * habit + rng.gamma(2, 2, size),
            "region": rng.choice(["north", "south", "west"], size),
        }
    )


USERS = users()
RATE = Ratio("orders", "sessions")
# Effect and its standard error from tea-tasting 1.14.0's Mean and RatioOfMeans on these users.
TEA_TASTING = [
    ("spend", None, (1.74435667284, 0.288144640038)),
    ("spend", "past", (1.22788429882, 0.156030502484)),
    (RATE, None, (0.060751086893, 0.00878784084741)),
    (RATE, Ratio("past_orders", "past_sessions"), (0.0607056787336, 0.00878682500547)),
]


def summarised(frame, by=("day", "arm")):
    grouped = frame.groupby(list(by), sort=False)["spend"]
    return grouped.agg(n="size", mean="mean", variance="var").reset_index()


def assert_same(found, expected, names=("estimate", "se", "lower", "upper", "lift_lower", "e")):
    for name in names:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8)


@pytest.mark.parametrize("time", [None, "day"])
@pytest.mark.parametrize(("metric", "covariate", "expected"), TEA_TASTING)
def test_estimates_are_tea_tastings(metric, covariate, expected, time):
    found = analyze(USERS, metrics=metric, covariates=covariate, time=time)
    assert (found.estimate[0], found.se[0]) == pytest.approx(expected, rel=1e-9)


def test_regression_adjustment_is_least_squares():
    X = pd.get_dummies(USERS[["past", "past_orders", "region"]], dtype=float)
    X = (X - X.mean()).to_numpy()
    residuals = USERS["spend"] - X @ np.linalg.lstsq(X, USERS["spend"])[0]
    arms = residuals.groupby(USERS["arm"])
    covariates = {"spend": ["past", "past_orders", "region", "past"]}
    found = analyze(USERS, metrics=["orders", "spend"], covariates=covariates)
    assert found.estimate[1] == pytest.approx(arms.mean().diff().iloc[1])
    assert found.se[1] == pytest.approx(np.hypot(*arms.sem()))
    assert found.se[0] == analyze(USERS, metrics="orders").se[0]


def test_the_evalue_and_limits_are_their_definitions():
    found = analyze(USERS, metrics="spend")
    x, y = (USERS["spend"][USERS["arm"] == arm] for arm in ("new", "control"))
    t = min(stats.ttest_ind(x, y, equal_var=equal).statistic for equal in (True, False))
    se = (x.mean() - y.mean()) / t
    df = stats.ttest_ind(x, y, equal_var=False).df
    spreads = 32 / (1 / len(x) + 1 / len(y)) / np.array([2.5e3, 4e4, 1e6, 3e7])

    def evalue(null):
        z = stats.norm.isf(stats.t.sf(abs(x.mean() - y.mean() - null) / se, df))
        ratios = stats.norm.pdf(z, scale=np.sqrt(1 + spreads)) / stats.norm.pdf(z)
        return ratios @ [0.22, 0.58, 0.14, 0.06]

    assert found.e[0] == pytest.approx(evalue(0), rel=1e-4)
    assert (evalue(found.lower[0]), evalue(found.upper[0])) == pytest.approx((20, 20), rel=1e-4)
    critical = (found.upper[0] - found.estimate[0]) / found.se[0]

    def fieller(ratio):
        return abs(x.mean() - ratio * y.mean()) - critical * np.hypot(x.sem(), ratio * y.sem())

    ends = [optimize.brentq(fieller, x.mean() / y.mean(), far) - 1 for far in (0, 9)]
    assert (found.lift_lower[0], found.lift_upper[0]) == pytest.approx(ends)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.convert_dtypes().astype({"arm": "category"}),
        lambda frame: pl.from_pandas(frame).cast(
            {"arm": pl.Categorical, "orders": pl.Decimal(9, 2)}
        ),
        lambda frame: frame.assign(day=pd.to_datetime(frame["day"] + 0.3, unit="D", utc=True)),
        lambda frame: frame.assign(day="Day " + (frame["day"] + 8).astype(str))[::-1],
    ],
)
def test_every_kind_of_frame_gives_one_answer(convert):
    options = {"metrics": ["spend", RATE], "covariates": "region", "time": "day"}
    found, expected = analyze(convert(USERS), **options), analyze(USERS, **options)
    assert_same(found, expected)
    np.testing.assert_array_equal(found.looks.n, expected.looks.n)


@pytest.mark.parametrize("time", [None, "day"])
def test_compiled_sums_equal_numpys(monkeypatch, time):
    options = {"metrics": RATE, "covariates": "past", "time": time}
    expected = analyze(USERS, **options)
    monkeypatch.setattr(experiments.units, "_COMPILED_FROM", 0)
    monkeypatch.setattr(experiments.units, "_BLOCK", 700)
    assert_same(analyze(USERS, **options), expected)


def test_users_daily_summaries_totals_wide_tables_and_the_process_agree():
    expected, daily = analyze(USERS, metrics="spend", time="day"), summarised(USERS)
    totals = pd.concat(
        summarised(USERS[USERS["day"] <= day], ["arm"]).assign(day=day) for day in range(5)
    )
    new, control = (daily[daily["arm"] == arm].set_index("day") for arm in ("new", "control"))
    wide = new.join(control.add_prefix("control_")).reset_index()
    process = Comparison()
    for row in wide.itertuples():
        process.update_summary(
            *(row.n, row.mean, row.variance**0.5),
            *(row.control_n, row.control_mean, row.control_variance**0.5),
        )
    for found in (
        from_summaries(daily[::-1]),
        from_summaries(totals, cumulative=True),
        from_summaries(wide),
        process.analysis(),
    ):
        assert_same(found, expected)
        np.testing.assert_allclose(found.looks.estimate, expected.looks.estimate)
    assert process.interval == pytest.approx((expected.lower[0], expected.upper[0]))
    with pytest.raises(soric.InputError, match="running totals"):
        from_summaries(totals)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10**6),
    alternative=st.sampled_from(["two-sided", "greater", "less"]),
    planned_n=st.sampled_from([None, 3000]),
    margin=st.sampled_from([None, {"b": 0.05}, {"b": "3%"}]),
)
def test_decisions_agree_with_both_intervals(seed, alternative, planned_n, margin):
    rng = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(
        [range(6), list("ab"), range(2), list("ABC")], names=["experiment", "metric", "day", "arm"]
    ).to_frame(index=False)
    effects = rng.normal(0, 0.12, (12, 1, 3)).repeat(2, axis=1).ravel()
    table = table.assign(n=500, mean=2 + effects + rng.normal(0, 0.045, 72), variance=1.0)
    options = {"alternative": alternative, "planned_n": planned_n, "margin": margin}
    found = from_summaries(table, cumulative=False, **options)
    assert found.labels[:3].tolist() == ["0: a: B", "0: a: C", "0: b: B"]
    np.testing.assert_array_equal(found.rejected, found.adjusted <= 0.05)
    for lower, upper, null in (
        (found.lower, found.upper, found.null),
        (found.lift_lower, found.lift_upper, found.null / found.baseline),
    ):
        np.testing.assert_array_equal(found.rejected, (lower > null) | (upper < null))


def test_a_plan_uses_the_spending_bounds_and_ends_when_it_is_reached():
    table = {"day": np.arange(12) // 2, "arm": list("AB") * 6, "n": np.full(12, 10**6)}
    table |= {"mean": np.tile([9, 9.0015], 6), "variance": np.ones(12)}
    found, design = (
        from_summaries(table, planned_n=8e6),
        spending_bounds(4, alpha=0.05, alternative="two-sided"),
    )
    se = np.sqrt(2e-6 / np.arange(1, 5))
    np.testing.assert_allclose((found.looks.upper[0, :4] - 0.0015) / se, design.z, rtol=1e-5)
    repeated = design.test(z=[np.nan] * 3 + [0.0015 / se[-1]]).pvalue
    assert found.p[0] == pytest.approx(repeated, rel=0.01)
    assert (found.n[0], found.notes[0].key) == (8e6, "past_plan")
    planned, plain = (analyze(USERS, metrics="spend", planned_n=n) for n in (3000, None))
    assert planned.upper - planned.lower < 0.7 * (plain.upper - plain.lower)


def test_guardrails():
    table = {"metric": list("ssll"), "arm": list("ABAB"), "n": [10**5] * 4}
    table |= {"mean": [10, 9.98, 200, 203], "variance": [25, 25, 1e4, 1e4]}
    found = from_summaries(table, margin={"s": "2%", "l": 5}, lower_is_better="l")
    assert found.verdict.tolist() == ["within margin"] * 2
    assert found.null.tolist() == pytest.approx([-0.2, 5])
    assert not from_summaries(table, margin={"s": 0.03, "l": "1%"}, lower_is_better="l").n_rejected


def counts(n_x, n_y, rate=0.1, lift=1.0):
    n = np.column_stack([n_y, n_x])
    hits = (n * np.reshape(rate, (-1, 1)) * [1, lift]).round().ravel()
    return {
        "day": np.arange(n.size) // 2,
        "arm": ["A", "B"] * len(n),
        "n": n.ravel(),
        "successes": hits,
    }


@pytest.mark.parametrize(
    ("n_x", "split", "expected"),
    [
        ([5000, 4990, 5010], None, "ok"),
        ([4700, 4690, 4710], None, "mismatch"),
        ([5000, 5000, 4400], None, "mismatch"),
        ([4700, 4690, 4710], {"A": 53, "B": 47}, "ok"),
        ([1000, 990, 1010], None, "not checked"),
        ([1000, 990, 1010], 0.1, "ok"),
        ([1000, 990, 1010], {"experiment": (8, 1)}, "mismatch"),
        ([3000, 5000, 7000], None, "not checked"),
    ],
)
def test_the_split_is_checked(n_x, split, expected):
    table = counts(n_x, 10_000 - np.array(n_x), lift=1.5)
    found = from_summaries(table, split=split, cumulative=False)
    assert (found.split[0], found.rejected[0]) == (expected, expected != "mismatch")


def test_the_split_test_seldom_errs_and_ignores_a_metric_of_buyers():
    sizes = np.random.default_rng(0).poisson(300, (2000, 30, 2))
    table = dict(
        zip(("experiment", "day", "arm"), np.indices(sizes.shape).reshape(3, -1), strict=True)
    )
    found = from_summaries(table | {"n": sizes.ravel(), "successes": 0 * sizes.ravel()})
    assert (found.split != "ok").sum() <= stats.binom.ppf(CONFIDENCE, 2000, 0.002)
    table = {"metric": list("oobb"), "arm": list("ABAB"), "n": [500, 900, 9000, 9000]}
    assert from_summaries(table | {"successes": [50] * 4}).split.tolist() == ["ok", "ok"]


def test_a_ramp_with_a_drifting_baseline_is_no_effect():
    table = counts([1000, 5000, 25_000], [49_000, 45_000, 25_000], rate=[0.1, 0.15, 0.2])
    rate = table["successes"] / table["n"]
    means = {**table, "mean": rate, "variance": rate * (1 - rate)}
    for each in (table, means):
        assert from_summaries(each, cumulative=False).estimate[0] == pytest.approx(0, abs=1e-12)
    totals = table | {k: table[k].reshape(3, 2).cumsum(axis=0).ravel() for k in ("n", "successes")}
    with pytest.raises(soric.Declined, match="change of split"):
        from_summaries(totals, cumulative=True)
    steady = counts([1000, 6000, 31_000], [49_000, 94_000, 119_000], lift=1.2)
    assert from_summaries(steady, cumulative=True).rejected[0]


def test_counts_get_the_exact_test():
    found = from_summaries(counts([5000, 4000], [5000, 4010], lift=1.3))
    test = TwoProportions().update_counts(650, 5000, 500, 5000).update_counts(520, 4000, 401, 4010)
    assert (found.e[0], found.lower[0], found.upper[0]) == pytest.approx(
        (test.evalue, *test.interval)
    )
    assert found.guarantee.kind == "finite-sample"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda bad: bad.assign(variance=-1.0), "negative variance"),
        (lambda bad: bad.assign(mean=np.nan), "no mean"),
        (lambda bad: bad.assign(n=0.5), "whole numbers"),
        (lambda bad: bad.assign(day=0), "repeats"),
        (lambda bad: bad.replace("control", "old"), "names the control"),
        (lambda bad: bad[bad["arm"] == "control"], "no arm besides"),
    ],
)
def test_one_bad_experiment_is_set_aside_by_name(spoil, message):
    good = summarised(USERS).assign(experiment="good")
    bad = spoil(good.assign(experiment="bad"))
    found = from_summaries(pd.concat([bad, good]), cumulative=False)
    assert found.verdict[-1] == "higher" and set(found.verdict[:-1]) <= {"set aside"}
    assert "'bad" in found.notes[0] and message in found.notes[0]
    with pytest.raises(soric.InputError):
        from_summaries(bad, cumulative=False)


def test_missing_values():
    gaps = USERS.assign(spend=USERS["spend"].where(USERS.index > 0), past=USERS["past"].shift())
    found = analyze(gaps, metrics=["spend", "orders"], covariates="past")
    assert found.verdict.tolist() == ["set aside", "higher"]
    assert [note.key for note in found.notes[:2]] == ["set_aside", "filled_covariates"]
    unnamed = USERS.assign(region=USERS["region"].where(USERS["region"] != "west"))
    assert_same(*(analyze(each, metrics="spend", covariates="region") for each in (unnamed, USERS)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "sped"}, "no column 'sped'"),
        ({"metrics": "region"}, "must hold numbers"),
        ({"metrics": []}, "at least one"),
        ({"covariates": "spend"}, "known beforehand"),
        ({"control": "old"}, "names the control"),
        ({"split": (1, 1, 1)}, "3 shares"),
        ({"split": {"control": 1}}, "no share for 'new'"),
        ({"margin": {"orders": 1}}, "no metric"),
        ({"margin": -1}, "size of the loss"),
        ({"planned_n": 0}, "whole number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(soric.InputError, match=message):
        analyze(USERS, **{"metrics": "spend", **options})


def test_constants_tiny_arms_and_distant_values():
    flat = analyze(USERS.assign(spend=0.1), metrics="spend", covariates="past", time="day")
    assert (flat.rejected[0], flat.lower[0]) == (False, -np.inf)
    assert not analyze({"arm": [0, 1, 1], "y": [1, 90, 91]}, metrics="y").n_rejected
    far = analyze(USERS.assign(spend=USERS["spend"] + 1e9), metrics="spend", time="day")
    assert far.se[0] == pytest.approx(analyze(USERS, metrics="spend").se[0], rel=1e-6)


def test_the_simulation_catches_a_small_arm_without_the_guards(monkeypatch):
    def unguarded(*arguments, **options):
        seen = experiments.estimates.estimate(*arguments, **options)
        return seen._replace(scale=seen.se + 1e-9, skew_x=0 * seen.se, skew_y=0 * seen.se)

    monkeypatch.setattr(experiments.units, "estimate", unguarded)
    scene = audit.scenarios["daily_users"].using(law="revenue", share=0.05)
    assert not audit.simulate("analyze", scene, n_reps=80, rng=0, confidence=CONFIDENCE).holds


def test_a_plan_holds_where_one_arm_buys_seldom_and_dearly():
    rng, shape = np.random.default_rng(1), (500, 10, 180)
    test, day, _ = np.indices(shape).reshape(3, -1)
    price = np.where(rng.random(len(day)) < 0.5, 5, 1)
    spend = price * rng.lognormal(3, 1, len(day)) * (rng.random(len(day)) < 0.1 / price)
    table = {"test": test, "day": day, "arm": price, "spend": spend}
    found = analyze(
        table, metrics="spend", control=1, time="day", experiment="test", planned_n=1800
    )
    missed = ((found.looks.lower > 0) | (found.looks.upper < 0)).any(axis=1)
    assert missed.sum() <= stats.binom.ppf(CONFIDENCE, 500, 0.05)


def test_the_report_speaks_plainly(tmp_path):
    found = analyze(USERS.replace("new", "<b>"), metrics="spend", time="day")
    found.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "With &lt;b&gt;, spend is higher than" in page and page.count("<img") == 2


@pytest.mark.parametrize("planned_n", [None, 4000])
@pytest.mark.parametrize("side", [0, 1])
def test_one_outlier_does_not_hide_a_plain_effect(side, planned_n):
    arm = np.arange(4000) % 2
    y = np.random.default_rng(0).normal(10 + 3 * arm)
    y[side] = 200
    found = analyze({"arm": arm, "y": y}, metrics="y", planned_n=planned_n)
    assert found.verdict[0] == "higher"
    assert 1 < found.lower[0] < 3 < found.upper[0] < 5
    at_limit = analyze(
        {"arm": arm, "y": y - arm * found.lower[0] * 0.999}, metrics="y", planned_n=planned_n
    )
    assert at_limit.adjusted[0] == pytest.approx(0.05, rel=0.1)


def test_arms_that_are_nearly_constant_wait_for_their_rare_values():
    arm = np.arange(80) % 2
    net = np.where(arm, -5.0, -1.0)  # The cost of a user, which rare buyers repay.
    net[20] = 2
    assert not analyze({"arm": arm, "y": net}, metrics="y").rejected[0]
    net += np.random.default_rng(0).normal(size=80)
    assert analyze({"arm": arm, "y": net}, metrics="y").rejected[0]


def test_a_few_tiny_purchases_bound_nothing():
    y = np.zeros(400)
    y[:3] = 0.1, 0.2, 0.5
    found = analyze({"arm": np.arange(400) % 2, "y": y}, metrics="y")
    assert (found.lower[0], found.upper[0]) == (-np.inf, np.inf)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_rows_of_one_user_are_declined_if_they_were_randomised_together(kind):
    rng = np.random.default_rng(0)
    user, y = rng.integers(300, size=1000), rng.normal(size=1000)
    arm = rng.integers(2, size=1000)

    def rows(ids, arms, **more):
        return kind({"User ID": ids, "arm": arms, "y": y, **more})

    for ids in (user, user.astype(str)):
        with pytest.raises(soric.Declined, match="'User ID' repeats"):
            analyze(rows(ids, user % 2), metrics="y")
    expected = analyze({"arm": arm, "y": y}, metrics="y").lower
    for ids in (user, np.arange(1000), np.where(y > 0, np.nan, np.arange(1000))):
        assert analyze(rows(ids, arm), metrics="y").lower == expected
    shared = rows(np.arange(1000) // 2, arm, test=np.arange(1000) % 2)
    assert analyze(shared, metrics="y", experiment="test").m == 2


def test_a_direction_without_a_margin_is_refused():
    with pytest.raises(soric.InputError, match="'spend' has no margin"):
        analyze(USERS, metrics="spend", lower_is_better="spend", alternative="greater")


def test_a_row_of_totals_is_no_arm():
    table = {"arm": ["A", "B", "Total"], "n": [9000, 9000, 18000], "successes": [500, 700, 1200]}
    assert from_summaries(table).verdict.tolist() == ["higher", "set aside"]


def test_a_first_look_past_the_plan_is_pointed_out():
    for size, time, noted in ((1000, None, True), (1000, "day", False), (3000, None, False)):
        found = analyze(USERS, metrics="spend", planned_n=size, time=time)
        assert ("began_past_plan" in [note.key for note in found.notes]) == noted


def test_only_a_metric_with_negative_values_can_fall_by_more_than_everything():
    bought = 1.0 * (np.arange(2000) < 30)
    frame = {"arm": np.repeat(["A", "B"], 1000), "bought": bought}
    frame["profit"] = bought - 0.001
    found = analyze(pd.DataFrame(frame), metrics=["bought", "profit"])
    assert found.lift_lower[0] == -1
    assert found.lift_lower[1] < found.lift[1] < -1
    counts = pd.DataFrame({"arm": ["A", "B"], "n": 1000, "successes": [30, 0]})
    assert from_summaries(counts).lift_lower[0] == -1
