"""Simultaneous tests and intervals for linear contrasts of normal estimates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np

from soric.core.arrays import Array, Data, Floats, Labels
from soric.core.catalog import Procedure
from soric.core.checks import ALTERNATIVES, Alternative, check_alpha, check_choice, refuse
from soric.core.docstrings import documented
from soric.core.family import check_family
from soric.core.inputs import as_correlation, as_floats
from soric.core.labels import column_labels, row_labels, same_labels, square_labels
from soric.core.results import result_type
from soric.core.statements import InputError, option
from soric.core.stepwise import discover
from soric.fwer import entries
from soric.fwer.rejections import Rejections

if TYPE_CHECKING:
    from soric.fwer.max_t import MaxLaw

Method: TypeAlias = Literal["single-step", "step-down"]

MOST_COMPARISONS = 1000
SHARED = {
    "method": '"single-step" gives simultaneous intervals too. "step-down" rejects at least as\n'
    "much, and gives none.",
    "margin": "The value of each comparison under its null hypothesis, as for non-inferiority.",
    "alpha": "The familywise error rate, and one minus the intervals' joint coverage.",
}


@dataclass(frozen=True)
class Pivot:
    """How estimates' errors become statistics: here, t statistics with one variance estimate."""

    covariance: Floats
    df: Any

    @property
    def se(self) -> Floats:
        """The standard errors."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def joint_df(self) -> float:
        """The degrees of freedom of the joint law of the `scores`."""
        return float(self.df)

    def for_fewer(self) -> "Pivot":
        """The pivot that also holds where only some of the comparisons share the level."""
        return self

    def scores(self, errors: Floats) -> Floats:
        """The statistics of these errors, with their signs."""
        return errors / self.se

    def error(self, score: float, sign: int) -> Floats:
        """The size of the error of this `sign` whose statistic has the size `score`."""
        return score * self.se


@result_type
class Comparisons(Rejections):
    """Comparisons of means, one to a row. `p` is each one's p-value if tested alone.

    Attributes:
        estimate: The estimated differences.
        statistic: Each estimate, less its margin, over its standard error.
        margin: The values under the null hypotheses.
        pivot: The estimates' covariance and degrees of freedom.
        law: The joint law of the statistics; None after stepping down.

    Examples:
        >>> from soric import fwer
        >>> found = fwer.contrasts([1.0, 3.5, 4.5], [1.0, 1.0, 1.0], "dunnett")
        >>> found.lower.round(2), found.upper.round(2), found.rejected
        (array([-0.63,  0.37]), array([5.63, 6.63]), array([False,  True]))
    """

    estimate: Floats
    statistic: Floats
    margin: Floats
    pivot: Pivot
    law: "MaxLaw | None"

    plots: ClassVar[tuple[str, ...]] = ("trials.forest",)

    @property
    def se(self) -> Floats:
        """The standard errors."""
        return self.pivot.se

    @property
    def df(self) -> Floats:
        """Each comparison's degrees of freedom."""
        return np.full(len(self.estimate), self.pivot.df, dtype=np.float64)

    @cached_property
    def _limits(self) -> tuple[Floats, Floats] | tuple[None, None]:
        if self.law is None:
            return None, None
        score = self.law.critical(self.alpha, self.pivot.joint_df)
        below = np.inf if self.alternative == "less" else self.pivot.error(score, 1)
        above = np.inf if self.alternative == "greater" else self.pivot.error(score, -1)
        return self.estimate - below, self.estimate + above

    @property
    def lower(self) -> Floats | None:
        """Simultaneous lower limits, which agree with the tests; None after stepping down."""
        return self._limits[0]

    @property
    def upper(self) -> Floats | None:
        """Simultaneous upper limits, likewise."""
        return self._limits[1]

    def columns(self) -> dict[str, Array]:
        names = ("estimate", "se", "lower", "upper", "statistic", "df")
        own = {name: found for name in names if (found := getattr(self, name)) is not None}
        return {**own, **super().columns()}


def check_comparisons(count: int, name: str) -> None:
    """Refuse more comparisons than can be integrated."""
    if not 1 <= count <= MOST_COMPARISONS:
        raise InputError(
            name, f"{name} gives {count:,} comparisons; give 1 to {MOST_COMPARISONS:,}."
        )


def differences(names: list[str], control: int | None, name: str) -> tuple[Floats, Array]:
    """Each mean less the `control`, or with None all pairs; and the rows' labels."""
    count = len(names)
    check_comparisons(count * (count - 1) // 2 if control is None else count - 1, name)
    if control is None:
        earlier, later = np.triu_indices(count, 1)
    else:
        earlier, later = np.full(count - 1, control), np.delete(np.arange(count), control)
    labels = [f"{names[j]} - {names[i]}" for i, j in zip(earlier, later, strict=True)]
    return np.eye(count)[later] - np.eye(count)[earlier], np.array(labels, dtype=object)


def compare(
    entry: Procedure,
    estimate: Floats,
    pivot: Pivot,
    labels: Labels,
    *,
    method: Method,
    alternative: Alternative,
    margin: Data,
    alpha: float,
    options: Mapping[str, Any],
    **fields: Any,
) -> Comparisons:
    """Test the estimates by the law of their largest statistic."""
    from scipy.special import stdtr

    from soric.fwer import max_t

    two_sided = check_choice(alternative, "alternative", ALTERNATIVES) == "two-sided"
    single = check_choice(method, "method", ("single-step", "step-down")) == "single-step"
    same_labels(comparisons=labels, margin=row_labels(margin))
    nulls = as_floats(margin, "margin", ndim=None).copy()
    if nulls.shape not in ((), estimate.shape):
        raise InputError("margin", f"margin needs one value for all, or {len(estimate)}.")

    def scored(by: Pivot) -> Floats:
        found = by.scores(estimate - nulls)
        return np.abs(found) if two_sided else found if alternative == "greater" else -found

    fewer, df = pivot.for_fewer(), pivot.joint_df
    scores, law, adjusted = scored(fewer), None, np.ones(len(estimate))
    if single or fewer is not pivot:
        law = max_t.MaxLaw.of(pivot.covariance, two_sided)
        adjusted = law.tail(scores if fewer is pivot else scored(pivot), df)
    if not single:
        adjusted = np.minimum(adjusted, max_t.step_down(scores, pivot.covariance, df, two_sided))
    p = (1 + two_sided) * stdtr(df, -scores)
    family = check_family(p if fewer is pivot else np.minimum(p, adjusted), whole=True, exact=True)
    family.labels = labels
    return discover(
        entry,
        family,
        adjusted,
        alpha,
        result=Comparisons,
        options={"steps": method, "alternative": alternative, **options},
        alternative=alternative,
        estimate=estimate,
        statistic=(estimate - nulls) / pivot.se,
        margin=np.broadcast_to(nulls, estimate.shape),
        pivot=pivot,
        law=law if single else None,
        **fields,
    )


def _model_names(model: Any) -> Labels:
    names = row_labels(model.params)
    return getattr(getattr(model, "model", None), "exog_names", None) if names is None else names


def _factor(model: Any, names: list[str], term: str) -> tuple[Floats, list[str]]:
    """The effect of each level of a treatment-coded factor, as rows over the coefficients."""
    coded = re.compile(rf"(?:{re.escape(term)}|C\({re.escape(term)}(?:,.*)?\))\[(T\.)?([^\]]*)\]")
    found = {k: match for k, name in enumerate(names) if (match := coded.fullmatch(name))}
    if not found or any(
        ":" in name and coded.search(name) for name in names if not coded.fullmatch(name)
    ):
        raise InputError(
            "term",
            f"term is {term!r}; it must name a treatment-coded factor that is in no interaction. "
            f"The coefficients are {', '.join(names[:20])}.",
        )
    rows, levels = np.eye(len(names))[list(found)], [match[2] for match in found.values()]
    if not next(iter(found.values()))[1]:  # With no intercept, every level has a coefficient.
        return rows, levels
    frame = getattr(getattr(getattr(model, "model", None), "data", None), "frame", None)
    seen = set() if frame is None or term not in frame else set(map(str, frame[term].dropna()))
    reference = min(left) if len(left := seen - set(levels)) == 1 else "reference"
    return np.vstack([np.zeros(len(names)), rows]), [reference, *levels]


def _by_name(row: Any, names: list[str]) -> Any:
    if not hasattr(row, "keys"):
        return row
    given = {str(key): value for key, value in row.items()}
    if strangers := given.keys() - set(names):
        raise InputError(
            "matrix",
            f"matrix has {min(strangers)!r}, which is not among the estimates: "
            f"{', '.join(names[:20])}.",
        )
    return [given.get(name, 0.0) for name in names]


def _rows(matrix: Data, names: list[str], named: bool) -> tuple[Floats, Labels]:
    """The contrasts and their labels. Columns with names are matched by name."""
    if matrix is None:
        return np.eye(len(names)), np.array(names, dtype=object)
    if isinstance(matrix, str):
        pairs = check_choice(matrix.casefold(), "matrix", ("dunnett", "tukey")) == "tukey"
        return differences(names, None if pairs else 0, "matrix")
    labels, columns = row_labels(matrix), column_labels(matrix)
    if isinstance(matrix, Mapping):
        labels = np.array(list(map(str, matrix)), dtype=object)
        matrix = [_by_name(row, names) for row in matrix.values()]
    elif columns is None and labels is not None:  # A series is one contrast.
        labels, matrix = None, _by_name(matrix, names) if named else matrix
    elif columns is not None and named and np.asarray(columns).dtype.kind not in "iu":
        values = as_floats(matrix, "matrix", ndim=2)
        matrix = [_by_name(dict(zip(columns, row, strict=True)), names) for row in values]
    elif columns is not None and named and set(map(str, columns)) <= set(names):
        matrix = [_by_name(row, names) for _, row in matrix.iterrows()]
    rows = np.atleast_2d(as_floats(matrix, "matrix", ndim=None))
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise InputError(
            "matrix", f"matrix has shape {rows.shape}; it needs {len(names)} columns, one each."
        )
    numbered = np.array([f"C{k + 1}" for k in range(len(rows))], dtype=object)
    return rows, numbered if labels is None else labels


def _covariance(covariance: Data, labels: Labels, size: int) -> tuple[Floats, Labels]:
    if covariance is None:
        raise InputError("covariance", "Give the estimates' covariance, or a fitted model.")
    matrix = as_floats(covariance, "covariance", ndim=None)
    own = square_labels(covariance, "covariance") if matrix.ndim == 2 else row_labels(covariance)
    labels = same_labels(estimates=labels, covariance=own)
    if matrix.shape not in ((size,), (size, size)):
        raise InputError(
            "covariance",
            f"covariance has shape {matrix.shape}; give a {size} by {size} matrix, or {size} "
            "variances.",
        )
    variances = matrix if matrix.ndim == 1 else matrix.diagonal()
    refuse(variances < 0, variances, "covariance", "a variance cannot be negative.")
    if matrix.ndim == 1:
        return np.diag(matrix), labels
    spreads = np.sqrt(np.where(variances > 0, variances, 1))
    as_correlation(
        matrix / np.outer(spreads, spreads) + np.diag(variances == 0), size, "covariance"
    )
    return matrix, labels


@documented(entries.CONTRASTS, SHARED)
def contrasts(
    estimates: Data,
    covariance: Data = None,
    matrix: Data = None,
    *,
    df: float | None = None,
    term: str | None = None,
    method: Method = "single-step",
    alternative: Alternative = "two-sided",
    margin: Data = 0.0,
    alpha: float = 0.05,
) -> Comparisons:
    """Multiple contrast tests (the max-t test of general linear hypotheses), with FWER control.

    Args:
        estimates: Jointly normal estimates, or a fitted statsmodels model. A model brings its
            covariance, robust if it was fitted so, and its degrees of freedom.
        covariance: Their covariance matrix, or the variances of independent estimates. After a
            model, `matrix` may take this place.
        matrix: A row per contrast and a column per estimate; a mapping such as
            `{"high - low": {"high": 1, "low": -1}}`; "dunnett" (each less the first) or "tukey"
            (all pairs). By default each estimate is tested.
        df: The degrees of freedom of the variance estimate. By default the model's, or infinite.
        term: A factor of the model's formula, whose levels `matrix` then compares.

    Returns:
        For each contrast an `estimate`, an `adjusted` p-value, and `lower` and `upper` limits.

    Examples:
        >>> from soric import fwer
        >>> trends = {"linear": [-1, 0, 1], "plateau": [-1, 0.5, 0.5]}
        >>> found = fwer.contrasts([0.1, 0.9, 1.0], [0.08, 0.08, 0.08], trends, df=57)
        >>> found.adjusted.round(4)
        array([0.0423, 0.0262])
    """
    alpha, model = check_alpha(alpha), estimates if hasattr(estimates, "cov_params") else None
    guarantee = entries.CONTRASTS.guarantee(alpha)
    if model is None:
        estimates = dict(estimates) if isinstance(estimates, Mapping) else estimates
        keyed = isinstance(estimates, dict)
        labels = np.array(list(estimates), dtype=object) if keyed else row_labels(estimates)
        estimates = list(estimates.values()) if keyed else estimates
    else:
        if covariance is not None and matrix is not None:
            raise InputError("covariance", "A fitted model brings its own covariance.")
        matrix = covariance if matrix is None else matrix
        estimates, covariance, labels = model.params, model.cov_params(), _model_names(model)
        uses_t = getattr(model, "use_t", False)
        if df is None and uses_t:  # Clustered errors have fewer than the residuals do.
            df = getattr(model, "df_resid_inference", model.df_resid)
        exact = uses_t and getattr(model, "cov_type", "") == "nonrobust"
        guarantee = guarantee.assuming(kind="finite-sample" if exact else "asymptotic")
    values = as_floats(estimates, "estimates")
    spread, labels = _covariance(covariance, labels, len(values))
    names = [str(name) for name in (range(len(values)) if labels is None else labels)]
    if term is not None:
        levels, names = _factor(model, names, term)
        values, spread = levels @ values, levels @ spread @ levels.T
        matrix = "dunnett" if matrix is None else matrix
    elif model is not None and isinstance(matrix, str):
        raise InputError("term", f"Say which factor's levels to compare, with {option('term')}.")
    rows, labels = _rows(matrix, names, labels is not None)
    check_comparisons(len(rows), "matrix")
    freedom = np.inf if df is None else float(as_floats(df, "df", ndim=0, allow_infinite=True))
    if freedom < 1:
        raise InputError("df", f"df is {freedom:g}; it must be at least 1.")
    pivot = Pivot(rows @ spread @ rows.T, freedom)
    sizes = np.square(rows) @ spread.diagonal()
    for row in np.flatnonzero(pivot.covariance.diagonal() <= 1e-13 * sizes):
        raise InputError("matrix", f"The contrast {labels[row]} has no variance to test it by.")
    return compare(
        entries.CONTRASTS, rows @ values, pivot, labels, method=method, alternative=alternative,
        margin=margin, alpha=alpha, options={"df": freedom}, guarantee=guarantee,
    )  # fmt: skip
