"""The base of every result, and the result types other than `Discoveries`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from soric.core import display, edges
from soric.core.arrays import Array, Bools, Floats, Ints, Labels
from soric.core.catalog import Procedure
from soric.core.checks import TOLERANCE, check_choice
from soric.core.guarantee import Guarantee
from soric.core.scales import reachable
from soric.core.statements import Note
from soric.core.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Class = TypeVar("_Class")


@dataclass_transform(
    frozen_default=True, kw_only_default=True, eq_default=False, field_specifiers=(field,)
)
def result_type(cls: type[_Class]) -> type[_Class]:
    """Declare a result class: frozen, with keyword-only fields and the shared `repr`."""
    return dataclass(frozen=True, kw_only=True, repr=False, eq=False)(cls)


@result_type
class Result:
    """What every procedure returns.

    A subclass supplies `claim`, `summary`, `columns` and `plots`; every view derives from them.

    Attributes:
        procedure: The catalog entry.
        guarantee: The promise for the call as made.
        alpha: The error level asked for.
        notes: What else the user should know, as sentences that each have a `key`.
        seed: The seed that repeats a random result.
        options: The settings that shaped the result, as plain values.
        labels: A name for each row, where the input had them.
    """

    procedure: Procedure
    guarantee: Guarantee
    alpha: float
    notes: tuple[Note, ...] = ()
    seed: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Labels = None

    # "module.function" among the plots; the function's name is the kind. First is the default.
    plots: ClassVar[tuple[str, ...]] = ()
    # Whether the level was fixed in a protocol, so that a report must not suggest others.
    confirmatory: ClassVar[bool] = False

    @property
    def method(self) -> str:
        """The procedure's short name."""
        return self.procedure.short_name

    def claim(self) -> str:
        """The finding, in one sentence."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """The values that describe the result as a whole."""
        return {}

    def columns(self) -> dict[str, Array]:
        """The values that describe each row, as 1-D arrays."""
        raise NotImplementedError

    def tables(self) -> dict[str, dict[str, Array]]:
        """Further tables for the report, by title."""
        return {}

    def leading_rows(self, count: int) -> Ints:
        """Positions of the rows that a reader wants to see first."""
        return np.arange(min(count, len(next(iter(self.columns().values())))))

    def in_words(self) -> list[str]:
        """The findings in sentences for a reader without statistics, where a result has them."""
        return []

    def describe(self) -> str:
        """A methods paragraph fit for a paper."""
        settings = dict(self.options) | ({} if self.seed is None else {"seed": self.seed})
        listed = ", ".join(f"{name} = {display.cell(value)}" for name, value in settings.items())
        opening = (
            f"We applied {self.procedure.title} ({self.procedure.source})"
            f"{' with ' + listed if listed else ''}, using soric {__version__}."
        )
        promise = f"It guarantees {self.guarantee} under the following assumptions."
        if self.guarantee.kind == "none":
            promise = f"As called, it gives {self.guarantee}."
        finding = f"Result: {self.claim()}"
        return " ".join([opening, promise, *self.guarantee.assumptions, finding, *self.notes])

    def to_frame(self, backend: str | None = None) -> Any:
        """The rows as a frame: "pandas" if the input was, else "polars"; or "pyarrow"."""
        return display.frame(self.columns(), self.labels, backend)

    def to_dict(self, *, rows: bool = True) -> dict[str, Any]:
        """The result as strict JSON: missing values are None, infinities "inf" and "-inf"."""
        fields = {"method": self.method, "alpha": self.alpha, **self.summary()}
        fields |= {"guarantee": self.guarantee.to_dict(), "notes": self.notes}
        fields |= {"options": self.options, "seed": self.seed}
        if rows:
            fields |= {"labels": self.labels, **self.columns()}
        return {name: display.plain(value) for name, value in fields.items()}

    def plot(self, kind: str | None = None, **options: Any) -> "Figure":
        """Draw the result. An unknown `kind` gives an error that lists the kinds."""
        modules = {name: module for module, _, name in (p.rpartition(".") for p in self.plots)}
        chosen = check_choice(kind or next(iter(modules)), "kind", modules)
        draw = edges.find("plots", f"{modules[chosen]}.{chosen}")
        return draw(self, **options)  # type: ignore[no-any-return]

    def report(self, path: str | PathLike[str], *, inputs: Sequence[Any] = ()) -> None:
        """Write one self-contained HTML page on the result.

        `inputs` are the files or arrays analysed, whose hashes the page records.
        """
        edges.find("report", "write_report")(self, path, inputs=inputs)

    def at_level(self, alpha: float) -> str | None:
        """What another level would have given, in a few words; None if that takes a new run."""
        return None

    def _preview(self) -> tuple[list[str], list[list[str]]]:
        lines = [self.claim(), f"Guarantee: {self.guarantee}"]
        lines += [f"Assumes: {sentence}" for sentence in self.guarantee.assumptions]
        lines += [f"Note: {note}" for note in self.notes]
        return lines, display.rows(self.columns(), self.labels, self.leading_rows(5))

    def __repr__(self) -> str:
        return display.as_text(f"{type(self).__name__} ({self.procedure.name})", *self._preview())

    def _repr_html_(self) -> str:
        return display.as_html(f"{type(self).__name__} ({self.procedure.name})", *self._preview())


@result_type
class Test(Result):
    """One test, or with `axis=` or `by=` an array of separate tests.

    Attributes:
        statistic: The test statistic.
        log_pvalue: The natural logarithm of the p-value, which does not underflow.

    Examples:
        >>> import soric
        >>> found = soric.global_tests.fisher([0.01, 0.2, 0.3])
        >>> round(found.pvalue, 4), found.rejected
        (0.0216, True)
    """

    __test__ = False  # Users' test modules import this class; pytest must not collect it.

    statistic: Any
    log_pvalue: Any

    plots: ClassVar[tuple[str, ...]] = ("basic.pvalues",)

    @property
    def pvalue(self) -> Any:
        """The p-value."""
        return (
            np.exp(self.log_pvalue) if np.ndim(self.log_pvalue) else float(np.exp(self.log_pvalue))
        )

    @property
    def rejected(self) -> Any:
        """Whether the p-value is at most `alpha`."""
        met = np.less_equal(self.log_pvalue, reachable(self.alpha, TOLERANCE, log=True))
        return met if met.ndim else bool(met)

    def claim(self) -> str:
        if np.ndim(self.log_pvalue):
            found = (
                f"{np.count_nonzero(self.rejected):,} of {np.size(self.log_pvalue):,} separate "
                f"tests reject at level {self.alpha:g}"
            )
            return self.guarantee.qualified(f"{found}, with no correction across them") + "."
        verdict = "rejected" if self.rejected else "not rejected"
        shown = display.pvalue_text(self.log_pvalue)
        found = f"The null hypothesis is {verdict} at level {self.alpha:g} (p = {shown})"
        return f"{self.guarantee.qualified(found)}."

    def summary(self) -> dict[str, Any]:
        if np.ndim(self.log_pvalue):
            return {"n_tests": np.size(self.log_pvalue)}
        return {name: values[0] for name, values in self.columns().items()}

    def columns(self) -> dict[str, Array]:
        names = ("statistic", "pvalue", "log_pvalue", "rejected")
        return {name: np.ravel(getattr(self, name)) for name in names}

    def leading_rows(self, count: int) -> Ints:
        return display.smallest(np.ravel(self.log_pvalue), count)

    def at_level(self, alpha: float) -> str | None:
        met = np.less_equal(self.log_pvalue, reachable(alpha, TOLERANCE, log=True))
        if met.ndim:
            return f"{np.count_nonzero(met):,} of {met.size:,} reject"
        return "rejected" if met else "not rejected"

    def to_dict(self, *, rows: bool = True) -> dict[str, Any]:
        return super().to_dict(rows=rows and np.ndim(self.log_pvalue) > 0)


@result_type
class Intervals(Result):
    """Intervals, which are infinite where nothing can be certified.

    Attributes:
        lower: Lower limits.
        upper: Upper limits.
        estimate: Point estimates, where they exist.
        se: Standard errors, where they exist.
        pvalue: P-values, where they exist.
        indices: Positions in the input, where only some have an interval.

    Examples:
        >>> import soric
        >>> found = soric.selective.fcr([4.0, 0.2, -0.5], 1, top=1)
        >>> found.lower.round(2), found.upper.round(2)
        (array([1.61]), array([6.39]))
    """

    lower: Floats
    upper: Floats
    estimate: Floats | None = None
    se: Floats | None = None
    pvalue: Floats | None = None
    indices: Ints | None = None

    plots: ClassVar[tuple[str, ...]] = ("basic.forest",)

    def claim(self) -> str:
        return f"{display.counted(self.lower.size, 'interval')} with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        return {"n_intervals": self.lower.size}

    def columns(self) -> dict[str, Array]:
        names = ("indices", "estimate", "se", "lower", "upper", "pvalue")
        return {name: found for name in names if (found := getattr(self, name)) is not None}


@result_type
class Sets(Result):
    """Prediction sets.

    Attributes:
        members: Boolean, rows by classes.
        classes: The class of each column.

    Examples:
        >>> import soric
        >>> chances = [[0.9, 0.1], [0.2, 0.8]] * 10
        >>> soric.conformal.sets(chances, [0, 1] * 10, [[0.95, 0.05]]).members
        array([[ True, False]])
    """

    members: Bools
    classes: Array

    plots: ClassVar[tuple[str, ...]] = ("basic.sizes",)

    @property
    def sizes(self) -> Ints:
        """The number of classes in each set."""
        counts: Ints = self.members.sum(axis=1)
        return counts

    def claim(self) -> str:
        sets = display.counted(len(self.members), "prediction set")
        return f"{sets} with {self.guarantee.headline}."

    def summary(self) -> dict[str, Any]:
        mean_size = self.sizes.mean() if len(self.members) else None
        return {"n_sets": len(self.members), "mean_size": mean_size, "classes": self.classes}

    def columns(self) -> dict[str, Array]:
        held = {f"has_{name}": self.members[:, j] for j, name in enumerate(self.classes)}
        return {"size": self.sizes, **held}
