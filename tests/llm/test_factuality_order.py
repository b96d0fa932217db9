"""Calibration answers in time order, or sorted by topic."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

from soric import audit, conformal
from soric.core.statements import Declined, InputError
from soric.llm import factuality
from tests.cli.runner import refusal, run_soric
from tests.support import CONFIDENCE, ROOT

LOG = audit.scenarios["logged_claims"]
FIXTURES = ROOT / "tests/llm/fixtures"


def claims(**settings):
    confidence, correct, answers, _ = LOG.using(**settings).sample(np.random.default_rng(1)).args
    return pd.DataFrame({"answer": answers, "confidence": confidence, "correct": correct})


def calibrated(table, **options):
    return factuality.calibrate(table.confidence, table.correct, answers=table.answer, **options)


def faint():
    """A trend that only its dates show."""
    table = claims(answers=100)
    return table.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.answer, "D"))


@pytest.mark.parametrize(
    ("procedure", "scene", "least_power"),
    [
        (factuality.calibrate, LOG, 0.1),
        (factuality.calibrate, LOG.using(answers=200, dated=True), 0.1),
        (
            factuality.calibrate_backoff,
            audit.scenarios["backed_off_answers"].using(
                answers=500, levels=100, relapse=0.0, growth=0.7
            ),
            0.9,
        ),
    ],
)
def test_a_growing_rate_is_allowed_for_where_the_textbook_misses(procedure, scene, least_power):
    run = partial(audit.simulate, alpha=0.1, n_reps=60, confidence=CONFIDENCE, rng=0)
    found = run(procedure, scene)
    assert found.errors.mean() < 0.1  # About 0.06, with a standard error under 0.01.
    assert found.powers.mean() > least_power
    assert run(partial(procedure, robust=False), scene).errors.mean() > 0.13


@pytest.mark.parametrize("n_runs", [200, pytest.param(3000, marks=pytest.mark.long)])
def test_exchangeable_answers_keep_the_textbook_threshold(n_runs):
    scene, rng = LOG.using(answers=200, growth=0.0), np.random.default_rng(0)
    samples = (scene.sample(rng).args for _ in range(n_runs))
    moved = [factuality.calibrate(c, t, answers=a).miss_weight > 1 for c, t, a, _ in samples]
    assert np.mean(moved) <= 0.01 + 0.2 / np.sqrt(n_runs)  # Two standard errors.


def test_answers_sorted_by_topic_are_not_declined():
    rng = np.random.default_rng(0)
    confidence = rng.random((600, 5))
    correct = rng.random((600, 5)) > np.repeat([0.02, 0.1, 0.6], 200)[:, None] * (1 - confidence)
    found = factuality.calibrate(confidence, correct)
    with pytest.raises(Declined):
        conformal.outliers(found.scores.clip(-rng.random(600)), [0.5])
    assert (found.miss_weight, found.threshold) == (2**20, found.scores.max())
    assert found.share_kept > 0 and "robust=False" in found.notes[0]
    assert "60.1 times" in found.guarantee.assumptions[-1]


def test_the_result_agrees_with_its_allowance_and_is_saved_with_it(tmp_path):
    table = claims()
    found = calibrated(table)
    assert found.miss_weight > 1 and "drift term" in found.claim()
    assert "exchangeable_answers" not in [each.key for each in found.guarantee.assumptions]
    assert found.threshold == conformal.quantile(found.scores, alpha=0.1 / found.miss_weight)
    kept, looser = found.filter(table.confidence), calibrated(table, alpha=0.2)
    assert kept.share_kept == found.share_kept and kept.guarantee == found.guarantee
    assert found.at_level(0.2) == f"keep claims above {looser.threshold:g}"
    assert kept.at_level(0.2) == f"{looser.filter(table.confidence).kept.sum():,} claims kept"
    found.save(tmp_path / "c.json")
    assert factuality.load(tmp_path / "c.json").to_dict() == found.to_dict()


def test_the_order_is_that_of_the_rows_or_of_scattered_claims_labels():
    table = claims()
    weight = calibrated(table).miss_weight
    hashes = np.random.default_rng(0).permutation(1000).astype(str)
    assert calibrated(table.assign(answer=hashes[table.answer])).miss_weight == weight > 1
    assert calibrated(table.sample(frac=1, random_state=0)).miss_weight == weight
    nested = (table[name].to_numpy().reshape(-1, 5) for name in ("confidence", "correct"))
    assert factuality.calibrate(*nested).miss_weight == weight
    assert calibrated(claims(growth=0.0).sort_values("confidence")).miss_weight == 1


def test_dates_show_a_faint_trend_in_any_order_of_rows():
    table = faint()
    weight = calibrated(table, dates=table.day).miss_weight
    assert calibrated(table).miss_weight == 1 < weight
    assert calibrated(table.set_index("day")).miss_weight == weight
    assert calibrated(table, dates=table.day, robust=False).miss_weight == 1
    rows = np.random.default_rng(0).permutation(100)
    confidence, correct, days = (
        table[name].to_numpy().reshape(-1, 5)[rows] for name in ("confidence", "correct", "day")
    )
    assert factuality.calibrate(confidence, correct, dates=days[:, 0]).miss_weight == weight
    for bad in (table.day[:100], table.confidence, table.day[::-1]):
        with pytest.raises(InputError, match="dates"):
            calibrated(table, dates=bad)


def test_each_stored_format_gives_its_past_threshold(tmp_path):
    second = json.loads((FIXTURES / "factuality_v2.json").read_text())
    assert factuality.load(FIXTURES / "factuality_v2.json").threshold == 0.9
    # The first format never allowed for an order, whatever its scores show.
    first = json.loads((FIXTURES / "factuality_v1.json").read_text())
    textbook, path = calibrated(claims(), robust=False), tmp_path / "c.json"
    path.write_text(json.dumps(first | {"scores": json.loads(textbook.to_json())["scores"]}))
    opened = factuality.load(path)
    assert (opened.threshold, opened.guarantee) == (textbook.threshold, textbook.guarantee)
    path.write_text(json.dumps(second | {"miss_weight": 3}))
    with pytest.raises(InputError, match="damaged"):
        factuality.load(path)


def test_the_command_has_the_same_options(tmp_path):
    table, path, saved = faint(), tmp_path / "log.csv", tmp_path / "c.json"
    table.to_csv(path, index=False, date_format="%d.%m.%Y")
    command = ("factuality", "calibrate", path, "--save", saved)
    assert "--no-robust" in run_soric(*command).err
    assert factuality.load(saved).miss_weight == calibrated(table, dates=table.day).miss_weight
    assert "drift term" in run_soric("factuality", "filter", path, "--calibration", saved).out
    assert "drift term" not in run_soric(*command, "--dates", "day", "--no-robust").out
    assert "no dates" in refusal(*command, "--dates", "confidence")


def test_the_command_takes_shuffled_dates_only_from_a_named_column(tmp_path):
    table, path, saved = faint(), tmp_path / "log.csv", tmp_path / "c.json"
    table = table.loc[np.random.default_rng(0).permutation(table.index.values.reshape(-1, 5)).flat]
    for name, options, counts in (
        ("date", (), True),
        ("born", (), False),
        ("born", ("--dates", "born"), True),
    ):
        table.rename(columns={"day": name}).to_csv(path, index=False)
        shown = run_soric("factuality", "calibrate", path, "--save", saved, *options).out
        assert ("dates in" in shown) == ("drift term" in shown) == counts
