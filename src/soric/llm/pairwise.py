"""A table of differences between pairs of models, and the levels of its intervals."""

from typing import Any, ClassVar

import numpy as np

from soric.core.arrays import Array, Floats
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.guarantee import ANY_DEPENDENCE, Guarantee
from soric.core.results import result_type
from soric.llm import entries


@result_type
class PairwiseDifferences(Discoveries):
    """One row for each pair of models. `rejected` marks the real differences.

    Attributes:
        task: Each row's task.
        model: Its first model.
        versus: Its second model, or the baseline.
        difference: The mean score of `model` minus that of `versus`.
        se: Its standard error, clustered if the items are; NaN where the data show no spread.
        better: The better model of each real difference, and None elsewhere.
        lower: Lower limits for `difference`. An interval leaves out 0 exactly where `rejected`.
            It is NaN where an FDR correction reports nothing, or where it would disagree.
        upper: Upper limits.
        interval_guarantee: What the limits promise.

    Examples:
        >>> from soric import llm
        >>> llm.compare_from_summary({"a": 0.8, "b": 0.6}, n=500).better.tolist()
        ['a']
    """

    task: Array
    model: Array
    versus: Array
    difference: Floats
    se: Floats
    better: Array
    lower: Floats
    upper: Floats
    interval_guarantee: Guarantee

    plots: ClassVar[tuple[str, ...]] = ("llm.heatmap", *Discoveries.plots[:2])

    def claim(self) -> str:
        found = counted(self.n_rejected, "real difference")
        return f"{found} among {counted(self.m, 'comparison')}, with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        return {
            "m": self.m,
            "n_rejected": self.n_rejected,
            "interval_guarantee": self.interval_guarantee.to_dict(),
        }

    def columns(self) -> dict[str, Array]:
        names = ("task", "model", "versus", "difference", "se", "lower", "upper")
        own = {name: getattr(self, name) for name in names}
        return own | super().columns() | {"better": self.better}


def simultaneous(alpha: float) -> Guarantee:
    """The promise that all the intervals hold at once."""
    return Guarantee("simultaneous coverage", 1 - alpha, "asymptotic", (entries.MANY_UNITS,))


def interval_levels(found: Discoveries, differences: Floats) -> tuple[Floats, Guarantee]:
    """Every row's level under FWER control; under FDR control, the reported rows' FCR levels."""
    if found.guarantee.error_rate == "FWER":
        return np.full(found.m, found.alpha / found.m), simultaneous(found.alpha)
    from soric.selective import fcr

    dependence: Any = "any" if found.guarantee.assumes(ANY_DEPENDENCE) else "independent"
    chosen = fcr(differences, 1.0, found, dependence=dependence, alpha=found.alpha)
    levels = np.full(found.m, np.nan)
    levels[chosen.indices] = chosen.levels
    return levels, chosen.guarantee.assuming(entries.MANY_UNITS, kind="asymptotic")
