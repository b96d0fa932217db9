import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soric.tables import find_pvalues, read_bed, read_table, source

P = [0.001, 0.02, 0.5]
CLEAN = "gene,fold,p\nA,1.5,0.001\nB,-2.5,0.02\nC,0.25,0.5\n"
ROWS = CLEAN.splitlines(keepends=True)

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": " gene  fold      p \n    A   1.5  0.001 \n B  -2.5 0.02\n    C  0.25    0.5 \n",
    "tabs and spaces": "gene \tfold p\nA 1.5\t0.001\nB\t-2.5 0.02\nC 0.25  0.5\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'gene,fold,p\nA,"1,5","0,001"\nB,"-2,5","0,02"\nC,"0,25","0,5"\n',
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": 'gene, fold, p\n"A", "1.5", "0.001"\n"B", "-2.5", "0.02"\nC, 0.25, 0.5\n',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "crlf doubled": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "title": "Table 2\n" + CLEAN,
    "title and blank": "Liver, day 3\n\n" + CLEAN,
    "title of equal width": "Liver, mice, 2024\n" + CLEAN,
    "title padded by a spreadsheet": "Table 2,,\n,,\n" + CLEAN,
    "title about p": "Table of p\n" + CLEAN.replace(",", " "),
    "title with a quote": 'The 5" plates\n' + CLEAN,
    "title with an open quote": '"Results\n' + CLEAN,
    "export details": "samples,12\nmodel,a,3\n\n" + CLEAN,
    "group names": ",treated,treated\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# made by x, y, z\n"
    + "".join(ROWS[:2])
    + "# checked, twice\n"
    + "".join(ROWS[2:]),
    "commented header": "# " + CLEAN.replace(",", " "),
    "long preamble": "##contig=<ID=1,length=2>\n" * 500 + CLEAN,
    "blank rows": "\n\n" + "\n".join(ROWS) + " \n,,\n\n",
    "separator ends each row": CLEAN.replace("\n", ",\n"),
    "separator ends each data row": ROWS[0] + "".join(ROWS[1:]).replace("\n", ",\n"),
    "separator ends the header": CLEAN.replace("\n", ",\n", 1),
    "separator ends one row": CLEAN.replace("0.02", "0.02,"),
    "header repeated": "".join([*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "files joined with their marks": "".join([*ROWS[:2], "\ufeff" + ROWS[0], *ROWS[2:]]),
    "header repeated in capitals": "".join([*ROWS[:2], ROWS[0].upper(), *ROWS[2:]]),
    "title repeated": "".join(["Liver,,\n", *ROWS[:2], "Kidney,,\n", ROWS[0], *ROWS[2:]]),
    "units repeated": "".join([ROWS[0], ",-,\n", ROWS[1], ROWS[0], ",-,\n", *ROWS[2:]]),
    "bare headings": "".join([ROWS[0], "Liver\n", ROWS[1], "Table 2\n", *ROWS[2:]]),
    "headings set off": "".join([ROWS[0], "Liver,,\n", ROWS[1], ",,\nKidney,,\n", *ROWS[2:]]),
    "heading with a colon": "".join([*ROWS[:2], "Kidney:,,\n", *ROWS[2:]]),
    "many comments": "# step, done\n" * 200 + CLEAN,
    "markdown": "|gene|fold|p|\n|---|--:|---|\n|A|1.5|0.001|\n|B|-2.5|0.02|\n|C|0.25|0.5|\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "Total,-0.75,\n",
    "units": CLEAN.replace("p\n", "p\n,(log2),\n"),
    "units as dashes": CLEAN.replace("p\n", "p\n,-,-\n"),
    "units as dashes from the first column": CLEAN.replace("p\n", "p\n-,,-\n"),
    "footnote": CLEAN + "* p < 0.05, ** p < 0.01\nTwo-sided\n",
    "footnote with many commas": CLEAN + "Note: age, sex, site, batch\n",
    "footnote padded by a spreadsheet": CLEAN + ",,\nExported today,,\n",
    "footnote under aligned text": CLEAN.replace(",", "  ") + "* p < 0.05\n",
    "upper case": CLEAN.replace("gene,fold,p", "GENE,FOLD ,P "),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_file_as_users_save_it_reads_like_the_clean_one(table_of, text):
    table = table_of(text)
    assert [name.lower() for name in table.columns] == ["gene", "fold", "p"]
    assert table.labels("gene").tolist() == ["A", "B", "C"]
    assert table.numbers("fold").tolist() == [1.5, -2.5, 0.25]
    assert find_pvalues(table).values.tolist() == P


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings(table_of, encoding, pack):
    table = table_of(pack(CLEAN.replace("B", "Müller \u2013 5µ€").encode(encoding)))
    assert table.columns == ["gene", "fold", "p"]
    assert table.labels("gene")[1] == "Müller \u2013 5µ€"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_a_later_chunk(table_of, monkeypatch, encoding):
    monkeypatch.setattr("soric.tables.text.HEAD_BYTES", 0)
    monkeypatch.setattr("soric.tables.text.CHUNK_BYTES", 100)
    assert table_of(("id,p\n" + "a,0.5\n" * 50 + "é,1\n").encode(encoding)).labels("id")[-1] == "é"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_no_text_is_taken_for_another_encoding(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert source.as_utf8(text.encode(encoding), "f") == text.encode()
    western = f"{text}é,".encode("cp1252", "ignore").lstrip(b"\xff\xfe")
    assert source.as_utf8(western, "f") == western.decode("cp1252").encode()


def test_utf16_with_no_mark_asks_for_its_encoding(save):
    path = save(CLEAN.encode("utf-16-le"))
    with pytest.raises(ValueError, match="name its encoding"):
        read_table(path)
    assert read_table(path, encoding="utf-16-le").labels("gene")[0] == "A"


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_first_label_that_starts_like_zlib(table_of, end):
    assert table_of(f"term,p\nx^2,0.1\nx,0.2{end}").labels("term").tolist() == ["x^2", "x"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_the_file(table_of, encoding):
    text = "gene,p\n" + f"{'A' * 200},0.5\n" * 45_000 + "é,0.1\n"  # Past the file's head.
    assert table_of(text.encode(encoding)).labels("gene")[-1] == "é"


@pytest.mark.parametrize(
    "text",
    [
        "0.001\n0.02\n0.5\n",
        "0,001\n0,02\n0,5\n",
        "1e-3\r\n\r\n .02 \r\n0.5",
        "<0.001\n0.02\n0.5\n",
        "0.001, 0.02, 0.5\n",
        "0.001 0.02 0.5",
        "[0.001, 0.02, 0.5]\n",
        "c(0.001, 0.02,\n  0.5)",
        "Gene name   Fold change   P value\nA   0.3   0.001\nB   0.4   0.02\nC   1   0.5\n",
        "fold   P value\nA   0.3   0.001\nB   0.4   0.02\nC   1   0.5\n",
        "snp  p\n#1  0.001\nb  0.02\n# a comment\nc  0.5\n",
        "0,001;0,02;0,5",
        "My results\n\n0.001\n0.02\n0.5\n",
        "My results\n0.001\n0.02\n0.5\n",
        "p value\n0,001\n0,02\n0,5\n",
        "p\n0,001\n0,02\n0,5\n",
        "A,0.001\nB,0.02\nC,0.5\n",
        "gene A\t0.001\ngene B\t0.02\ngene C\t0.5\n",
        "Results\nA 0.001\nB 0.02\nC 0.5\n",
        '"","x"\n"1",0.001\n"2",0.02\n"3",0.5\n',
        '"x"\n"1" 0.001\n"2" 0.02\n"3" 0.5\n',
        ",0\n0,0.001\n1,0.02\n2,0.5\n",
        "gene p\nA 0,001\nB 0,02\nC 0,5\n",
        "id,p\n1,0.001\n2,0.02\n3,0.5\n",
    ],
)
def test_lists_lose_no_value(table_of, text):
    assert find_pvalues(table_of(text)).values.tolist() == P


@pytest.mark.parametrize("first", ["NA", '""'])
def test_a_missing_first_value_is_no_header(table_of, first):
    values = find_pvalues(table_of(f"{first}\n0.1\n0.2\n")).values
    np.testing.assert_array_equal(values, [np.nan, 0.1, 0.2])


@pytest.mark.parametrize("text", ["(0.1, 0.2, 0.3)", '{"p":[0.1,0.2]}'])
def test_no_part_of_a_list_passes_for_the_whole(table_of, text):
    with pytest.raises(ValueError, match=r"column=|not a table"):
        find_pvalues(table_of(text))


def test_a_spoilt_first_value_is_not_taken_for_a_header(table_of):
    with pytest.raises(ValueError, match=r"starts with '0\.0l'"):
        find_pvalues(table_of("0.0l\n0.1\n0.2\n"))


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_of_r(table_of, separator):
    text = '"fold"|"p"\n"a b"|1.5|0.001\n"c"|2|0.02\n"d"|3|0.5\n'.replace("|", separator)
    table = table_of(text)
    assert table.header == ("", "fold", "p")
    assert table.frame.row(0) == ("a b", "1.5", "0.001")


def test_cells_stay_as_typed(table_of):
    table = table_of('id,note,p\n007,"a, ""b""\nc",1.0E-03\n#2,#NA, 0.50\n')
    assert table.frame.rows() == [("007", 'a, "b"\nc', "1.0E-03"), ("#2", "#NA", " 0.50")]


@pytest.mark.parametrize("note", ['5" plate', "5' UTR", '"so" called', '"open'])
def test_stray_quotes_swallow_no_row(table_of, note):
    table = table_of(f"note\tp\n{note}\t0.001\nb\t0.02\nc\t0.5\n")
    assert table.frame["note"].to_list() == [note, "b", "c"]


def test_tables_without_pvalues(table_of):
    assert table_of("who,ids\nx,1 2 3\ny,4 5 6 7\nz,\n").columns == ["who", "ids"]
    assert table_of("item,grade\na,P\nb,C\nc,I\n").columns == ["item", "grade"]
    assert table_of("text\nthe first one\nthe next one\n").columns == ["text"]
    assert table_of("model a,model b\n1,0\n0,1\n1,1\n").columns == ["model a", "model b"]
    assert table_of("0,1,2\n0.5,0.1,3\n0.2,0.4,1\n").columns == ["0", "1", "2"]
    assert table_of("id,score\na,\nb,\nc,1\nd,2\n").columns == ["id", "score"]
    assert table_of("1.5,2\n3,4\n").matrix(["1", "2"]).tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(("p", "n_rows"), [("0.3", 4), ("0.521", 4), ("1.521", 3)])
def test_a_total_with_a_valid_p_value_is_a_test(table_of, p, n_rows):
    assert len(find_pvalues(table_of(f"{CLEAN}Total,-0.75,{p}\n")).values) == n_rows


def test_a_total_is_not_dropped_from_a_column_that_turns_out_to_hold_p_values(table_of):
    with pytest.raises(ValueError, match=r"line 4: .* a test or a total"):
        find_pvalues(table_of("scale,x\na,0.01\nb,0.02\nTotal,0.03\n"), "x")


def test_a_row_may_leave_out_its_remark(table_of):
    assert find_pvalues(table_of("gene,p,note\nA,0.001,x\nB,0.02\nC,0.5")).values.tolist() == P


@pytest.mark.parametrize("row", ["D,,", "D", "Total cholesterol,,", "Note: a gene,NA,NA"])
def test_a_last_test_with_no_result_is_no_footnote(table_of, row):
    assert len(table_of(f"{CLEAN}{row}\n")) == 4


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("row", ["D,,", "Total cholesterol,,", "Day two:,NA,NA"])
def test_a_test_with_no_result_is_no_heading(table_of, row, gap):
    table = table_of(gap.join([*ROWS[:2], f"{row}\n", *ROWS[2:]]))
    np.testing.assert_array_equal(find_pvalues(table).values, [0.001, np.nan, 0.02, 0.5])


@pytest.mark.parametrize(
    ("labels", "lone"),
    [
        (["rs{}"], "rs99"),
        (["rs{}"], "1:123:A:G"),
        (["{}0Rik", "Abca{}"], "Actb"),
        (["A"], "Day two"),
    ],
)
def test_a_label_that_could_be_a_test_stays(table_of, labels, lone):
    rows = "".join(f"{label.format(i)},0.5\n" for i in range(15) for label in labels)
    values = find_pvalues(table_of(f"id,p\n{rows}{lone},\n{rows}")).values
    assert np.isnan(values).sum() == 1


@pytest.mark.parametrize(
    ("last", "n_rows"),
    [
        ("Mean,0.67,0.33", 3),
        ("Average,66.7%,33.3%", 3),
        ("Total,2,1\nMean,0.6666667,0.3333333", 3),
        ("Overall,0.67,", 3),
        ("Mean,0.68,0.33", 4),
        ("mean,1,1", 4),
    ],
)
def test_a_row_of_means_is_no_item(table_of, last, n_rows):
    assert len(table_of(f"item,a,b\nx,1,0\ny,1,1\nz,0,0\n{last}\n")) == n_rows


def test_among_p_values_a_mean_is_a_test(table_of):
    assert len(table_of("feature,p\nMin,0.02\nMax,0.04\nMean,0.03\n")) == 3
    assert len(table_of("group,estimate,SE\nMen,1.0,0.2\nWomen,2.0,0.2\nOverall,1.5,0.2\n")) == 3


def test_the_significance_codes_of_r(table_of):
    table = table_of("term,Pr(>|t|)\na,< 2e-16 ***\nb,0.07 .\nc,0.3\nd,.\n")
    np.testing.assert_array_equal(find_pvalues(table).values, [2e-16, 0.07, 0.3, np.nan])


def test_a_p_value_in_the_first_column_is_no_heading(table_of):
    assert find_pvalues(table_of("p;n\n0,5;1\n\n1,5e-3;\n0,2;3\n")).values[1] == 0.0015
    with pytest.raises(ValueError, match="line 4: column 'p' holds 'ns'"):
        find_pvalues(table_of("p,n\n0.5,1\n\nns,\n0.2,3\n"))


def test_the_short_header_of_r_may_come_again(table_of):
    text = "fold\tp\nA\t1.5\t0.001\nB\t2.5\t0.02\nfold\tp\nC\t1.5\t0.5\n"
    assert find_pvalues(table_of(text)).values.tolist() == P


@pytest.mark.parametrize("mark", ["\u00a0", " ", "."])
def test_thousands_beside_decimal_commas(table_of, mark):
    table = table_of("x;n\n0,5;2_858\n1,5;1_200_000\n2,5;950\n".replace("_", mark))
    assert table.numeric_columns() == ["x", "n"]
    assert table.numbers("n").tolist() == [2858, 1_200_000, 950]


def test_a_point_among_decimal_commas_is_not_guessed(table_of):
    with pytest.raises(ValueError, match=r"line 2: .* decimals or thousands"):
        table_of("x;n\n0,5;2.858\n1,5;950\n").numbers("n")
    assert table_of("x;n\n0.5;2.858\n1.5;950\n").numbers("n").tolist() == [2.858, 950]


def test_na_is_offered_only_where_it_is_a_remedy(table_of):
    table = table_of("gene,p\nA,0.1\nB,ns\nC,0.3\n")
    with pytest.raises(ValueError, match="or write NA"):
        table.numbers("p")
    with pytest.raises(ValueError, match=r"Correct it\.$"):
        table.numbers("p", missing="raise")
    with pytest.raises(ValueError, match="or write 1 "):
        find_pvalues(table)


def test_header_alone_is_an_empty_table(table_of):
    table = table_of("gene,p\n")
    assert (table.columns, find_pvalues(table).values.size) == (["gene", "p"], 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("gene,p\nA,0,01\nB,0,1\n", "line 2: 3 fields"),
        ("\n \n", "is empty"),
        ("Title\n\n" + CLEAN + "D,1,2,0.1\n", "line 7: 4 fields, but the table has 3"),
        (CLEAN + '"D,1,0.1\nE,1,0.2\n', "line 5: a quote"),
        ("gene  fold  p\nA  1  0.1\nB  2  0.2\nC     0.3\nD  1  0.2\n", "line 4: 2 fields"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "incomplete compressed"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "is not"),
        (b"PAR1\0\0\0 cut short", "Parquet"),
        (b"PK\x03\x04 cut short", "workbook"),
        ("1," * 200_001, "more than 200,000 columns"),
        (CLEAN + "D,0.01\nE,1,0.2\n", "line 5: 2 fields"),
        (CLEAN + '"D,d",0.01\n', "line 5: 2 fields"),
        (CLEAN + '"D\nd",1,0.1\nE,0.01\n', "line 7: 2 fields"),
        (CLEAN + "D;1;0.01\n", "line 5: 1 field"),
        ("gene,p,padj\nA,0.001\nB,0.03\nC,0.5,0.5\n", "line 2: 2 fields"),
        ("gene,p,fold,note\nA,0.1,2,x\nB,0.3,y\nC,0.2,1,z\n", "line 3: 3 fields"),
        ("gene,p,note\nA,0.1,x\nB,0.2,y\nC,0.0", "line 4: .* cut short"),
    ],
    ids=range(18),
)
def test_bad_files_are_refused_with_the_cause(table_of, content, message):
    with pytest.raises(ValueError, match=message):
        table_of(content)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Title\n\ngene,p\nA,0.1\n\nB,0.2\nC,oops\nD,0.3\n", 7),
        ('gene,p\n"two\nlines",0.1\nB,oops\nC,0.1\nD,0.1\n', 4),
        ("0.1\n0.2\n0.3 x\n0.4\n", 3),
        ("0.1\noops\n0.3\n0.4\n", 2),
        ("0.1\n0.2\n0.3 x\n", 3),
        ("gene,p\nA,oops\n", 2),
        ("gene,p\nA,oops\nB,0.1\n", 2),
        ("A,0.1\nB,oops\nC,0.2\nD,0.3\n", 2),
    ],
)
def test_a_bad_cell_is_reported_with_its_line(table_of, text, line):
    with pytest.raises(ValueError, match=f"line {line}: column .* which is not a number"):
        find_pvalues(table_of(text))


@pytest.mark.parametrize("mark", [",", ".", "\u00a0"])
def test_a_bed_file_with_grouped_thousands(save, mark):
    text = "chr1\t1_000\t500_000\tA\nchr1\t1_401_000\t1_900_000\tB\n".replace("_", mark)
    assert read_bed(save(text)).rows() == [
        ("chr1", 1000, 500_000, "A"),
        ("chr1", 1_401_000, 1_900_000, "B"),
    ]


def test_a_bed_file_that_is_ambiguous_or_has_no_intervals(save):
    with pytest.raises(ValueError, match="decimals or thousands"):
        read_bed(save("chr1\t1.000\t500.000\nchr1\t701.000\t900.000\n"))
    with pytest.raises(ValueError, match="has no intervals"):
        read_bed(save("chrom,start,end\n"))


def test_a_gzip_bomb_is_refused(table_of, monkeypatch):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to more than 200 times"):
        table_of(gzip.compress(b"0.5\n" * 100_000))


def test_a_name_with_wildcards_is_one_file(table_of):
    assert len(table_of(CLEAN, "run [1].csv")) == 3


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame({"n": [1, 2], "p": pl.Series([0.05, None], dtype=pl.Float32)})
    frame.write_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert table.frame.equals(frame)
    assert find_pvalues(table).values.dtype == np.float32


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.text(' ,;\t"#|ab1é\n', max_size=6), st.floats(0, 1)), min_size=1),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator, p_first):
    rows = [(label, repr(p))[:: -1 if p_first else 1] for label, p in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "p")[:: -1 if p_first else 1], *rows])
    path = tmp_path_factory.getbasetemp() / "generated.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_table(path).frame.fill_null("").rows() == rows


def test_a_parquet_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "ALWAYS_UNPACKED_BYTES", 1000)
    pl.select(p=pl.repeat(0.5, 200_000)).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="unpacks to more than"):
        read_table(tmp_path / "a.parquet")
