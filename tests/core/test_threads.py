"""Work in threads comes back as a plain loop's would."""

import time

import numpy as np
import pytest

from soric.core import compiled
from soric.core.memory import fresh


@pytest.fixture(autouse=True, params=[1, 2, 5])
def threads(request, monkeypatch):
    monkeypatch.setattr(compiled, "n_threads", lambda: request.param)


def test_each_item_is_done_once_and_returned_in_order():
    done = []

    def work(item):
        time.sleep(0.001)
        done.append(item)
        return -item

    assert compiled.in_threads(work, range(20)) == [-item for item in range(20)]
    assert sorted(done) == list(range(20))


def test_the_earliest_error_is_raised():
    def work(item):
        time.sleep(0.001)
        if item >= 3:
            raise ValueError(f"item {item}.")

    with pytest.raises(ValueError, match=r"item 3\."):
        compiled.in_threads(work, range(20))


@pytest.mark.parametrize("count", [0, 5, 2**18, 2**19 - 1])
def test_fresh_arrays_have_their_length(count):
    assert (fresh(count).shape, fresh(count).dtype) == ((count,), np.float64)
