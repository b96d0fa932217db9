"""Every analysis of the command on a small and a large file, each in a new process."""

import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr

import soric
from benchmarks.harness import Row, seconds, timed

TITLE = "The other commands"
PEERS = ()
SMALL = 2000
PLAN = Path(soric.__file__).parents[2] / "examples" / "two_doses.toml"


def names(prefix, numbers):
    return prefix + pl.Series(numbers).cast(pl.String)


def scan(rng, n):
    z, se = rng.standard_normal(n) + 5 * (rng.random(n) < 0.002), rng.uniform(0.01, 0.1, n)
    loci = {"chr": np.sort(rng.integers(1, 23, n)), "pos": rng.integers(1, 2 * 10**8, n)}
    tests = {"beta": (z * se).round(6), "se": se.round(6), "p": 2 * ndtr(-np.abs(z))}
    return {"id": names("rs", np.arange(n)), **loci, **tests}


def regression(rng, n):
    X = rng.standard_normal((n, 20)).round(4)
    y = (X[:, :5].sum(axis=1) + rng.standard_normal(n)).round(4)
    return {f"x{j}": X[:, j] for j in range(20)} | {"y": y}


def units(rng, n):
    y, arm = rng.standard_normal(n).round(4), names("arm", rng.integers(0, 3, n))
    return {"arm": arm, "y": y, "prediction": (y + rng.standard_normal(n)).round(4)}


def votes(rng, n):
    left = rng.integers(0, 50, n)
    right = (left + rng.integers(1, 50, n)) % 50
    won = rng.logistic(size=n) < (left - right) / 25
    sides = {"model_a": names("model-", left), "model_b": names("model-", right)}
    return sides | {"winner": names("model_", np.where(won, "a", "b"))}


def scores(rng, n):
    rows = np.arange(n)
    who = {"model": names("m", rows % 4), "judge": names("j", rows % 4)}
    return {"item": names("q", rows // 4), **who, "score": rng.integers(0, 2, n)}


def claims(rng, n):
    sure = rng.random(n).round(5)
    return {"answer_id": np.arange(n) // 5, "confidence": sure, "correct": rng.random(n) < sure}


def counts(rng, n, width):
    cells = rng.poisson(rng.gamma(5, 20 / width, (n, width)) * rng.gamma(2, 4, (n, 1)))
    return {"name": names("g", np.arange(n))} | {f"s{j}": cells[:, j] for j in range(width)}


def shards(rng, n):
    return {name: rng.normal(-900, 5, n) for name in ("published", "shuffle1", "shuffle2")}


def texts(rng, n):
    return {"text": [" ".join(map(str, rng.integers(0, 50_000, 100))) for _ in range(n)]}


FAMILIES = "--bounds 0 1 --family a=j0,j1 --family b=j2,j3"
# The arguments, the table that in.csv (and again.csv) holds, and its rows in the large case.
JOBS = (
    ("combine in.csv", scan, 500_000),
    ("intervals in.csv -o out.csv", scan, 500_000),
    ("gwas in.csv -o out.csv", scan, 500_000),
    ("replicate in.csv again.csv -o out.csv", scan, 500_000),
    ("sets in.csv sets.gmt --key id", scan, 500_000),
    ("online test tests.db --file in.csv", scan, 20_000),
    ("select in.csv --response y", regression, 20_000),
    ("contrasts in.csv", units, 500_000),
    ("conformal in.csv again.csv -o out.csv", units, 500_000),
    ("monitor in.csv --metric y --control arm0", units, 500_000),
    ("compare in.csv", votes, 1_000_000),
    ("compare in.csv --item item", scores, 200_000),
    (f"judges in.csv {FAMILIES}", scores, 200_000),
    ("factuality calibrate in.csv --save out.json", claims, 500_000),
    ("expression in.csv samples.csv --group arm -o out.csv", partial(counts, width=12), 60_000),
    ("markers in.csv", partial(counts, width=1000), 3000),
    ("contamination in.csv --scores", shards, 10_000),
    ("watermark detect in.csv --ids --secret-file secret", texts, 2000),
)


def write_inputs(folder, arguments, table, n_rows):
    for seed, name in enumerate(("in.csv", "again.csv")):
        if name in arguments:
            pl.DataFrame(table(np.random.default_rng(seed), n_rows)).write_csv(folder / name)
    samples = (f"s{j},{'ab'[j % 2]}\n" for j in range(12))
    sets = (f"set{i}\tna" + "".join(f"\trs{i + j}" for j in range(50)) for i in range(1000))
    (folder / "samples.csv").write_text("sample,arm\n" + "".join(samples))
    (folder / "sets.gmt").write_text("\n".join(sets))
    (folder / "secret").write_text("0123456789abcdef" * 4)
    (folder / "tests.db").unlink(missing_ok=True)
    soric.ledger.Ledger.create(folder / "tests.db", soric.online.LORD())


def new_process(folder, arguments):
    command = [sys.executable, "-m", "soric.cli", *arguments.split()]
    work = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
    return seconds(timed(work, 1, warm=False)[0])


def run(full):
    compileall.compile_dir(Path(soric.__file__).parent, quiet=2)  # As installing does.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for arguments, table, large in JOBS:
            times = []
            for n_rows in (SMALL // (10 if large < 20_000 else 1), large):
                write_inputs(folder, arguments, table, n_rows)
                times.append(f"{new_process(folder, arguments)} for {n_rows:,} rows")
            yield Row(f"`soric {arguments}`", "; ".join(times))
        plan = f"graph test {PLAN} {PLAN.with_suffix('.csv')}"
        yield Row("`soric graph test two_doses.toml two_doses.csv`", new_process(folder, plan))
