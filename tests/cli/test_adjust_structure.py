import numpy as np
import polars as pl
import pytest

from soric import fdr, structured
from tests.cli.runner import refusal, run_soric
from tests.support import EXAMPLES

GOLUB = EXAMPLES / "golub.csv"
TREE = "set,gene,p\nA,x,0.0001\nA,x,0.6\nA,y,0.002\nB,z,0.5\nB,w,0.04\n"


def written(*arguments, **options):
    return pl.read_csv(run_soric("adjust", *arguments, "-o", "-", **options).out.encode())


def test_one_covariate_runs_ihw():
    rows = written(GOLUB, "--covariate", "SD")
    expected = fdr.ihw(rows["p"], rows["sd"])
    np.testing.assert_allclose(rows["p_adjusted"], expected.adjusted)
    np.testing.assert_allclose(rows["weight"], expected.weights)


def test_several_covariates_run_adapt():
    rows = written(GOLUB, "--covariate", "sd", "--covariate", "mean")
    assert rows["rejected"].to_list() == fdr.adapt(rows["p"], rows["sd", "mean"]).rejected.tolist()
    rows = written(GOLUB, "--covariate", "sd", "--method", "adapt", "--dependence", "independent")
    expected = fdr.adapt(rows["p"], rows["sd"], dependence="independent")
    assert rows["rejected"].to_list() == expected.rejected.tolist()


def test_a_standard_error_is_refused_as_a_covariate():
    text = "gene,pvalue,lfcSE\nA,0.01,0.2\nB,0.6,0.5\n"
    assert "is a standard error" in refusal("adjust", "-", "--covariate", "lfcSE", stdin=text)


def test_exact_takes_a_grid_as_it_stands(tmp_path):
    path = tmp_path / "p.csv"
    pl.DataFrame({"p": np.r_[1, 53:1000:19][:50] / 1000}).write_csv(path)
    assert written(path)["rejected"].sum() == 0
    assert written(path, "--exact")["rejected"].sum() == 1


def test_words_and_gaps_in_a_covariate():
    golub = pl.read_csv(GOLUB)
    kind = np.select([golub["sd"] > 0.7, golub["sd"] > 0.4], ["wide", "7"], "NA")
    text = golub.with_columns(kind=kind).write_csv()
    expected = fdr.ihw(golub["p"], np.where(kind == "NA", None, kind))
    np.testing.assert_allclose(
        written("-", "--category", "kind", stdin=text)["weight"], expected.weights
    )


@pytest.mark.parametrize("method", ["p_filter", "tree_bh"])
def test_layers(method):
    options = ("--layer", "set", "--layer", "gene", "--layer-alpha", 0.2, "--layer-alpha", 0.1)
    rows = written("-", "--method", method, *options, stdin=TREE)
    expected = getattr(structured, method)(rows["p"], rows["set", "gene"], alpha=[0.2, 0.1, 0.05])
    assert rows["rejected"].to_list() == expected.rejected.tolist()
    assert rows["set_selected"].to_list() == expected.layer("set").in_selected.tolist()


def test_layers_in_the_summary():
    found = run_soric("adjust", "--layer", "set", "-", "--json", stdin=TREE).json
    assert (found["method"], found["layers"][0]["n_selected"]) == ("p_filter", 1)
    groups = ("adjust", "-", "--layer", "set", "--method", "group_bh")
    assert "3 rows in selected groups" in run_soric(*groups, stdin=TREE).out
    assert "2 discoveries" in run_soric(*groups, "--within", stdin=TREE).out


@pytest.mark.parametrize(
    ("options", "extra", "message"),
    [
        ("--layer set --covariate gene", "", "both"),
        ("--covariate p", "", "column of p-values"),
        ("--method bh --layer set", "", "does not take --layer"),
        ("--method tree_bh", "", "needs --layer"),
        ("--method ihw --covariate set --covariate gene", "", "adapt takes several"),
        ("--method tree_bh --layer set --layer gene", "B,x,0.3\n", "'x' in gene has two parents"),
        ("--layer gene", "B,,0.3\n", "needs a label"),
        ("--layer set --layer gene --layer-alpha 0.1", "", "one --layer-alpha for each"),
    ],
)
def test_refusals(options, extra, message):
    assert message in refusal("adjust", "-", *options.split(), stdin=TREE + extra)
