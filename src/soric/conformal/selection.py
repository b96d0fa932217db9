"""Conformal selection: the candidates whose outcome exceeds a value, with FDR control."""

import math
from dataclasses import replace

import numpy as np

from soric.conformal import assumptions, entries
from soric.conformal.ranks import RankedScores, positions
from soric.conformal.residuals import as_column
from soric.conformal.weighting import SHARED, Design
from soric.core import steps, stepwise
from soric.core.arrays import Bools, Data, Floats
from soric.core.checks import TOLERANCE, check_alpha, check_length
from soric.core.dates import dates_of
from soric.core.discoveries import Discoveries
from soric.core.docstrings import documented
from soric.core.family import check_family
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.statements import InputError, Note, option


def _cutoffs(given: Data, name: str, size: int, other: str) -> Floats:
    values = as_floats(given, name, ndim=1 if np.ndim(given) else 0)
    if values.ndim:
        check_length(values, name, size, other)
    return values


def _weighted_selection(null_mass: Floats, own: Floats, alpha: float, draw: float) -> Bools:
    """Jin and Candès's weighted selection, with masses as shares of all calibration weight.

    `null_mass` ascends. Candidate j counts what BH would select had j joined the calibration.
    That leaves the order of the others as it is, so the count is the last rank that has room for
    j's weight.
    """
    m = len(own)
    ranks = np.arange(1, m + 1)
    limits = np.minimum(alpha * (1 + TOLERANCE) * ranks / m, 1 - 1e-15)
    room = np.maximum.accumulate(((limits - null_mass) / (1 - limits))[::-1])
    selected: Bools = room[::-1] >= own  # Those that would select themselves.
    needs = draw * (m - positions(room, own[selected]))
    ranks = ranks[: len(needs)]
    selected[selected] = needs <= ranks[np.sort(needs) <= ranks].max(initial=0)
    return selected


@documented(entries.SELECT, SHARED)
def select(
    predictions: Data,
    y: Data,
    test_predictions: Data,
    *,
    above: Data,
    test_above: Data = None,
    alpha: float = 0.1,
    weights: Data = None,
    test_weights: Data = None,
    estimated: bool = False,
    robust: bool = True,
    rng: Seed = None,
) -> Discoveries:
    """Conformal selection: the candidates whose outcome exceeds a value, at a false discovery rate.

    A candidate's p-value is about the share of calibration rows that looked as promising and yet
    fell short. For outcomes below a value, negate the predictions, `y` and `above`.

    Args:
        predictions: Predictions for rows that the model was not fitted on. Any scores that rise
            with the outcome will do, such as the probability of exceeding `above`.
        test_predictions: The same for the candidates.
        above: The value that an outcome must exceed, or one per calibration row.
        test_above: Each candidate's own value, if `above` differs by row.
        alpha: The expected share of the selected whose outcome is at most `above`.
        robust: Where the errors along the rows behave as a time series, multiply the p-values
            to allow for drift, or decline too strong a one. False ignores the rows' order.
        rng: With `weights`, the seed of the one draw that prunes the selection.

    Returns:
        The discoveries: True for a selected candidate. With `weights`, no adjusted values.

    Examples:
        >>> from soric import conformal
        >>> conformal.select(range(100), range(100), [10, 90], above=50).rejected.tolist()
        [False, True]
    """
    alpha = check_alpha(alpha)
    aligned(predictions=predictions, y=y, above=above, weights=weights)
    labels = aligned(
        test_predictions=test_predictions, test_above=test_above, test_weights=test_weights
    )
    held, truth = as_column(predictions, "predictions"), as_column(y, "y")
    new, n = as_column(test_predictions, "test_predictions"), len(truth)
    check_length(held, "predictions", n, "y")
    cutoffs = _cutoffs(above, "above", n, "y")
    if (test_above is None) == bool(cutoffs.ndim):
        raise InputError(
            "test_above", f"Give {option('test_above')} exactly if above has a value per row."
        )
    design = Design(None, n, None, weights, None, estimated)
    dates = dates_of(y, predictions)
    design.check_order(np.abs(truth / 2 - held / 2), robust, dates, (truth, held))
    if cutoffs.ndim:
        held, new = (
            held - cutoffs,
            new - _cutoffs(test_above, "test_above", len(new), "test_predictions"),
        )
    batch = design.batch(None, "test_predictions", new.shape, None, test_weights)
    # A row that does exceed its value speaks against no candidate.
    short = truth <= cutoffs
    if design.weights is None or batch.weights is None:
        p = design.order.pvalues(RankedScores(np.where(short, held, -np.inf)).pvalues(new))
    else:
        masses = np.append(design.weights[short], design.weights[~short].sum())
        ranked = RankedScores(np.append(held[short], -np.inf), masses)
        order, p = np.argsort(-new), np.empty(len(new))
        null_mass = ranked.pvalues(new[order][::-1], 0.0)[::-1]
        own = batch.weights[order] / design.weights.sum()
        p[order] = np.minimum((null_mass + own) / (1 + own), 1)
    family = check_family(p, missing="raise", whole=True, exact=True)
    family.labels = labels
    found: Discoveries = stepwise.discover(entries.SELECT, family, steps.BH, alpha)
    options = {"above": "per row" if cutoffs.ndim else float(cutoffs), "n_calibration": n}
    notes = tuple(design.notes(batch, alpha, 0))
    found = replace(found, options=options | design.options(), notes=notes)
    if design.shifted:
        seed = resolve_seed(rng)
        guarantee = found.guarantee.replacing(
            assumptions.INDEPENDENT_CANDIDATES, assumptions.SHIFTED
        )
        if batch.estimated:
            guarantee = guarantee.assuming(assumptions.ESTIMATED_RATIO, kind="model-based")
        rejected = np.empty(len(new), dtype=bool)
        rejected[order] = _weighted_selection(null_mass, own, alpha, 1 - stream(seed).random())
        return replace(
            found, guarantee=guarantee, rejected=rejected, adjusted_source=None, seed=seed
        )
    found = replace(found, guarantee=design.order.guarantee(found.guarantee))
    least = math.ceil(design.order.weight * len(new) / (alpha * (n + 1)) * (1 - TOLERANCE))
    if least > 1 and not found.n_rejected:
        few = f"With {n:,} calibration points, {least:,} or more must be selected, or none."
        return replace(found, notes=(*found.notes, Note("few_calibration_points", few)))
    return found
