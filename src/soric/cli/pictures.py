"""Pictures and further tables that a command writes beside its main output."""

from collections.abc import Mapping
from pathlib import Path

from soric.cli.options import Output
from soric.core.results import Result
from soric.tables import replacing
from soric.tables.writing import Destination, check_destination

_PICTURES = ("png", "svg", "pdf")


def check_outputs(
    pictures: Mapping[str, str | None],
    tables: Mapping[str, str | None],
    inputs: list[str],
    out: Output,
) -> None:
    """Refuse, before any work, what could not be written. The mappings go from flag to path."""
    for flag, path in pictures.items():
        if path and Path(path).suffix.lower()[1:] not in _PICTURES:
            raise ValueError(f"{flag} is {path!r}; end its name with .png, .svg or .pdf.")
    for flag, path in tables.items():
        if path == "-":
            raise ValueError(f"{flag} needs a file name. --json prints the same rows.")
        if path:
            Destination.of(path)
    paths = list(filter(None, [*pictures.values(), *tables.values(), out.path, out.report]))
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise ValueError("Two outputs have the same name.")
    for path in paths:
        check_destination(path, inputs)


def draw(result: Result, kind: str | None, path: str) -> None:
    """Write one of the result's plots."""
    import matplotlib

    matplotlib.use("Agg")
    with replacing(path) as stream:
        result.plot(kind).savefig(stream, format=Path(path).suffix.lower()[1:], dpi=150)
