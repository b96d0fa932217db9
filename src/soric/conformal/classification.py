"""Split conformal sets from class probabilities alone, for a model from any framework."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from soric import storage
from soric.atomic import StrPath
from soric.conformal import assumptions, entries
from soric.conformal.class_scores import (
    SCORES,
    SET_OPTIONS,
    ClassScore,
    as_probabilities,
    class_positions,
    class_scores,
    in_column_order,
    label_array,
)
from soric.conformal.label_shift import shift_weights
from soric.conformal.ranks import fewest_points
from soric.conformal.results import PredictionSets
from soric.conformal.serial_checks import within_classes
from soric.conformal.weighting import Batch, Design, Strata, batch_seed, listed, storable
from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.catalog import Procedure
from soric.core.checks import (
    check_alpha,
    check_choice,
    check_count,
    check_length,
    check_number,
    refuse,
)
from soric.core.dates import as_dates
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.labels import aligned, column_labels, row_labels
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError, Note

FORMAT = "soric.conformal.sets"
_SETTINGS = ("score", "by_class", "keep_unseen", "randomize", "rank_penalty", "free_ranks")
# A result keeps up to this many scores, to say what other levels would give.
_MOST_KEPT_SCORES = 10**7


@documented(shared=SET_OPTIONS)
class SetCalibration:
    """Held-out scores of a classifier. Calibrate once, then ask for any `alpha`.

    Args:
        rng: A seed or Generator, which makes the calibration and its sets repeatable.

    Attributes:
        scores: The calibration scores.
        classes: The class of each column of the sets.

    Examples:
        >>> from soric import conformal
        >>> held, y = [[0.9, 0.1], [0.2, 0.8]] * 10, [0, 1] * 10
        >>> conformal.SetCalibration(held, y).predict_set([[0.1, 0.9]]).to_lists()
        [[1]]
    """

    def __init__(
        self,
        probabilities: Data,
        y: Data,
        *,
        classes: Data = None,
        score: ClassScore = "lac",
        by_class: bool = False,
        keep_unseen: bool = True,
        randomize: bool | None = None,
        rank_penalty: float = 0.01,
        free_ranks: int = 1,
        groups: Data = None,
        weights: Data = None,
        estimated: bool = False,
        drift: Data = None,
        robust: bool = True,
        dates: Data = None,
        rng: Seed = None,
    ) -> None:
        self._configure(score, by_class, keep_unseen, randomize, rank_penalty, free_ranks)
        values, truth, known = class_positions(probabilities, y, classes)
        like = probabilities if row_labels(y) is None else y
        design = Design(like, len(truth), groups, weights, drift, estimated)
        names = column_labels(probabilities)
        self.columns: list[Any] | None = None if names is None else names.tolist()
        self.n_columns, self.classes = values.shape[1], label_array(known)
        self.seed = resolve_seed(rng) if self.randomize else None
        scores = self._score(values, self.seed, task=0)[np.arange(len(truth)), truth]
        aligned(y=like, dates=dates)
        dates = as_dates(dates, len(truth), "y", y, probabilities)
        along, chances = (within_classes(each, truth) for each in (scores, values[:, 0]))
        design.check_order(along, robust, dates, chances=chances)
        self._keep(scores, truth, design)

    def _configure(
        self,
        score: Any,
        by_class: bool,
        keep_unseen: bool,
        randomize: bool | None,
        penalty: float,
        free_ranks: int,
    ) -> None:
        spelled: Any = score.lower() if isinstance(score, str) else score
        self.score: ClassScore = (
            score if callable(score) else check_choice(spelled, "score", SCORES)
        )
        self.by_class = bool(check_choice(by_class, "by_class", (False, True)))
        # A class that is calibrated by itself has nothing to be compared with if it is unseen.
        keep_unseen = bool(check_choice(keep_unseen, "keep_unseen", (False, True)))
        self.keep_unseen = keep_unseen or self.by_class
        check_choice(randomize, "randomize", (None, False, True))
        self.randomize = spelled in ("aps", "raps") if randomize is None else bool(randomize)
        self.rank_penalty = check_number(penalty, "rank_penalty")
        if penalty < 0:
            raise InputError("rank_penalty", f"rank_penalty is {penalty!r}; it cannot be negative.")
        self.free_ranks = check_count(free_ranks, "free_ranks", least=0)

    def _keep(self, scores: Floats, truth: Ints, design: Design) -> None:
        self.scores, self.truth, self.design = scores, truth, design
        self.unseen: Bools = np.bincount(truth, minlength=len(self.classes)) == 0
        masks = (truth == j for j in range(len(self.classes))) if self.by_class else [None]
        self._strata = [design.strata(scores, mask) for mask in masks]

    def strata(self, column: int) -> Strata:
        """The scores that the class in this `column` is compared with."""
        return self._strata[column if self.by_class else 0]

    def _score(self, values: Floats, seed: int | None, task: int) -> Floats:
        if n_added := len(self.classes) - self.n_columns:
            values = np.pad(values, ((0, 0), (0, n_added)))
        draws = None if seed is None else stream(seed, task).random(len(values))
        return class_scores(values, self.score, draws, self.rank_penalty, self.free_ranks)

    def read(
        self, probabilities: Data, groups: Data, weights: Data, rng: Seed
    ) -> tuple[Floats, Batch, int | None]:
        """Scores from new `probabilities`, the checked `groups` and `weights`, and `rng`'s seed."""
        values = as_probabilities(probabilities)
        if values.shape[1] != self.n_columns:
            raise InputError(
                "probabilities",
                f"probabilities has {values.shape[1]} columns; calibration had {self.n_columns}.",
            )
        values = in_column_order(values, probabilities, self.columns, "probabilities")
        shape = (len(values), len(self.classes))
        batch = self.design.batch(probabilities, "probabilities", shape, groups, weights)
        seed = batch_seed(rng, self.seed, values) if self.randomize else None
        return self._score(values, seed, task=3), batch, seed

    def options(self) -> dict[str, Any]:
        """The settings that a methods paragraph should name."""
        named: dict[str, Any] = {"score": "custom" if callable(self.score) else self.score}
        if self.score == "raps":
            named |= {"rank_penalty": self.rank_penalty, "free_ranks": self.free_ranks}
        named |= {"by_class": True} if self.by_class else {}
        named |= {} if self.keep_unseen else {"keep_unseen": False}
        named |= {"randomize": True, "calibration_seed": self.seed} if self.randomize else {}
        return named | self.design.options()

    def guarantee(self, procedure: Procedure, alpha: float, batch: Batch) -> Guarantee:
        """The guarantee of `procedure` at `alpha`, as the calibration and `batch` change it."""
        found = self.design.guarantee(procedure.guarantee(alpha), batch)
        if not self.by_class:
            return found
        return found.replacing(assumptions.MARGINAL).assuming(assumptions.WITHIN_CLASSES)

    def class_notes(self, *, kept: bool) -> list[Note]:
        """Classes that the model or the calibration never saw; `kept` if in every set."""
        notes = []
        if added := self.classes[self.n_columns :].tolist():
            notes.append(
                Note(
                    "unknown_classes",
                    f"Classes unknown to the model, given probability 0: {listed(added)}.",
                )
            )
        if unseen := self.classes[self.unseen].tolist():
            fate = "in every set" if kept else "in a set only where their score earns it"
            notes.append(
                Note(
                    "unseen_classes",
                    f"Classes unseen in calibration, which are {fate}: {listed(unseen)}.",
                )
            )
        return notes

    def _thresholds(self, batch: Batch, alpha: float, share: Floats | None) -> Floats:
        """Each new point's threshold: one row for all classes, or a row for each."""
        separate = self.by_class or (batch.weights is not None and batch.weights.ndim == 2)
        thresholds = np.empty((len(self.classes) if separate else 1, batch.size))
        for column, row in enumerate(thresholds):
            row[:] = batch.thresholds(self.strata(column), alpha, share, column)
        return thresholds

    def _members(self, scores: Floats, thresholds: Floats) -> Bools:
        members = scores <= thresholds.T
        members[:, self.unseen & self.keep_unseen] = True
        return members

    def _outcome(self, scores: Floats, batch: Batch, share: Floats | None, alpha: float) -> str:
        members = self._members(scores, self._thresholds(batch, alpha, share))
        return f"mean size {np.count_nonzero(members) / batch.size:.3g}"

    def predict_set(
        self,
        probabilities: Data,
        *,
        alpha: float = 0.1,
        groups: Data = None,
        weights: Data = None,
        rng: Seed = None,
    ) -> PredictionSets:
        """Sets that hold the true class with probability at least 1 - `alpha`.

        `probabilities` are the new points', and `rng` seeds any random draws.
        `groups` and `weights` are the new points' own, and are needed exactly if the calibration
        had them. Where the density ratio depends on the class, `weights` is rows by classes.
        """
        alpha = check_alpha(alpha)
        scores, batch, seed = self.read(probabilities, groups, weights, rng)
        share = None if seed is None else 1 - stream(seed, 1).random(batch.size)
        thresholds = self._thresholds(batch, alpha, share)
        is_open = thresholds == np.inf
        notes = self.design.notes(batch, alpha, int(is_open.all(axis=0).sum()))
        notes += self.class_notes(kept=self.keep_unseen)
        if self.by_class:
            rare = is_open.any(axis=1) & ~self.unseen
            if rare.any():
                notes.append(
                    Note(
                        "rare_classes",
                        f"alpha = {alpha:g} needs at least {fewest_points(alpha):,} calibration "
                        f"points per class{' and group' if self.design.grouped else ''}. Classes "
                        f"that are kept for want of points: {listed(self.classes[rare].tolist())}.",
                    )
                )
        small = 0 < scores.size <= _MOST_KEPT_SCORES and not callable(self.score)
        return PredictionSets(
            procedure=entries.SETS,
            guarantee=self.guarantee(entries.SETS, alpha, batch),
            alpha=alpha,
            notes=tuple(notes),
            seed=seed,
            options=self.options(),
            labels=row_labels(probabilities),
            members=self._members(scores, thresholds),
            classes=self.classes.copy(),
            n_calibration=self.design.size,
            effective_size=self.design.effective_size,
            outcome_at=partial(self._outcome, scores, batch, share) if small else None,
        )

    def to_json(self) -> str:
        """The calibration as versioned JSON. It holds scores, labels and weights, no model."""
        if callable(self.score):
            raise InputError(
                "save", "A custom score is code, which JSON cannot hold. Pickle it instead."
            )
        own = {name: getattr(self, name) for name in _SETTINGS} | {
            "seed": self.seed,
            "classes": storable(self.classes.tolist(), "class"),
            "columns": self.columns and storable(self.columns, "column"),
            "n_columns": self.n_columns,
        }
        rows = {"truth": self.truth, "scores": self.scores}
        return storage.dumps(FORMAT, 2, own | self.design.fields() | rows)

    def save(self, path: StrPath) -> None:
        """Write `to_json()` to the file `path`, which `conformal.load` reads."""
        storage.write(path, self.to_json())

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "SetCalibration":
        """Rebuild from the `fields` of the stored form."""
        self = cls.__new__(cls)
        self._configure(*(fields[name] for name in _SETTINGS))
        self.seed = check_count(fields["seed"], "seed", least=0) if self.randomize else None
        self.classes = label_array(list(dict.fromkeys(fields["classes"])))
        self.n_columns = check_count(fields["n_columns"], "n_columns", most=len(self.classes))
        self.columns = None if fields["columns"] is None else list(fields["columns"])
        scores, truth = as_floats(fields["scores"], "scores"), as_floats(fields["truth"], "truth")
        check_length(truth, "truth", len(scores), "scores")
        refuse(~np.isin(truth, np.arange(len(self.classes))), truth, "truth", "no class has it.")
        self._keep(scores, truth.astype(np.intp), Design.from_fields(fields, len(scores)))
        return self

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.options().items())
        return f"SetCalibration({counted(self.design.size, 'point')}{settings})"


@documented(entries.SETS, SET_OPTIONS)
def sets(
    probabilities: Data,
    y: Data,
    test_probabilities: Data,
    *,
    alpha: float = 0.1,
    classes: Data = None,
    score: ClassScore = "lac",
    by_class: bool = False,
    keep_unseen: bool = True,
    randomize: bool | None = None,
    rank_penalty: float = 0.01,
    free_ranks: int = 1,
    groups: Data = None,
    test_groups: Data = None,
    weights: Data = None,
    test_weights: Data = None,
    estimated: bool = False,
    drift: Data = None,
    robust: bool = True,
    label_shift: Data = False,
    rng: Seed = None,
) -> PredictionSets:
    """Split conformal prediction sets from any classifier's held-out probabilities.

    Each set holds the true class with probability at least 1 - `alpha`.

    Args:
        test_probabilities: Rows by classes, for the new points.
        label_shift: Where only the classes' shares have changed: True estimates the change from
            the new points; or give each class's new share over its old, by column or by name.

    Returns:
        A set of classes for each new point.

    Examples:
        >>> from soric import conformal
        >>> held, y = [[0.9, 0.1], [0.2, 0.8]] * 10, [0, 1] * 10
        >>> conformal.sets(held, y, [[0.95, 0.05]]).to_lists()
        [[0]]
    """
    if shifted := label_shift is not False and label_shift is not None:
        if weights is not None or test_weights is not None:
            raise InputError("label_shift", "Give label_shift or weights, not both.")
        weights, test_weights = shift_weights(
            probabilities, y, test_probabilities, classes, label_shift
        )
    calibration = SetCalibration(
        probabilities,
        y,
        classes=classes,
        score=score,
        by_class=by_class,
        keep_unseen=keep_unseen,
        randomize=randomize,
        rank_penalty=rank_penalty,
        free_ranks=free_ranks,
        groups=groups,
        weights=weights,
        estimated=estimated,
        drift=drift,
        robust=robust,
        rng=rng,
    )
    # One seed repeats the whole call; calibration and prediction draw from different streams.
    found = calibration.predict_set(
        test_probabilities,
        alpha=alpha,
        groups=test_groups,
        weights=test_weights,
        rng=calibration.seed,
    )
    if shifted:
        return replace(
            found, guarantee=found.guarantee.replacing(assumptions.SHIFTED, assumptions.LABEL_SHIFT)
        )
    return found
