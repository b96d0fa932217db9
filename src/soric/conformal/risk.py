"""Conformal risk control: the least cautious setting whose expected loss is small enough."""

import math
from typing import Any, ClassVar

import numpy as np

from soric.conformal import entries
from soric.conformal.losses import as_settings, check_target, loss_table
from soric.conformal.serial import PLAIN, order_of_losses
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_number
from soric.core.display import cell
from soric.core.docstrings import documented
from soric.core.results import Result, result_type
from soric.core.statements import InputError, Note


def _first_within(risks: Floats, alpha: float) -> int | None:
    met = risks <= alpha * (1 + TOLERANCE)
    return int(met.argmax()) if met.any() else None


@result_type
class RiskControl(Result):
    """The least cautious setting whose expected loss is at most `alpha`.

    Attributes:
        index: Its position, or None if no setting qualifies.
        settings: All the settings.
        risks: Each one's mean loss.
        adjusted_risks: The same, with one more point whose loss is the bound. The losses of a
            time series count double.

    Examples:
        >>> from soric import conformal
        >>> losses = [[1, 0, 0]] * 90 + [[1, 1, 0]] * 10
        >>> conformal.risk_control(losses).risks.tolist()
        [1.0, 0.1, 0.0]
    """

    index: int | None
    settings: Array
    risks: Floats
    adjusted_risks: Floats

    plots: ClassVar[tuple[str, ...]] = ("conformal.risk",)

    @property
    def setting(self) -> Any:
        """The chosen setting, or None."""
        return None if self.index is None else self.settings.item(self.index)

    def claim(self) -> str:
        if self.index is None:
            return f"No setting is shown to have an expected loss of at most {self.alpha:g}."
        return f"Setting {cell(self.setting)} has {self.guarantee.headline}."

    def at_level(self, alpha: float) -> str | None:
        index = _first_within(self.adjusted_risks, alpha)
        return "no setting" if index is None else f"setting {cell(self.settings.item(index))}"

    def summary(self) -> dict[str, Any]:
        return {"setting": self.setting, "index": self.index}

    def columns(self) -> dict[str, Array]:
        risks = {"risk": self.risks, "adjusted_risk": self.adjusted_risks}
        return {"candidate": self.settings, **risks}

    def leading_rows(self, count: int) -> Ints:
        distances = np.abs(np.arange(len(self.risks)) - (self.index or 0))
        return np.sort(np.argsort(distances, kind="stable")[:count])


@documented(entries.RISK_CONTROL)
def risk_control(
    losses: Data,
    settings: Data = None,
    *,
    alpha: float = 0.1,
    bound: float = 1.0,
    robust: bool = True,
) -> RiskControl:
    """Conformal risk control: a setting whose expected loss on a new point is at most `alpha`.

    It is the first at which (sum of losses + bound) / (n + 1) is at most `alpha`.

    Args:
        losses: Calibration points by settings, or a function from a setting to every point's
            loss. No point's loss may rise from one setting to the next.
        settings: The candidates, from least to most cautious. By default 0, 1, ...
        alpha: The limit on the expected loss of a new point.
        bound: The largest loss that is possible, not the largest that was seen.
        robust: Count each loss several times if the rows behave as a time series, to allow
            for drift, or decline too strong a one.

    Returns:
        The chosen `setting`, None if none qualifies, and every setting's risk.

    Examples:
        >>> from soric import conformal
        >>> losses = [[1, 0, 0]] * 90 + [[1, 1, 0]] * 10
        >>> conformal.risk_control(losses, [0.1, 0.5, 0.9], alpha=0.2).setting
        0.5
    """
    bound = check_number(bound, "bound", positive=True)
    alpha, named = check_target(alpha, "alpha", bound), as_settings(settings, losses)
    table, slack, dates = loss_table(losses, named, bound, "losses")
    steps = np.diff(table, axis=1)
    if (rises := steps > slack).any():
        row, column = np.unravel_index(np.argmax(rises), rises.shape)
        backwards = "No loss ever falls: reverse the settings, or " if steps.min() >= -slack else ""
        raise InputError(
            "losses",
            f"losses[{row}] rises from {table[row, column]:g} to {table[row, column + 1]:g} at "
            f"column {column + 1}; risk_control needs a monotone loss that never rises. "
            f"{backwards}{'u' if backwards else 'U'}se learn_then_test (Learn-then-Test), which "
            "takes any bounded loss.",
        )
    n, totals = len(table), table.sum(axis=0)
    order = order_of_losses(table, robust, dates)
    share = alpha / bound
    adjusted = share / order.level(share, n) * (totals + bound) / (n + 1)
    index, notes = _first_within(adjusted, alpha), []
    if index is None:
        needed = math.ceil(bound / alpha * (1 - TOLERANCE)) - 1
        notes.append(
            Note(
                "no_setting",
                f"alpha = {alpha:g} needs at least {needed:,} calibration points, not {n:,}."
                if n < needed
                else f"The most cautious setting reaches only {adjusted[-1]:.4g}; add safer ones.",
            )
        )
    elif order != PLAIN:
        # A row's error is the number of settings at which it has any loss.
        index += math.ceil(order.margin(share, 1.0 * np.count_nonzero(table > slack, axis=1)))
        if index >= len(totals):
            index = len(totals) - 1
            short = "The allowance for drift reaches past the last setting; add safer ones."
            notes.append(Note("last_setting", short))
    found = RiskControl(
        procedure=entries.RISK_CONTROL,
        guarantee=entries.RISK_CONTROL.guarantee(alpha),
        alpha=alpha,
        notes=tuple(notes),
        options={"bound": bound, "n_calibration": n},
        index=index,
        settings=np.arange(len(totals)) if named is None else named,
        risks=totals / n,
        adjusted_risks=adjusted,
    )
    return order.marked(found)
