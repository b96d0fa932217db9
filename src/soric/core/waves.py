"""The variance of a total of dependent rows, from their slow cosine waves.

Dependence between neighbours leaves the slow waves with the variance of the total itself, and a
t statistic on them has a degree of freedom a wave (Lazarus, Lewis, Stock and Watson 2018).
"""

from typing import TypeVar

from soric.core.arrays import Floats

_Degrees = TypeVar("_Degrees", float, Floats)


def cosine_waves(series: Floats) -> Floats:
    """Each column's waves, slowest first and without its mean. Their squares add up to its own."""
    from scipy.fft import dct

    return dct(series, axis=0, norm="ortho")[1:]  # type: ignore[no-any-return]


def t_margin(df: _Degrees) -> _Degrees:
    """The factor on a variance from `df` waves that widens a normal 95% interval to about t's."""
    return 1 + 2.6 / df
