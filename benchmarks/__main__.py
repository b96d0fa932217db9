"""Run the benchmarks: `python -m benchmarks [NAME ...] [--full] [--write]`.

Each module here has a TITLE, the PEERS (distribution names) whose versions matter, and
`run(full)`, which yields rows. Each runs in a process of its own.
"""

import argparse
import datetime
import multiprocessing
import os
import pkgutil
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.harness import write_section

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "performance.md"
DETAILS = PAGE.with_name("benchmarks.md")
_OTHERS = ("__main__", "harness", "real_data")
NAMES = [each.name for each in pkgutil.iter_modules([FOLDER]) if each.name not in _OTHERS]
VERDICT = {True: "met", False: "**missed**"}


def measure(name, full):
    """A module's title, its method in a sentence, and its rows."""
    module = import_module(f"benchmarks.{name}")
    rows = []
    for row in module.run(full):
        rows.append(row)
        print(line(row), flush=True)
    versions = [f"{each} {metadata.version(each)}" for each in ("numpy", *module.PEERS)]
    method = (
        f"`python -m benchmarks {name}{' --full' if full else ''}` on {datetime.date.today()}, "
        f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, "
        f"{', '.join(versions)}."
    )
    return module.TITLE, method, rows


def line(row):
    target = row.target if row.met is None else f"{row.target}, {VERDICT[row.met]}"
    measured = row.measured if row.ratio is None else f"{row.ratio:,.1f}x ({row.measured})"
    return f"| {' | '.join((row.work, measured, row.peer, target, row.answers))} |"


def main_jobs(rows, link):
    """A line for each job, with its ratio at each of two sizes."""
    jobs = {}
    for row in rows:
        job, size = row.work.split(": ", 1)
        jobs.setdefault(job, []).append((f"**{row.ratio:,.1f}** at {size}", row.peer))
    for job, ((usual, first), (large, second)) in jobs.items():
        peer = first if first == second else f"{first}; {second}"
        yield f"| [{job}]({link}) | {peer} | {usual} | {large} |"


def write(title, method, rows):
    """Put the main jobs' ratios on the performance page, and all else beside the method."""
    if any(row.leads and row.ratio is None for row in rows):
        raise SystemExit(f"{title}: a main job's peer is missing, so no page was changed.")
    details = [replace(r, ratio=None) if r.leads else r for r in rows]
    head = ["| Work | Measured | Peer | Target | Answers |", "|---|---|---|---|---|"]
    body = [f"## {title}", "", method, "", *head, *map(line, details), "", ""]
    write_section(DETAILS, title, "\n".join(body))

    # A job's link to its method also tells which module wrote it.
    link = DETAILS.name + "#" + re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    old = [each for each in PAGE.read_text(encoding="utf-8").splitlines() if each.startswith("| [")]
    place = next((at for at, each in enumerate(old) if f"({link})" in each), len(old))
    lines = [each for each in old if f"({link})" not in each]
    lines[place:place] = main_jobs([row for row in rows if row.leads], link)
    head = ["| Job | Peer | Times as fast, usual size | Large size |", "|---|---|---|---|"]
    write_section(PAGE, "Main jobs", "\n".join(["## Main jobs", "", *head, *lines, "", ""]))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"from: {', '.join(NAMES)}; by default all")
    parser.add_argument("--full", action="store_true", help="add the largest, slowest sizes")
    parser.add_argument("--write", action="store_true", help="update the pages in docs/")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {min(unknown)}")
    runner = import_module("benchmarks.__main__").measure  # Importable by name in the child.
    for name in arguments.names or NAMES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured = pool.submit(runner, name, arguments.full).result()
        if arguments.write:
            write(*measured)


if __name__ == "__main__":
    main()
