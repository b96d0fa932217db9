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
        print(line(row, row.answers), flush=True)
    versions = [f"{each} {metadata.version(each)}" for each in ("numpy", *module.PEERS)]
    method = (
        f"`python -m benchmarks {name}{' --full' if full else ''}` on {datetime.date.today()}, "
        f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, "
        f"{', '.join(versions)}."
    )
    return module.TITLE, method, rows


def line(row, last):
    target = f"{row.target}, {VERDICT[row.met]}" if row.target and row.met is not None else ""
    return f"| {' | '.join((row.work, row.measured, row.peer, target or row.target, last))} |"


def table(lines):
    return ["| Work | Measured | Peer | Target | Answers |", "|---|---|---|---|---|", *lines]


def write(title, method, rows):
    """Put the main jobs' rows on the performance page, and the others beside their method."""
    others = [line(row, row.answers) for row in rows if not row.leads]
    body = [f"## {title}", "", method, "", *(table(others) if others else []), "", ""]
    write_section(DETAILS, title, "\n".join(body))

    # A row's link to its method also tells which module wrote it.
    anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    link = f"([method]({DETAILS.name}#{anchor}))"
    old = [each for each in PAGE.read_text(encoding="utf-8").splitlines() if "([method](" in each]
    place = next((at for at, each in enumerate(old) if link in each), len(old))
    lines = [each for each in old if link not in each]
    lines[place:place] = [line(row, f"{row.answers} {link}") for row in rows if row.leads]
    write_section(PAGE, "Main jobs", "\n".join(["## Main jobs", "", *table(lines), "", ""]))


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
