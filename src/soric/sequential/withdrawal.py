"""When the t-test sets its evidence aside, because a huge value has shown its spread to be wrong.

That only raises the p-value, so the level holds. E-values, and so `monitor`, are not touched.
"""

from collections.abc import Mapping
from typing import Any

from soric.core.monitoring import OUTLIERS_REACH
from soric.core.statements import Note
from soric.sequential.contrasts import Contrast

_HUGE = 10.0  # In standard deviations of the values before it.
WITHDRAWN = Note(
    "withdrawn",
    "An earlier rejection was withdrawn: a huge value showed that the looks before it had missed "
    "a long tail. BoundedMean, given bounds, allows for such values from the start.",
)


def overturns(before: tuple[Any, ...], now: Contrast, null: float) -> Any:
    """Whether a look shows that the earlier ones had missed a long tail, and undoes their lead.

    `before` is the previous look's estimate, squares and degrees of freedom. The new values must
    be huge, double the variance, pull towards the null and leave no plain effect.
    """
    estimate, squares, df = before
    huge = (now.squares - squares) * df > _HUGE**2 * squares
    doubled = (now.squares * df > 2 * squares * now.df) & (squares > 0)
    pulled = (now.estimate - estimate) * (estimate - null) < 0
    distance = now.estimate - null
    unclear = now.information * distance * distance * now.df < OUTLIERS_REACH**2 * now.squares
    return huge & doubled & pulled & unclear


def withdrawn(state: dict[str, Any], log_e: float = 0.0) -> dict[str, Any]:
    """The state with its evidence set aside. `log_e` is the peak of looks not yet in it."""
    most = max(state["log_withdrawn"], state["log_peak"], log_e)
    return state | {"log_peak": 0.0, "side": 0, "log_withdrawn": most}


def last_look(state: Mapping[str, Any]) -> tuple[float, float, float]:
    """The estimate, sum of squares and degrees of freedom."""
    (n, mean, squares), (n_y, mean_y, squares_y) = state["x"], state["y"]
    return mean - mean_y, squares + squares_y, n + n_y - state["arms"]
