"""Families larger than memory, beside a Polars script and one bare scan of the column."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr

import soric
from benchmarks.harness import at_most, lead, process_megabytes, seconds, speedup, timed

TITLE = "Families larger than memory"
PEERS = ("polars", "distributed")
FILE_ROWS = 10**7

# Workers are processes, so the cluster gets an interpreter with no script to import again.
CLUSTER = """
import json, logging, os, sys, time
import dask
from distributed import Client, LocalCluster
import soric

workers, output, *files = sys.argv[1:]
dask.config.set({"distributed.worker.profile.enabled": False})
dask.config.set({"temporary-directory": os.path.dirname(output)})
with LocalCluster(
    n_workers=int(workers), threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
    env={"POLARS_MAX_THREADS": "1"}, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    silence_logs=logging.CRITICAL,
) as cluster, Client(cluster) as client:
    soric.partitioned.adjust(files[:2], output=output, client=client)  # The workers' imports.
    times = []
    for _ in range(2):
        start = time.perf_counter()
        found = soric.partitioned.adjust(files, output=output, client=client)
        times.append(time.perf_counter() - start)
print(json.dumps([min(times), found.n_rejected, found.n_partitions, found.bytes_moved]))
"""


def write_workload(folder, n_files, share=0.001, shift=5):
    """An id and a one-sided p-value per row, with real effects scattered through every file."""
    folder.mkdir()

    def write(number):
        rng = np.random.default_rng(number)
        p = rng.random(FILE_ROWS)
        real = np.flatnonzero(rng.random(FILE_ROWS) < share)
        p[real] = ndtr(-shift - rng.standard_normal(len(real)))
        ids = np.arange(number * FILE_ROWS, (number + 1) * FILE_ROWS)
        pl.DataFrame({"id": ids, "p": p}).write_parquet(folder / f"{number:04}.parquet")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(n_files)))
    return sorted(map(str, folder.iterdir()))


def bare_scan(files):
    return pl.scan_parquet(files).select(pl.col("p").sum()).collect(engine="streaming")


def script(files, output):
    """BH by hand. It holds every p-value up to alpha in memory, a twentieth of the family."""
    scan = pl.scan_parquet(files)
    m = scan.select(pl.len()).collect().item()
    small = scan.filter(pl.col("p") <= 0.05).collect(engine="streaming")
    p = np.sort(small["p"].to_numpy())
    adjusted = np.minimum.accumulate((p * m / np.arange(1, len(p) + 1))[::-1])[::-1]
    count = adjusted.searchsorted(0.05, "right")
    found = small.filter(pl.col("p") <= p[count - 1])
    found = found.with_columns(p_adjusted=adjusted[p[:count].searchsorted(found["p"].to_numpy())])
    found.write_parquet(output)
    return found


def race(files, output, repeats):
    """The row beside the script, and our time."""
    adjust = partial(soric.partitioned.adjust, files, output=output)
    our_time, found = timed(adjust, repeats, warm=False)
    peer_time, expected = timed(partial(script, files, f"{output}.parquet"), repeats, warm=False)
    written = found.to_frame().sort("id")
    assert written["id"].equals(expected["id"])
    np.testing.assert_allclose(written["p_adjusted"], expected["p_adjusted"], rtol=1e-9)
    work = f"BH in passes: {len(files) * FILE_ROWS:,} rows of Parquet"
    answers = f"the same {found.n_rejected:,} discoveries; adjusted values within 1e-9"
    return speedup(work, our_time, {"a Polars script": peer_time}, None, answers), our_time


def peak(files, output):
    return process_megabytes(f"import soric\nsoric.partitioned.adjust({files}, output={output!r})")


def beside_a_scan(files, output, our_time, repeats):
    work = f"BH on {len(files) * FILE_ROWS:,} rows of Parquet"
    scan_time, _ = timed(partial(bare_scan, files), repeats, warm=False)
    times = f"{seconds(our_time)} against {seconds(scan_time)}"
    against = f"{work}, discoveries written, against one bare scan of the column ({times})"
    yield at_most(against, our_time / scan_time, 4, "times")
    memory = peak(files, output)
    yield at_most(f"{work}: peak memory", memory, 2000, "MB")
    growth = memory / peak(files[: len(files) // 10], output)
    flat = 1.25 if len(files) >= 100 else None  # One file does not yet fill the threads' queue.
    yield at_most(f"{work}: peak memory against a tenth of the rows", growth, flat, "times")


def on_cluster(workers, files, output):
    command = [sys.executable, "-c", CLUSTER, str(workers), output, *files]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120)
    return json.loads(done.stdout)


def cluster(files, output):
    n_rows = len(files) * FILE_ROWS
    alone, expected, _, _ = on_cluster(1, files, output)
    together, found, n_partitions, moved = on_cluster(2, files, output)
    assert found == expected
    work = f"BH on {n_rows:,} rows, two Dask workers of one core each"
    yield speedup(work, together, {"one worker": alone}, 1.5, f"{found:,} discoveries from both")
    each = f"per partition of {n_rows // n_partitions:,} rows"
    yield at_most(f"Tasks and answers through Dask, {each}", moved / n_partitions / 1e3, None, "kB")


def half_discoveries(folder, n_files, output):
    files = write_workload(folder, n_files, share=0.5, shift=6)
    memory = peak(files, output)
    found = pl.scan_parquet(f"{output}/*.parquet").select(pl.len()).collect().item()
    work = f"BH on {n_files * FILE_ROWS:,} rows with {found:,} discoveries: peak memory"
    return at_most(work, memory, 2000, "MB")


def run(full):
    with tempfile.TemporaryDirectory() as folder:
        output = str(Path(folder, "found"))
        files = write_workload(Path(folder, "scans"), 100 if full else 10)
        for n_files in (1, 10):
            row, our_time = race(files[:n_files], output, 3)
            yield lead(row)
        yield from beside_a_scan(files[:10], output, our_time, 3)
        yield half_discoveries(Path(folder, "dense"), 5 if full else 1, output)
        if full:
            row, our_time = race(files, output, 1)
            yield row
            yield from beside_a_scan(files, output, our_time, 1)
            yield from cluster(files[:10], output)
