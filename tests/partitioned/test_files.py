"""Reading in blocks gives what reading whole gives, and the output is what it says it is."""

import gzip

import numpy as np
import polars as pl
import pytest

import soric
from soric import partitioned
from soric.tables import pieces, read_table
from tests.cli.runner import refusal, run_soric
from tests.partitioned.families import assert_same, mixture, read_folder, write_parts

P = mixture(150, shift=4).round(6).clip(1e-6)


def lines(row, header):
    return header + "".join(row.format(i=i, p=p) for i, p in enumerate(P))


ROUNDED = lines("{i},{p:.3f}\n", "id,p\n").replace("0.000\n", "0\n")
TEXTS = {
    "title, blank rows, repeated header": "My scan\n\n"
    + lines("{i},{p}\n", "id,p\n")
    + "\n\nid,p\n",
    "semicolons and returns": lines("{i};{p}\r\n", "\ufeffid;P-value\r\n").replace(".", ","),
    "aligned": lines("  {i:>4}   {p} \n", " SNP  P\n"),
    "line breaks in cells": lines('{i},"a\nb",{p}\n', "id,note,p\n"),
    "trailing separator": lines("{i}\t{p}\t\n", "id\tp\t\n"),
    "bare list": lines("{p}\n", ""),
    "bounds and gaps": lines("{i},{p}\n", "id,p\n") + "a,<0.001\nb,NA\nc,0\n",
    "typed zeros": lines("{i},{p:.3f}\n", "id,p\n"),
    "rounded zeros": ROUNDED,
    "zeros, and unrounded only late": ROUNDED + "a,1.2e-30\n",
    "one sub-float p at the end": lines("{i},{p}\n", "id,p\n") + "a,3e-400\nb,0\n",
    "covariate rows": lines("{i} ADD {p}\n{i} AGE 1e-9\n", "SNP TEST P\n"),
    "covariate rows only late": lines("{i} ADD {p}\n", "SNP TEST P\n") + "7 AGE 1e-9\n",
    "units and footnotes": lines("{i},{p},x\n", "id,p,n\n(name),(two-sided),(code)\n")
    + "\nNote: from t tests\n",
    "totals": lines("{i},2,{p}\n", "id,n,p\n") + f"Total,300,{P.sum():.4f}\n" + "\n" * 9,
    "a test named Total": lines("{i},2,{p}\n", "id,n,p\n") + "Total,2,0.001\n",
    "units as dashes": lines("{i},2,{p}\n", "id,n,p\n,-,\n"),
    "headings": lines("g{i},2,{p}\n\nLiver,,\nh{i},1,0.9\nk{i},,\nKidney\n", "id,n,p\n")
    + "z,1,1\n",
    "joined files": lines("Liver,,\nID,N,P\n,-,-\ng{i},2,{p}\n", ""),
    "adjusted before": lines("{i},{p},true\n", "id,p,rejected\n"),
    "vcf": lines(
        "1\t{i}\t.\tA\tC\t.\t.\t.\tES:LP\t1:{i}e-1\n",
        "##x=1\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tstudy\n",
    ),
}


QUICK = (
    "totals",
    "headings",
    "typed zeros",
    "rounded zeros",
    "zeros, and unrounded only late",
    "semicolons and returns",
    "one sub-float p at the end",
    "covariate rows only late",
    "units and footnotes",
)


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if kind in QUICK else pytest.mark.long) for kind in TEXTS]
)
def test_both_routes_write_the_same_file(tmp_path, monkeypatch, kind):
    source = tmp_path / "in.txt"
    source.write_bytes(TEXTS[kind].encode())
    whole = run_soric("adjust", source, "-o", tmp_path / "whole.csv", "--json").json
    monkeypatch.setattr("soric.partitioned.reading._SAMPLE_ROWS", 2)
    out = tmp_path / "blocks.csv"
    found = partitioned.adjust(source, output=out, every_row=True, block_rows=70)
    assert out.read_text() == (tmp_path / "whole.csv").read_text()
    assert (found.n_rejected, found.m, found.column) == tuple(
        whole[key] for key in ("n_rejected", "m", "column")
    )
    assert sorted(note[:45] for note in found.notes) == sorted(n[:45] for n in whole["notes"])


@pytest.mark.parametrize("suffix", [".csv", ".tsv.gz"])
def test_text_files_are_one_family(tmp_path, suffix):
    write_parts(tmp_path / "in", {"p": P}, suffix=suffix)
    found = partitioned.adjust(tmp_path / "in" / f"*{suffix}", block_rows=40, top=150)
    assert_same(found, soric.adjust(P))
    assert found.to_frame()["p"].is_sorted()
    assert found.to_frame()["source_file"].n_unique() == 3


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.xlsx", "out"])
@pytest.mark.parametrize("alpha", [0.05, pytest.param(1e-30, marks=pytest.mark.long)])
def test_each_format_holds_the_discoveries(tmp_path, name, alpha):
    p, out = P + 1e-9, tmp_path / name
    files = write_parts(tmp_path / "in", {"p": p}, 2, suffix=".csv")
    found = partitioned.adjust(files, output=out, alpha=alpha, top=1)
    assert_same(found, soric.adjust(p, alpha=alpha), rtol=1e-14)
    written = read_folder(out) if out.is_dir() else read_table(out).frame
    assert written.columns == ["id", "p", "p_adjusted", "rejected", "source_file"]
    assert len(written) == found.n_rejected
    assert "The output holds only the discoveries, not every row." in found.notes
    assert sorted(tmp_path.iterdir()) == [files, out]


def test_parquet_says_what_it_holds_and_has_one_type_a_column(tmp_path):
    (tmp_path / "chr2.csv").write_text("chr,n,p\n2,1,0.001\n2,NA,0.002\n")
    (tmp_path / "chr10.csv").write_text("chr,n,p\nX,1.5,0.003\nX,2,0.9\n")
    partitioned.adjust(tmp_path / "chr*.csv", output=tmp_path / "out")
    rows = read_folder(tmp_path / "out")
    assert rows.select("chr", "n").rows() == [("2", 1.0), ("2", None), ("X", 1.5)]
    label = pl.read_parquet_metadata(tmp_path / "out" / "discoveries-00000.parquet")["soric"]
    assert label == "Only the 3 discoveries among 4 tests."


def test_a_partitioned_data_set_with_its_companions(tmp_path):
    for gene, p in (("A", 1e-6), ("B", 0.7)):
        (tmp_path / f"gene={gene}").mkdir()
        pl.DataFrame({"p": [p, 0.5]}).write_parquet(tmp_path / f"gene={gene}" / "part[0].parquet")
    for name in ("_SUCCESS", "run.log"):
        (tmp_path / name).write_text("done")
    twice = [tmp_path, tmp_path / "gene=A" / "part[0].parquet"]
    found = partitioned.adjust(twice, "group_bh", groups="gene")
    assert (found.m, found.groups["group"].to_list()) == (4, ["A"])
    assert "run.log" in found.notes[0]
    assert found.to_dict()["groups"]["p"] == [pytest.approx(2e-6)]


def test_rows_that_do_not_fit_are_not_passed_off_as_all(tmp_path):
    found = partitioned.adjust(write_parts(tmp_path, {"p": P}), block_rows=10, top=3)
    assert found.strongest["p"].to_list() == np.sort(P)[:3].tolist()
    assert found.n_rejected == soric.adjust(P).n_rejected
    with pytest.raises(ValueError, match="Give output="):
        found.to_frame()
    assert found.plot().axes[0].lines[-1].get_xydata()[0, 0] == found.n_rejected


def test_the_command_takes_patterns_folders_and_lists(tmp_path):
    files = write_parts(tmp_path / "in", {"p": P, "gene": np.arange(150) % 9})
    expected = soric.adjust(P, "holm").n_rejected
    for given in ([files / "*.parquet"], [files], sorted(files.iterdir())):
        record = run_soric("adjust", *given, "--method", "holm", "--json").json
        assert (record["n_rejected"], record["m"], record["n_files"]) == (expected, 150, 3)
    piped = run_soric("adjust", files, "--method", "holm", "-o", "-")
    assert len(piped.out.splitlines()) == expected + 1
    assert "holds only the discoveries" in piped.err
    for _ in range(2):
        run_soric("adjust", files, "--parts", tmp_path / "found.v1", "--every-row")
    assert len(read_folder(tmp_path / "found.v1")) == 150
    assert (
        "of 9 groups" in run_soric("adjust", files, "--method", "group_bh", "--layer", "gene").out
    )
    assert "--by needs one table" in refusal("adjust", files, "--by", "gene")
    assert "run in passes" in refusal("adjust", files, "--method", "hommel")
    assert "take --weights" in refusal("adjust", files, "--method", "holm", "--weights", "p")
    assert "is an input" in refusal("adjust", files, "-o", files / "part1.parquet")


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_the_command_works_in_passes_when_a_file_is_large(tmp_path, monkeypatch, suffix):
    file = write_parts(tmp_path, {"p": P}, 1, suffix) / f"part0{suffix}"
    assert "n_files" not in run_soric("adjust", file, "--json").json
    monkeypatch.setattr(pieces, "LARGE_PARQUET_CELLS", 300)
    monkeypatch.setattr(pieces, "LARGE_TEXT_BYTES", 300)
    record = run_soric("adjust", file, "--json").json
    assert (record["n_files"], record["n_rejected"]) == (1, soric.adjust(P).n_rejected)
    assert "n_files" not in run_soric("adjust", file, "--method", "hommel", "--json").json
    assert "will hold only the discoveries" in run_soric("adjust", file, "-o", "-").err


def test_the_command_reads_e_values(tmp_path):
    (tmp_path / "e.csv").write_text("id,E-value\na,500\nb,0.1\nc,30\n")
    assert (
        run_soric("adjust", tmp_path / "e.csv", "--method", "ebh", "--json").json["n_rejected"] == 2
    )
    piped = run_soric("adjust", tmp_path / "e.csv", "--method", "ebh", "-o", "-")
    assert [line[-5:] for line in piped.out.splitlines()[1:]] == [",true", "false", ",true"]


@pytest.mark.parametrize("within", [[], ["--within"]])
def test_both_routes_mark_the_same_groups(within, tmp_path):
    (tmp_path / "a.csv").write_text("g,p\nA,0.001\nA,0.9\nA,NA\nB,0.5\nC,NA\n")
    arguments = ["adjust", tmp_path / "a.csv", "--method", "group_bh", "--layer", "g", *within]
    whole = run_soric(*arguments, "-o", tmp_path / "whole.csv")
    passes = run_soric(*arguments, "--partitioned", "--every-row", "-o", tmp_path / "passes.csv")
    assert whole.status == passes.status == 0
    assert read_table(tmp_path / "passes.csv").frame.equals(
        read_table(tmp_path / "whole.csv").frame
    )


def test_no_file_or_line_is_left_out_or_doubled_silently(tmp_path):
    (tmp_path / "_batch").mkdir()
    (tmp_path / "_batch" / "a.csv").write_text("id,p\na,0.5\n")
    (tmp_path / "b.csv").write_text("My scan\n\nid,p\nb,0.7\nc,0.1\n")
    found = partitioned.adjust(tmp_path)
    assert (found.m, found.notes[0]) == (3, "Skipped 1 line of text above the table.")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress((tmp_path / "b.csv").read_bytes()))
    assert "compressed copy" in refusal("adjust", tmp_path)


@pytest.mark.long
def test_a_report_on_a_folder_names_its_files(tmp_path):
    files, page = write_parts(tmp_path / "in", {"p": P}), tmp_path / "page.html"
    assert run_soric("adjust", files, "--parts", tmp_path / "out", "--report", page).status == 0
    assert "part2.parquet" in page.read_text()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("block_rows", [9, 10, 11, 40])
def test_a_totals_row_is_no_test_wherever_the_blocks_end(tmp_path, pack, block_rows):
    text = "id,p\n" + "".join(f"g{i},0.04\n" for i in range(60)) + "Total,2.4\n\nNote: by day\n"
    (tmp_path / "in").write_bytes(pack(text.encode()))
    found = partitioned.adjust(tmp_path / "in", block_rows=block_rows)
    assert (found.m, found.n_missing, found.n_rejected) == (60, 0, 60)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_may_differ_in_order_and_letter_case(tmp_path, suffix):
    frame = pl.DataFrame({"id": range(150), "n": 1, "p": P})
    parts = (frame[:70], frame[70:].select(P="p", N="n", Id="id"))
    for number, part in enumerate(parts):
        getattr(part, f"write_{suffix}")(tmp_path / f"{number}.{suffix}")
    for block_rows in (30, 2**20):
        assert_same(partitioned.adjust(tmp_path, block_rows=block_rows, top=150), soric.adjust(P))


def test_a_late_accent_in_windows_1252(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "HEAD_BYTES", 100)
    source = tmp_path / "in.csv"
    source.write_bytes((lines("g{i},{p}\n", "id,p\n") + "Müller,1e-30\n").encode("cp1252"))
    assert partitioned.adjust(source, block_rows=50).strongest["id"][0] == "Müller"


def test_a_long_preamble_and_a_long_line(tmp_path, monkeypatch):
    source = tmp_path / "in.gz"
    source.write_bytes(
        gzip.compress(("##contig=1\n" * 2000 + lines("{i},{p}\n", "id,p\n")).encode())
    )
    assert partitioned.adjust(source, block_rows=50).m == 150
    monkeypatch.setattr("soric.tables.source.MAX_LINE_BYTES", 1000)
    source.write_bytes(gzip.compress(b"p\n" + b"0" * 1_000_000))
    with pytest.raises(ValueError, match=r"in\.gz has a line of over 1,000 bytes"):
        partitioned.adjust(source, block_rows=50)
