"""A stream of decisions that outlives the process that makes them."""

import copy
import gc
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeVar

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Data
from soric.core.checks import TOLERANCE, check_choice, check_length, check_number
from soric.core.evalues import refuse_aggregate
from soric.core.inputs import as_floats, pvalues_of
from soric.core.labels import aligned
from soric.core.reporting import zero_on
from soric.core.rounding import zero_reading
from soric.core.state import Stateful, in_turn
from soric.core.statements import Declined, InputError
from soric.ledger.online_tests import History, Tests
from soric.ledger.records import Decision, Reading, check_name
from soric.ledger.store import Event, Store
from soric.ledger.streams import Experiments, agrees, settings_of
from soric.online import OnlineDiscoveries, OnlineRule
from soric.sequential import EProcess, Monitoring

_Answer = TypeVar("_Answer")
# What rebuilds each kind of ledger from its events.
_KINDS: dict[str, Any] = {"online": History, "experiments": Experiments}


@contextmanager
def _uncollected() -> Iterator[None]:
    """Records hold no cycles, and searching them for some takes as long as reading them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Ledger(Stateful):
    """An online rule, or a set of e-processes, kept in one SQLite file.

    What a call returns is on disk first, and never changes. Any number of threads and processes
    may use one file; each call sees all earlier ones. No connection stays open between calls, so
    there is nothing to close. A damaged, foreign or newer file raises `LedgerError`, untouched.
    A test reads only the records that it needs; `check` reads them all.

    Args:
        path: The file. Keep it on a local disk: network file systems may not lock it.
        subject: A new online rule, or a mapping from names to new e-processes. With it, a missing
            file is made, and an existing one must have the same settings. It is not changed.
        alpha: For e-processes, the FDR level over all of them; by default 0.05.
        timeout: How many seconds to wait for another writer.

    Examples:
        >>> from soric import online
        >>> from soric.ledger import Ledger
        >>> Ledger("tests.db", online.SAFFRON()).test("exp-41", 0.0004).rejected
        True
        >>> Ledger("tests.db").result().n_rejected
        1
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        subject: OnlineRule | Mapping[Any, EProcess] | None = None,
        *,
        alpha: float | None = None,
        timeout: float = 60.0,
    ) -> None:
        self._store = Store(path, check_number(timeout, "timeout", positive=True))
        self._stream: History | Experiments | None = None
        self._tests: Tests | None = None
        if subject is None and alpha is not None:
            raise InputError(
                "alpha", "alpha is fixed when a ledger is made; give it with the e-processes."
            )
        wanted = None if subject is None else settings_of(subject, alpha)
        if wanted is not None:
            self._store.create(wanted)
        with self._store.transaction(write=False) as db:
            text, self._origin = self._store.read_settings(db)
        self._head = self._origin
        with self._making_sense():
            self._settings: dict[str, Any] = json.loads(text)
            self._kind = _KINDS[self._settings["kind"]]
        differs = wanted is not None and not agrees(wanted, self._settings)
        if differs and not (self._kind is Experiments and self._read(lambda s: s.holds(wanted))):
            raise InputError(
                "subject",
                f"{self._store.name} was made with other settings, which cannot change. Open it "
                "with Ledger(path) and read its .settings, or use a new file.",
            )

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        subject: OnlineRule | Mapping[Any, EProcess],
        *,
        alpha: float | None = None,
    ) -> Self:
        """Make a new ledger from `path`, `subject` and `alpha`. An existing file is an error."""
        if not Store(path, 1).create(settings_of(subject, alpha)):
            raise FileExistsError(f"{os.fspath(path)} exists already; a ledger is never replaced.")
        return cls(path)

    @contextmanager
    def _making_sense(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise self._store.damaged(f"its records make no sense ({error})") from None

    @_uncollected()
    def _catch_up(self, db: Any) -> Any:
        """The stream with every stored event. It stays unset until the caller has finished."""
        stream, self._stream = self._stream, None
        events, self._head = self._store.read_events(db, self._head if stream else self._origin)
        with self._making_sense():
            stream = stream or self._kind(self._settings)
            stream.replay(events)
        return stream

    @in_turn
    def _read(self, answer: Callable[[Any], _Answer], kind: type | None = None) -> _Answer:
        self._require(kind)
        with self._store.transaction(write=False) as db:
            self._stream = self._catch_up(db)
        return answer(self._stream)

    @in_turn
    def _write(
        self, change: Callable[[Experiments], list[Event]], answer: Callable[[Experiments], _Answer]
    ) -> _Answer:
        self._require(Experiments)
        with self._store.transaction(write=True) as db:
            stream = self._catch_up(db)
            events = change(stream)
            if events and not self._store.is_current(db):  # Version 1 has no such states.
                self._store.upgrade(db)
            self._head = self._store.append(db, self._head, events)
        self._stream = stream  # After any failure, memory is rebuilt from the file.
        return answer(stream)

    @in_turn
    def _with_tests(
        self, names: list[str], work: Callable[[Tests], _Answer], *, write: bool = True
    ) -> _Answer:
        """Do `work` on the rule as it stands and the records of `names`, and store what it adds."""
        self._require(History)
        store = self._store
        with store.transaction(write=write) as db:
            head = store.head(db)
            if resumed := store.has_checkpoint(db):
                with self._making_sense():
                    tests = self._tests = self._tests or Tests(self._settings)
                tests.load(store, db, head, names)
            else:
                tests = self._catch_up(db)
            answer = work(tests)
            if tests.events:
                if not store.is_current(db):
                    store.upgrade(db)
                head = store.append(db, head, tests.events)
                tests.save(
                    store, db, head, [e.id for e in tests.events] if resumed else tests.entries
                )
        return answer

    def _require(self, kind: type | None) -> None:
        if kind not in (None, self._kind):
            held = (
                "an online rule; use test" if self._kind is History else "e-processes; use update"
            )
            raise InputError("kind", f"{self._store.name} holds {held}.")

    @property
    def settings(self) -> dict[str, Any]:
        """What the ledger was made with, as it is stored."""
        return copy.deepcopy(self._settings)

    @property
    def level(self) -> float:
        """The level of the next test, unless another writer comes first."""
        return self._with_tests([], lambda tests: tests.rule.level, write=False)

    @in_turn
    @_uncollected()
    def check(self) -> int:
        """Check the whole file, repeat every decision in it, and give the number of its events."""
        store, self._stream = self._store, None
        with store.transaction(write=False) as db:
            store.check_pages(db)
            stream = self._catch_up(db)
            if self._kind is History and store.has_checkpoint(db):
                stream.require_same_shortcuts(store, db, self._head)
        self._stream = stream
        return self._head.n_events

    def test(self, test_id: str | int, value: float, *, scale: str | None = None) -> Decision:
        """Decide the test `test_id`, or finish one begun with `start`, and record it.

        `value` and `scale` are as for the rule's `test`. Repeating an id with the same value gives
        the stored decision; another value is an error.
        """
        if np.ndim(value := pvalues_of(value)):
            raise InputError("value", "test takes one value; for several, use test_many.")
        return self.test_many([test_id], np.reshape(value, 1), scale=scale)[0]

    def test_many(
        self,
        ids: Iterable[str | int],
        values: Data,
        *,
        scale: str | None = None,
        check_order: bool = True,
    ) -> list[Decision]:
        """`test` for each of `ids` and `values` in turn: all are recorded, or none.

        `scale` and `check_order` are as for the rule's `test_many`. A p-value of 0 among rounded
        ones is declined, as a record could not be put right later.
        """
        refuse_aggregate(values, "An online rule")
        labels = aligned(ids=ids, values=(values := pvalues_of(values)))
        names = [check_name(name, "A test id") for name in ids]
        if labels is not None and not hasattr(ids, "iloc"):
            _refuse_other_order(names, labels)
        numbers = as_floats(values, "values", allow_infinite=True)
        check_length(numbers, "values", len(names), "ids")
        if (given := np.asarray(values)).dtype == np.float32:
            numbers = given.ravel().astype(str).astype(float)  # So that a float32 0.05 means 0.05.
        listed = (numbers + 0.0).tolist()  # SQLite does not keep the sign of -0.0.

        def decide(tests: Tests) -> list[Decision]:
            unit = scale or tests.rule.default_scale
            fresh = tests.undecided(names, listed, unit)
            tests.decide(fresh, unit, check_order)
            if tests.rule.default_scale == "p":
                _refuse_rounded_zero(fresh, numbers, unit)
            return [tests.entries[name].decision() for name in names]

        return self._with_tests(names, decide)

    def start(self, test_id: str | int) -> float:
        """For LOND and e-LOND: begin `test_id`, whose value comes later, and return its level."""
        name = check_name(test_id, "A test id")

        def begin(tests: Tests) -> float:
            tests.start(name)
            return tests.entries[name].event.level or 0.0

        return self._with_tests([name], begin)

    def decisions(self, ids: Iterable[str | int] | None = None) -> list[Decision]:
        """Every decision, or those that `ids` have, in the order in which they were made."""
        if ids is None:
            return self._read(lambda history: history.decisions(history.entries), History)  # type: ignore[no-any-return]
        names = [check_name(name, "A test id") for name in ids]
        return self._with_tests(names, lambda tests: tests.decisions(names), write=False)

    def add(self, experiment: str | int, process: EProcess) -> None:
        """Begin one more `experiment`, with a new `process`. Repeating this changes nothing.

        The family grows, so a discovery can leave the list.
        """
        name = check_name(experiment, "An experiment's name")
        self._write(lambda stream: stream.add(name, process), lambda _: None)

    def _update(
        self, experiment: Any, batch_id: Any, action: str, data: Any, new_users: bool = False
    ) -> Reading:
        key = check_name(experiment, "An experiment's name"), check_name(batch_id, "A batch id")
        options = {"cumulative": False} if new_users else {}
        return self._write(
            lambda stream: stream.update(key[0], key[1], action, data, **options),
            lambda stream: stream.batches[key][1],
        )

    def update(
        self,
        experiment: str | int,
        batch_id: str | int,
        x: Data = None,
        y: Data = None,
        *more: Data,
    ) -> Reading:
        """Record `x`, `y` and any `more` arguments of one `experiment`'s `update`, in its order.

        Repeating a `batch_id` with the same data gives the stored reading; other data are an
        error. The file keeps the process's sums and a fingerprint, not the observations.
        """
        data = (x,) if y is None and not more else (x, y, *more)
        return self._update(experiment, batch_id, "update", data)

    def update_counts(
        self,
        experiment: str | int,
        batch_id: str | int,
        *counts: Data,
        cumulative: Literal[False] | None = None,
    ) -> Reading:
        """`update` for `experiment` and `batch_id`, with the `counts` of its `update_counts`.

        Batches that look like running totals are refused, unless `cumulative` is False.
        """
        vouched = check_choice(cumulative, "cumulative", (None, False)) is not None
        return self._update(experiment, batch_id, "update_counts", counts, vouched)

    def update_summary(
        self,
        experiment: str | int,
        batch_id: str | int,
        *summary: Data,
        cumulative: Literal[False] | None = None,
    ) -> Reading:
        """`update` for `experiment` and `batch_id`, with the `summary` of its `update_summary`.

        Batches that look like running totals are refused, unless `cumulative` is False.
        """
        vouched = check_choice(cumulative, "cumulative", (None, False)) is not None
        return self._update(experiment, batch_id, "update_summary", summary, vouched)

    def update_totals(self, experiment: str | int, batch_id: str | int, *totals: Data) -> Reading:
        """`update` for `experiment` and `batch_id`, with the `totals` of its `update_totals`."""
        return self._update(experiment, batch_id, "update_totals", totals)

    def process(self, experiment: str | int) -> EProcess:
        """A copy of the e-process of `experiment` as it stands. Updating it records nothing."""
        name = check_name(experiment, "An experiment's name")
        found = self._read(lambda stream: copy.deepcopy(stream.processes.get(name)), Experiments)
        if not isinstance(found, EProcess):
            raise InputError("experiment", f"There is no experiment {name!r}.")
        return found

    def conclude(self) -> Monitoring:
        """Stop all experiments for good, and record e-BH's list as the final one."""
        return self._write(Experiments.conclude, Experiments.result)

    def result(self) -> OnlineDiscoveries | Monitoring:
        """The rule's discoveries so far, or e-BH on the e-processes as they stand."""
        return self._read(lambda stream: stream.result())  # type: ignore[no-any-return]

    def columns(self) -> dict[str, Array]:
        """The history: one row per test, or one per batch."""
        return dict(self._read(lambda stream: stream.columns()))

    def to_frame(self, backend: str | None = None) -> Any:
        """The history as a frame. `backend` is "polars" (the default), "pandas" or "pyarrow"."""
        return display.frame(self.columns(), None, backend)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is another handle on the same file."""
        kept = {name: value for name, value in vars(self).items() if name != "_turn"}
        return kept | {"_stream": None, "_tests": None}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Nothing is left to close or to save."""

    def __repr__(self) -> str:
        held = self._settings.get("method", "e-processes")
        return f"<Ledger {self._store.name!r}: {held}>"


def _refuse_other_order(names: list[str], labels: Any) -> None:
    """Values that are labelled by the ids themselves must have them in the same order."""
    own = [str(label).strip() for label in labels]
    # Row numbers are no ids, even where the two look alike.
    if own != names and set(own) == set(names) and type(labels).__name__ != "RangeIndex":
        raise InputError(
            "values", "values is labelled by the ids, in another order. Reindex it to match."
        )


def _refuse_rounded_zero(fresh: dict[str, float], p: Array, scale: Any) -> None:
    zero = next((name for name, value in fresh.items() if value == zero_on(scale)), None)
    if zero is not None and zero_reading(p, scale, TOLERANCE):
        raise Declined(
            "rounded_zero",
            f"The test {zero!r} has p = 0 among p-values that look rounded, so it would be a "
            "discovery at any level. Give it unrounded, or as a bound such as 0.0005 (in a file, "
            "also 0.000).",
        )
