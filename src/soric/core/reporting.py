"""What reporting does to a list of p-values: rounding to 0, and cutting off the large ones."""

import math
from dataclasses import dataclass, field

import numpy as np

from soric.core.arrays import Array, Floats, Ints
from soric.core.display import counted
from soric.core.scales import Scale, to_log
from soric.core.statements import Declined, Note, option

UNROUNDED = 9  # Decimals from here on are not told apart.
FEWEST = 10  # A few values are short, or all small, by chance.
_SAMPLE = 100
_BLOCK = 1 << 16
HIGHEST_CUT = 0.5
MOST_STRAYS = 3  # Rows added to a cut list, such as a control or a favourite gene.
_ROWS_PER_STRAY = 20
_KEPT = 256
_SHORT = 50


def zero_on(scale: Scale) -> float:
    """P = 0, written on `scale`."""
    return {"p": 0.0, "log": -math.inf, "neglog10": math.inf}[scale]


def plain(values: Array, scale: Scale) -> Floats:
    """The values as p-values, of which only true zeros are 0."""
    p = values.astype(np.float64, copy=False)
    if scale == "p":
        return p
    return np.exp(np.where(np.isinf(p), -np.inf, np.maximum(to_log(p, scale), -99)))


def slack(tolerance: float, scale: Scale) -> float:
    """The relative error of plain p-values that were given on `scale` with this `tolerance`."""
    return max(tolerance, 1e-13) * (1 if scale == "p" else 20)


def decimals_needed(values: Array, scale: Scale, tolerance: float) -> int:
    """The fewest decimals that write these p-values, to their type's relative `tolerance`."""
    tolerance = slack(tolerance, scale)

    def fit(some: Array, decimals: int) -> bool:
        p = plain(some, scale)
        with np.errstate(invalid="ignore", over="ignore"):
            return not (np.abs(p.round(decimals) - p) > tolerance * p).any()

    pieces = np.split(values, range(_SAMPLE, len(values), _BLOCK))
    fitting = (n for n in range(UNROUNDED) if all(fit(piece, n) for piece in pieces))
    return next(fitting, UNROUNDED)


def zero_bound(decimals: int, n_values: int) -> float:
    """The largest p-value that a 0 can stand for, among values that need so many decimals.

    Among 5,000 null p-values with three decimals, two or three read 0. Taken as 0, they would be
    discoveries at any level.
    """
    return 0.5 / 10**decimals if 0 < decimals < UNROUNDED and n_values >= FEWEST else 0.0


def zero_note(n_zeros: int, bound: float) -> Note:
    """The note on p-values of 0, which are read as `bound`."""
    reading = (
        f"0 in a column that looks rounded. Each is read as {bound:g}, the most that it can have "
        "been, which is conservative. Unrounded values may give more discoveries. A share k / B "
        "of permutations is too small: compute (k + 1) / (B + 1)."
        if bound
        else "exactly 0, and read as such. If that is rounding, write the bound instead, such as "
        "<0.001."
    )
    return Note("zeros", f"{counted(n_zeros, 'p-value is', 'p-values are')} {reading}")


def may_be_cut(values: Array, *, log: bool) -> bool:
    """Whether these p-values, or logs, have so few large ones that they need a closer look."""
    highest = math.log(HIGHEST_CUT) if log else HIGHEST_CUT
    if np.count_nonzero(values[:: 1 + len(values) // 48] > highest) > MOST_STRAYS:
        return False
    return bool(np.count_nonzero(values > highest) <= MOST_STRAYS)


@dataclass(frozen=True)
class UpperEnd:
    """The largest distinct log p-values of a list, ascending, with their counts; and its least."""

    logs: Floats = field(default_factory=lambda: np.zeros(0))
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    least: float = 0.0

    @classmethod
    def of(cls, values: Floats, *, log: bool = True) -> "UpperEnd":
        """The upper end of these log p-values, or plain ones, of which some may be missing."""
        floor = -math.inf
        if len(values) > 64 * _KEPT:  # A sample tells which values cannot be near the top.
            sample = np.unique(values[::64])
            sample = sample[~np.isnan(sample)]
            floor = sample[-_KEPT] if len(sample) >= _KEPT else floor
        top, counts = np.unique(values[values >= floor], return_counts=True)
        least = np.fmin.reduce(values, initial=0.0 if log else 1.0)
        logs = to_log(np.r_[least, top[-_KEPT:]], "log" if log else "p")
        return cls(logs[1:], counts[-_KEPT:].copy(), float(logs[0]))

    def __add__(self, other: "UpperEnd") -> "UpperEnd":
        logs, places = np.unique(np.r_[self.logs, other.logs], return_inverse=True)
        counts = np.bincount(places, np.r_[self.counts, other.counts]).astype(np.intp)
        return UpperEnd(logs[-_KEPT:], counts[-_KEPT:], min(self.least, other.least))

    def without_strays(self, count: int) -> "UpperEnd":
        """The end of the rest, if a few values lie far above all the others."""
        for k in range(min(MOST_STRAYS, len(self.logs) - 1), 0, -1):
            few = self.counts[-k:].sum() <= min(MOST_STRAYS, (count - 1) // _ROWS_PER_STRAY)
            if few and self.logs[-k] > self.logs[-k - 1] + math.log(2):
                return UpperEnd(self.logs[:-k], self.counts[:-k], self.least)
        return self

    def is_cut(self, count: int) -> bool:
        """Whether the `count` values run up to a cut.

        A whole list of strong effects thins out upwards. With t tests on three against three it
        does so as sharply as any in common use: the root of p has a gamma law of shape 2. A list
        is cut if it crowds its largest value far more than that law allows.
        """
        if count < FEWEST or len(self.logs) < 3 or self.logs[-1] > math.log(HIGHEST_CUT):
            return False
        if self.least > self.logs[-1] - 1:  # Nearly equal values come from correlated tests.
            return False
        # Less will do just under 0.05, as where a list was also cut by fold change.
        at_usual = 0 <= math.log(0.05) - self.logs[-1] < 0.03
        needed = -7 if at_usual and count >= 100 else -13
        end = self if at_usual else self._widened()
        crowded = end._looks_uniform(count) or end._log_chance(count) < needed
        return crowded and (at_usual or not (end._thins_out(count) or end._looks_normal(count)))

    def _widened(self) -> "UpperEnd":
        """If the values are a few tied steps, the same with the largest half a step higher."""
        if self.counts.sum() < 2 * len(self.logs):
            return self
        p = np.exp(self.logs - self.logs[-1])
        top = self.logs[-1] + math.log1p(np.diff(p).min() / 2)
        return UpperEnd(np.r_[self.logs[:-1], top], self.counts, self.least)

    def _looks_normal(self, count: int) -> bool:
        """Whether a short list's z-scores fit a normal law about as well as they fit cut noise.

        Those of highly correlated tests do. Just under a usual cut the normal law must fit better.
        """
        from scipy.special import ndtri_exp

        if count > _SHORT or self.least == -math.inf:
            return False
        z = ndtri_exp(np.repeat(self.logs, self.counts) - math.log(2))
        normal = z @ z / 2 - count * (math.log(2 * z.std()) + 0.5)
        needed = (2, 0, -1)[self._roundness(count)]
        return bool(-count * self.logs[-1] - normal < needed)

    def _thins_out(self, count: int) -> bool:
        """Whether the top values end in a tail, however short, as those of correlated tests do.

        Below a cut the gaps between them are alike. In a tail the j-th is about 1 / j of the
        first. This is the likelihood ratio of the two, with the gaps' scale integrated out.
        """
        above = np.cumsum(self.counts[:0:-1])
        above = above[: max(1, above.searchsorted(np.clip(count // 10, 40, 200), "right"))]
        gaps = -np.diff(np.exp(self.logs[::-1] - self.logs[-1]))[: len(above)]
        if not gaps.any():
            return False
        n = int(above[-1])
        return n * math.log(above @ gaps / gaps.sum()) - math.lgamma(n + 1) < -3

    def _roundness(self, count: int) -> int:
        """2 if the values end just under 0.05, 1 if under 0.01, 0.005 or their kin, else 0."""
        short = math.log(0.05) - self.logs[-1] + 1e-6
        if count < 18 or ((short + np.log([1, 2])) % math.log(10)).min() >= 6 / count:
            return 0
        return 2 if 0 <= short < 4.5 / count else 1

    def _looks_uniform(self, count: int) -> bool:
        """A likelihood ratio for noise below a cut. Less will do just under 0.05 or its kin."""
        if self.counts.sum() < count:
            return False
        roots = np.exp((self.logs - self.logs[-1]) / 2)
        roots[0] *= self.counts[0] == 1  # Ties at the bottom are a test's floor, and may be less.
        mean_root = self.counts @ roots / count
        needed = (8, 6, 4)[self._roundness(count)]
        return bool(count * (2 + math.log(mean_root**2 / 2)) > needed)

    def _log_chance(self, count: int) -> float:
        """Given one value, those above it are draws from the law's tail, all below the largest."""
        above = np.cumsum(self.counts[:0:-1])
        usable = (above >= FEWEST // 2) & (above <= count / 2)
        above, gaps = above[usable], (self.logs[-1] - self.logs[-2::-1])[usable]
        x = depth = -np.log((above + 1) / (count + 1))
        for _ in range(12):  # The quantile at which (1 + x) exp(-x) is the share above.
            x = depth + np.log1p(x)
        top = x * np.exp(np.minimum(gaps / 2, 50))
        with np.errstate(divide="ignore"):
            inside = np.log(-np.expm1(np.minimum(np.log1p(top) - np.log1p(x) + x - top, 0)))
        return float((above * inside).min(initial=0))


def missing_note(n_missing: int, *, in_m: bool) -> Note:
    """The note on missing p-values."""
    fate = "counted in" if in_m else "left out of"
    return Note("missing", f"{counted(n_missing, 'missing value')}: never rejected, {fate} m.")


def check_whole(end: UpperEnd, count: int, *, takes_m: bool = True) -> tuple[Note, ...]:
    """Decline a list of `count` p-values that runs up to a cut; note one that merely might."""
    if count < FEWEST:
        return ()
    largest, rest = math.exp(end.logs[-1]), end.without_strays(count)
    n_strays = int(end.counts.sum() - rest.counts.sum())
    remedy = "Give the p-values of all tests."
    if takes_m:
        remedy = (
            f"Give the number of tests made with {option('m')}, or {option('m', count)} if the "
            "list is complete."
        )
    if rest.is_cut(count - n_strays):
        strays = f", but for {n_strays}," if n_strays else ""
        raise Declined(
            "prefiltered",
            f"The list looks pre-filtered: its {count:,} p-values{strays} run up to "
            f"{math.exp(rest.logs[-1]):.3g} and stop there. Among rows kept for their p-values, "
            f"noise passes for discoveries. {remedy}",
        )
    if largest > HIGHEST_CUT or (largest > 0.1 and count < _SHORT):
        return ()
    return (
        Note(
            "prefiltered",
            f"The list may be pre-filtered: none of its {count:,} p-values is above "
            f"{largest:.3g}. If rows were dropped by p-value the guarantee is void. {remedy}",
        ),
    )
