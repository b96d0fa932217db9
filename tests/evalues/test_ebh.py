from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soric import audit, evalues, fdr
from soric.evalues import closed_ebh, ebh
from tests.support import CONFIDENCE

VALUES = st.sampled_from([0, 0.5, 1, 3, 7, 10, 11, 20, 25, 39, 40, 60, 100, 140, np.inf])


def literal_ebh(e, alpha):
    m, ranked = len(e), sorted(e, reverse=True)
    k = max([k for k in range(1, m + 1) if ranked[k - 1] * alpha * k >= m], default=0)
    return [k > 0 and value >= ranked[k - 1] for value in e]


def exact(e):
    return [Fraction(10**9 if value == np.inf else value) for value in e]


def consistent(e, chosen, alpha):
    subsets = (s for size in range(len(e)) for s in combinations(range(len(e)), size + 1))
    return all(
        sum(e[i] for i in s) * alpha * len(chosen) >= len(s) * len(chosen.intersection(s))
        for s in subsets
    )


@given(st.lists(VALUES, max_size=12))
def test_ebh_is_its_definition_on_both_scales(e):
    expected = literal_ebh(exact(e), Fraction(1, 20))
    found = ebh(e)
    assert found.rejected.tolist() == expected == (found.adjusted <= 0.05).tolist()
    logs = ebh(found.log_e, scale="log")
    assert logs.rejected.tolist() == expected
    np.testing.assert_allclose(np.exp(logs.adjusted), found.adjusted)


def test_boundary_survives_rounding():
    assert ebh([219.99999999999997] + [0] * 10).n_rejected == 1
    assert ebh([219.9999] + [0] * 10).n_rejected == 0


def test_logs_keep_their_rank_beyond_the_float_range():
    found = ebh([2000, 1000, -np.inf], scale="log")
    np.testing.assert_allclose(found.adjusted, [-2000 + np.log(3), -1000 + np.log(1.5), 0])


def test_weights_act_on_evalues_below_one_and_silence_infinity():
    assert ebh([0.1, 0], weights=[1, 0], alpha=0.9).adjusted.tolist() == [1, 1]
    assert ebh([np.inf, 25], weights=[0, 1]).rejected.tolist() == [False, True]
    rng = np.random.default_rng(0)
    e, weights = np.exp(rng.normal(3, 3, 50)), rng.gamma(2, size=50)
    expected = ebh(e * weights / weights.mean()).adjusted
    np.testing.assert_allclose(ebh(e, weights=weights).adjusted, expected)


def test_labels_missing_values_and_families():
    e = pd.Series([50, None, 0.2], index=list("abc"))
    found = ebh(e)
    assert (found.m, found.n_missing, found.rejected.tolist()) == (2, 1, [True, False, False])
    assert found.to_frame().index.tolist() == list("abc")
    assert ebh(e, missing="count").n_rejected == ebh(e, m=9).n_rejected == 0
    assert ebh([45, 1, 1, 1], by=[0, 0, 1, 1]).n_rejected == 1
    assert ebh([[45, 1], [1, 1]], axis=1).rejected.tolist() == [[True, False], [False, False]]
    assert closed_ebh(e).rejected.tolist() == [True, False, False]
    assert closed_ebh(e, m=9).n_rejected == 0


@pytest.mark.parametrize("procedure", [ebh, closed_ebh])
def test_bad_input(procedure):
    with pytest.raises(ValueError, match=r"e\[1\] is -2.0.*scale='log'"):
        procedure([1, -2])
    with pytest.raises(ValueError, match="missing"):
        procedure([1, np.nan], missing="raise")
    assert procedure([]).n_rejected == procedure([-0.0]).n_rejected == 0


@given(st.lists(VALUES, min_size=1, max_size=6))
def test_closure_is_brute_force_and_contains_ebh(e):
    values, alpha = exact(e), Fraction(1, 20)
    leading = [{i for i, v in enumerate(values) if v >= cut} for cut in set(values)]
    expected = max((s for s in leading if consistent(values, s, alpha)), key=len, default=set())
    found = closed_ebh(e).rejected
    assert set(np.flatnonzero(found)) == expected
    assert (found >= ebh(e).rejected).all()


def test_no_set_of_any_shape_beats_the_closure():
    rng, gains = np.random.default_rng(1), 0
    sets = [set(s) for size in range(6) for s in combinations(range(6), size + 1)]
    for _ in range(60):
        e = np.exp(rng.normal(2.8, 1.3, 6)).tolist()
        best = max((len(s) for s in sets if consistent(e, s, 0.05)), default=0)
        assert closed_ebh(e).n_rejected == best
        gains += best > ebh(e).n_rejected
    assert gains > 15


def test_pruned_search_equals_a_full_scan():
    rng = np.random.default_rng(2)
    for _ in range(20):
        e = np.sort(np.exp(rng.normal(rng.uniform(1, 4), 2, 60)))
        sums, best = np.append(0, e.cumsum()), 0
        for k in range(1, 61):
            inside, outside = np.arange(1, k + 1)[:, None], np.arange(61 - k)
            means = (sums[60 - k + inside] - sums[60 - k] + sums[outside]) / (inside + outside)
            best = k if (means >= inside / (0.05 * k)).all() else best
        assert closed_ebh(e).n_rejected == best


def test_closure_states_its_limit():
    with pytest.raises(ValueError, match="at most 1,000,000"):
        closed_ebh([1.0], m=1_000_001)


def test_the_audit_catches_broken_variants():
    def lax(e, alpha):
        return ebh(e, alpha=alpha).rejected | (e >= 1 / alpha)

    settings = {"n_reps": 200, "rng": 0, "confidence": CONFIDENCE}
    assert not audit.simulate(ebh, "e_reciprocal", **{**settings, "n_reps": 1500}).holds
    nulls = audit.scenarios["e_ratios"].using(signals=0, shift=2)
    assert not audit.simulate(lax, nulls, **settings).holds


def test_plots():
    e = [np.inf, 500, 3, 0, np.nan]
    for found in (ebh(e), ebh(e, weights=[0, 1, 1, 1, 1]), closed_ebh(e), ebh([])):
        assert found.plot().axes[0].get_xlabel() == "Rank"


@pytest.mark.parametrize("method", ["bh", "storey", "mirror"])
@given(seed=st.integers(0, 10**6), m=st.integers(1, 80), digits=st.sampled_from([2, 12]))
def test_induced_evalues_repeat_the_rule(method, seed, m, digits):
    rng = np.random.default_rng(seed)
    p = np.round(rng.random(m) ** rng.choice([1, 12], m), digits)
    p[rng.random(m) < 0.05] = np.nan
    expected = getattr(fdr, method)(p, alpha=0.2).rejected
    assert (ebh(evalues.induced(p, method, alpha=0.2), alpha=0.2).rejected == expected).all()


@given(st.integers(0, 10**6))
def test_mirror_evalues_use_the_rules_own_threshold(seed):
    rng = np.random.default_rng(seed)
    p = rng.random(40) ** rng.choice([1, 8], 40)
    expected = np.zeros(40)
    for t in np.sort(np.minimum(p, 1 - p)):
        if (estimate := 1 + np.sum(1 - p <= t)) <= 0.25 * np.sum(p <= t):
            expected = 40 * (p <= t) / estimate
    induced = evalues.induced(p, "mirror", alpha=0.25).values
    found = fdr.mirror(p, alpha=0.25).rejected
    assert ((induced > 0) == found).all()
    if (found == (expected > 0)).all():  # Storey's estimate has not stopped it sooner.
        np.testing.assert_allclose(induced, expected)


def test_induced_heights():
    p = np.array([0.001, 0.01, 0.4, 0.9])
    np.testing.assert_allclose(evalues.induced(p).values, [40, 40, 0, 0])
    np.testing.assert_allclose(evalues.induced(p, lambda t: 4 * t).values, [40, 40, 0, 0])
    np.testing.assert_allclose(evalues.induced(fdr.by(p)).values, [40, 40, 0, 0])
    on_grid = evalues.induced(p, lambda t: 4 * t, thresholds=[0.02, 0.5])
    np.testing.assert_allclose(on_grid.values, [50, 50, 0, 0])
    # Storey's threshold stops at lambda = 0.01, where pi0 is 3 / (4 * 0.99).
    capped = evalues.induced(p, "storey", lambda_=0.01)
    np.testing.assert_allclose(capped.values, [132, 132, 0, 0])
    with pytest.raises(ValueError, match="estimate of 0"):
        evalues.induced(p, lambda t: 0 * t, thresholds=[0.02])


@pytest.mark.parametrize("method", ["bh", "storey", "mirror"])
def test_induced_evalues_keep_their_budget(method):
    rng, real = np.random.default_rng(3), np.arange(20) < 10
    spent = [
        evalues.induced(np.where(real, 1e-6, rng.random(20)), method, alpha=0.4).values[10:].sum()
        for _ in range(400)
    ]
    assert 5 < np.mean(spent) <= 20 + 3.3 * np.std(spent) / 20


def test_closure_takes_one_family():
    with pytest.raises(ValueError, match="as a vector"):
        closed_ebh([[1, 2], [3, 4]])


def test_other_levels():
    e = [50, 25, np.nan, 1, 12]
    for procedure in (ebh, closed_ebh):
        count = procedure(e, alpha=0.2, m=6).n_rejected
        assert procedure(e, m=6).at_level(0.2) == f"{count} discoveries"
    assert ebh(evalues.induced([1e-9, 0.5])).at_level(0.01) is None
