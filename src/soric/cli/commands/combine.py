"""Combine p-values into one test of whether any effect is real."""

from typing import Any, Literal

import numpy as np

import soric
from soric.cli.commands import _structure
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, PColumn, PScale, Seed, Sheet
from soric.core.catalog import Procedure, lookup
from soric.core.display import counted, pvalue_text
from soric.core.family import Missing
from soric.tables import read_table
from soric.tables.columns import quoted
from soric.tables.families import as_pairs, read_family, weights_of
from soric.tables.writing import fresh_names

_NEAR_UNDERFLOW = -700


def _entry(method: str) -> Procedure:
    """The global test with this name. Names such as "bonferroni" also occur in other families."""
    offered = [
        entry
        for entry in soric.catalog("global_tests")
        if entry.evidence == "p" and entry.dependence != "known"
    ]
    for prefix in ("global_tests.", ""):
        try:
            if (entry := lookup(prefix + method)) in offered:
                return entry
        except ValueError:
            continue
    names = ", ".join(entry.short_name for entry in offered)
    raise ValueError(f"--method is {method!r}; choose from {names}.")


def command(
    file: InputFile,
    /,
    *,
    method: str = "simes",
    by: str | None = None,
    alpha: Alpha = 0.05,
    column: PColumn = None,
    scale: PScale = None,
    weights: str | None = None,
    m: int | None = None,
    missing: Missing = "omit",
    average: Literal["hommel", "harmonic", "geometric", "median", "arithmetic"] | None = None,
    max_rank: int | None = None,
    dependence: Literal["positive", "independent"] | None = None,
    draws: int | None = None,
    seed: Seed = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Combine p-values into one test of whether any effect is real.

    Args:
        method: simes, bonferroni, tippett, fisher, pearson, stouffer, cauchy, harmonic_mean,
            merge, ks, cramer_von_mises, anderson_darling, higher_criticism, berk_jones or
            average_likelihood_ratio.
        by: A column whose values mark separate families. Each gets its own test and output row.
        weights: A column of weights chosen before the p-values were seen.
        m: The number of tests made, if the table holds only some. With --by, in each family.
        missing: Leave missing p-values out, count them as 1, or refuse them.
        average: For merge, the kind of average.
        max_rank: For the tests that scan the smallest p-values, how many to scan.
        dependence: For cauchy and harmonic_mean; "independent" gives the textbook p-value.
            For tests that need independence it skips the check of the families for correlation.
        draws: Simulate the p-value with this many draws of independent tests.
    """
    entry = _entry(method)
    own = {"weights": weights, "method": average, "max_rank": max_rank, "dependence": dependence}
    flags = ("--weights", "--average", "--max-rank", "--dependence")
    for name, flag in zip(own, flags, strict=True):
        if own[name] is not None and not _structure.takes(entry, name):
            raise ValueError(f"--method {entry.short_name} does not take {flag}.")
    table = read_table(file, sheet=sheet)
    table = as_pairs(table) if column is None else table
    by = None if by is None else table.column(by)
    pvalues, labels = read_family(table, column, scale, by, missing)
    given: dict[str, Any] = {**own, "by": labels}
    options = {name: value for name, value in given.items() if value is not None}
    if weights is not None:
        absent = np.isnan(pvalues.values)
        options["weights"] = np.where(absent, 0.0, weights_of(table, pvalues, weights))
    result = entry.function(
        pvalues.values, alpha=alpha, scale=pvalues.scale, m=m, missing=missing, n_draws=draws,
        rng=seed, **options,
    )  # fmt: skip

    facts = {"Input": f"{table.name}, {pvalues.description}"}
    logs = np.ravel(result.log_pvalue)
    columns: dict[str, Any] = {
        "m": np.ravel(result.m),
        "statistic": np.ravel(result.statistic),
        "p": np.exp(logs),
        "rejected": np.ravel(result.rejected),
    }
    notes: list[str] = [*pvalues.notes]
    if by is not None:
        columns = {fresh_names(columns, [by])[0]: result.labels.astype(str), **columns}
        facts["Families"] = f"{counted(len(logs), 'value')} of {quoted(by)}"
        notes.append("To correct across the families, pass the output of -o to `soric adjust`.")
    best = result.leading_rows(out.n_rows + 1)
    top = {name: values[best] for name, values in columns.items()}
    if (tiny := logs < _NEAR_UNDERFLOW).any():  # As text, which soric's readers take, 1e-400 lasts.
        top["p"] = [pvalue_text(each) for each in logs[best]]
        columns["p"] = [None if np.isnan(each) else str(each) for each in columns["p"]]
        for row in np.flatnonzero(tiny):
            columns["p"][row] = pvalue_text(logs[row])
    extra = {"column": pvalues.column, "scale": pvalues.file_scale, "by": by}
    emit(
        result,
        out,
        facts=facts,
        notes=notes,
        columns=columns,
        top=top,
        extra=extra,
        as_typed=list(columns)[: bool(by)],
    )
