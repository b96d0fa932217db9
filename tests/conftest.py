import os

# Test workers already fill the cores; BLAS threads on top of them only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Else each command that a test starts would compile the package's modules afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["MPLBACKEND"] = "Agg"

import gc
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def repeatable_entropy(monkeypatch):
    """Calls with no `rng`, and estimators with no `random_state`, draw the same in every run."""
    fresh = SimpleNamespace(randbits=random.Random(0).getrandbits)
    monkeypatch.setattr("soric.core.randomness.secrets", fresh)
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lives to the end, so the garbage collector need never search it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_make_parametrize_id(val, argname):
    # Workers must agree on ids, and packed bytes (gzip, xlsx) hold the time they were made.
    return argname if isinstance(val, bytes) else None
