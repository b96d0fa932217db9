"""Which columns of a table matter to a response, given all the others."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.features.selection import FeatureSelection, select
    from soric.features.selector import Selector
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = ["FeatureSelection", "Selector", "select"]
