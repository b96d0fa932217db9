"""Differential expression: from a matrix and a design to one table of genes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from soric import fdr, selective
from soric.core.arrays import Array, Bools, Data, Floats
from soric.core.checks import check_alpha, check_choice, check_length, check_number, refuse
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.guarantee import VALID_PVALUES, Guarantee
from soric.core.labels import aligned, row_labels, same_labels
from soric.core.results import result_type
from soric.core.scales import SCALES, Scale, from_log, to_log
from soric.core.statements import InputError, Note, option
from soric.genomics import entries
from soric.genomics.counts import log_counts
from soric.genomics.design import Design, covariates_of, make_design
from soric.genomics.linear_models import fit
from soric.genomics.matrices import are_counts, genes_in_rows, summary_rows
from soric.genomics.shared_noise import GATE_LEVEL, log_gate, shared_noise
from soric.genomics.shared_skew import allowing_for_skew
from soric.genomics.t_tests import GeneTest, t_tests

Correction = Literal["bh", "by", "qvalue", "ihw", "local_fdr"]

# Each status but "tested", with what its note says of such genes.
_UNTESTED = {
    "summary row": "rows that total the reads of no gene",
    "all zero": "genes with no reads",
    "low counts": "genes with too few reads",
    "missing": "genes with too many missing values",
    "constant": "genes that are the same in every sample",
    "separated": "genes that differ between the groups but have no variance within them",
}
_STATUSES = ("tested", *_UNTESTED)


@dataclass(frozen=True)
class _Evidence:
    """The tests, from which each analysis is made when it is first asked for."""

    log_p: Floats
    covariate: Data
    gate: float
    alpha: float
    scale: Scale

    def analyse(self, correction: str) -> Discoveries:
        p, options = from_log(self.log_p, self.scale), {"alpha": self.alpha, "scale": self.scale}
        run: Callable[..., Discoveries] = getattr(fdr, correction)
        if correction == "local_fdr":
            found = run(p=p, **options)
        elif correction == "ihw":
            found = run(p, self.covariate, **options)
        else:
            found = run(p, m=int(np.count_nonzero(~np.isnan(p))) or None, **options)
        if self.gate <= np.log(GATE_LEVEL) or found.adjusted is None:
            return found
        adjusted = from_log(np.maximum(to_log(found.adjusted, self.scale), self.gate), self.scale)
        if self.gate <= np.log(self.alpha) or not found.n_rejected:
            return replace(found, adjusted_source=adjusted)
        withheld = Note(
            "hidden_factor",
            f"Without allowing for hidden factors, {counted(found.n_rejected, 'gene')} would be "
            "reported. But these genes vary together, and none stands out from what a factor "
            "that lines up with the groups by chance would give.",
        )
        nothing, notes = np.zeros_like(found.rejected), (*found.notes, withheld)
        return replace(found, adjusted_source=adjusted, rejected=nothing, notes=notes)


@result_type
class ExpressionDiscoveries(Discoveries):
    """The genes that differ: a row for each gene, and with several contrasts for each in turn.

    Only `rejected`, by a correction fixed in advance, is guaranteed.

    Attributes:
        groups: The groups, with the reference first.
        contrast: The name of each row's contrast.
        status: "tested", or why not: "summary row", "all zero", "low counts", "missing",
            "constant", or "separated" (constant within groups, for a test with no prior).
        mean: The gene's mean over all samples.
        sd: Its standard deviation over all samples.
        effect: The contrast of the groups' means: on a log2 scale, the log fold change.
        se: Its standard error.
        df: The degrees of freedom of `t`.
        chosen: The result of the chosen correction.
        evidence: What the other analyses are made from.

    Examples:
        >>> import numpy as np
        >>> from soric import genomics
        >>> counts = np.random.default_rng(0).poisson([[0], [2], [200]], (3, 6))
        >>> genomics.differential_expression(counts, list("aaabbb")).status.tolist()
        ['all zero', 'low counts', 'tested']
    """

    groups: tuple[Any, ...]
    contrast: Array
    status: Array
    mean: Floats
    sd: Floats
    effect: Floats
    se: Floats
    df: Floats
    chosen: Discoveries
    evidence: _Evidence

    plots: ClassVar[tuple[str, ...]] = ("genomics.volcano", "genomics.qq", *Discoveries.plots)

    @property
    def t(self) -> Floats:
        """The test statistics."""
        return self.effect / self.se

    @cached_property
    def analyses(self) -> Mapping[str, Any]:
        """The results of "qvalue", "local_fdr" and "ihw", each with its guarantee and plots."""
        return {
            name: self.chosen if name == self.chosen.method else self.evidence.analyse(name)
            for name in ("qvalue", "local_fdr", "ihw")
        }

    @cached_property
    def intervals(self) -> Any:
        """Intervals for the discoveries' effects that control the false coverage rate."""
        dependence: Any = "any" if self.chosen.method == "by" else "independent"
        effect = np.where(np.isnan(self.se), np.nan, self.effect)
        found = selective.fcr(
            effect, self.se, self.chosen, df=self.df, dependence=dependence, alpha=self.alpha
        )
        return replace(
            found,
            guarantee=_as_called(found.guarantee, self.options),
            labels=None if self.labels is None else self.labels[found.indices],
        )

    def at_level(self, alpha: float) -> str | None:
        return self.chosen.at_level(alpha)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "groups": self.groups}

    def columns(self) -> dict[str, Array]:
        names = ("contrast", "status", "mean", "effect", "se", "t", "df")
        prefix = "" if self.scale == "p" else f"{self.scale}_"
        found = {
            f"{prefix}q": self.analyses["qvalue"].adjusted,
            "lfdr": self.analyses["local_fdr"].lfdr,
            "weight": self.analyses["ihw"].weights,
            f"{prefix}weighted_adjusted": self.analyses["ihw"].adjusted,
        }
        for end in ("lower", "upper"):
            found[end] = np.full(len(self.effect), np.nan)
            found[end][self.intervals.indices] = getattr(self.intervals, end)
        return {name: getattr(self, name) for name in names} | super().columns() | found


def _as_called(guarantee: Guarantee, options: Mapping[str, Any]) -> Guarantee:
    """The guarantee, with what makes the test's p-values valid in place of their validity."""
    rest = guarantee.replacing(VALID_PVALUES).assumptions
    guarantee = replace(guarantee, assumptions=(entries.NORMAL_SAMPLES, *rest))
    test = options["test"]
    # Only with equal variances is a gene's overall mean or sd independent of its null p-value.
    own_covariate = options["correction"] == "ihw" and "covariate" in options
    if own_covariate or test in ("student", "moderated"):
        guarantee = guarantee.assuming(entries.EQUAL_VARIANCES)
    elif "adjust_for" in options:
        guarantee = guarantee.assuming(kind="asymptotic")
    if "adjust_for" in options:
        guarantee = guarantee.assuming(entries.ADDITIVE_TERMS)
    if test == "welch":
        guarantee = guarantee.assuming(entries.LARGE_GROUPS, kind="asymptotic")
    if test in ("moderated", "moderated_welch"):
        guarantee = guarantee.assuming(entries.COMMON_PRIOR, kind="model-based")
    if options["counts"]:
        guarantee = guarantee.assuming(entries.LOG_COUNTS, kind="model-based")
    return guarantee


def _test_genes(
    values: Floats,
    design: Design,
    weights: Floats | None,
    is_gene: Bools,
    test: GeneTest,
    min_count: float | None,
) -> tuple[dict[str, Array], float]:
    """The result's columns, as genes by contrasts, and the log p-value that any list must pass.

    `min_count` is None unless the values are counts.
    """
    status = np.full((len(values), len(design.names)), _STATUSES.index("summary row"))
    rows = np.flatnonzero(is_gene)
    if not is_gene.all():
        values, weights = values[rows], None if weights is None else weights[rows]
    least: Any = 0.0
    if min_count is not None:
        highest = np.fmax.reduce(values, axis=1)
        reasons = [_STATUSES.index(name) for name in ("all zero", "low counts", "missing")]
        status[rows] = np.select([highest == 0, highest > 0, True], reasons)[:, None]
        kept, values, weights, least = log_counts(values, design, min_count)
        rows = rows[kept]
    gated = False
    if test == "moderated_welch":
        quality, gated = shared_noise(values, design.basis, weights)
        weights = np.broadcast_to(quality, values.shape) if weights is None else weights * quality
    fitted = fit(values, design, weights)
    mean, sd = fitted.mean, fitted.sd
    fitted.effects[sd == 0] = np.nan

    def floored(genes: Bools) -> Bools:
        tied = values[genes] == np.fmin.reduce(values[genes], axis=1, keepdims=True)
        return np.asarray((tied.sum(axis=1) > 1) | (min_count is not None), bool)

    tests = t_tests(fitted, test, floored, least)
    if test == "moderated_welch" and min_count is None:
        tests = allowing_for_skew(tests, fitted, values, design)
    separated = (fitted.df.sum(axis=1, keepdims=True) > 0.5) & ~np.isnan(tests.effect)
    cases = {"tested": ~np.isnan(tests.log_p), "constant": sd[:, None] == 0, "separated": separated}
    status[rows] = np.select(
        list(cases.values()), list(map(_STATUSES.index, cases)), _STATUSES.index("missing")
    )
    residual_df = len(design.basis) - design.basis.shape[1]
    gate = log_gate(tests.effect / tests.se, tests.df, residual_df) if gated else -np.inf
    tests.effect[sd == 0] = 0
    columns: dict[str, Array] = {"status": status}
    for name, found in (tests._asdict() | {"mean": mean[:, None], "sd": sd[:, None]}).items():
        columns[name] = np.full(status.shape, np.nan)
        columns[name][rows] = found
    return columns, gate


@documented(entries.DIFFERENTIAL_EXPRESSION)
def differential_expression(
    X: Data,
    groups: Data,
    *,
    adjust_for: Data = None,
    reference: Any = None,
    contrasts: Any = None,
    test: GeneTest | None = None,
    correction: Correction = "bh",
    covariate: Data = "mean",
    counts: bool | None = None,
    min_count: float = 10,
    weights: Data = None,
    samples: Literal["rows", "columns"] | None = None,
    alpha: float = 0.05,
    scale: Scale = "p",
) -> ExpressionDiscoveries:
    """Differential expression: a linear model and moderated t test for each gene, with FDR control.

    Read counts are first filtered, scaled by library size and given precision weights, as in voom.

    Args:
        X: Expression on a log scale, or read counts. A frame's index, column names or first
            column of text name the genes. Missing values are left out gene by gene.
        groups: Each sample's group.
        adjust_for: Pairs, batches or numbers: a value for each sample, or a frame or mapping of
            such columns. Text and recurring integers are labels; floats are numbers.
        reference: The group that effects are measured from. By default the first in sorted order.
        contrasts: By default each group against the reference; or "all" pairs; or a list such as
            `[("b", "a")]`, for b less a; or `{"name": {"a": 0.5, "b": 0.5, "c": -1}}`. All their
            tests are one family.
        test: By default "moderated_welch", which borrows strength across genes and lets the groups'
            variances differ. "moderated" is limma's. "hsu", "welch" and "student" borrow nothing.
        correction: What decides the discoveries: "bh", "by", "qvalue", "ihw" or "local_fdr".
        covariate: For IHW: "mean", "sd" (with which the test is "hsu"), or a value for each gene.
        counts: Whether X holds read counts. By default whole numbers, some above 30, say that it
            does; a negative value, or fractions with none above 30, that it does not.
        min_count: The reads that a gene needs, in as many samples as the smallest group has.
        weights: Precision weights for log values, in the shape of X.
        samples: Whether the samples are X's "rows" or "columns". By default its shape tells.
        alpha: The level of the FDR, and of the intervals' false coverage rate.
        scale: The scale of the p-values, adjusted values and q-values in the result.

    Returns:
        The discoveries. `to_frame()` adds each gene's q-value, local fdr, IHW weight and, for a
        discovery, an interval that controls the false coverage rate.

    Examples:
        >>> import numpy as np
        >>> from soric import genomics
        >>> mean = np.full((1000, 6), 100.0)
        >>> mean[:20, 3:] *= 4
        >>> reads = np.random.default_rng(0).negative_binomial(50, 50 / (50 + mean))
        >>> groups, pairs = list("aaabbb"), [1, 2, 3, 1, 2, 3]
        >>> found = genomics.differential_expression(reads, groups, adjust_for=pairs)
        >>> int(found.rejected[:20].sum())
        20
    """
    alpha = check_alpha(alpha)
    if test is None:  # A moderated p-value depends on the gene's sd.
        test = "hsu" if isinstance(covariate, str) and covariate == "sd" else "moderated_welch"
    check_choice(test, "test", get_args(GeneTest))
    check_choice(correction, "correction", get_args(Correction))
    check_choice(scale, "scale", SCALES)
    if check_number(min_count, "min_count") < 0:
        raise InputError("min_count", f"{option('min_count')} is {min_count}; give 0 or more.")
    terms = covariates_of(adjust_for)
    paired = aligned(**{"groups": groups} | {f"adjust_for[{k!r}]": v for k, v in terms.items()})
    design = make_design(groups, reference, terms, contrasts, curved=test == "moderated_welch")
    values, labels, side = genes_in_rows(X, "X", len(design.basis), paired, samples)
    is_gene, notes = ~summary_rows(labels, len(values)), []
    if weights is not None:
        aligned(X=X, weights=weights)
        same_labels(X=getattr(X, "columns", None), weights=getattr(weights, "columns", None))
        weights, _, _ = genes_in_rows(weights, "weights", len(design.basis), paired, side)
        check_length(weights, "weights", len(values), "X, by genes,")
        refuse(~(weights >= 0) & ~np.isnan(values), weights, "weights", "give 0 or more.")
    if counts is None and weights is None and (counts := are_counts(values)):
        taken = "The whole numbers were taken as read counts, and scaled by library size. "
        notes.append(Note("counts", f"{taken}{option('counts', False)} tests them as they are."))
    if counts := bool(counts):
        refuse(values < 0, values, "the matrix of genes by samples", "counts are at least 0.")
        if weights is not None:
            raise InputError(
                "weights", "Counts get their own weights; give weights for log values."
            )
    table, gate = _test_genes(values, design, weights, is_gene, test, min_count if counts else None)
    columns, repeats = {name: cells.T.ravel() for name, cells in table.items()}, len(design.names)

    options: dict[str, Any] = {"test": test, "correction": correction, "counts": counts}
    options |= {"min_count": min_count} if counts else {}
    options |= {"adjust_for": ", ".join(design.terms)} if terms else {}
    if isinstance(covariate, str):
        options["covariate"] = check_choice(covariate, "covariate", ("mean", "sd"))
        if covariate == "sd" and test in ("moderated", "moderated_welch"):
            raise InputError(
                "covariate",
                "A moderated p-value depends on the gene's sd; use covariate='mean' or test='hsu'.",
            )
        covariate = columns[covariate]
    else:
        check_length(covariate, "covariate", len(values), "X, by genes,")
        same_labels(X=labels if hasattr(X, "iloc") else None, covariate=row_labels(covariate))
        covariate = np.concatenate([np.asarray(covariate)] * repeats)
    evidence = _Evidence(columns.pop("log_p"), covariate, gate, alpha, scale)
    chosen, status = evidence.analyse(correction), columns.pop("status")
    tally = dict(zip(_STATUSES, np.bincount(status, minlength=len(_STATUSES)), strict=True))
    if left_out := [f"{words} ({tally[key]:,})" for key, words in _UNTESTED.items() if tally[key]]:
        rows = counted(len(status) - int(tally["tested"]), "row has", "rows have")
        notes.append(Note("untested", f"{rows} no test: {'; '.join(left_out)}."))
    if repeats > 1 and labels is not None:
        labels = labels[np.tile(np.arange(len(values)), repeats)]
    shared = {each.name: getattr(chosen, each.name) for each in fields(Discoveries)}
    shared |= columns
    shared |= {
        "procedure": entries.DIFFERENTIAL_EXPRESSION,
        "guarantee": _as_called(chosen.guarantee, options),
        "notes": (*notes, *(note for note in chosen.notes if note.key != "missing")),
        "options": options,
        "labels": labels,
        "n_missing": int(tally["missing"]),
        "p": from_log(evidence.log_p, scale),
        "contrast": np.repeat(np.array(design.names, dtype=object), len(values)),
        "status": np.array(_STATUSES, dtype=object)[status],
    }
    return ExpressionDiscoveries(**shared, groups=design.groups, chosen=chosen, evidence=evidence)
