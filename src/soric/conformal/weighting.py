"""Groups and weights: the calibration points that each new point is compared with."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from soric.conformal import assumptions
from soric.conformal.ranks import RankedScores, effective_size, fewest_points, too_few_note
from soric.conformal.serial import PLAIN, Order, order_of
from soric.conformal.serial_checks import Sides
from soric.conformal.serial_rule import WEIGHTS
from soric.core.arrays import Array, Bools, Data, Floats
from soric.core.checks import check_choice, check_length, refuse
from soric.core.display import counted
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats, as_groups, as_weights
from soric.core.labels import aligned
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError, Note, option

# Each group's positions; without groups, one slice of everything under the label None.
Rows: TypeAlias = dict[Any, Any]
Strata: TypeAlias = dict[Any, RankedScores]
Weighting: TypeAlias = Literal["none", "known", "estimated", "drift"]

_EVERYONE: Rows = {None: slice(None)}
_NO_SCORES = RankedScores(np.empty(0))


class EstimatedRatios(np.ndarray[Any, np.dtype[np.float64]]):
    """Density ratios that remember that they were estimated, so that a guarantee can say so."""


SHARED = {
    "alpha": "The chance of a miss.",
    "y": "The true responses of those rows.",
    "groups": "A label per calibration row. Coverage then holds within every group.",
    "test_groups": "The new points' groups, needed exactly if `groups` is given.",
    "weights": "Under covariate shift, each calibration row's density ratio, new over old.",
    "test_weights": "The same ratio at each new point.",
    "estimated": "Whether those ratios are estimates. A `DensityRatio` says so by itself.",
    "drift": "Fixed weights in [0, 1], or one decay rate for rows given oldest first. Coverage\n"
    "then falls by an unknown drift term; `adaptive` holds its level on a time series.",
    "robust": "Where the errors along the rows behave as a time series, allow for drift by\n"
    "calibrating at a fraction of alpha, or decline too strong a drift. False ignores their order.",
    "dates": "Each row's date, where no index holds them. Rows in their order are a series.",
    "error_scale": "A positive estimate of each row's error size, which normalises its score.",
    "test_error_scale": "The same for each new point.",
    "symmetric": "False calibrates each tail by itself, at alpha / 2.",
}


def listed(labels: Iterable[Any], most: int = 5) -> str:
    """A few labels for a message."""
    names = [repr(label)[:60] for label in labels]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def rows_by_group(groups: Data, like: Data, name: str, length: int) -> Rows:
    """The positions of each group's rows in `like`, the argument called `name`."""
    if groups is None:
        return _EVERYONE
    aligned(**{name: like, "groups": groups})
    codes, labels = as_groups(groups, "groups")
    check_length(codes, "groups", length, name)
    # NumPy sorts 16-bit integers in linear time.
    order = np.argsort(codes.astype(np.uint16) if len(labels) < 2**16 else codes, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(codes))[:-1]) if length else []
    return dict(zip(labels.tolist(), parts, strict=True))


def paired(given: Any, calibrated: bool, name: str) -> None:
    """Require an argument for new points exactly if calibration had it."""
    if calibrated and given is None:
        raise InputError(name, f"The calibration used {name}, so the new points need {name} too.")
    if given is not None and not calibrated:
        raise InputError(name, f"The calibration had no {name}; give {name} there too, or nowhere.")


def batch_seed(rng: Seed, calibration_seed: int | None, values: Floats) -> int:
    """The seed for one batch: the caller's, else one set by the calibration and the batch.

    One fixed seed would hand the same draws to every batch, and their misses would not average.
    """
    if rng is not None or calibration_seed is None:
        return resolve_seed(rng)
    checksum = zlib.crc32(np.ascontiguousarray(values).reshape(-1).data)
    return resolve_seed(stream(calibration_seed, 2, checksum))


@dataclass(frozen=True)
class Batch:
    """The groups and weights of `size` new points, and the calibration rows' `order`."""

    size: int
    rows: Rows
    weights: Floats | None
    estimated: bool
    order: Order

    def thresholds(
        self, strata: Strata, alpha: float, share: Floats | None = None, column: int = 0
    ) -> Any:
        """Each point's score threshold, or one number for all. Infinite in an unseen group."""
        weights = self.weights
        if weights is not None and weights.ndim == 2:
            weights = weights[:, column]
        if None in self.rows:
            return self._threshold(strata[None], alpha, weights, share)
        found = np.empty(self.size)
        for label, rows in self.rows.items():
            own = None if weights is None else weights[rows]
            drawn = None if share is None else share[rows]
            found[rows] = self._threshold(strata.get(label, _NO_SCORES), alpha, own, drawn)
        return found

    def _threshold(self, ranked: RankedScores, alpha: float, weights: Any, share: Any) -> Any:
        found = ranked.threshold(self.order.level(alpha, len(ranked)), weights, share)
        margin = self.order.margin(alpha, ranked.scores)
        with np.errstate(over="ignore"):
            return found + margin if margin else found


class Design:
    """The groups and weights of the calibration points."""

    def __init__(
        self, y: Data, size: int, groups: Data, weights: Data, drift: Data, estimated: bool
    ) -> None:
        if not size:
            raise InputError("y", "There are no calibration points.")
        if weights is not None and drift is not None:
            raise InputError(
                "drift",
                f"Give {option('weights')} (density ratios) or {option('drift')}, not both.",
            )
        if estimated and weights is None:
            raise InputError("estimated", "estimated describes the weights, and none were given.")
        aligned(y=y, groups=groups, weights=weights, drift=drift)
        self.size = size
        self.grouped = groups is not None
        self.rows = rows_by_group(groups, y, "y", size)
        self.weighting: Weighting = "none"
        self.weights: Floats | None = None
        if weights is not None:
            self.weights = as_weights(weights, (size,)).copy()
            estimated = estimated or isinstance(weights, EstimatedRatios)
            self.weighting = "estimated" if estimated else "known"
        elif drift is not None:
            given = as_floats(drift, "drift", ndim=None)
            refuse((given < 0) | (given > 1), given, "drift", "it must lie between 0 and 1.")
            fixed = given if given.ndim else given ** np.arange(size, 0, -1)
            self.weights, self.weighting = as_weights(fixed, (size,), "drift").copy(), "drift"
        self.effective_size = None if self.weights is None else effective_size(self.weights)
        self.order = PLAIN

    def check_order(
        self,
        scores: Floats,
        robust: bool,
        dates: Array | None,
        sides: Sides | None = None,
        chances: Floats | None = None,
    ) -> None:
        """Read the order of `scores`, as `order_of` does, unless weights say how rows differ."""
        groups = None
        if self.grouped:
            groups = np.empty(self.size, np.intp)
            for code, rows in enumerate(self.rows.values()):
                groups[rows] = code
        unweighted = scores if self.weights is None else None
        self.order = order_of(
            unweighted, robust, sides, dates=dates, groups=groups, chances=chances
        )

    @property
    def shifted(self) -> bool:
        """Whether the weights are density ratios, which new points have too."""
        return self.weighting in ("known", "estimated")

    def strata(self, scores: Floats, keep: Bools | None = None) -> Strata:
        """Each group's sorted scores, among the rows in `keep`."""
        found = {}
        for label, rows in self.rows.items():
            kept = slice(None) if keep is None else keep[rows]
            weights = None if self.weights is None else self.weights[rows][kept]
            found[label] = RankedScores(scores[rows][kept], weights)
        return found

    def batch(
        self, like: Data, name: str, shape: tuple[int, ...], groups: Data, weights: Data
    ) -> Batch:
        """Check the new points' groups and weights. Weights have `shape`, or its first axis."""
        paired(groups, self.grouped, "groups")
        paired(weights, self.shifted, "weights")
        aligned(**{name: like}, groups=groups, weights=weights)
        own = None
        if weights is not None:
            own = as_floats(weights, "weights", ndim=None).copy()
            if own.shape not in (shape, shape[:1]):
                raise InputError(
                    "weights", f"weights has shape {own.shape}; it must have shape {shape[:1]}."
                )
            refuse(own < 0, own, "weights", "weights cannot be negative.")
        estimated = self.weighting == "estimated" or isinstance(weights, EstimatedRatios)
        rows = rows_by_group(groups, like, name, shape[0])
        return Batch(shape[0], rows, own, estimated, self.order)

    def guarantee(self, base: Guarantee, batch: Batch) -> Guarantee:
        """`base`, a guarantee under exchangeability, as these groups and weights change it."""
        found = base
        if self.weighting != "none":
            setting = assumptions.SHIFTED if self.shifted else assumptions.DRIFT
            found = found.replacing(assumptions.EXCHANGEABLE, setting)
        if self.grouped:
            found = found.replacing(assumptions.MARGINAL, assumptions.WITHIN_GROUPS)
        found = self.order.guarantee(found)
        if self.weighting == "drift":
            found = assumptions.with_drift_term(found)
        if batch.estimated:
            return found.assuming(assumptions.ESTIMATED_RATIO, kind="model-based")
        return found

    def notes(self, batch: Batch, alpha: float, n_open: int, tails: int = 1) -> list[Note]:
        """What the weights are worth, and why `n_open` answers exclude nothing."""
        notes = [*self.order.notes()]
        if self.effective_size is not None:
            notes.append(
                Note(
                    "effective_size",
                    f"The {self.size:,} weighted calibration points are worth "
                    f"{self.effective_size:,.1f} unweighted ones.",
                )
            )
        if unseen := [label for label in batch.rows if label not in self.rows]:
            notes.append(
                Note(
                    "unseen_groups",
                    f"Groups unseen in calibration, where nothing is excluded: {listed(unseen)}.",
                )
            )
            n_open -= sum(len(batch.rows[label]) for label in unseen)
        needed = fewest_points(alpha / tails)
        if n_open <= 0:
            return notes
        if self.weights is not None:
            notes.append(
                Note(
                    "little_weight",
                    f"For {counted(n_open, 'new point')} nothing is excluded: the calibration "
                    f"points carry too little weight beside its own for alpha = {alpha:g}.",
                )
            )
        elif not self.grouped and self.size < needed:
            notes.append(too_few_note(self.size, alpha, tails=tails))
        elif self.grouped:
            sizes = {label: len(rows) for label, rows in self.rows.items()}
            if small := [label for label in batch.rows if sizes.get(label, needed) < needed]:
                notes.append(
                    Note(
                        "small_groups",
                        f"alpha = {alpha:g} needs at least {needed:,} calibration points per "
                        f"group. Groups with fewer, where nothing is excluded: {listed(small)}.",
                    )
                )
        return notes

    def options(self) -> dict[str, Any]:
        """The settings that a methods paragraph should name."""
        named = {"groups": len(self.rows)} if self.grouped else {}
        return named | ({} if self.weights is None else {"weights": self.weighting})

    def fields(self) -> dict[str, Any]:
        """The stored form."""
        groups = np.empty(self.size, dtype=object)
        for label, rows in self.rows.items():
            groups[rows] = label
        return {
            "groups": storable(groups.tolist(), "group") if self.grouped else None,
            "weighting": self.weighting,
            "weights": self.weights,
            "miss_weight": self.order.weight,
        }

    @classmethod
    def from_fields(cls, fields: dict[str, Any], size: int) -> "Design":
        """The inverse of `fields`."""
        kind = check_choice(
            fields["weighting"], "weighting", ("none", "known", "estimated", "drift")
        )
        if (kind == "none") != (fields["weights"] is None):
            raise InputError("weighting", f"weighting is {kind!r}, which contradicts weights.")
        ratios, drift = (None, fields["weights"]) if kind == "drift" else (fields["weights"], None)
        design = cls(None, size, fields["groups"], ratios, drift, kind == "estimated")
        if fields["version"] > 1:
            design.order = Order(check_choice(fields["miss_weight"], "miss_weight", WEIGHTS))
        return design


def storable(labels: list[Any], what: str) -> list[Any]:
    """Labels that JSON gives back unchanged."""
    for label in labels:
        if not isinstance(label, str | int | float | np.number | np.bool_):
            raise InputError("save", f"The {what} {label!r} cannot be saved; use text or numbers.")
    return labels
