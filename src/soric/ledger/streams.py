"""What a ledger can hold, and its e-processes as they stand in memory."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from soric import experiments, online, sequential
from soric.core.arrays import Array
from soric.core.checks import check_alpha
from soric.core.inputs import as_floats
from soric.core.statements import Assumption, InputError
from soric.ledger.records import Reading, check_name
from soric.ledger.store import Event, now

# The names under which classes are stored. Nothing else is ever built from a file.
RULES: dict[str, Any] = {
    "lond": online.LOND,
    "lord": online.LORD,
    "saffron": online.SAFFRON,
    "addis": online.ADDIS,
    "alpha-investing": online.AlphaInvesting,
    "elond": online.ELOND,
}
PROCESSES: dict[str, Any] = {
    "gaussian-mean": sequential.GaussianMean,
    "bounded-mean": sequential.BoundedMean,
    "t-test": sequential.TTest,
    "two-proportions": sequential.TwoProportions,
    "poisson-rate": sequential.PoissonRate,
    "product": sequential.Product,
    "comparison": experiments.Comparison,
}
# Options that a class gained after ledgers were stored, with the value that those go on with.
_AS_STORED: dict[str, dict[str, Any]] = {"addis": {"ties": "largest", "piles": False}}
_ADDED_LATER = Assumption(
    "added_later",
    "Whether and when an experiment was added did not depend on the results of the others.",
)


def build(stored: dict[str, Any], classes: dict[str, Any]) -> Any:
    """A new rule or e-process from its stored description."""
    if classes is PROCESSES:
        return classes[stored["method"]].from_settings(stored["options"])
    return classes[stored["method"]](**_AS_STORED.get(stored["method"], {}) | stored["options"])


def agrees(wanted: Any, stored: Any, key: str = "") -> bool:
    """Whether two descriptions are the same, but for options that the stored one predates."""
    if not (isinstance(wanted, dict) and isinstance(stored, dict)):
        return bool(wanted == stored)
    if key == "options" and stored.keys() < wanted.keys() and stored.get("method") == "plugin":
        wanted = wanted | {"method": "plugin"}  # It was the default when this ledger was made.
    same_keys = (
        stored.keys() <= wanted.keys() if key == "options" else stored.keys() == wanted.keys()
    )
    return same_keys and all(agrees(wanted[name], stored[name], name) for name in stored)


def _stored(fresh: Any, classes: dict[str, Any]) -> dict[str, Any]:
    name = next((name for name, cls in classes.items() if type(fresh) is cls), None)
    if name is None:
        choices = ", ".join(cls.__name__ for cls in classes.values())
        raise InputError(
            "subject", f"A ledger cannot hold {fresh!r} here; give a new one of {choices}."
        )
    if fresh.n_tests if classes is RULES else fresh.n:
        raise InputError(
            "subject", f"{fresh!r} has seen data already; a ledger starts from a new one."
        )
    if callable(fresh.settings.get("gamma")):
        raise InputError(
            "gamma", "A ledger cannot store a function; give gamma as an exponent or a list."
        )
    if getattr(fresh, "factor", None) is not None:
        raise InputError("factor", "A ledger cannot store a function; record the factors instead.")
    return {"method": name, "options": fresh.settings}


def settings_of(subject: Any, alpha: float | None) -> dict[str, Any]:
    """The stored description of a new rule, or of new e-processes by name."""
    if not isinstance(subject, Mapping):
        if alpha is not None:
            raise InputError(
                "alpha", "alpha is for a set of e-processes; an online rule has its own."
            )
        return {"kind": "online", **_stored(subject, RULES)}
    listed = {check_name(k, "A name"): _stored(each, PROCESSES) for k, each in subject.items()}
    if not listed or len(listed) < len(subject):
        raise InputError("subject", "Give at least one e-process, each under a name of its own.")
    level = check_alpha(0.05 if alpha is None else alpha)
    return {"kind": "experiments", "alpha": level, "experiments": listed}


class Experiments:
    """E-processes by name, with the ids of their batches."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.alpha = check_alpha(settings["alpha"])
        self.processes: dict[str, sequential.EProcess] = {
            name: build(each, PROCESSES) for name, each in settings["experiments"].items()
        }
        self.described: dict[str, Any] = dict(settings["experiments"])
        self._n_first = len(self.described)
        self.batches: dict[tuple[str, str], tuple[str, Reading]] = {}
        self.conclusion: list[str] | None = None

    def replay(self, events: Sequence[Event]) -> None:
        """Take up the stored states."""
        for event in events:
            detail = json.loads(event.detail or "")
            if event.action == "conclude":
                self.conclusion = list(detail["rejected"])
                continue
            experiment = event.experiment or ""
            if event.action == "add":
                self.described[experiment] = detail
                self.processes[experiment] = build(detail, PROCESSES)
                continue
            process = self.processes[experiment].restore(detail["state"])
            reading = Reading(
                experiment,
                event.id,
                process.n,
                process.log_evalue,
                process.pvalue,
                event.rejected == 1,
                event.time,
            )
            self.batches[experiment, event.id] = detail["digest"], reading

    def holds(self, wanted: dict[str, Any]) -> bool:
        """Whether these settings name the first experiments, and only such others as were added."""
        listed = wanted.get("experiments", {})
        first = list(self.described)[: self._n_first]
        stored = {name: self.described.get(name) for name in (*first, *listed)}
        return wanted.get("alpha") == self.alpha and agrees(listed, stored)

    def _require_open(self) -> None:
        if self.conclusion is not None:
            raise InputError(
                "concluded", "These experiments were concluded, and take no more data."
            )

    def add(self, experiment: str, process: Any) -> list[Event]:
        """Begin another experiment, unless it was begun with these settings."""
        wanted = _stored(process, PROCESSES)
        if experiment in self.described:
            if not agrees(wanted, self.described[experiment]):
                raise InputError("experiment", f"{experiment!r} was begun with other settings.")
            return []
        self._require_open()
        event = Event(now(), "add", "", experiment, detail=json.dumps(wanted))
        self.replay([event])
        return [event]

    def update(
        self, experiment: str, batch: str, action: str, data: Any, **options: Any
    ) -> list[Event]:
        """Call the process's method `action` on `data`, unless this batch is recorded."""
        if experiment not in self.processes:
            raise InputError(
                "experiment",
                f"There is no experiment {experiment!r}; begin it with add.",
            )
        digest = _digest(action, data)
        if (known := self.batches.get((experiment, batch))) is not None:
            if known[0] != digest:
                raise InputError(
                    "repeated_id",
                    f"The batch {batch!r} of {experiment!r} is recorded with other data. A record "
                    "never changes; new data need a new id.",
                )
            return []
        self._require_open()
        process = self.processes[experiment]
        if not hasattr(process, action):
            raise InputError(
                "experiment", f"{experiment!r} is a {type(process).__name__}, with no {action}."
            )
        getattr(process, action)(*data, **options)
        detail = json.dumps({"digest": digest, "state": process.state})
        event = Event(
            now(),
            action,
            batch,
            experiment,
            "log",
            process.log_evalue + 0.0,
            process.alpha,
            int(process.rejected),
            detail,
        )
        self.replay([event])
        return [event]

    def conclude(self) -> list[Event]:
        """Fix the list of discoveries, unless it is fixed."""
        if self.conclusion is not None:
            return []
        found = self.result()
        detail = json.dumps({"rejected": found.labels[found.rejected].tolist()})
        event = Event(now(), "conclude", "", level=self.alpha, detail=detail)
        self.replay([event])
        return [event]

    def result(self) -> sequential.Monitoring:
        """E-BH on the current e-values."""
        found = sequential.monitor(self.processes, alpha=self.alpha)
        if len(self.processes) == self._n_first:
            return found
        return replace(found, guarantee=found.guarantee.assuming(_ADDED_LATER))

    def columns(self) -> dict[str, Array]:
        """One row per batch."""
        kinds = {"experiment": object, "id": object, "n": int, "log_evalue": float}
        kinds |= {"pvalue": float, "rejected": bool, "time": object}
        readings = [reading for _, reading in self.batches.values()]
        return {k: np.array([getattr(r, k) for r in readings], kind) for k, kind in kinds.items()}


def _digest(action: str, data: Any) -> str:
    """A fingerprint that recognises a repeated batch without storing its observations."""
    digest = hashlib.sha256(action.encode())
    for values in data:
        numbers = as_floats(
            math.nan if values is None else values,
            "data",
            ndim=None,
            allow_missing=True,
            allow_infinite=True,
        )
        digest.update(numbers.size.to_bytes(8, "little"))
        digest.update((numbers + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()
