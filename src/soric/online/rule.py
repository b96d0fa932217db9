"""What every online rule shares: checks, its history, and its results."""

import copy
from array import array
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Data, Floats, Labels
from soric.core.catalog import Procedure
from soric.core.checks import TOLERANCE, check_alpha, check_choice, refuse
from soric.core.discoveries import Discoveries
from soric.core.family import check_family
from soric.core.guarantee import INDEPENDENCE, Guarantee
from soric.core.inputs import as_numbers, pvalues_of
from soric.core.labels import row_labels
from soric.core.results import result_type
from soric.core.scales import to_log
from soric.core.state import Stateful, in_turn
from soric.core.statements import InputError, Note, option
from soric.online.gamma import Gamma, Sequence
from soric.online.order import refuse_sorted

_BLOCK = 1 << 14


@result_type
class OnlineDiscoveries(Discoveries):
    """The decisions of an online rule. There are no adjusted values.

    Attributes:
        levels: The level of each test; NaN where its value was missing.
        e: The e-values, for a rule that takes them. `p` is then 1 / e, at most 1.
        settings: The rule's keyword arguments, if these tests are its whole stream, made in turn.

    Examples:
        >>> from soric import online
        >>> online.LOND(gamma=[0.5, 0.5]).test_many([0.01, 0.3]).levels.tolist()
        [0.025, 0.05]
    """

    levels: Floats
    e: Floats | None = None
    settings: Mapping[str, Any] | None = None

    plots: ClassVar[tuple[str, ...]] = ("streams.levels", "discoveries.histogram")

    def columns(self) -> dict[str, Array]:
        shown = super().columns() if self.e is None else {"e": self.e}
        shown.pop("rejected", None)
        return {**shown, "level": self.levels, "rejected": self.rejected}

    def at_level(self, alpha: float) -> str | None:
        if self.settings is None:
            return None
        count = self.n_rejected
        if alpha != self.alpha:
            settings = {**self.settings, "alpha": alpha}
            if "w0" in settings:
                settings["w0"] = alpha * (settings["w0"] / self.alpha)
            values, scale = (self.p, self.scale) if self.e is None else (self.e, "e")
            rule = self.procedure.function(**settings)
            count = rule.test_many(values, scale=scale, check_order=False).n_rejected
        return display.counted(count, "discovery", "discoveries")


class OnlineRule(Stateful):
    """The base of the rules that decide tests in the order of their arrival.

    Threads take turns, a failed call changes nothing, and a copy shares nothing.

    Args:
        alpha: The FDR level.
        gamma: How it is spread over the tests.
        nonincreasing: Whether the terms of `gamma` must never rise.

    Attributes:
        n_rejected: The number of discoveries so far.

    Examples:
        >>> from soric import online
        >>> isinstance(online.LORD(), online.OnlineRule)
        True
    """

    procedure: ClassVar[Procedure]
    default_scale: ClassVar[str] = "p"

    def __init__(self, alpha: float, gamma: Gamma, *, nonincreasing: bool) -> None:
        self.alpha = check_alpha(alpha)
        self.n_rejected = 0
        self._overlapped = False
        self._earlier = 0  # Tests before a checkpoint, which the history lacks.
        self._gamma = Sequence(gamma, nonincreasing=nonincreasing)
        # One entry per test begun. Evidence is p, or 1 / e, and NaN while a test is open.
        self._evidence, self._levels, self._rejected = array("d"), array("d"), array("b")

    @property
    def level(self) -> float:
        """The level at which the next test will be made."""
        raise NotImplementedError

    @property
    def n_tests(self) -> int:
        """The number of tests begun so far."""
        return self._earlier + len(self._levels)

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this rule afresh."""
        return {"alpha": self.alpha, "gamma": self._gamma.setting}

    @property
    def guarantee(self) -> Guarantee:
        """The promise for the whole stream."""
        promise = self.procedure.guarantee(self.alpha)
        return promise.if_independent() if promise.assumes(INDEPENDENCE) else promise

    def _run(self, evidence: Iterable[float], count: int, slack: float) -> None:
        """Make `count` tests, and append each one's level and decision to the history."""
        raise NotImplementedError

    def _run_many(self, evidence: Floats, slack: float) -> None:
        """`_run` on an array."""
        self._run(_as_python_floats(evidence), len(evidence), slack)

    def _read(self, values: Data, scale: Any) -> tuple[Floats, float, tuple[Note, ...]]:
        """Checked evidence as plain p-values, the tolerance of its type, and notes on rounding."""
        # The named sequences spend little at levels near a grid's step, so only zeros need raising.
        family = check_family(values, scale=scale, lift=not isinstance(self._gamma.setting, str))
        evidence = np.exp(family.values) if family.log else family.values
        return evidence, family.tolerance, family.rounding

    def _read_one(self, value: Any, scale: str | None) -> tuple[float, float]:
        scale = scale or self.default_scale
        if scale == self.default_scale == "p" and isinstance(value, float) and 0 <= value <= 1:
            return float(value), TOLERANCE
        value = pvalues_of(value)
        if np.ndim(value):
            raise InputError("value", "This takes one value; for several, use test_many.")
        evidence, tolerance, _ = self._read(np.reshape(value, 1), scale)
        if np.isnan(evidence[0]):
            raise InputError("value", "The value is missing, so there is nothing to test.")
        return float(evidence[0]), tolerance

    @in_turn
    def test(self, value: float, *, scale: str | None = None) -> bool:
        """Decide the next test: True is a discovery. Bad input changes nothing.

        `value` is on the `scale` "p", "log" or "neglog10"; for e-values, "e" or "log".
        """
        evidence, tolerance = self._read_one(value, scale)
        self._run((evidence,), 1, 1 + tolerance)
        self._evidence.append(evidence)
        return bool(self._rejected[-1])

    def _extend(self, evidence: Floats, tolerance: float) -> int:
        """Make these tests, and give the position of the first in the history."""
        start = len(self._levels)
        try:
            self._run_many(evidence, 1 + tolerance)
        finally:  # After Ctrl-C, the history holds the tests that were made.
            self._evidence.frombytes(evidence[: len(self._levels) - start].tobytes())
        return start

    def _trial(self, evidence: Floats) -> Array:
        """Which of these tests would be rejected if they came next."""
        twin = copy.copy(self)
        start = twin._extend(evidence, TOLERANCE)
        return np.frombuffer(twin._rejected[start:], bool)

    def _check_order(self, evidence: Floats) -> None:
        """Decline next tests whose order follows their results."""
        refuse_sorted(evidence, self.alpha, self._trial)

    @in_turn
    def test_many(
        self,
        values: Data,
        *,
        scale: str | None = None,
        missing: str = "omit",
        check_order: bool = True,
    ) -> OnlineDiscoveries:
        """Decide the next tests, exactly as `test` would one at a time. Bad input changes nothing.

        But a 0 among rounded p-values is read as the most that rounds to it, and with a `gamma` of
        your own they are all raised, as in `soric.adjust`.

        Args:
            values: P-values, or e-values, in an order that does not depend on them.
            scale: As for `test`.
            missing: "omit" keeps a missing value's row and gives it no turn; "raise" refuses it.
            check_order: Raise `Declined` if the values are sorted, or nearly. Turn it off only for
                an order that was fixed before the data.
        """
        bare, scale = pvalues_of(values), scale or self.default_scale
        if np.ndim(bare) != 1:
            raise InputError("values", "test_many takes a list of values; for one, use test.")
        evidence, tolerance, rounding = self._read(values, scale)
        absent = np.isnan(evidence)
        if check_choice(missing, "missing", ("omit", "raise")) == "raise":
            refuse(absent, evidence, "values", f"{option('missing', 'raise')} allows none missing.")
        present = evidence[~absent]
        if check_order:
            self._check_order(present)
        start = self._extend(present, tolerance)
        levels, rejected = np.full(len(evidence), np.nan), np.zeros(len(evidence), dtype=bool)
        levels[~absent] = np.frombuffer(self._levels[start:])
        rejected[~absent] = np.frombuffer(self._rejected[start:], bool)
        whole = f"The guarantee is for the whole stream, with its {start:,} earlier tests."
        notes = [Note("earlier_tests", whole)] if start else []
        given = as_numbers(bare, "values")[0].copy()
        return self._describe(given, scale, levels, rejected, row_labels(bare), [*notes, *rounding])

    @in_turn
    def result(self, *, labels: Labels = None) -> OnlineDiscoveries:
        """Every test so far in order, named by any `labels`. An open test counts as missing."""
        given = np.array(self._evidence)
        if self.default_scale == "e":
            with np.errstate(divide="ignore", over="ignore"):
                given = 1 / given
        levels, rejected = np.array(self._levels), np.array(self._rejected, dtype=bool)
        return self._describe(given, self.default_scale, levels, rejected, labels, [])

    def _describe(
        self,
        given: Floats,
        scale: Any,
        levels: Floats,
        rejected: Array,
        labels: Labels,
        notes: list[Note],
    ) -> OnlineDiscoveries:
        fields: dict[str, Any] = {"p": given, "scale": scale}
        if self.default_scale == "e":
            logs = given if scale == "log" else to_log(given, "p")
            with np.errstate(over="ignore"):
                e = np.exp(given) if scale == "log" else given
            fields = {"p": np.exp(-np.maximum(logs, 0)), "e": e}
        options = {name: value for name, value in self.settings.items() if name != "alpha"}
        if not isinstance(options["gamma"], str | float):
            options["gamma"] = "custom"
        if self._gamma.length is not None and (levels == 0).any():
            spent = "The gamma list has run out: a test at level 0 cannot be rejected."
            notes.append(Note("gamma_spent", spent))
        n_missing = int(np.count_nonzero(np.isnan(given)))
        whole = len(given) - n_missing == self.n_tests and not self._overlapped
        return OnlineDiscoveries(
            procedure=self.procedure,
            guarantee=self.guarantee,
            alpha=self.alpha,
            notes=tuple(notes),
            options=options,
            labels=labels,
            rejected=rejected,
            m=len(given) - n_missing,
            n_missing=n_missing,
            levels=levels,
            settings=self.settings if whole else None,
            **fields,
        )

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.n_rejected:,} of {self.n_tests:,} tests rejected, "
            f"next level {self.level:.4g}; {self.guarantee.headline}>"
        )


def _as_python_floats(values: Floats) -> Iterable[float]:
    for start in range(0, len(values), _BLOCK):
        yield from values[start : start + _BLOCK].tolist()
