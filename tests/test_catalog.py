"""Every catalog entry is complete, and holds its level with power in each of its audits."""

import inspect
from importlib import import_module

import pytest

import soric
from soric import audit
from soric.audit.coverage import ORDINARY
from soric.core.catalog import lookup
from tests.support import CONFIDENCE

ENTRIES = soric.catalog()


def audits(quick):
    for entry in ENTRIES:
        cases = {
            number: case
            for number, case in enumerate(entry.audits)
            if case.covered and (case.n_reps or not quick)
        }
        # The default run has each entry's first short audit with a floor on power, and its first
        # with none. The strict run has the rest.
        firsts = {bool(case.min_power): number for number, case in reversed(cases.items())}
        for number, case in cases.items():
            marks = [pytest.mark.strict] if quick and number not in firsts.values() else []
            yield pytest.param(
                entry, case, id=f"{entry.name}-{number}-{case.scenario}", marks=marks
            )


def check(entry, case, n_reps):
    scenario = audit.scenarios[case.scenario].using(**case.settings)
    found = audit.simulate(
        entry, scenario, n_reps=n_reps, confidence=CONFIDENCE, rng=1, **case.options
    )
    assert found.holds, found
    if case.min_power:
        assert found.power >= case.min_power, found


@pytest.mark.parametrize(("entry", "case"), list(audits(quick=True)))
def test_level_and_power(entry, case):
    check(entry, case, case.n_reps)


@pytest.mark.long
@pytest.mark.parametrize(("entry", "case"), list(audits(quick=False)))
def test_level_and_power_closely(entry, case):
    check(entry, case, max(200, 10 * case.n_reps))


@pytest.mark.strict
@pytest.mark.parametrize(
    ("entry", "case"),
    [pytest.param(e, case, id=e.name) for e in ENTRIES for case in e.audits if case.twin],
)
def test_the_strict_rule_passes_the_procedure_and_fails_its_twin(entry, case):
    scenario = audit.scenarios[case.scenario].using(**case.settings)
    # A high level settles in far fewer repetitions.
    settings = {"alpha": 0.3, "max_reps": 20_000, "rng": 1, **case.options}
    found = audit.verify(entry, scenario, **settings)
    assert found.verdict == "holds", found
    broken = audit.verify(entry, scenario, twin=case.twin, **settings)
    assert broken.verdict == "exceeds", broken


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_entry_has_a_twin(entry):
    twins = [case.twin for case in entry.audits if case.twin and case.covered]
    assert twins
    assert all(twin.reason or twin == audit.Twin() for twin in twins)


@pytest.mark.parametrize(
    "entry",
    [entry for entry in ENTRIES if entry.evidence in ("data", "scores")],
    ids=lambda entry: entry.name,
)
def test_a_call_on_raw_data_meets_ordinary_data(entry):
    met = {feature for case in entry.audits if case.covered for feature in case.ordinary}
    assert met | entry.not_ordinary.keys() == set(ORDINARY)
    assert met


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_entry_is_complete(entry):
    assert entry.references
    assert all(isinstance(each, soric.Assumption) for each in entry.assumptions)
    assert lookup(entry.name) is entry
    assert inspect.getdoc(entry.function)
    assert entry.assumptions
    assert all(sentence.endswith(".") for sentence in (entry.purpose, *entry.assumptions))
    assert any(case.covered for case in entry.audits)
    assert any(case.min_power for case in entry.audits)
    assert all(case.scenario in audit.scenarios for case in entry.audits)


@pytest.mark.parametrize("family", sorted({entry.family for entry in ENTRIES}))
def test_every_public_procedure_is_in_the_catalog(family):
    module = import_module(f"soric.{family}")
    listed = {entry.short_name.partition(".")[0] for entry in soric.catalog(family)}
    for name in set(module.__all__) - listed:
        member = getattr(module, name)
        if inspect.isfunction(member):
            returned = inspect.signature(member).return_annotation
            claims = (soric.Discoveries, soric.Test, soric.Intervals, soric.Sets)
            assert not (inspect.isclass(returned) and issubclass(returned, claims)), name
