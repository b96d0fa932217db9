"""Outlier detection with a false discovery rate."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from soric.conformal import entries, reuse
from soric.conformal.ranks import pvalues
from soric.conformal.residuals import as_column
from soric.conformal.serial import order_of
from soric.core import steps, stepwise
from soric.core.arrays import Data
from soric.core.checks import TOLERANCE, check_alpha
from soric.core.dates import dates_of
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.estimators import seeded_clone
from soric.core.family import check_family
from soric.core.inputs import as_floats
from soric.core.labels import row_labels
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError, Note


def _detect(detector: Any, normal: Data, test: Data, rng: Seed) -> tuple[Any, Any, list[Note], Any]:
    """Calibration and test scores, notes, and the seed of a split if one was needed."""
    if not hasattr(detector, "score_samples"):
        if callable(detector):
            return detector(normal), detector(test), [], None
        raise InputError(
            "detector",
            f"{type(detector).__name__} has no score_samples (LocalOutlierFactor needs "
            "novelty=True). Or give a function from X to scores, larger for stranger rows.",
        )
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    from soric.conformal.refitting import indexable, n_rows, take

    seed = None
    try:
        if isinstance(detector, BaseEstimator):
            check_is_fitted(detector)
        notes = reuse.check_fitted_elsewhere(detector, normal)
    except NotFittedError:
        seed, normal = resolve_seed(rng), indexable(normal)
        held_out, training = np.array_split(stream(seed).permutation(n_rows(normal)), 2)
        detector, normal = (
            seeded_clone(detector, stream(seed, 1)).fit(take(normal, training)),
            take(normal, np.sort(held_out)),
        )
        split = f"{len(training):,} normal rows fitted the detector; {len(held_out):,} calibrate."
        notes = [Note("split", split)]
    # scikit-learn's detectors score normal rows high.
    scores = (-as_column(detector.score_samples(X), "scores") for X in (normal, test))
    return next(scores), next(scores), notes, seed


@documented(entries.OUTLIERS)
def outliers(
    calibration: Data,
    test: Data,
    *,
    detector: Any = None,
    alpha: float = 0.1,
    robust: bool = True,
    rng: Seed = 0,
) -> Discoveries:
    """Conformal outlier detection, which controls the false discovery rate.

    It flags test points by the Benjamini-Hochberg procedure on their conformal p-values.

    Args:
        calibration: Scores of normal points, larger for stranger ones. With a `detector`, the
            normal rows themselves.
        test: Scores of the points to test; with a `detector`, their rows.
        detector: A scikit-learn detector with `score_samples`, or a function from rows to
            scores. A fitted one must not have seen `calibration`. An unfitted one is fitted on
            a random half of it.
        alpha: The false discovery rate.
        robust: As in `select`, on the calibration scores.
        rng: The seed of that split.

    Returns:
        The discoveries: True for an outlier.

    Examples:
        >>> from soric import conformal
        >>> conformal.outliers(range(99), [50, 500]).rejected.tolist()
        [False, True]
    """
    alpha, labels = check_alpha(alpha), row_labels(test)
    dates = dates_of(calibration)
    notes: list[Note] = []
    seed = None
    if detector is not None:
        calibration, test, notes, seed = _detect(detector, calibration, test, rng)
    elif np.ndim(calibration) > 1:
        raise InputError(
            "calibration", "calibration has several columns; give one score per row, or detector=."
        )
    p = pvalues(calibration, as_floats(test, "test", allow_infinite=True))
    order = order_of(
        as_floats(calibration, "calibration", allow_infinite=True), robust, dates=dates
    )
    p = order.pvalues(p)
    n, family = len(calibration), check_family(p, missing="raise", whole=True, exact=True)
    family.labels = labels
    found: Discoveries = stepwise.discover(entries.OUTLIERS, family, steps.BH, alpha, seed=seed)
    lone = order.weight * len(p) / alpha * (1 - TOLERANCE)
    least = math.ceil(lone / (n + 1))
    if least > 1 and not found.n_rejected:
        notes.append(
            Note(
                "few_calibration_points",
                f"With {n:,} calibration points no p-value is below {order.weight:,}/{n + 1:,}, so "
                f"outliers can only be found {least:,} or more at a time. Finding a lone one "
                f"needs {math.ceil(lone) - 1:,} calibration points.",
            )
        )
    return order.marked(replace(found, notes=(*found.notes, *notes), options={"n_calibration": n}))
