"""Honest claims after many looks at the data.

Every procedure takes evidence and returns a result that carries its guarantee. Families of
methods load on first use, so importing the package is cheap.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from soric.core import edges as _edges
from soric.core.adjust import adjust
from soric.core.catalog import catalog
from soric.core.chooser import recommend
from soric.core.discoveries import Discoveries
from soric.core.guarantee import Guarantee
from soric.core.results import Intervals, Sets, Test
from soric.core.rounding import Exact
from soric.core.statements import Assumption, Declined, InputError, Note
from soric.core.version import __version__

__all__ = [
    "Assumption",
    "Declined",
    "Discoveries",
    "Exact",
    "Guarantee",
    "InputError",
    "Intervals",
    "Note",
    "Sets",
    "Test",
    "__version__",
    "adjust",
    "catalog",
    "recommend",
]

_edges.PACKAGES.update({role: f"{__name__}.{role}" for role in ("plots", "report", "tables")})


def __getattr__(name: str) -> Any:
    if name.isidentifier() and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
