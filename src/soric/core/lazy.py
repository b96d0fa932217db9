"""Packages whose members load on first use, so that a small job imports only what it runs."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def on_first_use(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package that imports only `if TYPE_CHECKING`.

    No member may share its name with a submodule, which would take its place once imported.
    """
    own = vars(sys.modules[package])
    source = ast.parse(own["__loader__"].get_data(own["__file__"]))
    block = next(node for node in source.body if isinstance(node, ast.If))
    homes = {
        alias.name: str(node.module)
        for node in block.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }

    def member(name: str) -> Any:
        if name in homes:
            return own.setdefault(name, getattr(import_module(homes[name]), name))
        if name.isidentifier() and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return member, lambda: sorted({*own, *homes})
