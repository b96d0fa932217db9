"""Keep a wide design's directions clear of the columns that could bias them.

Where columns far outnumber rows, a direction still responds to its column's neighbours, and what
the lasso missed of their effects becomes bias. Their correlation alone may be no more than
unrelated columns reach by chance. Its evidence is therefore added to that of their effects, as in
double selection (Belloni, Chernozhukov and Hansen 2014).
"""

import math

import numpy as np

from soric.core.arrays import Floats, Ints
from soric.core.compiled import spans
from soric.core.design import column_scales
from soric.debiased.nodewise import most_held
from soric.debiased.projection import Directions, recoded

WIDE = 3  # Columns per row. With fewer, the lasso of a linear model misses too little to matter.
# Squared z-scores. An unrelated column passes 2 log p by the margin for one direction in 7.
_MARGIN, _LEAST_LIKENESS = 4.0, 5.0


def cleared(found: Directions, coef: Floats, errors: Floats, se: float) -> Floats:
    """The directions' vectors, made orthogonal to such columns.

    `errors` stands for what the lasso's `coef` left of y, and `se` is the standard error of its
    mean product with a standardised column.
    """
    if found.contrasts is None:
        return _cleared(found.design, found.coordinates, found.vectors, coef, errors, se)
    first, coef = np.zeros(1, np.intp), np.append(0, coef)
    return np.hstack(
        [
            _cleared(recoded(found.design, row), first, vector[:, None], coef, errors, se)
            for row, vector in zip(found.contrasts, found.vectors.T, strict=True)
        ]
    )


def _cleared(
    X: Floats, nodes: Ints, vectors: Floats, coef: Floats, errors: Floats, se: float
) -> Floats:
    (n, p), scales, vectors = X.shape, column_scales(X), vectors.copy()
    columns, rows = np.ascontiguousarray((X / scales).T), max(n - 3, 1)
    missed, bar = columns @ errors / n, 2 * math.log(p) + _MARGIN
    effects, least = coef * scales + missed, math.tanh(math.sqrt(_LEAST_LIKENESS / rows))
    for block in spans(len(nodes), 256):
        products = columns[nodes[block]] @ columns.T
        products[np.arange(len(products)), nodes[block]] = 0
        at, other = np.divmod(np.flatnonzero(np.abs(products) > n * least), p)
        r = (products[at, other] / n).clip(-0.999, 0.999)
        at += block.start
        partial = (effects[other] - r * missed[nodes[at]]) / se
        evidence = rows * np.arctanh(r) ** 2 + np.minimum(partial**2 / (1 - r**2), bar)
        order = np.flatnonzero(evidence > bar)
        order = order[np.argsort(-evidence[order], kind="stable")]
        at, other = at[order], other[order]
        for j in np.unique(at):
            held = columns[other[at == j][: most_held(n)]].T
            left = vectors[:, j] - held @ np.linalg.lstsq(held, vectors[:, j], rcond=1e-7)[0]
            vectors[:, j] = left / max(left @ X[:, nodes[j]], 1e-9)
    return vectors
