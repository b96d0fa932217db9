"""Conditional randomisation tests (Candès et al. 2018; distilled, Liu et al. 2022)."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from soric.core.additive.analysis import Analysis
from soric.core.additive.assumptions import on_additive_tests
from soric.core.adjust import adjust
from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_number
from soric.core.compiled import spans
from soric.core.design import Features, as_columns, check_features, check_response, standardise
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.gcv_lasso import Tuned, tuned_from_gram
from soric.core.inputs import as_floats
from soric.core.montecarlo import count_reaching, monte_carlo_pvalue
from soric.core.progress import run_tasks
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.rounding import Exact
from soric.core.serial_noise import alike_rows
from soric.core.statements import Assumption, InputError, Note, option
from soric.core.tails import log_normal_sf
from soric.knockoffs import entries
from soric.knockoffs.cholesky import COLLINEAR, check_size
from soric.knockoffs.defaults import analyse, in_series, looks_gaussian, screened, voided_by_series
from soric.knockoffs.gaussian import Gaussian, GaussianConditionals
from soric.knockoffs.preparation import given_sampler
from soric.knockoffs.results import FeatureDiscoveries
from soric.knockoffs.saddlepoint import resampled_pvalue
from soric.knockoffs.sampler import Basis, Conditionals, Sampler

_DRAWS = 999
_MOST_DRAWS = 10**7
_BATCH_ENTRIES = 2**20
_NEAR_CENTRE = 1.5
_SWITCHED = Note(
    "additive",
    "The features are not Gaussian, their effects are curved or the rows form a series, so each "
    "was tested in a weighted additive model, as features.select does.",
)


@dataclass(frozen=True)
class _OwnConditionals:
    function: Callable[..., Any]
    X: Floats
    basis: Basis

    def draw(self, j: int, count: int, rng: Generator) -> Floats:
        columns = [self.function(self.X, j, rng) for _ in range(count)]
        drawn = as_floats(columns, "the sampler's draws", ndim=None)
        if drawn.shape != (count, len(self.X)):
            raise InputError("sampler", f"sampler must return a column of {len(self.X):,} numbers.")
        return drawn


@dataclass(frozen=True)
class _Distiller:
    """What is left of y after a lasso on all columns but one, tuned without that column too."""

    X: Floats
    y: Floats
    gram: Floats
    target: Floats
    whole: Tuned

    @classmethod
    def of(cls, X: Floats, y: Floats) -> "_Distiller":
        check_size(X.shape[1])
        X, y, n = standardise(X), standardise(y), len(y)
        gram, target = X.T @ X, y @ X / n
        gram /= n
        return cls(X, y, gram, target, tuned_from_gram(gram, target, n))

    def residuals(self, j: int) -> Floats:
        fit = self.whole
        if fit.used[j]:
            fit = tuned_from_gram(self.gram, self.target, len(self.y), leave_out=j)
        active = np.flatnonzero(fit.coef)
        return self.y - self.X[:, active] @ fit.coef[active]


@dataclass(frozen=True)
class _Test:
    """The test of any one column. `n_draws` is None where the null law is exactly normal."""

    X: Floats
    y: Floats
    law: Conditionals
    statistic: Any
    distiller: _Distiller | None
    n_draws: int | None
    seed: int

    def pvalues(self, columns: Ints) -> list[float]:
        return [self._pvalue(j) for j in columns.tolist()]

    def _pvalue(self, j: int) -> float:
        left = self.distiller.residuals(j) if self.distiller else standardise(self.y)
        if self.n_draws is None and isinstance(self.law, GaussianConditionals):
            z = left @ (self.law.residuals[j] / self.law.spread[j]) / np.linalg.norm(left)
            p = 2 * float(np.exp(log_normal_sf(abs(z))))
            if self.law.fitted and abs(z) > _NEAR_CENTRE:
                # If column and response are both skewed, a few rows can carry z far out.
                p = max(p, resampled_pvalue(float(abs(z)), left, self.law.residuals[j]))
            return min(1.0, p)
        rng, count = stream(self.seed, j), self.n_draws or _DRAWS
        scores = [self._scores(j, self.X[None, :, j], left)]
        for batch in spans(count, max(1, _BATCH_ENTRIES // len(left))):
            scores.append(self._scores(j, self.law.draw(j, batch.stop - batch.start, rng), left))
        pooled = np.concatenate(scores)
        if self.distiller:  # The centre treats the observed column and the draws alike.
            lift = 1e-3 * np.abs(pooled).max()  # So that rounding cannot break a tie near zero.
            pooled = np.abs(pooled - pooled.mean()) + lift
        return float(monte_carlo_pvalue(count_reaching(pooled[0], pooled[1:]), count))

    def _scores(self, j: int, versions: Floats, left: Floats) -> Floats:
        if self.distiller:
            # A large offset would drown the differences.
            return np.asarray((versions - self.X[0, j]) @ left)
        if not callable(self.statistic):
            return np.abs(left @ standardise(versions.T))
        scores = []
        for version in versions:
            X = self.X.copy()
            X[:, j] = version
            scores.append(check_number(self.statistic(X, self.y.copy(), j), "the statistic"))
        return np.array(scores)


def _law(features: Features, tested: Ints, sampler: Any) -> Conditionals:
    if isinstance(sampler, Sampler):
        return sampler.conditionals(features, tested)
    if isinstance(sampler, type) or not callable(sampler):
        raise InputError(
            "sampler", "sampler must be an object such as Gaussian(), or a function (X, j, rng)."
        )
    X = features.values.view()
    X.flags.writeable = False
    promise = Assumption(
        "feature_law",
        "The supplied sampler draws each column from its law given the other columns.",
    )
    basis = Basis((promise,), "model-based", features.redundancies())
    return _OwnConditionals(sampler, X, basis)


def _resolution_note(n_draws: int, m: int, correction: str, alpha: float) -> tuple[Note, ...]:
    """A note if the least possible p-value, alone among the tests, would not be a discovery."""

    def finds(draws: int, count: int) -> bool:
        best = np.where(np.arange(m) < count, monte_carlo_pvalue(0, draws), 1.0)
        return adjust(Exact(best), correction, alpha=alpha, m=len(best)).n_rejected > 0

    if finds(n_draws, 1):
        return ()
    company = bisect_left(range(m + 1), True, 1, key=lambda count: finds(n_draws, count))
    needed = bisect_left(range(_MOST_DRAWS + 1), True, n_draws, key=lambda draws: finds(draws, 1))
    outcome = "nothing can be selected"
    if company <= m:
        outcome = f"a selection needs {company:,} features to reach it"
    remedy = f" A lone feature needs {option('n_draws', needed)}." if needed <= _MOST_DRAWS else ""
    least = f"With {counted(n_draws, 'draw')} the least p-value is 1/{n_draws + 1:,}"
    return (Note("few_draws", f"{least}, so {outcome}.{remedy}"),)


def _additive_pvalues(analysis: Analysis, features: Features, tested: Ints) -> Floats:
    columns = np.arange(features.values.shape[1])
    found = analysis.tests(columns < 0, np.isin(columns, tested))
    if len(joined := np.flatnonzero(found.first != columns)):
        culprits = np.flatnonzero(found.first == found.first[joined[0]])
        raise InputError("collinear", COLLINEAR.format(features.name(culprits)))
    return np.nan_to_num(found.p[tested], nan=1.0)


def _against_gaussian(features: Features, y: Floats) -> Analysis | None:
    """The additive model to test in instead, if the features' estimated law cannot be trusted."""
    if not looks_gaussian(features):
        return analyse(features, y)
    n, p = features.values.shape
    # Normal columns may still depend on each other along curves, which only curved effects expose.
    if n <= 5 * p and not alike_rows(features.values, y):
        return None
    analysis = analyse(features, y)
    return analysis if analysis.pilot.serial or (n > 5 * p and analysis.curved) else None


def _adjusted(p: Floats, correction: str, alpha: float) -> Discoveries:
    return adjust(Exact(p), correction, alpha=alpha, m=int(np.isfinite(p).sum()))


def _readjust(p: Floats, correction: str, alpha: float) -> Bools:
    return _adjusted(p, correction, alpha).rejected


@documented(entries.CRT, entries.SHARED)
def crt(
    X: Data,
    y: Data,
    *,
    alpha: float = 0.1,
    covariance: Data = None,
    sampler: Any = None,
    statistic: Any = "distilled",
    features: Data = None,
    n_draws: int | None = None,
    correction: str = "bh",
    rng: Seed = None,
    n_jobs: int | None = None,
) -> FeatureDiscoveries:
    """The conditional randomisation test (CRT): a p-value for each feature, given the others.

    Each column is compared with fresh draws of it given the other columns. Unlike `select`, it
    can find a single feature.

    Args:
        alpha: The level of `correction`.
        sampler: `Gaussian`, `MarkovChain`, `HiddenMarkov` or `SCIP`, or a function `(X, j, rng)`
            that draws column j given the others. By default Gaussian laws are estimated; where
            they do not fit, the p-values are those of `features.select`.
        statistic: "distilled" correlates a column with what a lasso on the others leaves of y,
            and so fits no model per draw. "marginal" is its absolute correlation with y. A
            function `(X, y, j)` returns a number that is large when column j matters.
        features: The names or positions of the columns to test, chosen without looking at y.
            The result has a row for each. By default all.
        n_draws: Draws per column; by default 999, or none for the distilled statistic under a
            Gaussian law, whose p-value has a closed form.
        correction: The procedure that `soric.adjust` applies. The p-values depend on each other in
            an unknown way: "bh" assumes that this is positive, and "by" and "holm" nothing.

    Returns:
        The p-values, in `p`, and the discoveries.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> X = np.random.default_rng(0).standard_normal((200, 5))
        >>> y = X[:, :1].sum(axis=1) + np.random.default_rng(1).standard_normal(200)
        >>> knockoffs.crt(X, y, alpha=0.01).rejected.tolist()
        [True, False, False, False, False]
    """
    alpha, checked = check_alpha(alpha), check_features(X)
    n, width = checked.values.shape
    response = check_response(y, X, n)
    tested = np.arange(width) if features is None else as_columns(features, X, width, "features")
    if not len(tested):
        raise InputError("features", "features must name at least one column.")
    if not callable(statistic):
        check_choice(statistic, "statistic", ("distilled", "marginal"))
    if n_draws is not None:
        n_draws = check_count(n_draws, "n_draws", most=_MOST_DRAWS)
    adjust(np.ones(len(tested)), correction, alpha=alpha)  # Refuse a bad name before the work.
    given, seed = given_sampler(covariance, sampler), resolve_seed(rng)
    labels = None if checked.labels is None else checked.labels[tested]
    options: dict[str, Any] = {"statistic": getattr(statistic, "__name__", str(statistic))}
    plain = given is None and statistic == "distilled" and n_draws is None
    if plain and (analysis := _against_gaussian(checked, response)):
        p, options["statistic"] = _additive_pvalues(analysis, checked, tested), "additive"
        found = _adjusted(p, correction, alpha)
        guarantee = on_additive_tests(found.guarantee, wide=analysis.terms.wide)
        notes: tuple[Note, ...] = (_SWITCHED,)
    else:
        model = Gaussian() if given is None else given
        law = _law(checked, tested, model)
        basis = law.basis
        if not plain and isinstance(model, Sampler) and basis.kind == "model-based":
            knockoffs = model.prepare(checked, None).draw(stream(0))
            basis = screened(basis, checked.values, knockoffs, np.arange(width))
        if not plain and in_series(checked, response):
            basis = voided_by_series(basis)
        distiller = _Distiller.of(checked.values, response) if statistic == "distilled" else None
        if n_draws is None and not (distiller and isinstance(law, GaussianConditionals)):
            n_draws = _DRAWS
        test = _Test(checked.values, response, law, statistic, distiller, n_draws, seed)
        tasks = [tested[span] for span in spans(len(tested), -(-len(tested) // 100))]
        p = np.concatenate(list(run_tasks(test.pvalues, tasks, "Testing each feature", n_jobs)))
        found, notes = _adjusted(p, correction, alpha), basis.notes
        stated = (entries.CONDITIONAL_NULL, *basis.assumptions, *found.guarantee.assumptions)
        guarantee = replace(found.guarantee, assumptions=stated).assuming(kind=basis.kind)
    options["correction"] = found.method
    if n_draws is not None:
        notes += _resolution_note(n_draws, len(p), correction, alpha)
        options["n_draws"] = n_draws
    return FeatureDiscoveries(
        procedure=entries.CRT,
        guarantee=guarantee,
        alpha=alpha,
        notes=(*notes, *found.notes),
        seed=None if n_draws is None else seed,
        options=options,
        labels=tested if labels is None and features is not None else labels,
        rejected=found.rejected,
        m=found.m,
        p=p,
        adjusted_source=found.adjusted,
        refilter=partial(_readjust, p, correction),
    )
