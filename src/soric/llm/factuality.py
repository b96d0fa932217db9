"""Conformal factuality: drop doubtful claims so that most answers contain nothing false."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from soric import storage
from soric.atomic import StrPath
from soric.conformal import DriftAllowance, quantile
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_length, check_number, refuse
from soric.core.dates import as_dates
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups, as_numbers
from soric.core.labels import aligned
from soric.core.results import Result, result_type
from soric.core.statements import InputError, Note, option
from soric.llm import entries
from soric.llm.text_entries import EXCHANGEABLE_ANSWERS

__all__ = ["Calibration", "KeptClaims", "calibrate", "calibrate_backoff", "load"]

_FORMAT, _VERSION = "soric.llm.factuality", 2
_Version = TypeVar("_Version")


@result_type
class KeptClaims(Result):
    """Which claims of new answers may stand, in the order of the input.

    Attributes:
        kept: True for each claim whose confidence is strictly above the threshold.
        confidence: Each claim's confidence.
        answer: The answer that each claim belongs to, as a position in `answers`.
        answers: The answers' labels.
        threshold: The calibrated threshold; infinite if the filter abstains.
        calibration: The calibration that gave it.
        tolerance: Confidences this close to the threshold, relatively, count as equal to it.

    Examples:
        >>> from soric.llm import factuality
        >>> calibration = factuality.calibrate([[0.9, 0.4]] * 20, [[True, False]] * 20)
        >>> calibration.filter([0.8, 0.3]).kept.tolist()
        [True, False]
    """

    kept: Bools
    confidence: Floats
    answer: Ints
    answers: Array
    threshold: float
    calibration: "Calibration"
    tolerance: float

    plots: ClassVar[tuple[str, ...]] = ("llm.kept_claims",)

    @property
    def share_kept(self) -> float:
        """The share of claims kept."""
        return float(self.kept.mean()) if self.kept.size else math.nan

    @property
    def n_emptied(self) -> int:
        """The number of answers that had claims and lost them all."""
        return len(np.setdiff1d(self.answer, self.answer[self.kept]))

    def by_answer(self) -> dict[Any, Bools]:
        """`kept`, split by answer."""
        ends = np.bincount(self.answer, minlength=len(self.answers)).cumsum()
        parts = np.split(self.kept[self.answer.argsort(kind="stable")], ends)[:-1]
        return dict(zip(self.answers.tolist(), parts, strict=True))

    def claim(self) -> str:
        share = f" ({self.share_kept:.1%})" if self.kept.size else ""
        return (
            f"{self.kept.sum():,} of {counted(self.kept.size, 'claim')} kept{share} in "
            f"{counted(len(self.answers), 'answer')}, with {self.guarantee.headline}."
        )

    def summary(self) -> dict[str, Any]:
        counts = {"n_claims": self.kept.size, "n_kept": self.kept.sum()}
        names = ("threshold", "share_kept", "n_emptied")
        return counts | {name: getattr(self, name) for name in names}

    def columns(self) -> dict[str, Array]:
        answer = self.answers[self.answer]
        return {"answer": answer, "confidence": self.confidence, "kept": self.kept}

    def at_level(self, alpha: float) -> str | None:
        threshold = _threshold(self.calibration.scores, alpha, self.calibration.miss_weight)
        kept = _above(self.confidence, threshold, self.tolerance)
        return f"{counted(int(kept.sum()), 'claim')} kept"


@result_type
class Calibration(Result):
    """A threshold at which a new answer is wholly true with probability at least 1 - alpha.

    Attributes:
        threshold: Claims must lie strictly above it; for a back-off family, the level to use.
            Infinity means abstaining.
        scores: Each calibration answer's highest confidence in a false claim (minus infinity if
            it has none), or its strict-safe level.
        share_kept: The share of calibration claims above the threshold; NaN for a back-off family.
        levels: The back-off family's levels, or None for claims.
        tolerance: Confidences this close to the threshold, relatively, count as equal to it.
        miss_weight: What a false answer counts for: 1 unless the answers behave as a time series.

    Examples:
        >>> from soric.llm import factuality
        >>> calibration = factuality.calibrate([[0.9, 0.4]] * 20, [[True, False]] * 20)
        >>> calibration.threshold, calibration.abstains
        (0.4, False)
    """

    threshold: float
    scores: Floats
    share_kept: float = math.nan
    levels: Floats | None = None
    tolerance: float = TOLERANCE
    miss_weight: int = 1

    plots: ClassVar[tuple[str, ...]] = ("llm.factual_share",)

    @property
    def abstains(self) -> bool:
        """Whether nothing can be said at this level."""
        return self.threshold == math.inf

    def filter(self, confidence: Data, *, answers: Data = None) -> KeptClaims:
        """Decide which claims of new answers to keep.

        Args:
            confidence: A list of confidences for each answer, or one flat list.
            answers: For a flat list, each claim's answer. By default they form one answer.
        """
        if self.levels is not None:
            raise InputError(
                "calibration", "This calibration is for a back-off family; use choose()."
            )
        values, codes, labels, tolerance = _claims(confidence, answers, "confidence")
        tolerance = max(tolerance, self.tolerance)
        return KeptClaims(
            procedure=self.procedure,
            guarantee=self.guarantee,
            alpha=self.alpha,
            notes=self.notes,
            kept=_above(values, self.threshold, tolerance),
            confidence=values.copy(),
            answer=codes,
            answers=labels,
            threshold=self.threshold,
            calibration=self,
            tolerance=tolerance,
        )

    def choose(self, versions: Sequence[_Version]) -> _Version | None:
        """Of a new answer's `versions`, one for each level, the one to give; None to abstain."""
        if self.levels is None:
            raise InputError(
                "calibration", "This calibration is for claims with confidences; use filter()."
            )
        if len(versions) != len(self.levels):
            raise InputError(
                "versions", f"Give one version for each of the {len(self.levels)} levels."
            )
        return None if self.abstains else versions[int(self.levels.searchsorted(self.threshold))]

    def to_json(self) -> str:
        """The calibration as versioned JSON. It holds no text of any claim."""
        names = ("alpha", "scores", "share_kept", "levels", "tolerance", "miss_weight")
        return storage.dumps(_FORMAT, _VERSION, {name: getattr(self, name) for name in names})

    def save(self, path: StrPath) -> None:
        """Write `to_json()` to the file `path`, whole or not at all."""
        storage.write(path, self.to_json())

    def _action(self, threshold: float) -> str:
        if threshold == math.inf:
            return "abstain"
        if self.levels is not None:
            return f"back off to level {threshold:g}"
        return "keep all claims" if threshold == -math.inf else f"keep claims above {threshold:g}"

    def at_level(self, alpha: float) -> str | None:
        return self._action(_threshold(self.scores, alpha, self.miss_weight))

    def claim(self) -> str:
        action = self._action(self.threshold).capitalize()
        if not (self.abstains or math.isnan(self.share_kept)):
            action += f" ({self.share_kept:.1%} of those seen)"
        answers = counted(len(self.scores), "answer")
        return f"{action}, from {answers}, with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        names = ("threshold", "abstains", "share_kept")
        return {"n_answers": len(self.scores)} | {name: getattr(self, name) for name in names}

    def columns(self) -> dict[str, Array]:
        return {"score": self.scores}

    def leading_rows(self, count: int) -> Ints:
        return np.argsort(-self.scores, kind="stable")[:count]


def _above(confidence: Floats, threshold: float, tolerance: float) -> Bools:
    slack = tolerance * abs(threshold) if math.isfinite(threshold) else 0.0
    return confidence > threshold + slack


def _is_nested(data: Data) -> bool:
    data = data.to_pylist() if hasattr(data, "to_pylist") else data
    if len(getattr(data, "shape", ())) == 2:
        return bool(data.shape[1] > 1 or isinstance(data, np.ndarray))
    return hasattr(data, "__len__") and np.ndim(next(iter(data), 0)) > 0


def _claims(data: Data, answers: Data, name: str) -> tuple[Floats, Ints, Array, float]:
    """Flat values, each one's answer, the answers' labels, and the values' precision."""
    if not _is_nested(data):
        values = as_floats(data, name)
        if answers is None:
            return values, np.zeros(len(values), np.intp), np.arange(1), as_numbers(data, name)[1]
        aligned(**{name: data, "answers": answers})
        codes, labels = as_groups(answers, "answers")
        check_length(codes, "answers", len(values), name)
        return values, codes, labels, as_numbers(data, name)[1]
    if answers is not None:
        raise InputError(name, f"{name} is already split by answer, so leave answers out.")
    data = np.asarray(data) if hasattr(data, "columns") else data
    listed = data.to_pylist() if hasattr(data, "to_pylist") else list(data)
    rows = [as_floats(row, f"{name}[{number}]") for number, row in enumerate(listed)]
    labels = np.arange(len(rows))
    tolerance = max(as_numbers(row, name)[1] for row in listed)
    return np.concatenate(rows), labels.repeat([len(row) for row in rows]), labels, tolerance


def _threshold(scores: Floats, alpha: float, weight: int) -> float:
    level = DriftAllowance(weight).level(alpha, len(scores))
    return quantile(scores, alpha=level) if len(scores) else math.inf


def _series_note(level: float) -> Note:
    return Note(
        "series",
        f"The answers change along their order, so they are calibrated at {level:.3g} to allow for "
        "drift. If they are only sorted, as by topic, and new answers have the same mix, "
        f"calibrate with {option('robust', False)}, which keeps more.",
    )


def _calibration(
    scores: Floats, alpha: float, levels: Floats | None, weight: int, **more: Any
) -> Calibration:
    entry = entries.FACTUALITY if levels is None else entries.BACKOFF
    threshold, guarantee, notes = _threshold(scores, alpha, weight), entry.guarantee(alpha), []
    allowance = DriftAllowance(weight)
    if weight > 1:
        guarantee = guarantee.replacing(EXCHANGEABLE_ANSWERS)
        notes.append(_series_note(allowance.level(alpha, len(scores))))
    if _threshold(np.zeros(len(scores)), alpha, weight) == math.inf:
        fewest = math.ceil((1 - TOLERANCE) / alpha) - 1
        text = f"It abstains: alpha = {alpha:g} needs at least {fewest:,} calibration answers."
        notes.append(Note("few_answers", text))
    elif threshold == math.inf:
        text = "It abstains: too many calibration answers are unsafe at the last level."
        notes.append(Note("unsafe", text))
    return Calibration(
        procedure=entry,
        guarantee=allowance.guarantee(guarantee, len(scores)),
        alpha=alpha,
        notes=tuple(notes),
        threshold=threshold,
        scores=scores,
        levels=levels,
        miss_weight=weight,
        **more,
    )


def _check_truth(values: Floats, name: str) -> None:
    refuse((values != 0) & (values != 1), values, name, "it must be True or False (1 or 0).")


def _weight_of_claims(scores: Floats, codes: Ints, robust: bool, dates: Array | None) -> int:
    """The weight for answers whose claims, each with its own date if any, have these `codes`."""
    firsts = np.unique(codes, return_index=True)[1]
    # Labels such as "q10" or hashes do not sort by time, so the rows give the order. Claims that
    # are scattered, as when sorted by confidence, leave only the labels.
    together = np.count_nonzero(np.diff(codes)) < len(firsts)
    rows = firsts.argsort() if together else np.arange(len(firsts))
    times = None if dates is None else dates[firsts[rows]]
    return DriftAllowance.of(scores[rows], robust=robust, dates=times).weight


@documented(entries.FACTUALITY)
def calibrate(
    confidence: Data,
    correct: Data,
    *,
    answers: Data = None,
    alpha: float = 0.1,
    robust: bool = True,
    dates: Data = None,
) -> Calibration:
    """Conformal factuality: the confidence above which claims can be kept.

    With probability at least 1 - alpha, every claim kept in a new answer is true.

    Args:
        confidence: A list of confidences for each answer, or one flat list with `answers`. Any
            score will do for which higher means likelier to be true.
        correct: Whether each claim is true, in the same layout.
        answers: For flat lists, the answer that each claim belongs to.
        alpha: The chance that a filtered answer still contains a false claim.
        robust: Calibrate at a fraction of alpha if the answers behave as a time series, as those
            sorted by topic can too. False ignores their order.
        dates: Each answer's date; for flat lists, each claim's. By default they are those in
            the index, if any. Even a faint trend along them counts.

    Returns:
        The threshold, whose `filter` applies it to new answers.

    Examples:
        >>> from soric.llm import factuality
        >>> calibration = factuality.calibrate([[0.9, 0.4]] * 20, [[True, False]] * 20)
        >>> calibration.filter([0.8, 0.3]).kept.tolist()
        [True, False]
    """
    alpha = check_alpha(alpha)
    if answers is None and not _is_nested(confidence):
        raise InputError(
            "answers",
            "The guarantee is per answer, so give a list of confidences for each answer, or say "
            f"in {option('answers')} which answer each claim belongs to.",
        )
    aligned(confidence=confidence, correct=correct, answers=answers, dates=dates)
    values, codes, labels, tolerance = _claims(confidence, answers, "confidence")
    truth, truth_codes, truth_labels, _ = _claims(correct, answers, "correct")
    if len(truth_labels) != len(labels) or not np.array_equal(codes, truth_codes):
        raise InputError(
            "correct", "correct must have one label for each confidence, answer by answer."
        )
    _check_truth(truth, "correct")
    scores = np.full(len(labels), -np.inf)
    np.maximum.at(scores, codes[truth == 0], values[truth == 0])
    dates = as_dates(dates, len(scores if answers is None else codes), "confidence", confidence)
    if answers is None:
        weight = DriftAllowance.of(scores, robust=robust, dates=dates).weight
    else:
        weight = _weight_of_claims(scores, codes, robust, dates)
    kept = _above(values, _threshold(scores, alpha, weight), tolerance)
    share = float(kept.mean()) if kept.size else math.nan
    return _calibration(scores, alpha, None, weight, share_kept=share, tolerance=tolerance)


def _as_levels(levels: Data) -> Floats:
    grid = as_floats(levels, "levels").copy()
    refuse(np.diff(grid, prepend=-np.inf) <= 0, grid, "levels", "levels must increase.")
    return grid


@documented(entries.BACKOFF)
def calibrate_backoff(
    safe: Data, *, levels: Data = None, alpha: float = 0.1, robust: bool = True, dates: Data = None
) -> Calibration:
    """Conformal factuality for any family of ever more cautious versions of an answer.

    An answer's strict-safe score is the first level from which it is true at every later level
    too, so the family need not be monotone.

    Args:
        safe: Answers by levels: whether each version is true. The most cautious comes last.
        levels: Increasing values that name the levels; by default 0, 1, 2 and so on.
        alpha: The chance that the chosen version of a new answer is false.
        robust: Calibrate at a fraction of alpha if the answers behave as a time series, as those
            sorted by topic can too. False ignores their order.
        dates: Each answer's date. By default they are those in the index, if any. Even a faint
            trend along them counts.

    Returns:
        The level, whose `choose` picks a version of a new answer.

    Examples:
        >>> from soric.llm import factuality
        >>> calibration = factuality.calibrate_backoff([[False, True, True]] * 20)
        >>> calibration.choose(["in Ulm", "in Germany", "in Europe"])
        'in Germany'
    """
    alpha, table = check_alpha(alpha), as_floats(safe, "safe", ndim=2)
    _check_truth(table, "safe")
    grid = _as_levels(np.arange(table.shape[1]) if levels is None else levels)
    if len(grid) != table.shape[1] or not len(grid):
        raise InputError("safe", f"safe has {table.shape[1]} columns; it needs one for each level.")
    safe_to_the_end = table[:, ::-1].cumprod(axis=1).sum(axis=1).astype(np.intp)
    scores = np.append(grid, np.inf)[len(grid) - safe_to_the_end]
    aligned(safe=safe, dates=dates)
    dates = as_dates(dates, len(scores), "safe", safe)
    weight = DriftAllowance.of(scores, robust=robust, dates=dates).weight
    return _calibration(scores, alpha, grid, weight)


def _from_fields(fields: dict[str, Any]) -> Calibration:
    scores = as_floats(np.array(fields["scores"], dtype=float), "scores", allow_infinite=True)
    levels = None if fields["levels"] is None else _as_levels(fields["levels"])
    if levels is not None:
        refuse(~np.isin(scores, [*levels, np.inf]), scores, "scores", "it is not a level.")
    share = fields["share_kept"]
    return _calibration(
        scores,
        check_alpha(fields["alpha"]),
        levels,
        fields["miss_weight"] if fields["version"] > 1 else 1,
        share_kept=math.nan if share is None else check_number(share, "share_kept"),
        tolerance=check_alpha(fields["tolerance"], "tolerance"),
    )


def load(path: StrPath) -> Calibration:
    """Open a calibration written by `Calibration.save` or `soric factuality calibrate`.

    Args:
        path: The JSON file.

    Returns:
        The calibration as it was saved.

    Examples:
        >>> from soric.llm import factuality
        >>> calibration = factuality.calibrate([[0.9, 0.4]] * 20, [[True, False]] * 20)
        >>> calibration.save("calibration.json")
        >>> factuality.load("calibration.json").threshold
        0.4
    """
    readers = {(_FORMAT, version): _from_fields for version in (1, _VERSION)}
    return storage.loads(Path(path).read_bytes(), readers, str(path))
