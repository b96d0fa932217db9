import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest

from soric.core.catalog import FAMILIES


def test_a_procedure_loads_without_its_neighbours():
    code = "import soric, sys; soric.fdr.bh([0.1]); sys.exit('soric.fdr.ihw_bh' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", [*(each for each in FAMILIES if each != "llm"), "tables", "cli"])
def test_every_member_is_listed_and_no_submodule_hides_it(name):
    package = import_module(f"soric.{name}")
    assert set(package.__all__) <= set(dir(package))
    assert not [each for each in package.__all__ if find_spec(f"soric.{name}.{each}")]
    assert not hasattr(package, "absent")
