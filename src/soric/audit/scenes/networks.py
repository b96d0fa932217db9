"""Scenarios in which a trained ReLU network chooses what is tested."""

import warnings
from functools import cache
from typing import Any

import numpy as np

from soric.audit import laws
from soric.audit.definition import Sample, scenario
from soric.audit.scenes.selection import shifted_series
from soric.core.randomness import stream

WINDOW = 8


@cache
def trained(size: int, task: str) -> Any:
    """A small MLP that scores a "step" in the middle of its input, or maps its "bright" entries."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    rng = stream(0)
    noise = rng.standard_normal((400, size))
    if task == "step":
        inputs = 2 * noise
        targets = np.abs(inputs @ np.sign(np.arange(size) - (size - 1) / 2)) / size
    else:
        targets = 3.0 * (rng.random(noise.shape) < 0.25)
        inputs = targets + noise
    network = MLPRegressor(
        hidden_layer_sizes=4 if task == "step" else size,
        solver="lbfgs",
        max_iter=60,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(inputs, targets)


@scenario()
def salient_signal(
    rng: np.random.Generator, *, n: int = 8, gap: float = 0.0, law: str = "normal"
) -> Sample:
    """A signal whose first quarter is, half the time, `gap` higher. That many entries are taken."""
    means = gap * rng.integers(2) * (np.arange(n) < n // 4)
    x = means + laws.noise(rng, law, n)
    return Sample((x, trained(n, "bright")), means.any(), {"top": n // 4, "sigma": 1.0})


@scenario()
def scanned_series(
    rng: np.random.Generator,
    *,
    n: int = 20,
    gap: float = 0.0,
    share: float = 0.5,
    rho: float = 0.0,
    law: str = "normal",
    scale: float = 1.0,
    walk: float = 0.0,
) -> Sample:
    """As shifted_series, with a network that scores each window for a step."""
    drawn = shifted_series.draw(
        rng, n=n, gap=gap, share=share, rho=rho, law=law, scale=scale, walk=walk
    )
    return Sample((*drawn.args, trained(WINDOW, "step")), drawn.truth, {"window": WINDOW})
