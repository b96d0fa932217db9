"""Find the features whose effect shows in at least r of several studies."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from cyclopts import Parameter

from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, Output, PColumn, PScale, Sheet
from soric.core.arrays import Bools
from soric.core.display import counted
from soric.tables import read_table
from soric.tables.clutter import lone_label_notes
from soric.tables.columns import quoted
from soric.tables.studies import join_studies
from soric.tables.writing import fresh_names

_MOST_STUDIES = 1000


def command(
    *files: Annotated[str, Parameter(help="Two or more tables, one per study.")],
    key: str | None = None,
    r: int = 2,
    alpha: Alpha = 0.05,
    combine: Literal["bonferroni", "simes", "fisher", "stouffer"] = "bonferroni",
    independent: bool = False,
    effect: str | None = None,
    either_direction: bool = False,
    dependence: Literal["positive", "any"] = "positive",
    missing: Literal["omit", "count", "raise"] = "count",
    m: int | None = None,
    column: PColumn = None,
    scale: PScale = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Find the features whose effect shows in at least r of several studies.

    Args:
        key: The column that names the features in every table. By default its name tells.
        r: How many studies must show an effect.
        combine: Bonferroni allows overlapping studies; Fisher and Stouffer need independent ones.
        independent: The studies share no subjects. This finds far more.
        effect: A column of signed effects, in which the studies must agree. By default the
            tables' own, if all have one.
        either_direction: Ignore signs, so that opposite effects replicate too.
        dependence: Between features: positive (BH) or any (BY).
        missing: Count a feature that a study lacks as p = 1 there, which is safe even if the
            study dropped it for its p-value; judge it by the other studies; or refuse it.
        m: The number of features tested, if some are in none of the tables.
    """
    from soric.structured import replicability

    if not 2 <= len(files) <= _MOST_STUDIES:
        raise ValueError(f"Give 2 to {_MOST_STUDIES:,} tables, one per study, not {len(files)}.")
    tables = [read_table(file, sheet=sheet) for file in files]
    studies = join_studies(tables, key, column, scale, missing)
    pvalues, features, P, common = studies.pvalues, studies.features, studies.P, studies.scale
    absent, key = np.isnan(P), studies.key
    effects, signed, n_turned = (None, [], 0) if either_direction else studies.effects(effect)
    result = replicability(
        P,
        r=r,
        combine=combine,
        effects=effects,
        independent=independent,
        dependence=dependence,
        alpha=alpha,
        m=m,
        scale=common,
        missing=missing,
    )

    names, prefix = studies.names, "p" if common == "p" else "neglog10_p"
    result = replace(result, labels=features.to_numpy(), studies=np.array(names))  # For the plot.
    added: dict[str, Any] = {f"{prefix}_{name}": P[:, study] for study, name in enumerate(names)}
    added |= {"n_studies": result.n_studies, f"{prefix}_conjunction": result.p}
    added |= {f"{prefix}_adjusted": result.adjusted, "rejected": result.rejected}
    added |= {} if result.direction is None else {"direction": result.direction}
    columns = pl.DataFrame(
        {key: features} | dict(zip(fresh_names([key], added), added.values(), strict=True)),
        nan_to_null=True,
    )
    incomplete = absent.any(axis=1)
    facts = {
        f"Study {study + 1}": f"{table.name}, {each.description}"
        + _lacking(features, absent[:, study])
        for study, (table, each) in enumerate(zip(tables, pvalues, strict=True))
    }
    notes = [f"{t.name}: {note}" for t, p in zip(tables, pvalues, strict=True) for note in p.notes]
    if signed:
        facts["Signs"] = ", ".join(map(quoted, dict.fromkeys(signed)))
    if n_turned:
        notes.append(
            f"Reversed: {counted(n_turned, 'effect')} given for the other allele. Directions are "
            "for the effect allele of the first study that has the variant."
        )
    if not independent:
        notes.append("If the studies share no subjects, --independent finds far more.")
    if absent.all(axis=1).any():
        notes += [note for table in tables for note in lone_label_notes(table)]
    if count := int(np.count_nonzero(incomplete)):
        notes.append(f"Absent from some study: {counted(count, 'feature')}; see n_studies in -o.")
    emit(
        result,
        out,
        headline=f"{result.n_rejected:,} of {counted(result.m, 'feature')} replicate in at least "
        f"{r} of {len(tables)} studies{'' if signed else ', in either direction'}",
        facts=facts,
        notes=notes,
        columns=columns,
        as_typed=[key],
        top=columns[result.leading_rows(out.n_rows + 1)],
        record=result.to_dict(rows=False),
        extra={
            "key": key,
            "n_incomplete": count,
            "n_absent": dict(zip(names, absent.sum(axis=0).tolist(), strict=True)),
        },
    )


def _lacking(features: pl.Series, absent: Bools) -> str:
    count = int(np.count_nonzero(absent))
    examples = ", ".join(features.filter(absent).head(3)) + ", ..." * (count > 3)
    return f"; lacks {counted(count, 'feature')} ({examples})" if count else ""
