"""The result for a family that need not fit in memory."""

import math
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from soric.core.arrays import Array, Floats, Ints
from soric.core.checks import check_choice
from soric.core.display import counted, plain
from soric.core.guarantee import Guarantee
from soric.core.results import Result, result_type
from soric.core.scales import Scale
from soric.core.statements import InputError
from soric.partitioned.destination import names_folder
from soric.partitioned.output import with_numbers
from soric.partitioned.sources import files_under
from soric.tables import read_table
from soric.tables.columns import FileScale
from soric.tables.stores import is_remote


@result_type
class PartitionedDiscoveries(Result):
    """The discoveries of one family that is spread over files. Its rows are discoveries only.

    Attributes:
        n_rejected: The number of discoveries.
        m: The number of tests counted.
        n_missing: How many inputs were missing.
        column: The column of p-values or e-values.
        file_scale: The scale on which the files have it.
        scale: The scale of `threshold`.
        threshold: The largest rejected p-value (divided by its weight; for e-BH, 1 / e). NaN
            with no discoveries, or with groups.
        files: The inputs.
        output: Where the rows were written, if they were.
        every_row: Whether the output holds all rows, and not just the discoveries.
        strongest: The discoveries in memory, strongest first: all of them if there is no
            output and they fit, and otherwise the first `top`.
        pi0: Storey's null fraction.
        groups: The selected groups with their sizes, p-values and adjusted values.
        n_groups: The number of groups tested.
        group_guarantee: The promise for `groups`.
        log_edges: Natural logs of the upper ends of the bins that were counted.
        n_below: The number of values up to each of those ends.
        n_partitions: The pieces into which the files were divided.
        bytes_moved: The size of all tasks and answers that went through Dask; 0 without it.

    Examples:
        >>> import soric
        >>> found = soric.partitioned.adjust(soric.datasets.path("golub"), "holm")
        >>> found.n_rejected, found.strongest.height
        (103, 103)
    """

    n_rejected: int
    m: int
    n_missing: int
    column: str
    file_scale: FileScale
    scale: Scale
    threshold: float = math.nan
    files: tuple[str, ...]
    output: str | None
    every_row: bool
    strongest: pl.DataFrame
    pi0: float | None = None
    groups: pl.DataFrame | None = None
    n_groups: int | None = None
    group_guarantee: Guarantee | None = None
    log_edges: Floats
    n_below: Ints
    n_partitions: int
    bytes_moved: int

    plots: ClassVar[tuple[str, ...]] = ("partitioned.counts",)

    def claim(self) -> str:
        found = counted(self.n_rejected, "discovery", "discoveries")
        tests = f"{counted(self.m, 'test')} in {counted(len(self.files), 'file')}"
        if self.groups is None:
            return f"{found} among {tests}, with {self.guarantee.headline}."
        groups = f"{len(self.groups):,} of {self.n_groups:,} groups, with {self.group_guarantee}"
        groups = self.guarantee.qualified(groups)
        if self.guarantee == self.group_guarantee:
            return f"{groups}. They hold {self.n_rejected:,} of the {tests}."
        within = self.guarantee.qualified(f"{found} among {tests}, with {self.guarantee}")
        return f"{groups}. Within them, {within}."

    def summary(self) -> dict[str, Any]:
        names = ["column", "scale", "m", "n_missing", "n_rejected", "threshold", "output"]
        found = {name: getattr(self, name) for name in (*names, "every_row")}
        found["n_files"] = len(self.files)
        if self.groups is not None:
            found |= {"n_groups": self.n_groups, "n_groups_selected": len(self.groups)}
        return found | ({} if self.pi0 is None else {"pi0": self.pi0})

    def columns(self) -> dict[str, Array]:
        return {column.name: column.to_numpy() for column in self.strongest}

    def to_dict(self, *, rows: bool = True) -> dict[str, Any]:
        """The result as strict JSON. The rows in memory are under "strongest"."""
        fields = super().to_dict(rows=False)
        if rows:
            fields["strongest"] = plain(self.strongest.to_dict(as_series=False))
        if rows and self.groups is not None:
            fields["groups"] = plain(self.groups.to_dict(as_series=False))
        return fields

    def to_frame(self, backend: str | None = None) -> Any:
        """All discoveries: `strongest` if it has them, and otherwise read from the output."""
        backend = check_choice(backend or "polars", "backend", ("polars", "pandas", "pyarrow"))
        frame = self._rows()
        if backend == "polars":
            return frame
        return frame.to_pandas() if backend == "pandas" else frame.to_arrow()

    def _rows(self) -> pl.DataFrame:
        if len(self.strongest) == self.n_rejected:
            return self.strongest
        if self.output is None or not (is_remote(self.output) or Path(self.output).exists()):
            raise InputError(
                "output",
                f"Only the strongest {len(self.strongest):,} of {self.n_rejected:,} discoveries "
                "are in memory, as `strongest`. Give output= to have all of them written.",
            )
        if names_folder(self.output):
            scan = pl.scan_parquet(files_under(self.output), glob=False, hive_partitioning=False)
        else:
            table = read_table(self.output)
            scan = (with_numbers(table.frame) if table.from_text else table.frame).lazy()
        verdict = [name for name in self.strongest.columns if name.startswith("rejected")][-1]
        is_true = pl.col(verdict).cast(pl.String).str.to_lowercase() == "true"
        return scan.with_columns(is_true).filter(verdict).collect()

    def leading_rows(self, count: int) -> Ints:
        return np.arange(min(count, len(self.strongest)))
