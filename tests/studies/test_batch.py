import gzip
import lzma
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

import mdpsolve.studies.compare as comparing
from mdpsolve import InputError, Status, batch, compare, solve
from mdpsolve.parallel.executor import FORKS, Lost, Processes
from mdpsolve.solvers.methods.table import METHODS
from tests.studies.samples import MACHINE, RACING, REPAIR, loaded, saved

FAULTS = Path(__file__).parents[1] / "faults"
forked = pytest.mark.skipif(not FORKS, reason="the test's functions reach workers by fork")


@pytest.mark.parametrize(
    ("expect", "status"),
    [
        ("{values: {cool: 15.5}, policy: {cool: fast, warm: [slow]}, start_value: 15.5}", "passed"),
        ("{policy: {broken: null}}", "passed"),
        ("{policy: {cool: null}}", "failed"),
        ("{values: {cool: 15.50001}}", "failed"),
        ("{values: {cool: 15.50001}, tolerance: 1e-4}", "passed"),
        ("{values: {cool: inf}}", "failed"),
        ("{start_value: 14.5}", "failed"),
        ("{policy: {cool: slow}}", "failed"),
        ("{policy: {cool: [slow, fast]}}", "failed"),
    ],
)
def test_each_kind_of_expectation(tmp_path, expect, status):
    (result,) = batch(saved(tmp_path, f"{RACING}expect: {expect}\n"))
    assert result.status == status
    assert bool(result.messages) == (status == "failed")


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_bad_file_stops_no_other(tmp_path, jobs):
    (tmp_path / "deep").mkdir()
    saved(tmp_path, "discount: [", "a.yaml")
    saved(tmp_path, RACING, "b.YML")
    saved(tmp_path, REPAIR + "expect: {gain: 1}", "deep/c.yaml")
    saved(tmp_path, "not,a,model", "prices.csv")
    results = batch([tmp_path, tmp_path / "absent.yaml"], jobs=jobs)
    assert [result.status for result in results] == ["error", "solved", "passed", "error"]


def test_a_folder_search_finds_compressed_models(tmp_path):
    model = (FAULTS / "other_tools/unnamed-reward.drn").read_bytes()
    for name, pack in {"a.drn.gz": gzip, "b.DRN.xz": lzma, "notes.txt.gz": gzip}.items():
        (tmp_path / name).write_bytes(pack.compress(model))
    results = batch(tmp_path, jobs=1)
    assert [Path(result.file).name for result in results] == ["a.drn.gz", "b.DRN.xz"]


@pytest.mark.parametrize("key", ["values: {fine: %r}", "start_value: %r"])
@pytest.mark.parametrize(("off", "status"), [(0, "passed"), (0.9, "passed"), (1.1, "failed")])
@pytest.mark.parametrize("tolerance", [1e-6, 1e-11])
@pytest.mark.parametrize("method", ["auto", "vi"])
def test_a_penalty_blurs_no_other_expectation(tmp_path, key, off, status, tolerance, method):
    expect = f"expect: {{{key % (20 + off * tolerance)}, tolerance: {tolerance}}}"
    spec = (FAULTS / "shown/penalty.yaml").read_text() + expect
    (result,) = batch(saved(tmp_path, spec), method=method)
    assert result.status == status, result.messages


def test_a_close_call_is_solved_again_by_its_own_bound(tmp_path, monkeypatch):
    tols = []

    def rough(model, tol=None, **options):
        tols.append(tol)
        exact = solve(model, **options)
        error = [1e-7 if tol is None else tol, 0]
        return replace(exact, values=exact.values + error, error_bounds=exact.error_bounds + error)

    monkeypatch.setattr("mdpsolve.studies.batch.solve", rough)
    spec = (FAULTS / "shown/penalty.yaml").read_text() + "expect: {values: {fine: 20}, tolerance: "
    assert batch(saved(tmp_path, spec + "1e-3}"))[0].status == "passed" and tols == [None]
    assert batch(saved(tmp_path, spec + "1e-8}"))[0].status == "passed"


def test_a_miss_shows_the_digits_that_differ(tmp_path):
    expect = "expect: {values: {cool: 15.500000000003}, tolerance: 1e-12}"
    (message,) = batch(saved(tmp_path, RACING + expect))[0].messages
    assert "not 15.500000000003" in message


@forked
def test_workers_outlive_one_that_dies_or_hangs():
    def job(number):
        if number == 1:
            os._exit(1)
        time.sleep(600 * (number == 3))
        return number**2

    results = list(Processes(2, patience=1).map(job, range(6)))
    assert [None if isinstance(each, Lost) else each for each in results] == [
        0,
        None,
        4,
        None,
        16,
        25,
    ]


@pytest.mark.parametrize("spec", [RACING, REPAIR])
def test_every_method_agrees(tmp_path, spec):
    comparison = compare(loaded(tmp_path, spec), time_limit=50)
    assert comparison.agree
    assert [run.method for run in comparison.results] == list(METHODS)
    assert all(run.distance <= 2e-6 and run.suboptimal_states == 0 for run in comparison.results)


def test_a_horizon_omits_and_refuses_the_methods_that_do_not_fit(tmp_path):
    machine = loaded(tmp_path, MACHINE)
    assert len(compare(machine).results) == 3
    with pytest.raises(InputError, match="does not fit"):
        compare(machine, ["pi"])


def test_a_wrong_method_is_caught(tmp_path, monkeypatch):
    solve = comparing.solve

    def skewed(model, method, **options):
        solution = solve(model, method, **options)
        return replace(solution, values=solution.values + 1e-3 * (method == "q-iteration"))

    monkeypatch.setattr(comparing, "solve", skewed)
    assert not compare(loaded(tmp_path, RACING), ["vi", "qvi"]).agree


@forked
def test_a_method_that_hangs_holds_up_no_other(tmp_path, monkeypatch):
    solve = comparing.solve

    def hanging(model, method, **options):
        time.sleep(600 * (method == "linear"))
        return solve(model, method, **{**options, "time_limit": None})

    monkeypatch.setattr(comparing, "solve", hanging)
    monkeypatch.setattr(comparing, "_GRACE_SECONDS", 0.1)
    runs = compare(loaded(tmp_path, RACING), ["linear", "pi"], time_limit=0.1).results
    assert [run.status for run in runs] == [Status.NOT_CONVERGED, Status.CONVERGED]
