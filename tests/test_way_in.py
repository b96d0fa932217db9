"""Every catalog call treats labels, masks, scalars and shapes alike, and changes no input."""

import copy
import inspect
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import soric
from soric.core.calls import Given
from tests.calls import FORMS, N, own, run, variables

NAMES = np.array([f"row {number}" for number in range(N + 1)], dtype=object)
NEW_ROWS = ("test_", "new_", "X_new")


def with_families(form):
    """The form, and where it takes them the same with `by=` too."""
    yield form
    if "by" in inspect.signature(form.function).parameters and "corr" not in form.example:
        yield replace(form, call=form.call.passing({"by": Given("families")}))


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """Calls that share a seed must agree after any number of draws."""
    monkeypatch.setattr("soric.global_tests.driver._DRAWS", 999)


def seeded(form):
    if "rng" in inspect.signature(form.function).parameters:
        return replace(form, call=form.call.passing({"rng": 0}))
    return form


CALLS = [
    pytest.param(seeded(each), id=each.example)
    for form in FORMS.values()
    for each in with_families(form)
    if "distilgpt2" not in form.example
]


def arrays(form):
    """All the variables, and the names of the arrays that the call uses."""
    known = {"families": np.arange(N) // 30, **variables(form)}
    used = compile(form.example, "call", "eval").co_names
    return known, [name for name in used if isinstance(known.get(name), np.ndarray)]


def paired(form, known, names):
    """The lists of variables whose rows go together."""
    if (stated := own(form, "paired", lambda form: None)(form)) is not None:
        return stated
    rows = [name for name in names if len(known[name]) == N]
    new = [name for name in rows if name.startswith(NEW_ROWS)]
    return [group for group in (new, [name for name in rows if name not in new]) if len(group) > 1]


def labelled(values, labels):
    if values.ndim == 1:
        return pd.Series(values, index=labels)
    return pd.DataFrame(values, index=labels, columns=labels if values.shape == (N, N) else None)


def answer(form, known):
    columns = run(form, dict(known)).columns()
    return {name: values for name, values in columns.items() if values.dtype.kind in "bif"}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=1e-6, atol=1e-9)


def refused_or_same(form, known, expected):
    try:
        found = answer(form, known)
    except soric.InputError:
        return
    assert_same(found, expected)


@pytest.mark.parametrize("form", CALLS)
def test_labels_are_never_ignored(form):
    known, names = arrays(form)
    expected, order = answer(form, known), np.random.default_rng(0).permutation(N)
    for group in paired(form, known, names):
        agreed = known | {name: labelled(known[name], NAMES[:N]) for name in group}
        assert_same(answer(form, agreed), expected)
        for name in group[1:]:
            shuffled = {name: agreed[name].iloc[order]}
            if agreed[name].shape == (N, N):
                shuffled = {name: agreed[name].iloc[order, order]}
            refused_or_same(form, agreed | shuffled, expected)
            if len(group) > 2:  # The others must agree even where the first has no labels.
                refused_or_same(form, agreed | shuffled | {group[0]: known[group[0]]}, expected)
            with pytest.raises(soric.InputError):
                answer(form, agreed | {name: labelled(known[name], np.delete(NAMES, 3))})


@pytest.mark.parametrize("form", CALLS)
def test_a_masked_value_is_missing_and_inputs_are_left_alone(form):
    known, names = arrays(form)
    before = {name: known[name].copy() for name in names}
    found = run(form, dict(known))
    shown = copy.deepcopy(found.to_dict())
    for name in names:
        np.testing.assert_array_equal(known[name], before[name])
    for name in names:  # A result holds no view of an input.
        known[name][...] = 0
    assert found.to_dict() == shown
    assert pickle.loads(pickle.dumps(found.guarantee)) == found.guarantee
    known |= before
    for name in (name for name in names if known[name].dtype.kind == "f"):
        mask = np.arange(known[name].size).reshape(known[name].shape) == 1
        masked = known | {name: np.ma.array(known[name], mask=mask)}
        try:
            expected = answer(form, known | {name: np.where(mask, np.nan, known[name])})
        except ValueError:
            with pytest.raises(ValueError):
                answer(form, masked)
        else:
            assert_same(answer(form, masked), expected)


@pytest.mark.filterwarnings("ignore:A column-vector y")  # scikit-learn's checks require it.
@pytest.mark.parametrize("form", CALLS)
def test_numpy_scalars_and_a_column_response(form):
    known, names = arrays(form)
    plain = dict(form.call.keywords)
    for name, parameter in inspect.signature(form.function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and type(parameter.default) in (int, float):
            plain.setdefault(name, parameter.default)
    numbers = {name: value for name, value in plain.items() if type(value) in (int, float)}
    known |= {f"_{name}": np.array(value)[()] for name, value in numbers.items()}
    scalars = replace(form, call=form.call.passing({name: Given(f"_{name}") for name in numbers}))
    column = {"y": known["y"][:, None]} if "y" in names else {}
    assert_same(answer(scalars, known | column), answer(form, known))


@pytest.mark.parametrize("entry", soric.catalog(), ids=lambda entry: entry.name)
def test_options_are_spelled_out(entry):
    parameters = inspect.signature(entry.function).parameters.values()
    assert not any(each.kind is each.VAR_KEYWORD for each in parameters)


def test_a_scipy_result_gives_its_pvalues():
    a, b = np.random.default_rng(0).standard_normal((2, 8, 5))
    tests = stats.ttest_ind(a, b)
    expected = soric.adjust(tests.pvalue).adjusted
    np.testing.assert_array_equal(soric.adjust(tests).adjusted, expected)
    one_by_one = [stats.ttest_ind(x, y) for x, y in zip(a.T, b.T, strict=True)]
    np.testing.assert_allclose(soric.adjust(one_by_one).adjusted, expected)
    assert soric.global_tests.fisher(tests).pvalue == soric.global_tests.fisher(tests.pvalue).pvalue
    assert soric.online.LORD().test(one_by_one[0]) is False


def test_one_differing_label_is_refused():
    p = pd.Series([1e-9, 1e-9, 0.5, 0.6], index=list("abcd"))
    with pytest.raises(soric.InputError, match="only groups has 'C'"):
        soric.structured.group_bh(p, pd.Series(list("yyxx"), index=list("dCba")))


def test_one_rule_serves_every_subset():
    e = pd.Series([0.1, 5.0, -0.3, 4.0]).sort_values()  # Labels 2, 0, 3, 1.
    bounds = soric.fwer.true_discoveries(pd.Series(stats.norm.sf(e), index=e.index))
    for subset in (e[e > 3].index, e > 3, (e > 3).sort_index(), slice(2, None)):
        assert soric.selective.fcr(e, 1, selected=subset).estimate.tolist() == [4, 5]
        assert bounds.at_least(subset) == 2
    with pytest.raises(soric.InputError, match="positions or labels"):
        soric.selective.fcr(e, 1, selected=[3, 1])
    with pytest.raises(soric.InputError, match="positions or labels"):
        bounds.at_least([3, 1])


def test_columns_in_another_order_are_refused():
    P = pd.DataFrame([[0.01, 0.3], [0.2, 0.8]], columns=["a", "b"])
    with pytest.raises(soric.InputError, match="different orders"):
        soric.structured.replicability(P, effects=P[["b", "a"]])
    for null in (P.iloc[1:, ::-1], [P.iloc[1, ::-1]]):
        with pytest.raises(soric.InputError, match="different orders"):
            soric.evalues.project(P.iloc[1], null)
