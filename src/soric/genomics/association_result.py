"""The result of an association scan."""

from typing import Any, ClassVar

import numpy as np

from soric.core import display
from soric.core.arrays import Array, Floats, Ints
from soric.core.guarantee import Guarantee
from soric.core.results import result_type
from soric.core.scales import from_log, to_log
from soric.genomics import loci
from soric.genomics.regions import (
    Loci,
    Regions,
)
from soric.structured import Layer, LayeredDiscoveries


@result_type
class AssociationDiscoveries(LayeredDiscoveries):
    """Associated variants (`rejected`), and the loci or fixed regions that hold them.

    `layers` has the windows or intervals that were tested, then the variants.

    Attributes:
        inflation: The genomic inflation factor of all p-values, before any correction.
        loci: Each variant's chromosome and position.
        regions: The loci found, or else all the fixed regions, and each variant's among them.
        region_guarantee: The promise for the loci or regions as they are reported.
        n_outside: The variants with a p-value that lie in no region, and were not tested.

    Examples:
        >>> from soric import genomics
        >>> found = genomics.gwas([1e-9, 1e-7, 0.6], [1, 1, 2], [900_000, 1_200_000, 5])
        >>> found.to_frame(layer="locus").select("region", "start", "end").rows()
        [('1:900000', 900000, 1200000)]
    """

    inflation: float
    loci: Loci
    regions: Regions
    region_guarantee: Guarantee
    n_outside: int

    plots: ClassVar[tuple[str, ...]] = (
        "genomics.manhattan",
        "genomics.qq",
        "discoveries.histogram",
    )

    @property
    def n_regions_rejected(self) -> int:
        """The number of loci or regions that are discoveries."""
        return len(np.unique(self.regions.codes[self.rejected]))

    @property
    def regions_found(self) -> str:
        """That number in words: "3 loci", or "3 of 40 regions"."""
        if "distance" in self.options:
            return display.counted(self.n_regions_rejected, "locus", "loci")
        return f"{self.n_regions_rejected:,} of {display.counted(self.layers[0].m, 'region')}"

    def claim(self) -> str:
        return (
            f"{self.regions_found} with {self.region_guarantee}, and {self.n_rejected:,} of "
            f"{display.counted(self.m, 'variant')} with {self.guarantee.headline}."
        )

    def summary(self) -> dict[str, Any]:
        counts = {"n_regions": self.layers[0].m, "n_regions_rejected": self.n_regions_rejected}
        rest = {"n_outside": self.n_outside, "inflation": self.inflation}
        return super().summary() | counts | rest | {"region_guarantee": str(self.region_guarantee)}

    def columns(self) -> dict[str, Array]:
        places = {"chromosome": self.loci.chromosomes, "position": self.loci.positions}
        names = np.append(self.regions.names, [None])[self.regions.codes]
        return places | super().columns() | {"region": names}

    def region_columns(self) -> dict[str, Array]:
        """The loci or regions that are discoveries, strongest first, each with its lead variant."""
        assert self.p is not None
        layer, regions, rows = self.layers[0], self.regions, np.flatnonzero(self.rejected)
        found, held, n_rejected = np.unique(
            regions.codes[rows], return_inverse=True, return_counts=True
        )
        leads = rows[loci.leads_of(held, to_log(self.p[rows], self.scale))]
        log_p, prefix = np.zeros(len(found)), "" if self.scale == "p" else f"{self.scale}_"
        np.minimum.at(log_p, held, region_log_p(layer, rows))
        tested = np.bincount(regions.codes[~np.isnan(self.p)] + 1, minlength=1)[1:]
        table = {
            "region": regions.names[found],
            "chromosome": regions.chromosomes[found],
            "start": regions.starts[found],
            "end": regions.ends[found],
            "n_variants": tested[found],
            "n_rejected": n_rejected,
            f"{prefix}p": from_log(log_p, self.scale),
            "lead": leads if self.labels is None else np.asarray(self.labels[leads]),
            "lead_position": self.loci.positions[leads],
            f"lead_{prefix}p": self.p[leads],
        }
        order = np.argsort(log_p, kind="stable")
        return {name: values[order] for name, values in table.items()}

    def to_frame(self, backend: str | None = None, *, layer: int | str | None = None) -> Any:
        """One row per variant; or with `layer` "locus" or "region", one per such discovery.

        `backend` is "pandas", "polars" or "pyarrow".
        """
        if layer is None or (layer != "locus" and self.layer(layer) is not self.layers[0]):
            return super().to_frame(backend, layer=layer)
        from_pandas = hasattr(self.labels, "get_loc")
        backend = backend or ("pandas" if from_pandas else None)
        return display.frame(self.region_columns(), None, backend)


def region_log_p(layer: Layer, rows: Ints) -> Floats:
    """The log p-values of the selected regions that hold these variants."""
    return layer.selected_log_p.take(np.flatnonzero(layer.selected).searchsorted(layer.codes[rows]))
