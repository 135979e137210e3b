"""Signals, the kernel cache, launchers, memory and repeated options."""

import itertools
import os
import re
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import mdpsolve
from mdpsolve.cli.main import program
from mdpsolve.numerics import threads
from mdpsolve.parallel.executor import Threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals")

QUEUE = Path(__file__).parent / "other_tools" / "queue.yaml"
ROOT = Path(mdpsolve.__file__).parent.parent
PATIENCE = 120


def python(*arguments, **env):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def command(prelude, *arguments, **env):
    """The program, in a process that has first run this code."""
    script = f"import os, signal, sys\n{prelude}\nfrom mdpsolve.__main__ import main\nmain()"
    return python("-c", script, *arguments, **env)


def interrupted_at(step, function):
    """Call it, with KeyboardInterrupt where it enters or leaves a call for this time."""
    steps = itertools.count()

    def profile(*_):
        if next(steps) == step:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        function()
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    return False


def test_threads_survive_ctrl_c_at_every_step():
    running, outcomes, done = set(), [], threading.Event()

    def job(number):
        if threading.current_thread() is not caller:
            running.add(threading.get_ident())
            threading.Event().wait(0.002)
            running.remove(threading.get_ident())
        return number

    def attempts():
        calls = [partial(job, number) for number in range(3)]
        for step in itertools.count():
            if not interrupted_at(step, partial(threads.together, calls)):
                break
            outcomes.append((set(running), threads.together(calls)))
        done.set()

    caller = threading.Thread(target=attempts, daemon=True)
    threads.together([int] * 3)
    caller.start()
    assert done.wait(PATIENCE)
    assert len(outcomes) > 10
    assert all(outcome == (set(), [0, 1, 2]) for outcome in outcomes)


def test_ctrl_c_winds_up_threaded_jobs():
    wound_up = threading.Event()

    def job(number):
        if not number:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return wound_up.wait(PATIENCE)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert list(Threads(2, wound_up.set).map(job, range(3))) == [True] * 3
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


PRESS = "signal.raise_signal(signal.SIGINT)"
AWKWARD_MOMENTS = {
    "in an import that hides it": f"""
class Finder:
    def find_spec(self, name, *_):
        if name == "yaml":
            try:
                {PRESS}
            except BaseException:
                pass
sys.meta_path.insert(0, Finder())""",
    "in a finalizer": f"""
import mdpsolve.formats.loading as loading
class Litter:
    def __del__(self):
        {PRESS}
is_spec = loading.is_spec
loading.is_spec = lambda name: Litter() and is_spec(name)""",
    "while options are parsed": f"""
import click
click.Group.parse_args = lambda *_: {PRESS}""",
    "in a callback from LLVM": f"""
from llvmlite.binding import ExecutionEngine
find = ExecutionEngine._find_module_ptr
ExecutionEngine._find_module_ptr = lambda *given: {PRESS} or find(*given)""",
    "as a thread's job is collected": f"""
def profile(frame, event, called):
    if (event, frame.f_code.co_name) == ("c_return", "together") and called.__name__ == "get":
        sys.setprofile(None)
        {PRESS}
sys.setprofile(profile)""",
}


@pytest.mark.parametrize("moment", AWKWARD_MOMENTS)
def test_ctrl_c_ends_a_long_solve(moment):
    options = ["--set", "n=200", "--sweeps", "1e12", "--threads", 2]
    result = command(AWKWARD_MOMENTS[moment], "solve", QUEUE, *options)
    assert result.returncode == 130
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
@pytest.mark.parametrize("writing", [["convert", QUEUE], ["solve", QUEUE, "-o"]])
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, name, writing):
    (out := tmp_path / "out.csv").write_text("old")
    prelude = "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
    prelude += f"os.fsync = lambda _: signal.raise_signal(signal.{name})"
    result = command(prelude, *writing, out, "--set", "n=2")
    assert result.returncode == (130 if name == "SIGINT" else -getattr(signal, name))
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(out, "old")]


KERNEL = """
import logging, sys
import numpy as np
from mdpsolve.numerics import kernel_cache
from mdpsolve.numerics.jit import expect_work, kernel

@kernel
def total(numbers):
    result = 0.0
    for at in range(len(numbers)):
        result += numbers[at]
    return result

logging.basicConfig()
logging.getLogger("mdpsolve").setLevel(logging.INFO)
exec(sys.argv[1])
expect_work(1e9)
print(total(np.arange(10.0)), "scipy.linalg" in sys.modules)
"""
UNKNOWN_NUMBA = "kernel_cache.NEWEST_NUMBA = (0, 0)"


@pytest.fixture
def compiles(tmp_path):
    """Runs a kernel in a new process, checks its result, and says whether it was compiled."""
    (script := tmp_path / "script.py").write_text(KERNEL)

    def compiles(prelude="", **env):
        result = python(script, prelude, NUMBA_CACHE_DIR=str(tmp_path / "cache"), **env)
        assert result.stdout.startswith("45.0 "), result.stderr
        compiles.imported_blas = "True" in result.stdout
        return "compiling kernels" in result.stderr

    return compiles


def damage(folder, change):
    files = list(folder.glob("cache/*/*.nb?"))
    assert files
    for file in files:
        file.write_bytes(change(file.read_bytes()))


def test_a_damaged_cache_is_rebuilt(tmp_path, compiles):
    import numba

    from mdpsolve.numerics.kernel_cache import NEWEST_NUMBA

    if numba.version_info.short > NEWEST_NUMBA:
        pytest.skip("this release of numba uses its own cache")
    assert compiles()
    for change in (lambda data: data[:100], lambda data: data[:300] + bytes(900) + data[1200:]):
        damage(tmp_path, change)
        assert compiles()
    assert not compiles()
    assert not compiles.imported_blas


def test_an_edited_kernel_is_compiled_again(tmp_path, compiles):
    assert compiles()
    (tmp_path / "script.py").write_text(KERNEL + "# a helper may have changed")
    assert compiles()


def test_an_unknown_numba_uses_its_own_cache_and_mends_it(tmp_path, compiles):
    assert compiles(UNKNOWN_NUMBA)
    assert list(tmp_path.glob("cache/*/*.nbi"))
    damage(tmp_path, lambda _: b"garbage")
    assert [compiles(UNKNOWN_NUMBA) for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("release", ["", UNKNOWN_NUMBA])
def test_a_full_disk_does_without_the_cache(compiles, release):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert compiles(f"{full}; {release}", PYTHONDONTWRITEBYTECODE="1")


def test_no_folder_for_the_cache(tmp_path, compiles):
    for name in ("cache", "__pycache__"):
        (tmp_path / name).write_text("a file is in the way")
    assert compiles(XDG_CACHE_HOME=str(tmp_path / "cache"))


def test_numba_can_be_switched_off():
    solve = ["solve", QUEUE, "--set", "n=5", "--format", "csv"]
    result = python("-m", "mdpsolve", *solve, NUMBA_DISABLE_JIT="1", MDPSOLVE_COMPILE="always")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == CliRunner().invoke(program, list(map(str, solve))).stdout


@pytest.mark.parametrize("rank", ["0", "1"])
def test_a_rank_without_mpi_fails_and_says_why(rank):
    launcher = {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": "4"}
    result = command("sys.modules['mpi4py'] = None", "solve", QUEUE, **launcher)
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip install mpi4py" in result.stderr


def test_running_out_of_memory_gives_figures(tmp_path):
    # Zeros pack so well that a small file holds an array of 400 MB.
    np.savez_compressed(tmp_path / "big.npz", data=np.zeros(50_000_000))
    prelude = """
import resource, mdpsolve.cli.commands.check, mdpsolve.formats.npz
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(f"{limit / 1e9:.2f}")"""
    result = command(prelude, "check", tmp_path / "big.npz")
    assert result.returncode == 2
    figures = (
        rf"held \d\.\d\d GB and asked for another 0.40 GB, and the limit is {result.stdout[:4]}"
    )
    assert re.search(figures, result.stderr)


def test_no_command_drops_a_repeated_option():
    context, tried = click.Context(program), set()
    for name in program.list_commands(context):
        for option in program.get_command(context, name).params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                arguments = [name, option.opts[0], "1", "model.yaml", option.opts[-1], "2"]
                result = CliRunner().invoke(program, arguments)
                assert result.exit_code == 2
                assert f"{max(option.opts, key=len)} is given 2 times" in result.stderr
                tried.update(option.opts)
    assert tried >= {"--discount", "--policy", "--method", "-o"}


def test_a_value_that_looks_like_an_option_is_no_repeat():
    arguments = ["solve", str(QUEUE), "--set", "n=1", "--q", "--q", "--state", "--tol", "--tol=1"]
    assert "no state '--tol'" in CliRunner().invoke(program, arguments).stderr


def test_nothing_sends_users_to_a_package_of_our_name():
    texts = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("mdpsolve/**/*.py")]
    advice = re.compile(r"""install\s+(-\S+\s+)*['"]?mdpsolve\b(?!\s*@)""")
    assert [path.name for path in texts if advice.search(path.read_text())] == []
