"""Whatever the files and blocks, the answer is the one that the same method gives in memory."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import soric
from soric import partitioned
from soric.partitioned import ranking
from soric.partitioned.bins import key_values, order_keys
from soric.partitioned.survey import Shortlist
from tests.partitioned.families import assert_same, mixture, read_folder, write_parts
from tests.support import EXAMPLES, ROOT

STEP_METHODS = ["bonferroni", "holm", "hochberg", "bh", "by", "storey"]


def with_gaps(p):
    return np.where(np.arange(len(p)) % 7 == 3, np.nan, p)


FAMILIES = {
    "mixture": mixture(),
    "ties and gaps": with_gaps(mixture(shift=4).round(4)),
    "half discoveries": mixture(share=0.5, shift=6),
    "all equal": np.full(600, 0.05),
    "one crowded bin": 1e-5 * (1 + np.random.default_rng(1).integers(0, 400, 600) * 2.0**-52),
    "on the boundary": np.r_[[0.9] * 4, np.arange(596, 0, -1) * 0.05 / 600],
    "nothing": np.linspace(0.2, 1, 600),
}


def cases():
    """Each family with one rule that steps up and one that steps down; the rest in the long run."""
    for family, method in itertools.product(FAMILIES, STEP_METHODS):
        quick = method == "bh" or family == "half discoveries"
        yield pytest.param(family, method, marks=() if quick else pytest.mark.long)


@pytest.mark.parametrize(("family", "method"), list(cases()))
def test_discoveries_equal_those_in_memory(tmp_path, family, method):
    p = FAMILIES[family]
    files = write_parts(tmp_path / "in", {"p": p})
    found = partitioned.adjust(files, method, output=tmp_path / "out", block_rows=200, top=1)
    expected = soric.adjust(p, method)
    assert_same(found, expected)
    assert len(read_folder(tmp_path / "out")) == expected.n_rejected
    assert set(expected.notes) <= set(found.notes)
    if expected.n_rejected:
        assert found.threshold == expected.p[expected.rejected].max()


@pytest.mark.parametrize("method", ["holm", "storey", pytest.param("by", marks=pytest.mark.long)])
def test_every_row_has_its_adjusted_value(tmp_path, method):
    p = FAMILIES["ties and gaps"]
    files = write_parts(tmp_path / "in", {"p": p})
    out = tmp_path / "out.parquet"
    found = partitioned.adjust(files, method, output=out, every_row=True, block_rows=200)
    expected, rows = soric.adjust(p, method), pl.read_parquet(out)
    assert rows["id"].to_list() == list(range(len(p)))
    np.testing.assert_array_equal(rows["p_adjusted"], expected.adjusted)
    np.testing.assert_array_equal(rows["rejected"], expected.rejected)
    assert_same(found, expected)


@settings(max_examples=15)
@given(
    st.lists(
        st.sampled_from([0.0, -0.0, 5e-324, 1e-4, 0.01, 0.025, 0.05, 0.5, 1.0, np.nan])
        | st.floats(0, 0.1),
        min_size=1,
        max_size=20,
    ),
    st.sampled_from(STEP_METHODS),
    st.integers(2, 8),
    st.sampled_from(["omit", "count"]),
    st.sampled_from([0.05, 0.6]),
    st.booleans(),
)
def test_any_small_family(p, method, block_rows, missing, alpha, logs):
    with tempfile.TemporaryDirectory() as folder, np.errstate(divide="ignore"):
        values = 0.0 - np.log10(np.abs(p)) if logs else np.array(p)
        options = {"missing": missing, "alpha": alpha, "scale": "neglog10" if logs else "p"}
        files = write_parts(Path(folder), {"p": values}, 2)
        found = partitioned.adjust(files, method, block_rows=block_rows, **options)
        column = "neglog10_p_adjusted" if logs else "p_adjusted"
        assert_same(found, soric.adjust(values, method, **options), column=column)


@pytest.mark.parametrize("scale", ["log", "log10", "neglog10"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("strong", [-np.inf, -1000.0])
def test_logarithms_far_below_the_floats(tmp_path, scale, dtype, strong):
    logs = np.array([strong, -0.1, strong, -0.5, np.nan], dtype)
    stored = -logs if scale == "neglog10" else logs
    found = partitioned.adjust(write_parts(tmp_path, {"x": stored}, 1), column="x", scale=scale)
    assert found.to_frame()["id"].to_list() == [0, 2]
    expected = -strong / (np.log(10) if scale == "log" else 1) - np.log10(2)
    if np.isfinite(strong):
        np.testing.assert_allclose(found.to_frame()["neglog10_p_adjusted"], expected)


def test_bh_against_its_definition(tmp_path):
    p = mixture(200).round(3).clip(0.001)
    found = partitioned.adjust(write_parts(tmp_path, {"p": p}), block_rows=16, top=200)
    cut = max(t for t in p if t <= 0.05 * np.sum(p <= t) / len(p))
    assert sorted(found.to_frame()["id"]) == np.flatnonzero(p <= cut).tolist()
    for value, adjusted in found.to_frame().select("p", "p_adjusted").rows():
        assert adjusted == pytest.approx(min(t * len(p) / np.sum(p <= t) for t in p[p >= value]))


@pytest.mark.parametrize("method", ["bonferroni", "holm", "bh", "by"])
def test_counts_from_r_on_real_data(method):
    cases = json.loads((ROOT / "tests" / "reference" / "real_data.json").read_text())["cases"]
    case = next(case for case in cases if case["id"] == "golub_alpha0.05")
    found = partitioned.adjust(EXAMPLES / "golub.csv", method, block_rows=4000)
    assert found.n_rejected == case["expected"][method]


def test_a_band_never_exceeds_the_block_size(tmp_path, monkeypatch):
    sizes, adjust_band = [], ranking._adjust_band

    def watched(scoring, store, runs):
        sizes.append(sum(len(run.keys) for run in runs))
        return adjust_band(scoring, store, runs)

    monkeypatch.setattr(ranking, "_adjust_band", watched)
    files = write_parts(tmp_path, {"p": FAMILIES["one crowded bin"]})
    assert partitioned.adjust(files, block_rows=100).n_rejected == 600
    assert len(sizes) > 4
    assert max(sizes) <= 100


def test_keys_keep_the_order_of_floats():
    values = np.array([-np.inf, -1e308, -1.0, -5e-324, 0.0, 5e-324, 0.05, 1.0, np.inf])
    assert (np.diff(order_keys(values)) > 0).all()
    np.testing.assert_array_equal(key_values(order_keys(values)), values)


@pytest.mark.parametrize(
    ("method", "options"),
    [("bh", {}), ("by", {"missing": "count"}), ("bonferroni", {"m": 900, "mean_weight": 0.7})],
)
def test_weights(tmp_path, method, options):
    p, weights = with_gaps(mixture()), np.random.default_rng(2).integers(0, 3, 600) / 1.5
    weights = weights if "m" in options else weights * 1e308
    files = write_parts(tmp_path, {"p": p, "w": weights})
    found = partitioned.adjust(files, method, weights="w", block_rows=150, **options)
    assert_same(found, soric.adjust(p, method, weights=weights, **options), rtol=1e-14)


@pytest.mark.parametrize("method", ["holm", "storey"])
def test_declared_size(tmp_path, method):
    p = mixture(shift=5)
    files = write_parts(tmp_path, {"p": p[p < 0.1]})
    found = partitioned.adjust(files, method, m=10**4)
    assert_same(found, soric.adjust(p[p < 0.1], method, m=10**4))
    assert found.pi0 == getattr(soric.adjust(p[p < 0.1], method, m=10**4), "pi0", None)


def test_gaps_in_a_row_group_of_large_pvalues(tmp_path):
    p = [0.9, np.nan, 0.7, None, 0.01, 0.8]
    pq.write_table(pa.table({"id": range(6), "p": p}), tmp_path / "a.parquet", row_group_size=2)
    assert_same(partitioned.adjust(tmp_path), soric.adjust(p))


def test_single_precision_ties_with_the_threshold(tmp_path):
    p = (np.arange(1, 11) * 0.005).astype(np.float32)
    found = partitioned.adjust(write_parts(tmp_path, {"p": p}))
    assert found.n_rejected == 10
    assert_same(found, soric.adjust(p))


@pytest.mark.parametrize(("name", "scale"), [("e_value", "e"), ("log_e", "log")])
def test_e_values(tmp_path, name, scale):
    rng = np.random.default_rng(3)
    logs = with_gaps(4 * (rng.standard_normal(600) + 4 * (rng.random(600) < 0.2)) - 8)
    logs[:2] = np.inf, -np.inf
    e = logs if scale == "log" else np.exp(logs)
    found = partitioned.adjust(write_parts(tmp_path, {name: e}), "ebh", block_rows=150)
    expected = soric.evalues.ebh(e, scale=scale)
    rows = found.to_frame().sort("id")
    assert rows["id"].to_list() == np.flatnonzero(expected.rejected).tolist()
    adjusted = expected.adjusted[expected.rejected]
    np.testing.assert_allclose(rows["p_adjusted"], np.exp(adjusted) if scale == "log" else adjusted)
    assert found.guarantee == expected.guarantee


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"within": True},
        {"within": 0.2, "dependence": "any"},
        pytest.param({"combine": "bonferroni", "missing": "count"}, marks=pytest.mark.long),
        {"combine": "fisher", "missing": "count"},
    ],
    ids=str,
)
@pytest.mark.parametrize("every_row", [pytest.param(False, marks=pytest.mark.long), True])
def test_groups_that_span_files(tmp_path, options, every_row):
    p = with_gaps(mixture(share=0.03, shift=4.5))
    genes = [f"g{code}" for code in np.random.default_rng(4).integers(0, 40, 600)]
    files = write_parts(tmp_path / "in", {"gene": genes, "p": p})
    passes = {"output": tmp_path / "out", "every_row": every_row, "block_rows": 200, "top": 1}
    found = partitioned.adjust(files, "group_bh", groups="gene", **passes, **options)
    expected = soric.structured.group_bh(p, genes, **options)
    assert 0 < expected.layers[0].n_selected < 40
    assert_same(found, expected, rtol=1e-13)
    layer = expected.layers[0].to_frame()
    assert found.groups["group"].to_list() == layer["group"].to_list()
    np.testing.assert_allclose(found.groups["p"], layer["p"], rtol=1e-13)
    assert (found.n_groups, found.group_guarantee) == (40, expected.layers[0].guarantee)
    if every_row and expected.adjusted is not None:
        written = read_folder(tmp_path / "out")["p_adjusted"]
        np.testing.assert_allclose(written, expected.adjusted, rtol=1e-13)


@pytest.mark.long
def test_many_integer_groups_in_several_bands(tmp_path):
    p, genes = mixture(share=0.3), np.arange(600) % 97
    files = write_parts(tmp_path, {"gene": genes, "p": p})
    found = partitioned.adjust(
        files, "group_bh", groups="gene", within=True, block_rows=60, top=600
    )
    assert_same(found, soric.structured.group_bh(p, genes, within=True))


@pytest.mark.parametrize("p", [[], [np.nan, np.nan]])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"method": "group_bh", "groups": "w"}])
def test_an_empty_family(tmp_path, p, options):
    files = write_parts(tmp_path / "in", {"p": np.array(p), "w": np.ones(len(p))})
    found = partitioned.adjust(files, output=tmp_path / "out", every_row=True, **options)
    assert (found.m, found.n_rejected, found.n_missing) == (0, 0, len(p))
    assert len(read_folder(tmp_path / "out")) == len(p)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("column", ["p", "neglog10_p"])
@pytest.mark.parametrize(("share", "suffices"), [(0.001, True), (0.05, False)])
def test_shortlists_spare_a_reading_and_change_nothing(
    tmp_path, monkeypatch, dtype, column, share, suffices
):
    p = with_gaps(mixture(30_000, share, shift=6))
    cells = pl.Series(p if column == "p" else -np.log10(p)).cast(dtype)
    files = write_parts(tmp_path / "in", {column: cells, "name": np.arange(30_000).astype(str)}, 2)
    loaded, load = [], Shortlist.load
    monkeypatch.setattr(Shortlist, "load", lambda *given: loaded.append(1) or load(*given))
    found = partitioned.adjust(files, output=tmp_path / "out", block_rows=4000)
    expected = soric.adjust(cells.to_numpy(), scale=column.removesuffix("_p"))
    assert_same(found, expected, column=f"{column}_adjusted", rtol=1e-6 * (dtype == pl.Float32))
    rows = found.to_frame().sort("id")
    assert rows[column].equals(cells.filter(expected.rejected))
    assert rows["name"].equals(rows["id"].cast(pl.String))
    assert bool(loaded) == suffices


@pytest.mark.parametrize("others", [{}, {"id": np.arange(300_000)}])
def test_a_lone_discovery_in_a_long_file(tmp_path, others):
    p = np.linspace(1, 0.01, 300_000)
    p[200_123] = 1e-12
    for name, rows in (("long", slice(None)), ("short", slice(200_000, 201_000))):
        pl.DataFrame({"p": p, **others})[rows].write_parquet(tmp_path / name)
        found = partitioned.adjust(tmp_path / name, "bonferroni", m=len(p))
        assert found.to_frame().row(0)[:-2] == (1e-12, *[200_123] * len(others))
