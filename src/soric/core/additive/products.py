"""A search of all pairs of terms for an interaction that the first fit missed.

A null column that is nearly a product of two others, as an area is, would take the credit for
their interaction. They then look weak themselves, so no list of the strongest effects holds them.
"""

import numpy as np
from scipy.special import ndtri

from soric.core.arrays import Array, Floats, Ints
from soric.core.design import standardise

_MOST_TERMS, _CANDIDATES = 100, 4
_LEVEL = 0.01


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
    if main.shape[1] > _MOST_TERMS:
        strength = np.abs(standardise(response).astype(main.dtype) @ main)
        used = np.argsort(-strength, kind="stable")[:_MOST_TERMS]
        main, owner = main[:, used], owner[used]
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
