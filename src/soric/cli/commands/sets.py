"""Find the gene sets that hold an effect, from a table of p-values and a GMT file."""

from typing import Literal

import numpy as np
import polars as pl

from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, PColumn, PScale, Sheet
from soric.core.display import counted
from soric.tables import find_pvalues, read_gmt, read_table
from soric.tables.gene_sets import match_sets


def command(
    file: InputFile,
    gmt: str,
    /,
    *,
    key: str | None = None,
    alpha: Alpha = 0.05,
    dependence: Literal["positive", "any"] = "positive",
    column: PColumn = None,
    scale: PScale = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Find the gene sets that hold an effect, from a table of p-values and a GMT file.

    Args:
        gmt: The sets, which may overlap.
        key: The column that names the genes. By default, the one that holds most of the sets'.
        dependence: Between genes: positive (Simes and BH) or any.
    """
    from soric.structured import group_bh

    table, sets = read_table(file, sheet=sheet), read_gmt(gmt)
    pvalues = find_pvalues(table, column, scale)
    members, key, matched = match_sets(sets, gmt, table, pvalues, key)
    result = group_bh(
        pvalues.values, members, alpha=alpha, dependence=dependence, scale=pvalues.scale
    )
    layer = result.layers[0]
    columns = pl.DataFrame(layer.columns(everything=True), nan_to_null=True)
    emit(
        result,
        out,
        headline=f"{layer.n_selected:,} of {counted(layer.m, 'set')} hold an effect",
        facts={
            "Input": f"{table.name}, {pvalues.description}",
            "Sets": f"{gmt}, matched on {key!r}: {matched}",
        },
        notes=pvalues.notes,
        columns=columns,
        top=columns[np.arange(min(len(columns), out.n_rows + 1))],
        record=result.to_dict(rows=False),
        extra={"key": key, "sets": layer.labels[layer.selected].tolist()},
    )
