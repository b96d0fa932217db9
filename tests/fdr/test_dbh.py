import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from soric import audit, fdr
from soric.core.randomness import stream
from tests.support import CONFIDENCE, reference_cases

SIDES = {"two": "two-sided", "right": "greater", "left": "less"}


def ar1(m, rho):
    return rho ** np.abs(np.subtract.outer(np.arange(m), np.arange(m)))


def literal_calibration(z, corr, i, df, sides, alpha, gamma, points=20_000):
    """m g_i by the midpoint rule on test i's p-value."""
    law = stats.norm() if df is None else stats.t(df)

    def qvalues(statistics):
        p = sides * law.sf(np.abs(statistics) if sides == 2 else statistics)
        return stats.false_discovery_control(p, axis=-1)

    q = qvalues(z)[i]
    x = law.isf(q * (np.arange(points) + 0.5) / points / sides)
    x = np.concatenate([x, -x][:sides])[:, None]
    stretch = 1 if df is None else np.sqrt((df + x**2) / (df + z[i] ** 2))
    moved = qvalues((z - corr[i] * z[i]) * stretch + corr[i] * x)
    guessed = (moved <= gamma * alpha) | (np.arange(len(z)) == i)
    return len(z) * q * np.mean((moved[:, i] <= q * (1 + 1e-10)) / guessed.sum(axis=1))


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([None, 3, 10]), st.sampled_from([1, 2]))
def test_calibration_is_its_definition(seed, df, sides):
    rng = np.random.default_rng(seed)
    corr = np.corrcoef(rng.normal(size=(5, 7)))
    z = rng.multivariate_normal([3, 2, 2, 0, 0], corr)
    options = {"alternative": ["greater", "two-sided"][sides - 1], "df": df, "alpha": 0.2}
    found = fdr.dbh(z, corr, gamma=0.9, rtol=1e-5, rng=0, **options)
    expected = literal_calibration(z, corr, 1, df, sides, 0.2, 0.9, 5000)
    assert found.calibration[1, 1] == pytest.approx(expected, rel=5e-3)
    quick = fdr.dbh(z, corr, gamma=0.9, rng=0, **options)
    assert (quick.rejected == found.rejected).all()
    assert (quick.calibration[:, 0] <= found.calibration[:, 1] + 1e-12).all()


@pytest.mark.parametrize("df", [None, 8])
@pytest.mark.parametrize("alternative", ["greater", "two-sided"])
def test_quick_bounds_on_weak_tests_hold(df, alternative):
    corr = ar1(40, -0.7)
    z = np.random.default_rng(1).multivariate_normal(3.0 * (np.arange(40) < 8), corr)
    options = {"alternative": alternative, "df": df, "alpha": 0.1, "rng": 0}
    quick, tight = fdr.dbh(z, corr, **options), fdr.dbh(z, corr, rtol=1e-2, **options)
    assert (quick.rejected == tight.rejected).all()
    assert (quick.calibration[:, 0] <= tight.calibration[:, 1] + 1e-12).all()
    assert (quick.calibration[:, 1] >= tight.calibration[:, 0] - 1e-12).all()
    expected = literal_calibration(z, corr, 5, df, 1 + (alternative != "greater"), 0.1, 0.9, 2000)
    assert tight.calibration[5].mean() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("case", reference_cases("dbh"))
def test_reference(case):
    given, expected = case["input"], case["expected"]
    options = {"alternative": SIDES[given["side"]], "alpha": given["alpha"], "rtol": 1e-6}
    if given["gamma"] is None:
        found = fdr.dby(given["z"], given["sigma"], **options)
    else:
        found = fdr.dbh(given["z"], given["sigma"], gamma=given["gamma"], **options)
    assert np.flatnonzero(found.rejected).tolist() == expected["rejected"]
    upper = found.calibration[given["index"], 1]
    np.testing.assert_allclose(upper, expected["calibration"], rtol=case["rtol"])


def test_worked_example_with_t_statistics():
    found = fdr.dbh([3.5, -2.7, 2.4, 0.5], ar1(4, -0.6), df=10, rtol=1e-5)
    np.testing.assert_allclose(found.calibration[:3, 1], [0.0150, 0.0272, 0.0497], atol=5e-5)
    assert found.rejected.tolist() == [True, True, True, False]


def test_independence_gives_bh_even_on_a_boundary():
    p = [0.001, 0.02, 0.03, 0.041, 0.9]
    found = fdr.dbh(stats.norm.isf(p), np.eye(5), alternative="greater")
    assert found.rejected.tolist() == fdr.bh(p).rejected.tolist() == [True] * 3 + [False] * 2


@pytest.mark.parametrize("seed", range(5))
def test_dbh_and_dby_contain_their_plain_forms(seed):
    corr = ar1(40, 0.7)
    z = np.random.default_rng(seed).multivariate_normal(3.0 * (np.arange(40) < 10), corr)
    assert (
        fdr.dbh(z, corr, alternative="greater").rejected >= fdr.bh(stats.norm.sf(z)).rejected
    ).all()
    safe = fdr.dby(z, corr)
    assert (safe.rejected >= fdr.by(safe.p).rejected).all()
    assert (safe.seed, safe.notes) == (None, ())


def test_pruning_is_its_definition_and_is_reported():
    scene = audit.scenarios["known_correlation"].using(signals=0.5, shift=2)
    samples = (scene.sample(np.random.default_rng(seed)).args for seed in range(2000))
    options = {"alternative": "greater", "gamma": 1, "alpha": 0.2}
    z, corr = next(each for each in samples if fdr.dbh(*each, rng=0, **options).notes)
    for seed in range(20):
        found = fdr.dbh(z, corr, rng=seed, **options)
        guessed = found.q <= 0.2
        marks = np.where(
            found.calibration[:, 1] <= 0.2, stream(seed).random(12) * (guessed.sum() + ~guessed), 99
        )
        r = max(r for r in range(13) if np.count_nonzero(marks <= r) >= r)
        assert (found.rejected == (marks <= r)).all()
        assert (found.pruned == ((marks < 99) & ~found.rejected)).all()
        assert found.seed == seed
        assert "Random pruning was used" in found.notes[0]


def test_extreme_missing_and_duplicate_statistics():
    found = fdr.dbh([60, np.nan, 0, -3.2, -60], ar1(5, 0.5), estimated=True)
    assert found.rejected.tolist() == [True, False, False, True, True]
    assert (found.m, found.guarantee.kind) == (4, "asymptotic")
    assert fdr.dbh([2.0] * 4, np.ones((4, 4)), alternative="greater").n_rejected == 4
    assert fdr.dbh([-60, 1e6], np.eye(2), alternative="greater", df=1).rejected.tolist() == [0, 1]
    assert fdr.dby([], np.eye(0)).n_rejected == 0


@pytest.mark.parametrize(
    ("corr", "options", "message"),
    [
        (2 * np.eye(2), {}, "covariance"),
        (np.eye(3), {}, "2 by 2"),
        (np.eye(2), {"gamma": 2}, "at most 1"),
    ],
)
def test_bad_input(corr, options, message):
    with pytest.raises(ValueError, match=message):
        fdr.dbh([1, 2], corr, **options)


def test_audit_catches_bh_on_conditional_scores():
    def conditional(z, corr, alpha):
        precision = np.linalg.inv(corr)
        return fdr.bh_z(precision @ z / np.sqrt(np.diag(precision)), alpha=alpha)

    found = audit.simulate(
        conditional, "known_correlation", n_reps=50, confidence=CONFIDENCE, rng=0
    )
    assert not found.holds
