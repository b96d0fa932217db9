"""What ADDIS owes for censored tests that are mixed with exact ones."""

import math
from dataclasses import dataclass

_VOTES, _MOST_VOTES = 4, 20  # So that a fifth of the discarded values can hold the place of pile.
# Uniform tests lie on average half way from lambda to 1, or less if tenths take the top ones to 1.
# The charge fades as the tests outside the pile lie beyond these places.
_FINE_PLACE, _COARSE_PLACE, _PER_LEAN = 0.6, 0.565, 4
_LEEWAY = 0.1  # For the noise in few tests.


@dataclass(slots=True)
class Piles:
    """The discarded tests that share a value: 1, or the one that has lately repeated most.

    A test reported as "not significant" might have paid. Rounded, exact and conservative tests
    pile up too, so only what their neighbours do not account for is charged.

    Attributes:
        value: The value other than 1 that counts as a pile, and `votes` its lead.
        n_paid: The tests in (lambda, tau]. Above it, `n_piled` are in a pile and `n_other` not.
        largest: The largest of those others, and `total` the sum of their distances from lambda.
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
    total: float = 0.0
    is_fine: bool = False
    owed: float = 0.0

    def pays(self, p: float, lambda_: float, width: float) -> bool:
        """Whether this discarded value advances the clock. `width` is tau - lambda."""
        if p == self.value:
            self.votes = min(self.votes + _VOTES, _MOST_VOTES)
        elif p < 1:
            self.n_other += 1
            self.total += p - lambda_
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
        # Conservative tests reach the pile by rounding, and show that by leaning towards it.
        places = (self.total + self.n_paid * width / 2) / (1 - lambda_)
        lean = places - (n_seen - 1) * (_FINE_PLACE if self.is_fine else _COARSE_PLACE) - _LEEWAY
        self.owed += width / (p - lambda_) * unexplained * math.exp(-_PER_LEAN * max(lean, 0))
        if pays := self.owed >= 1:
            self.owed -= 1
        return pays
