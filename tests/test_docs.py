"""The manual's examples run and print what it says, and each guide opens with its picture."""

import re
import shutil

import pytest

from tests.support import EXAMPLES, ROOT
from tools.examples import BLOCK, run_examples
from tools.pictures import GUIDES, MOST_BYTES, PICTURES, opening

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


@pytest.mark.parametrize("guide", sorted(GUIDES.glob("*.md")), ids=lambda guide: guide.stem)
def test_a_guide_opens_with_an_example_and_its_picture(guide):
    text = opening(guide)
    assert "\n## " not in text
    assert re.search(r"^>>> figure = .*\.plot\(", text, re.MULTILINE)
    assert (PICTURES / f"{guide.stem}.png").stat().st_size <= MOST_BYTES
    assert f"(guides/{guide.name})" in (ROOT / "docs" / "index.md").read_text(encoding="utf-8")


def test_every_picture_has_its_guide():
    assert {path.stem for path in PICTURES.iterdir()} == {path.stem for path in GUIDES.iterdir()}
