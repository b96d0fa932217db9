"""Scenarios made from a user's own data, with the real effects removed and known ones planted."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import Generator

from soric.audit import scoring
from soric.audit.definition import Sample, Scenario
from soric.audit.scenes.pvalues import real_effects
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_length
from soric.core.design import as_response, standardise
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned, column_labels, row_labels, same_labels
from soric.core.statements import InputError

_LOOKS, _ANALYSES = 20, 10
_CHANCE = 2  # Standard errors.
_MOST_RESAMPLED = 100_000


def _chosen(rng: Generator, m: int, signals: float) -> Any:
    """A share `signals` of `m` places, and at least one unless that share is 0."""
    return real_effects(rng, m, max(signals, 1 / m) if signals else 0)


def _welch(X: Floats, codes: Ints) -> Floats:
    from scipy.stats import ttest_ind

    with np.errstate(all="ignore"):
        varies = np.ptp(X, axis=0) > 0
        p = np.full(X.shape[1], np.nan)
        p[varies] = ttest_ind(
            X[codes == 1][:, varies], X[codes == 0][:, varies], equal_var=False
        ).pvalue
    return p


def _dealing(rng: Generator, codes: Ints) -> Ints:
    """Rows in a new order, which gives each group its share of each old one.

    A plain permutation of few samples often restores the groups, and their real differences.
    """
    starts = rng.random(2)[codes]
    shuffled, places = rng.permutation(len(codes)), np.empty(len(codes))
    for code in (0, 1):
        own = shuffled[codes[shuffled] == code]
        places[own] = (np.arange(len(own)) + starts[own]) / len(own)
    order = np.empty(len(codes), np.intp)
    order[np.argsort(codes, kind="stable")] = np.argsort(places)
    return order


def distinct_dealings(groups: Data) -> int:
    """About how many different splits `_dealing` makes of two groups, or fewer if very many."""
    sizes = np.minimum(np.bincount(as_groups(groups, "groups")[0]), 100).tolist()
    return math.prod(math.comb(n, round(n * min(sizes) / sum(sizes))) for n in sizes) // 2


def _beyond_chance(X: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """Each value's residual, and the part of its group's shift that chance cannot explain.

    Removing the whole shift would remove a degree of freedom, and inflate tests of small groups.
    """
    sizes, means = np.bincount(codes), np.array([X[codes == code].mean(axis=0) for code in (0, 1)])
    residuals = (X - means[codes]) * np.sqrt(sizes / (sizes - 1))[codes, None]
    most = _CHANCE * residuals.std(axis=0) * np.sqrt(1 / sizes - 1 / len(X))[:, None]
    shifts = means - X.mean(axis=0)
    return residuals, (shifts - np.clip(shifts, -most, most))[codes]


def two_groups(data: Data, groups: Data, effect: float | None, design: str) -> Scenario:
    """Samples dealt again between two groups, which keep their sizes and their spreads.

    The groups' difference is first cut to what chance can explain. Counts stay counts, and an
    effect thins one group's by the fold change `effect`. For other values it is a shift of `effect`
    standard deviations. The `design` says what is drawn: the matrix and "groups", "pvalues", or
    those and a "covariate".
    """
    X = as_floats(data, "data", ndim=2, allow_missing=True)
    codes, names = as_groups(groups, "groups")
    in_rows = len(X) == len(codes)
    same_labels(
        data=(row_labels if in_rows else column_labels)(data) if hasattr(data, "iloc") else None,
        groups=row_labels(groups),
    )
    X, sizes = X if in_rows else X.T, np.bincount(codes)
    check_length(codes, "groups", len(X), "data")
    if len(names) != 2 or sizes.min() < 2:
        raise InputError("groups", "groups must hold two labels, with at least 2 samples each.")
    whole = ~np.isnan(X).any(axis=0)
    if not whole.any():
        raise InputError("data", "Every feature has missing values; the audit needs whole ones.")
    X, part = X[:, whole], "" if whole.all() else f" ({whole.sum():,} features with none missing)"
    counts = bool(((X >= 0) & (X % 1 == 0)).all() and X.max() > 20)
    if counts:
        logs = np.log(X + 0.5)
        depths = np.median((logs - logs.mean(axis=0))[:, X.any(axis=0)], axis=1)
        excess = _beyond_chance(logs - depths[:, None], codes)[1]
        kept = np.exp(excess.min(axis=0) - excess)  # The higher group is thinned to the lower.
    else:
        residuals, excess = _beyond_chance(X, codes)
        energy = np.bincount(codes, (standardise(residuals) ** 2).mean(axis=1)) / sizes
        spread = np.sqrt(np.maximum(energy, 1e-12))[codes, None]
        centre, sd = X.mean(axis=0), residuals.std(axis=0)
        X = (X - excess - centre) / spread
        X -= X.mean(axis=0)
    # By default an effect is 4 standard errors, or a doubling.
    size = effect or (2.0 if counts else 4 * float(np.sqrt((1 / sizes).sum())))

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        drawn, real = X.copy(), _chosen(rng, X.shape[1], signals)
        if counts:
            drawn[kept < 1] = rng.binomial(X[kept < 1].astype(np.int64), kept[kept < 1])
        drawn = drawn[_dealing(rng, codes)]
        cells = real & (codes[:, None] == rng.integers(2, size=len(real)))
        if counts:
            drawn[cells] = rng.binomial(drawn[cells].astype(np.int64), min(size, 1 / size))
        else:
            drawn = centre + drawn * spread + size * sd * cells
        if design == "groups":
            return Sample((drawn, codes), real)
        if counts:
            drawn = np.log2((drawn + 0.5) / (drawn.sum(axis=1, keepdims=True) + 1))
        means = (drawn.mean(axis=0),) * (design == "covariate")
        return Sample((_welch(drawn, codes), *means), real)

    return Scenario(f"two groups of these samples{part}", draw)


def _contrast(compare: Callable[..., Any], sample: Sample, alpha: float, rng: Generator) -> Any:
    """The result, and which of its rows the planted shifts moved."""
    y, groups = sample.args
    found, unmoved = (compare(each, groups, alpha=alpha) for each in (y, y - sample.truth))
    real = np.abs(found.estimate - unmoved.estimate) > np.ptp(sample.truth) / 2
    return SimpleNamespace(guarantee=found.guarantee, rejected=found.rejected, real=real)


def _one_column(data: Data) -> Floats:
    """One value per unit, of which some may be missing."""
    if (shape := np.shape(data))[1:] > (1,):
        raise InputError("data", f"This audit takes one column of values, not {shape[1]:,}.")
    values = as_floats(data, "data", allow_missing=True)
    if np.isnan(values).all():
        raise InputError("data", "data holds no values.")
    return values


def one_way(data: Data, groups: Data, effect: float | None) -> Scenario:
    """One value per unit, drawn from all groups' residuals. Each group keeps its size and spread.

    An effect shifts a group other than the first by `effect` standard deviations.
    """
    aligned(data=data, groups=groups)
    y, (codes, labels) = _one_column(data), as_groups(groups, "groups")
    check_length(codes, "groups", len(y), "data")
    if (missing := np.isnan(y)).any():
        y, codes = y[~missing], codes[~missing]
        groups = labels[codes]
    sizes = np.bincount(codes, minlength=len(labels))
    residuals = y - (np.bincount(codes, y, len(sizes)) / np.maximum(sizes, 1))[codes]
    if len(sizes) < 2 or sizes.min() < 2 or not residuals.any():
        raise InputError("groups", "groups must hold two labels or more, whose values vary.")
    spread = np.sqrt(np.bincount(codes, residuals**2) / (sizes - 1))[codes]
    pool = standardise(residuals[spread > 0] / spread[spread > 0])
    size = (effect or 4 * np.sqrt(2 / sizes.mean())) * residuals.std()

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        shifts = size * np.append(False, _chosen(rng, len(sizes) - 1, signals))[codes]
        return Sample((y.mean() + spread * rng.choice(pool, len(y)) + shifts, groups), shifts)

    def score(result: Any, _: Any) -> tuple[float, float]:
        return scoring.score(result, result.real, "FWER")

    return Scenario("these groups with equal means", draw, apply=_contrast, score=score)


def _numeric_columns(data: Data) -> tuple[Floats, Ints, int]:
    """The columns that hold varying, finite numbers, their positions, and the number of all."""
    names = column_labels(data)
    cells = list(np.asarray(data).T) if names is None else [np.asarray(data[n]) for n in names]
    usable = [j for j, x in enumerate(cells) if x.dtype.kind in "fiub" and np.isfinite(x).all()]
    usable = [j for j in usable if np.ndim(cells[j]) == 1 and cells[j].min() < cells[j].max()]
    if not usable:
        raise InputError("data", "data needs a column of numbers in which to plant an effect.")
    return np.column_stack([cells[j] for j in usable]) * 1.0, np.array(usable), len(cells)


def _score_regression(result: Any, truth: tuple[Floats, Floats, Floats]) -> tuple[float, float]:
    coefficients, X, mean = truth
    if hasattr(result, "lower") and not hasattr(result, "n_rejected"):
        target = coefficients.copy()
        if any(each.key == "projection" for each in result.guarantee.assumptions):
            chosen = X[:, result.indices] - X[:, result.indices].mean(axis=0)
            target[result.indices] = np.linalg.lstsq(chosen, mean - mean.mean())[0]
        return scoring.score(result, target, result.guarantee.error_rate)
    rate = result.guarantee.error_rate if hasattr(result, "guarantee") else "FDR"
    real = coefficients != 0
    return scoring.score(result, real, "FWER" if "FWER" in rate else "FDR")


def regression(data: Data, y: Data, effect: float | None) -> Scenario:
    """The columns as they are, and a linear response whose noise is drawn from y's residuals.

    An effect is `effect` standard deviations of the noise for one of its column.
    """
    X, places, width = _numeric_columns(data)
    n, noise = len(X), None
    if y is not None:
        noise = as_response(y, data, n)
        if n > 2 * X.shape[1]:
            unit = standardise(X)
            noise = noise - unit @ np.linalg.lstsq(unit, noise - noise.mean())[0]
        noise = standardise(noise)
    size = (effect or 6 / np.sqrt(n)) / X.std(axis=0)
    whole = np.zeros((n, width))
    whole[:, places] = X

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        planted = size * _chosen(rng, len(size), signals) * rng.choice([-1, 1], len(size))
        coefficients, mean = np.zeros(width), X @ planted
        coefficients[places] = planted
        errors = rng.standard_normal(n) if noise is None else rng.choice(noise, n)
        return Sample((data, mean + errors), (coefficients, whole, mean))

    return Scenario("these columns with a planted response", draw, score=_score_regression)


def prediction(data: Data, y: Data) -> Scenario:
    """A model's predictions, split at random between calibration and new rows."""
    aligned(data=data, y=y)
    predictions, truth = as_floats(data, "data", ndim=None), np.asarray(y)
    if predictions.shape[1:] == (1,):
        predictions = predictions[:, 0]
    check_length(truth, "y", len(predictions), "data")

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        old, new = np.array_split(rng.permutation(len(truth)), 2)
        return Sample((predictions[old], truth[old], predictions[new]), truth[new])

    return Scenario("these predictions, split at random", draw)


def _arm_sizes(data: Data, groups: Data, n: int) -> Ints:
    aligned(data=data, groups=groups)
    shares = np.ones(2) if groups is None else np.bincount(as_groups(groups, "groups")[0])
    if len(shares) != 2:
        raise InputError("groups", "groups must hold two labels.")
    sizes: Ints = np.maximum(min(n, _MOST_RESAMPLED) * shares // shares.sum(), _LOOKS).astype(int)
    return sizes


def _watch(process: Callable[..., Any], sample: Sample, alpha: float, rng: Generator) -> Any:
    watched = process(alpha=alpha)
    for x, y in zip(*(np.array_split(arm, _LOOKS) for arm in sample.args), strict=True):
        if (found := watched.update(x, y).result()).rejected:
            break
    return found


def stream(data: Data, groups: Data, effect: float | None) -> Scenario:
    """Two arms resampled from one column, and looked at 20 times.

    The arms have the sizes of `groups`, else equal ones. An effect replaces that share of one
    arm's values by the larger of two draws, so values keep their scale.
    """
    values = _one_column(data)
    values = values[~np.isnan(values)]
    sizes = _arm_sizes(data, groups, len(values))

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        x, y, other = (rng.choice(values, size) for size in (*sizes, sizes[1]))
        lifted = rng.random(len(y)) < (effect or 0.2) * (signals > 0)
        return Sample((x, np.where(lifted, np.maximum(y, other), y)), signals > 0)

    return Scenario("two arms drawn from these values", draw, apply=_watch)


def _reanalyse(analyze: Callable[..., Any], sample: Sample, alpha: float, rng: Generator) -> Any:
    units = sample.args[0]
    for day in range(_ANALYSES):
        so_far = {name: column[units["day"] <= day] for name, column in units.items()}
        if (found := analyze(so_far, alpha=alpha, **sample.options)).rejected.any():
            break
    return found


def experiment(data: Data, groups: Data, effect: float | None) -> Scenario:
    """Users resampled with all their metrics, and analysed 10 times or until a discovery.

    The arms and an effect are as in `stream`.
    """
    values = as_floats(data, "data", ndim=None)
    values = as_floats(values[:, None] if values.ndim == 1 else values, "data", ndim=2)
    sizes = _arm_sizes(data, groups, len(values))
    n, metrics = sizes.sum(), [f"metric {j}" for j in range(values.shape[1])]
    options = {"metrics": metrics, "time": "day", "control": 0, "split": sizes[1] / n}

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        arm, real = rng.permutation(np.repeat([0, 1], sizes)), _chosen(rng, len(metrics), signals)
        arm[:2] = 0, 1
        drawn, other = (values[rng.integers(len(values), size=n)] for _ in range(2))
        lifted = np.outer(arm * (rng.random(n) < (effect or 0.2)), real)
        columns = np.where(lifted, np.maximum(drawn, other), drawn).T
        units = {"arm": arm, "day": np.arange(n) * _ANALYSES // n}
        return Sample((units | dict(zip(metrics, columns, strict=True)),), real, options)

    return Scenario("two arms drawn from these users", draw, apply=_reanalyse)


def _compare(compare: Callable[..., Any], sample: Sample, alpha: float, rng: Generator) -> Any:
    return compare(sample.args[0], baseline="0", alpha=alpha, rng=rng)


def paired_scores(data: Data, effect: float | None) -> Scenario:
    """Items by models, with each item's scores dealt again among the models.

    An effect gives a model, on that share of items, the better of its score and another item's.
    """
    scores = as_floats(data, "data", ndim=2)
    if scores.shape[1] < 2:
        raise InputError(
            "data", "data needs a row per item and a column for each of 2 models or more."
        )

    def draw(rng: Generator, *, signals: float = 0) -> Sample:
        dealt, real = rng.permuted(scores, axis=1), _chosen(rng, scores.shape[1] - 1, signals)
        lifted = np.append(False, real) & (rng.random(dealt.shape) < (effect or 0.5))
        dealt = np.where(lifted, np.maximum(dealt, rng.permutation(dealt)), dealt)
        return Sample(({str(j): column for j, column in enumerate(dealt.T)},), real)

    return Scenario("these scores, dealt among the models", draw, apply=_compare)
