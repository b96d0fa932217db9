"""Covering every batch by spending a part of alpha on each."""

import math
from dataclasses import replace
from typing import TypeVar

from soric.conformal.classification import SetCalibration
from soric.conformal.ranks import LEAST_LEVEL
from soric.conformal.regression import IntervalCalibration
from soric.conformal.results import PredictionIntervals, PredictionSets
from soric.conformal.weighting import Batch, Strata
from soric.core.arrays import Data
from soric.core.checks import TOLERANCE
from soric.core.randomness import Seed
from soric.core.statements import Note

_Result = TypeVar("_Result", PredictionIntervals, PredictionSets)
_AHEAD = 10  # With no horizon, the first batch expects this many; each later one, one more.


class Spending:
    """Split conformal prediction at levels whose sum is at most alpha."""

    assumed = ()

    def __init__(self, alpha: float, horizon: int | None) -> None:
        self.alpha, self.remaining, self.horizon, self._n_batches = alpha, alpha, horizon, 0

    def _allowance(self, batch: Batch, strata: list[Strata]) -> tuple[float, float]:
        """Each new point's level, and what the batch then spends."""
        ahead = (self.horizon or 0) - self._n_batches
        share = 1 / (ahead if ahead > 0 else self._n_batches + _AHEAD)
        each, level = self.remaining / batch.size, 0.0
        sizes = {len(one[label]) for one in strata for label in batch.rows if label in one}
        # A level between two ranks buys no more than the lower. One rank is the least that excludes
        # anything, and may take up to half of what is left. Smaller groups are served first.
        for n in sorted(sizes - {0}):
            ranks = each * (n + 1) * (1 + TOLERANCE)
            if level := max(math.floor(share * ranks), ranks >= 2) / (n + 1):
                break
        return level or max(share * each, LEAST_LEVEL), level * batch.size

    def _charged(self, found: _Result, spent: float) -> _Result:
        self.remaining, self._n_batches = max(self.remaining - spent, 0.0), self._n_batches + 1
        notes: tuple[Note, ...] = found.notes
        if found.alpha <= LEAST_LEVEL:
            text = "Earlier batches have spent all of alpha, so nothing is excluded."
            notes = (Note("spent", text), *(each for each in notes if each.key != "too_few_points"))
        return replace(found, notes=notes, options={**found.options, "level": found.alpha})

    def intervals(
        self, held: IntervalCalibration, predictions: Data, scale: Data, groups: Data
    ) -> PredictionIntervals:
        """The next batch's intervals."""
        band, batch = held.read(predictions, scale, groups, None)
        level, spent = self._allowance(batch, held.tails)
        return self._charged(held.around(band, batch, level, False, None, None), spent)

    def sets(
        self, held: SetCalibration, probabilities: Data, groups: Data, rng: Seed
    ) -> PredictionSets:
        """The next batch's sets."""
        _, batch, seed = held.read(probabilities, groups, None, rng)
        level, spent = self._allowance(batch, [*map(held.strata, range(len(held.classes)))])
        found = held.predict_set(probabilities, alpha=level, groups=groups, rng=seed)
        # A randomised set excludes something at any level.
        return self._charged(found, level * batch.size if held.randomize else spent)

    def update(self, y: Data) -> None:
        """Spending needs no outcomes."""

    def __str__(self) -> str:
        return f"{self.remaining:.3g} of {self.alpha:g} left"
