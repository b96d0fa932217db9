"""The error and the power of one result, given the truth."""

import math
import re
from typing import Any

import numpy as np

from soric.core.arrays import Bools
from soric.core.guarantee import is_coverage
from soric.core.results import Intervals, Sets, Test
from soric.core.statements import InputError


def score_rejections(rejected: Bools, real: Bools, error_rate: str) -> tuple[float, float]:
    """The false discovery proportion or the familywise error, and the share of effects found."""
    rejected, real = np.asarray(rejected), np.asarray(real)
    if rejected.dtype != bool or real.dtype != bool or rejected.shape != real.shape:
        raise InputError(
            "scenario",
            f"The rejections ({rejected.dtype}, shape {rejected.shape}) and the truth "
            f"({real.dtype}, shape {real.shape}) must be Boolean arrays of one shape.",
        )
    found, true = np.count_nonzero(rejected), np.count_nonzero(rejected & real)
    power = true / np.count_nonzero(real) if real.any() else math.nan
    error_rate = error_rate.removesuffix(" - unknown drift term")  # An audit allows none.
    if error_rate in ("FDR", "pFDR"):
        nothing = 0.0 if error_rate == "FDR" else math.nan
        return (found - true) / found if found else nothing, power
    if match := re.fullmatch(r"(?:(\d+)-)?FWER", error_rate):
        return float(found - true >= int(match[1] or 1)), power
    raise InputError(
        "error_rate",
        f"error_rate is {error_rate!r}; rejections are scored by 'FDR', 'pFDR', 'FWER' or "
        "'2-FWER' and the like. For another rate, give the scenario a score function.",
    )


def score(result: Any, truth: Any, error_rate: str) -> tuple[float, float]:
    """Error and power by the result's type. NaN marks a figure that this repetition lacks.

    An interval has power when it leaves out 0 and the true value is not 0; a prediction set,
    when it is the true class alone.
    """
    if isinstance(result, Test):
        rejected = np.ravel(result.rejected)
        # One test of a whole family has something to find if any member does.
        real = np.any(truth) if rejected.size == 1 else np.ravel(truth)
        real = np.broadcast_to(real, rejected.shape).astype(bool)
        return _mean(rejected[~real]), _mean(rejected[real])
    if isinstance(result, Intervals):
        values = np.asarray(truth) if result.indices is None else np.asarray(truth)[result.indices]
        missed = ~((result.lower <= values) & (values <= result.upper))
        signed = (result.lower > 0) | (result.upper < 0)
        return _miss_rate(missed, error_rate), _mean(
            signed[np.broadcast_to(values != 0, missed.shape)]
        )
    if isinstance(result, Sets):
        held = (result.members & (result.classes == np.asarray(truth)[:, None])).any(axis=1)
        return _miss_rate(~held, error_rate), _mean(held & (result.sizes == 1))
    if (sets := getattr(result, "group", None)) is not None:  # A set of columns is one test.
        result, truth = (np.bincount(sets, each) > 0 for each in (result.rejected, truth))
    return score_rejections(getattr(result, "rejected", result), truth, error_rate)


def _mean(flags: Bools) -> float:
    return float(flags.mean()) if flags.size else math.nan


def _miss_rate(missed: Bools, error_rate: str) -> float:
    if error_rate in ("simultaneous coverage", "time-uniform coverage"):
        return float(missed.any())
    if error_rate == "FCR":
        return _mean(missed) if missed.size else 0.0
    if is_coverage(error_rate):
        return _mean(missed)
    raise InputError(
        "error_rate", f"error_rate is {error_rate!r}; intervals are scored by coverage or 'FCR'."
    )
