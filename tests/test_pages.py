"""The generated pages are current and complete, and the site lists every page."""

import inspect
import pkgutil
import re
import tomllib
from importlib import import_module

import pytest

import soric
from soric.cli.app import command_modules
from tests.support import ROOT
from tools.pages import DOCS, pages, plain

# The command's own entry points; its reference is the page of commands.
NOT_A_LIBRARY = {"soric.cli"}


@pytest.fixture(scope="module")
def reference():
    return "".join(page.read_text(encoding="utf-8") for page in (DOCS / "reference").iterdir())


def public_modules(module):
    yield module
    for name in module.__all__:
        if inspect.ismodule(getattr(module, name)):
            yield from public_modules(getattr(module, name))


def test_the_pages_are_current():
    made = pages()
    stale = [path.name for path, text in made.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `python -m tools.pages`."
    assert set((DOCS / "reference").iterdir()) <= made.keys()


def test_the_same_choices_are_always_in_the_same_order():
    # Python caches `Literal[...] | None` regardless of order, so the first import sets the help.
    texts = (file.read_text(encoding="utf-8") for file in (ROOT / "src").rglob("*.py"))
    lists = (each for text in texts for each in re.findall(r"Literal\[(.*?)\]", text, re.DOTALL))
    orders = {tuple(re.findall(r'"(.*?)"', each)) for each in lists}
    assert not [(a, b) for a in orders for b in orders if a < b and set(a) == set(b)]


def test_every_public_name_is_in_the_reference(reference):
    listed = set(re.findall(r"^(?::::|#+) (soric\S*)$", reference, re.MULTILINE))
    names = {"soric", *(each.name for each in pkgutil.iter_modules(soric.__path__, "soric."))}
    packages = [import_module(name) for name in sorted(names - NOT_A_LIBRARY)]
    missing = [
        f"{module.__name__}.{name}"
        for package in packages
        if hasattr(package, "__all__")
        for module in public_modules(package)
        for name in module.__all__
        if not listed & {f"{module.__name__}.{name}", f"{module.__name__}.{name}.{name}"}
    ]
    assert not missing


def test_every_command_is_in_the_reference(reference):
    assert set(re.findall(r"^## soric (\S+)", reference, re.MULTILINE)) == set(command_modules())
    assert "## soric online init" in reference
    assert "`--secret`" not in reference  # Hidden from the help, since it is always refused.


def test_every_page_is_in_the_navigation():
    settings = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))
    listed = set(re.findall(r"[\w/-]+\.md", str(settings["project"]["nav"])))
    assert listed >= {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}


def test_help_text_is_not_read_as_markdown():
    assert plain(r"*.csv | <a> \n `a|b`") == r"\*.csv \| &lt;a> \\n `a|b`"
