"""Noticing that calibration rows are the rows that the model was fitted on.

Discrete and designed data repeat rows innocently, so a match is refused only where neither
chance nor a repeated design with fresh responses explains it.
"""

import math
import zlib
from itertools import islice, pairwise
from typing import Any, NoReturn

import numpy as np

from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.estimators import last_step
from soric.core.statements import Declined, InputError, Note

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Refuse a match that fresh rows would give less often than this.
_BY_CHANCE = 1e-6
# With this many distinct rows, two samples do not have the same counts of each by chance.
_MANY_ROWS = 12
# Where scikit-learn's kernel ridge and Gaussian process models keep their training rows.
_STORED_ROWS = ("X_fit_", "X_train_")
_MEAN_CRITERIA = ("squared_error", "friedman_mse", "poisson")
_STAGES = 5
_MANY_COPIES = 0.1  # A smaller share of copied rows raises a miss rate of 0.1 to 0.11 at most.


def _column_keys(column: Array) -> Array:
    try:
        return (column.astype(np.float64) + 0.0).view(np.uint64)
    except (TypeError, ValueError):
        texts = (str(cell).encode(errors="replace") for cell in column)
        keys = (zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts)
        return np.fromiter(keys, np.uint64, len(column))


def fingerprints(*tables: Data) -> Array:
    """A 64-bit hash of each row, the same in every process and for every kind of container."""
    keys: Any = np.uint64(0)
    for table in tables:
        if hasattr(table, "tocsr"):
            table = table.tocsr().sorted_indices() @ np.cos(np.arange(table.shape[1]))
        cells = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
        for column in cells.reshape(len(cells), int(np.prod(cells.shape[1:]))).T:
            keys = (keys ^ _column_keys(column)) * _MIXER
            keys ^= keys >> np.uint64(32)
    return np.asarray(keys)


def _refuse(evidence: str) -> NoReturn:
    raise InputError(
        "training_rows",
        f"{evidence} A model errs less on rows that it has seen, so coverage would fall short. "
        "Calibrate on held-out rows, or use CVPlus or JackknifePlus, which need no split.",
    )


def _suspect(evidence: str) -> list[Note]:
    risk = "If the model was fitted on the calibration rows, coverage may fall short."
    return [Note("training_rows", f"{evidence} {risk}")]


def _repeated_share(keys: Array) -> float:
    """The share of rows that equal another one."""
    return 1 - np.count_nonzero(np.unique(keys, return_counts=True)[1] == 1) / len(keys)


def _log_chance_of_counts(counts: Array) -> float:
    """The log chance that a fresh sample has these very counts, were they its expected ones."""
    from scipy.special import gammaln, xlogy

    total = counts.sum()
    return float(gammaln(total + 1) + np.sum(xlogy(counts, counts / total) - gammaln(counts + 1)))


def _chance_of_at_least(count: int, m: int, alike: float, n: int) -> float:
    """The chance of `count` or more such rows among `m` fresh ones, when `alike` of `n` were.

    Repeats come in pairs, so the beta-binomial law counts half of the `n` as evidence.
    """
    from scipy.special import betaln

    a, b, k = alike / 2 + 1, (n - alike) / 2 + 1, np.arange(count, m + 1)
    log_mass = betaln(k + a, m - k + b) - betaln(a, b) - betaln(k + 1, m - k + 1) - np.log(m + 1)
    return float(np.exp(log_mass).sum())


def copied_rows(X: Data, y: Array) -> Array | None:
    """The fingerprints of `X`, if many rows are copies and equal features mean equal responses."""
    if _repeated_share(responses := fingerprints(y)) < _MANY_COPIES:
        return None
    features = fingerprints(X)
    whole = features ^ responses * _MIXER
    replicates = len(np.unique(features)) < (1 - _MANY_COPIES) * len(np.unique(whole))
    return None if replicates or _repeated_share(whole) < _MANY_COPIES else features


def check_copies(fitted: Array | None, X: Data) -> None:
    """Decline new rows that repeat the `copied_rows` far less often than those repeat each other.

    Discrete data repeat in both alike. Oversampling, or a join, repeats in the training rows alone.
    """
    if fitted is None or not len(new := fingerprints(X)):
        return
    n, m, copies = len(fitted), len(new), _repeated_share(fitted)
    unseen = len(np.setdiff1d(new, fitted))
    if (
        unseen / m > 1 - copies + _MANY_COPIES
        and _chance_of_at_least(unseen, m, n * (1 - copies), n) < _BY_CHANCE
    ):
        raise Declined(
            "copied_rows",
            f"{copies:.0%} of the training rows have an exact copy among them, but {unseen:,} of "
            f"the {m:,} new rows have none. A row's copy stays in the fit when it is held out, so "
            "coverage would fall short. Drop the copies, or oversample inside the estimator; or "
            "keep them in one fold with the groups of CVPlus or CVPlusClassifier.",
        )


def check_overlap(fitted: Array, calibration: Array) -> list[Note]:
    """Refuse more shared rows than chance explains, given the fingerprints of both samples."""
    n, m = len(fitted), len(calibration)
    shared = int(np.isin(calibration, fitted).sum())
    if not shared:
        return []
    # Fresh rows match as often as a row matches the others of its sample (Good and Turing); both
    # samples are asked, as the training rows may have been rid of duplicates.
    repeated = n * max(_repeated_share(fitted), _repeated_share(calibration))
    counts = np.unique(fitted, return_counts=True)[1]
    same_rows = np.array_equal(np.sort(fitted), np.sort(calibration))
    # Rows that come in runs were sorted, and then their order is no evidence.
    n_runs = 1 + np.count_nonzero(fitted[1:] != fitted[:-1])
    same_order = np.array_equal(fitted, calibration) and (n_runs >= 2 * _MANY_ROWS or not repeated)
    if (
        (same_rows and len(counts) >= _MANY_ROWS and counts.min() < counts.max())
        or (same_order and len(counts) > 1)
        or (shared == m >= 5 and not repeated)
        or _chance_of_at_least(shared, m, repeated, n) < _BY_CHANCE
    ):
        _refuse(f"{shared:,} of the {m:,} calibration rows are rows that the model was fitted on.")
    if repeated and not same_rows:
        return []
    return _suspect(f"{shared:,} of the {m:,} calibration rows also occur in training.")


def _final_features(model: Any, X: Data) -> Data:
    return model[:-1].transform(X) if len(getattr(model, "steps", ())) > 1 else X


def _same_leaf_values(last: Any, first: Any, leaves: Ints, y: Array) -> bool | None:
    """Whether `y` gives the values in the tree's leaves; None if they are not means of it."""
    values, offset = first.tree_.value[:, 0], 0.0
    if hasattr(last, "init_"):
        if last.loss != "squared_error" or not hasattr(last.init_, "constant_"):
            return None
        offset = last.init_.constant_.item()
    if hasattr(last, "classes_"):
        columns = [y == label for label in last.classes_]
    elif first.criterion in _MEAN_CRITERIA:
        columns = [y.astype(np.float64) - offset]
    else:
        return None
    counts = np.bincount(leaves, minlength=len(values))
    sums = np.column_stack([np.bincount(leaves, each, len(values)) for each in columns])
    means, values = sums[counts > 0] / counts[counts > 0, None], values[counts > 0]
    return bool(np.allclose(means, values, rtol=0, atol=1e-9 * np.abs(values).max()))


def _check_leaves(model: Any, X: Data, y: Array) -> list[Note]:
    """Refuse rows that fill the first tree's leaves exactly as its training rows did."""
    last = last_step(model)
    if not hasattr(last, "apply") or not type(last).__module__.startswith("sklearn."):
        return []
    first = last if hasattr(last, "tree_") else last.estimators_[0]
    first = first.flat[0] if isinstance(first, np.ndarray) else first
    tree = first.tree_
    if tree.n_leaves < 2 or tree.weighted_n_node_samples[0] != len(y):
        return []
    rows = _final_features(model, X)
    leaves = last.apply(rows).reshape(len(y), -1)[:, 0].astype(np.intp)
    if getattr(last, "bootstrap", False):
        drawn = last.estimators_samples_[0]
        leaves, y = leaves[drawn[drawn < len(y)]], y[drawn[drawn < len(y)]]
    trained = np.where(tree.children_left < 0, tree.weighted_n_node_samples, 0)
    if not np.array_equal(np.bincount(leaves, minlength=len(trained)), trained):
        return []
    same_values = _same_leaf_values(last, first, leaves, y)
    if same_values is False:
        return []
    # A design that repeats every row fills them alike too, and may give the same classes.
    repeated = _repeated_share(fingerprints(rows, y) if same_values else fingerprints(rows))
    continuous = same_values and y.dtype.kind == "f" and len(np.unique(y)) >= _MANY_ROWS
    unlikely = _log_chance_of_counts(trained) < math.log(_BY_CHANCE)
    evidence = "The calibration rows fill the model's leaves exactly as its training rows did."
    if (continuous and not repeated) or (unlikely and repeated < 1):
        _refuse(f"{evidence} So it was fitted on them.")
    return _suspect(evidence)


def _check_recorded_loss(last: Any, rows: Data, y: Array) -> None:
    """Refuse rows whose mean loss is, to ten digits, the one that early stopping recorded."""
    if not len(last.validation_score_) or last.loss not in ("squared_error", "log_loss"):
        return
    if last.loss == "squared_error":
        losses = (y.astype(np.float64) - last.predict(rows)) ** 2 / 2
    else:
        own = (last.predict_proba(rows) * (y[:, None] == last.classes_)).sum(axis=1)
        losses = -np.log(np.maximum(own, 1e-300))
    aside = last.validation_fraction or 0
    share = (math.ceil(aside * len(y)) if aside < 1 else aside) / len(y)
    recorded = -(1 - share) * last.train_score_[-1] - share * last.validation_score_[-1]
    varied = len(np.unique(losses)) >= _MANY_ROWS
    if varied and math.isclose(losses.mean(), recorded, rel_tol=1e-10):
        _refuse("The calibration rows give the very loss of those the model was fitted on.")


def _check_stages(last: Any, rows: Data, y: Array) -> list[Note]:
    """Refuse rows on which a boosted tree's leaves are too nearly the Newton steps for chance.

    What a leaf leaves unexplained sums to 0 over its training rows, and to little if early stopping
    set some aside. Over fresh rows the sums are noise at least, with a chi-square law.
    """
    from scipy.special import chdtr, expit, softmax

    if last.loss not in ("squared_error", "poisson", "log_loss"):
        return []
    classify = last.loss == "log_loss"
    stages = list(
        islice(
            last.staged_decision_function(rows) if classify else last.staged_predict(rows),
            _STAGES + 1,
        )
    )
    for before, after in pairwise(stages):
        if not classify:
            target, mean = y.astype(np.float64), before
            curvature, step = (
                (mean, np.log(after / mean)) if last.loss == "poisson" else (1, after - mean)
            )
        else:
            before, after = before.reshape(len(y), -1), after.reshape(len(y), -1)
            mean = (softmax(before, axis=1) if before.shape[1] > 1 else expit(before))[:, -1]
            target, curvature, step = (
                y == last.classes_[-1],
                mean * (1 - mean),
                (after - before)[:, -1],
            )
        ordered = np.unique(step)
        leaves = np.searchsorted(ordered[1:][np.diff(ordered) > 1e-7 * np.ptp(step)], step, "right")
        left = target - mean - curvature * step / last.learning_rate
        sums, squares = np.bincount(leaves, left), np.bincount(leaves, left**2)
        mixed = squares > 1e-8 * np.bincount(leaves, (target - mean) ** 2)
        chi_square = np.sum(sums[mixed] ** 2 / squares[mixed])
        if mixed.sum() >= 4 and chdtr(mixed.sum(), chi_square) < _BY_CHANCE / _STAGES:
            evidence = "The calibration rows give the very values in the model's leaves."
            if _repeated_share(fingerprints(rows, y)) > 0.5:
                return _suspect(evidence)
            _refuse(f"{evidence} So it was fitted on them.")
    return []


def _same_responses(last: Any, rows: Data, y: Array, found: Ints, same: Bools) -> bool:
    """Whether the model's predictions allow that the rows which it holds had these responses."""
    if is_classifier := hasattr(last, "classes_"):
        ours, theirs = y[:, None] == last.classes_, last.predict_proba(rows)
    else:
        ours, theirs = y[:, None].astype(np.float64), last.predict(rows).reshape(len(y), -1)
    held = np.full((last.n_samples_fit_, ours.shape[1]), np.nan)
    held[found[same, 0]] = ours[same]
    expected = held[found if last.weights == "uniform" else found[:, :1]].mean(axis=1)
    known = same & ~np.isnan(expected[:, 0])
    slack = 1e-4 * (1 if is_classifier else np.ptp(ours))
    return bool(np.allclose(expected[known], theirs[known], rtol=1e-9, atol=slack))


def _check_neighbours(last: Any, rows: Data, y: Data) -> list[Note]:
    """`check_overlap`, with a row known by the training row that lies at distance 0 from it."""
    if last.n_samples_fit_ < 2:
        return []
    distances, found = last.kneighbors(rows, min(last.n_samples_fit_, max(last.n_neighbors, 2)))
    # Distances from inner products are only as exact as the root of the rounding error.
    near, found = 1e-5 * np.median(distances[:, -1]), found[:, : last.n_neighbors]
    if not (distances[:, 0] <= near).any():
        return []
    gaps, twins = (each[:, 0] for each in last.kneighbors(n_neighbors=1))
    fitted, same = np.arange(len(gaps)), distances[:, 0] <= near
    fitted = np.where(gaps <= near, np.minimum(fitted, twins), fitted).astype(np.uint64)
    if (gaps <= near).all() or (
        y is not None and not _same_responses(last, rows, np.ravel(y), found, same)
    ):
        return []
    return check_overlap(fitted, np.where(same, fitted[found[:, 0]], fingerprints(rows)))


def check_fitted_elsewhere(model: Any, X: Data, y: Data = None) -> list[Note]:
    """The same check for a model that the user fitted, if it keeps a trace of its training rows."""
    last = last_step(model)
    traces = [getattr(last, name, None) for name in _STORED_ROWS]
    if type(last).__name__ == "KernelDensity":
        traces.append(np.asarray(last.tree_.data))
    stored = next((trace for trace in traces if trace is not None), None)
    if type(last).__module__.startswith("sklearn.neighbors") and hasattr(last, "kneighbors"):
        return _check_neighbours(last, _final_features(model, X), y)
    if type(last).__name__.startswith("HistGradientBoosting") and y is not None:
        rows = _final_features(model, X)
        _check_recorded_loss(last, rows, np.ravel(y))
        return _check_stages(last, rows, np.ravel(y))
    if stored is None:
        return [] if y is None else _check_leaves(model, X, np.ravel(y))
    rows = _final_features(model, X)
    if y is not None and not getattr(last, "normalize_y", True):
        return check_overlap(fingerprints(stored, last.y_train_), fingerprints(rows, y))
    fitted = fingerprints(stored)
    # Without the responses, a design that repeats every row says nothing.
    return [] if _repeated_share(fitted) == 1 else check_overlap(fitted, fingerprints(rows))


def _resolution(values: Floats) -> float:
    """The step between values that tie or are rounded; 0 for continuous ones."""
    distinct = np.unique(values)
    if 1 < len(distinct) < values.size:
        return float(np.diff(distinct).min())
    return next((10.0**-d for d in range(7) if np.array_equal(distinct.round(d), distinct)), 0.0)


def check_residuals(model: Any, X: Data, y: Floats, predictions: Floats) -> list[Note]:
    """Refuse residuals that solve the model's own normal equations, as only training ones do."""
    from sklearn.linear_model import LinearRegression, Ridge

    residuals = y - predictions
    if not residuals.any():
        return _suspect("Every calibration residual is 0.")
    last = last_step(model)
    if type(last) not in (LinearRegression, Ridge):
        return []
    rounding = 1e-5 if last.coef_.dtype == np.float32 else 1e-9
    y_unit = np.abs(residuals).max()
    residuals = residuals / y_unit
    # A residual also carries the rounding of its prediction, which a large offset makes large.
    size = np.abs(predictions) + np.abs(last.intercept_).max()
    errors = rounding * np.abs(residuals) + 4 * np.spacing(size) / y_unit
    slack = errors.sum()
    if last.fit_intercept and abs(residuals.sum()) > slack:
        return []
    rows: Any = _final_features(model, X)
    is_sparse = hasattr(rows, "tocsr")
    rows = rows.tocsr() if is_sparse else np.asarray(rows, dtype=np.float64)
    gradient = rows.T @ residuals - getattr(last, "alpha", 0) * np.ravel(last.coef_) / y_unit
    slacks = abs(rows).T @ errors
    if not slacks.any() or (np.abs(gradient) > slacks).any():
        return []
    # With discrete data each equation is a sum on a lattice, which fresh rows can hit by chance.
    y_step, x_step = _resolution(y), _resolution(np.append(rows.data, 0) if is_sparse else rows)
    x_unit = abs(rows).max()
    rows, y_step = rows / x_unit, y_step / y_unit
    windows = (y_step * x_step + 2 * slacks) / x_unit
    variances = (rows.power(2) if is_sparse else rows**2).T @ residuals**2
    if last.fit_intercept:
        windows = np.append(windows, y_step + 2 * slack)
        variances = np.append(variances, residuals @ residuals)
    used = variances > 0
    chance = np.prod(np.minimum(windows[used] / np.sqrt(2 * np.pi * variances[used]), 1))
    evidence = "The calibration residuals solve the model's normal equations."
    if chance < _BY_CHANCE:
        _refuse(f"{evidence} So it was fitted on these rows.")
    return _suspect(evidence)
