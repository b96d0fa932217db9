"""Whether rows resemble those just before them, as in a series or among questions on a passage."""

import numpy as np
from scipy.special import ndtri

from soric.core.arrays import Floats

WINDOWS = (1, 6)


def _before(totals: Floats, window: int) -> Floats:
    """From running totals, the sum of up to `window` rows before each row but the first."""
    sums = totals[:-1].copy()
    sums[window:] -= totals[: max(len(sums) - window, 0)]
    return sums


def resemble(columns: Floats, chance: float, *, within: int = 0) -> bool:
    """Whether standardised rows resemble those just before them, in one column or on the whole.

    Each of those two is tried at each window, with this `chance` of a false alarm. With `within`,
    only a likeness beyond that to so many earlier rows counts, so slow changes do not.
    """
    (n, p), totals = columns.shape, columns.cumsum(axis=0)
    earlier = np.arange(1, n)[:, None]
    usual = _before(totals, within) / np.minimum(earlier, within) if within else 0
    for window in WINDOWS:
        terms = columns[1:] * (_before(totals, window) - np.minimum(earlier, window) * usual)
        terms = np.column_stack([terms, terms.sum(axis=1)])
        # Centring alone makes independent rows look this much unlike.
        sums = terms.sum(axis=0) + (0 if within else window * np.append(np.ones(p), p))
        spreads = np.sqrt(np.maximum(np.einsum("ij,ij->j", terms, terms), n * window / 4))
        if np.any(sums > -ndtri(chance / np.append(np.full(p, p), 1)) * spreads):
            return True
    return False
