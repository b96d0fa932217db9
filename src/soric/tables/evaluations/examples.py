"""A benchmark's examples in their published order, and other texts."""

import re

import polars as pl

from soric.core.arrays import Floats
from soric.core.statements import InputError
from soric.tables.columns import quoted
from soric.tables.dialect import dialect_for
from soric.tables.evaluations.values import field_label, json_lines, parse_json
from soric.tables.reading import read_table
from soric.tables.source import as_utf8, read_bytes, source_name
from soric.tables.table import Table

TABLE = re.compile(r".*\.(csv|tsv|parquet|xlsx)(\.gz)?", re.I)


def read_prose(path: str) -> str:
    """A text file as its author typed it, whichever line endings it was saved with."""
    text = as_utf8(read_bytes(path), source_name(path), dialect_for(path).encoding)
    return re.sub(r"\r\n?", "\n", text.decode())


def read_lines(path: str) -> list[str]:
    """The lines of a text file that are not blank."""
    return [line for line in read_prose(path).split("\n") if line.strip()]


def read_examples(
    path: str,
    *,
    fields: list[str] | None = None,
    strata: str | None = None,
    sheet: str | None = None,
) -> tuple[list[str], list[str] | None]:
    """Each example's text, and its stratum if `strata` names a field or column.

    Without `fields`, an example is a whole line of a .txt or .jsonl file, or a table's column of
    text. Several fields are joined by a space.
    """
    kind = path.lower().removesuffix(".gz").rpartition(".")[2]
    if kind in ("txt", "-", "json", "jsonl") and dialect_for(path).separator is not None:
        raise InputError(
            "separator", f"{path} has no cells to separate. --join says what joins its examples."
        )
    if kind in ("txt", "-"):
        if fields or strata:
            raise InputError(
                "fields", f"{path} is plain text, one example a line, so it has no fields."
            )
        return read_lines(path), None
    if kind not in ("json", "jsonl"):
        table = read_table(path, sheet=sheet)
        names = fields or [table.choose(None, "example", option="--field")]
        parts = [table.labels(name, missing="raise") for name in names]
        labels = None if strata is None else table.labels(strata, missing="raise").tolist()
        return [" ".join(row) for row in zip(*parts, strict=True)], labels
    if kind == "jsonl":
        records = list(json_lines(read_prose(path), path))
    elif fields and isinstance(document := parse_json(read_prose(path), path), list):
        records = [(f"{path}, record {n}", record) for n, record in enumerate(document, 1)]
    else:
        raise InputError(
            "fields", f"{path} must hold a list of records, with --field naming their text."
        )

    def values(field: str) -> list[str]:
        found = [field_label(record, field) for _, record in records]
        if None in found:
            raise InputError(
                "fields", f"{records[found.index(None)][0]} has no field {quoted(field)}."
            )
        return list(map(str, found))

    texts = map(" ".join, zip(*map(values, fields), strict=True)) if fields else read_lines(path)
    return list(texts), None if strata is None else values(strata)


def read_likelihoods(table: Table) -> tuple[Floats, Floats]:
    """Each shard's log-likelihood in the published order, and in each shuffle."""
    shuffled = [name for name in table.columns if name.casefold().startswith("shuffle")]
    if not shuffled:
        raise InputError(
            "column", f"{table.name} has no columns named shuffle1, shuffle2 and so on."
        )
    return table.numbers("published", missing="raise"), table.matrix(shuffled, missing="raise")


def read_texts(
    path: str, column: str | None, sheet: str | None, *, ids: bool = False
) -> tuple[list[str], Table | None, str | None]:
    """A file's one text, or those in a table, with that table and their column."""
    table = None
    if column is not None or TABLE.fullmatch(path):
        # Token ids parted by spaces would look like the columns of a matrix.
        named = re.search(r"\.(csv|tsv)(\.gz)?$", path.lower()) if ids else None
        usual = named and {"csv": ",", "tsv": "tab"}[named[1]]
        table = read_table(path, sheet=sheet, separator=dialect_for(path).separator or usual)
        column = table.choose(column, "text", option="--column")
        # Outer spaces are kept, since they are part of the first and last token.
        texts = table.series(column).cast(pl.String).fill_null("").to_list()
    else:
        texts = [read_prose(path)]
    if not any(text.strip() for text in texts):
        raise InputError("empty", f"{source_name(path)} is empty.")
    return texts, table, column


def token_ids(text: str) -> list[int]:
    """The ids in a text, between spaces or commas and perhaps in brackets."""
    words = re.findall(r"[^\s,;\[\]]+", text)
    if bad := re.search(r"[^0-9 ]|[0-9]{11}", joined := " ".join(words)):
        number = joined.count(" ", 0, bad.start()) + 1
        raise InputError("ids", f"Entry {number:,} of the file is not a token id. Leave out --ids?")
    return list(map(int, words))


def read_domains(path: str) -> dict[str, str]:
    """Each task's domain, from a table with those two columns."""
    table = read_table(path)
    tasks, domains = (table.labels(name, missing="raise") for name in ("task", "domain"))
    found: dict[str, str] = {}
    other = [found.setdefault(task, own) != own for task, own in zip(tasks, domains, strict=True)]
    table.refuse("task", other, "which already has another domain.")
    return found
