"""A spec is read once, and bound to params many times."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from mdpsolve import InputError, Model, load, solve
from mdpsolve.spec import source
from tests.spec.helpers import ROOT, assert_says, refusal

WALK = """
discount: 1 / (1 + rate)
params: {rate: 0.25, p: 0.5, fee: 2 * p}
transitions:
  a: {go: {won: p, lost: rest}, wait: {a: 0.5, lost: 0.5}}
  won: {stay: won}
  lost: {stay: lost}
rewards: {a: {go: fee}}
"""


def saved(folder, text, **files):
    for name, content in {"spec_yaml": text, **files}.items():
        (folder / name.replace("_", ".")).write_text(content)
    return folder / "spec.yaml"


def facts(model):
    model = model.of_step(0) if model.time else model
    arrays = [*model.rows, model.pair_action, model.terminal_value, model.start, model.final_value]
    names = model.states[:], model.actions[:], model.params, model.question, model.expect
    return [np.asarray(each).tolist() for each in arrays], names, model.observations is None


def outcome(make, *arguments, **keywords):
    try:
        return facts(make(*arguments, **keywords))
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "specs").glob("*.yaml")))
def test_every_example_rebinds_as_it_loads(name, tmp_path):
    path = shutil.copytree(ROOT / "specs", tmp_path / "specs") / name
    model = load(path)
    numbers = {key: each for key, each in model.params.items() if isinstance(each, int | float)}
    settings = [{}, {"unheard_of": 1}] if model.params else [{}]
    settings += [
        {key: each - 1 if isinstance(each, int) else 0.9 * each}
        for key, each in list(numbers.items())[:3]
    ]
    loaded = [outcome(load, path, params=setting) for setting in settings]
    shutil.rmtree(path.parent)
    assert [outcome(model.with_params, **setting) for setting in settings] == loaded
    assert facts(model) == loaded[0]
    assert not numbers or any(each != loaded[0] for each in loaded if not isinstance(each, str))


@pytest.mark.parametrize(
    "question",
    [
        {},
        {"discount": 0.5},
        {"horizon": 3},
        {"criterion": "average"},
        {"objective": "minimize"},
        {"reach": "won", "avoid": "lost"},
        {"until": ["won", "lost"]},
        {"until": "won", "discount": 0.5},
    ],
)
def test_the_question_is_kept(tmp_path, question):
    path = saved(tmp_path, WALK)
    rebound = load(path, params={"p": 0.1}, **question).with_params(rate=1).with_params(p="3/4")
    assert facts(rebound) == facts(load(path, params={"rate": 1, "p": 0.75}, **question))


def test_later_questions_and_earlier_params_are_kept(tmp_path):
    model = load(saved(tmp_path, WALK), params={"p": 0.1}).posed(horizon=4)
    rebound = pickle.loads(pickle.dumps(model)).with_params(rate=1)
    assert (rebound.discount, rebound.horizon, rebound.params["fee"]) == (0.5, 4, 0.2)
    assert model.posed(discount=0.3).with_params(rate=1).discount == 0.3


def test_states_stay_observed(tmp_path):
    spec = WALK.replace(", wait: {a: 0.5, lost: 0.5}", "").replace("stay", "go")
    path = saved(tmp_path, spec + 'observations: {"*": {"*": {beep: 1}}}')
    assert load(path).with_params(p=1).observations is not None
    assert load(path, fully_observable=True).with_params(p=1).observations is None


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("transitions: t.csv", {"t_csv": "from,action,to,cost\na,go,a,k * pay['x']"}),
        ("grid:\n  map_file: m.txt\n  step_cost: k * pay['x']", {"m_txt": "S"}),
        ("variables: {s: 0..0}\ncost: k * pay[x]", {}),
    ],
)
def test_nothing_is_read_or_parsed_again(tmp_path, monkeypatch, text, files):
    spec = f"discount: 0.5\nparams: {{k: 1, pay: pay.csv}}\n{text}"
    model = load(saved(tmp_path, spec, pay_csv="key,value\nx,3", **files))
    for path in tmp_path.iterdir():
        path.unlink()
    monkeypatch.setattr(source, "parse", None)
    rebound = model.with_params(k=2)
    assert rebound.objective == "minimize"
    assert solve(rebound).values == approx([12])


def test_a_table_that_the_caller_names_is_read_at_each_call(tmp_path):
    spec = "discount: 0\nparams: {pay: t.csv}\nvariables: {s: 0..0}\nreward: pay[x]"
    model = load(saved(tmp_path, spec, t_csv="key,value\nx,3"))
    for value in (4, 5):
        (tmp_path / "t.csv").write_text(f"key,value\nx,{value}")
        assert solve(model.with_params(pay=tmp_path / "t.csv")).values == approx([value])


def test_a_failed_binding_leaves_no_trace(tmp_path):
    model = load(saved(tmp_path, WALK))
    with pytest.raises(InputError, match=r"sum to 1\.5"):
        model.with_params(p=1.5)
    assert model.with_params(p=1).params["fee"] == 2


def test_a_spec_from_standard_input():
    code = "import mdpsolve; assert mdpsolve.load('-').with_params(rate=3).discount == 0.25"
    subprocess.run([sys.executable, "-c", code], input=WALK.encode(), cwd=ROOT, check=True)


def test_a_model_without_a_spec_is_refused():
    with pytest.raises(InputError, match="'p' cannot be set: the model has no spec"):
        Model.from_arrays([[[1.0]]], [1.0], discount=0.5).with_params(p=1)


def test_an_uncertain_param_is_told_where_to_go():
    error = refusal("discount: 0.5\nparams: {d: poisson(3)}\nvariables: {s: 0..1}")
    assert_says(error, "line 2", "hidden state", "mdpsolve sweep")


@pytest.mark.parametrize(
    "discount",
    ["1.5", "-1", "1 + 1e-20", "1 - 1e-20", "-1e-200 * 1e-200", "0.5\nhorizon: 1 + 1e-20"],
)
def test_a_question_is_checked_exactly(discount):
    error = refusal(f"transitions: {{a: {{go: a}}}}\ndiscount: {discount}")
    assert [fault.line for fault in error.faults] == [2 + discount.count("\n")]
