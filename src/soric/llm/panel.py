"""Scores from several model judges, whose errors are shared within model families."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core.arrays import Array, Bools, Data, Floats
from soric.core.checks import check_alpha, check_choice, check_length, check_number
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned, column_labels
from soric.core.results import Intervals, result_type
from soric.core.statements import InputError, Note
from soric.llm import entries
from soric.llm.joining import named
from soric.llm.rare_items import both_sides
from soric.llm.runs import find_runs, in_runs, read_cluster, runs_note
from soric.llm.scale import scale_assumption, score_bounds
from soric.llm.spread import Spread


@result_type
class JudgedScore(Intervals):
    """The mean judged score or difference, as one interval, with the panel's diagnostics.

    Attributes:
        judges: The judges' names.
        families: Each judge's family.
        family_means: The mean from each family.
        n_items: The items used.
        naive_se: The standard error if every score were independent, for comparison.
        error_correlation: Judges by judges: how their errors on an item agree. Without true
            scores, different families are taken to be uncorrelated on average, so it shows only
            what a family shares beyond that.
        within_family: Its mean over pairs of judges in one family.
        between_families: Its mean over the other pairs.
        effective_judges: How many independent judges would be as precise as this panel.
        bias: Each judge's mean error, where true scores were given.
        spread: What gives the interval at any level; None where it is the whole scale.

    Examples:
        >>> from soric import llm
        >>> panel = llm.judges([[4, 4, 4]] * 50, ["a", "b", "c"], bounds=(1, 7))
        >>> panel.family_means
        {'a': 4.0, 'b': 4.0, 'c': 4.0}
    """

    judges: Array
    families: Array
    family_means: Mapping[Any, float]
    n_items: int
    naive_se: float
    error_correlation: Floats
    within_family: float
    between_families: float
    effective_judges: float
    bias: Floats | None = None
    spread: Spread | None = None

    plots: ClassVar[tuple[str, ...]] = ("llm.agreement", "basic.forest")

    def claim(self) -> str:
        worth = f", worth {self.effective_judges:.1f} independent ones," * (
            not math.isnan(self.effective_judges)
        )
        families = counted(len(self.family_means), "family", "families")
        return (
            f"{counted(len(self.judges), 'judge')} from {families}{worth} put the "
            f"{self.labels[0]} between {self.lower[0]:.3g} and {self.upper[0]:.3g}, "
            f"with {self.guarantee.headline}."
        )

    def summary(self) -> dict[str, Any]:
        names = (
            "n_items judges families family_means naive_se effective_judges within_family "
            "between_families error_correlation bias"
        )
        return {name: getattr(self, name) for name in names.split()}

    def at_level(self, alpha: float) -> str | None:
        if self.spread is None:
            return None
        lower, upper = self.spread.limits(alpha)
        return f"{lower:.3g} to {upper:.3g}"


def by_judge(data: Data, name: str) -> tuple[Floats, list[Any] | None]:
    """Items by judges, and the judges' names where there are any."""
    if isinstance(data, Mapping):
        columns = [as_floats(v, f"{name}[{k!r}]", allow_missing=True) for k, v in data.items()]
        for judge, column in zip(data, columns, strict=True):
            check_length(column, f"{name}[{judge!r}]", len(columns[0]), "the first judge")
        aligned(**{f"{name}[{judge!r}]": given for judge, given in data.items()})
        return as_floats(np.array(columns).T, name, ndim=2, allow_missing=True), list(data)
    names, values = column_labels(data), as_floats(data, name, ndim=None, allow_missing=True)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(name, f"{name} has shape {values.shape}; it must be items by judges.")
    return values.reshape(len(values), -1), None if names is None else list(names)


def minus(values: Floats, names: list[Any] | None, baseline: Data) -> tuple[Floats, Floats]:
    """The scores less the same judges' scores for a baseline, and those."""
    others, other_names = by_judge(baseline, "baseline")
    if others.shape != values.shape or (names and other_names and set(names) != set(other_names)):
        raise InputError("baseline", "baseline must have the same items and judges as scores.")
    if names and other_names:
        others = others[:, [other_names.index(name) for name in names]]
    return values - others, others


def first_judge(data: Data) -> Data:
    """What carries the item labels: the first column of a dict by judge, else the data."""
    return next(iter(data.values()), None) if isinstance(data, Mapping) else data


def _error_covariance(values: Floats, truth: Floats | None, kin: Bools) -> Floats:
    if truth is not None:
        return np.atleast_2d(np.cov((values - truth[:, None]).T))
    if kin.all():
        return np.full(kin.shape, np.nan)
    covariance = np.cov(values.T)  # What unrelated judges share is taken for the items' quality.
    return covariance - covariance[~kin].mean()  # type: ignore[no-any-return]


def _agreement(covariance: Floats, kin: Bools) -> dict[str, Any]:
    variances = np.diag(covariance)
    sd = np.sqrt(np.where(variances > 0, variances, np.nan))
    correlation = np.clip(covariance / np.outer(sd, sd), -1, 1)
    known = ~np.isnan(correlation) & ~np.eye(len(kin), dtype=bool)
    within, between = (correlation[known & pairs] for pairs in (kin, ~kin))
    effective = variances.mean() / covariance.mean() if covariance.mean() > 0 else math.nan
    return {
        "error_correlation": correlation,
        "within_family": float(within.mean()) if within.size else math.nan,
        "between_families": float(between.mean()) if between.size else math.nan,
        "effective_judges": float(np.clip(effective, 1, len(kin))),
    }


@documented(entries.JUDGES)
def judges(
    scores: Data,
    families: Data,
    *,
    bounds: Data,
    baseline: Data = None,
    truth: Data = None,
    cluster: Data = None,
    null: float = 0.0,
    leanings: Literal["skewed", "normal"] = "skewed",
    alpha: float = 0.05,
) -> JudgedScore:
    """A system's mean score, or its lead over a baseline, from a panel of related judges.

    Judges of one family share leanings that no number of items averages away. So each family
    counts as one judge, and the interval allows for both the draw of items and the draw of
    families. A leaning that all families share cannot be seen without `truth`.

    It also allows for items too rare to have been drawn, anywhere within `bounds`.

    Args:
        scores: Items by judges: an array, a frame or a dict by judge.
        families: Each judge's model family, in order or as a dict by judge.
        bounds: The least and greatest score that a judge could give, such as (1, 7), or (0, 1)
            for pass and fail. The scores cannot show it: all 1s may be the top or the bottom.
        baseline: The same judges' scores for another system, to subtract.
        truth: Trusted scores (with `baseline`, differences), NaN where an item has none. They
            inform only the diagnostics; `corrected_mean` corrects the score with them.
        cluster: A label per item, shared by items that are not independent. With none given,
            runs of related items are allowed for; "none" says that the items are independent.
        null: The value that `pvalue` tests, such as 0.5 for a win rate.
        leanings: "skewed" holds for leanings as skewed as an exponential law, which a few
            families cannot rule out. "normal" is Student's t over families, which is narrower.
        alpha: The chance that the interval misses.

    Returns:
        One interval, with the panel's diagnostics.

    Examples:
        >>> from soric import llm
        >>> panel = llm.judges([[4, 4, 4]] * 50, ["a", "b", "c"], bounds=(1, 7))
        >>> panel.lower.round(1), panel.upper.round(1)
        (array([3.8]), array([4.2]))
    """
    alpha, null = check_alpha(alpha), check_number(null, "null")
    check_choice(leanings, "leanings", ("skewed", "normal"))
    values, names = by_judge(scores, "scores")
    cluster, independent = read_cluster(cluster)
    aligned(
        scores=first_judge(scores), baseline=first_judge(baseline), truth=truth, cluster=cluster
    )
    given = {"scores": values}
    if baseline is not None:
        values, given["baseline"] = minus(values, names, baseline)
    names = names or list(range(values.shape[1]))
    if hasattr(families, "iloc") and set(names) <= set(families.index):
        families = families.to_dict()
    if isinstance(families, Mapping):
        if unplaced := [name for name in names if name not in families]:
            raise InputError(
                "families", f"families does not place these judges: {named(unplaced)}."
            )
        families = [families[name] for name in names]
    codes, distinct = as_groups(families, "families")
    if len(codes) != len(names):
        raise InputError(
            "families", f"families has {len(codes):,} entries for {counted(len(names), 'judge')}."
        )
    complete = ~np.isnan(values).any(axis=1)
    if complete.sum() < 2 or not names:
        raise InputError("scores", "At least two items need a score from every judge.")
    notes, (low, high) = [], score_bounds(bounds, given)
    if not complete.all():
        notes.append(
            Note(
                "incomplete",
                f"Left out {counted(int((~complete).sum()), 'item')} that some judge lacks.",
            )
        )
    kin, bias = codes[:, None] == codes, None
    if truth is None:
        covariance = _error_covariance(values[complete], None, kin)
    else:
        trusted = as_floats(truth, "truth", allow_missing=True)
        check_length(trusted, "truth", len(values), "scores")
        rows = complete & ~np.isnan(trusted)
        if rows.sum() < 2:
            raise InputError("truth", "truth needs a value for at least two fully judged items.")
        covariance = _error_covariance(values[rows], trusted[rows], kin)
        bias = (values[rows] - trusted[rows, None]).mean(axis=0)

    values, guarantee, clusters = values[complete], entries.JUDGES.guarantee(alpha), None
    if cluster is not None:
        clusters = as_groups(cluster, "cluster")[0]
        check_length(clusters, "cluster", np.size(complete), "scores")
        clusters = np.unique(clusters[complete], return_inverse=True)[1]
        if not clusters.any():
            raise InputError("cluster", "At least two clusters need an item that all judges score.")
        guarantee = guarantee.replacing(entries.INDEPENDENT_ITEMS, entries.INDEPENDENT_CLUSTERS)
    by_family = values @ ((codes[:, None] == np.arange(len(distinct))) / np.bincount(codes))
    estimate, means = by_family.mean(), (by_family.mean(axis=1), by_family.mean(axis=0))
    ends = (low, high) if baseline is None else (low - high, high - low)
    se, limits, pvalue, spread = math.inf, ends, float(ends[0] <= null <= ends[1]), None
    if len(distinct) < 2:
        notes.append(
            Note(
                "one_family",
                "All judges are of one family, whose leaning cannot be told from the score.",
            )
        )
    else:
        variances = np.array([each.var(ddof=1) / len(each) for each in means])
        df = np.array(by_family.shape) - 1.0
        units, tail = means[0] - estimate, 0.0
        if clusters is not None:
            units = np.bincount(clusters, units) * ((clusters.max() + 1) / len(units))
            variances[0], df[0] = units.var(ddof=1) / len(units), len(units) - 1
        elif not independent:
            guarantee = in_runs(guarantee)
            if runs := find_runs([units[:, None]], [values])[0]:
                slow = np.square(runs.waves(units)).sum() / len(units) ** 2
                variances[0], df[0], tail = max(variances[0], slow), runs.df, runs.tail
                notes += [runs_note()] * runs.clear
        sides = both_sides(units, np.abs(estimate - np.array(ends)))
        # What the items' noise adds to the families' spread is an average, and so is not skewed.
        residuals = by_family - means[0][:, None] - means[1] + estimate
        noise = np.square(residuals).sum() / ((len(values) - 1) * df[1]) / by_family.size
        skewed = max(variances[1] - noise, 0.0) * (leanings == "skewed")
        reaches = np.array([means[1].max() - estimate, estimate - means[1].min()])
        opposite, squeezed = reaches / (means[1].std(ddof=1) or 1), baseline is None
        spread = Spread(estimate, variances**0.5, df, tail, skewed, opposite, sides, ends, squeezed)
        se, limits = math.sqrt(variances.sum()), spread.limits(alpha)
        pvalue = spread.pvalue(null)
    if leanings == "normal":
        guarantee = guarantee.replacing(entries.SKEWED_LEANINGS, entries.NORMAL_LEANINGS)
    return JudgedScore(
        procedure=entries.JUDGES,
        guarantee=guarantee.replacing(entries.BOUNDED_SCALE, scale_assumption({(low, high)})),
        alpha=alpha,
        notes=tuple(notes),
        options={"null": null, "bounds": (low, high), "leanings": leanings},
        labels=np.array(["score" if baseline is None else "difference"], dtype=object),
        estimate=np.array([estimate]),
        se=np.array([se]),
        lower=np.array(limits[:1]),
        upper=np.array(limits[1:]),
        pvalue=np.array([pvalue]),
        judges=np.fromiter(names, object, len(names)),
        families=distinct[codes],
        family_means=dict(zip(distinct.tolist(), means[1].tolist(), strict=True)),
        n_items=len(values),
        naive_se=float(values.std(ddof=1) / math.sqrt(values.size)),
        bias=bias,
        spread=spread,
        **_agreement(covariance, kin),
    )
