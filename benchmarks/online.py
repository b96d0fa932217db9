"""Online rules beside R's onlineFDR, their growth, and the ledger's cost."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from benchmarks.harness import Row, at_most, beside_r, lead, seconds, timed, traced_megabytes
from soric.ledger import Ledger
from soric.online import ADDIS, LOND, LORD, SAFFRON, true_discoveries

TITLE = "Online FDR and the ledger"
PEERS = ()


def stream(n):
    rng = np.random.default_rng(0)
    return ndtr(-rng.standard_normal(n) - 3 * (rng.random(n) < 0.1))


def agreement(mine, theirs):
    np.testing.assert_allclose(mine, theirs, rtol=1e-9)
    return f"levels within {np.max(np.abs(mine / theirs - 1)):.0e}"


def against_the_peer():
    for name, rule in (("LORD++", LORD), ("SAFFRON", SAFFRON), ("ADDIS", ADDIS)):
        for n in (20_000,) if rule is ADDIS else (20_000, 100_000):
            p = stream(n)
            row = beside_r(
                f"{name}: {n:,} tests, 10% signals",
                lambda rule=rule, p=p: rule().test_many(p).levels,
                "onlineFDR",
                f"{rule.__name__}(x)$alphai",
                p,
                None if rule is ADDIS else 10,
                agreement,
            )
            yield row if rule is ADDIS else lead(row)


def growth():
    p = stream(10**6)
    for rule in (LORD, SAFFRON, ADDIS, LOND):
        small, _ = timed(lambda rule=rule: rule().test_many(p[: 10**5]))
        large, _ = timed(lambda rule=rule: rule().test_many(p), 1, False)
        work = f"{rule.__name__}, time from 10^5 to 10^6 tests"
        yield at_most(work, large / small, 20, "times", f"{seconds(small)} to {seconds(large)}")
    memory = traced_megabytes(lambda: LORD().test_many(p))
    yield at_most("LORD, memory for 10^6 tests", memory, None, "MB")
    bound, _ = timed(lambda: true_discoveries(0.5 / np.sqrt(p)).at_least())
    yield Row("true_discoveries, 10^6 e-values", seconds(bound))


def ledger(full):
    sizes, calls = (
        (10**3, 10**6 if full else 10**5),
        {"soric online test": [], "Ledger(path).test": []},
    )
    with tempfile.TemporaryDirectory() as folder:
        for n in sizes:
            path = Path(folder, f"{n}.db")
            Ledger(path, LORD()).test_many(range(n), stream(n))
            ids = map(str, range(n, n + 2000))

            def command(path=path, ids=ids):
                words = [
                    sys.executable,
                    "-m",
                    "soric.cli",
                    "online",
                    "test",
                    path,
                    next(ids),
                    "0.5",
                ]
                subprocess.run(words, check=True, capture_output=True)

            def call(path=path, ids=ids):
                return Ledger(path).test(next(ids), 0.5)

            calls["soric online test"].append(timed(command)[0])
            calls["Ledger(path).test"].append(timed(call, 10)[0])
        for name, (small, large) in calls.items():
            work = f"`{name}`, time from {sizes[0]:,} to {sizes[1]:,} recorded tests"
            yield at_most(work, large / small, 2, "times", f"{seconds(small)} to {seconds(large)}")
        yield Row(f"Checking all {n:,} tests", seconds(timed(Ledger(path).check, 1, False)[0]))


def run(full):
    yield from against_the_peer()
    yield from growth()
    yield from ledger(full)
