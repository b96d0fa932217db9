"""What past rewards pay out at each tick of the clock: a convolution made as the stream goes.

A reward earned at tick k pays gamma(1 + n - k) of itself at tick n. Lags below NEAR are booked
when the reward is earned. Lags from L to 32 L, for L = NEAR, 32 NEAR, ..., are booked for a whole
block of L ticks when it begins, by a partitioned overlap-save convolution. Nothing is truncated,
and the arithmetic depends only on the stream, never on how it was batched. Each stretch of L lags
has its own transform, so its rounding stays small beside the sums that it makes.
"""

from array import array
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soric.core.arrays import Array, Floats
from soric.online.gamma import Sequence

NEAR = 1024
_STRETCHES = 32


class Spectrum(NamedTuple):
    """The transform of some values, and how many there are up to the last that is not 0."""

    values: Array
    extent: int

    @classmethod
    def of(cls, values: Floats, length: int) -> "Spectrum":
        """The values are followed by zeros up to this `length`."""
        extent = len((values != 0).tobytes().rstrip(b"\0"))
        return cls(np.fft.rfft(values, length) if extent else np.zeros(0), extent)


class Payouts:
    """The amount `due` at each tick. `earned` logs each reward's tick and size, in turn."""

    def __init__(self, gamma: Sequence) -> None:
        self._gamma = gamma
        self._near = gamma.first(NEAR)[:NEAR]
        self._rewards = np.zeros(NEAR)
        self._last_reward, self._last_near = 1.0, self._near
        # By block size and place: stretches of gamma, and pairs of blocks of rewards.
        self._stretches: dict[tuple[int, int], Spectrum] = {}
        self._windows: dict[tuple[int, int], Spectrum] = {}
        self.due: Floats = np.zeros(2 * NEAR)
        self.earned = array("d")
        self._recall: Callable[[], Floats] | None = None

    def block(self, tick: int) -> Floats:
        """What is due at the NEAR ticks of the block that holds this one."""
        return self.due[tick - tick % NEAR :][:NEAR]

    def resume(self, tick: int, block: Floats, recall: Callable[[], Floats]) -> None:
        """Go on from one `block`. When it ends, `recall()` must give the earlier `earned`."""
        size = max(NEAR, 1 << tick.bit_length())
        # Pages of zeros cost nothing until they are touched.
        self._rewards, self.due = np.zeros(size), np.zeros(size + NEAR)
        self.block(tick)[:] = block
        self.earned, self._recall = array("d"), recall
        self._windows.clear()

    def _rebuild(self, now: int, earlier: Floats) -> None:
        """Repeat, in their order, just the bookings that reach the tick `now` or beyond."""
        log = np.append(earlier, self.earned).reshape(-1, 2)
        ticks, rewards = log[:, 0].astype(np.intp), log[:, 1]
        self._rewards[:] = np.bincount(ticks, rewards, len(self._rewards))
        paid = self.block(now - 1).copy()  # A batch in progress has yet to read its levels.
        self.due[:] = 0
        for size in _block_sizes(now):
            if now % size:
                self._book_block(now - now % size, size)
        recent = ticks >= now - NEAR
        for tick, reward in zip(ticks[recent].tolist(), rewards[recent].tolist(), strict=True):
            self.due[tick : tick + NEAR] += reward * self._near
        self.block(now - 1)[:] = paid

    def reserve(self, tick: int) -> None:
        """Make room, and check the terms of gamma, for every tick up to this one."""
        if tick >= len(self._rewards):
            size = 1 << tick.bit_length()
            self._gamma.first(size)
            due = np.pad(self.due, (0, size - len(self.due) + NEAR))
            self._rewards, self.due = np.pad(self._rewards, (0, size - len(self._rewards))), due

    def earn(self, tick: int, reward: float) -> None:
        """Book a reward earned at the current tick."""
        self._rewards[tick] += reward
        self.earned.fromlist([tick, reward])
        if reward != self._last_reward:
            self._last_reward, self._last_near = reward, reward * self._near
        ahead = self.due[tick : tick + NEAR]
        ahead += self._last_near

    def settle(self, tick: int) -> None:
        """Book the long lags of the blocks that begin at this multiple of NEAR."""
        if self._recall is not None:
            self._rebuild(tick, self._recall())
            self._recall = None
        for size in _block_sizes(tick):
            if not tick % size:
                self._book_block(tick, size)

    def _book_block(self, tick: int, size: int) -> None:
        total, reach = np.zeros(size + 1, complex), 0
        for lag in range(size, min(_STRETCHES * size, tick + 1), size):
            terms, rewards = self._stretch(lag, size), self._window(tick - lag + size, size)
            if terms.extent and rewards.extent:
                total += terms.values * rewards.values
                reach = max(reach, terms.extent + rewards.extent - 1 - size)
        self._windows.pop((size, tick - (_STRETCHES - 2) * size), None)
        if reach > 0:  # Beyond the last term of a finite list only rounding would be left.
            paid = np.fft.irfft(total)[size : size + reach]
            self.due[tick : tick + len(paid)] += np.maximum(paid, 0)

    def _stretch(self, lag: int, size: int) -> Spectrum:
        if (size, lag) not in self._stretches:
            terms = self._gamma.first(lag + size)[lag : lag + size]
            self._stretches[size, lag] = Spectrum.of(terms, 2 * size)
        return self._stretches[size, lag]

    def _window(self, end: int, size: int) -> Spectrum:
        if (size, end) not in self._windows:
            rewards = self._rewards[max(end - 2 * size, 0) : end]
            if end == size:
                rewards = np.append(np.zeros(size), rewards)
            self._windows[size, end] = Spectrum.of(rewards, 2 * size)
        return self._windows[size, end]


def _block_sizes(tick: int) -> list[int]:
    """The sizes of the blocks that have lags to book by this tick, largest first."""
    sizes = [NEAR]
    while sizes[0] * _STRETCHES <= tick:
        sizes.insert(0, sizes[0] * _STRETCHES)
    return sizes
