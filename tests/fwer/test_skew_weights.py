"""The tool that checks and fits the weights of the allowance for skew."""

import numpy as np
import pytest

from soric.fwer.leans import WEIGHTS
from soric.fwer.welch import skewed_pvalues
from tools import skew_weights as tool

SKEWED = tool.Design(("normal", "log-normal"), (10, 10), (1, 3))


def test_it_reports_errors_and_power(capsys):
    tool.main(["--designs", "2", "--effort", "0.05"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Error 0.")
    assert sum(line.startswith("Power 0.") for line in lines) == len(tool.TABLE)


def test_it_rejects_what_the_product_rejects():
    trial, rng = tool.Trial(SKEWED, np.random.default_rng(0), 0.1), np.random.default_rng(0)
    groups = [rng.standard_normal((1200, 10)), 3 * tool.LAWS["log-normal"](rng, (1200, 10))]
    assert trial.rate(WEIGHTS) == pytest.approx(np.mean(skewed_pvalues(groups, False) <= 0.05))


def test_a_fit_mends_weights_that_miss_the_level():
    rng, lax = np.random.default_rng(0), WEIGHTS | {"odds": WEIGHTS["odds"] | {"one": -9}}
    null, power = tool.Trial(SKEWED, rng, 0.3), tool.Trial(tool.shifted((25, 25)), rng, 0.3)
    fitted = tool.fit([null, power], lax, 8, [])
    assert null.rate(fitted) < 1.1 * null.limit < null.rate(lax)
    assert power.rate(fitted) > 0.74
