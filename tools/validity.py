"""Audit every catalog procedure and write the validity pages: `python -m tools.validity`.

Each check is saved under .validity/ as it ends, so an interrupted run resumes. Naming procedures or
families (`python -m tools.validity fdr.bh conformal`) runs those again and keeps the rest. Delete
the folder to start afresh.
"""

import argparse
import hashlib
import json
import math
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import soric
from soric import audit
from soric.audit.coverage import audits_of
from soric.audit.strict import EXCESS
from soric.core.catalog import lookup

ROOT = Path(__file__).parent.parent
STORE = ROOT / ".validity"
RISK = 0.05
MOST_CHECKS = 2000
FEWEST_REPS, MISUSE_REPS, MOST_REPS = 50, 300, 120_000
WIDE = "---\nhide: [navigation, toc]\n---"  # The tables need the site's whole width.
TIERS = {
    "textbook": "Where the assumptions hold",
    "ordinary": "On ordinary data, whatever the assumptions",
    "misuse": "Where the method is misused, or an assumption fails unseen",
}


def tier(case):
    return "misuse" if not case.covered else "ordinary" if case.ordinary else "textbook"


def affordable(procedure, scenario, case, seconds):
    """How many runs take `seconds` of CPU, from pilots that cost a few percent of it."""

    def cost(n_reps):
        started = time.process_time()
        audit.simulate(procedure, scenario, n_reps=n_reps, rng=0, **case.options)
        return time.process_time() - started

    cost(n_reps := 2)  # The first run loads and compiles.
    while (spent := cost(n_reps)) < seconds / 100:
        n_reps *= 4
    return round(n_reps * seconds / spent)


def run_check(procedure, case, seconds=None):
    """One audit under the strict rule, in about `seconds` of CPU at most."""
    scenario = audit.scenarios[case.scenario].using(**case.settings)
    most = MOST_REPS if case.covered else MISUSE_REPS
    if seconds:
        most = min(most, max(FEWEST_REPS, affordable(procedure, scenario, case, seconds)))
    found = audit.verify(
        procedure, scenario, risk=RISK / MOST_CHECKS, max_reps=most, rng=1000, **case.options
    )
    names = ("scenario", "error_rate", "bound", "n_reps", "power", "power_name", "verdict")
    return {name: getattr(found, name) for name in names} | {
        "error": [found.error, *found.error_interval],
        "declined": float(found.declined.mean()),
        "seconds": seconds,
    }


def short(value):
    if isinstance(value, list | tuple | np.ndarray) and len(value) > 4:
        return f"{len(value)} values"
    return getattr(value, "__name__", None) or str(value)


def options_of(case):
    return ", ".join(f"{name}={short(value)}" for name, value in case.options.items())


def saved_at(entry, case):
    key = f"{case.scenario} {case.settings} {options_of(case)} {case.covered}"
    return STORE / f"{entry.name}.{hashlib.sha256(key.encode()).hexdigest()[:10]}.json"


def checks():
    """Each distinct check, with its place among its entry's."""
    listed = [
        (e, number, case) for e in soric.catalog() for number, case in enumerate(audits_of(e))
    ]
    return list({saved_at(entry, case): (entry, n, case) for entry, n, case in listed}.values())


def run_and_save(name, number, seconds):
    entry = lookup(name)
    case = audits_of(entry)[number]
    found = run_check(entry, case, seconds)
    saved_at(entry, case).write_text(json.dumps(found))
    outcome = found["verdict"] if case.covered else "misuse"
    return f"{name} {found['scenario']} {options_of(case)}: {found['error'][0]:.4f}, {outcome}"


def table(rows):
    yield "| Procedure | Scenario | Rate | Level | Measured (interval) | Power | Runs |"
    yield "|---|---|---|---|---|---|---|"
    for entry, case, found in rows:
        error, lower, upper = found["error"]
        measured = f"{error:.3f} ({lower:.3f} to {upper:.3f})"
        if found["verdict"] == "exceeds":
            measured = f"**{measured}, exceeds**"
        elif case.covered and found["verdict"] != "holds":
            measured += ", unresolved"
        power = "" if math.isnan(found["power"]) else f"{found['power']:.2f}"
        if power and found["power_name"] != "power":
            power += f" ({found['power_name']})"
        runs = f"{found['n_reps']:,}" + f", {found['declined']:.0%} declined" * (
            found["declined"] > 0
        )
        call = f"{entry.short_name}({options_of(case)})" if case.options else entry.short_name
        cells = (
            f"`{call}`",
            f"`{found['scenario']}`",
            found["error_rate"],
            f"{found['bound']:.3g}",
        )
        yield f"| {' | '.join((*cells, measured, power, runs))} |"


def family_page(family, rows):
    yield from [WIDE, f"# Validity: {family}", "", "[Validity](../validity.md) gives the method."]
    for name, title in TIERS.items():
        if own := [row for row in rows if tier(row[1]) == name]:
            yield from ["", f"## {title}", "", *table(own)]


def counts(rows):
    for name in ("textbook", "ordinary"):
        seen = Counter(found["verdict"] for _, case, found in rows if tier(case) == name)
        yield " / ".join(str(seen[each]) for each in ("holds", "unresolved", "exceeds")) * bool(
            seen
        )


def summary(by_family):
    rows = [row for own in by_family.values() for row in own]
    yield "# Validity\n"
    yield (
        f"`python -m tools.validity` simulated {len(soric.catalog())} procedures, and wrote these "
        f"pages. Each cell counts the checks in which {EXCESS} times the level was ruled out, "
        "those left unresolved, and those that exceed the level.\n"
    )
    yield f"| Family | {TIERS['textbook']} | {TIERS['ordinary']} |\n|---|---|---|"
    for family, own in by_family.items():
        yield f"| [{family}](validity/{family}.md) | {' | '.join(counts(own))} |"
    yield f"| All | {' | '.join(counts(rows))} |"
    caps = sorted(
        {f["seconds"] for _, _, f in rows if f["verdict"] == "unresolved" and f["seconds"]}
    )
    stop = f" or had used about {caps[0]:g} s of CPU or more (`--seconds`)" if caps else ""
    yield f"""
Ordinary data are skewed, heavy-tailed, tied, unequal in spread or size, in blocks, curved or few.
A call on raw data must hold its level there or decline. [On real data](real-data.md) is the third
tier, and [`audit.on_data`](guides/audits.md) runs such a check on your own table.

## Method

A procedure that takes only p-values runs in each general scenario of p-values that its guarantee
covers. Every procedure also runs in scenarios chosen for it. A simulation speaks for its own
scenario alone: `soric audit --scenarios` describes each. Coverage is shown as the rate of misses.

A check adds repetitions until its interval lies below {EXCESS} times the level, or above the level,
so a smaller excess may go unseen. An unresolved check had reached {MOST_REPS:,} runs{stop}.

The intervals are confidence sequences by betting (Waudby-Smith and Ramdas 2024), which hold however
skewed the errors are and whenever a check stops. Each end holds for all checks at once with
{1 - RISK:.0%} confidence, by Bonferroni's inequality over {MOST_CHECKS:,} checks. Only the
intervals for `E[miss / level]` are approximate.

`pytest -m strict` shows that the rule can fail. For every procedure it passes one check, at a
level of 0.3 to save time, and fails a broken twin: the same procedure at twice its level, unless
its entry gives the reason for another."""


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.validity", description=__doc__)
    parser.add_argument("names", nargs="*", help="procedures or families to run again")
    parser.add_argument(
        "--seconds", type=float, help="leave a check unresolved after this much CPU"
    )
    parser.add_argument("--n-jobs", type=int, default=-1)
    arguments = parser.parse_args()
    STORE.mkdir(exist_ok=True)
    if len(listed := checks()) > MOST_CHECKS:
        sys.exit(f"There are {len(listed)} checks; raise MOST_CHECKS and run them all again.")
    due = [
        delayed(run_and_save)(entry.name, number, arguments.seconds)
        for entry, number, case in listed
        if {entry.name, entry.family} & set(arguments.names)
        or not (arguments.names or saved_at(entry, case).exists())
    ]
    pool = Parallel(arguments.n_jobs, batch_size=1, return_as="generator_unordered")
    for line in pool(due):
        print(line, flush=True)
    if absent := sum(not saved_at(entry, case).exists() for entry, _, case in listed):
        sys.exit(f"{absent} checks have not run yet. Run again with no names to write the pages.")
    by_family = {}
    for entry, _, case in listed:
        found = json.loads(saved_at(entry, case).read_text())
        by_family.setdefault(entry.family, []).append((entry, case, found))
    pages = {f"validity/{family}.md": family_page(family, own) for family, own in by_family.items()}
    (ROOT / "docs" / "validity").mkdir(exist_ok=True)
    for name, lines in {"validity.md": summary(by_family), **pages}.items():
        (ROOT / "docs" / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    rows = [row for own in by_family.values() for row in own]
    sys.exit(any(case.covered and found["verdict"] == "exceeds" for _, case, found in rows))


if __name__ == "__main__":
    main()
