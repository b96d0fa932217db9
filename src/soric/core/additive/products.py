"""A search of all pairs of terms for an interaction that the first fit missed.

A null column that is nearly a product of two others, as an area is, would take the credit for
their interaction. They then look weak themselves, so no list of the strongest effects holds them.
"""

import numpy as np
from scipy.special import ndtri

from soric.core.arrays import Array, Floats, Ints
from soric.core.design import standardise

_MOST_TERMS, _CANDIDATES = 100, 4
_MOST_IF_WIDE = 1000  # A wide table has few rows, so its search is cheap.
_LEVEL, _SLIGHT = 0.01, 1e-3


def _strongest(main: Array, owner: Ints, response: Floats, most: int) -> tuple[Array, Ints]:
    """The `most` terms that follow the response best, and their owners."""
    if main.shape[1] <= most:
        return main, owner
    strength = np.abs(standardise(response).astype(main.dtype) @ main)
    used = np.argsort(-strength, kind="stable")[:most]
    return main[:, used], owner[used]


def _leading_pairs(main: Array, target: Floats, pairs: tuple[Ints, Ints]) -> Ints:
    """The pairs whose products follow the target most, by self-normalised scores."""
    scaled = main * standardise(target).astype(main.dtype)[:, None]
    spreads = (scaled**2).T @ main**2
    scores = (scaled.T @ main)[pairs] ** 2 / np.maximum(spreads[pairs], 1e-30)
    return np.argsort(-scores, kind="stable")[:_CANDIDATES]


def missed_products(
    main: Array, owner: Ints, fitted: Floats, response: Floats, weights: Floats
) -> Floats:
    """The products of `main` terms that clearly improve a weighted fit of the `fitted` columns."""
    main, owner = _strongest(main, owner, response, _MOST_TERMS)
    first, second = np.nonzero(owner[:, None] < owner)
    roots = np.sqrt(weights)[:, None]
    basis = np.linalg.qr(np.hstack([roots, fitted * roots]))[0]

    def unexplained(columns: Floats) -> Floats:
        return np.asarray(columns * roots - basis @ (basis.T @ (columns * roots)))

    residuals = unexplained(response[:, None])
    # A column that stands in for a product hides it from the residuals, but not from the response.
    targets = response, (residuals * roots)[:, 0]
    found = np.union1d(*(_leading_pairs(main, target, (first, second)) for target in targets))
    products = standardise((main[:, first[found]] * main[:, second[found]]).astype(np.float64))
    scores = unexplained(products)
    for k, pair in enumerate(found):  # A product is judged beside both of its factors.
        factors = unexplained(main[:, [first[pair], second[pair]]])
        ridge = 1e-8 * weights.sum() * np.eye(2)  # The fit may hold them already.
        scores[:, k] -= factors @ np.linalg.solve(
            factors.T @ factors + ridge, scores[:, k] @ factors
        )
    scores *= residuals
    limit = ndtri(_LEVEL / 2 / max(len(first), 1)) ** 2
    return products[:, scores.sum(axis=0) ** 2 > limit * (scores**2).sum(axis=0)]


def leading_product(main: Array, owner: Ints, response: Floats) -> Floats:
    """The product that adds most to its own factors, as a column; none if chance could explain it.

    This is for rows too few to show that a product improves on a fit that has its stand-in.
    """
    main, owner = _strongest(main, owner, response, _MOST_IF_WIDE)
    X, y, n = main.astype(np.float64), standardise(response), len(main)
    gram, thirds, along = X.T @ X / n, (X**2).T @ X / n, y @ X / n
    apart = np.maximum(1 - gram**2, _SLIGHT)

    def explained(u: Floats, v: Floats) -> Floats:
        """What each pair explains of a covariance, from the two variables' with its first term."""
        return np.asarray((u * v + u.T * v.T - gram * (u * v.T + u.T * v)) / apart)

    along = along[:, None]
    shared = (X * y[:, None]).T @ X / n - explained(thirds, along)
    spreads = (X**2).T @ X**2 / n - gram**2 - explained(thirds, thirds)
    left = np.maximum(spreads, _SLIGHT) * np.maximum(1 - explained(along, along), _SLIGHT)
    pairs = (owner[:, None] < owner) & (apart > _SLIGHT)
    scores = pairs * n * shared**2 / left
    first, second = np.unravel_index(scores.argmax(), scores.shape)
    clear = scores[first, second] > ndtri(_LEVEL / 2 / max(int(pairs.sum()), 1)) ** 2
    return np.asarray(X[:, [first]] * X[:, [second]])[:, : int(clear)]
