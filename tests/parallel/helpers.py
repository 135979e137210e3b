import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SPECS = ROOT / "specs"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
MDPSOLVE = [sys.executable, "-m", "mdpsolve"]

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and find_spec("mpi4py")), reason="there is no mpiexec, or no mpi4py"
)

QUEUE = """
discount: 0.999
params: {top: 14, fee: 8}
variables: {first: 0..top, second: 0..top}
decisions: {fast: 0..1, admit: 0..1}
random:
  event: {arrival: 0.28, transfer: 0.38 if fast else 0.2, departure: 0.32, nothing: rest}
let:
  admitted: admit and first < top
  moved: event == transfer and first > 0 and second < top
next:
  first: first + (event == arrival and admitted) - moved
  second: second + moved - (event == departure and second > 0)
reward: fee * 0.28 * admitted - 0.1 * first - 0.2 * second - 0.3 * fast
start: {first: 0, second: 0}
"""


def saved(folder, text, name="model.yaml"):
    (folder / name).write_text(text)
    return str(folder / name)


@contextmanager
def started(ranks, *command, **options):
    """A process, under mpiexec unless `ranks` is None. Ending mpiexec ends its ranks."""
    launcher = [] if ranks is None else [MPIEXEC, "-n", ranks]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([*map(str, [*launcher, *command])], text=True, **streams, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.communicate()


def finished(ranks, *command, **options):
    """The exit code, standard output and standard error."""
    with started(ranks, *command, **options) as process:
        out, err = process.communicate(timeout=120)
        return process.returncode, out, err


def run_all(ranks, commands, folder):
    asked, answered = folder / f"commands-{ranks}.json", folder / f"results-{ranks}.json"
    asked.write_text(json.dumps(commands, default=str))
    driver = Path(__file__).with_name("driver.py")
    code, _, err = finished(ranks, sys.executable, driver, asked, answered)
    assert (code, err) == (0, "")
    return json.loads(answered.read_text())


def wait_for(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def ranks_of(process):
    """The ids of the Python processes under a launcher that a test started."""
    found, parents = [], [process.pid]
    while parents:
        parent = parents.pop()
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        parents += map(int, children)
        if os.path.samefile(f"/proc/{parent}/exe", sys.executable):
            found.append(parent)
    return sorted(found)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def assert_same_answer(found, wanted):
    """Two JSON solutions: values within their bounds, and the same policy but for ties."""
    slack = float(found["error_bound"]) + float(wanted["error_bound"])
    assert list(found["values"]) == list(wanted["values"])
    assert found["status"] == wanted["status"]
    for state, value in wanted["values"].items():
        assert found["values"][state] == value or abs(found["values"][state] - value) <= slack
        action = wanted["policy"][state]
        assert found["policy"][state] in wanted["ties"].get(state, [action])
