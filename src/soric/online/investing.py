"""Rules in which each discovery earns a reward that later tests spend.

They differ in how the payout B becomes a level, and in which tests advance the clock.
"""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core.arrays import Floats
from soric.core.checks import check_alpha, check_choice, check_number
from soric.core.docstrings import documented
from soric.core.state import in_turn
from soric.core.statements import InputError
from soric.online import entries
from soric.online.gamma import SHARED, Gamma
from soric.online.payouts import NEAR, Payouts
from soric.online.piles import Piles
from soric.online.rule import OnlineRule

_MOST_CREDIT = 8.0  # So that a stream which turns discrete soon pays again.
_FEWEST_SKIMMED = 200
_MOST_SKIMMED = 1 << 15


class Investing(OnlineRule):
    """The level is min(cap, share B). A p-value in (above, up_to] advances the clock."""

    _cap, _share, _above, _up_to = 1.0, 1.0, -1.0, 1.0
    _ties = "ignore"
    _piles: Piles | None = None
    _default_w0: ClassVar[float] = 0.5
    # Alpha-investing: the level is B / (1 + B), and a test advances the clock unless rejected.
    _pays_odds: ClassVar[bool] = False

    def __init__(self, alpha: float, w0: float | None, gamma: Gamma) -> None:
        super().__init__(alpha, gamma, nonincreasing=True)
        self.w0 = self.alpha * self._default_w0
        if w0 is not None:
            self.w0 = check_number(w0, "w0", positive=True)
        if self.w0 > self.alpha:
            raise InputError("w0", f"w0 is {w0!r}; it must be at most alpha, {self.alpha:g}.")
        # The discarded value whose repeats are charged, and the ticks that they still owe.
        self._tick, self._atom, self._owed = 0, 0.0, 0.0
        self._payouts = Payouts(self._gamma)
        self._payouts.earn(0, self.w0)

    @property
    @in_turn
    def level(self) -> float:
        """The level at which the next test will be made."""
        due = float(self._payouts.due[self._tick])
        return due / (1 + due) if self._pays_odds else min(self._cap, self._share * due)

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this rule afresh."""
        return {**super().settings, "w0": self.w0}

    def _run(self, evidence: Iterable[float], count: int, slack: float) -> None:
        payouts, tick, atom, owed = self._payouts, self._tick, self._atom, self._owed
        nearest, largest = self._ties == "nearest", self._ties == "largest"
        piles = self._piles if nearest else None
        payouts.reserve(tick + count)
        # Locals and a memoryview keep this loop fast enough to need no compiler.
        due: Any = payouts.due.data
        cap, share, odds = self._cap, self._share, self._pays_odds
        above, up_to = self._above * slack, self._up_to * slack
        add_level, add_decision = self._levels.append, self._rejected.append
        try:
            for p in evidence:
                level = due[tick]
                level = level / (1 + level) if odds else share * level
                if level > cap:
                    level = cap
                found = p <= level * slack and level > 0
                if p <= up_to:
                    pays = p > above and not (odds and found)
                    if pays and nearest and atom and owed > -_MOST_CREDIT:
                        owed += share / (atom - cap) - 1
                    if pays and piles:
                        piles.n_paid += 1
                elif p != atom:
                    pays = piles is not None and piles.pays(p, cap, share)
                    if not atom or (p > atom if largest else p < atom):
                        atom = p
                elif nearest:
                    # The clock keeps up with the share of (cap, atom] that belongs below up_to.
                    owed += share / (atom - cap)
                    pays = owed >= 1
                    owed -= pays
                else:
                    pays = largest
                if pays:
                    tick += 1
                    if not tick % NEAR:
                        payouts.settle(tick)
                if found:
                    self._reward(tick)
                add_level(level)
                add_decision(found)
        finally:
            self._tick, self._atom, self._owed = tick, atom, owed

    def _reward(self, tick: int) -> None:
        self._payouts.earn(tick, self.alpha if self.n_rejected else self.alpha - self.w0)
        self.n_rejected += 1

    def _run_many(self, evidence: Floats, slack: float) -> None:
        if self._pays_odds or self._up_to < 1 or len(evidence) < _FEWEST_SKIMMED:
            return super()._run_many(evidence, slack)
        self._payouts.reserve(self._tick + len(evidence))
        while len(evidence):
            evidence = evidence[self._skim(evidence[:_MOST_SKIMMED], slack) :]
        return None

    def _skim(self, evidence: Floats, slack: float) -> int:
        """`_run` where each p-value alone says whether it pays, visiting only the small ones.

        Levels rise only with a reward. It stops if they pass its bound, and counts the tests made.
        """
        payouts, cap, share = self._payouts, self._cap, self._share
        due: Any = payouts.due.data
        bound = share * max(4 * self.alpha * self._gamma.first(1).item(0), 2 * due[self._tick])
        small = np.flatnonzero(evidence <= bound * slack * 1.001)
        stalls, settled = self._above > 0, self._tick - self._tick % NEAR
        if stalls:
            ticks = np.append(self._tick, evidence > self._above * slack).cumsum()
        else:
            ticks = np.arange(self._tick, self._tick + len(evidence) + 1)

        def settle_to(tick: int) -> None:
            nonlocal settled
            while tick >= settled + NEAR:
                settled += NEAR
                payouts.settle(settled)

        made, found, due_before = 0, [], []
        try:
            for made, p, tick in zip(
                small.tolist(), evidence[small].tolist(), ticks[small].tolist(), strict=True
            ):
                if tick >= settled + NEAR:
                    settle_to(tick)
                level = share * due[tick]
                if p <= level * slack and p <= cap * slack and level > 0:
                    found.append(made)
                    due_before.append(due[tick])
                    made += 1
                    if not stalls and (tick := tick + 1) == settled + NEAR:
                        settle_to(tick)
                    self._reward(tick)
                    if share * due[tick] > bound:
                        break
            else:
                made = len(evidence)
        finally:
            self._tick = int(ticks[made])
            settle_to(self._tick)
            payout, rejected = payouts.due[ticks[:made]], np.zeros(made, dtype=bool)
            rejected[found] = True
            if stalls and found:  # A reward has since raised what was due at its own tick.
                following = np.repeat(np.arange(len(found)), np.diff(found, prepend=-1))
                raised = np.flatnonzero(ticks[found][following] == ticks[: len(following)])
                payout[raised] = np.take(due_before, following[raised])
            self._levels.frombytes(np.minimum(share * payout, cap).tobytes())
            self._rejected.frombytes(rejected.tobytes())
        return made


@documented(entries.LORD, SHARED)
class LORD(Investing):
    """LORD++, levels based on recent discoveries: online control of the false discovery rate.

    The level is what the initial wealth and each earlier discovery's reward pay out now.

    Args:
        w0: The initial wealth, at most `alpha`; by default a tenth of it.

    Examples:
        >>> from soric import online
        >>> online.LORD().test_many([1e-5, 0.3, 0.002]).rejected.tolist()
        [True, False, False]
    """

    procedure = entries.LORD
    _default_w0 = 0.1

    def __init__(self, *, alpha: float = 0.05, w0: float | None = None, gamma: Gamma = "log"):
        super().__init__(alpha, w0, gamma)


@documented(entries.SAFFRON, SHARED)
class SAFFRON(Investing):
    """SAFFRON: online control of the false discovery rate that adapts to the share of nulls.

    It is like LORD++, but a p-value up to `lambda_` costs no wealth.

    Args:
        lambda_: The largest p-value that is a candidate for rejection.

    Examples:
        >>> from soric import online
        >>> online.SAFFRON().test_many([1e-5, 0.3, 0.002]).rejected.tolist()
        [True, False, True]
    """

    procedure = entries.SAFFRON

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        lambda_: float = 0.5,
        w0: float | None = None,
        gamma: Gamma = "power",
    ):
        super().__init__(alpha, w0, gamma)
        self._cap = self._above = check_alpha(lambda_, "lambda_")
        self._share = 1 - self._cap

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this rule afresh."""
        return {**super().settings, "lambda_": self._cap}


@documented(entries.ADDIS, SHARED)
class ADDIS(Investing):
    """ADDIS, adaptive discarding: online control of the false discovery rate.

    It is like SAFFRON, but a p-value above `tau` costs no wealth either.

    Args:
        lambda_: The largest p-value that is a candidate for rejection; below `tau`.
        tau: P-values above this are discarded.
        ties: Discrete or censored tests may jump over (`lambda_`, `tau`], and so never pay.
            "nearest" charges for repeats of the smallest discarded value, as far as it stands
            for that range; "largest" charges for every repeat of the largest; "ignore" is the
            published rule. Without ties the three agree.
        piles: With "nearest", whether 1 and any other value that many discarded tests share are
            charged too, as far as the other tests spread evenly. That allows for a stream in
            which only some tests are censored.

    Examples:
        >>> from soric import online
        >>> online.ADDIS().test_many([1e-5, 0.8, 0.002]).rejected.tolist()
        [True, False, True]
    """

    procedure = entries.ADDIS

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        lambda_: float = 0.25,
        tau: float = 0.5,
        w0: float | None = None,
        gamma: Gamma = "power",
        ties: Literal["nearest", "largest", "ignore"] = "nearest",
        piles: bool = True,
    ):
        super().__init__(alpha, w0, gamma)
        self._ties = check_choice(ties, "ties", ("nearest", "largest", "ignore"))
        self._piles = Piles() if check_choice(piles, "piles", (True, False)) else None
        self._cap = self._above = check_alpha(lambda_, "lambda_")
        self._up_to = check_number(tau, "tau")
        if not self._cap < self._up_to <= 1:
            raise InputError(
                "tau", f"tau is {tau!r}; it must be above lambda_, {lambda_:g}, and at most 1."
            )
        self._share = self._up_to - self._cap

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this rule afresh."""
        ties = {"ties": self._ties, "piles": self._piles is not None}
        return {**super().settings, "lambda_": self._cap, "tau": self._up_to, **ties}


@documented(entries.ALPHA_INVESTING, SHARED)
class AlphaInvesting(Investing):
    """Alpha-investing in its monotone form: online control of the false discovery rate.

    Only a test that is not rejected costs wealth.

    Examples:
        >>> from soric import online
        >>> online.AlphaInvesting().test_many([1e-5, 0.3, 0.002]).rejected.tolist()
        [True, False, True]
    """

    procedure = entries.ALPHA_INVESTING
    _pays_odds = True
    _cap = math.inf

    def __init__(self, *, alpha: float = 0.05, w0: float | None = None, gamma: Gamma = "power"):
        super().__init__(alpha, w0, gamma)
