"""Top-down testing: BH on groups, and TreeBH on a hierarchy of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha
from soric.core.docstrings import documented
from soric.core.family import Family, Missing, check_family
from soric.core.guarantee import FIXED_WEIGHTS, POSITIVE_DEPENDENCE, VALID_PVALUES, Guarantee
from soric.core.labels import aligned
from soric.core.scales import Scale, from_log, level_on, reachable
from soric.core.statements import Assumption, Note
from soric.structured import aggregation, entries, overlap
from soric.structured.aggregation import Combine, Dependence, Evidence
from soric.structured.layers import Layer, LayeredDiscoveries, layered_result
from soric.structured.partitions import Partition, check_layers, leaves, parents_of, partition

_ALL_INDEPENDENT = Assumption("independent_tests", "The tests are independent.")


@dataclass(frozen=True)
class _Tree:
    """Layers that nest.

    Attributes:
        parents: For each layer, and last for the hypotheses, each node's parent.
        sizes: Likewise, the number of counted children of each parent.
        log_means: Likewise, the log of their mean weight, if there are weights.
        vouched: Whether the user declared the tests independent.
    """

    family: Family
    partitions: list[Partition]
    parents: list[Ints]
    sizes: list[Ints]
    combine: Combine
    log_means: list[Floats]
    vouched: bool

    @classmethod
    def grow(
        cls,
        family: Family,
        partitions: list[Partition],
        combine: Combine,
        weights: Floats | None,
        dependence: Dependence,
    ) -> "_Tree":
        if partitions[-1].codes is not None:
            partitions = [*partitions, leaves(family)]
        parents = parents_of(partitions)
        sizes: list[Ints] = []
        log_means: list[Floats] = []
        counted = aggregation.counted_leaves(family)
        for depth in reversed(range(len(partitions))):
            children = parents[depth] if counted is None else parents[depth][counted]
            count = partitions[depth - 1].count if depth else 1
            if depth and count == len(children) == len(family.values):
                sizes.insert(0, np.broadcast_to(1, count))
            else:
                sizes.insert(0, np.bincount(children, minlength=count))
            if weights is not None:
                weights = aggregation.mean_weights(weights, parents[depth], counted, sizes[0])
                log_means.insert(0, np.log(weights))
            counted = None if counted is None else np.flatnonzero(sizes[0])
        return cls(
            family, partitions, parents, sizes, combine, log_means, dependence == "independent"
        )

    def evidence(self, ceiling: float, top: int = 0) -> list[Evidence]:
        """From layer `top` down, the nodes whose log p-value is at most `ceiling`."""
        if self.combine not in aggregation.BY_SMALLEST:
            ceiling = 0.0
        found = [aggregation.leaf_evidence(self.family, ceiling)]
        for depth in range(len(self.partitions) - 1, top, -1):
            nodes, log_p = found[0]
            above = self.parents[depth][nodes]
            found.insert(
                0,
                aggregation.aggregate(
                    log_p, above, self.sizes[depth], self.combine, ceiling, vouched=self.vouched
                ),
            )
        for depth, means in enumerate(self.log_means[top:]):
            nodes, log_p = found[depth]
            found[depth] = Evidence(
                nodes, np.minimum(log_p + means[self.parents[top + depth][nodes]], 0)
            )
        return found

    def all_evidence(self, depth: int) -> Evidence:
        return self.evidence(0.0, depth)[0]


def _descend(tree: _Tree, guarantees: list[Guarantee], dependence: Dependence) -> list[Layer]:
    """Test the children of each selected node, at its share of their layer's level."""
    family, rule = tree.family, aggregation.step_rule(dependence)
    limits = [reachable(each.level, family.tolerance, log=True) for each in guarantees]
    evidence = tree.evidence(min(max(limits), 0.0))
    layers: list[Layer] = []
    chosen: Ints = np.zeros(1, np.intp)
    log_shares = np.zeros(1)
    for depth, (guarantee, limit) in enumerate(zip(guarantees, limits, strict=True)):
        sizes = tree.sizes[depth][chosen]
        nodes, log_p = evidence[depth]
        above = tree.parents[depth][nodes]
        if depth:
            tested = layers[-1].selected[above]
            nodes, log_p, above = nodes[tested], log_p[tested], above[tested]
        ranks = np.empty(len(tree.sizes[depth]), np.intp)  # Only the chosen are read.
        ranks[chosen] = np.arange(len(chosen))
        above = ranks[above]
        adjusted = aggregation.adjust_within(log_p, above, sizes, rule)
        passed = (adjusted <= limit + log_shares[above]) & (adjusted < 0)
        chosen, above = nodes[passed], above[passed]
        shares = np.bincount(above)[above] / sizes[above]
        if dependence == "any":
            shares /= steps.harmonic(sizes[above])
        log_shares = log_shares[above] + np.log(shares)
        selected = np.zeros(tree.partitions[depth].count, dtype=bool)
        selected[chosen] = True
        layers.append(
            Layer(
                partition=tree.partitions[depth],
                selected=selected,
                m=int(tree.sizes[depth].sum()),
                guarantee=guarantee,
                thresholds=guarantee.level * np.exp(log_shares),
                scale=family.scale,
                selected_log_p=log_p[passed],
                evidence_source=partial(tree.all_evidence, depth),
                parents=tree.parents[depth] if depth else None,
                above=tree.partitions[depth - 1] if depth else None,
            )
        )
    return layers


def _guarantees(
    levels: list[float], combine: Combine, dependence: Dependence, weights: Data
) -> list[Guarantee]:
    top = below = aggregation.assumptions(combine, dependence)
    if dependence != "any":
        # PRDS carries down the tree as `tree_bh` explains. Sums of evidence need independence.
        between = POSITIVE_DEPENDENCE if combine in aggregation.BY_SMALLEST else _ALL_INDEPENDENT
        below = (VALID_PVALUES, between, entries.FIXED_GROUPS)
    if weights is not None:
        top, below = (*top, FIXED_WEIGHTS), (*below, FIXED_WEIGHTS)
    guarantees = [
        Guarantee("selective FDR", level, "finite-sample", below)
        if depth
        else Guarantee("group FDR", level, "finite-sample", top)
        for depth, level in enumerate(levels)
    ]
    if combine in aggregation.BY_SMALLEST or dependence == "independent":
        return guarantees
    return [each.if_independent() for each in guarantees]


@documented(entries.TREE_BH)
def tree_bh(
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
    """Test a hierarchy from the top by TreeBH, going down only into selected groups.

    The children of a selected group are tested by BH, at their layer's level times the share
    selected in each family on the path from the root. Each layer's selective FDR is controlled:
    the false share in each tested family, averaged up the tree. That is not the pooled FDR of
    the layer's discoveries, for which there is `p_filter`.

    Why this holds under PRDS, at any levels: a null node adds the mean of
    1{p <= level T} / T over the product of the family sizes on its path, where T, the product of
    the shares selected there, never rises with a p-value. A Simes or Bonferroni p-value splits that
    into like terms for the node's tests, and Blanchard and Roquain (2008) bound each by the level.

    Args:
        layers: Label arrays, coarsest first: a list, a mapping from names, or a frame. A group
            has one parent. Where a branch is shallow, leave its labels missing.
        alpha: One level for all layers and for the single hypotheses below them; or a level per
            layer, with one more if single hypotheses are to be tested too.
        weights: Fixed weights, one per test. A group's weight is the mean of its members'.
        combine: How a group's p-value comes from its children's: "simes" (the default),
            "bonferroni", "reshaped" (Simes times 1 + 1/2 + ... + 1/n), "fisher" or "stouffer".
        dependence: "any" uses BY in every family, and by default the reshaped combination.
            "fisher" and "stouffer" decline groups that look correlated, unless it is "independent".

    Returns:
        Each layer's groups, discoveries and guarantee in `layers`, and a decision per test in
        `rejected`.

    Examples:
        >>> import soric
        >>> p = [0.0001, 0.4, 0.003, 0.01, 0.6, 0.9]
        >>> genes = ['a', 'a', 'b', 'b', 'c', 'c']
        >>> [layer.n_selected for layer in soric.structured.tree_bh(p, [genes]).layers]
        [2, 3]
    """
    combine = aggregation.check_combination(combine, dependence)
    family = check_family(p, scale=scale, missing=missing, flat=True)
    partitions, levels = check_layers(layers, alpha, family, p, weights, padded=True)
    divided, units = aggregation.weighted(family, weights, combine)
    tree = _Tree.grow(divided, partitions, combine, units, dependence)
    found = _descend(tree, _guarantees(levels, combine, dependence, weights), dependence)
    options = {"combine": combine, "dependence": dependence}
    return layered_result(entries.TREE_BH, family, found, found[-1].in_selected, options=options)


@documented(entries.GROUP_BH)
def group_bh(
    p: Data,
    groups: Data,
    *,
    alpha: float = 0.05,
    within: bool | float = False,
    weights: Data = None,
    combine: Combine | None = None,
    dependence: Dependence = "positive",
    scale: Scale = "p",
    missing: Missing = "omit",
) -> LayeredDiscoveries:
    """Control the false discovery rate among groups, by BH on each group's Simes p-value.

    Args:
        groups: One label per p-value. Or sets that may overlap: a list of labels per p-value,
            or a mapping from each set's name to its members, as `tables.read_gmt` gives. Members
            are labels of `p`, or positions if it has no whole-number labels.
        alpha: The level of the FDR among groups.
        within: True, or a level of its own, to test inside the selected groups too, by BH at
            that level times the share of groups selected. `rejected` then marks single
            discoveries, and the FDR averaged over selected groups is controlled. Otherwise
            `rejected` and `adjusted` repeat each group's for its members.
        weights: Fixed weights, one per test. A group's weight is the mean of its members'.
        combine: As for `tree_bh`.
        dependence: As for `tree_bh`.

    Returns:
        Each layer's groups, discoveries and guarantee in `layers`, and a decision per test in
        `rejected`.

    Examples:
        >>> import soric
        >>> p = [0.0001, 0.4, 0.003, 0.01, 0.6, 0.9]
        >>> genes = ['a', 'a', 'b', 'b', 'c', 'c']
        >>> soric.structured.group_bh(p, genes).layers[0].selected
        array([ True,  True, False])
    """
    combine = aggregation.check_combination(combine, dependence)
    levels = [check_alpha(alpha)]
    if within is not False:
        levels.append(levels[0] if within is True else check_alpha(within, "within"))
    family = check_family(p, scale=scale, missing=missing, flat=True)
    aligned(p=p, groups=groups, weights=weights)
    divided, units = aggregation.weighted(family, weights, combine)
    notes: tuple[Note, ...] = ()
    if overlap.overlaps(groups):
        grouped, notes = overlap.memberships(groups, family)
        assert grouped.rows is not None
        divided = overlap.repeated(divided, grouped.rows)
        units = None if units is None else units[grouped.rows]
    else:
        grouped = replace(partition(groups, "groups", len(family.values)), name="group")
    members = replace(leaves(divided), rows=grouped.rows, total=grouped.total)
    tree = _Tree.grow(divided, [grouped, members], combine, units, dependence)
    found = _descend(tree, _guarantees(levels, combine, dependence, weights), dependence)
    repeats = not within and grouped.rows is None
    return layered_result(
        entries.GROUP_BH,
        family,
        found,
        found[-1].in_selected,
        notes,
        adjusted_source=partial(_adjusted, family, found[0], dependence) if repeats else None,
        options={"combine": combine, "dependence": dependence},
    )


def _adjusted(family: Family, layer: Layer, dependence: Dependence) -> Floats:
    """Each group's adjusted p-value, repeated for its members."""
    present = ~np.isnan(layer.log_p)
    logs = np.full(len(present), np.nan)
    rule = aggregation.step_rule(dependence)
    logs[present] = stepwise.adjust_values(layer.log_p[present], rule, log=True)
    adjusted = from_log(logs, family.scale)
    towards_level = np.maximum if family.scale == "neglog10" else np.minimum
    level = level_on(family.scale, layer.alpha)  # A group that met it by tolerance gets it.
    adjusted[layer.selected] = towards_level(adjusted[layer.selected], level)
    return np.where(np.isnan(family.values), np.nan, adjusted[layer.codes])
