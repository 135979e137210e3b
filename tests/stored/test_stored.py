"""Files that release 0.1.0 wrote. Every release opens them, and they are never written again."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from mdpsolve.cli.main import program
from tests.parallel.helpers import needs_mpi, run_all


@pytest.fixture
def run(tmp_path, monkeypatch):
    # Resuming rewrites a checkpoint.
    shutil.copytree(Path(__file__).parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command):
        runner = CliRunner(catch_exceptions=False)
        result = runner.invoke(program, [*command.split(), "--format", "json"])
        assert result.exit_code == 0, result.output
        return result

    return run


@pytest.mark.parametrize(
    ("command", "start_value"),
    [
        ("solve inventory.npz", 1732.894050),
        ("solve gridworld.yaml", 0.705308),
        ("solve tiger.yaml --tol 1e-5", 19.371368),
        ("solve gridworld.umb", 0.705308),
        ("solve gridworld-table.yaml", 0.705308),
        ("solve tiger.pomdp --tol 1e-5", 19.371368),
        ("evaluate inventory.yaml --policy inventory-policy.json", 1732.894050),
        ("evaluate inventory.yaml --horizon 4 --policy inventory-stages.csv", 61.477434),
        ("evaluate savings.yaml --policy savings-policy.csv", -3.052372),
        ("evaluate prices.yaml --policy prices-policy.json", 5.850287),
        ("solve inventory.yaml --checkpoint inventory.checkpoint", 1732.894050),
    ],
)
def test_a_stored_file_keeps_its_value(run, command, start_value):
    assert json.loads(run(command).stdout)["start_value"] == pytest.approx(start_value, abs=2e-5)


def test_a_stored_solve_resumes(run, caplog):
    caplog.set_level("INFO", "mdpsolve")
    result = run("solve inventory.yaml --checkpoint inventory.checkpoint")
    assert "resuming" in result.stderr + caplog.text


@pytest.mark.parametrize(
    "command",
    [
        "solve inventory.yaml --checkpoint inventory.checkpoint",
        "sweep inventory.yaml --set price=6,8,10 --checkpoint sweep.checkpoint",
    ],
)
def test_checkpoints_resume_where_auto_takes_stages(run, caplog, monkeypatch, command):
    caplog.set_level("INFO", "mdpsolve")
    monkeypatch.setattr("mdpsolve.spec.rules.storage._matrix_time", lambda *_: 1e30)
    assert json.loads(run("solve inventory.yaml").stdout)["storage"] == "staged"
    result = run(command)
    assert "resuming" in result.stderr + caplog.text and "1732.8940" in result.stdout


@needs_mpi
def test_a_stored_solve_resumes_on_three_ranks(tmp_path):
    saved = shutil.copy(Path(__file__).with_name("inventory.checkpoint"), tmp_path)
    spec = Path(__file__).with_name("inventory.yaml")
    command = ["solve", spec, "--checkpoint", saved, "--format", "json"]
    result = run_all(3, {"solve": command}, tmp_path)["solve"]
    assert "resuming" in result["err"] and "one rank" not in result["err"]
    assert json.loads(result["out"])["start_value"] == pytest.approx(1732.894050, abs=2e-5)


def test_a_stored_sweep_resumes(run, caplog):
    caplog.set_level("INFO", "mdpsolve")
    result = run("sweep inventory.yaml --set price=6,8,10 --checkpoint sweep.checkpoint")
    assert "resuming" in result.stderr + caplog.text
    assert json.loads(result.stdout)["results"][1]["start_value"] == pytest.approx(1732.894050)
