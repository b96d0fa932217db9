"""Exact tests of the salient regions and change-points that a ReLU network finds."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from soric.core import truncated
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_number
from soric.core.docstrings import documented
from soric.core.guarantee import Guarantee
from soric.core.inputs import as_floats
from soric.core.progress import track
from soric.core.statements import InputError, Note, option
from soric.selective import entries, line
from soric.selective.clustering import PER_PAIR, ChangeTest, guarded, is_robust, one_pair
from soric.selective.noise_laws import under_fitted_law
from soric.selective.piecewise import as_network
from soric.selective.separation import Separation, SeparationTest, as_rows

# From a stack of the data and their rate to each row's group, noting margins as a layer does.
_Select: TypeAlias = Callable[[Floats, list[Floats]], Ints]

_BELOW, _ABOVE = 10.0, 8.0  # How far the line is followed, in units of the null's scale.
_NUDGE = 1e-8  # In the same units, the step over a bend.
_MOST_PIECES = 50_000  # In each direction.
_CUT_SHORT = Note(
    "cut_short", "The network bends too often to follow in full, so a p-value is conservative."
)
_TIED = Note("tied", "A tie in the network's scores decided a selection, which certifies nothing.")
_NETWORK = {
    "network": "A fitted scikit-learn MLP with ReLU activations, or a torch Sequential of\n"
    "piecewise-linear layers. It must have been trained on other data."
}


@documented(entries.SALIENCY, _NETWORK)
def saliency(
    x: Data,
    network: Any,
    *,
    sigma: float,
    threshold: float | None = None,
    top: int | None = None,
    robust: bool = True,
    alpha: float = 0.05,
) -> SeparationTest:
    """Selective inference for a saliency map: does the region's mean differ from the rest's?

    A network with an output for each entry of x gives the map itself. For one with a single
    output, the map is its gradient times x.

    Args:
        x: One image or signal, shaped as the network takes it, without the batch's axis.
        sigma: The known standard deviation of each entry's noise.
        threshold: The region is where the map exceeds this. A map of probabilities has the
            default 0.5.
        top: Instead, the region is this many entries with the highest saliency.
        robust: Also test under the skewed or long-tailed noise laws that fit the residuals,
            unless the normal fits best, so that outliers are no region.

    Returns:
        The test. Its `clusters` are 1 in the region and 0 outside, in the order of `x.ravel()`.

    Examples:
        >>> import numpy as np, soric
        >>> from sklearn.neural_network import MLPRegressor
        >>> rng = np.random.default_rng(0)
        >>> clean = 4.0 * (rng.random((200, 9)) < 0.3)
        >>> network = MLPRegressor(solver="lbfgs", tol=0.1, random_state=0).fit(clean, clean)
        >>> x = rng.normal(size=9) + np.repeat([0, 6, 0], 3)
        >>> soric.selective.saliency(x, network, sigma=1, top=3).clusters
        array([0, 0, 0, 1, 1, 1, 0, 0, 0])
    """
    alpha, sigma = check_alpha(alpha), check_number(sigma, "sigma", positive=True)
    values, net = as_floats(x, "x", ndim=None), as_network(network)
    rows = as_rows(values.ravel(), None, "x")
    single = net(np.array([[values]] * 2), []).shape[2] == 1
    chances = net.sigmoid and not single
    if threshold is None and top is None and chances:
        threshold = 0.5
    if (threshold is None) == (top is None):
        raise InputError("threshold", f"Give either {option('threshold')} or {option('top')}.")
    if top is not None:
        top = check_count(top, "top", most=len(rows) - 1)
    elif chances:
        cut = -math.log(1 / check_alpha(threshold, "threshold") - 1)
    else:
        cut = check_number(threshold, "threshold")

    def select(stack: Floats, margins: list[Floats]) -> Ints:
        flat = stack[..., 0]
        directions = np.vstack([flat, np.eye(len(rows))]) if single else flat
        out = net(directions.reshape(-1, 1, *values.shape), margins)[:, 0]
        scores = flat * out[2:, 0] if single else out
        if scores.shape != flat.shape:
            raise InputError(
                "network", f"The network has {out.shape[1]:,} outputs; give 1 or {len(rows):,}."
            )
        if top is None:
            inside, edge = scores[0] > cut, np.array([[cut], [0]])
        else:
            best = np.argsort(-scores[0], kind="stable")[:top]
            inside, edge = np.isin(np.arange(len(rows)), best), scores[:, best[-1:]]
        margins.append((scores - edge) * np.where(inside, 1, -1))
        return np.asarray(inside, np.intp)

    labels = select(np.array([rows, rows]), [])
    if not np.ptp(labels):
        raise InputError(
            "threshold", f"{'All' if labels[0] else 'None'} of x is salient, so there is no test."
        )
    found = _tested(rows, select, [(1, 0)], sigma, 0, entries.SALIENCY.guarantee(alpha))
    options: dict[str, Any] = {"threshold": threshold} if top is None else {"top": top}
    if check_choice(robust, "robust", (False, True)):
        gap = Separation.between(rows / sigma, labels, (1, 0))
        options["noise"], log_pvalue = under_fitted_law(gap, found["region"] / sigma)
        found["log_pvalue"] = max(found["log_pvalue"], log_pvalue)
        found["guarantee"] = (
            found["guarantee"]
            .replacing(entries.NORMAL_ENTRIES, entries.FITTED_NOISE)
            .assuming(kind="model-based")
        )
    return SeparationTest(procedure=entries.SALIENCY, alpha=alpha, options=options, **found)


@documented(entries.NETWORK_CHANGES, _NETWORK)
def network_change_points(
    x: Data,
    network: Any,
    *,
    window: int,
    n_changes: int = 1,
    sigma: float | None = None,
    robust: bool | None = None,
    alpha: float = 0.05,
) -> ChangeTest:
    """Find changes by sliding a network along a series, and test each one given that search.

    The network's one output scores a change in the middle of a window. The highest scores that
    lie over half a window apart are taken, and neighbouring segments' means are compared.

    Args:
        x: One entry, or one row, per time. A window reaches the network as x is shaped.
        window: The number of times that the network sees at once.
        n_changes: The number of changes, fixed before seeing x.
        sigma: The known noise level. By default the total spread estimates it.
        robust: As in `change_points`.

    Returns:
        The changes and their p-values, which are an array if there are several.

    Examples:
        >>> import numpy as np, soric
        >>> from sklearn.neural_network import MLPRegressor
        >>> rng = np.random.default_rng(0)
        >>> seen = rng.normal(size=(300, 8))
        >>> network = MLPRegressor(solver="lbfgs", tol=0.01, random_state=0)
        >>> network = network.fit(seen, abs(seen @ np.repeat([-1, 1], 4)))
        >>> x = rng.normal(size=60) + np.repeat([0, 5], 30)
        >>> soric.selective.network_change_points(x, network, window=8, sigma=1).positions
        array([30])
    """
    alpha, rows, net = check_alpha(alpha), as_rows(x, None, "x"), as_network(network)
    window = check_count(window, "window", least=2, most=len(rows))
    times = np.arange(len(rows) - window + 1)[:, None] + np.arange(window)
    shape, half = (2, *times.shape, *np.shape(x)[1:]), window // 2
    n_changes = check_count(n_changes, "n_changes", most=math.ceil(len(times) / (2 * half + 1)))

    def select(stack: Floats, margins: list[Floats]) -> Ints:
        scores = net(stack[:, times].reshape(shape), margins)
        if scores.shape[2] != 1:
            raise InputError("network", f"The network has {scores.shape[2]:,} outputs; give one.")
        free, starts = np.arange(len(times)), np.zeros(len(rows), np.intp)
        for _ in range(n_changes):
            best = free[scores[0, free, 0].argmax()]
            margins.append(scores[:, [best], 0] - scores[:, free, 0])
            free, starts[best + half] = free[np.abs(free - best) > half], 1
        return starts.cumsum()

    robust, pairs = is_robust(robust, sigma, None), [(i, i + 1) for i in range(n_changes)]
    guarantee = entries.NETWORK_CHANGES.guarantee(alpha)
    found = _tested(rows, select, pairs, sigma, half * robust, guarantee)
    return ChangeTest(
        procedure=entries.NETWORK_CHANGES,
        alpha=alpha,
        options={"window": window, "n_changes": n_changes, "robust": robust},
        positions=np.flatnonzero(np.diff(found["clusters"])) + 1,
        series=rows.copy(),
        **found,
    )


def _tested(
    rows: Floats,
    select: _Select,
    pairs: list[tuple[int, int]],
    sigma: float | None,
    reach: int,
    promise: Guarantee,
) -> dict[str, Any]:
    """The fields of a `SeparationTest`, with an entry for each pair if there are several.

    Unless `reach` is 0, the noise may vary or drift, and that many rows each side chose a change.
    """
    labels, outcomes, notes = select(np.array([rows, rows]), []), [], list[Note]()
    for pair in pairs:
        gap = Separation.between(rows, labels, pair)
        laws, guarantee = gap.laws(sigma, None, promise)
        laws = gap.widened(laws, reach) if reach else laws
        scale, df = max(law.scale for law in laws), max(law.df for law in laws)
        region, finished = _region(gap, select, scale, df)
        log_pvalue, law = 0.0, laws[0]
        if line.is_tied(region - gap.distance, scale):
            notes.append(_TIED)
        else:
            log_pvalue, law = max(
                (truncated.chi_tails(gap.distance, region, each.df, each.scale)[1], each)
                for each in laws
            )
        if reach:
            log_pvalue = guarded(log_pvalue, gap, promise.level, notes, len(rows))
        if not finished:
            notes.append(_CUT_SHORT)
        outcomes.append((gap.distance, log_pvalue, pair, law.naive_pvalue(gap.distance), *law))
    fields = dict(zip(PER_PAIR, map(np.array, zip(*outcomes, strict=True)), strict=True))
    fields = one_pair(fields) | {"region": region} if len(pairs) == 1 else fields
    return fields | {"guarantee": guarantee, "clusters": labels, "notes": tuple(sorted({*notes}))}


def _region(gap: Separation, select: _Select, scale: float, df: int) -> tuple[Floats, bool]:
    """The distances that give the same groups, and whether the walk reached both its ends.

    Beyond the walk, longer distances are kept and shorter ones dropped. Both raise the p-value.
    """
    ends = gap.distance - _BELOW * scale, max(gap.distance, math.sqrt(df) * scale) + _ABOVE * scale
    kept, finished = [], True
    for sign, end in ((-1, max(ends[0], 0)), (1, ends[1])):
        edge = gap.distance
        for _ in track(range(_MOST_PIECES), "Following the network"):
            point, margins = edge + sign * _NUDGE * scale, list[Floats]()
            labels = select(np.array([gap.at(point), gap.velocity]), margins)
            slack, rate = np.hstack([each.reshape(2, -1) for each in margins])
            rate[np.abs(rate) <= 1e-12 * np.abs(rate).max()] = 0  # Rounding must not break a tie.
            bend = max(point + float(line.linear_limits(slack, -rate)[0, int(sign > 0)]), 0.0)
            if np.array_equal(labels, gap.labels):
                kept.append(sorted((edge, bend)))
            edge = bend
            if sign * (edge - end) >= 0:
                break
        else:
            finished = False
    beyond = [[edge, math.inf]] * (edge < math.inf)
    return line.merged(np.reshape(kept + beyond, (-1, 2))), finished
