import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from soric import InputError, audit, llm
from soric.llm import paired, sign_flips
from soric.llm.rare_items import Side, three_points, unshared_tails
from soric.llm.scale import open_ended, usual_bounds
from soric.llm.sign_flips import draw_count
from soric.llm.spread import skewed_quantile
from tests.support import CONFIDENCE, EXAMPLES


@pytest.mark.parametrize(
    ("values", "end"),
    [
        (np.random.default_rng(0).beta(2, 5, 30), 0),
        (np.append(np.random.default_rng(0).normal(0.04, 0.03, 59), -0.76), -0.76),
        (np.repeat([1.0, -1, 0], [9, 1, 10]), -1),
    ],
)
def test_the_saddlepoint_is_gaffkes_limit(values, end):
    points = three_points((values - values.mean())[None], np.array([len(values)]))
    side = Side.below(*points, values.mean() - end)
    means = np.random.default_rng(1).dirichlet(np.ones(len(values) + 1), 40_000) @ [*values, end]
    for chance in (0.2, 0.025):
        limit = values.mean() - side.reach(chance)[0]
        assert np.mean(means <= limit) == pytest.approx(chance, rel=0.12)  # 4 standard errors.
    for chance in (0.2, 1e-4, 1e-30):
        assert side.chance(side.reach(chance))[0] == pytest.approx(chance, rel=1e-3, abs=0)


def test_a_lead_that_unseen_failures_could_undo_is_not_claimed():
    steady = np.random.default_rng(0).normal([0.76, 0.8], 0.003, (30, 2))
    found = llm.compare(steady, rng=0)
    share = np.linspace(0, 0.1, 1000)  # About one item in 20 at 0 would do it.
    as_large = stats.norm.sf(-found.difference[0], share * steady[:, 1].mean(), found.se[0])
    assert found.p[0] == pytest.approx(max((1 - share) ** 30 * as_large), rel=0.03)
    assert "rare_items" in [note.key for note in found.notes]
    order = llm.ranks(steady, rng=0)
    assert (len(order.could_be_best), order.guarantee.kind) == (2, "asymptotic")
    assert llm.compare(steady, bounds=(0.7, 0.85), rng=0).rejected[0]
    assert llm.compare(np.tile(steady, (3, 1)), rng=0).rejected[0]


def test_the_audit_catches_plain_sign_flips():
    options = {"test": "sign-flip", "n_draws": 99, "confidence": CONFIDENCE}
    assert not audit.simulate("llm.compare", "rare_failures", n_reps=150, rng=0, **options).holds


@settings(max_examples=40, deadline=None)
@given(
    st.integers(0, 1000),
    st.sampled_from([2, 8, 60]),
    st.sampled_from([2, 5]),
    st.sampled_from(["max-t", "single-step", "holm", "bh"]),
    st.sampled_from(["bounded", "sign-flip", "t"]),
    st.sampled_from([np.exp, np.round, lambda x: x > 1]),
)
def test_intervals_agree_with_decisions(seed, items, models, correction, test, shape):
    scores = shape(np.random.default_rng(seed).normal(np.arange(models) * 0.5, 1, (items, models)))
    found = llm.compare(scores, correction=correction, test=test, n_draws=199, rng=seed)
    shown = ~np.isnan(found.lower)
    assert (((found.lower > 0) | (found.upper < 0)) == found.rejected)[shown].all()
    assert ((found.lower <= found.difference) & (found.difference <= found.upper))[shown].all()
    assert correction == "bh" or shown[~found.rejected].all()
    assert (found.rejected == (found.adjusted <= 0.05 + 1e-12)).all()


def test_single_step_gives_every_row_an_interval():
    found = llm.compare(EXAMPLES / "classifier_scores.csv", correction="single-step", rng=0)
    assert found.n_rejected > 5
    assert (((found.lower > 0) | (found.upper < 0)) == found.rejected).all()


def test_losses_are_ranked_from_below_and_negated_among_gains():
    loss = np.tile([0, 1], (30, 1))
    assert llm.ranks(loss, lower_is_better=True).could_be_best == ("0",)
    mixed = llm.ranks({"harm": loss, "skill": 1 - loss}, lower_is_better=["harm"], rng=0)
    assert (mixed.could_be_best, mixed.mean.tolist()) == (("0",), [0.5, -0.5])


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.2, 0.3], (0, 1)),
        ([1, 4], (0, 5)),
        ([7, 9], (0, 10)),
        ([3, 20], (0, 20)),
        ([60], (0, 100)),
        ([-0.5], (-1, 0)),
        ([-2, np.nan, 3], (-2, 3)),
    ],
)
def test_the_usual_scales(scores, expected):
    assert usual_bounds(np.array(scores, float)) == expected


def share_excluding_zero(draws):
    mean, sd = draws.mean(axis=1), draws.std(axis=1, ddof=1)
    opposite = np.where(mean > 0, draws.max(axis=1) - mean, mean - draws.min(axis=1)) / sd
    count = draws.shape[1]
    return np.mean(np.abs(mean) / sd * count**0.5 > skewed_quantile(count, 0.05, opposite))


@pytest.mark.parametrize("count", [2, 3, 6, 8, 12])
def test_the_quantile_over_families_holds_for_skewed_leanings(count):
    rng, shape = np.random.default_rng(1), (40_000, count)
    draws = rng.standard_exponential(shape) - 1
    assert share_excluding_zero(draws) == pytest.approx(0.05, abs=0.005)
    assert np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue <= 0.05) > 0.08
    assert share_excluding_zero(rng.normal(4 * ((rng.random(shape) < 0.15) - 0.15))) < 0.05


@pytest.mark.parametrize(("count", "lead", "loss"), [(3, 3.75, 0.05), (6, 1.6, 0.09)])
def test_few_families_show_nearly_what_any_test_could(count, lead, loss):
    """The Neyman-Pearson bound, for tests free of the unit that hold for exponential values."""
    rng, shape = np.random.default_rng(0), (10_000, count)
    grid = (np.arange(150) + 0.5) / 150

    def ratio(x):  # Each density is integrated over the unit.
        x = x[x.sum(axis=1) > 0]
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        total, top, wide = x.sum(axis=1)[:, None], x.max(axis=1)[:, None], 15 * grid
        normal = wide ** (count - 1) * np.exp(lead * total * wide - wide**2 / 2)
        skewed = grid ** (count - 1) * np.exp(total / top * grid) / top**count
        return normal.sum(axis=1) / skewed.sum(axis=1)

    critical = np.sort(ratio(1 - rng.standard_exponential(shape)))[-shape[0] // 20]
    draws = rng.normal(lead, 1, shape)
    best = np.count_nonzero(ratio(draws) > critical) / len(draws)
    assert best - loss < share_excluding_zero(draws) < best < 0.75
    assert np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue <= 0.05) > 0.86


@pytest.mark.strict
@pytest.mark.parametrize(("sd", "sign"), [(1, 1), (1.5, -1)])
def test_a_long_tail_may_pass_the_highest_score_seen(sd, sign):
    rng, shape = np.random.default_rng(0), (300, 30)
    pair = rng.lognormal(0, sd, shape), rng.normal(np.exp(sd**2 / 2), 0.05, shape)
    tasks = 200 * sign * np.stack(pair, axis=-1)  # Equal means, as of two models' token counts.
    p = llm.compare(tasks, correction="bh", n_draws=199, rng=0).p
    assert np.mean(p <= 0.05) < 0.05 + 0.013  # One standard error.
    assert np.mean(llm.compare(tasks, correction="bh", test="t").p <= 0.05) > 0.08
    one = np.column_stack([np.geomspace(1, 200, 30), np.linspace(79, 80, 30)]) * sign
    assert len(llm.ranks(one, rng=0).could_be_best) == 2
    assert len(llm.ranks(one, bounds=usual_bounds(one), rng=0).could_be_best) == 1


def paired_pvalues(first, second, **options):
    return llm.compare(np.stack([first, second], -1), correction="bh", n_draws=199, **options).p


def test_fifteen_items_of_a_long_tail_are_enough_to_hold_the_level():
    rng, shape = np.random.default_rng(0), (600, 15)
    pair = 200 * rng.lognormal(0, 1.5, shape), 200 * rng.normal(np.exp(1.125), 0.05, shape)
    assert np.mean(paired_pvalues(*pair, rng=0) <= 0.05) < 0.05 + 0.009  # One standard error.


@pytest.mark.strict
@pytest.mark.parametrize("shift", [0, -0.3])
def test_a_long_tail_need_not_have_passed_1(shift):
    rng, shape = np.random.default_rng(0), (300, 15)
    pair = shift + 0.3 * rng.lognormal(-1.125, 1.5, shape), rng.normal(0.3 + shift, 0.005, shape)
    assert np.mean(paired_pvalues(*pair, rng=0) <= 0.05) < 0.05 + 0.013  # One standard error.
    assert np.mean(paired_pvalues(*pair, test="t") <= 0.05) > 0.15


def test_skewed_scores_that_come_near_1_show_their_scale():
    rng, shape = np.random.default_rng(0), (100, 100)
    pair = rng.beta(0.5, 2, shape), rng.beta(0.74, 1.76, shape)
    options = {"rng": 0, "cluster": "none"}
    given = np.mean(paired_pvalues(*pair, bounds=(0, 1), **options) <= 0.05)
    assert np.mean(paired_pvalues(*pair, **options) <= 0.05) > given - 0.03 > 0.65


@pytest.mark.long
@pytest.mark.parametrize(("items", "mean"), [(15, 0.45), (30, 0.23), (100, 0.11)])
def test_a_long_tail_that_stops_near_1_holds_the_level(items, mean):
    z = np.random.default_rng(0).standard_normal((1000, items))
    pair = mean * np.exp(1.5 * z - 1.125), mean * np.exp(0.7 * z - 0.245)
    assert np.mean(paired_pvalues(*pair, rng=0, cluster="none") <= 0.05) < 0.05 + 0.014  # 2 errors.
    assert np.mean(paired_pvalues(*pair, test="t") <= 0.05) > 0.1


def test_scores_of_both_signs_allow_for_a_longer_tail_and_keep_their_power():
    z, other = np.random.default_rng(0).standard_normal((2, 300, 30))
    pair = np.exp(z - 0.5) - 1, np.exp(1.8 * z - 1.62) - 1
    assert np.mean(paired_pvalues(*pair, rng=0, cluster="none") <= 0.05) < 0.05 + 0.013
    assert np.mean(paired_pvalues(*pair, test="t") <= 0.05) > 0.15
    assert np.mean(paired_pvalues(z + 0.75, other, rng=0, cluster="none") <= 0.05) > 0.7


@pytest.mark.strict
def test_bunched_scores_show_nearly_what_any_test_could():
    rng, shape, lead = np.random.default_rng(0), (600, 100), 0.02
    # A rival that fails on a share of the items has the same mean, and mostly looks the same.
    share = np.linspace(0, 0.029, 100)
    z = (lead - 0.75 * share / (1 - share)) / 0.00707 - stats.norm.isf(0.05 / (1 - share) ** 100)
    best, steady = stats.norm.cdf(z.min()), rng.normal(0.75, 0.05, shape)
    found = np.mean(paired_pvalues(rng.normal(0.75 + lead, 0.05, shape), steady, rng=0) <= 0.05)
    assert best == pytest.approx(0.63, abs=0.01) and found > 0.47  # Gaffke's own limit has 0.21.
    failing = rng.normal(0.75 / 0.977, 0.05, shape) * (rng.random(shape) > 0.023)
    assert np.mean(paired_pvalues(failing, steady, rng=0) <= 0.05) < 0.05 + 0.018  # Two errors.


@pytest.mark.parametrize("noise", [0.01, 0.08, 0.2])
@pytest.mark.parametrize("failures", [1, 2.6, 7])
def test_the_slack_keeps_the_level_for_any_share_of_failures(noise, failures):
    rng, shape, share = np.random.default_rng(0), (4000, 100), failures / 100
    x = np.where(rng.random(shape) < share, -1, rng.normal(share / (1 - share), noise, shape))
    x = x[stats.ttest_1samp(x, 0, axis=1).pvalue <= 0.05]
    mean = x.mean(axis=1, keepdims=True)
    points = three_points((x - mean) * np.sign(mean), np.full(len(x), 100))
    side = Side.below(*points, 1 + np.abs(mean[:, 0]), blurred=True)
    assert np.count_nonzero(side.chance(np.abs(mean[:, 0])) <= 0.05) / 4000 < 0.05 + 0.007


@pytest.mark.long
def test_log_probabilities_do_not_end_at_minus_one():
    scene = audit.scenarios["log_scores"]
    options = {"n_reps": 200, "n_draws": 199, "confidence": CONFIDENCE, "rng": 0}
    assert audit.simulate("llm.compare", scene, **options).error < 0.05
    assert not audit.simulate("llm.compare", scene, test="t", **options).holds
    assert open_ended(np.array([-0.2, -0.7])) and not open_ended(np.array([0.2, 0.7]))


@pytest.mark.strict
def test_a_tail_that_both_models_share_costs_little_power():
    rng, shape = np.random.default_rng(0), (1000, 100)
    items = 200 * rng.lognormal(0, 1, shape)
    better, worse = (items * rng.lognormal(lead, 0.3, shape) for lead in (0.19, 0))
    assert np.mean(paired_pvalues(better, worse, rng=0) <= 0.05) > 0.6  # The t-test has 0.8.
    erratic = items * rng.lognormal(-0.5, 1, shape)  # With the same mean.
    assert np.mean(paired_pvalues(erratic, items, rng=0) <= 0.05) < 0.05 + 0.025  # Two errors.


@pytest.mark.parametrize("correction", ["max-t", "single-step", "holm"])
def test_compiled_sign_flips_count_as_numpy_does(correction, monkeypatch):
    scores = np.random.default_rng(0).normal(np.arange(5) / 4, 1, (3, 40, 5)).round(1)
    scores[0, :4, 1] = np.nan
    found = []
    for compiled in (False, True):
        monkeypatch.setattr(sign_flips, "repays_compiling", lambda _, answer=compiled: answer)
        found.append(llm.compare(scores, correction=correction, n_draws=1025, rng=0))
    for name in ("p", "adjusted", "lower"):
        np.testing.assert_allclose(*(getattr(each, name) for each in found))


def test_work_that_could_not_finish_is_refused(monkeypatch):
    monkeypatch.setattr(paired, "_MOST_DIFFERENCES", 100)
    with pytest.raises(InputError, match="pairs times items"):
        llm.compare(np.eye(10))
    assert draw_count(None, 0.05 / 2e6, 2 * 10**6) == 9999
    with pytest.raises(InputError, match="n_draws"):
        draw_count(10**7, 0.05, 2 * 10**6)


@pytest.mark.long
def test_the_largest_table_finishes():
    scores = np.random.default_rng(0).normal(3.0 * (np.arange(2000) == 0), 1, (100, 2000))
    found = llm.compare(scores, rng=0)
    assert (found.m, found.rejected[:1999].all()) == (1_999_000, True)
    assert found.rejected[1999:].sum() <= 2


def test_unshared_tails_are_a_difference_of_log_normal_tail_means():
    laws = [stats.lognorm(sd, scale=7) for sd in (1.3, 0.8, 0.8 * (1 + 200**-0.5))]
    long, _, short = (law.expect(lb=law.isf(1 / 201), conditional=True) for law in laws)
    sizes = [np.r_[law.ppf((np.arange(200) + 0.5) / 200), 0, np.nan] for law in laws[:2]]
    sizes = np.column_stack([*sizes, 5 * sizes[0], np.zeros(202)])
    found = unshared_tails(sizes, np.array([0, 0, 3]), np.array([1, 2, 3]))
    np.testing.assert_allclose(found, [[long - short, 0], [0, 0], [0, 0]], rtol=0.03, atol=1e-9)


@pytest.mark.strict
@pytest.mark.parametrize("sign", [1, -1])
def test_a_longer_tail_with_the_same_mean_is_no_lead(sign):
    found = 0
    for z in np.random.default_rng(3).standard_normal((150, 30)):
        scores = {s: sign * 100 * np.exp(s * z - s * s / 2) for s in (1.0, 1.8)}
        found += llm.compare({str(s): x for s, x in scores.items()}, n_draws=99, rng=0).n_rejected
    assert found <= 12  # Two Monte Carlo errors above 5%.
