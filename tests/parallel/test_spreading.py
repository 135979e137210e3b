"""Commands under a real mpiexec, against plain runs and known answers."""

import json
import re

import numpy as np
import pytest

import mdpsolve
from tests.parallel.driver import run
from tests.parallel.helpers import (
    MDPSOLVE,
    QUEUE,
    ROOT,
    SPECS,
    assert_same_answer,
    finished,
    needs_mpi,
    run_all,
    saved,
)

pytestmark = needs_mpi

FILES = {
    "queue.yaml": QUEUE,
    "pair.yaml": "discount: 0.9\ntransitions: {a: {go: b}, b: {go: a}}\nrewards: {a: 1}",
    "single.yaml": "discount: 0.5\nvariables: {x: 0..0}\nreward: 1",
    # The last rank's states are all terminal, and some actions are never allowed.
    "ending.yaml": """
        discount: 0.95
        variables: {x: 0..11}
        decisions: {step: 0..4}
        allowed: step == 1 or step == 3
        random: {slip: bernoulli(0.3)}
        next: {x: 'max(x + step - 2 * slip, 0)'}
        cost: step + x / 7
        terminal: x > 3
        terminal_cost: 10 - x
        final_cost: 3 * x
    """,
    "trap.yaml": """
        discount: 0.9
        params: {penalty: -1e15}
        variables: {x: 0..8}
        decisions: {step: -1..1}
        next: {x: 'clip(x + step, 0, 8) if x else 0'}
        reward: x / 8 if x else penalty
        start: {x: 1}
    """,
    "faulty.yaml": "discount: 0.9\nvariables: {x: 0..9}\nnext: {x: x + 1}",
}
SOLVES = {
    **{
        method: ["queue.yaml", "--method", method, "--set", "top=6", "--set", "discount=0.9"]
        for method in ["vi", "gauss-seidel", "pi", "mpi", "qvi"]
    },
    "slow mixing": ["queue.yaml", "--q"],
    "too large to refine": ["queue.yaml", "--set", "top=110"],
    "near to rounding": ["ending.yaml", "--discount", "0.9999999999999", "--tol", "1e-9"],
    "a penalty": ["trap.yaml"],
    "a penalty, horizon": ["trap.yaml", "--horizon", "5"],
    "dead ends, horizon": ["trap.yaml", "--set", "penalty=-inf", "--horizon", "5"],
    "more ranks than states": ["pair.yaml"],
    "one state": ["single.yaml"],
    "terminal range": ["ending.yaml", "--q"],
    "terminal range, horizon": ["ending.yaml", "--horizon", "4", "--q"],
    "horizon": [SPECS / "inventory.yaml", "--horizon", "6"],
    "many actions": [SPECS / "inventory.yaml", "--where", "stock > 2"],
    "grid": [SPECS / "cliff.yaml", "--discount", "0.9"],
    "soft": [SPECS / "cliff.yaml", "--discount", "0.9", "--epsilon", "0.1"],
    "reach": [SPECS / "gridworld.yaml", "--reach", "r0c3", "--horizon", "5"],
    "npz": ["random.npz", "--q"],
    "npz, horizon": ["ending.npz", "--horizon", "3"],
    "npz, rewards by outcome": ["grid.npz", "--discount", "0.8"],
}
NOTICES = {
    "total reward cannot": [SPECS / "gridworld.yaml"],
    "average reward cannot": [SPECS / "inventory.yaml", "--criterion", "average"],
    "--relative cannot": ["pair.yaml", "--relative"],
    "--sweeps cannot": ["ending.yaml", "--sweeps", "2"],
    "linear cannot": ["pair.yaml", "--method", "linear"],
    "dead ends": ["trap.yaml", "--set", "penalty=-inf"],
    "uncompressed": ["compressed.npz"],
    "not in order": ["reversed.npz"],
}
OTHERS = {
    "table": ["solve", SPECS / "inventory.yaml"],
    "drawing": ["solve", SPECS / "cliff.yaml", "--discount", "0.9"],
    "csv": ["solve", "ending.yaml", "--horizon", "3", "--format", "csv", "--q"],
    "faulty": ["solve", "faulty.yaml"],
    "damaged": ["solve", "damaged.npz"],
    "wrong sum": ["solve", "wrong-sum.npz"],
    "cut short": ["solve", "queue.yaml", "--max-iterations", "3", "--format", "json"],
    "sweep": ["sweep", "queue.yaml", "--set", "fee=1..7", "--set", "top=3,4"],
    "batch": ["batch", ROOT / "tests/cases/grid", "faulty.yaml", "--format", "json"],
    "learn": ["learn", "ending.yaml", "--runs", "4", "--steps", "300", "--format", "json"],
    "check": ["check", "pair.yaml"],
}
COMMANDS = OTHERS | {
    name: ["solve", *arguments, "--format", "json"]
    for name, arguments in (SOLVES | NOTICES).items()
}


def write_archives(folder):
    from scipy.sparse import csr_array

    generator, states, actions = np.random.default_rng(1), 60, 3
    shape = (states * actions, states)
    chances = generator.random(shape) * (generator.random(shape) < 0.05)
    chances[np.arange(len(chances)), generator.integers(states, size=len(chances))] += 0.1
    chances /= chances.sum(axis=1, keepdims=True)
    state, action = np.divmod(np.arange(len(chances)), actions)
    rewards = generator.normal(size=len(chances))

    def arrays(order):
        matrix = csr_array(chances[order])
        by_pair = {"state": state[order], "action": action[order], "rewards": rewards[order]}
        sparse = {key: getattr(matrix, key) for key in ["indptr", "indices", "data", "shape"]}
        return by_pair | sparse | {"discount": 0.99}

    plain = arrays(slice(None))
    np.savez(folder / "random.npz", **plain)
    np.savez_compressed(folder / "compressed.npz", **plain)
    np.savez(folder / "reversed.npz", **arrays(slice(None, None, -1)))
    intact, last = (folder / "random.npz").read_bytes(), rewards[-1].tobytes()
    (folder / "damaged.npz").write_bytes(intact.replace(last, np.float64(1).tobytes()))
    plain["data"][-1] /= 2
    np.savez(folder / "wrong-sum.npz", **plain)
    mdpsolve.convert(folder / "ending.yaml", folder / "ending.npz")
    grid = "discount: 1\ngrid: {map: S.C.G, slip: 0.2, cells: {C: {on_enter: -2}, G: {reward: 1}}}"
    mdpsolve.convert(saved(folder, grid, "grid.yaml"), folder / "grid.npz")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spreading")
    for name, text in FILES.items():
        saved(folder, text, name)
    write_archives(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def plain(folder):
    return {name: run(arguments) for name, arguments in COMMANDS.items()}


@pytest.fixture(scope="module", params=[2, 3])
def spread(request, folder):
    return run_all(request.param, COMMANDS, folder)


def document(result):
    assert result["code"] == 0, result["err"]
    return json.loads(result["out"])


def notices(result):
    return [line for line in result["err"].splitlines() if "compiling" not in line]


def untimed(text):
    return re.sub(r'"seconds": [^,}]*|\d+ iterations.*|error bound.*', "", text)


@pytest.mark.parametrize("name", SOLVES)
def test_a_spread_solve_gives_the_plain_answer(plain, spread, name):
    found, wanted = document(spread[name]), document(plain[name])
    assert not notices(spread[name])
    assert found["status"] == "converged"
    assert_same_answer(found, wanted)
    if name != "too large to refine":
        assert (found["policy"], found["ties"]) == (wanted["policy"], wanted["ties"])
    assert found.get("stages") == wanted.get("stages")
    assert found["start_value"] == pytest.approx(wanted["start_value"], abs=2e-6)
    for state, q in wanted.get("q", {}).items():
        assert found["q"][state] == pytest.approx(q, abs=2e-6)


def test_each_state_keeps_its_own_bound_on_ranks(spread):
    found = document(spread["a penalty"])
    assert abs(found["values"]["x=8"] - 10) <= found["error_bounds"]["x=8"] < 1e-9


def test_the_bound_covers_a_closed_form(spread):
    found = document(spread["more ranks than states"])
    assert abs(found["values"]["a"] - 100 / 19) <= found["error_bound"] < 1e-12
    assert abs(found["values"]["b"] - 90 / 19) <= found["error_bound"]


def test_a_solve_cut_short_has_a_true_bound(plain, spread):
    found, exact = json.loads(spread["cut short"]["out"]), document(plain["slow mixing"])
    assert (spread["cut short"]["code"], found["iterations"]) == (3, 3)
    error = max(abs(found["values"][state] - value) for state, value in exact["values"].items())
    assert 1e-3 < error <= found["error_bound"] < np.inf


@pytest.mark.parametrize("name", NOTICES)
def test_what_cannot_be_spread_is_solved_with_a_notice(plain, spread, name):
    (notice,) = notices(spread[name])
    assert name in notice
    assert_same_answer(document(spread[name]), document(plain[name]))


@pytest.mark.parametrize("name", ["table", "drawing", "csv", "sweep", "batch", "learn", "check"])
def test_output_is_that_of_a_plain_run(plain, spread, name):
    assert spread[name]["code"] == plain[name]["code"]
    assert len(plain[name]["out"]) > 50
    assert untimed(spread[name]["out"]) == untimed(plain[name]["out"])


@pytest.mark.parametrize("name", ["faulty", "damaged", "wrong sum"])
def test_a_fault_in_the_last_rank_s_rows_is_reported_as_in_a_plain_run(plain, spread, name):
    assert (spread[name]["code"], spread[name]["out"]) == (2, "")
    assert notices(spread[name]) == notices(plain[name])


def test_one_rank_is_a_plain_run(plain, folder):
    name = "terminal range"
    alone = run_all(1, {name: COMMANDS[name]}, folder)[name]
    assert untimed(alone["out"]) == untimed(plain[name]["out"])


def test_a_model_with_time_is_solved_on_one_rank():
    code, output, errors = finished(2, *MDPSOLVE, "solve", SPECS / "battery.yaml")
    assert code == 0 and "Start value  440" in output
    assert "the matrix of a model with 'time' cannot be spread" in errors
