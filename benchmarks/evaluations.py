"""Arena votes beside evalica, and corrected means beside ppi-python."""

import tempfile
from functools import partial
from pathlib import Path

import evalica
import numpy as np
import polars as pl
from ppi_py import ppi_mean_ci
from scipy.special import expit

from benchmarks.harness import at_most, lead, speedup, timed, traced_megabytes
from soric import llm
from soric.cli import run as soric

TITLE = "Arena votes and judges"
PEERS = ("evalica", "ppi-python")


def votes(count, models):
    rng = np.random.default_rng(0)
    strength, left = rng.normal(0, 0.7, models), rng.integers(models, size=count)
    right = (left + rng.integers(1, models, size=count)) % models
    return left, right, rng.random(count) < expit(strength[left] - strength[right])


def arenas():
    for count, models in ((10**4, 50), (10**6, 200)):
        left, right, won = votes(count, models)
        winner = np.array(["right", "left"], dtype=object)[won * 1]
        names = np.array([f"model-{number:03}" for number in range(models)], dtype=object)
        sides = [names[left].tolist(), names[right].tolist()]
        outcomes = [evalica.Winner.X if each else evalica.Winner.Y for each in won]
        repeats = 15 if count < 10**6 else 2
        theirs, fit = timed(partial(evalica.bradley_terry, *sides, outcomes), repeats)
        ours, found = timed(partial(llm.arena, names[left], names[right], winner), repeats)
        logs = np.log(fit.scores[names].to_numpy())
        answers = f"strengths within {np.abs(found.strength - logs + logs.mean()).max():.0e}"
        work = f"Arena ranks: {count:,} votes on {models} models"
        yield lead(speedup(work, ours, {"evalica (strengths only)": theirs}, 2, answers))
    voter = np.random.default_rng(1).integers(50_000, size=count)
    clustered = partial(llm.arena, left, right, winner, cluster=voter)
    whole = timed(clustered, repeats=1)[0]
    tenth = (each[: count // 10] for each in (left, right, winner))
    part = timed(partial(llm.arena, *tenth, cluster=voter[: count // 10] // 10))[0]
    yield at_most("Those votes, clustered by 50,000 voters", whole, None, "s")
    yield at_most("That against a tenth of the votes: time", whole / part, 15, "times")
    yield at_most("That: memory beyond the input", traced_megabytes(clustered), 400, "MB")
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "votes.csv"), Path(folder, "ranks.csv")
        columns = {"left": sides[0], "right": sides[1], "winner": winner.tolist(), "voter": voter}
        pl.DataFrame(columns).write_csv(path)
        spent = timed(lambda: soric(["compare", str(path), "-o", str(out)]), 1, warm=False)[0]
    yield at_most("That from a CSV file through `soric compare`", spent, None, "s")


def corrected_means():
    rng = np.random.default_rng(0)
    for size, count in ((2000, 200), (10**6, 10**4)):
        truth = rng.random(size) < 0.6
        judged = expit(2 * truth + rng.standard_normal(size))
        labels = np.where(np.arange(size) < count, truth, np.nan)
        ours, found = timed(partial(llm.corrected_mean, judged, labels), 7)
        parts = labels[:count], judged[:count], judged[count:]
        theirs, limits = timed(partial(ppi_mean_ci, *parts, alpha=0.05), 7)
        yield speedup(
            f"Corrected mean, {size:,} items and {count:,} labels",
            ours,
            {"ppi_mean_ci": theirs},
            2,
            f"widths {(found.upper - found.lower)[0]:.4f} and {np.ptp(limits):.4f}",
        )


def run(full):
    yield from arenas()
    yield from corrected_means()
