"""Forward and backward passes of a hidden Markov model with one chain or two.

With two, the observation is the sum of what each emits, as a genotype is of two alleles. A
message has shape (states, states or 1, rows), and each chain's axis is advanced on its own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from soric.core.arrays import Array, Floats, Ints
from soric.core.compiled import spans, summing_kernel
from soric.core.progress import track
from soric.knockoffs import discrete

_MOST_ENTRIES = 2**27  # Of forward messages held at once.
_MOST_ROWS = 512  # Beyond this, one message outgrows the processor's cache.


@summing_kernel
def _observe(message: Array, table: Array, values: Ints, out: Array) -> None:
    """out = message * P(each row's value | states)."""
    for a in range(len(table)):
        for b in range(table.shape[1]):
            # Selecting among a few numbers is vectorised, and looking them up is not.
            if table.shape[2] <= 3:
                zero, one, two = table[a, b, 0], table[a, b, table.shape[2] // 2], table[a, b, -1]
                for i in range(len(values)):
                    chance = zero if values[i] == 0 else (one if values[i] == 1 else two)
                    out[a, b, i] = message[a, b, i] * chance
            else:
                for i in range(len(values)):
                    out[a, b, i] = message[a, b, i] * table[a, b, values[i]]


@summing_kernel
def _tally(filtered: Array, message: Array, values: Ints, out: Array) -> None:
    """The posterior of the states, summed over the rows with each value."""
    for a in range(len(out)):
        for b in range(out.shape[1]):
            for value in range(out.shape[2]):
                total = nothing = out.dtype.type(0)
                for i in range(len(values)):
                    product = filtered[a, b, i] * message[a, b, i]
                    total += product if values[i] == value else nothing
                out[a, b, value] = total


@dataclass(frozen=True)
class Lattice:
    """A model: `steps[j]` leads into position j, and `emissions[j]` is states by values."""

    steps: Floats
    emissions: Floats
    ploidy: int

    @cached_property
    def table(self) -> Floats:
        """P(observation), by position, first state, second state and value."""
        if self.ploidy == 1:
            return self.emissions[:, :, None, :].copy()
        p, states, values = self.emissions.shape
        table = np.zeros((p, states, states, 2 * values - 1), self.emissions.dtype)
        for value in range(values):
            first = self.emissions[:, :, value, None, None]
            table[..., value : value + values] += first * self.emissions[:, None]
        return table

    def batches(self, n: int, most: int = _MOST_ROWS) -> list[slice]:
        """Nearly equal runs of rows, whose messages fit in memory."""
        size = max(1, min(most, _MOST_ENTRIES // self.table[..., 0].size))
        return spans(n, -(-n // -(-n // size)))

    def _second(self, matrix: Floats, message: Floats) -> Floats:
        return matrix @ message if self.ploidy == 2 else message

    @staticmethod
    def _first(matrix: Floats, message: Floats) -> Floats:
        return (matrix @ message.reshape(len(matrix), -1)).reshape(message.shape)

    def predict(self, filtered: Floats, j: int) -> Floats:
        """The law of the states at `j`, given the observations before it."""
        before = filtered[max(j - 1, 0)]  # Any law will do before the first step.
        return self._first(self.steps[j].T, self._second(self.steps[j].T, before))

    def room(self, n: int) -> Floats:
        """Memory for the forward passes of `n` rows. Fresh memory for each would cost more."""
        return np.empty(self.table[..., 0].size * n, self.steps.dtype)

    def forward(self, observed: Ints, room: Floats) -> tuple[Floats, Floats]:
        """The states' laws given the past, and each observation's probability given the past."""
        shape = (*self.table.shape[:3], observed.shape[1])
        filtered = room[: math.prod(shape)].reshape(shape)
        evidence, ones = (
            np.empty_like(observed, room.dtype),
            np.ones_like(filtered[0, ..., 0].ravel()),
        )
        filtered[0] = 1 / (shape[1] * shape[2])
        tiny = np.finfo(evidence.dtype).tiny
        for j, values in enumerate(observed):
            _observe(self.predict(filtered, j), self.table[j], values, message := filtered[j])
            np.matmul(ones, message.reshape(-1, len(values)), out=evidence[j])
            message *= 1 / (evidence[j] + tiny)
        return filtered, evidence

    def backward(self, observed: Ints, evidence: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """From the end: j, its backward message, and the next one before its first axis moves."""
        message = np.ones((*self.table.shape[1:3], observed.shape[1]), self.steps.dtype)
        seen = np.empty_like(message)
        for j in reversed(range(len(observed))):
            _observe(message, self.table[j], observed[j], seen)
            seen *= 1 / evidence[j]
            half = self._second(self.steps[j], seen)
            yield j, message, half
            message = self._first(self.steps[j], half)

    def sample_paths(self, filtered: Floats, rng: Generator) -> Ints:
        """Hidden paths from their posterior, by position, chain and row."""
        p, _, _, n = filtered.shape
        paths, rows = np.empty((p, self.ploidy, n), np.int16), np.arange(n)
        onward = np.ones((filtered.shape[1], self.ploidy, n))
        for j in reversed(range(p)):
            if self.ploidy == 1:
                paths[j, 0] = discrete.pick(filtered[j, :, 0] * onward[:, 0], rng)
            else:
                margin = np.einsum("abr,br->ar", filtered[j], onward[:, 1])
                paths[j, 0] = discrete.pick(margin * onward[:, 0], rng)
                paths[j, 1] = discrete.pick(filtered[j][paths[j, 0], :, rows].T * onward[:, 1], rng)
            onward = self.steps[j][:, paths[j]]
        return paths

    def expected_counts(self, observed: Ints, room: Floats) -> tuple[Floats, Floats]:
        """One chain's expected transitions and emissions, per row."""
        filtered, evidence = self.forward(observed, room)
        states, n = self.table.shape[1], observed.shape[1]
        moves, pairs = np.empty_like(self.steps), np.empty_like(self.table)
        for j, message, half in self.backward(observed, evidence):
            _tally(filtered[j], message, observed[j], pairs[j])
            moves[j] = filtered[max(j - 1, 0)].reshape(states, -1) @ half.reshape(states, -1).T
        moves *= self.steps / n
        moves[0] = pairs[0].sum(axis=(1, 2)) / (states * n)
        if self.ploidy == 1:
            return moves, pairs[:, :, 0] / n
        pairs /= self.table
        width = self.emissions.shape[2]
        shares = [
            np.einsum("jabv,jbv->ja", pairs[..., value : value + width], self.emissions)
            for value in range(width)
        ]
        return moves, np.stack(shares, axis=2) * self.emissions / n


def fit_lattice(observed: Ints, states: int, ploidy: int, n_steps: int, rng: Generator) -> Lattice:
    """EM with each step on one batch of rows (Cappé and Moulines 2009), in single precision."""
    p, n = observed.shape
    values = max(2, -(-int(observed.max()) // ploidy) + 1)
    sticky = 0.95 * np.eye(states) + 0.05 / states
    moves = np.tile(sticky, (p, 1, 1))
    emitted = rng.uniform(1, 2, (p, states, values))
    if values == 2:
        share = (observed.sum(axis=1) + 1) / (ploidy * n + 2)
        emitted *= np.column_stack([1 - share, share])[:, None]
    prior = 1 / (ploidy * n)  # One observation's worth; its multiples suit held-out rows best.

    def maximise() -> Lattice:
        steps, emissions = moves + 20 * prior * sticky, emitted + 0.5 * prior
        steps[0] = steps[0].sum(axis=0)
        steps, emissions = (each / each.sum(axis=2, keepdims=True) for each in (steps, emissions))
        return Lattice(steps.astype(np.float32), emissions.astype(np.float32), ploidy)

    lattice, order = maximise(), rng.permutation(n)
    batches = lattice.batches(n, 256)
    room = lattice.room(batches[0].stop)
    settled = max(n_steps - len(batches), n_steps * 2 // 3)
    for step in track(range(n_steps), "Fitting the hidden Markov model"):
        rows = order[batches[step % len(batches)]]
        new_moves, new_emitted = lattice.expected_counts(observed.take(rows, axis=1), room)
        # Early steps follow their batch, and the last ones average over the rows.
        rate = 1.0 if len(batches) == 1 or not step else 1 / (1.25 + max(step - settled, 0))
        moves += rate * (new_moves - moves)
        emitted += rate * (new_emitted - emitted)
        lattice = maximise()
    return lattice
