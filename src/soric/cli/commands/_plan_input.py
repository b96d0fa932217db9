"""A plan's p-values and observed information, as typed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from soric.fwer import Rejections
from soric.plans import Plan
from soric.plans.observed import one_each, places_of


def _numbers(word: str, option: str, *, named: bool, several: bool) -> list[float]:
    name, _, text = word.rpartition("=")
    try:
        cells = (text.split(",") if several else [text]) if name or not named else [""]
        return [
            math.nan if cell.strip().casefold() in ("na", "-") else float(cell) for cell in cells
        ]
    except ValueError:
        form = "H1=0.04,0.01 for two looks" if several else "H1=0.01"
        raise ValueError(f"{option} has {word!r}; write NAME=VALUE, as in {form}.") from None


def typed_values(
    names: Sequence[str], words: list[str], option: str, *, several: bool = False
) -> list[list[float]]:
    """For each name, the values typed as NAME=VALUE; if `several`, NAME=VALUE,VALUE,..."""
    values = [_numbers(word, option, named=True, several=several) for word in words]
    places = places_of(names, [word.rpartition("=")[0] for word in words], option)
    return [values[k] for k in one_each(names, places, option)]


def typed_information(plan: Plan, words: list[str] | None) -> Any:
    """The information typed for all hypotheses, or as NAME=VALUES for each."""
    if not words:
        return None
    if not any("=" in word for word in words):
        return _numbers(",".join(words), "--information", named=False, several=True)
    values = [_numbers(word, "--information", named=True, several=True) for word in words]
    places = places_of(
        plan.graph.names, [word.rpartition("=")[0] for word in words], "--information"
    )
    if len(set(places)) < len(places):
        raise ValueError("--information names one hypothesis twice.")
    return {plan.graph.names[place]: row for place, row in zip(places, values, strict=True)}


def test_typed(plan: Plan, words: list[str], scale: Any, information: Any) -> Rejections:
    """The plan's test of p-values from the command line."""
    names = plan.graph.endpoints
    rows = typed_values(names, words, "--p", several=plan.looks is not None)
    for name, row in zip(names, rows, strict=True):
        for value in (each for each in row if scale in (None, "p") and (each < 0 or each > 1)):
            raise ValueError(f"--p gives {name} {value:g}; p-values lie in [0, 1]. See --scale.")
    values = np.full((len(rows), max(map(len, rows))), np.nan)
    for target, row in zip(values, rows, strict=True):
        target[: len(row)] = row
    values, scale = (-values, "neglog10") if scale == "log10" else (values, scale or "p")
    observed = typed_information(plan, information)
    return plan.test(values if plan.looks else values[:, 0], scale=scale, information=observed)
