"""The allowance for skew, on many simulated studies at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from soric import audit, fwer
from soric.audit.laws import noise
from soric.core import skew
from soric.fwer.leans import WEIGHTS, alone, leans, signs
from soric.fwer.welch import degrees_of_freedom, skewed_pvalues
from tools.skew_weights import Design, Trial


@pytest.mark.parametrize("sizes", [(2, 2), (3, 40), (12, 12, 5), (2000, 2000)])
def test_stretching_rises_and_is_undone(sizes):
    groups = [np.random.default_rng(n).exponential(size=(1, n)) for n in sizes]
    variances = np.array([each.var(axis=1) for each in groups])
    toward = leans(signs(groups, variances, np.array([[0], [1]]))).toward(1)
    t = np.logspace(-8, 30, 200)
    for df in (1, 2.5, 10, 1e7):
        stretched = toward.stretched(t, df)
        assert (np.diff(stretched) > 0).all()
        assert_allclose(toward.unstretched(stretched, df) / t, 1, rtol=1e-9)


@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_many_rows_agree_with_one_comparison(alternative):
    rows = np.random.default_rng(0).exponential(size=(4, 12)) + 2 * (np.arange(12) >= 7)
    found = skewed_pvalues([rows[:, :7], rows[:, 7:]], alternative == "greater")
    alone = [fwer.dunnett(y, np.arange(12) >= 7, alternative=alternative).p[0] for y in rows]
    assert_allclose(found, alone)


@pytest.mark.parametrize(
    ("law", "spreads", "n"),
    [("log-normal", (3, 1), n) for n in (3, 4, 6, 10)]
    + [("exponential", (3, 1), 6), ("exponential", (1, -1), 10), ("exponential", (1, -1), 20)],
)
def test_small_skewed_groups_hold_the_level_where_welch_fails(law, spreads, n):
    groups = [s * noise(np.random.default_rng([n, abs(s + 1)]), law, (4000, n)) for s in spreads]
    welch = stats.ttest_ind(*groups, axis=1, equal_var=False, alternative="less").pvalue
    assert np.mean(welch <= 0.05) > 0.08
    for signed in (False, True):
        assert np.mean(skewed_pvalues(groups, signed) <= 0.05) < 0.057  # Two standard errors.


@pytest.mark.parametrize("sizes", [(10, 10), (18, 6)])
def test_a_normal_group_against_a_wider_skewed_one(sizes):
    rng = np.random.default_rng(1)
    groups = [rng.standard_normal((5000, sizes[0])), 3 * noise(rng, "log-normal", (5000, sizes[1]))]
    assert np.mean(stats.ttest_ind(*groups, axis=1, equal_var=False).pvalue <= 0.05) > 0.1
    assert np.mean(skewed_pvalues(groups, False) <= 0.05) < 0.056  # Two standard errors.


@pytest.mark.parametrize(
    ("laws", "sizes", "spreads"),
    [
        (("exponential",) * 8, (3,) * 8, (1, *[8] * 7)),
        (("normal",) * 4 + ("blurred",) * 4, (20, 75, 20, 20, *[10] * 4), (1,) * 4 + (3,) * 4),
    ],
)
def test_many_wide_arms_hold_the_level(laws, sizes, spreads):
    design = Design(laws, sizes, spreads, side=-1)
    trial = Trial(design, np.random.default_rng(0), 1)
    crowds = ("crowd", "stark", "bystander")
    uncrowded = {k: w for k, w in WEIGHTS["odds"].items() if not any(x in k for x in crowds)}
    # The standard error is 0.002.
    assert trial.rate(WEIGHTS) < 0.058
    assert trial.rate(WEIGHTS | {"odds": uncrowded, "floor": {"one": 0.0}}) > 0.07


@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.3])
def test_the_level_holds_beside_a_large_arm_and_at_high_levels(alpha):
    design = Design(("normal",) * 2 + ("blurred",) * 2, (15, 60, 10, 10), (1, 1, 3, 3), alpha=alpha)
    trial = Trial(design, np.random.default_rng(0), 3)
    odds = {k: w for k, w in WEIGHTS["odds"].items() if "bystander" not in k}
    without = trial.rate(WEIGHTS | {"odds": odds, "floor": {"one": 0.0}})
    # The standard error is 0.025 times the level.
    assert trial.rate(WEIGHTS) < 1.1 * alpha < 1.15 * alpha < without


@pytest.mark.long
def test_a_large_skewed_control_holds_a_small_level():
    design = Design(("log-normal", *["gamma"] * 3), (60, 36, 36, 36), (3, 1, 1, 1), alpha=0.001)
    trial = Trial(design, np.random.default_rng(0), 3)
    without = trial.rate(WEIGHTS | {"growth": {"settled": WEIGHTS["growth"]["settled"]}})
    assert trial.rate(WEIGHTS) < 0.0014 < 0.002 < without  # The standard error is 0.00013.


def test_two_rows_beside_many_hold_a_small_level():
    rng = np.random.default_rng(0)
    groups = [3 * noise(rng, "exponential", (40_000, 2)), rng.standard_normal((40_000, 30))]
    assert np.mean(stats.ttest_ind(*groups, axis=1, equal_var=False).pvalue <= 0.001) > 0.02
    assert np.mean(skewed_pvalues(groups, False) <= 0.001) < 0.0015  # Three standard errors.


@pytest.mark.long
@pytest.mark.parametrize("first", ["normal", "log-normal"])
@pytest.mark.parametrize("n", [6, 10, 20])
def test_small_levels_hold(first, n):
    rng, runs = np.random.default_rng(2), 40_000
    groups = [noise(rng, first, (runs, n)), 3 * noise(rng, "log-normal", (runs, n))]
    p = skewed_pvalues(groups, False)
    welch = stats.ttest_ind(*groups, axis=1, equal_var=False).pvalue
    for alpha in (0.01, 0.002):
        assert np.mean(p <= alpha) < alpha + 3 * np.sqrt(alpha / runs) < np.mean(welch <= alpha)


@pytest.mark.parametrize(
    ("n", "shift", "least"), [(4, 4, 0.57), (10, 1.33, 0.64), (25, 0.81, 0.76)]
)
def test_normal_groups_keep_power(n, shift, least):
    first, second = np.random.default_rng(0).standard_normal((2, 2000, n))
    assert np.mean(skewed_pvalues([first, second + shift], False) <= 0.05) > least


@pytest.mark.parametrize("n", [3, 5, 8])
def test_the_evidence_is_a_likelihood_ratio(n):
    rows = np.random.default_rng(0).exponential(size=(20_000, n))
    ratios = skew._evidence(rows - rows.mean(axis=1, keepdims=True))[0]
    normal = np.random.default_rng(1).standard_normal((20_000, n))
    under_normal = skew._evidence(normal - normal.mean(axis=1, keepdims=True))[0]
    weighted = np.exp(under_normal) * (under_normal < 1)
    assert weighted.mean() == pytest.approx(np.mean(ratios < 1), abs=0.02)  # Three standard errors.


def test_a_group_is_allowed_the_tail_that_it_or_the_others_show():
    even = stats.norm.ppf(np.arange(0.05, 1, 0.1))[None]
    tailed = stats.lognorm.ppf(np.arange(0.05, 1, 0.1), 1)[None]

    def factor(groups, sign):
        found = leans(signs(groups, np.ones((3, 1)), np.array([[0], [1]])))
        return found.toward(sign).stretched(np.array(2.5), 18).item() / 2.5

    assert factor([even, even, even], 1) < 1.05
    assert factor([tailed, even, even], 1) > 1.3 > factor([tailed, even, even], -1)
    assert factor([even, even, tailed], 1) > 1.1


@pytest.mark.long
@pytest.mark.parametrize(("n", "shift", "least"), [(5, 2.2, 0.31), (10, 1.45, 0.61)])
def test_three_normal_arms_keep_power(n, shift, least):
    groups = np.repeat(range(3), n)
    rows = np.random.default_rng(0).standard_normal((1000, 3 * n)) + shift * (groups == 2)
    assert np.mean([fwer.dunnett(y, groups).rejected[1] for y in rows]) > least  # Less 3 errors.


@pytest.mark.long
def test_many_mildly_skewed_arms_that_are_wider_than_the_control():
    groups = np.repeat(range(9), 6)
    rows = (np.random.default_rng(0).gamma(4, size=(1000, 54)) - 4) * np.where(groups, 3, 1)

    def share(rows, **options):
        found = (fwer.dunnett(y, groups, alternative="less", **options) for y in rows)
        return np.mean([each.n_rejected > 0 for each in found])

    assert share(rows) < 0.064 < share(rows[:400], normal=True)  # Two standard errors.


@pytest.mark.long
def test_small_wide_arms_borrow_little_from_a_large_narrow_one():
    scene = audit.scenarios["trial_arms"].using(pairs=True, sizes=(25, 8, 5), spreads=(1, 2, 3))
    error = audit.simulate("fwer.tukey", scene, n_reps=4000, rng=7).error
    assert error < 0.05 + 0.007  # Two standard errors.


@pytest.mark.long
def test_the_last_step_borrows_nothing_from_a_narrow_arm_that_differs():
    scene = audit.scenarios["trial_arms"].using(sizes=(12, 12, 12), spreads=(2, 2, 1), shift=9)
    error = audit.simulate("fwer.dunnett", scene, n_reps=5000, rng=3, method="step-down").error
    assert error < 0.05 + 0.006  # Two standard errors.


@pytest.mark.long
@pytest.mark.parametrize(("sizes", "least"), [((10, 10), 0.74), ((16, 16), 0.95), ((10, 40), 0.89)])
def test_a_binary_outcome_holds_its_exact_level_and_keeps_power(sizes, least):
    tables, groups = np.array(list(np.ndindex(*np.add(sizes, 1)))), np.repeat([0, 1], sizes)
    tables = tables[(tables % sizes).any(axis=1)]  # The others are declined.
    places = np.r_[: sizes[0], : sizes[1]]

    def share(rates, **options):
        found = [fwer.dunnett(1.0 * (places < k[groups]), groups, **options) for k in tables]
        chances = stats.binom.pmf(tables, sizes, rates[:, None]).prod(axis=2)
        return chances @ [each.n_rejected for each in found]

    equal = np.linspace([0.05] * 2, [0.95] * 2, 19)
    power, *errors = share(np.vstack([[0.2, 0.8], equal]))
    assert power > least
    assert max(errors) < 0.05
    assert sizes[0] == sizes[1] or share(equal, normal=True).max() > 0.055


def test_a_large_binary_effect_has_a_small_pvalue_and_limits_that_agree():
    y, groups = np.r_[np.arange(10) < 1, np.arange(10) < 9] + 3.0, np.repeat([0, 1], 10)
    found = fwer.dunnett(y, groups)
    assert found.p[0] == pytest.approx(2 * stats.t.sf(0.8 / np.sqrt(0.5 / 9), 18))
    assert_allclose(skewed_pvalues([y[None, :10], y[None, 10:]], False), found.p)
    assert fwer.dunnett(y, groups, margin=found.lower).p[0] == pytest.approx(0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_one_sided_limit_agrees_with_the_test_at_a_level_of_one_half(sign):
    y, side = sign * np.array([1, 2, 3, 5, 1, 2, 3, 6]), "greater" if sign > 0 else "less"
    found = fwer.dunnett(y, [0] * 4 + [1] * 4, alternative=side, alpha=0.5)
    assert found.rejected[0]
    assert found.lower[0] > 0 or found.upper[0] < 0


@pytest.mark.long
def test_many_tiny_skewed_arms_beside_a_large_control():
    rng = np.random.default_rng(0)
    arms = [3 * noise(rng, "log-normal", (5000, 2)) for _ in range(12)]
    groups = [noise(rng, "log-normal", (5000, 40)), *arms]
    means = np.array([each.mean(axis=1) for each in groups])
    variances = np.array([each.var(axis=1, ddof=1) for each in groups])
    sizes, pairs = np.c_[[40] + [2] * 12], np.array([[0] * 12, range(1, 13)])
    gaps, parts = means[1:] - means[0], (variances / sizes)[pairs]
    df, t = degrees_of_freedom(parts, sizes[pairs] - 1), abs(gaps) / np.sqrt(parts.sum(axis=0))
    critical = stats.t.isf(0.025 / 12, df)  # Bonferroni's, near Dunnett's for such arms.
    plain = parts.sum(axis=0) ** 2 / (parts**2 / (sizes[pairs] - 1)).sum(axis=0)  # Welch's.
    assert (t > stats.t.isf(0.025 / 12, plain)).any(axis=0).mean() > 0.15
    shown = signs(groups, variances, pairs)
    for each in (shown, alone(shown)):
        toward = leans(each).toward(gaps)
        assert (t > toward.stretched(critical, df)).any(axis=0).mean() < 0.05


def test_a_control_is_not_suspected_for_being_narrower_than_its_arms():
    even = [stats.norm.ppf((np.arange(n) + 0.5) / n) for n in (20, 50, 50)]
    y = np.concatenate([even[0], 3 * even[1], 3 * even[2] + 1.3])
    groups = np.repeat(range(3), (20, 50, 50))
    found, plain = fwer.dunnett(y, groups), fwer.dunnett(y, groups, normal=True)
    assert_allclose(found.upper - found.lower, plain.upper - plain.lower, rtol=0.05)
