"""Feature selection on any table."""

from typing import Any, ClassVar

import numpy as np

from soric.core.additive.analysis import Analysis
from soric.core.additive.assumptions import STRAIGHT_EFFECTS, on_additive_tests
from soric.core.additive.least_squares import merge
from soric.core.additive.terms import build_terms
from soric.core.adjust import adjust
from soric.core.arrays import Array, Bools, Data, Floats, Ints, Labels
from soric.core.blas import one_blas_thread
from soric.core.checks import check_alpha, check_length
from soric.core.design import as_columns, members_of, name_columns
from soric.core.discoveries import Discoveries
from soric.core.display import counted
from soric.core.docstrings import documented
from soric.core.labels import aligned, column_labels
from soric.core.progress import track
from soric.core.results import result_type
from soric.core.serial_noise import SERIES
from soric.core.statements import Assumption, Declined, InputError, Note
from soric.features import entries, frames
from soric.features.responses import Family, split_response

_LEAST_ROWS = 5
_MOST_NOTED = 8
_CLEAR = 1e-4
_THREADED_FROM = 2**22  # Entries of the terms.
_AS_RECORDED = Assumption(
    "as_recorded",
    "The others are taken as recorded: a feature that stands in for another's missing values or "
    "pooled levels is not null.",
)


@result_type
class FeatureSelection(Discoveries):
    """The columns that matter, with a row for each column of X. `p` is NaN where none was tested.

    Attributes:
        group: The position of the first column of each one's collinear set; usually its own. A set
            shares one test, and counts once in `m` and in the error rate.
        kept: The columns that were adjusted for and not tested.

    Examples:
        >>> import numpy as np
        >>> from soric import features
        >>> x, other, noise = np.random.default_rng(0).standard_normal((3, 100))
        >>> found = features.select(np.c_[x, other, 2 * x], x + noise, alpha=0.01)
        >>> found.selected.tolist(), found.group.tolist(), found.m
        ([0, 2], [0, 1, 0], 2)
    """

    group: Ints
    kept: Bools

    plots: ClassVar[tuple[str, ...]] = ("features.evidence",)

    @property
    def selected(self) -> Ints:
        """The positions of the selected columns of X."""
        return np.flatnonzero(self.rejected)

    def claim(self) -> str:
        found, tested = len(np.unique(self.group[self.rejected])), counted(self.m, "feature")
        columns = f" ({self.n_rejected:,} columns)" if self.n_rejected > found else ""
        return f"{found:,} of {tested} selected{columns}, with {self.guarantee.headline}."

    def columns(self) -> dict[str, Array]:
        found = super().columns()
        if np.any(self.group != np.arange(len(self.group))):
            found["group"] = (
                self.group if self.labels is None else np.asarray(self.labels)[self.group]
            )
        return found | ({"kept": self.kept} if self.kept.any() else {})


def _mask(chosen: Data, X: Data, width: int, name: str) -> Bools:
    return np.isin(np.arange(width), [] if chosen is None else as_columns(chosen, X, width, name))


def _read(
    columns: list[Any], labels: Labels, rows: Any, categorical: Bools
) -> tuple[list[Array], dict[int, Ints], list[Note]]:
    """The variables at these `rows`; the levels that they lose, or else -1; and notes."""
    variables, lost, found = [], {}, {key: list[int]() for key in _DONE}
    for j, column in enumerate(columns):
        name = f"X[:, {j}]" if labels is None else f"X[{str(labels[j])!r}]"
        values = frames.read_column(column, name, categorical=categorical[j])[rows]
        levelled = values.dtype.kind == "i"
        if levelled and frames.is_identifier(values):
            found["identifiers"].append(j)
            lost[j], values = values, np.zeros(len(values))
        elif np.any(values < 0 if levelled else np.isnan(values)):
            found["missing"].append(j)
        variables.append(values)
    most = frames.most_levels(variables)
    for j, codes in enumerate(variables):
        if codes.dtype.kind == "i":
            variables[j] = np.minimum(codes + 1, most)  # Missing is a level too.
            if codes.max() >= most:
                found["pooled"].append(j)
                lost[j] = np.where(codes + 1 >= most, codes, -1)
    listed = ((key, name_columns(each, labels)) for key, each in found.items() if each)
    return variables, lost, [Note(key, _DONE[key].format(names)) for key, names in listed]


def _decline_lost_levels(lost: dict[int, Ints], left: Floats, level: float, labels: Labels) -> None:
    """Raise if what a fit has `left` of y clearly depends on levels that it does not hold."""
    for j, codes in lost.items():
        known = codes >= 0
        if frames.pvalue_of_levels(codes[known], left[known]) < level:
            raise Declined(
                "many_levels",
                f"X has too many levels in {name_columns([j], labels)} to adjust for, yet y "
                "depends on them, so other columns would take their credit. Merge its levels "
                "into fewer, or give one row for each level.",
            )


_DONE = {
    "identifiers": "Not tested or adjusted for, as nearly every row has a label of its own: {}.",
    "missing": "Being missing counts as a value of its own in {}.",
    "pooled": "The rarest levels were pooled into one in {}.",
}


def _simes(p: Floats, shares: Floats) -> Floats:
    """The weighted Simes p-value of each column."""
    order = np.argsort(p, axis=0)
    ratios = np.take_along_axis(p, order, 0) / np.cumsum(shares[order], axis=0)
    return np.asarray(np.minimum(np.fmin.reduce(ratios, axis=0), 1.0))


def _on_sets(first: Ints, untested: Bools, labels: Labels) -> list[Note]:
    notes = []
    if sets := [each for each in members_of(first) if len(each) > 1]:
        listed = "; ".join(name_columns(each, labels) for each in sets[:_MOST_NOTED])
        more = f"; and {len(sets) - _MOST_NOTED:,} more" if len(sets) > _MOST_NOTED else ""
        notes.append(Note("collinear", f"Collinear, and so tested together: {listed}{more}."))
    if untested.any():
        names = name_columns(np.flatnonzero(untested), labels)
        notes.append(Note("untested", f"Not tested, as adding nothing to the rest: {names}."))
    return notes


@documented(entries.SELECT)
def select(
    X: Data,
    y: Data,
    *,
    alpha: float = 0.1,
    keep: Data = None,
    categorical: Data = None,
    family: Family | None = None,
    curves: bool = True,
    correction: str = "bh",
) -> FeatureSelection:
    """Select the columns that matter given all the others, with the false discovery rate held.

    Each column gets a robust test in a generalised additive model, weighted by an estimate of the
    noise's scale. With under 1.5 rows for each term, lasso fits replace least squares. It needs
    no seed, and can find a single feature.

    Args:
        X: A pandas, Polars or Arrow frame, or an array, with samples in rows. A column of text or
            categories is one hypothesis, and so is a collinear set. Values may be missing.
        y: The response: numbers, counts or classes. Rows that lack it are left out.
        alpha: The level of `correction`.
        keep: The names or positions of covariates, which are adjusted for and not tested.
        categorical: The names or positions of columns whose numbers are labels of levels.
        family: "gaussian" for any measurement, "binomial", "multinomial" or "poisson" for any
            counts. By default the values of `y` decide.
        curves: False takes every number's effect to be linear, as least squares does. It finds
            more where columns are nearly curves of each other, but then a curve that is too
            slight to see makes false discoveries of its neighbours.
        correction: The procedure that `soric.adjust` applies to the p-values, such as "holm".

    Returns:
        A p-value and a decision for each column of `X`.

    Raises:
        Declined: If `y` depends on a column that has too many levels to adjust for, or has
            under 20 rows and an extreme outlier.

    Examples:
        >>> import numpy as np, polars as pl
        >>> from soric import features
        >>> rng = np.random.default_rng(0)
        >>> dose, site = rng.lognormal(size=200), rng.choice(["north", "south", "east"], 200)
        >>> X = pl.DataFrame({"dose": dose, "site": site, "age": rng.uniform(20, 70, 200)})
        >>> y = np.log(dose) + (site == "east") + rng.standard_normal(200)
        >>> found = features.select(X, y)
        >>> found.labels[found.rejected].tolist()
        ['dose', 'site']
    """
    alpha, labels, columns = check_alpha(alpha), column_labels(X), frames.split_columns(X)
    adjust(np.ones(1), correction, alpha=alpha)  # Refuse a bad name before the work.
    aligned(X=X, y=y)
    kept, response = _mask(keep, X, len(columns), "keep"), frames.read_column(y, "y")
    if kept.all():
        raise InputError("X", "X has no column to test: it has 0 features, or all are kept.")
    check_length(response, "y", len(columns[0]), "X")
    rows = response >= 0 if response.dtype.kind == "i" else ~np.isnan(response)
    if (n := int(rows.sum())) < _LEAST_ROWS:
        raise InputError("y", f"y has {counted(n, 'sample')}; it needs {_LEAST_ROWS} at least.")
    family, parts = split_response(response[rows], family)
    levelled = _mask(categorical, X, len(columns), "categorical")
    variables, lost, notes = _read(columns, labels, slice(None) if rows.all() else rows, levelled)
    assumed = [_AS_RECORDED] * any(note.key != "identifiers" for note in notes)
    assumed += [STRAIGHT_EFFECTS] * (not curves)
    if lacking := len(rows) - n:
        notes.append(Note("no_response", f"Left out for lack of y: {counted(lacking, 'row')}."))
    terms = build_terms(variables, parts[-1].y, curved=bool(curves))
    del variables
    if not np.any(~kept[terms.owner]):
        raise InputError("X", "Every column of X that could be tested is constant, or holds ids.")
    tests, serial = [], None
    for part in track(parts, "Testing each class") if len(parts) > 1 else parts:
        with one_blas_thread(terms.matrix.size < _THREADED_FROM):
            analysis = Analysis(terms, part.y, part.family)
            _decline_lost_levels(lost, analysis.pilot.residuals, _CLEAR * part.share, labels)
            tests.append(analysis.tests(kept))
        serial = serial or analysis.pilot.serial
    notes += [SERIES] if serial else []
    first = tests[0].first
    for each in tests[1:]:  # A set on the edge of collinearity may be joined for one class only.
        for j in np.flatnonzero(first[each.first] != first):
            merge(first, np.array([j, each.first[j]]))
    p = _simes(np.array([each.p for each in tests]), np.array([part.share for part in parts]))
    leads = (first == np.arange(len(first))) & ~np.isnan(p)
    tested = np.where(leads, p, np.nan)
    found = adjust(tested, correction, alpha=alpha, m=int(np.isfinite(tested).sum()))
    return FeatureSelection(
        procedure=entries.SELECT,
        guarantee=on_additive_tests(found.guarantee, wide=terms.wide).assuming(*assumed),
        alpha=alpha,
        notes=(*notes, *_on_sets(first, np.isnan(p) & ~kept, labels)),
        options={
            "family": family,
            "fit": "lasso" if terms.wide else "least squares",
            "correction": found.method,
        }
        | ({} if curves else {"curves": False}),
        labels=labels,
        rejected=found.rejected[first],
        m=int(leads.sum()),
        p=p[first],
        adjusted_source=None if found.adjusted is None else found.adjusted[first],
        group=first,
        kept=kept,
    )
