"""Calibrate a confidence threshold on labelled claims, and filter new answers with it."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, Sheet
from soric.core.arrays import Array, Floats
from soric.core.dates import oldest_first
from soric.core.inputs import as_groups
from soric.llm import factuality
from soric.tables import Table, read_table, replacing
from soric.tables.evaluations.values import score_column
from soric.tables.predictions import read_days
from soric.tables.writing import check_destination

command = App(help="Keep only the claims that leave most answers wholly true.")


def _claims(table: Table, answer: str | None, confidence: str | None) -> tuple[Array, Floats, str]:
    if not len(table):
        raise ValueError(f"{table.name} has no claims.")
    answer = table.choose(answer, "answer", option="--answer")
    confidence = table.choose(confidence, "confidence", option="--confidence")
    return (
        table.labels(answer, missing="raise"),
        table.numbers(confidence, missing="raise"),
        f"answers in {answer!r}, confidences in {confidence!r}",
    )


def _days(table: Table, column: str | None) -> tuple[Array | None, str | None]:
    days, name = read_days(table, column)
    if column is not None and days is None:
        raise ValueError(f"--dates is {column!r}, but that column has no dates such as 2024-01-31.")
    # Dates in no order, under another name, are what the claims are about: a birthday, say.
    if days is None or (name != table.role("time", column) and oldest_first(days) is None):
        return None, None
    return days, name


@command.command
def calibrate(
    file: InputFile,
    /,
    *,
    save: str,
    alpha: Alpha = 0.1,
    answer: str | None = None,
    confidence: str | None = None,
    correct: str | None = None,
    dates: str | None = None,
    robust: Annotated[bool, Parameter(negative="--no-robust")] = True,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Find the threshold from a table with one labelled claim in each row.

    -o writes each answer's highest confidence in a false claim.

    Args:
        save: Write the calibration here, as JSON.
        answer: The column that says which answer a claim belongs to.
        confidence: The column of confidences.
        correct: The column of labels: true or false, yes or no, 1 or 0.
        dates: The column of dates; by default one with a usual name, or whose dates are in order.
            Even a faint trend then counts.
        robust: Where the answers behave as a time series, calibrate at a fraction of alpha.
    """
    if save == "-":
        raise ValueError("--save needs a file name.")
    check_destination(save, [file])
    if Path(save).resolve() in (Path(name).resolve() for name in (out.path, out.report) if name):
        raise ValueError("--save needs a file of its own, apart from -o and --report.")
    table = read_table(file, sheet=sheet)
    answers, confidences, used = _claims(table, answer, confidence)
    correct = table.choose(correct, "correct", option="--correct")
    truth = score_column(table, correct)
    table.refuse(correct, (truth != 0) & (truth != 1), "but it must be true or false.")
    days, dated = _days(table, dates) if robust or dates else (None, None)
    used += f", dates in {dated!r}" * bool(dated)
    result = factuality.calibrate(
        confidences, truth, answers=answers, alpha=alpha, robust=robust, dates=days
    )
    with replacing(save, inputs=[file]) as stream:
        stream.write(result.to_json().encode())
    facts = {"Input": f"{used}, labels in {correct!r}", "Saved": save}
    record = result.to_dict(rows=False)
    rows = {"answer": as_groups(answers, "answers")[1], "score": result.scores}
    worst = {name: values[result.leading_rows(out.n_rows)] for name, values in rows.items()}
    emit(result, out, facts=facts, notes=table.notes, columns=rows, top=worst, record=record)


@command.command(name="filter")
def filter_claims(
    file: InputFile,
    /,
    *,
    calibration: str,
    answer: str | None = None,
    confidence: str | None = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Mark which claims of new answers to keep. -o writes every row, with a column kept.

    Args:
        calibration: The file that calibrate saved.
        answer: The column that says which answer a claim belongs to.
        confidence: The column of confidences.
    """
    saved, table = factuality.load(calibration), read_table(file, sheet=sheet)
    answers, confidences, used = _claims(table, answer, confidence)
    result = saved.filter(confidences, answers=answers)
    facts = {
        "Input": used,
        "Threshold": f"{result.threshold:g}",
        "Emptied": f"{result.n_emptied:,} of the answers lost every claim",
    }
    emit(result, out, facts=facts, table=table, columns={"kept": result.kept})
