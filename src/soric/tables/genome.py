"""Places in the genome as files give them: BED intervals, and the loci of summary statistics."""

import re
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from soric.atomic import StrPath
from soric.core.statements import InputError
from soric.tables.cells import is_missing, looks_numeric
from soric.tables.clutter import without_clutter_rows
from soric.tables.columns import quoted
from soric.tables.delimited import read_rows
from soric.tables.layout import Layout
from soric.tables.producers import ROLES
from soric.tables.reading import parse_table
from soric.tables.source import as_utf8, read_bytes, source_name
from soric.tables.table import Table

_PLINK_GENOTYPES = b"\x6c\x1b"
_BED_COMMENT = re.compile(rb"^(?:#|track\b|browser\b)[^\r\n]*", re.MULTILINE)
# A position has no decimals, but one point alone could mean that the unit is a megabase.
_THOUSANDS = {",": r"^\s*\d{1,3}(?:,\d{3})+\s*$", ".": r"^\s*\d{1,3}(?:\.\d{3}){2,}\s*$"}
_LOCUS = r"^\s*(?i:chr)?(\w+?)[:_](\d+)(?:\D|$)"


def read_bed(source: StrPath) -> pl.DataFrame:
    """The `chromosome`, `start`, `end` and, if there is one, `name` of a BED file's intervals.

    Args:
        source: The file. Any separator, a header and gzip are fine.

    Returns:
        A frame for `genomics.gwas(regions=)`. Starts count from 0, as in the file.

    Examples:
        >>> import pathlib, soric
        >>> _ = pathlib.Path("genes.bed").write_text("chr7 100 900 EGFR")
        >>> soric.tables.read_bed("genes.bed").rows()
        [('chr7', 100, 900, 'EGFR')]
    """
    name, data = source_name(source), read_bytes(source)
    if data.startswith(_PLINK_GENOTYPES):
        raise InputError(
            name, f"{name} holds PLINK genotypes, not the intervals of a BED text file."
        )
    table = _bed_table(_BED_COMMENT.sub(b"", as_utf8(data, name)), name)
    names = [column.name for column in table.frame if column.count()] or table.columns
    if not len(table):
        raise InputError(name, f"{name} has no intervals.")
    if len(names) < 3:
        raise InputError(name, f"{name} needs three columns: chromosome, start and end.")
    chosen = [table.role(r) or names[i] for i, r in enumerate(("chromosome", "start", "end"))]
    starts, ends = (base_pairs(table, column, missing_allowed=False) for column in chosen[1:])
    table.refuse(chosen[2], ends < starts, "which lies before the start.")
    columns = {
        "chromosome": table.text(chosen[0], missing="raise"),
        "start": pl.Series(starts, dtype=pl.Int64),
        "end": pl.Series(ends, dtype=pl.Int64),
    }
    if others := [column for column in names if column not in chosen]:
        columns["name"] = table.text(table.role("interval") or others[0])
    return pl.DataFrame(columns).unique(maintain_order=True)


def _bed_table(text: bytes, name: str) -> Table:
    """A BED file has no header, so a spoilt first interval must not pass for one or a title."""
    lines = text.decode().splitlines()
    rows = [line for line in lines if line.strip()]
    if rows and re.match(r"[^\t]*(?:\t\d+(?:[,.\u00a0\u202f ]\d{3})*){2}(?:\t|$)", rows[0]):
        layout = Layout("\t", ("",) * (rows[0].count("\t") + 1), False, 0)
        frame = read_rows("\n".join(lines).encode(), layout, name, 1)
        numbered = range(1, frame.height + 1)
        table = Table(frame, layout.header, name, numbered, separator="\t", has_header=False)
        return without_clutter_rows(table)
    # Alone, a row of numbers would be taken for a list.
    table = parse_table(text if len(rows) != 1 else f"{rows[0]}\n{rows[0]}".encode(), name)
    first = table.lines[0] - 1 if len(table) else len(lines)
    for number, line in enumerate(lines[:first], 1):
        fields = re.split(r"[\s,;|]+", line.strip())
        if len(fields) > 2 and any(map(looks_numeric, fields[-2:] + fields[1:3])):
            raise InputError(
                name,
                f"{name}, line {number}: {quoted(line)} is not a chromosome, a start and an end. "
                "Correct it, or start it with # if it is a title.",
            )
    return table


def base_pairs(table: Table, column: str, *, missing_allowed: bool = True) -> NDArray[np.float64]:
    """A column of positions, with NaN where one is missing."""
    cells = table.series(column)
    if cells.dtype == pl.String and cells.cast(pl.Int64, strict=False).count() < cells.count():
        for mark, pattern in _THOUSANDS.items():
            if cells.str.contains(pattern).any():
                cells = cells.str.replace_all(rf"[{mark}](\d{{3}})", "${1}")
        if len(doubtful := cells.str.contains(r"^\s*[1-9]\d{0,2}\.000\s*$").arg_true()) and (
            not cells.str.contains(r"\d{4}\.").any()
        ):
            problem = "whose point could mark decimals or thousands. Write it without the point."
            raise table.cell_error(cells, doubtful[0], problem)
    values, _ = table.parse(cells)
    if missing_allowed:  # GEMMA writes -9 for an unmapped variant, and others -1.
        values[values < 0] = np.nan
    unfit = (values < 0) | (values > np.floor(values)) | np.isinf(values)
    if not missing_allowed:
        unfit |= np.isnan(values)
    if unfit.any():
        raise table.cell_error(cells, int(unfit.argmax()), "but positions are whole base pairs.")
    return values


def numbering_of(table: Table) -> Literal["plink", "gwas-ssf"] | None:
    """Whose numbers for the human X, Y and MT a file has, where its columns say who wrote it."""
    if table.find(["base_pair_location"]):
        return "gwas-ssf"
    return "plink" if table.find(["bp", "pos", "genpos"]) else None


def find_loci(
    table: Table, chromosome: str | None = None, position: str | None = None
) -> tuple[pl.Series, NDArray[np.float64]]:
    """Each row's chromosome and position: from their columns, or names such as ``7:1234:A:G``."""
    unnamed = chromosome is None and position is None
    if unnamed and not (table.role("chromosome") and table.role("position")):
        for column in dict.fromkeys(
            filter(None, (table.find([name]) for name in ROLES["variant"]))
        ):
            parts = table.text(column).str.extract_groups(_LOCUS).struct.unnest()
            if 2 * parts["2"].null_count() < len(table):
                return parts["1"], parts["2"].cast(pl.Float64).to_numpy()
    chromosome = table.choose(chromosome, "chromosome", option="--chromosome")
    position = table.choose(position, "position", option="--position")
    names = table.series(chromosome)
    if names.dtype == pl.String:
        gaps = names.unique().to_frame("cell").filter(is_missing(pl.col("cell"))).to_series()
        names = names.replace(gaps, None) if len(gaps) else names
    return names, base_pairs(table, position)
