"""Exact boundary crossing, simulated nulls and tests on z-scores."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from soric import audit
from soric import global_tests as gt
from soric.global_tests import crossing, dependent, ecdf
from tests.support import CONFIDENCE


def within_margin(rate, expected, n):
    return abs(rate - expected) <= 3.3 * math.sqrt(expected * (1 - expected) / n)


def equal_corr(m, rho):
    return np.where(np.eye(m), 1.0, rho)


def bolshev(bounds):
    """The crossing chance by Bolshev's recursion, in enough digits to survive its cancellation."""
    with mpmath.workdps(150):
        clear = [mpmath.mpf(1)]
        for n in range(1, len(bounds) + 1):
            terms = (math.comb(n, k) for k in range(n))
            clear.append(
                1
                - sum(
                    t * clear[k] * mpmath.mpf(bounds[len(bounds) - k - 1]) ** (n - k)
                    for k, t in enumerate(terms)
                )
            )
        return float(mpmath.log(1 - clear[-1]))


@pytest.mark.parametrize("size", [1, 0.3, 1e-3, 1e-60])
@pytest.mark.parametrize(("first", "last"), [(1, 40), (3, 20), (7, 7)])
def test_crossing_against_high_precision(size, first, last):
    ranks = np.arange(first, last + 1)
    bound = size * (ranks / 42) ** 1.3 if size > 1e-9 else size ** (1 / ranks) / 2
    whole = [0.0] * (first - 1) + list(bound) + [bound[-1]] * (40 - last)
    assert crossing.log_crossing(np.log(bound)[None], ranks, 40)[0] == pytest.approx(
        bolshev(whole), rel=1e-10
    )


def test_crossing_is_stable_at_thousands_of_ranks():
    ranks = np.arange(1, 3001)
    simes_lines = np.log(np.outer([1e-12, 0.05, 0.9], ranks / 3000))
    assert_allclose(
        np.exp(crossing.log_crossing(simes_lines, ranks, 3000)), [1e-12, 0.05, 0.9], 1e-8
    )


def test_statistics_against_their_definitions():
    p = np.sort(np.random.default_rng(2).random(21) ** 2)
    q, low = np.arange(1, 11) / 21, p[:10]
    kl = (q * np.log(q / low) + (1 - q) * np.log((1 - q) / (1 - low))) * (low < q)
    criticism = np.max(math.sqrt(21) * (q - low) / np.sqrt(low * (1 - low)))
    assert gt.higher_criticism(p).statistic == pytest.approx(criticism)
    assert gt.berk_jones(p).statistic == pytest.approx(21 * kl.max())
    average = np.average(np.exp(21 * kl), weights=1 / q)
    assert gt.average_likelihood_ratio(p, n_draws=9).statistic == pytest.approx(average)
    for test, weight in ((gt.cramer_von_mises, 0), (gt.anderson_darling, 1)):

        def integrand(t, weight=weight):
            return 21 * max(np.mean(p <= t) - t, 0) ** 2 / (t * (1 - t)) ** weight

        area = integrate.quad(integrand, 0, 1, points=p, limit=200)[0]
        assert test(p, one_sided=True, n_draws=9).statistic == pytest.approx(area, rel=1e-5)


@pytest.mark.parametrize(
    "name", ["higher_criticism", "berk_jones", "ks", "cramer_von_mises", "anderson_darling"]
)
@pytest.mark.parametrize("m", [8, 30])
def test_null_pvalues_are_uniform(name, m):
    sides = {"one_sided": False} if name in ("cramer_von_mises", "anderson_darling") else {}
    p = np.random.default_rng(m).random((10_000, m))
    found = getattr(gt, name)(p, axis=1, dependence="independent", **sides)
    assert all(within_margin(np.mean(found.pvalue <= a), a, 10_000) for a in (0.01, 0.05, 0.3))


@pytest.mark.long
def test_the_asymptotic_cutoff_would_fail():
    found = gt.higher_criticism(np.random.default_rng(1).random((150, 1000)), axis=1)
    assert within_margin(
        np.mean(found.statistic > math.sqrt(2 * math.log(math.log(1000)))), 0.46, 150
    )
    assert_array_equal(
        found.rejected[np.abs(found.statistic - 4.8) > 0.1],
        (found.statistic > 4.8)[np.abs(found.statistic - 4.8) > 0.1],
    )


@pytest.mark.parametrize("test", [gt.higher_criticism, gt.berk_jones])
def test_simulation_takes_over_beyond_the_exact_size(test, monkeypatch):
    p = np.random.default_rng(4).random(60) ** 1.3
    exact, exact_tiny = test(p), test(p**8)
    monkeypatch.setattr(ecdf, "MOST_EXACT_RANKS", 10)
    simulated, bounded = test(p, rng=1), test(p**8)
    assert (exact.seed, simulated.seed, bounded.seed) == (None, 1, None)
    assert within_margin(simulated.pvalue, exact.pvalue, 9999)
    assert 0 <= bounded.log_pvalue - exact_tiny.log_pvalue + 1e-9 < math.log(30)
    assert "upper bound" in bounded.notes[-1]


def test_a_close_bound_stands_in_for_simulation(monkeypatch):
    p = np.r_[1e-6, np.arange(2, 10_001) / 10_000]
    exact = gt.higher_criticism(p)
    monkeypatch.setattr(ecdf, "MOST_EXACT_RANKS", 3000)
    bounded = gt.higher_criticism(p)
    assert bounded.seed is None
    assert 0.001 < exact.pvalue <= bounded.pvalue * (1 + 1e-9) < 1.01 * exact.pvalue
    assert "upper bound" in bounded.notes[-1]


@pytest.mark.parametrize("m", [2_000_002, pytest.param(20_000_001, marks=pytest.mark.long)])
def test_a_huge_family_finishes_or_is_refused(m):
    found = gt.higher_criticism([0.1, 0.02 / m], m=m)
    first_ranks = gt.higher_criticism([0.1, 0.02 / m], m=m, max_rank=100)
    assert first_ranks.pvalue <= found.pvalue < 1.01 * first_ranks.pvalue
    with pytest.raises(ValueError, match=r"limit is 1,000,000.*max_rank"):
        gt.higher_criticism([0.1, 0.2 / m], m=m)


@pytest.mark.parametrize("sides", ["greater", "two-sided"])
def test_corr_matches_a_normal_integral(sides):
    cut, corr = 2.0, equal_corr(2, 0.8)
    lower = [-cut if sides == "two-sided" else -30] * 2
    exact = 1 - stats.multivariate_normal(cov=corr).cdf([cut, cut], lower_limit=lower)
    p = stats.norm.sf(cut) * (2 if sides == "two-sided" else 1)
    options = {"corr": corr, "alternative": sides, "n_draws": 50_000, "rng": 1}
    assert within_margin(gt.bonferroni([p, 0.9], **options).pvalue, exact, 50_000)
    assert within_margin(gt.maximum([cut, 0], **options).pvalue, exact, 50_000)


def test_corr_follows_families_and_gaps():
    corr = np.eye(5)
    corr[np.ix_([0, 2, 4], [0, 2, 4])] = 1
    p, by = [0.04, 0.04, np.nan, 0.04, 0.04], list("ababa")
    found = gt.fisher(p, by=by, corr=corr, alternative="greater", rng=1)
    assert within_margin(found.pvalue[0], 0.04, 9999)
    assert within_margin(found.pvalue[1], gt.fisher([0.04, 0.04]).pvalue, 9999)


def test_stored_draws_count_ties():
    draws = [[0.2, 0.1], [0.01, 0.5], [0.5, 0.5], [0.9, 0.1]]
    found = gt.fisher([0.1, 0.2], null=draws)
    assert found.pvalue == pytest.approx(3 / 5)
    assert found.seed is None
    assert "raise n_draws" in found.notes[0]
    assert gt.fisher(np.log([0.1, 0.2]), null=np.log(draws), scale="log").pvalue == found.pvalue


def test_sampler_is_repeatable_and_ignores_workers():
    from joblib import parallel_config

    p = np.random.default_rng(0).random(500)
    options = {"null": lambda rng, size: rng.random((size, 500)), "n_draws": 999}
    first = gt.calibrate(p, lambda row: -np.log(row).sum(), **options)
    with parallel_config("threading"):
        assert gt.fisher(p, rng=first.seed, n_jobs=2, **options).pvalue == first.pvalue


def test_stouffer_with_corr_is_exact():
    found = gt.stouffer(
        stats.norm.sf([1, 2]), weights=[1, 3], corr=equal_corr(2, 0.5), alternative="greater"
    )
    assert found.pvalue == pytest.approx(stats.norm.sf(7 / math.sqrt(13)))
    assert found.seed is None


@pytest.mark.parametrize("sides", ["greater", "two-sided"])
def test_brown_at_both_ends(sides):
    p = [0.03, 0.03, 0.03]
    assert gt.brown(p, np.eye(3), alternative=sides).pvalue == pytest.approx(gt.fisher(p).pvalue)
    assert gt.brown(p, np.ones((3, 3)), alternative=sides).pvalue == pytest.approx(0.03)
    assert gt.brown(p, np.eye(3), alternative=sides).guarantee.kind == "model-based"


@pytest.mark.parametrize(("sides", "rho"), [("two-sided", 0.3), ("greater", -0.1)])
def test_brown_holds_in_the_tail(sides, rho):
    corr = equal_corr(10, rho)
    z = np.random.default_rng(0).multivariate_normal(np.zeros(10), corr, 30_000)

    def pvalues(z, **options):
        p = 2 * special.ndtr(-np.abs(z)) if sides == "two-sided" else special.ndtr(-z)
        return gt.brown(p, corr, alternative=sides, axis=1, **options).pvalue

    found = pvalues(z)
    for level in (0.1, 0.05, 0.01, 0.001):
        assert np.mean(found <= level) <= level + 3 * math.sqrt(level / len(z))
    assert np.mean(pvalues(z, robust=False) <= 0.001) > 0.002
    assert np.mean(pvalues(z[:2000] + 2) <= 0.05) > 0.85


def test_brown_covariances():
    rho, series = np.linspace(-0.9, 0.9, 7), dependent._covariance_series
    yang = np.polyval([0.0941, -0.1378, 0.1022, 0.0313, 3.9081, 0], rho**2)
    kost_mcdermott = 3.263 * rho + 0.710 * rho**2 + 0.027 * rho**3
    assert_allclose(np.polyval(series("greater")[::-1], rho), kost_mcdermott, atol=2e-3)
    assert_allclose(np.polyval(series("two-sided")[::-1], rho), yang, atol=2e-3)


def test_simulation_catches_ignored_dependence():
    scene = audit.scenarios["global_batch"].using(rho=0.5)
    options = {"n_reps": 50, "confidence": CONFIDENCE, "rng": 1}
    assert not audit.simulate(gt.fisher, scene, dependence="independent", **options).holds


def test_zscore_tests_against_their_definitions():
    z = np.array([0.3, -2.5, 1.1, 0.4, 2.0, -0.2])
    corr = 0.6 ** np.abs(np.subtract.outer(range(6), range(6)))
    precision = np.linalg.inv(corr)
    assert gt.maximum(z).pvalue == pytest.approx(12 * stats.norm.sf(2.5))
    assert gt.maximum(z, alternative="greater").pvalue == pytest.approx(6 * stats.norm.sf(2))
    assert gt.l2(z).pvalue == pytest.approx(stats.chi2.sf(z @ z, 6))
    assert gt.l2([100.0, np.nan]).log_pvalue == pytest.approx(stats.norm.logsf(100) + math.log(2))
    largest = np.max((precision @ z) ** 2 / precision.diagonal())
    assert gt.precision_maximum(z, corr).statistic == pytest.approx(largest)
    assert_allclose(gt.precision_maximum(np.c_[z, z], corr, axis=0).statistic, largest)
    innovations = np.r_[z[0], (z[1:] - 0.6 * z[:-1]) / 0.8]
    expected = gt.higher_criticism(2 * stats.norm.sf(np.abs(innovations))).pvalue
    assert gt.innovated_hc(z, corr).pvalue == pytest.approx(expected)


@pytest.mark.long
@pytest.mark.parametrize("m", [8, 20, 100])
@pytest.mark.parametrize("test", [gt.cramer_von_mises, gt.anderson_darling])
@pytest.mark.parametrize("one_sided", [False, True])
def test_approximate_tails_hold_far_out(test, m, one_sided):
    rng, options = np.random.default_rng(m), {"one_sided": one_sided, "dependence": "independent"}
    draws = (rng.random((50_000, m)) for _ in range(4 if one_sided else 20))
    found = np.concatenate([test(p, axis=1, **options).pvalue for p in draws])
    for level in (0.05, 1e-2, 1e-3, 1e-4, 1e-5):
        assert np.mean(found <= level) <= 1.02 * level + 3.3 * math.sqrt(level / len(found))


def test_plots():
    from soric.plots.global_tests import phase_diagram

    figure = gt.fisher([0, 0.01, 0.5, np.nan]).plot("quantiles")
    assert len(figure.axes[0].lines[-1].get_xdata()) == 3
    assert len(phase_diagram().axes[0].lines) == 2


def test_a_bound_replaces_a_simulation_that_could_only_give_its_floor(monkeypatch):
    p = np.random.default_rng(0).random(12_000)
    p[0] = 1e-13
    exact = gt.berk_jones(p).pvalue
    monkeypatch.setattr(ecdf, "MOST_EXACT_RANKS", 3000)
    found = gt.berk_jones(p)
    assert exact <= found.pvalue < 1e-5
    assert found.seed is None
