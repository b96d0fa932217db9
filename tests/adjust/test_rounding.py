"""P-values on a grid: rounded ones are raised, typed and valid ones stand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import combine_pvalues, false_discovery_control

import soric
from soric import partitioned
from soric.core.rounding import Grid
from soric.ledger import Ledger

REST = np.random.default_rng(0).uniform(0.05, 0.99, 49)
ROUNDED = np.r_[0.001, REST.round(3)]
RAISED = (1000 * ROUNDED + 1) / 1001
WITH_ZEROS = np.r_[np.zeros(30), np.full(20, 0.002), np.random.default_rng(1).random(950).round(3)]


@pytest.mark.parametrize("method", ["bh", "holm"])
@pytest.mark.parametrize(("m", "decimals"), [(25, 3), (50, 3), (500, 4)])
def test_rounded_nulls_hold_the_level(method, m, decimals):
    p = np.random.default_rng(m).random((4000, m)).round(decimals)
    limit = 0.05 + 2 * np.sqrt(0.05 * 0.95 / 4000)
    assert soric.adjust(p, method, axis=1).rejected.any(axis=1).mean() < limit
    assert soric.adjust(soric.Exact(p), method, axis=1).rejected.any(axis=1).mean() > limit


@pytest.mark.parametrize(
    ("convert", "scale"),
    [(np.float32, "p"), (pd.Series, "p"), (np.log, "log"), (lambda p: -np.log10(p), "neglog10")],
)
def test_each_is_read_as_if_it_were_a_share_of_draws(convert, scale):
    found = soric.adjust(convert(ROUNDED), scale=scale)
    assert found.n_rejected == 0
    assert_allclose(found.adjusted, convert(false_discovery_control(RAISED)), rtol=1e-6)
    assert [note.key for note in found.notes] == ["rounded"]
    assert not soric.adjust(found.p, scale=scale).notes


@pytest.mark.parametrize(
    "p",
    [
        [0.01, 0.025, 0.05],
        ROUNDED[:3],
        [0.003, 0.021, 0.04, 0.31, 0.78],
        [0, 0.005, 0.012, 0.2, 0.45, 0.9],
        ROUNDED[:19],
        [0.01, 0.04, 0.03, 0.67],
        [0.005, 0.01, 0.04, 0.33, 0.87],
        [0.004, 0.012, 0.346, 0.778],  # Even by chance.
        np.r_[0.001, REST.round(5)],
        np.r_[0.001, 0.001, ROUNDED],  # The floor of 999 permutations.
        np.r_[2, (REST * 2001).round()] / 2001,
        np.random.default_rng(0).integers(1, 1001, 600) / 1000,
    ],
)
def test_typed_fine_and_permutation_lists_stand(p):
    assert_allclose(soric.adjust(p).adjusted, false_discovery_control(p))


def test_a_list_of_thresholds_is_rejected():
    assert soric.adjust(np.arange(1, 51) / 1000, m=50).n_rejected == 50


def test_exact_values_keep_their_labels():
    p = pd.Series(ROUNDED, index=[f"g{k}" for k in range(50)])
    found = soric.adjust(soric.Exact(p))
    assert found.labels[found.rejected].tolist() == ["g0"]
    with pytest.raises(soric.InputError):
        soric.adjust(soric.Exact(p), weights=p[::-1])


@pytest.mark.parametrize("draws", [200, 999, 2000, 4999])
def test_shares_of_permutations_count_the_data_too(draws):
    counts = np.r_[0, (REST * draws).round()]
    assert_allclose(soric.adjust(counts / draws).p, (counts + 1) / (draws + 1))


@pytest.mark.parametrize(("m", "draws"), [(33, 1000), (100, 1000), (50, 2000), (60, 1500)])
def test_shares_of_permutations_hold_the_level(m, draws):
    p = np.random.default_rng(m).integers(draws + 1, size=(4000, m)) / draws
    limit = 0.05 + 2 * np.sqrt(0.05 * 0.95 / 4000)
    assert soric.adjust(p, axis=1).rejected.any(axis=1).mean() < limit
    assert soric.adjust(soric.Exact(p), axis=1).rejected.any(axis=1).mean() > limit


@pytest.mark.parametrize(("m", "draws"), [(10, 100), (10, 200), (19, 500)])
def test_a_short_list_of_shares_holds_the_level(m, draws):
    p = np.random.default_rng(m).integers(draws + 1, size=(4000, m)) / draws
    erring = p[soric.adjust(soric.Exact(p), axis=1).rejected.any(axis=1)]  # Raising adds none.
    limit = 4000 * 0.05 + 2.5 * np.sqrt(4000 * 0.05 * 0.95)
    assert sum(soric.adjust(row).n_rejected > 0 for row in erring) < limit < len(erring)
    assert soric.adjust(np.r_[0, 0, 0, p[0, 3:]]).rejected[:3].all()


@pytest.mark.parametrize("least", ["0.001", "0", "<0.001"])
def test_a_short_table_of_three_decimals_keeps_its_decisions(least, tmp_path):
    path = tmp_path / "p.csv"
    path.write_text("\n".join(map(str, ["p", least, 0.005, *ROUNDED[1:9]])) + "\n")
    found = soric.adjust(soric.tables.find_pvalues(path).values, "bonferroni")
    assert_allclose(found.p[1:], np.r_[0.005, ROUNDED[1:9]])
    assert found.n_rejected == partitioned.adjust(path, "bonferroni").n_rejected == 2


def test_a_zero_among_shares_decides_no_sum_and_no_stream(tmp_path):
    p = np.r_[(REST * 999).round(), 0] / 999
    expected = combine_pvalues(np.r_[p[:-1], 0.001])[1]
    assert soric.global_tests.fisher(p).pvalue == pytest.approx(expected)
    assert soric.online.LOND().test_many(p).n_rejected == 0
    ledger = Ledger(tmp_path / "tests.db", soric.online.LOND())
    for values, scale in ((p, "p"), (np.r_[np.log(p[:-1]), -np.inf], "log")):
        with pytest.raises(soric.Declined, match="p = 0"):
            ledger.test_many(range(50), values, scale=scale)


def test_a_sum_of_rounded_terms_is_left_alone():
    assert soric.global_tests.fisher(ROUNDED).pvalue == pytest.approx(combine_pvalues(ROUNDED)[1])
    assert soric.global_tests.bonferroni(ROUNDED).pvalue == pytest.approx(50 * RAISED[0])


@pytest.mark.parametrize(
    "p", [ROUNDED, WITH_ZEROS, *(np.r_[0, (REST * n).round()] / n for n in (200, 999, 2000))]
)
@pytest.mark.parametrize("form", ["parquet", "csv", "padded csv"])
def test_every_route_reads_alike(p, form, tmp_path):
    expected, path = soric.adjust(p), tmp_path / f"p.{form.split()[-1]}"
    frame = pl.DataFrame({"p": p})
    if form == "parquet":
        frame.write_parquet(path)
    else:
        padded = form == "padded csv" and (p == p.round(3)).all()
        frame.write_csv(path, float_precision=3 if padded else None)
    assert_allclose(
        soric.adjust(soric.tables.find_pvalues(path).values).adjusted, expected.adjusted
    )
    in_passes = partitioned.adjust(path)
    assert in_passes.n_rejected == expected.n_rejected
    assert "rounded" in {note.key for note in in_passes.notes}


@pytest.mark.parametrize("n_bounds", [1, 3])
@pytest.mark.parametrize("bound", ["<0.001", "p < .001"])
def test_cells_beside_bounds_are_raised_and_the_bounds_are_not(n_bounds, bound, tmp_path):
    rest, path = ROUNDED[: 50 - n_bounds], tmp_path / "p.csv"
    path.write_text("\n".join(["p", *[bound] * n_bounds, *(f"{p:.3f}" for p in rest)]) + "\n")
    found = soric.adjust(soric.tables.find_pvalues(path).values, "bonferroni")
    assert_allclose(found.p, np.r_[[0.001] * n_bounds, RAISED[: len(rest)]])
    assert found.n_rejected == partitioned.adjust(path, "bonferroni").n_rejected == n_bounds


@given(st.lists(st.integers(0, 200), max_size=40), st.integers(0, 40), st.sampled_from([200, 999]))
def test_the_grids_of_parts_add_up(counts, split, draws):
    p = np.array(counts) / draws
    whole, first, second = (Grid.of(part, "p", 1e-12) for part in (p, p[:split], p[split:]))
    assert first + second == whole


@pytest.mark.parametrize("arrange", [np.asarray, np.sort, lambda p: np.r_[p, 0.123456789123]])
def test_a_long_list_is_read_in_pieces_as_it_would_be_whole(arrange):
    p = arrange(np.random.default_rng(8).random(150_000).round(3))
    on_grid = len(p) == 150_000
    expected = np.minimum(p + 0.0005, 1) if on_grid else p
    np.testing.assert_allclose(soric.adjust(p).p, expected, rtol=1e-12)


def test_a_shortage_of_ones_tells_rounding_from_shares():
    rng, real = np.random.default_rng(0), np.arange(1000) < 150
    p = np.where(real, 1e-4, rng.random((200, 1000)))

    def found(shown):
        return np.array([soric.adjust(row).rejected for row in shown])

    # Only half a step lets these through. The standard errors are 0.035 and 0.004.
    assert found(p.round(2))[:, real].mean() > 0.55
    shares = found(rng.binomial(100, p) / 100)
    assert np.mean(shares[:, ~real].sum(axis=1) / np.maximum(shares.sum(axis=1), 1)) < 0.03
