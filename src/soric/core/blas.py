"""Keeping the numerical libraries' own threads out of the way.

NumPy and SciPy each bring a pool whose idle threads spin. Many small calls that alternate between
the two, or come from several of our threads, then run slower than on one core.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_turn = threading.Lock()
_users = 0
_limit: Any = None


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (only a loaded library is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _openmp() -> Any:
    import sklearn  # noqa: F401  (it brings its own library)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def one_openmp_thread(wanted: bool = True) -> Iterator[None]:
    """Run scikit-learn's loops on the calling thread.

    Its threads spin at every step, so on a busy machine a small fit takes a hundred times as long.
    """
    with _openmp().limit(limits=1 if wanted else None):
        yield


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    """Run BLAS on the calling thread. The setting is global, so the last user restores it."""
    global _users, _limit
    if not wanted:
        yield
        return
    with _turn:
        if not _users:
            _limit = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _turn:
            _users -= 1
            if not _users:
                _limit.restore_original_limits()
