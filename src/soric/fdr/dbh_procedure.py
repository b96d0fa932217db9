"""dBH and dBY: BH calibrated for a known correlation matrix."""

from typing import ClassVar

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Array, Bools, Data, Floats
from soric.core.catalog import Procedure
from soric.core.checks import (
    ALTERNATIVES,
    TOLERANCE,
    Alternative,
    check_alpha,
    check_choice,
    check_number,
)
from soric.core.compiled import spans
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.family import Missing
from soric.core.inputs import as_correlation, as_floats
from soric.core.labels import row_labels
from soric.core.progress import track
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.statements import Assumption, InputError, Note
from soric.fdr import dbh_entries as entries
from soric.fdr.dbh_calibration import Statistics, calibrate, least_shares

MOST_TESTS = 20_000
_TESTS_PER_STEP = 64
_FEWEST_SCREENED = 30
_PARAMETERS = {
    "z": "Jointly normal statistics of variance 1, or with `df` t statistics that share one\n"
    "variance estimate, as regression coefficients do.",
    "corr": "Their correlation matrix (for t statistics, that of the numerators).",
    "df": "The degrees of freedom of t statistics.",
    "estimated": "Whether `corr` was estimated, which makes the guarantee asymptotic.",
    "rtol": "Tighten `calibration` to this relative width. Decisions are exact without it.",
    "missing": "'omit' or 'raise'.",
}


@result_type
class CalibratedDiscoveries(Discoveries):
    """Discoveries from dBH or dBY. There are no adjusted p-values.

    Attributes:
        z: The statistics.
        q: Their BH-adjusted p-values.
        calibration: Bounds (two columns) on m times the FDR that each test would contribute if
            it were null and the cut-off were its q. It passes if that is at most `alpha`.
        pruned: Tests that passed, but were dropped by the random pruning step.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> soric.fdr.dby([3.5, 0.5], np.eye(2)).q.round(3)
        array([0.001, 0.617])
    """

    z: Floats
    q: Floats
    calibration: Floats
    pruned: Bools

    plots: ClassVar[tuple[str, ...]] = ("discoveries.ranks", "discoveries.histogram")

    def columns(self) -> dict[str, Array]:
        return {"z": self.z, **super().columns(), "q": self.q, "pruned": self.pruned}


@documented(entries.DBH, _PARAMETERS)
def dbh(
    z: Data,
    corr: Data,
    *,
    alternative: Alternative = "two-sided",
    df: float | None = None,
    gamma: float | None = None,
    alpha: float = 0.05,
    estimated: bool = False,
    rtol: float | None = None,
    rng: Seed = None,
    missing: Missing = "omit",
) -> CalibratedDiscoveries:
    """Control the false discovery rate by the dependence-adjusted BH procedure (dBH).

    BH with each test's cut-off calibrated, so that the FDR holds under a known correlation.

    Rarely, more tests pass than the calibration allowed for, and some are then dropped at
    random; `notes` says so. Time grows as m^2, and the limit is 20,000 tests.

    Args:
        gamma: BH at gamma x alpha guesses the number of discoveries. A smaller gamma prunes
            less often and finds less. By default 1 for one-sided z with no negative
            correlation, which never prunes, and otherwise 0.9.
        rng: A seed or Generator for pruning.

    Returns:
        The decisions in `rejected`. There are no adjusted values.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> corr = 0.5 * np.eye(4) + 0.5
        >>> soric.fdr.dbh([3.5, -2.7, 2.4, 0.5], corr, rng=0).rejected
        array([ True,  True,  True, False])
    """
    if gamma is not None and check_number(gamma, "gamma", positive=True) > 1:
        raise InputError("gamma", f"gamma is {gamma!r}; it must be above 0 and at most 1.")
    return _run(entries.DBH, z, corr, alternative, df, gamma, alpha, estimated, rtol, rng, missing)


@documented(entries.DBY, _PARAMETERS)
def dby(
    z: Data,
    corr: Data,
    *,
    alternative: Alternative = "two-sided",
    df: float | None = None,
    alpha: float = 0.05,
    estimated: bool = False,
    rtol: float | None = None,
    missing: Missing = "omit",
) -> CalibratedDiscoveries:
    """Control the false discovery rate by the dependence-adjusted BY procedure (dBY).

    `dbh` with gamma = 1 / (1 + 1/2 + ... + 1/m). It never prunes, and finds all that BY does.

    Returns:
        The decisions in `rejected`. There are no adjusted values.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> corr = 0.5 * np.eye(4) + 0.5
        >>> soric.fdr.dby([3.5, -2.7, 2.4, 0.5], corr).rejected
        array([ True,  True,  True, False])
    """
    return _run(entries.DBY, z, corr, alternative, df, None, alpha, estimated, rtol, 0, missing)


def _run(
    entry: Procedure,
    z: Data,
    corr: Data,
    alternative: Alternative,
    df: float | None,
    gamma: float | None,
    alpha: float,
    estimated: bool,
    rtol: float | None,
    rng: Seed,
    missing: Missing,
) -> CalibratedDiscoveries:
    alpha, seed = check_alpha(alpha), resolve_seed(rng)
    rtol = None if rtol is None else check_alpha(rtol, "rtol")
    given, present, statistics = _check(z, corr, alternative, df, missing)
    m = len(statistics.values)
    if entry is entries.DBY:
        gamma = 1 / float(steps.harmonic(max(m, 1)))
    elif gamma is None:
        positive = statistics.sides == 1 and df is None and (statistics.corr >= 0).all()
        gamma = 1.0 if positive else 0.9
    turned = statistics.values
    p = statistics.pvalues(np.abs(turned) if statistics.sides == 2 else turned)
    q = stepwise.adjust_values(p, steps.BH)
    bounds = np.array([np.zeros(m), m * q])  # The integrand is at most 1, and 0 beyond q.
    ranking = np.argsort(q)
    for block in track(spans(m, _TESTS_PER_STEP), "Calibrating"):
        tests = ranking[block]
        if rtol is None and m >= _FEWEST_SCREENED and len(weak := tests[q[tests] > alpha]):
            bounds[0, weak] = least_shares(statistics, weak, q, alpha, gamma)
        if len(tests := tests[bounds[0, tests] <= alpha * (1 + 1e-8)]):
            bounds[:, tests] = calibrate(statistics, tests, p[tests], q[tests], alpha, gamma, rtol)
    passed = bounds[1] <= alpha * (1 + 1e-8)

    guessed = q <= gamma * alpha * (1 + TOLERANCE)
    counts = np.count_nonzero(guessed) + ~guessed
    rejected, notes = passed, []
    if random := bool((counts[passed] > np.count_nonzero(passed)).any()):
        draws = np.where(passed, stream(seed).random(m) * counts / m, np.inf)
        rejected = stepwise.decide_values(draws, steps.BH, m, 1.0)
        notes.append(
            Note(
                "pruned",
                f"Random pruning was used, and dropped {np.count_nonzero(passed & ~rejected):,} of "
                f"{counted(int(passed.sum()), 'test')} that passed. dby never prunes.",
            )
        )
    if m < len(given):
        notes.append(
            Note(
                "missing",
                f"{counted(len(given) - m, 'missing value')}: never rejected, left out of m.",
            )
        )

    def per_test(values: Array, absent: float) -> Array:
        spread = np.full((len(given), *values.shape[1:]), absent, values.dtype)
        spread[present] = values
        return spread

    guarantee = entry.guarantee(alpha)
    if df is not None:
        law = Assumption(
            "multivariate_t", f"The statistics are multivariate t on {df:g} degrees of freedom."
        )
        guarantee = guarantee.replacing(entries.JOINTLY_NORMAL, law)
    if estimated:
        close = Assumption(
            "estimated_correlation", "The estimated correlation matrix is close to the true one."
        )
        guarantee = guarantee.replacing(entries.KNOWN_CORRELATION, close).assuming(
            kind="asymptotic"
        )
    return CalibratedDiscoveries(
        procedure=entry,
        guarantee=guarantee,
        alpha=alpha,
        notes=tuple(notes),
        seed=seed if random else None,
        options={"alternative": alternative, "gamma": gamma} | ({"df": df} if df else {}),
        labels=row_labels(z),
        rejected=per_test(rejected, False),
        m=m,
        n_missing=len(given) - m,
        p=per_test(p, np.nan),
        z=given.copy(),
        q=per_test(q, np.nan),
        calibration=per_test(bounds.T, np.nan),
        pruned=per_test(passed & ~rejected, False),
    )


def _check(
    z: Data, corr: Data, alternative: Alternative, df: float | None, missing: Missing
) -> tuple[Floats, Bools, Statistics]:
    check_choice(alternative, "alternative", ALTERNATIVES)
    given = as_floats(
        z, "z", allow_missing=check_choice(missing, "missing", ("omit", "raise")) == "omit"
    )
    if len(given) > MOST_TESTS:
        raise InputError("z", f"z has {len(given):,} entries; the limit is {MOST_TESTS:,}. Use by.")
    if df is not None and check_number(df, "df") < 1:
        raise InputError("df", f"df is {df!r}; it must be at least 1.")
    matrix = as_correlation(corr, len(given), labels=row_labels(z))
    present = ~np.isnan(given)
    if not present.all():
        matrix = matrix[np.ix_(present, present)]
    turned = given[present] * (-1 if alternative == "less" else 1)
    return given, present, Statistics(turned, matrix, df, 2 if alternative == "two-sided" else 1)
