"""The local index of significance: local fdrs for tests whose effects come in runs."""

import math

import numpy as np

from soric.core.arrays import Data, Floats
from soric.core.checks import check_alpha
from soric.core.compiled import kernel
from soric.core.docstrings import documented
from soric.core.family import Missing, check_family
from soric.core.inputs import as_floats
from soric.core.labels import row_labels
from soric.core.statements import Declined
from soric.fdr import entries
from soric.fdr.lfdr import FEWEST_TESTS, LocalDiscoveries, decide_by_lfdr

# Every effect is well away from 0, so that what cannot be told from a null counts as one.
_MEANS = np.array([0.0, 1.8, -1.8, 3.0, -3.0, 5.0, -5.0])
_REAL = (_MEANS != 0).astype(np.intp)
_LARGEST_Z = 7.0
_NULL_BIAS = 0.01  # Imaginary tests known to be null, per test, which keep noise from being fit.
_MOST_STEPS = 60
_BLOCK = 20_000
_LAGS = 8


@kernel
def _smooth(z: Floats, moves: Floats, rho: float, fresh: float, states: Floats) -> Floats:
    """Fill in each test's chance of each state, by the forward and backward passes.

    The noise starts afresh with chance `fresh`, and else has correlation `rho` with the last.
    Returns the expected count of each move, with the three sums that give those in a last row.
    """
    n, k = states.shape
    steps, sums = np.empty((n, k, k)), np.zeros((k + 1, k))
    linked, spread = np.zeros(n), 1 - rho * rho
    total = 0.0
    for b in range(k):  # Loops, since an array expression allocates, and takes seconds to compile.
        states[0, b] = moves[0, b] * math.exp(-0.5 * (z[0] - _MEANS[b]) ** 2)
        total += states[0, b]
    for b in range(k):
        states[0, b] /= total
    anew, height = np.empty(k), (1 - fresh) / math.sqrt(spread)
    for t in range(1, n):
        for b in range(k):
            states[t, b], anew[b] = 0, fresh * math.exp(-0.5 * (z[t] - _MEANS[b]) ** 2) + 1e-200
        for a in range(k):
            before = states[t - 1, a]
            expected = z[t] - rho * (z[t - 1] - _MEANS[a])
            for b in range(k):
                step = 0.0
                if before >= 1e-12:
                    density = height * math.exp((expected - _MEANS[b]) ** 2 * (-0.5 / spread))
                    if a == 0 and b == 0:
                        linked[t] = density / (density + anew[0])
                    step = before * moves[a, b] * (density + anew[b])
                steps[t, a, b] = step
                states[t, b] += step
        total = 0.0
        for b in range(k):
            total += states[t, b]
            inverse = 1 / states[t, b]
            for a in range(k):
                steps[t, a, b] *= inverse  # The chance of the last state, given this one.
        for b in range(k):
            states[t, b] /= total
    for t in range(n - 1, 0, -1):
        for a in range(k):
            total = 0.0
            for b in range(k):
                both = steps[t, a, b] * states[t, b]
                total += both
                sums[a, b] += both
            states[t - 1, a] = total
        nulls = steps[t, 0, 0] * states[t, 0]
        sums[k, 0] += nulls * linked[t] * z[t - 1] * z[t]
        sums[k, 1] += nulls * linked[t] * (z[t - 1] ** 2 + z[t] ** 2) / 2
        sums[k, 2] += nulls * (1 - linked[t])
    return sums


def _fit(scores: Floats) -> tuple[Floats, dict[str, float]]:
    """Each test's chance of being null, and the chain that EM finds."""
    z, sd = scores, 1.0
    switches, sizes = np.array([[0.98, 0.02], [0.3, 0.7]]), np.full(len(_MEANS), 1 / 6)
    sizes[0], states = 1, np.empty((len(z), len(_MEANS)))
    rho, fresh, previous = 0.0, 0.3, np.zeros(len(z))
    for _ in range(_MOST_STEPS):
        moves = switches[_REAL][:, _REAL] * sizes
        sums = sum(
            _smooth(z[at : at + _BLOCK], moves, rho, fresh, states[at : at + _BLOCK])
            for at in range(0, len(z), _BLOCK)
        )
        counts, kinds = np.asarray(sums)[:-1], np.eye(2)[_REAL]
        pooled = kinds.T @ counts @ kinds + [[1 + _NULL_BIAS * len(z), 0.01], [2, 0.5]]
        switches = pooled / pooled.sum(axis=1, keepdims=True)
        arrivals = counts.sum(axis=0)[1:] + 0.2
        sizes[1:] = arrivals / arrivals.sum()
        products, squares, restarts = np.asarray(sums)[-1, :3]
        rho = float(np.clip(products / max(squares, 1), -0.98, 0.98))
        fresh = float((restarts + 1) / (counts[0, 0] + 3))
        # Noise that all tests share widens the null. It is never taken as narrower than 1.
        sd = math.sqrt(max(float(states[:, 0] @ scores**2 / (states[:, 0].sum() + 1e-300)), 1.0))
        z = scores / sd
        if np.abs(states[:, 0] - previous).max() < 2e-3:
            break
        previous = states[:, 0].copy()
    chain = {
        "start_run": switches[0, 1],
        "end_run": switches[1, 0],
        "correlation": rho,
        "restart": fresh,
        "null_sd": sd,
    }
    return np.minimum(states[:, 0], 1), {name: float(value) for name, value in chain.items()}


def _has_long_memory(z: Floats, lfdr: Floats, chain: dict[str, float]) -> bool:
    """Whether the null scores depend on more of their past than the last test explains.

    Noise that a block shares then passes for a run of effects. Where neighbours are correlated
    at all, less evidence of that is needed.
    """
    rho = chain["correlation"] * (1 - chain["restart"])
    errors = (z[1:] - rho * z[:-1]) * (np.minimum(lfdr[1:], lfdr[:-1]) > 0.5)
    products = errors * np.convolve(errors, np.arange(_LAGS + 1) > 1)[: len(errors)]
    sds, summed_correlation = (1.5, 0.1) if rho > 0.15 else (3, 0.25)
    least = max(sds * math.sqrt(products @ products), summed_correlation * (errors @ errors))
    return bool(products.sum() > least)


@documented(entries.ORDERED_LFDR)
def ordered_lfdr(z: Data, *, alpha: float = 0.05, missing: Missing = "omit") -> LocalDiscoveries:
    """Control the false discovery rate among ordered tests, by the local index of significance.

    A hidden Markov model lets neighbours vouch for each other: each test is null or real, and
    real ones come in runs, as along a chromosome or in time. The noise may be correlated between
    neighbours too, as an autoregression that starts afresh at random; noise with a longer memory is
    declined. Each test's chance of being null, given all the scores, goes to `lfdr_step_up`.

    Args:
        z: At least 200 z-scores, in their natural order.
        alpha: The bound on the discoveries' mean chance of being null.
        missing: "raise" refuses a missing score. Otherwise its neighbours become adjacent.

    Returns:
        Each test's chance of being null in `lfdr`, the decisions, and the chain in `options`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> z = np.random.default_rng(0).standard_normal(2000)
        >>> z[500:600] += 2
        >>> soric.fdr.ordered_lfdr(z).n_rejected > 3 * soric.fdr.bh_z(z).n_rejected
        True
    """
    from scipy.special import ndtr

    alpha = check_alpha(alpha)
    scores = as_floats(z, "z", allow_missing=missing != "raise", allow_infinite=True)
    present = ~np.isnan(scores)
    seen = np.clip(scores[present], -_LARGEST_Z, _LARGEST_Z)
    if len(seen) < FEWEST_TESTS:
        raise Declined(
            "few_tests", f"The model needs {FEWEST_TESTS} tests, not {len(seen)}. Use bh_z."
        )
    rising = np.mean(np.diff(np.abs(seen)) > 0), np.mean(np.diff(seen) > 0)
    if max(abs(share - 0.5) for share in rising) > 0.3 or seen.min() >= 0:
        raise Declined("order", "z must hold signed scores in their natural order, not sorted.")
    lfdr = np.ones(len(scores))
    lfdr[present], chain = _fit(seen)
    if _has_long_memory(seen, lfdr[present], chain):
        raise Declined(
            "long_memory",
            "The noise is correlated over many tests, so a block that shares it would pass for a "
            "run of effects. Use bh_z, or dbh with the correlations.",
        )
    family = check_family(2 * ndtr(-np.abs(scores)), missing=missing, name="z")
    family.labels = row_labels(z)
    return decide_by_lfdr(entries.ORDERED_LFDR, family, lfdr, alpha, options=chain, z=scores.copy())
