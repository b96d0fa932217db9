"""An e-process for a Poisson rate, or for the ratio of two."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from soric.core.arrays import Bools, Data, Floats
from soric.core.checks import Alternative, check_length, check_number, refuse
from soric.core.compiled import spans
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.labels import aligned
from soric.core.state import in_turn
from soric.core.statements import InputError, Note, option
from soric.sequential import bets, entries
from soric.sequential.assumptions import SEEN_BURSTS
from soric.sequential.process import (
    BLOCK,
    ONE_SAMPLE,
    SIDES,
    EProcess,
    check_counts,
    contenders,
    observations,
)
from soric.sequential.withdrawal import HUGE_BURST, overturns, withdrawal_notes, withdrawn

_SHIFTS = np.geomspace(1e-4, 4, 64)  # Logarithms of the true rate over the null's.
_USUAL_SHIFT = 0.2
_LARGE_BLOCK, _FEWEST_BLOCKS, _FEWEST_EVENTS = 10, 30, 40
_MOST_FOR_SKEW = 2.0  # A run that misses a long tail understates even its relative spread.
# Degrees of freedom a block, and the most deviance that they may add, which keeps small levels
# safe. From simulation at the worst dispersions, which are 2 to 10.
_TRUST, _MOST_GAINED = 3.0, 3.2
_FOR_ALL = 0.2  # The weight of the plain count of blocks, as the small ones tell something too.
# In multiples of the usual rate. Bursts of 5 need the margin for runs that have shown too few.
_UNSEEN_BURST, _UNSEEN_LULL = 6.5, 0.25
# The least share of the blocks in which each is allowed for. Weekends are two days in seven.
_BURSTS_IF_STEADY, _BURSTS_IF_VARYING, _LULLS = 0.1, 0.05, 0.25
_REACH = 40.0  # A limit this far from the estimate, in logarithms, is taken as none.


@documented(entries.POISSON_RATE)
class PoissonRate(EProcess):
    """The mixture likelihood-ratio test of a Poisson rate, or of the ratio of two rates.

    It controls the type I error however often you look. Two arms are compared given each block's
    total count, so the baseline may drift and the shares of exposure may change.

    One arm's shortfall may only mean that bursts have yet to come, and its excess that lulls have,
    such as weekends. The default waits until they would have: 15 blocks for a rate of half the
    null's, and 3 for twice it. A huge burst that undoes the lead withdraws the evidence, a
    rejection included.

    Args:
        null: The rate per unit of exposure under the null; for two arms, the first's rate over
            the second's.
        effect: The relative change expected, such as 0.2 for a rate 20% above or below the null.
        dispersion: The counts' variance over their mean. By default the evidence is scaled down
            by Pearson's estimate where the blocks clearly vary too much, and over the first 30 as
            in a moderated t-test. One block gives none, and a few small blocks or few events give
            little. For counts known to be Poisson, 1 gives the exact test.

    Examples:
        >>> from soric import sequential
        >>> new, old = [71, 70, 78, 66, 74, 81, 69], [31, 38, 30, 35, 29, 36, 33]
        >>> crashes = sequential.PoissonRate().update(new, 1000, old, 1000)
        >>> crashes.rejected, round(crashes.estimate, 2)
        (True, 2.19)
        >>> sequential.PoissonRate(null=0.03).update(old, 1000).rejected
        False
    """

    procedure = entries.POISSON_RATE

    def __init__(
        self,
        *,
        null: float = 1.0,
        alternative: Alternative = "two-sided",
        effect: float | None = None,
        dispersion: float | None = None,
        alpha: float = 0.05,
    ) -> None:
        super().__init__(alpha, alternative, effect, None)
        self._null = check_number(null, "null", positive=True)
        self._dispersion = None if dispersion is None else check_number(dispersion, "dispersion")
        if self._dispersion is not None and self._dispersion < 1:
            raise InputError("dispersion", f"dispersion is {dispersion!r}; it is at least 1.")
        # Blocks with one share of exposure are merged. `sums` is as `_running_sums` lists it.
        self._state |= {"arms": 0, "shares": [], "events": [], "sums": [0.0] * 9}
        self._state |= {"log_withdrawn": 0.0}

    @property
    def null(self) -> float:
        """The rate, or the ratio of rates, under the null."""
        return self._null

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this process afresh."""
        shared = {name: value for name, value in super().settings.items() if name != "n"}
        return {**shared, "null": self._null, "dispersion": self._dispersion}

    @property
    def estimate(self) -> float:
        """The rate, or Mantel and Haenszel's ratio of rates; NaN before there is one."""
        above, below = self._state["sums"][2:4]
        return above / below if below else math.inf if above else math.nan

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        """The shifts, and their log weights."""
        centre, spread = (math.log1p(self._effect), 0.4) if self._effect else (_USUAL_SHIFT, 1.2)
        weights = 1 / (1 + (np.log(_SHIFTS / centre) / spread) ** 2)
        side = SIDES[self.alternative]
        shifts = side * _SHIFTS if side else np.append(_SHIFTS, -_SHIFTS)
        weights = np.resize(weights, len(shifts))
        return shifts, np.log(weights / weights.sum())

    def _costs(self, shares: Floats, events: Floats, rate: float, arms: int) -> Floats:
        """Blocks by shifts: what the log likelihood ratio loses, besides shift times count."""
        growth = np.expm1(self._prior[0])
        if arms == 1:  # `events` is then the exposure.
            return np.outer(events * rate, growth)
        chance = shares * rate / (shares * rate + 1 - shares)
        return np.asarray(events[:, None] * np.log1p(np.outer(chance, growth)))

    def _log_evalues(self, sums: Floats, costs: Floats, rate: float, arms: int) -> Floats:
        (shifts, prior), blocks = self._prior, sums[0]
        ratios = np.outer(sums[1], shifts) - costs
        if self._dispersion is not None:
            return bets.log_mixture(ratios / self._dispersion, prior)
        pearson, scale, even = _Dispersion.of(sums, rate, arms)
        if (early := even < _FEWEST_BLOCKS).any():
            # A few blocks may agree by chance. This scale treats the deviance as a squared t.
            deviance = np.maximum(2 * ratios.max(axis=1), 1e-9)
            df = np.maximum(even - 1, 1)
            # It is moderated towards Poisson's variance where enough blocks agree with that.
            trust = _TRUST * np.maximum(df - 2, 0) * ~_is_clear(pearson, df)
            own, moderated = (
                (df + more) * np.log1p(deviance / np.maximum(pearson * df + more, 1e-9))
                for more in (0, trust)
            )
            student = np.minimum(moderated, own + _MOST_GAINED)
            scale = np.where(early, np.maximum(scale, deviance / student), scale)
            # Each may be a single cluster.
            small = (blocks < _FEWEST_BLOCKS) & (sums[-1] < _LARGE_BLOCK * blocks)
            scale = np.where(small, np.maximum(scale, _LARGE_BLOCK), scale)
        plain, scaled = (
            bets.log_mixture(each, prior) for each in (ratios, ratios / scale[:, None])
        )
        if arms == 1:
            scaled = np.minimum(scaled, _against_unseen(sums, even, rate))
        return np.minimum(plain, np.where(blocks < 2, 0, scaled))

    def _promise(self) -> Guarantee:
        promise = super()._promise()
        if self._dispersion == 1:
            return replace(promise, kind="finite-sample")
        return promise if self._dispersion else promise.assuming(SEEN_BURSTS)

    def _notes(self) -> tuple[Note, ...]:
        notes = withdrawal_notes(self._state, self.alpha, self.rejected)
        sums = np.array(self._state["sums"])
        if self._dispersion or self.rejected or not sums[0]:
            return notes
        most = math.inf
        if self._state["arms"] == 1:
            even = _Dispersion.of(sums, self._null, 1).even
            most = float(_against_unseen(sums, even, self._null))
        if self.log_evalue >= most - 1e-9:
            cause = "Bursts" if self.estimate < self._null else "Lulls"
            limit = "unseen_blocks", f"{cause} that have yet to come could explain this rate"
        elif sums[0] < _FEWEST_BLOCKS:
            limit = "few_blocks", "So few blocks say little of how much the counts vary"
        else:
            return notes
        sentence = (
            f"{limit[1]}, which limits the evidence. Give more or shorter blocks, or "
            f"{option('dispersion', 1)} for counts known to be Poisson."
        )
        return (*notes, Note(limit[0], sentence))

    @property
    def limits(self) -> tuple[float, float]:
        """The confidence sequence's limits at this look alone; one-sided if the test is."""
        from scipy.optimize import brentq

        state = self._state
        shares, events, sums = (np.array(state[name]) for name in ("shares", "events", "sums"))
        if not len(events):
            return 0.0, math.inf

        def excess(log_rate: float) -> float:
            null = math.exp(log_rate), state["arms"]
            costs = self._costs(shares, events, *null).sum(axis=0)
            return float(self._log_evalues(sums[:, None], costs, *null)[0]) + math.log(self.alpha)

        start = math.log((sums[2] or 1e-3 * min(sums[3], 1)) / (sums[3] or 1e-3 * sums[2]))
        ends = []
        for sign in (-1, 1):
            far = start + sign * _REACH
            if sign == SIDES[self.alternative] or excess(far) <= 0 or excess(start) >= 0:
                ends.append(math.exp(sign * math.inf))
            else:
                ends.append(math.exp(brentq(excess, start, far, xtol=1e-12)))
        return ends[0], ends[1]

    @in_turn
    def update(
        self, x: Data, exposure: Data = 1.0, y: Data = None, exposure_y: Data = None
    ) -> Self:
        """Add one block, such as a day or a user, or many in order.

        Args:
            x: The number of new events in each block.
            exposure: The time or the number of users at risk: one for all blocks, or one each.
            y: The second arm's events in the same blocks. It makes this a two-arm test for good.
            exposure_y: Its exposure; by default the first arm's.
        """
        aligned(x=x, exposure=exposure, y=y, exposure_y=exposure_y)
        arms = 1 if y is None else 2
        if self._state["arms"] not in (0, arms):
            raise InputError("y", ONE_SAMPLE if y is not None else "This test needs y each time.")
        if y is None and exposure_y is not None:
            raise InputError("y", f"exposure_y needs the second arm's counts, {option('y')}.")
        count, time = _blocks(x, exposure, "x", "exposure")
        if y is None:
            kept = time > 0
            parts = (
                np.ones(len(time)),
                time,
                count,
                time,
                time,
                np.maximum(count, self._null * time),
            )
        else:
            other, span = _blocks(
                y, exposure if exposure_y is None else exposure_y, "y", "exposure_y"
            )
            check_length(other, "y", len(count), "x")
            kept, events = (time > 0) & (span > 0) & (count + other > 0), count + other
            share = time / np.where(kept, time + span, 1)
            variance = share * (1 - share) * events
            parts = share, events, count * (1 - share), other * share, variance, events
        state = {**self._state, "n": self.n + arms * len(count), "arms": arms}
        table = [each[kept] for each in (count, *parts)]
        self._state = self._add(state, table, watch=self._dispersion is None)
        return self

    def _add(self, state: dict[str, Any], table: list[Floats], watch: bool) -> dict[str, Any]:
        """Take in the blocks, following only those stretches that may hold a peak or come last.

        With `watch`, the evidence before a burst that overturns it is withdrawn.
        """
        stretches = [[each[part] for each in table] for part in spans(len(table[0]), BLOCK)]
        if not stretches:
            return state
        arms, old = state["arms"], (np.array(state["shares"]), np.array(state["events"]))
        starts = [(np.array(state["sums"]), self._costs(*old, self._null, arms).sum(axis=0))]
        ceilings, ends, burst = [], [], None
        for k, stretch in enumerate(stretches):
            before, costs = starts[-1]
            sums = _running_sums(before, stretch)
            if watch and (look := _last_burst(before, sums, self._null)) is not None:
                burst = k * BLOCK + look
            if k == len(stretches) - 1:
                break
            ceilings.append(self._ceiling(stretch, sums, before[1], costs, arms))
            costs = costs + self._costs(*_merged(*stretch[1:3]), self._null, arms).sum(axis=0)
            starts.append((sums[:, -1].copy(), costs))
            ends.append(float(self._log_evalues(sums[:, -1:], costs, self._null, arms)[0]))
        if burst is not None:
            state = withdrawn(self._add(state, [each[:burst] for each in table], watch=False))
            return self._add(state, [each[burst:] for each in table], watch=False)
        for k in contenders(ceilings, ends, state["log_peak"]):
            (before, costs), (_, shares, events, *_) = starts[k], stretches[k]
            sums = _running_sums(before, stretches[k])
            costs = costs + self._costs(shares, events, self._null, arms).cumsum(axis=0)
            path = self._log_evalues(sums, costs, self._null, arms)
            leads = sums[2] - self._null * sums[3]
            state = self._after(state, path, leads, sums=sums[:, -1].tolist())
        shares, events = _merged(np.append(old[0], table[1]), np.append(old[1], table[2]))
        return {**state, "shares": shares.tolist(), "events": events.tolist()}

    def _ceiling(
        self, stretch: list[Floats], sums: Floats, count: float, costs: Floats, arms: int
    ) -> float:
        """A bound on a stretch's log e-values: no block costs less than shift times its mean."""
        (shifts, prior), (counts, shares, events, *_) = self._prior, stretch
        _, allowed, even = _Dispersion.of(sums, self._null, arms)
        if even.min() < _FEWEST_BLOCKS:
            return math.inf
        expected = events * self._null
        if arms == 2:
            expected *= shares / (shares * self._null + 1 - shares)
        excess = (counts - expected).cumsum()
        scale = np.asarray(self._dispersion or allowed)
        most = count * shifts - costs + shifts * np.where(shifts > 0, excess.max(), excess.min())
        return float(bets.log_mixture(most / np.where(most > 0, scale.min(), scale.max()), prior))


def _pearson(sums: Floats) -> tuple[Floats, Floats]:
    """At each look, the estimate and Pearson's dispersion about it, which is 1 without events."""
    blocks, _, above, below, above2, cross, below2, variance, _ = sums
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = above / below
        pearson = (above2 - 2 * rate * cross + rate**2 * below2) / (rate * variance)
    return rate, np.where(np.isnan(pearson), 1, pearson * blocks / np.maximum(blocks - 1, 1))


def _kish(sums: Floats, arms: int) -> Floats:
    """Kish's effective number of blocks. A few large ones carry the estimate if the rate varies."""
    _, _, above, below, above2, cross, below2, *_ = sums
    if arms == 2:  # Events stand in for the exposure.
        below, below2 = above + below, above2 + 2 * cross + below2
    return np.asarray(below**2 / below2)


def _against_unseen(sums: Floats, even: Floats, null: float) -> Floats:
    """One arm's most log evidence: that the bursts or lulls which would undo it never came."""
    blocks, (rate, pearson) = sums[0], _pearson(sums)
    varying = _is_clear(pearson, np.maximum(blocks - 1, 1))
    with np.errstate(divide="ignore"):
        gap = null / rate - 1
        bursts = np.clip(
            gap / (_UNSEEN_BURST - 1), np.where(varying, _BURSTS_IF_VARYING, _BURSTS_IF_STEADY), 1
        )
        lulls = np.clip(gap / (_UNSEEN_LULL - 1), _LULLS, 1)
        return -np.where(gap > 0, even * np.log1p(-bursts), blocks * np.log1p(-lulls))


def _is_clear(pearson: Floats, df: Floats) -> Bools:
    """Whether the counts clearly vary more than Poisson's."""
    return pearson > 1 + 1.5 * np.sqrt(2 / df)


class _Dispersion(NamedTuple):
    """How much the counts vary, at each look.

    Attributes:
        pearson: Pearson's estimate.
        allowed: What is allowed for.
        even: How many blocks of one size would show it as well as these do.
    """

    pearson: Floats
    allowed: Floats
    even: Floats

    @classmethod
    def of(cls, sums: Floats, null: float, arms: int) -> "_Dispersion":
        (blocks, count), (rate, pearson) = sums[:2], _pearson(sums)
        df, kish = np.maximum(blocks - 1, 1), _kish(sums, arms)
        # A large block draws the estimate to itself, which hides that share of its residual.
        shown = np.maximum(1 - 1 / kish, 1e-9)
        pearson = pearson * np.maximum((1 - 1 / blocks) / shown, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Low counts also understate their dispersion, whose excess grows with the mean.
            short = np.maximum(null / rate, 1) if arms == 1 else 1.0
            raised = 1 + (pearson - 1) * short * np.minimum(short, _MOST_FOR_SKEW)
        clear = (blocks > 1) & _is_clear(pearson, df)
        # A shortfall among few events may only mean that their large clusters have yet to come.
        unseen = np.where(short > 1, _FEWEST_EVENTS / (count + _FEWEST_EVENTS / _LARGE_BLOCK), 1)
        allowed = np.maximum(np.where(clear, raised * (1 + np.sqrt(2 / df)), 1), unseen)
        return cls(pearson, allowed, np.round(blocks**_FOR_ALL * kish ** (1 - _FOR_ALL), 6))


def _last_burst(before: Floats, sums: Floats, null: float) -> int | None:
    """The last of these looks at which a burst overturns the evidence before it, if any does."""
    both = np.column_stack([before, sums])
    rate, pearson = _pearson(both)
    if not pearson.max() > 2 * max(pearson.min(), 1):
        return None
    df = np.maximum(both[0] - 1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        information, squares = both[3] ** 2 / (rate * both[7]), np.maximum(pearson, 1) * df
        now = rate[1:], information[1:], squares[1:], df[1:]
        turns = np.flatnonzero(overturns((rate[:-1], squares[:-1], df[:-1]), now, null, HUGE_BURST))
    return int(turns[-1]) if len(turns) else None


def _running_sums(before: Floats, stretch: list[Floats]) -> Floats:
    count, _, _, above, below, *rest = stretch
    terms = [np.ones(len(count)), count, above, below, above**2, above * below, below**2, *rest]
    return np.asarray(np.cumsum(terms, axis=1) + before[:, None])


def _merged(shares: Floats, events: Floats) -> tuple[Floats, Floats]:
    """The distinct shares of exposure, and the events at each."""
    if shares.min() == shares.max():
        return shares[:1], events.sum(keepdims=True)
    distinct, codes = np.unique(shares, return_inverse=True)
    return distinct, np.asarray(np.bincount(codes, events), np.float64)


def _blocks(counts: Data, exposure: Data, name: str, other: str) -> tuple[Floats, Floats]:
    count, time = observations(counts, name), observations(exposure, other)
    check_counts(count, name)
    refuse(time < 0, time, other, "it cannot be negative.")
    time = np.resize(time, len(count)) if len(time) == 1 else time
    check_length(time, other, len(count), name)
    refuse((time == 0) & (count > 0), count, name, "there was no exposure.")
    return count, time
