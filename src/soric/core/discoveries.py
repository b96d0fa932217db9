"""The result of testing many hypotheses."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.checks import TOLERANCE
from soric.core.results import Result, result_type
from soric.core.scales import Scale, reachable, to_log

_PREFIX = {"p": "", "log": "log_", "neglog10": "neglog10_"}


class _Decisions:
    """The field `rejected`. Given a function, it calls that when it is first read."""

    def __get__(self, result: Any, owner: Any = None) -> Any:
        if result is None:
            raise AttributeError("rejected")  # So that the field has no default.
        if callable(found := result.__dict__["rejected"]):
            found = result.__dict__["rejected"] = found()
        return found

    def __set__(self, result: Any, value: Any) -> None:
        result.__dict__["rejected"] = value


@result_type
class Discoveries(Result):
    """Which hypotheses are rejected, in the order and shape of the input.

    Attributes:
        rejected: True for a discovery. Where `adjusted` exists, exactly `adjusted <= alpha`.
        m: The number of tests counted, over all families.
        n_missing: How many inputs were missing.
        scale: The scale of `p` and `adjusted`.
        p: The p-values tested, where there were any.
        by: The family of each test, where `by=` gave separate ones.
        adjusted_source: The adjusted values, or what computes them when `adjusted` is first read.

    Examples:
        >>> import soric
        >>> found = soric.adjust([0.001, 0.02, 0.3])
        >>> found.rejected, found.n_rejected
        (array([ True,  True, False]), 2)
        >>> found.claim()
        '2 discoveries among 3 tests, with FDR <= 0.05 (finite-sample).'
    """

    rejected: Bools = _Decisions()  # type: ignore[assignment]
    m: int
    n_missing: int = 0
    scale: Scale = "p"
    p: Floats | None = None
    by: Array | None = None
    adjusted_source: Floats | Callable[[], Floats] | None = field(default=None)

    plots: ClassVar[tuple[str, ...]] = (
        "discoveries.ranks",
        "discoveries.histogram",
        "discoveries.levels",
    )

    @property
    def adjusted(self) -> Floats | None:
        """The smallest level at which each test is rejected; None where that is undefined."""
        source = self.adjusted_source
        if callable(source):
            source = source()
            # These free what the two were made from.
            object.__setattr__(self, "adjusted_source", source)
            object.__setattr__(self, "rejected", self.rejected)
        return source

    @property
    def n_rejected(self) -> int:
        """The number of discoveries."""
        return int(np.count_nonzero(self.rejected))

    def claim(self) -> str:
        found = display.counted(self.n_rejected, "discovery", "discoveries")
        found += f" among {display.counted(self.m, 'test')}, with {self.guarantee}"
        return f"{self.guarantee.qualified(found)}."

    def summary(self) -> dict[str, Any]:
        return {
            "scale": self.scale,
            "m": self.m,
            "n_missing": self.n_missing,
            "n_rejected": self.n_rejected,
        }

    def columns(self) -> dict[str, Array]:
        prefix = _PREFIX[self.scale]
        found = {
            "by": self.by,
            f"{prefix}p": self.p,
            f"{prefix}adjusted": self.adjusted,
            "rejected": self.rejected,
        }
        return {name: values.ravel() for name, values in found.items() if values is not None}

    def at_level(self, alpha: float) -> str | None:
        if self.adjusted is None:
            return None
        met = to_log(self.adjusted, self.scale) <= reachable(alpha, TOLERANCE, log=True)
        return display.counted(int(np.count_nonzero(met)), "discovery", "discoveries")

    def leading_rows(self, count: int) -> Ints:
        rejected = self.rejected.ravel()
        rows = np.flatnonzero(rejected) if rejected.any() else np.arange(rejected.size)
        evidence = self.adjusted if self.p is None else self.p
        if evidence is None:
            return rows[:count]
        return rows[display.smallest(to_log(evidence.ravel()[rows], self.scale), count)]
