"""Whatever goes wrong under mpiexec ends every rank, with one message."""

import json
import os
import signal
import sys

import pytest

from mdpsolve.parallel.launch import launched
from tests.parallel.driver import run
from tests.parallel.helpers import (
    MDPSOLVE,
    QUEUE,
    assert_same_answer,
    finished,
    is_running,
    needs_mpi,
    ranks_of,
    saved,
    started,
    wait_for,
)

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="ranks are found through /proc")

SABOTAGE = """
import os
from mdpsolve.cli.main import main
from mdpsolve.solvers.iterate import Iterate

back_up = Iterate.back_up

def failing(state, *given):
    if os.environ["PMI_RANK"] in {ranks!r} and state.work > 4:
        raise {error}
    back_up(state, *given)

Iterate.back_up = failing
main()
"""


@pytest.mark.parametrize(
    ("environment", "place"),
    [
        ({}, None),
        ({"PMI_RANK": "0", "PMI_SIZE": "1"}, None),
        ({"PMI_RANK": "2", "PMI_SIZE": "4"}, (2, 4)),
        ({"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}, (1, 2)),
        ({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8"}, (3, 8)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, None),  # a batch script, outside srun
        ({"PMI_RANK": "2", "PMI_SIZE": "4", "MDPSOLVE_MPI": "off"}, None),
    ],
)
def test_launchers_are_told_by_their_variables(environment, place):
    assert launched(environment) == place


def test_a_plain_run_imports_nothing_of_mpi(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "mdpsolve", "solve"]
    code, _, imports = finished(None, *command, saved(tmp_path, QUEUE), "--set", "top=2")
    assert code == 0
    assert "numpy" in imports
    assert "mpi4py" not in imports


@needs_mpi
def test_a_missing_extra_is_one_error(tmp_path):
    script = "import sys; sys.modules['mpi4py'] = None; import mdpsolve.cli.main as m; m.main()"
    code, out, err = finished(3, sys.executable, "-c", script, "solve", saved(tmp_path, QUEUE))
    assert (code, out, err.count("error:")) == (2, "", 1)
    assert "pip install mpi4py" in err


@needs_mpi
def test_ranks_with_different_commands_are_refused():
    code, out, err = finished(1, *MDPSOLVE, "solve", "a", ":", "-n", 1, *MDPSOLVE, "solve", "b")
    assert (code, out, err.count("different commands")) == (2, "", 1)


@needs_mpi
@pytest.mark.parametrize(
    "arguments",
    [["solve", "--tolerance", "1"], ["sweep", "--set", "top=2,3,4,-1,5"]],
    ids=["usage", "a job"],
)
def test_bad_input_is_one_message(tmp_path, arguments):
    arguments = [*arguments, saved(tmp_path, QUEUE)]
    code, out, err = finished(3, *MDPSOLVE, *arguments)
    assert (code, out, err.lower().count("error:")) == (2, "", 1)
    assert err.splitlines()[-1] == run(arguments)["err"].splitlines()[-1]


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "error", "code", "message"),
    [
        ("12", "ZeroDivisionError('sabotage')", 1, "ZeroDivisionError: sabotage"),
        ("0", "MemoryError", 2, "not enough memory"),
    ],
)
def test_an_exception_on_some_ranks_ends_them_all(tmp_path, ranks, error, code, message):
    script = SABOTAGE.format(ranks=ranks, error=error)
    found, out, err = finished(3, sys.executable, "-c", script, "solve", saved(tmp_path, QUEUE))
    assert (found, out, err.count(message)) == (code, "", 1)
    assert "MPI_Abort" not in err


@needs_mpi
@needs_proc
def test_a_killed_rank_ends_the_job_which_resumes_on_fewer(tmp_path):
    spec, file = saved(tmp_path, QUEUE), tmp_path / "run.checkpoint"
    command = ["solve", spec, "--set", "top=4", "--horizon", "600", "--state", "first=1 second=3"]
    command += ["--format", "json"]
    with started(3, *MDPSOLVE, *command, "--checkpoint", file) as job:
        wait_for(file.exists, job)
        ranks = ranks_of(job)
        os.kill(ranks[1], signal.SIGKILL)
        job.communicate(timeout=60)
        wait_for(lambda: not any(map(is_running, ranks)))
    assert len(ranks) == 3
    assert job.returncode != 0
    code, out, err = finished(2, *MDPSOLVE, *command, "--checkpoint", file)
    assert (code, err.count("resuming from")) == (0, 1)
    found, wanted = json.loads(out), json.loads(run(command)["out"])
    assert found["iterations"] < wanted["iterations"]
    assert found["stages"] == wanted["stages"]
    assert_same_answer(found, wanted)


@needs_mpi
@needs_proc
def test_ctrl_c_prints_the_best_answer_so_far(tmp_path):
    spec, file = saved(tmp_path, QUEUE), tmp_path / "run.checkpoint"
    command = ["solve", spec, "--horizon", "100000", "--format", "json", "--checkpoint", file]
    with started(2, *MDPSOLVE, *command) as job:
        wait_for(file.exists, job)
        os.kill(ranks_of(job)[1], signal.SIGINT)
        out, err = job.communicate(timeout=60)
    assert (job.returncode, err.count("interrupted")) == (130, 1)
    assert json.loads(out)["status"] == "not-converged"
