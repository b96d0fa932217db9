"""Tests for few rows: what a lasso leaves of a feature, against what one leaves of the response.

This is the generalised covariance measure (Shah and Peters 2020), which for Gaussian features is
the distilled conditional randomisation test.
"""

import numpy as np
from scipy.linalg import orth

from soric.core.additive.least_squares import TINY, Tested, merge, monotone_sets
from soric.core.additive.pilot import NO_NOISE, Pilot
from soric.core.additive.products import leading_product
from soric.core.additive.robust import Noise
from soric.core.additive.terms import Terms, Weighted
from soric.core.arrays import Bools, Floats, Ints
from soric.core.design import standardise
from soric.core.gcv_lasso import reweight, tuned_from_gram
from soric.core.progress import track
from soric.core.statements import InputError

_DETERMINED = 1e-6
_FACTORS, _FAINT_FACTOR = 4, 0.2  # A product's factors are among a column's largest predictors.
_SAME = 0.999
_KURTOSIS = 1.5  # The excess that so few residuals may hide, once a lasso has fitted the largest.


def _left(columns: Floats, target: Floats, coef: Floats) -> Floats:
    active = np.flatnonzero(coef)
    return target - columns[:, active] @ coef[active]


def distilled_tests(
    terms: Terms, pilot: Pilot, fixed: Bools, wanted: Bools, *, nearly: bool
) -> Tested:
    """Test the `wanted` features. The `fixed` ones are projected out of everything."""
    used = np.union1d(np.arange(terms.n_main), pilot.chosen)
    owner, n = terms.owner[used], len(terms.matrix)
    design = Weighted(terms.matrix[:, :0], pilot.weights)
    columns = design.border(np.column_stack([terms.matrix[:, used], pilot.response]))
    mains = terms.matrix[:, : terms.n_main], terms.owner[: terms.n_main]
    product = design.border(leading_product(*mains, pilot.response))
    held = np.hstack([columns[:, :-1][:, fixed[owner]], product])
    held = orth(held) if held.size else held
    if (df := n - 1 - held.shape[1]) < 2:
        raise InputError("keep", f"The {n:,} rows are too few for the columns that are kept.")
    columns -= held @ (held.T @ columns)
    columns[:, np.mean(columns**2, axis=0) < NO_NOISE] = 0
    columns = standardise(columns, centre=False, overwrite=True)
    columns, y = columns[:, :-1], columns[:, -1]
    gram, target = columns.T @ columns, y @ columns / n
    gram /= n
    main = (used < terms.n_main) & (gram.diagonal() > 0)
    np.fill_diagonal(gram, 1)
    first = monotone_sets(terms, fixed) if nearly else np.arange(len(fixed))
    p = np.full(len(fixed), np.nan)
    whole = tuned_from_gram(gram, target, df + 1)
    usual = reweight(gram, target, df + 1, whole)

    def imitated(k: int, coef: Floats) -> Floats:
        """A product that column k follows without being it, and its factors; or no columns."""
        top = np.argsort(-np.abs(coef * main), kind="stable")[:_FACTORS]
        near = used[top[(np.abs(coef[top]) > _FAINT_FACTOR) & main[top]]]
        if len(near) < 2:
            return columns[:, :0]
        factors = terms.matrix[:, near]
        found = leading_product(factors, terms.owner[near], terms.matrix[:, used[k]])
        if not found.size:
            return found
        found = design.border(np.hstack([found, factors]))
        found = np.asarray(orth(found - held @ (held.T @ found), 1e-6))
        return found[:, :0] if np.sum((columns[:, k] @ found) ** 2) > _SAME * n else found

    def test(members: Ints) -> float:
        own, residuals, spent = np.flatnonzero(np.isin(owner, members)), [], 0
        fits = [tuned_from_gram(gram, gram[k], df + 1, own).coef for k in own[main[own]]]
        for k, coef in zip(own[main[own]], fits, strict=True):
            if np.mean((left := _left(columns, columns[:, k], coef)) ** 2) > _DETERMINED:
                residuals.append(left)
                spent = max(spent, int(np.count_nonzero(coef)))
        if not residuals:
            others = owner[np.abs(fits).max(axis=0) > 1e-2] if fits else members
            if np.isin(others, members).all():
                return np.nan
            merge(first, np.append(members, others))
            return test(np.flatnonzero(first == first[members[0]]))
        coef = usual
        if whole.used[own].any():
            coef = reweight(gram, target, df + 1, tuned_from_gram(gram, target, df + 1, own), own)
        both = np.column_stack([*residuals, _left(columns, y, coef)])
        products = np.hstack([imitated(*each) for each in zip(own[main[own]], fits, strict=True)])
        if products.size:  # Too faint to show in y, its effect may still pass for this feature's.
            products = orth(products)
            both, spent = both - products @ (products.T @ both), spent + 1
        directions, left = orth(both[:, :-1], 1e-4), both[:, -1]
        scores = left @ directions
        left -= directions @ scores
        if (free := df - len(scores) - spent) < 1:
            return np.nan
        sd = np.sqrt(max(float(left @ left), NO_NOISE * n) / free)
        leverage = np.einsum("ij,ij->i", directions, directions)
        return Noise(left / sd, leverage, free, pilot).pvalue(directions, scores / sd, _KURTOSIS)

    for j in track(np.flatnonzero(wanted).tolist(), "Testing each feature"):
        if first[j] == j:
            found = test(np.flatnonzero(first == j))
            p[first[j]] = found
    return Tested(p[first].clip(TINY), first)
