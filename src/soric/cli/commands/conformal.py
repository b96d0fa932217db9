"""Add prediction intervals to a table of predictions."""

import copy
from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter

from soric.cli.emit import emit
from soric.cli.options import TERMINAL, Alpha, InputFile, Output, Seed
from soric.core.display import counted
from soric.core.statements import option
from soric.tables import read_table, read_text, replacing
from soric.tables.predictions import (
    group_name,
    read_days,
    read_predictions,
    read_series,
    read_truth,
)
from soric.tables.writing import check_destination


def _load(path: str) -> Any:
    from soric import storage
    from soric.conformal import saved

    return storage.loads(read_text(path), saved.READERS, path)


def _running(stored: Any, options: dict[str, Any], new: str | None) -> Any:
    """A new adaptive state, or the saved one if the options agree with it."""
    from soric.conformal import Adaptive

    if stored is None:
        return Adaptive(**options)
    if not isinstance(stored, Adaptive):
        raise ValueError("That calibration was saved without --adaptive.")
    if new is None:
        raise ValueError("Give the table of the rows that come next too.")
    if changed := [name for name, value in options.items() if stored.settings[name] != value]:
        raise ValueError(f"--{changed[0]} is fixed once saved, at {stored.settings[changed[0]]}.")
    return stored


def _over_time(
    running: Any,
    sources: list[Any],
    prediction: str | None,
    truth: str | None,
    save: str | None,
    out: Output,
) -> None:
    """Run through the tables in turn, and deliver the intervals of the last."""
    facts: dict[str, str] = {}
    notes: list[str] = []
    for number, (path, sheet) in enumerate(sources):
        table, last = read_table(path, sheet=sheet), number == len(sources) - 1
        continues = number > 0 or running.n_times > 0
        predictions, y, described = read_series(table, prediction, truth, needed=not continues)
        facts["Series" if last else "History"] = f"{table.name}: {described}"
        notes += table.notes
        # Rows at the end with no true value are left out of the saved state, to be given again.
        n_known = int(np.flatnonzero(~np.isnan(y)).max(initial=-1)) + 1
        kept = copy.copy(running) if last and save else None
        result = running.run(predictions, y)
        running.update(y[n_known:])
    if save and kept:
        kept.run(predictions[:n_known], y[:n_known])
        with replacing(save, inputs=[path for path, _ in sources]) as stream:
            stream.write(kept.to_json().encode())
    summary, limits = result.summary(), {"lower": result.lower, "upper": result.upper}
    facts["Width"] = (
        f"median {summary['median_width'] or 0:.4g}; {summary['n_infinite']:,} infinite"
    )
    if not np.isnan(result.realised_coverage):
        facts["Covered"] = f"{result.realised_coverage:.3f} of the known values"
    shown = {"row": np.arange(1, len(table) + 1), "prediction": predictions, **limits}
    top = {name: values[max(0, len(table) - out.n_rows) :] for name, values in shown.items()}
    emit(result, out, facts=facts, notes=notes, table=table, columns=limits, top=top)


def _saved(
    calibration: Any, path: str, roles: dict[str, str | None]
) -> tuple[Any, dict[str, str | None]]:
    """A saved calibration, and the columns that it needs besides those that were named."""
    from soric.conformal import IntervalCalibration

    if not isinstance(calibration, IntervalCalibration):
        raise ValueError(f"{path} calibrates a classifier; this command makes intervals only.")
    needs = {
        "prediction": not calibration.quantiles,
        "lower": calibration.quantiles,
        "upper": calibration.quantiles,
        "error_scale": calibration.scaled,
        "group": calibration.design.grouped,
        "weights": calibration.design.shifted,
    }
    if extra := [role for role in roles if not needs[role]]:
        raise ValueError(
            f"{path} was calibrated without {option(extra[0])}, so it cannot use one now."
        )
    return calibration, {role: roles.get(role) for role, needed in needs.items() if needed}


def command(
    calibration: str,
    new: InputFile | None = None,
    /,
    *,
    alpha: Alpha | None = None,
    truth: str | None = None,
    prediction: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    error_scale: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    estimated: bool = False,
    drift: float | None = None,
    robust: Annotated[bool, Parameter(negative="--no-robust")] = True,
    adaptive: bool = False,
    method: Literal["tracking", "aci"] | None = None,
    delay: int | None = None,
    per_tail: bool = False,
    randomize: bool = False,
    seed: Seed = None,
    save: str | None = None,
    sheet: str | None = None,
    new_sheet: str | None = None,
    out: Output = TERMINAL,
) -> None:
    """Add prediction intervals to a table of predictions.

    Args:
        calibration: A table of held-out predictions and true values, or a saved .json.
        new: The table of new predictions. With --adaptive, the rows that come next, if any.
        alpha: The chance of a miss; by default 0.1.
        truth: The column of true values. By default its name tells.
        prediction: The column of predictions, in both tables. By default its name tells.
        lower: In place of --prediction, the column of a predicted lower quantile.
        upper: The column of the upper quantile that goes with --lower.
        error_scale: A column of predicted error sizes, which the widths then follow.
        group: A column of labels; coverage then holds within each group.
        weights: Under covariate shift, a column of density ratios, new over calibration.
        estimated: Those ratios are estimates, which weakens the guarantee.
        drift: A rate, such as 0.99, at which older rows (those above) lose weight.
        robust: Where the rows behave as a time series, calibrate at a fraction of alpha, or
            refuse too strong a drift.
        adaptive: The rows are a time series, oldest first. Each interval uses earlier rows alone,
            and coverage holds in the long run under any drift. True values may be missing.
        method: With --adaptive, quantile tracking (the default) or adaptive conformal inference.
        delay: With --adaptive, how many further rows pass before a true value is known.
        per_tail: Calibrate each tail by itself, at alpha / 2.
        randomize: Make coverage exactly 1 - alpha, in place of at least that.
        save: Write the calibration to this .json file, to use in place of the table later.
        sheet: The sheet of the calibration workbook, by name or position.
        new_sheet: The sheet of the new workbook.
    """
    from soric.conformal import Adaptive, IntervalCalibration

    if calibration == new == "-":
        raise ValueError("Only one of the two tables can come from standard input.")
    if save is not None:
        if not save.lower().endswith(".json"):
            raise ValueError(f"--save is {save!r}; its name must end in .json.")
        check_destination(save, [name for name in (calibration, new) if name])
    named = {"prediction": prediction, "lower": lower, "upper": upper, "error_scale": error_scale}
    named |= {"group": group, "weights": weights}
    roles: dict[str, str | None] = {role: name for role, name in named.items() if name is not None}
    notes: tuple[str, ...] = ()
    stored = _load(calibration) if calibration.lower().endswith((".json", ".json.gz")) else None
    if adaptive or isinstance(stored, Adaptive):
        if roles.keys() - {"prediction"} or estimated or per_tail or randomize or drift is not None:
            raise ValueError(
                "--adaptive takes one column of predictions, and no weights or groups."
            )
        given = {"alpha": alpha, "method": method, "delay": delay}
        running = _running(stored, {k: v for k, v in given.items() if v is not None}, new)
        sources = [(calibration, sheet)] * (stored is None) + [(new, new_sheet)] * bool(new)
        _over_time(running, sources, prediction, truth, save, out)
        return
    if method is not None or delay is not None:
        raise ValueError("--method and --delay belong to --adaptive; give that too.")
    if new is None:
        raise ValueError("Give the table of new predictions too, or --adaptive for a time series.")
    if stored is not None:
        if per_tail or estimated or drift is not None or truth is not None or not robust:
            raise ValueError(
                "--truth, --per-tail, --estimated, --drift and --no-robust are fixed once saved."
            )
        held, roles = _saved(stored, calibration, roles)
        source = calibration
    else:
        if (lower is None) != (upper is None) or (lower is not None and prediction is not None):
            raise ValueError("Give either --prediction, or both --lower and --upper.")
        if estimated and weights is None:
            raise ValueError("--estimated describes the ratios in --weights; give that too.")
        roles = roles if lower is not None else {"prediction": prediction} | roles
        past = read_table(calibration, sheet=sheet)
        predictions, others, described = read_predictions(past, roles)
        y, truth = read_truth(past, truth, predictions, complete=True)
        days, dated = read_days(past) if robust else (None, None)
        described += f", dates {dated!r}" * bool(dated)
        held = IntervalCalibration(
            predictions,
            y,
            symmetric=not per_tail,
            estimated=estimated,
            drift=drift,
            robust=robust,
            dates=days,
            **others,
        )
        source, notes = f"{past.name}: {truth}, {described}", past.notes
    table = read_table(new, sheet=new_sheet)
    predictions, others, described = read_predictions(table, roles)
    if "groups" in others:  # Cells are text, and a calibration saved from Python may hold numbers.
        by_text = {group_name(label): label for label in held.design.rows}
        others["groups"] = [by_text.get(text, text) for text in others["groups"]]
    result = held.predict_interval(
        predictions, alpha=alpha or 0.1, randomize=randomize, rng=seed, **others
    )
    if save is not None:
        with replacing(save, inputs=[calibration, new]) as stream:
            stream.write(held.to_json().encode())
    summary, points = result.summary(), counted(held.design.size, "calibration point")
    median = summary["median_width"] or 0
    limits = {"lower": result.lower, "upper": result.upper}
    shown: dict[str, Any] = {"row": np.arange(1, len(table) + 1)}
    shown |= {"group": others["groups"]} if "groups" in others else {}
    shown |= limits if result.estimate is None else {"prediction": result.estimate, **limits}
    emit(
        result,
        out,
        headline=f"{counted(len(table), 'interval')} from {points}, with {result.guarantee}",
        facts={
            "Calibration": source,
            "New": f"{table.name}: {described}",
            "Width": f"median {median:.4g}; {summary['n_infinite']:,} infinite",
        },
        notes=notes,
        table=table,
        columns=limits,
        top={name: values[: out.n_rows] for name, values in shown.items()},
    )
