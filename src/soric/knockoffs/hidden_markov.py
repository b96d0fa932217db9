"""Knockoffs for a hidden Markov model (Sesia, Sabatti and Candès 2019)."""

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_choice, check_count
from soric.core.design import Features, check_features
from soric.core.progress import track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError
from soric.knockoffs import discrete
from soric.knockoffs.forward_backward import Lattice, fit_lattice
from soric.knockoffs.markov import chain_steps, check_chain, knock_off
from soric.knockoffs.sampler import Basis, Prepared, Sampler


def _filter(
    lattice: Lattice, observed: Ints, features: Features
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Each batch of rows with its forward pass."""
    batches = lattice.batches(observed.shape[1])
    room = lattice.room(batches[0].stop)
    for rows in track(batches, "Inferring the hidden paths"):
        filtered, evidence = lattice.forward(observed[:, rows], room)
        discrete.refuse_impossible(evidence == 0, features, rows.start)
        yield rows, filtered, evidence


def _draw(
    lattice: Lattice, observed: Ints, features: Features, codes: Ints | None, rng: Generator
) -> Floats:
    """Draw the hidden paths given X, knock them off, and emit afresh."""
    p, n = observed.shape
    paths = np.empty((p, lattice.ploidy, n), np.int16)
    for rows, filtered, _ in _filter(lattice, observed, features):
        paths[:, :, rows] = lattice.sample_paths(filtered, rng)
    copies = knock_off(paths.reshape(p, -1), lattice.steps, codes, rng)
    for j, states in enumerate(copies):
        copies[j] = discrete.pick(lattice.emissions[j].T[:, states], rng)
    return copies.reshape(paths.shape).sum(axis=1, dtype=np.int16).T.astype(np.float64, order="C")  # type: ignore[no-any-return]


class HiddenMarkov(Sampler):
    """Exact knockoffs for features 0, 1, ... emitted by a hidden Markov chain along each row.

    `HiddenMarkov.fit(genotypes)` gives the usual model of linkage disequilibrium. Groups gain
    power where their features are adjacent.

    Args:
        initial: The law of the first hidden state, of K.
        transitions: One K by K matrix, with the previous state in rows, or one for each of the
            p - 1 steps.
        emissions: P(value | state), with states in rows: one matrix, or one for each feature.
        ploidy: With 2, each feature is the sum of two independent copies of the model, as an
            unphased genotype is of two haplotypes.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> X = np.random.default_rng(0).integers(2, size=(50, 3))
        >>> knockoffs.HiddenMarkov.fit(X, n_states=2).sample(X, rng=0).shape
        (50, 3)
    """

    def __init__(
        self, initial: Data, transitions: Data, emissions: Data, *, ploidy: int = 1
    ) -> None:
        self.initial, self.transitions = check_chain(initial, transitions)
        self.emissions = discrete.as_distributions(emissions, "emissions", (2, 3))
        if self.emissions.shape[-2] != len(self.initial):
            raise InputError(
                "emissions",
                f"emissions has shape {self.emissions.shape} but initial has {len(self.initial)} "
                "states. Give each state a row.",
            )
        self.ploidy = check_choice(ploidy, "ploidy", (1, 2))
        self.fitted = False

    @classmethod
    def fit(
        cls,
        X: Data,
        *,
        n_states: int = 8,
        ploidy: int | None = None,
        n_steps: int = 30,
        rng: Seed = 0,
    ) -> Self:
        """Fit a model, with its own transitions and emissions at each column, by EM.

        Args:
            X: Whole numbers from 0, with the columns in the order of the chain.
            n_states: The number of hidden states: for genotypes, of ancestral haplotypes.
            ploidy: By default 2 where the largest value is 2, as in genotypes, and else 1.
            n_steps: EM steps, each on a batch of at most 256 rows.
            rng: The seed of the starting point.
        """
        n_states = check_count(n_states, "n_states", most=discrete.MOST_VALUES)
        observed = discrete.as_states(check_features(X))
        copies = check_choice(ploidy, "ploidy", (1, 2, None)) or 1 + int(observed.max() == 2)
        generator = stream(resolve_seed(rng))
        found = fit_lattice(observed, n_states, copies, check_count(n_steps, "n_steps"), generator)
        model = cls(found.steps[0, 0], found.steps[1:], found.emissions, ploidy=copies)
        model.fitted = True
        return model

    def log_likelihood(self, X: Data) -> float:
        """The mean log-probability of a row of `X`. Held-out rows can choose `n_states`."""
        features = check_features(X)
        passes = _filter(*self._match(features), features)
        return sum(float(np.log(evidence).sum()) for *_, evidence in passes) / len(features.values)

    def prepare(self, features: Features, codes: Ints | None) -> Prepared:
        draw = partial(_draw, *self._match(features), features, codes)
        return Prepared(features.values, draw, self._basis(features))

    def conditionals(self, features: Features, tested: Ints) -> discrete.DiscreteConditionals:
        lattice, observed = self._match(features)
        shape = (lattice.table.shape[3], observed.shape[1])
        weights = {j: np.empty(shape) for j in tested.tolist()}
        for rows, filtered, evidence in _filter(lattice, observed, features):
            for j, message, _ in lattice.backward(observed[:, rows], evidence):
                if j in weights:
                    others = lattice.predict(filtered, j) * message
                    weights[j][:, rows] = np.tensordot(lattice.table[j], others, ((0, 1), (0, 1)))
        return discrete.DiscreteConditionals(weights.__getitem__, self._basis(features))

    def _basis(self, features: Features) -> Basis:
        return discrete.discrete_basis("hidden Markov model", features, fitted=self.fitted)

    def _match(self, features: Features) -> tuple[Lattice, Ints]:
        p, (states, values) = features.values.shape[1], self.emissions.shape[-2:]
        if self.emissions.ndim == 3 and len(self.emissions) != p:
            raise InputError(
                "X", f"The model has {len(self.emissions):,} positions but X has {p:,} columns."
            )
        steps = chain_steps(self.initial, self.transitions, p)
        lattice = Lattice(steps, np.broadcast_to(self.emissions, (p, states, values)), self.ploidy)
        return lattice, discrete.as_states(features, self.ploidy * (values - 1) + 1)
