"""Files as pomdp-solve, Storm, PRISM and JUnit's schema have them, and rewards of -inf in them."""

import gzip
import json
import lzma
import re
import tarfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from pytest import approx

from mdpsolve import InputError, convert, load, solve
from mdpsolve.cli.main import program
from mdpsolve.formats.loading import Overrides
from mdpsolve.parallel.archive import ArchiveSource
from tests.formats.helpers import loaded, umb_bytes

DATA = Path(__file__).parent / "other_tools"
INF = np.inf
FUEL = {"reward": "fuel", "until": "goal", "objective": "minimize"}
PREAMBLE = "discount: 0.5\nvalues: reward\nstates: Uniform Nan\nactions: stay\n"


def run(*arguments):
    result = CliRunner().invoke(program, list(map(str, arguments)))
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("start", "chances"),
    [(": Uniform", [1, 0]), (" exclude: Uniform", [0, 1]), (": uniform", [0.5, 0.5])],
)
def test_a_state_may_be_called_uniform(tmp_path, start, chances):
    model = loaded(tmp_path, "m.mdp", f"{PREAMBLE}start{start}\nT: stay identity")
    assert model.start.tolist() == chances


@pytest.mark.parametrize(
    "rewards", ["R: stay : Uniform : * - 5\nR: stay : Nan : * +\n1.5", "R: stay\n- 5 0\n- 9 + 1.5"]
)
def test_a_sign_may_stand_apart(tmp_path, rewards):
    model = loaded(tmp_path, "m.mdp", f"{PREAMBLE}T: stay identity\n{rewards}")
    assert solve(model).values == approx([-10, 3])
    with pytest.raises(InputError, match="line 6: expected a number, but found '-'"):
        loaded(tmp_path, "m.mdp", f"{PREAMBLE}T: stay identity\nR: stay : * : * - -5")


@pytest.mark.parametrize(("start", "seen"), [([0, 1], ["start: Nan"]), ([0.25, 0.75], [])])
def test_an_mdp_shows_pomdp_solve_at_most_one_start_state(tmp_path, start, seen):
    model = loaded(tmp_path, "m.mdp", f"{PREAMBLE}T: stay identity")
    convert(replace(model, start=np.array(start, float)), out := tmp_path / "out.mdp")
    assert re.findall("start.*", re.sub("#.*", "", out.read_text())) == seen
    assert load(out).start.tolist() == start


def test_alpha_vectors_fit_the_converted_file(tmp_path):
    run("solve", DATA / "ends-with-value.yaml", "-o", tmp_path / "x.alpha")
    run("convert", DATA / "ends-with-value.yaml", tmp_path / "x.pomdp")
    model = load(tmp_path / "x.pomdp")
    lines = (tmp_path / "x.alpha").read_text().split("\n")
    vectors = np.array([line.split() for line in lines[1::3]], float)
    best = dict(zip(model.states, vectors.max(axis=0), strict=True))
    assert (best["a"], best["won"], best["end"]) == approx((9, 10, 0), abs=1e-3)
    assert (vectors @ model.start).max() == approx(solve(model).start_value, abs=2e-3)


@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)]
)
def test_storms_unnamed_reward(tmp_path, suffix, pack):
    (path := tmp_path / f"m.drn{suffix}").write_bytes(
        pack((DATA / "unnamed-reward.drn").read_bytes())
    )
    assert solve(load(path, **FUEL)).start_value == approx(20)
    assert solve(load(path, **FUEL | {"reward": "default"})).start_value == approx(2)
    for damaged in (path.read_bytes()[:-9], path.read_bytes()[:30] + bytes(99), b"plain text"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"m\.drn"):
            load(path, **FUEL)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("names", "total"), [("fuel", 20), (" fuel ", 2), (" fuel  time ", 20)])
def test_spaces_place_the_unnamed_reward(tmp_path, names, total, ending):
    text = (DATA / "unnamed-reward.drn").read_text().replace("fuel  ", names).replace("\n", ending)
    assert solve(loaded(tmp_path, "m.drn", text, **FUEL)).start_value == approx(total)


def test_what_storm_itself_exports(tmp_path):
    stormpy = pytest.importorskip("stormpy", minversion="2")
    (tmp_path / "m.nm").write_text("""mdp
        module m s: [0..1] init 0; [a] s=0 -> 0.5:(s'=0) + 0.5:(s'=1); [b] s=1 -> true; endmodule
        label "goal" = s=1;
        rewards "fuel" [a] true: 10; endrewards
        rewards s=0: 1; endrewards
        rewards "time" [a] true: 3; endrewards""")
    theirs = stormpy.build_model(stormpy.io.parse_prism_program(str(tmp_path / "m.nm")))
    stormpy.io.export_to_drn(theirs, tmp_path / "m.drn")
    stormpy.io.export_to_umb(theirs, tmp_path / "m.umb")
    for name in ("m.drn", "m.umb"):
        for reward, total in {"fuel": 20, "default": 2, "time": 6}.items():
            model = load(tmp_path / name, **FUEL | {"reward": reward})
            assert solve(model).start_value == approx(total)


def test_umb_always_has_an_initial_state(tmp_path):
    model = load(DATA / "ends-with-value.yaml", fully_observable=True)
    convert(replace(model, start=None), tmp_path / "m.umb")
    with tarfile.open(tmp_path / "m.umb") as archive:
        system = json.load(archive.extractfile("index.json"))["transition-system"]
        bits = int.from_bytes(archive.extractfile("state-is-initial.bin").read(), "little")
    assert (system["#states"], system["#initial-states"], bits) == (4, 3, 0b0111)
    assert load(tmp_path / "m.umb").start is None


def test_junit_cases_have_only_the_schemas_attributes(tmp_path):
    run("batch", DATA / "ends-with-value.yaml", "--junit", tmp_path / "results.xml")
    (case,) = ElementTree.parse(tmp_path / "results.xml").iter("testcase")
    assert set(case.attrib) == {"name", "classname", "time"}


# State 0 may walk to the goal for 1 a try, is barred from jumping there, and may fall into state 1.
def drn(bar):
    return f"""@type: MDP\n@reward_models\nr\n@nr_states\n3\n@model
state 0 [0] init
action walk [1]\n0 : 0.5\n2 : 0.5
action jump [{bar}]\n2 : 1
action fall [0]\n1 : 1
state 1 [{bar}]
action walk [0]\n2 : 1
state 2 [0] goal
action walk [0]\n2 : 1
"""


def allowed(model):
    """Each pair's state, action, next states and reward in the file's units."""
    rows = model.rows
    return [
        (state, model.actions[action], rows.successor[rows.entries_of(pair)].tolist(), reward)
        for pair, (state, action, reward) in enumerate(
            zip(rows.pair_state(), model.pair_action, model.sign * rows.reward, strict=True)
        )
    ]


def expected(bar):
    own = [(0, "walk", [0, 2], 1), (0, "fall", [1], 0)]
    return [*own, (1, "walk", [1], bar), (2, "walk", [2], 0)]


@pytest.mark.parametrize(("bar", "objective"), [(-INF, "maximize"), (INF, "minimize")])
def test_drn_and_npz_rule_actions_out(tmp_path, bar, objective):
    model = loaded(tmp_path, "m.drn", drn(bar), discount=0.5)
    assert (model.objective, allowed(model)) == (objective, expected(bar))
    convert(model, tmp_path / "m.npz")
    assert allowed(load(tmp_path / "m.npz")) == expected(bar)
    other = "minimize" if objective == "maximize" else "maximize"
    assert allowed(load(tmp_path / "m.npz", objective=other)) == expected(-bar)
    # The DRN file states no objective, so here the infinity would be sought, not shunned.
    with pytest.raises(InputError, match="state 0, action 1: the reward is"):
        load(tmp_path / "m.drn", objective=other)


def test_umb_rules_actions_out(tmp_path):
    paid = {"annotations/rewards/time/choices/values.bin": np.array([INF, 20, 30])}
    (tmp_path / "m.umb").write_bytes(umb_bytes(paid))
    model = load(tmp_path / "m.umb")
    assert (model.objective, np.diff(model.rows.first_pair).tolist()) == ("minimize", [1, 1])


@pytest.mark.parametrize(("values", "bar"), [("reward", "-inf"), ("cost", "inf")])
def test_cassandra_rules_actions_out(tmp_path, values, bar):
    text = f"discount: 0.5 values: {values} states: 2 actions: stay mix\n"
    text += "T: stay identity T: mix uniform R: * : * : * 1\nR: mix : 0 : 1 "
    kept = [(0, "stay", [0], 1), (1, "stay", [1], 1), (1, "mix", [0, 1], 1)]
    model = loaded(tmp_path, "m.mdp", text + bar)
    assert allowed(model) == kept
    for name in ("out.mdp", "out.umb", "out.npz"):
        convert(model, tmp_path / name)
        assert solve(load(tmp_path / name)).values == approx([2, 2])
    with pytest.raises(InputError, match="line 3: a reward is not finite"):
        loaded(tmp_path, "m.mdp", text + str(-float(bar)))


@pytest.mark.parametrize("name", ["m.mdp", "m.umb"])
def test_a_dead_end_is_refused_by_name(tmp_path, name):
    with pytest.raises(InputError, match="infinite value of state 1"):
        convert(loaded(tmp_path, "m.drn", drn(INF), discount=0.5), tmp_path / name)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(("objective", "chance"), [("maximize", 0.75), ("minimize", 0)])
def test_reach_takes_no_action_that_is_ruled_out(tmp_path, objective, chance):
    model = loaded(tmp_path, "m.drn", drn(INF), reach="goal", horizon=2, objective=objective)
    assert solve(model).values == approx([chance, 0, 1])


def test_ranges_of_an_archive_hold_what_the_whole_does(tmp_path):
    random, count = np.random.default_rng(0), 2000
    paid = random.choice([-INF, -1e6, 1e6 + 1], 4 * count, p=[0.2, 0.4, 0.4])
    np.savez(
        path := str(tmp_path / "m.npz"),
        state=np.arange(2 * count) // 2,
        action=np.arange(2 * count) % 2,
        indptr=np.arange(0, 4 * count + 1, 2),
        indices=random.integers(count, size=4 * count),
        data=np.full(4 * count, 0.5000001),
        outcome_rewards=paid,
        shape=[2 * count, count],
        discount=0.9,
    )
    whole = load(path)
    barred = np.isinf(paid).reshape(count, 2, 2).any(axis=2)
    assert whole.rows.pair_count == (~barred).sum() + barred.all(axis=1).sum()
    assert whole.rows.reward_errors().any()
    convert(whole, again := str(tmp_path / "again.npz"))
    for name in (path, again):
        source = ArchiveSource(name, Overrides())
        parts = [source.builder(*span)()[0] for span in [(0, 700), (700, count)]]
        for field in ("successor", "probability", "reward", "reward_error"):
            joined = np.concatenate([getattr(part.rows, field) for part in parts])
            assert joined == approx(getattr(whole.rows, field), rel=1e-9, abs=0)
        assert np.array_equal(
            np.concatenate([part.pair_action for part in parts]), whole.pair_action
        )
