"""The whole additive analysis of one response."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from soric.core.additive.distilled import distilled_tests
from soric.core.additive.least_squares import Model, Tested, least_squares_tests
from soric.core.additive.pilot import fit_pilot
from soric.core.additive.terms import Terms, build_terms
from soric.core.arrays import Array, Bools, Floats
from soric.core.lasso import Family
from soric.core.serial_noise import SerialNoise, filtered

_FILTERS = 2


class Analysis:
    """A response's pilot fit, from which its tests follow."""

    def __init__(self, terms: Terms, y: Floats, family: Family) -> None:
        # With few rows, a link fitted to them would cost more power than it gave.
        self.terms, self.pilot = terms, fit_pilot(terms, y, "gaussian" if terms.wide else family)
        self._y = y

    def _whitened(self) -> "Analysis":
        """This analysis; or for clear serial noise, a linear one with that filtered out.

        Chance curves would otherwise take up the slow waves, and leave the variances too small.
        """
        if not ((serial := self.pilot.serial) and serial.clear and serial.filterable):
            return self
        from scipy.signal import lfilter

        window = serial.window
        # Each fit hides less of the dependence than the last (Cochrane and Orcutt 1949).
        for _ in range(_FILTERS):
            weights = serial.filter()
            terms = replace(self.terms, matrix=filtered(self.terms.matrix, weights))
            found = Analysis(terms, filtered(self._y, weights), "gaussian")
            serial = SerialNoise.of(
                lfilter([1], weights, found.pilot.residuals), terms.matrix[:, :0]
            )
        # No filter undoes runs of rows.
        left = SerialNoise.of(found.pilot.residuals, terms.matrix[:, found.pilot.chosen])
        found.pilot = replace(found.pilot, serial=left._replace(window=window))
        return found

    @classmethod
    def of(cls, variables: Sequence[Array], y: Floats, family: Family) -> "Analysis":
        """The analysis of variables as `build_terms` takes them."""
        return cls(build_terms(variables, y), y, family)

    @cached_property
    def model(self) -> Model:
        """The least squares fit. The terms must not be wide."""
        return Model(self.terms, self.pilot)

    @property
    def curved(self) -> bool:
        """Whether some effect is clearly not linear."""
        if self.terms.wide:
            return bool(np.any(self.pilot.chosen >= self.terms.n_main))
        return self.model.curved

    def tests(self, fixed: Bools, wanted: Bools | None = None) -> Tested:
        """A p-value for each feature that is not `fixed`, with nearly collinear ones joined.

        Where the `wanted` ones are named, only exactly collinear ones are joined.
        """
        asked, fit = ~fixed if wanted is None else wanted, self._whitened()
        if self.terms.wide:
            return distilled_tests(fit.terms, fit.pilot, fixed, asked, nearly=wanted is None)
        return least_squares_tests(fit.model, fixed, asked, nearly=wanted is None)
