"""A mean or a difference of means, and its e-values and limits under the normal mixtures.

The statistics take arrays of looks or the plain numbers of one look, which are much faster.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soric.core.arrays import Floats
from soric.core.checks import Alternative
from soric.core.monitoring import OUTLIERS_REACH, SHARE_BEYOND, have_varied, is_plain
from soric.sequential import boundaries
from soric.sequential.boundaries import pick
from soric.sequential.moments import Moments
from soric.sequential.process import SIDES, prior_weight

_FEWEST = 15  # A much smaller arm needs so many observations to show its own variance.
# The t statistic of skewed data has a long tail on the side away from the skew. There it is cut to
# log(1 + a t) / a. Hall's (1992) expansion gives a = 2/3 of the estimate's skewness, but a sample
# that strays understates its skew, and a small one may show none. The values are from simulation.
_SEEN_SKEW, _UNSEEN_SKEW = 1.5, 2.0
_BORROWED = 0.5  # The share of a larger arm's skew that a smaller one is taken to have.
_MOST_SKEW = 0.2  # Cochran's rule: n must reach 25 times the squared skewness.
_HALF_SEEN = 30  # At this size the limit is halved: a short sample has yet to show its tail.
# One sample is allowed no unseen skew. It has a lower early limit instead, which costs less power.
_MOST_SKEW_ALONE, _HALF_SEEN_ALONE = 0.25, 80
_BOTH_ARMS = 1.2  # The limit on two arms' skews added up, as a multiple of that on one.


class Contrast(NamedTuple):
    """A mean or a difference of means, with what its precision depends on.

    Attributes:
        widened: `squares`, or Welch's equivalent where pooling plainly understates the error.
            It is infinite while a much smaller arm is too short to tell.
        cumulant: The third cumulant of the estimate.
        lopsided: 1 / n for one sample; for two, that of the arm that matters more, by its share.
        opposed: For two arms, the sizes of their third cumulants added up, lest they cancel.
        varied: Whether the arms are past being nearly constant.
    """

    estimate: Any
    information: Any
    squares: Any
    df: Any
    widened: Any
    cumulant: Any
    lopsided: Any
    opposed: Any
    varied: Any = True


def contrast(x: Moments, y: Moments | None, cubes: Any = (0.0, 0.0)) -> Contrast:
    """The mean of one sample, or the first's minus the second's. `cubes` has each arm's sum."""
    a = x.n + (x.n == 0)
    if y is None:
        return Contrast(x.mean, x.n, x.squares, x.n - 1, x.squares, cubes[0] / a**3, 1 / a, None)
    b = y.n + (y.n == 0)
    information, pooled, df = x.n * y.n / (a + b), x.squares + y.squares, x.n + y.n - 2
    free_x, free_y = a - 1 + (a == 1), b - 1 + (b == 1)
    first, second = x.squares / free_x, y.squares / free_y
    # Whether the smaller arm's variance is the larger by a standard error of their log ratio.
    margin = math.e ** ((2 / free_x + 2 / free_y) ** 0.5)
    unequal = ((a < b) & (first > margin * second)) | ((b < a) & (second > margin * first))
    variance = first / a + second / b
    welch = variance * information * df
    widened = pick(unequal & (welch > pooled), welch, pooled)
    fewer = pick(x.n < y.n, x.n, y.n)
    widened = pick((fewer < _FEWEST) & (x.n + y.n >= 4 * fewer), math.inf, widened)
    first, second = first / (a * a), second / (b * b)
    lopsided = pick(first > second, first, second) / (variance + (variance == 0))
    first, second = cubes[0] / a**3, cubes[1] / b**3
    # The smaller arm may have yet to show the skew that the larger one does.
    cumulant, times = first - second, pick(a < b, b / a, a / b)
    own, other = abs(pick(a < b, first, second)), abs(pick(a < b, second, first))
    borrowed = _BORROWED * other * times * (times - 1)
    opposed = other + pick(borrowed > own, borrowed, own)
    gap, varied = x.mean - y.mean, have_varied((a, x.squares, cubes[0]), (b, y.squares, cubes[1]))
    return Contrast(gap, information, pooled, df, widened, cumulant, lopsided, opposed, varied)


@dataclass(frozen=True)
class Mixture:
    """A normal mixture over effects, with a known `sigma` or, for None, the t-test's.

    `variance` is the prior variance of the effect in standard deviations. Being `robust` only
    ever lowers the e-value.
    """

    sigma: float | None
    variance: float
    alternative: Alternative
    robust: bool

    @classmethod
    def tuned(
        cls,
        sigma: float | None,
        alternative: Alternative,
        robust: bool,
        tuning: tuple[float | None, int | None],
        arms: int,
        alpha: float,
    ) -> "Mixture":
        """The mixture for an effect, or for a size per arm, or for neither."""
        effect, n = tuning
        if n is not None:
            variance = 1 / prior_weight(n / arms, alpha, alternative)
        elif effect is not None:
            variance = min(max(effect / (sigma or 1), 1e-100), 1e100) ** 2
        else:  # The robust t-test gives up the first few observations, so it aims further on.
            variance = 0.25 if robust and sigma is None else 1.0
        return cls(sigma, variance, alternative, robust)

    def log_evalues(self, seen: Contrast, null: float) -> Any:
        """The log e-values against `null`."""
        distance, squares = seen.estimate - null, seen.squares
        # On the null's side of a one-sided test, caution would raise the e-value.
        counts = SIDES[self.alternative] * distance >= 0
        if self.sigma is not None:
            distance = distance / self.sigma
            if self.robust:
                explained = seen.information * distance * distance
                scale = self._floor(seen) + explained / (3 * pick(seen.df > 0, seen.df + 1, 1))
                distance = distance / pick(counts & (scale > 1), scale, 1) ** 0.5
            return boundaries.gaussian_log_evalue(
                distance, seen.information, self.variance, self.alternative
            )
        if self.robust:
            rate, open_, reach = _bend(seen, pick(distance > 0, 1, -1))
            bent = rate * abs(distance) + 1e-300
            kept = open_ * np.log1p(bent) / bent
            far = SHARE_BEYOND * (1 - reach / (abs(distance) + 1e-300))
            distance = distance * pick(counts, pick(far > kept, far, kept), 1)
        squares = pick(counts, seen.widened, squares)
        return boundaries.t_log_evalue(
            distance, seen.information, squares, seen.df, self.variance, self.alternative
        )

    def _floor(self, seen: Contrast) -> Any:
        """Two parts stated variance to one part observed, as in Delyon's (2009) inequality."""
        observed = seen.widened / pick(seen.df > 0, seen.df + 1, 1)
        return (2 + observed / (self.sigma or 1) ** 2) / 3

    def limits(self, seen: Contrast, alpha: float) -> tuple[Floats, Floats]:
        """The nulls at which the e-value reaches 1 / alpha. `seen` must hold arrays."""
        side = SIDES[self.alternative]
        halves = [np.full(len(seen.df), np.inf)] * 2
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if self.sigma is not None:
                half = boundaries.gaussian_half_width(
                    seen.information, self.variance, alpha, one_sided=bool(side)
                )
                if self.robust:
                    left = 1 - half**2 * seen.information / (3 * np.maximum(seen.df + 1, 1))
                    scale = np.where(left > 0, self._floor(seen) / left, np.inf)
                    half = half * np.sqrt(np.maximum(scale, 1))
                halves = [self.sigma * half] * 2
            else:
                spread = seen.information, seen.widened, seen.df, self.variance
                half = boundaries.t_half_width(*spread, alpha, one_sided=bool(side))
                for end, sign in enumerate((1, -1)):
                    rate, open_, reach = (
                        _bend(seen, sign) if self.robust else (0.0, np.True_, np.inf)
                    )
                    bent = rate * half + 1e-300
                    near = np.where(open_ & (half < np.inf), half * (np.expm1(bent) / bent), np.inf)
                    halves[end] = np.fmin(near, half / SHARE_BEYOND + reach)
        lower, upper = seen.estimate - halves[0], seen.estimate + halves[1]
        return np.where(side < 0, -np.inf, lower), np.where(side > 0, np.inf, upper)


def _bend(seen: Contrast, sign: Any) -> tuple[Any, Any, Any]:
    """For distances of this sign: `a` per unit of distance, whether they count yet, and the
    distance beyond which a share counts in any case."""
    usable = (seen.widened > 0) & (seen.df > 0)
    precision = (seen.information * abs(seen.df) / pick(usable, seen.widened, math.inf)) ** 0.5
    skew = -sign * seen.cumulant * precision * precision * precision
    plain = is_plain(abs(seen.estimate) * precision, seen.varied)
    reach = pick(plain, OUTLIERS_REACH / pick(plain, precision, 1), math.inf)
    if seen.opposed is None:
        excess = skew - seen.lopsided
        ready = skew <= _MOST_SKEW_ALONE / (1 + _HALF_SEEN_ALONE * seen.lopsided)
        # One skewed sample strays further than two, whose tails partly cancel.
        reach = pick(skew <= _MOST_SKEW_ALONE, 2 * reach, math.inf)
        return _SEEN_SKEW * excess * (excess > 0) * precision, ready, reach
    # One arm's rare values, seen early, suggest that the other's are still to come.
    most = _MOST_SKEW / (1 + _HALF_SEEN * seen.lopsided)
    both = seen.opposed * precision * precision * precision
    ready, skew = (abs(skew) <= most) & (both <= _BOTH_ARMS * most), (3 * skew + both) / 4
    rate = _UNSEEN_SKEW * seen.lopsided + _SEEN_SKEW * skew * (skew > 0)
    return rate * precision, ready, reach
