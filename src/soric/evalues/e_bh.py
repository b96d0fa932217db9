"""e-BH: the core's step-up routine, run on 1 / e."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from soric.core import display, steps, stepwise
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, refuse
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.evalues import (
    AggregateEValues,
    EScale,
    check_evalues,
    exponential,
    refuse_aggregate,
)
from soric.core.family import Family, FamilySize, Missing, check_family
from soric.core.guarantee import ANY_DEPENDENCE
from soric.core.labels import aligned, row_labels
from soric.core.results import result_type
from soric.core.scales import to_log
from soric.core.weighting import assuming_weights
from soric.evalues import entries


@result_type
class EDiscoveries(Discoveries):
    """Discoveries from e-values. `p` holds min(1, 1 / e), and `adjusted` is a level, as for p.

    Attributes:
        log_e: Natural logarithms of the e-values.
        weights: The weights as used, with mean 1 over each family, if any were given.
        aggregate: Whether the e-values were valid only in aggregate.

    Examples:
        >>> import soric
        >>> soric.evalues.ebh([200, 45, 3, 0.1]).adjusted.round(3)
        array([0.02 , 0.044, 0.444, 1.   ])
    """

    log_e: Floats
    weights: Floats | None = None
    aggregate: bool = False

    plots: ClassVar[tuple[str, ...]] = ("evidence.boundary", "discoveries.levels")

    @property
    def e(self) -> Floats:
        """The e-values."""
        return exponential(self.log_e)

    def columns(self) -> dict[str, Array]:
        shown = {"log_e": self.log_e.ravel()} if self.scale == "log" else {"e": self.e.ravel()}
        shown |= super().columns()
        if self.weights is not None:
            shown["weight"] = self.weights.ravel()
        return {name: values for name, values in shown.items() if name not in ("p", "log_p")}

    def at_level(self, alpha: float) -> str | None:
        # Induced scores are made for one level, and find nothing just below it.
        return None if self.aggregate else super().at_level(alpha)

    def leading_rows(self, count: int) -> Ints:
        rows = np.flatnonzero(self.rejected) if self.n_rejected else np.arange(self.rejected.size)
        return rows[display.smallest(-self.log_e.ravel()[rows], count)]


def reciprocal_family(
    e: Data,
    scale: EScale,
    use: str,
    m: FamilySize = None,
    by: Data = None,
    missing: Missing = "omit",
    axis: int | None = None,
) -> tuple[Family, Floats]:
    """The family whose values are 1 / e, not capped at 1, and the logarithms of the e-values."""
    values, tolerance = check_evalues(e, scale, use)
    if missing == "raise":
        refuse(np.isnan(values), values, "e", "missing='raise' allows no missing values.")
    aligned(e=e, by=by)
    log = scale == "log"
    with np.errstate(divide="ignore", over="ignore"):
        reciprocals = np.asarray(0.0 - values if log else 1 / np.abs(values))  # abs, for -0.0.
    capped = np.minimum(reciprocals, 0.0 if log else 1.0)
    family = check_family(capped, m, by, "log" if log else "p", missing, axis, name="e")
    family.values, family.tolerance = reciprocals.ravel(), tolerance
    family.labels = row_labels(e) if values.ndim == 1 else None
    return family, values.copy() if log else to_log(values, "p")


@documented(entries.EBH)
def ebh(
    e: Data,
    *,
    weights: Data = None,
    mean_weight: float | None = None,
    alpha: float = 0.05,
    m: FamilySize = None,
    by: Data = None,
    scale: EScale = "e",
    missing: Missing = "omit",
    axis: int | None = None,
) -> EDiscoveries:
    """Control the false discovery rate under any dependence by e-BH, the BH procedure for e-values.

    Reject the k largest e-values, for the largest k with e(k) >= m / (alpha k).

    Args:
        e: E-values, or `AggregateEValues`, which allow no `weights`, `by` or `axis`.
        weights: Fixed weights, rescaled to mean 1; the rule runs on weight * e.
        alpha: The FDR level.
        m: The number of tests made, where `e` holds only some. The rest count as e = 0.
        scale: "e", or "log" for natural logarithms. `adjusted` is then a logarithm too.

    Returns:
        The decisions in `rejected`, and in `adjusted` the least level that rejects each.

    Examples:
        >>> import soric
        >>> soric.evalues.ebh([200, 45, 3, 0.1]).rejected
        array([ True,  True, False, False])
    """
    alpha = check_alpha(alpha)
    guarantee = entries.EBH.guarantee(alpha)
    if isinstance(e, AggregateEValues):
        if weights is not None or by is not None or axis is not None:
            refuse_aggregate(e, "Weighting or splitting a family")
        given = e.log if scale == "log" else e.values
        family, _ = reciprocal_family(given, scale, "ebh", m, missing=missing)
        family.labels, log_e = e.labels, e.log
        guarantee = replace(guarantee, assumptions=(entries.AGGREGATE,), condition=e.condition)
        guarantee = guarantee.assuming(*e.assumptions or [ANY_DEPENDENCE], kind=e.kind)
    else:
        family, log_e = reciprocal_family(e, scale, "ebh", m, by, missing, axis)
    values = scaled = None
    if weights is not None:
        aligned(e=e, by=by, weights=weights)
        scaled = family.check_weights(weights, mean_weight)
        values = stepwise.divide_by_weights(family, scaled)
        guarantee = assuming_weights(guarantee, family)
    return stepwise.discover(
        entries.EBH,
        family,
        steps.BH,
        alpha,
        values=values,
        guarantee=guarantee,
        result=EDiscoveries,
        log_e=log_e,
        aggregate=isinstance(e, AggregateEValues),
        weights=None if scaled is None else scaled.reshape(log_e.shape),
    )
