import copy
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from soric import InputError, conformal
from soric.conformal import Adaptive, adaptive
from tests.cli.runner import refusal, run_soric

METHODS = ["tracking", "aci"]
NOISE = np.random.default_rng(0).standard_normal(4000)
ZERO = np.zeros(4000)


def literal_radii(scores, method, step, delay):
    level, scale, radii = math.log(math.log(10)) if method == "tracking" else 0.95, 0, []
    quick, growth, odds, over = 0, 0, 0, 0
    for t in range(len(scores)):
        n = max(0, t - delay)
        if n > 10:
            gain = np.subtract(*stats.expon.logpdf(scores[n - 1], scale=[quick, scale]))
            odds, smoothed = np.clip(0.98 * odds + gain, -9, 9), 0.9 * quick + 0.1 * scores[n - 1]
            growth = np.clip(growth + 0.04 * math.log(smoothed / quick), 0, 0.1)
            quick = smoothed * (1 + growth)
        elif n:
            quick = scores[:n].mean()
        if n:
            excess = ((scores[n - 1] > radii[n - 1]) - 0.1) * np.isfinite(radii[n - 1])
            level, over = level + step * excess, over + excess
            scale += (scores[n - 1] - scale) * max(0.01, 1 / n)
        if n < 10:
            radii.append(np.inf)
        elif method == "tracking":
            both = [scale, quick * (1 + growth * delay)]
            radii.append(np.average(both, weights=np.exp([4, odds])) * math.exp(level))
        elif level > n / (n + 1):  # The conformal quantile would be infinite.
            radii.append(scores[:n].max() * math.exp((level - n / (n + 1)) / 0.1))
        else:
            radii.append(conformal.quantile(scores[max(0, n - 512) : n], alpha=1 - level))
        radii[-1] *= 1 + 70 * max(over + 0.5, 0) * max(1 / max(n, 1) - 1 / 500, 0)
    return np.array(radii)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("delay", [0, 3])
def test_radii_match_the_definition(method, delay):
    found = adaptive(
        ZERO[:800], NOISE[:800], method=method, delay=delay, step=0.0013, recenter=False
    )
    np.testing.assert_allclose(
        found.upper, literal_radii(np.abs(NOISE[:800]), method, 0.0013, delay)
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "y",
    [
        NOISE,
        NOISE * np.repeat([1, 30, 0.1, 3], 1000),
        NOISE + np.arange(4000) / 10,
        NOISE.cumsum(),
        NOISE / np.roll(NOISE, 1),
        NOISE * np.exp(np.arange(4000) / 500),
    ],
)
def test_long_run_coverage_with_finite_intervals(method, y):
    found = adaptive(ZERO, y, method=method)
    assert found.realised_coverage == pytest.approx(0.9, abs=0.01)
    assert np.isfinite(found.width).tolist() == [False] * 10 + [True] * 3990


@pytest.mark.parametrize("factor", [20, 1000])
def test_growing_noise_is_covered_within_300_times(factor):
    series = NOISE[:3900].reshape(-1, 300) * np.geomspace(1, factor, 300)
    covered = [adaptive(ZERO[:300], y).realised_coverage for y in series]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.012)  # The steady scale alone gives 0.86.


@pytest.mark.parametrize("factor", [10, 1000])
def test_growing_noise_is_covered_within_100_times_only_with_the_budget(factor):
    noise = np.random.default_rng(1).standard_normal((100, 100))
    fresh = Adaptive().to_json()
    lax = fresh.replace('"version": 3', '"version": 2')
    with_budget, without = (
        np.mean(
            [
                conformal.from_json(state).run(ZERO[:100], y).realised_coverage
                for y in noise * np.geomspace(1, factor, 100)
            ]
        )
        for state in (fresh, lax)
    )
    # The standard errors are below 0.003. Past 0.92 the intervals would be wider than needed.
    assert 0.92 > with_budget > 0.895 > 0.885 > without


def test_a_fixed_width_fails_where_tracking_holds():
    y = NOISE * np.repeat([1, 3], 2000)
    assert (
        conformal.coverage(
            conformal.intervals(ZERO[:2000], y[:2000], ZERO[2000:]), y[2000:]
        ).coverage
        < 0.5
    )
    assert conformal.coverage(adaptive(ZERO, y), y).coverage > 0.89


@pytest.mark.parametrize("method", METHODS)
def test_exact_predictions_store_up_no_misses(method):
    y = np.append(ZERO, NOISE)
    found = adaptive(np.zeros(8000), y, method=method)
    assert ((y < found.lower) | (y > found.upper))[5500:].mean() == pytest.approx(0.1, abs=0.01)


def test_a_pattern_in_the_errors_narrows_the_intervals_and_noise_costs_little():
    weekly = NOISE + 5 + 6 * (np.arange(4000) % 7 > 4)
    ideal = 2 * 1.645
    assert adaptive(ZERO, weekly).width[500:].mean() < 1.5 * ideal
    assert adaptive(ZERO, weekly, recenter=False).width[500:].mean() > 6 * ideal
    assert adaptive(ZERO, NOISE).width[500:].mean() < 1.04 * ideal


@settings(max_examples=15)
@given(t=st.integers(0, 699), delay=st.integers(0, 70), unit=st.sampled_from([1e-9, 1, 1e12]))
def test_no_interval_sees_the_future_or_the_units(t, delay, unit):
    forecasts, y = np.zeros((700, 2)), NOISE[:700]
    before = adaptive(forecasts, y, delay=delay)
    after = adaptive(forecasts, unit * np.where(np.arange(700) >= t, 99, y), delay=delay)
    np.testing.assert_allclose(after.upper[: t + delay + 1], unit * before.upper[: t + delay + 1])


def test_a_far_horizon_is_a_delayed_series():
    walk = NOISE.cumsum()
    found = adaptive(np.repeat(walk[:-1, None], 4, axis=1), walk[1:])
    far = found.column(4)
    np.testing.assert_allclose(far.upper[:-3], adaptive(walk[:-4], walk[4:], delay=3).upper)
    assert far.realised_coverage == pytest.approx(0.9, abs=0.01)
    assert np.median(far.width) / np.median(found.column(1).width) == pytest.approx(2, rel=0.1)
    assert found.to_frame().columns[-1] == "upper_4"
    assert found.plot(output=2).axes[1].get_xlabel() == "Time"


@pytest.mark.parametrize("method", METHODS)
def test_steps_and_restarts_equal_one_run(method):
    forecasts, y = (
        NOISE[:1800].reshape(900, 2),
        np.where(np.arange(900) % 50 == 7, np.nan, NOISE[-900:]),
    )
    whole, running = (
        adaptive(forecasts, y, method=method, delay=2),
        Adaptive(method=method, delay=2, horizons=2),
    )
    limits = [
        running.run(forecasts[:5], y[:5]).upper,
        running.run(forecasts[5:730], y[5:730]).upper,
    ]
    for t in range(730, 900):
        limits.append(running.predict_interval(forecasts[t]).upper)
        running = conformal.from_json(running.to_json()) if t % 40 == 0 else running
        if t >= 732:  # The outcomes really come late.
            running.update(y[t - 2])
    np.testing.assert_allclose(np.concatenate(limits), whole.upper)


def test_the_state_is_bounded_and_every_version_opens():
    running = Adaptive()
    running.run(ZERO, NOISE)
    assert len(running.to_json()) < 20_000
    old, stored = (
        conformal.load(Path(__file__).parent / "fixtures" / f"adaptive_v{n}.json") for n in (1, 2)
    )
    assert old.predict_interval(0).upper[0] == pytest.approx(0.3144588)
    assert stored.predict_interval(0).upper[0] == pytest.approx(-0.1666452)
    newest = conformal.load(Path(__file__).parent / "fixtures" / "adaptive_v3.json")
    expected = adaptive(ZERO[:21], np.sin(np.arange(21)), delay=1).upper[-1]
    assert newest.predict_interval(0).upper[0] == pytest.approx(expected)
    for name, value in (("n_times", 7), ("horizons", []), ("method", "pid")):
        with pytest.raises(InputError, match="damaged"):
            conformal.from_json(json.dumps(json.loads(running.to_json()) | {name: value}))


def test_failures_copies_and_threads():
    running = Adaptive()
    running.run(ZERO[:20], NOISE[:20])
    before, twin = running.to_json(), copy.copy(running)
    twin.predict_interval(1)
    for bad in (
        lambda: running.update(1.0),
        lambda: running.run([0, 0], [1, np.inf]),
        lambda: running.predict_interval([[0, 1]]),
        lambda: running.run(pd.Series([0, 1]), pd.Series([0, 1], index=[1, 0])),
        lambda: twin.run([0], [1]),
    ):
        with pytest.raises(InputError):
            bad()
    assert running.to_json() == before
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda y: running.run([0], [y]), NOISE[:200]))
    assert conformal.from_json(running.to_json()).n_times == 220


def table(start, stop, unknown=0):
    days = np.datetime64("2024-01-01") + np.arange(start, stop)
    cells = [*NOISE[start : stop - unknown].round(3), *[""] * unknown]
    return "date,forecast,actual\n" + "".join(
        f"{d},0,{y}\n" for d, y in zip(days, cells, strict=True)
    )


def test_the_command_runs_saves_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = adaptive(ZERO[:150], NOISE[:150].round(3), alpha=0.2).upper
    Path("past.csv").write_text(table(0, 102, unknown=2))
    Path("next.csv").write_text(table(100, 150))
    first = run_soric(
        "conformal", "past.csv", "--adaptive", "--alpha", "0.2", "--save", "a.json", "--json"
    ).json
    assert first["upper"][10:] == pytest.approx([*expected[10:101], expected[100]], rel=0.1)
    found = run_soric("conformal", "a.json", "next.csv", "--save", "b.json", "--json").json
    assert found["upper"] == pytest.approx(expected[100:])
    assert conformal.load("b.json").n_times == 150
    Path("past.csv").write_text(table(0, 100))
    both = run_soric(
        "conformal", "past.csv", "next.csv", "--adaptive", "--alpha", "0.2", "--json"
    ).json
    assert both["upper"] == found["upper"]
    assert "fixed once saved" in refusal("conformal", "a.json", "next.csv", "--alpha", "0.1")
    assert "--adaptive" in refusal("conformal", "past.csv")
    header, *rows = table(0, 30).splitlines()
    assert "oldest" in refusal(
        "conformal", "-", "--adaptive", stdin="\n".join([header, *rows[::-1]])
    )


def test_drift_weights_state_their_unknown_loss():
    found = conformal.intervals(ZERO, NOISE, [0], drift=0.99)
    assert "unknown drift term + coverage >= 0.9" in found.claim()


def test_the_martingale_is_the_mixture_and_keeps_its_past():
    from soric.conformal.martingales import _STAKES, _earlier_and_smaller, _log_wealth

    for n in (1, 2, 7, 64, 100):
        ranks = np.random.default_rng(n).permutation(n)
        assert _earlier_and_smaller(ranks).tolist() == [sum(ranks[:t] < ranks[t]) for t in range(n)]
    p = np.random.default_rng(0).random(30)
    bets = [1 + s * shape for s in _STAKES for shape in (2 * p - 1, 4 * abs(p - 0.5) - 1)]
    wealth = sum(np.mean([b[t - 1 :].prod() for b in bets]) / (t + t * t) for t in range(1, 31))
    assert _log_wealth(p)[-1] == pytest.approx(math.log(wealth + 1 / 31))
    y = (NOISE[:600] + np.arange(600) / 300).round()
    peaks = [conformal.exchangeability(y[:n]).statistic for n in range(50, 601, 50)]
    assert peaks == sorted(peaks)
    assert peaks[0] < math.log(20) < peaks[-1]


def test_one_bad_outcome_does_not_widen_the_later_intervals():
    y = np.where(np.arange(4000) == 500, 9999, NOISE)
    found = adaptive(ZERO, y)
    assert found.width[501:1000].mean() < 1.1 * adaptive(ZERO, NOISE).width[501:1000].mean()
    running = Adaptive()
    parts = [running.run(ZERO[part], y[part]).upper for part in (slice(500), slice(500, None))]
    np.testing.assert_allclose(np.concatenate(parts), found.upper)


def test_a_lasting_change_of_units_is_followed_at_once():
    y = NOISE * np.repeat([1, 1e6], 2000)
    assert (np.abs(y) > adaptive(ZERO, y, recenter=False).upper)[2000:2200].sum() < 60


def test_dates_that_run_backwards_are_refused():
    y = pd.Series(NOISE[:50], pd.date_range("2020-01-01", periods=50))
    assert adaptive(0 * y, y).labels.equals(y.index)
    for wrong in (y[::-1], y.to_period()[::-1], y.sample(frac=1, random_state=0)):
        with pytest.raises(InputError, match="oldest to newest"):
            adaptive(ZERO[:50], wrong)
