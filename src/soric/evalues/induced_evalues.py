"""The e-values that threshold rules induce (Li and Zhang 2025)."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from soric import fdr
from soric.core.arrays import Bools, Data, Floats
from soric.core.checks import TOLERANCE, check_alpha, check_choice
from soric.core.discoveries import Discoveries
from soric.core.evalues import AggregateEValues
from soric.core.inputs import as_floats
from soric.core.labels import row_labels
from soric.core.scales import Scale, to_log
from soric.core.statements import Assumption, InputError

_OWN_RULE = Assumption(
    "own_rule",
    "The threshold rule was fixed in advance, and its false discoveries divided by its own "
    "estimate of them have an expectation of at most 1; soric cannot check that.",
)


def induced(
    p: Data,
    method: Literal["bh", "storey", "mirror"] | Callable[[Floats], Data] = "bh",
    *,
    alpha: float = 0.05,
    lambda_: float | None = None,
    thresholds: Data = None,
    scale: Scale = "p",
) -> AggregateEValues:
    """Scores on which `ebh` at `alpha` repeats a rule's discoveries, for `combine` or `assemble`.

    A discovery scores m over the rule's estimate of its false discoveries; the rest score 0.
    The scores are valid only in aggregate, and under the rule's own assumptions. Before combining
    L rules, induce at a level below the final one, such as alpha / 2.

    Args:
        p: P-values; for a rule of your own, any scores that are small for real effects. Or the
            `Discoveries` of any FDR procedure, whose estimate is its level times their number.
        method: "bh", "storey", "mirror", or a function from an array of thresholds to the
            estimated number of false discoveries at each. That rule rejects the scores up to the
            last threshold at which the estimate is at most `alpha` times the rejections.
        alpha: The rule's level.
        lambda_: Storey's tuning value, as in `soric.fdr.storey`.
        thresholds: The candidates for a rule of your own. Without them any threshold is allowed,
            the estimate must not decrease, and it is taken at its most, alpha times the rejections.
        scale: The scale of p-values.

    Returns:
        Scores for `ebh`, which are valid only in aggregate.

    References:
        Li and Zhang (2025). A note on e-values and multiple testing. Biometrika 112, asae050.
        doi:10.1093/biomet/asae050.

    Examples:
        >>> import soric
        >>> soric.evalues.induced([0.001, 0.008, 0.02, 0.3, 0.8]).values.round(1)
        array([33.3, 33.3, 33.3,  0. ,  0. ])
    """
    if isinstance(p, Discoveries):
        return _from_result(p, p.guarantee.level * p.n_rejected)
    alpha = check_alpha(alpha)
    if callable(method):
        if scale != "p":
            raise InputError(
                "scale", "A rule of your own takes its scores as they are; leave scale out."
            )
        return _from_rule(p, method, alpha, thresholds)
    if thresholds is not None:
        raise InputError("thresholds", "thresholds belong to a rule of your own, given as method=.")
    if check_choice(method, "method", ("bh", "storey", "mirror")) == "bh":
        return induced(fdr.bh(p, alpha=alpha, scale=scale))
    if method == "storey":
        adaptive = fdr.storey(p, alpha=alpha, lambda_=lambda_, scale=scale)
        at_lambda = adaptive.m * adaptive.pi0 * adaptive.options["lambda_"]
        return _from_result(adaptive, min(alpha * adaptive.n_rejected, at_lambda))
    found = fdr.mirror(p, alpha=alpha, scale=scale)
    return _from_result(found, _mirror_estimate(found))


def _scores(rejected: Bools, absent: Bools, estimate: float) -> Floats:
    m = np.count_nonzero(~absent)
    height = math.log(m / estimate) if rejected.any() else 0.0
    return np.select([absent, rejected], [np.nan, height], -np.inf)


def _from_result(found: Discoveries, estimate: float) -> AggregateEValues:
    promise = found.guarantee
    if promise.error_rate != "FDR" or found.by is not None or found.rejected.ndim != 1:
        raise InputError(
            "p", "Only the discoveries of one family, with FDR control, induce e-values."
        )
    absent = np.zeros_like(found.rejected) if found.p is None else np.isnan(found.p)
    logs = _scores(found.rejected, absent, estimate)
    return AggregateEValues(
        logs, promise.assumptions, promise.kind, found.labels, promise.condition
    )


def _mirror_estimate(found: Any) -> float:
    """The estimate at the rule's own threshold, which may lie beyond the last rejected p-value."""
    log_p = to_log(found.p, found.scale)
    log_p, rejected = log_p[~np.isnan(log_p)], found.rejected[~np.isnan(log_p)]
    next_p = min(0.5, math.exp(log_p[~rejected].min(initial=0)))
    mirrored = np.sort(-np.expm1(log_p))
    mirrored = mirrored[mirrored < next_p - np.finfo(float).eps]
    estimates = 1 + mirrored.searchsorted(mirrored, "right")
    allowed = estimates <= found.alpha * found.n_rejected * (1 + TOLERANCE)
    return float(estimates[allowed].max(initial=1))


def _from_rule(
    scores: Data, false_count: Callable[[Floats], Data], alpha: float, thresholds: Data
) -> AggregateEValues:
    values = as_floats(scores, "p", allow_missing=True, allow_infinite=True)
    ascending = np.sort(values[~np.isnan(values)])
    candidates = ascending if thresholds is None else np.sort(as_floats(thresholds, "thresholds"))
    estimates = as_floats(false_count(candidates.copy()), "the estimates", allow_infinite=True)
    if estimates.shape != candidates.shape or (estimates < 0).any():
        raise InputError("method", "method must give one nonnegative estimate for each threshold.")
    counts = ascending.searchsorted(candidates, "right")
    feasible = np.flatnonzero((estimates <= alpha * counts * (1 + TOLERANCE)) & (counts > 0))
    rejected, estimate = np.zeros(len(values), dtype=bool), 1.0
    if len(feasible):
        last = feasible[-1]
        rejected = values <= candidates[last]
        estimate = alpha * counts[last] if thresholds is None else estimates[last]
        if estimate == 0:
            raise InputError(
                "method", "The rule rejects with an estimate of 0 false discoveries. Add 1."
            )
    logs = _scores(rejected, np.isnan(values), estimate)
    return AggregateEValues(logs, (_OWN_RULE,), labels=row_labels(scores))
