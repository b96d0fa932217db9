"""Panels of skewed values, whose groups differ in spread."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from soric import genomics
from soric.audit.laws import noise

GROUPS = np.repeat([0, 1], 15)


def lists(studies, **options):
    found = (
        genomics.differential_expression(X, GROUPS, samples="columns", **options) for X in studies
    )
    return np.array([each.rejected for each in found])


def test_a_skewed_panel_holds_the_level_where_limma_fails():
    studies = noise(np.random.default_rng(0), "log-normal", (100, 25, 30)) * (1 + 2 * GROUPS)
    assert lists(studies).any(axis=1).mean() < 0.094  # Two standard errors.
    assert lists(studies[:40], test="moderated").any(axis=1).mean() > 0.2


@pytest.mark.long
def test_a_panel_that_is_skewed_in_one_group_only():
    rng = np.random.default_rng(0)
    shape = (400, 25, 30)
    studies = np.where(GROUPS, 3 * noise(rng, "log-normal", shape), rng.standard_normal(shape))
    assert lists(studies).any(axis=1).mean() < 0.072  # Two standard errors.
    assert lists(studies[:100], test="moderated").any(axis=1).mean() > 0.2


@pytest.mark.long
def test_a_few_genes_that_are_mostly_zero():
    rng, groups, shape = np.random.default_rng(0), np.repeat([0, 1], 200), (400, 5, 400)
    values = rng.lognormal(size=shape) * (rng.random(shape) < 0.1) - 0.1 * np.exp(0.5)
    studies = values * (1 + 2 * groups)
    found = (genomics.differential_expression(X, groups, samples="columns") for X in studies)
    assert np.mean([each.rejected.any() for each in found]) < 0.072  # Two standard errors.


@pytest.mark.parametrize("law", ["normal", "log-normal"])
def test_equal_spreads_keep_their_power(law):
    studies = noise(np.random.default_rng(1), law, (30, 25, 30))
    studies[:, :5] += 1.4 * GROUPS
    assert lists(studies)[:, :5].mean() > lists(studies, test="hsu")[:, :5].mean() - 0.03


def test_the_wider_errors_agree_with_the_pvalues():
    X = noise(np.random.default_rng(2), "log-normal", (25, 30)) * (1 + 2 * GROUPS)
    X[0, 3], X[1] = np.nan, 4
    found = genomics.differential_expression(X, GROUPS, samples="columns")
    assert_allclose(found.p, 2 * stats.t.sf(abs(found.effect / found.se), found.df))
