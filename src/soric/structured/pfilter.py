"""The p-filter: the FDR held at several resolutions at once."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Data, Floats, Ints
from soric.core.docstrings import documented
from soric.core.family import Family, Missing, check_family
from soric.core.guarantee import FIXED_WEIGHTS
from soric.core.scales import Scale, reachable
from soric.structured import aggregation, entries
from soric.structured.aggregation import Combine, Dependence, Evidence
from soric.structured.layers import Layer, LayeredDiscoveries, layered_result
from soric.structured.partitions import Partition, check_layers, per_layer


@documented(entries.P_FILTER)
def p_filter(
    p: Data,
    layers: Data,
    *,
    alpha: Any = 0.05,
    weights: Data = None,
    combine: Combine | None = None,
    dependence: Dependence = "positive",
    scale: Scale = "p",
    missing: Missing = "omit",
) -> LayeredDiscoveries:
    """Control the false discovery rate in several groupings at once, by the p-filter.

    A hypothesis is rejected if its group passes in each layer, and a group is a discovery if
    it holds a rejected hypothesis. The layers need not nest, and their order does not matter.

    Args:
        layers: Label arrays: a list, a mapping from names, or a frame.
        alpha: One level for all layers and for the single hypotheses; or a level per layer,
            with one more if single hypotheses are to be a layer too.
        weights: Fixed weights, one per test. A group's weight is the mean of its members'.
        combine: A group's p-value: "simes" (the default), "bonferroni" or "reshaped".
        dependence: "any" uses BY's cut-offs, and by default the reshaped combination.

    Returns:
        Each layer's groups, discoveries and guarantee in `layers`, and a decision per test in
        `rejected`.

    Examples:
        >>> import soric
        >>> p = [0.0001, 0.4, 0.003, 0.01, 0.6, 0.9]
        >>> genes = ['a', 'a', 'b', 'b', 'c', 'c']
        >>> tissues = ['x', 'y', 'x', 'y', 'x', 'y']
        >>> soric.structured.p_filter(p, [genes, tissues]).n_rejected
        3
    """
    combine = aggregation.check_combination(combine, dependence, aggregation.BY_SMALLEST)
    family = check_family(p, scale=scale, missing=missing, flat=True)
    partitions, levels = check_layers(layers, alpha, family, p, weights, padded=False)
    divided, units = aggregation.weighted(family, weights, combine)
    limits = [min(reachable(level, family.tolerance, log=True), -1e-300) for level in levels]
    counted = aggregation.counted_leaves(family)
    small = aggregation.leaf_evidence(divided, max(limits))

    log_means = [_log_mean_weight(units, each, counted) for each in partitions]

    def summarise(layer: int) -> tuple[Ints | None, Evidence]:
        size = _sizes(partitions[layer], counted, family)
        return size, _scaled(
            _group_evidence(small, partitions[layer], size, combine, limits[layer]),
            log_means[layer],
        )

    summaries = per_layer(summarise, range(len(partitions)), len(family.values))
    sizes, evidence = [size for size, _ in summaries], [each for _, each in summaries]
    totals = [family.m if size is None else int(np.count_nonzero(size)) for size in sizes]
    rule = aggregation.step_rule(dependence)
    rows, evidence = _filter(partitions, evidence, totals, limits, rule, counted)

    guarantee = entries.P_FILTER.guarantee(levels[0])
    if dependence == "any":
        guarantee = replace(guarantee, assumptions=aggregation.assumptions(combine, "any"))
    if weights is not None:
        guarantee = guarantee.assuming(FIXED_WEIGHTS)
    found = []
    for each, size, total, level, (groups, log_p), log_mean in zip(
        partitions, sizes, totals, levels, evidence, log_means, strict=True
    ):
        selected = np.zeros(each.count, dtype=bool)
        selected[groups] = True
        divisor = max(total, 1) * (steps.harmonic(max(total, 1)) if dependence == "any" else 1)
        rate = "FDR" if size is None else "group FDR"
        found.append(
            Layer(
                partition=each,
                selected=selected,
                m=total,
                guarantee=replace(guarantee, error_rate=rate, level=level),
                thresholds=np.full(len(groups), level * len(groups) / divisor),
                scale=scale,
                selected_log_p=log_p,
                evidence_source=partial(_all_evidence, divided, each, size, combine, log_mean),
            )
        )
    rejected = np.zeros(len(family.values), dtype=bool)
    rejected[rows] = True
    options = {"combine": combine, "dependence": dependence}
    return layered_result(entries.P_FILTER, family, found, rejected, options=options)


def _sizes(partition: Partition, counted: Ints | None, family: Family) -> Ints | None:
    """The counted members of each group; None where each hypothesis stands alone."""
    if partition.codes is None or partition.count == len(family.values):
        return None
    codes = partition.codes if counted is None else partition.codes[counted]
    return np.bincount(codes, minlength=partition.count)


def _group_evidence(
    leaves: Evidence, partition: Partition, sizes: Ints | None, combine: Combine, ceiling: float
) -> Evidence:
    codes = partition.of(leaves.groups)
    if sizes is not None:
        return aggregation.aggregate(leaves.log_p, codes, sizes, combine, ceiling)
    kept = np.flatnonzero(leaves.log_p <= ceiling)
    if partition.codes is not None:
        kept = kept[np.argsort(codes[kept])]
    return Evidence(codes[kept], leaves.log_p[kept])


def _all_evidence(
    family: Family, partition: Partition, sizes: Ints | None, combine: Combine, log_mean: float
) -> Evidence:
    leaves = aggregation.leaf_evidence(family, 0.0)
    return _scaled(_group_evidence(leaves, partition, sizes, combine, 0.0), log_mean)


def _log_mean_weight(weights: Floats | None, partition: Partition, counted: Ints | None) -> float:
    """The log of the mean weight of a layer's groups."""
    if weights is None:
        return 0.0
    codes = partition.of(np.arange(len(weights)))
    sizes = np.bincount(codes if counted is None else codes[counted], minlength=partition.count)
    means = aggregation.mean_weights(weights, codes, counted, sizes)[sizes > 0]
    return math.log(means.mean()) if len(means) else 0.0


def _scaled(evidence: Evidence, log_mean: float) -> Evidence:
    return (
        Evidence(evidence.groups, np.minimum(evidence.log_p + log_mean, 0))
        if log_mean
        else evidence
    )


def _filter(
    partitions: list[Partition],
    evidence: list[Evidence],
    totals: list[int],
    limits: list[float],
    rule: steps.Rule,
    counted: Ints | None,
) -> tuple[Ints, list[Evidence]]:
    """The rejected hypotheses, and each layer's selected groups.

    Each layer in turn steps up over its groups that still hold a hypothesis, and removes the
    rest. Nothing that is removed could be in a feasible set, so the fixed point is the largest.
    """
    evidence = list(evidence)
    finest_first = sorted(range(len(partitions)), key=lambda layer: -partitions[layer].count)
    rows = counted
    while True:
        before = None if rows is None else len(rows)
        for layer in finest_first:
            each, (groups, log_p) = partitions[layer], evidence[layer]
            flags = np.zeros(each.count, dtype=bool)
            if rows is not None:
                codes = each.of(rows)
                flags[codes] = True
                held = flags[groups]
                groups, log_p = groups[held], log_p[held]
                flags[codes] = False
            passed = stepwise.decide_values(log_p, rule, totals[layer], limits[layer], log=True)
            evidence[layer] = Evidence(groups[passed], log_p[passed])
            flags[groups[passed]] = True
            rows = np.flatnonzero(each.members(flags)) if rows is None else rows[flags[codes]]
        assert rows is not None
        if len(rows) == before:
            return rows, evidence
