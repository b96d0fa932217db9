"""Timing, memory and the rows that a benchmark reports."""

import gc
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Row:
    """One line of the performance page."""

    work: str
    measured: str
    target: str = ""
    met: bool | None = None
    peer: str = ""
    answers: str = ""
    ratio: float | None = None
    leads: bool = False


def lead(row):
    """A `speedup` for the table of main jobs. Its work is "Job: size", the usual size first."""
    return replace(row, leads=True)


def timed(work, repeats=3, warm=True):
    """The best wall time of `work()` in seconds, and what it returned."""
    if warm:
        work()
    best = float("inf")
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        answer = work()
        best = min(best, time.perf_counter() - start)
    return best, answer


def adjusting(procedure, *args, **options):
    """Work that includes the adjusted values, which a large family computes when they are read."""

    def work():
        found = procedure(*args, **options)
        _ = found.adjusted, found.rejected
        return found

    return work


def seconds(value):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value / 1e-6:.3g} µs"


def speedup(work, ours, peers, target, answers):
    """Our time beside the fastest of `peers`, a mapping from name to seconds.

    `answers` says, from a comparison made in this run, how the results agree.
    """
    peer = min(peers, key=peers.get)
    ratio = peers[peer] / ours
    return Row(
        work,
        f"{seconds(ours)} against {seconds(peers[peer])}",
        "" if target is None else f"{target:g}x",
        None if target is None else bool(ratio >= target),
        peer,
        answers,
        ratio,
    )


_TIMED_IN_R = """
given <- commandArgs(TRUE)
if (!suppressMessages(require(given[1], character.only = TRUE, quietly = TRUE))) quit()
x <- readBin(given[3], "double", file.size(given[3]) / 8)
times <- c()
while (length(times) < 7 && sum(times) < 1) {
  start <- Sys.time()
  answer <- eval(parse(text = given[2]))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(as.double(answer), given[3])
cat(format(packageVersion(given[1])), min(times))
"""


def beside_r(work, call, package, expression, values, target, agreement):
    """A `speedup` row for `call()` beside an R `expression` in `x`, which holds the `values`.

    R times itself, so its start-up does not count. `agreement(ours, theirs)` words the answers.
    """
    ours, mine = timed(call, 7)
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "timed.R"), Path(folder, "x.bin")
        program.write_text(_TIMED_IN_R)
        values.tofile(data)
        words = ["Rscript", program, package, expression, data]
        said = shutil.which("Rscript") and subprocess.check_output(words, text=True)
        if not said:
            return Row(work, seconds(ours), answers=f"R's {package} is not installed")
        version, taken = said.split()
        peers = {f"R {package} {version}": float(taken)}
        return speedup(work, ours, peers, target, agreement(mine, np.fromfile(data)))


def at_most(work, value, limit, unit, answers=""):
    """A figure, such as memory or growth, with an upper limit or (if None) just reported."""
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    if limit is None:
        return Row(work, f"{shown} {unit}", answers=answers)
    return Row(work, f"{shown} {unit}", f"at most {limit:,g}", bool(value <= limit), "", answers)


def traced_megabytes(work):
    """The most memory that Python and NumPy held at once for `work()`, beyond its inputs."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def process_megabytes(code):
    """The peak resident memory of a fresh Python process that runs `code`, on Linux."""
    report = "\nprint(next(s for s in open('/proc/self/status') if 'VmHWM' in s).split()[1])"
    done = subprocess.run(
        [sys.executable, "-c", code + report], check=True, capture_output=True, text=True
    )
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def write_section(path, title, text):
    """Put `text` in place of the section with this title, or at the end of the page."""
    page = path.read_text(encoding="utf-8")
    old = re.compile(rf"^## {re.escape(title)}\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)
    page = old.sub(lambda _: text, page) if old.search(page) else f"{page.rstrip()}\n\n{text}"
    path.write_text(page.rstrip() + "\n", encoding="utf-8")
