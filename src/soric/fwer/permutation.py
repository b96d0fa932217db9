"""Westfall and Young's step-down permutation procedures."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.blas import one_blas_thread
from soric.core.checks import Alternative, check_alpha, check_choice, check_count, check_length
from soric.core.compiled import in_threads, n_threads, spans
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import check_family
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned, column_labels
from soric.core.max_statistic import TILE, count_rows, count_tile, stepdown_pvalues
from soric.core.montecarlo import monte_carlo_pvalue, tie_floor
from soric.core.progress import run_tasks
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.statements import Assumption, InputError, Note, option
from soric.core.stepwise import discover
from soric.fwer import bootstrap, designs, entries, means

MOST_PERMUTATIONS = 10**8
MOST_HELD_LABELS = 10**8
_BATCH = 1024
_CELLS = 1 << 19
_LARGE_JOB = 10**7  # Scores, beyond which threads and single precision repay their cost.
_SIGNS = {"two-sided": 0, "greater": 1, "less": -1}
_SYMMETRY = Assumption(
    "symmetry",
    "The samples or pairs are independent, and the null features' differences are jointly "
    "symmetric about 0.",
)


@result_type
class PermutationDiscoveries(Discoveries):
    """Discoveries by permutation. `p` holds each feature's own permutation p-value.

    Attributes:
        statistic: Each feature's t statistic (second group minus first), or its F statistic.
        n_permutations: How many arrangements were tried.
        exact: Whether those were all that exist.

    Examples:
        >>> from soric import fwer
        >>> found = fwer.westfall_young([[1], [2], [3], [7], [8], [9]], list("aaabbb"))
        >>> found.exact, found.n_permutations, found.adjusted
        (True, 20, array([0.1]))
    """

    statistic: Floats
    n_permutations: int
    exact: bool

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "n_permutations": self.n_permutations, "exact": self.exact}

    def columns(self) -> dict[str, Array]:
        return {"statistic": self.statistic, **super().columns()}

    def leading_rows(self, count: int) -> Ints:
        columns = self.columns()
        return np.lexsort((-np.abs(self.statistic), columns["adjusted"]))[:count]


def _floors(scores: Floats) -> Floats:
    return tie_floor(scores) - 1e-18  # A score of 0 is computed as rounding noise.


@dataclass(frozen=True, eq=False)
class _Job:
    """What a worker needs. The features are in ascending order of significance."""

    design: Any  # A `Design`, or with a seed a `Bootstrap`.
    floors: Floats
    seed: int | None

    def in_single_precision(self) -> "_Job":
        """The job at twice the speed, where rounding allows. It can only raise a p-value."""
        if (found := self.design.in_single_precision()) is None:
            return self
        design, slack = found
        roots = np.sign(self.floors) * np.sqrt(np.abs(self.floors)) - slack
        return _Job(design, (roots * np.abs(roots)).astype(np.float32), self.seed)

    def arrangements(self, batch: slice) -> Any:
        if self.seed is None:
            return self.design.listed(batch)
        return self.design.draw(stream(self.seed, batch.start), batch.stop - batch.start)

    def count(self, batch: slice) -> Ints:
        """Per feature, the arrangements that reach it alone, and by successive maximum."""
        contrasts = self.design.contrasts(self.arrangements(batch))
        counts = np.empty((2, len(self.floors)), np.int64)
        running = np.full(batch.stop - batch.start, -np.inf, self.floors.dtype)
        for part in spans(len(self.floors), TILE * (8 // self.floors.itemsize) ** 2):
            scores, floors = self.design.scores(part, contrasts), self.floors[part]
            counts[0, part] = count_rows(scores >= floors[:, None])
            counts[1, part] = count_tile(floors, scores, running)
        return counts

    def count_together(self, batches: list[slice]) -> Ints:
        return np.asarray(sum(in_threads(self.count, batches)))

    def totals(self, batches: list[slice], description: str, n_jobs: int | None) -> Ints:
        """The counts over all batches."""
        if batches[-1].stop * len(self.floors) <= _LARGE_JOB or n_jobs is not None:
            return np.asarray(sum(run_tasks(self.count, batches, description, n_jobs)))
        rounds = [batches[part] for part in spans(len(batches), n_threads())]
        with one_blas_thread():  # A tile is too small to share among cores.
            return np.asarray(sum(run_tasks(self.count_together, rounds, description)))


@dataclass(frozen=True, eq=False)  # Dask hashes what it calls.
class _Ranker:
    """Turns scores into minus their permutation p-values' numerators."""

    design: designs.Design
    arrangements: Ints

    def __call__(self, features: slice) -> Ints:
        total = len(self.arrangements)
        parts = spans(total, max(1, _CELLS // self.design.n))
        scores = np.hstack(
            [
                self.design.scores(features, self.design.contrasts(self.arrangements[s]))
                for s in parts
            ]
        )
        ranks = np.empty(scores.shape, np.int32)
        for row, out in zip(scores, ranks, strict=True):
            order = row.argsort()
            ascending = row[order]
            opens = np.concatenate([[True], ascending[:-1] < _floors(ascending[1:])])
            out[order] = np.maximum.accumulate(np.arange(total) * opens) - total
        return ranks


def _min_p(job: _Job, batches: list[slice], reaching: Ints, n_jobs: int | None) -> Ints:
    """The counts for successive minima of p-values (Ge, Dudoit and Speed 2003).

    `reaching` is each feature's own count, with the observed arrangement. That arrangement is
    ranked with the others, which makes the procedure exact.
    """
    rows = [job.design.observed()] * (job.seed is not None)
    small = np.min_scalar_type(int(job.design.observed().max()))
    held = np.vstack(
        [*(r.astype(small) for r in rows), *(job.arrangements(b).astype(small) for b in batches)]
    )
    order = np.argsort(-reaching, kind="stable")
    parts = spans(len(order), min(TILE, max(1, 8 * _CELLS // len(held))))
    tiles = run_tasks(_Ranker(job.design.reordered(order), held), parts, "Ranking", n_jobs)
    running, counts = np.full(len(held), -len(held) - 1, np.int32), np.empty(len(order), np.int64)
    for part, tile in zip(parts, tiles, strict=True):
        counts[order[part]] = count_tile(-reaching[order[part]], tile, running)
    return counts


def _check_design(
    X: Data, groups: Data, pairs: Data, statistic: str
) -> tuple[Floats, Ints | None, dict[str, str]]:
    """The samples or differences, their groups, and the comparison in words."""
    values = as_floats(X, "X", ndim=2)
    if min(values.shape) < 1:
        raise InputError(
            "X", f"X has shape {values.shape}; it needs samples in rows and features in columns."
        )
    codes, options = None, {}
    if groups is not None:
        aligned(X=X, groups=groups, pairs=pairs)
        codes, names = as_groups(groups, "groups")
        if len(codes) == values.shape[1] != len(values):
            raise InputError(
                "groups", "groups has one label per column of X; samples go in rows, so pass X.T."
            )
        check_length(codes, "groups", len(values), "X")
        if not 2 <= len(names) < len(codes):
            raise InputError(
                "groups", "groups needs at least two labels, and some with several samples."
            )
        if len(names) == 2:
            options["contrast"] = f"{names[1]} - {names[0]}"
        if pairs is not None:
            values, codes = designs.differences(values, codes, pairs), None
        elif len(names) == 2 and statistic == "welch" and np.bincount(codes).min() < 2:
            raise InputError(
                "statistic",
                f"Welch's t needs two samples a group; use {option('statistic', 'pooled')}.",
            )
    elif pairs is not None:
        raise InputError("pairs", "pairs needs groups, to say which sample of a pair is which.")
    if len(values) < 2:
        raise InputError("X", "X must hold at least two samples or pairs.")
    return values, codes, options


def _resampled(
    design: designs.Design,
    shape: bootstrap.Shape,
    batches: list[slice],
    seed: int | None,
    n_jobs: int | None,
) -> Floats:
    """The bootstrap's p-values, and below them the adjusted ones."""
    (tails, parts), n_draws = bootstrap.tails(design, shape), batches[-1].stop
    found = np.empty((len(tails), 2, len(design.data)))
    for tail, (p, adjusted) in zip(tails, found, strict=True):
        resampled, scores, order = bootstrap.prepare(tail, shape)
        alone, counts = _Job(resampled, _floors(scores), seed).totals(batches, "Resampling", n_jobs)
        p[order] = monte_carlo_pvalue(alone, n_draws)
        adjusted[order] = stepdown_pvalues(scores, counts, n_draws)
    return np.minimum(parts * found.min(axis=0), 1)  # type: ignore[no-any-return]


@documented(entries.WESTFALL_YOUNG)
def westfall_young(
    X: Data,
    groups: Data,
    *,
    pairs: Data = None,
    method: Literal["maxT", "minP"] = "maxT",
    statistic: designs.Statistic = "welch",
    equal_var: bool | None = None,
    alternative: Alternative = "two-sided",
    n_permutations: int = 10_000,
    alpha: float = 0.05,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> PermutationDiscoveries:
    """Westfall and Young's step-down maxT and minP, which control the FWER over many features.

    Permutation learns the features' dependence, and is exact where the null features have one
    joint law in all groups. Where the data show unequal spreads or skewed differences, or are too
    skewed to tell, a feature must also pass a bootstrap test of the means that allows for those.
    Up to 200 values can hide their skew, so a feature must then pass a t test that allows for it.

    Args:
        X: Samples in rows and features in columns, with no missing values.
        groups: Each sample's label. Two groups are compared by t, the later label in sorted
            order minus the earlier, and more by F. None tests the rows of `X`, such as paired
            differences, for symmetry about 0.
        pairs: Each sample's subject, where each subject is in both of two groups.
        method: "maxT" compares statistics, in memory that does not grow with the permutations.
            "minP" compares each feature's own permutation p-value, which treats features with
            different null laws evenly, but needs many more permutations than m / alpha.
        statistic: "welch" or "pooled" chooses the variance for two unpaired groups. "rank"
            replaces the values by ranks, as Wilcoxon's and Kruskal and Wallis's tests do.
        equal_var: True permutes whatever the spreads, and False always adds the bootstrap. By
            default the data decide, if `statistic` is "welch".
        alternative: "greater" or "less" for a one-sided t.
        n_permutations: How many random arrangements to try. If no more than that exist, all
            are tried and nothing is random.
        alpha: The familywise error rate.

    Returns:
        A decision, a `statistic` and an `adjusted` p-value for each column of `X`.

    Examples:
        >>> from soric import fwer
        >>> from sklearn.datasets import load_iris
        >>> X, species = load_iris(return_X_y=True)
        >>> fwer.westfall_young(X[50:], species[50:], rng=1).rejected
        array([ True,  True,  True,  True])
    """
    alpha = check_alpha(alpha)
    asked = n_draws = check_count(n_permutations, "n_permutations", most=MOST_PERMUTATIONS)
    check_choice(method, "method", ("maxT", "minP"))
    check_choice(statistic, "statistic", ("welch", "pooled", "rank"))
    sign = _SIGNS[check_choice(alternative, "alternative", _SIGNS)]
    values, codes, contrast = _check_design(X, groups, pairs, statistic)
    if sign and codes is not None and codes.max() > 1:
        raise InputError(
            "alternative",
            f"An F test of several groups has no direction; drop {option('alternative')}.",
        )
    design, statistics = designs.build(values, codes, statistic, sign)
    exact = design.count() <= n_draws
    n_draws = design.count() if exact else n_draws
    if method == "minP" and n_draws * design.n > MOST_HELD_LABELS:
        raise InputError(
            "n_permutations",
            f"minP holds every permutation, up to {MOST_HELD_LABELS:,} labels in all; "
            "lower n_permutations or use maxT.",
        )

    observed = design.scores(slice(None), design.contrasts(design.observed()))[:, 0]
    order: Ints = np.argsort(observed, kind="stable")
    guarded = means.are_tested(design, statistic, equal_var)
    shape = bootstrap.examine(design) if guarded else bootstrap.Shape()
    unequal = shape if guarded and (equal_var is not None or shape.doubtful) else None
    seed = resolve_seed(rng) if unequal or not exact else None
    job = _Job(design.reordered(order), _floors(observed[order]), None if exact else seed)
    if method == "maxT" and not exact and n_draws * len(order) > _LARGE_JOB:
        job = job.in_single_precision()
    size = max(32, min(_BATCH, _CELLS // design.n))
    batches = spans(n_draws, size)
    # A full list holds the observed arrangement, which the p-value's formula adds again.
    alone, counts = job.totals(batches, "Permuting", n_jobs) - exact
    others, evidence = n_draws - exact, observed[order]
    if method == "minP":
        counts, evidence = _min_p(job, batches, alone + 1, n_jobs) - 1, -alone
    p, adjusted = np.empty((2, len(order)))
    p[order] = monte_carlo_pvalue(alone, others)
    adjusted[order] = stepdown_pvalues(evidence, counts, others)

    guarantee = entries.WESTFALL_YOUNG.guarantee(alpha)
    if unequal:
        # The larger p-value counts, so the test stays exact where permutation alone would be.
        resampled = _resampled(design, unequal, spans(asked, size), seed, n_jobs)
        p, adjusted = np.maximum([p, adjusted], resampled)
        guarantee = replace(guarantee, kind="asymptotic", assumptions=(means.EQUAL_MEANS,))
    elif codes is None:
        guarantee = replace(guarantee, assumptions=(_SYMMETRY,))
    found = np.count_nonzero(adjusted <= alpha)
    if guarded and bootstrap.is_scant(design):
        p, adjusted = np.maximum([p, adjusted], means.skewed(design))
    lost = int(found - np.count_nonzero(adjusted <= alpha))
    named = (
        statistic
        if statistic == "rank" or (codes is not None and contrast)
        else "F"
        if codes is not None
        else "paired t"
    )
    result = discover(
        entries.WESTFALL_YOUNG,
        check_family(p, whole=True),
        adjusted,
        alpha,
        guarantee=guarantee,
        result=PermutationDiscoveries,
        seed=seed,
        options={
            "variant": method,
            "statistic": named,
            "alternative": alternative,
            **contrast,
            "n_permutations": n_draws,
            **({"equal_var": False} if unequal else {}),
        },
        statistic=statistics,
        n_permutations=n_draws,
        exact=exact,
    )
    notes = result.notes + _notes(result, design, method)
    notes += means.notes(design, unequal if equal_var is None else None, lost)
    return replace(result, labels=column_labels(X), notes=notes)


def _notes(result: PermutationDiscoveries, design: designs.Design, method: str) -> tuple[Note, ...]:
    notes, count = [], result.n_permutations
    if n_constant := int(np.isnan(result.statistic).sum()):
        features = display.counted(n_constant, "feature")
        notes.append(Note("constant", f"{features} never varied: no statistic, p = 1."))
    least = design.n_mirrored() / count if result.exact else 1 / (count + 1)
    if not result.n_rejected and least > result.alpha:
        remedy = "the groups are too small" if result.exact else "raise n_permutations"
        sentence = f"{count:,} arrangements are too few to reach {result.alpha:g}; {remedy}."
        notes.append(Note("few_draws", sentence))
    elif method == "minP" and count < result.m / result.alpha:
        sentence = (
            f"minP loses power with fewer than m / alpha = {result.m / result.alpha:,.0f} "
            "arrangements, since many features then tie at the smallest p-value. maxT does not."
        )
        notes.append(Note("few_draws", sentence))
    return tuple(notes)
