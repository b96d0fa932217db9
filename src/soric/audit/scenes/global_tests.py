"""Batches of families for global tests. Half are null, so one draw shows level and power."""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise
from soric.audit.scenes.pvalues import worst_case
from soric.core.arrays import Bools, Floats
from soric.core.checks import check_count, check_number
from soric.core.inputs import as_correlation
from soric.core.montecarlo import square_root

_MOST = 2000


def _batch(
    rng: Generator, corr: Floats, families: int, signals: float, shift: float
) -> tuple[Floats, Bools]:
    m = len(corr)
    root = np.linalg.cholesky(as_correlation(corr, m, "rho's matrix") + 1e-6 * np.eye(m))
    real = np.arange(check_count(families, "families", least=2, most=_MOST)) % 2 == 1
    count = max(1, round(m * check_number(signals, "signals")))
    effects = rng.permuted(np.tile(np.arange(m) < count, (len(real), 1)), axis=1) & real[:, None]
    z = rng.standard_normal(effects.shape) @ root.T
    return z + check_number(shift, "shift") * effects, real


@scenario()
def global_batch(
    rng: Generator,
    *,
    m: int = 20,
    families: int = 40,
    signals: float = 0.2,
    shift: float = 2,
    rho: float = 0,
    steps: int = 0,
    tell: bool = False,
    null_shift: float = 0,
    two_sided: bool = False,
) -> Sample:
    """Families of Gaussian p-values with one correlation between every pair.

    `steps` rounds them up to a grid, as a discrete test does. `tell` hands over the correlations.
    A negative `null_shift` makes the one-sided tests of null families conservative.
    """
    corr = np.where(np.eye(check_count(m, "m", most=_MOST)), 1.0, check_number(rho, "rho"))
    z, real = _batch(rng, corr, families, signals, shift)
    z[~real] += check_number(null_shift, "null_shift")
    p = 2 * ndtr(-np.abs(z)) if two_sided else ndtr(-z)
    if check_count(steps, "steps", least=0):
        p = np.where(p < 0.01, p, np.ceil(p * steps) / steps)
    told = {"corr": corr, "alternative": "two-sided" if two_sided else "greater"} if tell else {}
    return Sample((p,), real, {"axis": 1, **told})


@scenario()
def global_worst_case(rng: Generator, *, m: int = 20, families: int = 20) -> Sample:
    """Null families of valid p-values with the dependence that hurts Simes' test most."""
    count = check_count(families, "families", least=2, most=_MOST)
    p = np.array([worst_case.draw(rng, m=m).args[0] for _ in range(count)])
    return Sample((p,), np.zeros(count, dtype=bool), {"axis": 1})


def _count_small(p: Floats) -> Floats:
    return np.sum(p < 0.05, axis=1) - p.min(axis=1)  # type: ignore[no-any-return]


@scenario()
def global_own_statistic(rng: Generator, *, m: int = 20, rho: float = 0.5) -> Sample:
    """Correlated families of p-values, scored by how many lie below 0.05."""
    drawn = global_batch.draw(rng, m=m, rho=rho, tell=True)
    return Sample((*drawn.args, _count_small), drawn.truth, {**drawn.options, "vectorized": True})


@scenario()
def global_z_batch(
    rng: Generator,
    *,
    m: int = 20,
    families: int = 40,
    signals: float = 0.2,
    shift: float = 2,
    rho: float = 0,
    tell: bool = False,
) -> Sample:
    """Families of z-scores whose correlation is rho to the power of their distance."""
    places = np.arange(check_count(m, "m", most=_MOST))
    corr = check_number(rho, "rho") ** np.abs(places[:, None] - places)
    z, real = _batch(rng, corr, families, signals, shift)
    return Sample((z,), real, {"axis": 1, **({"corr": corr} if tell else {})})


@scenario()
def two_samples(
    rng: Generator,
    *,
    sizes: tuple[int, int] = (30, 30),
    spread: float = 1,
    law: str = "normal",
    m: int = 30,
    rho: float = 0.8,
    shift: float = 0,
    signals: float = 1,
) -> Sample:
    """Two groups of autocorrelated features. The first is scaled.

    In the share `signals` of draws it is also shifted, in one feature.
    """
    groups = np.repeat([0, 1], [check_count(n, "sizes", most=_MOST) for n in sizes])
    places = np.arange(check_count(m, "m", most=_MOST))
    corr = as_correlation(check_number(rho, "rho") ** np.abs(places[:, None] - places), m, "rho")
    X = noise(rng, law, (len(groups), m)) @ square_root(corr)
    X[groups == 0] *= check_number(spread, "spread")
    effect = check_number(shift, "shift") * (rng.random() < check_number(signals, "signals"))
    X[groups == 0, m // 2] += effect
    return Sample((X, groups), effect != 0)
