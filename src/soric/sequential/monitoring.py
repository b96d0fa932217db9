"""Many experiments at once: e-BH on their current e-values."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core import monitoring
from soric.core.arrays import Array, Bools, Data, Floats, Ints
from soric.core.catalog import Procedure
from soric.core.checks import Alternative, check_alpha, check_length
from soric.core.docstrings import documented
from soric.core.evalues import exponential
from soric.core.guarantee import FIXED_WEIGHTS, SCALED_WEIGHTS, Guarantee
from soric.core.inputs import as_groups
from soric.core.labels import aligned, row_labels, same_labels
from soric.core.results import result_type
from soric.core.statements import InputError, Note, option
from soric.evalues import EDiscoveries, ebh
from soric.sequential import entries
from soric.sequential.assumptions import MONITORING
from soric.sequential.process import EProcess, History
from soric.sequential.proportions import TwoProportions, count_rows

_PLANNED = {"m": "The number of experiments planned, where some have not begun."}


@result_type
class Monitoring(EDiscoveries):
    """The experiments that e-BH rejects now.

    Attributes:
        n: Each experiment's number of observations.
        estimate: Its effect.
        lower: The lower limit of its own confidence sequence, which reaches the null unless the
            experiment is a discovery. NaN where there is none that agrees with the decision.
        upper: The upper limit.
        histories: Each experiment's looks, where they were given together.
        mismatch: From `monitor_counts`, True where the split between the arms is broken.

    Examples:
        >>> from soric import sequential
        >>> sequential.monitor_counts(["cart"], [267], [21307], [122], [21306]).estimate.round(4)
        array([0.0068])
    """

    n: Ints
    estimate: Floats
    lower: Floats
    upper: Floats
    histories: tuple[History, ...] = ()
    mismatch: Bools | None = None

    plots: ClassVar[tuple[str, ...]] = ("streams.experiments", "evidence.boundary")

    def columns(self) -> dict[str, Array]:
        own = {name: getattr(self, name) for name in ("n", "estimate", "lower", "upper")}
        return own | super().columns()

    def at_level(self, alpha: float) -> str | None:
        # Tuning by a sample size aims the bets at one level.
        return None if "n" in self.options else super().at_level(alpha)


def _decide(
    entry: Procedure,
    now: History,
    nulls: Any,
    promises: Iterable[Guarantee],
    found: EDiscoveries,
    **changes: Any,
) -> Monitoring:
    guarantee = replace(found.guarantee, assumptions=())
    for promise in dict.fromkeys(promises):
        guarantee = guarantee.assuming(*promise.assumptions, kind=promise.kind)
    weighting = filter(found.guarantee.assumes, (FIXED_WEIGHTS, SCALED_WEIGHTS))
    listed = dict.fromkeys([*guarantee.assumptions, *MONITORING, *weighting])
    lower, upper = monitoring.agreeing(now.lower, now.upper, nulls, found.rejected)
    inherited = {field.name: getattr(found, field.name) for field in fields(found)}
    inherited |= {"procedure": entry, "guarantee": replace(guarantee, assumptions=tuple(listed))}
    inherited |= {"log_e": now.log_e, "notes": (monitoring.OWN_INTERVALS,), **changes}
    return Monitoring(
        **inherited, n=now.n.astype(np.int64), estimate=now.estimate, lower=lower, upper=upper
    )


@documented(entries.MONITOR, _PLANNED)
def monitor(
    processes: Mapping[Any, EProcess] | Iterable[EProcess],
    *,
    weights: Data = None,
    m: int | None = None,
    alpha: float = 0.05,
) -> Monitoring:
    """Stopped e-BH: false discovery rate control over running experiments, whenever you look.

    The FDR holds for the list at the moment you stop, not for the union of the lists seen on the
    way. An experiment that has ended stays in with its last e-value; to keep a discovery on the
    list, stop updating it.

    Args:
        processes: The e-processes, by name or in a list. All that were begun must be here.
        weights: Fixed weights, one per experiment, as in `evalues.ebh`.

    Returns:
        The discoveries, with each experiment's estimate and interval.

    Examples:
        >>> from soric import sequential
        >>> cart = sequential.TwoProportions().update_counts(267, 21307, 122, 21306)
        >>> search = sequential.TwoProportions().update_counts(98, 1000, 103, 1000)
        >>> sequential.monitor({"cart": cart, "search": search}).rejected.tolist()
        [True, False]
    """
    labels, listed = row_labels(processes), list(processes)
    if isinstance(processes, Mapping):
        labels, listed = np.fromiter(processes, object, len(listed)), list(processes.values())
    same_labels(processes=labels, weights=row_labels(weights))
    rows, promises = [], []
    for position, process in enumerate(listed):
        if not isinstance(process, EProcess):
            raise InputError(
                "processes",
                f"processes[{position}] is a {type(process).__name__}, not an e-process. For "
                "plain e-values use soric.evalues.ebh.",
            )
        each = copy.copy(process)  # Another thread may update it meanwhile.
        limits = each.limits or (np.nan, np.nan)
        rows.append((each.n, each.log_evalue, each.estimate, *limits, each.null))
        promises.append(each.guarantee.assuming(each.stopping))
    *columns, nulls = np.array(rows, dtype=float).reshape(-1, 6).T
    now = History(*columns)
    found = ebh(exponential(now.log_e), weights=weights, m=m, alpha=alpha)
    return _decide(entries.MONITOR, now, nulls, promises, found, labels=labels)


@documented(entries.MONITOR_COUNTS, _PLANNED)
def monitor_counts(
    experiment: Data,
    successes_x: Data,
    n_x: Data,
    successes_y: Data,
    n_y: Data,
    *,
    cumulative: bool | None = None,
    split: float | None = None,
    alternative: Alternative = "two-sided",
    method: Literal["mixture", "plugin"] = "mixture",
    effect: float | None = None,
    n: int | None = None,
    baseline: float | None = None,
    m: int | None = None,
    alpha: float = 0.05,
) -> Monitoring:
    """Stopped e-BH for A/B tests of conversion rates, with one row per experiment and day.

    It controls the false discovery rate whenever you look. An experiment whose split between the
    arms is broken is no discovery. For other metrics and several arms see `soric.experiments`.

    Args:
        experiment: Each row's experiment. One experiment's rows must be in the order of time.
        successes_x: The first (treated) arm's successes in that row.
        n_x: Its trials. Each user is counted in one row only.
        successes_y: The second (control) arm's successes.
        n_y: Its trials. A row in which an arm has no new trials is left out.
        cumulative: Whether each row holds totals so far instead of that day's counts. By default
            they are the day's, and a table whose counts mostly rise is refused as ambiguous.
        split: The first arm's planned share. By default one within 45/55 is tested against even.
        method: As for `TwoProportions`.
        effect: The difference of rates expected.
        n: The sample size per arm expected.
        baseline: The rate expected.

    Returns:
        The discoveries, with each experiment's estimate, interval and `histories`.

    Examples:
        >>> from soric import sequential
        >>> days = ["cart", "cart"], [90, 70], [500, 400], [50, 35], [490, 410]
        >>> sequential.monitor_counts(*days).rejected.tolist()
        [True]
    """
    aligned(
        experiment=experiment, successes_x=successes_x, n_x=n_x, successes_y=successes_y, n_y=n_y
    )
    codes, names = as_groups(experiment, "experiment")
    rows = count_rows(successes_x, n_x, successes_y, n_y)
    check_length(rows[0], "successes_x", len(codes), "experiment")
    test = TwoProportions(
        alternative=alternative, method=method, effect=effect, n=n, baseline=baseline, alpha=alpha
    )
    order = np.argsort(np.unique(codes, return_index=True)[1])
    codes, names, looks = np.argsort(order)[codes], names[order], monitoring.places(codes)
    present = monitoring.empty_grid(len(names), looks.max(initial=0) + 1) > 0
    counts = np.zeros((4, *present.shape))
    present[codes, looks], counts[:, codes, looks] = True, rows
    if cumulative is None:
        steps = np.diff(counts)[:, present[:, 1:]]
        cumulative = monitoring.are_totals(steps[1::2], steps[::2])
    if cumulative:
        counts = np.take_along_axis(counts, monitoring.latest(present)[None], -1)
    sizes = counts[1::2] if cumulative else counts[1::2].cumsum(axis=-1)
    _refuse_looks((counts[::2] > counts[1::2]).any(axis=0), names, "more successes than trials")
    _refuse_looks(
        (sizes[..., 1:] < 0.99 * sizes[..., :-1]).any(axis=0), names, "totals that fall", 2
    )
    past = test.trace(*counts, cumulative=cumulative)
    share = np.nan if split is None else check_alpha(split, "split")
    checked, mismatch = monitoring.check_splits(sizes[0], sizes[1], np.full(len(names), share))
    mixed = _mixed(counts) if cumulative and method == "mixture" else np.zeros(len(names), bool)
    now = History(*(values[:, -1].copy() for values in vars(past).values()))
    void = mismatch | mixed
    now.log_e[void], now.lower[void], now.upper[void] = -np.inf, np.nan, np.nan
    new = np.diff(sizes, prepend=0) > 0
    notes = [
        Note(key, f"{sentence}: {_some(names[flags])}.")
        for key, flags, sentence in (
            ("mismatch", mismatch, "The split between the arms is broken, so there is no winner"),
            ("unchecked_split", ~checked, f"The split was not checked, without {option('split')}"),
            ("confounded", mixed, "The totals mix a change of split with one of baseline"),
        )
        if flags.any()
    ]
    if not cumulative and (lopsided := np.count_nonzero(new[0] != new[1])):
        sentence = f"Looks left out because only one arm had new users: {lopsided:,}."
        notes.append(Note("one_arm_looks", sentence))
    promise = test.guarantee
    if cumulative:
        promise = promise.assuming(monitoring.RUNNING_TOTALS, kind="asymptotic")
    options = {"method": method, "alternative": alternative, "effect": effect, "n": n}
    options |= {"baseline": baseline, "split": split}
    counted = present & (counts[1::2] > 0).all(axis=0)
    return _decide(
        entries.MONITOR_COUNTS,
        now,
        0.0,
        [promise],
        ebh(exponential(now.log_e), m=m, alpha=alpha),
        labels=names.astype(object),
        notes=(monitoring.OWN_INTERVALS, *notes),
        options={name: value for name, value in options.items() if value is not None},
        histories=tuple(
            History(*(values[row, kept] for values in vars(past).values()))
            for row, kept in enumerate(counted)
        ),
        mismatch=mismatch,
    )


def _mixed(totals: Floats) -> Bools:
    sizes = np.maximum(totals[1::2], 1)
    rates = totals[::2] / sizes
    se = np.sqrt((rates * (1 - rates) / sizes).sum(axis=0))[:, -1]
    return monitoring.confounded(totals[1], rates[0], totals[3], rates[1], se)


def _some(names: Array) -> str:
    return ", ".join(map(repr, names[:10].tolist())) + (" and more" if len(names) > 10 else "")


def _refuse_looks(bad: Any, names: Array, problem: str, first: int = 1) -> None:
    if bad.any():
        row, look = np.argwhere(bad)[0]
        where = f"Look {look + first} of the experiment {names.item(row)!r}"
        raise InputError("n_x", f"{where} has {problem}.")
