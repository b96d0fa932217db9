"""Twice the log likelihood ratio of a pattern in rank scores, against none.

Each is about the square of a z-score, and stays so in a handful of rows.
"""

import math

import numpy as np

from soric.core.arrays import Floats

_MOST = 0.999  # A perfect fit would be infinitely likely.
_UNIFORM_KURTOSIS = 1.8


def of_correlation(r: float, n: int) -> float:
    """For a positive correlation `r` in `n` pairs; 0 for a negative one."""
    return (2 - n) * math.log1p(-min(max(r, 0) ** 2, _MOST))


def of_shares(shares: Floats | float, even: Floats | float, df: int, most: float = _MOST) -> Floats:
    """For `shares` of a variance with `df` degrees of freedom that exceed their `even` ones."""
    shares = np.minimum(np.maximum(shares, even), most)
    ratios = even * np.log(even / shares) + (1 - even) * np.log((1 - even) / (1 - shares))
    return np.asarray(df * np.abs(ratios))


def tempered(deviance: float, kurtosis: float, n: int) -> float:
    """The `deviance` of a likeness between rows, as in Bernstein's inequality.

    Among many ties, the few rows that stand out can be neighbours by chance.
    """
    return deviance / (1 + max(kurtosis - _UNIFORM_KURTOSIS, 0) * math.sqrt(deviance / n) / 3)
