"""The knockoff filter."""

import math
from functools import partial
from typing import Any

import numpy as np

from soric.core.arrays import Bools, Data, Floats
from soric.core.blas import one_blas_thread
from soric.core.checks import check_alpha, check_choice, check_count
from soric.core.design import check_features, check_response
from soric.core.docstrings import documented
from soric.core.progress import run_tasks
from soric.core.randomness import Seed, resolve_seed
from soric.core.statements import InputError, Note, option
from soric.evalues import ebh
from soric.knockoffs import entries
from soric.knockoffs.preparation import Problem, knockoff_sampler
from soric.knockoffs.results import Selection
from soric.knockoffs.sampler import Supplied
from soric.knockoffs.thresholds import least_levels, threshold, to_evalues

MOST_COPIES = 20
_MOST_DRAWS = 10_000
_THREADED_FROM = 10**6  # Entries of X.


def fewest_selections(alpha: float, n_copies: int = 1) -> int:
    """Knockoff+ selects nothing or at least this many."""
    return math.ceil(1 / (alpha * n_copies) - 1e-9)


def _why_empty(W: Floats, alpha: float, offset: int, n_copies: int, row: str) -> str:
    floor = fewest_selections(alpha, n_copies)
    if not offset or floor == 1:
        return f"Nothing was selected: too few {row}s beat their knockoffs."
    rule = f"Nothing was selected: at level {alpha:g}, knockoffs select nothing or at least {floor}"
    instead = f"A larger {option('n_copies')} lowers this floor, and features.select has none."
    if len(W) < floor:
        return f"{rule} {row}s, and X has only {len(W)}. {instead}"
    ahead = np.count_nonzero(-W.min(initial=0) < W)
    return f"{rule} {row}s, and only {ahead} came ahead of every winning knockoff. {instead}"


def filter_once(
    W: Floats, alpha: float, offset: int, n_copies: int, *, grouped: bool
) -> dict[str, Any]:
    """The fields of a `Selection` that follow from one draw's statistics."""
    cut = threshold(W, alpha=alpha, offset=offset, n_copies=n_copies)
    why = _why_empty(W, alpha, offset, n_copies, "group" if grouped else "feature")
    return {
        "rejected": cut <= W,
        "threshold": cut,
        "adjusted_source": least_levels(W, offset, alpha, n_copies),
        "notes": () if math.isfinite(cut) else (Note("empty", why),),
    }


def _filter_draws(
    draws: Floats, draw_alpha: float | None, n_copies: int, alpha: float
) -> dict[str, Any]:
    level = draw_alpha or alpha / 2
    cuts = [threshold(W, alpha=level, n_copies=n_copies) for W in draws]
    each = np.array([to_evalues(W, cut, n_copies) for W, cut in zip(draws, cuts, strict=True)])
    rejected = ebh(evalues := each.mean(axis=0), alpha=alpha).rejected
    why = (
        f"Nothing was selected: the draws agree too little for level {alpha:g}. Each is filtered "
        f"at "
        f"level {level:g}, where it selects nothing or at least "
        f"{fewest_selections(level, n_copies)}, and {np.isfinite(cuts).sum()} of {len(draws)} "
        "selected any."
    )
    return {
        "rejected": rejected,
        "threshold": None,
        "evalues": evalues,
        "frequency": (each > 0).mean(axis=0),
        "refilter": partial(_refilter, draws, draw_alpha, n_copies),
        "notes": () if rejected.any() else (Note("empty", why),),
    }


def _refilter(draws: Floats, draw_alpha: float | None, n_copies: int, alpha: float) -> Bools:
    return np.asarray(_filter_draws(draws, draw_alpha, n_copies, alpha)["rejected"])


@documented(entries.SELECT, entries.SHARED)
def select(
    X: Data,
    y: Data,
    *,
    alpha: float = 0.1,
    covariance: Data = None,
    sampler: Any = None,
    statistic: Any = None,
    groups: Data = None,
    n_copies: int | None = None,
    n_draws: int = 1,
    draw_alpha: float | None = None,
    offset: int = 1,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> Selection:
    """The knockoff filter: select features given all the others, with the FDR controlled.

    It selects nothing or at least 1 / (alpha n_copies) features.

    Args:
        alpha: The FDR level.
        sampler: `FixedX`, `Gaussian`, `Copula`, `MarkovChain`, `HiddenMarkov`, `SCIP`,
            `Metropolis` or `Deep`; a function `(X, rng)` that draws knockoffs; or a matrix. By
            default the data decide. A fitted or supplied one that fails a swap test gives no
            guarantee.
        statistic: A comparison of each pair's lasso coefficients: "reweighted" (the default),
            "lasso", "lasso_cv", "logistic" (the default for two classes) or "poisson". Or
            "entry", the signed maximum of the penalties at which a pair enters the lasso; or
            "marginal"; or a scikit-learn estimator, whose importances are compared; or a function
            `(X, knockoffs, y)` that returns W. Pairs are swapped at random first, which makes
            any of them antisymmetric. Fixed-X takes the first two, "entry" and "marginal".
        n_draws: With several draws of knockoffs, their e-values are averaged, so that the
            selection depends little on the seed (Ren and Barber 2024).
        draw_alpha: The level at which each of several draws is filtered; by default alpha / 2.
        offset: 0 selects more, but controls only the modified FDR; see `threshold`.
        rng: A seed or Generator. Fix it before looking: choosing among seeds voids the guarantee.
        n_jobs: Parallel workers for the draws, as in joblib. The result does not depend on it.

    Returns:
        The selection, with each feature's statistic `W`.

    Examples:
        >>> import numpy as np
        >>> from soric import knockoffs
        >>> X = np.random.default_rng(0).standard_normal((200, 30))
        >>> y = X[:, :12].sum(axis=1) + np.random.default_rng(1).standard_normal(200)
        >>> bool(knockoffs.select(X, y, rng=0).rejected[:12].all())
        True
    """
    alpha, offset = check_alpha(alpha), check_choice(offset, "offset", (0, 1))
    n_draws = check_count(n_draws, "n_draws", most=_MOST_DRAWS)
    if (n_draws > 1 and not offset) or (n_draws == 1 and draw_alpha is not None):
        raise InputError(
            "offset",
            f"{option('offset', 0)} is for a single draw, and {option('draw_alpha')} for several.",
        )
    draw_alpha = None if draw_alpha is None else check_alpha(draw_alpha, "draw_alpha")
    more_copies, features = n_copies is None and bool(offset), check_features(X)
    n_copies = 1 if n_copies is None else check_count(n_copies, "n_copies", most=MOST_COPIES)
    response = check_response(y, X, len(features.values))
    codes, labels = features.grouped(groups)
    given, seed = knockoff_sampler(covariance, sampler), resolve_seed(rng)
    if n_draws > 1 and isinstance(given, Supplied) and not callable(given.source):
        raise InputError(
            "n_draws", "One knockoff matrix is one draw. For more, give a function (X, rng)."
        )
    with one_blas_thread(features.values.size < _THREADED_FROM):
        problem = Problem(features, response, statistic, n_copies, more_copies)
        setup = problem.set_up(given, codes, seed)
        n_copies = setup.n_copies
        tasks = run_tasks(setup.statistics, range(n_draws), "Drawing knockoffs", n_jobs)
        draws = np.array(list(tasks))

    settings: dict[str, Any] = {"n_copies": n_copies} if n_copies > 1 else {}
    if n_draws == 1:
        fields = filter_once(draws[0], alpha, offset, n_copies, grouped=codes is not None)
        settings["offset"] = offset
    else:
        fields = _filter_draws(draws, draw_alpha, n_copies, alpha)
        settings |= {"n_draws": n_draws, "draw_alpha": draw_alpha or alpha / 2}
    fields["notes"] = setup.prepared.basis.notes + fields["notes"]
    guarantee = setup.guarantee("FDR" if offset else "modified FDR", alpha)
    return Selection(
        procedure=entries.SELECT,
        guarantee=guarantee if codes is None else guarantee.assuming(entries.GROUPED),
        alpha=alpha,
        seed=seed,
        options=setup.options | settings,
        labels=labels,
        m=draws.shape[1],
        W=draws.mean(axis=0),
        draws=draws,
        codes=codes,
        **fields,
    )
