"""Where groups differ in spread, or differences are skewed: a check, and a bootstrap that holds.

Permutation then tests more than the means. The bootstrap draws every group from all the groups'
standardised residuals, a whole sample at a time, and restores each group's own spread. So it keeps
the features' dependence and skew, even for a group too small to show them.

The largest of many Welch statistics belongs to a feature whose variance is low by chance, in a
small group or one that misses its long tail. So no variance here is taken below the pooled one,
after allowing for the ratio of spreads that the features share. That shortens the statistic's
tail, and leaves less for the bootstrap to get wrong.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from soric.core.arrays import Floats, Ints
from soric.core.randomness import stream
from soric.core.skew import l_skewness
from soric.core.statements import Declined, option
from soric.fwer.designs import Design

_CHECK_DRAWS, _CHECK_FEATURES, _CHECK_CELLS = 399, 1000, 1 << 22
_LEVEL = 0.02
# Most harm comes from a small group with a large spread, so less evidence of that is enough.
_LEVEL_FOR_SMALL_GROUP = 0.15
_STRONG_SKEW = 0.2  # An L-skewness. The exponential law's is 1/3.
_SHARED_SKEW = 0.08  # Between unequal spreads skews do not cancel, and so little does harm.
_FEW_VALUES = 100  # With fewer, a long tail gets half the level in a one-sided test too.
_SCANT = 200  # So few values can hide their skew from the check.
_BLURRED = 0.08  # With this standard error of a log spread, the check can miss a harmful gap.
_RATIO_FEATURES = 128  # So many set the shared ratio of spreads.
_HALF_TRUSTED = 10  # With so many, its logarithm is halved.
_CORE = 2.0  # Shuffling already gives the error that a residual beyond this brings.
_MOST_ADDED = 0.15  # Shuffling will do while it leaves out no more of a difference's variance.
_STRETCH, _DOUBT = 3.0, 1.5  # For each standard error of a log variance. From simulation.
_LEAST_VARIANCE = 1e-14  # Rows have length 1, so anything less is rounding.


def _shapes(data: Floats, arrangements: Ints, flips: bool) -> Floats:
    """By group, feature and arrangement: log variances about their mean, or the skewness."""
    n = data.shape[1]
    if flips:
        signs = (2.0 * arrangements.T - 1) / n
        mean = data @ signs
        variance = np.maximum(1 / n - mean**2, _LEAST_VARIANCE)
        third = (data * data * data) @ signs - mean * (3 / n - 2 * mean**2)
        return (third / (variance * np.sqrt(variance)))[None]  # type: ignore[no-any-return]
    logs, squares = [], data**2
    for group, size in enumerate(np.bincount(arrangements[0])):
        share = (group == arrangements.T) / size
        variance = (squares @ share - (data @ share) ** 2) * (size / (size - 1))
        logs.append(np.log(variance + 0.1 / n))  # The floor keeps ties from dominating.
    return np.array(logs) - np.mean(logs, axis=0)  # type: ignore[no-any-return]


def _without_common_factor(data: Floats) -> Floats:
    """The features less their first principal component, which can hide a difference in spread."""
    if data.shape[0] < data.shape[1]:
        factor = np.linalg.eigh(data @ data.T)[1][:, -1] @ data
        factor /= np.linalg.norm(factor)
    else:
        factor = np.linalg.eigh(data.T @ data)[1][:, -1]
    rest: Floats = data - np.outer(data @ factor, factor)
    return rest / np.maximum(np.linalg.norm(rest, axis=1, keepdims=True), 1e-6)  # type: ignore[no-any-return]


def _is_skewed(groups: list[Floats], unequal: bool) -> bool:
    """Whether the features' L-skewness within groups, of either sign, is both clear and strong.

    Between `unequal` spreads, a mild shared skew will do.
    """
    found = [(each.shape[1] - 2, *l_skewness(each)) for each in groups if each.shape[1] > 2]
    if not found:
        return False
    total = sum(weight for weight, _, _ in found)
    ratios = np.sum([weight / total * ratio for weight, ratio, _ in found], axis=0)
    noise = sum((weight / total) ** 2 * variance for weight, _, variance in found)
    if unequal and abs(ratios.mean()) > max(_SHARED_SKEW, 2 * (noise / len(ratios)) ** 0.5):
        return True
    excess = np.mean(ratios**2) - noise
    return bool(excess > max(_STRONG_SKEW**2, 2 * noise * (2 / len(ratios)) ** 0.5))


def _decline_rare_tails(groups: list[Floats]) -> None:
    """Where groups rest on different values, a few rare ones decide whether their means differ."""
    middles = np.array([np.median(each, axis=1) for each in groups])
    gaps = [np.abs(each - middle[:, None]) for each, middle in zip(groups, middles, strict=True)]
    resting = np.min([np.mean(each == 0, axis=1) for each in gaps], axis=0) >= 0.7
    apart = np.ptp(middles, axis=0) if len(groups) > 1 else np.abs(middles[0])
    reach = np.hstack(gaps).max(axis=1)
    if not reach.any() or np.mean(resting & (apart > 0) & (reach > 2 * apart)) >= 0.1:
        raise Declined(
            "rare_tails",
            "Features stay at one value, which differs by group, except for any rare and far "
            "larger ones, so the samples cannot show whether the means differ. "
            f"{option('equal_var', True)} tests whether the distributions do.",
        )


@dataclass(frozen=True)
class Shape:
    """What the check found.

    Attributes:
        unequal: Whether the groups differ in spread, or the differences are skewed.
        skewed: Whether the features are skewed enough to matter.
        blur: For skewed groups, the standard error of a group's log variance over all features.
    """

    unequal: bool = False
    skewed: bool = False
    blur: float = 0.0

    @property
    def doubtful(self) -> bool:
        """Whether permutation alone cannot be trusted."""
        return self.unequal or self.blur > _BLURRED


def examine(design: Design) -> Shape:
    """Look for unequal spreads and skew by tests pooled over features. The draws never vary."""
    varying = np.flatnonzero(design.data.any(axis=1))
    if not len(varying):
        return Shape()
    groups = design.by_group(design.data[varying[:: -(-len(varying) // _CHECK_FEATURES)]])
    _decline_rare_tails(groups)
    unequal = False
    # A real shift widens the spread of rearranged groups, and would pass for a difference in it.
    pooled = replace(design, squares=None, signed=False)
    scores = pooled.scores(slice(None), pooled.contrasts(pooled.observed()))[:, 0]
    kept = np.sort(varying[np.argsort(scores[varying])[: len(varying) - len(varying) // 6]])
    data = design.data[kept[:: -(-len(kept) // _CHECK_FEATURES)]]
    draws = min(_CHECK_DRAWS, max(99, _CHECK_CELLS // design.n))
    arrangements = np.vstack([design.observed(), design.draw(stream(0), draws)])
    flips = design.codes is None
    for rows in [data] if flips or len(data) < 3 else [data, _without_common_factor(data)]:
        shapes = _shapes(rows, arrangements, flips)
        shapes -= shapes.mean(axis=2, keepdims=True)
        shapes /= np.maximum(shapes.std(axis=2, keepdims=True), 1e-6)
        sums = shapes.sum(axis=1)
        tests = [(np.square(sums).sum(axis=0), _LEVEL), (np.square(shapes).sum((0, 1)), _LEVEL)]
        if design.codes is not None:
            sizes = np.bincount(design.codes)
            if sizes.max() >= 1.5 * sizes.min():
                smallness = 1 / sizes - np.mean(1 / sizes)
                tests.append((smallness @ sums, _LEVEL_FOR_SMALL_GROUP))
        unequal |= any(np.mean(found >= found[0] - 1e-9) <= level for found, level in tests)
    skewed = _is_skewed(groups, unequal and not flips)
    if flips:
        return Shape(unequal or skewed, skewed)
    if not skewed:
        return Shape(unequal)
    residuals = _standardised(design, data)[2] / np.sqrt(design.n)
    blur = _shapes(residuals, arrangements, flips).mean(axis=1).std(axis=1).max()
    return Shape(unequal, skewed, float(blur))


def is_scant(design: Design) -> bool:
    """Whether `examine` has too few values to go by. Features that move together count as one."""
    if design.n > _SCANT:
        return False
    varying = design.data[design.data.any(axis=1)]
    if varying.size <= _SCANT:
        return True
    residuals = _standardised(design, varying[:: -(-len(varying) // _CHECK_FEATURES)])[2]
    parts = np.linalg.eigvalsh(residuals.T @ residuals)
    return bool(parts[-1] > parts.sum() / 2)


def _standardised(design: Design, data: Floats) -> tuple[Floats, Floats, Floats]:
    """The groups' means and standard deviations, a column each, and residuals of variance 1."""
    groups = design.by_group(data)
    means = np.column_stack([group.mean(axis=1) for group in groups])
    spreads = np.column_stack([group.std(axis=1) for group in groups])
    codes = np.zeros(design.n, np.intp) if design.codes is None else design.codes
    residuals = (data - means[:, codes]) / np.maximum(spreads, _LEAST_VARIANCE**0.5)[:, codes]
    return means, spreads / np.sqrt(1 - 1 / np.bincount(codes)), residuals


def _shared_ratios(variances: list[Floats], sizes: Ints) -> Floats:
    """From the variances of the means, each group's usual variance, up to one factor."""
    own = np.array(variances) * sizes[:, None, None]
    logs = np.log(own / np.maximum(own.sum(axis=0), _LEAST_VARIANCE) + 0.01)  # Ties give zeros.
    trust = own.shape[1] / (own.shape[1] + _HALF_TRUSTED)
    return np.exp(trust * (logs.mean(axis=1) + 1 / (sizes[:, None] - 1)))  # type: ignore[no-any-return]


class _Pooling(NamedTuple):
    """The groups' sizes, the weight of a feature's own ratio of spreads, and if signs count."""

    sizes: Ints
    own_share: float
    signed: bool


def _between(means: list[Floats], variances: Floats) -> Floats:
    """The numerator of Welch's F."""
    weights = 1 / np.maximum(variances, _LEAST_VARIANCE)
    centre = (weights * means).sum(axis=0) / weights.sum(axis=0)
    return (weights * (np.array(means) - centre) ** 2).sum(axis=0)  # type: ignore[no-any-return]


def _scores(
    means: list[Floats], variances: list[Floats], ratios: Floats, pooling: _Pooling
) -> Floats:
    """The smaller of Welch's t^2 or F and the pooled one. `variances` are those of the means."""
    sizes, own_share, signed = pooling
    gap, total = means[0], variances[0]
    if len(means) > 1:
        usual = ratios / sizes[:, None]
        weights = (1 - own_share) * (sizes - 1)[:, None] / (sizes - 1).sum() / usual
        pooled = reduce(np.add, map(np.multiply, variances, weights))
        if len(means) > 2:
            own = np.array(variances)
            shrunk = pooled * usual[:, None] + own_share * own
            return np.minimum(_between(means, own), _between(means, shrunk))
        gap, total = means[1] - gap, total + variances[1]
        total = np.maximum(total, pooled * usual.sum(axis=0) + own_share * total)
    return gap * (np.abs(gap) if signed else gap) / np.maximum(total, _LEAST_VARIANCE)


@dataclass(frozen=True)
class Bootstrap:
    """Data ready for resampling, with the methods of a `Design` that counting needs.

    Attributes:
        residuals: A row per feature, standardised within each group.
        spreads: Each group's standard deviations, a column per group.
        pooling: What defines the statistic.
        typical: The features that set the shared ratio of spreads.
        repeats: Whether a group's samples are drawn with replacement. That keeps their skew, but
            lengthens the statistic's tail.
        doubt: The factor by which each resample widens one group, in turn.
    """

    residuals: Floats
    spreads: Floats
    pooling: _Pooling
    typical: Ints
    repeats: bool
    doubt: float

    @property
    def sizes(self) -> Ints:
        """The groups' sizes."""
        return self.pooling.sizes

    def draw(self, rng: Generator, size: int) -> Floats:
        """How often each sample is drawn, by group, resample and sample.

        Shuffled residuals always have mean 0, so a last layer of random signs gives them the error
        that their mean would have. It matters as far as the groups' spreads differ.
        """
        n = self.residuals.shape[1]
        if not self.repeats:
            groups = np.arange(len(self.sizes))
            codes = rng.permuted(np.tile(groups.repeat(self.sizes), (size, 1)), axis=1)
            return np.vstack([codes == groups[:, None, None], rng.choice([-1.0, 1], (1, size, n))])
        offsets = n * np.arange(size)[:, None]
        drawn = (rng.integers(n, size=(size, count)) + offsets for count in self.sizes)
        return np.array(
            [np.bincount(d.ravel(), minlength=size * n).reshape(size, n) for d in drawn]
        )

    def contrasts(self, counts: Floats) -> tuple[list[Floats], Floats]:
        """Matrices whose products with the data are the groups' means; and the shared ratios."""
        sizes = [*self.sizes, self.sizes.sum()]
        shares = [np.ascontiguousarray(c.T) / n for c, n in zip(counts, sizes, strict=False)]
        return shares, _shared_ratios(self._moments(self.typical, shares)[1], self.sizes)

    def _moments(
        self, features: slice | Ints, shares: list[Floats]
    ) -> tuple[list[Floats], list[Floats]]:
        means, variances, count = [], [], len(self.sizes)
        residuals = self.residuals[features]
        error = None if self.repeats else residuals.clip(-_CORE, _CORE) @ shares[-1]
        for group, (share, size) in enumerate(zip(shares, self.sizes, strict=False)):
            spread = self.spreads[features, group, None]
            rows = residuals * spread
            mean, variance = rows @ share, (rows * rows / (size - 1)) @ share
            variance -= mean * mean / (size - 1)
            if error is not None:
                mean += error * spread
            elif self.doubt > 1:
                mean[:, group::count] *= self.doubt
                variance[:, group::count] *= self.doubt**2
            means.append(mean)
            variances.append(variance)
        return means, variances

    def scores(self, features: slice, contrasts: tuple[list[Floats], Floats]) -> Floats:
        """The scores of these features (rows) in each resample (columns)."""
        shares, ratios = contrasts
        return _scores(*self._moments(features, shares), ratios, self.pooling)


def _moderated(spreads: Floats, residuals: Floats, sizes: Ints) -> tuple[Floats, float]:
    """Spreads whose ratios vary over the features as much as the true ones do, and no more; and
    the share of the variation seen that is real."""
    varying, found = spreads.min(axis=1) > _LEAST_VARIANCE**0.5, spreads.copy()
    if varying.sum() < 30 or len(sizes) == 1:
        return spreads, 0.0
    logs = np.log(spreads[varying])
    logs -= logs.mean(axis=1, keepdims=True)
    centre, kurtosis = logs.mean(axis=0), np.square(residuals[varying] ** 2).mean(axis=1)
    noise = np.maximum(kurtosis - 1, 1) / 4 * np.mean(1 / (sizes - 1)) * (1 - 1 / len(sizes))
    signal = max(np.mean((logs - centre) ** 2) - noise.mean(), 0)
    found[varying] = np.exp(centre + (logs - centre) * np.sqrt(signal / (signal + noise))[:, None])
    return found, float(signal / (signal + noise.mean()))


def prepare(design: Design, shape: Shape) -> tuple[Bootstrap, Floats, Ints]:
    """The bootstrap and the observed scores, both in ascending order of those; and that order."""
    paired = design.codes is None
    sizes = np.array([design.n]) if design.codes is None else np.bincount(design.codes)
    means, spreads, residuals = _standardised(design, design.data)
    typical = np.argsort(~spreads.any(axis=1), kind="stable")[: max(spreads.any(axis=1).sum(), 1)]
    typical = typical[:: -(-len(typical) // _RATIO_FEATURES)]
    variances = (spreads**2 / sizes).T[..., None]
    ratios = _shared_ratios(list(variances[:, typical]), sizes)
    spreads, own_share = _moderated(spreads, residuals, sizes)
    if not shape.skewed:  # Where ratios mostly are real, pooling costs more than it shortens.
        own_share = min(max(own_share, 3 * own_share - 1), 1)
    pooling = _Pooling(sizes, own_share, design.signed)
    observed = _scores(list(means.T[..., None]), list(variances), ratios, pooling)
    order = np.argsort(observed[:, 0], kind="stable")
    # Few values understate their long tail, and a group that misses it looks narrower than it is.
    blur = shape.blur * (shape.blur > _BLURRED)
    if stretch := min(6 / design.n * shape.skewed if paired else _STRETCH * blur, 1):
        residuals = residuals * np.abs(residuals) ** stretch
        residuals -= residuals.mean(axis=1, keepdims=True)
    doubt = float(np.exp(blur * _DOUBT * (2 - sizes.min() / sizes.max())))
    usual = np.median(spreads[typical], axis=0)
    ends = [usual.argmin(), usual.argmax()]
    lopsided = np.ptp(usual) ** 2 / design.n > _MOST_ADDED * np.sum((usual**2 / sizes)[ends])
    repeats, places = bool(shape.skewed or paired or lopsided), order.argsort()[typical]
    ready = Bootstrap(residuals[order], spreads[order], pooling, places, repeats, doubt)
    return ready, observed[order, 0], order


def tails(design: Design, shape: Shape) -> tuple[list[Design], int]:
    """The designs to resample, and the number by which to divide the level for each.

    A skewed t statistic has a long tail and a short one. Tested together, the long one takes the
    whole level, just where the bootstrap is least sure, and effects on the short side pay for it.
    """
    groups = 1 if design.codes is None else design.codes.max() + 1
    if not shape.skewed or groups > 2:
        return [design], 1
    if design.signed:
        return [design], 2 if design.data.size < _FEW_VALUES else 1
    return [replace(design, data=side * design.data, signed=True) for side in (1, -1)], 2
