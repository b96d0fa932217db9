"""Differential privacy. All noise and its accounting come from OpenDP."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar

from soric.core.checks import check_alpha, check_number
from soric.core.discoveries import Discoveries
from soric.core.results import result_type


@result_type
class PrivateDiscoveries(Discoveries):
    """Discoveries that are safe to release. They hold no p-value, noisy or not, and no seed.

    Attributes:
        epsilon: The privacy budget spent, with `delta`.
        delta: The chance allowed beyond `epsilon`.

    Examples:
        >>> import soric
        >>> soric.fdr.private_bh([1e-9, 0.5], sensitivity=1e-4, epsilon=1, delta=1e-6).p is None
        True
    """

    epsilon: float
    delta: float

    plots: ClassVar[tuple[str, ...]] = ("discoveries.positions",)

    def claim(self) -> str:
        privacy = f"({self.epsilon:g}, {self.delta:g})-differentially private"
        return f"{super().claim()} The list is {privacy}."


def concentrated_budget(epsilon: float, delta: float) -> float:
    """The rho for which rho-zCDP gives (epsilon, delta) privacy (Bun and Steinke 2016)."""
    epsilon = check_number(epsilon, "epsilon", positive=True)
    surprise = -math.log(check_alpha(delta, "delta"))
    return (epsilon / (math.sqrt(surprise + epsilon) + math.sqrt(surprise))) ** 2


def _opendp() -> tuple[Any, Any]:
    """The package, and the domain of lists of floats."""
    try:  # Its prelude would load scikit-learn and pandas.
        import opendp.measurements
    except ModuleNotFoundError:
        raise ModuleNotFoundError("This needs OpenDP: install soric's `private` extra.") from None
    opendp.mod.enable_features("contrib")
    return opendp, opendp.domains.vector_domain(opendp.domains.atom_domain(T=float, nan=False))


def _calibrated(make: Callable[[float], Any], sensitivity: float, rho: float) -> tuple[Any, float]:
    """The mechanism that spends `rho`, and its scale. The cost falls as the scale's square."""
    scale = sensitivity * math.sqrt(make(sensitivity).map(sensitivity) / rho) * (1 + 1e-9)
    if not (mechanism := make(scale)).map(sensitivity) <= rho:
        raise RuntimeError("OpenDP does not confirm the privacy budget.")
    return mechanism, scale


@lru_cache(16)
def gaussian_mechanism(sensitivity: float, rho: float) -> tuple[Any, float]:
    """A function that adds noise to a list of this Euclidean sensitivity, and the noise's sd."""
    dp, domain = _opendp()
    space = domain, dp.metrics.l2_distance(T=float)
    return _calibrated(lambda scale: dp.measurements.make_gaussian(*space, scale), sensitivity, rho)


@lru_cache(16)
def noisy_smallest(k: int, sensitivity: float, rho: float) -> Any:
    """A function that picks the positions of `k` small entries, each of this sensitivity."""
    dp, domain = _opendp()
    space = domain, dp.metrics.linf_distance(T=float), dp.measures.zero_concentrated_divergence()
    return _calibrated(
        lambda scale: dp.measurements.make_noisy_top_k(*space, k=k, scale=scale, negate=True),
        sensitivity,
        rho,
    )[0]
