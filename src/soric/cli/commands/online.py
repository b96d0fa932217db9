"""Decide tests as they arrive, in a ledger that keeps the FDR guarantee."""

import inspect
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from soric.cli import terminal
from soric.cli.options import TERMINAL, Alpha, Json, Output, Sheet
from soric.core.display import counted
from soric.ledger import Decision, Ledger
from soric.ledger.streams import RULES
from soric.ledger.typed import as_recorded, test_file, typed_pvalue

command = App(name="online", help=__doc__)

LedgerFile = Annotated[str, Parameter(help="The ledger's file.")]
Method = Literal["lord", "lond", "saffron", "addis", "alpha-investing", "elond"]
Scale = Literal["p", "log", "neglog10", "e"]


@command.command
def init(
    ledger: LedgerFile,
    /,
    *,
    method: Method = "lord",
    alpha: Alpha = 0.05,
    w0: float | None = None,
    lambda_: Annotated[float | None, Parameter(name="--lambda")] = None,
    tau: float | None = None,
    gamma: str | None = None,
    dependence: Literal["positive", "any"] | None = None,
    json: Json = False,
) -> None:
    """Make a new ledger. Its settings never change.

    Args:
        method: The rule. Use lond for dependent or overlapping tests, and elond for e-values.
        w0: The initial wealth, at most the level.
        lambda_: For saffron and addis, the largest p-value that is a candidate.
        tau: For addis, the p-value above which a test is discarded.
        gamma: How the level is spread over time: log, power, or an exponent above 1.
        dependence: For lond, how the tests may depend on each other. By default, positive.
    """
    given = {"w0": w0, "lambda_": lambda_, "tau": tau, "gamma": gamma, "dependence": dependence}
    options: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
    with suppress(ValueError):  # Otherwise it is a name, or was not given.
        options["gamma"] = float(gamma or "")
    if unknown := options.keys() - inspect.signature(RULES[method]).parameters.keys():
        raise ValueError(f"--{min(unknown).rstrip('_')} is not an option of {method}.")
    made = Ledger.create(ledger, RULES[method](alpha=alpha, **options))
    promise = made.result().guarantee
    if json:
        facts = {"next_level": made.level, "guarantee": promise.to_dict()}
        terminal.print_json({**made.settings, **facts})
        return
    opening = promise.qualified(f"Made {ledger}: {method}, {promise}")
    terminal.say(f"{opening}. The first level is {made.level:.4g}.")
    terminal.say("\n".join(f"Assumes: {sentence}" for sentence in promise.assumptions))


@command.command
def start(ledger: LedgerFile, id: str, /, *, json: Json = False) -> None:
    """Begin a test whose value comes later, and fix its level (lond and elond).

    Args:
        id: The test's id, to be given to `soric online test` with its value.
    """
    level = Ledger(ledger).start(id)
    if json:
        terminal.print_json({"id": id, "level": level})
    else:
        terminal.say(f"{id}: started at level {level:.4g}")


@command.command
def test(
    ledger: LedgerFile,
    id: str | None = None,
    value: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    file: str | None = None,
    id_column: str | None = None,
    column: str | None = None,
    scale: Scale | None = None,
    sheet: Sheet = None,
    check_order: Annotated[bool, Parameter(negative="--no-check-order")] = True,
    json: Json = False,
) -> None:
    """Decide one test, or a file of them, and record it. Repeating a test is harmless.

    Args:
        id: The test's id.
        value: Its p-value, or for elond its e-value.
        file: Instead, a table of ids and values, tested in the order of its rows.
        id_column: The file's column of ids. By default its name tells.
        column: The file's column of values. By default its name tells.
        scale: What a value is: p, ln p or -log10 p; for elond, e or ln e.
        check_order: Refuse a file that is sorted by its values, or nearly.
    """
    if (id is None, value is None) != (file is not None,) * 2:
        raise ValueError("Give a test's id and its value, or else --file.")
    opened = Ledger(ledger)
    if file is not None:
        decisions, notes = test_file(opened, file, id_column, column, scale, sheet, check_order)
        for note in notes:
            terminal.note(note)
        _show_many(decisions, json)
        return
    try:
        number = float(value or "") if _takes_other(opened, scale) else typed_pvalue(value or "")
    except ValueError:
        raise ValueError(f"The value {value!r} is not a number such as 0.003 or 3e-3.") from None
    if not _takes_other(opened, scale):
        (number,) = as_recorded(opened, [id or ""], [value or ""], [number])
    found = opened.test(id or "", number, scale=scale)
    if json:
        terminal.print_json(asdict(found))
    else:
        verdict = "rejected" if found.rejected else "not rejected"
        facts = f"test {found.turn:,}, {found.scale} = {found.value:.4g}, level {found.level:.4g}"
        terminal.say(f"{found.id}: {verdict} ({facts})")


def _takes_other(ledger: Ledger, scale: str | None) -> bool:
    """Whether the values are anything but plain p-values."""
    return scale not in (None, "p") or ledger.settings.get("method") == "elond"


def _show_many(decisions: list[Decision], json: bool) -> None:
    found = [each for each in decisions if each.rejected]
    if json:
        terminal.print_json({"n_rejected": len(found), "decisions": list(map(asdict, decisions))})
        return
    terminal.say(f"{len(found):,} of the file's {len(decisions):,} tests are rejected.")
    if found:
        rows = [(each.turn, each.id, each.value, each.level) for each in found[:10]]
        terminal.show_rows(("turn", "id", found[0].scale, "level"), rows)
    if len(found) > 10:
        terminal.say("... soric online export lists them all.", style="dim")


@command.command
def status(ledger: LedgerFile, /, *, out: Output = TERMINAL) -> None:
    """Show a ledger's discoveries, guarantee and next level."""
    from soric.cli.emit import emit

    opened = Ledger(ledger)
    result = opened.result()
    record, facts = {**result.to_dict(rows=False), "settings": opened.settings}, {}
    record["discoveries"] = result.labels[result.rejected]
    if opened.settings["kind"] == "online":
        record |= {"next_level": (level := opened.level), "n_open": result.n_missing}
        facts["Next level"] = f"{level:.4g}"
        if result.n_missing:
            facts["Still open"] = f"{result.n_missing:,}"
    emit(result, out, facts=facts, record=record)


@command.command
def check(ledger: LedgerFile, /, *, json: Json = False) -> None:
    """Check every record of a ledger, and repeat every decision in it."""
    n_events = Ledger(ledger).check()
    if json:
        terminal.print_json({"n_events": n_events})
    else:
        terminal.say(f"{ledger} is whole: {counted(n_events, 'event')} checked.")


@command.command
def export(
    ledger: LedgerFile,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"])] = "-",
) -> None:
    """Write a ledger's whole history as a table.

    Args:
        output: A .csv, .tsv, .parquet or .xlsx file; by default standard output.
    """
    from soric.tables import write_frame

    write_frame(Ledger(ledger).to_frame(), output, inputs=[ledger])
