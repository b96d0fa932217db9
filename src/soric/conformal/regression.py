"""Split conformal intervals from predictions alone, for a model from any framework."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from soric import storage
from soric.atomic import StrPath
from soric.conformal import assumptions, entries
from soric.conformal.residuals import (
    CustomScore,
    as_column,
    custom_scores,
    distance,
    excess,
    farthest_within,
    in_units,
    mend_empty,
)
from soric.conformal.results import PredictionIntervals, widths
from soric.conformal.weighting import SHARED, Batch, Design, batch_seed, paired
from soric.core.arrays import Data, Floats, Labels
from soric.core.checks import check_alpha, check_choice, check_count, check_length, refuse
from soric.core.dates import as_dates
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned, row_labels
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError, Note

FORMAT = "soric.conformal.intervals"
INTERVAL_OPTIONS = SHARED | {
    "predictions": "The model's predictions for rows it was not fitted on. Two columns are a\n"
    "lower and an upper quantile (conformalised quantile regression).",
    "score": "`score(y, predictions)` in place of the absolute error. It takes arrays, works\n"
    "row by row, and must not fall as y moves away from the prediction.",
}


@dataclass(frozen=True)
class Band:
    """Checked predictions: a point (`low` is `high`) or two quantiles, and a scale."""

    low: Floats
    high: Floats
    scale: Floats | None
    n_crossed: int = 0

    @classmethod
    def of(cls, predictions: Data, error_scale: Data, *, copy: bool = False) -> "Band":
        """Read one column or two. Sorting each row repairs crossing quantiles."""
        values = as_floats(predictions, "predictions", ndim=None)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,), (2,)):
            raise InputError(
                "predictions",
                f"predictions has shape {values.shape}; give one prediction per row, or two "
                "columns that hold a lower and an upper quantile.",
            )
        units = None
        if error_scale is not None:
            units = as_column(error_scale, "error_scale").copy()
            check_length(units, "error_scale", len(values), "predictions")
            refuse(units <= 0, units, "error_scale", "it must be positive.")
        if values.shape[1:] != (2,):
            point = values.reshape(-1).copy() if copy else values.reshape(-1)
            return cls(point, point, units)
        first, second = values.T
        n_crossed = int(np.count_nonzero(first > second))
        return cls(np.minimum(first, second), np.maximum(first, second), units, n_crossed)

    @property
    def is_point(self) -> bool:
        """Whether there is one prediction per row."""
        return self.low is self.high

    @property
    def centre(self) -> Floats:
        """The prediction, or the middle of the two quantiles."""
        return self.low if self.is_point else self.low / 2 + self.high / 2

    def widened(self, below: Any, above: Any, *, exact: bool = False) -> tuple[Floats, Floats]:
        """The limits at these thresholds. `exact` keeps rounding from letting a tie back in."""
        with np.errstate(over="ignore"):
            if self.scale is not None:
                below, above = below * self.scale, above * self.scale
            if exact:
                return excess(self.low, below), 0.0 - excess(-self.high, above)
            # One block: the allocator keeps it, where two would be paged in afresh at each call.
            lower, upper = np.empty((2, len(self.low)))
            return np.subtract(self.low, below, out=lower), np.add(self.high, above, out=upper)


@documented(shared=INTERVAL_OPTIONS)
class IntervalCalibration:
    """Held-out errors of a regression model. Calibrate once, then ask for any `alpha`.

    Args:
        rng: A seed or Generator that makes `randomize=True` repeatable.

    Attributes:
        scores: The calibration scores; with `symmetric=False`, a row for each tail.

    Examples:
        >>> from soric import conformal
        >>> held = conformal.IntervalCalibration([0] * 9, range(1, 10))
        >>> held.predict_interval([100], alpha=0.2).upper.tolist()
        [108.0]
    """

    def __init__(
        self,
        predictions: Data,
        y: Data,
        *,
        error_scale: Data = None,
        score: CustomScore | None = None,
        symmetric: bool = True,
        groups: Data = None,
        weights: Data = None,
        estimated: bool = False,
        drift: Data = None,
        robust: bool = True,
        dates: Data = None,
        rng: Seed = None,
    ) -> None:
        band, truth = Band.of(predictions, error_scale), as_column(y, "y")
        check_length(truth, "y", len(band.low), "predictions")
        aligned(
            predictions=predictions,
            y=y,
            error_scale=error_scale,
            groups=groups,
            weights=weights,
            drift=drift,
            dates=dates,
        )
        dates = as_dates(dates, len(truth), "y", y, predictions)
        design = Design(None, len(truth), groups, weights, drift, estimated)
        if score is None:
            if symmetric and band.is_point:
                scores = distance(truth, band.low)
            else:
                tails = np.stack([excess(band.low, truth), excess(truth, band.high)])
                scores = tails.max(axis=0) if symmetric else tails
            scores = scores if band.scale is None else in_units(scores, band.scale)
        elif callable(score) and band.is_point and error_scale is None and symmetric:
            scores = custom_scores(score, truth, band.low)
        else:
            raise InputError(
                "score",
                "score must be a function score(y, predictions), and does not combine with "
                "error_scale, quantile predictions or symmetric=False.",
            )
        sizes = scores if symmetric else scores.max(axis=0)
        design.check_order(sizes, robust, dates, (truth, band.centre))
        seed = None if rng is None else resolve_seed(rng)
        self._keep(scores, design, not band.is_point, error_scale is not None, score, seed)

    def _keep(
        self,
        scores: Floats,
        design: Design,
        quantiles: bool,
        scaled: bool,
        score: CustomScore | None,
        seed: int | None,
    ) -> None:
        self.scores, self.design, self.quantiles, self.scaled = scores, design, quantiles, scaled
        self.score, self.seed = score, seed
        self.tails = [design.strata(tail) for tail in np.atleast_2d(scores)]

    def read(
        self,
        predictions: Data,
        error_scale: Data,
        groups: Data,
        weights: Data,
        *,
        copy: bool = True,
    ) -> tuple[Band, Batch]:
        """New `predictions`, `error_scale`, `groups` and `weights`, checked, and kept if `copy`."""
        aligned(predictions=predictions, error_scale=error_scale, groups=groups, weights=weights)
        paired(error_scale, self.scaled, "error_scale")
        band = Band.of(predictions, error_scale, copy=copy)
        if band.is_point == self.quantiles:
            wanted = "a lower and an upper quantile" if self.quantiles else "one prediction"
            raise InputError(
                "predictions", f"The calibration had {wanted} per row; predictions must too."
            )
        return band, self.design.batch(predictions, "predictions", band.low.shape, groups, weights)

    def limits(self, band: Band, thresholds: list[Any], exact: bool) -> tuple[Floats, Floats]:
        """The responses around `band` within one or two `thresholds`; `exact` leaves out ties."""
        if self.score is None:
            return band.widened(thresholds[0], thresholds[-1], exact=exact)
        lower, upper = (farthest_within(self.score, band.low, thresholds[0], s) for s in (-1, 1))
        if exact:
            at_centre = np.asarray(self.score(band.low, band.low))
            lower[(lower == upper) & (at_centre > thresholds[0])] = np.inf
        return lower, upper

    def options(self) -> dict[str, Any]:
        """The settings that a methods paragraph should name."""
        name = "quantile" if self.quantiles else "absolute" if self.score is None else "custom"
        named: dict[str, Any] = {"score": f"normalized {name}" if self.scaled else name}
        return named | ({"symmetric": False} if self.tails[1:] else {}) | self.design.options()

    def predict_interval(
        self,
        predictions: Data,
        *,
        alpha: float = 0.1,
        error_scale: Data = None,
        groups: Data = None,
        weights: Data = None,
        randomize: bool = False,
        rng: Seed = None,
    ) -> PredictionIntervals:
        """Intervals around new `predictions` that cover with probability at least 1 - `alpha`.

        `error_scale`, `groups` and `weights` are the new points' own, and are needed exactly if the
        calibration had them. `randomize` makes the coverage exactly 1 - alpha, with ties too,
        by draws from `rng`.
        """
        band, batch = self.read(predictions, error_scale, groups, weights)
        return self.around(band, batch, alpha, randomize, rng, row_labels(predictions))

    def _thresholds(self, batch: Batch, alpha: float, share: Floats | None) -> list[Any]:
        return [batch.thresholds(tail, alpha / len(self.tails), share) for tail in self.tails]

    def _outcome(self, band: Band, batch: Batch, share: Floats | None, alpha: float) -> str:
        limits = self.limits(band, self._thresholds(batch, alpha, share), share is not None)
        width = widths(*limits)
        n_infinite = np.count_nonzero(np.isinf(width))
        if n_infinite == len(width):
            return "all infinite"
        infinite = f"; {n_infinite:,} infinite" if n_infinite else ""
        return f"median width {np.median(width):.4g}{infinite}"

    def around(
        self, band: Band, batch: Batch, alpha: float, randomize: bool, rng: Seed, labels: Labels
    ) -> PredictionIntervals:
        """The intervals, with `labels`, for the `band` and `batch` that `read` returned.

        `alpha`, `randomize` and `rng` are as for `predict_interval`.
        """
        alpha = check_alpha(alpha)
        seed = batch_seed(rng, self.seed, band.low) if randomize else None
        share = None if seed is None else 1 - stream(seed, 1).random(batch.size)
        thresholds = self._thresholds(batch, alpha, share)
        lower, upper = self.limits(band, thresholds, randomize)
        is_open = thresholds[0] == np.inf
        n_open = np.count_nonzero(is_open) if np.ndim(is_open) else is_open * batch.size
        notes = self.design.notes(batch, alpha, int(n_open), len(self.tails))
        if band.n_crossed:
            notes.append(
                Note(
                    "crossing_quantiles",
                    f"Crossing quantiles were swapped in {counted(band.n_crossed, 'row')}.",
                )
            )
        if randomize or any(np.count_nonzero(each < 0) for each in thresholds):
            notes += mend_empty(lower, upper, exact=randomize)
        guarantee = self.design.guarantee(entries.INTERVALS.guarantee(alpha), batch)
        return PredictionIntervals(
            procedure=entries.INTERVALS,
            guarantee=guarantee.assuming(assumptions.UNIMODAL_SCORE) if self.score else guarantee,
            alpha=alpha,
            notes=tuple(notes),
            seed=seed,
            options=self.options() | ({"randomize": True} if randomize else {}),
            labels=labels,
            lower=lower,
            upper=upper,
            estimate=band.low if band.is_point else None,
            n_calibration=self.design.size,
            effective_size=self.design.effective_size,
            # A custom score would cost a search per level, and may not survive pickling.
            outcome_at=None if self.score else partial(self._outcome, band, batch, share),
        )

    def to_json(self) -> str:
        """The calibration as versioned JSON. It holds scores, groups and weights, no model."""
        if self.score is not None:
            raise InputError(
                "save", "A custom score is code, which JSON cannot hold. Pickle it instead."
            )
        own = {"quantiles": self.quantiles, "scaled": self.scaled, "seed": self.seed}
        return storage.dumps(FORMAT, 2, own | self.design.fields() | {"scores": self.scores})

    def save(self, path: StrPath) -> None:
        """Write `to_json()` to the file `path`, which `conformal.load` reads."""
        storage.write(path, self.to_json())

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "IntervalCalibration":
        """Rebuild from the `fields` of the stored form."""
        stored = np.array(fields["scores"], dtype=float)
        scores = as_floats(stored, "scores", ndim=None, allow_infinite=True)
        if scores.ndim == 0 or scores.shape[:-1] not in ((), (2,)):
            raise InputError("scores", f"scores has shape {scores.shape}.")
        quantiles, scaled = (
            check_choice(fields[name], name, (False, True)) for name in ("quantiles", "scaled")
        )
        seed = None if fields["seed"] is None else check_count(fields["seed"], "seed", least=0)
        self = cls.__new__(cls)
        design = Design.from_fields(fields, scores.shape[-1])
        self._keep(scores, design, quantiles, scaled, None, seed)
        return self

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.options().items())
        return f"IntervalCalibration({counted(self.design.size, 'point')}{settings})"


@documented(entries.INTERVALS, INTERVAL_OPTIONS)
def intervals(
    predictions: Data,
    y: Data,
    test_predictions: Data,
    *,
    alpha: float = 0.1,
    error_scale: Data = None,
    test_error_scale: Data = None,
    groups: Data = None,
    test_groups: Data = None,
    weights: Data = None,
    test_weights: Data = None,
    score: CustomScore | None = None,
    symmetric: bool = True,
    estimated: bool = False,
    drift: Data = None,
    robust: bool = True,
    randomize: bool = False,
    rng: Seed = None,
) -> PredictionIntervals:
    """Split conformal prediction intervals from any model's held-out predictions.

    Each interval holds the new response with probability at least 1 - `alpha`.

    Args:
        test_predictions: The predictions for the new points.
        randomize: Make the coverage exactly 1 - `alpha`, with ties too.

    Returns:
        An interval for each new point; infinite if there are too few calibration rows.

    Examples:
        >>> from soric import conformal
        >>> found = conformal.intervals([0] * 9, range(1, 10), [100])
        >>> found.lower.tolist(), found.upper.tolist()
        ([91.0], [109.0])
    """
    calibration = IntervalCalibration(
        predictions,
        y,
        error_scale=error_scale,
        score=score,
        symmetric=symmetric,
        groups=groups,
        weights=weights,
        estimated=estimated,
        drift=drift,
        robust=robust,
    )
    return calibration.predict_interval(
        test_predictions,
        alpha=alpha,
        error_scale=test_error_scale,
        groups=test_groups,
        weights=test_weights,
        randomize=randomize,
        rng=rng,
    )
