"""Catalog entries of the comparisons of groups and contrasts, which `entries` gathers."""

from typing import Any

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin
from soric.core.skew import COVERED
from soric.core.statements import Assumption
from soric.fwer.references import REFERENCES


def _arms(pairs: bool) -> tuple[Audit, ...]:
    def audit(*features: str, n_reps: int = 0, **settings: Any) -> Audit:
        return Audit("trial_arms", {"pairs": pairs, **settings}, n_reps=n_reps, ordinary=features)

    even = {"pairs": pairs, "sizes": (20, 20, 20), "spreads": (1, 1, 1)}
    return (
        Audit("trial_arms", {**even, "shift": 1.2}, min_power=0.75, n_reps=60),
        Audit("trial_arms", even, n_reps=0, twin=Twin()),
        Audit("trial_arms", {**even, "shift": 3}, {"method": "step-down"}, 0.9, n_reps=0),
        Audit("trial_arms", even, {"equal_var": True, "alternative": "greater"}, n_reps=0),
        Audit("trial_arms", {"pairs": pairs}, {"normal": True}, n_reps=0),
        audit("unequal spreads", "unequal sizes", n_reps=100),
        audit("unequal spreads", sizes=(10, 10, 10), spreads=(1, 1, 1.6)),
        audit("small n", sizes=(25, 3, 3), spreads=(1, 2, 2)),
        audit("skew", law="log-normal", sizes=(60, 30, 30), spreads=(1, 2, 2), n_reps=60),
        audit("skew", law="exponential", sizes=(40, 10, 10), spreads=(1, 1, 1)),
        audit("skew", "small n", law="log-normal", sizes=(30, 8, 8), spreads=(1, 2, 2)),
        audit("skew", "small n", law="log-normal", sizes=(10,) * 4, spreads=(1, 1, 1, 3)),
        audit("skew", law="exponential", sizes=(15,) * 5, spreads=(2, 1, 1, 1, 1)),
        audit("skew", law="log-normal", sizes=(25,) * 4, spreads=(3, 1, 1, 1)),
        audit("skew", "small n", law="log-normal", sizes=(10, 10), spreads=(1, 3)),
        audit("skew", "small n", law="log-normal", sizes=(6, 6), spreads=(1, 3)),
        audit("skew", "small n", law="log-normal", sizes=(4, 4, 4), spreads=(3, 1, 1)),
        audit("skew", "unequal spreads", last_law="log-normal", sizes=(10, 10), spreads=(1, 3)),
        audit("skew", "small n", last_law="log-normal", sizes=(18, 18, 6), spreads=(1, 1, 3)),
        audit("skew", "small n", law="log-normal", sizes=(40, *[2] * 6), spreads=(1, *[3] * 6)),
        audit("heavy tails", law="t3"),
        audit("ties", law="rounded"),
        Audit("trial_arms", {"pairs": pairs}, {"equal_var": True}, covered=False),
    )


_ARMS = (
    Assumption(
        "independent_arms",
        f"Observations are independent, and groups may differ in size and spread. {COVERED}",
    ),
)
_NOT_IN_ARMS = {
    "blocks": "One value per unit cannot show dependence; `contrasts` takes a model of it.",
    "nonlinearity": "It compares groups, and fits no trend.",
}
DUNNETT = Procedure(
    name="fwer.dunnett",
    title="Dunnett's test",
    purpose="Compare the mean of each of several groups with a control's.",
    error_rate="FWER",
    kind="asymptotic",
    assumptions=_ARMS,
    source="Dunnett 1955; Hasler and Hothorn 2008",
    references=REFERENCES["dunnett"],
    call=call("y", "groups"),
    claim="discoveries",
    evidence="data",
    dependence="independent",
    audits=_arms(pairs=False),
    not_ordinary=_NOT_IN_ARMS,
)
TUKEY = Procedure(
    name="fwer.tukey",
    title="Tukey's test of all pairs",
    purpose="Compare the means of all pairs of several groups.",
    error_rate="FWER",
    kind="asymptotic",
    assumptions=_ARMS,
    source="Tukey 1953; Hasler and Hothorn 2008",
    references=REFERENCES["tukey"],
    call=call("y", "groups"),
    claim="discoveries",
    evidence="data",
    dependence="independent",
    audits=_arms(pairs=True),
    not_ordinary=_NOT_IN_ARMS,
)
CONTRASTS = Procedure(
    name="fwer.contrasts",
    title="a multiple contrast test",
    purpose="Test several contrasts of a model's estimates, with simultaneous intervals.",
    error_rate="FWER",
    assumptions=(
        Assumption(
            "normal_estimates",
            "The estimates are unbiased and jointly normal with the given covariance, which is "
            "known, or known up to one factor that is estimated on the given degrees of freedom.",
        ),
    ),
    source="Hothorn, Bretz and Westfall 2008",
    references=REFERENCES["contrasts"],
    call=call("estimates", "covariance", "matrix"),
    claim="discoveries",
    evidence="estimates",
    dependence="known",
    audits=(
        Audit("dose_trends", min_power=0.7, n_reps=60),
        Audit("dose_trends", {"slope": 0}, n_reps=0, twin=Twin()),
        Audit(
            "dose_trends", {"slope": 0}, {"method": "step-down", "alternative": "less"}, n_reps=0
        ),
    ),
)
_QUICK = {"n_permutations": 99}


def _ordinary(*features: str, n_reps: int = 40, **settings: Any) -> Audit:
    settings = {"m": 50, "signals": 0, **settings}
    return Audit("unequal_groups", settings, _QUICK, n_reps=n_reps, ordinary=features)


WESTFALL_YOUNG = Procedure(
    name="fwer.westfall_young",
    title="the Westfall-Young step-down permutation procedure",
    purpose="Compare groups on many correlated features, with no model of their distribution.",
    error_rate="FWER",
    assumptions=(
        Assumption(
            "exchangeable_samples",
            "The samples are independent, and the null features have one joint distribution in all "
            "groups: equal spreads and correlations too, not merely equal means.",
        ),
    ),
    source="Westfall and Young 1993",
    references=REFERENCES["westfall_young"],
    call=call("X", "groups"),
    claim="discoveries",
    evidence="data",
    dependence="exchangeable",
    not_ordinary={"nonlinearity": "It compares groups, and fits no trend."},
    audits=(
        Audit("grouped_samples", {}, _QUICK, min_power=0.6, n_reps=150),
        Audit("grouped_samples", {"sizes": (4, 4), "signals": 0}, n_reps=100),
        Audit("grouped_samples", {"sizes": (5, 6, 7)}, _QUICK, min_power=0.5, n_reps=100),
        Audit("grouped_samples", {"sizes": (9, 9), "paired": True}, _QUICK, 0.4, n_reps=100),
        Audit("grouped_samples", {"m": 5}, {"method": "minP", "n_permutations": 399}, 0.6, 100),
        Audit("unequal_groups", {"m": 3, "spreads": (1, 1)}, _QUICK, n_reps=0, twin=Twin()),
        _ordinary("unequal spreads", m=200),
        _ordinary("unequal spreads", "unequal sizes", "small n", sizes=(5, 25), spreads=(3, 1)),
        _ordinary("unequal spreads", m=100, spreads=(4, 1), n_reps=0),
        _ordinary("skew", "small n", law="log-normal", m=3, spreads=(3, 1), n_reps=0),
        _ordinary("skew", law="log-normal", sizes=(30, 60)),
        _ordinary("skew", law="exponential", sizes=(20,), spreads=(1,)),
        _ordinary("skew", "small n", law="log-normal", m=3, n_reps=100),
        _ordinary("skew", "small n", law="log-normal", m=1, spreads=(3, 1), n_reps=0),
        _ordinary("skew", "small n", law="log-normal", m=3, sizes=(10,), spreads=(1,), n_reps=0),
        _ordinary("skew", "small n", law="log-normal", m=1, sizes=(6, 6), spreads=(3, 1), n_reps=0),
        _ordinary("skew", "small n", law="log-normal", m=1, sizes=(10,), spreads=(1,), n_reps=0),
        _ordinary("skew", law="exponential", m=5, sizes=(8, 12), spreads=(4, 1), n_reps=0),
        _ordinary("skew", "ties", law="revenue", sizes=(30, 60), n_reps=10),
        _ordinary("heavy tails", law="t3", sizes=(6, 12, 24), spreads=(3, 2, 1)),
        _ordinary("ties", law="rounded", n_reps=0),
        _ordinary("blocks", rho=0.7, sizes=(5, 25), spreads=(1.5, 1), n_reps=0),
        Audit(
            "grouped_samples",
            {"sizes": (4, 20), "spread": 5.0},
            {**_QUICK, "statistic": "pooled"},
            covered=False,
        ),
    ),
)
