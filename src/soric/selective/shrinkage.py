"""Empirical-Bayes estimates and intervals, which selection does not bias."""

import math
from typing import Any, ClassVar, Literal

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice
from soric.core.compiled import in_threads, spans
from soric.core.docstrings import documented
from soric.core.inputs import as_floats
from soric.core.labels import aligned
from soric.core.moderation import moderated
from soric.core.results import Intervals, result_type
from soric.core.statements import Declined, InputError, Note
from soric.core.tails import log_t_sf, normal_score
from soric.selective import entries, normal_mixture
from soric.selective.inputs import positive_each

_FEWEST = 20
_WIDEST = 1e50  # The ratio of any estimate or standard error to the median standard error.
_BETTER_FIT = 5.0  # The gain in log-likelihood at which the flexible prior takes over.
_EXPONENTS, _BETTER_EXPONENT = (0.0, 0.5, 1.0), 1.5  # Likewise for effects that grow with errors.
_MOST_FOR_EXPONENT = 3000
_FAINT = 5.0  # Up to this variance, a component centred on zero trades weight with zero itself.


@result_type
class ShrunkIntervals(Intervals):
    """Each effect's posterior mean (`estimate`), standard deviation (`se`) and interval.

    Attributes:
        raw: The estimates as given.
        lfsr: The local false sign rate: the chance that the effect is zero or of the other sign.
        svalue: The mean `lfsr` of all effects that are at least as sure of their sign.
        prior: The fitted distribution of effects: a row of weight, mean and standard deviation
            for each normal component. The first is exactly zero. It is that at the median standard
            error; effects grow with their errors by the power `options["exponent"]`.

    Examples:
        >>> import numpy as np, soric
        >>> noise = np.random.default_rng(0).normal(size=500)
        >>> bool(soric.selective.shrink(noise, 1).svalue.min() > 0.05)
        True
    """

    raw: Floats
    lfsr: Floats
    svalue: Floats
    prior: Floats

    plots: ClassVar[tuple[str, ...]] = ("selective.shrinkage", "basic.forest")

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "n_missing": int(np.isnan(self.lfsr).sum())}

    def columns(self) -> dict[str, Array]:
        return {"raw": self.raw, **super().columns(), "lfsr": self.lfsr, "svalue": self.svalue}

    def at_level(self, alpha: float) -> str | None:
        return f"{display.counted(int(np.sum(self.lfsr < alpha / 2)), 'interval')} without zero"

    def leading_rows(self, count: int) -> Ints:
        return display.smallest(self.lfsr, count)


@documented(entries.SHRINK)
def shrink(
    estimates: Data,
    se: Data,
    *,
    df: Data = None,
    prior: Literal["auto", "unimodal", "flexible"] = "auto",
    alpha: float = 0.05,
) -> ShrunkIntervals:
    """Empirical-Bayes (adaptive) shrinkage: estimates free of the winner's curse.

    The distribution of the true effects is fitted to all the estimates, as a mixture of normals.
    Posteriors under it need no correction, whichever of them are then picked out. Effects are taken
    to grow with their standard errors, or with the roots of those, where that fits better.

    Args:
        estimates: All the estimates, at least 20, and not only those that stood out.
        se: Their standard errors, or one for all.
        df: Degrees of freedom of `se`, one or one each. The errors are then moderated, as in
            limma, and the noise is Student's t. Leave it out for errors that already are.
        prior: "unimodal" centres every component on zero. "flexible" adds others, for effects
            that lean one way or bunch together. "auto" takes that if it fits clearly better.
        alpha: One minus each interval's posterior probability.

    Returns:
        A shrunken estimate, an interval and the chance of a wrong sign for each input row.

    Examples:
        >>> import numpy as np, soric
        >>> rng = np.random.default_rng(0)
        >>> estimates = rng.normal(size=2000) + rng.normal(size=2000)  # half is noise
        >>> found = soric.selective.shrink(estimates, 1)
        >>> round(float(found.estimate.std() / estimates.std()), 1)
        0.5
    """
    alpha = check_alpha(alpha)
    check_choice(prior, "prior", ("auto", "unimodal", "flexible"))
    labels = aligned(estimates=estimates, se=se, df=df)
    raw = as_floats(estimates, "estimates", allow_missing=True).copy()
    errors = positive_each(se, "se", raw)
    freedom = (
        np.full(len(raw), np.inf) if df is None else positive_each(df, "df", raw, infinite=True)
    )
    present = ~np.isnan(raw + errors + freedom)
    _check_whole(np.abs(raw / errors)[present])
    unit = float(np.median(errors[present]))
    x, s = raw[present] / unit, errors[present] / unit
    if max(np.abs(x).max(), s.max(), 1 / s.min()) > _WIDEST:
        raise InputError("se", f"The estimates and errors span over {_WIDEST:g}; rescale them.")
    freedom = freedom[present]
    if (rough := np.isfinite(freedom)).any():
        variances, freedom[rough] = moderated(s[rough] ** 2, freedom[rough], caution=1)
        s[rough] = np.sqrt(variances)

    exponent = _exponent(x, s, freedom)
    scales = s**exponent
    x, s = x / scales, s / scales
    shapes = ("unimodal", "flexible") if prior == "auto" else (prior,)
    fits = {
        shape: normal_mixture.fit(x, s, freedom, flexible=shape == "flexible") for shape in shapes
    }
    shape = max(fits, key=lambda name: fits[name][1] - _BETTER_FIT * (name == "flexible"))
    (mixture, _, covariance), table = fits[shape], np.full((6, len(raw)), np.nan)
    table[:5, present] = np.hstack(
        in_threads(
            lambda rows: normal_mixture.posterior(
                x[rows], s[rows], freedom[rows], mixture, covariance, alpha
            ),
            spans(len(x), 4096),
        )
    )
    table[2:4, present] = _with_faint(table[2:4, present], x, s, 1 / freedom, mixture, alpha)
    rows = np.flatnonzero(present)[rough]
    table[2:4, rows] = _stretched(table[2:4, rows], table[0, rows], (x / s)[rough], freedom[rough])
    ordered = np.sort(table[4, present])
    counts = np.searchsorted(ordered, table[4, present], side="right")
    table[5, present] = np.cumsum(ordered)[counts - 1] / counts
    table[:4, present] *= unit * scales
    absent = display.counted(len(raw) - len(x), "row")
    return ShrunkIntervals(
        procedure=entries.SHRINK,
        guarantee=entries.SHRINK.guarantee(alpha),
        alpha=alpha,
        notes=(Note("missing", f"Missing values leave {absent} out."),) * (len(x) < len(raw)),
        options={"prior": shape, "exponent": exponent},
        labels=labels,
        estimate=table[0],
        se=table[1],
        lower=table[2],
        upper=table[3],
        lfsr=table[4],
        svalue=table[5],
        raw=raw,
        prior=mixture * [1, unit, unit],
    )


def _exponent(x: Floats, s: Floats, df: Floats) -> float:
    """The power of the standard errors by which the effects grow, as genes' do with their noise."""
    if np.ptp(s) < 1e-9:
        return 0.0
    rows = np.argsort(np.abs(x / s))[:: -math.ceil(len(x) / _MOST_FOR_EXPONENT)]
    x, s, df = x[rows], s[rows], df[rows]

    def merit(exponent: float) -> float:
        scales = s**exponent
        fit = normal_mixture.fit(x / scales, s / scales, df, flexible=False)
        return fit.log_likelihood - float(np.log(scales).sum()) - _BETTER_EXPONENT * bool(exponent)

    return max(_EXPONENTS, key=merit)


def _with_faint(
    limits: Floats, x: Floats, s: Floats, doubt: Floats, mixture: Floats, alpha: float
) -> Floats:
    """Widen each interval that holds zero to the effects that the fit cannot tell from zero.

    The data show only their variance, and not how many are zero. It is that of the components
    in or near the noise, plus two standard errors, plus what the relative `doubt` in each squared
    error could hide.
    """
    precision = np.maximum(s, np.quantile(s, 0.05)) ** -2.0
    information = precision @ precision
    squares = mixture[:, 1] ** 2 + mixture[:, 2] ** 2
    faint = mixture[:, 0] @ np.where(squares <= np.where(mixture[:, 1] == 0, _FAINT, 1), squares, 0)
    faint += 2 * math.sqrt(2 / information) + doubt @ precision / information
    # With few degrees of freedom, a large estimate is a sign of large noise.
    s = s * np.sqrt((1 + doubt * x * x / (faint + s * s)) / (1 + doubt))
    kept = faint / (faint + s * s)
    reach = normal_score(np.log([alpha / 2])) * s * np.sqrt(kept)
    wider = np.minimum(limits[0], kept * x - reach), np.maximum(limits[1], kept * x + reach)
    return np.where((limits[0] <= 0) & (limits[1] >= 0), wider, limits)


def _stretched(limits: Floats, centres: Floats, t: Floats, df: Floats) -> Floats:
    """Widen each interval without zero to the normal error that has the p-value of its `t`.

    A few replicates share their accidents between effects, so on real data the largest t have
    errors that are too small by more than chance. A limit goes at most half way to zero.
    """
    t = np.maximum(np.abs(t), 1)
    wider = centres + (limits - centres) * np.maximum(t / normal_score(log_t_sf(t, df)), 1)
    wider = np.copysign(np.maximum(wider * np.sign(limits), np.abs(limits) / 2), limits)
    return np.where((limits[0] > 0) | (limits[1] < 0), wider, limits)


def _check_whole(z: Floats) -> None:
    """Decline too few estimates, or ones that crowd against a cut-off on |z|."""
    if len(z) < _FEWEST:
        raise Declined(
            "too_few",
            f"{display.counted(len(z), 'estimate')} cannot show how effects are distributed; "
            f"that takes {_FEWEST}. Use selective.fcr.",
        )
    # The lowest of many estimates thin out as normal noise does. A cut leaves a sharp edge.
    if z.min() > 1.5 and np.sum(z < z.min() + 0.5) > 4 + 1.5 * math.sqrt(len(z)):
        raise Declined(
            "filtered",
            f"No |estimate / se| is below {z.min():.2f} and many lie just above, so the list "
            "looks filtered. Give every estimate, or use selective.fcr with their number.",
        )
