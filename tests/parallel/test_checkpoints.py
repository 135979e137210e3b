import json
import zlib
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdpsolve
from mdpsolve import InputError, Status
from mdpsolve.parallel import checkpoint
from mdpsolve.parallel.checksums import checksum, joined_crc
from mdpsolve.studies import sweep as sweeping
from tests.parallel.driver import run
from tests.parallel.helpers import (
    MDPSOLVE,
    QUEUE,
    SPECS,
    assert_same_answer,
    saved,
    started,
    wait_for,
)


class Killed(BaseException):
    pass


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def spec(tmp_path):
    return saved(tmp_path, QUEUE.replace("top: 14", "top: 4"))


@pytest.fixture
def always_due(monkeypatch):
    monkeypatch.setattr(checkpoint.Checkpoint, "due", True)


@given(st.binary(max_size=300), st.lists(st.integers(0, 300), max_size=4))
def test_the_crc_of_pieces_is_that_of_the_whole(data, cuts):
    pieces = [data[first:stop] for first, stop in pairwise([0, *sorted(cuts), 300])]
    assert joined_crc(map(checksum, pieces)) == zlib.crc32(data)


@pytest.mark.parametrize("moment", [2, 5, 11])
@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("inventory.yaml", {}),
        ("inventory.yaml", {"horizon": 12}),
        ("inventory.yaml", {"criterion": "average"}),
        ("gridworld.yaml", {}),
    ],
)
def test_a_solve_resumes_from_where_it_died(file, always_due, name, question, moment):
    def die(progress):
        if progress.iteration == moment:
            raise Killed

    model = mdpsolve.load(SPECS / name, **question)
    with pytest.raises(Killed):
        mdpsolve.solve(model, "vi", checkpoint=file, on_iteration=die)
    resumed, whole = mdpsolve.solve(model, "vi", checkpoint=file), mdpsolve.solve(model, "vi")
    assert resumed.iterations == whole.iterations - (moment - 1)
    assert np.abs(resumed.proven - whole.proven).max() <= resumed.error_bound + whole.error_bound
    assert np.array_equal(resumed.policy, whole.policy)
    assert np.array_equal(resumed.stages, whole.stages)
    if model.horizon:
        assert resumed.error_bound == whole.error_bound
        assert np.array_equal(resumed.q, whole.q)


@pytest.mark.parametrize("question", [{"discount": 0.8}, {"horizon": 30}])
def test_runs_that_are_cut_short_add_up(file, spec, question):
    model = mdpsolve.load(spec, **question)
    limits = {"checkpoint": file, "max_iterations": 10, "strict": False}
    statuses = [mdpsolve.solve(model, "vi", **limits).status for _ in range(12)]
    assert (statuses[0], statuses[-1]) == (Status.NOT_CONVERGED, Status.CONVERGED)


def test_a_killed_process_resumes_with_the_same_command(file, spec):
    command = ["solve", spec, "--horizon", "1000", "--state", "first=1 second=3"]
    command += ["--format", "json"]
    with started(None, *MDPSOLVE, *command, "--checkpoint", file) as process:
        wait_for(file.exists, process)
        process.kill()
    draft = file.with_name(f"{file.name}.0123abcd.part")
    draft.write_text("half a save")
    resumed = run([*command, "--checkpoint", file])
    assert "resuming from" in resumed["err"]
    assert_same_answer(json.loads(resumed["out"]), json.loads(run(command)["out"]))
    assert not draft.exists()


def test_a_failed_save_leaves_the_last_one(file, spec, monkeypatch):
    def die(target, **_):
        target.write(b"PK")
        raise Killed

    mdpsolve.solve(mdpsolve.load(spec), checkpoint=file)
    before = file.read_bytes()
    monkeypatch.setattr(np, "savez", die)
    with pytest.raises(Killed):
        mdpsolve.solve(mdpsolve.load(spec), checkpoint=file)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "change",
    [
        ["solve", "--set", "fee=8.000000001"],
        ["solve", "--set", "top=5"],
        ["solve", "--discount", "0.99"],
        ["solve", "--horizon", "5"],
        ["sweep", "--set", "fee=8,9"],
    ],
)
def test_a_checkpoint_of_another_model_is_refused(file, spec, change):
    assert run(["solve", spec, "--checkpoint", file])["code"] == 0
    before = file.read_bytes()
    refused = run([*change, spec, "--checkpoint", file])
    assert (refused["code"], file.read_bytes()) == (2, before)
    assert "different model" in refused["err"]


def test_other_files_are_never_overwritten(file, spec, monkeypatch):
    model = mdpsolve.load(spec)
    mdpsolve.solve(model, checkpoint=file)
    good = file.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", 0)
        with pytest.raises(InputError, match="newer mdpsolve"):
            mdpsolve.solve(model, checkpoint=file)
    mdpsolve.convert(model, file.with_suffix(".npz"))
    flipped = good[:-400] + bytes([good[-400] ^ 1]) + good[-399:]
    for content in [b"my notes", good[:-30], flipped, file.with_suffix(".npz").read_bytes()]:
        file.write_bytes(content)
        with pytest.raises(InputError, match="not a checkpoint, or is damaged"):
            mdpsolve.solve(model, checkpoint=file)
        assert file.read_bytes() == content
    assert "overwrite" in run(["solve", spec, "--checkpoint", spec])["err"]


def test_what_takes_no_checkpoint_says_so(file, spec):
    for arguments in [[spec, "--sweeps", "2"], [SPECS / "tiger.yaml"]]:
        refused = run(["solve", *arguments, "--checkpoint", file])
        assert (refused["code"], file.exists()) == (2, False)
        assert "checkpoint" in refused["err"]


@pytest.mark.parametrize("done", [1, 4, 6])
def test_a_sweep_solves_only_the_points_that_are_left(file, spec, always_due, monkeypatch, done):
    def die(count, _):
        if count == done:
            raise Killed

    def counting(model, **options):
        solved.append(model.params)
        return mdpsolve.solve(model, **options)

    params, solved = {"top": [3, 4], "fee": [1, 4, 9]}, []
    whole = mdpsolve.sweep(spec, params, jobs=1)
    with pytest.raises(Killed):
        mdpsolve.sweep(spec, params, jobs=1, checkpoint=file, on_progress=die)
    monkeypatch.setattr(sweeping, "solve", counting)
    resumed = mdpsolve.sweep(spec, params, jobs=1, checkpoint=file)
    assert solved == [point.params for point in whole.points[done:]]
    assert any(point.change.states for point in whole.points[1:])
    for found, wanted in zip(resumed.points, whole.points, strict=True):
        assert (found.params, found.change) == (wanted.params, wanted.change)
        assert abs(found.value - wanted.value) <= found.error_bound + wanted.error_bound


def test_a_sweep_s_checkpoint_is_refused_after_an_edit_that_only_later_points_show(file, tmp_path):
    text = "discount: 0.9\nparams: {p: 0}\nvariables: {x: 0..1}\nreward: p * "
    mdpsolve.sweep(saved(tmp_path, text + "1"), {"p": [0, 1]}, checkpoint=file)
    with pytest.raises(InputError, match="different model"):
        mdpsolve.sweep(saved(tmp_path, text + "2"), {"p": [0, 1]}, checkpoint=file)
