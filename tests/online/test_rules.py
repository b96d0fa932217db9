import copy
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, zeta

from soric import Declined, Exact, audit
from soric.online import ADDIS, ELOND, LOND, LORD, SAFFRON, AlphaInvesting
from soric.online.checkpoint import Resumable
from soric.online.payouts import Payouts
from tests.support import CONFIDENCE, reference_cases

INVESTING = [LORD, SAFFRON, ADDIS, AlphaInvesting]
RULES = [*INVESTING, LOND]


def log_gamma(j):
    return 0.07720838 * np.log(np.maximum(j, 2)) / (j * np.exp(np.sqrt(np.log(j))))


def literal_levels(rule, p, gamma=None):
    """One clock from the start and one from each rejection, all summed at every test."""
    gamma = gamma or (log_gamma if rule is LORD else lambda j: j**-1.6 / zeta(1.6))
    w0 = 0.005 if rule is LORD else 0.025
    clocks, rewards, levels = np.ones(1), np.array([w0]), []
    for value in p:
        due = rewards @ gamma(clocks)
        level, advance = {
            LORD: (due, True),
            SAFFRON: (min(0.5, 0.5 * due), value > 0.5),
            ADDIS: (min(0.25, 0.25 * due), 0.25 < value <= 0.5),
            AlphaInvesting: (due / (1 + due), value > due / (1 + due)),
        }[rule]
        levels.append(level)
        clocks += advance
        if value <= level and level > 0:
            rewards = np.append(rewards, 0.05 if len(clocks) > 1 else 0.05 - w0)
            clocks = np.append(clocks, 1)
    return levels


def stream(n, signals=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random(n) * np.where(rng.random(n) < signals, 1e-5, 1)


@pytest.mark.parametrize("case", reference_cases("online"))
def test_matches_onlinefdr(case):
    given = case["input"]
    names = {"lond": LOND, "lord_pp": LORD, "saffron": SAFFRON, "addis": ADDIS}
    options = {"w0": given["w0"], "lambda_": given["lambda"], "tau": given["tau"]}
    options |= {
        "dependence": "any" if given.get("dependent") else None,
        "plus_one": given.get("original"),
    }
    if case["id"].endswith("custom"):
        options["gamma"] = given["gamma"]["exponent"]
    options = {name: value for name, value in options.items() if value is not None}
    rule = names.get(given["method"], AlphaInvesting)(alpha=given["alpha"], **options)
    found = rule.test_many(given["p"])
    # The package rounds the default sequence's constant to ten digits.
    np.testing.assert_allclose(found.levels, case["expected"]["levels"], rtol=case["rtol"])
    assert np.flatnonzero(found.rejected).tolist() == case["expected"]["rejected"]


def test_worked_example():
    fifth = [rule().test_many([1e-5, 0.3, 0.8, 0.001, 0.4]).levels[4] for rule in INVESTING]
    assert fifth == pytest.approx([0.00040591, 0.0145452, 0.0072726, 0.0250050], rel=2e-5)


@pytest.mark.parametrize("rule", INVESTING)
@pytest.mark.parametrize("signals", [0.002, 0.05])
def test_long_streams_match_the_definition(rule, signals):
    p = stream(9000, signals)
    np.testing.assert_allclose(rule().test_many(p).levels, literal_levels(rule, p), rtol=1e-11)


def test_levels_stay_accurate_long_after_a_burst():
    levels = SAFFRON().test_many(np.append(np.tile([1e-12, 0.9], 50), np.full(300_000, 0.9))).levels
    ages = 300_050 - np.arange(50.0)
    assert levels[-1] == pytest.approx(0.5 * 0.05 * np.sum(ages**-1.6) / zeta(1.6), rel=1e-11)


def test_lags_beyond_the_first_block_size_match_the_definition():
    p = stream(140_000, 0.02)
    found = LORD().test_many(p)
    earned = np.flatnonzero(found.rejected)
    for test in (32_767, 32_768, 40_000, 65_536, 66_000, 139_999):
        rewards = np.where(earned == earned[0], 0.045, 0.05)[earned < test]
        expected = 0.005 * log_gamma(test + 1) + rewards @ log_gamma(test - earned[earned < test])
        assert found.levels[test] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("rule", [LORD, SAFFRON])
def test_a_batch_follows_levels_that_rise_far_above_alpha(rule):
    rng = np.random.default_rng(3)
    p = rng.random(3000) ** np.where(np.arange(3000) % 1000 < 300, 12, 1)
    found, single = rule().test_many(p, check_order=False), rule()
    assert found.levels.max() > (0.2 if rule is SAFFRON else 0.01)
    assert found.rejected.tolist() == [single.test(value) for value in p.tolist()]
    np.testing.assert_array_equal(found.levels, single.result().levels)


@pytest.mark.parametrize("rule", [LORD, SAFFRON])
def test_an_interrupted_batch_keeps_the_tests_that_it_made(rule, monkeypatch):
    p, stopped, settle = stream(9000), rule(), Payouts.settle

    def settle_then_stop(payouts, tick):
        settle(payouts, tick)
        if tick == 2048:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Payouts, "settle", settle_then_stop)
        stopped.test_many(p)
    assert 2000 < stopped.n_tests < 9000
    stopped.test_many(p[stopped.n_tests :])
    np.testing.assert_array_equal(stopped.result().levels, rule().test_many(p).levels)


def test_a_checkpoint_goes_on_to_the_last_bit():
    p, first, second = stream(70_000), Resumable(LORD()), Resumable(LORD())
    first.test(p[:65_000].tolist(), "p", False)
    counters, due, rewards = first.checkpoint()
    second.resume(counters, due.copy(), lambda: rewards)
    rest = p[65_000:].tolist()
    assert second.test(rest, "p", False) == first.test(rest, "p", False)


def test_a_finite_gamma_runs_out_to_exactly_zero():
    p = np.append(stream(1500, 0.1), np.ones(3000))
    found = LORD(gamma=[1 / 1300] * 1300).test_many(np.append(p, 0), check_order=False)
    expected = literal_levels(LORD, p, lambda j: (j <= 1300) / 1300)
    np.testing.assert_allclose(found.levels[:-1], expected, rtol=1e-10)
    assert not found.rejected[-1]
    assert "run out" in found.notes[0]


@pytest.mark.parametrize("rule", [*RULES, ELOND])
def test_batches_give_the_very_levels_of_single_tests(rule):
    values = 1 / stream(5000) if rule is ELOND else stream(5000)
    single, split = rule(), rule()
    levels, rejected = zip(*[(single.level, single.test(v)) for v in values.tolist()], strict=True)
    for part in np.split(values, [1, 1, 1024, 3000]):
        split = copy.deepcopy(split)
        split.test_many(part)
    for found in (rule().test_many(values), split.result(), single.result()):
        assert tuple(found.levels) == levels
        assert tuple(found.rejected) == rejected


@pytest.mark.parametrize("rule", RULES)
@given(
    p=st.lists(
        st.sampled_from([1e-12, 1e-4, 0.003, 0.25, 0.3, 0.5, 0.9, 1]), min_size=1, max_size=25
    )
)
def test_a_smaller_pvalue_never_loses_a_discovery(rule, p):
    before, after = rule().test_many(p), rule().test_many([1e-12, *p[1:]])
    assert (after.rejected >= before.rejected).all()
    assert (before.rejected == (np.array(p) <= before.levels)).all()


def test_elond_uses_londs_levels():
    e = np.array([400, 0, np.inf, 1e4, 3.0])
    found = ELOND().test_many(e)
    expected = 0.05 * log_gamma(np.arange(1.0, 6)) * [1, 2, 2, 3, 4]
    np.testing.assert_allclose(found.levels, expected)
    assert found.rejected.tolist() == [True, False, True, True, False]
    assert ELOND().test(900, scale="log")
    assert ELOND(gamma=[1 / 11]).test(219.99999999999997)


@pytest.mark.parametrize(("rule", "strong"), [(LOND, 0.0), (ELOND, np.inf)])
def test_overlapping_tests_count_only_finished_discoveries(rule, strong):
    running = rule(gamma=[0.25] * 4)
    assert running.start("a") == running.start("b") == 0.0125
    assert running.finish("b", strong)
    assert running.start("c") == 0.025
    assert running.open_tests == {"a": 0.0125, "c": 0.025}
    assert not running.finish("a", 0.02 if rule is LOND else 50)
    assert running.result().n_missing == 1
    with pytest.raises(ValueError, match="is open"):
        running.finish("a", strong)
    with pytest.raises(ValueError, match="already started"):
        running.start("c")


def test_guarantee_follows_the_options():
    assert "any way" in " ".join(LOND(dependence="any").guarantee.assumptions)
    assert "PRDS" in " ".join(LOND().guarantee.assumptions)


def test_missing_values_labels_and_scales():
    found = LORD().test_many(pd.Series({"a": 1e-9, "b": None, "c": 0.001}))
    assert found.levels[2] == LORD().test_many([1e-9, 0.001]).levels[1]
    assert found.to_frame().rejected.to_dict() == {"a": True, "b": False, "c": True}
    assert LORD().test_many([400, 0.1], scale="neglog10").rejected.tolist() == [True, False]
    assert LORD().test_many([]).m == 0


@pytest.mark.parametrize("rule", [*RULES, ELOND])
def test_bad_values_change_nothing(rule):
    running = rule()
    for bad in (-0.1, np.nan, "0.1", [0.1]):
        with pytest.raises(ValueError):
            running.test(bad)
    with pytest.raises(ValueError, match=r"\[1\] is -1"):
        running.test_many([0.1, -1])
    assert (running.n_tests, running.level) == (0, rule().level)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": [0.6, 0.5]}, "Term 2.*sum above 1"),
        ({"gamma": [0.1, 0.2]}, "Term 2.*above the one before"),
        ({"gamma": [0.5, -0.1]}, "negative"),
        ({"gamma": lambda j: 0.1 / j}, "sum above 1"),
        ({"gamma": 1}, "above 1"),
        ({"gamma": []}, "no positive"),
        ({"w0": 0.06}, "at most alpha"),
        ({"tau": 0.2}, "above lambda_"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        ADDIS(**options)


def test_a_gamma_function_is_checked_as_far_as_it_is_used():
    assert LOND(gamma=lambda j: math.exp(-j)).level == pytest.approx(0.05 / math.e)
    rule = LORD(gamma=lambda j: np.full(len(j), 1e-5))
    with pytest.raises(ValueError, match="Term 100,001"):
        rule.test_many(np.ones(110_000))
    assert rule.n_tests == 0


def test_the_audit_catches_a_rule_that_never_spends():
    class Spendthrift(SAFFRON):
        _up_to = 0.0

    nulls = audit.scenarios["stream"].using(signals=0)
    found = audit.simulate(Spendthrift, nulls, n_reps=100, rng=0, confidence=CONFIDENCE)
    assert not found.holds


def test_plots():
    for found in (LORD().test_many([0, 0.2, np.nan]), ELOND().test_many([0, np.inf])):
        assert found.plot().axes[0].get_xlabel() == "Test"


@pytest.mark.parametrize("rule", [SAFFRON, LOND, ELOND])
def test_other_levels_need_the_whole_stream(rule):
    p = np.random.default_rng(0).random(60) ** 8
    values, running = 1 / p if rule is ELOND else p, rule()
    expected = f"{rule(alpha=0.2).test_many(values).n_rejected} discoveries"
    assert running.test_many(values).at_level(0.2) == running.result().at_level(0.2) == expected
    assert running.test_many(values).at_level(0.2) is None


@pytest.mark.parametrize("top", [1, 0.99])
def test_addis_holds_where_no_pvalue_falls_between_lambda_and_tau(top):
    u = np.random.default_rng(0).random((300, 500))
    rate = np.mean(
        [ADDIS().test_many(p, check_order=False).n_rejected > 0 for p in np.where(u > 0.1, top, u)]
    )
    assert rate <= 0.05 + 3.3 * math.sqrt(0.05 * 0.95 / 300)
    rule, levels = ADDIS(ties="largest"), []
    for p in (0.7, top, 0.7, top):
        rule.test(p)
        levels.append(rule.level)
    assert levels == pytest.approx(ADDIS().level * np.array([1, 1, 1, 2**-1.6]))


@pytest.mark.parametrize(("shift", "decimals"), [(0, 1), (-1, 2), (-2, 1), (-2, 2), (-3, 3)])
def test_addis_keeps_its_power_when_what_it_discards_is_rounded(shift, decimals):
    rng = np.random.default_rng(0)
    real = rng.random((30, 500)) < 0.2
    p = ndtr(-rng.standard_normal(real.shape) - np.where(real, 3, shift))
    rounded = np.where(p > 0.5, p.round(decimals), p)

    def power(ties):
        return np.array([ADDIS(ties=ties).test_many(row).rejected for row in rounded])[real].mean()

    # Tenths pile conservative tests at 1, which early on looks like censoring.
    assert power("nearest") >= power("ignore") - (0.03 if (shift, decimals) == (-2, 1) else 0.02)
    assert shift > -2 or power("largest") < power("ignore") - 0.1


@pytest.mark.parametrize("rule", [*RULES, ELOND])
def test_an_order_that_follows_the_evidence_is_declined(rule):
    nearly = pd.read_csv(Path(__file__).with_name("online_nearly_sorted.csv"))["p"].to_numpy()
    by_day = np.sort(stream(600).reshape(-1, 5)).ravel()
    z, log_sd = np.random.default_rng(0).standard_normal((2, 200))
    by_signed_effect = 2 * ndtr(-np.abs(z[np.argsort(z * np.exp(log_sd / 2))]))
    running = rule()
    for p in (nearly, nearly[::-1], by_day, by_signed_effect, np.linspace(0.001, 0.04, 8)):
        values = 1 / p if rule is ELOND else p
        with pytest.raises(Declined, match="check_order=False"):
            running.test_many(values)
    assert running.n_tests == 0
    assert running.test_many(values, check_order=False).at_level(0.1)


def _outcomes(arrange, m, n_real, runs=100):
    """SAFFRON's FDR with and without the check, and the share of batches declined."""
    rng, real, rows = np.random.default_rng(m), np.arange(m) < n_real, []
    for z in rng.standard_normal((runs, m)) + 3 * real:
        order = arrange(z, real, rng)
        rejected = SAFFRON().test_many(p := ndtr(-z[order]), check_order=False).rejected
        error = (rejected & ~real[order]).sum() / max(1, rejected.sum())
        try:
            rows.append((error * bool(SAFFRON().test_many(p).m), error, 0))
        except Declined:
            rows.append((0, error, 1))
    return np.mean(rows, axis=0)


def _ten_in_front(z, real, rng):
    order = np.argsort(-z)
    return np.r_[order[:10], rng.permutation(order[10:])]


def _noisy_sort(z, real, rng):
    return np.argsort(rng.standard_normal(len(z)) - z)


@pytest.mark.parametrize(
    ("arrange", "m", "n_real"),
    [(_ten_in_front, 300, 0), (_ten_in_front, 100, 7), (_noisy_sort, 30, 3)],
)
def test_top_hits_in_front_hold_the_level(arrange, m, n_real):
    checked, unchecked, _ = _outcomes(arrange, m, n_real)
    assert checked < 0.05 < 0.1 < unchecked


def test_a_good_prior_order_mostly_passes():
    def by_prior(z, real, rng):
        return np.argsort(rng.standard_normal(len(z)) - 2 * real)

    assert _outcomes(by_prior, 200, 20)[2] <= 0.05


@pytest.mark.parametrize("n", [8, 12, 30, 200, 5000])
def test_honest_orders_are_not_declined(n):
    rng = np.random.default_rng(n)
    for z in rng.standard_normal((40, n)):
        promising_first = ndtr(-z - 3.5 * (np.arange(n) < 0.3 * n))
        for p in (ndtr(z), ndtr(z).round(1), promising_first):
            assert LOND().test_many(p).m == n


@pytest.mark.parametrize("rule", [*RULES, ELOND])
@pytest.mark.parametrize("kind", [np.float64, np.float32, np.array])
def test_numpy_scalars_give_plain_decisions(rule, kind):
    values = [4.0, 2.0**20, 2.0] if rule is ELOND else [0.25, 2.0**-20, 0.5]
    running, plain = rule(alpha=np.float64(0.05)), rule()
    for value in values:
        assert running.test(kind(value)) is plain.test(value)
    assert running.result().to_dict() == plain.result().to_dict()


@pytest.mark.parametrize("rule", [*RULES, ELOND])
def test_threads_take_turns(rule):
    values, running = 1 / stream(2000) if rule is ELOND else stream(2000), rule()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda part: list(map(running.test, part)), np.split(values, 4)))
    finally:
        sys.setswitchinterval(interval)
    found = running.result()
    again = rule().test_many(found.e if rule is ELOND else found.p)
    assert found.m == 2000
    assert found.levels.tolist() == again.levels.tolist()


@pytest.mark.parametrize("rule", [*RULES, ELOND])
@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_shares_nothing(rule, twin):
    strong, running = 1e9 if rule is ELOND else 1e-9, rule()
    running.test(0.9)
    level, other = running.level, twin(running)
    assert other.test(strong)
    assert (running.n_tests, running.n_rejected, running.level) == (1, 0, level)
    assert running.test(strong)
    assert running.level == other.level


def test_a_failed_finish_leaves_the_test_open():
    running = LOND()
    running.start("a")
    with pytest.raises(ValueError, match="0, 1"):
        running.finish("a", 2.0)
    assert running.finish("a", np.float64(1e-9)) is True


def test_a_rounded_zero_in_a_batch_is_its_bound():
    found = LORD().test_many(np.append(stream(30, 0).round(3), 0))
    assert (found.n_rejected, found.notes[0].key) == (0, "zeros")


@pytest.mark.parametrize("rule", INVESTING)
def test_the_claim_names_independence(rule):
    assert rule().test_many([0.001, 0.4]).claim().endswith(", if the tests are independent.")
    assert "independent" not in LOND().test_many([0.001, 0.4]).claim()


@pytest.mark.parametrize(
    ("share", "shown", "decimals"), [(0.5, 1, 15), (0.8, 1, 15), (0.6, 0.99, 15), (0.6, 1, 1)]
)
def test_addis_holds_where_only_some_tests_are_censored(share, shown, decimals):
    rng, real = np.random.default_rng(0), np.arange(300) % 5 == 0
    p = ndtr(-rng.standard_normal((60, 300)) - 3 * real)
    p = np.where(p > 0.5, p.round(decimals), p)
    mixed = np.where((p > 0.05) & (rng.random(p.shape) < share), np.maximum(p, shown), p)

    def rates(**options):
        found = np.array([ADDIS(**options).test_many(r, check_order=False).rejected for r in mixed])
        return np.mean(found[:, ~real].sum(axis=1) / found.sum(axis=1)), found[:, real].mean()

    # The standard errors are 0.005 and 0.01. Censoring should cost no power.
    exact = np.array([ADDIS().test_many(row, check_order=False).rejected for row in p])[
        :, real
    ].mean()
    (error, power), (unpaid, _) = rates(), rates(piles=False)
    assert error < 0.05 and unpaid > 0.06 and power > exact - 0.03
    one_by_one = ADDIS()
    for value in mixed[0].tolist():
        one_by_one.test(value)
    assert one_by_one.level == ADDIS().test_many([*mixed[0], 1], check_order=False).levels[-1]


@pytest.mark.long
@pytest.mark.parametrize("decimals", [1, 15])
def test_addis_holds_where_nearly_all_tests_are_censored(decimals):
    rng, real = np.random.default_rng(0), np.arange(300) % 10 < 3
    p = ndtr(-rng.standard_normal((600, 300)) - 3 * real)
    p = np.where(p > 0.5, p.round(decimals), p)
    mixed = np.where((p > 0.2) & (rng.random(p.shape) < 0.95), 1, p)

    def rates(**options):
        found = np.array([ADDIS(**options).test_many(r, check_order=False).rejected for r in mixed])
        return np.mean(found[:, ~real].sum(axis=1) / found.sum(axis=1)), found[:, real].mean()

    (error, power), (unpaid, _) = rates(), rates(piles=False)
    assert error < 0.05 and unpaid > 0.1 and power > 0.7  # The standard errors are under 0.004.


def test_shares_of_permutations_are_raised_in_a_batch():
    rng = np.random.default_rng(0)
    shares = rng.integers(501, size=(600, 25)) / 500

    def found(p):
        return LOND(gamma=[1 / 25] * 25).test_many(p, check_order=False).rejected

    # The standard errors are 0.009 and 0.012, around 0.049 and 0.095.
    assert np.mean([found(p).any() for p in shares]) < 0.07
    assert np.mean([found(Exact(p)).any() for p in shares]) > 0.07
    assert found(np.r_[0, 0.002, shares[0, 2:]])[:2].all()


@pytest.mark.parametrize("cutoff", [0.05, 0.1])
def test_the_significant_ones_in_front_are_declined(cutoff):
    p = np.random.default_rng(0).random(500)
    with pytest.raises(Declined, match="check_order=False"):
        SAFFRON().test_many(p[np.argsort(p > cutoff, kind="stable")])
    assert SAFFRON().test_many(np.append(p[:30] * 1e-6, p)).n_rejected >= 30


def test_addis_takes_exact_tests_whose_pile_at_one_is_no_censoring():
    from scipy.stats import binom

    rng, real = np.random.default_rng(0), np.arange(200) % 7 == 0
    n = rng.integers(3, 30, (40, 200))
    k = rng.binomial(n, np.where(real, 0.9, 0.5))
    p = np.minimum(2 * binom.cdf(np.minimum(k, n - k), n, 0.5), 1)
    found = np.array([ADDIS().test_many(row).rejected for row in p])
    assert found[:, ~real].sum() < 0.05 * found.sum() and found[:, real].mean() > 0.3
