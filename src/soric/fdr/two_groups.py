"""The two-groups model with covariates, fitted to p-values that may be partly masked.

A test is real with probability logistic(a(x)). Its one-sided normal score then has one of a few
shifts, whose odds are tilted by b(x). Every shift is well above 0, so that what cannot be told
from a null counts as one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.compiled import spans
from soric.core.randomness import stream

SHIFTS = np.array([1.5, 2.2, 3.0, 4.2, 6.0])
_TILT = np.linspace(-1, 1, len(SHIFTS))
_SCORE_RANGE = (-8.0, 37.0)
_SHIFT_RIDGE = 0.3
_TILT_RIDGE = 4.0
BLOCK = 2048  # Tests at a time: larger temporaries would be mapped and faulted in afresh.
_ALL_FITTED, _MOST_FITTED = 8000, 40_000


def normal_scores(log_p: Floats) -> Floats:
    """One-sided z-scores, kept where their likelihood ratios are finite."""
    from scipy.special import ndtri_exp

    scores: Floats = np.clip(-ndtri_exp(log_p), *_SCORE_RANGE)
    return scores


def shift_likelihoods(scores: Floats) -> Floats:
    """Each shift's density over the null's: shifts by tests."""
    ratios: Floats = SHIFTS[:, None] * scores
    ratios -= SHIFTS[:, None] ** 2 / 2
    return np.exp(ratios, out=ratios)


@dataclass
class TwoGroups:
    """Penalised maximum likelihood by scoring steps. Each fit starts from the last.

    Attributes:
        basis: Features by tests.
        roughness: The ridge penalty on each feature.
        null_bias: Imaginary tests known to be null, which keep chance patterns from being fit.
    """

    basis: Array
    roughness: Floats
    null_bias: float = 0.0

    def __post_init__(self) -> None:
        shifts = np.full(len(SHIFTS), _SHIFT_RIDGE)
        self._ridge = np.concatenate([[0.02], self.roughness, shifts, _TILT_RIDGE * self.roughness])
        self._centre = np.zeros(len(self._ridge))
        self._centre[0] = -2.0
        self.theta = self._centre.copy()

    def prior(self, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Each test's chance of being real, and of each shift (in rows) if it is."""
        basis = self.basis[:, rows] if isinstance(rows, slice) else self.basis.take(rows, axis=1)
        return self._prior(self.theta, basis)

    def _prior(self, theta: Floats, basis: Floats) -> tuple[Floats, Floats]:
        d = len(basis)
        log_odds = np.clip(theta[0] + theta[1 : d + 1] @ basis, -30, 30)
        tilt = np.clip(theta[len(theta) - d :] @ basis, -30, 30)
        shifts = np.exp(theta[d + 1 : d + 1 + len(SHIFTS), None] + _TILT[:, None] * tilt)
        return 1 / (1 + np.exp(-log_odds)), shifts / shifts.sum(axis=0)

    @cached_property
    def _lots(self) -> Floats:
        # A stream of its own: simulated covariates are often drawn from the plain seed 0.
        return stream(0, 2).random(len(self.basis.T))

    def _sample(self, likelihoods: Floats, used: Bools | None) -> tuple[Floats, Floats, Floats]:
        """The basis and likelihoods of the tests to fit, and how many tests each stands for.

        Of very many tests a sample will do, if it favours the few that look real.
        """
        chances = np.ones(likelihoods.shape[1]) if used is None else used * 1.0
        if (count := chances.sum()) > _ALL_FITTED:
            chances *= 1.02 - 20 / (20 + likelihoods[0])
            chances *= min(_ALL_FITTED + count / 20, _MOST_FITTED) / chances.sum()
        rows = np.flatnonzero(self._lots < chances)
        counts = 1 / np.minimum(chances[rows], 1)
        basis = self.basis.take(rows, axis=1).astype(np.float64)
        return basis, likelihoods.take(rows, axis=1), counts

    def fit(self, likelihoods: Floats, steps: int = 50, used: Bools | None = None) -> None:
        """Fit to `likelihoods` (shifts by tests, relative to the null), counting `used` tests."""
        sample = self._sample(likelihoods, used)
        value, gradient, information = self._evaluate(self.theta, *sample)
        # A sample's own noise leaves no use for a closer fit.
        close = 0.05 * max(1.0, sample[2].sum() / max(len(sample[2]), 1))
        for _ in range(steps):
            step = np.linalg.solve(information, gradient)
            if step @ gradient < close:
                return
            step /= max(1.0, np.abs(step).max() / 2)
            for _ in range(6):
                trial = self._evaluate(self.theta + step, *sample)
                if trial[0] > value:
                    break
                step /= 3
            else:
                return
            self.theta = self.theta + step
            value, gradient, information = trial

    def _evaluate(
        self, theta: Floats, features: Floats, likelihoods: Floats, counts: Floats
    ) -> tuple[float, Floats, Floats]:
        """The penalised log likelihood, its gradient, and the scores' outer product."""
        pull = self._ridge * (theta - self._centre)
        value, gradient = -0.5 * pull @ (theta - self._centre), -pull
        information = np.diag(self._ridge)
        bias = self.null_bias / self.basis.shape[1]
        d, buffer = len(features), np.empty((len(theta), min(BLOCK, len(counts))))
        for block in spans(likelihoods.shape[1], BLOCK):
            basis = features[:, block]
            real, shifts = self._prior(theta, basis)
            joint = real * shifts * likelihoods[:, block]
            density = 1 - real + joint.sum(axis=0)
            joint /= density
            posterior = joint.sum(axis=0)
            by_odds, by_shift = posterior - real * (1 + bias), joint - posterior * shifts
            scores = buffer[:, : len(real)]
            scores[0], scores[d + 1 : len(theta) - d] = by_odds, by_shift
            np.multiply(basis, by_odds, out=scores[1 : d + 1])
            np.multiply(basis, _TILT @ by_shift, out=scores[len(theta) - d :])
            logs = np.log(density) + bias * np.log1p(-real)
            value += logs @ counts[block]
            gradient += scores @ counts[block]
            scores *= np.sqrt(counts[block])
            information += scores @ scores.T
        return float(value), gradient, information
