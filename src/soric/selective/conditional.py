"""From the region that keeps a selection to intervals and p-values, and `polyhedral`."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from soric.core import display, truncated
from soric.core.arrays import Array, Data, Floats, Ints, Labels
from soric.core.checks import check_alpha, check_length, refuse
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned, column_labels, row_labels, same_labels, square_labels
from soric.core.results import Intervals, result_type
from soric.core.statements import InputError, Note
from soric.core.uneven_noise import uneven_notes
from soric.core.units import column_units
from soric.selective import entries, inputs, line

_UNSTABLE = 10  # Times the unadjusted length.
_INDEPENDENT = inputs.Serial()


@result_type
class ConditionalIntervals(Intervals):
    """Intervals and two-sided p-values for zero that hold given what was selected.

    Attributes:
        log_pvalue: The natural logarithms of the p-values, which do not underflow.
        regions: For each estimate, the (lower, upper) rows of values that keep the selection.
            With carving they bound the selecting part's estimate.
        sigma: The noise level used, where there is one.
        signs: Each selected variable's sign when it was selected.
        penalty: The lasso penalty that selected.
        held_out: After a split, the rows that the intervals use.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> soric.selective.forward_stepwise(X, y, n_steps=2).signs
        array([1, 1])
    """

    log_pvalue: Floats
    regions: tuple[Floats, ...]
    sigma: float | None = None
    signs: Ints | None = None
    penalty: float | None = None
    held_out: Ints | None = None

    plots: ClassVar[tuple[str, ...]] = ("selective.widening", "basic.forest")

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "sigma": self.sigma, "penalty": self.penalty}

    def columns(self) -> dict[str, Array]:
        return {**super().columns(), "log_pvalue": self.log_pvalue}

    def at_level(self, alpha: float) -> str | None:
        count = np.count_nonzero(self.log_pvalue <= math.log(alpha))
        return f"{count:,} of {len(self.log_pvalue):,} differ from zero"


def condition_on(
    estimate: Floats,
    se: Floats,
    moves: Sequence[Floats] | None,
    alpha: float,
    *,
    df: float = math.inf,
    share: float = 1.0,
    wider: Floats | None = None,
    serial: inputs.Serial = _INDEPENDENT,
    notes: Sequence[Note] = (),
) -> dict[str, Any]:
    """The fields of a `ConditionalIntervals`.

    `moves` holds, for each estimate, the region of changes to it that keep the selection; None
    if selection used other data. `share` below 1 is that of `truncated.carved_pivot`. `wider`
    holds factors on `se` for uneven noise, and `serial` those for a series. An interval spans those
    with and without them, so it keeps the coverage that it has under even, independent noise.
    """
    from scipy.special import stdtrit

    if moves is None:
        moves = [np.array([[-np.inf, np.inf]])] * len(estimate)
    lower, upper = np.full(len(estimate), -np.inf), np.full(len(estimate), np.inf)
    log_pvalue, notes, tied = np.zeros(len(estimate)), [*serial.notes, *notes], 0
    factors = (np.ones(len(se)) if wider is None else wider) * serial.factors
    fewer = min(df, serial.df)
    for i, (x, unit, region) in enumerate(zip(estimate.tolist(), se.tolist(), moves, strict=True)):
        if unit == math.inf:
            continue
        if share == 1 and line.is_tied(region, unit):
            tied += 1
            continue
        ends, logs = [], []
        for sd, freedom in {(unit, df), (unit * factors[i], fewer)}:
            if share < 1:
                tails = truncated.carved_pivot(0.0, region, sd, share)
            else:
                tails = truncated.pivot(0.0, region, sd, freedom)
            ends += [x - sd * z for z in truncated.invert(tails, alpha)]
            logs.append(tails(x / sd))
        lower[i], upper[i] = min(ends), max(ends)
        log_pvalue[i] = truncated.two_sided(np.max(logs, axis=0).tolist())
    se = se * factors
    if not serial.notes:
        notes += uneven_notes(factors)
    if tied:
        notes.append(
            Note(
                "tied",
                f"{display.counted(tied, 'estimate')} lay exactly on the edge of the selection "
                "event, which takes ties in the data. Nothing can be certified there.",
            )
        )
    usual = -2 * stdtrit(fewer, alpha / 2) * se
    if long := np.count_nonzero(upper - lower > _UNSTABLE * usual) - tied:
        notes.append(
            Note(
                "close_call",
                f"{display.counted(int(long), 'interval')} came out over {_UNSTABLE} times the "
                "unadjusted length: a close selection leaves little information.",
            )
        )
    if not len(estimate):
        notes.append(entries.NOTHING_SELECTED)
    return {
        "alpha": alpha,
        "notes": tuple(notes),
        "estimate": estimate,
        "se": se,
        "lower": lower,
        "upper": upper,
        "pvalue": np.exp(log_pvalue),
        "log_pvalue": log_pvalue,
        "regions": tuple(x + region for x, region in zip(estimate, moves, strict=True)),
    }


def rescaled(fields: dict[str, Any], units: Floats | float) -> dict[str, Any]:
    """The fields from `condition_on`, with each estimate multiplied by its unit."""
    each = np.broadcast_to(units, len(fields["regions"]))
    regions = tuple(region * unit for region, unit in zip(fields["regions"], each, strict=True))
    scaled = {name: fields[name] * each for name in ("estimate", "se", "lower", "upper")}
    return fields | scaled | {"regions": regions}


@documented(entries.POLYHEDRAL)
def polyhedral(
    y: Data,
    A: Data,
    b: Data,
    contrasts: Data,
    *,
    sigma: float | None = None,
    covariance: Data = None,
    alpha: float = 0.05,
) -> ConditionalIntervals:
    """Polyhedral selective inference: intervals for a normal mean, given that A y <= b.

    Args:
        y: The observed vector.
        A: One row per constraint of the selection event.
        b: The constraints' bounds.
        contrasts: A vector, or one per row. The targets are contrasts @ E[y].
        sigma: The known standard deviation of independent entries.
        covariance: Instead, the known covariance matrix of y.
        alpha: One minus the coverage of each interval.

    Returns:
        An interval and a p-value for each contrast, given the selection.

    Examples:
        >>> import soric
        >>> winner = soric.selective.polyhedral([2.5, 2.0], [[-1, 1]], [0], [1, 0], sigma=1)
        >>> winner.pvalue.round(2)  # the first estimate, given that it beat the second
        array([0.55])
    """
    alpha = check_alpha(alpha)
    same_labels(
        y=row_labels(y),
        A=_entry_labels(A),
        contrasts=_entry_labels(contrasts),
        covariance=square_labels(covariance, "covariance"),
    )
    if np.ndim(A) == 2:
        aligned(A=A, b=b)
    values = as_floats(y, "y")
    rows = np.atleast_2d(as_floats(A, "A", ndim=None))
    bounds = np.atleast_1d(as_floats(b, "b", ndim=None, allow_infinite=True))
    targets = np.atleast_2d(as_floats(contrasts, "contrasts", ndim=None))
    for name, matrix in (("A", rows), ("contrasts", targets)):
        if matrix.ndim != 2 or matrix.shape[1] != len(values):
            raise InputError(
                name,
                f"{name} has shape {matrix.shape}; it needs one column per entry of y "
                f"({len(values):,}).",
            )
    check_length(bounds := bounds.ravel(), "b", len(rows), "A")
    sigma, spread = inputs.known_noise(sigma, covariance, len(values))
    slack = bounds - rows @ values
    outside = slack < -1e-9 * (np.abs(rows) @ np.abs(values))
    refuse(outside, bounds, "b", "A y exceeds it, so y is not in the selection event.")
    units = column_units(targets.T)
    targets = targets / units[:, None]
    directions = targets.copy() if spread is None else targets @ spread
    variance = np.einsum("ij,ij->i", directions, targets)
    refuse(variance <= 0, variance, "the variance of contrasts", "it must be positive.")
    directions /= variance[:, None]
    rates = directions @ rows.T
    rates[np.abs(rates) <= 1e-13 * (np.abs(directions) @ np.abs(rows).T)] = 0
    moves = [line.linear_limits(slack, rate) for rate in rates]
    fields = condition_on(targets @ values, (sigma or 1.0) * np.sqrt(variance), moves, alpha)
    return ConditionalIntervals(
        procedure=entries.POLYHEDRAL,
        guarantee=entries.POLYHEDRAL.guarantee(alpha),
        sigma=sigma,
        **rescaled(fields, units),
    )


def _entry_labels(rows: Data) -> Labels:
    """The entries of y that a vector, or the columns of a matrix, stand for."""
    return column_labels(rows) if np.ndim(rows) == 2 else row_labels(rows)
