"""The strict rule: simulate until an excess over the level is either shown or ruled out."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from soric.audit.definition import Scenario
from soric.audit.simulation import AuditResult, fields_of, mean_interval, simulate
from soric.core.arrays import Floats
from soric.core.catalog import Procedure, Twin, lookup
from soric.core.checks import check_alpha, check_count, check_number
from soric.core.docstrings import documented
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import result_type
from soric.core.statements import InputError

Verdict: TypeAlias = Literal["holds", "exceeds", "unresolved"]

EXCESS = 1.2
_FIRST_LOOK, _GROWTH, _MOST_LOOKS = 50, 1.2, 80
_STAKES = 0.99 * 2 ** -np.arange(0, 10, 0.5)


def upper_limit(errors: Floats, risk: float) -> float:
    """A limit that the mean of values in [0, 1] exceeds, at any look, with chance at most `risk`.

    Bets that the next value lies below a candidate mean make a martingale if that is the true
    one, so by Ville's inequality it seldom grows to 1 / risk. The audit leans on none of the
    procedures that it checks, so it does not use `sequential`.
    """
    from scipy.optimize import brentq

    values, counts = np.unique(errors, return_counts=True)

    def surplus(mean: float) -> float:
        gains = np.log1p(np.outer(_STAKES, (mean - values) / (1 - mean))) @ counts
        return float(np.logaddexp.reduce(gains)) - math.log(len(_STAKES) / risk)

    most = 1 - 1e-9
    return 1.0 if surplus(most) <= 0 else float(brentq(surplus, np.mean(errors), most))


def error_limits(errors: Floats, bound: float, risk: float) -> tuple[float, float]:
    """Limits on the mean error, each of which holds at all looks but with chance `risk`."""
    errors = errors[~np.isnan(errors)]
    if bound >= 1 or not len(errors):  # Misses over their level have no upper bound to bet with.
        return mean_interval(errors, 1 - 2 * risk / _MOST_LOOKS)[1:]
    if errors.min() < 0 or errors.max() > 1:
        raise InputError("scenario", "The strict rule needs errors between 0 and 1.")
    return 1 - upper_limit(1 - errors, risk), upper_limit(errors, risk)


@result_type
class StrictAudit(AuditResult):
    """An audit under the strict rule, whose error interval is valid however long it ran.

    Attributes:
        risk: The chance that either limit on the error, taken alone, is wrong.
        excess: The multiple of the level that must be ruled out.

    Examples:
        >>> from soric import audit
        >>> audit.verify("by", "independent", rng=0).verdict
        'holds'
    """

    risk: float
    excess: float

    @property
    def error_interval(self) -> tuple[float, float]:
        """A confidence sequence for the mean error, by betting."""
        return error_limits(self.errors, self.bound, self.risk)

    @property
    def verdict(self) -> Verdict:
        """One of "exceeds" the level, "holds" below `excess` times it, and "unresolved"."""
        lower, upper = self.error_interval
        if lower > self.bound:
            return "exceeds"
        return "holds" if upper < self.excess * self.bound else "unresolved"

    @property
    def holds(self) -> bool:
        """Whether `excess` times the level is ruled out, and no smaller excess is shown."""
        return self.verdict == "holds"

    def _finding(self) -> str:
        ruled_out = f"below {self.excess:g} times"
        return {"holds": ruled_out, "exceeds": "ABOVE"}.get(self.verdict, "unresolved against")

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "verdict": self.verdict}


@documented()
def verify(
    procedure: str | Procedure | Callable[..., Any],
    scenario: str | Scenario | Callable[[np.random.Generator], Any] | None = None,
    *,
    alpha: float | None = None,
    excess: float = EXCESS,
    risk: float = 0.05,
    max_reps: int = 120_000,
    twin: Twin | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    **options: Any,
) -> StrictAudit:
    """Test a procedure's level by a sequential Monte Carlo audit that can fail.

    `simulate` passes whatever is not clearly above its level. This adds repetitions until the
    error is shown to be above the level, or below `excess` times it.

    Args:
        procedure: As for `simulate`.
        scenario: As for `simulate`.
        alpha: The level. By default the procedure's own. A larger one settles sooner.
        excess: The multiple of the level to rule out.
        risk: The chance that either limit on the error, taken alone, is wrong.
        max_reps: The most data sets to draw. The verdict is then "unresolved".
        twin: Run this broken form instead, and hold it to the level `alpha`.
        **options: Passed to the procedure.

    Returns:
        The error and the power, with a `verdict`.

    References:
        Waudby-Smith and Ramdas (2024). Estimating means of bounded random variables by betting.
        JRSS B 86, 1-27. arXiv:2010.09686.

    Examples:
        >>> from soric import audit
        >>> nulls = audit.scenarios["independent"].using(m=5, signals=0)
        >>> audit.verify("holm", nulls, alpha=0.2, rng=0).verdict
        'holds'
        >>> audit.verify("holm", nulls, alpha=0.2, twin=audit.Twin(factor=2), rng=0).verdict
        'exceeds'
    """
    risk, seed = check_alpha(risk, "risk"), resolve_seed(rng)
    max_reps = check_count(max_reps, "max_reps", least=2)
    if check_number(excess, "excess") <= 1:
        raise InputError("excess", f"excess is {excess!r}; it must be above 1.")
    entry = lookup(procedure) if isinstance(procedure, str) else procedure
    settings: dict[str, Any] = {"alpha": alpha, "n_jobs": n_jobs, **options}
    bound = None
    if twin:
        honest = simulate(entry, scenario, n_reps=2, rng=seed, **settings)
        settings |= {"alpha": honest.alpha * twin.factor, **twin.options}
        bound = honest.bound
    parts: list[AuditResult] = []
    done = 0
    while True:
        count = min(max(_FIRST_LOOK, round(done * (_GROWTH - 1))), max(max_reps - done, 2))
        parts.append(simulate(entry, scenario, n_reps=count, rng=seed + done, **settings))
        done += count
        fields = fields_of(parts[0])
        for name in ("errors", "powers", "declined"):
            fields[name] = np.concatenate([getattr(part, name) for part in parts])
        found = StrictAudit(**fields, risk=risk, excess=excess)
        found = found if bound is None else replace(found, bound=bound)
        if done >= max_reps or found.verdict != "unresolved":
            return found
