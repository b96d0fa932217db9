"""Gaussian model-X knockoffs (Candès, Fan, Janson and Lv 2018)."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha
from soric.core.compiled import spans
from soric.core.design import Features, check_groups, members_of
from soric.core.inputs import as_floats
from soric.core.labels import row_labels, same_labels
from soric.core.progress import track
from soric.core.statements import Assumption, InputError, Note
from soric.core.units import column_units, standard_deviations
from soric.knockoffs.cholesky import NOT_DEFINITE, Correlation, Factor, check_covariance
from soric.knockoffs.covariance import estimate_covariance, nodewise_residuals
from soric.knockoffs.entries import INDEPENDENT_ROWS
from soric.knockoffs.s_matrix import Gap, Method, check_method, choose_gap, gap_share
from soric.knockoffs.sampler import Basis, Prepared, Sampler

_BATCH_ENTRIES = 2**22
_FEW_VALUES = 5
_COPIED_UP_TO = 5_000


@dataclass(frozen=True)
class JointLaw:
    """The joint law of features and knockoffs, through their mean and their differences from it.

    These are independent. To draw the differences given the features, draw all freely and correct
    by regression, which needs no inverse matrix.
    """

    scale: Floats
    factor: Factor
    gap: Gap
    sum_factor: Factor
    n_copies: int

    @classmethod
    def of(
        cls,
        correlation: Correlation,
        factor: Factor,
        method: str,
        codes: Ints | None,
        block_size: int | None,
        n_copies: int,
    ) -> Self:
        """The law for a correlation matrix and its factor."""

        def sum_factor(gap: Gap) -> Factor:
            def entries(rows: slice, columns: slice) -> Floats:
                piece = correlation.entries(rows, columns)
                piece *= 2
                if gap.root.ndim == 2 or rows.start < columns.stop:
                    piece -= gap.entries(rows, columns)
                return piece

            return Factor(entries, len(correlation), 0.0)

        gap = choose_gap(correlation, factor, method, codes, block_size, n_copies)
        return cls(correlation.scale, factor, *gap.inside(sum_factor), n_copies)

    def gap_matrix(self) -> Floats:
        """The correlation matrix less the correlations between any two copies."""
        return gap_share(self.n_copies) * self.gap.entries(slice(None), slice(None))

    def differences(self, centred: Floats, rng: Generator) -> list[Floats]:
        """The `centred` features less each copy of their knockoffs."""
        shape, share = centred.shape[::-1], gap_share(self.n_copies)
        free = self.gap.times(rng.standard_normal(shape))
        miss = self.sum_factor.times(rng.standard_normal(shape))
        miss += free
        miss *= -(0.5**0.5)
        miss += (centred / self.scale).T
        drawn = self.gap.times(self.gap.times(self.factor.solve(miss), transpose=True))
        drawn += 2**0.5 * free
        drawn *= share
        if self.n_copies == 1:
            return [drawn.T * self.scale]
        own = rng.standard_normal((self.n_copies, *shape))
        own -= own.mean(axis=0)
        return [(drawn + share**0.5 * self.gap.times(each)).T * self.scale for each in own]


def _draw(
    X: Floats, mean: Floats | None, laws: list[tuple[Ints, JointLaw]], rng: Generator
) -> Floats:
    n_copies, centre = laws[0][1].n_copies, X.mean(axis=0) if mean is None else mean
    knockoffs = np.tile(X, n_copies)
    copies = np.hsplit(knockoffs, n_copies)
    for columns, law in laws:
        batches = spans(len(X), max(1, _BATCH_ENTRIES // len(columns) // n_copies))
        where = slice(None) if len(laws) == 1 else columns  # A slice is far faster.
        for rows in track(batches, "Drawing knockoffs"):
            for copy_, each in enumerate(law.differences(X[rows, where] - centre[where], rng)):
                copies[copy_][rows, where] -= each
    if mean is None:  # Equal column means make the knockoffs exact, given those means.
        knockoffs += np.tile(centre, n_copies) - knockoffs.mean(axis=0)
    return knockoffs


@dataclass(frozen=True)
class GaussianConditionals:
    """Column j is X[:, j] - residuals[j] plus noise of standard deviation spread[j].

    Where the law was `fitted`, the noise is the residuals shuffled, and so has their shape.
    """

    X: Floats
    residuals: dict[int, Floats]
    spread: dict[int, float]
    centred: bool
    basis: Basis
    fitted: bool = False

    def draw(self, j: int, count: int, rng: Generator) -> Floats:
        """Fresh versions of column `j`, one per row of the result."""
        if self.fitted:
            unit = self.residuals[j] / standard_deviations(self.residuals[j], 1)
            noise = self.spread[j] * rng.permuted(np.tile(unit, (count, 1)), axis=1)
        else:
            noise = self.spread[j] * rng.standard_normal((count, len(self.X)))
        if self.centred:
            noise -= noise.mean(axis=1, keepdims=True)
        return np.asarray(self.X[:, j] - self.residuals[j] + noise)


class Gaussian(Sampler):
    """Model-X knockoffs for Gaussian features, which assume nothing about the response.

    Args:
        covariance: The features' covariance. By default it is estimated from X by shrinkage
            towards its strong dependences, and the guarantee is then model-based. Beyond 5,000
            features the matrix is not copied, so do not change it afterwards.
        mean: The features' mean. It need not be known: the knockoffs are exact without it.
        method: How to choose s; see `s_vector`.
        block_size: See `s_vector`.
        blocks: A label for each feature, where features with different labels are independent,
            as on different chromosomes. Each block's covariance is estimated on its own, so
            time and memory grow only in proportion to the number of blocks.
        shrinkage: Estimate the correlations as (1 - shrinkage) times the sample's. This
            weakens strong correlations too, which can raise the FDR well above its level.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> X = np.random.default_rng(0).standard_normal((200, 4))
        >>> knockoffs.Gaussian(np.eye(4)).sample(X, rng=0).shape
        (200, 4)
    """

    def __init__(
        self,
        covariance: Data = None,
        *,
        mean: Data = None,
        method: Method = "mvr",
        block_size: int | None = None,
        blocks: Data = None,
        shrinkage: float | None = None,
    ) -> None:
        self.method, self.block_size = check_method(method, block_size)
        self.mean = None if mean is None else as_floats(mean, "mean").copy()
        self.shrinkage = None if shrinkage is None else check_alpha(shrinkage, "shrinkage")
        self.blocks, self._mean_labels = copy(blocks), row_labels(mean)
        if covariance is not None and (blocks is not None or shrinkage is not None):
            raise InputError(
                "covariance", "blocks and shrinkage shape an estimate; omit them or covariance."
            )
        self._known = None
        if covariance is not None:
            correlation = check_covariance(covariance)
            if len(correlation) <= _COPIED_UP_TO:
                correlation = replace(correlation, covariance=correlation.covariance.copy())
            self._known = correlation, correlation.factor(NOT_DEFINITE)
        self._last: tuple[tuple[bytes, int], JointLaw] | None = None

    def prepare_copies(self, features: Features, codes: Ints | None, n_copies: int) -> Prepared:
        X = features.values
        self._check(features)
        if self._known:
            key = b"" if codes is None else codes.tobytes(), n_copies
            if not self._last or self._last[0] != key:  # Reused over data sets.
                self._last = key, self._law(*self._known, codes, n_copies)
            laws: list[tuple[Ints, JointLaw]] = [(np.arange(X.shape[1]), self._last[1])]
            basis = self._basis(features, None)
        else:
            laws, blocks = [], self._blocks(features)
            for columns, block in track(blocks, "Fitting blocks") if len(blocks) > 1 else blocks:
                units = column_units(block.values)  # In its own, a covariance might overflow.
                correlation = estimate_covariance(
                    Features(block.values / units, block.labels), self.shrinkage
                )
                own = None if codes is None else np.unique(codes[columns], return_inverse=True)[1]
                law = self._law(correlation, correlation.factor(NOT_DEFINITE), own, n_copies)
                laws.append((columns, replace(law, scale=law.scale * units)))
            basis = self._basis(features, "estimated by shrinkage")
        return Prepared(X, partial(_draw, X, self.mean, laws), basis)

    def conditionals(self, features: Features, tested: Ints) -> GaussianConditionals:
        X, residuals, spread = features.values, {}, {}
        self._check(features)
        if not self._known:
            for columns, block in self._blocks(features):
                own = np.flatnonzero(np.isin(columns, tested))
                found = nodewise_residuals(block, own)
                for j, (left, size) in zip(columns[own].tolist(), found, strict=True):
                    residuals[j], spread[j] = left, size
            basis = self._basis(features, "estimated by lasso regressions of each on the others")
            return GaussianConditionals(X, residuals, spread, True, basis, fitted=True)
        (correlation, factor), places = self._known, np.arange(len(tested))
        units = np.zeros((X.shape[1], len(tested)))
        units[tested, places] = 1
        precision, centre = factor.solve(units), X.mean(axis=0) if self.mean is None else self.mean
        pivots, scale = precision[tested, places], correlation.scale[tested]
        rows = (precision * scale / pivots).T @ ((X - centre) / correlation.scale).T
        residuals = dict(zip(tested.tolist(), rows, strict=True))
        spread = dict(zip(tested.tolist(), (scale / np.sqrt(pivots)).tolist(), strict=True))
        basis = self._basis(features, None)
        return GaussianConditionals(X, residuals, spread, self.mean is None, basis)

    def _law(
        self, correlation: Correlation, factor: Factor, codes: Ints | None, n_copies: int
    ) -> JointLaw:
        return JointLaw.of(correlation, factor, self.method, codes, self.block_size, n_copies)

    def _blocks(self, features: Features) -> list[tuple[Ints, Features]]:
        p = features.values.shape[1]
        if self.blocks is None:
            return [(np.arange(p), features)]
        names = np.arange(p) if features.labels is None else np.asarray(features.labels)
        found = members_of(check_groups(self.blocks, p, "blocks", features.labels)[0])
        return [(each, Features(features.values[:, each], names[each])) for each in found]

    def _check(self, features: Features) -> None:
        n, p = features.values.shape
        features.refuse_redundancies()
        if self.mean is not None and len(self.mean) != p:
            raise InputError(
                "mean", f"mean has {len(self.mean):,} entries but X has {p:,} columns."
            )
        same_labels(**{"the columns of X": features.labels, "mean": self._mean_labels})
        if not self._known:
            return
        correlation = self._known[0]
        if len(correlation) != p:
            raise InputError(
                "covariance", f"covariance has {len(correlation):,} rows but X has {p:,} columns."
            )
        same_labels(**{"the columns of X": features.labels, "covariance": correlation.labels})
        # Far beyond what chance gives: the log of a sample variance has variance about 2 / n.
        with np.errstate(over="ignore"):
            ratio = (standard_deviations(features.values, 1) / correlation.scale) ** 2
        limit = np.exp(0.4 + 8 * (2 / n) ** 0.5 + 60 / n)
        if len(off := np.flatnonzero((ratio > limit) | (ratio < 1 / limit))):
            raise InputError(
                "covariance",
                f"covariance does not fit X in {features.name(off)}: the first has "
                f"{ratio[off[0]]:.3g} times the variance that it gives. Is it a correlation "
                "matrix, with X not standardised?",
            )

    def _basis(self, features: Features, estimate: str | None) -> Basis:
        few = np.arange(features.values.shape[1])
        for count in (20, 1000):  # A few rows clear nearly every continuous column.
            ordered = np.sort(features.values[:count, few], axis=0)
            few = few[np.count_nonzero(np.diff(ordered, axis=0), axis=0) < _FEW_VALUES]
        notes: tuple[Note, ...] = ()
        if len(few) and len(ordered) > 2 * _FEW_VALUES:
            notes = (
                Note(
                    "discrete",
                    f"X takes few distinct values in {features.name(few)}, so it is not Gaussian: "
                    "the draws match only its means and covariances.",
                ),
            )
        if estimate is None:
            given = "covariance" if self.mean is None else "mean and covariance"
            law = Assumption("feature_law", f"The features are Gaussian with the given {given}.")
            return Basis(
                (INDEPENDENT_ROWS, law), "model-based" if notes else "finite-sample", notes
            )
        laws = [
            Assumption(
                "feature_law",
                f"The features are Gaussian, and their covariance, {estimate}, is close to the "
                f"truth.",
            )
        ]
        if self.blocks is not None:
            laws.append(Assumption("blocks", "Features in different blocks are independent."))
        return Basis((INDEPENDENT_ROWS, *laws), "model-based", notes)
