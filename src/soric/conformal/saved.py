"""Reading a saved calibration of either kind."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from soric import storage
from soric.atomic import StrPath
from soric.conformal import classification, regression, time_series

Calibration: TypeAlias = (
    regression.IntervalCalibration | classification.SetCalibration | time_series.Adaptive
)

READERS: dict[tuple[str, int], Callable[[dict[str, Any]], Calibration]] = {
    (regression.FORMAT, 1): regression.IntervalCalibration.from_fields,
    (regression.FORMAT, 2): regression.IntervalCalibration.from_fields,
    (classification.FORMAT, 1): classification.SetCalibration.from_fields,
    (classification.FORMAT, 2): classification.SetCalibration.from_fields,
    (time_series.FORMAT, 1): time_series.Adaptive.from_fields,
    (time_series.FORMAT, 2): time_series.Adaptive.from_fields,
    (time_series.FORMAT, 3): time_series.Adaptive.from_fields,
}


def from_json(text: str | bytes) -> Calibration:
    """The calibration whose `to_json()` gave `text`.

    Args:
        text: The JSON.

    Returns:
        An `IntervalCalibration`, a `SetCalibration` or an `Adaptive`.

    Examples:
        >>> from soric import conformal
        >>> conformal.from_json(conformal.IntervalCalibration([0, 0], [1, 2]).to_json())
        IntervalCalibration(2 points, score='absolute')
    """
    return storage.loads(text, READERS)


def load(path: StrPath) -> Calibration:
    """The calibration that `save` wrote to `path`. Loading runs no code from the file.

    Args:
        path: The file.

    Returns:
        An `IntervalCalibration`, a `SetCalibration` or an `Adaptive`.

    Examples:
        >>> from soric import conformal
        >>> conformal.IntervalCalibration([0, 0], [1, 2]).save("held.json")
        >>> conformal.load("held.json").scores.tolist()
        [1.0, 2.0]
    """
    return storage.loads(Path(path).read_bytes(), READERS, os.fspath(path))
