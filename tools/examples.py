"""Run the examples of a page of the manual, and check what they print.

`pycon` blocks are doctests that share one namespace per page. In `console` blocks, each line
that starts with "$ " is run by the shell, and the text below it must match its output, with
"..." standing for anything. Both expect a scratch folder that holds a copy of examples/.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^```(pycon|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run_commands(block: str) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, expected in COMMAND.findall(block):
        done = subprocess.run(
            command,
            shell=True,
            env=os.environ | {"PATH": path, "COLUMNS": "100", "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode == 0 or "Error" in expected, f"{command}\n{done.stdout}"
        if expected.strip():
            matches = doctest.OutputChecker().check_output(expected, done.stdout, FLAGS)
            assert matches, f"{command}\n{done.stdout}"


def run_examples(text: str) -> dict[str, Any]:
    """Run every block in the working folder, and return the names that they made."""
    names: dict[str, Any] = {}
    for language, block in BLOCK.findall(text):
        if language == "console":
            run_commands(block)
        elif language == "python":
            exec(block, names)
        else:
            test = doctest.DocTestParser().get_doctest(block, names, "example", None, 0)
            outcome = doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False)
            assert not outcome.failed
            names = test.globs
    return names
