import pytest

from soric import global_tests


@pytest.mark.parametrize(
    ("test", "shown"), [(global_tests.cauchy, "0.02356"), (global_tests.harmonic_mean, "0.026")]
)
def test_a_raised_pvalue_says_so_and_shows_the_textbook_one(test, shown):
    raised = test([0.01, 0.04, 0.3])
    assert "raised towards Simes" in raised.describe()
    assert shown in raised.notes[0]
    assert "Simes" not in test([0.01, 0.04, 0.3], dependence="independent").describe()
