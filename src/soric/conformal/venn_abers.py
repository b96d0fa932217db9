"""Inductive Venn-Abers predictors: probabilities that are calibrated at every sample size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from soric.conformal import entries
from soric.conformal.class_scores import (
    SET_OPTIONS,
    as_probabilities,
    class_positions,
    label_array,
    like_calibration,
)
from soric.conformal.ranks import positions
from soric.conformal.results import PredictionSets
from soric.conformal.serial import order_of
from soric.conformal.serial_checks import within_classes
from soric.core import edges
from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice
from soric.core.dates import dates_of
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned, column_labels, row_labels
from soric.core.statements import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _fits_with_a_positive(counts: Ints, positives: Ints) -> Floats:
    """The isotonic fit at one more positive point, put before each distinct score or after all.

    A fit is a slope of the convex minorant of the cumulative sums. Moving the new point past one
    score moves one corner of those sums, so one stack of the minorant's corners serves all.
    """
    corners = list(zip(np.cumsum(counts).tolist(), np.cumsum(positives).tolist(), strict=True))
    hull: list[tuple[int, int]] = []  # Its leftmost corner is last.

    def push(x: int, y: int) -> None:
        while len(hull) > 1:
            (x1, y1), (x2, y2) = hull[-1], hull[-2]
            if (y1 - y) * (x2 - x) < (y2 - y) * (x1 - x):
                break
            hull.pop()
        hull.append((x, y))

    for corner in [*reversed(corners), (0, 0), (-1, -1)]:
        push(*corner)
    fits = []
    for x, y in corners:
        (x1, y1), (x2, y2) = hull[-1], hull[-2]
        fits.append((y2 - y1) / (x2 - x1))
        if (y - 1 - y1) * (x2 - x1) < (y2 - y1) * (x - 1 - x1):
            hull.pop()
            push(x - 1, y - 1)
    return np.array([*fits, 1.0])


class _OneClass:
    """The two isotonic fits, for one class against the rest, as step functions of the score."""

    def __init__(self, scores: Floats, positive: Bools) -> None:
        self.scores, codes, counts = np.unique(scores, return_inverse=True, return_counts=True)
        hits = np.bincount(codes[positive], minlength=len(counts))
        self.upper = _fits_with_a_positive(counts, hits)
        self.lower = 1 - _fits_with_a_positive(counts[::-1], (counts - hits)[::-1])[::-1]

    def bounds(self, scores: Floats) -> tuple[Floats, Floats]:
        below = positions(self.scores, scores)
        tied = np.append(self.scores, np.inf)[below] == scores
        return self.lower[below + tied], self.upper[below]


@documented(entries.VENN_ABERS, SET_OPTIONS)
class VennAbers:
    """Venn-Abers calibration of a classifier's scores, from held-out rows.

    Isotonic regression is fitted with the new point in a class and with it outside. The fit that
    matches the truth is exactly calibrated, so the pair bounds a calibrated probability.

    Args:
        probabilities: Rows by classes, for rows that the model was not fitted on. For two classes,
            also one score of any kind per row, which rises with the chance of the later class.
        y: The true classes of those rows.
        robust: Where the rows behave as a time series, widen the bounds' odds to allow for
            drift, or decline too strong a one. False ignores the rows' order.

    Attributes:
        classes: The class of each column of the answers.

    Examples:
        >>> from soric import conformal
        >>> calibrator = conformal.VennAbers([0.1] * 9 + [0.6] * 9, [0] * 9 + [1] * 9)
        >>> lower, upper = calibrator.bounds([0.6])
        >>> lower[:, 1].tolist(), upper[:, 1].tolist()
        ([0.9], [1.0])
    """

    def __init__(
        self, probabilities: Data, y: Data, *, classes: Data = None, robust: bool = True
    ) -> None:
        aligned(probabilities=probabilities, y=y)
        self._names = column_labels(probabilities)
        if np.shape(probabilities)[1:] in ((), (1,)):
            scores = as_floats(probabilities, "probabilities")
            classes = as_groups(y, "y")[1] if classes is None else classes
            if len(classes) != 2:
                raise InputError("y", "With one score per row, y must hold two classes.")
            _, truth, known = class_positions(np.zeros((len(scores), 2)), y, classes)
            values = np.column_stack([-scores, scores])
        else:
            values, truth, known = class_positions(probabilities, y, classes)
        if not len(truth) or len(known) > values.shape[1]:
            raise InputError(
                "y", "y is empty, or holds a class that probabilities has no column for."
            )
        self.classes, self._n = label_array(known), len(truth)
        # With two classes, the fits of one give those of the other.
        columns = range(len(known)) if len(known) > 2 else [1]
        self._fits = {j: _OneClass(values[:, j], truth == j) for j in columns}
        along = within_classes(-values[np.arange(len(truth)), truth], truth)
        dates, chances = dates_of(y, probabilities), within_classes(values[:, 0], truth)
        self._order = order_of(along, robust, dates=dates, chances=chances)

    def bounds(self, probabilities: Data) -> tuple[Floats, Floats]:
        """The lower and upper probability at new `probabilities`, as rows by classes."""
        (lower, upper), odds = self._fitted(probabilities), self._order.weight
        if odds == 1:
            return lower, upper
        return lower / (lower + odds * (1 - lower)), odds * upper / (odds * upper + 1 - upper)

    def _fitted(self, probabilities: Data) -> tuple[Floats, Floats]:
        width = len(self.classes)
        if width == 2 and np.shape(probabilities)[1:] in ((), (1,)):
            columns = {1: as_floats(probabilities, "probabilities")}
        else:
            given = as_probabilities(probabilities)
            values = like_calibration(given, probabilities, self._names, width, "probabilities")
            columns = {j: values[:, j] for j in self._fits}
        lower, upper = np.empty((2, width, len(columns[1])))
        for j, fit in self._fits.items():
            lower[j], upper[j] = fit.bounds(columns[j])
        if width == 2:
            lower[0], upper[0] = 1 - upper[1], 1 - lower[1]
        return lower.T, upper.T

    def predict_proba(self, probabilities: Data) -> Floats:
        """One probability per class for new `probabilities`, by minimax log loss."""
        lower, upper = self._fitted(probabilities)
        merged = upper / (1 - lower + upper)
        return np.asarray(merged / merged.sum(axis=1, keepdims=True))

    def predict_set(self, probabilities: Data, *, alpha: float = 0.1) -> PredictionSets:
        """For new `probabilities`, the classes whose upper probability exceeds `alpha`.

        With K > 2 classes the cut is `alpha` / K. Calibration then bounds the misses by `alpha`.
        """
        alpha, width = check_alpha(alpha), len(self.classes)
        level = alpha / self._order.weight_at(alpha)
        cut = level / width if width > 2 or alpha >= 0.5 else level
        found = PredictionSets(
            procedure=entries.VENN_ABERS,
            guarantee=entries.VENN_ABERS.guarantee(alpha),
            alpha=alpha,
            labels=row_labels(probabilities),
            members=self._fitted(probabilities)[1] > cut * (1 + TOLERANCE),
            classes=self.classes.copy(),
            n_calibration=self._n,
        )
        return self._order.marked(found)

    def plot(self, label: Any = None, **options: Any) -> "Figure":
        """Draw the bounds against the score, for the class `label`; by default the last.

        The `options` are those of `soric.plots.conformal.calibration`.
        """
        known = self.classes.tolist()
        j = len(known) - 1 if label is None else known.index(check_choice(label, "label", known))
        fit = self._fits.get(j) or self._fits[1]
        scores, (lower, upper) = fit.scores, fit.bounds(fit.scores)
        if j not in self._fits:
            lower, upper = 1 - upper, 1 - lower
        names = known[j if j in self._fits else 1], known[j]
        draw = edges.find("plots", "conformal.calibration")
        return draw(scores, lower, upper, names, **options)  # type: ignore[no-any-return]
