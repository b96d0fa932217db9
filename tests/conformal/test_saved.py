import datetime
import json
import os
from pathlib import Path

import numpy as np
import pytest

from soric import conformal
from soric.conformal import IntervalCalibration, SetCalibration

FIXTURES = Path(__file__).parent / "fixtures"
RNG = np.random.default_rng(0)
VALUES, GROUPS = RNG.dirichlet([1, 1, 1], 80), np.array([1, "b"] * 40, dtype=object)


@pytest.mark.parametrize("columns", [0, slice(2)])
@pytest.mark.parametrize(
    ("fixed", "per_row"),
    [
        ({}, {}),
        ({"symmetric": False}, {"error_scale": VALUES[:, 1], "groups": GROUPS}),
        ({"estimated": True}, {"weights": VALUES[:, 1]}),
        ({"drift": 0.99}, {}),
    ],
)
def test_intervals_survive_saving(tmp_path, columns, fixed, per_row):
    before = IntervalCalibration(VALUES[:, columns], VALUES[:, 2], rng=1, **fixed, **per_row)
    before.save(tmp_path / "c.json")
    found = [
        each.predict_interval(VALUES[:, columns], randomize=True, **per_row).to_dict()
        for each in (before, conformal.load(tmp_path / "c.json"))
    ]
    assert found[0] == found[1]
    assert [path.name for path in tmp_path.iterdir()] == ["c.json"]


@pytest.mark.parametrize("options", [{}, {"score": "raps", "rank_penalty": 0.2, "by_class": True}])
def test_sets_survive_saving(options):
    labels = np.array([*"xyzw"] * 20)
    before = SetCalibration(VALUES, labels, classes=[*"zyx"], groups=GROUPS, **options)
    after = conformal.from_json(before.to_json())
    found = [
        each.predict_set(VALUES, alpha=0.3, groups=GROUPS).to_dict() for each in (before, after)
    ]
    assert found[0] == found[1]


def test_version_1_files_open():
    intervals = conformal.load(FIXTURES / "intervals_v1.json")
    assert intervals.predict_interval([0, 0], groups=[1, 2]).upper.tolist() == [9, 18]
    sets = conformal.load(FIXTURES / "sets_v1.json")
    assert sets.predict_set([[0.9, 0.1], [0.5, 0.5]]).to_lists() == [["cat"], ["cat", "dog"]]


@pytest.mark.parametrize("name", ["intervals_v1.json", "sets_v1.json"])
def test_damage_to_any_field_is_a_clear_error(name):
    fields = json.loads((FIXTURES / name).read_text())
    for key in fields.keys() - {"written_by", "seed", "columns"}:
        for bad in ({}, [[None]], "x"):
            with pytest.raises(ValueError, match="The text"):
                conformal.from_json(json.dumps(fields | {key: bad}))
    with pytest.raises(ValueError, match="upgrade"):
        conformal.from_json(json.dumps(fields | {"version": 3}))


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000, b"\xff", '{"format": []}'], ids=len)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="The text"):
        conformal.from_json(text)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_replaces_plain_files_only(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    IntervalCalibration([0], [1]).save(tmp_path / "pipe")
    assert b'"format"' in os.read(reader, 100)
    os.close(reader)
    assert (tmp_path / "pipe").is_fifo()


def test_what_json_cannot_hold_is_refused_and_loses_no_file(tmp_path):
    path = tmp_path / "c.json"
    path.write_text("kept")
    for options in ({"score": lambda y, p: abs(y - p)}, {"groups": [datetime.date(2020, 1, 1)]}):
        with pytest.raises(ValueError, match="cannot"):
            IntervalCalibration([0], [1], **options).save(path)
    assert path.read_text() == "kept"
