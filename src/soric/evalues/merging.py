"""Merging e-values of one null, and pooling vectors that are valid in aggregate."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import TOLERANCE, check_choice, check_count, refuse
from soric.core.evalues import (
    AggregateEValues,
    EScale,
    deliver,
    log_evalues,
    log_weighted_sum,
    refuse_aggregate,
)
from soric.core.guarantee import FIXED_WEIGHTS, Guarantee
from soric.core.inputs import as_floats, as_weights
from soric.core.labels import column_labels, row_labels, same_labels
from soric.core.scales import to_log
from soric.core.statements import Assumption, InputError
from soric.evalues import entries

_FOLDS = 10
_INDEPENDENT = Assumption(
    "independent_hypotheses", "The e-values of different hypotheses are independent."
)


def check_axis(values: Floats, axis: int | None, name: str, meaning: str) -> int:
    """The axis to reduce, counted from 0. An array of several dimensions must name it."""
    if values.ndim == 0:
        raise InputError(name, f"{name} is a single number; give a list or an array.")
    if axis is None and values.ndim > 1:
        raise InputError(
            name, f"{name} has shape {values.shape}. Give axis= to say where {meaning} lie."
        )
    return check_count(axis or 0, "axis", least=-values.ndim, most=values.ndim - 1) % values.ndim


def merge(
    e: Data,
    *,
    method: Literal["average", "product"] = "average",
    weights: Data = None,
    axis: int | None = None,
    scale: EScale = "e",
) -> Any:
    """One e-value from several for the same null hypothesis.

    Args:
        e: E-values, none missing.
        method: "average" is valid under any dependence. "product" is stronger, and needs the
            e-values to be independent, or each valid given the earlier ones. A factor of 0
            makes the product 0, even beside infinity.
        weights: Fixed weights for the average, one per e-value along `axis`, rescaled to sum to 1.
        axis: For an array of several dimensions, the axis to merge along.
        scale: "e", or "log" for natural logarithms in and out.

    Returns:
        The merged e-value, or an array without `axis`.

    References:
        Vovk and Wang (2021). E-values: calibration, combination, and applications. Annals of
        Statistics 49, 1736-1754. doi:10.1214/20-AOS2020.

    Examples:
        >>> import soric
        >>> round(soric.evalues.merge([30, 2, 1]), 6)
        11.0
    """
    logs = log_evalues(e, scale, "merge")
    refuse(np.isnan(logs), logs, "e", "missing values cannot be merged; no evidence is e = 1.")
    axis = check_axis(logs, axis, "e", "the e-values of one hypothesis")
    logs = np.moveaxis(logs, axis, -1)
    like = e if axis == 1 else None
    count = logs.shape[-1]
    if not count:
        raise InputError("e", "e is empty; there is nothing to merge.")
    if check_choice(method, "method", ("average", "product")) == "product":
        if weights is not None:
            raise InputError("weights", "weights belong to method='average'.")
        with np.errstate(invalid="ignore", over="ignore"):
            total = logs.sum(axis=-1)
        return deliver(np.where((logs == -np.inf).any(axis=-1), -np.inf, total), scale, like)
    merged = column_labels(e) if axis else row_labels(e)
    same_labels(e=merged if hasattr(e, "iloc") else None, weights=row_labels(weights))
    shares = np.ones(count) if weights is None else as_weights(weights, (count,))
    shares = shares / shares.max()
    return deliver(log_weighted_sum(logs, shares / shares.sum(), -1), scale, like)


def combine(
    sources: Iterable[Data],
    *,
    weights: Sequence[Data] | Literal["learned"] | None = None,
    scale: EScale = "e",
) -> AggregateEValues:
    """Weighted sums of the evidence that several procedures give on the same hypotheses.

    Args:
        sources: One vector per procedure, in the same order of hypotheses: e-values, or
            `AggregateEValues`. They may depend on each other in any way.
        weights: Per source, one fixed weight or one per hypothesis. The sources' largest weights
            must sum to at most 1. By default they are equal. "learned" favours the sources that do
            best on other hypotheses, and needs independent hypotheses and plain e-values.
        scale: The scale of the plain vectors.

    Returns:
        Scores for `ebh`, which are valid only in aggregate.

    References:
        Li and Zhang (2025). A note on e-values and multiple testing. Biometrika 112, asae050.
        doi:10.1093/biomet/asae050.

    Examples:
        >>> import soric
        >>> soric.evalues.combine([[80, 0, 2], [40, 10, 0]]).values
        array([60.,  5.,  1.])
    """
    parts = _as_parts(sources, scale, weights)
    first = parts[0]
    labels: Any = next((part.labels for part in parts if part.labels is not None), None)
    for number, part in enumerate(parts):
        if len(part) != len(first) or (np.isnan(part.log) != np.isnan(first.log)).any():
            raise InputError(
                "sources",
                f"sources[{number}] and sources[0] differ in length or in what is missing. "
                "combine needs the same hypotheses in each; for disjoint families use assemble.",
            )
        if part.labels is not None and not np.array_equal(part.labels, labels):
            raise InputError(
                "sources", f"sources[{number}] has other labels, or another order. Reindex it."
            )
    if isinstance(weights, str):
        logs = np.array([part.log for part in parts])
        total = log_weighted_sum(logs, _learned_sources(logs), 0)
        return _pooled(np.where(np.isnan(first.log), np.nan, total), parts, labels, weights)
    shares = _check_shares(parts, weights, 1 / len(parts))
    spent = sum(share.max(initial=0) for share in shares)
    if spent > 1 + TOLERANCE:
        raise InputError(
            "weights",
            f"The sources' largest weights sum to {spent:.6g}; the limit is 1. An average of 1 "
            "is not enough, since the true nulls could all have the large weights.",
        )
    logs = log_weighted_sum(np.array([part.log for part in parts]), np.array(shares), 0)
    return _pooled(np.where(np.isnan(first.log), np.nan, logs), parts, labels, weights)


def assemble(
    sources: Iterable[Data],
    *,
    weights: Sequence[Data] | Literal["learned"] | None = None,
    scale: EScale = "e",
) -> AggregateEValues:
    """One vector, for one pooled list, from the evidence of disjoint families laid end to end.

    Args:
        sources: One vector per family: e-values, or `AggregateEValues`.
        weights: Per family, one fixed weight or one per hypothesis. The sum over families of
            size times largest weight must be at most the total size. By default all are 1.
            "learned" favours the families whose other hypotheses show effects, and needs
            independent hypotheses and plain e-values.
        scale: The scale of the plain vectors.

    Returns:
        Scores for `ebh`, which are valid only in aggregate.

    References:
        Li and Zhang (2025). A note on e-values and multiple testing. Biometrika 112, asae050.
        doi:10.1093/biomet/asae050.

    Examples:
        >>> import soric
        >>> soric.evalues.ebh(soric.evalues.assemble([[200, 1], [0.3, 90]])).rejected
        array([ True, False, False,  True])
    """
    parts = _as_parts(sources, scale, weights)
    learned = isinstance(weights, str)
    shares = _learned_families(parts) if learned else _check_shares(parts, weights, 1.0)
    sizes = [np.count_nonzero(~np.isnan(part.log)) for part in parts]
    spent = sum(size * share.max(initial=0) for size, share in zip(sizes, shares, strict=True))
    if not learned and spent > sum(sizes) * (1 + TOLERANCE):
        raise InputError(
            "weights",
            f"The families' sizes times their largest weights sum to {spent:.6g}; the limit is "
            f"the number of tests, {sum(sizes):,}.",
        )
    logs, flat = np.concatenate([part.log for part in parts]), np.concatenate(shares)
    silenced = np.where((flat > 0) | np.isnan(logs), logs, -np.inf)
    labels = None
    if all(hasattr(part.labels, "get_loc") for part in parts):
        labels = parts[0].labels.append([part.labels for part in parts[1:]])
    return _pooled(silenced + to_log(flat, "p"), parts, labels, weights)


def _as_parts(sources: Iterable[Data], scale: EScale, weights: Data) -> list[AggregateEValues]:
    if isinstance(sources, AggregateEValues) or hasattr(sources, "columns"):
        raise InputError(
            "sources", "sources must be a list with one vector of e-values per source."
        )
    parts = []
    for number, source in enumerate(sources):
        if isinstance(weights, str):
            check_choice(weights, "weights", ("learned",))
            refuse_aggregate(source, "Learning weights")
        if not isinstance(source, AggregateEValues):
            logs = log_evalues(source, scale, "Pooling", f"sources[{number}]")
            if logs.ndim != 1:
                raise InputError(
                    "sources", f"sources[{number}] has shape {logs.shape}; it must be a vector."
                )
            source = AggregateEValues(logs, (entries.VALID_EVALUES,), labels=row_labels(source))
        parts.append(source)
    if not parts:
        raise InputError("sources", "sources is empty; give at least one vector of e-values.")
    return parts


def _check_shares(
    parts: list[AggregateEValues], weights: Sequence[Data] | None, default: float
) -> list[Floats]:
    if weights is None:
        return [np.full(len(part), default) for part in parts]
    if not hasattr(weights, "__len__") or len(weights) != len(parts):
        raise InputError(
            "weights", f"weights must have one entry for each of the {len(parts)} sources."
        )
    shares = []
    for number, (part, weight) in enumerate(zip(parts, weights, strict=True)):
        name = f"weights[{number}]"
        same_labels(**{f"sources[{number}]": part.labels, name: row_labels(weight)})
        share = as_floats(weight, name, ndim=None)
        refuse(share < 0, share, name, "weights cannot be negative.")
        if share.shape not in ((), part.log.shape):
            raise InputError(
                "weights", f"{name} has shape {share.shape}; give one number or {len(part):,}."
            )
        shares.append(np.broadcast_to(share, part.log.shape))
    return shares


def _pooled(
    logs: Floats, parts: list[AggregateEValues], labels: Any, weights: Data
) -> AggregateEValues:
    joint = Guarantee(
        "FDR",
        0,
        "finite-sample",
        () if weights is None else (_INDEPENDENT if isinstance(weights, str) else FIXED_WEIGHTS,),
    )
    for part in parts:
        joint = joint.assuming(*part.assumptions, kind=part.kind)
    if isinstance(weights, str) or any(part.condition for part in parts):
        joint = joint.if_independent()
    assumptions = tuple(dict.fromkeys(joint.assumptions))
    return AggregateEValues(logs, assumptions, joint.kind, labels, joint.condition)


def _mixture(log_e: Floats) -> Floats:
    """The shares of hypotheses that each row explains best, beside a null with e = 1, by EM."""
    ratios = np.exp(np.clip(log_e[:, ~np.isnan(log_e[0])], -50, 50))
    shares = np.full(len(ratios), 0.1 / len(ratios))
    for _ in range(30):
        explained = shares * (ratios @ (1 / (1 - shares.sum() + shares @ ratios)))
        shares = (explained + 0.1) / (ratios.shape[1] + 0.2 * len(ratios) + 1)
    return shares


def _learned_sources(logs: Floats) -> Floats:
    """Weights that sum to 1 for each hypothesis, and never depend on its own e-values."""
    weights, folds = np.empty(logs.shape), np.arange(logs.shape[1]) % _FOLDS
    for fold in range(_FOLDS):
        shares = _mixture(logs[:, folds != fold])
        weights[:, folds == fold] = (shares / shares.sum())[:, None]
    return weights


def _learned_families(parts: list[AggregateEValues]) -> list[Floats]:
    """Weights with mean 1 in each fold, from the other folds, so the null sum stays within m."""
    weights = [np.ones(len(part)) for part in parts]
    for fold in range(_FOLDS):
        held = [(np.arange(len(part)) % _FOLDS == fold) & ~np.isnan(part.log) for part in parts]
        shares = np.array(
            [_mixture(part.log[None, ~own])[0] for part, own in zip(parts, held, strict=True)]
        )
        sizes = np.array([own.sum() for own in held])
        for each, own, share in zip(weights, held, shares, strict=True):
            each[own] = share * sizes.sum() / max(shares @ sizes, 1e-300)
    return weights
