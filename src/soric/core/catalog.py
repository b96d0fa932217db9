"""The one list of procedures, from which choices, docs and validity tests derive."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

from soric.core.calls import Call, Given
from soric.core.guarantee import Guarantee, Kind, is_coverage
from soric.core.statements import Assumption, InputError
from soric.core.steps import Steps

# A short name that two families share, such as "bonferroni", means the earlier family's.
FAMILIES = (
    "fdr",
    "fwer",
    "global_tests",
    "structured",
    "evalues",
    "sequential",
    "online",
    "knockoffs",
    "conformal",
    "debiased",
    "selective",
    "llm",
    "genomics",
    "experiments",
    "features",
)

Claim: TypeAlias = Literal["discoveries", "test", "intervals", "prediction", "features", "bound"]
Evidence: TypeAlias = Literal["p", "z", "e", "estimates", "data", "scores", "text"]
Dependence: TypeAlias = Literal["any", "positive", "known", "independent", "exchangeable"]
SideInformation: TypeAlias = Literal["weights", "covariate", "groups", "order", "studies"]
# "dominant" rejects all that the usual choice does. "narrow" answers a narrower question than its
# claim, or is a building block.
Rank: TypeAlias = Literal["dominant", "usual", "other", "narrow"]


@dataclass(frozen=True)
class Twin:
    """A broken form of a procedure, which an audit must catch.

    Attributes:
        factor: How many times its level it runs at.
        options: Keyword arguments that break it.
        reason: Why twice the level is not enough to exceed it, where the twin is another.

    Examples:
        >>> from soric import audit
        >>> audit.Twin().factor
        2.0
    """

    factor: float = 2.0
    options: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""


@dataclass(frozen=True)
class Audit:
    """One simulation that a procedure is put through.

    Attributes:
        scenario: A name in `soric.audit.scenarios`.
        settings: Changes to the scenario, such as `{"signals": 0}`.
        options: Keyword arguments for the procedure.
        min_power: Power that the procedure must reach; 0 only where there is nothing to find.
        n_reps: Repetitions in the default or strict tests. 0 leaves it to the long tests.
        covered: False where the procedure is misused, or its assumptions fail in a way that no
            data could reveal. It then shows the consequence, and need not hold.
        ordinary: The features of real data that the scenario has, such as ("skew", "small n").
            The procedure must hold its level or decline, whether or not its theorem applies.
        twin: A broken form that must fail this audit under the strict rule.
    """

    scenario: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    min_power: float = 0.0
    n_reps: int = 300
    covered: bool = True
    ordinary: tuple[str, ...] = ()
    twin: Twin | None = None


@dataclass(frozen=True)
class Variant:
    """Another way to call a procedure.

    Attributes:
        options: Its keyword arguments.
        dependence: The widest dependence that it allows, where that changes.
        error_rate: What it controls, likewise.
        kind: The kind of its guarantee, likewise.
        purpose: When to choose it, likewise.
        title: Its name in a sentence, likewise.
        source: Its papers, likewise.
    """

    options: Mapping[str, Any]
    dependence: Dependence | None = None
    error_rate: str | None = None
    kind: Kind | None = None
    purpose: str | None = None
    title: str | None = None
    source: str | None = None


UNDER_ANY_DEPENDENCE = Variant({"dependence": "any"}, dependence="any")


@dataclass(frozen=True, kw_only=True, eq=False)
class Procedure:
    """A catalog entry: all that the chooser, the command, the docs and the tests know of a method.

    Attributes:
        name: Its path under `soric`, such as "fdr.bh".
        title: Its name in a sentence: "the Benjamini-Hochberg procedure".
        purpose: When to choose it, in one sentence.
        error_rate: What it controls under default options.
        kind: The kind of that guarantee.
        assumptions: What that guarantee needs.
        source: The papers, by author and year.
        references: The same in full.
        call: Its plainest call.
        variants: The calls that change its guarantee.
        claim: The sort of statement it makes.
        evidence: What it takes.
        dependence: The widest dependence that the default guarantee allows.
        audits: The simulations that check it.
        not_ordinary: Features of real data that have no audit, each with the reason: its input
            cannot have them, or an assumption that no data could check rules them out.
        most_audited: The family size for general audits, where its work grows fast with that.
        needs: Side information it cannot run without.
        accepts: Side information it can use.
        passes: The keywords for side information, where that is not passed under its own name.
        over_time: Whether it is for evidence that arrives over time.
        rank: Its place among others that fit as well: "dominant", "usual", "other" or "narrow".
        default_for: The side information with which `soric adjust` runs it unless told.
        caveat: What the chooser adds about it.
        rule: Its step rule, if it has one.
        in_passes: The options that it takes in passes over files; None if it cannot run so.
        stable: Whether moving a rejected statistic, while it stays rejected, changes no count.
        aliases: Other packages' spellings.
    """

    name: str
    title: str
    purpose: str
    error_rate: str
    kind: Kind = "finite-sample"
    assumptions: tuple[Assumption, ...]
    source: str
    references: tuple[str, ...] = ()
    call: Call
    variants: tuple[Variant, ...] = ()
    claim: Claim
    evidence: Evidence
    dependence: Dependence
    audits: tuple[Audit, ...]
    not_ordinary: Mapping[str, str] = field(default_factory=dict)
    most_audited: int | None = None
    needs: tuple[SideInformation, ...] = ()
    accepts: tuple[SideInformation, ...] = ()
    passes: Mapping[SideInformation, Mapping[str, Any]] = field(default_factory=dict)
    over_time: bool = False
    rank: Rank = "other"
    default_for: Literal["nothing", "covariate", "covariates", "layers"] | None = None
    caveat: str = ""
    rule: Steps | None = None
    in_passes: tuple[str, ...] | None = None
    stable: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def example(self) -> str:
        """A line of Python that calls it."""
        return self.call.line(f"soric.{self.name}")

    def forms(self, known: Iterable[SideInformation] = ()) -> Iterator["Procedure"]:
        """One copy of the entry for its plainest call, and one for each variant.

        Args:
            known: Side information to pass on, where it accepts it.

        Returns:
            Entries that each describe one `call`, and whose `needs` are all that it uses.
        """
        used = sorted(set(known).intersection(self.accepts))
        passed = self.call
        for name in used:
            passed = passed.passing(self.passes.get(name, {name: Given(name)}))
        for variant in (Variant({}), *self.variants):
            changes = {name: new for name, new in vars(variant).items() if new is not None}
            call = passed.passing(changes.pop("options"))
            yield replace(self, call=call, needs=(*self.needs, *used), **changes)

    def form(self, **options: Any) -> "Procedure":
        """The copy of the entry that describes its variant with these options."""
        return list(self.forms())[1 + [each.options for each in self.variants].index(options)]

    @property
    def family(self) -> str:
        """The module that holds it."""
        return self.name.partition(".")[0]

    @property
    def short_name(self) -> str:
        """Its name within that module."""
        return self.name.partition(".")[2]

    @property
    def function(self) -> Callable[..., Any]:
        """The function or class itself."""
        found: Any = reduce(getattr, self.short_name.split("."), _family(self.family))
        return found  # type: ignore[no-any-return]

    @property
    def adjusts_pvalues(self) -> bool:
        """Whether `soric.adjust` can run it."""
        alone = len(self.call.args) <= 1 + len(self.needs)  # It takes side information only.
        return self.claim == "discoveries" and self.evidence == "p" and alone and not self.over_time

    def guarantee(self, alpha: float) -> Guarantee:
        """The guarantee under default options at error level `alpha`."""
        return _default_guarantee(self, alpha)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.error_rate}, {self.kind}>"


@lru_cache(256)  # A frozen record costs as much to build as a small family does to sort.
def _default_guarantee(entry: Procedure, alpha: float) -> Guarantee:
    level = round(1 - alpha, 15) if is_coverage(entry.error_rate) else alpha
    return Guarantee(entry.error_rate, level, entry.kind, entry.assumptions)


def _family(name: str) -> Any:
    return import_module(f"soric.{name}")


def _entries(family: str) -> list[Procedure]:
    if not find_spec(f"soric.{family}") or not find_spec(f"soric.{family}.entries"):
        return []
    declared = vars(import_module(f"soric.{family}.entries")).values()
    return [entry for entry in declared if isinstance(entry, Procedure)]


def catalog(family: str | None = None) -> tuple[Procedure, ...]:
    """Every procedure with its guarantee, source and audits.

    Args:
        family: A module such as "fdr", to list only its procedures.

    Returns:
        The entries, family by family.

    Examples:
        >>> import soric
        >>> soric.catalog('fdr')[0]
        <fdr.bh: FDR, finite-sample>
    """
    if family is not None and family not in FAMILIES:
        raise InputError("family", f"family is {family!r}; choose from {', '.join(FAMILIES)}.")
    return tuple(entry for name in ([family] if family else FAMILIES) for entry in _entries(name))


def _spelling(name: str) -> str:
    return name.strip().casefold().replace("-", "_").replace(" ", "_")


@cache
def lookup(name: str) -> Procedure:
    """The entry with this full name, short name or alias, in any letter case."""
    wanted = _spelling(name)
    prefix = wanted.partition(".")[0]
    known: list[str] = []
    for family in [prefix] if prefix in FAMILIES else FAMILIES:
        for entry in _entries(family):
            if wanted in map(_spelling, (entry.name, entry.short_name, *entry.aliases)):
                return entry
            known += [entry.short_name, *entry.aliases]
    close = difflib.get_close_matches(wanted, set(known), n=3)
    hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
    raise InputError(
        "method", f"No method is named {name!r}. {hint}`soric methods` lists them all."
    )
