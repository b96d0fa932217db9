"""Which columns `soric select` takes as features, in files as users save them."""

import numpy as np
import polars as pl
import pytest

from soric.features import select
from tests.cli.runner import refusal, run_soric

RNG = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "id": range(40),
        "dose": RNG.normal(-0.5, 1, 40).round(2),
        "income": RNG.integers(1000, 90_000, 40),
        "smoker": RNG.integers(0, 2, 40),
    }
).with_columns(y=(pl.col("dose") + pl.col("income") / 1e4 + RNG.normal(size=40)).round(2))
OPTIONS = ("select", "-", "--response", "y", "--method", "crt", "--seed", 1, "--json")


def pvalues(frame, *options):
    found = run_soric(*OPTIONS, *options, stdin=frame.write_csv()).json
    return dict(zip(found["labels"], found["p"], strict=True))


@pytest.mark.parametrize(
    "saved",
    [
        DATA.select("dose", "income", "id", "smoker", "y"),
        DATA.with_columns(pl.col("income").cast(pl.String).str.replace(r"(\d{3})$", "\u00a0$1")),
        DATA.with_columns(visit=pl.lit("01.03.2024")),
        DATA.with_columns(visit_date=45_300 + pl.col("income") % 300),
        DATA.with_columns(pl.col("id") * 7 % 41),
        DATA.with_columns(pl.col("id") * 7 % 41).rename({"id": ""}),
        DATA.with_columns(pl.col("id") * 7 % 41).rename({"id": "__index_level_0__"}),
    ],
    ids=["id later", "thousands", "dates", "serials", "sorted ids", "index", "stored index"],
)
def test_the_same_features_and_p_values(saved):
    clean = pvalues(DATA)
    assert list(clean) == ["dose", "income", "smoker"]
    assert pvalues(saved) == clean


@pytest.mark.parametrize("words", [{0: "No", 1: "Yes"}, {0: "FALSE", 1: "TRUE"}])
def test_a_named_feature_may_be_yes_and_no(words):
    named = ("--features", "dose,income,smoker")
    saved = DATA.with_columns(pl.col("smoker").replace_strict(words))
    assert pvalues(saved, *named) == pvalues(DATA)
    saved[2, "smoker"] = "?"
    assert "line 4" in refusal(*OPTIONS, *named, stdin=saved.write_csv())


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (DATA.with_columns(pl.col("dose").cast(pl.String).str.replace("-(.*)", "($1)")), "'dose'"),
        (DATA.with_columns(income=pl.format("${}", "income")), "line 2: column 'income'"),
        (DATA.with_columns(dose=1 / (pl.col("id") - 3)), "line 5: column 'dose' holds 'inf'"),
        (DATA.clear(), "has no rows"),
    ],
)
def test_a_spoilt_feature_is_refused_and_not_left_out(saved, message):
    assert message in refusal(*OPTIONS, stdin=saved.write_csv())


def test_a_categorical_column_of_parquet_is_a_feature(tmp_path):
    rng = np.random.default_rng(0)
    site = pl.Series(rng.choice(["a", "b", "c"], 90)).cast(pl.Categorical)
    frame = pl.DataFrame({"site": site, "x": rng.normal(size=90)})
    frame.with_columns(y=(site == "a").cast(int) + rng.normal(size=90)).write_parquet(
        tmp_path / "t.pq"
    )
    assert "'site', 'x'" in run_soric("select", tmp_path / "t.pq", "--response", "y").out


def test_a_workbooks_dates_are_left_out_as_in_text(tmp_path):
    dated = DATA.with_columns(visit=(pl.col("income") % 300 + 19_000).cast(pl.Date))
    dated.write_excel(tmp_path / "data.xlsx")
    found = run_soric("select", tmp_path / "data.xlsx", *OPTIONS[2:]).json
    assert dict(zip(found["labels"], found["p"], strict=True)) == pvalues(DATA)


@pytest.mark.parametrize("name", ["days_to_date", "index", "updates"])
def test_a_measurement_with_such_a_name_stays(name):
    assert name in pvalues(DATA.rename({"dose": name}))


def test_skipped_rows_are_reported():
    assert "above the table" in run_soric(*OPTIONS, stdin="Trial\n" + DATA.write_csv()).err


MIXED = DATA.with_columns(
    site=pl.Series(RNG.choice(["north", "south", "None"], 40)),
    dose=pl.when(pl.col("id") != 5).then("dose"),
)


def by_default(frame, *options):
    return run_soric(*OPTIONS[:4], "--json", *options, stdin=frame.write_csv()).json


def test_the_default_takes_text_and_empty_cells_as_the_library_does():
    saved = MIXED.with_columns(
        visit=pl.format("0{}.03.2024", pl.col("id") % 3 + 1), who=pl.format("p{}", "id")
    )
    found, wanted = by_default(saved), select(MIXED.drop("id", "y"), MIXED["y"])
    assert found["labels"] == ["dose", "income", "smoker", "site"] and "income" in found["selected"]
    np.testing.assert_allclose(found["p"], wanted.p)
    assert "'visit'" in found["notes"][0] and "'who'" in found["notes"][0]
    spelled = MIXED.with_columns(pl.col("dose").cast(pl.String).fill_null("NA"))
    assert by_default(spelled)["p"] == found["p"]


def test_kept_and_categorical_columns_and_classes():
    saved = MIXED.with_columns(
        y=pl.format("class {}", pl.col("y").rank("ordinal") // 14), ward=pl.col("id") % 4
    )
    found = by_default(
        saved, "--features", "income,ward", "--keep", "site", "--categorical", "ward"
    )
    wanted = select(
        saved["income", "ward", "site"], saved["y"], keep=["site"], categorical=["ward"]
    )
    assert found["options"]["family"] == "multinomial" and found["kept"] == [False, False, True]
    np.testing.assert_allclose(found["p"][:2], wanted.p[:2])


def test_an_option_of_another_method_is_refused():
    assert "--keep does not apply" in refusal(*OPTIONS, "--keep", "dose", stdin=DATA.write_csv())
    assert by_default(DATA, "--sampler", "fixed")["options"]["sampler"] == "FixedX"
