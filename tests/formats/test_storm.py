"""PRISM and JANI models, which stormpy builds."""

import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from pytest import approx

from mdpsolve import InputError, solve, sweep
from tests.formats.helpers import loaded

needs_storm = pytest.mark.skipif(not find_spec("stormpy"), reason="stormpy is not installed")

WALK = """\
mdp
const int N; const double p; const bool may_run; const int top = 2 * N;
module walker
  x : [-1..top] init 0;
  tired : bool;
  [walk] x < top -> p : (x' = x + 1) + 1 - p : true;
  [run] x < top - 1 & may_run & !tired -> (x' = x + 2) & (tired' = true);
endmodule
label "home" = x = top;
rewards "steps" x < top : 1; endrewards
rewards "effort" [run] true : 9; [walk] true : 1; endrewards
"""
SET = {"N": 2, "p": "1/4", "may_run": "true"}


def one_command(command, kind="mdp"):
    return f"{kind}\nmodule m x : [0..3];\n{command}\nendmodule\n"


@needs_storm
def test_constants_labels_rewards_variables_and_actions(tmp_path):
    asked = {"reward": "steps", "until": "home", "objective": "minimize"}
    model = loaded(tmp_path, "walk.nm", "\ufeff" + WALK.replace("\n", "\r\n"), params=SET, **asked)
    solution, late = solve(model), model.states.index("tired=false x=2")
    assert solution.start_value == approx(1 + 2 * 4)
    assert (model.states[late], model.actions[solution.policy[late]]) == ("x=2 tired=false", "run")
    assert [model.states.find(name) for name in model.states] == list(range(len(model.states)))
    assert [model.states.find(name) for name in ("x=2", "x=-1 tired=true", "x=a tired=1")] == [
        None
    ] * 3
    assert model.params == {"N": 2, "p": 0.25, "may_run": True, "top": 4}
    asked |= {"reward": "effort", "until": "x >= top - 1 and not tired"}
    assert solve(loaded(tmp_path, "walk.nm", WALK, params=SET, **asked)).start_value == approx(12)


@needs_storm
def test_a_sweep_to_thousands_of_states(tmp_path):
    (tmp_path / "walk.prism").write_text(WALK)
    options = {"reward": "steps", "until": "home", "objective": "minimize"}
    options["params"] = {"p": np.float64(0.5), "may_run": False}
    found = sweep(tmp_path / "walk.prism", {"N": [1, 3000]}, load_options=options, jobs=1)
    assert [point.value for point in found.points] == approx([4, 12_000])


@needs_storm
def test_probabilities_that_sum_to_one_but_for_rounding(tmp_path):
    text = one_command("[] x = 0 -> 0.7 : (x' = 1) + 0.2 : (x' = 2) + 0.1 : (x' = 3);", "dtmc")
    assert solve(loaded(tmp_path, "m.pm", text, reach="x >= 2")).start_value == approx(0.3)


def coin(bound=1):
    def to(side, chance):
        paid = [{"ref": "side", "value": side}, {"ref": "fee", "value": 3}]
        return {"location": "l", "probability": {"exp": chance}, "assignments": paid}

    heads = {"op": "=", "left": "side", "right": 1}
    side = {"kind": "bounded", "base": "int", "lower-bound": 0, "upper-bound": 1}
    toss = {"location": "l", "action": "toss", "guard": {"exp": {"op": "¬", "exp": heads}}}
    toss["destinations"] = [to(bound, "p"), to(0, {"op": "-", "left": 1, "right": "p"})]
    place = {"name": "l", "transient-values": [{"ref": "heads", "value": heads}]}
    model = {
        "jani-version": 1,
        "name": "coin",
        "type": "mdp",
        "actions": [{"name": "toss"}],
        "constants": [{"name": "p", "type": "real"}],
        "variables": [
            {"name": "side", "type": side, "initial-value": 0},
            {"name": "fee", "type": "real", "transient": True, "initial-value": 0},
            {"name": "heads", "type": "bool", "transient": True, "initial-value": False},
        ],
        "properties": [{"name": "unheard of", "expression": {"op": "unheard of"}}],
        "automata": [
            {"name": "a", "locations": [place], "initial-locations": ["l"], "edges": [toss]}
        ],
        "system": {
            "elements": [{"automaton": "a"}],
            "syncs": [{"synchronise": ["toss"], "result": "toss"}],
        },
    }
    return json.dumps(model, ensure_ascii=False)


@needs_storm
def test_jani(tmp_path):
    model = loaded(tmp_path, "coin.jani", coin(), params={"p": 0.25}, until="heads")
    solution = solve(model)
    assert (list(model.states), solution.start_value) == (["side=0", "side=1"], approx(12))
    assert model.actions[solution.policy[0]] == "toss"


@needs_storm
@pytest.mark.parametrize(
    ("name", "text", "params", "said"),
    [
        ("m.nm", WALK, {"p": 0.5}, "constants have no value: N, may_run"),
        ("m.nm", WALK, SET | {"mayrun": 1}, "did you mean 'may_run'"),
        ("m.nm", WALK, SET | {"top": 1}, "'top' already has a value"),
        ("m.nm", WALK, SET | {"N": 1.5}, "a whole number"),
        ("m.nm", WALK, SET | {"N": "many"}, "'N' is set to 'many'"),
        ("m.nm", one_command("[] true -> (x' = x + 1);"), {}, r"out-of-bounds value \(4\)"),
        ("m.nm", one_command("[] x < 2 -> 0.5 : (x' = 1);"), {}, "in state x=0: .* sum to 0.5"),
        ("m.nm", one_command("[] x < 2 -> 3 : (x' = 1);", "ctmc"), {}, "type is ctmc"),
        ("m.nm", one_command("[] x < 2 -> (x' = 1);", "pta"), {}, "type is pta"),
        ("m.jani", "{\n\n oops", {}, "m.jani, line 3"),
        ("m.jani", coin(2), {"p": 0.5}, "bounds"),
    ],
    ids=range(11),
)
def test_refusals(tmp_path, name, text, params, said):
    with pytest.raises(InputError, match=said):
        loaded(tmp_path, name, text, params=params)


@needs_storm
def test_a_syntax_error_is_all_that_is_printed(tmp_path):
    (tmp_path / "m.nm").write_text(one_command("[] x < 2 -> (x' = x + 1)"))
    command = [sys.executable, "-m", "mdpsolve", "solve", str(tmp_path / "m.nm")]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 2)
    assert "m.nm, line 4" in run.stderr and 'expecting ";"' in run.stderr


@pytest.mark.parametrize(
    ("stand_in", "said"),
    [
        ("raise ModuleNotFoundError('none')", r"pip install stormpy"),
        ("__version__ = '1.9.0'", "2 or later"),
        ("import os; os._exit(1)", "Storm crashed"),
    ],
)
def test_without_a_working_stormpy(tmp_path, monkeypatch, stand_in, said):
    (tmp_path / "stormpy.py").write_text(stand_in)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=said):
        loaded(tmp_path, "m.nm", WALK)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_nothing_behind(tmp_path, number):
    os.mkfifo(pipe := tmp_path / "alive")
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "m.nm").write_text(WALK)
    busy = f"import time\nwith open({str(pipe)!r}, 'w') as f:\n time.sleep(20)\n f.write('lived')"
    (tmp_path / "stormpy.py").write_text(busy)
    env = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "mdpsolve", "check", str(tmp_path / "m.nm")]
    with subprocess.Popen(command, env=env) as run, open(pipe) as alive:
        run.send_signal(number)
        assert alive.read() == ""
    assert run.returncode in (130, -signal.SIGTERM) and not list(scratch.iterdir())
