import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.linalg import null_space
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge, lars_path
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from soric import InputError, audit
from soric.core.design import standardise
from soric.knockoffs import FixedX, Gaussian, crt, diagnose, multilayer, select, threshold
from soric.knockoffs.statistics import STATISTICS
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE


def data(n=150, p=30, signals=14, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, X[:, :signals].sum(axis=1) + rng.standard_normal(n)


def named(X):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


@pytest.mark.parametrize(
    ("n", "binary", "options", "sampler", "statistic", "kind"),
    [
        (150, False, {}, "FixedX", "reweighted", "finite-sample"),
        (62, False, {}, "Gaussian", "reweighted", "model-based"),
        (150, True, {}, "Gaussian", "logistic", "model-based"),
        (150, False, {"statistic": "lasso_cv"}, "Gaussian", "lasso_cv", "model-based"),
        (150, False, {"covariance": np.eye(30)}, "Gaussian", "reweighted", "finite-sample"),
        (55, False, {"sampler": FixedX()}, "FixedX", "reweighted", "asymptotic"),
        (55, False, {"sampler": FixedX(sigma=1)}, "FixedX", "reweighted", "finite-sample"),
    ],
)
def test_the_guarantee_describes_the_call(n, binary, options, sampler, statistic, kind):
    X, y = data(n)
    found = select(X, np.where(y > 0, "yes", "no") if binary else y, rng=0, **options)
    assert (found.options["sampler"], found.options["statistic"]) == (sampler, statistic)
    assert found.guarantee.kind == kind
    assert (
        "linear model" if sampler == "FixedX" else "independent"
    ) in found.guarantee.assumptions[0]
    assert ("shrinkage" in found.describe()) == (kind == "model-based")
    assert found.W[:14].mean() > found.W[14:].mean()


def test_repeatable_labelled_and_free_of_units():
    X, y = data()
    before, first = X.copy(), select(named(X), y)
    again = select(pl.DataFrame(X * 10.0 ** np.arange(-15, 15)), 1e6 * y + 1e7, rng=first.seed)
    np.testing.assert_allclose(again.W, first.W, atol=1e-4)
    assert (before == X).all() and set(first.selected) >= set(range(14))
    assert (first.rejected == (first.adjusted <= 0.1)).all()
    assert first.to_frame().loc["x0", "rejected"] and "features selected" in repr(first)
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["labels"][0] == "x0"


@pytest.mark.parametrize("name", [name for name, each in STATISTICS.items() if each.sufficient])
def test_sufficient_statistics_ignore_rotation_and_flip_with_a_swap(name):
    X, y = data(40, 8, 3)
    knockoffs, inside = FixedX().sample(X, rng=0), null_space(np.ones((1, 40)))
    turn = inside @ ortho_group.rvs(39, random_state=0) @ inside.T

    def W(*arrays):
        return STATISTICS[name](*arrays, np.arange(8), True, np.random.default_rng(0))

    original, swap = W(X, knockoffs, y), np.arange(8) % 2 == 0
    np.testing.assert_allclose(W(turn @ X, turn @ knockoffs, turn @ y), original, atol=1e-6)
    swapped = W(np.where(swap, knockoffs, X), np.where(swap, X, knockoffs), y)
    np.testing.assert_allclose(swapped, np.where(swap, -original, original), atol=1e-4)


def test_entry_penalties_follow_the_exact_path():
    X, y = map(standardise, data(60, 12, 4))
    knots, _, coefs = lars_path(X, y, method="lasso")
    exact = knots[(coefs != 0).argmax(axis=1) - 1]
    np.testing.assert_allclose(STATISTICS["entry"].importance(X, y, True, None), exact, rtol=0.02)


def test_wide_data_needs_no_gram_matrix_and_gives_the_same_fit():
    from soric.core.gcv_lasso import tuned, tuned_from_gram

    X, y = map(standardise, data(40, 200, 3))
    wanted = tuned_from_gram(X.T @ X / 40, y @ X / 40, 40).coef
    assert wanted[:3].all()
    np.testing.assert_allclose(tuned(X, y).coef, wanted, atol=1e-3)


def test_column_order_cannot_bias_signs():
    def first_always_wins(X, knockoffs, y):
        return np.ones(X.shape[1])

    X, y = data(20, 400, 0)
    found = select(X, y, sampler=X.copy(), statistic="lasso", rng=0)
    assert not found.n_rejected
    signs = select(X, y, sampler=X[::-1], statistic=first_always_wins, rng=0).W
    assert abs(signs.mean()) < 0.17  # 3.3 standard errors.


@pytest.mark.parametrize("model", [Ridge(), DecisionTreeRegressor(), KNeighborsRegressor()])
def test_any_estimator(model):
    X, y = data(120, 4, 2)
    first, second = (select(X, y, statistic=model, rng=0).W for _ in range(2))
    assert (first == second).all() and first[:2].min() > np.abs(first[2:]).max()


def test_poisson_statistic():
    X, y = data(200, 6, 2)
    W = select(X, np.random.default_rng(0).poisson(np.exp(y / 2)), statistic="poisson", rng=0).W
    assert W[:2].min() > np.abs(W[2:]).max()


def test_own_knockoffs():
    X, y = data()
    drawn = select(X, y, sampler=lambda X, rng: rng.standard_normal(X.shape), rng=0)
    assert drawn.guarantee.kind == "model-based" and drawn.rejected[:14].all()
    matrix = FixedX().sample(X, rng=0)
    assert "linear model" in select(X, y, sampler=matrix).guarantee.assumptions[0]
    with pytest.raises(ValueError, match="sufficient"):
        select(X, y, sampler=matrix, statistic="lasso_cv")


def test_groups_find_what_near_copies_hide():
    X, y = data(300, 15, 12)
    X = np.repeat(X, 2, axis=1) + 0.01 * np.random.default_rng(1).standard_normal((300, 30))
    found = select(X, y, groups=np.repeat(list("abcdefghijklmno"), 2), rng=0)
    assert found.m == 15 and found.labels[0] == "a" and set(found.selected) >= set(range(24))
    assert not select(X, y, rng=0).n_rejected


def test_derandomised_selection_equals_its_definition():
    X, y = data(200, 60, 25)
    found = select(X, y, n_draws=6, rng=0)
    cuts = np.array([[threshold(W, alpha=0.05)] for W in found.draws])
    passed = found.draws >= cuts
    e = np.mean(60 * passed / (1 + np.sum(found.draws <= -cuts, axis=1, keepdims=True)), axis=0)
    count = max(k for k in range(1, 61) if np.sort(e)[-k] >= 60 / (0.1 * k))
    np.testing.assert_allclose([found.evalues, found.frequency], [e, passed.mean(axis=0)])
    assert (found.rejected == (e >= 60 / (0.1 * count))).all() and found.rejected[:25].all()
    assert found.plot("frequencies").axes and found.plot().axes


@pytest.mark.parametrize(
    ("procedure", "options"),
    [
        (select, {}),
        (select, {"n_draws": 3}),
        (select, {"n_draws": 3, "draw_alpha": 0.2}),
        (multilayer, {"layers": [None, np.arange(30) // 2]}),
        (crt, {"correction": "bky"}),
    ],
)
def test_another_level_equals_a_new_run(procedure, options):
    found = pickle.loads(pickle.dumps(procedure(*data(), rng=0, **options)))
    count = procedure(*data(), alpha=0.4, rng=0, **options).n_rejected
    assert count > found.n_rejected and found.at_level(0.4) == f"{count} discoveries"


def test_a_padded_knockoff_matrix_is_not_handed_out():
    with pytest.raises(ValueError, match="needs 61"):
        FixedX().sample(data(50)[0])


def test_workers_do_not_change_the_result():
    import joblib

    X, y = data()
    with joblib.parallel_config(backend="threading"):
        shared = select(X, y, n_draws=3, rng=0, n_jobs=2)
    assert (shared.draws == select(X, y, n_draws=3, rng=0).draws).all()


def test_empty_selections_are_explained():
    narrow = select(*data(50, 6, 3), n_copies=1, rng=0)
    assert "at least 10 features, and X has only 6" in narrow.notes[-1]
    assert "nothing or at least 5" in select(*data(100, 20, 2), rng=0).notes[-1]
    drawn = select(*data(100, 15), n_copies=1, n_draws=3, rng=0)
    assert "at least 20, and 0 of 3" in drawn.notes[-1]


def test_offset_zero_changes_the_error_rate():
    found = select(*data(100, 20, 2), offset=0, rng=0)
    assert found.guarantee.error_rate == "modified FDR" and found.rejected[:2].all()


@pytest.mark.parametrize("sampler", [FixedX(), Gaussian()])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda X: 0.1, "constant in column 'x4'"),
        (lambda X: 3 - 2 * X.x1, "duplicates.*columns 'x1' and 'x4'"),
        (lambda X: X.x0 - X.x2, "collinear.*columns 'x0', 'x2' and 'x4'"),
        (lambda X: X.x4.where(X.index != 7), r"missing.*column 'x4' \(1 row, first at position 7"),
        (lambda X: "red", "numbers in column 'x4'"),
    ],
)
def test_bad_columns_are_named(sampler, column, message):
    X, y = data(40, 6, 2)
    with pytest.raises(ValueError, match=message):
        select(named(X).assign(x4=column), y, sampler=sampler)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(150)}, "y is constant"),
        ({"y": list("abc") * 50}, "two classes"),
        ({"y": np.arange(10)}, "10 entries"),
        ({"covariance": 100 * np.eye(30)}, "does not fit X"),
        ({"covariance": np.eye(3)}, "3 rows"),
        ({"covariance": np.eye(30), "sampler": FixedX()}, "not both"),
        ({"sampler": FixedX(), "statistic": Ridge()}, "sufficient"),
        ({"sampler": "gaussian"}, "such as FixedX"),
        ({"sampler": np.ones((150, 30)), "n_draws": 2}, "one draw"),
        ({"statistic": "logistic"}, "more than two"),
        ({"groups": [0, 1]}, "2 labels"),
    ],
)
def test_bad_options(change, message):
    X, y = data()
    with pytest.raises(ValueError, match=message):
        select(X, **{"y": y, **change})


def test_simulation_catches_shuffled_rows():
    options = {"n_reps": 20, "rng": 0, "confidence": CONFIDENCE, "statistic": "marginal"}
    assert not audit.simulate(select, "shuffled_knockoffs", **options).holds


def test_the_default_keeps_its_power_where_sdp_has_none():
    rng, C = np.random.default_rng(0), 0.6 + 0.4 * np.eye(100)
    X = rng.multivariate_normal(np.zeros(100), C, 400)
    y = X[:, :30] @ rng.choice([-0.5, 0.5], 30) + rng.standard_normal(400)
    assert select(X, y, covariance=C, rng=0).rejected[:30].all()
    assert select(X, y, sampler=Gaussian(C, method="sdp"), rng=0).rejected[:30].mean() < 0.3


@pytest.mark.long
@pytest.mark.parametrize("sampler", [FixedX(), None])
@pytest.mark.parametrize("n", [70, 90])
def test_level_with_few_rows(sampler, n):
    scene = audit.scenarios["gaussian_features"].using(n=n, known=False, effect=1.5)
    options = {"n_reps": 1000, "rng": 0, "confidence": CONFIDENCE, "sampler": sampler}
    found = audit.simulate(select, scene, **options)
    assert found.holds and found.power > 0.2


def correlated(n=400):
    X = np.random.default_rng(0).standard_normal((n, 12))
    return X + np.roll(X, 1, axis=1)


@pytest.mark.parametrize("fake", ["permutation", "permuted"])
def test_diagnose_flags_shuffled_rows(fake):
    X = correlated()
    found = diagnose(X, getattr(np.random.default_rng(1), fake)(X, axis=0))
    assert not found.passed and found.flagged.all()
    assert max(found.swap_pvalue, found.classifier_pvalue) < 1e-6 and found.accuracy > 0.8
    assert "not exchangeable" in repr(found) and found.plot().axes
    assert len(found.to_dict()["discrepancy"]) == 12


def test_diagnose_tells_group_and_second_order_knockoffs_from_exact_ones():
    X, groups = correlated(1000)[:, :9], np.arange(9) // 3
    grouped = Gaussian().sample(X, groups=groups, rng=0)
    assert diagnose(X, grouped, groups=groups).passed and not diagnose(X, grouped).passed
    assert diagnose(X, FixedX().sample(X, rng=0)).passed and diagnose(X, X).pvalue == 1
    assert diagnose(X.round(2), Gaussian().sample(X.round(2), rng=0)).passed
    binary = 1.0 * (X > 0)
    fake = Gaussian().sample(binary, rng=0)
    assert not diagnose(binary, fake).passed


def test_diagnose_takes_a_classifier():
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    X, model = correlated()[:, :6], QuadraticDiscriminantAnalysis()
    assert diagnose(X, X[::-1], classifier=model).classifier_pvalue < 1e-6
    assert diagnose(X, Gaussian().sample(X, rng=0), classifier=model).classifier_pvalue > 0.01


@pytest.fixture
def table(tmp_path):
    X, y = data()
    named(X).assign(site="north", y=y, sick=np.where(y > 0, "yes", "no")).to_csv(tmp_path / "d.csv")
    return tmp_path / "d.csv"


def test_command_equals_the_library(table, tmp_path):
    found = run_soric(
        "select", table, "--response", "Y", "--method", "knockoffs", "--seed", "3", "--json"
    ).json
    np.testing.assert_allclose(found["W"], select(*data(), rng=3).W, atol=1e-6)
    assert {f"x{j}" for j in range(14)} <= set(found["selected"])
    assert "'site'" in found["notes"][0]
    run_soric(
        "select",
        table,
        "--response",
        "sick",
        "--exclude",
        "y",
        "--copies",
        "2",
        "-o",
        tmp_path / "o.csv",
    )
    assert pl.read_csv(tmp_path / "o.csv").columns == ["feature", "W", "adjusted", "rejected"]
    few = run_soric("select", table, "--response", "y", "--features", "x0,x1", "--method", "crt")
    assert "2 discoveries" in few.out


def test_command_names_what_is_wrong(table, tmp_path):
    assert "weight" in refusal("select", table, "--response", "weight")
    (tmp_path / "gap.csv").write_text("a,b,y\n1,2,3\n4,,6\n2,8,1\n7,1,1\n")
    assert "line 3" in refusal("select", tmp_path / "gap.csv", "--response", "y", "--method", "crt")


def test_labels_of_columns_and_rows_are_never_ignored():
    X, y = data(60, 4, 2)
    X, names = named(X), ["x3", "x2", "x1", "x0"]
    backwards = pd.Series([0, 0, 1, 1], index=names)
    for options in (
        {"groups": backwards},
        {"covariance": pd.DataFrame(np.eye(4), names, names)},
        {"covariance": pd.DataFrame(np.eye(4), list("abcd"), list("abcd"))},
        {"sampler": Gaussian(blocks=backwards)},
        {"sampler": Gaussian(mean=backwards)},
        {"sampler": X[names]},
        {"sampler": X[::-1]},
    ):
        with pytest.raises(InputError, match="labels"):
            select(X, y, **options)
    with pytest.raises(InputError, match="labels"):
        multilayer(X, y, [None, backwards])
    with pytest.raises(InputError, match="labels"):
        diagnose(X, X, groups=backwards)
    with pytest.raises(InputError, match="labels"):
        crt(X.drop(3), pd.Series(y).drop(50))
    assert select(X, y, groups=backwards[::-1]).m == 2
