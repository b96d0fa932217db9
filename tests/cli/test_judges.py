import hashlib
from functools import partial

import numpy as np
import polars as pl
import pytest

from soric import llm
from tests.cli.runner import refusal, run_soric

FAMILIES = {"a1": "a", "a2": "a", "b1": "b", "c1": "c"}
SCALE = ("--bounds", 0, 10)
FLAGS = ("--family", "a=a1,a2", "--family", "b=b1", "--family", "c=c1")


def panel(seed):
    rng = np.random.default_rng(seed)
    quality = rng.integers(2, 8, 30)
    scores = {judge: quality + rng.integers(-2, 3, 30) for judge in FAMILIES}
    trusted = pl.Series(np.where(np.arange(30) < 12, quality, np.nan), nan_to_null=True)
    return pl.DataFrame({"item": range(30), **scores, "trusted": trusted})


def long(frame):
    rows = frame.unpivot(index=["item", "trusted"], variable_name="judge", value_name="score")
    return rows.with_columns(family=pl.col("judge").replace(FAMILIES))


judges = partial(llm.judges, bounds=SCALE[1:])
NEW, OLD = panel(0), panel(1)


@pytest.fixture
def save(tmp_path):
    def save(frame, name="new.csv"):
        frame.write_csv(tmp_path / name)
        return tmp_path / name

    return save


def assert_equal(found, expected):
    for key in ("estimate", "lower", "upper", "pvalue", "effective_judges", "n_items"):
        np.testing.assert_allclose(found[key], getattr(expected, key), rtol=1e-9)
    if expected.bias is not None:
        np.testing.assert_allclose(found["bias"], expected.bias, atol=1e-12)


def test_each_layout_gives_the_library_result(save):
    expected = judges(NEW[list(FAMILIES)], FAMILIES, truth=NEW["trusted"], null=4, alpha=0.1)
    corrected = llm.corrected_mean(NEW[list(FAMILIES)], NEW["trusted"], alpha=0.1)
    table = save(pl.DataFrame({"Judge": list(FAMILIES), "Family": list("aAbc")}), "families.csv")
    options = ("--truth", "trusted", "--null", 4, "--alpha", 0.1, "--json")
    for frame, given in (
        (NEW, FLAGS),
        (NEW.drop("item"), ("--families", table)),
        (long(NEW).reverse(), ()),
        (long(NEW).drop("family"), FLAGS),
    ):
        found = run_soric("judges", *SCALE, save(frame), *given, *options).json
        assert_equal(found["panel"], expected)
        assert found["lower"] == pytest.approx(corrected.lower)
    bare = run_soric("judges", save(NEW), *options).json  # Neither bounds nor families.
    assert bare["upper"] == pytest.approx(corrected.upper)


def test_a_baseline_is_joined_on_item_and_judge(save):
    new, old = NEW[2:28], OLD[2:28]
    truth = new["trusted"] - old["trusted"]
    expected = judges(new[list(FAMILIES)], FAMILIES, baseline=old[list(FAMILIES)], truth=truth)
    files = (save(NEW[:28]), "--baseline", save(long(OLD[2:]).reverse(), "old.csv"))
    flags = (*FLAGS[4:], *FLAGS[:4])
    found = run_soric("judges", *SCALE, *files, *flags, "--truth", "trusted", "--json").json
    found["panel"]["bias"] = [found["bias"][found["judges"].index(judge)] for judge in FAMILIES]
    assert_equal(found["panel"], expected)
    assert found["labels"] == ["difference"] and found["n_labelled"] == 10
    assert found["lower"][0] < truth.mean() < found["upper"][0]
    assert sum("Left out 2 items" in note for note in found["notes"]) == 2


def test_pass_and_fail_are_scores(save):
    passed = NEW.select(pl.col(list(FAMILIES)) > 4)
    words = passed.select(pl.all().replace_strict({True: "PASS", False: "fail"}))
    found = run_soric("judges", *SCALE, save(words), *FLAGS, "--json").json
    assert_equal(found, judges(passed.cast(pl.Float64), FAMILIES))


def test_the_scale_must_be_given(save):
    assert "--bounds" in refusal("judges", save(NEW), *FLAGS)
    found = run_soric("judges", save(NEW), *FLAGS, "--bounds", -50, 50, "--json").json
    assert_equal(found, judges(NEW[list(FAMILIES)], FAMILIES, bounds=(-50, 50)))
    assert "bounds" in refusal("judges", save(NEW), *FLAGS, "--bounds", 0, 1)


def test_output_and_summary(save, tmp_path):
    done = run_soric("judges", *SCALE, save(NEW), *FLAGS, "-o", tmp_path / "out.csv")
    expected = judges(NEW[list(FAMILIES)], FAMILIES)
    assert pl.read_csv(tmp_path / "out.csv")["lower"].to_list() == expected.lower.tolist()
    assert "4 judges from 3 families" in done.err and "not used: trusted" in done.err
    old = save(OLD, "old.csv")
    assert "is an input" in refusal(
        "judges", *SCALE, save(NEW), *FLAGS, "--baseline", old, "-o", old
    )


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (NEW, (), "which columns"),
        (NEW, ("--family", "a1,a2"), "NAME=JUDGE"),
        (NEW, (*FLAGS, "--family", "d=a1"), "two families"),
        (NEW, (*FLAGS, "--family", "d=d1"), "no column 'd1'"),
        (NEW, (*FLAGS, "--truth", "a1"), "cannot also be a judge"),
        (pl.concat([NEW, NEW[3]]), FLAGS, "line 32: column 'item' holds '3'"),
        (long(pl.concat([NEW, NEW[3]])), (), "scored before"),
        (long(NEW), FLAGS[:4], "no family: c1"),
        (long(NEW), ("--truth", "score"), "different trusted score"),
    ],
)
def test_refusals(save, frame, options, message):
    assert message in refusal("judges", *SCALE, save(frame), *options)


@pytest.mark.parametrize(
    ("old", "message"),
    [
        (OLD.drop("item"), "cannot be paired"),
        (OLD.with_columns(pl.col("item") + 100), "share no item"),
        (long(OLD).filter(pl.col("judge") != "b1"), "only one has b1"),
    ],
)
def test_a_baseline_that_does_not_match(save, old, message):
    assert message in refusal(
        "judges", *SCALE, save(NEW), *FLAGS, "--baseline", save(old, "old.csv")
    )


def test_the_report_records_every_file_read(save, tmp_path):
    table = pl.DataFrame({"judge": list(FAMILIES), "family": list(FAMILIES.values())})
    new, old, families = save(NEW), save(OLD, "old.csv"), save(table, "families.csv")
    options = ("--baseline", old, "--families", families, "--truth", "trusted")
    assert run_soric("judges", *SCALE, new, *options, "--report", tmp_path / "r.html").status == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for file in (new, old, families):
        assert hashlib.sha256(file.read_bytes()).hexdigest() in page


def test_a_lone_column_named_judge_holds_the_scores():
    rows = "".join(f"{i % 5},{'' if i % 3 else (i + i // 9) % 5}\n" for i in range(120))
    first, second = (
        run_soric("judges", "-", "--truth", "human", "--json", stdin=f"{name},human\n{rows}").json
        for name in ("judge", "gpt")
    )
    assert (first["lower"], first["upper"]) == (second["lower"], second["upper"])
