"""Online FDR control: each test is decided when it arrives, and the decision is final."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.online.bounds import OnlineTrueDiscoveries, true_discoveries
    from soric.online.investing import ADDIS, LORD, SAFFRON, AlphaInvesting
    from soric.online.lond import ELOND, LOND
    from soric.online.rule import OnlineDiscoveries, OnlineRule
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "ADDIS",
    "ELOND",
    "LOND",
    "LORD",
    "SAFFRON",
    "AlphaInvesting",
    "OnlineDiscoveries",
    "OnlineRule",
    "OnlineTrueDiscoveries",
    "true_discoveries",
]
