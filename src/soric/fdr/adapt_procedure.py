"""A cut-off that depends on covariates, learned from other folds or from masked p-values."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Bools, Data, Floats, Ints
from soric.core.catalog import Procedure
from soric.core.checks import check_alpha, check_choice, check_count
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.family import Missing
from soric.core.labels import aligned
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.scales import Scale
from soric.core.statements import Assumption, InputError, Note
from soric.fdr import entries
from soric.fdr.adapt_masking import MASKINGS, TOP, Masking, choose_masking, looks_cut, too_coarse
from soric.fdr.adapt_rounding import find_rounding
from soric.fdr.adapt_unmasking import EstimatorModel, default_model, unmask
from soric.fdr.blocks import find_blocks
from soric.fdr.covariate_checks import fit_covariates
from soric.fdr.covariate_entries import MASKABLE
from soric.fdr.covariates import (
    Covariate,
    check_covariates,
    counted_tests,
    plain_matrix,
)
from soric.fdr.cross_weights import FOLDS, cross_fit, cross_weighted_bh

_MOST_FITS = 1000
_WEIGHTED = Note(
    "no_masking", "Dependent tests cannot be masked, so this is BH with weights from other blocks."
)
_BEFORE_ROUNDING = Assumption(
    "before_rounding", "The p-values meet these assumptions before rounding."
)
_SURE_TIES = Assumption(
    "sure_ties",
    "The ties that ruled out masking lie among the effects, or were all but sure to occur.",
)


@result_type
class MaskedDiscoveries(Discoveries):
    """Discoveries from `adapt`. `adjusted` holds for the weights or masking chosen at this `alpha`.

    Attributes:
        order: The masked tests, in the order in which they were unmasked; empty if none were.
        fdp_path: The estimated false share among the candidates left before each of them.
        covariates: The checked covariates.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> p, depth = np.random.default_rng(0).random((2, 500))
        >>> found = soric.fdr.adapt(p, depth, dependence="independent")
        >>> len(found.order) == len(found.fdp_path)
        True
    """

    order: Ints
    fdp_path: Floats
    covariates: tuple[Covariate, ...]

    plots: ClassVar[tuple[str, ...]] = (
        "covariates.boundary",
        "covariates.path",
        "discoveries.histogram",
    )

    def at_level(self, alpha: float) -> str | None:
        tuned = self.options.get("masking") in ("tent", "railway", "none")
        return None if tuned else super().at_level(alpha)


@documented(entries.ADAPT)
def adapt(
    p: Data,
    covariates: Data,
    *,
    alpha: float = 0.05,
    blocks: Data = None,
    dependence: Literal["positive", "independent"] | None = None,
    model: Any = None,
    masking: Literal["auto", "tent", "railway", "mirror"] | None = None,
    n_fits: int = 10,
    rng: Seed = 0,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> MaskedDiscoveries:
    """Control the false discovery rate with covariates, by cross-fitted weights or by AdaPT.

    Let a model choose where to look for discoveries.

    By default the model is fitted to other folds of the tests, and gives the weights of a
    two-stage BH. In simulations that bears noise which all the tests share, as the genes of one
    experiment do. A covariate that looks made from the statistic is dropped.

    `dependence="independent"` is AdaPT itself (adaptive p-value thresholding), whose guarantee is
    finite-sample whatever the model does. Each small p-value (a
    candidate) is paired with a large one (a decoy), and the model is not told which of the two it
    has. Tests are unmasked and dropped, least promising first, until the decoys left imply that
    few of the candidates left are false.

    For masking, p-values that are all rounded, to 2 to 6 decimals or significant digits, are
    first redrawn within their rounding, or the last digit would tell a decoy from a candidate.
    Discrete p-values get BH instead, and a list with none above 0.9 gets BH on p / 0.9. The
    first choice looks only at ties, which continuous nulls never form, and the second only at
    values that are never masked. So each rule holds its level given that it was chosen. Rounded
    nulls do tie, but with a smooth histogram at most about one list in 5,000 passes for discrete.
    Fewer than 300 p-values with two digits always do, as their ties could hide discrete tests.

    Args:
        covariates: A number or category per test; or several, as a matrix with tests in rows,
            a frame or a mapping. Missing values are allowed.
        alpha: The level of the FDR.
        blocks: A label per test, the same for tests that may depend on each other, such as those
            of one locus. By default, long runs of rows, if neighbours look dependent.
        dependence: "independent" masks the p-values, unless there are blocks. By default
            "positive", unless a `masking` is named.
        model: A scikit-learn-style classifier or regressor for the chance that a test is real.
            It is copied, not changed. By default, a smooth two-groups model.
        masking: "tent" leaves p > 0.9 out, so that a pile at 1 costs nothing; "railway" also
            suits conservative nulls; "auto" chooses between them from the p-values above 0.9.
            "mirror" is the original pairing of p with 1 - p.
        n_fits: How many times the model is fitted while unmasking.
        rng: The seed for folds, rounding and a `model` that draws, fixed so that reruns agree.

    Returns:
        The decisions in `rejected`, and the adjusted p-values in `adjusted`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> from scipy.stats import norm
        >>> rng = np.random.default_rng(0)
        >>> depth = rng.random(3000)
        >>> p = norm.sf(rng.standard_normal(3000) + 2.5 * (rng.random(3000) < depth**6))
        >>> soric.fdr.adapt(p, depth).n_rejected > soric.fdr.bh(p).n_rejected
        True
    """
    alpha = check_alpha(alpha)
    if dependence is None:
        dependence = "positive" if masking is None else "independent"
    if masking is not None and dependence == "positive":
        raise InputError("masking", "Masking needs independent tests; drop it or dependence.")
    pairing = check_choice("auto" if masking is None else masking, "masking", MASKINGS)
    n_fits = check_count(n_fits, "n_fits", most=_MOST_FITS)
    family, rows, log_p = counted_tests(p, scale, missing)
    given = check_covariates(covariates, p, len(family.values))
    aligned(p=p, covariates=covariates, blocks=blocks)
    runs = find_blocks(blocks, p, len(family.values), rows, log_p, dependence)
    side, remarks = fit_covariates(
        [each.take(rows) for each in given], log_p, independent=not (runs and runs.are_groups)
    )
    rounding = None
    if not runs:  # Masking has its own use for rounded values.
        family, rows, log_p = counted_tests(p, scale, missing, lift=False)
        rounding = find_rounding(log_p, family.tolerance)
    seed = None if model is None and rounding is None and runs is None else resolve_seed(rng)
    learner = None
    if side and len(log_p):
        learner = (
            default_model(side)
            if model is None
            else EstimatorModel(model, plain_matrix(side), stream(seed or 0))
        )
    shared: dict[str, Any] = {"result": MaskedDiscoveries, "covariates": tuple(given), "seed": seed}
    own = {} if model is None else {"model": type(model).__name__}

    as_bh = replace(entries.ADAPT, title=entries.BH.title, source=entries.BH.source)

    def without_masking(
        log_adjusted: Floats, entry: Procedure = as_bh, **fields: Any
    ) -> MaskedDiscoveries:
        logs = np.full(len(family.values), np.nan)
        logs[rows] = log_adjusted
        logs[np.isnan(family.values)] = np.nan
        fields |= shared | {"order": np.zeros(0, np.intp), "fdp_path": np.zeros(0)}
        found = logs if family.log else np.exp(logs)
        return stepwise.discover(entry, family, found, alpha, **fields)  # type: ignore[no-any-return]

    plain = entries.BH.guarantee(alpha)
    if runs and learner:
        fit = cross_fit(log_p, learner, runs.folds(FOLDS, seed or 0), alpha)
        return without_masking(
            cross_weighted_bh(log_p, fit.weights, alpha),
            entries.ADAPT,
            guarantee=runs.promise(entries.ADAPT.guarantee(alpha)),
            notes=(_WEIGHTED,) * (dependence == "independent") + remarks + runs.notes,
            options={"masking": "none"} | own,
        )
    if runs:
        adjusted = stepwise.adjust_values(log_p, steps.BH, log=True)
        return without_masking(adjusted, guarantee=plain, notes=remarks)

    discrete = too_coarse(log_p) if rounding is None else rounding.discrete(log_p)
    guarantee = replace(plain, assumptions=MASKABLE) if learner else plain
    guarantee = plain.assuming(_SURE_TIES) if discrete else guarantee
    used, notes = log_p, remarks
    if rounding is not None and seed is not None:
        used = rounding.within(log_p, 1.0 if discrete else 1 - stream(seed, 1).random(len(log_p)))
        fate = "taken at the top of" if discrete else "redrawn at random within"
        sentence = f"The p-values are rounded to {rounding}, so each was {fate} its rounding."
        notes += (Note("rounded", sentence),)
        guarantee = guarantee.assuming(_BEFORE_ROUNDING)
    if unmasked := _unmaskable(used, pairing, discrete=discrete):
        return without_masking(unmasked[0], guarantee=guarantee, notes=(unmasked[1], *notes))
    if learner is None:
        adjusted = stepwise.adjust_values(used, steps.BH, log=True)
        return without_masking(adjusted, guarantee=guarantee, notes=notes)

    chosen = choose_masking(pairing, log_p, alpha)
    view, candidate = chosen.hide(used)
    order, ends = unmask(view, learner, n_fits, candidate.__getitem__)
    signs = candidate[order]
    path = _fdp_path(signs, ends, chosen.stretch)
    order = np.arange(len(family.values))[rows][order]
    adjusted = np.where(np.isnan(family.values), np.nan, 1.0)
    adjusted[order[signs]] = np.minimum(np.minimum.accumulate(path)[signs], 1)
    return stepwise.discover(  # type: ignore[no-any-return]
        entries.ADAPT.form(dependence="independent"),
        family,
        np.log(adjusted) if family.log else adjusted,
        alpha,
        notes=_power_notes(chosen, log_p, alpha, found=bool((path <= alpha).any())) + notes,
        options={"masking": chosen.name, "n_fits": n_fits} | own,
        guarantee=guarantee,
        order=order,
        fdp_path=path,
        **shared,
    )


def _unmaskable(log_p: Floats, masking: str, *, discrete: bool) -> tuple[Floats, Note] | None:
    """Where the p-values cannot be masked, the log adjusted values that take over, and why."""
    if not len(log_p):
        return log_p, Note("no_masking", "There are no p-values to mask.")
    if discrete:
        note = Note(
            "no_masking",
            "The p-values have too many ties or too few digits to be masked, so this is BH. For "
            "discrete tests with a covariate, use ihw.",
        )
        return stepwise.adjust_values(log_p, steps.BH, log=True), note
    if not looks_cut(log_p):
        return None
    cause = "No p-value is above 0.9, so the list may have lost its decoys"
    if masking == "mirror":  # That reveals masked signs, and only finding nothing is then safe.
        note = Note(
            "no_masking", f"{cause}, and mirror masking can certify nothing. Use masking='auto'."
        )
        return np.zeros(len(log_p)), note
    # Given that none is above it, p / TOP is a p-value and p is not.
    adjusted = stepwise.adjust_values(log_p - math.log(TOP), steps.BH, log=True)
    return adjusted, Note("no_masking", f"{cause}, and this is BH on p / 0.9.")


def _fdp_path(candidate: Bools, ends: Bools, stretch: float) -> Floats:
    """(1 + decoys) / (stretch x candidates) among the tests from each place on.

    Tied tests share their first one's value, or the order of the rows could favour candidates.
    """
    places = np.arange(len(candidate))
    candidates = np.cumsum(candidate[::-1])[::-1]
    decoys = len(candidate) - places - candidates
    path: Floats = (1 + decoys) / (stretch * np.maximum(candidates, 1))
    return path[np.maximum.accumulate(np.where(np.roll(ends, 1), places, 0))]


def _power_notes(masking: Masking, log_p: Floats, alpha: float, *, found: bool) -> tuple[Note, ...]:
    causes = []
    if masking.name == "mirror":
        if at_one := int(np.count_nonzero(log_p == 0)):
            causes.append(f"Mirror masking takes {counted(at_one, 'test')} at p = 1 for decoys.")
        elif np.mean(log_p > math.log(0.9)) > 0.1 + 1 / math.sqrt(len(log_p)):
            causes.append("The null p-values look conservative, so mirror masking has many decoys.")
    notes = [
        Note("many_decoys", f"{note} That costs power; masking='auto' avoids it.")
        for note in causes
    ]
    fewest = math.ceil(1 / (alpha * masking.stretch) - 1e-9)
    if not found and fewest > 1:
        notes.append(
            Note(
                "fewest_discoveries",
                f"At this level AdaPT makes no discoveries or at least {fewest}.",
            )
        )
    return tuple(notes)
