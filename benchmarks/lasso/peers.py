"""Other lasso solvers on a stored problem: `python peers.py SOLVER FOLDER JOB ...`.

It imports nothing of soric unless asked to time it, so another environment can run it. It prints
each job's seconds, after those of a first call that includes the imports, and stores the answers.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np


def soric(X, y, penalties, job):
    from soric.core import lasso

    if job == "cv":
        return lasso.cross_validate(X, y, penalties=penalties, intercept=False, tol=1e-5).coef
    if job == "nodes":
        gram = X.T @ X / len(X)
        return [lasso.solve(gram, gram[j], penalties[0], leave_out=j, tol=1e-4) for j in y]
    return [fit.coef for fit in lasso.fit_path(X, y, penalties, intercept=False, tol=1e-5)]


def celer(X, y, penalties):
    from celer import celer_path

    return celer_path(X, y, "lasso", alphas=penalties, tol=1e-4)[1].T


def skglm(X, y, penalties):
    from skglm import Lasso

    return Lasso(fit_intercept=False, tol=1e-4).path(X, y, penalties)[1].T


def adelie(X, y, penalties):
    import adelie

    options = {"intercept": False, "early_exit": False, "progress_bar": False}
    state = adelie.grpnet(X, adelie.glm.gaussian(y), lmda_path=penalties, **options)
    return state.betas.toarray()


def sklearn(X, y, penalties):
    from sklearn.linear_model import lasso_path

    return lasso_path(X, y, alphas=penalties)[1].T


def by_paths(path, X, y, penalties, job):
    """The three jobs from a solver's path."""
    if job in ("path", "wide"):
        return path(X, y, penalties)
    if job == "nodes":
        found = []
        for j in y:
            own, X[:, j] = X[:, j].copy(), 0
            found.append(path(X, own, penalties)[-1])
            X[:, j] = own
        return found
    fold, errors = np.arange(len(y)) % 5, 0
    for held in (fold == k for k in range(5)):
        coefs = path(np.asfortranarray(X[~held]), y[~held], penalties)
        errors += np.sum((y[held] - coefs @ X[held].T) ** 2, axis=1)
    return path(X, y, penalties[: errors.argmin() + 1])[-1]


def main(solver, folder, *jobs):
    warnings.simplefilter("ignore")
    for job in jobs:
        X, y, penalties = np.load(Path(folder, f"{job}.npz")).values()
        X, times = np.array(X, order="C" if solver == "soric" else "F"), []
        for _ in range(2 if job == jobs[0] else 1):
            start = time.perf_counter()
            if solver == "soric":
                coef = soric(X, y, penalties, job)
            else:
                coef = by_paths(globals()[solver], X, y, penalties, job)
            times.append(time.perf_counter() - start)
        np.savetxt(Path(folder, f"{solver}-{job}.txt"), np.atleast_2d(coef))
        print(*times)


if __name__ == "__main__":
    main(*sys.argv[1:])
