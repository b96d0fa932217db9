"""Quantiles, risk control, selection and outliers on the series in R's packages."""

from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.real_data import Job, Outcome
from benchmarks.real_data.series import forecasts, tables
from soric import Declined, conformal
from soric.audit.scoring import score_rejections

TITLE = "Other conformal calls on series"
DATA = (
    "The same series, with 30 to 1,000 rows to calibrate. A run is one table's mean over the calls "
    "that answer. `risk_control` chooses a limit for the errors, `select` the times above the "
    "calibration's median, and `outliers` finds a planted tenth. The peer is each call with "
    "`robust=False`. Widths are a table's median, as a multiple of the peer's."
)
ROWS = 30, 60, 100, 300, 1000


def quantiles(held, past, new, later, **options):
    lower, upper = (
        conformal.PredictiveDistribution(held, past, **options).quantile(new, [0.05, 0.95]).T
    )
    return np.mean((later < lower) | (later > upper)), upper[0] - lower[0]


def risk_control(held, past, new, later, **options):
    errors = abs(past - held)
    limits = np.append(np.linspace(0, 20 * errors.max(), 1000), np.inf)
    losses = pd.DataFrame(errors.to_numpy()[:, None] > limits, errors.index)
    limit = limits[conformal.risk_control(losses, **options).index]
    return np.mean(abs(later - new) > limit), limit


def select(held, past, new, later, **options):
    found = conformal.select(held, past, new, above=past.median(), alpha=0.1, **options)
    return score_rejections(found.rejected, later > past.median(), "FDR")


def outliers(held, past, new, later, **options):
    errors, planted = abs(past - held), np.arange(len(new)) % 10 == 0
    scores = abs(later - new) + 3 * errors.max() * planted
    found = conformal.outliers(errors, scores, alpha=0.1, **options)
    return score_rejections(found.rejected, planted, "FDR")


def trial(task, y, predictions, dated):
    """Our error and power, NaN if declined, then the textbook's."""
    (_, past, later), (_, held, new) = np.split(y[0], 3), np.split(predictions[0], 3)
    data = held, pd.Series(past, np.arange(len(past)).astype("datetime64[D]") if dated else None)
    usual = task(*data, new, later, robust=False)
    with suppress(Declined):
        return *task(*data, new, later), *usual
    return np.nan, np.nan, *usual


def job(task, method, error_rate, cases, dated):
    runs = pd.DataFrame(
        [(table, *trial(task, *case, dated)) for table, case in cases],
        columns=["table", "error", "power", "usual_error", "usual_power"],
    )
    means, work = runs.groupby("table").mean(), "with dates" if dated else "undated"
    if widths := error_rate != "FDR":
        ratios = runs.power / runs.usual_power.replace(0, np.nan)
        means = means.assign(power=ratios.groupby(runs.table).median(), usual_power=1.0)
    return Job(
        f"{work} ({runs.error.isna().mean():.0%} declined)",
        error_rate,
        0.1,
        Outcome(f"conformal.{method}", list(means.error), list(means.power)),
        Outcome("Textbook", list(means.usual_error), list(means.usual_power)),
        "width" if widths else "power",
        not widths,
    )


def run(folder):
    cases = [
        (table, case)
        for table, columns in enumerate(tables())
        for values, n in product(columns, ROWS)
        if len(values) == 1 and values.shape[1] > 3 * n
        for case in forecasts(values, n)
    ]
    tasks = [
        (quantiles, "PredictiveDistribution", "miscoverage"),
        (risk_control, "risk_control", "risk"),
        (select, "select", "FDR"),
        (outliers, "outliers", "FDR"),
    ]
    for task, dated in product(tasks, (True, False)):
        yield job(*task, cases, dated)
