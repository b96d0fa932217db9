"""Where forward steps reach the same columns, in any order, as y moves along some lines.

A step's scores depend only on the set chosen so far, and are linear in the move. So the lines are
cut into pieces that share that set, one step at a time. A piece ends if another column wins.
"""

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.selective import line

_SPANNED = 1e-12  # Of a column's sum of squares.
_EQUAL = 1e-10


def _winning(own: Floats, rivals: Floats, ends: Floats) -> Floats:
    """The part of `ends` where a score beats its rivals in size. Axis 0 is value, then rate."""
    gaps = own[..., None] - np.concatenate([rivals, -rivals], axis=-1)
    slack, rate = gaps * (np.abs(gaps) > _EQUAL * np.abs(own[..., None]))  # Itself, and its copies.
    with np.errstate(divide="ignore", invalid="ignore"):
        crossing = -slack / rate
    low = np.where(rate > 0, crossing, -np.inf).max(axis=-1)
    high = np.where(rate < 0, crossing, np.where((rate == 0) & (slack < 0), -np.inf, np.inf))
    return np.array([np.maximum(low, ends[0]), np.minimum(high.min(axis=-1), ends[1])])


def _negative(square: Floats, linear: Floats, constant: Floats, ends: Floats) -> Floats:
    """The intervals within each pair of `ends` where its quadratic is below zero."""
    root = np.sqrt(np.maximum(linear**2 - 4 * square * constant, 0))
    half = -(linear + np.copysign(root, linear)) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        cuts = np.nan_to_num([half / square, constant / half]).clip(*ends)
    cuts = np.sort(np.vstack([ends, cuts]), axis=0)
    middles = (cuts[1:] + cuts[:-1]) / 2
    below = ((square * middles + linear) * middles + constant < 0) & (cuts[1:] > cuts[:-1])
    return np.column_stack([cuts[:-1][below], cuts[1:][below]])


def model_regions(
    loadings: Floats,
    left: Floats,
    y: Floats,
    along: Floats,
    paths: Floats,
    model: Ints,
    needed: float,
    reach: Floats,
) -> list[Floats]:
    """For each of the `paths`, the moves along it that keep the model.

    Args:
        loadings: X's coordinates in an orthonormal basis of the model.
        left: What that basis leaves of X.
        y: The response.
        along: Its coordinates.
        paths: The coordinates of each direction, in rows.
        model: The chosen columns.
        needed: The share of the residual sum of squares that a step must take.
        reach: For each path, the move beyond which nothing is taken to change.
    """
    k, outside, products = len(model), np.einsum("ij,ij->j", left, left), y @ left
    sizes = outside + np.einsum("ij,ij->j", loadings, loadings)
    rest = max(float(y @ y - along @ along), 0.0)
    # For each piece: its line, its ends, its set so far, and the projection off that set.
    lines, ends, taken = np.arange(k), np.array([-reach, reach]), np.zeros((k, k), bool)
    off, squares = np.tile(np.eye(k), (k, 1, 1)), np.tile(sizes, (k, 1))
    still, stopped = _EQUAL * np.linalg.norm(paths, axis=1, keepdims=True), []
    for _ in range(k):
        residuals = np.array([off @ along, np.einsum("ijk,ik->ij", off, paths[lines])])
        scores = residuals @ loadings
        scores[0] += products
        scores /= np.sqrt(np.where(squares > _SPANNED * sizes, squares, np.inf))
        # Rounding would otherwise set a score that does not move apart from its copy's.
        scores[1] *= np.abs(scores[1]) > still[lines]
        inner = scores[..., model]
        signed = np.concatenate([inner, -inner], axis=-1)
        won = _winning(signed, inner[:, :, None], ends[..., None])
        piece, winner = np.nonzero((won[0] < won[1]) & ~np.tile(taken, 2))
        best = signed[:, piece, winner]
        ends = _winning(best, scores[:, piece], won[:, piece, winner])
        alive = np.flatnonzero(ends[0] < ends[1])
        alive = alive[np.lexsort((ends[0, alive], lines[piece[alive]]))]
        piece, winner, best, ends = piece[alive], winner[alive] % k, best[:, alive], ends[:, alive]
        lines, taken = lines[piece], taken[piece] | (winner[:, None] == np.arange(k))
        if needed:
            sums = np.einsum("aij,bij->abi", residuals, residuals)[..., piece]
            sums[0, 0] += rest
            margin = best[:, None] * best - needed * sums
            stopped.append((lines, margin[1, 1], 2 * margin[0, 1], margin[0, 0], ends))

        # Neighbours that reached one set in different orders are one piece from here on.
        first = np.ones(len(lines), bool)
        first[1:] = (lines[1:] != lines[:-1]) | (taken[1:] != taken[:-1]).any(axis=1)
        first[1:] |= ends[0, 1:] - ends[1, :-1] > _EQUAL * np.abs(ends[0, 1:])
        ends = np.array([ends[0, first], ends[1, np.roll(first, -1)]])
        lines, taken, piece, winner = lines[first], taken[first], piece[first], winner[first]
        axes = np.einsum("ijk,ki->ij", off[piece], loadings[:, model[winner]])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        off = off[piece] - axes[:, :, None] * axes[:, None]
        squares = squares[piece] - (axes @ loadings) ** 2

    stops = [np.concatenate(each, axis=-1) for each in zip(*stopped, strict=True)]
    regions = []
    for j, farthest in enumerate(reach):
        lost = [np.r_[-np.inf, ends[:, lines == j].T.ravel(), np.inf].reshape(-1, 2)]
        if needed:
            lost.append(_negative(*(each[..., stops[0] == j] for each in stops[1:])))
        region = line.surviving(lost)
        regions.append(np.where(np.abs(region) < farthest, region, np.copysign(np.inf, region)))
    return regions
