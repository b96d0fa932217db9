"""Adjusting p-values in memory, beside statsmodels, SciPy, a short script and R's hommel."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control
from statsmodels.stats.multitest import fdrcorrection, multipletests

import soric
from benchmarks.harness import at_most, beside_r, lead, speedup, timed, traced_megabytes

TITLE = "Adjusting p-values"
PEERS = ("statsmodels", "scipy", "pandas")
OTHER_RULES = {"BY": "fdr_by", "Holm": "holm", "Hochberg": "simes-hochberg"}
SCRIPT = "A short NumPy script"


def workload(m):
    """One-sided p-values, a tenth of them shifted by 3."""
    rng = np.random.default_rng(0)
    return ndtr(-rng.standard_normal(m) - 3 * (rng.random(m) < 0.1))


def ours(p, method="bh", **options):
    return soric.adjust(p, method, **options).adjusted


def statsmodels_bh(p):
    return fdrcorrection(p)[1]  # `multipletests` is slower, as it collects garbage at every call.


def script(p, name="BH"):
    order, m = p.argsort(), len(p)
    factors = m / np.arange(1.0, m + 1) if name in ("BH", "BY") else np.arange(m, 0.0, -1)
    if name == "BY":
        factors *= factors.sum() / m
    scores, adjusted = p[order] * factors, np.empty(m)
    if name == "Holm":
        adjusted[order] = np.maximum.accumulate(scores)
    else:
        adjusted[order] = np.minimum.accumulate(scores[::-1])[::-1]
    return np.minimum(adjusted, 1, out=adjusted)


def bh_rows(work, taken, times, target, same, leads):
    """The target is set against the libraries; the main table shows the fastest of all."""
    libraries = {name: time for name, time in times.items() if name != SCRIPT}
    yield speedup(work, taken, libraries, target, same)
    row = speedup(work, taken, times, None, same)
    if leads or row.peer == SCRIPT:
        yield lead(row) if leads else row


def agreement(mine, theirs):
    np.testing.assert_allclose(mine, theirs, rtol=1e-9)
    gap = np.max(np.abs(mine - theirs) / np.maximum(theirs, 1e-300))
    return f"relative difference {gap:.0e}"


def each_of(call, families):
    for p in families:
        call(p)


def usual_sizes():
    for m, target in ((100, 1), (1000, 1.5), (10**4, 2.5), (10**5, 2.5), (10**6, 4)):
        # Many families, so that the processor cannot learn one's branches.
        families = list(workload(max(m, 3 * 10**5)).reshape(-1, m)[:200])
        calls = {"soric": ours, "statsmodels": statsmodels_bh, "SciPy": false_discovery_control}
        calls[SCRIPT] = script
        times = dict.fromkeys(calls, np.inf)
        for _ in range(3):  # In turns, so that a slow spell falls on all.
            for name, call in calls.items():
                taken = timed(partial(each_of, call, families), 2, False)[0] / len(families)
                times[name] = min(times[name], taken)
        same = agreement(ours(families[0]), statsmodels_bh(families[0]))
        agreement(ours(families[0]), script(families[0]))
        work = f"BH adjusted values: m = {m:,}"
        yield from bh_rows(work, times.pop("soric"), times, target, same, m == 10**4)

    p = workload(10**6)
    taken, mine = timed(lambda: soric.adjust(p).rejected)
    time, theirs = timed(lambda: fdrcorrection(p)[0])
    same = f"{np.count_nonzero(mine != theirs)} differ"
    yield speedup("BH decisions alone, m = 1,000,000", taken, {"statsmodels": time}, None, same)
    for name, method in OTHER_RULES.items():
        taken, mine = timed(partial(ours, p, name.lower()))
        time, theirs = timed(partial(multipletests, p, method=method), 1)
        by_hand, also = timed(partial(script, p, name))
        agreement(mine, also)
        peers = {"statsmodels": time, SCRIPT: by_hand}
        yield speedup(f"{name}, m = 1,000,000", taken, peers, 4, agreement(mine, theirs[1]))

    for m, target in ((10**4, 2), (10**6, 5)):
        p = workload(m)
        work, call = f"Hommel adjusted values: m = {m:,}", partial(ours, p, "hommel")
        yield lead(beside_r(work, call, "hommel", "hommel(x)@adjusted", p, target, agreement))

    start = "import numpy as np; p = np.random.default_rng(0).random(10**6); "
    ours_new, plain = (
        timed(partial(subprocess.run, [sys.executable, "-c", start + code], check=True), 5)[0]
        for code in ("import soric; soric.adjust(p).adjusted", "p.argsort()")
    )
    yield at_most(
        "A new process that adjusts 10^6", ours_new / plain, 2, "times one that sorts them"
    )


def groups():
    p, rng = workload(10**6), np.random.default_rng(1)
    for count in (20, 20_000):
        names = np.array([f"ENSG{number:011d}" for number in range(count)], object)
        frame = pd.DataFrame({"p": p, "group": names[rng.integers(count, size=len(p))]})
        taken, mine = timed(partial(ours, frame["p"], by=frame["group"]))
        peer, theirs = timed(
            lambda frame=frame: frame.groupby("group")["p"].transform(statsmodels_bh), 1, False
        )
        work = f"`by=`, 10^6 text labels in {count:,} groups"
        yield speedup(work, taken, {"pandas, statsmodels": peer}, 2, agreement(mine, theirs))


def large_family(full):
    p = workload(10**7)
    time, theirs = timed(partial(statsmodels_bh, p), 2, False)
    first, mine = timed(partial(ours, p), 1, False)
    work, peers = "BH adjusted values: m = 10,000,000", {"statsmodels": time}
    yield speedup(f"{work}, the first call, without Numba", first, peers, None, "")
    bh, mine = timed(partial(ours, p), 5)
    peers[SCRIPT] = timed(partial(script, p), 2, False)[0]
    yield from bh_rows(f"{work}, repeated", bh, peers, 10, agreement(mine, theirs), True)
    memory = traced_megabytes(partial(ours, p)) * 1e6 / p.nbytes
    yield at_most("BH, m = 10^7: peak extra memory", memory, 3.5, "times the input")
    for name, values in (
        ("two-digit ties", np.round(p, 2)),
        ("sorted", np.sort(p)),
        ("half in one pile", np.where(p > 0.5, 0.7, p)),
    ):
        ratio = timed(partial(ours, values), 2, False)[0] / bh
        yield at_most(f"BH, m = 10^7, {name}", ratio, None, "times the usual time")
    if full:
        tenfold = workload(10**8)
        growth = timed(partial(each_of, ours, [tenfold]), 3, warm=False)[0] / bh
        yield at_most("BH, from m = 10^7 to 10^8", growth, None, "times the time")
        memory = traced_megabytes(partial(ours, tenfold)) * 1e6 / tenfold.nbytes
        yield at_most("BH, m = 10^8: peak extra memory", memory, 3.5, "times the input")


def run(full):
    yield from usual_sizes()
    yield from groups()
    yield from large_family(full)
