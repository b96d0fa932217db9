"""How much of a series' order its scores alone can show, to soric and to a trained classifier."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.fft import dct
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.real_data import Job, Outcome
from benchmarks.real_data.series import cases_by_size, trial
from soric import Declined, conformal
from soric.conformal.typed import is_sorted, is_typed

TITLE = "What scores alone can show"
DATA = (
    "The same series and panels, as scores alone. Here a declined call misses nothing. The peer "
    "shows what a check could reach: boosted trees, trained on other tables to tell such scores "
    "from their shuffles by 53 features of their ranks and values. It declines whatever it flags, "
    "at the threshold that flags 1 shuffle in 100. Where soric is above the level, a second row "
    "has the peer spare scores that look sorted or typed, as soric does. The second figure is the "
    "share of shuffles that keep the textbook answer."
)
SHUFFLES, FOLDS, LAGS = 4, 3, (1, 2, 3, 4, 12)


def features(scores):
    """The size, and the trends, autocorrelations and roughness of four transforms of each row."""
    n = scores.shape[1]
    ranks = rankdata(scores, axis=1) / (n + 1)
    found = [np.full(len(scores), n)]
    for values in (ranks, -np.log1p(-ranks), scores, np.sqrt(scores)):
        values = values - values.mean(axis=1, keepdims=True)
        values /= values.std(axis=1, keepdims=True) + 1e-100
        terms, steps = dct(values, norm="ortho")[:, 1:], np.diff(values)
        found += [*terms[:, :3].T, np.sum(terms[:, :8] ** 2, axis=1)]
        found += [np.sum(values[:, k:] * values[:, :-k], axis=1) / n**0.5 for k in LAGS]
        found += [(np.mean(steps**2, axis=1) - 2) * n**0.5, np.abs(steps).mean(axis=1)]
        found += [values[:, -3:].mean(axis=1), values[:, -1]]
    return np.transpose(found)


def keeps_textbook(scores):
    with suppress(Declined):
        return not conformal.intervals(0 * scores, scores, [0]).notes
    return False


def measure(rng):
    """A row for each case, and the features of its scores and of their shuffles."""
    rows, seen = [], []
    for work, tables in cases_by_size().items():
        for table, cases in enumerate(tables):
            for y, predictions in cases:
                scores = np.abs(np.hsplit(y - predictions, 3)[1]).ravel()
                shuffles = rng.permuted(np.tile(scores, (SHUFFLES, 1)), axis=1)
                ours, _, usual = trial(y, predictions, "scores alone")
                kept = np.mean([keeps_textbook(each) for each in shuffles])
                spared = is_sorted(scores) or is_typed(scores)
                rows.append((work, table, np.nan_to_num(ours), kept, usual, spared))
                seen.append(features(np.vstack([scores, shuffles])))
    columns = ["work", "table", "ours", "kept", "usual", "spared"]
    return pd.DataFrame(rows, columns=columns), np.array(seen)


def suspicion(cases, seen):
    """The classifier's scores. It is trained to flag the series where the textbook misses most."""
    harm = (cases.usual + 0.02) / cases.groupby(["work", "table"]).usual.transform("size")
    real = np.broadcast_to(np.arange(1 + SHUFFLES) == 0, seen.shape[:2])
    weights = np.where(real, (harm / harm.mean()).to_numpy()[:, None], 1)
    found = np.empty(real.shape)
    for fold in range(FOLDS):
        held = (cases.table % FOLDS == fold).to_numpy()
        model = HistGradientBoostingClassifier(random_state=0)
        model.fit(np.vstack(seen[~held]), real[~held].ravel(), weights[~held].ravel())
        found[held] = model.decision_function(np.vstack(seen[held])).reshape(-1, 1 + SHUFFLES)
    return found


def run(folder):
    cases, seen = measure(np.random.default_rng(0))
    scores = suspicion(cases, seen)
    for work, rows in cases.groupby("work", sort=False):
        passed = scores[rows.index] <= np.quantile(scores[rows.index, 1:], 0.99)
        means = rows.assign(
            peer=rows.usual * passed[:, 0],
            sparing=rows.usual * (passed[:, 0] | rows.spared),
            passed=passed[:, 1:].mean(axis=1),
        )
        means = means.groupby("table").mean(numeric_only=True)
        peers = {"A trained check": means.peer}
        if means.ours.mean() > 0.1:
            peers["The same, sparing sorted and typed scores"] = means.sparing
        ours = Outcome("conformal.intervals", list(means.ours), list(means.kept))
        for name, errors in peers.items():
            peer = Outcome(name, list(errors), list(means.passed))
            yield Job(work, "miscoverage", 0.1, ours, peer, "kept")
