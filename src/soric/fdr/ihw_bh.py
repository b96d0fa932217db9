"""Independent hypothesis weighting (IHW): weighted BH with weights learned from a covariate."""

from dataclasses import replace
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from soric.core import steps, stepwise
from soric.core.arrays import Array, Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_length
from soric.core.docstrings import documented
from soric.core.family import Missing
from soric.core.guarantee import INDEPENDENCE, Guarantee
from soric.core.inputs import as_groups
from soric.core.labels import aligned
from soric.core.randomness import Seed, resolve_seed, stream
from soric.core.results import result_type
from soric.core.scales import Scale
from soric.core.statements import Assumption, InputError, Note
from soric.core.weighting import WeightedDiscoveries
from soric.fdr import entries
from soric.fdr.blocks import INDEPENDENT_BLOCKS, Blocks, find_blocks
from soric.fdr.covariate_checks import fit_covariates
from soric.fdr.covariate_entries import VALID_GIVEN_COVARIATES
from soric.fdr.covariates import check_covariate, counted_tests, stratify
from soric.fdr.ihw_weights import Budget, learn_weights

Correction: TypeAlias = Literal["bh", "by", "bonferroni"]

FEWEST_TESTS = 1000
_TESTS_PER_STRATUM = 200
_USUAL_MOST_STRATA = 40
_MOST_STRATA = 200
_MOST_FOLDS = 25

_NAMES = {"bh": "BH", "by": "BY", "bonferroni": "Bonferroni"}
_RULES = {"bh": steps.BH, "by": steps.BY, "bonferroni": steps.BONFERRONI}
_INDEPENDENT_FOLDS = Assumption(
    "independent_folds",
    "Tests in different folds are independent; inside a fold they may depend in any way.",
)


@result_type
class StratifiedDiscoveries(WeightedDiscoveries):
    """Discoveries from IHW. `adjusted` holds for the weights learned at this `alpha`.

    Attributes:
        strata: Each test's stratum, as a position in `stratum_labels`; -1 if it is left out.
        folds: Each test's fold, likewise.
        stratum_labels: The covariate's values in each stratum.
        stratum_weights: The weights, folds by strata.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> p, depth = np.random.default_rng(0).random((2, 2000))
        >>> soric.fdr.ihw(p, depth).stratum_weights.shape
        (5, 10)
    """

    strata: Ints
    folds: Ints
    stratum_labels: tuple[str, ...]
    stratum_weights: Floats

    plots: ClassVar[tuple[str, ...]] = ("covariates.strata", "discoveries.histogram")

    def at_level(self, alpha: float) -> str | None:
        unweighted = self.m < FEWEST_TESTS or len(self.stratum_labels) < 2
        return super().at_level(alpha) if unweighted else None

    def columns(self) -> dict[str, Array]:
        return {**super().columns(), "stratum": self.strata, "fold": self.folds}


@documented(entries.IHW)
def ihw(
    p: Data,
    covariate: Data,
    *,
    alpha: float = 0.05,
    correction: Correction = "bh",
    censor: bool | float = False,
    categorical: bool | None = None,
    n_strata: int | None = None,
    blocks: Data = None,
    folds: Data = 5,
    rng: Seed = 0,
    scale: Scale = "p",
    missing: Missing = "omit",
) -> StratifiedDiscoveries:
    """Control the false discovery rate by independent hypothesis weighting (IHW).

    Weight each test by how promising its covariate looks in the other folds, then run BH.

    The covariate must say nothing about a null test's p-value: overall mean or variance, read
    depth or allele frequency will do; the estimated effect or its standard error in a t-test
    will not. `result.plot()` shows the histograms that reveal an unfit one. With fewer than
    1,000 tests, or a constant or plainly unfit covariate, all weights are 1.

    Args:
        covariate: A number or category per test. Missing values form a stratum of their own.
        alpha: The error level, for which the weights are tuned.
        correction: "bh"; "by" for the FDR, or "bonferroni" for the FWER, in finite samples and,
            given independent `blocks`, under any dependence inside them.
        censor: True, or a cut-off other than 0.5, for a finite-sample guarantee with "bh". The
            weights are learned without seeing p-values below it, and only those are rejected.
        categorical: Whether the covariate's values are unordered. By default its type tells.
        n_strata: Bins for a numeric covariate. By default one per 200 tests, up to 40.
        blocks: A label per test, the same for tests that may depend on each other, such as those
            of one locus. By default, long runs of rows, if neighbours look dependent.
        folds: A number of random folds, which keep blocks whole, or a fold label per test.
        rng: The seed of the fold split, fixed so that reruns agree.

    Returns:
        The decisions and adjusted p-values, with the learned `weights`.

    Examples:
        >>> import numpy as np
        >>> import soric
        >>> from scipy.stats import norm
        >>> rng = np.random.default_rng(0)
        >>> depth = rng.random(3000)
        >>> p = norm.sf(rng.standard_normal(3000) + 2.5 * (rng.random(3000) < depth**6))
        >>> soric.fdr.ihw(p, depth).n_rejected, soric.fdr.bh(p).n_rejected
        (246, 158)
    """
    alpha = check_alpha(alpha)
    rule = _RULES[check_choice(correction, "correction", _NAMES)]
    if isinstance(censor, bool | np.bool_):
        tau = 0.5 if censor else None
    else:
        tau = check_alpha(censor, "censor")
    family, rows, log_p = counted_tests(p, scale, missing)
    total, m = len(family.values), len(log_p)
    side = check_covariate(covariate, "covariate", p, total, categorical).take(rows)
    if n_strata is None:
        n_strata = min(max(m // _TESTS_PER_STRATUM, 1), _USUAL_MOST_STRATA)
    strata = stratify(side, check_count(n_strata, "n_strata", most=_MOST_STRATA))
    aligned(p=p, covariate=covariate, blocks=blocks, folds=folds)
    if blocks is not None and np.ndim(folds):
        raise InputError("blocks", "Give either blocks, or a label per test as folds.")
    labelled = blocks is not None or np.ndim(folds) > 0
    runs = None if np.ndim(folds) else find_blocks(blocks, p, total, rows, log_p)
    fold, seed = _split(folds, runs, total, rows, m, rng)
    fit, remarks = fit_covariates([side], log_p, independent=not (runs or labelled))

    notes = _reasons_for_equal_weights(m, len(strata.labels), correction)
    notes = notes or (() if fit else remarks)
    if notes:
        table = np.ones((int(fold.max(initial=0)) + 1, len(strata.labels)))
    else:
        level = alpha / steps.harmonic(m) if correction == "by" else alpha
        budget = Budget(level, per_discovery=correction != "bonferroni")
        table = learn_weights(log_p, strata.codes, strata.n_ordered, fold, budget, tau)

    def per_test(values: Array, absent: float) -> Array:
        spread = np.full(total, absent, values.dtype)
        spread[rows] = values
        return spread

    weights = per_test(table[fold, strata.codes], 0)
    values = stepwise.divide_by_weights(family, weights)
    if notes:
        tau = None
    if tau is not None:
        values[per_test(log_p > np.log(tau), False)] = np.inf
    return stepwise.discover(
        entries.IHW,
        family,
        rule,
        alpha,
        values=values,
        guarantee=_guarantee(
            alpha, correction, censored=tau is not None, learned=not notes, blocks=labelled
        ),
        notes=notes or remarks + (runs.notes if runs else ()),
        result=StratifiedDiscoveries,
        seed=seed,
        options={"correction": correction, "n_strata": table.shape[1], "n_folds": len(table)}
        | ({} if tau is None else {"censor": tau}),
        weights=weights,
        strata=per_test(strata.codes, -1),
        folds=per_test(fold, -1),
        stratum_labels=tuple(strata.labels),
        stratum_weights=table,
    )


def _split(
    folds: Data, blocks: Blocks | None, total: int, rows: Ints | slice, m: int, rng: Seed
) -> tuple[Ints, int | None]:
    """Each counted test's fold, and the seed if it was drawn."""
    if np.ndim(folds) == 0:
        count = check_count(folds, "folds", least=3, most=_MOST_FOLDS)
        seed = resolve_seed(rng)
        return blocks.folds(count, seed) if blocks else stream(seed).integers(count, size=m), seed
    codes = as_groups(folds, "folds")[0]
    check_length(codes, "folds", total, "p")
    codes, used = as_groups(codes[rows], "folds")
    if m and len(used) < 3:
        raise InputError(
            "folds", f"folds has {len(used)} distinct labels; tuning the weights needs 3."
        )
    return (codes if len(used) <= _MOST_FOLDS else codes % 10), None


def _reasons_for_equal_weights(m: int, n_strata: int, correction: str) -> tuple[Note, ...]:
    plain = _NAMES[correction]
    if m < FEWEST_TESTS:
        return (
            Note(
                "equal_weights",
                f"Learning weights needs {FEWEST_TESTS:,} tests, not {m:,}, so this is {plain}.",
            ),
        )
    if n_strata < 2:
        return (
            Note("equal_weights", f"The covariate gives a single stratum, so this is {plain}."),
        )
    return ()


def _guarantee(
    alpha: float, correction: str, *, censored: bool, learned: bool, blocks: bool
) -> Guarantee:
    rate = "FWER" if correction == "bonferroni" else "FDR"
    if not learned:
        plain = entries.BH if correction == "bh" else entries.BY
        return replace(plain.guarantee(alpha), error_rate=rate)
    if correction == "bh" and not censored:
        plain_ihw = entries.IHW.guarantee(alpha)
        return plain_ihw.replacing(INDEPENDENCE, INDEPENDENT_BLOCKS) if blocks else plain_ihw
    # A random split scatters dependent tests over the folds.
    between = _INDEPENDENT_FOLDS if blocks and correction != "bh" else INDEPENDENCE
    guarantee = Guarantee(rate, alpha, "finite-sample", (VALID_GIVEN_COVARIATES, between))
    return guarantee.if_independent() if between is INDEPENDENCE else guarantee
