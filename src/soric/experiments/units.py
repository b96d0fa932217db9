"""A/B tests from a row per user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from soric.core import monitoring
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import Alternative
from soric.core.compiled import in_threads, kernel, spans, summing_kernel
from soric.core.docstrings import documented
from soric.core.statements import Declined, InputError, Note, option
from soric.experiments import entries
from soric.experiments.days import AS_LISTED, arrival_days, order_days
from soric.experiments.decisions import Plan, decide
from soric.experiments.design import SHARED, keyed, pair_arms
from soric.experiments.estimates import Cells, Estimates, Term, estimate
from soric.experiments.frames import Factor, Frame, by_appearance, first_rows, user_column
from soric.experiments.results import Comparisons

MOST_COVARIATES = 100
_FEW_CELLS = 4  # For so few, a vectorised pass per cell beats scattering the rows.
_BLOCK = 1 << 15
_COMPILED_FROM = 1_000_000  # Fewer users would not repay loading Numba.
_IDS_CHECKED = 20_000


@dataclass(frozen=True)
class Ratio:
    """A ratio metric: the sum of one column over the sum of another, such as orders per session.

    Its standard error comes from the delta method, so the user stays the unit of analysis.

    Args:
        numerator: The column above.
        denominator: The column below.

    Examples:
        >>> from soric import experiments
        >>> str(experiments.Ratio("orders", "sessions"))
        'orders/sessions'
    """

    numerator: Any
    denominator: Any

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"


@summing_kernel
def _sums_of_one(cells: Ints, cell: int, x: Floats, origin: float) -> tuple[float, float, float]:
    first = second = third = 0.0
    for row in range(len(x)):
        d = x[row] - origin
        d = d if cells[row] == cell else 0.0
        first += d
        second += d * d
        third += d * d * d
    return first, second, third


@summing_kernel
def _products_of_one(cells: Ints, cell: int, x: Floats, y: Floats, a: float, b: float) -> float:
    total = 0.0
    for row in range(len(x)):
        product = (x[row] - a) * (y[row] - b)
        total += product if cells[row] == cell else 0.0
    return total


@kernel
def _power_sums(cells: Ints, x: Floats, origin: Floats) -> Floats:
    sums = np.zeros((len(origin), 3))
    if len(origin) <= _FEW_CELLS:
        for cell in range(len(origin)):
            sums[cell, 0], sums[cell, 1], sums[cell, 2] = _sums_of_one(cells, cell, x, origin[cell])
        return sums
    for row in range(len(x)):
        at = np.uint64(cells[row])
        d = x[row] - origin[at]
        sums[at, 0] += d
        sums[at, 1] += d * d
        sums[at, 2] += d * d * d
    return sums


@kernel
def _product_sums(cells: Ints, x: Floats, y: Floats, from_x: Floats, from_y: Floats) -> Floats:
    sums = np.zeros(len(from_x))
    if len(sums) <= _FEW_CELLS:
        for cell in range(len(sums)):
            sums[cell] = _products_of_one(cells, cell, x, y, from_x[cell], from_y[cell])
        return sums
    for row in range(len(x)):
        at = np.uint64(cells[row])
        sums[at] += (x[row] - from_x[at]) * (y[row] - from_y[at])
    return sums


class _Sums:
    """Sums by cell, about each cell's first value so that nothing cancels. Each is made once."""

    def __init__(self, cells: Ints, shape: tuple[int, int]) -> None:
        self._cells, self._shape, size = cells, shape, shape[0] * shape[1]
        few = size <= _FEW_CELLS
        counts = [np.count_nonzero(cells == k) for k in range(size)] if few else None
        self._n = np.array(counts or np.bincount(cells, minlength=size), dtype=float)
        self._first = np.minimum(first_rows(cells, size), len(cells) - 1)
        self._known: dict[tuple[Any, ...], Floats] = {}
        self.variables: dict[Any, Floats] = {}

    def _origin(self, name: Any) -> Floats:
        return np.where(self._n > 0, self.variables[name][self._first], 0.0)

    def _add_up(
        self, rows: slice, keys: list[tuple[Any, ...]], origins: dict[Any, Floats]
    ) -> list[Floats]:
        """In these rows, the first three powers of each variable, and each pair's product."""
        cells, size = self._cells[rows], len(self._n)
        values = {name: column[rows] for name, column in self.variables.items()}
        if len(self._cells) >= _COMPILED_FROM:
            loops: Any = {1: _power_sums, 2: _product_sums}
            return [
                loops[len(key)](cells, *map(values.get, key), *map(origins.get, key))
                for key in keys
            ]
        order = np.argsort(cells.astype(np.min_scalar_type(size)), kind="stable")
        cells = cells.take(order).astype(np.intp, copy=False)
        counts = np.diff(cells.searchsorted(np.arange(size + 1)))
        seen = np.flatnonzero(counts)
        starts, found = (counts.cumsum() - counts)[seen], []
        d = {name: x.take(order) - origins[name].take(cells) for name, x in values.items()}
        for key in keys:
            product = d[key[0]] * d[key[-1]]
            powers = [product] if len(key) == 2 else [d[key[0]], product, product * d[key[0]]]
            sums = np.zeros((len(powers), size))
            sums[:, seen] = [np.add.reduceat(each, starts) for each in powers]
            found.append(sums[0] if len(key) == 2 else sums.T)
        return found

    def prepare(self, groups: Sequence[Sequence[Any]]) -> None:
        """Add up every variable, and every pair within one of the `groups`."""
        wanted = [key for g in groups for size in (1, 2) for key in combinations(g, size)]
        keys = list(dict.fromkeys(wanted))
        origins = {name: self._origin(name) for name in self.variables}
        # All sums of one block are made while its rows are in the cache.
        blocks = spans(len(self._cells), max(_BLOCK, 50 * len(self._n)))
        block_sums = partial(self._add_up, keys=keys, origins=origins)
        large = len(self._cells) >= _COMPILED_FROM
        with np.errstate(invalid="ignore", over="ignore"):
            parts = in_threads(block_sums, blocks) if large else map(block_sums, blocks)
            totals = [np.sum(each, axis=0) for each in zip(*parts, strict=True)]
        self._known = dict(zip(keys, totals, strict=True))

    def cells(self, names: Sequence[Any]) -> Cells:
        """The moments of these variables."""
        n, powers = self._n, np.array([self._known[name,] for name in names])
        with np.errstate(invalid="ignore", over="ignore"):
            shift = powers[..., 0].T / np.maximum(n, 1)[:, None]
            products = -n[:, None, None] * shift[:, :, None] * shift[:, None, :]
            for i, name in enumerate(names):
                products[:, i, i] += powers[i, :, 1]
                for j in range(i):
                    products[:, [i, j], [j, i]] += self._known[names[j], name][:, None]
            d = shift[:, 0]
            cubes = powers[0, :, 2] - 3 * d * powers[0, :, 1] + 2 * n * d**3
        mean = shift + np.transpose([self._origin(name) for name in names])
        return Cells(*(v.reshape(self._shape + v.shape[1:]) for v in (n, mean, products, cubes)))


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not np.iterable(given) else list(given)


def _parts(term: Any) -> list[Any]:
    return [term.numerator, term.denominator] if isinstance(term, Ratio) else [term]


def _covariate(
    frame: Frame, term: Any, variables: dict[Any, Floats], filled: set[Any]
) -> list[Any]:
    """A covariate as terms: one, or an indicator for each later level of a category."""
    if not isinstance(term, Ratio) and frame.is_text(term):
        levels = frame.levels(term)
        if len(levels.names) > MOST_COVARIATES:
            raise InputError(
                "covariates",
                f"{term!r} has {len(levels.names):,} levels; the limit is {MOST_COVARIATES}.",
            )
        names = [[(term, code)] for code in range(1, len(levels.names))]
        for (name,) in names:
            if name not in variables:
                variables[name] = (levels.codes == name[1]).astype(float)
        return names
    for column in _parts(term):
        if (column, None) not in variables:
            values = frame.numbers(column)
            if (missing := np.isnan(values)).any():  # New users have no history.
                filled.add(column)
                typical = 0 if isinstance(term, Ratio) or missing.all() else np.nanmean(values)
                values = np.where(missing, typical, values)
            variables[column, None] = values
    return [[(column, None) for column in _parts(term)]]


def _refuse_repeated_users(frame: Frame, arms: Ints, tests: Ints) -> None:
    """Decline rows, such as sessions, that a column of ids shows were randomised together."""
    if (column := user_column(frame.columns)) is None:
        return
    head = slice(_IDS_CHECKED)
    ids = Frame({"id": np.asarray(frame.raw(column)[head])}, "units").levels("id")
    known = (ids.names.astype(str) != "")[ids.codes]
    per_test, per_arm = (
        len(np.unique((codes[head] * len(ids.names) + ids.codes)[known])) for codes in (tests, arms)
    )
    repeats = int(known.sum()) - per_test
    if repeats >= max(10, 0.01 * len(known)) and per_arm - per_test < 0.05 * min(repeats, per_test):
        raise Declined(
            "repeated_users",
            f"{column!r} repeats, with each keeping to one arm, so the rows are not independent "
            "and the intervals would be too narrow. Add up the rows of each first; a rate per "
            "session is then a ratio, such as orders/sessions.",
        )


def _models(
    frame: Frame, metrics: Any, covariates: Any, arm: Any, variables: dict[Any, Floats]
) -> tuple[list[Any], list[list[list[Any]]], list[Note]]:
    """The metrics' names, and for each its terms as lists of variables, the metric's first."""
    named = dict(metrics) if isinstance(metrics, Mapping) else {}
    named = named or {str(t) if isinstance(t, Ratio) else t: t for t in _listed(metrics)}
    if not named:
        raise InputError("metrics", f"{option('metrics')} must name at least one column.")
    own = dict.fromkeys(range(len(named)), covariates)
    if isinstance(covariates, Mapping):
        by_name = {str(k) if isinstance(k, Ratio) else k: v for k, v in covariates.items()}
        own = keyed(by_name, np.fromiter(named, object, len(named)), "covariates", "metric")
    outcomes = {arm, *(column for term in named.values() for column in _parts(term))}
    models, filled = [], set[Any]()
    for code, term in enumerate(named.values()):
        for column in _parts(term):
            if column not in variables:
                variables[column] = frame.numbers(column)
        model = [_parts(term)]
        for covariate in _listed(own.get(code)):
            if used := outcomes.intersection(_parts(covariate)):
                raise InputError(
                    "covariates",
                    f"{used.pop()!r} is the arm or a metric. A covariate must be known beforehand.",
                )
            model += _covariate(frame, covariate, variables, filled)
        if len(model) - 1 > MOST_COVARIATES:
            raise InputError("covariates", f"A metric takes at most {MOST_COVARIATES} covariates.")
        models.append(model)
    columns = ", ".join(sorted(map(repr, filled)))
    sentence = f"Missing covariates count as their column's mean, or in a ratio as 0: {columns}."
    return list(named), models, [Note("filled_covariates", sentence)] * bool(filled)


@documented(entries.ANALYZE, SHARED)
def analyze(
    units: Data,
    *,
    arm: Any = "arm",
    metrics: Any,
    control: Any = None,
    covariates: Any = None,
    time: Any = None,
    experiment: Any = None,
    split: Any = None,
    planned_n: Any = None,
    margin: Any = None,
    lower_is_better: Sequence[Any] | str = (),
    alternative: Alternative = "two-sided",
    m: int | None = None,
    alpha: float = 0.05,
) -> Comparisons:
    """Sequential A/B tests from a row per user, with the false discovery rate held over all.

    Each difference and lift has an asymptotic confidence sequence, so the analysis may be run
    again whenever users arrive. It allows for skew, and a broken split gets no winner.

    Args:
        units: A pandas, Polars or Arrow frame, or a mapping of columns.
        arm: The column with each user's arm.
        metrics: A column or a `Ratio`, a list of them, or a mapping from names to them.
        covariates: Columns or ratios known before the experiment, for CUPED or regression
            adjustment; or a mapping from metric to its own. Text is a category.
        time: The column with each user's day or moment of arrival. It gives the looks, and is
            needed if the split has changed.
        experiment: The column that names the experiment, if there are several.

    Returns:
        A row per experiment, metric and treatment arm, with its difference, lift and intervals.

    Examples:
        >>> import numpy as np
        >>> from soric import experiments
        >>> rng = np.random.default_rng(0)
        >>> treated, past = rng.integers(2, size=4000), rng.gamma(2, 5, 4000)
        >>> users = {"arm": treated, "past": past, "spend": past + rng.gamma(2 + treated / 2, 2)}
        >>> experiments.analyze(users, metrics="spend", covariates="past").verdict.tolist()
        ['higher']
    """
    plan = Plan(
        split=split,
        planned_n=planned_n,
        margin=margin,
        lower_is_better=lower_is_better,
        alternative=alternative,
        m=m,
        alpha=alpha,
    )
    frame = Frame(units, "units")
    tests = frame.factor(experiment, "experiment" if experiment is None else None)
    series = arms = frame.factor(arm)
    keys = np.arange(len(arms.names))
    if len(tests.names) > 1:
        series = by_appearance(tests.codes * len(arms.names) + arms.codes, "arm")
        keys = series.names
    _refuse_repeated_users(frame, series.codes, tests.codes)
    cells, looks, notes = series.codes, 1, []
    if time is not None:
        days = order_days(arrival_days(frame, time), tests, "Row {}".format)
        looks, notes = int(days.looks.max()) + 1, [] if days.sorted else [AS_LISTED]
        cells = cells * looks + days.looks
    sums = _Sums(cells, monitoring.empty_grid(len(keys), looks).shape)
    names, models, more = _models(frame, metrics, covariates, arm, sums.variables)
    groups = [list(dict.fromkeys(v for term in model for v in term)) for model in models]
    monitoring.empty_grid(len(keys) * max(map(len, groups)) ** 2, looks)
    sums.prepare(groups)
    # Series run through the metrics within each arm.
    owner, own_arm = np.divmod(np.repeat(keys, len(names)), len(arms.names))
    rows, x, y = pair_arms(
        Factor(owner, tests.names),
        Factor(np.tile(np.arange(len(names)), len(keys)), np.fromiter(names, object, len(names))),
        Factor(own_arm, arms.names),
        control,
    )
    seen = Estimates(*np.empty((len(Estimates._fields), len(x), looks)))
    alike: dict[tuple[Term, ...], list[tuple[Ints, Cells, Cells]]] = {}
    for code, (model, group) in enumerate(zip(models, groups, strict=True)):
        chosen, moments = rows.metric.codes == code, sums.cells(group)
        pair = x[chosen] // len(names), y[chosen] // len(names)
        broken = ~np.isfinite(moments.products.sum(axis=(1, 2, 3)) + moments.cubes.sum(axis=1))
        for values in moments[1:]:
            values[broken] = 0
        bad = chosen.copy()
        bad[chosen] = broken[pair[0]] | broken[pair[1]]
        rows.set_aside(
            bad,
            "metrics",
            "it has missing or infinite values. Write 0 for users who did nothing, or use a ratio "
            "for a mean over only some users",
        )
        terms = tuple(
            (group.index(term[0]), group.index(term[1]) if len(term) > 1 else None)
            for term in model
        )
        part = np.flatnonzero(chosen), moments.take(pair[0]), moments.take(pair[1])
        alike.setdefault(terms, []).append(part)
    for terms, parts in alike.items():  # Metrics of one form are estimated together.
        places, *sides = zip(*parts, strict=True)
        first, second = (Cells(*map(np.concatenate, zip(*side, strict=True))) for side in sides)
        for whole, found in zip(seen, estimate(first, second, terms), strict=True):
            whole[np.concatenate(places)] = found
    guarantee = entries.ANALYZE.guarantee(plan.alpha)
    if time is None:
        guarantee = guarantee.assuming(entries.FIXED_SPLIT)
    if any(len(model) > 1 for model in models):
        guarantee = guarantee.assuming(entries.PRIOR_COVARIATES)
    options = {"covariates": None if covariates is None else str(covariates), "time": time}
    least = np.array([min(sums.variables[v].min() for v in model[0]) for model in models])
    return decide(
        entries.ANALYZE, rows, seen, plan, guarantee=guarantee,
        nonnegative=least[rows.metric.codes] >= 0, notes=notes + more, options=options,
    )  # fmt: skip
