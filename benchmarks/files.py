"""The command from file to file, whole process, beside a short Polars script."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr
from xopen import xopen

import soric
from benchmarks.harness import at_most, lead, process_megabytes, speedup, timed

TITLE = "Files and the command"
PEERS = ("polars",)
PEER = "a Polars script"

SCRIPT = """
import sys
import numpy as np, polars as pl

source, destination = sys.argv[1:]
is_parquet = source.endswith(".parquet")
table = pl.read_parquet(source) if is_parquet else pl.read_csv(source)
p = table["p"].to_numpy()
order, adjusted = np.argsort(p), np.empty(len(p))
scaled = p[order] * len(p) / np.arange(1, len(p) + 1)
adjusted[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
table = table.with_columns(p_adjusted=adjusted, rejected=adjusted <= 0.05)
table.write_parquet(destination) if is_parquet else table.write_csv(destination)
"""


def write_workload(path, n_rows):
    """Six columns of an association study: one-sided p-values, a tenth shifted by 3."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal(n_rows) + 3 * (rng.random(n_rows) < 0.1)
    se = rng.uniform(0.01, 0.1, n_rows)
    numbers = {
        "chrom": np.sort(rng.integers(1, 23, n_rows)),
        "pos": rng.integers(1, 250_000_000, n_rows),
        "beta": (z * se).round(6),
        "se": se.round(6),
        "p": ndtr(-z),
    }
    frame = pl.DataFrame(numbers).with_row_index("id")
    frame.with_columns(id=pl.format("rs{}", "id")).write_csv(path)


def python(destination, *arguments):
    """Run a new process that writes a new file. Replacing one would make the system flush it."""
    destination.unlink(missing_ok=True)
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def agreement(first, second):
    scan = pl.scan_parquet if first.suffix == ".parquet" else pl.scan_csv
    mine, peer = (scan(path).select("p_adjusted", "rejected").collect() for path in (first, second))
    np.testing.assert_allclose(mine["p_adjusted"], peer["p_adjusted"], rtol=1e-9)
    assert mine["rejected"].equals(peer["rejected"])
    return f"the same {mine['rejected'].sum():,} discoveries; adjusted values within 1e-9"


def race(work, source, target, repeats):
    """The row for one input, and our time."""
    suffix = ".parquet" if source.suffix == ".parquet" else ".csv"
    mine, peer = (source.with_name(name + suffix) for name in ("mine", "peer"))
    ours = partial(python, mine, "-m", "soric.cli", "adjust", source, "-o", mine)
    theirs = partial(python, peer, "-c", SCRIPT, source, peer)
    turns = [[timed(each, 1, warm=False)[0] for each in (ours, theirs)] for _ in range(repeats)]
    our_time, peer_time = np.min(turns, axis=0)
    return speedup(work, our_time, {PEER: peer_time}, target, agreement(mine, peer)), our_time


def run(full):
    compileall.compile_dir(Path(soric.__file__).parent, quiet=2)  # As installing does.
    with tempfile.TemporaryDirectory() as name:
        source, packed, parquet = (Path(name, f"in.{end}") for end in ("csv", "csv.gz", "parquet"))
        times = {}
        for n_rows, target, repeats in ((20_000, 0.8, 5), (500_000, 1, 3), (5_000_000, 2, 4)):
            write_workload(source, n_rows)
            work = f"`soric adjust`, CSV to CSV: {n_rows:,} rows of 6 columns"
            row, times[n_rows] = race(work, source, target, repeats)
            yield row if n_rows == 500_000 else lead(row)
        growth = times[5_000_000] / times[500_000]
        yield at_most(f"{work}: time against a tenth of the rows", growth, 12, "times")
        arguments = ["adjust", str(source), "-o", str(Path(name, "mine.csv"))]
        peak = process_megabytes(f"import soric.cli\nassert soric.cli.run({arguments!r}) == 0")
        size = source.stat().st_size / 1e6
        yield at_most(f"{work}: peak memory, for a file of {size:.0f} MB", peak, 700, "MB")
        with open(source, "rb") as plain, xopen(packed, "wb", compresslevel=2, threads=0) as stream:
            shutil.copyfileobj(plain, stream)
        yield race("5,000,000 rows, gzipped CSV to CSV", packed, 1.5, 3 if full else 1)[0]
        pl.read_csv(source).write_parquet(parquet)
        yield race("5,000,000 rows, Parquet to Parquet", parquet, 1.1, 3 if full else 1)[0]
