"""One horizon of adaptive intervals: a centre from past errors, and a radius steered by misses.

Either method adds step x (miss - alpha) to a `level` after each outcome. The sum of those terms is
the level's whole change, and the radius outgrows bounded errors as the level rises. So the share of
misses exceeds alpha by at most a constant over step x time, whatever the series.

That constant is how far the level must rise, so tracking keeps it small with a scale that does not
lag. A steady and a quick one compete by their likelihood; the quick one follows growth as well, as
in Holt's smoothing. It plays the scorecaster's part in Angelopoulos, Candès and Tibshirani (2023).

A short series has no time to repay that constant. So while the misses exceed their budget, alpha x
time less a small reserve, the radius is also raised by the excess per time, which fades to nothing.
"""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from soric.core.arrays import Floats, Ints

WARM_UP = 10  # Outcomes before the first finite interval.
_WINDOW, _BLOCK = 512, 64  # The errors that are remembered, and how often their model is refitted.
_LAGS, _RECENT = 7, 28
_PRIOR = 50 * np.eye(_LAGS + 2)  # A ridge worth this many rows, so that noise is left alone.
_SCALE_RATE, _QUICK_RATE, _GROWTH_RATE = 0.01, 0.1, 0.04
# The log odds of the quick scale: how they fade, their limit, and where both scales count alike.
_FADING, MOST_EVIDENCE, _EVEN = 0.98, 9.0, 4.0
_OUTLIER = 10  # A lone score counts for at most this many scales.
CAUTION, _RESERVE = 70.0, 0.5  # At first, one miss too many per 70 times doubles the radius.
_SHORT = 500  # Outcomes after which the level alone steers.
_LEAST_LEVEL = -3.0  # A long run of exact predictions must not store up misses for later.
# The regressors: the last few errors, and the mean of the recent ones.
_REGRESSORS = np.column_stack(
    [np.eye(_RECENT)[:, -_LAGS:], np.full(_RECENT, 3 / _RECENT), np.zeros(_RECENT)]
)


def default_step(method: str, alpha: float, lag: int) -> float:
    """A step that suits any units. Late feedback needs a smaller one, or the level overshoots."""
    spread = math.sqrt(alpha * (1 - alpha))
    return (0.015 / spread if method == "tracking" else spread / 60) / math.sqrt(1 + lag / 10)


def first_level(method: str, alpha: float) -> float:
    """Both start on the wide side: tracking at the quantile of exponential scores."""
    if method == "tracking":
        return math.log(max(-math.log(alpha), 1.5 * (1 - alpha)))
    return 1 - alpha / 2


@dataclass
class Tracker:
    """The state of one horizon, with forecasts counted from 0 in the order of their issue.

    Attributes:
        lag: Forecast t may use the errors of those before t - lag.
        level: For tracking, the log of radius over scale; for ACI, the quantile's level.
        caution: How much misses beyond their budget widen the radius.
        scale: A running mean of the scores, or for ACI the largest.
        quick: For tracking, the forecast of the next score from the last few.
        growth: Its relative rise per time.
        evidence: How much better than `scale` it has lately forecast them, in log-likelihood.
        n_scores: How many outcomes have been learned from.
        n_learned: How many forecasts are done with, those without an outcome included.
        first: The forecast that `errors` begins with.
        errors: The recent errors; NaN for an outcome that never came.
        waiting: The predictions whose outcome is still to come.
        centres: The centre of each interval that is not done with, less its prediction.
        radii: Their half-widths.
        scores: For ACI, the recent distances of outcomes from their centres.
    """

    method: str
    alpha: float
    step: float
    lag: int
    recenter: bool
    level: float
    caution: float = CAUTION
    scale: float = 0.0
    quick: float = 0.0
    growth: float = 0.0
    evidence: float = 0.0
    n_scores: int = 0
    n_learned: int = 0
    first: int = 0
    errors: list[float] = field(default_factory=list)
    waiting: list[float] = field(default_factory=list)
    centres: list[float] = field(default_factory=list)
    radii: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    def observe(self, y: Floats) -> None:
        """Take the outcomes of the oldest waiting predictions."""
        self.errors += (y - self.waiting[: len(y)]).tolist()
        del self.waiting[: len(y)]

    def issue(self, count: int) -> tuple[Floats, Floats]:
        """The centres, less their predictions, and the radii of the next intervals."""
        times = self.n_learned + len(self.radii) + np.arange(count)
        known = np.clip(times - self.lag, 0, self.first + len(self.errors))
        centres = self._forecast_errors(times, known) if self.recenter else np.zeros(count)
        self.centres += centres.tolist()
        done = self._steer((known - self.n_learned).tolist())
        radii = np.array(self.radii[len(self.radii) - count :])
        del self.centres[:done], self.radii[:done]
        self.n_learned += done
        spare = max(0, self.n_learned - _WINDOW - _BLOCK - _RECENT - self.lag - self.first)
        del self.errors[:spare]
        self.first += spare
        return centres, radii

    def _forecast_errors(self, times: Ints, known: Ints) -> Floats:
        """A ridge autoregression on the clipped errors, refitted after each block of them."""
        found, reach = np.zeros(len(times)), _RECENT + self.lag
        if not len(times) or known[-1] < _BLOCK:
            return found
        # Position i holds the error of forecast i + first - reach; those not yet known are NaN.
        ahead = max(0, times[-1] - self.first - len(self.errors))
        errors = np.concatenate([np.full(reach, np.nan), self.errors, np.full(ahead, np.nan)])
        blocks, starts = np.unique(known // _BLOCK, return_index=True)
        for block, start, stop in zip(
            blocks.tolist(), starts.tolist(), [*starts[1:].tolist(), len(times)], strict=True
        ):
            end = block * _BLOCK - self.first
            begin = max(end - _WINDOW, -self.first)
            seen = np.sort(errors[begin + reach : end + reach])
            n = int(seen.searchsorted(np.nan))
            if n < _BLOCK // 2:
                continue
            low, middle, high = seen[n // 40], seen[n // 2], seen[-1 - n // 40 + n - len(seen)]
            rows = slice(
                times[start] - self.first - begin, times[stop - 1] + 1 - self.first - begin
            )
            series = (
                errors[begin : begin + max(rows.stop + _RECENT - 1, end - begin + reach)].clip(
                    low, high
                )
                - middle
            )
            series[np.isnan(series)] = 0
            target = series[reach : reach + end - begin]
            unit = math.sqrt(target @ target / n)
            if not 0 < unit < math.inf:
                found[start:stop] = middle
                continue
            X = sliding_window_view(series / unit, _RECENT) @ _REGRESSORS
            X[:, -1] = 1
            past = X[: len(target)]
            found[start:stop] = middle + X[rows] @ np.linalg.solve(
                past.T @ past + _PRIOR, target @ past
            )
        return found

    def _steer(self, known: list[int]) -> int:
        """Append a radius for each count of known outcomes, and give the last count."""
        errors, centres, radii = (
            self.errors[self.n_learned - self.first :],
            self.centres,
            self.radii,
        )
        level, scale, n, done = self.level, self.scale, self.n_scores, 0
        alpha, step, tracking = self.alpha, self.step, self.method == "tracking"
        quick, growth, evidence = self.quick, self.growth, self.evidence
        ordered, ahead = sorted(self.scores), min(self.lag, 1 / _QUICK_RATE)
        spent = first_level(self.method, alpha) - _RESERVE * step  # The level with no budget left.
        for count in known:
            while done < count:
                score, radius = abs(errors[done] - centres[done]), radii[done]
                done += 1
                if score != score:
                    continue
                n += 1
                if radius < math.inf:
                    level += step * ((score > radius) - alpha)
                if tracking:
                    if score > _OUTLIER * scale > 0:
                        score = min(score, max(_OUTLIER * scale, self._largest_before(done - 1)))
                    if n > WARM_UP and quick > 0 < scale:
                        gain = math.log(scale / quick) + score / scale - score / quick
                        evidence = _FADING * evidence + gain
                        if not -MOST_EVIDENCE < evidence < MOST_EVIDENCE:
                            evidence = MOST_EVIDENCE if evidence > 0 else -MOST_EVIDENCE
                        change = 1 + _QUICK_RATE * (score / quick - 1)
                        growth += _GROWTH_RATE * math.log(change)
                        # Faster growth than its own rate would feed on itself after a jump.
                        growth = 0.0 if growth < 0 else min(growth, _QUICK_RATE)
                        quick = (quick + _QUICK_RATE * (score - quick)) * (1 + growth)
                    else:
                        quick += (score - quick) / n
                    scale += (score - scale) * (_SCALE_RATE if n * _SCALE_RATE > 1 else 1 / n)
                    level = level if level > _LEAST_LEVEL else _LEAST_LEVEL
                else:
                    scale, level = max(scale, score), max(level, 0.0)
                    insort(ordered, score)
                    self.scores.append(score)
                    if len(ordered) > _WINDOW:
                        del ordered[bisect_left(ordered, self.scores.pop(0))]
            if n < WARM_UP:
                radii.append(math.inf)
                continue
            if tracking:
                beyond = (quick * (1 + growth * ahead) - scale) / (1 + math.exp(_EVEN - evidence))
                radius = (scale + beyond) * math.exp(level)
            else:
                radius = self._quantile(ordered, level, scale)
            if n < _SHORT and level > spent:
                radius *= 1 + self.caution * (level - spent) / step * (1 / n - 1 / _SHORT)
            radii.append(radius)
        self.level, self.scale, self.n_scores = level, scale, n
        self.quick, self.growth, self.evidence = quick, growth, evidence
        return done

    def _largest_before(self, offset: int) -> float:
        """The largest recent error, which tells a change of scale from one bad outcome."""
        end = self.n_learned - self.first + offset
        recent = np.abs(self.errors[max(end - _RECENT, 0) : end])
        return float(np.fmax.reduce(recent, initial=0.0))

    def _quantile(self, ordered: list[float], level: float, largest: float) -> float:
        """The conformal quantile, which beyond the last score goes on growing but stays finite."""
        beyond = level - len(ordered) / (len(ordered) + 1)
        if beyond <= 0:
            return ordered[min(max(math.ceil(level * (len(ordered) + 1)), 1), len(ordered)) - 1]
        return ordered[-1] + (ordered[-1] or largest) * math.expm1(min(beyond / self.alpha, 50))
