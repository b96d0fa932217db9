"""Audit a procedure on the user's own table or matrix."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from soric.audit import planting
from soric.audit.definition import Scenario
from soric.audit.simulation import AuditResult, fields_of, simulate
from soric.core.arrays import Array, Data
from soric.core.calls import Given
from soric.core.catalog import Procedure, catalog, lookup
from soric.core.checks import check_alpha, check_choice, check_count, check_number
from soric.core.docstrings import documented
from soric.core.randomness import Seed, resolve_seed
from soric.core.results import result_type
from soric.core.statements import InputError, option

Design: TypeAlias = Literal[
    "groups", "pvalues", "covariate", "one-way", "regression", "prediction", "stream",
    "experiment", "scores",
]  # fmt: skip
_TWO_GROUPS = ("groups", "pvalues", "covariate")

# What the arguments of an entry's plainest call say of the data that it takes.
_DESIGNS: dict[tuple[str, ...], Design] = {
    ("X", "groups"): "groups",
    ("p",): "pvalues",
    ("p", "covariate"): "covariate",
    ("p", "covariates"): "covariate",
    ("y", "groups"): "one-way",
    ("X", "y"): "regression",
    ("predictions", "y", "test_predictions"): "prediction",
    ("probabilities", "y", "test_probabilities"): "prediction",
    ("units",): "experiment",
    ("paths",): "scores",
}


@result_type
class DataAudit(AuditResult):
    """An audit on the user's data. `error` and `power` are those with planted effects.

    Attributes:
        null: The audit with no effect at all.

    Examples:
        >>> import numpy as np
        >>> from soric import audit
        >>> X = np.random.default_rng(0).standard_normal((20, 50))
        >>> audit.on_data("holm", X, groups=[0, 1] * 10, n_reps=20, rng=0).null.error_rate
        'FWER'
    """

    null: AuditResult

    @property
    def holds(self) -> bool:
        """False when the error is clearly above its level, with planted effects or with none."""
        return all(not each.error_interval[0] > each.bound for each in (self, self.null))

    def claim(self) -> str:
        verdict = "shows no excess over" if self.holds else "EXCEEDS"
        errors = [(self.null.error, "with no effects"), (self.error, "with planted ones")]
        shown = " and ".join(
            f"{error:.3f} {when}" for error, when in errors if not math.isnan(error)
        )
        power = "" if math.isnan(self.power) else f" Its {self.power_name} is {self.power:.2f}."
        share = np.mean([self.declined, self.null.declined])
        return (
            f"{self.audited} {verdict} its level of {self.bound:.6g} on {self.scenario}: "
            f"{self.error_rate} {shown or 'unmeasured'}, in {self.n_reps:,} runs each.{power}"
            + (f" It declined {share:.0%} of the runs." if share else "")
        )

    def summary(self) -> dict[str, Any]:
        null = {"null_error": self.null.error, "null_error_interval": self.null.error_interval}
        return {**super().summary(), **null}

    def columns(self) -> dict[str, Array]:
        null = self.null.columns()
        return {name: np.append(null[name][0], own) for name, own in super().columns().items()}


def _design_of(entry: Procedure) -> Design | None:
    if len(entry.call.steps) > 1:
        two_arms = any(step.name == "update" and len(step.args) == 2 for step in entry.call.steps)
        return "stream" if two_arms else None
    design = _DESIGNS.get(entry.call.args)
    if design == "prediction":  # A split would have to divide any further data too.
        more = any(isinstance(each, Given) for each in entry.call.keywords.values())
        return None if more or entry.claim != "prediction" else design
    over_time = entry.over_time and design != "experiment"
    return None if over_time or (design == "scores" and entry.claim != "discoveries") else design


def _scenario(design: Design, data: Data, y: Data, groups: Data, effect: float | None) -> Scenario:
    if groups is None and design in (*_TWO_GROUPS, "one-way"):
        raise InputError("groups", f"This audit needs {option('groups')}.")
    if y is None and design == "prediction":
        raise InputError("y", f"This audit needs {option('y')}.")
    if design == "one-way":
        return planting.one_way(data, groups, effect)
    if design == "experiment":
        return planting.experiment(data, groups, effect)
    if design in _TWO_GROUPS:
        return planting.two_groups(data, groups, effect, design)
    if design == "regression":
        return planting.regression(data, y, effect)
    if design == "prediction":
        return planting.prediction(data, y)
    if design == "stream":
        return planting.stream(data, groups, effect)
    return planting.paired_scores(data, effect)


@documented()
def on_data(
    procedure: str | Procedure | Callable[..., Any],
    data: Data,
    y: Data = None,
    *,
    groups: Data = None,
    design: Design | None = None,
    signals: float = 0.1,
    effect: float | None = None,
    n_reps: int = 200,
    alpha: float | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    **options: Any,
) -> DataAudit:
    """Measure whether a procedure holds its level on your own data, and what it can find there.

    This is a plasmode simulation: the data's real effects are removed by permutation or
    resampling, which keeps their skew, ties, spreads and correlations, and known effects are
    planted. It runs once with no effects and once with them. It cannot see what permutation
    destroys, such as a batch that goes with the groups, drift over time, or noise whose spread
    follows a column.

    Args:
        procedure: A catalog name or entry, or your own function.
        data: For two groups, a matrix of samples and features; a procedure on p-values gets those
            of Welch's t, and as a covariate each feature's mean. Features with missing values are
            left out. For Dunnett's or Tukey's test, one value per unit. For feature selection
            or regression, the table X. For conformal prediction, a model's predictions. For an
            e-process, one metric's values. For `experiments.analyze`, a column per metric. For
            comparing models, scores with a row per item. A single column's missing values are
            left out.
        y: The response, whose residuals give the noise; or the truth behind the predictions.
        groups: The label of each sample. For an A/B test it gives the two arms' sizes.
        design: "groups", "pvalues", "covariate", "one-way", "regression", "prediction", "stream",
            "experiment" or "scores", in the order of `data` above. A catalog entry says which; your
            own function takes (X, groups) if there are groups, else (X, y).
        signals: The share of features, or of models, that get an effect.
        effect: Its size. For groups, a shift in standard deviations (by default 4 standard
            errors), or for counts a fold change (2). For regression, a standardised coefficient
            (6 over the root of n). Else the share of values replaced by the larger of two draws
            (0.2 for an A/B test, 0.5 for scores).
        n_reps: The number of data sets in each of the two runs. Two groups of few samples get no
            more than the number of ways to deal them.
        alpha: The level. By default the procedure's own, else 0.05.
        **options: Passed to the procedure.

    Returns:
        Whether it `holds`, its `error` and `power` with effects, and in `null` its error without.

    References:
        Franklin, Schneeweiss, Polinski and Rassen (2014). Plasmode simulation for the evaluation
        of pharmacoepidemiologic methods in complex healthcare databases. Computational Statistics
        and Data Analysis 72, 219-226.

    Examples:
        >>> import numpy as np
        >>> from soric import audit
        >>> X = np.random.default_rng(0).lognormal(size=(24, 200))
        >>> audit.on_data("bh", X, groups=[0, 1] * 12, n_reps=50, rng=0).holds
        True
    """
    entry = lookup(procedure) if isinstance(procedure, str) else procedure
    if design is None and isinstance(entry, Procedure) and not (design := _design_of(entry)):
        fit = ", ".join(e.name for e in catalog() if _design_of(e) not in (None, "pvalues"))
        raise InputError(
            "procedure",
            f"No truth can be planted for {entry.name}. That works for procedures on a list of "
            f"p-values, and for {fit}.",
        )
    design = check_choice(
        design or ("regression" if groups is None else "groups"), "design", get_args(Design)
    )
    size = None if effect is None else check_number(effect, "effect", positive=True)
    scene, seed = _scenario(design, data, y, groups, size), resolve_seed(rng)
    for moved in options.keys() & ({"margin", "null"} if design == "stream" else {"margin"}):
        raise InputError(moved, f"The audit's null is no difference, so it takes no {moved}.")
    if design in _TWO_GROUPS:  # More runs than dealings would only repeat their flukes.
        n_reps = min(check_count(n_reps, "n_reps"), max(planting.distinct_dealings(groups), 2))
    null, planted = (
        simulate(
            entry,
            scene.using(signals=share),
            n_reps=n_reps,
            alpha=alpha,
            rng=seed + number,
            n_jobs=n_jobs,
            **options,
        )
        for number, share in enumerate((0, check_alpha(signals, "signals")))
    )
    names = [f"{null.error_rate}, no effects", *planted.labels]
    changes: dict[str, Any] = {
        "scenario": scene.name,
        "seed": seed,
        "labels": np.array(names, dtype=object),
    }
    return DataAudit(**(fields_of(planted) | changes), null=null)
