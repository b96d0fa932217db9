"""Tables in and out: delimited text, Parquet, Arrow and xlsx, with every cell kept as typed."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.tables.gene_sets import read_gmt
    from soric.tables.genome import read_bed
    from soric.tables.plink import Genotypes, read_plink
    from soric.tables.pvalues import PValues, adjusted_columns, find_pvalues
    from soric.tables.reading import read_table
    from soric.tables.source import read_text
    from soric.tables.table import Table
    from soric.tables.writing import replacing, write_frame, write_table
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "Genotypes",
    "PValues",
    "Table",
    "adjusted_columns",
    "find_pvalues",
    "read_bed",
    "read_gmt",
    "read_plink",
    "read_table",
    "read_text",
    "replacing",
    "write_frame",
    "write_table",
]
