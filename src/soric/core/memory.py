"""Large arrays that are quick to touch for the first time."""

import numpy as np

from soric.core.arrays import Floats

_HUGE_PAGE = 1 << 18  # In floats: 2 MiB.


def fresh(count: int) -> Floats:
    """`np.empty(count)`, on whole huge pages if it is large.

    Linux maps an array's ragged ends 4 KiB at a time, which can take longer than a pass over it.
    """
    if count < _HUGE_PAGE:
        return np.empty(count)
    room = np.empty(count - count % _HUGE_PAGE + 2 * _HUGE_PAGE)
    return room[-room.ctypes.data // 8 % _HUGE_PAGE :][:count]
