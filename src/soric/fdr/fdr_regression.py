"""FDR regression: local false discovery rates that depend on covariates."""

from dataclasses import replace
from typing import Literal

import numpy as np

from soric.core.arrays import Data
from soric.core.checks import check_alpha
from soric.core.docstrings import documented
from soric.core.family import Missing
from soric.core.labels import aligned
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.scales import Scale
from soric.core.statements import Note
from soric.fdr import entries
from soric.fdr.adapt_masking import looks_cut
from soric.fdr.blocks import find_blocks
from soric.fdr.covariate_checks import fit_covariates
from soric.fdr.covariate_entries import FITTED_MODEL
from soric.fdr.covariates import (
    Covariate,
    check_covariates,
    counted_tests,
    smooth_basis,
)
from soric.fdr.cross_weights import FOLDS, cross_fit, cross_weighted_bh
from soric.fdr.lfdr import (
    FEWEST_TESTS,
    LocalDiscoveries,
    decide_by_lfdr,
    need_tests,
    nothing_claimed,
)
from soric.fdr.lfdr_densities import NoFit
from soric.fdr.two_groups import TwoGroups

_NULL_BIAS = 10.0


@documented(entries.COVARIATE_LFDR)
def covariate_lfdr(
    p: Data,
    covariates: Data,
    *,
    alpha: float = 0.05,
    blocks: Data = None,
    dependence: Literal["positive", "independent"] = "positive",
    rng: Seed = 0,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> LocalDiscoveries:
    """Local false discovery rates that use covariates (FDR regression).

    Local fdrs in which the share of nulls and the effects' strength depend on covariates.

    Both are smooth functions, and each test's are fitted without its own fold. Below 200 tests
    nothing is claimed. A covariate that looks made from the statistic is dropped.

    Noise that the tests share, as the genes of one experiment do, passes for effects in such a
    model. So by default the model only gives the weights of a weighted BH, as in `adapt`.

    Args:
        covariates: As for `adapt`.
        alpha: The level of the FDR.
        blocks: A label per test, the same for tests that may depend on each other, such as those
            of one locus. By default, long runs of rows, if neighbours look dependent.
        dependence: "independent" rejects the most tests whose mean local fdr is at most `alpha`,
            unless there are blocks. That guarantee rests on the model.
        rng: The seed of the fold split, fixed so that reruns agree.

    Returns:
        Each test's local fdr in `lfdr`, and the decisions in `rejected`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> from scipy.stats import norm
        >>> rng = np.random.default_rng(0)
        >>> depth = rng.random(3000)
        >>> p = norm.sf(rng.standard_normal(3000) + 2.5 * (rng.random(3000) < depth**6))
        >>> soric.fdr.covariate_lfdr(p, depth).n_rejected > soric.fdr.bh(p).n_rejected
        True
    """
    alpha, seed = check_alpha(alpha), resolve_seed(rng)
    family, rows, log_p = counted_tests(p, scale, missing)
    given = check_covariates(covariates, p, len(family.values))
    aligned(p=p, covariates=covariates, blocks=blocks)
    runs = find_blocks(blocks, p, len(family.values), rows, log_p, dependence)
    (lfdr, pi0), adjusted = np.ones((2, len(family.values))), np.zeros(len(family.values))
    entry = entries.COVARIATE_LFDR
    entry = entry if runs else entry.form(dependence="independent")
    guarantee = entry.guarantee(alpha)
    guarantee = runs.promise(guarantee) if runs else replace(guarantee, assumptions=FITTED_MODEL)
    notes: tuple[Note, ...] = ()
    try:
        need_tests(len(log_p), FEWEST_TESTS, "a model")
        if looks_cut(log_p):
            raise NoFit("No p-value is above 0.9, so the nulls cannot be uniform.")
        side, notes = fit_covariates(
            [each.take(rows) for each in given], log_p, independent=not (runs and runs.are_groups)
        )
        constant = Covariate("none", np.zeros(len(log_p)))
        model = TwoGroups(*smooth_basis(side or [constant]), null_bias=_NULL_BIAS)
        folds = runs.folds(FOLDS, seed) if runs else stream(seed).integers(FOLDS, size=len(log_p))
        fit = cross_fit(log_p, model, folds, alpha if runs else None)
        lfdr[rows], pi0[rows] = fit.lfdr, 1 - fit.real
        if runs:
            adjusted[rows] = cross_weighted_bh(log_p, fit.weights, alpha)
            notes += runs.notes
    except NoFit as reason:
        notes = nothing_claimed(reason)
    return decide_by_lfdr(
        entry,
        family,
        lfdr,
        alpha,
        notes=notes,
        seed=seed,
        pi0=np.where(np.isnan(family.values), np.nan, pi0),
        covariates=tuple(given),
        guarantee=guarantee,
        log_adjusted=adjusted if runs else None,
        options={"dependence": "positive" if runs else "independent"},
    )
