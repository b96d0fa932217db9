"""The result of testing a few planned hypotheses, worded for a study report."""

from collections.abc import Mapping
from dataclasses import field
from typing import ClassVar

import numpy as np

from soric.core import display
from soric.core.arrays import Ints
from soric.core.checks import Alternative
from soric.core.discoveries import Discoveries
from soric.core.results import result_type

MOST_LISTED = 45


@result_type
class Rejections(Discoveries):
    """Which planned hypotheses are rejected. Its report has no exploratory parts.

    Attributes:
        alternative: "greater" or "less" for one-sided tests, "two-sided", or None if not stated.
        design: Sentences that say what was planned.
        descriptions: What the hypotheses say, by name.

    Examples:
        >>> from soric import fwer
        >>> fwer.gatekeeping([0.01, 0.2, 0.001], [1, 1, 2]).claim()
        '2 of 3 hypotheses rejected, with FWER <= 0.05 (finite-sample).'
    """

    alternative: Alternative | None = None
    design: tuple[str, ...] = ()
    descriptions: Mapping[str, str] = field(default_factory=dict)

    plots: ClassVar[tuple[str, ...]] = ("trials.adjusted",)
    confirmatory = True

    def claim(self) -> str:
        hypotheses = display.counted(self.m, "hypothesis", "hypotheses")
        return f"{self.n_rejected:,} of {hypotheses} rejected, with {self.guarantee.headline}."

    def _design(self) -> list[str]:
        return list(self.design)

    def describe(self) -> str:
        sides = "as given, with their sidedness not stated"
        if self.alternative:
            sides = "two-sided" if self.alternative == "two-sided" else "one-sided"
        found = [str(name) for name in np.asarray(self.labels)[self.rejected]]
        return " ".join(
            [
                super().describe(),
                *[f"Rejected: {', '.join(found)}."] * (0 < len(found) <= MOST_LISTED),
                f"The p-values are {sides}, and the familywise level is {self.alpha:g}.",
                *(f"{name}: {text.rstrip('.')}." for name, text in self.descriptions.items()),
                *self._design(),
            ]
        )

    def leading_rows(self, count: int) -> Ints:
        return np.arange(min(len(self.rejected), max(count, 20)))
