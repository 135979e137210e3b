"""Every number that is shown is certified or refused."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mdpsolve
from mdpsolve import InputError, Model, NotConverged
from mdpsolve.cli.main import program
from mdpsolve.model.softening import softened
from mdpsolve.report.evaluation import EvaluationReport
from mdpsolve.report.numbers import Precision
from mdpsolve.report.plan import PlanReport
from mdpsolve.report.simulation import SimulationReport
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.summary import SummaryReport
from mdpsolve.report.terminal import Screen
from mdpsolve.studies.compare import MethodRun, _judged

HERE = Path(__file__).parent / "shown"
GRID = Path(__file__).parents[2] / "specs" / "gridworld.yaml"


def run(*arguments, code=0):
    result = CliRunner(env={"COLUMNS": "100"}).invoke(program, list(map(str, arguments)))
    assert result.exit_code == code, (result.output, result.exception)
    return result.stdout


def words(report):
    screen = Screen(100, False, False, False)
    return [" ".join(line.split()) for line in screen.lines(report.blocks(screen))]


def test_two_wells_have_their_true_mean():
    """The walk is reversible, so its law is proportional to exp(-u)."""
    x = np.arange(30) / 29
    law = np.exp(-(160 * x * (1 - x) + 3 * x))
    asked = ["--policy", "optimal", "--mean", "x >= 15", "--format", "json"]
    found = json.loads(run("evaluate", HERE / "two-wells.yaml", *asked))
    error = abs(found["means"]["x >= 15"] - law[15:].sum() / law.sum())
    assert error <= found["mean_error_bounds"]["x >= 15"] < 2e-8
    assert found["shares_error_bound"] < 1e-6


def test_a_mean_without_a_bound_ends_as_not_converged(monkeypatch):
    monkeypatch.setattr("mdpsolve.numerics.stationary._QUICK_OPERATIONS", 0)
    monkeypatch.setattr("mdpsolve.numerics.stationary._QUICK_OPERATIONS_A_MOVE", 0)
    monkeypatch.setattr("mdpsolve.numerics.stationary._MAX_OPERATIONS", 0)
    spec = HERE / "two-wells.yaml"
    shown = run("evaluate", spec, "--policy", "optimal", "--mean", "x >= 15", code=3)
    assert "Mean of" not in shown and "left out" in shown
    with pytest.raises(NotConverged, match="shares"):
        mdpsolve.evaluate(mdpsolve.load(spec), "uniform", time_limit=1e9, shares=True)


def test_no_loss_is_claimed_without_the_bounds_for_it():
    asked = ["--policy", "uniform", "--method", "iterative", "--max-iterations", "1"]
    shown = run("evaluate", GRID, *asked, code=3)
    (loss,) = [line for line in shown.splitlines() if line.startswith("Loss")]
    assert "not known" in loss or "at most" in loss
    assert "Exact" not in run("simulate", GRID, "--max-iterations", "1", "--episodes", "2", code=3)


@pytest.fixture
def penalised():
    solution = mdpsolve.solve(mdpsolve.load(HERE / "penalty.yaml"))
    return replace(solution, error_bounds=np.array([1e-13, 1e2]))


def test_each_state_has_the_digits_of_its_own_bound(penalised):
    report = SolutionReport(penalised, q=True)
    shown = words(report)
    assert "Start value 20" in shown
    assert any(line.startswith("fine 20 rich") for line in shown)
    assert any(line.replace("*", "").startswith("fine 19 20 -9e+15") for line in shown)
    assert penalised.start_error_bound == 1e-13
    assert "error_bounds" in report.document()
    even = replace(penalised, error_bounds=np.array([1.0, 1e2]))
    assert "error_bounds" not in SolutionReport(even).document()


@pytest.mark.parametrize("huge", [-1e5, -1e9, -1e16])
def test_a_huge_value_takes_no_digits_from_the_others(huge):
    texts = Precision(np.array([1e-9, 1e-9, 1e-14 * -huge])).texts([20.1234, 3.5, huge])
    assert list(map(float, texts)) == [20.1234, 3.5, huge]


def test_a_plot_leaves_room_for_the_usual_values(penalised):
    from matplotlib.figure import Figure

    SolutionReport(penalised).draw(figure := Figure())
    axes = figure.axes[0]
    zero, twenty = axes.transData.transform([(0, 0), (20, 0)])[:, 0]
    assert twenty - zero > axes.bbox.width / 5


def test_a_loss_goes_by_its_own_state(penalised):
    chosen = mdpsolve.Policy.of_pairs(penalised.model, np.array([0, 3]))
    poor = replace(penalised, values=np.array([10, -1e16 - 64]), chosen=chosen)
    evaluation = mdpsolve.studies.evaluate.Evaluation(poor.chosen, poor, penalised)
    assert "Loss 10 (50%)" in words(EvaluationReport(evaluation, ""))


def test_methods_disagree_by_the_bounds_of_each_state(penalised):
    bounds = penalised.error_bounds
    for value, agree in [(20, True), (10, False)]:
        other = MethodRun(
            "other", values=np.array([value, -1e16]), error_bounds=bounds, error_bound=1e2
        )
        assert _judged([other], penalised, 1).agree is agree


def test_the_bias_is_labelled_in_a_grid(tmp_path):
    spec = tmp_path / "grid.yaml"
    spec.write_text(
        "criterion: average\ngrid:\n  map: S . A\n  cells: {A: {reward: 1, terminal: false}}\n"
    )
    shown = run("solve", spec)
    assert "bias, an estimate" in shown and "Start value" not in shown


@pytest.mark.parametrize(
    ("asked", "question"),
    [
        ("reach", {"discount": 0.5}),
        ("reach", {"discount": 0}),
        ("reach", {"criterion": "average"}),
        ("reach", {"criterion": "discounted"}),
        ("until", {"criterion": "average"}),
    ],
)
def test_posed_refuses_what_load_refuses(asked, question):
    label = {asked: "broke"}
    with pytest.raises(InputError) as by_load:
        mdpsolve.load(HERE / "penalty.yaml", **label, **question)
    model = mdpsolve.load(HERE / "penalty.yaml", **label, horizon=3)
    with pytest.raises(InputError) as by_posed:
        model.posed(**question)
    assert by_posed.value.faults[0].cause == by_load.value.faults[0].cause


@pytest.mark.usefixtures("as_options")
def test_a_sweep_or_an_until_cannot_slip_into_another_question():
    with pytest.raises(InputError, match="takes no --discount"):
        mdpsolve.sweep(mdpsolve.load(GRID, reach="r0c3"), {"discount": [1, 0.5]})
    with pytest.raises(InputError, match="load the file again"):
        mdpsolve.load(GRID, until="r0c3", discount=0.9).posed(discount=1)


def test_evaluate_and_simulate_start_alike():
    moves = [[0, 1, 0], [0, 1, 0]]
    model = Model.from_pairs([0, 1], [0, 0], moves, [1, 1], discount=0.5, terminal=[2])
    assert mdpsolve.simulate(model, "uniform", episodes=2).start.tolist() == [0.5, 0.5, 0]
    assert mdpsolve.evaluate(model, "uniform").shares.tolist() == [0, 1, 0]


def test_a_sweep_counts_no_swap_between_tied_actions():
    from mdpsolve.studies.sweep import _change
    from mdpsolve.studies.sweep_points import Point
    from mdpsolve.support.names import NumberedNames

    def point(action, ties):
        names = NumberedNames(1), NumberedNames(2)
        return Point({}, "converged", 0, 0, True, *names, np.array([[action]]), ties=np.array(ties))

    assert _change(0, point(0, [1]), point(1, [0])).states == 0
    assert _change(0, point(0, [1]), point(1, [])).states == 1


@pytest.fixture
def trap():
    """From `edge`, the one action may fall into `pit`, where none is allowed."""
    moves, names = [[0, 0.5, 0.5], [0, 0, 0]], ["edge", "pit", "home"]
    options = {"states": names, "terminal": ["home"], "start": "edge", "discount": 0.9}
    return Model.from_pairs([0, 1], [0, 0], moves, [1, -np.inf], **options)


def test_a_dead_end_is_named_or_refused(trap):
    assert softened(trap, 1).rows.reward.tolist() == [1, -np.inf]
    shown = words(SummaryReport({"trap": mdpsolve.check(trap, ["pit"])}))
    assert "Dead ends 1: pit" in shown and "Rewards 1 a step, on average" in shown
    with pytest.raises(InputError, match="ruled out in pit"):
        mdpsolve.learn(trap, steps=10)


def test_an_episode_ends_in_a_dead_end(trap, monkeypatch):
    finite = trap.with_rows(trap.rows.with_rewards(np.ones(2)))
    solution = replace(mdpsolve.solve(finite), model=trap, values=np.array([-np.inf, -np.inf, 0]))
    monkeypatch.setattr(mdpsolve.studies.simulate, "solve", lambda *_, **__: solution)
    simulation = mdpsolve.simulate(trap, episodes=50)
    assert set(simulation.returns) == {1, -np.inf}
    assert simulation.quantiles[0] == simulation.mean == -np.inf
    assert any("in a dead end" in line for line in words(SimulationReport(simulation, "")))
    assert "Total -inf" in words(PlanReport(mdpsolve.plan(solution, start="pit")))
    assert "pit -inf none allowed" in words(SolutionReport(solution))
