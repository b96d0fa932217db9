"""Tests that depend on their neighbours, from which a model would learn noise."""

import math
from dataclasses import dataclass

import numpy as np

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_choice, check_length
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_groups
from soric.core.labels import aligned
from soric.core.randomness import stream
from soric.core.statements import Assumption, InputError, Note
from soric.fdr.covariate_entries import SHARED_NOISE

INDEPENDENT_BLOCKS = Assumption(
    "independent_blocks",
    "Tests in different blocks are independent, and those in one are positively dependent (PRDS).",
)
_FEWEST_WINDOWS = 8
_CONVINCING = 4.0
_RUNS = 20


@dataclass(frozen=True)
class Blocks:
    """Each counted test's block, and what the user should know of how they were found."""

    codes: Ints
    notes: tuple[Note, ...] = ()

    @property
    def are_groups(self) -> bool:
        """Whether some block holds several tests."""
        return bool(self.codes.max(initial=-1) + 1 < len(self.codes))

    def promise(self, guarantee: Guarantee) -> Guarantee:
        """The `guarantee` of weighted BH, with folds made of these blocks."""
        if self.are_groups:
            return guarantee.replacing(SHARED_NOISE, INDEPENDENT_BLOCKS)
        return guarantee

    def folds(self, count: int, seed: int) -> Ints:
        """Folds of nearly equal size that keep each block whole."""
        if not self.are_groups:
            return stream(seed).permutation(np.arange(len(self.codes)) % count)
        sizes = np.bincount(self.codes)
        count = min(count, len(sizes))
        shuffled = stream(seed).permutation(len(sizes))
        order = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
        turn = np.arange(len(sizes)) % (2 * count)  # Dealt back and forth, largest first.
        fold = np.empty(len(sizes), np.intp)
        fold[order] = np.minimum(turn, 2 * count - 1 - turn)
        return fold[self.codes]


def find_blocks(
    blocks: Data,
    p: Data,
    total: int,
    rows: Ints | slice,
    log_p: Floats,
    dependence: str = "independent",
) -> Blocks | None:
    """The user's blocks; else long runs of rows, if neighbours show dependence; else None.

    Under positive `dependence` each test is at least a block of its own.
    """
    check_choice(dependence, "dependence", ("independent", "positive"))
    if blocks is not None:
        aligned(p=p, blocks=blocks)
        codes = as_groups(blocks, "blocks")[0]
        check_length(codes, "blocks", total, "p")
        codes, used = as_groups(codes[rows], "blocks")
        if len(codes) and len(used) < 3:
            raise InputError("blocks", f"blocks has {len(used)} labels; learning needs 3 or more.")
        return Blocks(codes)
    if not _neighbours_depend(log_p):
        return Blocks(np.arange(len(log_p))) if dependence == "positive" else None
    note = Note(
        "neighbours",
        f"Neighbouring rows look dependent, so {_RUNS} runs of rows were taken for blocks.",
    )
    return Blocks(_runs(log_p), (note,))


def _runs(log_p: Floats) -> Ints:
    """Runs of about equal length, which end where the level of the p-values changes most.

    A cut through a block would let one part's noise set the weights of the other.
    """
    length = len(log_p) // _RUNS
    width, reach = max(length // 8, 1), length // 3
    sums = np.r_[0, np.cumsum(np.exp(log_p))]
    places = (np.arange(1, _RUNS) * len(log_p) // _RUNS)[:, None] + np.arange(-reach, reach + 1)
    jumps = np.abs(2 * sums[places] - sums[places - width] - sums[places + width])
    starts: Ints = places[:, 0] + jumps.argmax(axis=1)
    return starts.searchsorted(np.arange(len(log_p)), "right")


def _neighbours_depend(log_p: Floats) -> bool:
    """Whether some windows of rows hold clearly too many p-values above 1/2.

    Effects that lie together only ever leave too few. Dependent nulls are still uniform on
    average, so they give too many as well.
    """
    large = log_p[log_p < 0] > -math.log(2)  # Untested rows are often given p = 1 together.
    if not 0 < large.sum() < len(large) or _sorted_by(log_p):
        return False
    rate, width = max(float(large.mean()), 0.5), 4
    while len(large) >= width * _FEWEST_WINDOWS:
        counts = large[: len(large) // width * width].reshape(-1, width).sum(axis=1)
        # The null law of a window's squared excess, from the binomial's own terms.
        k = np.arange(width + 1)
        logs = np.concatenate(
            [[0], np.cumsum(np.log((width - k[:-1]) / k[1:] * rate / (1 - rate)))]
        )
        chances = np.exp(logs - np.logaddexp.reduce(logs))
        excess = np.maximum(k - width * rate, 0) ** 2
        mean = chances @ excess
        spread = (chances @ excess**2 / mean**2 - 1) / len(counts) / 9
        # The cube root of a mean of squares is about normal (Wilson and Hilferty 1931).
        if np.cbrt(excess[counts].mean() / mean) - 1 + spread > _CONVINCING * math.sqrt(spread):
            return True
        width *= 4
    return False


def _sorted_by(values: Floats) -> bool:
    """Whether the rows are sorted by these values, or nearly, so that their order says no more."""
    sample = values[:: 1 + len(values) // 10_000]
    rises = (sample[1:] > sample[:-1]) * 1.0 - (sample[1:] < sample[:-1])
    return bool(abs(rises.sum()) > 0.6 * np.abs(rises).sum())
