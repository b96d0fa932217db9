"""Choosing a setting whose expected loss is controlled: risk control and Learn-then-Test."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar, get_args

import numpy as np

from soric.conformal import assumptions, entries, serial
from soric.conformal.class_scores import label_array
from soric.conformal.risk_pvalues import Tail, betting_pvalues, tail_pvalues
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import (
    TOLERANCE,
    check_alpha,
    check_choice,
    check_length,
    check_number,
    refuse,
)
from soric.core.discoveries import Discoveries
from soric.core.display import cell, counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_numbers
from soric.core.labels import aligned, column_labels, row_labels, same_labels
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import Result, result_type
from soric.core.statements import InputError, Note

_CORRECTIONS = ("holm", "bonferroni", "fixed_sequence", "bh")
_UNBOUNDED = (
    "losses must lie between 0 and bound = {:g}. Give the true bound, or clip the loss and "
    "control that: neither risk_control nor learn_then_test can certify an unbounded loss."
)


def _loss_table(
    losses: Any, settings: Array | None, bound: float, name: str
) -> tuple[Floats, float]:
    """Rows by settings, within [0, bound], and the rounding that their type allows."""
    if callable(losses):
        if settings is None:
            raise InputError("settings", "A loss function needs the settings to call it with.")
        by_setting, precision = as_numbers([losses(each) for each in settings.tolist()], name)
        table = by_setting.T
    else:
        table, precision = as_numbers(losses, name)
    table = as_floats(table, name, ndim=None, allow_infinite=True)
    if table.ndim != 2 or not table.size:
        raise InputError(
            name,
            f"{name} has shape {table.shape}; give a row per calibration point and a column per "
            "setting.",
        )
    if settings is not None:
        check_length(settings, "settings", table.shape[1], f"a row of {name}")
    slack = 4 * precision * bound
    refuse((table < -slack) | (table > bound + slack), table, name, _UNBOUNDED.format(bound))
    return table, slack


def _settings(settings: Data, losses: Any) -> Array | None:
    given = column_labels(losses) if settings is None else settings
    if given is None:
        return None
    listed = given.tolist() if hasattr(given, "tolist") else list(given)
    if not listed:
        raise InputError("settings", "settings is empty.")
    if (columns := column_labels(losses)) is not None:
        # Settings that carry the columns' names, as values or as an index, must keep their order.
        for names in (listed, row_labels(settings)):
            if names is not None and set(map(str, names)) == set(map(str, columns)):
                same_labels(
                    **{
                        "the columns of losses": [*map(str, columns)],
                        "settings": [*map(str, names)],
                    }
                )
    return label_array([tuple(each) if isinstance(each, list) else each for each in listed])


def _target(value: Any, name: str, bound: float) -> float:
    if not 0 < check_number(value, name) < bound:
        raise InputError(
            name, f"{name} is {value!r}; it must lie strictly between 0 and {bound:g}."
        )
    return float(value)


def _first_within(risks: Floats, alpha: float) -> int | None:
    met = risks <= alpha * (1 + TOLERANCE)
    return int(met.argmax()) if met.any() else None


@result_type
class RiskControl(Result):
    """The least cautious setting whose expected loss is at most `alpha`.

    Attributes:
        index: Its position, or None if no setting qualifies.
        settings: All the settings.
        risks: Each one's mean loss.
        adjusted_risks: The same, with one more point whose loss is the bound. The losses of a
            time series count double.

    Examples:
        >>> from soric import conformal
        >>> losses = [[1, 0, 0]] * 90 + [[1, 1, 0]] * 10
        >>> conformal.risk_control(losses).risks.tolist()
        [1.0, 0.1, 0.0]
    """

    index: int | None
    settings: Array
    risks: Floats
    adjusted_risks: Floats

    plots: ClassVar[tuple[str, ...]] = ("conformal.risk",)

    @property
    def setting(self) -> Any:
        """The chosen setting, or None."""
        return None if self.index is None else self.settings.item(self.index)

    def claim(self) -> str:
        if self.index is None:
            return f"No setting is shown to have an expected loss of at most {self.alpha:g}."
        return f"Setting {cell(self.setting)} has {self.guarantee}."

    def at_level(self, alpha: float) -> str | None:
        index = _first_within(self.adjusted_risks, alpha)
        return "no setting" if index is None else f"setting {cell(self.settings.item(index))}"

    def summary(self) -> dict[str, Any]:
        return {"setting": self.setting, "index": self.index}

    def columns(self) -> dict[str, Array]:
        risks = {"risk": self.risks, "adjusted_risk": self.adjusted_risks}
        return {"candidate": self.settings, **risks}

    def leading_rows(self, count: int) -> Ints:
        distances = np.abs(np.arange(len(self.risks)) - (self.index or 0))
        return np.sort(np.argsort(distances, kind="stable")[:count])


@documented(entries.RISK_CONTROL)
def risk_control(
    losses: Data,
    settings: Data = None,
    *,
    alpha: float = 0.1,
    bound: float = 1.0,
    robust: bool = True,
) -> RiskControl:
    """Conformal risk control: a setting whose expected loss on a new point is at most `alpha`.

    It is the first at which (sum of losses + bound) / (n + 1) is at most `alpha`.

    Args:
        losses: Calibration points by settings, or a function from a setting to every point's
            loss. No point's loss may rise from one setting to the next.
        settings: The candidates, from least to most cautious. By default 0, 1, ...
        alpha: The limit on the expected loss of a new point.
        bound: The largest loss that is possible, not the largest that was seen.
        robust: Count each loss double if the rows behave as a time series, to allow for drift.

    Returns:
        The chosen `setting`, None if none qualifies, and every setting's risk.

    Examples:
        >>> from soric import conformal
        >>> losses = [[1, 0, 0]] * 90 + [[1, 1, 0]] * 10
        >>> conformal.risk_control(losses, [0.1, 0.5, 0.9], alpha=0.2).setting
        0.5
    """
    bound = check_number(bound, "bound", positive=True)
    alpha, named = _target(alpha, "alpha", bound), _settings(settings, losses)
    table, slack = _loss_table(losses, named, bound, "losses")
    steps = np.diff(table, axis=1)
    if (rises := steps > slack).any():
        row, column = np.unravel_index(np.argmax(rises), rises.shape)
        backwards = "No loss ever falls: reverse the settings, or " if steps.min() >= -slack else ""
        raise InputError(
            "losses",
            f"losses[{row}] rises from {table[row, column]:g} to {table[row, column + 1]:g} at "
            f"column {column + 1}; risk_control needs a monotone loss that never rises. "
            f"{backwards}{'u' if backwards else 'U'}se learn_then_test (Learn-then-Test), which "
            "takes any bounded loss.",
        )
    n, totals = len(table), table.sum(axis=0)
    weight = serial.loss_weight(table, robust)
    adjusted = (weight * totals + bound) / (n + 1)
    index, notes = _first_within(adjusted, alpha), []
    if index is None:
        needed = math.ceil(bound / alpha * (1 - TOLERANCE)) - 1
        notes.append(
            Note(
                "no_setting",
                f"alpha = {alpha:g} needs at least {needed:,} calibration points, not {n:,}."
                if n < needed
                else f"The most cautious setting reaches only {adjusted[-1]:.4g}; add safer ones.",
            )
        )
    found = RiskControl(
        procedure=entries.RISK_CONTROL,
        guarantee=entries.RISK_CONTROL.guarantee(alpha),
        alpha=alpha,
        notes=tuple(notes),
        options={"bound": bound, "n_calibration": n},
        index=index,
        settings=np.arange(len(totals)) if named is None else named,
        risks=totals / n,
        adjusted_risks=adjusted,
    )
    return serial.marked(found, weight > 1, losses=True)


@result_type
class CertifiedSettings(Discoveries):
    """Settings tested against their risk targets. `rejected` marks those that passed.

    Attributes:
        settings: All the settings.
        risks: For each risk's name, every setting's mean loss.
        targets: For each risk's name, its limit.

    Examples:
        >>> from soric import conformal
        >>> losses = [[1, 0, 0]] * 90 + [[1, 1, 0]] * 10
        >>> conformal.learn_then_test(losses, target=0.1).rejected.tolist()
        [False, False, True]
    """

    settings: Array
    risks: Mapping[str, Floats]
    targets: Mapping[str, float]

    plots: ClassVar[tuple[str, ...]] = ("conformal.certified", *Discoveries.plots)

    @property
    def _certifies(self) -> bool:
        return self.guarantee.error_rate.startswith("FWER")

    @property
    def certified(self) -> Array:
        """The settings from which any one may be picked. Empty under BH, which certifies none."""
        return self.settings[self.rejected & self._certifies]

    def claim(self) -> str:
        passed = f"{self.n_rejected:,} of {counted(self.m, 'setting')}"
        if not self._certifies:
            return f"BH selects {passed}, and certifies none."
        drift = ", plus an unknown drift term" * self.guarantee.assumes(assumptions.SERIES)
        return (
            f"{passed} certified: the chance that any of them exceeds a risk target is at most "
            f"{self.alpha:g}{drift}."
        )

    def at_level(self, alpha: float) -> str | None:
        if self.adjusted is None or not self._certifies:
            return None
        return f"{np.count_nonzero(self.adjusted <= alpha * (1 + TOLERANCE)):,} certified"

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"targets": self.targets, "certified": self.certified}

    def columns(self) -> dict[str, Array]:
        risks = {f"mean_{name}": means for name, means in self.risks.items()}
        return {"candidate": self.settings, **risks, **super().columns()}


def _per_risk(value: Any, names: list[Any], name: str) -> list[Any]:
    if hasattr(value, "iloc"):
        value = value.to_dict()
    if isinstance(value, Mapping):
        if set(value) != set(names):
            raise InputError(name, f"{name} must name exactly these risks: {names}.")
        return [value[each] for each in names]
    values = list(value) if np.ndim(value) else [value] * len(names)
    if len(values) != len(names):
        raise InputError(
            name, f"{name} has {len(values)} entries for {counted(len(names), 'risk')}."
        )
    return values


def _named_risks(losses: Any) -> dict[Any, Any]:
    if isinstance(losses, Mapping) and losses:
        return dict(losses)
    listed = isinstance(losses, list | tuple) and len(losses) > 0
    if np.ndim(losses[0]) == 2 or callable(losses[0]) if listed else np.ndim(losses) == 3:
        return {f"loss_{number}": each for number, each in enumerate(losses)}
    return {"loss": losses}


def _multiple_test(correction: Any, settings: Array) -> Callable[..., Discoveries]:
    from soric import fdr, fwer

    if isinstance(correction, fwer.Graph):
        nodes, ours = list(map(str, correction.names)), list(map(str, settings.tolist()))
        if len(nodes) != len(ours):
            raise InputError(
                "correction", f"The graph has {len(nodes)} nodes for {len(ours)} settings."
            )
        if nodes != ours and set(nodes) == set(ours):
            raise InputError(
                "correction", "The graph's nodes and the settings are in different orders."
            )
        return correction.test
    name = check_choice(correction, "correction (or a fwer.Graph)", _CORRECTIONS)
    test = getattr(fdr if name == "bh" else fwer, name)
    # Every setting may have a small p-value, so the list is declared whole.
    return test if name == "fixed_sequence" else partial(test, m=len(settings))


@documented(entries.LEARN_THEN_TEST)
def learn_then_test(
    losses: Any,
    settings: Data = None,
    *,
    target: Any,
    alpha: float = 0.1,
    bound: Any = 1.0,
    pvalue: Any = "hoeffding-bentkus",
    correction: Any = "holm",
    robust: bool = True,
    rng: Seed = 0,
) -> CertifiedSettings:
    """Learn-then-Test: certify the settings whose expected loss is at most `target`.

    It controls the familywise error rate over the settings, for any bounded loss.

    Args:
        losses: Calibration points by settings, or a function from a setting to every point's
            loss. For several risks, a dict or list of these; a setting must meet them all.
        settings: The candidates, of any type. By default 0, 1, ...
        target: The limit on the risk. Like `bound` and `pvalue`, it may be given per risk.
        alpha: The chance that any certified setting exceeds a target (delta in the paper).
        bound: The largest loss that is possible, not the largest that was seen.
        pvalue: "hoeffding-bentkus", "hoeffding", the exact "binomial" for a loss that can only be
            0 or `bound`, or "betting", which is sharper for a loss that varies little.
        correction: "holm", "bonferroni", "fixed_sequence" (in the order given, stopping at the
            first failure) or a `fwer.Graph` with a node per setting. "bh" gives no certificate.
        robust: Count each loss double if the rows behave as a time series, to allow for drift.
        rng: The seed of the order in which "betting" reads the rows.

    Returns:
        Each setting's p-value and decision, and those that are `certified`.

    Examples:
        >>> from soric import conformal
        >>> losses = [[1, 0, 0]] * 90 + [[1, 1, 0]] * 10
        >>> conformal.learn_then_test(losses, [0.1, 0.5, 0.9], target=0.1).certified.tolist()
        [0.9]
    """
    alpha, given = check_alpha(alpha), _named_risks(losses)
    names = list(given)
    aligned(**{f"losses[{name!r}]": table for name, table in given.items()})
    same_labels(**{f"the columns of losses[{k!r}]": column_labels(v) for k, v in given.items()})
    named = _settings(
        settings, next((t for t in given.values() if column_labels(t) is not None), None)
    )
    targets, bounds = _per_risk(target, names, "target"), _per_risk(bound, names, "bound")
    tails = _per_risk(pvalue, names, "pvalue")
    seed = resolve_seed(rng) if "betting" in tails else None
    risks, limits, each_p, series = {}, {}, [], False
    for name, limit, top, tail in zip(names, targets, bounds, tails, strict=True):
        top = check_number(top, "bound", positive=True)
        limits[str(name)] = limit = _target(limit, "target", top)
        where = "losses" if len(names) == 1 else f"losses[{name!r}]"
        table, _ = _loss_table(given[name], named, top, where)
        named = np.arange(table.shape[1]) if named is None else named
        if check_choice(tail, "pvalue", get_args(Tail)) == "binomial":
            rule = f"binomial p-values need losses of 0 or {top:g}. Use 'hoeffding-bentkus'."
            refuse((table != 0) & (table != top), table, where, rule)
        totals = table.sum(axis=0)
        risks[str(name)] = totals / len(table)
        weight = serial.loss_weight(table, robust)
        limit, series = limit / weight, series or weight > 1
        if tail == "betting":
            # Rows may come sorted by their losses, which would void the bets.
            shuffled = table[stream(seed or 0).permutation(len(table))] / top
            level = alpha / (1 if correction == "fixed_sequence" else table.shape[1])
            each_p.append(betting_pvalues(shuffled, limit / top, level))
        else:
            each_p.append(tail_pvalues(totals / top, len(table), limit / top, tail))
    assert named is not None
    found = _multiple_test(correction, named)(np.max(each_p, axis=0), alpha=alpha)
    guarantee, notes = entries.LEARN_THEN_TEST.guarantee(alpha), []
    if "binomial" in tails:
        guarantee = guarantee.assuming(assumptions.BINARY_LOSS)
    if correction == "bh":
        guarantee = replace(guarantee, error_rate="FDR", kind="none")
        notes.append(
            Note(
                "bh",
                "BH aims at the share of bad settings among those selected, so the one that you "
                "pick may well be bad; and it needs positive dependence, which losses may lack.",
            )
        )
    elif not found.n_rejected:
        notes.append(
            Note(
                "none_certified",
                "No setting is certified. More points, fewer settings or an order may help.",
            )
        )
    shared = {each.name: getattr(found, each.name) for each in fields(Discoveries)}
    options = {
        "correction": correction if isinstance(correction, str) else "graph",
        "pvalue": pvalue,
    }
    shared |= {"procedure": entries.LEARN_THEN_TEST, "guarantee": guarantee, "labels": None}
    shared |= {"seed": seed, "notes": tuple(notes), "options": options | {"target": target}}
    tested = CertifiedSettings(**shared, settings=named, risks=risks, targets=limits)
    return serial.marked(tested, series, losses=True)
