"""Dunnett's and Tukey's comparisons of group means, with unequal variances and skew."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.catalog import Procedure
from soric.core.checks import ALTERNATIVES, Alternative, check_alpha, check_choice, check_length
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.inputs import as_floats, as_groups
from soric.core.labels import aligned
from soric.core.statements import Assumption, Declined, InputError, Note, option
from soric.fwer import comparisons, entries
from soric.fwer.comparisons import Comparisons, Method, Pivot, compare, differences
from soric.fwer.skew import l_skewness

_NUMBER = re.compile(r"-?\d*\.?\d+")
_CONTROLS = ("control", "ctrl", "placebo", "vehicle", "untreated", "sham")
# Shares of the Cornish-Fisher term, on the long side and the short; and how far, in leans, a
# standard error is raised towards the pooled one. From simulation on skewed arms.
_LONGER, _SHORTER, _RAISED = 0.7, 0.5, 4.0
_LONGER_ALONE = 1.1  # One-sided, with no short tail to make up for the long one.
_MANY_GROUPS = 4  # From so many on, two-sided comparisons need less of the Cornish-Fisher term.
_HINT, _FEWEST_FOR_HINT = 1.7, 8  # Standard errors; and a size under which hints cost too much.
_NORMAL = Assumption("normal_groups", "Observations are independent and normal, with one variance.")
_SHARED = {
    **comparisons.SHARED,
    "y": "The observations.",
    "groups": "Each one's group. Groups go in sorted order, or in a pandas categorical's.",
    "equal_var": "Whether to pool the variances, as the classical test does. By default each\n"
    "group has its own, with Welch's degrees of freedom and an allowance for any skew, unless\n"
    "the groups are alike in size and spread, and show no skew.",
    "missing": '"omit" leaves out missing observations, and "raise" refuses them.',
}


@dataclass(frozen=True)
class WelchPivot(Pivot):
    """Each comparison's own t, carried to the normal scale, where the joint law is taken.

    A skewed group's t has one long tail, in which its mean and its variance are both too low. On
    that side the group's standard error is raised towards the pooled one, and its part of the
    margin of error grows with the Cornish-Fisher term skewness (2 t^2 + 1) / (6 sqrt(n)). On the
    other side it shrinks, to a third at the least. The two parts add in quadrature.

    Attributes:
        parts: The standard errors of the two means in each comparison, one to a row.
        leans: Their skewness / (6 sqrt(n)), positive where it inflates a high estimate.
        pooled: What the `parts` would be with a pooled variance.
        longer: The share of the term that is taken on the long side.
        eased: How far, from 0 to 1, to halve the term and double the rise. Skews cancel between
            groups of one size unless their spreads differ, and among many groups the pooled
            variance is the surer guard against that. A control is never eased: if it is wide,
            all the comparisons are nearly one, and its long tail has the whole level.
    """

    parts: Floats
    leans: Floats
    pooled: Floats
    longer: float
    eased: Floats | float

    @property
    def joint_df(self) -> float:
        return np.inf

    def for_fewer(self) -> Pivot:
        return replace(self, eased=0.0) if np.any(self.eased) else self

    def _error(self, signs: Any) -> Callable[[Floats], Floats]:
        """The size of the errors of these signs, as a function of t."""
        long, short = (np.maximum(side * signs * self.leans, 0) for side in (1, -1))
        most = self.parts * (1 + _RAISED * (1 + self.eased) * long)
        parts = np.clip(self.pooled, self.parts, most)
        longer, shorter = self.longer * (1 - self.eased / 2) * long, _SHORTER * short / 2

        def size(t: Floats) -> Floats:
            cut = shorter * t
            margins = parts * (t * (1 + cut) / (1 + 3 * cut) + longer * (2 * t * t + 1))
            return np.hypot(margins[0], margins[1])  # type: ignore[no-any-return]

        return size

    def scores(self, errors: Floats) -> Floats:
        from scipy.special import ndtri, stdtr

        signs, t = np.sign(errors), np.abs(errors) / self.se
        if self.leans.any():
            low, t, size = np.zeros(len(t)), 3 * t, self._error(signs)
            for _ in range(52):
                middle = (low + t) / 2
                short = size(middle) < np.abs(errors)
                low, t = np.where(short, middle, low), np.where(short, t, middle)
        return -signs * np.maximum(ndtri(stdtr(self.df, -t)), -38)  # type: ignore[no-any-return]

    def error(self, score: float, sign: int) -> Floats:
        from scipy.special import ndtr, stdtrit

        t, turn = -stdtrit(self.df, ndtr(-abs(score))), 1 if score >= 0 else -1
        return turn * self._error(sign * turn)(t)


def _degrees_of_freedom(shares: Floats, df: Floats) -> Floats:
    """Satterthwaite's, or fewer if the variances' upper 90% limits give fewer.

    The plain formula is too generous just when a small group's variance is low by chance. Groups
    of equal size lose nothing.
    """
    from scipy.special import chdtri

    both = np.array([shares, shares * df / chdtri(df, 0.9)])
    return (both.sum(axis=1) ** 2 / (both**2 / df).sum(axis=1)).min(axis=0)  # type: ignore[no-any-return]


def _skewness(centred: list[Floats], sizes: Floats, variances: Floats) -> Floats:
    """A generous skewness for each group; 0 unless the L-skewness (Hosking 1990) shows one.

    Small samples understate their third moment, most of all when they miss the long tail. So the
    groups share one estimate, unless a group's own is clearly greater. Of two groups, one that
    misses its tail also hides it from their average, so a hint from either counts for both.
    """
    ratios, noise, moments = np.zeros((3, len(sizes)))
    weights = np.where(variances > 0, np.maximum(sizes - 2, 0), 0)
    for group in np.flatnonzero(weights).tolist():
        x, n = centred[group], sizes[group]
        ratios[group : group + 1], noise[group] = l_skewness(x[None])
        moments[group] = float((x * x) @ x) / n / (variances[group] * (n - 1) / n) ** 1.5
    if not weights.any():
        return np.zeros(len(sizes))
    shares = weights / weights.sum()

    def estimate(ratio: Any, moment: Any, variance: Any, cut: float) -> Any:
        size = np.minimum(6 * np.abs(ratio) / (1.001 - np.abs(ratio)), 6 * np.abs(moment))
        return np.where(ratio**2 > cut**2 * variance, np.sign(ratio) * size, 0.0)

    pooled = estimate(shares @ ratios, shares @ moments, shares**2 @ noise, 1.96)
    if len(sizes) == 2:
        counts = (sizes >= _FEWEST_FOR_HINT) & (ratios * (shares @ ratios) > 0)
        pooled = max(pooled, *counts * estimate(ratios, moments, noise, _HINT), key=abs)
    own = estimate(ratios, moments, noise, 3.0)
    return np.where(np.abs(own) > np.abs(pooled), own, pooled)  # type: ignore[no-any-return]


def _look_alike(sizes: Floats, variances: Floats, pooled: float) -> bool:
    """Whether groups of nearly one size pass Bartlett's test with ease, so that pooling is safe."""
    from scipy.special import chdtrc

    if len(sizes) < 3 or not max(6, 0.8 * sizes.max()) <= sizes.min() or not variances.all():
        return False
    return bool(chdtrc(len(sizes) - 1, (sizes - 1) @ np.log(pooled / variances)) > 0.2)


def _samples(
    y: Data, groups: Data, missing: str
) -> tuple[list[Floats], list[Any], tuple[Note, ...]]:
    """Each group's observations, and its label."""
    aligned(y=y, groups=groups)
    omit = check_choice(missing, "missing", ("omit", "raise")) == "omit"
    values = as_floats(y, "y", allow_missing=omit)
    codes, labels = as_groups(groups, "groups")
    check_length(codes, "groups", len(values), "y")
    names, present = labels.tolist(), ~np.isnan(values)
    if not 2 <= len(names) < len(values) or len(names) > comparisons.MOST_COMPARISONS + 1:
        raise InputError(
            "groups",
            f"groups has {counted(len(names), 'label')} for {counted(len(values), 'observation')}; "
            f"it needs 2 to {comparisons.MOST_COMPARISONS + 1:,}, and some with several.",
        )
    codes, kept = codes[present].astype(np.uint16), values[present]
    ends = np.bincount(codes, minlength=len(names)).cumsum()
    samples = np.split(kept[np.argsort(codes, kind="stable")], ends[:-1])
    stated = getattr(getattr(groups, "dtype", None), "categories", None)
    order: Any = (
        range(len(names)) if stated is None else [names.index(n) for n in stated if n in names]
    )
    if stated is None and all(isinstance(n, str) and _NUMBER.fullmatch(n) for n in names):
        order = np.argsort([float(n) for n in names], kind="stable")  # Dose "5" before "10".
    sentence = f"{counted(len(values) - len(kept), 'missing observation')}: left out."
    notes = (Note("missing", sentence),) * (len(kept) < len(values))
    return [samples[k] for k in order], [names[k] for k in order], notes


def _control(control: Any, names: list[Any]) -> tuple[int, tuple[Note, ...]]:
    texts = list(map(str, names))
    if control is None:
        usual = [k for k, text in enumerate(texts) if text.casefold() in _CONTROLS]
        if len(usual) == 1:
            return usual[0], ()
        sentence = (
            f"The first group, {texts[0]!r}, is the control. {option('control')} names another."
        )
        return 0, (Note("control", sentence),) * isinstance(names[0], str)
    if np.ndim(control) == 0 and control in names:
        return names.index(control), ()
    return texts.index(check_choice(str(control), "control", texts)), ()


def _welch(
    matrix: Floats,
    centred: list[Floats],
    variances: Floats,
    pooled: float,
    names: list[str],
    two_sided: bool,
) -> tuple[Pivot | None, tuple[Note, ...]]:
    """The pivot with separate variances; None where the pooled one does as well."""
    sizes, notes = np.array([len(each) for each in centred], dtype=np.float64), []
    skewness = _skewness(centred, sizes, variances)
    if not skewness.any() and _look_alike(sizes, variances, pooled):
        return None, ()
    if skewness.any():
        sentence = (
            "The data look skewed, so the tests and intervals allow for a longer tail. If ratios "
            "are of interest, logarithms usually give more power."
        )
        notes.append(Note("skew", sentence))
    if (constant := variances == 0).any():
        listed = ", ".join(np.array(names)[constant][:10])
        notes.append(
            Note("constant", f"No variation was seen in {listed}: the pooled variance stands in.")
        )
    shares = np.where(constant, pooled, variances) / sizes
    pairs = np.array([matrix.argmin(axis=1), matrix.argmax(axis=1)])
    eased = two_sided and len(sizes) >= _MANY_GROUPS and skewness.any()
    control = np.asarray(matrix.all(axis=0))  # It is in every comparison.
    pivot = WelchPivot(
        (matrix * shares) @ matrix.T,
        _degrees_of_freedom(shares[pairs], sizes[pairs] - 1),
        np.sqrt(shares)[pairs],
        (skewness / (6 * np.sqrt(sizes)))[pairs] * [[1], [-1]],
        np.sqrt(pooled / sizes)[pairs],
        _LONGER if two_sided else _LONGER_ALONE,
        eased * ~control[pairs] * sizes[pairs].min(axis=0) / sizes[pairs].max(axis=0),
    )
    return pivot, tuple(notes)


def _compare_groups(
    entry: Procedure,
    samples: list[Floats],
    labels: list[Any],
    control: int | None,
    equal_var: bool,
    alpha: float,
    notes: tuple[Note, ...],
    **settings: Any,
) -> Comparisons:
    names, sizes = list(map(str, labels)), np.array([len(each) for each in samples])
    equal_var = bool(check_choice(equal_var, "equal_var", (True, False)))
    matrix, rows = differences(names, control, "groups")
    if sizes.min() < 2 - equal_var:
        remedy = f" Its variance needs two; or use {option('equal_var', True)}." * int(sizes.min())
        found = counted(int(sizes.min()), "observation")
        raise InputError("groups", f"The group {names[sizes.argmin()]!r} has {found}.{remedy}")
    shifted = [each - each[0] for each in samples]  # A constant group becomes exactly 0.
    offsets = np.array([each.mean() for each in shifted])
    centred = [each - offset for each, offset in zip(shifted, offsets, strict=True)]
    with np.errstate(over="ignore"):
        squares = np.array([each @ each for each in centred])
    if not squares.any():
        raise Declined("constant", "No group varies, so nothing says how large a chance gap is.")
    if not 1e-100 < squares.sum() < 1e100:
        raise InputError("y", "y is too large or too small to compute with; change its unit.")
    df, guarantee = int(sizes.sum()) - len(sizes), entry.guarantee(alpha)
    pooled = float(squares.sum()) / df
    own = None
    if equal_var:
        guarantee = replace(guarantee, kind="finite-sample", assumptions=(_NORMAL,))
    else:
        sides = check_choice(settings["alternative"], "alternative", ALTERNATIVES)
        variances = squares / (sizes - 1)
        own, more = _welch(matrix, centred, variances, pooled, names, sides == "two-sided")
        notes += more
    pivot = own or Pivot((matrix * (pooled / sizes)) @ matrix.T, df)
    options = {"equal_var": equal_var} | ({} if control is None else {"control": names[control]})
    listed = ", ".join(f"{name} (n = {n:,})" for name, n in zip(names, sizes, strict=True))
    spread = "each group's own variance" if own else "a pooled variance"
    estimate = matrix @ np.array([each[0] for each in samples]) + matrix @ offsets
    return compare(
        entry, estimate, pivot, rows, alpha=alpha, options=options, guarantee=guarantee,
        notes=notes, design=(f"The groups are {listed}, compared with {spread}.",), **settings,
    )  # fmt: skip


@documented(entries.DUNNETT, _SHARED)
def dunnett(
    y: Data,
    groups: Data,
    *,
    control: Any = None,
    equal_var: bool = False,
    method: Method = "single-step",
    alternative: Alternative = "two-sided",
    margin: Data = 0.0,
    alpha: float = 0.05,
    missing: Literal["omit", "raise"] = "omit",
) -> Comparisons:
    """Dunnett's test of each group's mean against a control's, which controls the FWER.

    Args:
        control: The control's label. By default the one named "control", "placebo" or the like,
            else the first.

    Returns:
        For each other group, its mean less the control's as `estimate`, an `adjusted` p-value,
        and `lower` and `upper` limits.

    Examples:
        >>> from soric import fwer
        >>> y = [4.1, 5.2, 4.6, 5.0, 5.3, 4.8, 5.9, 5.4, 6.6, 7.4, 6.1, 7.0]
        >>> found = fwer.dunnett(y, ["placebo"] * 4 + ["10 mg"] * 4 + ["20 mg"] * 4)
        >>> found.labels.tolist(), found.adjusted.round(3)
        (['10 mg - placebo', '20 mg - placebo'], array([0.191, 0.003]))
    """
    samples, names, notes = _samples(y, groups, missing)
    position, more = _control(control, names)
    return _compare_groups(
        entries.DUNNETT, samples, names, position, equal_var, check_alpha(alpha), notes + more,
        method=method, alternative=alternative, margin=margin,
    )  # fmt: skip


@documented(entries.TUKEY, _SHARED)
def tukey(
    y: Data,
    groups: Data,
    *,
    equal_var: bool = False,
    method: Method = "single-step",
    alternative: Alternative = "two-sided",
    margin: Data = 0.0,
    alpha: float = 0.05,
    missing: Literal["omit", "raise"] = "omit",
) -> Comparisons:
    """Tukey's test of all pairs of group means (HSD), which controls the FWER.

    It uses the statistics' own correlations, so with unequal sizes it is a little sharper than
    the Tukey-Kramer and Games-Howell tests.

    Returns:
        For each pair, the later group's mean less the earlier's as `estimate`, an `adjusted`
        p-value, and `lower` and `upper` limits.

    Examples:
        >>> from soric import fwer
        >>> y = [4.1, 5.2, 4.6, 5.0, 5.3, 4.8, 5.9, 5.4, 6.6, 7.4, 6.1, 7.0]
        >>> found = fwer.tukey(y, list("aaaabbbbcccc"))
        >>> found.labels.tolist(), found.adjusted.round(3)
        (['b - a', 'c - a', 'c - b'], array([0.243, 0.004, 0.022]))
    """
    samples, names, notes = _samples(y, groups, missing)
    return _compare_groups(
        entries.TUKEY, samples, names, None, equal_var, check_alpha(alpha), notes,
        method=method, alternative=alternative, margin=margin,
    )  # fmt: skip
