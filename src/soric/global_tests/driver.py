"""From checked evidence and a method to a calibrated test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from soric.core.arrays import Array, Data, Floats
from soric.core.catalog import Procedure
from soric.core.checks import ALTERNATIVES, Alternative, check_alpha, check_choice, check_count
from soric.core.combiners import Method, Weights
from soric.core.compiled import in_threads, spans
from soric.core.display import counted, pvalue_text
from soric.core.guarantee import FIXED_WEIGHTS, Guarantee
from soric.core.inputs import as_correlation
from soric.core.labels import column_labels, same_labels
from soric.core.montecarlo import square_root
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import Test, result_type
from soric.core.statements import Assumption, InputError, Note, option
from soric.core.stepwise import SEPARATE_FAMILIES
from soric.global_tests import correlation, entries, nulls
from soric.global_tests.evidence import Block, Evidence, telling

MOST_DRAWS = 10**9
MOST_SIMULATED_RANKS = 10**6
MOST_KEPT = 100_000
_DRAWS, _DRAWS_WHEN_WIDE, _WIDE = 9_999, 999, 20_000
_CELLS = 1 << 16
_USERS_NULL = Assumption(
    "users_null", "Under the global null, the evidence is exchangeable with the null draws."
)

Independent: TypeAlias = Literal["independent"] | None
Draws: TypeAlias = Data | Callable[[np.random.Generator, int], Data]

SHARED = {
    "z": "Z-scores: a list, or a NumPy, pandas, Polars or Arrow array.",
    "weights": "One weight per test, chosen before the p-values were seen.",
    "by": "One label per test. Each label's tests get a global test of their own.",
    "missing": '"omit" leaves missing values out, "count" takes missing p-values as 1, and\n'
    '"raise" refuses them.',
    "scale": '"p", "log" (natural) or "neglog10".',
    "corr": "The correlations of the z-scores. The p-value is then simulated under them.",
    "alternative": 'With `corr`, whether the p-values are "two-sided", "greater" or "less".',
    "null": "Your own null draws on the input's scale, a row each; or a function\n"
    "`null(rng, size)` that returns them. With `by` they cover the whole input.",
    "n_draws": "The number of simulations. Given alone, it replaces the test's formula by\n"
    "simulation under independence.",
    "min_rank": "The first rank that is scanned.",
    "max_rank": "The last rank that is scanned; by default m // 2.",
    "one_sided": "Only an excess of small p-values counts. False is the classical test of fit,\n"
    "which rejects conservative or discrete tests too.",
}
POOLED = SHARED | {
    "dependence": '"independent" vouches for the tests. By default, where many families show\n'
    "that the tests inside them are correlated, each p-value is raised towards Simes'."
}


@result_type
class GlobalTest(Test):
    """A test of the null hypothesis that no effect is real.

    Attributes:
        m: How many tests were combined, in the shape of `pvalue`.
        n_missing: How many inputs were missing.
        log_p: For a single family of up to 100,000 p-values, their natural logarithms.

    Examples:
        >>> from soric import global_tests
        >>> found = global_tests.bonferroni([0.01, 0.4, None])
        >>> found.m, found.n_missing, found.rejected
        (2, 1, True)
    """

    m: Any
    n_missing: int
    log_p: Floats | None

    plots: ClassVar[tuple[str, ...]] = ("basic.pvalues", "global_tests.quantiles")

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "n_missing": self.n_missing}

    def columns(self) -> dict[str, Array]:
        return {"m": np.ravel(self.m), **super().columns()}


@dataclass(frozen=True)
class Calibration:
    """The user's wishes for the null law, not yet checked.

    A `pooled` test asks whether the families show correlation, unless `dependence` is given.
    """

    corr: Data = None
    null: Any = None
    alternative: Alternative | None = None
    n_draws: int | None = None
    n_jobs: int | None = None
    rng: Seed = None
    dependence: Independent = None
    pooled: bool = False

    def __post_init__(self) -> None:
        if self.dependence is not None:
            check_choice(self.dependence, "dependence", ("independent",))
        if self.alternative is not None and self.corr is None:
            raise InputError(
                "alternative",
                f"{option('alternative')} says how p-values arise under {option('corr')}, which "
                "is not given.",
            )

    @property
    def is_given(self) -> bool:
        """Whether the user described the null law."""
        return self.corr is not None or self.null is not None

    def draws_for(self, width: int) -> int:
        """How many draws of this many values each to make."""
        if self.n_draws is None:
            return _DRAWS if width <= _WIDE else _DRAWS_WHEN_WIDE
        return check_count(self.n_draws, "n_draws", most=MOST_DRAWS)


@dataclass
class _Outcome:
    """The arrays and remarks that calibration fills in."""

    scores: Floats
    logs: Floats
    guarantee: Guarantee
    seed: int | None = None
    n_draws: int = 0


def _under_independence(
    method: Method, evidence: Evidence, blocks: list[Block], how: Calibration, found: _Outcome
) -> None:
    """Use the method's formula, and simulate where it has none or `n_draws` asks for it."""
    for block in blocks:
        m = block.values.shape[1]
        open_rows = np.ones(len(block.families), dtype=bool)
        if how.n_draws is None:
            for rows in spans(len(open_rows), _CELLS // 8):
                part = block.families[rows]
                found.logs[part] = logs = method.tail(found.scores[part], m)
                open_rows[rows] = np.isnan(logs)
        if not open_rows.any():
            continue
        families = block.families[open_rows]
        cases = [nulls.Case(families, slice(None), None)]
        if block.weights is not None:
            cases = [nulls.Case(block.families[r], slice(None), w) for r, _, w in block.alike()]
        null: nulls.Null = nulls.Independent(m, evidence.is_z)
        drawn, width = method, m
        if method.ranks_read and (smallest := method.score_of_smallest):
            width = method.ranks_read(m)
            null = nulls.Smallest(width, m)
            drawn = replace(method, score=lambda v, _, m=m, f=smallest: f(v, m))  # type: ignore[misc]
            if width > MOST_SIMULATED_RANKS and how.n_draws is None:
                raise InputError(
                    "max_rank",
                    f"The p-value must be simulated over {width:,} ranks, and the limit is "
                    f"{MOST_SIMULATED_RANKS:,}. Scan fewer with {option('max_rank', 10_000)}, "
                    f"which is exact, or state {option('n_draws')} and wait.",
                )
        _simulate(drawn, cases, null, width, how.draws_for(width), how, found)


def _under_given_null(
    method: Method, evidence: Evidence, blocks: list[Block], how: Calibration, found: _Outcome
) -> None:
    if how.corr is not None and how.null is not None:
        raise InputError(
            "corr",
            f"{option('corr')} and {option('null')} each describe the null law; give one of them.",
        )
    if evidence.n_filled:
        raise InputError(
            "m",
            f"With {option('corr')} or {option('null')}, every test must be in p: drop "
            f"{option('m')} and {option('missing', 'count')}.",
        )
    cases = [
        nulls.Case(block.families[rows], columns, weights)
        for block in blocks
        for rows, columns, weights in block.alike()
    ]
    width, scale = evidence.width, None if evidence.is_z else evidence.family.scale
    n_draws, assumption = how.draws_for(width), _USERS_NULL
    null: nulls.Null
    if how.corr is not None:
        corr = as_correlation(how.corr, width, labels=evidence.test_labels)
        assumption = entries.KNOWN_CORR
        if not evidence.is_z:
            assumption = Assumption(
                assumption.key, f"{assumption[:-1]}, and the p-values are {_sides(how)}."
            )
        if method.tail_given_corr and how.n_draws is None:
            for families, columns, weights in cases:
                within = corr[columns][:, columns]
                found.logs[families] = method.tail_given_corr(
                    found.scores[families], within, weights
                )
            found.guarantee = replace(found.guarantee, assumptions=(assumption,))
            return
        null = nulls.Gaussian(square_root(corr), None if evidence.is_z else how.alternative)
    elif callable(how.null):
        null = nulls.Sampled(how.null, width, scale)
    else:
        same_labels(p=evidence.test_labels, null=telling(column_labels(how.null)))
        null = nulls.Stored(nulls.check_draws(how.null, width, scale))
        n_draws = len(null.values)
    _simulate(method, cases, null, width, n_draws, how, found)
    found.seed = None if isinstance(null, nulls.Stored) else found.seed
    found.guarantee = replace(found.guarantee, kind="finite-sample", assumptions=(assumption,))


def _sides(how: Calibration) -> str:
    if how.alternative is None:
        raise InputError(
            "alternative",
            f"With {option('corr')}, say how the p-values came from their z-scores: "
            f"{option('alternative', 'two-sided')}, or 'greater' or 'less' for one-sided ones.",
        )
    two_sided = check_choice(how.alternative, "alternative", ALTERNATIVES) == "two-sided"
    return "two-sided" if two_sided else "one-sided"


def _simulate(
    method: Method,
    cases: list[nulls.Case],
    null: nulls.Null,
    width: int,
    n_draws: int,
    how: Calibration,
    found: _Outcome,
) -> None:
    found.seed = resolve_seed(how.rng) if found.seed is None else found.seed
    found.n_draws = min(found.n_draws or n_draws, n_draws)
    pvalues = nulls.simulate_pvalues(
        method, found.scores, cases, null, width=width, n_draws=n_draws, seed=found.seed,
        n_jobs=how.n_jobs,
    )  # fmt: skip
    found.logs[np.concatenate([case.families for case in cases])] = np.log(pvalues)


def _simulation_notes(found: _Outcome, alpha: float) -> tuple[Note, ...]:
    floor = 1 / (found.n_draws + 1)
    draws = counted(found.n_draws, "draw")
    if found.n_draws and floor > alpha:
        return (
            Note(
                "few_draws",
                f"With {draws} no p-value can reach {alpha:g}; raise {option('n_draws')}.",
            ),
        )
    if found.n_draws and np.isclose(found.logs, np.log(floor)).any():
        return (
            Note("least_pvalue", f"A p-value of {floor:.3g} is the least that {draws} can give."),
        )
    return ()


def _scores(method: Method, block: Block, plain: bool) -> Floats:
    """Each family's score, a few rows at a time so that the work stays in the cache."""
    parts = spans(len(block.values), max(1, _CELLS // block.values.shape[1]))
    if not plain or (of_p := method.score_of_p) is None:
        weights = block.weights
        return np.concatenate(
            [method.score(block.values[r], None if weights is None else weights[r]) for r in parts]
        )

    def score(rows: slice) -> Floats:
        with np.errstate(all="ignore"):
            part = of_p(block.values[rows])
            if (extreme := np.isnan(part)).any():
                part[extreme] = method.score(np.log(block.values[rows][extreme]), None)
        return part

    return np.concatenate(in_threads(score, parts))


def _simulated_as_independent(entry: Procedure, guarantee: Guarantee, is_z: bool) -> Guarantee:
    """The guarantee when `n_draws` alone replaces the formula."""
    assumptions = guarantee.assumptions
    if entry.dependence != "known" and assumptions != entries.UNIFORM:
        assumptions = entries.INDEPENDENT_NORMAL if is_z else entries.INDEPENDENT
    return replace(guarantee, kind="finite-sample", assumptions=assumptions)


def _raised_note(textbook: Floats) -> Note:
    shown = f"p-value, {pvalue_text(textbook[0])}," if len(textbook) == 1 else "p-values"
    return Note(
        "raised",
        f"The textbook {shown} can be too small for correlated tests; "
        f"{option('dependence', 'independent')} gives {'it' if len(textbook) == 1 else 'them'}.",
    )


def run_test(
    entry: Procedure,
    method: Method,
    evidence: Evidence,
    how: Calibration,
    alpha: float,
    *,
    assumptions: tuple[Assumption, ...] | None = None,
    notes: tuple[Note, ...] = (),
    guard: Callable[[Floats, Floats, Weights], Floats] | None = None,
    **options: Any,
) -> GlobalTest:
    """Score every family, calibrate the scores and build the result.

    `assumptions` replace the entry's, and `options` are recorded unless they are None. A `guard`
    revises the log p-values, given also each family's own log p-values and weights.
    """
    alpha, family = check_alpha(alpha), evidence.family
    guarantee = entry.guarantee(alpha)
    guarantee = replace(guarantee, assumptions=assumptions or guarantee.assumptions)
    # The user's null draws can tie with the data, so both must take the same arithmetic.
    plain = evidence.is_plain and evidence.weights is None and not how.is_given
    plain = plain and method.score_of_p is not None and guard is None
    blocks, count = list(evidence.blocks(plain=plain)), len(family.sizes)
    found = _Outcome(np.full(count, np.nan), np.full(count, np.nan), guarantee)
    with np.errstate(all="ignore"):
        for block in blocks:
            found.scores[block.families] = _scores(method, block, plain)
        calibrate = _under_given_null if how.is_given else _under_independence
        calibrate(method, evidence, blocks, how, found)
        textbook = found.logs.copy() if guard else None
        for block in blocks if guard else ():
            for rows in spans(len(block.values), max(1, _CELLS // block.values.shape[1])):
                part, weights = block.families[rows], block.weights
                shares = None if weights is None else weights[rows]
                found.logs[part] = guard(found.logs[part], block.values[rows], shares)  # type: ignore[misc]
        unsure = how.pooled and how.dependence is None and not how.is_given and count > 1
        correlated = unsure and correlation.allow_for(evidence, blocks, found.logs, plain=plain)
        statistic = method.reported(found.scores, family.sizes)
    guarantee = found.guarantee
    if textbook is not None and (textbook < found.logs).any():
        notes += (_raised_note(textbook),)
    if how.n_draws is not None and not how.is_given:
        guarantee = _simulated_as_independent(entry, guarantee, evidence.is_z)
    if correlated:
        guarantee = guarantee.replacing(entries.INDEPENDENT[-1], entries.SHARED_NOISE)
        guarantee, notes = replace(guarantee, kind="model-based"), (correlation.note(), *notes)
    if how.dependence is None and guarantee.assumes(entries.INDEPENDENT[-1]):
        guarantee = guarantee.if_independent()
    if evidence.weights is not None:
        guarantee = guarantee.assuming(FIXED_WEIGHTS)
    if count > 1:
        guarantee = guarantee.assuming(SEPARATE_FAMILIES)
    options |= {"n_draws": found.n_draws or None}
    np.minimum(found.logs, 0.0, out=found.logs)
    found.logs += 0.0  # Clears a sign from 0.
    single = family.codes is None and not evidence.is_z and evidence.width <= MOST_KEPT
    return GlobalTest(
        procedure=entry,
        guarantee=guarantee,
        alpha=alpha,
        notes=evidence.notes() + notes + _simulation_notes(found, alpha),
        seed=found.seed,
        options={name: value for name, value in options.items() if value is not None},
        labels=evidence.labels,
        statistic=evidence.shaped(statistic),
        log_pvalue=evidence.shaped(found.logs),
        m=evidence.shaped(family.sizes),
        n_missing=family.n_missing,
        log_p=evidence.values if single else None,
    )
