"""A file, an address in a store or standard input, as bytes and as text."""

import contextlib
import io
import os
import shutil
import sys
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

from soric.atomic import StrPath
from soric.core.statements import InputError, option
from soric.tables.columns import listed
from soric.tables.stores import is_remote, store_of

STANDARD_STREAM = "-"
HEAD_BYTES = 2**23  # What is read of a file to learn its layout.
# Real tables shrink 3 to 30 times. Past both limits, an archive is taken for a bomb.
MAX_EXPANSION = 200
ALWAYS_UNPACKED_BYTES = 128 * 2**20
MAX_LINE_BYTES = 2**26
# The first encoding that fits. With an empty sample, nothing is guessed from the letters.
_DECODING: dict[str, Any] = {"cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"]}
_DECODING |= {"steps": 1, "chunk_size": 0, "preemptive_behaviour": False}
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BOOK_PARTS = {"[Content_Types].xml", "mimetype", "header.json"}


def source_name(source: StrPath) -> str:
    """What messages call `source`."""
    return "standard input" if source == STANDARD_STREAM else os.fspath(source)


def check_expansion(packed: int, unpacked: int, name: str) -> None:
    """Refuse an archive that unpacks to far more than any real table does."""
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            "too_large",
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is past the "
            "limit. If the file is sound, unpack it or save it as CSV first.",
        )


@dataclass(frozen=True)
class Content:
    """A file's content with any compression undone. Damage is reported under the file's name.

    Attributes:
        size: The size of the file itself.
        is_packed: Whether it is compressed. Its format then shows that it is whole.
        bounded: Whether a bomb is refused.
    """

    stream: IO[bytes]
    name: str
    size: int = 0
    is_packed: bool = False
    bounded: bool = False

    def read(self, size: int = -1) -> bytes:
        """So many bytes, or all that are left."""
        if size >= 0:
            return self._checked(self.stream.read, size)
        # A buffered stream's own read of everything would hold it all twice.
        shutil.copyfileobj(self, whole := io.BytesIO(), HEAD_BYTES // 2)
        return whole.getvalue()

    def head(self, size: int = HEAD_BYTES) -> bytes:
        """The first bytes, which are then read again."""
        data = self.read(size)
        self.stream.seek(0)
        return data

    def rest_of_line(self) -> bytes:
        """What is left of the line, which must end within the limit."""
        if len(line := self._checked(self.stream.readline, MAX_LINE_BYTES)) == MAX_LINE_BYTES:
            problem = f"has a line of over {MAX_LINE_BYTES:,} bytes, which is the limit"
            raise InputError("too_large", f"{self.name} {problem}.")
        return line

    def _checked(self, read: Callable[[int], bytes], size: int) -> bytes:
        try:
            data = read(size)
        except Exception as error:  # Each format has errors of its own.
            if (
                not self.is_packed
                or isinstance(error, MemoryError)
                or getattr(error, "errno", None)
            ):
                raise
            raise _damaged(self.name, error) from None
        if self.is_packed and self.bounded:
            check_expansion(self.size, self.stream.tell(), self.name)
        return data


def _damaged(name: str, cause: object) -> InputError:
    return InputError("damaged", f"{name} is a damaged or incomplete compressed file ({cause}).")


@contextlib.contextmanager
def opened(source: StrPath, name: str = "", *, bounded: bool = True) -> Iterator[Content]:
    """The content of a file, whatever its extension. With `bounded`, a bomb is refused."""
    import xopen

    name = name or source_name(source)
    with contextlib.ExitStack() as stack:
        raw: Any
        if is_remote(source):
            remote = stack.enter_context(store_of(source)).open(source, block_size=HEAD_BYTES)
            raw = stack.enter_context(io.BufferedReader(remote))
        elif source == STANDARD_STREAM:
            raw = io.BytesIO(sys.stdin.buffer.read())
        else:
            file = stack.enter_context(open(source, "rb"))
            # xopen would go by the name of a file that has one.
            raw = stack.enter_context(open(file.fileno(), "rb", closefd=False))
        raw = raw if raw.seekable() else io.BytesIO(raw.read())
        start, size = raw.read(14), raw.seek(0, os.SEEK_END)
        if start[:4] == _BGZIP_END[:4] and start[12:] == b"BC":
            # Each block of bgzip is whole by itself, so only the last one shows that none is lost.
            raw.seek(max(size - len(_BGZIP_END), 0))
            if raw.read() != _BGZIP_END:
                raise _damaged(name, "it lacks bgzip's end-of-file block")
        raw.seek(0)
        is_zip = start.startswith(b"PK\x03\x04")
        stream = _zipped_table(raw, name) if is_zip else xopen.xopen(raw, "rb", threads=0)
        yield Content(stack.enter_context(stream), name, size, stream is not raw, bounded)


def _zipped_table(raw: IO[bytes], name: str) -> IO[bytes]:
    """The one file in a zip archive; or the archive, if it is a workbook or a log."""
    try:
        archive = zipfile.ZipFile(raw)
        names = [each for each in archive.namelist() if not each.endswith("/")]
        if any(each in _BOOK_PARTS or each.startswith("samples/") for each in names):
            raw.seek(0)
            return raw
        # macOS adds hidden files to the archives that it makes.
        names = [each for each in names if not os.path.basename(each).startswith(".")]
        if len(names) == 1:
            return archive.open(names[0])
    except (zipfile.BadZipFile, RuntimeError, NotImplementedError):
        raise InputError(
            "damaged",
            f"{name} cannot be opened as a workbook or a zip archive: it is damaged, or protected "
            "by a password.",
        ) from None
    raise InputError("zip", f"{name} holds several files: {listed(names)}. Unpack it first.")


def read_bytes(source: StrPath) -> bytes:
    """The content of a file, or of standard input for "-", with any compression undone."""
    with opened(source) as content:
        return content.read()


def as_utf8(data: bytes, name: str, encoding: str | None = None) -> bytes:
    """Text as UTF-8 with no byte-order mark, from `encoding` or else one of the usual ones."""
    from charset_normalizer import from_bytes

    if encoding is not None:
        with contextlib.suppress(UnicodeError):
            return data.decode(encoding).removeprefix("\ufeff").encode()
    elif (text := from_bytes(data, **_DECODING).best()) is not None:
        return text.output()
    raise not_text(name, encoding)


def check_one_encoding(seen: Collection[tuple[str, bool]]) -> None:
    """Refuse a file of which some chunks were UTF-8 and others not: a label would read two ways."""
    if mixed := sorted(name for name, is_utf8 in seen if is_utf8 and (name, False) in seen):
        raise InputError(
            "encoding",
            f"{mixed[0]} is UTF-8 in some parts and not in others. Save it all as UTF-8, or name "
            f"its encoding with {option('encoding')}, such as cp1252.",
        )


def not_text(name: str, encoding: str | None) -> InputError:
    """The error for content that is not text, or not in this encoding."""
    return InputError(
        "encoding",
        f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}, and not a table in "
        f"Parquet, Arrow or xlsx. Save it as UTF-8, or name its encoding with {option('encoding')}"
        ", such as cp1251 or utf-16-le.",
    )


def read_text(source: StrPath) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252, which may be compressed.

    Args:
        source: A path, an address such as "s3://bucket/plan.toml", or "-" for standard input.

    Returns:
        The text, with no byte-order mark.

    Examples:
        >>> import soric
        >>> soric.tables.read_text(soric.datasets.path("golub"))[:4]
        'gene'
    """
    return as_utf8(read_bytes(source), source_name(source)).decode()
