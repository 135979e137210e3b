"""Every command gives in stages what it gives with the matrix, within the bounds."""

import json
from pathlib import Path

import numpy as np
import pytest

import mdpsolve
from mdpsolve.model import solution as solution_module
from mdpsolve.spec import memory
from mdpsolve.spec.rules import followed, storage
from mdpsolve.spec.rules.builder import BlockBuilder
from mdpsolve.studies import compare, survey
from mdpsolve.support import activity
from tests.cli.test_implicit import CASES, STOCK, WALK, rules_of

QUESTIONS = [
    *((case, ["--horizon", "5"]) for case in CASES),
    *((case, ["--discount", "0.9"]) for case in CASES),
    ("stock", ["--criterion", "average"]),
]
OF_THE_RUN = ("storage", "seconds", "iterations", "notes", "staged_bytes")
SHOP = STOCK + "discount: 0.9\n"
RULE = "order = max(0, 4 - stock)"
# No state allows some of the actions, which the matrix leaves out.
PAIRED = """
discount: 0.9
params: {price: 3}
variables: {x: 0..5}
decisions: {a: 0..2, b: 0..2}
allowed: 1 <= a + b <= 2
random: {loss: "binomial(3, 0.4)"}
next: {x: "clip(x + a - loss, 0, 5)"}
reward: price * min(b, x) - a - x / 3
start: {x: 2}
"""


def assert_alike(found, wanted, place=""):
    if isinstance(wanted, dict):
        keys = [key for key in wanted if key not in OF_THE_RUN and "bound" not in key]
        for key in keys:
            assert_alike(found[key], wanted[key], f"{place}/{key}")
        assert all(key in wanted or key in OF_THE_RUN or "bound" in key for key in found), place
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair, place)
    else:
        assert found == (pytest.approx(wanted, abs=1e-5) if type(wanted) is float else wanted), (
            place
        )


@pytest.fixture
def no_matrix():
    """Fails if every action of every state is built."""

    def forbid(patch):
        rows_of = BlockBuilder.rows_of

        def guarded(form, wanted, each=None):
            assert wanted.actions is not None or len(wanted.states) < len(form.states)
            return rows_of(form, wanted, each)

        patch.setattr(BlockBuilder, "rows_of", guarded)

    return forbid


@pytest.fixture
def either_way(run_json, no_matrix):
    def either_way(*arguments, builds=False):
        wanted = run_json(*arguments, "--storage", "matrix")
        with pytest.MonkeyPatch.context() as patch:
            if not builds:
                no_matrix(patch)
            found = run_json(*arguments, "--storage", "staged")
        assert_alike(found, wanted)
        return found

    return either_way


@pytest.fixture
def auto_stages(monkeypatch):
    """As for a spec whose matrix would take long to build."""
    monkeypatch.setattr(storage, "_matrix_time", lambda *_: 1e30)


@pytest.mark.parametrize(("case", "question"), QUESTIONS)
def test_each_command(either_way, case, question):
    spec, _, state = CASES[case]
    # Only a listing shows that a state is a dead end.
    builds = case == "ledge"
    for command, *options in [
        ["solve", "--q"],
        ["solve", "--q", "--state", state],
        ["evaluate", "--policy", "optimal", "--q"],
        ["evaluate", *rules_of(case), "--shares", "--mean", state.split("=")[0]],
        ["evaluate", "--policy", "optimal", "--mean", f"{state.split('=')[0]} ** 2"],
        ["plan"],
        ["sweep", "--set", "price=5,8,20", "-j", "1", *rules_of(case)],
    ]:
        either_way(command, spec, *options, *question, builds=builds)


@pytest.mark.parametrize(("case", "question"), QUESTIONS)
def test_simulations_have_the_exact_mean(run_json, case, question):
    options = [*question, "--steps", "200"]
    found = run_json("simulate", CASES[case][0], *options, "--episodes=2000", "--storage=staged")
    exact = run_json("simulate", CASES[case][0], *options, "--episodes", "1")["exact"]
    assert found["exact"] == pytest.approx(exact, abs=1e-5)
    assert abs(found["mean"] - exact) <= 0.1 * found["standard_deviation"] + 1e-6


def test_sweeps_on_processes_and_batches(either_way, run):
    either_way("sweep", SHOP, "--set", "price=1..6", "-j", "2")
    assert "passed" in run("batch", SHOP, "--storage", "staged").stdout


@pytest.mark.parametrize("name", ["policy.json", "policy.csv"])
@pytest.mark.parametrize("question", [["--horizon", "4"], ["--discount", "0.9"]])
def test_saved_policies_serve_either_storage(run, either_way, name, question):
    run("solve", PAIRED, *question, "--storage", "staged", "-o", name)
    found = either_way("evaluate", PAIRED, *question, "--policy", name)
    assert found["policy_loss"] <= found["loss_error_bound"]


def test_a_policy_that_draws(either_way, run_json):
    Path("mixed.yaml").write_text(
        "stock=0: {order=1: 1/4, order=5: 3/4}\nstock=2: {order=0: 0.9, order=4: rest}\n"
        '"*": order=0'
    )
    options = ["--policy", "mixed.yaml"]
    found = either_way("evaluate", SHOP, *options, "--mean", "order", builds=True)
    assert found["storage"] == "matrix"
    drawn = run_json("simulate", SHOP, *options, "--storage", "staged", "--episodes", "4000")
    assert abs(drawn["mean"] - found["start_value"]) < 0.06 * drawn["standard_deviation"]


def test_plots(run):
    pytest.importorskip("matplotlib")
    run("solve", WALK, "--horizon", "3", "--storage", "staged", "--plot", "plot.svg")
    assert "<svg" in Path("plot.svg").read_text()


def test_the_last_line_says_how_it_was_solved(run, run_json):
    assert "auto, in stages: " in run("solve", SHOP, "--storage", "staged").stdout
    assert "in stages" not in run("solve", SHOP).stdout
    assert run_json("solve", SHOP, "--storage", "staged")["storage"] == "staged"
    assert (
        run_json("solve", SHOP, "--storage", "staged", "--method", "linear")["storage"] == "matrix"
    )


@pytest.mark.parametrize(
    "policy", [["--rule", RULE], ["--policy", "optimal", "--horizon", "6"]], ids=["rule", "stages"]
)
def test_means_where_not_even_the_policy_s_rows_fit(run, run_json, monkeypatch, policy):
    options = [
        "evaluate",
        SHOP,
        *policy,
        "--mean",
        "max(demand - stock - order, 0)",
        "--mean=order",
    ]
    options += ["--mean", "stock > most"]
    wanted = run_json(*options)["means"]
    monkeypatch.setattr(followed, "_FINDING_SHARES", memory.Solving(True, 10**15))
    found = run_json(*options, "--storage", "staged")
    assert "shares" not in found
    for formula, mean in wanted.items():
        assert abs(found["means"][formula] - mean) <= found["mean_error_bounds"][formula] + 1e-12
        assert found["mean_error_bounds"][formula] < 1e-5
    assert "Mean of order" in run(*options, "--storage", "staged").stdout
    refusal = run(*options, "--shares", "--storage", "staged", code=2).stderr
    assert "--shares needs the policy's matrix" in refusal and " GB" in refusal


def test_compare_builds_no_large_matrix_unasked(run_json, monkeypatch, no_matrix):
    monkeypatch.setattr(compare, "_MAX_UNASKED_ENTRIES", 10)
    asked = run_json("compare", SHOP, "--storage", "staged", "--method", "linear")
    assert asked["results"][0]["status"] == "converged"
    no_matrix(monkeypatch)
    found = run_json("compare", SHOP, "--storage", "staged")
    statuses = {each["method"]: each["status"] for each in found["results"]}
    assert found["agree"] and statuses["linear"] == "not-converged"
    assert statuses["policy-iteration"] == statuses["value-iteration"] == "converged"


def test_check_shows_what_each_storage_needs(run, run_json, request):
    wide = ["--set", "most=300"]
    (small,), (forced,) = (
        run_json("check", SHOP, *wide, *storage)["results"]
        for storage in ([], ["--storage", "staged"])
    )
    assert (small["storage"], small["auto_storage"]) == ("matrix", "matrix")
    assert (forced["storage"], forced["auto_storage"]) == ("staged", "matrix")
    assert small["matrix_bytes"] - small["staged_bytes"] > 12 * small["transitions"]
    assert forced["staged_bytes"] == small["staged_bytes"]
    request.getfixturevalue("auto_stages")
    assert "in stages; auto takes staged" in run("check", SHOP, "--storage", "matrix").stdout


@pytest.mark.parametrize("case", CASES)
def test_check_of_a_state(run_json, case):
    spec, _, state = CASES[case]
    found, wanted = (
        run_json("check", spec, "--horizon=3", "--state", state, "--storage", storage)["results"][0]
        for storage in ("staged", "matrix")
    )
    assert_alike(found["compiled"], wanted["compiled"])


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("reward: 1 / (x + 99 * a - 830)", "x=731"),
        ("reward: a\nnext: {x: x + 2000 * (x == 731 and a)}", "x=731"),
        ("reward: -inf if x == 5 else a\nallowed: x != 731", "x=731 has no action"),
        ("time: {t: 1..9}\nreward: sqrt(-(t == 7 and x == 731)) + a", "t=7"),
    ],
)
def test_check_finds_a_fault_in_any_state(run, monkeypatch, rules, said):
    monkeypatch.setattr(survey, "_MAX_STAGED_ENTRIES", 4)
    monkeypatch.setattr(survey, "_MAX_ENTRIES", 4)
    spec = f"discount: 0.9\nvariables: {{x: 0..999}}\ndecisions: {{a: 0..1}}\n{rules}"
    assert said in run("check", spec, "--storage", "staged", code=2).stderr
    monkeypatch.setattr(survey, "_MAX_SECONDS", -1)
    assert "solving checks the rest" in run("check", spec, "--storage", "staged").stdout


def test_check_finds_every_dead_end(run, monkeypatch):
    monkeypatch.setattr(survey, "_MAX_STAGED_ENTRIES", 4)
    shown = run("check", WALK, "--horizon", "3", "--storage", "staged").stdout
    assert "Dead ends    1: x=2 y=5" in shown and "Checked      every state" in shown


@pytest.mark.parametrize("question", [{}, {"horizon": 4}])
def test_arrays_by_pair_where_auto_takes_stages(request, question):
    stored = mdpsolve.solve(matrix := mdpsolve.loads(PAIRED, **question))
    request.getfixturevalue("auto_stages")
    solution = mdpsolve.solve(model := mdpsolve.loads(PAIRED, **question))
    assert solution.storage == "staged"
    assert model.rows.probability.tolist() == matrix.rows.probability.tolist()
    assert model.actions.take(model.pair_action) == matrix.actions.take(matrix.pair_action)
    assert model.actions.take(solution.policy) == matrix.actions.take(stored.policy)
    assert (solution.pairs == stored.pairs).all() and (solution.tied == stored.tied).all()
    assert solution.q == pytest.approx(stored.q, abs=1e-5)
    assert mdpsolve.evaluate(model, solution.policy).q.shape == stored.q.shape

    def evaluated(model):
        chances = np.zeros((6, len(model.actions)))
        chances[:, [model.actions.index("a=2 b=0"), model.actions.index("a=0 b=1")]] = 0.3, 0.7
        return mdpsolve.evaluate(model, chances)

    for name in ("values", "q", "shares"):
        wanted = getattr(evaluated(matrix), name)
        assert getattr(evaluated(model), name) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    "question", [["--discount", "0.99"], ["--horizon", "30"], ["--criterion", "average"]]
)
@pytest.mark.parametrize("first", ["staged", "matrix"])
def test_checkpoints_resume_with_the_storage_that_wrote_them(
    run, run_json, auto_stages, question, first
):
    options = ["solve", STOCK, *question, "--checkpoint", "saved", "--method", "vi"]
    whole = run_json(*options[:-4], "--method", "vi")
    run(*options, "--storage", first, "--max-iterations", "8", code=3)
    resumed = run(*options, "--format", "json")
    found = json.loads(resumed.stdout)
    assert "resuming" in resumed.stderr and found["storage"] == first
    assert_alike(found, whole)
    assert first == "matrix" or found["iterations"] < whole["iterations"]
    assert "different model" in run(*options, "--set", "price=7", code=2).stderr


@pytest.mark.parametrize("first", ["staged", "matrix"])
def test_a_sweep_s_checkpoint_does_too(run, run_json, auto_stages, first):
    options = ["sweep", PAIRED, "--set", "price=0.1,1,3", "-j", "1", "--checkpoint", "saved"]
    wanted = run_json(*options, "--storage", first)
    resumed = run(*options, "--format", "json")
    assert "3 of 3 points" in resumed.stderr
    assert json.loads(resumed.stdout)["results"] == wanted["results"]


def test_a_rough_answer_does_not_list_every_pair_as_a_tie(run, run_json, monkeypatch):
    options = ["solve", SHOP, "--storage", "staged", "--max-iterations", "1"]
    assert run_json(*options, code=3)["ties"]
    monkeypatch.setattr(solution_module, "_MAX_ROUGH_PAIRS", 10)
    assert run_json(*options, code=3)["ties"] is None
    run(*options, "-o", "rough.csv", code=3)
    run("evaluate", SHOP, "--policy", "rough.csv")


def test_ctrl_c_in_the_search_for_ties_keeps_the_answer(run, run_json, monkeypatch):
    def interrupted(_):
        assert activity.activity_text() == "looking for ties"
        raise KeyboardInterrupt

    wanted = run_json("solve", SHOP)["values"]
    monkeypatch.setattr(solution_module, "_MAX_ROUGH_PAIRS", 10)
    monkeypatch.setattr("mdpsolve.solvers.staged_ties.StagedLookahead.may_tie", interrupted)
    assert_alike(run_json("solve", SHOP, "--storage", "staged", code=130)["values"], wanted)
    assert not activity.activity_text()
