"""What a stream keeps in order to allow for noise that neighbouring rows share."""

import math
from typing import NamedTuple, Self

import numpy as np

from soric.core.arrays import Floats
from soric.core.serial_noise import SerialNoise
from soric.core.waves import cosine_waves, t_margin

_MOST_SUMS, _WAVES = 256, 24
_SUSPECT, _CLEAR = 1.4, 2.5  # Standard errors of the waves' variance under independent noise.


class Series(NamedTuple):
    """The dependence along a stream.

    Attributes:
        least: The factor on each slope's variance that the first block calls for. Only whole rows
            show how much a fit hides, which matters while the stream is short.
        block: That block's size.
        sums: Of the scores, over `length` consecutive rows each. They merge as `n` grows.
    """

    least: Floats
    block: int
    sums: Floats
    length: int = 1
    n: int = 0

    @classmethod
    def first(cls, scores: Floats, residuals: Floats, X: Floats, inverse: Floats) -> Self:
        """The dependence in a first block, whose first column is the intercept's."""
        serial, least = SerialNoise.of(residuals, X), np.ones(len(inverse) - 1)
        if serial.clear:
            least = serial.inflation(X @ inverse[:, 1:])
        return cls(least, len(X), scores[:0]).extended(scores)

    def extended(self, rows: Floats) -> Self:
        """The same with more rows' scores."""
        sums, length, n = self.sums, self.length, self.n + len(rows)
        while n > length * _MOST_SUMS:
            sums, length = np.add.reduceat(sums, np.arange(0, len(sums), 2)), 2 * length
        found = np.zeros((-(-n // length), rows.shape[1]))
        found[: len(sums)] = sums
        starts = np.unique(np.arange(-(self.n % length), len(rows), length).clip(0))
        found[self.n // length :] += np.add.reduceat(rows, starts)
        return self._replace(sums=found, length=length, n=n)

    def inflation(self, inverse: Floats, meat: Floats) -> Floats:
        """The factor, at least 1, on each slope's variance, given the parts of its sandwich.

        It comes from the slowest cosine waves, with the margin of t.
        """
        slopes = inverse[:, 1:]
        usual = np.maximum(np.einsum("ij,ij->j", meat @ slopes, slopes), 1e-300)
        waves = cosine_waves(self.sums)[:_WAVES] @ slopes
        # Block k's own fit hides a share 1 / k of its total.
        df = _WAVES - math.log(min(self.n / self.block, _WAVES))
        ratios = np.einsum("ij,ij->j", waves, waves) * len(self.sums) / df / usual
        errors = (ratios - 1) * math.sqrt(df / 2)
        # Where most estimates show dependence, a low one is more likely chance than an exception.
        suspect = (errors > _CLEAR) | (errors.mean() > _SUSPECT)
        return np.asarray(np.maximum(suspect * ratios * t_margin(df), self.least))
