"""Watch A/B tests as often as you like, from users, summaries or counts."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import polars as pl
from cyclopts import Group, Parameter

from soric.cli import pictures
from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, Sheet, as_flag
from soric.core.checks import Alternative
from soric.core.statements import worded_by
from soric.experiments import Comparisons, analyze, from_summaries
from soric.sequential import TwoProportions
from soric.tables import read_table
from soric.tables.experiments import Columns, read_experiments

_BY_NAME = Columns()
_COLUMNS = Parameter(name="*", group=Group("Columns, where their names do not tell", sort_key=0))


def command(
    file: InputFile,
    /,
    *,
    alpha: Alpha = 0.05,
    control: str | None = None,
    counts: Literal["daily", "cumulative"] | None = None,
    split: str | None = None,
    planned_n: int | None = None,
    margin: tuple[str, ...] = (),
    lower_is_better: tuple[str, ...] = (),
    alternative: Alternative = "two-sided",
    method: Literal["mixture", "plugin"] | None = None,
    baseline: float | None = None,
    effect: float | None = None,
    m: int | None = None,
    plot: str | None = None,
    sheet: Sheet = None,
    columns: Annotated[Columns, _COLUMNS] = _BY_NAME,
    out: Output = TERMINAL,
) -> None:
    """Watch A/B tests as often as you like, from users, summaries or counts.

    The table has a row per user (give --metric), or per experiment, day and arm, with users and
    either conversions or a mean and variance. A wide table has the control's beside them, as in
    control_users and treatment_users. Effects are treatment minus control.

    Args:
        control: The control's label, where it is not named like control or A.
        counts: Whether a row holds that day's new users or the totals so far. By default the
            day's, unless they look like totals.
        split: The planned shares: 0.1 for the treatment's, 90/10 with the control's first, or
            control=90,new=10. By default a split within 45/55 is tested against even.
        planned_n: The users planned over all arms. Intervals then end about a third narrower.
        margin: A guardrail and the loss tolerated, as spend=0.5 or spend=2%. Repeat it for more.
        lower_is_better: A guardrail for which a rise is the loss.
        alternative: greater looks only for a treatment that beats its control.
        method: For counts, the e-process.
        baseline: For counts, the control's rate that you expected; it goes with --effect.
        effect: For counts, the difference of rates that you expected, to tune the test for.
        m: The number of comparisons planned, where some have not begun.
        plot: Draw the lifts over time to this .png, .svg or .pdf file.
    """
    pictures.check_outputs({"--plot": plot}, {}, [file], out)
    if baseline is not None and effect is None:
        raise ValueError("--baseline tunes the test together with --effect; give that too.")
    tuned = method is not None or effect is not None
    test = TwoProportions(method=method, effect=effect, baseline=baseline) if tuned else None
    shared: dict[str, Any] = {"control": control, "split": _split(split), "planned_n": planned_n}
    shared |= {"margin": _margins(margin), "lower_is_better": lower_is_better}
    shared |= {"alternative": alternative, "m": m, "alpha": alpha}
    table = read_table(file, sheet=sheet)
    with worded_by(_flag):
        read = read_experiments(table, columns)
        if read.options is None:
            result = from_summaries(
                read.data,
                cumulative=None if counts is None else counts == "cumulative",
                test=test,
                where=lambda row: table.where(row % len(table)),
                **shared,
            )
        elif tuned or counts:
            raise ValueError("--counts, --method and --effect are not for a row per user.")
        else:
            result = analyze(read.data, **read.options, **shared)
    if plot is not None:
        pictures.draw(result, None, plot)
    controls = [str(label) for label in dict.fromkeys(result.control) if label is not None]
    used = (f"{role} {', '.join(map(repr, names))}" for role, names in read.used.items() if names)
    emit(
        result,
        out,
        facts={"Columns": "; ".join(used), "Control": ", ".join(map(repr, controls[:10]))},
        notes=[*table.notes, *read.notes],
        columns=result.to_frame("polars").drop("label"),
        top=_leading(result, out.n_rows),
        extra={"columns": read.used},
    )


def _flag(keyword: str, value: Any) -> str:
    if keyword == "cumulative":
        return "--counts cumulative" if value else "--counts daily"
    return as_flag({"metrics": "metric"}, keyword, value)


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} has {text!r}, which is not a number. See --help.") from None


def _split(text: str | None) -> Any:
    if text is None:
        return None
    if "=" in text:
        pairs = (part.rpartition("=") for part in text.split(","))
        return {arm: _number(share, "--split") for arm, _, share in pairs}
    shares = [_number(part, "--split") for part in re.split("[/:]", text)]
    return shares[0] if len(shares) == 1 else shares


def _margins(texts: Sequence[str]) -> Any:
    margins = {
        metric: size if size.endswith("%") else _number(size, "--margin")
        for metric, _, size in (text.rpartition("=") for text in texts)
    }
    return margins[""] if list(margins) == [""] else margins or None


def _leading(result: Comparisons, count: int) -> pl.DataFrame:
    """The clearest rows, with the columns that fit a terminal and the lift in percent."""
    rows: pl.DataFrame = result.to_frame("polars")[result.leading_rows(count)]
    lifts = (
        (100 * pl.col(name)).alias(shown)
        for name, shown in (("lift", "lift %"), ("lift_lower", "from"), ("lift_upper", "to"))
    )
    first = pl.col("label").alias("comparison")
    return rows.select(first, "n", "estimate", "lower", "upper", *lifts, "adjusted", "verdict")
