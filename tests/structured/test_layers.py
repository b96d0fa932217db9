import itertools
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from soric import audit, fdr
from soric.audit.scenes.structured import score_layer
from soric.structured import group_bh, p_filter, partitions, tree_bh
from tests.support import CONFIDENCE, reference_cases


def harmonic(n):
    return sum(Fraction(1, k) for k in range(1, n + 1))


def combined(values, combine):
    n = len(values)
    if combine == "fisher":
        return stats.combine_pvalues([float(v) for v in values]).pvalue
    if combine == "bonferroni":
        return min(1, n * min(values))
    simes = min(n * value / k for k, value in enumerate(sorted(values), 1))
    return min(1, simes * harmonic(n)) if combine == "reshaped" else simes


def literal_tree(p, paths, levels, combine, reshape):
    """The selected paths at each depth, by recursion."""

    def children(node):
        return sorted({path[: len(node) + 1] for path in paths if path[: len(node)] == node})

    def pvalue(node):
        if len(node) == len(levels):
            return p[paths.index(node)]
        return combined([pvalue(child) for child in children(node)], combine)

    selected = [set() for _ in levels]

    def visit(node, share):
        values = {child: pvalue(child) for child in children(node)}
        step = share / len(values) / (harmonic(len(values)) if reshape else 1)
        ranked = enumerate(sorted(values.values()), 1)
        k = max((k for k, value in ranked if value <= levels[len(node)] * step * k), default=0)
        for child in sorted(values, key=values.get)[:k]:
            selected[len(node)].add(child)
            if len(child) < len(levels):
                visit(child, step * k)

    visit((), Fraction(1))
    return selected


def literal_filter(p, layers, levels):
    """The union of every self-consistent set, by trying all vectors of counts."""
    tests = range(len(p))
    simes = [
        {g: combined([p[i] for i in tests if layer[i] == g], "simes") for g in layer}
        for layer in layers
    ]
    best = set()
    for counts in itertools.product(*(range(1, len(each) + 1) for each in simes)):
        settings = list(zip(layers, simes, levels, counts, strict=True))
        kept = {i for i in tests if all(s[g[i]] <= a * k / len(s) for g, s, a, k in settings)}
        if all(len({g[i] for i in kept}) >= k for g, _, _, k in settings):
            best |= kept
    return best


# Round decimals, so that values often sit exactly on their cut-offs.
DECIMALS = st.sampled_from([1, 5, 10, 25, 50, 100, 125, 200, 250, 500, 1000, 2000, 6000, 10_000])
ROWS = st.lists(st.tuples(DECIMALS, st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=12)
LEVELS = [Fraction(1, 10), Fraction(1, 5), Fraction(1, 20)]


@given(
    ROWS,
    st.sampled_from(["simes", "bonferroni", "reshaped", "fisher"]),
    st.booleans(),
    st.sampled_from(["p", "neglog10"]),
)
def test_tree_is_its_definition(rows, combine, reshape, scale):
    reshape &= combine in ("bonferroni", "reshaped")
    exact = [Fraction(row[0], 10_000 + (combine == "fisher")) for row in rows]
    paths = [(a, 3 * a + b, i) for i, (_, a, b) in enumerate(rows)]
    p = np.array(exact, dtype=float)
    found = tree_bh(
        p if scale == "p" else -np.log10(p),
        list(np.transpose(paths))[:2],
        alpha=[float(level) for level in LEVELS],
        combine=combine,
        dependence="any" if reshape else "positive",
        scale=scale,
    )
    expected = literal_tree(exact, paths, LEVELS, combine, reshape)
    for layer, nodes in zip(found.layers, expected, strict=True):
        assert set(layer.labels[layer.selected]) == {node[-1] for node in nodes}
        np.testing.assert_allclose(layer.log_p[layer.selected], layer.selected_log_p, atol=1e-12)


@given(ROWS)
def test_filter_is_its_definition(rows):
    exact = [Fraction(row[0], 10_000) for row in rows]
    layers = [[row[1] for row in rows], [row[2] for row in rows], list(range(len(rows)))]
    found = p_filter(np.array(exact, dtype=float), layers[:2], alpha=list(map(float, LEVELS)))
    kept = literal_filter(exact, layers, LEVELS)
    assert set(np.flatnonzero(found.rejected)) == kept
    for layer, labels in zip(found.layers, layers, strict=True):
        assert set(layer.labels[layer.selected]) == {labels[i] for i in kept}


@pytest.mark.parametrize("case", reference_cases("structured"))
def test_reference(case):
    given, expected = case["input"], case["expected"]
    layers = list(np.transpose(given["groups"]))
    if given["method"] == "pfilter":
        found = p_filter(given["p"], layers, alpha=given["alphas"])
        assert np.flatnonzero(found.rejected).tolist() == expected["rejected"]
    else:
        found = tree_bh(given["p"], layers, alpha=given["q"], combine=given["combine"])
        selected = [each.labels[each.selected].tolist() for each in found.layers]
        assert selected == [sorted(each) for each in expected["selected"]]


def test_two_genes_by_hand():
    p = [0.028, 0.028, 0.028, 0.031, 0.40, 0.50]
    found = group_bh(p, list("aaabbb"))
    np.testing.assert_allclose(found.layers[0].p, [0.028, 0.093])
    np.testing.assert_allclose(found.adjusted, [0.056] * 3 + [0.093] * 3)
    assert (found.n_rejected, fdr.bh(p).n_rejected) == (0, 4)


def test_levels_follow_the_path():
    rows = np.arange(20_000)
    pathway, gene = rows // 400, rows // 25
    p = np.where((pathway < 6) & (gene % 16 <= pathway) & (rows % 25 == 0), 1e-12, 0.9)
    found = tree_bh(p, [pathway, gene], alpha=[0.05, 0.1, 0.1])
    genes = found.layers[1]
    shares = (genes.parents[genes.selected] + 1) / 16
    np.testing.assert_allclose(genes.thresholds, 0.012 * shares)
    np.testing.assert_allclose(found.layers[2].thresholds, 0.012 * shares / 25)


@pytest.fixture
def screen():
    rng = np.random.default_rng(0)
    gene = rng.integers(60, size=400)
    return stats.norm.sf(rng.normal(size=400) + 3 * (gene % 12 == 0)), gene // 6, gene


def test_special_cases_agree(screen):
    p, _, gene = screen
    plain = fdr.bh(p).rejected
    for procedure in (p_filter, tree_bh):
        assert (procedure(p, [np.arange(400)]).rejected == plain).all()
        assert (procedure(p, [gene], alpha=[0.05]).rejected == group_bh(p, gene).rejected).all()
    assert (p_filter(p, [np.arange(400)], dependence="any").rejected == fdr.by(p).rejected).all()
    inside = group_bh(p, gene, within=0.1)
    assert (inside.rejected == tree_bh(p, [gene], alpha=[0.05, 0.1]).rejected).all()
    assert inside.guarantee.error_rate == "selective FDR"
    assert 0 < inside.n_rejected < group_bh(p, gene).n_rejected


def test_adjusted_values_meet_the_level_on_a_boundary():
    found = group_bh([0.0125, 0.7, 0.9, 0.8], [0, 0, 1, 1])
    assert found.rejected.tolist() == (found.adjusted <= 0.05).tolist() == [True] * 2 + [False] * 2


@pytest.mark.parametrize("procedure", [tree_bh, p_filter])
def test_missing_values(procedure, screen):
    p, *layers = screen
    gone = (layers[1] == 7) | (np.arange(400) % 9 == 0)
    holed = np.where(gone, np.nan, p)
    omitted = procedure(holed, layers)
    shorter = procedure(p[~gone], [each[~gone] for each in layers])
    assert not omitted.rejected[gone].any()
    assert (omitted.rejected[~gone] == shorter.rejected).all()
    assert [each.m for each in omitted.layers] == [each.m for each in shorter.layers]
    counted, ones = (
        procedure(holed, layers, missing="count"),
        procedure(np.where(gone, 1, p), layers),
    )
    assert (counted.rejected == ones.rejected).all()
    np.testing.assert_allclose(counted.layers[0].p, ones.layers[0].p)


def test_shallow_branches_are_padded():
    p = [0.001, 0.002, 0.004, 0.01, 0.003, 0.5]
    ragged = tree_bh(p, [["A", "A", "A", "A", None, None], ["x", "x", None, None, "y", "y"]])
    padded = tree_bh(p, [list("AAAABB"), ["x", "x", "u", "v", "y", "y"]])
    assert [each.m for each in ragged.layers] == [2, 4, 6]
    assert ragged.rejected.tolist() == padded.rejected.tolist() == [True] * 5 + [False]
    assert ragged.to_frame(layer=1).height == 4


@pytest.mark.parametrize("large", [2, 10**6])
def test_two_parents_are_refused_by_name(large, monkeypatch):
    monkeypatch.setattr(partitions, "LARGE", large)
    monkeypatch.setattr(partitions, "_link", partitions._link.python)
    layers = {"pathway": ["A", "B", "B"], "gene": ["TP53", "TP53", "MYC"]}
    with pytest.raises(ValueError, match="'TP53' in gene has two parents in pathway: 'A' and 'B'"):
        tree_bh([0.1, 0.2, 0.3], layers)


@pytest.mark.long
def test_large_trees_match_small_ones(monkeypatch):
    rows = np.random.default_rng(0).permutation(10**6)
    p = np.random.default_rng(1).random(10**6) ** np.where(rows < 50_000, 8, 1)
    large = tree_bh(p, [rows // 1000, rows // 10]).rejected
    monkeypatch.setattr(partitions, "LARGE", 10**7)
    assert large.any()
    assert (large == tree_bh(p, [rows // 1000, rows // 10]).rejected).all()


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        ([0, 0, 1], {}, r"as \[labels\]"),
        ([[0, 1]], {}, "2 entries but p has 3"),
        ([[0, 0, 1]], {"alpha": [0.1] * 3}, "3 levels"),
        ([[0, 0, 1]], {"alpha": [0.1, 5]}, r"alpha\[1\] is 5"),
        ([[0, 0, 1]], {"combine": "simes", "dependence": "any"}, "not valid under any"),
        ([], {}, "0 layers"),
    ],
)
@pytest.mark.parametrize("procedure", [tree_bh, p_filter])
def test_bad_input(procedure, layers, options, message):
    with pytest.raises(ValueError, match=message):
        procedure([0.1, 0.2, 0.3], layers, **options)


@pytest.mark.parametrize("procedure", [tree_bh, p_filter])
@pytest.mark.parametrize("p", [[], [1.0, 1.0], [np.nan, np.nan], [0.0, 0.0]])
def test_degenerate_input(procedure, p):
    found = procedure(p, [[0] * len(p)])
    assert found.n_rejected == p.count(0)
    assert found.layers[0].to_frame(everything=True).height == bool(p)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_views(frame, screen):
    p, pathway, gene = screen
    found = tree_bh(p, frame({"pathway": pathway.astype(str), "$gene": gene}))
    genes = found.to_frame(layer="$gene")
    assert genes.columns == ["group", "parent", "size", "p", "threshold"]
    assert set(genes["group"]) == set(gene[found.layer(1).in_selected])
    assert (genes["p"] <= genes["threshold"]).all()
    assert json.loads(json.dumps(found.to_dict()))["layers"][1]["n_selected"] == genes.height
    assert "pathway: " in repr(found)
    assert (pickle.loads(pickle.dumps(found)).layers[0].p == found.layers[0].p).all()


def test_other_levels_count_groups():
    p, groups = [0.001, 0.5, 0.04, 0.9], ["a", "a", "b", "b"]
    assert [group_bh(p, groups).at_level(level) for level in (0.05, 0.1)] == ["1 group", "2 groups"]
    assert group_bh(p, groups, within=True).at_level(0.1) is None


def test_sums_of_evidence_need_independence_below_the_top():
    found = tree_bh([0.001, 0.5], [["a", "a"]], combine="fisher")
    assert "The tests are independent." in found.guarantee.assumptions


def test_plot(screen):
    assert len(p_filter(screen[0], list(screen[1:])).plot().axes) == 3


def test_recursive_error_weighs_branches_equally():
    p = [1e-9] * 5
    found = tree_bh(p, [[0, 0, 0, 0, 1], [0, 1, 1, 1, 2]])
    real = np.array([False, True, True, False, True])
    assert score_layer(found, (real, 2))[0] == pytest.approx(((1 + 1 / 3) / 2 + 0) / 2)


def test_audit_catches_unshrunk_levels():
    def unshrunk(p, groups, alpha):
        return group_bh(p, groups, alpha=alpha, within=0.5)

    scene = audit.scenarios["grouped"].using(layer=1)
    found = audit.simulate(unshrunk, scene, n_reps=200, confidence=CONFIDENCE, rng=0)
    assert found.error_interval[0] > 0.05


def test_audit_catches_flat_bh_at_the_level_of_rows():
    def flat(p, layers, alpha):
        return p_filter(p, layers, alpha=[0.999, 0.999, alpha])

    scene = audit.scenarios["crossed"].using(layer=0)
    found = audit.simulate(flat, scene, n_reps=600, confidence=CONFIDENCE, rng=0)
    assert found.error_interval[0] > 0.05
