"""The checks of the data that decide a default call, and that a fitted sampler must pass."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.linalg import orth
from scipy.special import ndtri

from soric.core.additive.analysis import Analysis
from soric.core.additive.assumptions import ADDITIVE_MODEL
from soric.core.additive.pilot import Pilot
from soric.core.arrays import Floats, Ints
from soric.core.design import Features, is_binary, standardise
from soric.core.display import pvalue_text
from soric.core.serial_noise import alike_rows
from soric.core.statements import Assumption, Note
from soric.knockoffs.diagnostics import screen
from soric.knockoffs.fixed_x import FixedX
from soric.knockoffs.sampler import Basis, Prepared, Sampler

_MOST_ROWS = 2_000
_FAR_FROM_NORMAL = 10.0
_LOG_FAULT = np.log(1e-3)
_MOST_INFLATION = 1.15  # Of a null feature's variance over its knockoff's, on average.
_LEAST_EVIDENCE = 5.0  # Of a series. Independent noise shows as much one time in 30.
SERIES_FAULT = (
    "Neighbouring rows are alike in both X and the noise, as in a series, so features would beat "
    "their knockoffs by chance. features.select allows for that."
)
_SCALE = Assumption("noise_scale", "The estimated scale of the noise is close to the truth.")


def looks_gaussian(features: Features) -> bool:
    """Whether no column is far from normal, by the Shapiro-Francia statistic.

    For normal columns, n (1 - r^2) is near 1.5 at any n, and very seldom reaches 10.
    """
    ordered = np.sort(features.values[:: -(-len(features.values) // _MOST_ROWS)], axis=0)
    n = len(ordered)
    scores = standardise(ndtri((np.arange(n) + 0.625) / (n + 0.25)))
    r = scores @ standardise(ordered, overwrite=True) / n
    return bool(n * (1 - r.min() ** 2) < _FAR_FROM_NORMAL)


def analyse(features: Features, y: Floats) -> Analysis:
    """The additive model of the response."""
    features.refuse_redundancies()
    return _additive(features, y)


def _additive(features: Features, y: Floats) -> Analysis:
    return Analysis.of(list(features.values.T), y, "binomial" if is_binary(y) else "gaussian")


def in_series(features: Features, y: Floats, analysis: Analysis | None = None) -> bool:
    """Whether neighbouring rows are so alike, in X and the noise, that null features would win."""
    if analysis is None and not alike_rows(features.values, y):
        return False
    serial = (analysis or _additive(features, y)).pilot.serial
    if not serial or serial.spectrum.evidence < _LEAST_EVIDENCE:
        return False
    # Sorting gives the columns one smooth trend, which they explain for each other.
    trends, columns = orth(np.vander(np.linspace(-1, 1, len(y)), 4)), standardise(features.values)
    return bool(serial.inflation(columns - trends @ (trends.T @ columns)).mean() > _MOST_INFLATION)


def voided_by_series(basis: Basis) -> Basis:
    """The basis of a model-X guarantee, once the rows are known to form a series."""
    note = Note("serial_noise", f"Nothing is guaranteed. {SERIES_FAULT}")
    return replace(basis, kind="none", notes=(*basis.notes, note))


def screened(basis: Basis, X: Floats, knockoffs: Floats, codes: Ints) -> Basis:
    """The basis of a model-based guarantee, made void if these knockoffs of X are clearly wrong."""
    if (log_pvalue := screen(X, knockoffs, codes)) > _LOG_FAULT:
        return basis
    note = Note(
        "failed_diagnosis",
        f"The knockoffs fail the swap test of knockoffs.diagnose (p = {pvalue_text(log_pvalue)}), "
        "so their model does not fit X and nothing is guaranteed. features.select needs no such "
        "model.",
    )
    return replace(basis, kind="none", notes=(*basis.notes, note))


def _evened(y: Floats, pilot: Pilot, held: Floats, _: Floats, rng: Generator) -> Floats:
    """The weighted response, with noise added to rows whose class is all but certain.

    Those have less than their weights say. Knockoffs spread over all rows and features do not, so
    null features would meet more noise than their knockoffs, and win. All rows get the shortfall.
    """
    if (chances := pilot.chances) is None:
        return y
    lacking = np.maximum(1 - chances * (1 - chances) / pilot.weights, 0) / pilot.weights.mean()
    noise = np.sqrt(lacking + pilot.shortfall) * rng.standard_normal(len(y))
    return np.asarray(y + noise - held @ (noise @ held))


class WeightedFixedX(Sampler):
    """Fixed-X knockoffs for an additive model's weighted problem, with its curves projected out."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis

    def prepare_copies(self, features: Features, codes: Ints | None, n_copies: int) -> Prepared:
        model, (n, p) = self.analysis.model, features.values.shape
        chosen = model.chosen[: n - (n_copies + 1) * p - 1]
        picks = np.zeros((p + len(model.rest), len(chosen)))
        picks[p + chosen, np.arange(len(chosen))] = 1
        held = orth(np.hstack([model.design.roots, model.design.times(model.border, picks)]))
        columns = np.c_[model.design.border(standardise(features.values)), model.border[:, -1]]
        columns -= held @ (held.T @ columns)
        X, y = columns[:, :-1], columns[:, -1]
        draw = FixedX().construct(replace(features, values=X), held, codes, n_copies).draw
        basis = Basis((ADDITIVE_MODEL, _SCALE), "asymptotic")
        respond = partial(_evened, y, model.pilot, held)
        return Prepared(X, draw, basis, fixed=True, centre=False, respond=respond)
