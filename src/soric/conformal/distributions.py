"""Split conformal predictive systems: a whole distribution for each new response."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from soric.conformal import entries
from soric.conformal.ranks import positions
from soric.conformal.regression import IntervalCalibration
from soric.conformal.residuals import as_column
from soric.conformal.results import PredictionIntervals
from soric.conformal.serial import PLAIN
from soric.conformal.weighting import SHARED, batch_seed
from soric.core import edges
from soric.core.arrays import Data, Floats
from soric.core.checks import check_alpha, check_length
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@documented(entries.DISTRIBUTION, SHARED)
class PredictiveDistribution:
    """A conformal predictive system: a calibrated distribution around each new prediction.

    The distribution is the prediction plus the held-out errors. Its `cdf` at the true response is
    uniform, so each quantile and interval keeps its level. Every method takes the new points'
    `error_scale` and `groups` exactly if the calibration had them. For a time series the tails are
    made heavier, so the outer quantiles keep their level and the `cdf` is not uniform.

    Args:
        predictions: The model's predictions for rows it was not fitted on.
        rng: A seed or Generator that makes `cdf` repeatable.

    Attributes:
        calibration: The `IntervalCalibration` that holds both tails.

    Examples:
        >>> from soric import conformal
        >>> system = conformal.PredictiveDistribution([0] * 19, range(-9, 10))
        >>> system.quantile([100], [0.05, 0.5, 0.95]).tolist()
        [[91.0, 100.0, 109.0]]
    """

    def __init__(
        self,
        predictions: Data,
        y: Data,
        *,
        error_scale: Data = None,
        groups: Data = None,
        robust: bool = True,
        rng: Seed = None,
    ) -> None:
        self.calibration = IntervalCalibration(
            predictions,
            y,
            error_scale=error_scale,
            groups=groups,
            symmetric=False,
            robust=robust,
            rng=resolve_seed(rng),
        )
        if self.calibration.quantiles:
            raise InputError("predictions", "predictions has two columns; give one per row.")

    def _levels(self) -> tuple[Floats, Floats]:
        """Levels among the errors, and those claimed: a tail of up to a quarter counts for more."""
        claimed = np.geomspace(1e-4, 1 / 4, 100)
        seen = claimed / [self.calibration.design.order.weight_at(each) for each in claimed]
        return np.r_[0, seen, 1 - seen[::-1], 1], np.r_[0, claimed, 1 - claimed[::-1], 1]

    def _errors(
        self, predictions: Data, y: Data, error_scale: Data, groups: Data
    ) -> tuple[Floats, Floats, list[tuple[Floats, Data]]]:
        """The new points' scaled errors and scales, and each group's sorted errors and rows."""
        aligned(predictions=predictions, y=y, error_scale=error_scale, groups=groups)
        band, batch = self.calibration.read(predictions, error_scale, groups, None, copy=False)
        truth = as_column(y, "y") if np.ndim(y) else np.full(batch.size, as_floats(y, "y", ndim=0))
        check_length(truth, "y", batch.size, "predictions")
        scale, upper = (
            np.ones(batch.size) if band.scale is None else band.scale,
            self.calibration.tails[1],
        )
        parts = [
            (upper[label].scores if label in upper else np.empty(0), rows)
            for label, rows in batch.rows.items()
        ]
        return (truth - band.low) / scale, scale, parts

    def cdf(
        self,
        predictions: Data,
        y: Data,
        *,
        error_scale: Data = None,
        groups: Data = None,
        rng: Seed = None,
    ) -> Floats:
        """The chance that each new response is at most `y`: one value, or one per point.

        `predictions`, `error_scale` and `groups` are the new points'. The new point's own mass, and
        any ties, are split by draws from `rng`, which makes the true response's value uniform.
        """
        errors, _, parts = self._errors(predictions, y, error_scale, groups)
        found = stream(batch_seed(rng, self.calibration.seed, errors), 1).random(len(errors))
        for ordered, rows in parts:
            below = positions(ordered, own := errors[rows])
            n_equal = np.append(
                np.searchsorted(ordered, ordered, "right") - np.arange(len(ordered)), 0
            )
            ties = np.where(np.append(ordered, np.inf)[below] == own, n_equal[below], 0)
            found[rows] = (below + found[rows] * (ties + 1)) / (len(ordered) + 1)
        plain = self.calibration.design.order == PLAIN
        return found if plain else np.interp(found, *self._levels())

    def quantile(
        self, predictions: Data, q: Data, *, error_scale: Data = None, groups: Data = None
    ) -> Floats:
        """The quantiles `q` of each new response, as rows by quantiles if `q` is a list.

        `predictions`, `error_scale` and `groups` are the new points'. A quantile is rounded away
        from the median, so that its tail keeps its level, and is infinite if points are too few.
        """
        band, batch = self.calibration.read(predictions, error_scale, groups, None, copy=False)
        levels = [check_alpha(each, "q") for each in np.ravel(q)]
        found = np.empty((len(levels), batch.size))
        for row, level in zip(found, levels, strict=True):
            high = level >= 0.5
            tail = round(1 - level, 15) if high else level
            if batch.order != PLAIN and tail > 1 / 4:
                # The batch divides by the weight, which is right in the outer quarters only.
                tail = batch.order.weight * float(np.interp(tail, *self._levels()[::-1]))
            reach = batch.thresholds(self.calibration.tails[high], tail)
            reach = reach if band.scale is None else reach * band.scale
            (np.add if high else np.subtract)(band.low, reach, out=row)
        return found.T if np.ndim(q) else found[0]

    def crps(
        self, predictions: Data, y: Data, *, error_scale: Data = None, groups: Data = None
    ) -> Floats:
        """Each distribution's continuous ranked probability score at the true `y`; less is better.

        `predictions`, `error_scale` and `groups` are the new points'. An unseen group gives NaN.
        """
        errors, scale, parts = self._errors(predictions, y, error_scale, groups)
        found = np.full(len(errors), np.nan)
        for ordered, rows in parts:
            if n := len(ordered):
                below, sums = positions(ordered, errors[rows]), np.append(0, ordered.cumsum())
                gap = ((2 * below - n) * errors[rows] + sums[-1] - 2 * sums[below]) / n
                found[rows] = gap - ordered @ np.arange(1 - n, n, 2) / n**2
        return np.asarray(found * scale)

    def predict_interval(
        self,
        predictions: Data,
        *,
        alpha: float = 0.1,
        error_scale: Data = None,
        groups: Data = None,
    ) -> PredictionIntervals:
        """Intervals around new `predictions` whose tails each miss with chance `alpha` / 2.

        `error_scale` and `groups` are the new points'.
        """
        found = self.calibration.predict_interval(
            predictions, alpha=alpha, error_scale=error_scale, groups=groups
        )
        return replace(found, procedure=entries.DISTRIBUTION)

    def plot(self, predictions: Data, **options: Any) -> "Figure":
        """Draw the distributions around new `predictions`.

        The `options` are those of `soric.plots.conformal.distributions`.
        """
        draw = edges.find("plots", "conformal.distributions")
        return draw(self, predictions, **options)  # type: ignore[no-any-return]
