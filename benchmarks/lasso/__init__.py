"""The lasso inside soric's procedures, beside glmnet, adelie, celer, skglm and scikit-learn.

adelie needs NumPy 1, so give it an environment of its own:
`python -m venv peers && peers/bin/pip install adelie celer skglm`, and set SORIC_LASSO_PYTHON to
`peers/bin/python`. skglm compiles for some seconds in each process, and runs only with `--full`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.debiased_coverage import Design
from benchmarks.harness import Row, seconds, speedup
from soric.core.design import standardise
from soric.core.lasso import penalty_grid

TITLE = "The lasso solver"
PEERS = ("scikit-learn",)

SCRIPT = Path(__file__).with_name("peers.py")
JOBS = {
    "path": "Path of 25 penalties, n = 1,000, p = 1,000",
    "wide": "Path of 25 penalties, n = 500, p = 10,000",
    "cv": "Cross-validation in 5 folds over 25 penalties, n = 500, p = 1,000",
    "nodes": "100 nodewise regressions, n = 200, p = 500",
}
GLMNET = """
first <- system.time(suppressMessages(library(glmnet)))[[3]]
arguments <- commandArgs(TRUE)
for (job in arguments[-1]) {
  numbers <- function(name) {
    file <- file.path(arguments[1], paste0(job, "-", name))
    readBin(file, "double", file.size(file) / 8)
  }
  y <- numbers("y"); lambda <- numbers("penalties"); X <- matrix(numbers("X"), numbers("n"))
  fit <- function(how, y, ...)
    how(X, y, lambda = lambda, intercept = FALSE, standardize = FALSE, ...)
  work <- function() switch(job,
    cv = coef(fit(cv.glmnet, y, nfolds = 5), s = "lambda.min")[-1],
    nodes = sapply(y + 1, function(j) fit(glmnet, X[, j], exclude = j)$beta[, 1]),
    fit(glmnet, y)$beta)
  if (job == arguments[2]) cat(first + system.time(work())[[3]], "")
  cat(system.time(found <- work())[[3]], "\n")
  file <- file.path(arguments[1], paste0("glmnet-", job, ".txt"))
  write.table(t(as.matrix(found)), file, row.names = FALSE, col.names = FALSE)
}
"""


def problem(job):
    n, p = {"path": (1000, 1000), "wide": (500, 10_000), "cv": (500, 1000)}.get(job, (200, 500))
    X, y, _ = Design(n, p, 0.5, 30, "spread", 0.3).draw(np.random.default_rng(0))
    X, y = standardise(X), standardise(y)
    if job == "nodes":
        return X, np.arange(100), np.array([0.03])
    return X, y, penalty_grid(y @ X / n, 25, 0.05)


def objective(job, X, y, penalties, coef):
    """The mean of the lasso's objective; for cross-validation, of the squared residuals."""
    targets = X[:, y].T if job == "nodes" else y
    size = (job != "cv") * np.abs(coef).sum(axis=1) * penalties
    return np.mean(np.mean((targets - coef @ X.T) ** 2, axis=1) / 2 + size)


def run(full):
    python = os.environ.get("SORIC_LASSO_PYTHON", sys.executable)
    commands = {name: [sys.executable, SCRIPT, name] for name in ("soric", "sklearn")}
    commands |= {name: [python, SCRIPT, name] for name in ["adelie", "celer", "skglm"][: 2 + full]}
    commands["glmnet"] = ["Rscript", "-"]
    problems, times = {job: problem(job) for job in JOBS}, {}
    with tempfile.TemporaryDirectory() as folder:
        for job, (X, y, penalties) in problems.items():
            np.savez(Path(folder, job), X, y, penalties)
            for name, values in {"X": X.T, "y": y, "penalties": penalties, "n": len(X)}.items():
                np.asarray(values, float).tofile(Path(folder, f"{job}-{name}"))
        for name, command in commands.items():
            try:
                printed = subprocess.check_output(
                    [*command, folder, *JOBS], input=GLMNET, text=True, stderr=subprocess.DEVNULL
                )
                times[name] = dict(zip(["first", *JOBS], map(float, printed.split()), strict=True))
            except (OSError, subprocess.CalledProcessError):
                yield Row(name, "not installed; see `benchmarks/lasso`")
        for job, work in ({"first": "The first path in a process, with imports"} | JOBS).items():
            answers = ", ".join(f"{name} {seconds(each[job])}" for name, each in times.items())
            if job in JOBS:
                stored = (np.loadtxt(Path(folder, f"{name}-{job}.txt"), ndmin=2) for name in times)
                values = [objective(job, *problems[job], coef) for coef in stored]
                spread = np.ptp(values) / min(values)
                answers += f"; {'fits' if job == 'cv' else 'objectives'} within {spread:.1g}"
            peers = {name: each[job] for name, each in times.items() if name != "soric"}
            yield speedup(work, times["soric"][job], peers, None, answers)
