"""In stages, a spec in continuous time has the answers that its matrix gives."""

import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mdpsolve
from mdpsolve.cli.main import program
from mdpsolve.numerics.staged import tiling
from mdpsolve.operators.staged import StagedOperator
from mdpsolve.solvers.staged_timed import with_matrix
from mdpsolve.spec.rules.builder import BlockBuilder
from mdpsolve.spec.rules.staging import costs, uniformised
from mdpsolve.support.errors import InputError, TooLarge
from mdpsolve.support.files import collector_paused
from tests.staged.generated_timed import with_duration, with_events
from tests.staged.test_generated import COUNT, STYLES, agree, compare, in_style

QUEUES = Path(__file__).parents[2] / "benchmarks" / "large" / "queues.yaml"
QUEUE = {
    "criterion": "average",
    "variables": {"length": "0..30"},
    "decisions": {"door": ["open", "shut"]},
    "allowed": "length < 30 or door == shut",
    "events": {
        "arrival": {"rate": "3 * (door == open)", "next": {"length": "length + 1"}, "reward": 4},
        "departure": {"rate": "4 * (length > 0)", "next": {"length": "length - 1"}},
    },
    "reward_rate": "-length",
    "start": {"length": 0},
}
TOUR = {
    "criterion": "average",
    "variables": {"at": "0..4"},
    "decisions": {"to": "0..4"},
    "allowed": "to != at",
    "random": {"delay": "poisson(1)"},
    "next": {"at": "to"},
    "duration": "abs(to - at) * (1 + delay)",
    "reward": "to ** 2 + at",
    "reward_rate": "-delay / 2",
    "start": {"at": 0},
}
QUESTIONS = [{}, {"criterion": "discounted", "discount": 0.9}]


@pytest.fixture
def no_room(monkeypatch):
    """For any model loaded from now on."""

    def fill():
        full = TooLarge("the model is too large: 9 GB", "shrink it")
        monkeypatch.setattr(BlockBuilder, "storable", full)

    return fill


def run(*arguments):
    result = CliRunner(catch_exceptions=False).invoke(program, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.output


def both(spec, **options):
    return [mdpsolve.load(spec, storage=each, **options) for each in ("matrix", "staged")]


@pytest.mark.parametrize("make", [with_events, with_duration])
@pytest.mark.parametrize("style", STYLES)
def test_staged_and_stored_answers_agree(style, make, monkeypatch):
    in_style(monkeypatch, style)
    monkeypatch.setattr("mdpsolve.solvers.staged_timed.with_matrix", only_where_needed)
    monkeypatch.setattr(costs, "MAX_NANOSECONDS", np.inf)
    # Cuts are larger here, and sweeps more, so the smallest tiles would take minutes.
    monkeypatch.setattr(tiling, "TILE_CELLS", 100 * tiling.TILE_CELLS)
    if style == "tiled":
        monkeypatch.setattr("mdpsolve.operators.staged._MAX_POLICY_ENTRIES", 0)
        monkeypatch.setattr(uniformised, "_MAX_JOINT_CASES", 1)
    compared = 0
    for seed in range(COUNT // 2):
        for criterion in ("discounted", "average"):
            spec = make(seed + 1000 * list(STYLES).index(style), criterion)
            try:
                compared += compare(spec, monkeypatch, tol=1e-7) is not None
            except Exception as error:
                error.add_note(f"seed {seed}, {criterion}: {spec}")
                raise
    assert compared > 0.7 * COUNT


def only_where_needed(*given):
    """The matrix must not stand in for stages that have gone wrong."""
    found = with_matrix(*given)
    # The rounding of so large a bias is too much for one bound on all states.
    assert np.ptp(found.gains) > 1e-9 or np.ptp(found.values) > 1e6
    return found


def test_a_queue_has_the_gain_of_its_best_threshold(no_room):
    no_room()
    gains = []
    for limit in range(31):
        shares = 0.75 ** np.arange(limit + 1)
        gains.append((12 * shares[:-1].sum() - shares @ np.arange(limit + 1)) / shares.sum())
    found = mdpsolve.solve(mdpsolve.load(QUEUE), tol=1e-9)
    assert found.model.storage == "staged"
    assert abs(found.gain - max(gains)) <= found.error_bound <= 1e-9
    assert np.count_nonzero(found.policy == 0) == np.argmax(gains)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("spec", [QUEUE, TOUR], ids=["events", "duration"])
def test_studies_need_no_matrix(spec, question, no_room):
    stored = mdpsolve.load(spec, storage="matrix", **question)
    no_room()
    # The reduction is made for the question that is asked in the end.
    staged = mdpsolve.load(spec).posed(question.get("discount"), None, question.get("criterion"))
    known, found = (mdpsolve.solve(each, tol=1e-9) for each in (stored, staged))
    everything = np.arange(len(stored.states))
    agree(found.values, known.values, 1e-4)
    agree(found.pair_table(everything).q, known.q, 1e-4)
    assert np.array_equal(found.pair_table(everything).tied, known.tied)

    rule = "door = open if length < 2 else shut" if spec is QUEUE else "to = (at + 1) % 5"
    theirs, ours = (mdpsolve.evaluate(each, rules=[rule]).solution for each in (stored, staged))
    agree(ours.proven, theirs.proven, ours.error_bounds + theirs.error_bounds)
    agree(ours.values, theirs.values, 1e-4)

    theirs, ours = (mdpsolve.plan(each, steps=5) for each in (known, found))
    assert ours.steps == theirs.steps
    assert (ours.total, ours.durations) == (theirs.total, theirs.durations)

    drawn = mdpsolve.simulate(staged, episodes=400, steps=500)
    low, high = drawn.interval
    assert abs(drawn.mean - drawn.exact) < high - low < abs(drawn.exact) / 4


@pytest.mark.parametrize("spec", [QUEUE, TOUR], ids=["events", "duration"])
def test_check_and_saved_policies_are_as_with_the_matrix(spec, tmp_path, no_room):
    file, policy = tmp_path / "spec.json", tmp_path / "policy.csv"
    file.write_text(json.dumps(spec))
    check = ["check", str(file), "--state", "length=1" if spec is QUEUE else "at=1"]
    known, gain = run(*check), mdpsolve.solve(mdpsolve.load(file)).gain
    no_room()
    assert run(*check) == known
    run("solve", file, "--q", "-o", policy)
    assert mdpsolve.evaluate(mdpsolve.load(file), policy).solution.gain == pytest.approx(gain)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("policy_entries", [0, np.inf], ids=["products", "rows"])
def test_a_network_of_queues(question, policy_entries, monkeypatch):
    monkeypatch.setattr("mdpsolve.operators.staged._MAX_POLICY_ENTRIES", policy_entries)
    params = {"stations": 5, "entries": 2, "room": 4}
    known, found = map(mdpsolve.solve, both(QUEUES, params=params, **question))
    agree(found.proven, known.proven, found.error_bounds + known.error_bounds)
    agree(found.values, known.values, 1e-3)
    assert found.storage == "staged"


INSTANT = TOUR | {"duration": "0 if to == at + 1 else 1 + delay"}
ENDING = TOUR | {"criterion": "total", "terminal": "at == 4", "reward": "-1"}


@pytest.mark.parametrize(
    ("spec", "need"), [(INSTANT, "a step that takes no time"), (ENDING, "total reward")]
)
def test_what_needs_the_matrix_builds_it_if_it_fits(spec, need, no_room):
    known, found = map(mdpsolve.solve, both(spec))
    assert np.array_equal(found.proven, known.proven)
    assert np.array_equal(found.pair_table(np.arange(5)).q, known.q)
    no_room()
    with pytest.raises(TooLarge, match=f"{need} needs the whole matrix, and for that .* 9 GB"):
        mdpsolve.solve(mdpsolve.load(spec))


def _departing(rate):
    departure = QUEUE["events"]["departure"] | {"rate": rate}
    return QUEUE | {"events": QUEUE["events"] | {"departure": departure}}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (_departing("(length > 0) * (29 - length)"), "rate is -1, .*length=30, action door=shut"),
        (_departing("(length > 0) / abs(length - 7)"), "by zero, in state length=7"),
        (_departing("1"), "next length is -1.*event departure"),
        (TOUR | {"duration": "1 + delay - 2 * (at == 3)"}, "duration is -1, .*at=3, action to=0"),
        (TOUR | {"duration": "to > 1"}, "repeat for ever"),
    ],
)
def test_faults_name_their_state_and_action(spec, message, style, monkeypatch):
    in_style(monkeypatch, style)
    with pytest.raises(InputError, match=message):
        mdpsolve.solve(mdpsolve.load(spec, storage="staged"))


def test_a_pair_that_is_ruled_out_need_take_no_time():
    spec = {key: each for key, each in TOUR.items() if key != "allowed"}
    spec |= {"reward": "-inf if to == at else to ** 2 + at", "reward_rate": "1 / (to - at)"}
    known, found = map(mdpsolve.solve, both(spec))
    agree(found.gains, known.gains, found.error_bounds + known.error_bounds)


@pytest.mark.parametrize("rate", [1e-4, 1.0, 1e4])
def test_the_bound_holds_in_any_unit_of_time(rate, no_room):
    no_room()
    discount = float(np.exp(-rate / 1000))
    events = {"flip": {"rate": repr(rate), "next": {"on": "1 - on"}}}
    spec = {"discount": discount, "variables": {"on": "0..1"}, "events": events}
    found = mdpsolve.solve(mdpsolve.load(spec | {"reward_rate": f"on * {rate!r}"}))
    force = -np.log(np.longdouble(repr(discount)))
    exact = rate * (1 / force + np.array([-1, 1]) / (force + 2 * rate)) / 2
    assert np.all(abs(found.values - exact) <= found.error_bounds)


def test_a_policy_lets_go_of_its_tables_without_the_collector(monkeypatch):
    """The command seldom collects, and a solve goes through dozens of policies."""
    monkeypatch.setattr("mdpsolve.operators.staged._MAX_POLICY_ENTRIES", 0)
    model = mdpsolve.load(QUEUES, params={"room": 3}, storage="staged")
    plain = replace(model, transitions=model.implicit.reduction(1.0).transitions, timing=None)
    operator, count, held = StagedOperator(plain), len(model.states), []
    with collector_paused():
        tracemalloc.start()
        for code in range(12):
            operator.policy_sweep(np.full(count, code, np.uint32))
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[-1] - held[1] < 10 * 8 * count
