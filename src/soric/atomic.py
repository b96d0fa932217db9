"""Writing a file whole or not at all."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

from soric.core.statements import InputError

StrPath: TypeAlias = str | os.PathLike[str]


def descriptor_of(path: StrPath) -> int | None:
    """The open descriptor that a name such as /dev/stdout stands for."""
    name = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def is_device(path: StrPath) -> bool:
    """Whether the path is an open descriptor, a pipe or a device, which must not be replaced."""
    is_special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_special or descriptor_of(path) is not None


def start_saving(stream: IO[bytes]) -> None:
    """Have the disk start on what was written so far, so that the last sync is short."""
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError):  # It is no file.
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def whole_file(destination: StrPath) -> Iterator[IO[bytes]]:
    """A binary stream whose content becomes `destination` only if the block ends well."""
    if is_device(destination):
        # Opening /dev/stdout anew would empty a log that the shell appends to.
        number = descriptor_of(destination)
        sys.stdout.flush()
        with open(destination if number is None else os.dup(number), "wb") as device:
            yield device
        return
    target = Path(destination).resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError("output", f"Cannot write {os.fspath(destination)}: the file is read-only.")
    draft = target.with_name(f".soric-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())  # Otherwise a crash could leave the new name with no content.
        draft.replace(target)
    except OSError as error:
        reason = error.strerror or str(error)
        raise OSError(error.errno, reason, os.fspath(destination)) from None
    finally:
        draft.unlink(missing_ok=True)
