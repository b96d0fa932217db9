import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import soric
from soric import audit
from soric.genomics import differential_expression
from soric.genomics.counts import library_sizes, log_normalised
from soric.genomics.t_tests import _ratio_scatter
from tests.support import CONFIDENCE, EXAMPLES, ROOT, example_column, floats, reference_cases

STORED = json.loads((ROOT / "tests" / "reference" / "expression.json").read_text())
X, GROUPS = floats(STORED["X"]), np.array(STORED["groups"])


@pytest.fixture(scope="module")
def golub():
    matrix = pd.read_csv(EXAMPLES / "golub_expression.csv.gz", index_col="gene")
    return matrix, matrix.columns.str[:3]


@pytest.mark.parametrize("case", reference_cases("expression"))
def test_pvalues_equal_those_of_r_and_limma(case):
    found = differential_expression(X, GROUPS, test=case["id"])
    np.testing.assert_allclose(found.p, case["expected"]["p"], rtol=1e-7)


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 100), st.sampled_from([0, 1e6]))
def test_hsus_test_against_its_definition(first, second, seed, offset):
    values = np.random.default_rng(seed).standard_normal((20, first + second)) + offset
    found = differential_expression(values, [0] * first + [1] * second, counts=False, test="hsu")
    t = stats.ttest_ind(values[:, first:], values[:, :first], axis=1, equal_var=False).statistic
    np.testing.assert_allclose(found.t, t, atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(found.p, 2 * stats.t.sf(abs(t), min(first, second) - 1), rtol=1e-5)


def test_the_frame_holds_each_procedures_own_answer(golub):
    found = differential_expression(*golub, test="welch", covariate="sd")
    frame = found.to_frame()
    for name in ("mean", "t", "p"):
        np.testing.assert_allclose(frame[name], example_column("golub.csv", name), rtol=1e-8)
    assert found.n_rejected == 695  # As in R.
    np.testing.assert_allclose(frame["q"], soric.fdr.qvalue(found.p).adjusted, rtol=1e-5)
    assert frame.index.equals(golub[0].index)
    weighted = soric.fdr.ihw(found.p, example_column("golub.csv", "sd"))
    np.testing.assert_allclose(frame["weighted_adjusted"], weighted.adjusted)
    np.testing.assert_allclose(frame["lfdr"], soric.fdr.local_fdr(p=found.p).lfdr, rtol=1e-5)
    chosen = frame[frame["rejected"]]
    half = stats.t.isf(0.05 * 695 / 3051 / 2, chosen["df"]) * chosen["se"]
    np.testing.assert_allclose(chosen["upper"], chosen["effect"] + half)
    assert (chosen["lower"] * chosen["upper"] > 0).all()
    assert frame["lower"].isna().sum() == 3051 - 695
    assert found.guarantee.kind == found.intervals.guarantee.kind == "asymptotic"


@pytest.mark.parametrize("correction", ["by", "qvalue", "ihw", "local_fdr"])
def test_the_chosen_method_decides(golub, correction):
    found = differential_expression(*golub, correction=correction, test="hsu", scale="neglog10")
    assert found.n_rejected > 0
    np.testing.assert_array_equal(found.rejected, found.adjusted >= -np.log10(0.05))
    np.testing.assert_array_equal(found.intervals.selected, found.rejected)
    assert found.guarantee.kind == found.chosen.guarantee.kind


def test_any_orientation_and_frame():
    names, samples = [f"g{i}" for i in range(40)], list("abcdefg")
    expected = differential_expression(X, GROUPS).p
    wide = pd.DataFrame(X, names, samples)
    named = pl.DataFrame({"gene": names}).hstack(pl.DataFrame(X, samples))
    for frame in (wide, wide.T, wide.reset_index(), named, pl.DataFrame(X.T, names)):
        found = differential_expression(frame, GROUPS)
        np.testing.assert_allclose(found.p, expected)
        assert list(found.labels) == names
    np.testing.assert_allclose(
        differential_expression(X, GROUPS, reference=1).effect, -found.effect
    )
    with pytest.raises(ValueError, match="different orders"):
        differential_expression(wide, pd.Series(GROUPS, samples)[::-1])


@pytest.mark.parametrize("test", ["hsu", "welch", "student"])
def test_genes_that_cannot_be_tested(test):
    values = X.copy()
    values[0], values[1], values[2, :3], values[3] = 0.1, np.nan, np.nan, GROUPS * 0.1
    found = differential_expression(values, GROUPS, test=test)
    assert np.isnan(found.p[:4]).all()
    assert found.status[:5].tolist() == ["constant", "missing", "missing", "separated", "tested"]
    assert (found.m, len(found.to_frame())) == (36, 40)


def test_limmas_moderated_t_with_weights_covariates_and_gaps():
    stored = json.loads((ROOT / "tests" / "reference" / "limma.json").read_text())
    found = differential_expression(
        floats(stored["X"]),
        np.repeat(["a", "b", "c"], [3, 4, 5]),
        adjust_for={"batch": ["x", "y"] * 6, "age": stored["age"]},
        weights=stored["weights"],
        test="moderated",
    )
    for name in ("effect", "t", "p"):
        np.testing.assert_allclose(getattr(found, name), stored[name], rtol=1e-8)
    assert found.contrast[[0, 30]].tolist() == ["b - a", "c - a"]


@given(st.integers(3, 8), st.integers(0, 100))
def test_adjusting_for_pairs_is_the_paired_t_test(n, seed):
    values = np.random.default_rng(seed).standard_normal((5, 2 * n))
    values[0, 0] = np.nan
    options = {"adjust_for": [*range(n)] * 2, "test": "student", "counts": False}
    found = differential_expression(values, np.arange(2 * n) >= n, **options)
    expected = stats.ttest_rel(values[:, n:], values[:, :n], axis=1, nan_policy="omit")
    np.testing.assert_allclose(found.p, expected.pvalue, rtol=1e-6)


def test_contrasts_and_kinds_of_terms():
    values, groups = np.random.default_rng(0).standard_normal((60, 12)), list("abc") * 4
    pairs = differential_expression(values, groups, contrasts="all", test="student")
    b, c, between = pairs.effect.reshape(3, -1)
    np.testing.assert_allclose(between, c - b)
    mean = {"mean": {"b": 0.5, "c": 0.5, "a": -1}}
    found = differential_expression(values, groups, contrasts=mean, test="student")
    np.testing.assert_allclose(found.effect, (b + c) / 2)
    assert (pairs.m, len(pairs.to_frame())) == (180, 180)
    pairs.plot(contrast="c - b")
    terms = pl.DataFrame({"batch": np.arange(12) // 6, "age": np.arange(12) ** 2})
    adjusted = differential_expression(values, groups, adjust_for=terms).options["adjust_for"]
    assert adjusted == "batch (2 levels), age (a number)"
    labelled = pd.Series(groups, list("abcdefghijkl"))
    with pytest.raises(soric.InputError, match="different orders"):
        differential_expression(values, labelled, adjust_for=labelled[::-1])


def test_rows_that_are_no_genes_and_genes_without_spread():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(90, (100, 6))).rename(index=str)
    counts.loc["__no_feature"] = [10**6] * 3 + [10**7] * 3
    counts.loc["unread"] = 0
    found = differential_expression(counts, list("aaabbb"))
    assert found.status[-2:].tolist() == ["summary row", "all zero"]
    assert (found.m, found.n_missing, found.rejected[-2]) == (100, 0, False)
    annotated = counts.assign(Chr="1", Start=1, End=9, Strand="+", Length=9)
    np.testing.assert_array_equal(differential_expression(annotated, list("aaabbb")).p, found.p)
    logs = np.log2(counts[:100].to_numpy())
    logs[0] = [5, 5, 5, 9, 9, 9]
    assert differential_expression(logs, list("aaabbb")).rejected[0]
    assert differential_expression(counts // 50, list("aaabbb"), counts=True).m == 0


def test_triplicates_have_power_and_a_local_fdr_on_both_sides():
    scene = audit.scenarios["read_counts"].using(sizes=(3, 3), genes=3000, typical=100)
    sample = scene.sample(np.random.default_rng(0))
    found = differential_expression(*sample.args)
    assert found.rejected[sample.truth].mean() > 0.7
    lfdr = found.analyses["local_fdr"].lfdr
    assert max(lfdr[np.nanargmin(found.t)], lfdr[np.nanargmax(found.t)]) < 0.01


def test_a_hidden_factor_that_lines_up_with_the_groups_is_no_discovery():
    rng, groups = np.random.default_rng(0), np.arange(6) // 3
    factor = np.outer(rng.standard_normal(3000), [-1.1, -0.7, -0.3, 0.3, 0.7, 1.1])
    values = rng.standard_normal((3000, 6)) + 1.3 * factor
    assert differential_expression(values, groups, test="moderated").n_rejected > 50
    found = differential_expression(values, groups)
    assert (found.n_rejected, found.notes[-1].key) == (0, "hidden_factor")
    assert found.adjusted.min() > 0.05
    values[:30, 3:] += 20
    assert differential_expression(values, groups).rejected[:30].all()


def test_library_size_is_not_a_discovery():
    rng = np.random.default_rng(0)
    groups = np.arange(16) // 8
    counts = rng.poisson(rng.uniform(100, 1000, (500, 1)) * (1 + groups))
    assert differential_expression(counts, groups, counts=False).n_rejected == 500
    found = differential_expression(counts, groups)
    assert found.n_rejected == 0
    assert "read counts" in found.notes[0]


def test_an_unclear_scale_is_not_guessed():
    counts, groups = np.random.default_rng(0).poisson(50, (100, 12)), np.arange(12) % 2
    for values in (counts + 0.5, counts // 10):
        with pytest.raises(ValueError, match="counts=True"):
            differential_expression(values, groups)


def test_log_counts_are_the_mean_over_all_thinnings():
    counts = np.random.default_rng(0).poisson(np.outer(np.geomspace(0.1, 500, 30), [1, 2, 3, 5]))
    members = np.eye(2)[[0, 0, 1, 1]]
    sizes = library_sizes(counts.astype(float), members)
    values, _ = log_normalised(counts.astype(float), sizes, members)
    for (i, j), count in np.ndenumerate(counts):
        chances = stats.binom.pmf(np.arange(1, count + 1), count, sizes.min() / sizes[j])
        harmonic = chances @ np.cumsum(1 / np.arange(1, count + 1))
        expected = (harmonic - np.euler_gamma - np.log(sizes.min())) / np.log(2)
        assert values[i, j] == pytest.approx(expected)
    np.testing.assert_allclose(values[-1], np.log2(counts[-1] / sizes), atol=0.01)


def test_counts_with_gaps_and_an_empty_library():
    counts = np.random.default_rng(0).poisson(50, (100, 12)).astype(float)
    counts[0], counts[1], counts[2, 0], counts[3, ::2], counts[:, 5] = 0, np.nan, np.nan, np.nan, 0
    found = differential_expression(counts, np.arange(12) % 2)
    assert np.flatnonzero(np.isnan(found.p)).tolist() == [0, 1, 3]


@pytest.mark.strict
@pytest.mark.parametrize(("sizes", "typical"), [((10, 200), 10), ((100, 100), 10), ((50, 50), 0.1)])
def test_small_counts_at_unequal_depth_are_not_discoveries(sizes, typical):
    scenario = audit.scenarios["read_counts"].using(sizes=sizes, typical=typical, signals=0)
    options = {"n_reps": 30, "confidence": CONFIDENCE, "rng": 0}
    assert audit.simulate("differential_expression", scenario, **options).holds


def test_the_genes_that_differ_do_not_set_the_library_sizes():
    rng, groups = np.random.default_rng(0), np.arange(200) % 2
    means = 100 * 4.0 ** np.outer(np.arange(500) < 100, groups)
    found = differential_expression(rng.negative_binomial(10, 10 / (10 + means)), groups)
    assert found.effect[100:].mean() == pytest.approx(0, abs=0.01)
    assert found.effect[:100].mean() == pytest.approx(2, abs=0.03)


def test_a_small_group_that_lies_at_the_floor_is_not_a_discovery():
    values = np.zeros((1, 210))
    values[0, 10:50] = 1.5  # A fifth of the large group: none in ten has a chance of 0.11.
    assert differential_expression(values, np.arange(210) < 10).p[0] > 0.1


@pytest.mark.parametrize(
    ("values", "groups", "options", "message"),
    [
        (X, [0] * 7, {}, "at least two"),
        (X, range(7), {}, "needs replicates"),
        (X, GROUPS, {"adjust_for": {"batch": GROUPS}}, "confounded with batch"),
        (X, GROUPS, {"adjust_for": "batch"}, "a value for each sample"),
        (X, GROUPS, {"adjust_for": [1.5, np.nan, 2, 3, 4, 5, 6]}, "missing"),
        (X, GROUPS, {"contrasts": [(1, 2)]}, "the groups are"),
        (X, GROUPS, {"contrasts": {"one": {1: 1}}}, "sum 0"),
        (X, GROUPS, {"weights": -np.ones(X.shape)}, "0 or more"),
        (X, [0, 0, 1, 1], {}, "one label for each sample"),
        (X[:7], GROUPS, {}, "square"),
        (X, GROUPS, {"reference": "ctrl"}, "choose 0 or 1"),
        (X, GROUPS, {"test": "moderated", "covariate": "sd"}, "covariate='mean'"),
        (X, GROUPS, {"covariate": [1, 2]}, "covariate has 2"),
    ],
)
def test_bad_input(values, groups, options, message):
    with pytest.raises(ValueError, match=message):
        differential_expression(values, groups, **options)


def test_satterthwaites_degrees_of_freedom_fail_the_audit_that_the_default_passes():
    scenario = audit.scenarios["expression"].using(sizes=(3, 12), signals=0, spread=2)
    options = {"n_reps": 100, "confidence": CONFIDENCE, "rng": 0}
    assert audit.simulate("differential_expression", scenario, **options).holds
    assert not audit.simulate("differential_expression", scenario, test="welch", **options).holds


def test_volcano(golub):
    found = differential_expression(*golub)
    axes = found.plot().axes[0]
    assert sum(len(line.get_xdata()) for line in axes.lines[1:]) == found.n_rejected
    assert axes.texts[0].get_text() == "M27891_at"


def test_the_guarantee_describes_the_call():
    rng = np.random.default_rng(0)
    counts, groups = rng.poisson(50, (100, 12)), np.arange(12) % 2
    found = differential_expression(counts, groups)
    assert found.guarantee.kind == found.intervals.guarantee.kind == "model-based"
    logs = np.log2(counts)
    for covariate, needs_equal in (("sd", True), (rng.random(100), False)):
        weighted = differential_expression(logs, groups, correction="ihw", covariate=covariate)
        assert (
            any("same variance" in each for each in weighted.guarantee.assumptions) == needs_equal
        )


@pytest.mark.long
def test_weights_tuned_to_one_level_say_nothing_of_another(golub):
    assert differential_expression(*golub, correction="ihw").at_level(0.1) is None
    expected = differential_expression(*golub, alpha=0.1).n_rejected
    assert differential_expression(*golub).at_level(0.1) == f"{expected:,} discoveries"


@pytest.mark.parametrize(("law", "least"), [("normal", 0.45), ("lognormal", 0.35)])
def test_several_equal_groups_keep_their_power(law, least):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(4), 3)
    X = rng.normal(size=(3000, 12)) if law == "normal" else rng.lognormal(0, 0.8, (3000, 12)) / 1.3
    X[:300, 3:] += 3
    X *= rng.lognormal(-1, 0.3, (3000, 1))
    found = differential_expression(X, groups, counts=False).rejected.reshape(3, -1)
    assert found[:, :300].mean() > least
    assert found[:, 300:].sum() < 0.08 * found.sum()


@pytest.mark.parametrize(("tails", "varying", "least"), [(3, 0, 0.7), (1000, 0.3, 0.5)])
def test_a_small_group_finds_effects_when_spreads_vary_by_gene(tails, varying, least):
    rng, second, real = np.random.default_rng(0), np.arange(13) > 9, np.arange(2000) < 200
    errors, powers = [], []
    for _ in range(10):
        X = rng.standard_t(tails, (2000, 13)) * np.sqrt(1 - 2 / tails)
        X *= np.exp(varying * rng.standard_normal((2000, 2)))[:, second.astype(int)]
        X = (X + 3.5 * np.outer(real, second)) * np.sqrt(4 / rng.chisquare(4, (2000, 1)))
        found = differential_expression(X, second).rejected
        errors.append(found[~real].sum() / max(found.sum(), 1))
        powers.append(found[real].mean())
    assert np.mean(errors) <= 0.05 + 0.015  # Three Monte Carlo standard errors.
    assert np.mean(powers) > least


@pytest.mark.parametrize("scatter", [0, 0.25, 1])
def test_a_pair_of_samples_shows_how_its_variance_ratio_scatters(scatter):
    rng, df = np.random.default_rng(0), np.tile([9.0, 1], (4000, 1))
    squares = rng.chisquare(df) * np.exp(rng.normal(0, [0, scatter**0.5], df.shape))
    # Three standard errors. Those of the logarithms' moments are nearly three times as large.
    np.testing.assert_allclose(_ratio_scatter(squares, df), scatter, atol=0.21)


@pytest.mark.long
@pytest.mark.parametrize("sizes", [(10, 2), (12, 3), (20, 4)])
def test_a_small_group_whose_spread_varies_by_gene(sizes):
    rng, groups, runs, errors = np.random.default_rng(0), np.repeat([0, 1], sizes), 300, 0
    for _ in range(runs):
        spreads = np.exp(np.outer(rng.normal(0, 0.5, 1000), groups))
        X = rng.standard_normal(spreads.shape) * spreads / np.sqrt(rng.chisquare(4, (1000, 1)))
        errors += differential_expression(X, groups).n_rejected > 0
    assert errors / runs <= 0.05 + 3 * (0.05 * 0.95 / runs) ** 0.5
