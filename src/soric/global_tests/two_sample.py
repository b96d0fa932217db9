"""The two-sample test of many means, adjusted by the estimated precision matrix."""

import math
from dataclasses import replace

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import check_length
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned
from soric.core.randomness import Seed
from soric.core.statements import InputError
from soric.global_tests import entries
from soric.global_tests.driver import GlobalTest

MOST_FEATURES = 10_000
_REACH = 2.5  # In mean absolute deviations: two standard deviations of a normal law.


def _with_residuals(X: Floats) -> Floats:
    """The standardised columns, then what the nodewise lasso leaves of those that it changes.

    Up to scale a residual is a column of X G, for the estimated precision matrix G. That is
    fitted to winsorised values: a fit that absorbed the outliers would hide them from the
    residuals' variances, but not from the error of their means.
    """
    from soric.core.lasso import solve

    Z: Floats = X - X[0]  # A constant column becomes exactly 0.
    Z -= Z.mean(axis=0)
    varying = Z.any(axis=0)
    if not varying.any():
        return Z
    Z = Z[:, varying] / np.abs(Z[:, varying]).max(axis=0)
    core = Z - np.median(Z, axis=0)
    reach = _REACH * np.abs(core).mean(axis=0)
    core = core.clip(-reach, reach)
    core -= core.mean(axis=0)
    scale, (n, m) = core.std(axis=0), Z.shape
    Z /= scale
    core /= scale
    corr, penalty, columns = core.T @ core / n, math.sqrt(math.log(m + 1) / n), [Z]
    for node in range(m):
        coef = solve(corr, corr[node], penalty, leave_out=node, tol=1e-5)
        if (used := np.flatnonzero(coef)).size:
            columns.append(Z[:, node] - Z[:, used] @ coef[used])
    return np.column_stack(columns)


@documented(entries.TWO_SAMPLE_MAXIMUM)
def two_sample_maximum(
    X: Data,
    groups: Data,
    *,
    equal_var: bool | None = None,
    n_permutations: int = 9_999,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> GlobalTest:
    """The two-sample precision-adjusted maximum test: do two groups differ in any mean?

    Removing from each feature what the others predict makes a sparse shift easier to see. The
    statistic is the largest squared Welch t of those residuals and of the features themselves,
    which keep the power where many features shift together. The precision matrix is fitted
    without the labels, so permuting them needs no refit and is exact for equal distributions.

    Args:
        X: Samples in rows and up to 10,000 features in columns, with no missing values.
        groups: Each sample's label, one of two.
        equal_var: As for `fwer.westfall_young`: by default the data decide whether to add a
            bootstrap for unequal spreads.
        n_permutations: How many random arrangements to try.

    Returns:
        The `statistic` and its `pvalue`. A rejection does not say which features differ.

    Examples:
        >>> from soric import global_tests
        >>> from sklearn.datasets import load_iris
        >>> X, species = load_iris(return_X_y=True)
        >>> global_tests.two_sample_maximum(X[50:], species[50:], rng=1).rejected
        True
    """
    from soric.fwer import westfall_young

    aligned(X=X, groups=groups)
    values, (codes, names) = as_floats(X, "X", ndim=2), as_groups(groups, "groups")
    check_length(codes, "groups", len(values), "X")
    if len(names) != 2 or np.bincount(codes).min() < 2:
        raise InputError("groups", "groups needs two labels, each with at least two samples.")
    if not 1 <= (m := values.shape[1]) <= MOST_FEATURES:
        raise InputError("X", f"X has {m:,} features; give 1 to {MOST_FEATURES:,}.")
    found = westfall_young(
        _with_residuals(values), codes, equal_var=equal_var, n_permutations=n_permutations,
        alpha=alpha, rng=rng, n_jobs=n_jobs,
    )  # fmt: skip
    guarantee = entries.TWO_SAMPLE_MAXIMUM.guarantee(found.alpha)
    if found.guarantee.kind != guarantee.kind:
        guarantee = replace(found.guarantee, error_rate=guarantee.error_rate)
    return GlobalTest(
        procedure=entries.TWO_SAMPLE_MAXIMUM,
        guarantee=guarantee,
        alpha=found.alpha,
        notes=tuple(note for note in found.notes if note.key != "constant"),
        seed=found.seed,
        options={k: v for k, v in found.options.items() if k in ("n_permutations", "equal_var")},
        statistic=float(np.fmax.reduce(found.statistic**2, initial=0)),
        log_pvalue=math.log(np.min(np.asarray(found.adjusted))),
        m=m,
        n_missing=0,
        log_p=None,
    )
