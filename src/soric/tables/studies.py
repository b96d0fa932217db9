"""Several studies' tables, joined by feature, with their effects turned to one allele."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import polars as pl

from soric.core.arrays import Array, Bools, Floats, Ints
from soric.core.scales import Scale
from soric.core.statements import InputError
from soric.tables.cells import is_missing
from soric.tables.columns import FileScale, quoted
from soric.tables.families import on_one_scale
from soric.tables.pvalues import PValues, find_pvalues
from soric.tables.table import Table

_FEWEST_SIGNS = 50  # So many signed effects would hold a negative one.
_COMPLEMENT = {"A": "T", "T": "A", "C": "G", "G": "C"}


@dataclass(frozen=True, eq=False)
class Studies:
    """`P` is features by studies, with NaN where absent. `places` has each p-value's row in it."""

    tables: list[Table]
    pvalues: list[PValues]
    key: str
    features: pl.Series
    places: list[Ints]
    P: Floats
    scale: Scale

    @property
    def names(self) -> list[str]:
        """The files' names without their endings, or numbers where those would clash."""
        stems = [PurePath(table.name).name.partition(".")[0] for table in self.tables]
        distinct = len({*stems, "adjusted", "conjunction"}) == len(stems) + 2
        return stems if distinct else [str(number + 1) for number in range(len(stems))]

    def effects(self, asked: str | None) -> tuple[Floats | None, list[str], int]:
        """The signed effects if all studies have them, their columns, and how many were turned."""
        found = [t.role("estimate", asked) or t.role("statistic") for t in self.tables]
        if len(names := [name for name in found if name]) < len(found):
            return None, [], 0
        columns = [table.numbers(name) for table, name in zip(self.tables, names, strict=True)]
        # Chi-square statistics and ratios go by the same names.
        if asked is None and (any(map(_is_unsigned, columns)) or not any(map(_falls, columns))):
            return None, [], 0
        own = map(_effects, self.tables, self.pvalues, names, columns)
        effects, turned = _joined(list(own), self.places, len(self.P)), self._other_way_round()
        return np.where(turned, -effects, effects), names, int(turned.sum())

    def _other_way_round(self) -> Bools:
        """Where the effect allele is not that of the first study to have one, on either strand.

        A/T and C/G are read as written.
        """
        first = pl.repeat("", len(self.P) + 1, eager=True)
        turned = np.zeros((len(first), len(self.tables)), bool)
        for study, (table, rows) in enumerate(zip(self.tables, self.places, strict=True)):
            if alleles := _alleles(table, self.pvalues[study]):
                (own, other), known = alleles, first[rows]
                known = own.zip_with(known == "", known)
                first = first.scatter(rows, known)
                is_pair = (other != "") & (other != own) & (other != known)
                restranded = (own.replace(_COMPLEMENT) == known) & is_pair
                turned[rows, study] = (own != known) & (own != "") & ~restranded
        return turned[:-1]


def join_studies(
    tables: list[Table], key: str | None, column: str | None, scale: FileScale | None, missing: str
) -> Studies:
    """The studies' p-values side by side. `key` names the features, and `column` the p-values."""
    _refuse_copies(tables)
    pvalues = [find_pvalues(table, column, scale) for table in tables]
    columns = [_key_column(table, key) for table in tables]
    keys = list(map(_keys, tables, pvalues, columns))
    features, places = keys[0].clear(), []
    for own in keys:
        if not own.equals(features):  # Most studies list the same features in the same order.
            features = pl.concat([features, own.drop_nulls()]).unique(maintain_order=True)
    for table, each, name, own in zip(tables, pvalues, columns, keys, strict=True):
        places.append(rows := _places(own, features))
        if np.bincount(rows, minlength=1)[: len(features)].max(initial=0) > 1:
            repeated = (~own.is_first_distinct() & own.is_not_null()).to_numpy()
            problem = "as in an earlier row; each study needs one row per feature."
            table.refuse(name, each.spread(repeated), problem)
    on_scale = on_one_scale(pvalues, ("p",))
    P = _joined([each.values for each in on_scale], places, len(features))
    _check_overlap(np.isnan(P), features, tables, missing)
    return Studies(tables, pvalues, columns[0], features, places, P, on_scale[0].scale)


def _joined(columns: list[Array], places: list[Ints], size: int) -> Floats:
    matrix = np.full((size + 1, len(columns)), np.nan)  # The last row takes the rest.
    for study, (rows, values) in enumerate(zip(places, columns, strict=True)):
        matrix[rows, study] = values
    return matrix[:-1]


def _refuse_copies(tables: list[Table]) -> None:
    for position, table in enumerate(tables):
        for earlier in tables[:position]:
            if table.head.equals(earlier.head) and table.frame.equals(earlier.frame):
                raise InputError(
                    "copies",
                    f"{earlier.name} and {table.name} hold the same table; a study cannot "
                    "replicate itself.",
                )


def _key_column(table: Table, key: str | None) -> str:
    """With no usual name, R's row names serve, unless they only number the rows."""
    first = table.columns[0]
    row_names = not table.header[0].strip() and first not in table.numeric_columns()
    if key is None and row_names and table.role("feature") is None:
        return first
    return table.choose(key, "feature", option="--key")


def _keys(table: Table, pvalues: PValues, column: str) -> pl.Series:
    """Each tested row's feature; null in rows that have neither a feature nor a p-value."""
    labels = table.text(column).alias("key")
    labels = labels if pvalues.rows is None else labels.gather(pvalues.rows)
    # Accents and spaces that look alike are stored in several ways, and numeric IDs as floats.
    if labels.str.contains(r"[^!-~]|\.0+$").any():
        labels = labels.str.normalize("NFKC").str.replace_all(r"\s+", " ")
        labels = labels.str.replace(r"^(\d+)\.0+$", "${1}")
    blank = labels.to_frame().select(is_missing(pl.col("key"))).to_series().to_numpy()
    problem = "but a row with a p-value needs a feature's name."
    table.refuse(column, pvalues.spread(blank & ~np.isnan(pvalues.values)), problem)
    return labels.scatter(np.flatnonzero(blank), None) if blank.any() else labels


def _places(keys: pl.Series, features: pl.Series) -> Ints:
    """Each key's position among the features; one past the end for a null."""
    if keys.equals(features[: len(keys)]):
        return np.arange(len(keys))
    numbered = features.to_frame().with_row_index("place")
    found = keys.to_frame().join(numbered, on="key", how="left", maintain_order="left")
    return found["place"].fill_null(len(features)).to_numpy()


def _falls(effects: Floats) -> bool:
    return bool((effects < 0).any())


def _is_unsigned(effects: Floats) -> bool:
    return len(effects) >= _FEWEST_SIGNS and not _falls(effects)


def _effects(table: Table, pvalues: PValues, name: str, column: Floats) -> Floats:
    effects = pvalues.select(column)
    gaps = np.isnan(effects) & ~np.isnan(pvalues.values)
    table.refuse(name, pvalues.spread(gaps), "but every p-value needs its effect.")
    if _is_unsigned(effects):
        raise InputError(
            "effect",
            f"{table.name}: {quoted(name)} is never negative. --effect needs signed effects; "
            "take logarithms of odds ratios and fold changes, or give --either-direction.",
        )
    return effects


def _alleles(table: Table, pvalues: PValues) -> list[pl.Series]:
    """Each test's effect allele and its other one, "" where unknown; none without such columns."""
    effect, other = table.role("effect allele"), table.role("other allele")
    if effect is None or effect in table.numeric_columns():
        return []
    if table.find(("AF_Allele2",)) and other:  # SAIGE counts its second allele.
        effect, other = other, effect
    rows = pvalues.select(np.arange(len(table)))
    return [
        table.text(name).str.to_uppercase().set(pl.Series(table.gaps(name)), "")[rows]
        for name in (effect, other or effect)
    ]


def _check_overlap(absent: Bools, features: pl.Series, tables: list[Table], missing: str) -> None:
    if (empty := absent.all(axis=0)).any():
        raise InputError("empty", f"{tables[int(empty.argmax())].name} holds no p-values.")
    shared = np.count_nonzero(~absent, axis=1) > 1
    for study, table in enumerate(tables):
        if missing == "raise" and absent[:, study].any():
            lacked = quoted(features[int(absent[:, study].argmax())])
            raise InputError(
                "missing", f"{table.name} lacks {lacked}, which --missing raise does not allow."
            )
        if not (shared & ~absent[:, study]).any():
            raise InputError(
                "key",
                f"{table.name} shares no feature with the other tables. Check --key: names "
                "must match exactly, letter case included.",
            )
    if shared.all():
        return
    spellings = features.str.to_lowercase()
    if (twins := features.filter(spellings.is_duplicated() & pl.Series(~shared))).len() > 1:
        first = twins.filter(twins.str.to_lowercase() == twins[0].lower())
        rows = features.is_in(first.implode()).to_numpy()
        if len(first) > 1 and (~absent[rows]).sum(axis=0).max() == 1:
            raise InputError(
                "key",
                f"One table has {quoted(first[0])} and another {quoted(first[1])}. Write them "
                "alike if they are one feature.",
            )
