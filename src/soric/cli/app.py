"""Finding and running a subcommand, and turning failures into one message and a status."""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any, NoReturn, get_type_hints

from cyclopts import App, CycloptsError, Parameter

from soric.cli import commands, terminal
from soric.cli.options import INPUT_OPTIONS, Output, as_flag
from soric.core.statements import worded_by
from soric.core.version import __version__

BAD_INPUT = 2
# A shell reports a process ended by signal n as 128 + n.
INTERRUPTED = 130
CLOSED_PIPE = 141
# Besides the positional arguments, these options name files that an analysis reads.
_OPTIONS_READ = ("bed", "calibration", "domains", "genotypes", "model")


def command_modules() -> dict[str, Path]:
    """Each subcommand's name and source file."""
    files = sorted(Path(commands.__file__).parent.glob("[a-z]*.py"))
    return {file.stem.replace("_", "-"): file for file in files}


def _help_console() -> Any:
    from rich.console import Console

    class HelpConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Rich would exit with status 1 by itself.

    return HelpConsole()


def with_input_options(command: Any) -> Any:
    """The command, with --separator and its kin if it, or a subcommand of it, takes `sheet`."""
    if isinstance(command, App):
        for inner in (command[name] for name in command if not name.startswith("-")):
            inner.default_command = with_input_options(inner.default_command)
        return command
    signature = inspect.signature(command)
    names = [name for name in INPUT_OPTIONS if name not in signature.parameters]
    return _reading(command, names) if names and "sheet" in signature.parameters else command


def _reading(command: Callable[..., Any], names: list[str]) -> Callable[..., Any]:
    @wraps(command)
    def reading(*args: Any, **kwargs: Any) -> Any:
        from soric.tables.dialect import Dialect, reading_as

        stated = Dialect(**{name: kwargs.pop(name, None) for name in names})
        with reading_as(stated, but=[*_possible_paths(map(kwargs.get, _OPTIONS_READ))]):
            return command(*args, **kwargs)

    signature, hints = inspect.signature(command), get_type_hints(command, include_extras=True)
    added = [
        inspect.Parameter(
            n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=INPUT_OPTIONS[n]
        )
        for n in names
    ]
    reading.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    reading.__annotations__ = hints | {name: INPUT_OPTIONS[name] for name in names}
    return reading


def _build_app(arguments: Sequence[str]) -> App:
    app = App(
        name="soric",
        help="Honest claims after many looks at the data.",
        version=__version__,
        help_format="plaintext",
        console=_help_console() if len(arguments) < 2 or {"-h", "--help"} & {*arguments} else None,
        default_parameter=Parameter(negative=()),
    )
    modules = command_modules()
    chosen = next((word for word in arguments[:2] if word in modules), None)
    if chosen is not None:
        module = importlib.import_module(f"{commands.__name__}.{modules[chosen].stem}")
        app.command(with_input_options(module.command), name=chosen)
        return app
    # Help and typing mistakes need only the names, which are read without importing anything.
    for name, file in modules.items():
        summary = ast.get_docstring(ast.parse(file.read_bytes())) or ""
        app.command(App(name=name, help=summary.partition("\n")[0].replace("``", "")))
    return app


def _possible_paths(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str | Path):
            yield os.fspath(value)
        elif isinstance(value, list | tuple):
            yield from _possible_paths(value)
        elif dataclasses.is_dataclass(value) and not isinstance(value, Output):
            yield from _possible_paths(vars(value).values())


def _dispatch(arguments: Sequence[str]) -> int:
    app = _build_app(arguments)
    command, bound, _ = app.parse_args(list(arguments), print_error=False, exit_on_error=False)
    # No output may replace a file that another argument names.
    named = list(_possible_paths(bound.arguments.values()))
    # A report lists only what is read: `--response target` does not mean the folder `target`.
    read = _possible_paths([bound.args, [bound.kwargs.get(name) for name in _OPTIONS_READ]])
    inputs = tuple(dict.fromkeys(read))
    for name, value in bound.arguments.items():
        if isinstance(value, Output):
            bound.arguments[name] = dataclasses.replace(
                value.checked(arguments, named), inputs=inputs
            )
    renamed = getattr(sys.modules[command.__module__], "FLAGS", {})
    with worded_by(partial(as_flag, renamed)):
        status = command(*bound.args, **bound.kwargs)
    sys.stdout.flush()
    return status if isinstance(status, int) else 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{os.fsdecode(error.filename)}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this input."
    if isinstance(error, CycloptsError):
        error.verbose = False
        return f"{str(error).strip()} See --help."
    return str(error)


def run(arguments: Sequence[str]) -> int:
    """Run ``soric`` with these arguments and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.note(str(message))
            return _dispatch(arguments)
    except BrokenPipeError:
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except (CycloptsError, ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        with contextlib.suppress(OSError):
            terminal.error(_explain(error))
        return BAD_INPUT


def _terminate(number: int, _: object) -> NoReturn:
    sys.exit(128 + number)  # Unlike the default, this unwinds, and so removes unfinished files.


def main() -> NoReturn:
    """Run ``soric`` with the program's arguments, and exit with its status."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _terminate)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # The shell has closed it.
            setattr(sys, name, stream := open(os.devnull, "w"))  # noqa: SIM115
        if hasattr(stream, "reconfigure"):
            # Under PYTHONUNBUFFERED, the loss of part of a write would go unnoticed.
            if isinstance(stream.buffer, io.FileIO):
                stream = open(stream.fileno(), "w", 1, stream.encoding, closefd=False)  # noqa: SIM115
                setattr(sys, name, stream)
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # The interpreter's last flush would complain of it once more.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            status = status or BAD_INPUT
    sys.exit(status)
