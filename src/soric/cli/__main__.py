"""The process of the ``soric`` command. Other programs call `soric.cli.main` or `run`."""

import atexit
import gc
import os
from typing import NoReturn


def script() -> NoReturn:
    """`main`, ending without taking every module apart, which is a quarter of a small job."""
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    ended: list[int] = []
    # Registered first, so that it runs after the libraries' own clean-ups.
    atexit.register(lambda: ended and os._exit(ended[0]))
    from soric.cli.app import main

    try:
        main()
    except SystemExit as leaving:
        if leaving.code == 0:  # All output is flushed by then.
            ended.append(0)
        raise


if __name__ == "__main__":
    script()
