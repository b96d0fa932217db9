"""The ``soric`` command: it parses, calls and prints. No statistics live here."""

from typing import TYPE_CHECKING

from soric.core.lazy import on_first_use

if TYPE_CHECKING:
    from soric.cli.app import main, run
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = ["main", "run"]
