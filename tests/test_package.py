import inspect
import re
import subprocess
import sys
from pathlib import Path

import mdpsolve
from mdpsolve.studies.check import _LoadOptions


def test_editors_see_every_export():
    stub = Path(mdpsolve.__file__).with_suffix(".pyi").read_text()
    exports = {name: "mdpsolve" + at for at, name in re.findall(r"from (\S+) import (\w+)", stub)}
    assert exports == {name: getattr(mdpsolve, name).__module__ for name in mdpsolve.__all__}


def test_every_result_type_is_exported():
    functions = filter(inspect.isfunction, (getattr(mdpsolve, name) for name in mdpsolve.__all__))
    results = " ".join(str(each.__annotations__["return"]) for each in functions)
    names = set(re.findall(r"\b[A-Z]\w+", results)) - {"Any", "None"}
    assert "Solution" in names and names <= set(mdpsolve.__all__)


def test_check_takes_the_keywords_of_load():
    assert (
        list(_LoadOptions.__annotations__) == list(inspect.signature(mdpsolve.load).parameters)[1:]
    )


def test_importing_the_package_imports_none_of_its_parts():
    code = "import sys, mdpsolve; print(*[m for m in sys.modules if m.startswith('mdpsolve')])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["mdpsolve"]
