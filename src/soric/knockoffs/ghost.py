"""GhostKnockoffs: the knockoff filter from z-scores and their correlations (He et al. 2022)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from soric.core import lasso
from soric.core.arrays import Data, Floats, Ints, Labels
from soric.core.checks import check_alpha, check_choice, check_count, refuse
from soric.core.design import check_groups, members_of, name_columns
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import row_labels, same_labels, square_labels
from soric.core.progress import track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import Assumption, Declined, InputError, Note, option
from soric.knockoffs import entries
from soric.knockoffs.cholesky import NOT_DEFINITE, Correlation
from soric.knockoffs.gaussian import JointLaw
from soric.knockoffs.results import Selection
from soric.knockoffs.selection import MOST_COPIES, filter_once
from soric.knockoffs.statistics import contest, shuffled_copies

MOST_IN_BLOCK = 10_000
_SHRINKAGES = np.append(1e-4, np.geomspace(1e-3, 1, 31))
_MOST_SHRINKAGE = 0.1
_CLEAR = 25.0  # A likelihood ratio statistic that chance does not reach in any number of blocks.
_MEDIAN_SQUARE, _FEWEST_FOR_MEDIAN, _MOST_INFLATION = 0.455, 20, 9.0
_MEDIAN_ERROR = 2.33  # Of the median of p squared normal scores, relative to it, times root p.
_LEAST_DF, _LEAST_LEFT = 100, 0.05
_REMEDY = "Check that z and corr have the same order, coded alleles and population."
_PENALTY = 0.6  # Of the largest null score.
_IN_SAMPLE = Assumption("in_sample", "The correlations come from the samples behind the scores.")


@dataclass(frozen=True)
class _Block:
    columns: Ints
    matrix: Floats


@dataclass(frozen=True)
class _Fit:
    matrix: Floats
    shrinkage: float
    explained: float
    squares: Floats  # Of each score given all the others.


def _square(corr: Data, name: str, labels: Labels, start: int = 0) -> Floats:
    matrix = as_floats(corr, name, ndim=2)
    if matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError("corr", f"{name} has shape {matrix.shape}; it must be square.")
    own = None if labels is None else labels[start : start + len(matrix)]
    same_labels(**{"z": own, name: square_labels(corr, name)})
    return matrix


def _split(corr: Data, blocks: Data, p: int, labels: Labels) -> list[_Block]:
    """The independent blocks: those given, or else the runs that no correlation links."""
    if isinstance(corr, list | tuple) and corr and np.ndim(corr[0]) == 2:
        if blocks is not None:
            raise InputError("blocks", "corr is a list of blocks already; omit blocks.")
        found, size = [], 0
        for place, each in enumerate(corr):
            matrix = _square(each, f"corr[{place}]", labels, size)
            found.append(_Block(size + np.arange(len(matrix)), matrix))
            size += len(matrix)
    elif (size := len(matrix := _square(corr, "corr", labels))) == p:
        if blocks is None:
            last = p - 1 - ((matrix != 0) | (matrix.T != 0))[:, ::-1].argmax(axis=1)
            ends = np.maximum.accumulate(last) == np.arange(p)
            blocks = np.cumsum(ends) - ends
        sets = members_of(check_groups(blocks, p, "blocks", labels)[0])
        found = [_Block(each, matrix[np.ix_(each, each)]) for each in sets]
    if size != p:
        raise InputError("corr", f"corr has {size:,} rows but z has {p:,} entries.")
    if (largest := max(len(each.columns) for each in found)) > MOST_IN_BLOCK:
        raise InputError(
            "corr",
            f"corr has a block of {largest:,} features; the limit is {MOST_IN_BLOCK:,}. Give "
            f"{option('blocks')} labels of nearly independent sets.",
        )
    return found


def _fitted(block: _Block, z: Floats, labels: Labels) -> _Fit:
    """The block's matrix, shrunk towards the identity until it fits z.

    With correlations C, scores from random effects are N(0, C + t C^2). A wrong matrix shows as
    scores too large along its small eigenvalues, which (1 - s) C + s I allows for.
    """
    matrix, where = block.matrix, name_columns(block.columns[:1], labels)
    refuse(np.abs(matrix - matrix.T) > 1e-4, matrix, "A block of corr", "it must be symmetric.")
    ones = matrix.diagonal()
    refuse(np.abs(ones - 1) > 1e-4, ones, "The diagonal of corr", "it must be 1.")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -_MOST_SHRINKAGE:
        raise InputError(
            "corr",
            f"corr has an eigenvalue of {values[0]:.2g} in the block from {where}, so no features "
            "have these correlations. Does it hold r squared, or have entries set to 0?",
        )
    values, squares = np.maximum(values, 0), (z @ vectors) ** 2
    shrunk = np.outer(1 - _SHRINKAGES, values) + _SHRINKAGES[:, None]
    deviance = np.full(len(shrunk), np.inf)
    for spread in (0, *np.geomspace(1e-3, 1e4, 22)):
        variances = shrunk + spread * values**2
        deviance = np.minimum(deviance, (np.log(variances) + squares / variances).sum(axis=1))
    if deviance[_SHRINKAGES <= _MOST_SHRINKAGE].min() > deviance.min() + _CLEAR:
        raise Declined("mismatch", f"corr does not fit z in the block from {where}. {_REMEDY}")
    step = int(np.argmax(deviance <= deviance.min() + 4))
    step = min(step, int(np.searchsorted(_SHRINKAGES, _MOST_SHRINKAGE, "right")) - 1)
    # Flipping one score's sign lowers z' inverse(C) z by `gain`.
    pull, pivots = vectors @ (z @ vectors / shrunk[step]), vectors**2 @ (1 / shrunk[step])
    gain = 4 * z * (pull - z * pivots)
    flipped = (gain > 2 * _CLEAR) & (gain > 0.9 * pull**2 / pivots) & (pivots > 4) & (z**2 > 4)
    if flipped.any():
        names = name_columns(block.columns[flipped], labels)
        raise Declined("flipped", f"corr implies the opposite sign for z in {names}. {_REMEDY}")
    fitted = (vectors * shrunk[step]) @ vectors.T
    scale = np.sqrt(fitted.diagonal())
    return _Fit(fitted / scale / scale[:, None], _SHRINKAGES[step], z @ pull, pull**2 / pivots)


def _null_variances(fits: list[_Fit], n: int, in_sample: bool) -> Floats:
    """For each block, the variance of a null score given the others.

    With the samples' own matrix it is the share of the response that the block leaves unexplained.
    A matrix from another sample leaves part of every true effect on its neighbours. That acts as
    noise, which the median measures, as in genomic control.
    """
    squares = np.concatenate([each.squares for each in fits])
    sizes = np.array([len(each.squares) for each in fits])
    p, median = len(squares), float(np.median(squares)) / _MEDIAN_SQUARE
    # Below 1 it gets a margin of its own standard error.
    inflation = max(median, min(1.0, median * (1 + _MEDIAN_ERROR / math.sqrt(p))))
    if in_sample or sizes[sizes > 1].sum() <= p / 2 or p < _FEWEST_FOR_MEDIAN:
        inflation = float(not in_sample)
    if inflation > _MOST_INFLATION:
        raise Declined(
            "mismatch",
            f"corr does not fit z: given the others, the median score is {inflation**0.5:.2g} "
            f"times its null size. {_REMEDY} If corr comes from the very samples behind z, most "
            f"features matter: give {option('in_sample', True)}.",
        )
    by_chance = p + 6 * math.sqrt(2 * p)
    if sum(each.explained for each in fits) > 1.2 * n + max(inflation, 1) * by_chance:
        raise Declined(
            "mismatch",
            f"With n = {n:,}, the features would explain more than all the response's variance. Is "
            f"n right? {_REMEDY}",
        )
    df, unexplained = n - sizes, n - np.array([each.explained for each in fits])
    left = np.where(df >= np.maximum(sizes, _LEAST_DF), unexplained / np.maximum(df, 1), 1.0)
    return np.asarray(np.maximum(left.clip(_LEAST_LEFT, 1), inflation))


def _linked(pieces: list[_Block], p: int, above: float) -> Ints:
    """The first feature of each one's group, by average linkage of the correlations' sizes."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    first = np.arange(p)
    for piece in pieces:
        distances = np.maximum(1 - np.abs(squareform(piece.matrix, checks=False)), 0)
        if (distances < 1 - above).any():
            found = fcluster(linkage(distances, "average"), 1 - above - 1e-12, "distance")
            _, leads, which = np.unique(found, return_index=True, return_inverse=True)
            first[piece.columns] = piece.columns[leads[which]]
    return first


def _lasso(matrix: Floats, gap: Floats, scores: Floats, penalty: float) -> Floats:
    """The lasso on all copies, whose Gram matrix is `matrix`, less `gap` between two copies."""
    coef, working = np.zeros(scores.shape), np.zeros(scores.shape, dtype=bool)
    while True:
        pull = scores - coef.sum(axis=0) @ (matrix - gap) - coef @ gap
        if not (new := (np.abs(pull) > penalty) & ~working).any():
            return coef
        working |= new
        copy, column = np.nonzero(working)
        square = np.ix_(column, column)
        gram = matrix[square] - gap[square] * (copy[:, None] != copy)
        coef[working] = lasso.solve(gram, scores[working], penalty, start=coef[working], tol=1e-6)


def _statistics(
    matrix: Floats, z: Floats, codes: Ints, n_copies: int, penalty: float | None, rng: Generator
) -> Floats:
    correlation = Correlation(matrix, np.ones(len(z)))
    law = JointLaw.of(correlation, correlation.factor(NOT_DEFINITE), "mvr", codes, None, n_copies)
    scores = np.vstack([z, *(z - each for each in law.differences(z[None], rng))])
    return score_statistics(matrix, law, scores, codes, penalty, rng)


def null_penalty(count: int) -> float:
    """The lasso's penalty for so many standard normal scores."""
    return -_PENALTY * float(ndtri(0.5 / count))


def score_statistics(
    matrix: Floats,
    law: JointLaw,
    scores: Floats,
    codes: Ints,
    penalty: float | None,
    rng: Generator,
) -> Floats:
    """W from the features' scores, in the first row, and their copies'. None takes no lasso."""
    order = shuffled_copies(law.n_copies, int(codes.max()) + 1, rng)
    scores = np.take_along_axis(scores, order[:, codes], axis=0)
    if penalty is None:
        importances = scores**2
    else:
        importances = np.abs(_lasso(matrix, law.gap_matrix(), scores, penalty))
    return contest(np.array([np.bincount(codes, each) for each in importances]), order)


@documented(entries.FROM_SUMMARY, entries.SHARED)
def from_summary(
    z: Data,
    corr: Data,
    *,
    n: int,
    alpha: float = 0.1,
    blocks: Data = None,
    groups: Data = None,
    group_above: float | None = 0.5,
    n_copies: int = 5,
    statistic: str = "lasso",
    in_sample: bool = False,
    rng: Seed = None,
) -> Selection:
    """GhostKnockoffs: select features given all the others, from summary statistics alone.

    Args:
        z: Each feature's marginal z-score or t statistic, with its sign.
        corr: The features' signed correlations, such as a linkage disequilibrium matrix. Or a list
            of matrices for consecutive, independent blocks.
        n: The number of samples behind `z`.
        blocks: A label for each feature. Correlations between blocks are taken to be 0.
        groups: A label for each feature. Whole groups, each within a block, are then tested.
        group_above: With no `groups`, features whose correlations average more than this in size
            are tested together, since tight linkage hides each from its neighbours. Each keeps its
            row, and `group` names its group. None tests every feature alone.
        statistic: "lasso", a pseudo-lasso on the scores and their knockoffs, or "marginal".
        in_sample: Whether `corr` comes from the very samples behind `z`. If not, the scores are
            scaled down until their median looks null, which hides effects where most are real.

    Returns:
        The selection, with each feature's statistic `W`.

    Raises:
        Declined: If `corr` does not fit `z`, as when alleles are coded differently.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> corr = 0.5 ** np.abs(np.subtract.outer(range(30), range(30)))
        >>> noise = np.linalg.cholesky(corr) @ np.random.default_rng(0).standard_normal(30)
        >>> z = 9 * corr[[3, 12, 21]].sum(axis=0) + noise
        >>> bool(knockoffs.from_summary(z, corr, n=5000, rng=0).rejected[[3, 12, 21]].all())
        True
    """
    alpha, n, scores = check_alpha(alpha), check_count(n, "n", least=10), as_floats(z, "z")
    n_copies, p = check_count(n_copies, "n_copies", most=MOST_COPIES), len(scores)
    check_choice(statistic, "statistic", ("lasso", "marginal"))
    labels = row_labels(z)
    if labels is None and not isinstance(corr, list | tuple):
        labels = square_labels(corr, "corr")
    pieces, seed = _split(corr, blocks, p, labels), resolve_seed(rng)
    first: Ints = np.arange(p)
    names = labels
    if groups is not None:
        codes, names = check_groups(groups, p, labels=labels)
    else:
        if group_above is not None:
            first = _linked(pieces, p, check_alpha(group_above, "group_above"))
        codes = np.unique(first, return_inverse=True)[1]
    joined = bool((first != np.arange(p)).any())
    grouped = joined or groups is not None
    if sum(len(np.unique(codes[each.columns])) for each in pieces) > codes.max() + 1:
        raise InputError("groups", f"A group spans two blocks. Join them with {option('blocks')}.")
    scores = scores * np.sqrt(n / (n - 2 + scores**2))  # Root n times the correlation with y.
    penalty = null_penalty(p * (n_copies + 1))
    fits = [_fitted(each, scores[each.columns], labels) for each in track(pieces, "Checking corr")]
    variances = _null_variances(fits, n, in_sample)
    W = np.zeros(codes.max() + 1)
    for place, (piece, fit) in enumerate(
        track(list(zip(pieces, fits, strict=True)), "Drawing knockoffs")
    ):
        rows, own = np.unique(codes[piece.columns], return_inverse=True)
        used = penalty if statistic == "lasso" else None
        scaled = scores[piece.columns] / math.sqrt(variances[place])
        W[rows] = _statistics(fit.matrix, scaled, own, n_copies, used, stream(seed, place))
    fields: dict[str, Any] = filter_once(W, alpha, 1, n_copies, grouped=grouped)
    if joined:
        W = W[codes]
        fields |= {name: fields[name][codes] for name in ("rejected", "adjusted_source")}
    if (most := max(each.shrinkage for each in fits)) > 0.01:
        note = f"To fit z, a block of corr was shrunk by {most:.2g} towards the identity."
        fields["notes"] += (Note("shrunk", note),)
    if (inflation := variances.max()) > 1.5:
        note = f"The scores vary more than corr allows, so were divided by {inflation**0.5:.2g}."
        fields["notes"] += (Note("inflated", note),)
    guarantee = entries.FROM_SUMMARY.guarantee(alpha)
    guarantee = guarantee.assuming(*[_IN_SAMPLE] * bool(in_sample))
    return Selection(
        procedure=entries.FROM_SUMMARY,
        guarantee=guarantee.assuming(*[entries.GROUPED] * grouped),
        alpha=alpha,
        seed=seed,
        options={"n": n, "n_blocks": len(pieces), "n_copies": n_copies, "statistic": statistic},
        labels=names,
        m=int(codes.max()) + 1,
        W=W,
        draws=W[None],
        codes=None if groups is None else codes,
        group=first if joined else None,
        **fields,
    )
