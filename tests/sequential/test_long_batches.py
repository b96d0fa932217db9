"""A long batch skips the looks that cannot hold the peak, and must end as short batches do."""

import numpy as np
import pytest

from soric.sequential import BoundedMean, PoissonRate, TTest

SIZE = 21_000
PROCESSES = {
    "t": (lambda **o: TTest(null=1, **o), lambda x, y, t: (x,)),
    "t, two arms": (TTest, lambda x, y, t: (x, y)),
    "bounded": (lambda **o: BoundedMean(null=1, bounds=(0, 40), **o), lambda x, y, t: (x,)),
    "bounded, two arms": (lambda **o: BoundedMean(bounds=(0, 40), **o), lambda x, y, t: (x, y)),
    "rate": (PoissonRate, lambda x, y, t: (x,)),
    "exact rate": (lambda **o: PoissonRate(dispersion=1, **o), lambda x, y, t: (x,)),
    "rates": (PoissonRate, lambda x, y, t: (x, t, y, t[::-1])),
}


@pytest.mark.parametrize("name", PROCESSES)
@pytest.mark.parametrize(("turn", "side"), [(6000, "two-sided"), (10_500, "greater")])
def test_a_peak_inside_a_long_batch_is_found(name, turn, side):
    rng, (make, arguments) = np.random.default_rng(0), PROCESSES[name]
    mean = np.where(np.arange(SIZE) < turn, 1.3, 0.9)
    x, y = rng.negative_binomial(2, 2 / (2 + np.array([mean, mean**0])))
    data = arguments(x, y, rng.choice([1, 1.01], SIZE))
    whole, pieces = make(alternative=side).update(*data), make(alternative=side)
    for start in range(0, SIZE, 3000):
        pieces.update(*(each[start : start + 3000] for each in data))
    assert -whole.log_pvalue > whole.log_evalue + 5
    assert (whole.n, whole.log_pvalue, whole.log_evalue, *whole.interval) == pytest.approx(
        (pieces.n, pieces.log_pvalue, pieces.log_evalue, *pieces.interval), rel=1e-5
    )
