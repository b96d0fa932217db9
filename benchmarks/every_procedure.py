"""Every procedure in the catalog: its plainest call, and its first audit scene grown tenfold.

`python -m benchmarks.every_procedure [--full] [FAMILY ...]` prints a line for each.
"""

import inspect
import math
import pickle
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

import soric
from benchmarks.harness import Row, seconds
from soric import audit
from tests.calls import variables

TITLE = "Every procedure"
PEERS = ()

# The first of these settings that a scene has is its size.
SIZES = (
    *("m", "genes", "regions", "users", "votes", "items", "n", "p", "width", "groups", "blocks"),
    *("answers", "examples", "length", "shards", "models", "side", "sizes"),
)
SHORTCUTS = ("n_draws", "n_permutations", "n_shuffles")  # Audits lower these; a user does not.
HEAVY = ("scipy.stats", "sklearn", "numba", "pandas", "torch")
LARGEST = 10**6
NEW_PROCESS = f"""
import pickle, sys, soric
line, known = pickle.load(sys.stdin.buffer)
before = set(sys.modules)
eval(line, dict(known, soric=soric))
print(*(name for name in {HEAVY} if name in sys.modules and name not in before))
"""


class Timing(NamedTuple):
    """One procedure's seconds. `growth` is the time at `size` over that at a tenth of it."""

    name: str
    small: float
    size: str
    large: float
    growth: float
    cold: float
    loads: str


@contextmanager
def within(limit):
    """Raise TimeoutError after so many seconds. A CPU timer would coarsen `process_time`."""

    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def cpu_seconds(work):
    start = time.process_time()
    getattr(work(), "adjusted", None)  # A large family's are computed when first read.
    return time.process_time() - start


def warm(work):
    """The CPU seconds of `work`, which runs again if it was quick or had to load or compile."""
    loaded = len(sys.modules)
    first = cpu_seconds(work)
    again = first < 0.3 or len(sys.modules) > loaded or "numba" in sys.modules
    return min(first, cpu_seconds(work)) if again else first


def scene_call(entry, scene):
    """The procedure on one draw of the scene, with its default number of simulations."""
    rng = np.random.default_rng(1)
    sample = scene.sample(rng)
    options = {k: v for k, v in entry.audits[0].options.items() if k not in SHORTCUTS}
    alpha = options.pop("alpha", 0.05)
    function = partial(entry.function, **options)
    if scene.apply:
        return partial(scene.apply, function, sample, alpha, rng)
    taken = inspect.signature(entry.function).parameters
    offered = {name: value for name, value in (("alpha", alpha), ("rng", 0)) if name in taken}
    return partial(function, *sample.args, **offered | dict(sample.options))


def grown(entry, enough):
    """The size at which a call first takes `enough` seconds, its time, and its last growth."""
    scene = audit.scenarios[entry.audits[0].scenario].using(**entry.audits[0].settings)
    settings = scene.defaults | dict(scene.settings)
    name = next((each for each in SIZES if each in settings), None)
    if name is None:  # A design of a few planned hypotheses.
        return "fixed", warm(scene_call(entry, scene)), math.nan
    size, label, taken, growth = np.array(settings[name]), "", math.nan, math.nan
    while size.max() <= LARGEST:
        start = time.process_time()
        try:
            with within(10):
                work = scene_call(entry, scene.using(**{name: size.tolist()}))
                drawing = time.process_time() - start
                now = warm(work)
        except ValueError:  # Past a limit of the procedure, or of the scene.
            break
        except TimeoutError:
            return f"{name} = {size.tolist()}", math.inf, math.inf
        label, taken, growth = f"{name} = {size.tolist()}", now, now / taken
        if max(taken, drawing) > enough:
            break
        size = size * 10
    return label, taken, growth


def in_new_process(line, known):
    """The CPU seconds of a new process that makes the call, and the heavy libraries it loads."""
    used = set(re.findall(r"\w+", line)) - {"soric"}
    try:
        job = pickle.dumps((line, {name: known[name] for name in used & known.keys()}))
    except (pickle.PicklingError, AttributeError, TypeError):  # The call takes a live object.
        return math.nan, ""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        [sys.executable, "-c", NEW_PROCESS], input=job, check=True, capture_output=True
    )
    taken = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return taken, done.stdout.decode().strip()


def timings(full, families=()):
    for entry in soric.catalog():
        if families and entry.family not in families:
            continue
        small, cold = math.nan, (math.nan, "")
        if "distilgpt2" not in entry.example:
            known = variables(entry)
            small = warm(partial(eval, compile(entry.example, "call", "eval"), known))
            if full:
                cold = in_new_process(entry.example, known)
        yield Timing(entry.name, small, *grown(entry, 0.02 if full else 0.004), *cold)


def worst(found, field, show):
    known = [each for each in found if not math.isnan(getattr(each, field))]
    known.sort(key=lambda each: -getattr(each, field))
    return ", ".join(f"`{each.name}` {show(each)}" for each in known[:3])


def summary(found):
    middle = np.nanmedian([each.small for each in found])
    yield Row(
        f"The plainest call of {len(found)} procedures, on about 60 values",
        f"median {seconds(middle)} of CPU",
        answers="slowest: " + worst(found, "small", lambda each: seconds(each.small)),
    )
    yield Row(
        "Time at ten times the size",
        f"median {np.nanmedian([each.growth for each in found]):.1f} times",
        answers="most: " + worst(found, "growth", lambda e: f"{e.growth:.0f} to {e.size}"),
    )
    if colds := [each.cold for each in found if not math.isnan(each.cold)]:
        yield Row(
            "The plainest call in a new process",
            f"median {seconds(np.median(colds))} of CPU",
            answers="slowest: " + worst(found, "cold", lambda each: seconds(each.cold)),
        )


def run(full):
    yield from summary(list(timings(full)))


def main(words):
    found = []
    print(f"{'':36}{'small':>9}{'size':>28}{'large':>10}{'growth':>7}{'new process':>13}")
    for each in timings("--full" in words, [word for word in words if word != "--full"]):
        small, large, cold = (
            "" if math.isnan(value) else seconds(value)
            for value in (each.small, each.large, each.cold)
        )
        line = f"{each.name:36}{small:>9}{each.size:>28}{large:>10}{each.growth:7.0f}{cold:>13}"
        print(line, each.loads, flush=True)
        found.append(each)
    for row in summary(found):
        print(f"{row.work}: {row.measured}; {row.answers}")


if __name__ == "__main__":
    main(sys.argv[1:])
