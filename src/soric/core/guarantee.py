"""What a result promises, as data."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from soric.core.statements import Assumption

Kind: TypeAlias = Literal["finite-sample", "asymptotic", "model-based", "none"]
_STRONGEST_FIRST: tuple[Kind, ...] = ("finite-sample", "asymptotic", "model-based", "none")

VALID_PVALUES = Assumption("valid_pvalues", "Each null p-value is valid: P(p <= t) <= t.")
ANY_DEPENDENCE = Assumption("any_dependence", "The tests may depend on each other in any way.")
POSITIVE_DEPENDENCE = Assumption(
    "positive_dependence", "The tests are independent or positively dependent (PRDS)."
)
INDEPENDENCE = Assumption(
    "independence", "The null tests are independent of each other and of the rest."
)
FIXED_WEIGHTS = Assumption(
    "fixed_weights", "The weights were chosen without looking at the evidence that they weight."
)
SCALED_WEIGHTS = Assumption(
    "scaled_weights", "The stated mean weight is that of all m tests, shown or not."
)
NORMAL_INCREMENTS = Assumption(
    "normal_increments",
    "Under its null hypothesis each statistic is normal, with independent increments in the "
    "stated information, as those of means, rates and log-rank tests are in large samples.",
)
PLANNED_LOOKS = Assumption(
    "planned_looks",
    "The spending and the planned information were fixed beforehand, and the looks were timed "
    "without regard to the effects seen.",
)


def is_coverage(error_rate: str) -> bool:
    """Whether the rate is one that a guarantee bounds from below."""
    return error_rate.endswith("coverage")


@dataclass(frozen=True)
class Guarantee:
    """The promise attached to one call.

    Attributes:
        error_rate: What is controlled, such as "FDR", "FWER" or "coverage".
        level: The bound: an upper one for an error rate (0.05), a lower one for coverage (0.9).
        kind: "finite-sample", "asymptotic", "model-based" or "none".
        assumptions: What must be true, as sentences that each have a `key`.
        condition: An assumption that the data cannot confirm and the caller has not vouched for.
            Headlines end with it.

    Examples:
        >>> import soric
        >>> guarantee = soric.adjust([0.01, 0.4], 'holm').guarantee
        >>> print(guarantee)
        FWER <= 0.05 (finite-sample)
        >>> guarantee.assumptions[1]
        'The tests may depend on each other in any way.'
    """

    error_rate: str
    level: float
    kind: Kind
    assumptions: tuple[Assumption, ...]
    condition: str = ""

    @property
    def error_bound(self) -> float:
        """The level as a bound on errors: one minus a coverage level."""
        return 1 - self.level if is_coverage(self.error_rate) else self.level

    def assuming(self, *assumptions: Assumption, kind: Kind = "finite-sample") -> "Guarantee":
        """This guarantee with more `assumptions`, and no stronger than `kind`."""
        weakest = max(self.kind, kind, key=_STRONGEST_FIRST.index)
        return replace(self, kind=weakest, assumptions=(*self.assumptions, *assumptions))

    def assumes(self, assumption: Assumption) -> bool:
        """Whether it has an assumption with the key of `assumption`."""
        return any(each.key == assumption.key for each in self.assumptions)

    def replacing(self, old: Assumption, *new: Assumption) -> "Guarantee":
        """This guarantee with `new`, which may be nothing, where it has the key of `old`."""
        swapped = (new if each.key == old.key else (each,) for each in self.assumptions)
        return replace(self, assumptions=tuple(each for group in swapped for each in group))

    def if_independent(self) -> "Guarantee":
        """This guarantee, with independence as its `condition`."""
        return replace(self, condition="the tests are independent")

    def qualified(self, claim: str) -> str:
        """The `claim`, followed by the `condition` if there is one."""
        return f"{claim}, if {self.condition}" if self.condition else claim

    @property
    def headline(self) -> str:
        """The promise with its `condition`, as a claim ends."""
        return self.qualified(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The promise and its assumptions, ready for JSON."""
        return {
            "error_rate": self.error_rate,
            "level": self.level,
            "kind": self.kind,
            "assumptions": list(self.assumptions),
        } | ({"condition": self.condition} if self.condition else {})

    def __str__(self) -> str:
        if self.kind == "none":
            return f"no guarantee on {self.error_rate}"
        sign = ">=" if is_coverage(self.error_rate) else "<="
        return f"{self.error_rate} {sign} {self.level:.6g} ({self.kind})"
