"""What the knockoff filters return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.results import result_type


@result_type
class FeatureDiscoveries(Discoveries):
    """Features found to matter. Another level needs no new draw or fit.

    Attributes:
        refilter: Gives what is rejected at another level. None leaves that to `adjusted`.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> X = np.random.default_rng(0).standard_normal((200, 5))
        >>> y = X[:, :1].sum(axis=1) + np.random.default_rng(1).standard_normal(200)
        >>> knockoffs.crt(X, y).at_level(0.001)
        '1 discovery'
    """

    refilter: Callable[[float], Bools] | None = None

    def at_level(self, alpha: float) -> str | None:
        if self.refilter is None:
            return super().at_level(alpha)
        return counted(int(np.count_nonzero(self.refilter(alpha))), "discovery", "discoveries")


@result_type
class Selection(FeatureDiscoveries):
    """The features selected by knockoffs. With `groups=`, each row is a group.

    Attributes:
        W: The statistic of each row; with several draws, its mean.
        threshold: Rows with W at least this are selected. None with several draws.
        draws: Each draw's statistics, draws by rows.
        frequency: With several draws, the share in which each row was selected.
        evalues: With several draws, each row's mean e-value.
        codes: With groups, the row to which each feature belongs.
        group: Where linked features were tested together but keep their rows, the position of the
            first of each one's group. A group counts once in `m` and in the error rate.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> X = np.random.default_rng(0).standard_normal((200, 30))
        >>> y = X[:, :12].sum(axis=1) + np.random.default_rng(1).standard_normal(200)
        >>> knockoffs.select(X, y, rng=0).selected[:3].tolist()
        [0, 1, 2]
    """

    W: Floats
    threshold: float | None
    draws: Floats
    frequency: Floats | None = None
    evalues: Floats | None = None
    codes: Ints | None = None
    group: Ints | None = None

    plots: ClassVar[tuple[str, ...]] = ("knockoffs.statistics", "knockoffs.frequencies")

    @property
    def selected(self) -> Ints:
        """The positions of the selected columns of X."""
        return np.flatnonzero(self.rejected if self.codes is None else self.rejected[self.codes])

    def claim(self) -> str:
        if self.group is not None:
            found, held = len(np.unique(self.group[self.rejected])), self.n_rejected
            tested = f"{counted(self.m, 'group')} of linked features"
            selected = f"{found:,} of {tested} selected ({held:,} in all)"
            return f"{selected}, with {self.guarantee.headline}."
        rows = counted(self.m, "feature" if self.codes is None else "group")
        return f"{self.n_rejected:,} of {rows} selected, with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        return {"m": self.m, "n_rejected": self.n_rejected, "threshold": self.threshold}

    def columns(self) -> dict[str, Array]:
        names = ("W", "frequency", "evalues", "adjusted", "rejected")
        columns = {name: found for name in names if (found := getattr(self, name)) is not None}
        if self.group is not None:
            columns["group"] = self.group if self.labels is None else self.labels[self.group]
        return columns

    def leading_rows(self, count: int) -> Ints:
        strength = self.W if self.evalues is None else self.evalues
        return np.lexsort((-self.W, -strength))[: min(count, self.n_rejected or count)]


@dataclass(frozen=True)
class Layer:
    """One resolution of a multilayer selection.

    Attributes:
        names: The groups' labels.
        codes: The group of each feature.
        W: Each group's statistic.
        threshold: The least W that a selected group can have.
        rejected: The groups that hold a selected feature.
        level: The bound on the FDR among those groups.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> found = knockoffs.multilayer_filter(np.ones(80), [None, np.arange(80) // 2])
        >>> int(found.layers[1].rejected.sum())
        40
    """

    names: Array
    codes: Ints
    W: Floats
    threshold: float
    rejected: Bools
    level: float


@result_type
class LayeredSelection(FeatureDiscoveries):
    """The features whose group is selected in every layer.

    Attributes:
        layers: Each layer's groups, statistics and selection.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> found = knockoffs.multilayer_filter(np.ones(80), [None, np.arange(80) // 2])
        >>> len(found.selected), len(found.layers)
        (80, 2)
    """

    layers: tuple[Layer, ...]

    plots: ClassVar[tuple[str, ...]] = ("knockoffs.layers",)

    @property
    def selected(self) -> Ints:
        """The positions of the selected columns of X."""
        return np.flatnonzero(self.rejected)

    def claim(self) -> str:
        each = ", ".join(f"{one.rejected.sum():,} of {len(one.W):,}" for one in self.layers)
        found = f"{self.n_rejected:,} of {counted(self.m, 'feature')} selected"
        return f"{found} (groups by layer: {each}), with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        layers = [
            {"n_rejected": int(one.rejected.sum()), "threshold": one.threshold, "level": one.level}
            for one in self.layers
        ]
        return {"m": self.m, "n_rejected": self.n_rejected, "layers": layers}

    def columns(self) -> dict[str, Array]:
        found = {f"W_{place}": one.W[one.codes] for place, one in enumerate(self.layers)}
        return {**found, "rejected": self.rejected}
