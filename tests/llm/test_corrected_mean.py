import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import soric
from soric import llm


def partly_labelled(seed=0, size=4000, count=600, noise=0.2):
    rng = np.random.default_rng(seed)
    truth = rng.random(size)
    return 0.3 + truth + rng.normal(0, noise, size), np.where(
        np.arange(size) < count, truth, np.nan
    )


def test_it_is_the_regression_estimator():
    judged, labels = partly_labelled()
    line = stats.linregress(judged[:600], labels[:600])
    errors = labels[:600] - line.intercept - line.slope * judged[:600]
    found = llm.corrected_mean(judged, labels)
    assert found.estimate[0] == pytest.approx(line.intercept + line.slope * judged.mean())
    se = np.sqrt(errors.var() / 600 + line.slope**2 * judged.var() / 4000)
    assert found.se[0] == pytest.approx(se, rel=0.02)
    for limit in found.lower[0], found.upper[0]:
        assert llm.corrected_mean(judged, labels, null=limit).pvalue[0] == pytest.approx(0.05, 1e-4)


def test_it_is_close_to_ppi_python():
    found = llm.corrected_mean(*partly_labelled())
    # ppi-python 0.2.3: ppi_mean_ci(labels[:600], judged[:600], judged[600:], alpha=0.05)
    assert (found.lower[0], found.upper[0]) == pytest.approx([0.49121, 0.52174], abs=0.002)


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 120), st.sampled_from([0, 0.3, 30]), st.booleans())
def test_never_wider_than_the_labels_and_inside_the_scale(seed, count, noise, rounded):
    judged, labels = partly_labelled(seed, 120, count, noise)
    labels = labels.round() if rounded else labels
    found = llm.corrected_mean(judged, labels, bounds=(0, 1), cluster="none")
    alone = llm.corrected_mean(np.full(count, 0.1), labels[:count], bounds=(0, 1))
    assert found.labels_alone == pytest.approx((alone.lower[0], alone.upper[0]))
    assert found.upper[0] - found.lower[0] <= np.ptp(found.labels_alone)
    assert 0 <= found.lower[0] <= found.estimate[0] <= found.upper[0] <= 1


def test_a_judge_that_was_never_seen_to_err_still_may():
    judged = np.arange(100_000) % 2.0
    found = llm.corrected_mean(judged, np.where(np.arange(100_000) < 60, judged, np.nan))
    assert 0.5 - found.lower[0] == pytest.approx(1 - 0.05 ** (1 / 60), rel=0.02)


def test_a_useless_judge_gets_no_weight_beside_a_good_one():
    judged, labels = partly_labelled()
    panel = {"good": judged, "useless": np.random.default_rng(1).random(4000)}
    panel["useless"][5] = np.nan
    found = llm.corrected_mean(panel, labels)
    assert found.weights == pytest.approx(
        [llm.corrected_mean(judged, labels).weights[0], 0], abs=0.06
    )


def test_a_lead_is_the_mean_of_differences_and_copies_in_a_cluster_add_nothing():
    (judged, labels), (base, base_labels) = partly_labelled(0), partly_labelled(1)
    found = llm.corrected_mean(judged, labels, baseline=base, baseline_labels=base_labels)
    direct = llm.corrected_mean(judged - base, labels - base_labels, bounds=(-1, 1))
    assert (found.lower[0], found.upper[0]) == pytest.approx((direct.lower[0], direct.upper[0]))
    assert llm.corrected_mean(judged, labels - base_labels, baseline=base).lower == found.lower
    copied = llm.corrected_mean(judged.repeat(5), labels.repeat(5), cluster=np.arange(20_000) // 5)
    assert copied.se == pytest.approx(llm.corrected_mean(judged, labels).se, rel=0.01)


def test_labels_chosen_by_the_judges_score_are_declined():
    judged, labels = partly_labelled(count=4000)
    with pytest.raises(soric.Declined, match="not a random sample"):
        llm.corrected_mean(judged, np.where(judged < 0.3, labels, np.nan))
    with pytest.raises(soric.InputError, match="At least two"):
        llm.corrected_mean([1, 2, 3], [1, None, None])


def test_long_tailed_labels_may_pass_the_highest_seen():
    rng, mean, missed = np.random.default_rng(0), 200 * np.exp(0.72), []
    for _ in range(150):
        labels = np.append(200 * rng.lognormal(0, 1.2, 30), np.full(70, np.nan))
        found = llm.corrected_mean(rng.random(100), labels)
        missed.append(not found.lower[0] <= mean <= found.upper[0])
    assert np.mean(missed) < 0.05 + 0.018  # One standard error.


@pytest.mark.parametrize(("share", "null"), [(0.6, 0.45), (0.6, 0.8), (0.03, 0.12), (0.97, 0.88)])
def test_a_limit_meets_the_null_at_the_pvalue(share, null):
    labels = np.random.default_rng(0).random(60) < share
    level = llm.corrected_mean(np.zeros(60), labels, null=null).pvalue[0]
    found = llm.corrected_mean(np.zeros(60), labels, alpha=level)
    assert min(abs(found.lower[0] - null), abs(found.upper[0] - null)) < 1e-5
