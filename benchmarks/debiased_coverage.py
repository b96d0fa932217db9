"""Coverage and length of the default debiased intervals.

`python -m benchmarks.debiased_coverage` prints the table in docs/defaults.md.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import Row
from soric import debiased
from soric.audit.scenes.selection import autoregressive_design

TITLE = "Coverage of the debiased lasso"
PEERS = ()


class Design(NamedTuple):
    n: int
    p: int
    rho: float
    signals: int
    layout: str
    effect: float = 1.0
    common: bool = False  # Every pair of columns has correlation rho, in place of AR(1).
    logistic: bool = False

    def draw(self, rng):
        """X, y and the coefficients, with standard normal noise or a logistic response."""
        X = autoregressive_design(rng, self.n, self.p, 0 if self.common else self.rho)
        if self.common:
            X = (1 - self.rho) ** 0.5 * X + self.rho**0.5 * rng.standard_normal((self.n, 1))
        coef = np.zeros(self.p)
        if self.layout == "spread":
            coef[rng.choice(self.p, self.signals, replace=False)] = rng.choice(
                [-1, 1], self.signals
            )
        else:
            sign = -1 if self.layout == "alternating" else 1
            coef[: self.signals] = sign ** np.arange(self.signals)
        coef *= self.effect
        if self.logistic:
            return X, X @ coef + rng.logistic(size=self.n) > 0, coef
        return X, X @ coef + rng.standard_normal(self.n), coef

    def cells(self):
        columns = f"{'Common' if self.common else 'AR(1)'} {self.rho}"
        signals = (
            f"{self.signals} {self.layout}, size {self.effect:g}" + ", logistic" * self.logistic
        )
        return str(self.n), f"{self.p:,}", columns, signals

    def __str__(self):
        return "n = {}, p = {}, {}, {}".format(*self.cells())


TARGETS = (Design(200, 500, 0.5, 10, "spread"), Design(100, 200, 0.5, 5, "adjacent"))
LOGISTIC = (
    Design(500, 300, 0.5, 5, "adjacent", logistic=True),
    Design(500, 300, 0.5, 10, "spread", logistic=True),
    Design(500, 300, 0.5, 6, "alternating", logistic=True),
    Design(200, 300, 0.5, 6, "alternating", logistic=True),
)
OTHERS = (
    Design(100, 200, 0.5, 10, "spread"),
    Design(100, 200, 0.5, 5, "adjacent", 0.3),
    Design(100, 200, 0.5, 6, "alternating"),
    Design(100, 200, 0.5, 5, "adjacent", common=True),
    Design(40, 60, 0.5, 3, "adjacent"),
    Design(100, 2000, 0.5, 5, "adjacent"),
    Design(100, 2000, 0.5, 6, "alternating"),
    Design(100, 2100, 0.35, 6, "alternating"),
    Design(100, 200, 0.9, 5, "adjacent"),
    Design(100, 200, 0.9, 10, "spread"),
    Design(100, 200, 0.9, 6, "alternating"),
    Design(100, 200, 0.99, 5, "adjacent"),
    Design(100, 200, 0.5, 50, "spread", 0.3),
    Design(100, 200, 0.5, 50, "adjacent", 0.3),
)


def measure(design, n_reps=300):
    """Coverage of nonzero and of zero coefficients, and the median length.

    Each repetition draws a new design, and debiases the signals and 20 random other columns.
    """
    rng, nonzero, zero, lengths = np.random.default_rng(2024), [], [], []
    for _ in range(n_reps):
        X, y, coef = design.draw(rng)
        chosen = np.r_[np.flatnonzero(coef), rng.choice(np.flatnonzero(coef == 0), 20, False)]
        found = debiased.lasso(X, y, coordinates=chosen)
        covered = (found.lower <= coef[chosen]) & (coef[chosen] <= found.upper)
        nonzero.append(covered[:-20].mean())
        zero.append(covered[-20:].mean())
        lengths.append(found.upper - found.lower)
    return np.mean(nonzero), np.mean(zero), np.median(lengths)


def run(full):
    for design in TARGETS + LOGISTIC:
        nonzero, zero, length = measure(design, 300 if full else 150)
        measured = f"nonzero {nonzero:.3f}, zero {zero:.3f}, length {length:.2f}"
        met = bool(min(nonzero, zero) >= 0.92)
        yield Row(f"95% intervals, {design}", measured, "0.92 each", met)


if __name__ == "__main__":
    print("| n | p | Correlation | Signals | Nonzero covered | Zero covered | Median length |")
    print("|---|---|---|---|---|---|---|")
    for each in TARGETS + OTHERS + LOGISTIC:
        figures = [f"{value:.2f}" for value in measure(each)]
        print(f"| {' | '.join([*each.cells(), *figures])} |", flush=True)
