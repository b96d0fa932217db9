"""What ADDIS owes for censored tests that are mixed with exact ones."""

from dataclasses import dataclass

_VOTES, _MOST_VOTES = 4, 20  # So that a fifth of the discarded values can hold the place of pile.
_COARSE_POWER = 8  # Tenths send far more conservative tests to 1, so they must be more even.
_LEEWAY = 1.4  # For the noise in a share of few tests.


@dataclass(slots=True)
class Piles:
    """The discarded tests that share a value: 1, or the one that has lately repeated most.

    A test reported as "not significant" might have paid. Rounded, exact and conservative tests
    pile up too, so only what their neighbours do not account for is charged.

    Attributes:
        value: The value other than 1 that counts as a pile, and `votes` its lead.
        n_paid: The tests in (lambda, tau]. Above it, `n_piled` are in a pile and `n_other` not.
        largest: The largest of those others.
        is_fine: Whether any of them has two decimals or more. Until then only 1 is a pile, since
            tenths are charged as ties.
        owed: The ticks that are yet to be paid.
    """

    value: float = 1.0
    votes: int = 0
    n_paid: int = 0
    n_piled: int = 0
    n_other: int = 0
    largest: float = 0.0
    is_fine: bool = False
    owed: float = 0.0

    def pays(self, p: float, lambda_: float, width: float) -> bool:
        """Whether this discarded value advances the clock. `width` is tau - lambda."""
        if p == self.value:
            self.votes = min(self.votes + _VOTES, _MOST_VOTES)
        elif p < 1:
            self.n_other += 1
            if p > self.largest:
                self.largest = p
            if not self.is_fine:
                self.is_fine = abs(p - round(p, 1)) > 1e-6
            if self.votes:
                self.votes -= 1
            elif self.is_fine:
                self.value = p
            return False
        self.n_piled += 1
        n_seen = self.n_paid + self.n_other + 1
        # A pile above a gap stands for that gap first.
        gap = max(p - self.largest, 0) / max(self.largest - lambda_, width)
        unexplained = max(1 - gap * n_seen / self.n_piled, 0)
        # Conservative tests seldom pay, and reach the pile by rounding.
        even = width / (1 - lambda_)
        evenness = min(_LEEWAY * (self.n_paid + even) / (n_seen * even), 1)
        power = 2 if self.is_fine else _COARSE_POWER
        self.owed += width / (p - lambda_) * unexplained * evenness**power
        if pays := self.owed >= 1:
            self.owed -= 1
        return pays
