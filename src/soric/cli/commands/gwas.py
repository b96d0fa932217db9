"""Find associated loci and variants in GWAS summary statistics."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from cyclopts import Group, Parameter

from soric import genomics
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, PColumn, PScale, Sheet
from soric.cli.pictures import check_outputs, draw
from soric.tables import PValues, Table, find_pvalues, read_bed, read_table, write_frame
from soric.tables.genome import find_loci, numbering_of
from soric.tables.plink import plink_files, read_plink

_COLUMNS = Parameter(group=Group("Columns", sort_key=0))
_FILES = Parameter(group=Group("More output", sort_key=2))
_UNITS = {"": 1, "bp": 1, "k": 10**3, "kb": 10**3, "m": 10**6, "mb": 10**6}
FLAGS = {"regions": "bed"}


def command(
    file: InputFile,
    /,
    *,
    distance: str | None = None,
    genotypes: str | None = None,
    r2: float = 0.1,
    window: str | None = None,
    bed: str | None = None,
    flank: str = "0",
    m: int | None = None,
    alpha: Alpha = 0.05,
    region_alpha: float | None = None,
    dependence: Literal["positive", "any"] = "positive",
    genomic_control: bool = False,
    column: Annotated[PColumn, _COLUMNS] = None,
    scale: Annotated[PScale, _COLUMNS] = None,
    chromosome: Annotated[str | None, _COLUMNS] = None,
    position: Annotated[str | None, _COLUMNS] = None,
    id_: Annotated[str | None, _COLUMNS, Parameter(name="--id")] = None,
    test: Annotated[str | None, _COLUMNS] = None,
    sheet: Annotated[Sheet, _COLUMNS] = None,
    regions_output: Annotated[str | None, _FILES] = None,
    manhattan: Annotated[str | None, _FILES] = None,
    qq: Annotated[str | None, _FILES] = None,
    out: Output = TERMINAL,
) -> None:
    """Find associated loci and variants, with the FDR controlled among both.

    Args:
        distance: Discoveries this near each other are one locus; by default 1Mb.
        genotypes: PLINK's .bed file or prefix. Loci with linked lead variants are joined.
        r2: The squared correlation from which variants count as linked.
        window: Report fixed windows of this width instead of loci. With --bed, it gives
            windows to the variants outside the intervals, which are otherwise not tested.
        bed: A BED file of genes or other intervals to report instead of loci.
        flank: A variant this near an interval belongs to the nearest one.
        m: The number of variants tested, where the file holds only the strongest.
        region_alpha: The FDR among loci or regions; by default --alpha.
        dependence: The dependence between tests to allow for.
        genomic_control: Divide the chi-square statistics by the genomic inflation.
        chromosome: The column of chromosomes. By default its name tells.
        position: The column of base pairs. By default its name tells.
        id_: The column that names the variants.
        test: Take only the rows with this TEST. By default, covariate rows are set aside.
        regions_output: Write the loci or regions that are discoveries to this table.
        manhattan: Draw a Manhattan plot in this .png, .svg or .pdf file.
        qq: Draw a QQ plot likewise.
    """
    pictures = {kind: path for kind, path in (("manhattan", manhattan), ("qq", qq)) if path}
    inputs = [file, *filter(None, [bed])]
    inputs += [] if genotypes is None else map(str, plink_files(genotypes))
    flags = {"--manhattan": manhattan, "--qq": qq}
    check_outputs(flags, {"--regions-output": regions_output}, inputs, out)
    panel = None if genotypes is None else read_plink(genotypes)
    width = None if window is None else _length(window, "--window")
    if bed is None and _length(flank, "--flank"):
        raise ValueError("--flank widens the intervals of --bed, so give that too.")
    intervals = None if bed is None else read_bed(bed)
    table = read_table(file, sheet=sheet)
    if not len(table):
        raise ValueError(f"{table.name} has no rows.")
    pvalues = find_pvalues(table, column, scale, test=test)
    chromosomes, positions = find_loci(table, chromosome, position)
    result = genomics.gwas(
        pvalues.values,
        chromosomes if pvalues.rows is None else chromosomes.gather(pvalues.rows),
        pvalues.select(positions),
        distance=None if distance is None else _length(distance, "--distance"),
        genotypes=panel,
        r2=r2,
        numbering=numbering_of(table),
        m=m,
        window=width,
        regions=intervals,
        flank=_length(flank, "--flank"),
        alpha=alpha,
        region_alpha=region_alpha,
        dependence=dependence,
        genomic_control=genomic_control,
        scale=pvalues.scale,
    )
    regions = _regions(result, table, pvalues, id_)
    if "distance" in result.options and "lead" in regions.columns:
        result, regions = _named_by_lead(result, regions)
    if regions_output is not None:
        write_frame(regions, regions_output, inputs=inputs)
    for kind, path in pictures.items():
        draw(result, kind, path)
    facts = {
        "Input": f"{table.name}, {pvalues.description}",
        "Inflation": f"{result.inflation:.3f}",
        "Regions": str(result.region_guarantee),
    }
    emit(
        result,
        out,
        headline=f"{result.regions_found} and {result.n_rejected:,} of {result.m:,} variants are "
        "discoveries",
        facts=facts,
        notes=pvalues.notes,
        table=table,
        columns={} if out.path is None else _added(result, pvalues, len(table)),
        top=regions.select(pl.col("^(region|n_.*|lead.*)$")).head(out.n_rows),
        record=result.to_dict(rows=False),
        extra={
            "column": pvalues.column,
            "scale": pvalues.file_scale,
            "regions": regions.to_dicts(),
        },
    )


def _length(text: str, option: str) -> int:
    parts = re.fullmatch(
        r"(\d+(?:\.\d+)?(?:e\d)?)\s*([a-z]*)", re.sub(r"[_,](?=\d{3})", "", text.lower())
    )
    if parts is None or parts[2] not in _UNITS or len(parts[1]) > 20:
        raise ValueError(f"{option} is {text!r}; give base pairs, such as 50000, 50kb or 1Mb.")
    return round(float(parts[1]) * _UNITS[parts[2]])


def _regions(
    result: genomics.AssociationDiscoveries, table: Table, pvalues: PValues, id_: str | None
) -> pl.DataFrame:
    """The regions found, with each lead variant by its name, or else its row."""
    frame: pl.DataFrame = result.to_frame("polars", layer="region")
    leads = frame["lead"].to_numpy()
    rows = leads if pvalues.rows is None else pvalues.rows[leads]
    if (name := table.role("variant", id_)) is None:
        return frame.with_columns(lead=rows + 1).rename({"lead": "lead_row"})
    return frame.with_columns(lead=table.stripped(table.series(name).gather(rows)))


def _added(
    result: genomics.AssociationDiscoveries, pvalues: PValues, n_rows: int
) -> dict[str, Any]:
    regions = result.regions
    codes = np.full(n_rows, -1)
    codes[slice(None) if pvalues.rows is None else pvalues.rows] = regions.codes
    names = pl.Series([*regions.names.tolist(), None], dtype=pl.String)
    return {
        "region": names.gather(codes),
        "region_rejected": pvalues.spread(result.layers[0].in_selected),
        "rejected": pvalues.spread(result.rejected),
    }


def _named_by_lead(
    result: genomics.AssociationDiscoveries, loci: pl.DataFrame
) -> tuple[genomics.AssociationDiscoveries, pl.DataFrame]:
    """Loci under the names of their lead variants, where those have distinct ones."""
    loci = loci.with_columns(
        name=pl.when(pl.col("lead").is_unique() & ~pl.col("lead").is_in(["", ".", "NA"]))
        .then("lead")
        .otherwise("region")
    )
    renamed = dict(loci.select("region", "name").rows())
    names = np.array([renamed[name] for name in result.regions.names], dtype=object)
    named = replace(result, regions=replace(result.regions, names=names))
    return named, loci.with_columns(region="name").drop("name")
