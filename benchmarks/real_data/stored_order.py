"""What the order in which real tables are stored costs after a random split."""

from contextlib import suppress

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.real_data import Job, Outcome
from benchmarks.real_data.series import r_tables
from soric import Declined, conformal

TITLE = "Tables in an order of their own"
DATA = (
    "The tables in Rdatasets of 400 to 20,000 rows. Each is split at random in thirds, and ridge "
    "predicts its last measured column from the other numbers. The calibration rows stay in the "
    "order of the file, or are shuffled, as `train_test_split` does. The width is the median over "
    "the tables, as a multiple of the textbook's."
)


def splits(rng):
    """Each table's calibration predictions and responses, and the sizes of its test errors."""
    for table in r_tables("400 <= Rows <= 20000 and n_numeric >= 4 and Cols < 60"):
        X = table.select_dtypes("number").replace([-np.inf, np.inf], np.nan).dropna()
        measured = [k for k in X if X[k].nunique() > 30 and not X[k].is_monotonic_increasing]
        if len(X) < 400 or not measured or X.shape[1] < 3:
            continue
        y, part = X.pop(measured[-1]).to_numpy(float), rng.integers(3, size=len(X))
        model = make_pipeline(StandardScaler(), Ridge()).fit(X[part == 0], y[part == 0])
        predictions = model.predict(X)
        yield predictions[part == 1], y[part == 1], np.abs(y - predictions)[part == 2]


def trial(held, y, errors):
    """Our misses and relative width, NaN if declined, and the textbook's misses."""
    usual = conformal.intervals(held, y, [0], robust=False).upper[0]
    with suppress(Declined):
        limit = conformal.intervals(held, y, [0]).upper[0]
        return np.mean(errors > limit), limit / usual if usual else 1, np.mean(errors > usual)
    return np.nan, np.nan, np.mean(errors > usual)


def run(folder):
    rng = np.random.default_rng(0)
    cases = list(splits(rng))
    for work, order in (("as stored", np.arange), ("shuffled", rng.permutation)):
        runs = (trial(held[rows := order(len(y))], y[rows], errors) for held, y, errors in cases)
        misses, widths, usual = np.transpose(list(runs))
        yield Job(
            f"{work} ({np.sum(widths > 1)} widened, {np.isnan(widths).sum()} declined)",
            "miscoverage",
            0.1,
            Outcome("conformal.intervals", list(misses), [np.nanmedian(widths)]),
            Outcome("Split conformal, textbook", list(usual), [1.0]),
            "width",
            False,
        )
