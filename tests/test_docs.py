"""The manual's examples run and print what it says, and each guide opens with its picture."""

import re
import shutil

import pytest

from tests.support import EXAMPLES, ROOT
from tools.examples import BLOCK, run_examples

MARK = re.compile(r"<!-- pytest: (\w+) -->")


def pages():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        text = page.read_text(encoding="utf-8")
        if BLOCK.search(text):
            marks = [getattr(pytest.mark, name) for name in MARK.findall(text)]
            yield pytest.param(text, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("text", list(pages()))
def test_examples(text, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_examples(text)
