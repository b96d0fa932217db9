"""Compression, frames, stated dialects, forks, and lines that are kept unparsed."""

import bz2
import gzip
import io
import lzma
import multiprocessing
import warnings
import zipfile
import zlib

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soric.tables import find_pvalues, lines, read_table, text, write_table
from soric.tables.reading import parse_table
from tests.cli.runner import refusal, run_soric

CLEAN = b"gene,p\nA,0.001\nB,0.02\nC,0.5\n"
P = [0.001, 0.02, 0.5]


def zipped(data, names=("t.csv", "__MACOSX/._t.csv")):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def bgzip_block(data):
    body = zlib.compress(data, wbits=31)[10:]
    size = (len(body) + 17).to_bytes(2, "little")
    return b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + size + body


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_the_content_tells_the_compression(table_of, pack):
    assert find_pvalues(table_of(pack(CLEAN), "t.zst")).values.tolist() == P
    with pytest.raises(ValueError, match="damaged"):
        table_of(pack(CLEAN)[:-6])


@pytest.mark.parametrize("name", ["o.csv.zst", "o.tsv.xz", "o.csv.bz2", "o.csv.gz", "o.arrow"])
def test_what_is_written_is_read_back(table_of, tmp_path, name):
    write_table(table_of(CLEAN), {"n": [1, 2, 3]}, path := tmp_path / name)
    assert read_table(path).matrix(["p", "n"]).T.tolist() == [P, [1, 2, 3]]
    assert not path.read_bytes().startswith(b"gene")
    if ".csv." in name:
        path.write_bytes(path.read_bytes()[:-6])
        with pytest.raises(ValueError, match="damaged"):
            read_table(path)


def test_an_arrow_stream_and_an_archive_of_several(table_of):
    stream = pl.DataFrame({"p": P}).write_ipc_stream(None).getvalue()
    assert find_pvalues(table_of(stream)).values.tolist() == P
    with pytest.raises(ValueError, match=r"several files: 'a\.csv', 'b\.csv'"):
        table_of(zipped(CLEAN, ["a.csv", "b.csv"]))


def test_bgzip_must_have_its_last_block(table_of):
    blocks = bgzip_block(CLEAN) + bgzip_block(b"D,0.7\n")
    assert len(table_of(blocks + bgzip_block(b""))) == 4
    with pytest.raises(ValueError, match="end-of-file block"):
        table_of(blocks)


def test_frames_stand_for_tables(tmp_path):
    frame = pd.DataFrame({"n": [1, None, 3], "pvalue": ["<0.001", 0.02, 0.5]}, list("ABC"))
    assert find_pvalues(frame).values.tolist() == P
    write_table(frame, {"new": P}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[2] == "B,,0.02,0.02"
    own = pl.DataFrame({" p ": P})
    assert (find_pvalues(own).values.tolist(), own.columns) == (P, [" p "])
    with pytest.raises(ValueError, match="give a path or a data frame"):
        read_table([0.1])


@pytest.mark.parametrize("route", [(), ("--partitioned",)])
def test_options_settle_what_the_content_cannot(save, route):
    path = save("n:1:0.3\nген:x:p\nб:1:0.001\nг:2:0.5\n".encode("cp1251"))  # noqa: RUF001
    options = ("--separator", ":", "--skip-rows", 1, "--encoding", "cp1251", *route)
    run_soric("adjust", path, *options, "-o", out := path.with_name("o.csv"))
    assert out.read_text().splitlines()[1] == "\u0431,1,0.001,0.002,true"
    assert "--encoding" in refusal("adjust", path, "--encoding", "utf-8", *route)
    assert "no encoding" in refusal("adjust", path, "--encoding", "klingon", *route)
    assert "one character" in refusal("adjust", path, "--separator", "::", *route)


def test_a_subcommand_gets_the_options_too():
    assert "--skip-rows" in run_soric("graph", "test", "--help").out


def test_python_callers_are_told_of_keywords(save):
    with pytest.raises(ValueError, match=r"Leave out sheet=\."):
        read_table(save(CLEAN), sheet="1")


def _read_in_child(path, answers):
    try:
        answers.put(len(read_table(path)))
    except RuntimeError as error:
        answers.put(str(error))


def test_a_forked_child_fails_at_once_with_the_remedy(save):
    read_table(path := save(CLEAN))
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=_read_in_child, args=(path, answers), daemon=True)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    assert "spawn" in answers.get(timeout=60)
    child.join()


CELLS = ["a", "0.5", "1e-3", "", "NA", '"x,y"', '"q""r"', '"l\nm"', '5"', " ", "# c", "Day:", '""']
ROWS = st.lists(st.sampled_from(CELLS), min_size=2, max_size=4).map(",".join)
ROWS |= st.sampled_from(["", "id,n,p", '"ID","N","P"', "Total,9,9", "Day:,,", "Note: x,,"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(ROWS, max_size=2), st.integers(1, 8), st.sampled_from(["\n", "\r\n"]))
def test_unparsed_lines_read_as_parsed_ones(odd, place, end):
    rows = ["id,n,p", *(f"g{i},{i},0.{i}5" for i in range(7))]
    data = end.join([*rows[:place], *odd, *rows[place:], ""]).encode()

    def outcome():
        try:
            table = parse_table(data, "f")
            return table.numbers("p").tobytes(), table.take([2, 0]).rows(), table.frame.rows()
        except ValueError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "CHUNK_BYTES", 30)
        quick = outcome()
        patch.setattr(lines, "_count_regular", lambda *_: None)
        assert quick == outcome()


@pytest.mark.parametrize("text", ["left,right\na,b\nb,a\n", "id,p\na,0.1\nb,0.2"])
def test_words_alone_and_an_open_last_line_stay_unparsed(table_of, text):
    assert table_of(text).is_unparsed


def test_regular_lines_pass_through_as_typed(table_of, tmp_path):
    table = table_of('"","p"\r\n"a, b",1.0E-03\r\n"c",NA\r\n')
    assert table.is_unparsed
    write_table(table, {"note": ["x", None]}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == ',p,note\n"a, b",1.0E-03,x\n"c",NA,\n'
    write_table(table, {"note": ["x,y", None]}, tmp_path / "out.csv")
    assert read_table(tmp_path / "out.csv").labels("note").tolist() == ["x,y", ""]


@pytest.mark.parametrize("row", ["x,0.1\ny,1,2,0.1", "x" + "," * 258 + "1"])
def test_ragged_rows_are_caught_far_down(table_of, row):
    with pytest.raises(ValueError, match=r"line 50[23]: \d+ fields"):
        table_of("id,n,p\n" + "a,1,0.5\n" * 500 + row + "\nb,1,0.5\n")


def test_a_block_ends_outside_quotes(table_of, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 7)
    assert table_of("id,p\n" + '"a,1\nb",0.5\n' * 9).labels("id").tolist() == ["a,1\nb"] * 9
