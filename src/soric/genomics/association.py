"""From association summary statistics to discoveries among variants and among loci."""

import math
from dataclasses import fields, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal, get_args

import numpy as np

from soric.core import display, steps
from soric.core.arrays import Data, Floats, Ints
from soric.core.checks import check_alpha, check_choice, check_count, check_length
from soric.core.docstrings import documented
from soric.core.family import check_family
from soric.core.guarantee import ANY_DEPENDENCE, POSITIVE_DEPENDENCE
from soric.core.labels import aligned
from soric.core.rounding import Checked
from soric.core.scales import Scale, from_log, to_log
from soric.core.statements import InputError, Note, option
from soric.genomics import entries, loci
from soric.genomics.association_result import AssociationDiscoveries, region_log_p
from soric.genomics.control import deflated, inflation
from soric.genomics.regions import (
    LONGEST_CHROMOSOME,
    Loci,
    Numbering,
    Regions,
    check_loci,
    intervals_of,
    only_occupied,
    place_keys,
    windows,
    with_fallback,
)
from soric.structured import Layer, p_filter

DISTANCE = 1_000_000
_NOTABLE_INFLATION = 1.1
_FEWEST_FOR_INFLATION = 1000
_MARGINAL = Note(
    "marginal",
    "These are marginal associations: a variant or region in linkage with a causal one counts "
    "as a true discovery.",
)


def _regions(places: Loci, window: int | None, regions: Data, flank: int) -> Regions:
    if regions is None and flank:
        raise InputError("flank", f"{option('flank')} widens the intervals of {option('regions')}.")
    if regions is None:
        return windows(places, window or DISTANCE)
    found = intervals_of(places, regions, flank)
    return only_occupied(found if window is None else with_fallback(found, windows(places, window)))


def _smallest(log_p: Floats, codes: Ints) -> Any:
    """Each group's smallest p-value, as a layer's evidence."""
    leads = loci.leads_of(codes, log_p)
    return SimpleNamespace(groups=codes[leads], log_p=log_p[leads])


def _of_a_partial_list(p: Floats, codes: Ints, levels: list[float], m: int, scale: Scale) -> Any:
    """Candidates from a list that holds only some of `m` tests, with regions judged by their leads.

    A region of k variants has a lead below t with chance at most k t, so all regions together
    have at most m t such false ones (Brzyski et al. 2017).
    """
    lenient = [(1 + level) / 2 for level in levels]
    found = p_filter(Checked(p), [codes], alpha=lenient, scale=scale)
    log_p, layers = to_log(p, scale), []
    for layer, own in zip(found.layers, (codes, np.arange(len(p))), strict=True):
        count, best = int(own.max()) + 1, partial(_smallest, log_p, own)
        kept = codes if own is codes else None
        layers.append(
            replace(
                layer,
                partition=replace(layer.partition, codes=kept, count=count),
                selected_log_p=best().log_p[layer.selected],
                evidence_source=best,
                m=m if kept is None else layer.m,
            )
        )
    return replace(found, layers=tuple(layers), m=m)


def _narrowed(layer: Layer, groups: Ints, log_p: Floats, threshold: float) -> Layer:
    """A layer that selects only these groups, which may repeat."""
    groups, first = np.unique(groups, return_index=True)
    selected = np.zeros(len(layer.selected), bool)
    selected[groups] = True
    cuts = np.full(len(groups), threshold)
    return replace(layer, selected=selected, selected_log_p=log_p[first], thresholds=cuts)


def _notes(factor: float, n: int, corrected: bool, n_outside: int, n_merged: int) -> list[Note]:
    notes = [_MARGINAL]
    if corrected:
        text = f"Every chi-square statistic was divided by the inflation, {factor:.3g}."
        notes.append(Note("genomic_control", text))
    elif factor > _NOTABLE_INFLATION and n >= _FEWEST_FOR_INFLATION:
        text = (
            f"The genomic inflation is {factor:.3g}. Many small real effects can do that, but if "
            "it is confounding, the p-values are not valid and neither is the guarantee."
        )
        notes.append(Note("inflation", text))
    if n_outside:
        variants = display.counted(n_outside, "variant lies", "variants lie")
        text = f"{variants} in no region or have no position: not tested, left out of m."
        notes.append(Note("outside", text))
    if n_merged:
        text = f"{display.counted(n_merged, 'interval')} overlapped another: joined with it."
        notes.append(Note("overlap", text))
    return notes


@documented(entries.GWAS)
def gwas(
    p: Data,
    chromosome: Data,
    position: Data,
    *,
    distance: int | None = None,
    genotypes: Data = None,
    r2: float = 0.1,
    window: int | None = None,
    regions: Data = None,
    flank: int = 0,
    numbering: Numbering | None = None,
    ids: Data = None,
    m: int | None = None,
    alpha: float = 0.05,
    region_alpha: float | None = None,
    dependence: Literal["positive", "any"] = "positive",
    genomic_control: bool = False,
    scale: Scale = "p",
) -> AssociationDiscoveries:
    """Find associated loci and variants in a genome-wide scan, with the FDR controlled among both.

    One signal makes many linked variants significant, while a false one tends to stand alone. So
    windows are tested by the p-filter and joined into loci, and its cut-off counts the loci.

    Args:
        p: The p-values of all variants. Missing ones are left out.
        chromosome: Each variant's chromosome. "chr7", "7" and 7 are the same.
        position: Its base pair, counted from 1. A negative one means unmapped.
        distance: Discoveries this near each other are one locus; by default 1,000,000 base pairs.
        genotypes: Also join loci whose lead variants are linked in these: the result of
            `soric.tables.read_plink`, or a matrix with a column for each variant.
        r2: The squared correlation from which variants count as linked.
        window: Report fixed windows of this width instead of loci. With `regions`, it gives
            windows to the variants outside them, which are otherwise not tested.
        regions: Report genes or other intervals instead: a frame or mapping with `chromosome`,
            `start` (from 0), `end` and perhaps `name`. Those that overlap are joined.
        flank: A variant this near an interval belongs to the nearest one.
        numbering: Whether human chromosome 25 is part of X ("plink") or is MT ("gwas-ssf"), in
            matching `regions` or `genotypes`. By default its positions tell.
        ids: The variants' names. By default the index of `p`, if it has one.
        m: The number of variants tested, where `p` holds only the strongest.
        alpha: The FDR among variants.
        region_alpha: The FDR among loci or regions; by default `alpha`.
        dependence: "any" holds whatever the linkage, at some cost in power.
        genomic_control: Divide the chi-square statistics by the inflation, if it is above 1.

    Returns:
        A decision for each variant. `to_frame(layer="locus")` has the loci and their leads.

    Examples:
        >>> from soric import genomics
        >>> found = genomics.gwas([1e-9, 1e-7, 0.6], [1, 1, 2], [900_000, 1_200_000, 5])
        >>> found.n_regions_rejected, found.n_rejected
        (1, 2)
    """
    alpha, r2 = check_alpha(alpha), check_alpha(r2, "r2")
    levels = [alpha if region_alpha is None else check_alpha(region_alpha, "region_alpha"), alpha]
    check_choice(dependence, "dependence", ("positive", "any"))
    check_choice(numbering, "numbering", (None, *get_args(Numbering)))
    flank = check_count(flank, "flank", least=0, most=LONGEST_CHROMOSOME)
    if as_loci := window is None and regions is None:
        window = DISTANCE if distance is None else distance
    elif distance is not None or genotypes is not None:
        raise InputError(
            "distance",
            f"{option('distance')} and {option('genotypes')} form loci, while {option('window')} "
            f"and {option('regions')} fix regions in advance. Choose one way.",
        )
    if window is not None:
        window = check_count(window, "distance" if as_loci else "window", most=LONGEST_CHROMOSOME)
    labels = aligned(p=p, chromosome=chromosome, position=position, ids=ids)
    family = check_family(p, m=m, scale=scale, flat=True)
    input_notes = family.notes()
    for name, values in (("chromosome", chromosome), ("position", position), ("ids", ids)):
        if values is not None:
            check_length(values, name, len(family.values), "p")
    labels = labels if ids is None else np.array(ids)
    places = replace(check_loci(chromosome, position), numbering=numbering)
    found = _regions(places, window, regions, flank)
    linkage = None if genotypes is None else loci.Linkage(genotypes, places, labels, r2)
    is_partial = family.m > len(family.values)
    if is_partial and genomic_control:
        raise InputError("genomic_control", "The inflation needs the p-values of all variants.")
    factor = math.nan if is_partial else inflation(family.given, scale=scale)
    corrected = bool(genomic_control) and 1 < factor < math.inf
    shown: Floats = family.given
    if corrected:
        shown = from_log(deflated(to_log(shown, scale), factor), scale)
    outside = found.codes < 0
    n_outside = int(np.count_nonzero(~np.isnan(shown[outside])))
    tested = np.where(outside, np.nan, shown) if n_outside else shown
    codes = np.where(outside, len(found.names), found.codes) if outside.any() else found.codes
    if by_lead := m is not None and len(codes) > 0:
        layered = _of_a_partial_list(tested, codes, levels, family.m, scale)
    else:  # The input itself, where it will do: its type sets the tolerance at a threshold.
        given = tested if n_outside or corrected else p
        layered = p_filter(given, [codes], alpha=levels, dependence=dependence, scale=scale)
    (coarse, fine), rejected = layered.layers, layered.rejected
    reported, notes = found, _notes(factor, family.m, corrected, n_outside, found.n_merged)

    if as_loci or by_lead:
        rows = np.flatnonzero(rejected)
        rows = rows[place_keys(places.codes[rows], places.positions[rows]).argsort(kind="stable")]
        hits = loci.Hits(rows, to_log(shown[rows], scale), codes[rows], region_log_p(coarse, rows))
        sizes = max(family.m if by_lead else coarse.m, 1), max(fine.m, 1)
        first, second = (
            level / size / (steps.harmonic(size) if dependence == "any" else 1)
            for level, size in zip(levels, sizes, strict=True)
        )
        if linkage is not None:
            linkage.load(rows[loci.leads_of(hits.regions, hits.log_p)])
            if linkage.n_absent:
                absent = display.counted(linkage.n_absent, "window's lead is", "windows' leads are")
                notes.append(Note("no_genotypes", f"{absent} not in the genotypes, so not linked."))
        join = partial(loci.joined, places=places, distance=window or 0, linkage=linkage)
        hits, held = loci.self_consistent(
            hits, (first, second), join if as_loci else lambda hits: hits.regions
        )
        coarse = _narrowed(coarse, hits.regions, hits.region_log_p, first * len(np.unique(held)))
        fine = _narrowed(fine, hits.rows, hits.log_p, second * len(hits.rows))
        rejected = fine.selected
        reported = loci.as_regions(hits, held, found, places, labels) if as_loci else found

    guarantee = replace(entries.GWAS.guarantee(alpha), kind="finite-sample")
    if dependence == "any":
        guarantee = guarantee.replacing(POSITIVE_DEPENDENCE, ANY_DEPENDENCE)
    if as_loci and dependence != "any":
        guarantee = guarantee.assuming(kind=entries.GWAS.kind)
    else:
        guarantee = guarantee.replacing(entries.SEPARATE_LOCI)
    if corrected:
        guarantee = guarantee.assuming(entries.UNIFORM_INFLATION, kind="model-based")
    among_regions = replace(guarantee, error_rate="group FDR", level=levels[0])
    names = np.append(found.names, [None] * bool(outside.any()))
    layers = tuple(
        replace(layer, partition=replace(layer.partition, name=name, labels=own), guarantee=promise)
        for layer, name, own, promise in (
            (coarse, "region", names, among_regions),
            (fine, "variant", labels, guarantee),
        )
    )
    options: dict[str, Any] = {"distance" if as_loci else "window": window} if window else {}
    options |= ({} if regions is None else {"flank": flank}) | ({"r2": r2} if linkage else {})
    shared = {each.name: getattr(layered, each.name) for each in fields(layered)}
    shared |= {
        "procedure": entries.GWAS,
        "guarantee": guarantee,
        "alpha": alpha,
        "layers": layers,
        "rejected": rejected,
        "notes": (*notes, *input_notes),
        "options": {**options, "dependence": dependence, "genomic_control": corrected},
        "labels": labels,
        "n_missing": family.n_missing,
        "p": shown,
        "region_guarantee": replace(among_regions, error_rate="locus FDR")
        if as_loci
        else among_regions,
    }
    return AssociationDiscoveries(
        **shared, inflation=factor, loci=places, regions=reported, n_outside=n_outside
    )
