"""Learn-then-Test: certifying the settings whose expected loss meets a target."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar, get_args

import numpy as np

from soric.conformal import assumptions, entries
from soric.conformal.losses import as_settings, check_target, loss_table
from soric.conformal.risk_pvalues import Tail, betting_pvalues, tail_pvalues
from soric.conformal.serial import PLAIN, Order, order_of_losses
from soric.core.arrays import Array, Data, Floats
from soric.core.checks import TOLERANCE, check_alpha, check_choice, check_number, refuse
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.labels import aligned, column_labels, same_labels
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.statements import InputError, Note

_CORRECTIONS = ("holm", "bonferroni", "fixed_sequence", "bh")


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
        return bool(self.options["correction"] != "bh")

    @property
    def certified(self) -> Array:
        """The settings from which any one may be picked. Empty under BH, which certifies none."""
        return self.settings[self.rejected & self._certifies]

    def claim(self) -> str:
        passed = f"{self.n_rejected:,} of {counted(self.m, 'setting')}"
        if not self._certifies:
            return f"BH selects {passed}, and certifies none."
        drift = ", plus an unknown drift term" * (Order.assumed_by(self.guarantee) != PLAIN)
        chance = f"the chance that any of them exceeds a risk target is at most {self.alpha:g}"
        return self.guarantee.qualified(f"{passed} certified: {chance}{drift}") + "."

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
        robust: Count each loss several times if the rows behave as a time series, to allow
            for drift, or decline too strong a one.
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
    named = as_settings(
        settings, next((t for t in given.values() if column_labels(t) is not None), None)
    )
    targets, bounds = _per_risk(target, names, "target"), _per_risk(bound, names, "bound")
    tails = _per_risk(pvalue, names, "pvalue")
    seed = resolve_seed(rng) if "betting" in tails else None
    risks, limits, each_p, tables, order = {}, {}, [], [], PLAIN
    for name, limit, top, tail in zip(names, targets, bounds, tails, strict=True):
        top = check_number(top, "bound", positive=True)
        limits[str(name)] = check_target(limit, "target", top)
        where = "losses" if len(names) == 1 else f"losses[{name!r}]"
        table, _, dates = loss_table(given[name], named, top, where)
        named = np.arange(table.shape[1]) if named is None else named
        if check_choice(tail, "pvalue", get_args(Tail)) == "binomial":
            rule = f"binomial p-values need losses of 0 or {top:g}. Use 'hoeffding-bentkus'."
            refuse((table != 0) & (table != top), table, where, rule)
        order = max(order, order_of_losses(table, robust, dates))
        tables.append((str(name), table, top, tail))
    for key, table, top, tail in tables:
        totals, limit = table.sum(axis=0), limits[key] / order.weight_at(limits[key] / top)
        risks[key] = totals / len(table)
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
    return order.marked(tested)
