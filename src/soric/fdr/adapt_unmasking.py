"""The order in which AdaPT's tests are unmasked. Nothing here is given a hidden sign."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from soric.core.arrays import Bools, Floats, Ints
from soric.core.compiled import spans
from soric.core.estimators import seeded_clone
from soric.core.progress import track
from soric.core.statements import InputError
from soric.fdr.adapt_masking import Masked
from soric.fdr.covariates import Covariate, smooth_basis
from soric.fdr.two_groups import BLOCK, SHIFTS, TwoGroups, shift_likelihoods

_LAST_BATCH = 10


class PriorModel(Protocol):
    """A model of which tests are real, and how strong, given their covariates."""

    def fit(self, likelihoods: Floats, steps: int, used: Bools | None = None) -> None:
        """Improve the fit to the `used` tests' `likelihoods`: shifts by tests, over the null's."""

    def prior(self, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Each test's chance of being real, and of each shift (in rows) if it is."""


def default_model(covariates: list[Covariate]) -> PriorModel:
    """The smooth two-groups model."""
    basis, roughness = smooth_basis(covariates)
    return TwoGroups(basis, roughness / 2)


class EstimatorModel:
    """EM in which a scikit-learn-style estimator learns the chance that a test is real."""

    def __init__(self, estimator: Any, features: Floats, rng: np.random.Generator) -> None:
        predicts = hasattr(estimator, "predict_proba") or hasattr(estimator, "predict")
        if isinstance(estimator, type) or not (hasattr(estimator, "fit") and predicts):
            raise InputError(
                "model",
                f"model is {estimator!r}; give an estimator object with fit and either "
                "predict_proba or predict, such as LogisticRegression().",
            )
        self._estimator = seeded_clone(estimator, rng)
        self._features, self._rng = features, rng
        self._start()

    def _start(self) -> None:
        self._real = np.full(len(self._features), 0.2)
        self._shifts = np.full((len(SHIFTS), 1), 1 / len(SHIFTS))

    def prior(self, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Each test's chance of being real, and of each shift (in rows) if it is."""
        return self._real[rows], self._shifts

    def fit(self, likelihoods: Floats, steps: int, used: Bools | None = None) -> None:
        """Take a few EM steps; each costs one fit of the estimator."""
        rows = slice(None) if used is None else np.flatnonzero(used)
        if used is not None:  # The last fit saw the tests that are now held out.
            self._start()
        for _ in range(min(max(1, steps // 4), 5)):
            joint = self._real * self._shifts * likelihoods
            joint /= 1 - self._real + joint.sum(axis=0)
            totals = joint[:, rows].sum(axis=1, keepdims=True) + 1
            self._shifts = totals / totals.sum()
            learned = self._learn(np.minimum(joint.sum(axis=0), 1)[rows], self._features[rows])
            self._real = np.clip(learned, 1e-4, 1 - 1e-4)

    def _learn(self, posterior: Floats, X: Floats) -> Floats:
        estimator = self._estimator
        if not hasattr(estimator, "predict_proba"):
            estimator.fit(X, posterior)
            return self._checked(estimator.predict(self._features))
        if "sample_weight" in inspect.signature(estimator.fit).parameters:
            weights = np.concatenate([1 - posterior, posterior])
            estimator.fit(np.vstack([X, X]), np.repeat([0, 1], len(X)), sample_weight=weights)
        else:
            drawn = (self._rng.random(len(X)) < posterior).astype(int)
            if drawn.min() == drawn.max():
                return self._real
            estimator.fit(X, drawn)
        return self._checked(np.asarray(estimator.predict_proba(self._features))[:, -1])

    def _checked(self, predicted: Any) -> Floats:
        values = np.asarray(predicted, dtype=np.float64).ravel()
        if values.shape != self._real.shape or not np.isfinite(values).all():
            raise InputError("model", "model must predict one finite number for each test.")
        return values


def unmask(
    view: Masked, model: PriorModel, n_fits: int, reveal: Callable[[Ints], Bools]
) -> tuple[Ints, Bools]:
    """The masked tests, least promising first, and which end a run of ties.

    `reveal(tests)` says which of them are candidates. It is the only way to learn a sign, and
    a test's place in the order is fixed before it is called. The model is refitted after each
    batch; the batches shrink geometrically.
    """
    if_small, if_large = shift_likelihoods(view.small), shift_likelihoods(view.large)
    either = (if_small + view.stretch * if_large) / (1 + view.stretch)
    likelihoods = np.where(view.hidden, either, if_small)
    hidden = np.flatnonzero(view.hidden)
    shrink = min(1.0, _LAST_BATCH / max(len(hidden), 1)) ** (1 / n_fits)
    order, ends = [hidden[:0]], [np.zeros(0, dtype=bool)]
    for fit in track(range(n_fits), "Unmasking"):
        if not len(hidden):
            break
        model.fit(likelihoods, 3 if fit else 20)
        promise = 1e-9 * view.small[hidden]
        for part in spans(len(hidden), BLOCK):
            rows = hidden[part]
            real, shifts = model.prior(rows)
            small, large = (
                1 - real + real * (shifts * each.take(rows, axis=1)).sum(axis=0)
                for each in (if_small, if_large)
            )
            promise[part] += np.log(small / large)
        ranking = np.argsort(promise, kind="stable")
        promise, hidden = promise[ranking], hidden[ranking]
        last = len(hidden) - 1 if fit == n_fits - 1 else int((1 - shrink) * (len(hidden) - 1))
        count = int(np.searchsorted(promise, promise[last], "right"))
        batch, hidden = hidden[:count], hidden[count:]
        order.append(batch)
        ends.append(np.diff(promise[:count], append=np.inf) > 0)
        likelihoods[:, batch] = np.where(reveal(batch), if_small[:, batch], if_large[:, batch])
    return np.concatenate(order), np.concatenate(ends)
