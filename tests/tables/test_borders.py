"""Where a file is cut into chunks never changes what is read."""

import csv
import io

import numpy as np
import pytest

import soric
from soric import partitioned
from soric.tables import pieces, read_table, write_table

PLAIN = ["Zürich", "Genève", "€5", "Fuß", "x^2", "a b"]
QUOTED = [*PLAIN, "a,b", 'say "no"', "two\nlines", "a,0.5\nb,0.1\nc"]


@pytest.fixture
def chunks_of(monkeypatch):
    def cut(size):
        monkeypatch.setattr("soric.tables.text.HEAD_BYTES", 0)
        monkeypatch.setattr("soric.tables.text.CHUNK_BYTES", size)
        monkeypatch.setattr(pieces, "HEAD_BYTES", 100)

    return cut


def rows_of(labels, n=120):
    rng = np.random.default_rng(0)
    return [[f"g{i}", labels[rng.integers(len(labels))], repr(rng.random() ** 4)] for i in range(n)]


def text_of(rows, end="\n"):
    csv.writer(text := io.StringIO(), lineterminator=end).writerows([["id", "set", "p"], *rows])
    return text.getvalue()


def saved_rows(path):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))[1:]


@pytest.mark.parametrize("labels", [PLAIN, QUOTED])
@pytest.mark.parametrize(("end", "encoding"), [("\n", "cp1252"), ("\r\n", "utf-8-sig")])
def test_every_cell_comes_through(tmp_path, chunks_of, labels, end, encoding):
    rows, source, out = rows_of(labels), tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_bytes(text_of(rows, end).encode(encoding))
    for size in (23, 101, 997):
        chunks_of(size)
        write_table(read_table(source), {"n": range(len(rows))}, out)
        assert saved_rows(out) == [[*row, str(n)] for n, row in enumerate(rows)]
    options = {"output": out, "every_row": True, "block_rows": 31}
    assert partitioned.adjust(source, "group_bh", groups="set", **options).n_groups == len(labels)
    assert [row[:3] for row in saved_rows(out)] == rows


@pytest.mark.parametrize("fault", [["g", "0.5"], ["g", "a", "0.5", "0.2"]])
@pytest.mark.parametrize("at", [40, 41, 42, 119])
def test_a_ragged_row_is_named(tmp_path, chunks_of, fault, at):
    rows, source = rows_of(PLAIN), tmp_path / "in.csv"
    rows[at] = fault
    source.write_bytes(text_of(rows).encode())
    chunks_of(101)
    for read in (read_table, lambda path: partitioned.adjust(path, block_rows=31)):
        with pytest.raises(soric.InputError, match=f"line {at + 2}:"):
            read(source)


def test_one_stray_byte_does_not_split_a_group(tmp_path, chunks_of):
    source, text = tmp_path / "in.csv", text_of(rows_of(["Zürich"], 1200))
    source.write_bytes(text.encode().replace(b"g1100", b"\xb5"))
    chunks_of(500)
    with pytest.raises(soric.InputError, match="UTF-8 in some parts"):
        read_table(source)
    with pytest.raises(soric.InputError, match="UTF-8 in some parts"):
        partitioned.adjust(source, "group_bh", groups="set", block_rows=300)
    assert len(set(read_table(source, encoding="cp1252").groups("set"))) == 1


def test_files_of_one_family_may_differ_in_encoding(tmp_path):
    for encoding in ("utf-8", "cp1252"):
        (tmp_path / f"{encoding}.csv").write_bytes(text_of(rows_of(PLAIN)).encode(encoding))
    assert partitioned.adjust(tmp_path, "group_bh", groups="set").n_groups == len(PLAIN)


def test_quoted_line_breaks_that_begin_far_down(tmp_path, chunks_of):
    rows = rows_of(PLAIN, 3000) + rows_of(QUOTED[-1:], 600)
    (source := tmp_path / "in.csv").write_bytes(text_of(rows).encode())
    chunks_of(2**21)
    partitioned.adjust(source, output=tmp_path / "out.csv", every_row=True, block_rows=400)
    assert [row[:3] for row in saved_rows(tmp_path / "out.csv")] == rows
