"""Bounds on the true discoveries in sets chosen after looking (Goeman and Solari 2011)."""

from bisect import bisect_left
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_number
from soric.core.docstrings import documented
from soric.core.family import Missing, check_family
from soric.core.guarantee import ANY_DEPENDENCE, POSITIVE_DEPENDENCE
from soric.core.labels import as_subset
from soric.core.results import Result, result_type
from soric.core.scales import Scale, to_log
from soric.core.statements import InputError
from soric.core.steps import harmonic
from soric.fwer import entries


def _largest_simes_null(ascending: Floats, m: int, level: float) -> int:
    """The size of the largest set that Simes' test does not reject.

    The p-value of rank r rejects the i largest just when i >= (m - r) level / (level - p).
    """
    above = m - np.arange(1.0, len(ascending) + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.fmax(above * level / (level - ascending), above + 1)
    return int(np.ceil(sizes.min(initial=m + 1))) - 1


def _largest_robust_null(ascending: Floats, m: int, level: float) -> int:
    """The same for Hommel's test. Each p-value rejects an interval of sizes, which is skipped."""
    above = m - np.arange(1.0, len(ascending) + 1)
    size = m
    while (first := m - size) < len(ascending):
        with np.errstate(over="ignore"):
            slack = size - above[first:] - ascending[first:] * (size * harmonic(size) / level)
        best = first + int(slack.argmax())
        if slack[best - first] < 0:
            break
        p, outside = ascending[best], m - best - 1
        rejects = lambda i, p=p, outside=outside: i - outside - p * (i * harmonic(i) / level) >= 0  # noqa: E731
        size = outside + bisect_left(range(outside + 1, size), True, key=rejects)
    return size


@result_type
class TrueDiscoveries(Result):
    """Lower bounds on the number of real effects, which hold for all sets at once.

    Attributes:
        p: The p-values, on `scale`.
        scale: Their scale.
        m: The number of tests counted.
        n_missing: How many inputs were missing. They are never counted as discoveries.
        most_nulls: An upper bound on the number of true null hypotheses among all m.
        step: The spacing of the cut-offs with which a set's sorted p-values are compared.

    Examples:
        >>> from soric import fwer
        >>> fwer.true_discoveries([0.001, 0.002, 0.03, 0.6]).curve()
        array([1, 2, 2, 2])
    """

    p: Floats
    scale: Scale
    m: int
    n_missing: int
    most_nulls: int
    step: float

    plots: ClassVar[tuple[str, ...]] = ("post_hoc.envelope",)

    def _positions(self, indices: Data) -> Ints:
        chosen = slice(None) if indices is None else indices
        return as_subset(chosen, "indices", len(self.p), self.labels, "p")

    def _running_bounds(self, values: Floats) -> Ints:
        """The bound for the k most significant of these values, for each k."""
        p = np.sort(values if self.scale == "p" else np.exp(to_log(values, self.scale)))
        gains = np.arange(2, len(p) + 2) - np.maximum(np.ceil(p / self.step), 1)
        return np.maximum.accumulate(np.fmax(gains, 0)).astype(np.intp)

    def at_least(self, indices: Data = None) -> int:
        """How many of a set, at least, are real effects. The time depends on the set alone.

        `indices` is positions, a Boolean mask, a slice, or labels (text, or a pandas Index).
        By default it is every test. Repeats count once.
        """
        return self._bound(self._positions(indices))

    def _bound(self, positions: Ints) -> int:
        return int(self._running_bounds(self.p[positions]).max(initial=0))

    def proportion(self, indices: Data = None) -> float:
        """A lower bound on the share of real effects in the set `indices`; 0 for an empty one."""
        positions = self._positions(indices)
        return self._bound(positions) / max(len(positions), 1)

    def fdp(self, indices: Data = None) -> float:
        """An upper bound on the false discovery proportion of the set `indices`; 0 if empty."""
        positions = self._positions(indices)
        return (len(positions) - self._bound(positions)) / max(len(positions), 1)

    def curve(self) -> Ints:
        """The bound for the k smallest p-values, for k = 1, 2, ..."""
        return self._running_bounds(self.p)[: len(self.p) - self.n_missing]

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(to_log(self.p, self.scale), kind="stable")

    def largest_set(self, fdp: float) -> Ints:
        """Positions of the most top-ranked tests whose false share is bounded by `fdp`."""
        if not 0 <= check_number(fdp, "fdp") <= 1:
            raise InputError("fdp", f"fdp is {fdp!r}; it must lie between 0 and 1.")
        bounds = self.curve()
        sizes = np.arange(1, len(bounds) + 1)
        return self._order[: sizes[sizes - bounds <= fdp * sizes + 1e-9].max(initial=0)].copy()

    def claim(self) -> str:
        tests = display.counted(self.m, "test")
        found = f"At least {self.at_least():,} of {tests} are real effects"
        return f"{found}, with {self.guarantee.headline}."

    def at_level(self, alpha: float) -> str | None:
        dependence = self.options["dependence"]
        again = true_discoveries(
            self.p, alpha=alpha, dependence=dependence, m=self.m, scale=self.scale
        )
        return f"at least {again.at_least():,} real"

    def summary(self) -> dict[str, Any]:
        return {"m": self.m, "n_missing": self.n_missing, "at_least": self.at_least()}

    def columns(self) -> dict[str, Array]:
        ranks = np.empty(len(self.p), np.intp)
        ranks[self._order] = np.arange(len(self.p))
        name = "p" if self.scale == "p" else f"{self.scale}_p"
        bounds = self._running_bounds(self.p)[ranks]
        return {name: self.p, "rank": ranks + 1, "true_up_to_rank": bounds}

    def leading_rows(self, count: int) -> Ints:
        return self._order[:count]


@documented(entries.TRUE_DISCOVERIES)
def true_discoveries(
    p: Data,
    *,
    alpha: float = 0.05,
    dependence: Literal["positive", "any"] = "positive",
    m: int | None = None,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> TrueDiscoveries:
    """Simultaneous bounds on the true discoveries of any set (all-resolutions inference).

    With probability 1 - alpha all the bounds hold together. They come from closed testing with
    Simes' test or, for `dependence="any"`, Hommel's (Goeman, Meijer, Krebs and Solari 2019).

    Args:
        dependence: "positive" (PRDS) or "any".
        m: The number of tests made, where `p` holds only some.

    Returns:
        An object whose `at_least` bounds any set, however and however often it is chosen.

    Examples:
        >>> from soric import fwer
        >>> fwer.true_discoveries([0.001, 0.02, 0.03, 0.6]).at_least([0, 1, 2])
        2
    """
    alpha = check_alpha(alpha)
    robust = check_choice(dependence, "dependence", ("positive", "any")) == "any"
    family = check_family(p, m, None, scale, missing, flat=True)
    level = alpha * (1 + family.tolerance)
    values = np.exp(family.values) if family.log else family.values
    ascending = values.compress(values <= level)
    ascending.sort()
    nulls = (_largest_robust_null if robust else _largest_simes_null)(ascending, family.m, level)
    guarantee = entries.TRUE_DISCOVERIES.guarantee(alpha)
    family.given.flags.writeable = False
    return TrueDiscoveries(
        procedure=entries.TRUE_DISCOVERIES,
        guarantee=guarantee.replacing(POSITIVE_DEPENDENCE, ANY_DEPENDENCE) if robust else guarantee,
        alpha=alpha,
        notes=family.notes(),
        options={"dependence": dependence},
        labels=family.labels,
        p=family.given,
        scale=scale,
        m=family.m,
        n_missing=family.n_missing,
        most_nulls=nulls,
        step=level / (nulls * (float(harmonic(nulls)) if robust else 1)) if nulls else np.inf,
    )
