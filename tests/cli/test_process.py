"""What only a process of its own can show: imports, pipes, signals and terminals."""

import json
import os
import signal
import subprocess
import sys

import pytest
from pytest import approx

from tests.studies.samples import BET, CORRIDOR, RACING, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and devices")

PROGRAM = [sys.executable, "-m", "mdpsolve"]
CYCLE = "discount: 0.999\ntransitions: {a: {x: b}, b: {x: c}, c: {x: a}}\nrewards: {a: 1}"


def execute(*arguments, env=(), **options):
    plain = {k: v for k, v in os.environ.items() if k not in ("MDPSOLVE_COMPILE", "NO_COLOR")}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([*PROGRAM, *arguments], text=True, env=plain | dict(env), **options)


def test_a_small_spec_imports_nothing_heavy(tmp_path):
    result = execute("solve", saved(tmp_path, CORRIDOR), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "numpy" in imported
    assert not imported & {"numba", "scipy", "rich", "matplotlib"}


def test_standard_input_can_be_swept():
    result = execute("sweep", "-", "--set", "p=0.7,0.8,0.9", "--format", "json", input=BET)
    assert [each["start_value"] for each in json.loads(result.stdout)["results"]] == approx(
        [4, 6, 8]
    )


def test_a_closed_pipe_is_silent_and_keeps_the_plot(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    result = execute("solve", saved(tmp_path, RACING), "--plot", tmp_path / "p.svg", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")
    assert "cool" in (tmp_path / "p.svg").read_text()


def test_a_full_disk_is_an_error(tmp_path):
    with open("/dev/full", "w") as full:
        result = execute("solve", saved(tmp_path, RACING), stdout=full)
    assert (result.returncode, result.stderr) == (2, "error: No space left on device\n")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    import resource

    spec, old = saved(tmp_path, RACING), saved(tmp_path, "old", "out.json")
    result = execute(
        *("solve", spec, "-o", old),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert (result.returncode, old.read_text()) == (2, "old")
    assert sorted(tmp_path.iterdir()) == [spec, old]


def test_ctrl_c_prints_the_best_answer_so_far(tmp_path):
    arguments = ["solve", saved(tmp_path, CYCLE), "--sweeps", "1e12", "--trace", "--format", "json"]
    with subprocess.Popen(
        [*PROGRAM, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        for _ in range(3):
            process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    answer = json.loads(output)
    assert (process.returncode, answer["status"]) == (130, "not-converged")
    assert abs(answer["values"]["a"] - 1 / (1 - 0.999**3)) <= float(answer["error_bound"])
    assert b"Traceback" not in errors


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_declines(tmp_path, no_color):
    screen, terminal = os.openpty()
    env = {"NO_COLOR": no_color, "TERM": "xterm"}
    execute("solve", saved(tmp_path, CORRIDOR), stdout=terminal, env=env)
    assert (b"\x1b[" in os.read(screen, 4096)) == (not no_color)
    os.close(screen)
    os.close(terminal)


def test_completion():
    assert "_MDPSOLVE_COMPLETE" in execute("completion", "bash").stdout
    words = {"COMP_WORDS": "mdpsolve solve --method gau", "COMP_CWORD": "3"}
    assert "gauss-seidel" in execute(env={"_MDPSOLVE_COMPLETE": "bash_complete", **words}).stdout


def test_a_sweep_of_a_named_pipe_is_that_of_standard_input():
    result = execute("sweep", "/dev/stdin", "--set", "p=0.7,0.8", input=BET)
    piped = execute("sweep", "-", "--set", "p=0.7,0.8", input=BET)
    assert result.returncode == piped.returncode == 0
    # The first line names the file.
    assert result.stdout.splitlines()[1:] == piped.stdout.splitlines()[1:]
    assert "2 points" in result.stdout
