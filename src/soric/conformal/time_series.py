"""Intervals over time that keep their long-run coverage, whatever the series does."""

import math
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from soric import storage
from soric.atomic import StrPath
from soric.conformal import entries
from soric.conformal.results import PredictionIntervals
from soric.conformal.tracking import MOST_EVIDENCE, WARM_UP, Tracker, default_step, first_level
from soric.core.arrays import Data, Floats, Labels
from soric.core.checks import check_alpha, check_choice, check_count, check_length, check_number
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned, row_labels
from soric.core.results import result_type
from soric.core.state import Stateful, in_turn
from soric.core.statements import InputError, Note

FORMAT = "soric.conformal.adaptive"
Method: TypeAlias = Literal["tracking", "aci"]

_MOST_LAG, _MOST_HORIZONS = 10**4, 10**3
_OPTIONS = {
    "alpha": "The long-run share of misses.",
    "method": '"tracking" steers the width (quantile tracking); "aci" steers the level of a\n'
    "quantile of the last 512 errors (adaptive conformal inference), and stays finite.",
    "delay": "How many further times pass before an outcome may be used.",
    "step": "How fast misses change the width. The default suits any units.",
    "recenter": "Move each interval by a forecast of the model's error, from its recent errors.",
}


@result_type
class AdaptiveIntervals(PredictionIntervals):
    """One interval per time. `estimate` is the model's prediction, which it need not be centred on.

    Attributes:
        y: The outcome that each interval is for; NaN where it is not known.

    Examples:
        >>> from soric import conformal
        >>> conformal.adaptive([0] * 50, [1, -1] * 25).realised_coverage
        1.0
    """

    y: Floats

    plots = ("conformal.over_time", "conformal.widths")

    @property
    def realised_coverage(self) -> float:
        """The share of known outcomes that were covered, among the finite intervals."""
        judged = np.isfinite(self.upper - self.y)
        covered = (self.lower <= self.y) & (self.y <= self.upper)
        return float(covered[judged].mean()) if judged.any() else math.nan

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"realised_coverage": self.realised_coverage}


@documented(shared=_OPTIONS)
class Adaptive(Stateful):
    """Adaptive conformal intervals for a running forecaster; `adaptive` has the guarantee.

    Call `predict_interval` with each forecast, and `update` with each outcome when it comes. `run`
    does both for a stretch of history. `save` keeps the state, whose size is bounded.

    Args:
        horizons: How many steps each forecast looks ahead. Each has its own intervals.

    Attributes:
        n_times: How many times have had their intervals.

    Examples:
        >>> from soric import conformal
        >>> running = conformal.Adaptive()
        >>> history = running.run([0] * 20, [1, -1] * 10)
        >>> running.predict_interval(100).upper.round(1).tolist()
        [102.2]
        >>> running.update(101)
        <Adaptive: 21 times, 0 outcomes to come>
    """

    def __init__(
        self,
        *,
        alpha: float = 0.1,
        method: Method = "tracking",
        delay: int = 0,
        horizons: int = 1,
        step: float | None = None,
        recenter: bool = True,
    ) -> None:
        self.alpha, method = check_alpha(alpha), check_choice(method, "method", ("tracking", "aci"))
        delay = check_count(delay, "delay", least=0, most=_MOST_LAG)
        horizons = check_count(horizons, "horizons", most=_MOST_HORIZONS)
        step = None if step is None else check_alpha(step, "step")
        recenter = bool(check_choice(recenter, "recenter", (False, True)))
        self._options = {"method": method, "delay": delay, "step": step, "recenter": recenter}
        self.n_times = self._n_outcomes = 0
        self._trackers = [
            Tracker(
                method,
                self.alpha,
                step or default_step(method, self.alpha, lag),
                lag,
                recenter,
                first_level(method, self.alpha),
            )
            for lag in range(delay, delay + horizons)
        ]

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make it afresh."""
        return {"alpha": self.alpha, **self._options, "horizons": len(self._trackers)}

    def _forecasts(self, predictions: Data) -> Floats:
        """Times by horizons."""
        values = as_floats(predictions, "predictions", ndim=None, allow_missing=True)
        width = len(self._trackers)
        if values.ndim < 2:
            values = values.reshape((-1, 1) if width == 1 else (1, -1))
        if values.shape[1:] != (width,):
            raise InputError(
                "predictions",
                f"predictions has shape {values.shape}; give {counted(width, 'horizon')} per time.",
            )
        return values.copy()

    def _observe(self, y: Floats) -> None:
        for ahead, tracker in enumerate(self._trackers):
            tracker.observe(y[max(0, ahead - self._n_outcomes) :])
        self._n_outcomes += len(y)

    def _advance(self, forecasts: Floats, y: Floats, labels: Labels) -> AdaptiveIntervals:
        dated = getattr(labels, "inferred_type", "") in ("datetime64", "datetime", "date", "period")
        if dated and not labels.is_monotonic_increasing:
            raise InputError(
                "predictions",
                "The rows' dates must run from oldest to newest, or an interval would see the "
                "future. Sort them with sort_index().",
            )
        # Outcomes missing at the end may yet come.
        n_known = int(np.flatnonzero(~np.isnan(y)).max(initial=-1)) + 1
        lower, upper, truth = np.full((3, *forecasts.shape), np.nan)
        for tracker, column in zip(self._trackers, forecasts.T, strict=True):
            tracker.waiting += column.tolist()
        self._observe(y[:n_known])
        self.n_times += len(forecasts)
        for j, tracker in enumerate(self._trackers):
            shifts, radii = tracker.issue(len(forecasts))
            lower[:, j], upper[:, j] = (
                forecasts[:, j] + (shifts - radii),
                forecasts[:, j] + (shifts + radii),
            )
            truth[: len(y[j:]), j] = y[j:]
        notes = []
        if n_open := int(np.isinf(upper).sum()):
            early = f"{counted(n_open, 'interval')} came before {WARM_UP} outcomes were known"
            notes.append(Note("warm_up", f"{early}, so nothing is excluded there."))
        several = len(self._trackers) > 1
        shown = np.s_[:, :] if several else np.s_[:, 0]
        return AdaptiveIntervals(
            procedure=entries.ADAPTIVE,
            guarantee=entries.ADAPTIVE.guarantee(self.alpha),
            alpha=self.alpha,
            notes=tuple(notes),
            options={name: value for name, value in self._options.items() if value is not None},
            labels=labels,
            lower=lower[shown],
            upper=upper[shown],
            estimate=forecasts[shown],
            y=truth[shown],
            outputs=tuple(range(1, len(self._trackers) + 1)) if several else (),
            n_calibration=self._trackers[0].n_scores,
        )

    @in_turn
    def predict_interval(self, predictions: Data) -> AdaptiveIntervals:
        """Intervals for the next time or times, from `predictions`: a row of horizons each."""
        forecasts = self._forecasts(predictions)
        by_time = np.shape(predictions)[:1] == forecasts.shape[:1]
        return self._advance(forecasts, np.empty(0), row_labels(predictions) if by_time else None)

    @in_turn
    def update(self, y: Data) -> Self:
        """Take the outcomes `y` of the oldest times that lack one; NaN if never to be known."""
        truth = as_floats(y if np.ndim(y) else [y], "y", allow_missing=True)
        if len(truth) > (awaited := self.n_times - self._n_outcomes):
            raise InputError(
                "y",
                f"y has {counted(len(truth), 'outcome')} for {counted(awaited, 'open time')}. "
                "Call predict_interval first, or run for history.",
            )
        self._observe(truth)
        return self

    @in_turn
    def run(self, predictions: Data, y: Data) -> AdaptiveIntervals:
        """The intervals for a stretch of `predictions` and `y`, as `adaptive` takes them."""
        labels = aligned(predictions=predictions, y=y)
        forecasts, truth = self._forecasts(predictions), as_floats(y, "y", allow_missing=True)
        check_length(truth, "y", len(forecasts), "predictions")
        if awaited := self.n_times - self._n_outcomes:
            raise InputError(
                "y",
                f"{counted(awaited, 'earlier time')} still lack an outcome. Give those to "
                "update first, as NaN if they will never be known.",
            )
        return self._advance(forecasts, truth, labels)

    @in_turn
    def to_json(self) -> str:
        """The state as versioned JSON. It holds recent errors and open predictions, no model."""
        counts = {"n_times": self.n_times, "n_outcomes": self._n_outcomes}
        trackers = [{name: getattr(each, name) for name in _STORED} for each in self._trackers]
        fields = {"alpha": self.alpha, **self._options, **counts, "horizons": trackers}
        return storage.dumps(FORMAT, 3, fields)

    def save(self, path: StrPath) -> None:
        """Write `to_json()` to the file `path`, which `conformal.load` reads."""
        storage.write(path, self.to_json())

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Rebuild from the `fields` of the stored form."""
        options = {name: fields[name] for name in ("alpha", "method", "delay", "step", "recenter")}
        self = cls(**options, horizons=len(fields["horizons"]))
        self.n_times = check_count(fields["n_times"], "n_times", least=0)
        self._n_outcomes = check_count(
            fields["n_outcomes"], "n_outcomes", least=0, most=self.n_times
        )
        for ahead, (tracker, stored) in enumerate(
            zip(self._trackers, fields["horizons"], strict=True)
        ):
            # Version 1 had the steady scale alone, and goes on from it.
            steady = {"quick": stored["scale"], "growth": 0, "evidence": -MOST_EVIDENCE}
            values = stored | steady if fields["version"] == 1 else stored
            values = values | {"caution": 0} if fields["version"] < 3 else values
            for name, read in _STORED.items():
                setattr(tracker, name, read(values[name], name))
            n_known = tracker.first + len(tracker.errors)
            totals = {tracker.n_learned + len(each) for each in (tracker.radii, tracker.centres)}
            if (
                totals | {n_known + len(tracker.waiting)} != {self.n_times}
                or n_known != max(0, self._n_outcomes - ahead)
                or not tracker.first <= tracker.n_learned <= n_known
            ):
                raise InputError("horizons", "the counts of its horizons do not add up.")
        return self

    def __repr__(self) -> str:
        awaited = counted(self.n_times - self._n_outcomes, "outcome")
        return f"<Adaptive: {counted(self.n_times, 'time')}, {awaited} to come>"


def _numbers(stored: Any, name: str) -> list[float]:
    values = as_floats(np.array(stored, dtype=float), name, allow_missing=True, allow_infinite=True)
    return list(values.tolist())


_STORED: dict[str, Any] = {
    **dict.fromkeys(("level", "caution", "scale", "quick", "growth", "evidence"), check_number),
    **dict.fromkeys(("n_scores", "n_learned", "first"), partial(check_count, least=0)),
    **dict.fromkeys(("errors", "waiting", "centres", "radii", "scores"), _numbers),
}


@documented(entries.ADAPTIVE, _OPTIONS)
def adaptive(
    predictions: Data,
    y: Data,
    *,
    alpha: float = 0.1,
    method: Method = "tracking",
    delay: int = 0,
    step: float | None = None,
    recenter: bool = True,
) -> AdaptiveIntervals:
    """Adaptive conformal intervals for a time series, each from earlier rows alone.

    A miss widens the next intervals and a hit narrows them, so the long-run coverage is
    1 - `alpha` under any drift. Misses beyond `alpha` of the times so far widen them further, which
    keeps the level on short series. They are finite once ten outcomes are known.

    Args:
        predictions: Out-of-sample forecasts, oldest first. For several horizons, row t holds those
            made before y[t] was seen, and its column h is for y[t + h].
        y: The outcomes; NaN where one is missing or still to come.

    Returns:
        An interval for each prediction. With several horizons, `column(1)` is the nearest.

    Examples:
        >>> import numpy as np
        >>> from soric import conformal
        >>> y = np.random.default_rng(0).standard_normal(3000) * np.repeat([1, 5], 1500)
        >>> round(conformal.adaptive(np.zeros(3000), y).realised_coverage, 2)
        0.9
    """
    shape = as_floats(predictions, "predictions", ndim=None, allow_missing=True).shape
    horizons = shape[1] if len(shape) > 1 else 1
    running = Adaptive(
        alpha=alpha, method=method, delay=delay, horizons=horizons, step=step, recenter=recenter
    )
    return running.run(predictions, y)
