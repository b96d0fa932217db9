"""Catalog entries of the FDR procedures for known correlations."""

from soric.core.calls import call
from soric.core.catalog import Audit, Procedure, Twin
from soric.core.statements import Assumption
from soric.fdr import references
from soric.fdr.lfdr_entries import FEW_REPS

JOINTLY_NORMAL = Assumption(
    "jointly_normal",
    "The statistics are jointly normal with variance 1, and the null ones have mean 0.",
)
KNOWN_CORRELATION = Assumption("known_correlation", "Their correlation matrix is known.")
_KNOWN_CORRELATION = (
    JOINTLY_NORMAL,
    KNOWN_CORRELATION,
)

DBH = Procedure(
    name="fdr.dbh",
    title="the dependence-adjusted Benjamini-Hochberg procedure",
    purpose="About BH's power, with a proof, for z or t statistics of known correlation.",
    error_rate="FDR",
    assumptions=_KNOWN_CORRELATION,
    source="Fithian and Lei 2022",
    references=(references.DBH,),
    call=call("z", "corr"),
    claim="discoveries",
    evidence="z",
    dependence="known",
    rank="usual",
    audits=(
        Audit("known_correlation", min_power=0.5, n_reps=100),
        Audit("known_correlation", {"signals": 0}, n_reps=100),
        Audit("known_correlation", {"df": 8}, min_power=0.3, n_reps=FEW_REPS),
        Audit("known_correlation", {"df": 8, "signals": 0}, n_reps=0),
        Audit("known_correlation", {"signals": 0}, {"alternative": "greater"}, n_reps=0),
        Audit("known_correlation", {"rho": 0.9, "signals": 0}, {"alternative": "less"}, n_reps=0),
        Audit("known_correlation", {"m": 4, "signals": 0}, n_reps=0, twin=Twin()),
    ),
)
DBY = Procedure(
    name="fdr.dby",
    title="the dependence-adjusted Benjamini-Yekutieli procedure",
    purpose="All of BY's discoveries and more, with no random step, given the correlations.",
    error_rate="FDR",
    assumptions=_KNOWN_CORRELATION,
    source="Fithian and Lei 2022",
    references=(references.DBH,),
    call=call("z", "corr"),
    claim="discoveries",
    evidence="z",
    dependence="known",
    audits=(
        Audit("known_correlation", min_power=0.4, n_reps=FEW_REPS),
        Audit("known_correlation", {"signals": 0}, n_reps=0),
        Audit("known_correlation", {"m": 2, "signals": 0}, n_reps=0, twin=Twin()),
    ),
)
