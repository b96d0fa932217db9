"""Discoveries at several resolutions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.catalog import Procedure
from soric.core.checks import TOLERANCE
from soric.core.discoveries import Discoveries
from soric.core.family import Family
from soric.core.guarantee import Guarantee
from soric.core.results import result_type
from soric.core.scales import Scale, from_log, reachable, to_log
from soric.core.statements import InputError, Note
from soric.structured.aggregation import Evidence
from soric.structured.partitions import Partition


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """The groups at one resolution, in the sorted order of their labels.

    Attributes:
        selected: True for each group that is a discovery.
        m: The number of groups counted.
        guarantee: The promise for this layer's discoveries.
        thresholds: For each selected group, the cut-off that its p-value met (a plain p-value).
        parents: In a tree, each group's position in the layer above.
        partition: Which hypotheses each group holds.
        scale: The scale of `p`.
        selected_log_p: The log p-value of each selected group.
        evidence_source: What computes every group's p-value when it is first asked for.
        above: In a tree, the partition of the layer above.

    Examples:
        >>> import soric
        >>> p = [0.0001, 0.4, 0.003, 0.01, 0.6, 0.9]
        >>> genes = ['a', 'a', 'b', 'b', 'c', 'c']
        >>> soric.structured.group_bh(p, genes).layers[0].p
        array([2.e-04, 6.e-03, 9.e-01])
    """

    partition: Partition
    selected: Bools
    m: int
    guarantee: Guarantee
    thresholds: Floats
    scale: Scale
    selected_log_p: Floats
    evidence_source: Callable[[], Evidence]
    parents: Ints | None = None
    above: Partition | None = None

    @property
    def name(self) -> str:
        """The layer's name: its key, its column, or its position."""
        return self.partition.name

    @property
    def alpha(self) -> float:
        """The layer's error level."""
        return self.guarantee.level

    @property
    def labels(self) -> Array:
        """The label of each group."""
        labels = self.partition.labels
        return np.arange(len(self.selected)) if labels is None else np.asarray(labels)

    @property
    def codes(self) -> Ints:
        """For each hypothesis, or each membership if groups overlap, the position of its group."""
        codes = self.partition.codes
        return np.arange(len(self.selected)) if codes is None else codes

    @property
    def n_selected(self) -> int:
        """The number of discoveries."""
        return len(self.thresholds)

    @property
    def in_selected(self) -> Bools:
        """For each hypothesis, whether its group is a discovery."""
        return self.partition.members(self.selected)

    @cached_property
    def log_p(self) -> Floats:
        """Each group's p-value as a natural logarithm; NaN if all its members are missing."""
        evidence = self.evidence_source()
        values = np.full(len(self.selected), np.nan)
        values[evidence.groups] = evidence.log_p
        return values

    @property
    def p(self) -> Floats:
        """Each group's p-value, on the scale of the input."""
        return from_log(self.log_p, self.scale)

    def columns(self, *, everything: bool = False) -> dict[str, Array]:
        """The discoveries, or with `everything` all groups, smallest p-value first."""
        groups = np.arange(len(self.selected)) if everything else np.flatnonzero(self.selected)
        log_p = self.log_p if everything else self.selected_log_p
        found = {"group": self.labels[groups]}
        if self.above is not None and self.parents is not None:
            found["parent"] = self.above.labels[self.parents[groups]]
        found["size"] = np.bincount(self.codes, minlength=len(self.selected))[groups]
        found["p" if self.scale == "p" else f"{self.scale}_p"] = from_log(log_p, self.scale)
        found |= {"selected": self.selected} if everything else {"threshold": self.thresholds}
        order = np.argsort(log_p, kind="stable")
        return {name: values[order] for name, values in found.items()}

    def to_frame(self, backend: str | None = None, *, everything: bool = False) -> Any:
        """The discoveries, or with `everything` all groups, as a frame of the `backend`."""
        return display.frame(self.columns(everything=everything), None, backend)

    def __repr__(self) -> str:
        name = display.printable(self.name)
        return f"<Layer {name}: {self.n_selected:,} of {self.m:,}, {self.guarantee}>"


@result_type
class LayeredDiscoveries(Discoveries):
    """Discoveries at several resolutions. `rejected` has one entry per hypothesis.

    Attributes:
        layers: Each layer's groups, discoveries and guarantee. `guarantee` is the finest one's.

    Examples:
        >>> import soric
        >>> p = [0.0001, 0.4, 0.003, 0.01, 0.6, 0.9]
        >>> genes = ['a', 'a', 'b', 'b', 'c', 'c']
        >>> soric.structured.group_bh(p, genes).layer('group').n_selected
        2
    """

    layers: tuple[Layer, ...]

    plots: ClassVar[tuple[str, ...]] = (
        "structured.layers",
        "discoveries.ranks",
        "discoveries.histogram",
    )

    def layer(self, which: int | str) -> Layer:
        """The layer `which`, a position or a name."""
        names = [each.name for each in self.layers]
        if which in names:
            return self.layers[names.index(str(which))]
        if isinstance(which, int) and -len(names) <= which < len(names):
            return self.layers[which]
        raise InputError("layer", f"No layer is {which!r}; they are {', '.join(map(repr, names))}.")

    def to_frame(self, backend: str | None = None, *, layer: int | str | None = None) -> Any:
        """One row per hypothesis, or with `layer` that layer's discoveries."""
        if layer is None:
            return super().to_frame(backend)
        from_pandas = hasattr(self.labels, "get_loc")
        return self.layer(layer).to_frame(backend or ("pandas" if from_pandas else None))

    def at_level(self, alpha: float) -> str | None:
        if self.adjusted is None:
            return None
        groups = self.layers[0]
        met = to_log(self.adjusted, self.scale) <= reachable(alpha, TOLERANCE, log=True)
        return display.counted(len(np.unique(groups.codes[met])), "group")

    def claim(self) -> str:
        found = "; ".join(
            f"{each.name}: {each.n_selected:,} of {each.m:,}, with {each.guarantee}"
            for each in self.layers
        )
        return f"Discoveries by layer. {self.guarantee.qualified(found)}."

    def summary(self) -> dict[str, Any]:
        fields = ("name", "alpha", "m", "n_selected")
        layers = [{field: getattr(each, field) for field in fields} for each in self.layers]
        return {**super().summary(), "layers": layers}

    def columns(self) -> dict[str, Array]:
        found = super().columns()
        for number, each in enumerate(self.layers):
            if each.partition.codes is not None:
                name = f"{each.name}_{number}" if each.name in found else each.name
                if each.partition.rows is None:
                    found[name] = each.labels[each.codes]
                found[f"{name}_selected"] = each.in_selected
        return found


def layered_result(
    procedure: Procedure,
    family: Family,
    layers: list[Layer],
    rejected: Bools,
    notes: tuple[Note, ...] = (),
    **fields: Any,
) -> LayeredDiscoveries:
    """The result, whose own guarantee is that of the finest layer (the last, among equals)."""
    finest = max(reversed(layers), key=lambda each: len(each.selected))
    notes = family.notes() + notes
    if len(finest.selected) < len(finest.codes):
        notes += (
            Note(
                "group_members",
                "`rejected` marks the members of selected groups. The claim is that each such "
                "group holds an effect, not that each member does.",
            ),
        )
    if family.n_missing:
        rejected = rejected & ~np.isnan(family.values)
    family.given.flags.writeable = False  # The groups' p-values may yet be computed from it.
    return LayeredDiscoveries(
        procedure=procedure,
        guarantee=finest.guarantee,
        alpha=finest.alpha,
        notes=notes,
        labels=family.labels,
        rejected=rejected,
        m=family.m,
        n_missing=family.n_missing,
        scale=family.scale,
        p=family.given,
        layers=tuple(layers),
        **fields,
    )
