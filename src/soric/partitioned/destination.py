"""Where the output goes, and what it may replace."""

import os
import re
import shutil
from pathlib import Path

import polars as pl

from soric.atomic import is_device
from soric.core.statements import InputError
from soric.partitioned.reading import first_rows
from soric.partitioned.scratch import hidden_folder, load_bytes
from soric.tables import Table
from soric.tables.dialect import UNSTATED
from soric.tables.pieces import split_file
from soric.tables.source import STANDARD_STREAM
from soric.tables.stamped import Source
from soric.tables.stores import is_remote, store_of
from soric.tables.writing import Destination, check_destination

_PART = re.compile(r"(?:discoveries|rows)-\d+\.parquet")
_COMPLETE = "/_SUCCESS"
_SAMPLE_BLOCK = 2**16


def is_stream(path: str) -> bool:
    """Whether the path is standard output, a pipe or a device."""
    return path == STANDARD_STREAM or is_device(path)


def names_folder(path: str) -> bool:
    """Whether the path is a folder, ends like one, or has no extension."""
    like_folder = path.endswith(("/", os.sep)) or not Path(path).suffix or os.path.isdir(path)
    return like_folder and not is_stream(path)


def is_inside(path: str | os.PathLike[str], folder: str) -> bool:
    """Whether ``path`` is the folder or lies in it, by whatever links."""
    if is_remote(path) or is_remote(folder):
        return f"{os.fspath(path)}/".startswith(f"{folder.rstrip('/')}/")
    return Path(path).resolve().is_relative_to(Path(folder).resolve())


def check_output(path: str, sources: list[Source], sample: Table) -> Destination:
    """Refuse, before any work, what could not be written."""
    target = Path(path)
    if not names_folder(path):
        check_destination(path, [source.path for source in sources])
        # The shell turns `-o scans/*.csv` into an output that is the family's first file.
        if not is_stream(path) and _columns_of(path) == sample.columns:
            raise InputError(
                "output",
                f"{path} has the columns of the inputs, so it looks like one of them and is not "
                "overwritten. Use another name, or remove it first.",
            )
        return Destination.of(path, sample)
    if any(is_inside(source.path, path) for source in sources):
        raise InputError("output", f"{path} holds an input, and inputs are never overwritten.")
    if is_remote(path):
        _remote_parts(path)
    elif not target.parent.is_dir():
        raise InputError(
            "output", f"Cannot write {path}: the folder {target.parent} does not exist."
        )
    elif target.resolve() == Path.cwd() or os.path.ismount(target.resolve()):
        raise InputError(
            "output",
            f"The output replaces a whole folder, which {target} cannot be. Name a new folder "
            "inside it.",
        )
    else:
        _check_replaceable(target)
    return Destination(path, ".parquet", is_folder=True)


def _columns_of(path: str) -> list[str] | None:
    try:
        return first_rows(split_file(Source.of(path), _SAMPLE_BLOCK, UNSTATED)[:1]).columns
    except (OSError, ValueError):
        return None


def _check_replaceable(folder: Path) -> None:
    if folder.exists():
        _check_parts(str(folder), list(map(str, folder.iterdir())) if folder.is_dir() else [""])


def _remote_parts(folder: str) -> list[str]:
    """The earlier output at an address, with the mark of its completeness first."""
    with store_of(folder) as store:
        found = [f"{folder.partition('://')[0]}://{each}" for each in store.find(folder)]
    parts = [each for each in found if not each.endswith((_COMPLETE, "/"))]
    _check_parts(folder, parts)
    return [each for each in found if each.endswith(_COMPLETE)] + parts


def _check_parts(folder: str, paths: list[str]) -> None:
    def is_part(path: str) -> bool:
        try:
            is_named = _PART.fullmatch(os.path.basename(path)) is not None
            return is_named and "soric" in pl.read_parquet_metadata(path)
        except (OSError, pl.exceptions.PolarsError):
            return False

    if not all(map(is_part, paths)):
        raise InputError(
            "output",
            f"{folder} exists, and is not just the parts of an earlier run. Name a new folder, "
            "or a file that ends in .parquet, .csv or .tsv.",
        )


def as_remote_folder(files: list[str], path: str, names: list[str]) -> None:
    """A store cannot rename a folder, so Spark's mark shows when all parts are there."""
    earlier, path = _remote_parts(path), path.rstrip("/")
    with store_of(path) as store:
        for each in earlier:
            store.rm_file(each)
        for file, name in zip(files, names, strict=True):
            if file.partition("://")[0] == path.partition("://")[0]:
                store.cp_file(file, f"{path}/{name}")
            else:
                store.pipe_file(f"{path}/{name}", load_bytes(file))
        store.pipe_file(path + _COMPLETE, b"")


def as_folder(files: list[str], path: str, names: list[str]) -> None:
    """Put the files in a new folder, which then takes the place of any earlier one."""
    target = Path(path).resolve()
    with hidden_folder(str(target.parent), path) as draft:
        new, old = Path(str(draft.folder), "new"), Path(str(draft.folder), "old")
        try:
            new.mkdir()
            for file, name in zip(files, names, strict=True):
                if is_remote(file):
                    (new / name).write_bytes(load_bytes(file))
                else:
                    shutil.move(file, new / name)
                with open(new / name, "r+b") as part:
                    os.fsync(part.fileno())
            _check_replaceable(target)
            if target.exists():
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
