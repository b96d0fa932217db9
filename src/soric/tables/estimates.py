"""A table's estimates and standard errors, checked against its own statistics and p-values."""

import contextlib
from typing import NamedTuple

import numpy as np

from soric.core.arrays import Floats
from soric.core.statements import InputError, Note, option
from soric.tables.columns import quoted
from soric.tables.evidence import candidate_columns
from soric.tables.producers import has_role, producer_of
from soric.tables.pvalues import find_pvalues
from soric.tables.table import Table

_AS_NORMAL = 1000  # From so many degrees of freedom on, rounding hides how many there are.


class Estimates(NamedTuple):
    """One estimate for each row. With `ratios`, `values` are the logarithms of the file's."""

    values: Floats
    se: Floats
    df: Floats | float | None
    ratios: bool
    columns: tuple[str, ...]
    description: str
    notes: tuple[Note, ...]


def find_estimates(
    table: Table, estimate: str | None, se: str | None, df: str | None, *, ratios: bool = False
) -> Estimates:
    """Find and read the estimates. Each argument names a column, and `df` may be a number."""
    is_stated = estimate is not None and se is not None
    estimate = table.choose(estimate, "estimate or ratio", option=option("estimate"))
    values, statistic = table.numbers(estimate), _statistic(table)
    table.refuse(estimate, np.isinf(values), "but an estimate must be finite.")
    derived = se is None and table.role("se") is None and producer_of(table.columns).moderated
    if derived and statistic is not None:
        se = str(table.role("statistic"))
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.abs(values / statistic)
        # An estimate of 0 hides its standard error. It is never selected, and still counts.
        errors[(values == 0) | (statistic == 0)] = np.finfo(np.float32).max
        description = f"column {quoted(estimate)}, with standard errors from {quoted(se)}"
    else:
        se = table.choose(se, "se", option=option("se"))
        errors, description = _positive(table, se), f"columns {quoted(estimate)} and {quoted(se)}"
    if estimate == se:
        both = f"{option('estimate')} and {option('se')}"
        raise InputError("se", f"The column {quoted(se)} cannot be both {both}.")
    if np.isnan(values + errors).all():
        raise InputError(
            "se", f"{table.name} has no row with both {quoted(estimate)} and {quoted(se)}."
        )

    notes = []
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(values)
    p = _pvalues(table, values / errors if statistic is None else statistic)
    fits = _agrees(values / errors, statistic, p)
    doubted = fits is False or has_role(estimate, "ratio")
    ratios = ratios or (
        doubted and not (values <= 0).any() and bool(_agrees(logs / errors, statistic, p))
    )
    if ratios:
        table.refuse(estimate, values <= 0, "but a ratio must be positive.")
        note = (
            f"Read {quoted(estimate)} as ratios, and {quoted(se)} as the standard errors of their "
            "logarithms. Intervals are for the ratios, but in JSON for the logarithms."
        )
        notes.append(Note("ratios", note))
    elif has_role(estimate, "ratio"):
        raise InputError(
            "ratios",
            f"Column {quoted(estimate)} holds ratios, whose null value is 1, not 0. "
            f"If {quoted(se)} holds the standard errors of their logarithms, "
            f"give {option('ratios', True)}.",
        )
    elif fits is False and not is_stated:
        raise InputError(
            "estimate",
            f"{table.name}: {quoted(estimate)} over {quoted(se)} contradicts its own tests. "
            f"For odds or hazard ratios, give {option('ratios', True)}. To use the columns as they "
            f"are, name both with {option('estimate')} and {option('se')}.",
        )
    values = logs if ratios else values
    # The table's own statistic is less rounded, but may be a chi-square.
    t = values / errors
    t = statistic if statistic is not None and _agrees(t, statistic, None) else t
    freedom, source = _degrees_of_freedom(table, df, t, p)
    columns = (estimate, se)
    return Estimates(values, errors, freedom, ratios, columns, description + source, tuple(notes))


def _positive(table: Table, column: str) -> Floats:
    values = table.numbers(column)
    table.refuse(column, values <= 0, "but it must be positive.")
    return values


def _statistic(table: Table) -> Floats | None:
    with contextlib.suppress(InputError):
        if (name := table.role("statistic")) is not None:
            return table.numbers(name)
    return None


def _pvalues(table: Table, statistic: Floats) -> Floats | None:
    """The table's p-values; of several columns, the one that best follows the `statistic`."""
    found = []
    for name in candidate_columns(table):
        with contextlib.suppress(InputError):
            found.append(find_pvalues(table, name, all_rows=True).plain().astype(np.float64))
    if len(found) < 2:
        return next(iter(found), None)
    order = np.argsort(np.abs(statistic))
    return max(found, key=lambda p: np.count_nonzero(np.diff(p[order]) < 0))


def _agrees(z: Floats, statistic: Floats | None, p: Floats | None) -> bool | None:
    """Whether most rows' z fit the table's own tests; None if those do not tell."""
    if statistic is not None:
        with np.errstate(invalid="ignore"):
            gaps = np.abs(np.abs(z) - np.abs(statistic)) / (1 + np.abs(statistic))
        if len(gaps := gaps[np.isfinite(gaps)]) and np.median(gaps) < 0.25:
            return True
    # The statistic may be a chi-square. No test with a large p-value has a large z.
    if p is not None and len(weak := np.abs(z[(p > 0.1) & np.isfinite(z)])):
        return bool(np.median(weak) < 2.5)
    return False if statistic is not None and len(gaps) and p is None else None


def _degrees_of_freedom(
    table: Table, df: str | None, t: Floats, p: Floats | None
) -> tuple[Floats | float | None, str]:
    """Those stated, or in a column, or else implied by the table's t and p; and their source."""
    if df is not None and df.replace(".", "", 1).isdecimal():
        return float(df), ""
    if (column := table.role("df", df)) is not None:
        if np.isnan(freedom := _positive(table, column)).all():
            remedy = f"Drop it, or give {option('df')} a number."
            raise InputError("df", f"The column {quoted(column)} is empty. {remedy}")
        return freedom, f", with degrees of freedom from {quoted(column)}"
    if p is None:
        return None, ""
    from scipy.special import stdtridf

    # Only the tails tell a t law from the normal one. Ties at the bottom are bounds, as in <0.001.
    is_least = p == np.fmin.reduce(p)
    rows = np.flatnonzero((np.abs(t) > 1) & (p > 1e-300) & ~(is_least & (is_least.sum() > 1)))
    rows = rows[np.argsort(-np.abs(t[rows]))[:50]]
    implied = stdtridf(p[rows] / 2, -np.abs(t[rows]))
    if not len(implied):
        return None, ""
    low, middle, high = np.quantile(np.fmin(np.abs(implied), _AS_NORMAL), [0.25, 0.5, 0.75])
    if producer_of(table.columns).moderated or (len(implied) > 1 and high < 1.2 * low):
        found, words = middle, "that its p-values imply"
    elif len(implied) >= 10 and high < _AS_NORMAL / 10:  # They differ by row, as in Welch's test.
        found, words = max(np.nanmin(implied), 1), "that its p-values imply at the least"
    else:
        return None, ""
    if not 0.9 < found < _AS_NORMAL:
        return None, ""
    return float(found), f", with the {found:.3g} degrees of freedom {words}"
