"""Long columns of labels give the codes that a plain sort gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import soric
from soric.core import grouping
from soric.core.inputs import as_groups

WORDS = ["", "b", "B", "é", "gene 10", "gene 9", "ba", "ab", "日本"]
COLUMNS = {
    "list": list,
    "characters": lambda cells: np.repeat(np.array(cells), 2)[::2],
    "objects": lambda cells: np.array(cells, object),
    "pandas": lambda cells: pd.Series(cells, dtype="string"),
    "category": lambda cells: pd.Series(pd.Categorical(cells, ["unused", *WORDS])),
    "polars": pl.Series,
    "polars category": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(["unused", *WORDS])),
    "arrow": lambda cells: pa.chunked_array([cells[:99], cells[99:]]),
}
CELLS = np.random.default_rng(0).choice(WORDS, 20_000).tolist()


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_column_gives_sorted_labels(kind):
    codes, names = as_groups(COLUMNS[kind](CELLS), "by")
    assert names.dtype == object
    assert names.tolist() == sorted(WORDS)
    assert names[codes].tolist() == CELLS


@pytest.mark.parametrize("kind", sorted(COLUMNS.keys() - {"characters"}))
def test_a_missing_label_is_named(kind):
    with pytest.raises(soric.InputError, match=r"by\[20000\]"):
        as_groups(COLUMNS[kind]([*CELLS, None]), "by")


def test_labels_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(np, "einsum", lambda _, rows, factors: np.zeros(len(rows), int))
    codes, names = as_groups(np.array(CELLS), "by")
    assert names[codes].tolist() == CELLS


def test_a_list_is_no_label():
    with pytest.raises(soric.InputError, match="one label per entry"):
        as_groups(["a", ["b"]], "by")


@given(st.lists(st.integers(0, 9), max_size=40), st.booleans())
def test_matrices_hold_each_group_in_order(listed, ordered):
    codes = np.array(sorted(listed) if ordered else listed, np.intp)
    found = {
        group: row
        for groups, rows in grouping.matrices(codes, np.bincount(codes))
        for group, row in zip(groups.tolist(), rows.tolist(), strict=True)
    }
    assert found == {group: np.flatnonzero(codes == group).tolist() for group in set(listed)}
