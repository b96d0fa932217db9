"""Audits on a user's own data catch what fails there, and pass what holds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import soric
from soric import audit
from soric.audit import planting
from tests.cli.runner import run_soric

RNG = np.random.default_rng(0)
GROUPS = np.repeat(["a", "b"], [6, 24])
UNEQUAL = RNG.standard_normal((30, 100)) * np.where(GROUPS == "a", 3, 1)[:, None]


def pooled_t(X, groups):
    return soric.fwer.holm(stats.ttest_ind(X[groups == 0], X[groups == 1]).pvalue, m=X.shape[1])


def test_unequal_spreads_survive_and_fail_the_pooled_t():
    assert not audit.on_data(pooled_t, UNEQUAL, groups=GROUPS, n_reps=60, rng=0).holds
    even = UNEQUAL / np.where(GROUPS == "a", 3, 1)[:, None]
    found = audit.on_data(pooled_t, even, groups=GROUPS, n_reps=60, rng=0)
    assert found.holds
    assert 0.3 < found.power < 0.7  # Four standard errors, against Holm's cut-off of 3.9.


def test_real_effects_are_removed_in_either_orientation():
    groups = np.arange(20) % 2
    X = RNG.standard_normal((20, 80)) + 5 * groups[:, None]
    found = audit.on_data("bh", X, groups=groups, n_reps=60, rng=1)
    assert found.holds
    assert found.power > 0.5
    again = audit.on_data("bh", X.T, groups=groups, n_reps=60, rng=found.seed)
    assert again.to_dict() == found.to_dict()
    assert len(found.to_frame()) == 3


def test_features_with_missing_values_are_left_out():
    gappy = np.column_stack([UNEQUAL, np.r_[np.nan, np.ones(29)]])
    found, whole = (
        audit.on_data("bh", X, groups=GROUPS, n_reps=5, rng=0) for X in (gappy, UNEQUAL)
    )
    assert found.power == whole.power
    assert "100 features with none missing" in found.claim()


@pytest.mark.parametrize("name", ["ihw", "adapt"])
def test_a_covariate_method_gets_each_features_mean(name):
    X = np.random.default_rng(1).poisson(np.geomspace(1, 300, 1000), (10, 1000))
    found, plain = (audit.on_data(m, X, groups=[0, 1] * 5, n_reps=6, rng=0) for m in (name, "bh"))
    assert found.power > plain.power


def test_counts_stay_counts():
    def checked(X, groups):
        assert (X % 1 == 0).all()
        return X[groups == 0].sum(axis=0) > 1.5 * X[groups == 1].sum(axis=0)

    found = audit.on_data(checked, RNG.poisson(200, (6, 40)), groups=[0, 1] * 3, n_reps=40, rng=0)
    assert (found.error, found.power) == (0, pytest.approx(0.5, abs=0.15))


def test_correlated_columns_fail_marginal_selection():
    X = pd.DataFrame(RNG.standard_normal((150, 10)) + 2 * RNG.standard_normal((150, 1)))

    def marginal(X, y):
        return soric.adjust(stats.pearsonr(X, y[:, None], axis=0).pvalue, m=10)

    assert not audit.on_data(marginal, X, n_reps=40, rng=0).holds
    assert audit.on_data("debiased.lasso", X, RNG.exponential(size=150), n_reps=20, rng=0).holds
    assert audit.on_data("selective.lasso", X, n_reps=20, rng=0, penalty=0.1).holds


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("conformal.intervals", (np.zeros(200), RNG.lognormal(size=200))),
        ("sequential.TwoProportions", (RNG.random(2000) < 0.3,)),
        ("llm.compare", (RNG.random((200, 3)) < 0.5,)),
    ],
)
def test_other_designs_hold(name, arguments):
    found = audit.on_data(name, *arguments, n_reps=15, rng=0)
    assert found.holds
    assert not np.isnan(found.null.error)


def test_refusals():
    for call, key in [
        (lambda: audit.on_data("bh", UNEQUAL), "groups"),
        (lambda: audit.on_data("bh", UNEQUAL, groups=np.arange(30) % 3), "groups"),
        (lambda: audit.on_data("dbh", UNEQUAL), "procedure"),
    ]:
        with pytest.raises(soric.InputError) as caught:
            call()
        assert caught.value.key == key


def test_the_command_reads_samples_in_rows_or_in_columns(tmp_path):
    table = pd.DataFrame(UNEQUAL).add_prefix("gene")
    table.assign(arm=GROUPS).to_csv(tmp_path / "rows.csv", index=False)
    table.T.add_prefix("sample").to_csv(tmp_path / "columns.csv")
    shared = ("audit", "holm", "--reps", 20, "--seed", 1, "--json", "--data")
    in_rows = run_soric(*shared, tmp_path / "rows.csv", "--group", "arm").json
    in_columns = run_soric(*shared, tmp_path / "columns.csv", "--labels", ",".join(GROUPS)).json
    expected = audit.on_data("holm", UNEQUAL, groups=GROUPS, n_reps=20, rng=1).power
    assert in_rows["power"] == in_columns["power"] == pytest.approx(expected)
    assert "--group" in run_soric(*shared, tmp_path / "rows.csv").err


def test_few_samples_are_not_dealt_back_into_their_groups():
    groups = np.repeat([0, 1], 4)
    counts = RNG.poisson(np.where((np.arange(300) < 60) & (groups[:, None] == 1), 800, 100))
    found = audit.on_data("genomics.differential_expression", counts, groups=groups, rng=0)
    assert (found.holds, found.n_reps) == (True, 18)
    assert found.power > 0.9  # The real differences are gone, and do not count as noise.


def test_small_groups_keep_their_degrees_of_freedom():
    groups, rng = np.repeat([0, 1], 3), np.random.default_rng(0)
    scene = planting.two_groups(rng.standard_normal((6, 20_000)), groups, None, "groups")
    X = scene.sample(rng).args[0]
    assert np.mean(stats.ttest_ind(X[:3], X[3:]).pvalue < 0.05) == pytest.approx(0.05, abs=0.006)


def test_a_collinear_set_counts_once():
    X = np.random.default_rng(0).standard_normal((150, 5))
    assert audit.on_data("features.select", np.c_[X, 2 * X], n_reps=20, rng=0).error < 0.25


@pytest.mark.parametrize("name", ["dunnett", "tukey"])
def test_arms_keep_their_spreads(name):
    groups = np.repeat(list("abc"), [6, 20, 20])
    y = np.random.default_rng(0).standard_normal(46) * np.where(groups == "a", 5, 1)
    settings = {"groups": groups, "n_reps": 40, "rng": 0, "effect": 8}
    found = audit.on_data(name, y + 9 * (groups == "b"), **settings)
    assert found.holds
    assert found.power > 0.8
    assert not audit.on_data(name, y, equal_var=True, **settings).holds


def test_an_experiment_is_analysed_with_all_its_metrics():
    metrics = np.c_[RNG.lognormal(size=2000), RNG.random(2000) < 0.3]
    found = audit.on_data("experiments.analyze", metrics, effect=0.8, n_reps=5, rng=0)
    assert (found.holds, found.power) == (True, 1)
    with pytest.raises(soric.InputError, match="no difference"):
        audit.on_data("experiments.analyze", metrics, margin=1)


@pytest.mark.parametrize("name", ["tukey", "TTest"])
def test_one_column_may_have_gaps(name):
    y, groups = np.random.default_rng(0).normal(size=60), np.arange(60) % 2
    whole = audit.on_data(name, y[2:], groups=groups[2:], n_reps=5, rng=0)
    y[:2] = np.nan
    assert audit.on_data(name, y, groups=groups, n_reps=5, rng=0).claim() == whole.claim()
    with pytest.raises(ValueError, match="one column of values, not 2"):
        audit.on_data(name, np.c_[y, y], groups=groups)
