import numpy as np
import pytest

from soric import Declined, conformal
from soric.conformal.serial import order_of
from soric.conformal.stacks import stacked


def shops(rng, lengths, growth):
    """Predictions and responses shop after shop, then as many later errors."""
    ages = np.concatenate([np.arange(each) / each for each in lengths])
    predictions = np.repeat(20 * rng.normal(size=len(lengths)), lengths) + 5 * ages
    past, later = rng.normal(size=(2, len(ages))) * (1 + (growth - 1) * np.array([ages, ages + 1]))
    return predictions, predictions + past, later


@pytest.mark.parametrize("skipped", [0, 7])
def test_series_of_one_length_are_found_counting_from_the_end(skipped):
    predictions, y, _ = shops(np.random.default_rng(0), [12] * 20, 1)
    found = stacked(abs(y - predictions)[skipped:], (y[skipped:], predictions[skipped:]), 240)
    np.testing.assert_array_equal(found, np.arange(skipped, 240) // 12)


@pytest.mark.parametrize(
    "predictions", [np.round(2 * np.sin(np.arange(241) / 6)), np.arange(241) / 20]
)
def test_a_trees_steps_and_a_straight_line_are_no_stack(predictions):
    errors = np.random.default_rng(0).standard_normal(241)
    assert stacked(abs(errors), (predictions + errors, predictions), 241) is None


def test_noise_and_constants_are_no_stack():
    rng = np.random.default_rng(0)
    noisy = (rng.normal(size=(3, 240)) for _ in range(100))
    assert sum(stacked(scores, sides, 240) is not None for scores, *sides in noisy) <= 1
    assert stacked(np.ones(30), (np.ones(30), np.ones(30)), 30) is None


@pytest.mark.parametrize("lengths", [[60] * 4, [12] * 20, [31, 47, 53, 40, 62]])
def test_the_level_holds_on_stacked_series_only_by_default(lengths):
    rng, missed = np.random.default_rng(0), []
    for predictions, y, later in (shops(rng, lengths, 1.5) for _ in range(100)):
        both = (conformal.intervals(predictions, y, [0], robust=each) for each in (True, False))
        missed.append([np.mean(np.abs(later) > each.upper[0]) for each in both])
    found, plain = np.mean(missed, axis=0)
    assert 0.04 < found < 0.115 < 0.2 < plain  # The standard errors are below 0.008.


def test_stacked_series_that_outgrow_their_forecasts_are_declined():
    rng = np.random.default_rng(0)
    forecasts = np.repeat(100 + 10 * rng.normal(size=40), 10)
    y = forecasts + np.tile(1.4 ** np.arange(10), 40) + 0.1 * rng.normal(size=400)
    with pytest.raises(Declined, match="grows fast"):
        conformal.intervals(forecasts, y, [0])


@pytest.mark.parametrize("length", [2, 3, 4])
def test_scores_alone_are_a_drifting_stack_only_if_they_rise(length):
    rng = np.random.default_rng(0)
    rising = rng.normal(size=(100, 1)) + np.sort(rng.normal(size=(100, length)))
    ranked = rising[:, ::-1].ravel()  # Each query's best comes first.
    assert order_of(ranked, True).weight <= 4  # Rows in groups mostly get 2.
    assert order_of(rising.ravel(), True).weight >= 64


@pytest.mark.parametrize("length", [2, 3, 4, 6])
def test_short_series_are_found_among_more_rows_than_are_read(length):
    rng = np.random.default_rng(0)
    errors = 1.5 * rng.normal(size=(3001, 1)) + rng.normal(size=(3001, length))
    sizes = np.abs(errors) * (1 + np.arange(length) / length)
    assert order_of(sizes.ravel(), True).weight >= 8
