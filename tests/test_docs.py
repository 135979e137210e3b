"""The commands, specs and programs in the README and docs/ run, and print what is shown."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mdpsolve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
TIMING = re.compile(r"\d[\d.,]* ?(ms|s|µs|M steps/s|steps/s)\b")
# Bounds at rounding level differ between processors.
ROUNDING = re.compile(r"\d(\.\d+)?e-(09|1\d)")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def steady(text):
    text = ROUNDING.sub("tiny", TIMING.sub("time", text))
    # So does whether two answers are equal to the last bit.
    text = re.sub(r"tiny +tiny", "tiny 0", text)
    return [re.sub(r"─+", "─", " ".join(line.split())) for line in text.strip().splitlines()]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "specs", tmp_path / "specs")
    (tmp_path / "docs/images").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PYTHONUTF8", "1")
    return tmp_path


@every_page
def test_commands_print_what_is_shown(page, scratch):
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, shown = re.fullmatch(r"((?:.*\\\n)*.*)\n((?s:.*))", step).groups()
        if command.startswith("mpiexec") and not shutil.which("mpiexec"):
            continue
        ran = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
        assert ran.returncode == 0 or (shown and "Traceback" not in ran.stderr), command
        printed = steady(ran.stdout) + steady(ran.stderr)
        missing = [line for line in steady(shown) if line not in [*printed, "..."]]
        assert not missing, f"{command}\n{ran.stdout}{ran.stderr}"


@every_page
def test_specs_load_and_programs_run(page, scratch):
    for spec in blocks(page, "yaml"):
        if re.search(r"^(transitions|grid|variables):", spec, re.M):
            (scratch / "specs/shown.yaml").write_text(spec, "utf-8")
            assert len(mdpsolve.load("specs/shown.yaml").states)
    exec("\n".join(blocks(page, "python")), {})


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
