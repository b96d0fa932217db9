import json
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soric import audit
from soric.llm import factuality
from tests.support import CONFIDENCE, ROOT

CLAIM = st.tuples(st.integers(0, 5), st.booleans())


@given(st.lists(st.lists(CLAIM, max_size=4), min_size=1, max_size=30), st.sampled_from([10, 25]))
def test_threshold_matches_its_definition(answers, percent):
    scores = sorted(max([c for c, true in a if not true], default=-math.inf) for a in answers)
    rank = math.ceil((len(answers) + 1) * Fraction(100 - percent, 100))
    expected = [*scores, math.inf][rank - 1]
    confidence, correct = ([[claim[i] for claim in a] for a in answers] for i in (0, 1))
    found = factuality.calibrate(confidence, correct, alpha=percent / 100)
    assert found.threshold == expected
    kept = found.filter(confidence).by_answer()
    assert [k.tolist() for k in kept.values()] == [[c > expected for c in a] for a in confidence]


def test_flat_columns_give_the_nested_result():
    rng = np.random.default_rng(0)
    confidence, correct = rng.random((30, 3)), rng.random((30, 3)) < 0.8
    nested, order = factuality.calibrate(confidence, correct), rng.permutation(90)
    columns = {"c": confidence.ravel(), "t": correct.ravel(), "a": np.arange(90) // 3}
    for library in (pd, pl):
        frame = library.DataFrame({name: values[order] for name, values in columns.items()})
        flat = factuality.calibrate(frame["c"], frame["t"], answers=frame["a"])
        assert flat.threshold == nested.threshold
        assert flat.share_kept == np.mean(confidence > flat.threshold)


def test_ties_are_dropped_whatever_their_precision():
    for level in (0.1, 0.7):
        for old, new in ((np.float64, np.float32), (np.float32, np.float64)):
            found = factuality.calibrate(np.full((20, 1), level, old), np.zeros((20, 1)))
            assert found.filter(np.array([level, 0.71], new)).kept.tolist() == [False, True]


def test_audit_catches_the_weak_inequality():
    def weak(confidence, correct, answers, alpha):
        return factuality.calibrate(confidence - 0.01, correct, answers=answers, alpha=alpha)

    scene = audit.scenarios["rated_claims"].using(levels=6)
    assert not audit.simulate(
        weak, scene, alpha=0.1, n_reps=100, confidence=CONFIDENCE, rng=0
    ).holds


def test_too_few_answers_abstain():
    found = factuality.calibrate([[0.5]] * 8, [[True]] * 8)
    assert found.abstains and "at least 9" in found.notes[0]
    kept = found.filter([[0.99, 1e9], []])
    assert (kept.share_kept, kept.n_emptied) == (0, 1)
    assert factuality.calibrate([[0.5]] * 9, [[True]] * 9).filter([-1e9]).share_kept == 1


def test_strict_safe_score_needs_every_later_level():
    safe = [[1, 1, 1, 1], [1, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 0]]
    found = factuality.calibrate_backoff(safe, levels=[0, 0.3, 0.6, 1], alpha=0.4)
    assert found.scores.tolist() == [0, 0.6, 1, math.inf]
    assert found.choose("abcd") == "d"
    assert factuality.calibrate_backoff(safe, alpha=0.2).choose("abcd") is None


@pytest.mark.parametrize(
    "original",
    [
        factuality.calibrate([[0.1 * i, 1 / 3] for i in range(20)], [[False, True]] * 20),
        factuality.calibrate([[0.5]], [[True]]),
        factuality.calibrate_backoff([[0, 1]] * 9),
    ],
)
def test_saving_loses_nothing(original, tmp_path):
    original.save(tmp_path / "c.json")
    assert factuality.load(tmp_path / "c.json").to_dict() == original.to_dict()


def test_the_first_stored_format_opens_and_damage_is_named(tmp_path):
    fixture = ROOT / "tests/llm/fixtures/factuality_v1.json"
    assert factuality.load(fixture).filter([0.7, 0.8, 0.81]).kept.tolist() == [False, False, True]
    for change, message in (({"version": 3}, "upgrade"), ({"scores": [None]}, "damaged")):
        (tmp_path / "c.json").write_text(json.dumps(json.loads(fixture.read_text()) | change))
        with pytest.raises(ValueError, match=message):
            factuality.load(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("confidence", "correct", "message"),
    [
        ([0.1, 0.2], [1, 0], "per answer"),
        ([[0.1], [0.2, 0.3]], [[1, 0], [1]], "one label for each"),
        ([[0.1]], [[0.5]], "True or False"),
        ([[None]], [[1]], "missing"),
    ],
)
def test_bad_claims_are_refused(confidence, correct, message):
    with pytest.raises(ValueError, match=message):
        factuality.calibrate(confidence, correct)


def test_other_levels_match_new_calibrations():
    confidence, correct = np.arange(19.0)[:, None], np.zeros((19, 1))
    found = factuality.calibrate(confidence, correct)
    outcomes = [found.at_level(alpha) for alpha in (0.01, 0.05, 0.2)]
    assert outcomes == ["abstain", "keep claims above 18", "keep claims above 15"]
    assert found.filter([15, 16, 18, 19]).at_level(0.2) == "3 claims kept"
