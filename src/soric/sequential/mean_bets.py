"""Constant bets on one bounded mean: their capitals, and the confidence limits that those give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soric.core.arrays import Floats
from soric.core.checks import Alternative
from soric.core.compiled import spans
from soric.sequential.bets import STAKES, log_mixture, sided
from soric.sequential.process import BLOCK, SIDES, contenders

_RUN, _SAFE_RETURN = 16, 1e18  # So many factors up to this size can be multiplied.


@dataclass(frozen=True)
class MeanBets:
    """Gamblers who bet up and down from `null`. Capitals are logs, by direction and stake."""

    null: float
    bounds: tuple[float, float]
    alternative: Alternative
    prior: Floats

    @property
    def reach(self) -> Floats:
        """The most that one observation can fall short, betting up and betting down."""
        return np.array([self.null - end for end in self.bounds])

    def gains(self, values: Floats) -> Floats:
        """Log growth by observation, direction and stake."""
        returns = (values[:, None] - self.null) / self.reach
        return np.asarray(np.log1p(returns[..., None] * STAKES))

    def log_evalues(self, capitals: Floats) -> Floats:
        """The mixture over stakes and directions."""
        mixed = log_mixture(capitals, self.prior)
        return sided(mixed[..., 0], mixed[..., 1], self.alternative)

    def follow(self, values: Floats, capitals: Floats, peak: float) -> Iterator[Floats]:
        """The capitals after each observation, in the blocks that may pass `peak` or come last."""
        blocks, starts, ceilings = spans(len(values), BLOCK), [capitals], []
        for block in blocks[:-1]:
            returns = (values[block] - self.null) / self.reach[:, None]
            best = returns.cumsum(axis=1).max(axis=1, keepdims=True)  # As log(1 + u) <= u.
            ceilings.append(float(self.log_evalues(starts[-1] + best * STAKES)))
            factors = returns[:, None] * STAKES[:, None]
            factors += 1
            if returns.max() < _SAFE_RETURN:
                factors = factors.reshape(2, len(STAKES), _RUN, -1).prod(axis=2)
            starts.append(starts[-1] + np.log(factors).sum(axis=2))
        ends = self.log_evalues(np.array(starts[1:])).tolist() if ceilings else []
        for k in contenders(ceilings, ends, peak):
            yield self.gains(values[blocks[k]]).cumsum(axis=0) + starts[k]

    def limit(self, side: int, n: int, estimate: float, capitals: Floats, alpha: float) -> float:
        """The lower (side 0) or upper limit, from the mean and what that side's bets reveal."""
        reach, end, tested = float(self.reach[side]), self.bounds[side], SIDES[self.alternative]
        if tested * reach < 0:
            return end
        width = self.bounds[1] - self.bounds[0]
        # The stored total is rounded, by more where the bounds lie far from 0.
        rounding = 1e-14 * max(map(abs, self.bounds)) / width
        null, mean = abs(reach) / width, abs(estimate - end) / width
        returns = most_squares(capitals[side] / n, (mean + rounding) / null - 1, 1 / null - 1)
        square = returns * null**2 + 2 * null * (mean + rounding) - null**2
        tail = alpha if tested else alpha / 2
        limit = lowest_mean(n, mean - rounding, square, self.prior[side], tail)
        return end + math.copysign(width * limit, reach)


def most_squares(capitals: Floats, gain: float, largest: float) -> float:
    """An upper bound on the sum of squared returns, from each stake's log capital.

    The returns sum to at most `gain`, and none exceeds `largest`. Capital trails stake * gain by
    the sum of u - log(1 + u) over the staked returns u, and that over u^2 falls as u rises.
    """
    tops = STAKES * largest
    curvature = np.where(tops < 1e-4, 0.5 - tops / 3, (1 - np.log1p(tops) / tops) / tops)
    return float(((STAKES * gain - capitals) / (curvature * STAKES**2)).min())


def lowest_mean(n: int, mean: float, square: float, prior: Floats, tail: float) -> float:
    """A lower limit for data in [0, 1] with this mean, and at most this mean square.

    Of all such data, those at 0 and one other point earn a gambler least, because the logarithm's
    third derivative is positive. Real capital falls as the candidate mean rises, so where even
    these data reach 1 / tail, the real ones rule out every mean up to there.
    """
    from scipy.optimize import brentq

    if mean <= 0:
        return 0.0
    point = min(max(square / mean, mean), 1.0)
    wins = n * mean / point
    losses = (n - wins) * np.log1p(-STAKES)

    def excess(candidate: float) -> float:
        capitals = losses + wins * np.log1p(STAKES * (point / candidate - 1))
        return float(log_mixture(capitals, prior)) + math.log(tail)

    step = 1e-12 * mean
    return 0.0 if excess(step) <= 0 else max(brentq(excess, step, mean, xtol=step) - 2 * step, 0.0)
