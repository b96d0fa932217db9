"""Run a procedure on many simulated data sets."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

import numpy as np

from soric.audit import scoring
from soric.audit.definition import Sample, Scenario
from soric.audit.registry import scenarios
from soric.core.arrays import Array, Bools, Floats
from soric.core.calls import call
from soric.core.catalog import Procedure, lookup
from soric.core.checks import check_alpha, check_choice, check_count
from soric.core.compiled import spans
from soric.core.guarantee import Guarantee, is_coverage
from soric.core.progress import run_tasks
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import Result, result_type
from soric.core.statements import Assumption, Declined, InputError

_MOST_REPS = 10**8
_TASKS = 100

_SIMULATION = Procedure(
    name="audit.simulate",
    title="a Monte Carlo audit",
    purpose="Measure a procedure's error rate and power.",
    error_rate="coverage",
    assumptions=(
        Assumption(
            "audit_coverage",
            "This coverage is that of the audit's intervals, not of the procedure audited.",
        ),
        Assumption(
            "one_scenario",
            "The intervals cover Monte Carlo error alone, and describe this scenario alone.",
        ),
    ),
    source="Clopper and Pearson 1934",
    call=call("'bh'", "'independent'"),
    claim="intervals",
    evidence="data",
    dependence="independent",
    audits=(),
)


@result_type
class AuditResult(Result):
    """Measured error rate and power. `guarantee` is that of the Monte Carlo intervals.

    Attributes:
        audited: The procedure's name.
        scenario: The scenario's name and settings.
        error_rate: What `error` measures. For coverage it is the rate of misses.
        bound: What the procedure promises for `error`.
        errors: Each repetition's error; NaN where it had none to measure.
        powers: Each repetition's power, likewise.
        declined: True for each data set that the procedure declined. It has no error or power.
        power_name: What `power` measures.

    Examples:
        >>> from soric import audit
        >>> found = audit.simulate('holm', 'independent', n_reps=50, rng=0)
        >>> found.error_rate, found.bound, found.holds
        ('FWER', 0.05, True)
    """

    audited: str
    scenario: str
    error_rate: str
    bound: float
    errors: Floats
    powers: Floats
    declined: Bools
    power_name: str

    plots: ClassVar[tuple[str, ...]] = ("audit.convergence",)

    @property
    def n_reps(self) -> int:
        """The number of repetitions."""
        return len(self.errors)

    @property
    def error(self) -> float:
        """The mean error."""
        return mean_interval(self.errors, self.guarantee.level)[0]

    @property
    def error_interval(self) -> tuple[float, float]:
        """Its Monte Carlo interval."""
        return mean_interval(self.errors, self.guarantee.level)[1:]

    @property
    def power(self) -> float:
        """The mean power; NaN where there is nothing to find."""
        return mean_interval(self.powers, self.guarantee.level)[0]

    @property
    def power_interval(self) -> tuple[float, float]:
        """Its Monte Carlo interval."""
        return mean_interval(self.powers, self.guarantee.level)[1:]

    @property
    def holds(self) -> bool:
        """False when the error's whole interval lies above the bound, or none was measured."""
        return self.error_interval[0] <= self.bound

    def claim(self) -> str:
        if math.isnan(self.error):
            return f"{self.audited} in {self.scenario}: no repetition measured {self.error_rate}."
        declined = f" It declined {self.declined.mean():.0%}." if self.declined.any() else ""
        return (
            f"{self.audited} in {self.scenario}: {self.error_rate} {self.error:.4f} over "
            f"{self.n_reps:,} repetitions, {self._finding()} its level of {self.bound:.6g}."
            + declined
        )

    def _finding(self) -> str:
        return "not clearly above" if self.holds else "ABOVE"

    def summary(self) -> dict[str, Any]:
        names = "audited scenario n_reps error_rate bound error error_interval holds power"
        shown = {name: getattr(self, name) for name in (*names.split(), "power_interval")}
        return {**shown, "declined": self.declined.mean()}

    def columns(self) -> dict[str, Array]:
        lower, upper = np.transpose([self.error_interval, self.power_interval])
        return {"estimate": np.array([self.error, self.power]), "lower": lower, "upper": upper}


def fields_of(audit: AuditResult) -> dict[str, Any]:
    """What a subclass takes over from a plain audit."""
    return {each.name: getattr(audit, each.name) for each in fields(AuditResult)}


def mean_interval(values: Floats, confidence: float) -> tuple[float, float, float]:
    """The mean of the values that are not NaN, and its interval.

    Zeros and ones get the exact Clopper-Pearson interval. Other values in [0, 1] get it at the
    sample size that matches their variance (Korn and Graubard 1998), which respects their skew.
    """
    from scipy.special import betaincinv, ndtri

    seen = values[~np.isnan(values)]
    if not len(seen):
        return math.nan, math.nan, math.nan
    mean, tail, size = float(seen.mean()), (1 - confidence) / 2, float(len(seen))
    if not math.isfinite(mean):
        return mean, mean, mean
    if seen.min() < 0 or seen.max() > 1:
        margin = float(-ndtri(tail) * seen.std() / math.sqrt(size))
        return mean, mean - margin, mean + margin
    if seen.min() < seen.max():
        size *= mean * (1 - mean) / float(seen.var())
    hits = mean * size
    lower = betaincinv(hits, size - hits + 1, tail) if mean > 0 else 0.0
    upper = betaincinv(hits + 1, size - hits, 1 - tail) if mean < 1 else 1.0
    return mean, float(lower), float(upper)


@dataclass(frozen=True)
class _Trial:
    """Everything one repetition needs, to be sent to a worker."""

    function: Callable[..., Any]
    takes: frozenset[str]
    scenario: Scenario
    alpha: float
    seed: int
    error_rate: str | None
    declared: Guarantee

    def run(self, reps: slice) -> list[tuple[float, float, str, float]]:
        """Each repetition's error, power, error rate and bound. A declined one has no rate."""
        return [self._once(rep) for rep in range(reps.start, reps.stop)]

    def _once(self, rep: int) -> tuple[float, float, str, float]:
        rng = stream(self.seed, rep)
        sample = self.scenario.sample(rng)
        try:
            result = self._apply(sample, rng, first=rep == 0)
        except Declined:
            return 0.0, 0.0, "", math.nan
        guarantee = getattr(result, "guarantee", self.declared)
        score = self.scenario.score or partial(scoring.score, error_rate=self.promise(guarantee)[0])
        return *score(result, sample.truth), *self.promise(guarantee)

    def promise(self, guarantee: Guarantee) -> tuple[str, float]:
        """The rate to measure, and its bound."""
        error_rate = self.error_rate or guarantee.error_rate
        return (
            error_rate,
            guarantee.error_bound if error_rate == guarantee.error_rate else self.alpha,
        )

    def _apply(self, sample: Sample, rng: np.random.Generator, first: bool) -> Any:
        if self.scenario.apply:
            return self.scenario.apply(self.function, sample, self.alpha, rng)
        offered = {"alpha": self.alpha, "rng": rng}
        passed = {name: offered[name] for name in self.takes} | dict(sample.options)
        if first:
            self._check_fit(sample.args, passed)
        return self.function(*sample.args, **passed)

    def _check_fit(self, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        try:
            inspect.signature(self.function).bind(*args, **options)
        except (TypeError, ValueError) as error:
            raise InputError(
                "scenario",
                f"The procedure does not fit the scenario {self.scenario.name!r} or the options "
                f"given: {error}.",
            ) from None


def simulate(
    procedure: str | Procedure | Callable[..., Any],
    scenario: str | Scenario | Callable[[np.random.Generator], Any] | None = None,
    *,
    n_reps: int = 1000,
    alpha: float | None = None,
    error_rate: str | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
    **options: Any,
) -> AuditResult:
    """Measure a procedure's error rate and power by Monte Carlo simulation.

    Args:
        procedure: A catalog name or entry, or any callable that takes the scenario's data and
            returns a result or a Boolean array of rejections. It is passed `alpha` and `rng`
            if it has parameters of those names.
        scenario: A name in `scenarios`, a `Scenario`, or your own function from a Generator to
            (data, truth), where truth is True for each real effect. By default, the first audit
            of a catalog procedure, and "independent" for a callable.
        n_reps: The number of data sets.
        alpha: The level. By default the procedure's own, else 0.05.
        error_rate: What to measure. By default what the result guarantees, else "FDR".
        confidence: The coverage of the Monte Carlo intervals.
        rng: A seed or Generator. With one seed, all procedures see the same data sets.
        n_jobs: Parallel workers, as in joblib. The result does not depend on it.
        **options: Passed to the procedure.

    Returns:
        The `error` and the `power`, each with its interval, and whether the level `holds`.

    Examples:
        >>> from soric import audit
        >>> found = audit.simulate('bh', 'independent', n_reps=200, rng=0)
        >>> round(found.error, 2), round(found.power, 2)
        (0.04, 0.72)
    """
    n_reps = check_count(n_reps, "n_reps", least=2, most=_MOST_REPS)
    confidence = check_alpha(confidence, "confidence")
    entry = lookup(procedure) if isinstance(procedure, str) else procedure
    function = entry.function if isinstance(entry, Procedure) else entry
    if scenario is None and isinstance(entry, Procedure):
        first = entry.audits[0]
        scenario = scenarios[first.scenario].using(**first.settings)
        options = {**first.options, **options}
        audited_at = options.pop("alpha", None)
        alpha = audited_at if alpha is None else alpha
    parameters = inspect.signature(function).parameters
    if alpha is None:
        default = parameters["alpha"].default if "alpha" in parameters else None
        alpha = default if isinstance(default, float) else 0.05
    alpha = check_alpha(alpha)
    if isinstance(entry, Procedure):
        name, declared = entry.name, entry.guarantee(alpha)
    else:
        name, declared = getattr(entry, "__name__", "callable"), Guarantee("FDR", alpha, "none", ())
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    # The first parameter takes the data, unless it can only be named, as a class's often can.
    named = [p.name for i, p in enumerate(parameters.values()) if i or p.kind is p.KEYWORD_ONLY]
    if not open_ended and (unknown := options.keys() - named):
        raise InputError(
            "options",
            f"{name} has no option {min(unknown)!r}. It has: {', '.join(named) or 'none'}.",
        )
    scene = _as_scenario(scenario or "independent")
    takes = frozenset(parameters.keys() & {"alpha", "rng"})
    seed = resolve_seed(rng)
    trial = _Trial(partial(function, **options), takes, scene, alpha, seed, error_rate, declared)

    tasks = spans(n_reps, -(-n_reps // _TASKS))
    outcomes = [row for rows in run_tasks(trial.run, tasks, "Simulating", n_jobs) for row in rows]
    errors, powers, *_ = map(np.array, zip(*outcomes, strict=True))
    declined = np.array([not rate for _, _, rate, _ in outcomes])
    promises = [row[2:] for row in outcomes if row[2]] or [trial.promise(declared)]
    rates, bounds = zip(*promises, strict=True)
    if not declined.all() and np.isnan(powers[~declined]).all():  # There is nothing to find.
        powers[declined] = np.nan
    measured = rates[0].replace("coverage", "miscoverage") if is_coverage(rates[0]) else rates[0]
    exact = np.isin(errors, (0, 1)).all() and np.isin(powers, (0, 1)).all()
    return AuditResult(
        procedure=_SIMULATION,
        guarantee=_SIMULATION.guarantee(1 - confidence).assuming(
            kind="finite-sample" if exact else "asymptotic"
        ),
        alpha=alpha,
        seed=seed,
        options=options,
        labels=np.array([measured, scene.power_name], dtype=object),
        audited=name,
        scenario=str(scene),
        error_rate=measured,
        bound=round(float(np.mean(bounds)), 12),
        errors=errors.astype(np.float64),
        powers=powers.astype(np.float64),
        declined=declined,
        power_name=scene.power_name,
    )


def _as_scenario(scenario: Any) -> Scenario:
    if isinstance(scenario, Scenario):
        return scenario
    if callable(scenario):
        return Scenario(getattr(scenario, "__name__", "scenario"), scenario)
    return scenarios[check_choice(scenario, "scenario", scenarios)]
