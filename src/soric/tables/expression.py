"""Expression data as files hold it: count tables with their sample sheets, and single cells."""

import re
from typing import Any

import numpy as np
import polars as pl

from soric.core.arrays import Array
from soric.core.statements import InputError
from soric.tables.reading import read_table
from soric.tables.table import Table

# What aligners and counters add to a sample's name.
_ENDING = re.compile(
    r"(?:[._-]?(?:Aligned|sortedByCoord|out|sorted|markdup|dedup))*\.(?:bam|sam|cram)$", re.I
)
_GAPS = ("", "NA", "N/A", "#N/A", "NaN", "nan")  # "None" and "-" are usual names for a control.


def _spellings(column: str) -> list[str]:
    """A column's name, then its file's and its folder's if it is a path, as in featureCounts."""
    *folders, file = re.split(r"[/\\]", column)
    return [column, file, _ENDING.sub("", file), *folders[-1:]]


def _as_r_names_it(name: str) -> str:
    return re.sub(r"^(?=[\d_])", "X", re.sub(r"[^\w.]", ".", name))


def match_samples(counts: Table, sheet: Table, column: str | None) -> tuple[list[str], list[str]]:
    """The column of `counts` for each row of the sample `sheet`, and the other columns."""
    owners: dict[str, set[str]] = {}
    for name, typed in zip(counts.columns, counts.header, strict=True):
        for spelling in _spellings(typed.strip() or name):
            owners.setdefault(spelling, set()).add(name)
    matches = {
        name: [owners.get(cell) or owners.get(_as_r_names_it(cell), set()) for cell in cells]
        for name in ([sheet.column(column)] if column else sheet.columns)
        for cells in [sheet.labels(name)]
    }
    best = max(matches, key=lambda name: len(set().union(*matches[name])), default=None)
    if best is None or not any(matches[best]):
        raise InputError(
            "sample",
            f"No column of {sheet.name} names the columns of {counts.name}, such as "
            f"{counts.columns[-1]!r}. It needs one that does, and a row for each sample.",
        )
    chosen: list[str] = []
    for row, found in enumerate(matches[best]):
        if len(found) != 1:
            problem = f"which names {len(found) or 'no'} columns of {counts.name}."
            raise sheet.cell_error(sheet.series(best), row, problem)
        if (name := min(found)) in chosen:
            raise sheet.cell_error(sheet.series(best), row, "which an earlier row holds too.")
        chosen.append(name)
    taken = set(chosen)
    return chosen, [name for name in counts.columns if name not in taken]


def levels(sheet: Table, column: str) -> Array:
    """A sample sheet's labels. A gap or a stray capital must not become a level of its own."""
    labels = sheet.groups(column)
    problem = "but every sample needs a label there. Fill it in, or drop the row."
    sheet.refuse(column, np.isin(labels, _GAPS), problem)
    return labels


def covariate(sheet: Table, column: str) -> Array:
    """A column of a sample sheet: as labels, integers or floats, whichever it holds."""
    if sheet.column(column) not in sheet.numeric_columns():
        return levels(sheet, column)
    values = sheet.numbers(column, missing="raise")
    return (
        values.astype(np.int64)
        if (np.abs(values) < 2**53).all() and not (values % 1).any()
        else values
    )


def read_cells(path: str, sheet: str | None = None) -> tuple[Any, list[Any]]:
    """The counts of single cells, as an AnnData or a frame of genes, and the cells' names."""
    if not path.lower().endswith(".h5ad"):
        table = read_table(path, sheet=sheet)
        genes = table.numeric_columns()
        if table.header and not table.header[0].strip():  # A saved index, even if it is numbers.
            genes = [name for name in genes if name != table.columns[0]]
        counted = set(genes)
        if len(others := [name for name in table.columns if name not in counted]) > 1 or not genes:
            raise InputError(
                "file",
                f"{table.name} must hold a column of counts for each gene, and at most one of "
                f"names. Those without numbers are {others[:5]}.",
            )
        names = table.labels(others[0]) if others else np.arange(1, len(table) + 1)
        counts = pl.DataFrame(table.matrix(genes, missing="raise"), genes, orient="row")
        return counts, names.tolist()
    try:
        import anndata
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(".h5ad files need: pip install 'soric[singlecell]'") from error
    with open(path, "rb"):  # So that a missing file has the usual message.
        pass
    try:
        cells = anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError("file", f"{path} is not a whole AnnData file: {error}") from None
    return cells, cells.obs_names.tolist()
