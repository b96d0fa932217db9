import itertools
from typing import get_args

import pytest

import soric
from soric.core.catalog import Dependence, Evidence, SideInformation
from soric.core.chooser import Wanted
from tests.cli.runner import refusal, run_soric


def names(*args, **options):
    return [each.name for each in soric.recommend(*args, **options)]


@pytest.mark.parametrize(
    ("situation", "first"),
    [
        ({}, "fdr.by"),
        ({"dependence": "positive"}, "fdr.bh"),
        ({"dependence": "independent"}, "fdr.bh"),
        ({"dependence": "independent", "side_information": "weights"}, "fdr.bh"),
        ({"dependence": "independent", "evidence": "z"}, "fdr.bh"),
        ({"claim": "fwer"}, "fwer.holm"),
        ({"claim": "fwer", "dependence": "positive"}, "fwer.hommel"),
        ({"claim": "fwer", "evidence": "e"}, "fwer.holm"),
        ({"claim": "fwer", "evidence": "data"}, "fwer.westfall_young"),
        ({"claim": "test", "evidence": "data"}, "global_tests.two_sample_maximum"),
        ({"evidence": "data", "over_time": True}, "experiments.analyze"),
        ({"evidence": "e"}, "evalues.ebh"),
        ({"evidence": "z", "dependence": "known"}, "fdr.dbh"),
        ({"dependence": "independent", "side_information": "covariate"}, "fdr.ihw"),
        ({"evidence": "e", "over_time": True}, "online.ELOND"),
        ({"claim": "prediction"}, "conformal.SplitRegressor"),
        ({"claim": "features"}, "features.select"),
        ({"claim": "intervals", "dependence": "independent"}, "selective.fcr"),
    ],
)
def test_first_choice(situation, first):
    assert names(**situation)[0] == first


def test_nothing_invalid_is_offered():
    assert not {"fdr.bh", "fdr.storey", "fdr.ihw"} & set(names(side_information=["covariate"]))
    assert "fdr.storey" not in names(dependence="positive")
    assert "global_tests.fisher" not in names("test")
    assert "fdr.ihw" not in names(dependence="independent")
    assert all(
        name.startswith("online.") for name in names(dependence="independent", over_time=True)
    )
    assert names("features", over_time=True) == []
    assert "fwer.k_fwer" not in names("fwer")
    assert "fdr.qvalue" not in names(evidence="e", dependence="independent")
    assert not any(
        "corr" in r.line for r in soric.recommend("test", evidence="e", dependence="known")
    )


def test_every_procedure_can_be_reached():
    situations = itertools.product(
        get_args(Wanted), get_args(Evidence), get_args(Dependence), (False, True)
    )
    everything = get_args(SideInformation)
    reached = {
        name
        for claim, evidence, dependence, over_time in situations
        for name in names(
            claim,
            evidence=evidence,
            dependence=dependence,
            over_time=over_time,
            side_information=everything,
        )
    }
    assert reached == {entry.name for entry in soric.catalog()}


def test_command():
    assert "soric adjust FILE --method holm" in run_soric("choose", "fwer").out
    listed = run_soric("choose", "--evidence", "z", "--dependence", "positive", "--json").json
    assert "First turn your z-scores into p-values." in listed[-1]["reason"]
    assert "power" in refusal("choose", "power")
    with pytest.raises(ValueError, match="side_information is 'luck'"):
        soric.recommend(side_information=["luck"])


def test_a_reason_for_raw_data_gives_every_assumption():
    found = soric.recommend("features", dependence="positive")
    (select,) = (each for each in found if each.name == "features.select")
    assert all(each in select.reason for each in select.procedure.assumptions)
