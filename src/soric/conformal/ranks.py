"""The rank argument: the one conformal quantile, and conformal p-values."""

import math
from typing import Any, overload

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import TOLERANCE, check_alpha, check_count, refuse
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_weights
from soric.core.labels import aligned
from soric.core.montecarlo import monte_carlo_pvalue
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError, Note

LEAST_LEVEL = 1e-15  # A level that excludes nothing.


@documented()
def rank(n: int, *, alpha: float = 0.1) -> int:
    """The rank of the conformal quantile: ceil((1 - alpha)(n + 1)) in exact decimal arithmetic.

    Args:
        n: The number of calibration scores.

    Returns:
        The rank, from 1. Above `n` it means an infinite quantile.

    Examples:
        >>> from soric import conformal
        >>> conformal.rank(99, alpha=0.1)
        90
    """
    size = check_count(n, "n", least=0) + 1
    return max(1, size - math.floor(check_alpha(alpha) * size * (1 + TOLERANCE)))


def fewest_points(alpha: float) -> int:
    """The smallest number of scores whose conformal quantile is finite."""
    return max(1, math.ceil(1 / (alpha * (1 + TOLERANCE))) - 1)


def too_few_note(n: int, alpha: float, *, tails: int = 1) -> Note:
    """Why `n` scores give an infinite quantile, when `alpha` is shared among `tails`."""
    return Note(
        "too_few_points",
        f"alpha = {alpha:g} needs at least {fewest_points(alpha / tails):,} calibration points, "
        f"and there {'is' if n == 1 else 'are'} {n:,}. Nothing is excluded.",
    )


def effective_size(weights: Data) -> float:
    """How many unweighted points the weighted ones are worth (Kish's effective sample size).

    Args:
        weights: Nonnegative weights.

    Returns:
        (sum w)^2 / sum(w^2).

    Examples:
        >>> from soric import conformal
        >>> conformal.effective_size([1, 1, 0])
        2.0
    """
    values = as_floats(weights, "weights")
    refuse(values < 0, values, "weights", "weights cannot be negative.")
    if not values.any():
        return 0.0
    values = values / values.max()
    return float(values.sum() ** 2 / (values @ values))


def positions(ordered: Floats, values: Any, side: Any = "left") -> Any:
    """`np.searchsorted`, which is several times faster on many values if they are sorted first."""
    few = np.ndim(values) != 1 or min(len(ordered), len(values)) < 1000
    if few or (values[1:] >= values[:-1]).all():
        return np.searchsorted(ordered, values, side)
    order, found = np.argsort(values), np.empty(len(values), np.intp)
    found[order] = np.searchsorted(ordered, values[order], side)
    return found


class RankedScores:
    """Checked calibration scores, sorted once, so that each test point costs one search.

    A test point has a weight, and a `share` of the mass that ties with it counts as stranger
    than it: all of it by default, or a uniform draw for exact coverage.
    """

    def __init__(self, scores: Floats, weights: Floats | None = None) -> None:
        self.weights: Floats | None = None
        self._unit = 1.0
        if weights is None:
            self.scores = np.sort(scores)
            self._top_mass = np.arange(len(scores) + 1.0)
        else:
            order = np.argsort(scores)
            self.scores, self.weights = scores[order], weights[order]
            # In units of the largest, equal weights sum exactly and huge ones cannot overflow.
            self._unit = float(weights.max(initial=0)) or 1.0
            self._top_mass = np.concatenate([[0], np.cumsum(self.weights[::-1] / self._unit)])

    def __len__(self) -> int:
        return len(self.scores)

    def _mass_from(self, scores: Any, side: Any) -> Floats:
        """The mass at or above (side "left"), or strictly above ("right"), each score."""
        mass: Floats = self._top_mass[len(self) - positions(self.scores, scores, side)]
        return mass

    def _own_mass(self, weights: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.minimum(np.divide(1.0 if weights is None else weights, self._unit), 1e300)

    def threshold(self, alpha: float, weights: Any = None, share: Any = None) -> Any:
        """The largest score with a p-value above `alpha`: one number, or one per test point."""
        n, total = len(self), self._top_mass[-1]
        if not total:
            return np.inf
        if self.weights is None and weights is None and share is None:
            k = rank(n, alpha=alpha)
            return self.scores[k - 1] if k <= n else np.inf
        own = self._own_mass(weights)
        if share is None:
            budget = alpha * (1 + TOLERANCE) * (total + own) - own
        else:
            budget = alpha * (total + own) - share * own
        from_top = np.searchsorted(self._top_mass, budget, "right")
        lowest = self.scores[0] if share is None else -np.inf
        found = np.concatenate([[np.inf], self.scores[::-1], [lowest]])[from_top]
        if share is None:
            return found
        above = self._mass_from(found, "right")
        kept = above + share * (self._mass_from(found, "left") - above) > budget
        return np.where(kept, found, np.nextafter(found, -np.inf))

    def pvalues(self, scores: Floats, weights: Any = None, share: Any = None) -> Floats:
        """The share of all mass, the test point's included, that is at least as strange."""
        reaching, total = self._mass_from(scores, "left"), self._top_mass[-1]
        if self.weights is None and share is None:
            return monte_carlo_pvalue(reaching, total)
        own = self._own_mass(weights)
        mass = reaching + own
        if share is not None:
            above = self._mass_from(scores, "right")
            mass = above + share * (mass - above)
        found: Floats = np.minimum(mass / (total + own), 1)
        return found


def _paired_weights(weights: Data, test_weights: Data, n: int) -> tuple[Any, Any]:
    if (weights is None) != (test_weights is None):
        raise InputError(
            "test_weights",
            "Give both weights and test_weights: the test point has a mass of its own. "
            "For fixed weights between 0 and 1, as under drift, test_weights is 1.",
        )
    if weights is None:
        return None, None
    own = as_floats(test_weights, "test_weights", ndim=None)
    refuse(own < 0, own, "test_weights", "weights cannot be negative.")
    return as_weights(weights, (n,)), own


@overload
def quantile(scores: Data, *, alpha: float = ...) -> float: ...
@overload
def quantile(scores: Data, *, alpha: float = ..., weights: Data, test_weights: Data) -> Any: ...
def quantile(
    scores: Data, *, alpha: float = 0.1, weights: Data = None, test_weights: Data = None
) -> Any:
    """The value that one more exchangeable score exceeds with probability at most `alpha`.

    It is the ceil((1 - alpha)(n + 1))-th smallest of the n scores, or infinity if there are
    fewer than `points_needed(alpha)`.

    Args:
        scores: Calibration scores. They may be infinite, but not missing.
        alpha: The error level.
        weights: The density ratio, test over calibration, at each calibration point.
        test_weights: The same at the test point. An array gives an array of quantiles.

    Returns:
        The quantile, or one for each of `test_weights`.

    Examples:
        >>> from soric import conformal
        >>> conformal.quantile(range(1, 20), alpha=0.1)
        18.0
    """
    alpha = check_alpha(alpha)
    values = as_floats(scores, "scores", allow_infinite=True)
    aligned(scores=scores, weights=weights)
    masses, own = _paired_weights(weights, test_weights, len(values))
    if masses is None:
        k = rank(len(values), alpha=alpha)
        return float(np.partition(values, k - 1)[k - 1]) if k <= len(values) else math.inf
    found = np.full(own.shape, RankedScores(values, masses).threshold(alpha, own))
    return found if found.ndim else float(found)


def pvalues(
    calibration: Data,
    test: Data,
    *,
    smoothed: bool = False,
    weights: Data = None,
    test_weights: Data = None,
    rng: Seed = None,
) -> Floats:
    """Conformal p-values, (1 + #{calibration >= test}) / (n + 1). Larger scores are stranger.

    Args:
        calibration: Scores of held-out points from the null distribution.
        test: Scores to test, in any shape.
        smoothed: Break ties at random, which makes a null p-value exactly uniform.
        weights: The density ratio, test over calibration, at each calibration point.
        test_weights: The same at each test point, or one number for all.
        rng: A seed or Generator for `smoothed`. An array cannot record a fresh seed, so give
            one if the call must be repeatable.

    Returns:
        A p-value for each test score, in the shape of `test`.

    Examples:
        >>> from soric import conformal
        >>> conformal.pvalues([1, 2, 3], [2.5, 9]).tolist()
        [0.5, 0.25]
    """
    reference = as_floats(calibration, "calibration", allow_infinite=True)
    scores = as_floats(test, "test", ndim=None, allow_infinite=True)
    if not len(reference):
        raise InputError("calibration", "calibration is empty; give the scores of held-out points.")
    aligned(calibration=calibration, weights=weights)
    aligned(test=test, test_weights=test_weights)
    masses, own = _paired_weights(weights, test_weights, len(reference))
    if own is not None and own.shape not in ((), scores.shape):
        raise InputError(
            "test_weights", f"test_weights has shape {own.shape} but test has {scores.shape}."
        )
    share = 1 - stream(resolve_seed(rng)).random(scores.shape) if smoothed else None
    return RankedScores(reference, masses).pvalues(scores, own, share)
