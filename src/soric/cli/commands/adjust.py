"""Turn a table of p-values into a list of discoveries."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from cyclopts import Group, Parameter

import soric
from soric.cli.commands import _passes, _structure
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, PScale, Seed, Sheet
from soric.core.arrays import Array
from soric.core.catalog import lookup
from soric.core.display import counted
from soric.core.family import Missing
from soric.core.statements import InputError
from soric.tables import PValues, Table, adjusted_columns, families, read_table
from soric.tables.columns import quoted
from soric.tables.evidence import candidate_columns
from soric.tables.writing import fresh_names

FLAGS = {"covariates": "covariate", "layers": "layer", "groups": "layer"}
_METHOD = Parameter(group=Group("Options of some methods", sort_key=0))
_REPEATED = Parameter(negative=(), consume_multiple=False, show_default=False)


def command(
    file: InputFile,
    /,
    *more_files: Annotated[str, _passes.MORE_FILES],
    method: str | None = None,
    alpha: Alpha = 0.05,
    column: Annotated[tuple[str, ...], _REPEATED] = (),
    all_columns: bool = False,
    one_family: bool = False,
    scale: PScale = None,
    by: str | None = None,
    m: int | None = None,
    missing: Missing = "omit",
    exact: bool = False,
    sheet: Sheet = None,
    test: str | None = None,
    all_rows: bool = False,
    weights: Annotated[str | None, _METHOD] = None,
    mean_weight: Annotated[float | None, _METHOD] = None,
    covariate: Annotated[tuple[str, ...], _METHOD, _REPEATED] = (),
    category: Annotated[tuple[str, ...], _METHOD, _REPEATED] = (),
    layer: Annotated[tuple[str, ...], _METHOD, _REPEATED] = (),
    layer_alpha: Annotated[tuple[float, ...], _METHOD, _REPEATED] = (),
    within: Annotated[bool, _METHOD] = False,
    dependence: Annotated[Literal["independent", "positive", "any"] | None, _METHOD] = None,
    k: Annotated[int | None, _METHOD] = None,
    pi0: Annotated[str | None, _METHOD] = None,
    lambda_: Annotated[float | None, _METHOD, Parameter(name="--lambda")] = None,
    seed: Annotated[Seed, _METHOD] = None,
    passes: _passes.Passes = _passes.AUTOMATIC,
    out: Output = TERMINAL,
) -> None:
    """Turn a table of p-values into a list of discoveries.

    Args:
        method: A name from `soric methods --adjust`, or R's or statsmodels' spelling of it.
            By default bh; with one covariate ihw, with several adapt, with layers p_filter.
        column: The column of p-values, by name or position. By default its name tells. Repeatable.
        all_columns: Adjust every column of raw p-values, such as one for each contrast.
        one_family: Make one family of several columns. By default each is a family of its own.
        by: A column whose values mark separate families.
        m: The number of tests made, if the table holds only some. With --by, in each family.
        missing: Leave missing p-values out of the family size, count them in it, or refuse them.
        exact: Do not raise p-values that look rounded, as those from 999 permutations may.
        test: Take only the rows with this TEST. By default, covariate rows are set aside.
        all_rows: Take all rows, whatever their TEST.
        weights: A column of weights chosen before the p-values were seen.
        mean_weight: The mean weight of all tests, where --m counts some that are absent.
        covariate: A column of numbers or words that says which tests are promising. Repeatable.
        category: A covariate whose values are labels even if they look like numbers.
        layer: A column of group labels. Repeatable; for tree_bh, coarsest first.
        layer_alpha: The level of each layer, in their order. By default --alpha.
        within: For group_bh, also test the rows inside the selected groups.
        dependence: For mirror, adapt, covariate_lfdr and layered methods, what to allow for.
        k: For k_fwer, control the chance of k or more false discoveries.
        pi0: For qvalue, the estimator of the null fraction, or the fraction itself.
        lambda_: For storey and qvalue, the p-value above which tests count as null.
    """
    if method is None:
        method = _structure.default_method(len(covariate) + len(category), len(layer))
    entry = lookup(method)
    files = [file, *more_files]
    in_memory: dict[str, Any] = {"--by": by, "--sheet": sheet, "--k": k, "--pi0": pi0}
    in_memory |= {"--covariate": covariate, "--category": category, "--seed": seed}
    in_memory |= {"--layer-alpha": layer_alpha, "A second --layer": layer[1:]}
    in_memory |= {"A second --column": column[1:], "--all-columns": all_columns or None}
    if _passes.are_needed(files, entry, passes, in_memory):
        shared: dict[str, Any] = {"alpha": alpha, "scale": scale, "m": m, "missing": missing}
        shared |= {"test": test, "all_rows": all_rows, "weights": weights, "lambda_": lambda_}
        shared |= {"groups": layer[0] if layer else None, "within": within or None}
        shared |= {"mean_weight": mean_weight, "column": column[0] if column else None}
        _passes.run(files, method, passes, out, dependence=dependence, exact=exact, **shared)
        return
    if not entry.adjusts_pvalues:
        raise ValueError(f"{entry.name} adjusts no p-values. `soric methods --adjust` lists those.")
    table = read_table(file, sheet=sheet)
    table = table if column or all_columns else families.as_pairs(table)
    by = None if by is None else table.column(by)
    read = partial(families.read_family, scale=scale, by=by, missing=missing, exact=exact)
    parts, labels = _columns(
        table, column, all_columns, partial(read, test=test, all_rows=all_rows)
    )
    groups = None if by is None else np.concatenate(labels)
    if len(parts) > 1 and not one_family:
        owners = np.repeat(
            np.array([p.column for p in parts], object), [len(p.values) for p in parts]
        )
        groups = owners if groups is None else owners + ": " + groups
    pvalues = families.stacked(parts)
    covariates = families.covariates_of(table, pvalues, covariate, category)
    layers = families.layers_of(table, pvalues, layer)
    options = {
        "m": m,
        "by": groups,
        "weights": None if weights is None else families.weights_of(table, pvalues, weights),
        "mean_weight": mean_weight,
        **_structure.one_or_all(entry, covariates, "covariate", "covariates"),
        **_structure.one_or_all(entry, layers, "groups", "layers"),
        "within": within or None,
        "dependence": dependence,
        "k": k,
        "pi0": float(pi0) if pi0 and re.fullmatch(r"\d*\.?\d+(?:[eE][-+]?\d+)?", pi0) else pi0,
        "lambda_": lambda_,
        "rng": seed,
    }
    levels = _structure.levels(entry, alpha, layer_alpha, len(layer))
    given = {name: value for name, value in options.items() if value is not None}
    p = soric.Exact(pvalues.values) if exact else pvalues.values
    try:
        result = soric.adjust(
            p, method, alpha=levels, scale=pvalues.scale, missing=missing, **given
        )
    except InputError as error:
        if error.key.startswith(("layers", "groups")):
            for name in layers:
                gaps = table.gaps(name) & pvalues.is_tested
                table.refuse(name, gaps, "but --layer needs a label there.")
        elif error.key == "by" and by is None:
            raise ValueError(
                f"{method} takes one family. Give one --column, or --one-family."
            ) from None
        elif _structure.lacks_flag(entry, error.key, {*options, *FLAGS, *FLAGS.values()}):
            raise ValueError(f"{method} needs {error.key}=, so it runs only from Python.") from None
        raise

    facts = {"Input": f"{table.name}, {'; '.join(part.description for part in parts)}"}
    splits = ["column"] * (len(parts) > 1 and not one_family) + [f"value of {quoted(by)}"] * bool(
        by
    )
    if splits:
        facts["Families"] = f"one for each {' and '.join(splits)}"
    facts |= _structure.layer_facts(result)
    # Adjusted values cost far more than decisions, so --json alone does without them.
    shows_rows = out.report is not None or (out.path is None and not out.json)
    needs_rows = shows_rows or out.path is not None
    learned = _structure.findings(result, learned=bool(covariate or category)) if needs_rows else {}
    added = _added(parts, result, learned) if needs_rows else []
    columns = {
        name if len(parts) == 1 else f"{name}_{part.column}": values
        for part, own in zip(parts, added, strict=False)
        for name, values in own.items()
    }
    found = counted(result.n_rejected, "discovery", "discoveries")
    if _structure.selects_only_groups(result):
        found = f"{counted(result.n_rejected, 'row')} in selected groups"
    emit(
        result,
        out,
        headline=f"{found} among {counted(result.m, 'test')}",
        facts=facts,
        notes=pvalues.notes,
        table=table,
        columns=columns,
        top=_top_rows(table, parts, by, added, result.leading_rows(out.n_rows))
        if shows_rows
        else None,
        record=result.to_dict(rows=False),
        extra={
            "column": pvalues.column if len(parts) == 1 else [part.column for part in parts],
            "scale": pvalues.file_scale,
            "by": by,
        },
    )


def _columns(
    table: Table, asked: Sequence[str], every: bool, read: Callable[..., tuple[PValues, Any]]
) -> tuple[list[PValues], list[Array]]:
    """The p-values of each column that is to be adjusted, and their families."""
    if asked and every:
        raise ValueError("Give either --column or --all-columns.")
    names = candidate_columns(table) if every else asked
    if len(names) > 1 and not every:
        names = table.distinct(names, "--column")
    chosen: list[str | None] = [*names] or [None]
    try:
        found = [read(table, name) for name in chosen]
    except InputError as error:
        if error.key != "several_columns":
            raise
        raise ValueError(
            f"{error} To adjust each as a family of its own, give --all-columns; for one family of "
            "all, add --one-family."
        ) from None
    return families.on_one_scale([p for p, _ in found]), [labels for _, labels in found]


def _added(
    parts: Sequence[PValues], result: soric.Discoveries, learned: dict[str, Array]
) -> list[dict[str, Any]]:
    """For each column of p-values, the new columns."""
    added, start = [], 0
    for part in parts:
        own = slice(start, start := start + len(part.values))
        adjusted = None if result.adjusted is None else result.adjusted[own]
        columns = adjusted_columns(part, adjusted, result.rejected[own])
        added.append(columns | {name: part.spread(values[own]) for name, values in learned.items()})
    return added


def _top_rows(
    table: Table,
    parts: Sequence[PValues],
    by: str | None,
    added: list[dict[str, Any]],
    positions: Array,
) -> pl.DataFrame:
    """The strongest tests: what they are, their p-values, and the verdict."""
    label = table.label_column({by, *(part.column for part in parts)})
    frames, start = [], 0
    for part, columns in zip(parts, added, strict=True):
        ranks = np.flatnonzero((positions >= start) & (positions < start + len(part.values)))
        own, start = positions[ranks] - start, start + len(part.values)
        rows = own if part.rows is None else part.rows[own]
        cells = table.take(rows)
        shown: dict[str, Any] = {"row": rows + 1} if label is None else {}
        shown |= {name: cells[name] for name in (by, label) if name is not None}
        values = part.values[own] if part.scale == part.file_scale else cells[part.column]
        own_columns = {part.column: values}
        if len(parts) > 1:
            own_columns = {
                "column": pl.Series([part.column] * len(own), dtype=pl.String),
                "p": values,
            }
        for name, column in columns.items():
            name = fresh_names(own_columns, [name])[0]
            own_columns[name] = (
                column.gather(rows) if isinstance(column, pl.Series) else column[rows]
            )
        shown |= zip(fresh_names(shown, own_columns), own_columns.values(), strict=True)
        frames.append(pl.DataFrame(shown).with_columns(pl.Series("\x1f", ranks)))
    return pl.concat(frames, how="diagonal_relaxed").sort("\x1f").drop("\x1f")
