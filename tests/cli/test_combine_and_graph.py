"""`soric combine` and `soric graph`."""

import pytest

from soric import global_tests
from soric.plans import read_plan
from tests.cli.runner import refusal, run_soric
from tests.support import EXAMPLES

PLAN, RESULTS = EXAMPLES / "two_doses.toml", EXAMPLES / "two_doses.csv"
STUDIES = "gene,p,n\nb,0.01,3\na,0.2,1\nb,0.04,1\na,NA,\na,0.6,2\n"


def test_combine_one_family():
    found = run_soric("combine", "-", "--method", "Fisher", "--json", stdin=STUDIES).json
    assert found["pvalue"] == pytest.approx(global_tests.fisher([0.01, 0.2, 0.04, 0.6]).pvalue)
    assert (found["m"], found["n_missing"]) == (4, 1)


def test_combine_by_with_weights():
    options = ("--by", "gene", "--method", "stouffer", "--weights", "n", "--json")
    found = run_soric("combine", "-", *options, stdin=STUDIES).json
    assert found["labels"] == ["a", "b"]
    assert found["pvalue"][1] == pytest.approx(
        global_tests.stouffer([0.01, 0.04], weights=[3, 1]).pvalue
    )


def test_combined_output_feeds_adjust_below_the_float_range():
    table = "gene,p\na,1e-400\na,0.5\nb,0.3\nc,NA\n"
    combined = run_soric("combine", "-", "--by", "gene", "-o", "-", stdin=table).out
    assert combined.splitlines()[1].startswith("a,2,0.0,2e-400,")
    found = run_soric("adjust", "-", "--json", stdin=combined).json
    assert (found["m"], found["n_rejected"]) == (2, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--method", "bh"), "choose from"),
        (("--method", "fisher", "--weights", "n"), "does not take --weights"),
        (("--missing", "raise"), "line 5"),
    ],
)
def test_combine_refusals(options, message):
    assert message in refusal("combine", "-", *options, stdin=STUDIES)


def test_graph_test_matches_rows_by_name():
    table = "p;Endpoint\n0,5;h4\n0,01;H1\n0,1;H3\n0,005;H2\n"
    written = run_soric("graph", "test", PLAN, "-", "-o", "-", stdin=table).out
    assert [line.endswith("true") for line in written.lower().splitlines()[1:]] == [
        False,
        True,
        False,
        True,
    ]
    typed = run_soric(
        "graph", "test", PLAN, "--json", "--p", "H2=0.005", "H1=0.01", "H3=0.1", "H4=0.5"
    )
    assert typed.json == run_soric("graph", "test", PLAN, RESULTS, "--json").json
    assert typed.json["adjusted"] == [0.02, 0.01, 0.2, 0.5]


def test_graph_power():
    found = run_soric(
        "graph", "power", PLAN, "--seed", "1", "--draws", "1000", "--marginal", "0.6", "--json"
    )
    assert found.json["success"] == read_plan(PLAN).power(0.6, n_draws=1000, rng=1).success


def test_graph_draw(tmp_path):
    assert run_soric("graph", "draw", PLAN, RESULTS, "-o", tmp_path / "steps.svg").status == 0
    assert "Rejected at p = 0.01: H1" in (tmp_path / "steps.svg").read_text()
    assert ".svg" in refusal("graph", "draw", PLAN, "-o", tmp_path / "plan.doc")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,p\nH1,0.1\nH2,0.1\nH3,0.1\n", "no values for 'H4'"),
        ("name,p\nH1,0.1\nH1,0.1\n", "2 values for 'H1'"),
        ("name,p\nH1,0.1\nH9,0.1\n", "'H9'"),
        ("p\n0.1\n0.1\n0.1\n0.1\n", "no column"),
    ],
)
def test_graph_refusals(table, message):
    assert message in refusal("graph", "test", PLAN, "-", stdin=table)


def test_a_typed_pvalue_out_of_range_is_named():
    found = run_soric("graph", "test", PLAN, "--p", "H1=0.1", "H2=5", "H3=0.1", "H4=0.1")
    assert found.status == 2
    assert "H2 5" in found.err
