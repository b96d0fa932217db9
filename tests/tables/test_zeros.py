"""A 0 among rounded p-values is a bound, and elsewhere it is 0."""

import numpy as np
import polars as pl
import pytest

import soric
from soric import audit
from soric.tables import find_pvalues, read_table

NULLS = np.random.default_rng(3).random(5000)


def read(path, cells):
    path.write_text("p\n" + "\n".join(cells) + "\n")
    return find_pvalues(read_table(path))


@pytest.mark.parametrize(
    "spell",
    [
        "{:.3f}".format,
        lambda p: f"{round(p, 3):g}",
        lambda p: f"{p:.3f}".lstrip("0"),
        "{:.1%}".format,
    ],
)
def test_nulls_rounded_to_zero_are_no_discoveries(tmp_path, spell):
    found = read(tmp_path / "p.txt", [*map(spell, NULLS), "NA"])
    assert found.values[:-1][NULLS < 0.0005].tolist() == [0.0005] * 3
    assert found.notes[-1].startswith("3 p-values are ")
    assert soric.adjust(found.values).n_rejected == 0


@pytest.mark.parametrize("other", ["0.000", "1.2e-12", "<2.2e-16", "1e-400"])
def test_a_zero_with_typed_decimals_is_a_bound_whatever_stands_beside_it(tmp_path, other):
    found = read(tmp_path / "p.txt", ["0.000", ".00", "0.0000*", "0.000e+00", other])
    np.testing.assert_allclose(found.plain()[:4], [0.0005, 0.005, 0.00005, 0])
    assert "such as '0.000'. Each is read as the most that rounds to it" in " ".join(found.notes)


def test_spreadsheets_parquet_and_passes_read_zeros_likewise(tmp_path):
    frame = pl.DataFrame({"p": NULLS.round(3)})
    frame.write_excel(tmp_path / "p.xlsx")
    frame.write_parquet(tmp_path / "p.parquet")
    least = [find_pvalues(read_table(path)).values.min() for path in sorted(tmp_path.iterdir())]
    assert least == [0.0005, 0.0005]
    for cells in (frame, frame.cast(pl.Float32), frame.select(ln_p=pl.col("p").log())):
        cells.write_parquet(tmp_path / "p.parquet")
        assert soric.partitioned.adjust(tmp_path / "p.parquet", block_rows=1000).n_rejected == 0


@pytest.mark.parametrize(
    "others", [["0.25"] * 200 + ["1e-300"], list(map(str, NULLS)), ["0.02", "0.5"], ["1"] * 20]
)
def test_a_zero_stays_where_nothing_shows_rounding(tmp_path, others):
    found = read(tmp_path / "p.txt", ["0", *others])
    assert found.values[0] == 0
    assert "exactly 0" in found.notes[-1]


@pytest.mark.strict
def test_rounded_tables_keep_the_level_and_most_of_the_power(tmp_path):
    def printed(p, alpha):
        return soric.adjust(read(tmp_path / "p.txt", map("{:.3f}".format, p)).values, alpha=alpha)

    def taken_as_zero(p, alpha):
        return soric.adjust(p.round(3).clip(1e-300), alpha=alpha)

    def scene(signals):
        def draw(rng):
            real = np.arange(1000) < signals
            return rng.random(1000) * np.where(real, 1e-3, 1), real

        return draw

    options = {"n_reps": 100, "confidence": 0.999, "rng": 0}
    assert audit.simulate(printed, scene(0), **options).holds
    assert not audit.simulate(taken_as_zero, scene(0), **options).holds
    assert audit.simulate(printed, scene(100), **options).power > 0.99
