"""Ranks that share a staged model's backups, against plain runs."""

import json
import os
import signal

import pytest

from tests.parallel.driver import run
from tests.parallel.helpers import (
    MDPSOLVE,
    assert_same_answer,
    needs_mpi,
    ranks_of,
    run_all,
    saved,
    started,
    wait_for,
)
from tests.parallel.test_spreading import document, notices

pytestmark = needs_mpi

# Each state has enough actions for a backup to be worth sharing.
HOUSEHOLD = """
params: {points: 300, floor: 0}
variables: {wealth: "linspace(0, 20, points)", z: "rouwenhorst(3, 0.9, 0.1)"}
decisions: {keep: "linspace(0, 20, points)"}
let: {spent: 1.02 * wealth + exp(z) - keep}
allowed: spent > 0
next: {wealth: keep}
reward: log(spent) if wealth >= floor else -inf
"""
FILES = {
    "household.yaml": HOUSEHOLD,
    "ages.yaml": HOUSEHOLD.replace("exp(z)", "exp(z) * age / 4") + "time: {age: 1..6}",
    "faulty.yaml": HOUSEHOLD.replace("log(spent)", "log(spent) + sqrt(19.99 - wealth)"),
}
DISCOUNTED = ["household.yaml", "--discount", "0.9"]
SOLVES = {
    "discounted": DISCOUNTED,
    "policy iteration": [*DISCOUNTED, "--method", "pi"],
    "dead ends": [*DISCOUNTED, "--set", "floor=2"],
    "horizon": ["household.yaml", "--horizon", "7"],
    "time": ["ages.yaml"],
    "average": ["household.yaml", "--criterion", "average"],
}
SAVING = [*DISCOUNTED, "--method", "vi", "--checkpoint"]
COMMANDS = {
    name: ["solve", *options, "--format", "json"] + ["--storage", "staged"] * ("matrix" not in name)
    for name, options in {
        **SOLVES,
        "faulty": ["faulty.yaml", "--discount", "0.9"],
        "no time": [*DISCOUNTED, "--time-limit", "1e-9"],
        "linear": [*DISCOUNTED, "--method", "linear", "--set", "points=9"],
        "cut short": [*SAVING, "saved", "--max-iterations", "20"],
        "resumed": [*SAVING, "saved"],
        "of the matrix": [*SAVING, "other", "--storage", "matrix", "--max-iterations", "20"],
        "taken up": [*SAVING, "other"],
    }.items()
}


def results(ranks, folder):
    for name, text in FILES.items():
        saved(folder, text, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        if ranks:
            return run_all(ranks, COMMANDS, folder)
        return {name: run(arguments) for name, arguments in COMMANDS.items()}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return results(None, tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module", params=[2, 3])
def shared(request, tmp_path_factory):
    return results(request.param, tmp_path_factory.mktemp("shared"))


@pytest.mark.parametrize("name", SOLVES)
def test_ranks_give_the_plain_answer(plain, shared, name):
    found, wanted = document(shared[name]), document(plain[name])
    assert not notices(shared[name])
    assert (found["storage"], found["status"]) == ("staged", "converged")
    assert_same_answer(found, wanted)
    for key in ("policy", "ties", "stages", "iterations"):
        assert found.get(key) == wanted.get(key)


def test_a_fault_is_told_once(plain, shared):
    assert shared["faulty"]["code"] == 2
    assert notices(shared["faulty"]) == notices(plain["faulty"])


def test_a_time_limit_stops_every_rank(shared):
    assert shared["no time"]["code"] == 3
    assert json.loads(shared["no time"]["out"])["notes"] == ["stopped at the time limit"]


def test_what_needs_the_matrix_keeps_to_one_rank(shared):
    assert "the method linear cannot be spread" in shared["linear"]["err"]
    assert document(shared["linear"])["storage"] == "matrix"


@pytest.mark.parametrize(("name", "storage"), [("resumed", "staged"), ("taken up", "matrix")])
def test_checkpoints(plain, shared, name, storage):
    found = document(shared[name])
    assert "resuming" in shared[name]["err"] and "one rank" not in shared[name]["err"]
    assert found["storage"] == storage
    assert_same_answer(found, document(plain["discounted"]))
    assert storage == "matrix" or found["iterations"] == document(plain[name])["iterations"]


def test_ctrl_c_gives_the_answer_so_far(tmp_path):
    options = ["--storage", "staged", "--horizon", "100000", "--format", "json"]
    spec, checkpoint = saved(tmp_path, HOUSEHOLD), tmp_path / "saved"
    command = [*MDPSOLVE, "solve", spec, *options, "--checkpoint", checkpoint]
    with started(2, *command) as process:
        wait_for(checkpoint.exists, process)
        for rank in ranks_of(process):
            os.kill(rank, signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130
    assert json.loads(output)["notes"] == ["interrupted"]
