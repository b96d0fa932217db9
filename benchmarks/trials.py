"""Dunnett's and Tukey's tests and group-sequential boundaries, beside R and SciPy."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import at_most, lead, speedup, timed
from soric import fwer, sequential
from soric.core import spending

TITLE = "Trials"
PEERS = ("scipy",)
INFORMATION = [0.28, 0.49, 0.7, 0.85, 1]

# R uses one core, so its processor time is never more than its wall time.
MULTCOMP = """
suppressMessages(library(multcomp))
d <- read.csv("arms.csv"); d$g <- factor(d$g); set.seed(1)
job <- function(type, step) {
  h <- glht(aov(y ~ g, d), mcp(g = type))
  if (step) return(summary(h, adjusted("free"))$test$pvalues)
  c(summary(h)$test$pvalues, confint(h)$confint[, 2])
}
invisible(glht(aov(y ~ g, d), mcp(g = "Dunnett")))
time <- system.time(for (i in 1:%d) found <- job("%s", %s))
writeBin(c(time[["user.self"]] / i, as.numeric(found)), "found.bin")
"""
RPACT = """
suppressMessages(library(rpact))
job <- function() getDesignGroupSequential(informationRates = c(%s), typeOfDesign = "asOF")
invisible(job())
time <- system.time(for (i in 1:20) found <- job())
writeBin(c(time[["user.self"]] / i, found$criticalValues), "found.bin")
"""


def in_r(script, table=None):
    """The seconds that the script reports, and its answers."""
    if not shutil.which("Rscript"):
        raise SystemExit("This benchmark needs R with the packages multcomp and rpact.")
    with tempfile.TemporaryDirectory() as folder:
        if table is not None:
            np.savetxt(Path(folder) / "arms.csv", table, delimiter=",", header="y,g", comments="")
        done = subprocess.run(["Rscript", "-e", script], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"This benchmark needs R's multcomp and rpact. R said: {done.stderr}")
        found = np.fromfile(Path(folder) / "found.bin")
    return found[0], found[1:]


def trial(count, scale=1):
    groups = np.repeat(np.arange(count), scale * (10 + 2 * np.arange(count)))
    return np.random.default_rng(count).standard_normal(len(groups)) + groups / count, groups


def answers(test, y, groups, step):
    found = test(y, groups, equal_var=True, method="step-down" if step else "single-step")
    return found.adjusted, found.lower


def against_multcomp(test, count, step):
    y, groups = trial(count)
    name = test.__name__.title()
    script = MULTCOMP % (5 if count < 10 and name == "Dunnett" else 1, name, str(step).upper())
    peer, expected = in_r(script, np.column_stack([y, groups]))
    ours, (adjusted, lower) = timed(partial(answers, test, y, groups, step))
    agreed = f"p-values within {np.abs(adjusted - expected[: len(adjusted)]).max():.0e}"
    if not step:
        agreed += f", limits within {np.abs(lower - expected[len(adjusted) :]).max():.0e}"
    work = f"{name}, {count} unequal arms, {'step-down' if step else 'with intervals'}"
    return speedup(work, ours, {"multcomp (R)": peer}, 10, agreed + " of its random estimates")


def run(full):
    designs = [(fwer.dunnett, 3, False), (fwer.dunnett, 5, True), (fwer.tukey, 5, False)]
    slow = [(fwer.dunnett, 10, False), (fwer.dunnett, 10, True), (fwer.tukey, 10, False)]
    for design in designs + slow * full:
        yield against_multcomp(*design)
    for count, scale in [(3, 1), (10, 1), (5, 1000)]:
        y, groups = trial(count, scale)
        control, *others = (y[groups == k] for k in range(count))
        peer, expected = timed(partial(stats.dunnett, *others, control=control, rng=0))
        ours, found = timed(partial(fwer.dunnett, y, groups, equal_var=True))
        agreed = f"within {np.abs(found.adjusted - expected.pvalue).max():.0e}"
        work = f"Dunnett p-values: {count} arms, {len(y):,} patients"
        row = speedup(work, ours, {"SciPy": peer}, 2, agreed)
        yield row if count == 10 else lead(row)
    default, _ = timed(lambda: fwer.dunnett(*trial(10)).lower)
    yield at_most("Dunnett with unequal variances, 10 arms", default * 1e3, None, "ms")

    def boundaries(information):
        spending._bounds.cache_clear()
        return sequential.spending_bounds(information, alpha=0.025).z

    peer, expected = in_r(RPACT % ", ".join(map(str, INFORMATION)))
    ours, found = timed(partial(boundaries, INFORMATION), repeats=9)
    agreed = f"within {np.abs(found - expected).max():.0e}"
    yield speedup("Boundaries for five looks", ours, {"rpact (R)": peer}, 10, agreed)
    yield at_most("Boundaries for 200 looks", timed(partial(boundaries, 200))[0] * 1e3, None, "ms")
