"""The seams of docs/architecture.md, and the types that users' editors see."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.test_docs import PAGES, blocks

ROOT = Path(__file__).parents[1]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in sorted(ROOT.glob("mdpsolve/**/*.py"))
}
CRITERION_TEST = re.compile(
    r"criterion(\.name)? *(==|!=|in |not in |is )(?!None|not None)|[=!]= *Criterion\."
    r"|isinstance\([^)]*\b(Discounted|Total|Finite|Average)\b"
    r"|\.horizon is (not )?None|(if|and|or|not) [\w.]*\.(horizon|must_end)\b(?! *[-+*<>=!])"
    r"|\.discount *(==|!=|<|>=) *1\b"
)
# A criterion's own code, the checks of a question, the choice of a solver, and the reports.
KNOW_CRITERIA = re.compile(r"criteria|model/question|solvers/mdp|methods/table|/report/")


def lines_matching(pattern, wanted):
    return [
        f"{name}: {line.strip()}"
        for name, text in SOURCES.items()
        if wanted(name)
        for line in text.splitlines()
        if re.search(pattern, line)
    ]


def test_solvers_see_transitions_only_through_an_operator():
    assert not lines_matching(r"model\.rows|numerics\.rows", lambda name: "/solvers/" in name)


def test_only_a_criterions_own_code_asks_which_it_is():
    assert not lines_matching(CRITERION_TEST, lambda name: not KNOW_CRITERIA.search(name))


def test_no_modules_import_each_other_in_a_circle():
    modules = {name[:-3].replace("/", "."): text for name, text in SOURCES.items()}
    imports = {
        module: {
            imported
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.ImportFrom)
            for imported in [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
            if imported in modules
        }
        for module, text in modules.items()
    }
    assert len(list(TopologicalSorter(imports).static_order())) == len(modules)


def test_no_two_public_classes_share_a_name():
    names = re.findall(r"^class ([A-Z]\w*)", "\n".join(SOURCES.values()), re.M)
    assert not [name for name, count in Counter(names).items() if count > 1]


def test_the_page_names_only_what_exists():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`([a-z_/]+(?:\.py|\.pyi|\.json|/))`", page)
    known = [
        path.relative_to(ROOT).as_posix() + "/" * path.is_dir() for path in ROOT.glob("[mt]*/**/*")
    ]
    public = ("cassandra/", "drn/", "umb/")
    assert not [
        each for each in paths if each not in public and not any(k.endswith(each) for k in known)
    ]


def test_mypy_accepts_the_python_in_the_docs_and_catches_a_slip(tmp_path):
    pytest.importorskip("mypy")
    for page in PAGES:
        if code := blocks(page, "python"):
            (tmp_path / f"page_{page.stem}.py").write_text("\n".join(code), "utf-8")
    slip = "import mdpsolve\nmodel = mdpsolve.load('a')\n"
    slip += "mdpsolve.solve(model, max_iteratoins=3)\nmdpsolve.solve(model).valeus\n"
    slip += "mdpsolve.evaluate(model, 'uniform', time_limt=3)\n"
    (tmp_path / "slip.py").write_text(slip)
    command = [sys.executable, "-m", "mypy", "--strict", *map(str, tmp_path.glob("*.py"))]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r"(\w+)\.py:(\d+): error", report)
    assert errors == [("slip", "3"), ("slip", "4"), ("slip", "5")], report
