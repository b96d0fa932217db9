"""A weighted sample of a stream's rows, which shows how the final fit differs from earlier ones."""

from typing import NamedTuple, Self

import numpy as np

from soric.core.arrays import Floats


class Reservoir(NamedTuple):
    """A priority sample (Duffield, Lund and Thorup 2007), whose weights may change as it goes.

    A sum over the sample, with each term divided by its row's chance, is unbiased for the sum
    over all the rows that were offered.
    """

    rows: Floats
    draws: Floats  # Uniform, and each row's for good.
    chances: Floats

    @classmethod
    def empty(cls, width: int) -> Self:
        """The sample of no rows."""
        return cls(np.empty((0, width)), np.empty(0), np.empty(0))

    def extended(self, rows: Floats, rng: np.random.Generator) -> Self:
        """This sample and all the new `rows`."""
        new = rows, rng.random(len(rows)), np.ones(len(rows))
        return type(self)(*(np.concatenate(pair) for pair in zip(self, new, strict=True)))

    def thinned(self, weights: Floats, size: int) -> Self:
        """At most `size` rows, with chances in proportion to `weights` as far as they can be."""
        if len(weights) <= size:
            return self
        keys = self.draws / weights
        order = np.argpartition(keys, size)
        kept, threshold = np.sort(order[:size]), keys[order[size]]
        chances = np.minimum(self.chances, weights * threshold)
        return type(self)(self.rows[kept], self.draws[kept], chances[kept])
