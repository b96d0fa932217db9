"""An online rule in a ledger.

A call reads one checkpoint and the records of its own ids, so its cost does not grow with the
history. `History` repeats every event instead, to check them or to show them.
"""

import sqlite3
from collections.abc import Iterable
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np

from soric.core.arrays import Array
from soric.core.statements import InputError
from soric.ledger.records import Decision, same_level
from soric.ledger.store import Event, Head, Store, now
from soric.ledger.streams import RULES, build
from soric.online.checkpoint import Resumable


class Entry(NamedTuple):
    """A test's place in the stream, and its latest event with that event's position."""

    turn: int
    seq: int
    event: Event

    def decision(self) -> Decision:
        """The record as users receive it."""
        event: Any = self.event
        rejected = event.rejected == 1
        return Decision(
            event.id, self.turn, event.value, event.scale, event.level, rejected, event.time
        )


class Tests:
    """A rule, the `entries` of the tests at hand, and the `events` that it has yet to store."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.driver = Resumable(build(settings, RULES))
        self.rule = self.driver.rule
        self.entries: dict[str, Entry] = {}
        self.events: list[Event] = []
        self._n_events = 0

    def load(self, store: Store, db: sqlite3.Connection, head: Head, names: list[str]) -> None:
        """Take up the file's checkpoint, and what it has on these tests."""
        counters, due, recall = store.read_checkpoint(db, head)
        self.driver.resume(
            counters, np.frombuffer(due, "<f8"), lambda: np.frombuffer(recall(), "<f8")
        )
        self.entries = {found[2].id: Entry(*found) for found in store.find_tests(db, names)}
        self.events, self._n_events = [], head.n_events

    def save(self, store: Store, db: sqlite3.Connection, head: Head, names: Iterable[str]) -> None:
        """Store the checkpoint at `head`, and the places of these tests."""
        counters, due, rewards = self.driver.checkpoint()
        store.write_checkpoint(
            db, head, counters, *(x.astype("<f8").tobytes() for x in (due, rewards))
        )
        store.index_tests(db, ((name, *self.entries[name][:2]) for name in names))

    def _record(self, turn: int, event: Event) -> None:
        self._n_events += 1
        self.entries[event.id] = Entry(turn, self._n_events, event)
        self.events.append(event)

    def start(self, name: str) -> None:
        """Open a test, unless it was opened before."""
        if name not in self.entries:
            level = self.driver.start()
            self._record(self.rule.n_tests, Event(now(), "start", name, level=level))

    def undecided(self, names: list[str], values: list[float], scale: str) -> dict[str, float]:
        """The tests that have no decision yet. The others must repeat their values."""
        fresh: dict[str, float] = {}
        for name, value in zip(names, values, strict=True):
            old = self.entries.get(name)
            if old and old.event.action == "test":
                known = old.event.value, old.event.scale
            else:
                known = fresh.setdefault(name, value), scale
            if known != (value, scale):
                raise InputError(
                    "repeated_id",
                    f"The test {name!r} already has {known[1]} = {known[0]!r}, not {scale} = "
                    f"{value!r}. A decision never changes; a new test needs a new id.",
                )
        return fresh

    def decide(self, fresh: dict[str, float], scale: str, check_order: bool) -> None:
        """Decide these tests in turn; those that are open, at the levels that they began with."""
        time = now()
        for was_open, run in groupby(fresh, self.entries.__contains__):
            names = list(run)
            values = [fresh[name] for name in names]
            if was_open:
                turns: Iterable[int] = [self.entries[name].turn for name in names]
                levels = [self.entries[name].event.level or 0.0 for name in names]
                rejected = [
                    int(self.driver.finish(turn - 1, level, value, scale))
                    for turn, level, value in zip(turns, levels, values, strict=True)
                ]
            else:
                turns = range(self.rule.n_tests + 1, self.rule.n_tests + 1 + len(names))
                levels, rejected = self.driver.test(values, scale, check_order)
            for turn, name, *outcome in zip(turns, names, values, levels, rejected, strict=True):
                self._record(turn, Event(time, "test", name, None, scale, *outcome))  # type: ignore[arg-type]

    def decisions(self, names: Iterable[str]) -> list[Decision]:
        """The decisions that these tests have, in the order in which they were made."""
        found = [self.entries[name] for name in self.entries.keys() & names]
        found.sort(key=lambda entry: entry.seq)
        return [entry.decision() for entry in found if entry.event.action == "test"]


class History(Tests):
    """Every test of a ledger, with a rule that has repeated them all."""

    def replay(self, events: list[Event]) -> None:
        """Repeat the events that come next, and require the stored decisions."""
        for (action, scale), run in groupby(events, lambda event: (event.action, event.scale)):
            stored: list[Any] = list(run)
            names, values = [e.id for e in stored], [e.value for e in stored]
            first = self.rule.n_tests + 1
            places: Iterable[Any]
            if action == "test" and len(set(names).difference(self.entries)) == len(names):
                # New tests, the usual case, need no second copy of their events.
                levels, rejected = self.driver.test(values, scale or "", False)
                places = zip(range(first, first + len(names)), count(self._n_events + 1))
                self._n_events += len(names)
            else:
                if action == "start":
                    for name in names:
                        self.start(name)
                else:
                    self.decide(self.undecided(names, values, scale or ""), scale or "", False)
                again: list[Any] = self.events
                levels, rejected = [e.level or 0 for e in again], [e.rejected for e in again]
                places, self.events = [self.entries[e.id][:2] for e in again], []
            for old, level, found, (turn, seq) in zip(
                stored, levels, rejected, places, strict=True
            ):
                if old.rejected != found or not same_level(old.level, level):
                    raise InputError("replay", f"the test {old.id!r} does not follow from the rest")
                self.entries[old.id] = Entry(turn, seq, old)

    def require_same_shortcuts(self, store: Store, db: sqlite3.Connection, head: Head) -> None:
        """Require the file's checkpoint, rewards and index to be those that its events give."""
        counters, due, recall = store.read_checkpoint(db, head)
        own_counters, *own = self.driver.checkpoint()
        for ours, stored in zip(own, (due, recall()), strict=True):
            theirs = np.frombuffer(stored, "<f8")
            if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-7, atol=1e-15):
                raise store.damaged("its checkpoint does not follow from its events")
        places = {name: entry[:2] for name, entry in self.entries.items()}
        if counters != own_counters or places != store.read_index(db):
            raise store.damaged("its index or counters do not follow from its events")

    def result(self) -> Any:
        """The rule's discoveries."""
        return self.rule.result(labels=np.array(list(self.entries), dtype=object))

    def columns(self) -> dict[str, Array]:
        """One row per test begun."""
        events = [entry.event for entry in self.entries.values()]
        return {
            "turn": np.arange(1, len(events) + 1),
            "id": np.array(list(self.entries), dtype=object),
            "value": np.array([event.value for event in events], dtype=float),
            "scale": np.array([event.scale for event in events], dtype=object),
            "level": np.array([event.level for event in events], dtype=float),
            "rejected": np.array([event.rejected == 1 for event in events], dtype=bool),
            "time": np.array([event.time for event in events], dtype=object),
        }
