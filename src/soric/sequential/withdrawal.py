"""When a test sets its evidence aside, because a huge value has shown its spread to be wrong.

That only raises the p-value, so the level holds. E-values, and so `monitor`, are not touched.
"""

import math
from collections.abc import Mapping
from typing import Any

from soric.core.monitoring import OUTLIERS_REACH
from soric.core.statements import Note

# In standard deviations of the values before it. A burst raises the rate, and so looks smaller.
HUGE_VALUE, HUGE_BURST = 10.0, 7.0
_WITHDRAWN = Note(
    "withdrawn",
    "An earlier rejection was withdrawn: a huge value showed that the looks before it had missed "
    "a long tail. BoundedMean, given bounds, allows for such values from the start.",
)


def overturns(
    before: tuple[Any, ...], now: tuple[Any, ...], null: float, size: float = HUGE_VALUE
) -> Any:
    """Whether a look shows that the earlier ones had missed a long tail, and undoes their lead.

    `before` is the previous look's estimate, squares and degrees of freedom, and `now` starts as a
    `Contrast` does. The new values must reach `size`, double the variance, pull towards the null
    and leave no plain effect.
    """
    (old, old_squares, old_df), (estimate, information, squares, df) = before, now[:4]
    huge = (squares - old_squares) * old_df > size**2 * old_squares
    doubled = (squares * old_df > 2 * old_squares * df) & (old_squares > 0)
    pulled = (estimate - old) * (old - null) < 0
    distance = estimate - null
    unclear = information * distance * distance * df < OUTLIERS_REACH**2 * squares
    return huge & doubled & pulled & unclear


def withdrawn(state: dict[str, Any], log_e: float = 0.0) -> dict[str, Any]:
    """The state with its evidence set aside. `log_e` is the peak of looks not yet in it."""
    most = max(state["log_withdrawn"], state["log_peak"], log_e)
    return state | {"log_peak": 0.0, "side": 0, "log_withdrawn": most}


def withdrawal_notes(state: Mapping[str, Any], alpha: float, rejected: bool) -> tuple[Note, ...]:
    """A note if a rejection was withdrawn, and has not been made again."""
    once = state["log_withdrawn"] >= -math.log(alpha)
    return (_WITHDRAWN,) * (once and not rejected)


def last_look(state: Mapping[str, Any]) -> tuple[float, float, float]:
    """The estimate, sum of squares and degrees of freedom."""
    (n, mean, squares), (n_y, mean_y, squares_y) = state["x"], state["y"]
    return mean - mean_y, squares + squares_y, n + n_y - state["arms"]
