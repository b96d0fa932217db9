"""From a user's options to a sampler, a statistic, and the words that describe them."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from soric.core.additive.assumptions import MEAN_NULL
from soric.core.arrays import Data, Floats, Ints
from soric.core.design import Features
from soric.core.guarantee import Guarantee
from soric.core.randomness import stream
from soric.core.statements import Declined, InputError, Note, option
from soric.knockoffs.copula import Copula
from soric.knockoffs.defaults import (
    SERIES_FAULT,
    WeightedFixedX,
    analyse,
    in_series,
    looks_gaussian,
    screened,
    voided_by_series,
)
from soric.knockoffs.entries import CONDITIONAL_NULL, LINEAR_NULL
from soric.knockoffs.fixed_x import FixedX
from soric.knockoffs.gaussian import Gaussian
from soric.knockoffs.sampler import Prepared, Sampler, Supplied
from soric.knockoffs.statistics import STATISTICS, Statistic, check_statistic

# Fixed-X knockoffs exist from 2 rows a feature, but there find little over half as much.
_SPARE_ROWS = 0.5
# Copies lower the least selection, but crowd the design and blur the statistic. That floor binds
# less among many features, which therefore get fewer copies, and only from more rows.
_MOST_COPIES, _COPIED_COLUMNS, _WIDEST_COPIED = 5, 100, 200
_MEASURED = 10  # A response with fewer distinct values is not taken for a Gaussian one.


@dataclass(frozen=True)
class Setup:
    """Everything that one draw of W needs."""

    sampler: Sampler
    prepared: Prepared
    statistic: Statistic
    y: Floats
    codes: Ints
    seed: int
    first: tuple[Floats, Generator]  # Draw 0, which was made to be checked, and its stream.
    n_copies: int

    def statistics(self, draw: int) -> Floats:
        """W for the draw of this number."""
        prepared, rng = self.prepared, stream(self.seed, draw) if draw else deepcopy(self.first[1])
        knockoffs = prepared.draw(rng) if draw else self.first[0]
        y = prepared.respond(self.y, rng) if prepared.respond else self.y
        return self.statistic(prepared.X, knockoffs, y, self.codes, prepared.centre, rng)

    @property
    def options(self) -> dict[str, Any]:
        """What a result records."""
        return {"sampler": type(self.sampler).__name__, "statistic": self.statistic.name}

    def guarantee(self, error_rate: str, level: float) -> Guarantee:
        """The promise that these knockoffs support, starting with the null that they test."""
        null, basis = LINEAR_NULL if self.prepared.fixed else CONDITIONAL_NULL, self.prepared.basis
        null = MEAN_NULL if isinstance(self.sampler, WeightedFixedX) else null
        return Guarantee(error_rate, level, basis.kind, (null, *basis.assumptions))

    def noting(self, choice: str) -> "Setup":
        """This setup, with a first note on why its sampler was chosen."""
        basis = self.prepared.basis
        basis = replace(basis, notes=(Note("sampler", choice), *basis.notes))
        return replace(self, prepared=replace(self.prepared, basis=basis))


@dataclass(frozen=True)
class Problem:
    """The data and the options that all samplers share.

    With `more_copies`, fixed-X knockoffs that are chosen by default choose their number too.
    """

    features: Features
    y: Floats
    statistic: Any
    n_copies: int = 1
    more_copies: bool = False

    def set_up(self, sampler: Sampler | None, codes: Ints | None, seed: int) -> Setup:
        """Check the statistic, do the sampler's shared work, and check its first draw."""
        if sampler is None:
            return self._by_default(codes, seed)
        checked = partial(check_statistic, self.statistic, self.y, n_copies=self.n_copies)
        checked(fixed=isinstance(sampler, FixedX))
        p = self.features.values.shape[1]
        groups = codes if codes is not None and codes.max() + 1 < p else None
        if self.n_copies == 1:
            prepared = sampler.prepare(self.features, groups)
        else:
            prepared = sampler.prepare_copies(self.features, groups, self.n_copies)
        statistic, codes = checked(fixed=prepared.fixed), np.arange(p) if codes is None else codes
        knockoffs = prepared.draw(rng := stream(seed, 0))
        if prepared.basis.kind == "model-based":
            basis = screened(prepared.basis, prepared.X, knockoffs[:, :p], codes)
            prepared = replace(prepared, basis=basis)
        if not prepared.fixed and self._in_series:
            prepared = replace(prepared, basis=voided_by_series(prepared.basis))
        first = knockoffs, rng
        return Setup(sampler, prepared, statistic, self.y, codes, seed, first, self.n_copies)

    @cached_property
    def _in_series(self) -> bool:
        return in_series(self.features, self.y)

    def _against_fixed(self) -> str | None:
        (n, p), rows = self.features.values.shape, _SPARE_ROWS + self.n_copies + 1
        if n < rows * p + (p == 1):
            return f"X has fewer than {rows:g} rows per feature"
        named = STATISTICS.get(self.statistic) if isinstance(self.statistic, str) else None
        if self.statistic is not None and not (named and named.sufficient):
            return "the statistic is not sufficient"
        return None

    def _copied(self) -> "Problem":
        """This problem with the number of fixed-X copies that suits its shape."""
        n, p = self.features.values.shape
        if not self.more_copies or p > _WIDEST_COPIED:
            return self
        wanted = min(max(round(_COPIED_COLUMNS / p), 2), _MOST_COPIES)
        rows_each = 1.5 if 2 * p <= _COPIED_COLUMNS else 2.5  # Per column, feature or copy.
        return replace(self, n_copies=max(min(wanted, int(n / (rows_each * p)) - 1), 1))

    def _by_default(self, codes: Ints | None, seed: int) -> Setup:
        """The first kind of knockoff whose model the data do not contradict."""
        obstacle, distinct = self._against_fixed(), len(np.unique(self.y))
        if obstacle or distinct < min(_MEASURED, len(self.y)):
            if self._in_series:
                raise Declined("serial_noise", SERIES_FAULT)
            reason = obstacle or f"y takes only {distinct} values"
            samplers: list[Sampler] = [Gaussian()] if looks_gaussian(self.features) else []
            for sampler in samplers + [Copula()] * bool(obstacle):
                if (setup := self.set_up(sampler, codes, seed)).prepared.basis.kind != "none":
                    return setup.noting(
                        f"{type(sampler).__name__} model-X knockoffs were chosen over fixed-X ones "
                        f"because {reason}. They test conditional independence."
                    )
            if obstacle:
                raise Declined(
                    "no_model",
                    f"Neither Gaussian nor copula knockoffs fit X, and {obstacle} for fixed-X "
                    f"ones. "
                    f"Use features.select, or give a {option('sampler')} that suits X.",
                )
        analysis = analyse(self.features, self.y)
        if in_series(self.features, self.y, analysis):
            raise Declined("serial_noise", SERIES_FAULT)
        faults = {
            "y is not a measurement": distinct < min(_MEASURED, len(self.y)),
            "some effects are curved": analysis.curved,
            "the noise's scale varies": analysis.pilot.uneven,
        }
        # A curve that is slightly off lets a null feature or two win, which a short list shows.
        problem = self if analysis.curved else self._copied()
        if found := " and ".join(fault for fault, present in faults.items() if present):
            return problem.set_up(WeightedFixedX(analysis), codes, seed).noting(
                f"Fixed-X knockoffs were built for a weighted additive model, because {found}."
            )
        return problem.set_up(FixedX(), codes, seed).noting(
            "Fixed-X knockoffs were chosen. They test the linear model's coefficients."
        )


def given_sampler(covariance: Data, sampler: Any) -> Any:
    """What either option names, or None."""
    if covariance is not None and sampler is not None:
        raise InputError(
            "sampler", "Give covariance or sampler, not both: Gaussian(covariance) is a sampler."
        )
    return sampler if covariance is None else Gaussian(covariance)


def knockoff_sampler(covariance: Data, sampler: Any) -> Sampler | None:
    """The same as a `Sampler`."""
    sampler = given_sampler(covariance, sampler)
    if isinstance(sampler, str | type):
        raise InputError(
            "sampler",
            f"sampler is {sampler!r}; give an object such as FixedX() or Gaussian(), a function "
            "(X, rng) that draws knockoffs, or a knockoff matrix.",
        )
    return sampler if sampler is None or isinstance(sampler, Sampler) else Supplied(sampler)
