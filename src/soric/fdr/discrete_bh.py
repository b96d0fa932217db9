"""BH for discrete tests, which charges each test only for the p-values that it can give."""

from typing import Literal

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import TOLERANCE, check_alpha, check_choice, refuse
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import Missing, check_family
from soric.core.guarantee import ANY_DEPENDENCE, INDEPENDENCE
from soric.core.inputs import as_floats
from soric.core.labels import row_labels, same_labels
from soric.core.results import result_type
from soric.core.statements import InputError
from soric.fdr import entries
from soric.fdr.exact_tests import DiscreteTests

_CLOSE = 1e-6  # A p-value computed elsewhere may miss its support by this share.


@result_type
class DiscreteDiscoveries(Discoveries):
    """Discoveries among discrete tests. Stepping up, `adjusted` holds at this `alpha` alone.

    Attributes:
        smallest: The least p-value that each test could have given.

    Examples:
        >>> import soric
        >>> soric.fdr.discrete(soric.fdr.binomial([9, 2], [10, 2])).smallest.round(3)
        array([0.002, 0.5  ])
    """

    smallest: Floats

    def at_level(self, alpha: float) -> str | None:
        tuned = self.options == {"direction": "up", "dependence": "independent"}
        return None if tuned else super().at_level(alpha)


class _Supports:
    """The distinct supports laid end to end, each ascending to 1, and which one each test has."""

    def __init__(self, supports: Data, counted: Ints) -> None:
        known: dict[int, int] = {}
        listed = list(supports)
        parts: list[Floats] = []
        self.codes = np.empty(len(counted), np.intp)
        for place, test in enumerate(counted.tolist()):
            code = self.codes[place] = known.setdefault(id(listed[test]), len(parts))
            if code == len(parts):
                name = f"supports[{test}]"
                part = as_floats(listed[test], name)
                refuse((part < 0) | (part > 1 + _CLOSE), part, name, "p-values lie in [0, 1].")
                parts.append(np.union1d(np.minimum(part, 1), [1.0]))
        lengths = np.array([len(part) for part in parts], np.intp)
        self.points = np.concatenate([*parts, []])
        self.owners = np.repeat(np.arange(len(parts)), lengths)
        self.starts = np.cumsum(lengths) - lengths
        self.ends = self.starts + lengths
        self.copies = np.bincount(self.codes, minlength=len(parts))

    def nearest(self, p: Floats) -> Floats:
        """For each test, the first point of its support that is not clearly below its p-value."""
        low, high = self.starts[self.codes], self.ends[self.codes] - 1
        while (low < high).any():
            middle = (low + high) // 2
            below = self.points[middle] < p * (1 - _CLOSE)
            low, high = np.where(below, middle + 1, low), np.where(below, high, middle)
        return self.points.take(low)

    def total(self, heights: Floats, at: Floats) -> Floats:
        """The sum over tests of the height at the last point of each support up to each of `at`."""
        before = np.roll(heights, 1)
        before[self.starts] = 0
        # Only the order of `at` is needed, which is far shorter than all the points.
        levels, back = np.unique(at, return_inverse=True)
        cells = np.searchsorted(levels * (1 + TOLERANCE), self.points)
        rises = np.bincount(cells, (heights - before) * self.copies[self.owners], len(levels) + 1)
        return np.cumsum(rises, dtype=np.float64)[back]


def _largest_cutoff(supports: _Supports, odds: Floats, budget: float) -> float:
    """The largest point t of any support at which the sum of F(t) / (1 - F(t)) is in budget."""
    within = supports.total(odds, supports.points) <= budget * (1 + TOLERANCE)
    return float(supports.points[within].max(initial=0))


@documented(entries.DISCRETE)
def discrete(
    p: Data,
    supports: Data = None,
    *,
    alpha: float = 0.05,
    direction: Literal["up", "down"] = "up",
    dependence: Literal["independent", "any"] = "independent",
    missing: Missing = "omit",
) -> DiscreteDiscoveries:
    """Control the false discovery rate among discrete tests, by the discrete BH procedure.

    An exact test on small counts can give only a few p-values, and many cannot give a small one
    at all. BH charges m t for the cut-off t. This charges the sum over tests of F(t), the largest
    value up to t in each support, over 1 - F at the largest cut-off (HSU), or at t when stepping
    down (HSD).

    Args:
        p: P-values; or the result of `fisher_exact` or `binomial`, which holds its supports.
        supports: For each test, every p-value that it could have given under its null.
        direction: "up" finds more. "down" has adjusted values that hold at every level.
        dependence: "any" steps up on the sum of F(t) times 1 + 1/2 + ... + 1/m.
        missing: "omit" or "raise".

    Returns:
        The decisions in `rejected`, and the adjusted p-values in `adjusted`.

    Examples:
        >>> import soric
        >>> tests = soric.fdr.binomial([10, 9, 2, 1, 3, 0], [11, 10, 2, 3, 3, 2])
        >>> soric.fdr.discrete(tests).n_rejected, soric.fdr.bh(tests).n_rejected
        (2, 0)
    """
    alpha = check_alpha(alpha)
    check_choice(direction, "direction", ("up", "down"))
    any_dependence = check_choice(dependence, "dependence", ("independent", "any")) == "any"
    check_choice(missing, "missing", ("omit", "raise"))
    labels = row_labels(p)
    if isinstance(p, DiscreteTests):
        p, labels, supports = p.pvalue, p.labels, p.supports if supports is None else supports
    given = as_floats(getattr(p, "pvalue", p), "p", allow_missing=True, allow_infinite=True)
    if not hasattr(supports, "__len__") or len(supports) != len(given):
        raise InputError("supports", "supports needs one list of possible p-values for each test.")
    same_labels(p=labels, supports=row_labels(supports))
    # Supports that reach 1 show that the list is whole, however small its p-values.
    rows = np.flatnonzero(~np.isnan(given))
    family = check_family(given, len(rows), missing=missing, lift=False)
    family.labels, m = labels, len(rows)
    laws = _Supports(np.asarray(supports) if hasattr(supports, "columns") else supports, rows)
    exact, (adjusted, smallest) = laws.nearest(given[rows]), np.full((2, len(given)), np.nan)
    strays = np.zeros(len(given), dtype=bool)
    strays[rows] = exact > given[rows] * (1 + _CLOSE) + 1e-300
    refuse(strays, given, "p", "its support does not hold that value. Was it rounded?")

    order = np.argsort(exact, kind="stable")
    ascending, points = exact[order], laws.points
    odds = np.minimum(points / np.maximum(1 - points, 1e-300), m + 1.0)  # Beyond any budget.
    if any_dependence:
        charges = laws.total(points, ascending) * steps.harmonic(max(m, 1))
    elif direction == "down":
        charges = laws.total(odds, ascending)
    else:
        top = _largest_cutoff(laws, odds, alpha * m) * (1 + TOLERANCE)
        reached = np.zeros(len(laws.starts))
        np.maximum.at(reached, laws.owners, np.where(points <= top, points, 0))
        charges = laws.total(points / (1 - reached[laws.owners]), ascending)
        charges[ascending > top] = np.inf
    ratios = np.minimum(charges / np.arange(1, m + 1), 1)
    down = direction == "down" and not any_dependence
    running = np.maximum.accumulate(ratios) if down else np.minimum.accumulate(ratios[::-1])[::-1]
    adjusted[rows[order]], smallest[rows] = running, points[laws.starts[laws.codes]]
    guarantee = entries.DISCRETE.guarantee(alpha)
    return stepwise.discover(
        entries.DISCRETE,
        family,
        adjusted,
        alpha,
        guarantee=guarantee.replacing(INDEPENDENCE, ANY_DEPENDENCE)
        if any_dependence
        else guarantee.if_independent(),
        options={"direction": "down" if down else "up", "dependence": dependence},
        result=DiscreteDiscoveries,
        smallest=smallest,
    )
