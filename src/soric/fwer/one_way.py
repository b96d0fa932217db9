"""Dunnett's and Tukey's comparisons of group means, with unequal variances and skew."""

import re
from dataclasses import replace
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
from soric.fwer.leans import alone, leans, signs
from soric.fwer.welch import WelchPivot, degrees_of_freedom

_NUMBER = re.compile(r"-?\d*\.?\d+")
_CONTROLS = ("control", "ctrl", "placebo", "vehicle", "untreated", "sham")
_SIDES = {"two-sided": 0, "greater": 1, "less": -1}
_NORMAL = Assumption("normal_groups", "Observations are independent and normal, with one variance.")
_EACH_NORMAL = Assumption(
    "normal_arms", "Observations are independent, and each group is nearly normal or large."
)
_SHARED = {
    **comparisons.SHARED,
    "y": "The observations.",
    "groups": "Each one's group. Groups go in sorted order, or in a pandas categorical's.",
    "equal_var": "Whether to pool the variances, as the classical test does. By default each\n"
    "group has its own, with Welch's degrees of freedom.",
    "normal": "Whether the groups are known to be normal, as in the tests of Games and Howell and\n"
    "of Hasler and Hothorn. By default the limits allow for skew, most in small groups.",
    "missing": '"omit" leaves out missing observations, and "raise" refuses them.',
}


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
    matrix: Floats, samples: list[Floats], variances: Floats, normal: bool, side: int
) -> WelchPivot:
    pairs = np.array([matrix.argmin(axis=1), matrix.argmax(axis=1)])
    sizes = np.array([len(each) for each in samples])
    df = degrees_of_freedom((variances / sizes)[pairs], sizes[pairs] - 1)
    plain = WelchPivot((matrix * (variances / sizes)) @ matrix.T, df, side=side)
    if normal:
        return plain
    shown = signs([each[None] for each in samples], variances[:, None], pairs)
    return replace(plain, skewed=leans(shown), alone=leans(alone(shown)) if len(df) > 1 else None)


def _lost_to_skew(found: Comparisons, pivot: WelchPivot) -> tuple[Note, ...]:
    """A note on the differences that only the allowance for skew holds back."""
    from scipy.special import ndtr

    from soric.fwer.max_t import MaxLaw

    scores = replace(pivot, skewed=None).scores(found.estimate - found.margin)
    scores = pivot.side * scores if pivot.side else np.abs(scores)
    lost = ~found.rejected & (ndtr(-scores) <= found.alpha)
    if lost.any():
        law = found.law or MaxLaw.of(pivot.covariance, not pivot.side)
        lost &= law.tail(scores, np.inf) <= found.alpha
    sentence = (
        f"The allowance for skew holds back {counted(int(lost.sum()), 'difference')}. "
        f"{option('normal', True)} drops it, if such data are known to be normal from more than "
        "these groups. If ratios are of interest, logarithms usually need less of it."
    )
    return (Note("skew", sentence),) * bool(lost.any())


def _compare_groups(
    entry: Procedure,
    samples: list[Floats],
    labels: list[Any],
    control: int | None,
    equal_var: bool,
    normal: bool,
    alpha: float,
    notes: tuple[Note, ...],
    **settings: Any,
) -> Comparisons:
    names, sizes = list(map(str, labels)), np.array([len(each) for each in samples])
    equal_var = bool(check_choice(equal_var, "equal_var", (True, False)))
    normal = bool(check_choice(normal, "normal", (True, False)))
    matrix, rows = differences(names, control, "groups")
    if sizes.min() < 2 - equal_var:
        remedy = f" Its variance needs two; or use {option('equal_var', True)}." * int(sizes.min())
        held = counted(int(sizes.min()), "observation")
        raise InputError("groups", f"The group {names[sizes.argmin()]!r} has {held}.{remedy}")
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
        side = _SIDES[check_choice(settings["alternative"], "alternative", ALTERNATIVES)]
        own = _welch(
            matrix, samples, np.where(squares, squares / (sizes - 1), pooled), normal, side
        )
        if normal:
            guarantee = replace(guarantee, assumptions=(_EACH_NORMAL,))
        if not squares.all():
            listed = ", ".join(np.array(names)[squares == 0][:10])
            sentence = f"No variation was seen in {listed}: the pooled variance stands in."
            notes += (Note("constant", sentence),)
    pivot = own or Pivot((matrix * (pooled / sizes)) @ matrix.T, df)
    options: dict[str, Any] = {"equal_var": equal_var, "normal": normal or equal_var}
    options |= {} if control is None else {"control": names[control]}
    listed = ", ".join(f"{name} (n = {n:,})" for name, n in zip(names, sizes, strict=True))
    spread = "each group's own variance" if own else "a pooled variance"
    estimate = matrix @ np.array([each[0] for each in samples]) + matrix @ offsets
    found = compare(
        entry, estimate, pivot, rows, alpha=alpha, options=options, guarantee=guarantee,
        notes=notes, design=(f"The groups are {listed}, compared with {spread}.",), **settings,
    )  # fmt: skip
    if own is None or normal:
        return found
    return replace(found, notes=found.notes + _lost_to_skew(found, own))


@documented(entries.DUNNETT, _SHARED)
def dunnett(
    y: Data,
    groups: Data,
    *,
    control: Any = None,
    equal_var: bool = False,
    normal: bool = False,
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
        (['10 mg - placebo', '20 mg - placebo'], array([0.198, 0.016]))
    """
    samples, names, notes = _samples(y, groups, missing)
    position, more = _control(control, names)
    return _compare_groups(
        entries.DUNNETT, samples, names, position, equal_var, normal, check_alpha(alpha),
        notes + more, method=method, alternative=alternative, margin=margin,
    )  # fmt: skip


@documented(entries.TUKEY, _SHARED)
def tukey(
    y: Data,
    groups: Data,
    *,
    equal_var: bool = False,
    normal: bool = False,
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
        (['b - a', 'c - a', 'c - b'], array([0.248, 0.019, 0.041]))
    """
    samples, names, notes = _samples(y, groups, missing)
    return _compare_groups(
        entries.TUKEY, samples, names, None, equal_var, normal, check_alpha(alpha), notes,
        method=method, alternative=alternative, margin=margin,
    )  # fmt: skip
