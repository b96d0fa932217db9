"""Step-up procedures with a boundary of the user's choice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Data, Floats
from soric.core.checks import check_alpha, refuse
from soric.core.compiled import spans
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import FamilySize, Missing, check_family
from soric.core.guarantee import POSITIVE_DEPENDENCE, VALID_PVALUES, Guarantee
from soric.core.inputs import as_floats, as_numbers, as_weights
from soric.core.progress import track
from soric.core.scales import Scale, reachable, to_log
from soric.core.statements import InputError
from soric.core.weighting import discover_weighted
from soric.fdr import entries

_LONGEST_SHAPE = 10**8
_GRID_POINTS = 200
_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class _Shaped:
    """The step-up rule with critical values alpha * shape[i] / m; flat beyond the last."""

    shape: Floats
    prefix_decides: bool = False  # A shape above m rejects p-values above alpha.

    def __call__(self, ascending: Floats, m: Any, log: bool) -> None:
        closed = np.searchsorted(self.shape, 0, "right")  # At these ranks nothing can pass.
        ascending[:, :closed] = np.inf
        steps.Steps(self._factor, up=True)(ascending, m, log)

    def _factor(self, ranks: Floats, m: Any) -> Any:
        shape = self.shape[np.minimum(ranks, len(self.shape)).astype(np.intp) - 1]
        return m / np.where(shape > 0, shape, 1)


@documented(entries.STEP_UP)
def step_up(
    p: Data,
    *,
    shape: Callable[[Floats], Data] | Data = None,
    prior: Data = None,
    critical: Data = None,
    weights: Data = None,
    mean_weight: float | None = None,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: Scale = "p",
    missing: Missing = "omit",
    axis: int | None = None,
) -> Discoveries:
    """Control the false discovery rate by a reshaped step-up procedure.

    Reject up to the largest i with p(i) <= alpha * shape(i) / m.

    Give the boundary in one of three ways, fixed before seeing the p-values. With none this is
    BY. The guarantee is worked out from the boundary: any dependence if the sum of
    (shape(i) - shape(i - 1)) / i is at most 1, else positive dependence if shape(i) <= i, else
    the higher level that can be proved.

    Args:
        shape: A nondecreasing function of the ranks 1, ..., m, or its m values.
        prior: How likely 1, 2, ... discoveries are thought to be; it is rescaled to sum to 1.
            This always gives a shape that is valid under any dependence.
        critical: The m critical values themselves, for families of one size.
        weights: Fixed weights, as for `bh`.

    Returns:
        The decisions in `rejected`, and the adjusted p-values in `adjusted`.

    Examples:
        >>> import soric
        >>> soric.fdr.step_up([0.001, 0.008, 0.02, 0.3, 0.8], prior=[1, 1, 1]).n_rejected
        3
    """
    alpha = check_alpha(alpha)
    family = check_family(p, m, by, scale, missing, axis)
    if sum(each is not None for each in (shape, prior, critical)) > 1:
        raise InputError("shape", "Give only one of shape=, prior= and critical=.")
    size = int(family.sizes.max(initial=0))
    if size == 0 or (shape is None and prior is None and critical is None):
        return discover_weighted(entries.STEP_UP, family, steps.BY, alpha, weights, mean_weight)
    if prior is not None:
        mass = as_floats(prior, "prior")
        if not as_weights(mass, mass.shape, "prior").size:
            raise InputError("prior", "prior is empty; give a weight for 1, 2, ... discoveries.")
        values = np.cumsum(mass / mass.sum() * np.arange(1, len(mass) + 1))
    elif critical is not None:
        if (family.sizes != size).any():
            raise InputError(
                "critical", "critical= needs families of one size; give shape= instead."
            )
        values = _check_boundary(critical, "critical", size) * size / alpha
    else:
        values = _check_boundary(shape, "shape", size)
    boundary = "prior" if prior is not None else "shape" if critical is None else "critical"
    return discover_weighted(
        entries.STEP_UP,
        family,
        _Shaped(values),
        alpha,
        weights,
        mean_weight,
        _guarantee_of(values, alpha),
        options={"boundary": boundary},
    )


def _check_boundary(boundary: Any, name: str, size: int) -> Floats:
    if callable(boundary):
        if size > _LONGEST_SHAPE:
            raise InputError("m", f"m is {size:,}; with a function as {name} the limit is 10^8.")
        boundary = boundary(np.arange(1.0, size + 1))
    values = as_floats(boundary, name)
    if len(values) != size:
        raise InputError(
            name, f"{name} has {len(values):,} values; it needs one per rank, {size:,}."
        )
    refuse(np.diff(values, prepend=0) < 0, values, name, "it must be nonnegative and never fall.")
    return values.copy()


def _guarantee_of(shape: Floats, alpha: float) -> Guarantee:
    ranks = np.arange(1, len(shape) + 1)
    under_any = float(np.sum(np.diff(shape, prepend=0) / ranks))
    if under_any <= 1 + 1e-9:
        return entries.STEP_UP.guarantee(alpha)
    level = _inflated(alpha, float(np.max(shape / ranks)))
    kind: Any = "finite-sample" if level < 1 else "none"
    return Guarantee("FDR", level, kind, (VALID_PVALUES, POSITIVE_DEPENDENCE))


def _inflated(alpha: float, factor: float) -> float:
    return alpha if factor <= 1 + 1e-9 else min(1.0, alpha * factor)


@documented(entries.GENERAL_STEP_UP)
def general_step_up(
    p: Data,
    *,
    cutoffs: Callable[[float], Data],
    boundary: Callable[[float], float] | None = None,
    grid: Data = None,
    alpha: float = 0.05,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> Discoveries:
    """Control the false discovery rate by the generalised BH procedure, with a curve per test.

    Reject p <= cutoffs(t) at the largest t on a grid with m g(t) / R(t) <= alpha.

    The FDR is at most C alpha, where C is the mean over tests of the largest cutoffs(t) / g(t).
    The rule is run at alpha / C, so the FDR is at most `alpha` for any curves.

    This is weighted BH. If c is a test's largest ratio, g at the first t that passes it, times c,
    is a valid p-value, and its weight is c / C. It rises with p, so positive dependence is allowed.

    Args:
        p: P-values of one family.
        cutoffs: For a t, each test's p-value cut-off; nondecreasing in t.
        boundary: The increasing, positive function g. By default g(t) = t.
        grid: The values of t. By default 200, evenly spaced in log t from alpha / 10m to 1.
        scale: The scale of `p`. Cut-offs are always plain p-values.

    Returns:
        The decisions in `rejected`. There are no adjusted values.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> weights = np.array([2, 1, 1, 0.5, 0.5])
        >>> p = [0.001, 0.008, 0.02, 0.3, 0.8]
        >>> soric.fdr.general_step_up(p, cutoffs=lambda t: t * weights).n_rejected
        3
    """
    alpha = check_alpha(alpha)
    family = check_family(p, scale=scale, missing=missing)
    m = max(family.m, 1)
    if grid is None:
        grid = np.geomspace(alpha / (10 * m), 1, _GRID_POINTS)
    points = np.unique(as_floats(grid, "grid"))
    heights = points if boundary is None else as_floats([boundary(t) for t in points], "boundary")
    if not len(points) or heights[0] <= 0 or (np.diff(heights) < 0).any():
        raise InputError(
            "boundary", "The boundary must be positive and never fall, on a nonempty grid."
        )

    log_p = to_log(family.given, scale)
    entry = np.full(len(log_p), np.inf)  # The boundary's height when each test is first passed.
    previous, steepest = np.zeros(len(log_p)), np.zeros(len(log_p))
    slack = reachable(1, family.tolerance, log=True)
    for block in track(spans(len(points), max(1, _BLOCK_CELLS // max(len(log_p), 1))), "Cut-offs"):
        current = _cutoffs_at(cutoffs, points[block], previous)
        previous = current[-1]
        height = heights[block, None]
        steepest = np.maximum(steepest, (current / height).max(axis=0))
        passed = (log_p <= to_log(current, "p") + slack) & (current > 0)
        entry = np.minimum(entry, np.where(passed, height, np.inf).min(axis=0))
    counted = steepest if family.count_missing else steepest[~np.isnan(log_p)]
    constant = float(counted.sum() / m) or 1.0
    values = np.where(np.isnan(log_p), np.nan, entry * constant)
    found: Discoveries = stepwise.discover(
        entries.GENERAL_STEP_UP,
        family,
        steps.BH,
        alpha,
        values=np.log(values) if family.log else values,
        options={"C": constant},
    )
    # The default grid moves with alpha, so no one set of adjusted values serves every level.
    return replace(found, adjusted_source=None)


def _cutoffs_at(cutoffs: Callable[[float], Data], points: Floats, previous: Floats) -> Floats:
    """One row of cut-offs, capped at 1, for each point. None may fall below the row before."""
    rows = np.empty((1 + len(points), len(previous)))
    rows[0] = previous
    for row, t in enumerate(points.tolist(), 1):
        values, _ = as_numbers(cutoffs(t), "cutoffs(t)")
        if values.shape not in ((), previous.shape):
            raise InputError(
                "cutoffs", f"cutoffs(t) has shape {values.shape}; give one per p-value."
            )
        rows[row] = values
    np.minimum(rows, 1, out=rows)
    faulty = ~(rows[1:] >= rows[:-1])
    if faulty.any():
        row = int(faulty.any(axis=1).argmax())
        rule = f"at t = {points[row]:g} it falls, or is negative or missing."
        refuse(faulty[row], rows[row + 1], "cutoffs(t)", rule)
    return rows[1:]
