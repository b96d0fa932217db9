"""Loops compiled by Numba on first use, and threads to run them on."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

_Args = ParamSpec("_Args")
_Out = TypeVar("_Out")
_Item = TypeVar("_Item")

_MOST_THREADS = 8  # These loops are bound by memory, which more threads only fight over.
_REPAID_AT = 20_000_000
_values_seen = 0
_compiling = threading.RLock()


class Kernel(Generic[_Args, _Out]):
    """A plain function over arrays that is compiled, and cached on disk, when first called.

    It releases the GIL and may call other kernels. `python` is the uncompiled function, for
    jobs too small to repay importing Numba.
    """

    def __init__(self, function: Callable[_Args, _Out], **options: Any) -> None:
        self.python = function
        self._options = {"nogil": True, "error_model": "numpy", **options}
        self._dispatcher: Any = None

    def __call__(self, *args: _Args.args, **kwargs: _Args.kwargs) -> _Out:
        return (self._dispatcher or self._compile())(*args, **kwargs)  # type: ignore[no-any-return]

    def _compile(self) -> Any:
        import numba

        with _compiling:
            if self._dispatcher is None:
                source: Any = self.python
                names = dict(source.__globals__)
                for name in source.__code__.co_names:
                    if isinstance(names.get(name), Kernel):
                        names[name] = names[name]._compile()
                function = FunctionType(source.__code__, names, None, source.__defaults__)
                try:
                    self._dispatcher = numba.njit(function, cache=True, **self._options)
                except RuntimeError:  # No folder is writable.
                    self._dispatcher = numba.njit(function, **self._options)
        return self._dispatcher


def kernel(function: Callable[_Args, _Out]) -> Kernel[_Args, _Out]:
    """Mark a loop for compilation."""
    return Kernel(function)


def summing_kernel(function: Callable[_Args, _Out]) -> Kernel[_Args, _Out]:
    """Mark a loop whose sums may be reordered, so that they can use vector instructions."""
    return Kernel(function, fastmath={"reassoc", "contract"})


def repays_compiling(n_values: int) -> bool:
    """Whether a quick pass over so many values should use kernels rather than NumPy.

    Numba's start-up is paid once the passes so far would have repaid it.
    """
    global _values_seen
    _values_seen += n_values
    return _values_seen >= _REPAID_AT or "numba" in sys.modules


def n_threads() -> int:
    """How many threads a large array operation uses. OMP_NUM_THREADS lowers it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked) if asked.isdigit() else _MOST_THREADS))


def in_threads(work: Callable[[_Item], _Out], items: Iterable[_Item]) -> list[_Out]:
    """`work(item)` for each item, in order. It pays only where `work` releases the GIL."""
    items = list(items)
    if len(items) < 2 or (threads := n_threads()) == 1:
        return [work(item) for item in items]
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads - 1)
    try:
        # This thread works too, from the far end, so that little waits for a thread to wake.
        futures = [pool.submit(work, item) for item in items]
        for at in reversed(range(len(items))):
            if not futures[at].cancel():
                break
            futures[at] = Future()
            try:
                futures[at].set_result(work(items[at]))
            except Exception as error:  # An earlier item's error must come first.
                futures[at].set_exception(error)
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)  # So that Ctrl-C does not wait for the queue.


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `length` entries."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
