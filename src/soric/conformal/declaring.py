"""Short forms for the catalog entries of the conformal procedures."""

from typing import Any

from soric.conformal.assumptions import (
    EXCHANGEABLE,
    HELD_OUT,
    MARGINAL,
)
from soric.core.calls import Given
from soric.core.catalog import Audit, Procedure, SideInformation, Twin

_AT_TENTH = {"alpha": 0.1}
SPLIT = (EXCHANGEABLE, HELD_OUT, MARGINAL)


_SIDE: tuple[SideInformation, ...] = ("groups", "weights")
WITH_TEST_ROWS: dict[SideInformation, dict[str, Given]] = {
    name: {name: Given(name), f"test_{name}": Given(f"test_{name}")} for name in _SIDE
}


def in_both_steps(predict: str) -> dict[SideInformation, dict[str, Given]]:
    return {
        name: {f"calibrate.{name}": Given(name), f"{predict}.{name}": Given(f"test_{name}")}
        for name in _SIDE
    }


def audit(
    scenario: str, power: float, settings: Any = None, n_reps: int = 200, **options: Any
) -> Audit:
    """An audit at alpha = 0.1."""
    return Audit(scenario, settings or {}, _AT_TENTH | options, min_power=power, n_reps=n_reps)


def failure(scenario: str, settings: Any = None, **options: Any) -> Audit:
    return Audit(scenario, settings or {}, _AT_TENTH | options, covered=False)


def sharp(scenario: str, settings: Any = None, **options: Any) -> Audit:
    """An audit that twice the level fails."""
    return Audit(scenario, settings or {}, options, n_reps=0, twin=Twin())


def weak_bound(scenario: str, settings: Any = None) -> Audit:
    twin = Twin(factor=3, reason="Its proven bound is twice its level, which it usually keeps.")
    return Audit(scenario, settings or {}, {"alpha": 0.2}, n_reps=0, twin=twin)


def ordinary(scenario: str, power: float, n_reps: int = 60, **settings: Any) -> tuple[Audit, ...]:
    """Audits on rounded, nonlinear data from sites of unequal size and spread."""
    messy = ("unequal spreads", "unequal sizes", "ties", "blocks", "nonlinearity")
    return (
        Audit(
            scenario,
            {"law": "log-normal", **settings},
            _AT_TENTH,
            power,
            n_reps,
            ordinary=("skew", *messy),
        ),
        Audit(
            scenario,
            {"law": "t3", **settings, "n": 20},
            _AT_TENTH,
            n_reps=0,
            ordinary=("heavy tails", "small n", *messy),
        ),
    )


def on_series(scenario: str, settings: dict[str, Any] | None = None) -> Audit:
    """An audit on rows in time order, whose errors later grow."""
    return Audit(scenario, settings or {}, _AT_TENTH, n_reps=0, ordinary=("blocks",))


def prediction(**fields: Any) -> Procedure:
    return Procedure(error_rate="coverage", claim="prediction", dependence="exchangeable", **fields)
