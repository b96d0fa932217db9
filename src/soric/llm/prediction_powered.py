"""Prediction-powered inference: a judge's scores for all items, corrected by labels for a few."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import stdtr, stdtrit

from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha, check_length, check_number
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned
from soric.core.results import Intervals, result_type
from soric.core.statements import Declined, InputError, Note
from soric.llm import entries
from soric.llm.panel import by_judge, first_judge, minus
from soric.llm.rare_items import Side, both_sides, level_reaching, tail_rooms
from soric.llm.runs import Runs, find_runs, in_runs, read_cluster, runs_note, stricter, true_level
from soric.llm.scale import open_ended, scale_assumption, score_bounds, usual_bounds

_LABELS_PER_WEIGHT = 10
_SAME = 1 + 1e-7  # The t quantile is only about this exact.
_UNLIKE = 4.5  # Standard errors between labelled items and the rest that chance does not explain.


@result_type
class CorrectedMean(Intervals):
    """The mean that the labels would have if every item had one, as one interval.

    Attributes:
        n_items: All items.
        n_labelled: Those with a label.
        judged_mean: The judges' own mean, uncorrected.
        labels_alone: The interval from the labels without the judges, which is never narrower.
        weights: Each judge's weight in predicting a label; all 0 where the judges do not help.

    Examples:
        >>> from soric import llm
        >>> found = llm.corrected_mean([0.9, 0.3] * 200, [1, 0] * 20 + [None] * 360)
        >>> round(found.judged_mean, 2), found.estimate.round(2)
        (0.6, array([0.5]))
    """

    n_items: int
    n_labelled: int
    judged_mean: float
    labels_alone: tuple[float, float]
    weights: Floats

    plots: ClassVar[tuple[str, ...]] = ("llm.correction", "basic.forest")

    def claim(self) -> str:
        return (
            f"{counted(self.n_labelled, 'label')} and {counted(self.n_items, 'judged item')} put "
            f"the {self.labels[0]} between {self.lower[0]:.3g} and {self.upper[0]:.3g}, "
            f"with {self.guarantee.headline}."
        )

    def summary(self) -> dict[str, Any]:
        names = ("n_items", "n_labelled", "judged_mean", "labels_alone", "weights")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, eq=False)
class _Fit:
    """A regression estimator of the mean.

    `sides` are the labelled units' errors, and `judged_se` comes from the draw of all items.
    """

    estimate: float
    weights: Floats
    se: float
    df: float
    tail: float
    judged_se: float
    sides: Side

    def reach(self, alpha: float | Floats) -> Floats:
        """The distances to the limits: t's, or if farther Gaffke's one-sided at the whole level."""
        t = -stdtrit(self.df, stricter(alpha, self.tail) / 2)
        rare = np.hypot(self.sides.reach(alpha), t * self.judged_se)
        return np.maximum(t * self.se, rare)  # type: ignore[no-any-return]

    def pvalue(self, null: float, ends: tuple[float, float]) -> float:
        """The level at which the interval just holds `null`: mostly t's, which needs no search."""
        distance = abs(null - self.estimate)
        if self.se and ends[0] <= null <= ends[1]:
            level = float(true_level(2 * stdtr(self.df, -distance / self.se), self.tail))
            if level > 1e-80 and self.reach(level)[int(null > self.estimate)] <= distance * _SAME:
                return level
        return level_reaching(null, self.estimate, self.reach, ends)


@dataclass(frozen=True, eq=False)
class _Sums:
    """All that the fits need of the unlabelled items. A unit is an item or a cluster.

    Attributes:
        judged: The labelled items' scores, less each judge's mean over all items.
        units: Their units, numbered from 0.
        shares: What each of those units adds to those means, by judge.
        covariance: The covariance of those means.
        runs: Where neighbouring items are alike, all their centred scores, the labelled rows, and
            the allowance for that.
    """

    judged: Floats
    units: Ints
    shares: Floats
    covariance: Floats
    runs: tuple[Floats, Ints, Runs] | None = None

    @classmethod
    def of(cls, centred: Floats, rows: Ints, codes: Ints | None) -> "_Sums":
        totals, owners, units = centred, rows, np.arange(len(rows))
        if codes is not None:
            totals = np.column_stack([np.bincount(codes, column) for column in centred.T])
            owners, units = np.unique(codes[rows], return_inverse=True)
        size = len(centred)
        return cls(centred[rows], units, totals[owners] / size, totals.T @ totals / size**2)


def _fit(sums: _Sums, mix: Floats, labels: Floats, ends: tuple[float, float]) -> _Fit | None:
    """Regress the labels on a `mix` of the judges. None if one label would decide a weight."""
    predictors, n = sums.judged @ mix, len(labels)
    shift = predictors.mean(axis=0)
    known = predictors - shift
    spreads, axes = np.linalg.eigh(known.T @ known)
    varied = spreads > 1e-12 * spreads.max(initial=0)
    solver = (axes[:, varied] / spreads[varied]) @ axes[:, varied].T @ known.T
    slopes, leverage = solver @ (labels - labels.mean()), np.einsum("ij,ji->i", known, solver)
    if leverage.max() > 0.5:
        return None
    predicted, weights = labels.mean() + known @ slopes, mix @ slopes
    # Leave-one-out errors, each times its label's weight in the estimate, pay for the fitting.
    errors = (labels - predicted) / (1 - leverage) * (1 / n - shift @ solver)
    sizes, by_unit = np.bincount(sums.units), np.bincount(sums.units, errors - errors.mean())
    drawn, effective = max(weights @ sums.covariance @ weights, 0), n**2 / float(sizes @ sizes)
    variance = max(by_unit @ (by_unit + 2 * sums.shares @ weights) + drawn, 0)
    variance, df = variance * effective / (effective - 1), effective - 1 - mix.shape[1]
    if sums.runs:
        centred, rows, runs = sums.runs
        if runs.clear:
            influence = centred @ weights / len(centred)
            influence[rows] += by_unit
            variance = max(variance, np.square(runs.waves(influence)).sum())
            # Labels in one stretch of the rows fill only that share of the waves.
            df = min(df, runs.df * (np.ptp(rows) + 1) / len(centred))
        else:  # Runs that all the judged items leave in doubt are too faint for the labels to show.
            variance, df = variance * max(runs.inflation, 1), min(df, runs.df)
    expected = np.clip([predicted.max(), predicted.min()], *ends)
    return _Fit(
        estimate=float(labels.mean() - shift @ slopes),
        weights=weights,
        se=math.sqrt(variance),
        df=max(df, 1),
        tail=sums.runs[2].tail if sums.runs else 0.0,
        judged_se=math.sqrt(drawn),
        sides=both_sides(np.asarray(len(sizes) * by_unit, float), np.abs(expected - ends)),
    )


def _check_random(sums: _Sums, size: int) -> None:
    """Decline if the judges' mean on the labelled items is far from that on all."""
    n, mean = len(sums.units), np.full(len(sums.covariance), 1 / len(sums.covariance))
    own, shares = np.bincount(sums.units, sums.judged @ mean) / n, sums.shares @ mean
    overall = mean @ sums.covariance @ mean
    variance = max(own @ (own - 2 * shares) + overall, overall * (size / n - 1))
    if n < size and abs(own.sum()) > _UNLIKE * math.sqrt(variance) > 0:
        raise Declined(
            "labels_not_random",
            f"The judges score the labelled items {own.sum():+.3g} from the mean of all, so those "
            "are not a random sample. Label items drawn at random, or name the clusters in which "
            "they were drawn.",
        )


def _scale(bounds: Data, given: dict[str, Floats], judged: Floats) -> tuple[float, float]:
    if bounds is not None:
        return score_bounds(bounds, given)
    pooled = np.concatenate([each[each == each] for each in given.values()])
    return usual_bounds(pooled if np.ptp(pooled) else np.append(pooled, judged))


@documented(entries.CORRECTED_MEAN)
def corrected_mean(
    judged: Data,
    labels: Data,
    *,
    baseline: Data = None,
    baseline_labels: Data = None,
    cluster: Data = None,
    bounds: Data = None,
    null: float = 0.0,
    alpha: float = 0.05,
) -> CorrectedMean:
    """Prediction-powered inference (PPI++) for a mean score, or for a lead over a baseline.

    The labels remove whatever bias the judges have, and the judges remove part of the labels'
    noise. Their weight is tuned, so the interval is never wider than that of the labels alone.

    Args:
        judged: A judge's score for every item; or items by judges, as an array, frame or dict.
        labels: The trusted score of each item, and NaN where it has none.
        baseline: The same judges' scores for another system, to subtract.
        baseline_labels: That system's labels. Without them, `labels` must be differences.
        cluster: A label per item, shared by items that are not independent. With none given,
            runs of related items are allowed for; "none" says that the items are independent.
        bounds: The least and greatest possible label of one system. By default 0 to 1, 5, 10 or
            100 where the labels fit that, and else from 0 or the lowest to the highest,
            and beyond that on the side of a long tail.
        null: The value that `pvalue` tests, such as 0.5 for a win rate.
        alpha: The chance that the interval misses.

    Returns:
        One interval, inside the scale, beside that of the labels alone.

    Raises:
        Declined: If the judges score the labelled items so unlike the rest that they cannot be
            a random sample.

    Examples:
        >>> from soric import llm
        >>> found = llm.corrected_mean([0.9, 0.3] * 200, [1, 0] * 20 + [None] * 360)
        >>> found.lower.round(1), found.upper.round(1)
        (array([0.4]), array([0.6]))
    """
    alpha, null = check_alpha(alpha), check_number(null, "null")
    cluster, independent = read_cluster(cluster)
    rows = {"judged": first_judge(judged), "labels": labels, "baseline": first_judge(baseline)}
    aligned(**rows, baseline_labels=baseline_labels, cluster=cluster)
    values, names = by_judge(judged, "judged")
    truth = as_floats(labels, "labels", allow_missing=True)
    check_length(truth, "labels", len(values), "judged")
    given, lead = {"labels": truth}, baseline is not None
    if baseline_labels is not None:
        if not lead:
            raise InputError("baseline", "baseline_labels needs the baseline's judged scores too.")
        given["baseline_labels"] = as_floats(baseline_labels, "baseline_labels", allow_missing=True)
        check_length(given["baseline_labels"], "baseline_labels", len(values), "judged")
        truth = truth - given["baseline_labels"]
    codes = None if cluster is None else as_groups(cluster, "cluster")[0]
    check_length(truth if codes is None else codes, "cluster", len(values), "judged")
    values, notes = minus(values, names, baseline)[0] if lead else values, []
    if (gaps := np.isnan(values)).any():
        kept = ~(gaps.all(axis=1) & np.isnan(truth))
        if not kept.all():
            text = f"Left out {counted(int((~kept).sum()), 'item')} with no score and no label."
            notes.append(Note("incomplete", text))
        if filled := int(gaps[kept].sum()):  # Any stand-in is valid: the labels correct it too.
            text = f"A judge's mean stands in for {counted(filled, 'missing score')}."
            notes.append(Note("missing", text))
        values = np.where(gaps, np.nansum(values, 0) / np.maximum((~gaps).sum(0), 1), values)
        values, truth, codes = values[kept], truth[kept], None if codes is None else codes[kept]
    seen = np.flatnonzero(truth == truth)
    if len(seen) < 2 or (codes is not None and not np.ptp(codes[seen])):
        raise InputError("labels", "At least two items, in different clusters, need a label.")
    truth = truth[seen]
    if lead and baseline_labels is None:
        span = (
            usual_bounds(np.abs(truth))[1] if bounds is None else np.ptp(score_bounds(bounds, {}))
        )
        ends = score_bounds((-span, span), given)
    else:
        low, high = _scale(bounds, given, values)
        ends = (low - high, high - low) if lead else (low, high)
    if bounds is None and open_ended(truth):
        beyond = tail_rooms((truth - truth.mean())[None], np.ones((1, len(truth))))[0]
        # A long tail moves an end out, but no score changes sign.
        low, high = ends + beyond * np.sign(ends)
        ends = float(low), float(high)
    count, means = values.shape[1], values.mean(axis=0)
    # A judge who never varies must come out as exactly 0, whatever the rounding of its mean.
    means = np.where((values == values[0]).all(axis=0), values[0], means)
    sums = _Sums.of(centred := values - means, seen, codes)
    _check_random(sums, len(values))
    runs = None
    if codes is None and not independent:
        panel = centred if count == 1 else centred @ np.full((count, 1), 1 / count)
        [runs] = find_runs([panel], [values])
    if runs:
        sums = replace(sums, runs=(centred, seen, runs))
    mixes = [np.zeros((count, 0)), np.full((count, 1), 1 / count), np.eye(count)][: 2 + (count > 1)]
    most = len(sums.shares) / _LABELS_PER_WEIGHT
    tried = (_fit(sums, mix, truth, ends) for mix in mixes if mix.shape[1] <= most)
    fits = [fit for fit in tried if fit is not None]
    limits = [np.clip(fit.estimate + fit.reach(alpha) * [-1, 1], *ends) for fit in fits]
    # An estimate off the scale is an extrapolation, whose clipped interval only looks narrow.
    inside = [i for i, fit in enumerate(fits) if not i or ends[0] <= fit.estimate <= ends[1]]
    best = min(inside, key=lambda i: float(np.ptp(limits[i])))
    if not best and len(seen) < len(values):
        notes.append(Note("labels_alone", "The judges do not narrow the labels' own interval."))
    fit = fits[best]
    guarantee = entries.CORRECTED_MEAN.guarantee(alpha)
    if cluster is not None:
        guarantee = guarantee.replacing(entries.INDEPENDENT_ITEMS, entries.INDEPENDENT_CLUSTERS)
    if runs and runs.clear:
        notes.append(runs_note())
        guarantee = in_runs(guarantee)
    return CorrectedMean(
        procedure=entries.CORRECTED_MEAN,
        guarantee=guarantee.replacing(entries.BOUNDED_SCALE, scale_assumption({ends})),
        alpha=alpha,
        notes=tuple(notes),
        options={"null": null},
        labels=np.array(["difference" if lead else "score"], dtype=object),
        estimate=np.array([fit.estimate]),
        se=np.array([fit.se]),
        lower=limits[best][:1],
        upper=limits[best][1:],
        pvalue=np.array([fit.pvalue(null, ends)]),
        n_items=len(values),
        n_labelled=len(seen),
        judged_mean=float(means.mean()),
        labels_alone=(float(limits[0][0]), float(limits[0][1])),
        weights=fit.weights,
    )
