"""Checked e-values, and the type of those that are valid only in aggregate."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from soric.core.arrays import Data, Floats, Labels
from soric.core.checks import Alternative, check_choice, refuse
from soric.core.guarantee import Kind
from soric.core.inputs import as_numbers
from soric.core.labels import row_labels
from soric.core.scales import to_log
from soric.core.statements import Assumption, InputError

EScale: TypeAlias = Literal["e", "log"]
E_SCALES = ("e", "log")


@dataclass(frozen=True, eq=False, repr=False)
class AggregateEValues:
    """Scores whose expected sum over the true nulls is at most their number.

    That is enough for `ebh`, `combine` and `assemble` on the whole vector. One score alone, or
    a subset, need not be an e-value, so every other function refuses this type.

    Attributes:
        log: Natural logarithms of the scores, with NaN where a test is missing.
        assumptions: What the bound on the sum needs, in plain sentences.
        kind: The kind of guarantee that the bound has.
        labels: A name for each test, where the input had them.
        condition: The assumption, if any, that the claims made from them end with.

    Examples:
        >>> import soric
        >>> soric.evalues.assemble([[200, 1], [0.3, 90]])
        <AggregateEValues: 4 tests, 4 above 0; valid only together>
    """

    log: Floats
    assumptions: tuple[Assumption, ...] = ()
    kind: Kind = "finite-sample"
    labels: Labels = None
    condition: str = ""

    @property
    def values(self) -> Floats:
        """The scores themselves."""
        return exponential(self.log)

    def __len__(self) -> int:
        return len(self.log)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.values.astype(dtype, copy=False)

    def __repr__(self) -> str:
        positive = np.count_nonzero(self.log > -np.inf)
        return f"<AggregateEValues: {len(self):,} tests, {positive:,} above 0; valid only together>"


def exponential(logs: Floats) -> Floats:
    """exp, with infinity beyond the float range."""
    with np.errstate(over="ignore"):
        return np.exp(logs)


def refuse_aggregate(e: Data, use: str) -> None:
    """Raise if `e` is valid only in aggregate."""
    parts = e if isinstance(e, list | tuple) else [e]
    if any(isinstance(part, AggregateEValues) for part in parts):
        raise InputError(
            "e",
            f"{use} needs each e-value to be valid by itself, and these are valid only in "
            "aggregate. Pass them whole to ebh, combine or assemble.",
        )


def check_evalues(e: Data, scale: EScale, use: str, name: str = "e") -> tuple[Floats, float]:
    """Individually valid e-values on their own scale, and the tolerance due to their type."""
    refuse_aggregate(e, use)
    values, tolerance = as_numbers(e, name)
    if check_choice(scale, "scale", E_SCALES) == "e":
        refuse(values < 0, values, name, "e-values are at least 0. For logs, use scale='log'.")
    return values, tolerance


def log_evalues(e: Data, scale: EScale, use: str, name: str = "e") -> Floats:
    """Natural logarithms of individually valid e-values, with NaN where missing."""
    values, _ = check_evalues(e, scale, use, name)
    return values if scale == "log" else to_log(values, "p")


def deliver(logs: Floats, scale: EScale, like: Data = None) -> Any:
    """E-values on `scale`: a float, an array, or a pandas series if `like` is one."""
    values = logs if check_choice(scale, "scale", E_SCALES) == "log" else exponential(logs)
    return labelled(values, like)


def labelled(values: Floats, like: Data) -> Any:
    """A float for a single value, and a series with the index of `like` if that has one."""
    if np.ndim(values) == 0:
        return float(values)
    labels = row_labels(like)
    if labels is None or values.ndim != 1:
        return values
    import pandas

    return pandas.Series(values, index=labels)


def log_weighted_sum(logs: Floats, weights: Floats, axis: int) -> Floats:
    """log(sum(weights * e)), where a weight of 0 silences even an infinite e-value."""
    with np.errstate(invalid="ignore"):
        terms = np.where(weights > 0, logs + to_log(weights, "p"), -np.inf)
        total: Floats = np.logaddexp.reduce(terms, axis=axis)
    return total


def log_normal_mixture(z: Floats, spread: Floats | float, alternative: Alternative) -> Floats:
    """The log mixture likelihood ratio of z, whose mean has prior variance `spread`."""
    from scipy.special import erfcx

    shrunk = z * np.sqrt(spread / (1 + spread)) * (-1 if alternative == "less" else 1)
    with np.errstate(over="ignore", divide="ignore"):
        evidence = shrunk**2 / 2
        if alternative != "two-sided":
            # erfcx is 2 exp(w^2 / 2) Phi(w); it overflows only where Phi(w) is 1.
            halved = np.log(erfcx(-shrunk / math.sqrt(2)))
            evidence = np.where(shrunk > 20, evidence + math.log(2), halved)
    return np.asarray(evidence - np.log1p(spread) / 2)
