import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import soric
from soric import InputError
from soric.features import Selector, select


def table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.standard_normal(n) for name in "abc"})
    X = X.assign(site=rng.choice(["north", "south", "east"], n), kind=rng.choice(list("uvw"), n))
    return X, (X.a + (X.site == "east") + rng.standard_normal(n)).to_numpy()


def names(found):
    return list(found.labels[found.rejected])


def test_every_kind_of_frame_gives_the_same_answer():
    X, y = table()
    X.loc[::9, "b"], X.loc[::11, "site"] = np.nan, None
    found = select(X, y, alpha=0.01)
    assert names(found) == ["a", "site"] and found.m == 5
    assert (found.rejected == (found.adjusted <= 0.01)).all()
    polars = pl.from_pandas(X)
    forms = (polars, polars.cast({"site": pl.Categorical}), pa.table(X), X.convert_dtypes())
    for form in (*forms, X.astype({"kind": "category"}), X.to_numpy(), X.to_numpy().tolist()):
        np.testing.assert_allclose(select(form, y).p, found.p, rtol=1e-6)
    assert json.dumps(pickle.loads(pickle.dumps(found)).to_dict(), allow_nan=False)
    assert found.plot().axes and "2 of 5 features" in repr(found)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(-100, 100), st.permutations(range(5)))
def test_units_and_order_do_not_matter(seed, power, order):
    X, y = table(80, seed)
    other = X.assign(a=X.a * 10.0**power, site=X.site.str[::-1]).iloc[::-1, order]
    moved = select(other, y[::-1] * 10.0**-power)
    np.testing.assert_allclose(moved.p, select(X, y).p[order], rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("n_noise", [0, 100])
def test_collinear_columns_are_one_hypothesis(n_noise):
    X, y = table(120)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, n_noise))).add_prefix("n")
    X = X.assign(a2=3 - X.a, grown=np.exp(X.a), total=X.b + X.c, east=X.site == "east", one=1.0)
    found = select(X.join(noise), y + X.east, alpha=0.01)
    assert found.options["fit"] == ("lasso" if n_noise else "least squares")
    assert found.group[:10].tolist() == [0, 1, 1, 3, 4, 0, 0, 1, 3, 9]
    assert names(found) == ["a", "site", "a2", "grown", "east"] and found.m == 4 + n_noise
    notes = {note.key: note for note in found.notes}
    assert "'b', 'c' and 'total'" in notes["collinear"] and "'one'" in notes["untested"]
    assert found.to_frame().loc["total", "group"] == "b" and "(5 columns)" in found.claim()


def test_a_rounded_conversion_joins_its_source():
    X, y = table()
    assert names(select(X.assign(d=(X.a * 17).round(1)), y, alpha=0.01)) == ["a", "site", "d"]


@pytest.mark.parametrize("n_noise", [0, 150])
def test_a_kept_covariate_is_adjusted_for_and_not_tested(n_noise):
    X, y = table(150, seed=2)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(150, n_noise))).add_prefix("n")
    X = X.assign(b=X.a + X.b / 2, copy=X.a).join(noise)
    assert "b" in names(select(X.drop(columns=["a", "copy"]), y))
    found = select(X, y, keep=["a"], alpha=0.01)
    assert "b" not in names(found) and np.isnan(found.p[[0, 5]]).all() and found.kept[0]


def test_ids_dates_rare_levels_and_missing_responses():
    X, y = table()
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300), "D")
    X = X.assign(who=[f"p{i}" for i in range(300)], day=day, town=np.arange(300) % 100)
    y = np.where(np.arange(300) < 4, np.nan, y + np.arange(300) / 100)
    found = select(X, y, categorical=["town"], alpha=0.01)
    assert names(found) == ["a", "site", "day"] and np.isnan(found.p[5])
    assert {"identifiers", "no_response"} <= {note.key for note in found.notes}
    for dates in (day.date, day.tz_localize("UTC")):
        again = select(X.assign(day=dates), y, categorical=["town"])
        np.testing.assert_allclose(again.p, found.p, rtol=1e-4)


def test_a_u_shape_and_informative_gaps_are_found():
    X, y = table()
    gap = np.arange(300) % 4 == 0
    found = select(X.assign(c=X.c.mask(gap)), y + X.b.abs() * 2 + 1.5 * gap, alpha=0.01)
    assert names(found) == ["a", "b", "c", "site"]


@pytest.mark.parametrize(
    ("respond", "family"),
    [
        (lambda y: y > 0, "binomial"),
        (lambda y: np.where(y > 0, "yes", "no"), "binomial"),
        (lambda y: pd.cut(y, [-9, 0, 1, 9], labels=list("zxy")), "multinomial"),
        (lambda y: np.array([1, 0, 2])[np.digitize(y, [0, 1])], "multinomial"),
        (lambda y: np.random.default_rng(0).poisson(np.exp(y / 2)), "poisson"),
        (lambda y: np.round(1000 + 100 * y), "gaussian"),
    ],
)
def test_the_response_decides_the_family(respond, family):
    X, y = table(600)
    found = select(X, respond(y), alpha=0.01)
    assert found.options["family"] == family and names(found) == ["a", "site"]


def test_no_noise_and_separated_classes():
    X, _ = table()
    assert names(select(X, 2 * X.a - X.c)) == ["a", "c"]
    assert names(select(X, X.a > 0, alpha=0.01)) == ["a"]


def test_the_correction_decides_the_guarantee():
    found = select(*table(), correction="holm")
    assert str(found.guarantee) == "FWER <= 0.1 (asymptotic)"
    assert found.guarantee.assumptions[0].key == "null"
    np.testing.assert_array_equal(found.adjusted, soric.adjust(found.p, "holm").adjusted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"X": X.assign(a=np.inf)}, r"X\['a'\]\[0\] is inf"),
        (lambda X, y: {"X": X.assign(a=X.a.astype(str).mask(X.index == 7, "?"))}, "such as '\\?'"),
        (lambda X, y: {"X": X.a}, "shape"),
        (lambda X, y: {"X": X[[]]}, "no column"),
        (lambda X, y: {"X": X[["a"]] * 0}, "constant"),
        (lambda X, y: {"y": y[1:]}, "299 entries"),
        (lambda X, y: {"y": y * 0}, "constant"),
        (lambda X, y: {"y": y * np.nan}, "0 samples"),
        (lambda X, y: {"y": [f"p{i}" for i in range(300)]}, "300 classes"),
        (lambda X, y: {"y": pd.Series(y)[::-1]}, "different orders"),
        (lambda X, y: {"family": "poisson"}, "negative"),
        (lambda X, y: {"family": "binomial"}, "takes two"),
        (lambda X, y: {"keep": ["age"]}, "no label"),
    ],
)
def test_bad_input(change, message):
    X, y = table()
    with pytest.raises(InputError, match=message):
        select(**{"X": X, "y": y, **change(X, y)})


@pytest.mark.filterwarnings("ignore")
def test_the_selector_is_a_scikit_learn_estimator():
    check_estimator(Selector())


def test_the_selector_passes_frames_through_a_pipeline():
    X, y = table()
    encode = (OneHotEncoder(), make_column_selector(dtype_exclude="number"))
    steps = (
        Selector(alpha=0.01, keep=["c"]),
        make_column_transformer(encode, remainder="passthrough"),
    )
    model = make_pipeline(*steps, LinearRegression()).fit(X, y)
    assert (
        model[0].get_feature_names_out().tolist() == ["a", "c", "site"] and model.score(X, y) > 0.4
    )
    assert Selector(alpha=0.01).fit_transform(pl.from_pandas(X), y).columns == ["a", "site"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])


def clinics(n_clinics, size, seed):
    """Clinics differ in y and in column 0, which is null given the clinic."""
    rng, clinic = np.random.default_rng(seed), np.arange(n_clinics).repeat(size)
    level = rng.standard_normal(n_clinics)[clinic]
    shadow, noise = rng.standard_normal((2, len(clinic)))
    return np.c_[level + shadow, clinic], 2 * level + noise


@pytest.mark.parametrize("size", [2, 4])
def test_every_one_of_many_small_levels_is_adjusted_for(size):
    X, y = clinics(100, size, 0)
    assert select(X, y, categorical=[1], alpha=0.01).rejected.tolist() == [False, True]
    assert select(X, y, categorical=[1], keep=[1]).p[0] > 0.01


def test_levels_that_cannot_be_adjusted_for_are_declined_only_if_they_matter():
    X, y = clinics(100, 4, 0)
    X = np.c_[X, np.random.default_rng(1).integers(100, size=(400, 3))]
    with pytest.raises(soric.Declined, match="too many levels"):
        select(X, y, categorical=[1, 2, 3, 4])
    found = select(X, np.random.default_rng(2).normal(size=400), categorical=[1, 2, 3, 4])
    assert "pooled" in {note.key for note in found.notes}


def test_separated_classes_give_valid_pvalues():
    tables = np.random.default_rng(0).standard_normal((6, 3000, 15))
    p = np.array([select(X, X[:, 0] + X[:, 1] > 0).p for X in tables])
    assert p[:, :2].max() < 1e-6 and np.mean(p[:, 2:] < 0.05) <= 0.05


@pytest.mark.strict
def test_few_rows_with_cauchy_noise_hold_the_level_or_are_declined():
    rng, errors, declined = np.random.default_rng(3), 0, []
    for _ in range(300):
        X, y = rng.lognormal(size=(15, 5)), rng.standard_cauchy(15)
        try:
            errors += select(X, y).rejected.any()
        except soric.Declined as error:
            declined.append((error.key, X, y))
    assert errors <= 30
    key, X, y = declined[0]
    assert key == "outlier"
    assert select(X, y.argsort().argsort(), family="gaussian").m == 5
