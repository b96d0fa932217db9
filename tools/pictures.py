"""Draw each guide's picture from its own opening example: `python -m tools.pictures [GUIDE...]`.

The opening example is all that comes before the picture, and ends by naming its plot `figure`.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tools.examples import run_examples

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs" / "guides"
PICTURES = ROOT / "docs" / "pictures"
MOST_BYTES = 40_000


def opening(guide: Path) -> str:
    """A guide's text up to its picture."""
    text = guide.read_text(encoding="utf-8")
    picture = re.search(rf"^!\[[^]]+\]\(\.\./pictures/{guide.stem}\.png\)", text, re.MULTILINE)
    if picture is None:
        raise ValueError(f"{guide.name} does not show ../pictures/{guide.stem}.png with alt text.")
    return text[: picture.start()]


def draw(guide: Path) -> Path:
    """Run a guide's opening example, and save its figure as a palette PNG."""
    from matplotlib import pyplot
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        figure = run_examples(opening(guide))["figure"]
    drawn, path = io.BytesIO(), PICTURES / f"{guide.stem}.png"
    figure.savefig(drawn, format="png", dpi=100)
    pyplot.close("all")
    # This method keeps the white background and the plots' few main colours exact.
    palette = Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    palette.save(path, optimize=True)
    return path


def main(names: list[str]) -> None:
    PICTURES.mkdir(exist_ok=True)
    for guide in [GUIDES / f"{name}.md" for name in names] or sorted(GUIDES.glob("*.md")):
        path = draw(guide)
        print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(sys.argv[1:])
