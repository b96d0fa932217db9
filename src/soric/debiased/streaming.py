"""Intervals for coefficients from rows that arrive in batches and are not kept."""

import math
from typing import NamedTuple, Self, get_args

import numpy as np

from soric.core import lasso as solver
from soric.core.arrays import Data, Floats, Ints, Labels
from soric.core.checks import check_alpha, check_choice, check_length
from soric.core.design import as_columns, column_scales
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned, column_labels, same_labels
from soric.core.lasso import Family
from soric.core.randomness import stream
from soric.core.results import Intervals
from soric.core.scaled_lasso import universal_penalty
from soric.core.serial_noise import SERIES, alike_rows
from soric.core.state import Stateful, in_turn
from soric.core.statements import Declined, InputError, Note
from soric.debiased import entries, glm
from soric.debiased.inference import lasso
from soric.debiased.reservoir import Reservoir
from soric.debiased.series import Series

_LEAST_BLOCK, _LEAST_EVENTS = 1000, 40
_MOST_CELLS = 10**8  # Of a block that grows to hold those events.
_WIDEST = 5000  # Columns. The state is then 1.2 GB.
_MOST_STEPS, _LONGEST_STEP = 40, 2.0  # Of Newton's method, on the linear predictor's scale.
_LONGEST_MENDING = 3.0  # Standard errors.
_ON_MISSED = 30.0  # Any positive weight is valid; this one keeps the sample's own error small.
_DRIFTED = (
    "The fit moved too far from that of the early rows, as when their order follows y or the model "
    "changes with time. Shuffle a {} stream, or give all the rows to debiased.lasso."
)
_SORTED = "The rows' order follows y. Shuffle a {} stream."


class _Sums(NamedTuple):
    """What is kept of past rows, which are [1, x, y] less `origin` and over `scales`."""

    family: Family
    origin: Floats
    scales: Floats
    n: int
    products: Floats  # Weighted, and with a likelihood's working response for y.
    meat: Floats  # Of the sandwich.
    coef: Floats  # The latest point around which a likelihood was made linear.
    # Rows, each followed by its linear predictor at that point and the residual in the meat.
    sample: Reservoir
    series: Series | None  # Only if neighbouring rows of the first block had similar columns.


@documented(entries.STREAMING)
class Streaming(Stateful):
    """The debiased lasso on a stream, in memory that does not grow with the number of rows.

    It holds one block: twice as many rows as columns, at least 1,000, and enough for 40 events.
    Until that is full the intervals are those of `lasso`. Full blocks are reduced to sums of
    products, which are inverted exactly, and a weighted sample of as many rows allows for an order
    that follows y. Memory is of order p squared, whatever the batches.

    Args:
        coordinates: The columns wanted, by position, name or mask. By default all.
        family: "gaussian", "binomial" (logistic) or "poisson". By default it is binomial if the
            first block's responses are all 0 or 1.
        alpha: One minus the coverage.

    Examples:
        >>> import soric
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> stream = soric.debiased.Streaming(coordinates=["bmi"])
        >>> stream.update(X[:200], y[:200]).update(X[200:], y[200:]).intervals().estimate.round()
        array([520.])
    """

    def __init__(
        self, *, coordinates: Data = None, family: Family | None = None, alpha: float = 0.05
    ) -> None:
        self._alpha, self._coordinates = check_alpha(alpha), coordinates
        check_choice(family, "family", (None, *get_args(Family)))
        self._family = family
        self._block, self._held = np.empty((0, 0)), 0
        self._columns: Ints = np.empty(0, np.intp)
        self._labels: Labels = None
        self._sums: _Sums | None = None

    @in_turn
    def update(self, X: Data, y: Data) -> Self:
        """Add the rows of the matrix `X`, with their responses `y`."""
        aligned(X=X, y=y)
        design, response = as_floats(X, "X", ndim=2), as_floats(y, "y")
        check_length(response, "y", len(design), "X")
        p, block, columns, sums = design.shape[1], self._block, self._columns, self._sums
        if not block.size:
            if not 0 < p <= _WIDEST:
                raise InputError("X", f"X has {p:,} columns; a stream takes 1 to {_WIDEST:,}.")
            chosen = slice(None) if self._coordinates is None else self._coordinates
            columns = as_columns(chosen, X, p, "coordinates")
            if not len(columns):
                raise InputError("coordinates", "coordinates is empty; choose at least one column.")
            block = np.zeros((max(2 * p + 2, _LEAST_BLOCK), p + 2))
        elif p != block.shape[1] - 2:
            raise InputError("X", f"X has {p:,} columns; earlier rows had {block.shape[1] - 2:,}.")
        labels = same_labels(**{"the earlier columns": self._labels, "X": column_labels(X)})
        rows, held = np.column_stack([np.ones(len(design)), design, response]), self._held
        if held + len(rows) > len(block):
            rows, held = np.vstack([block[:held], rows]), 0
            if sums is None:
                size, sums = _first_block(rows, len(block), self._family)
                block = np.zeros((size, p + 2))
        family = sums.family if sums else self._family
        solver.check_family_response(response, family or "gaussian", None)
        while sums and len(rows) > len(block):
            _refuse_sorted(sums, rows[: len(block)])
            sums, _, fitted = _added(sums, rows[: len(block)])
            sums, rows = _thinned(sums, fitted, len(block)), rows[len(block) :]
        block[held : held + len(rows)] = rows
        self._block, self._held, self._sums = block, held + len(rows), sums
        self._columns, self._labels = columns, labels
        return self

    @in_turn
    def intervals(self) -> Intervals:
        """An estimate, standard error, interval and p-value for each coordinate, from all rows."""
        from scipy.special import stdtr, stdtrit

        if not self._held:
            raise InputError("X", "There are no rows yet; call update first.")
        rows, columns, alpha = self._block[: self._held], self._columns, self._alpha
        guarantee = entries.STREAMING.guarantee(alpha)
        if self._sums is None:
            family, n = self._family or _family_of(rows[:, -1]), len(rows)
            found = lasso(
                rows[:, 1:-1], rows[:, -1], coordinates=columns, family=family, alpha=alpha
            )
            fields = {name: found.columns()[name] for name in ("estimate", "se", "pvalue")}
            notes, critical = found.notes, found.critical
            if not found.guarantee.assumes(entries.SPARSE):
                guarantee = guarantee.replacing(entries.SPARSE)
        else:
            sums, inverse, fitted = _added(self._sums, rows)
            family, n = sums.family, sums.n
            estimate, se, df = _errors(sums, inverse, fitted, columns + 1)
            longer = np.ones(len(columns))
            if sums.series:
                longer = np.sqrt(sums.series.inflation(inverse, sums.meat)[columns])
            se = se * longer
            pvalue = 2 * stdtr(df, -np.abs(estimate) / se)
            fields = {"estimate": estimate, "se": se, "pvalue": pvalue}
            critical, notes = (
                -float(stdtrit(df, alpha / 2)),
                _INSEPARABLE * bool(np.isinf(se).any()),
            )
            notes += (SERIES,) * bool(np.any(longer > 1)) + glm.family_notes(family)
            if family == "gaussian":
                guarantee = guarantee.replacing(entries.SPARSE)
        if family != "gaussian":
            guarantee = guarantee.replacing(entries.LINEAR, entries.LINK)
        return Intervals(
            procedure=entries.STREAMING,
            guarantee=guarantee,
            alpha=alpha,
            notes=notes,
            options={"family": family, "n": n},
            labels=None if self._labels is None else self._labels[columns],
            indices=columns.copy(),
            lower=fields["estimate"] - critical * fields["se"],
            upper=fields["estimate"] + critical * fields["se"],
            estimate=fields["estimate"],
            se=fields["se"],
            pvalue=fields["pvalue"],
        )


_INSEPARABLE: tuple[Note, ...] = (
    Note("inseparable", "Columns that are constant, or repeat others, get infinite intervals."),
)


def _family_of(y: Floats) -> Family:
    return "binomial" if np.isin(y, (0, 1)).all() else "gaussian"


def _first_block(rows: Floats, size: int, given: Family | None) -> tuple[int, _Sums | None]:
    """The size of a block with events enough to fit, and empty sums once the rows exceed it.

    A likelihood that was made linear around a poor fit cannot be mended when its rows are gone.
    """
    while size < len(rows):
        y = rows[:size, -1]
        family = given or _family_of(y)
        if family != "gaussian" and glm.n_events(y, family) < _LEAST_EVENTS:
            size *= 2
            if size * rows.shape[1] > _MOST_CELLS:
                raise Declined("few_events", f"{len(y):,} rows have under {_LEAST_EVENTS} events.")
        elif family != "gaussian" and not all(glm.n_events(h, family) for h in np.split(y, 2)):
            raise Declined("sorted", _SORTED.format(family))
        else:
            return size, _empty(rows[:size], family)
    return size, None


def _refuse_sorted(sums: _Sums, rows: Floats) -> None:
    """Decline a block whose y only rises or only falls, unless few events were to be expected."""
    steps = np.diff(rows[:, -1])
    if sums.family == "gaussian" or steps.min() < 0 < steps.max():
        return
    linear = ((rows - sums.origin) / sums.scales)[:, :-1] @ sums.coef
    mean = solver.mean_response(linear, sums.family)
    rarer = np.minimum(mean, 1 - mean if sums.family == "binomial" else 1)
    if rarer.sum() >= _LEAST_EVENTS / 2:
        raise Declined("sorted", _SORTED.format(sums.family))


def _empty(rows: Floats, family: Family) -> _Sums:
    """Sums of no rows, in the units of these."""
    width = rows.shape[1] - 1
    origin = np.where(np.ptp(rows, axis=0) > 0, rows.mean(axis=0), rows[0])
    scales, origin[0] = column_scales(rows - origin), 0
    if family != "gaussian":
        origin[-1], scales[-1] = 0, 1
    coef = np.zeros(width)
    if family == "poisson":
        coef[0] = math.log((rows[:, -1].sum() + 1) / len(rows))
    products, meat = np.zeros((width + 1, width + 1)), np.zeros((width, width))
    return _Sums(family, origin, scales, 0, products, meat, coef, Reservoir.empty(width + 3), None)


def _added(sums: _Sums, rows: Floats) -> tuple[_Sums, Floats, Floats]:
    """The sums with these rows, the inverse of their Gram matrix, and the unpenalised fit."""
    plain, coef = (rows - sums.origin) / sums.scales, sums.coef
    if sums.family != "gaussian":
        coef = _penalised_fit(sums, plain)
    around = plain[:, :-1] @ coef
    rows = _working(plain, around, sums.family)
    products, X = sums.products + rows.T @ rows, rows[:, :-1]
    norms = _norms(products[:-1, :-1])
    units = np.outer(norms, norms)
    inverse = np.linalg.pinv(products[:-1, :-1] / units, 1e-12, hermitian=True) / units
    fitted = inverse @ products[-1, :-1]
    # HC3 residuals, less their common growth, since later rows bring these rows' leverage down.
    room = np.maximum(1 - np.einsum("ij,ij->i", X @ inverse, X), 1e-4)
    residuals = rows[:, -1] - X @ fitted
    scores = X * (residuals * math.sqrt(room.mean()) / room)[:, None]
    meat, n = sums.meat + scores.T @ scores, sums.n + len(X)
    sample = sums.sample.extended(np.c_[plain, around, residuals], stream(0, sums.n))
    series = sums.series and sums.series.extended(scores)
    if not sums.n and alike_rows(plain[:, 1:-1], plain[:, -1]):
        series = Series.first(scores, residuals, X, inverse)
    return _Sums(*sums[:3], n, products, meat, coef, sample, series), inverse, fitted


def _thinned(sums: _Sums, fitted: Floats, size: int) -> _Sums:
    """The sums with `size` sampled rows, favouring those that could change an interval most."""
    X, then, now, missed = _revisited(sums, fitted)
    means = sums.products[0, :-1] / sums.products[0, 0]
    spreads = sums.products.diagonal()[:-1] - means * sums.products[0, :-1]
    leverage = (X - X[:, :1] * means) ** 2 @ (1 / np.maximum(spreads, 1e-9 * sums.n)) + 1 / sums.n
    usual = max(sums.products[-1, -1] - fitted @ sums.products[-1, :-1], 1e-9 * sums.n) / sums.n
    weights = leverage * (then**2 + now**2 + usual + _ON_MISSED * np.abs(missed))
    return sums._replace(sample=sums.sample.thinned(weights, size))


def _revisited(sums: _Sums, fitted: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The sampled rows as they entered the sums, and their residuals then and at `fitted`.

    The last is what a likelihood's own residual at `fitted` adds to that of its linear form.
    """
    held = sums.sample.rows
    rows = _working(held[:, :-2], held[:, -2], sums.family)
    now = rows[:, -1] - rows[:, :-1] @ fitted
    exact = (held[:, -3] - solver.mean_response(held[:, :-3] @ fitted, sums.family)) / rows[:, 0]
    return rows[:, :-1], held[:, -1], now, exact - now


def _norms(gram: Floats) -> Floats:
    return np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))


def _working(rows: Floats, linear: Floats, family: Family) -> Floats:
    """The rows of the least-squares problem that matches the likelihood around `linear`."""
    if family == "gaussian":
        return rows
    design, pearson = solver.linearised(rows[:, :-1], rows[:, -1], linear, family, intercept=False)
    return np.column_stack([design, design[:, 0] * linear + pearson])


def _penalised_fit(sums: _Sums, rows: Floats) -> Floats:
    """The lasso on the past's quadratic and these rows' likelihood, relaxed as in `glm`."""
    coef, n = sums.coef, sums.n + len(rows)
    kept = coef != 0
    for _ in range(_MOST_STEPS):
        working = _working(rows, rows[:, :-1] @ coef, sums.family)
        products = sums.products + working.T @ working
        means = products[0, 1:] / products[0, 0]
        centred = (products[1:, 1:] - np.outer(products[0, 1:], means)) / n
        norms = _norms(centred[:-1, :-1])
        penalties = glm.SHARES[sums.family] * universal_penalty(n, len(norms))
        slopes = solver.solve(
            centred[:-1, :-1] / np.outer(norms, norms),
            centred[-1, :-1] / norms,
            penalties * np.where(kept[1:], glm.RELAXED, 1),
            start=coef[1:] * norms,
        )
        aim = np.r_[means[-1] - means[:-1] @ (slopes / norms), slopes / norms]
        moved = np.abs(rows[:, :-1] @ (aim - coef)).max()
        coef = aim if moved <= _LONGEST_STEP else coef + (aim - coef) * _LONGEST_STEP / moved
        if moved < 0.05:
            if kept[coef != 0].all():
                break
            kept = kept | (coef != 0)
    return coef


def _errors(sums: _Sums, inverse: Floats, fitted: Floats, at: Ints) -> tuple[Floats, Floats, int]:
    """Estimates, the larger of their usual and sandwich errors, and the degrees of freedom."""
    spanned = np.einsum("ij,ij->i", inverse, sums.products[:-1, :-1])
    df, dispersion = sums.n - round(spanned.sum()), 1.0
    if sums.family == "gaussian":
        dispersion = (sums.products[-1, -1] - fitted @ sums.products[-1, :-1]) / df
        if dispersion * df <= 1e-13 * sums.products[-1, -1]:
            raise InputError("y", "X fits y exactly, so there is no noise to estimate.")
    sandwich = np.einsum("ij,ij->i", inverse[at] @ sums.meat, inverse[at])
    # The meat holds each block's residuals from the fit so far. If the rows' order follows y,
    # those are smaller than the final ones, by as much as the sample shows.
    (X, then, now, missed), chances = _revisited(sums, fitted), sums.sample.chances
    influence = X @ inverse[at].T
    sandwich += np.maximum((now**2 - then**2) / chances @ influence**2, 0)
    variance = np.maximum(dispersion * inverse[at, at], sandwich)
    # Likewise a likelihood was made linear around the fit so far. One Newton step mends that.
    step = missed / chances @ influence
    if np.any(step**2 > _LONGEST_MENDING**2 * variance):
        raise Declined("sorted", _DRIFTED.format(sums.family))
    variance += (1 - chances) * (missed / chances) ** 2 @ influence**2
    units = sums.scales[-1] / sums.scales[at]
    se = np.where(spanned[at] > 1 - 1e-3 / len(spanned), np.sqrt(variance), np.inf)
    return (fitted[at] + step) * units, se * units, df
