"""Planned trials, sets chosen after looking, and grouped samples."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from soric.audit.definition import Sample, scenario
from soric.audit.laws import noise as drawn_from
from soric.audit.scenes.pvalues import block_noise, equicorrelated, real_effects, worst_case
from soric.core.arrays import Bools, Floats, Ints
from soric.core.checks import check_count, check_number
from soric.core.inputs import as_weights
from soric.fwer import Graph

# Two doses, each with a primary (H1, H2) and a secondary endpoint (H3, H4).
TWO_DOSES = Graph(
    [0.5, 0.5, 0, 0], [[0, 0.5, 0.5, 0], [0.5, 0, 0, 0.5], [0, 1, 0, 0], [1, 0, 0, 0]]
)


def _leading(
    rng: Generator, m: int, effects: int, shift: float, rho: float
) -> tuple[Floats, Floats]:
    """Z-scores and their means, of which the first few are real effects."""
    noise = block_noise(rng, m, m, rho)
    means = check_number(shift, "shift") * (np.arange(m) < check_count(effects, "effects", least=0))
    return noise + means, means.astype(np.float64)


@scenario()
def planned_order(
    rng: Generator, *, m: int = 6, effects: int = 3, shift: float = 3.5, peek: bool = False
) -> Sample:
    """Independent tests with the real effects first. `peek` sorts them by p-value instead."""
    z, means = _leading(rng, m, effects, shift, 0)
    order = np.argsort(-z) if peek else np.arange(m)
    return Sample((ndtr(-z[order]),), means[order] > 0)


@scenario()
def two_doses(
    rng: Generator,
    *,
    effects: int = 2,
    shift: float = 3.5,
    rho: float = 0.5,
    tests: str = "bonferroni",
    assumed: float | None = None,
) -> Sample:
    """A trial of two doses, each with a primary endpoint that gates a secondary one."""
    z, means = _leading(rng, 4, effects, shift, rho)
    options: dict[str, Any] = {"graph": TWO_DOSES, "tests": tests}
    if tests == "parametric":
        options |= {"corr": rho if assumed is None else assumed, "groups": [[0, 1], [2, 3]]}
    return Sample((ndtr(-z),), means > 0, options)


@scenario()
def equal_doses(
    rng: Generator, *, m: int = 3, rho: float = 0.5, assumed: float | None = None
) -> Sample:
    """Ineffective doses in Holm's graph, tested as if their correlation were `assumed`."""
    z, means = _leading(rng, m, 0, 0, rho)
    corr = rho if assumed is None else assumed
    return Sample(
        (ndtr(-z),), means > 0, {"graph": Graph.holm(m), "tests": "parametric", "corr": corr}
    )


def _score_bounds(result: Any, means: Floats) -> tuple[float, float]:
    # A bound at the margin is open: it claims an effect strictly above 0.
    found = result.lower[means > 0] >= 0
    return float((result.lower >= means).any()), found.mean() if found.size else math.nan


@scenario(score=_score_bounds)
def two_dose_estimates(
    rng: Generator, *, effects: int = 2, shift: float = 3.5, rho: float = 0.0
) -> Sample:
    """The estimates and standard errors of a trial of two doses and two endpoints."""
    z, means = _leading(rng, 4, effects, shift, rho)
    return Sample((TWO_DOSES, z, 1.0), means)


def _score_all_sets(result: Any, real: Bools) -> tuple[float, float]:
    # Some set's bound is too high just when the set of all true nulls gets a positive one.
    power = result.at_least(real) / real.sum() if real.any() else math.nan
    return float(result.at_least(~real) > 0), power


@scenario(score=_score_all_sets)
def cherry_picking(
    rng: Generator, *, m: int = 100, signals: float = 0.2, rho: float = 0, worst: bool = False
) -> Sample:
    """P-values from which every set is picked. `worst` gives the dependence that hurts Simes."""
    return (
        worst_case.sample(rng)
        if worst
        else equicorrelated.using(m=m, signals=signals, rho=rho).sample(rng)
    )


@scenario()
def grouped_samples(
    rng: Generator,
    *,
    sizes: tuple[int, ...] = (7, 11),
    m: int = 20,
    signals: float = 0.2,
    shift: float = 2.5,
    rho: float = 0.5,
    spread: float = 1.0,
    paired: bool = False,
) -> Sample:
    """Skewed, correlated features in groups. The first group is shifted, and scaled by `spread`."""
    groups = np.repeat(np.arange(len(sizes)), [check_count(n, "sizes", most=10**4) for n in sizes])
    real = real_effects(rng, m, signals)
    normal = block_noise(rng, len(groups) * m, m, rho).reshape(-1, m)
    X = (np.exp(normal / 2) - math.exp(1 / 8)) / 0.6
    X[groups == 0] = (
        X[groups == 0] * check_number(spread, "spread") + check_number(shift, "shift") * real
    )
    pairs = {"pairs": np.concatenate([np.arange(n) for n in sizes])} if paired else {}
    return Sample((X, groups), real, pairs)


def _groups(sizes: tuple[int, ...], spreads: tuple[float, ...]) -> tuple[Ints, Floats]:
    """Each sample's group, and its standard deviation."""
    groups = np.repeat(np.arange(len(sizes)), [check_count(n, "sizes", most=10**4) for n in sizes])
    return groups, as_weights(spreads, (len(sizes),), "spreads")[groups]


@scenario()
def unequal_groups(
    rng: Generator,
    *,
    sizes: tuple[int, ...] = (10, 10),
    spreads: tuple[float, ...] = (2, 1),
    law: str = "normal",
    m: int = 200,
    signals: float = 0,
    shift: float = 2,
    rho: float = 0,
) -> Sample:
    """Features whose groups differ in size and spread. One group stands for paired differences."""
    groups, scales = _groups(sizes, spreads)
    real, shared = real_effects(rng, m, signals), check_number(rho, "rho")
    X = drawn_from(rng, law, (len(groups), m)) * math.sqrt(1 - shared)
    X = (X + drawn_from(rng, law, (len(groups), 1)) * math.sqrt(shared)) * scales[:, None]
    X[groups == 0] += check_number(shift, "shift") * real
    return Sample((X, groups if len(sizes) > 1 else None), real)


@scenario()
def gated_families(
    rng: Generator,
    *,
    effects: int = 3,
    shift: float = 3.5,
    rho: float = 0.5,
    restricted: bool = False,
) -> Sample:
    """Two doses on three endpoints in turn. If `restricted`, a dose waits for its own success."""
    z, means = _leading(rng, 6, effects, shift, rho)
    serial = {node: [node - 2] for node in range(2, 6)} if restricted else None
    return Sample((ndtr(-z), [1, 1, 2, 2, 3, 3]), means > 0, {"serial": serial})


@scenario()
def trial_arms(
    rng: Generator,
    *,
    sizes: tuple[int, ...] = (25, 8, 5),
    spreads: tuple[float, ...] = (1, 2, 3),
    law: str = "normal",
    last_law: str | None = None,
    shift: float = 0,
    pairs: bool = False,
) -> Sample:
    """Arms of unequal size and spread, the last shifted: each against the first, or all `pairs`."""
    groups, scales = _groups(sizes, spreads)
    means = check_number(shift, "shift") * (np.arange(len(sizes)) == len(sizes) - 1)
    earlier, later = np.triu_indices(len(sizes), 1)
    real = (means[earlier] != means[later])[: None if pairs else len(sizes) - 1]
    noise = drawn_from(rng, law, len(groups))
    if last_law is not None:
        noise[-sizes[-1] :] = drawn_from(rng, last_law, sizes[-1])
    return Sample((noise * scales + means[groups], groups), real)


@scenario()
def dose_trends(rng: Generator, *, slope: float = 1.5, df: int = 12) -> Sample:
    """Four dose means with an estimated variance, and three shapes of trend to test."""
    shapes = np.array([[-3, -1, 1, 3], [-3, 1, 1, 1], [-1, -1, -1, 3]])
    means = check_number(slope, "slope") * np.arange(4) + rng.standard_normal(4) * 0.8
    variance = 0.64 * rng.chisquare(check_count(df, "df")) / df
    return Sample((means, np.full(4, variance), shapes), np.full(3, slope != 0), {"df": df})
