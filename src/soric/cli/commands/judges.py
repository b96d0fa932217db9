"""Estimate a system's score from a panel of related model judges."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from soric import llm
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, Sheet
from soric.core.display import counted, plain
from soric.core.statements import Note
from soric.llm.joining import named
from soric.llm.runs import read_cluster
from soric.tables import read_table
from soric.tables.evaluations.panels import read_families, read_panel

_COLUMNS = Parameter(group=Group("Columns", sort_key=0))
_REPEATED = Parameter(negative=(), consume_multiple=False, show_default=False)


def command(
    file: InputFile,
    /,
    *,
    bounds: tuple[float, float] | None = None,
    family: Annotated[tuple[str, ...], _REPEATED] = (),
    families: str | None = None,
    baseline: str | None = None,
    null: float | None = None,
    alpha: Alpha = 0.05,
    item: Annotated[str | None, _COLUMNS] = None,
    judge: Annotated[str | None, _COLUMNS] = None,
    score: Annotated[str | None, _COLUMNS] = None,
    truth: Annotated[str | None, _COLUMNS] = None,
    cluster: Annotated[str | None, _COLUMNS] = None,
    leanings: Literal["skewed", "normal"] = "skewed",
    sheet: Annotated[Sheet, _COLUMNS] = None,
    out: Output = TERMINAL,
) -> None:
    """Estimate a system's score from a panel of related model judges.

    The table has a column per judge, or a row per item and judge.

    Args:
        bounds: The least and greatest score that a judge could give, such as 1 7.
        family: NAME=JUDGE,JUDGE puts these judges in one model family. Repeat it for each family.
        families: Instead, a table with columns judge and family.
        baseline: The same judges' scores for another system, to subtract.
        null: The value that the p-value tests, such as 0.5 for a win rate. By default 0.
        item: The column of item ids. By default its name tells.
        judge: With a row per item and judge, the column of judges. By default its name tells.
        score: Likewise, the column of scores.
        truth: A column of trusted scores for some items, empty for the rest. The result is then
            the mean trusted score of all items, and needs neither --bounds nor families.
        cluster: A column that marks items which are not independent, or none if all are.
        leanings: The law of the families' leanings. normal gives a narrower interval.
    """
    if family and families is not None:
        raise ValueError("Give either --family or --families.")
    if truth is None and bounds is None:
        raise ValueError("Give --bounds, the least and greatest score that a judge could give.")
    pairs = _pairs(family) if families is None else read_families(read_table(families))
    column, independent = read_cluster(cluster)
    panel, *others = (
        read_panel(
            read_table(path, sheet=sheet),
            pairs,
            judge=judge,
            item=item,
            score=score,
            truth=truth,
            cluster=column if path == file else None,
        )
        for path in ([file] if baseline is None else [file, baseline])
    )
    facts, notes = {"Input": panel.source}, list(panel.notes)
    subtracted, their_truth = None, None
    for other in others:
        subtracted, their_truth = other.matched_to(panel)
        facts["Baseline"] = other.source
        notes += other.notes
        if spare := len(set(other.items or ()) - set(panel.items or ())):
            text = f"Left out {counted(spare, 'item')} that only {other.source} has."
            notes.append(Note("unmatched", text))
    judged = dict(zip(panel.families, panel.scores.T, strict=True))
    shared: dict[str, Any] = {"baseline": subtracted, "null": null or 0.0, "alpha": alpha}
    shared["cluster"] = cluster if independent else panel.clusters
    trusted = (
        panel.truth if panel.truth is None or their_truth is None else panel.truth - their_truth
    )
    result: llm.JudgedScore | llm.CorrectedMean
    extra: dict[str, Any] = {}
    if bounds is not None:
        result = llm.judges(
            judged, panel.families, bounds=bounds, truth=trusted, leanings=leanings, **shared
        )
        facts["Families"] = ", ".join(f"{k} {mean:.3g}" for k, mean in result.family_means.items())
        if result.bias is not None:
            biases = zip(result.judges, result.bias, strict=True)
            facts["Bias"] = ", ".join(f"{name} {bias:+.2g}" for name, bias in biases)
            extra = {"panel": result.to_dict(), "bias": result.bias, "judges": result.judges}
    if panel.truth is not None:
        result = llm.corrected_mean(
            judged,
            panel.truth,
            baseline_labels=their_truth,
            bounds=bounds,
            **shared,
        )
        facts["Judges"] = f"{named(judged)}, whose own mean is {result.judged_mean:.3g}"
        facts["Labels"] = "column {!r}, which alone gives {:.3g} to {:.3g}".format(
            truth, *result.labels_alone
        )
    facts["Items"] = f"{result.n_items:,}"
    if null is not None or baseline is not None:
        facts["Tested"] = f"whether the {result.labels[0]} is {null or 0:g}"
    read = tuple(filter(None, (file, baseline, families)))
    emit(
        result,
        replace(out, inputs=read),
        facts=facts,
        notes=notes,
        extra={k: plain(v) for k, v in extra.items()},
    )


def _pairs(families: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = []
    for typed in families:
        name, _, members = typed.partition("=")
        judges = [each.strip() for each in members.split(",")]
        if not name.strip() or not all(judges):
            raise ValueError(f"--family is {typed!r}; write it as NAME=JUDGE,JUDGE.")
        pairs += [(each, name.strip()) for each in judges]
    return pairs
