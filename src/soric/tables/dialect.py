"""What a user can state about a file, where its content leaves a doubt."""

import contextlib
import os
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from soric.atomic import StrPath
from soric.core.checks import check_count
from soric.core.statements import InputError, option

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class Dialect:
    """The options of `read_table`. None leaves a choice to the file's content."""

    sheet: str | None = None
    separator: str | None = None
    skip_rows: int | None = None
    encoding: str | None = None


UNSTATED = Dialect()
_stated: ContextVar[tuple[Dialect, Collection[str]]] = ContextVar("dialect")


@contextlib.contextmanager
def reading_as(dialect: Dialect, *, but: Collection[str] = ()) -> Iterator[None]:
    """Within the block, `dialect` is the default for all tables but those named."""
    token = _stated.set((dialect, but))
    try:
        yield
    finally:
        _stated.reset(token)


def dialect_for(source: StrPath, given: Dialect = UNSTATED) -> Dialect:
    """The checked options for one file."""
    default, exempt = _stated.get((UNSTATED, ()))
    options = vars(UNSTATED if os.fspath(source) in exempt else default)
    options = options | {name: value for name, value in vars(given).items() if value is not None}
    if (separator := options["separator"]) is not None:
        options["separator"] = separator = _NAMED.get(separator.lower(), separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError(
                "separator", f"{option('separator')} takes one character, 'tab' or 'space'."
            )
    if options["skip_rows"] is not None:
        check_count(options["skip_rows"], "skip_rows", least=0)
    try:
        "".encode(options["encoding"] or "utf-8")
    except LookupError:
        stated = option("encoding", options["encoding"])
        raise InputError("encoding", f"{stated} is no encoding that Python knows.") from None
    return Dialect(**options)
