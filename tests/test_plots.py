"""Plots name what they draw. Each family's own tests check that its plots draw at all."""

import numpy as np
import pandas as pd
import pytest

from soric import audit, debiased, llm, structured


def texts(items):
    return [item.get_text() for item in items]


def test_a_correction_is_drawn_beside_the_judges_and_the_labels_alone():
    found = llm.corrected_mean([0.9, 0.3] * 200, [1, 0] * 20 + [None] * 360)
    (ax,) = found.plot().axes
    alone, corrected = (lines.get_segments()[0][:, 0] for lines in ax.collections)
    assert texts(ax.get_yticklabels()) == ["Judges alone", "40 labels alone", "Judges, corrected"]
    assert ax.lines[0].get_xdata() == pytest.approx([0.6])
    assert alone == pytest.approx(found.labels_alone)
    assert corrected == pytest.approx([found.lower[0], found.upper[0]])


def test_an_audit_on_data_draws_the_runs_with_and_without_effects():
    X = np.random.default_rng(0).standard_normal((20, 5))
    found = audit.on_data("holm", X, groups=[0, 1] * 10, alpha=0.5, n_reps=20, rng=0)
    ends = {line.get_label(): line.get_ydata()[-1] for line in found.plot().axes[0].lines}
    expected = {"with planted effects": found.error, "with no effects": found.null.error}
    assert ends == pytest.approx(expected | {"level 0.5": 0.5})


def test_a_few_groups_are_named_in_order_of_evidence():
    found = structured.group_bh([0.5, 0.6, 0.001, 0.2, 0.04, 0.9], list("aabbcc"))
    assert texts(found.plot().axes[0].get_xticklabels()) == ["b", "c", "a"]


def test_the_columns_that_stand_out_are_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((60, 4)), columns=["up", "flat", "down", "idle"])
    found = debiased.lasso(X, X["up"] - X["down"] + rng.normal(0, 0.3, 60), alpha=0.001)
    named = {note.get_text(): np.sign(note.xy[1]) for note in found.plot("scores").axes[0].texts}
    assert named == {"up": 1, "down": -1}
