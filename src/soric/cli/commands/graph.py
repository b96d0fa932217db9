"""Test, power or draw a trial's testing plan."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import App, Parameter

from soric.cli import terminal
from soric.cli.commands import _plan_input
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, InputFile, Output, PColumn, PScale, Seed, Sheet
from soric.fwer import GraphDiscoveries, Rejections, SequentialRejections
from soric.plans import Plan, read_plan
from soric.plans.observed import test_table
from soric.tables import find_pvalues, read_table, replacing

command = App(help="Test, power or draw a trial's testing plan.")

PlanFile = Annotated[str, Parameter(help="The plan, a TOML file.")]
NameColumn = Annotated[
    str | None,
    Parameter(help="The column that names the hypotheses. By default, the one that holds them."),
]
Typed = Annotated[
    list[str] | None,
    Parameter(
        name="--p",
        consume_multiple=True,
        help="P-values as NAME=VALUE instead of a file; for looks, NAME=FIRST,SECOND.",
    ),
]
LookColumn = Annotated[
    str | None, Parameter(help="The column that numbers the looks. By default its name tells.")
]
Information = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        help="The information observed at the looks so far: a column, 0.4,0.72 for all hypotheses, "
        "or NAME=0.4,0.72 for each. By default a column's name tells, or the plan's values stand.",
    ),
]

_PICTURES = (".svg", ".pdf", ".png")


def _analyse(
    plan: Plan, file: str | None, typed: list[str] | None, reading: tuple[Any, ...]
) -> tuple[Rejections, dict[str, Any]]:
    """The result, and what `emit` needs to write it beside the input's rows."""
    if (file is None) == (not typed):
        raise ValueError("Give the p-values either as a file or as --p H1=0.01 H2=0.03 ...")
    names, column, scale, sheet, look, information = reading
    if file is None:
        return _plan_input.test_typed(plan, typed or [], scale, information), {}
    table = read_table(file, sheet=sheet)
    pvalues = find_pvalues(table, column, scale, all_rows=True)
    word = information[0] if information and len(information) == 1 else "."
    is_column = not (set("=,.") & set(word) or word.isdecimal())
    observed = word if is_column else _plan_input.typed_information(plan, information)
    result, columns, read = test_table(plan, table, pvalues, names, look, observed)
    return result, {"table": table, "columns": columns, "notes": pvalues.notes, "read": read}


@command.command
def test(
    plan: PlanFile,
    file: InputFile | None = None,
    /,
    *,
    p: Typed = None,
    names: NameColumn = None,
    look: LookColumn = None,
    information: Information = None,
    column: PColumn = None,
    scale: PScale = None,
    sheet: Sheet = None,
    out: Output = TERMINAL,
) -> None:
    """Apply a plan to the p-values in a table that names each hypothesis.

    With interim looks, the table has a row per hypothesis and look so far.
    """
    design = read_plan(plan)
    result, rows = _analyse(design, file, p, (names, column, scale, sheet, look, information))
    notes = (*rows.pop("notes", ()), *design.notes())
    facts = {"Plan": design.title or plan} | ({"Input": rows.pop("read")} if rows else {})
    emit(result, out, facts=facts, notes=notes, **rows)
    if out.json:
        return
    to_stderr = out.path is not None
    if isinstance(result, SequentialRejections):
        table = result.boundaries()
        terminal.say("\nBoundaries, with those to come at the levels now held", stderr=to_stderr)
        cells = zip(*(each.tolist() for each in table.values()), strict=True)
        terminal.show_rows(list(table), cells, stderr=to_stderr)
    if isinstance(result, GraphDiscoveries):
        terminal.say("\n" + "\n".join(result.trace()), stderr=to_stderr)


@command.command
def power(
    plan: PlanFile,
    /,
    *,
    marginal: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    corr: float | None = None,
    draws: int = 100_000,
    seed: Seed = None,
    out: Output = TERMINAL,
) -> None:
    """Simulate a plan's power.

    Args:
        marginal: Powers in place of the plan's: one number for all, or NAME=VALUE for each.
        corr: One correlation for every pair of statistics, in place of the plan's.
        draws: The number of simulated trials.
    """
    design = read_plan(plan)
    if marginal and len(marginal) == 1 and "=" not in marginal[0]:
        marginal = [f"{name}={marginal[0]}" for name in design.graph.endpoints]
    powers = None
    if marginal:
        powers = np.ravel(_plan_input.typed_values(design.graph.endpoints, marginal, "--marginal"))
    result = design.power(powers, corr, n_draws=draws, rng=seed)
    emit(result, out, facts={"Plan": design.title or plan}, notes=design.notes())


@command.command
def draw(
    plan: PlanFile,
    file: InputFile | None = None,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"])],
    levels: bool = False,
    p: Typed = None,
    names: NameColumn = None,
    look: LookColumn = None,
    information: Information = None,
    column: PColumn = None,
    scale: PScale = None,
    sheet: Sheet = None,
) -> None:
    """Draw a plan; with p-values, also after each rejection.

    Args:
        output: The picture to write: .svg, .pdf or .png.
        levels: Show each hypothesis's level instead of its weight.
    """
    if (suffix := Path(output).suffix.lower()) not in _PICTURES:
        raise ValueError(f"-o is {output!r}; its name must end in .svg, .pdf or .png.")
    import matplotlib

    matplotlib.use("Agg")
    design = read_plan(plan)
    if design.families or (file is None and not p):
        figure = design.plot(alpha=design.alpha if levels else None)
    else:
        result, _ = _analyse(design, file, p, (names, column, scale, sheet, look, information))
        figure = result.plot("steps", levels=levels, positions=design.positions or None)
    with replacing(output, inputs=[plan, file or plan]) as stream:
        figure.savefig(
            stream, format=suffix[1:], dpi=min(200, 6000 / max(figure.get_size_inches()))
        )
    for note in design.notes():
        terminal.note(note)
    terminal.say(f"Wrote {output}.", stderr=True)
