"""Gene sets in the GMT format."""

from os import PathLike, fspath

import numpy as np
import polars as pl

from soric.core.display import counted
from soric.core.statements import InputError
from soric.tables.pvalues import PValues
from soric.tables.source import read_text
from soric.tables.table import Table


def read_gmt(path: str | PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, as MSigDB and Enrichr give them.

    Args:
        path: A file with a set on each line: its name, a description and its genes, between tabs.

    Returns:
        Each set's genes by its name, for `structured.group_bh`.

    Examples:
        >>> from pathlib import Path
        >>> from soric.tables import read_gmt
        >>> _ = Path("sets.gmt").write_text("apoptosis\\tna\\tTP53\\tBAX\\n")
        >>> read_gmt("sets.gmt")
        {'apoptosis': ['TP53', 'BAX']}
    """
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(read_text(fspath(path)).splitlines(), start=1):
        name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
        if not name and not any(rest):
            continue
        if not name or not rest or name in sets:
            fault = "repeats the name of a set" if name in sets else "is not a gene set"
            raise InputError(
                "path",
                f"{fspath(path)}, line {number}, {fault}. A GMT line holds a name, a description "
                "and genes, between tabs.",
            )
        sets[name] = list(dict.fromkeys(filter(None, rest[1:])))
    return sets


def match_sets(
    sets: dict[str, list[str]], source: str, table: Table, pvalues: PValues, key: str | None
) -> tuple[dict[str, list[int]], str, str]:
    """Each set's p-values by position, the column that names the genes, and how many matched."""
    pairs = pl.DataFrame({"set": list(sets), "gene": list(sets.values())}).explode("gene")
    # Of the columns that match equally well, one with a usual name of genes is taken.
    asked = [table.column(key)] if key else [table.role("feature"), *table.columns[:50]]
    rows = pvalues.select(np.arange(len(table)))
    genes = {name: table.text(name)[rows] for name in dict.fromkeys(filter(None, asked))}
    key = max(genes, key=lambda name: genes[name].is_in(pairs["gene"].implode()).sum())
    # A gene with several rows, as with probes, brings them all.
    found = pairs.join(genes[key].to_frame("gene").with_row_index("row"), on="gene")
    if found.is_empty():
        problem = f"No gene of {source} is in {table.name}. Are the IDs of one kind?"
        raise InputError("key", problem)
    n_genes = counted(pairs["gene"].drop_nulls().n_unique(), "gene")
    members = dict(found.group_by("set").agg("row").iter_rows())
    return members, key, f"{found['gene'].n_unique():,} of {n_genes}"
