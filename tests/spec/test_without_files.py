"""Specs as mappings and as text."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx

from mdpsolve import InputError, load, loads, solve, sweep
from tests.spec.helpers import ROOT
from tests.spec.test_program import facts


def annuity(**params):
    rules = {"variables": {"s": "0..0"}, "reward": "k * pay[1]"}
    return {"discount": np.float64(0.5), "params": {"k": np.int64(1), **params}, **rules}


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "specs").glob("*.yaml")))
def test_every_example_is_the_same_model(name, monkeypatch):
    monkeypatch.chdir(ROOT / "specs")
    text, wanted = (ROOT / "specs" / name).read_text(), facts(load(name))
    assert facts(loads(text)) == wanted
    assert facts(load(yaml.load(text, yaml.BaseLoader))) == wanted


@pytest.mark.parametrize(
    "pay",
    [
        np.array([1.0, 3.0]),
        (np.float32(1), Fraction(6, 2)),
        range(2, 4),
        {np.int64(1): 3},
        pd.Series([3, 7], index=[1, 0]),
    ],
)
def test_numbers_of_any_kind(pay):
    model = pickle.loads(pickle.dumps(load(annuity(pay=pay))))
    assert solve(model).values == approx([6])
    assert solve(model.with_params(k=np.float64(2))).values == approx([12])


def test_a_table_goes_by_row_then_column():
    spec = annuity(pay=pd.DataFrame({"a": [1, 2], "b": [3, 4]}, index=["x", "y"]))
    assert solve(load(spec | {"reward": "pay[x][b]", "start": None})).values == approx([6])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"reward": "k * pya[1]"}, "<mapping>['reward']: "),
        ({"discont": 1}, "<mapping>['discont']: "),
        ({"variables": {"s": "0..0", "t": "0..top"}}, "<mapping>['variables']['t']: "),
        ({"params": {"pay": [[1, 2], [3, "1 +"]]}}, "<mapping>['params']['pay'][1][1]: "),
        ({"params": {"pay": np.array([1, np.nan])}}, "<mapping>['params']['pay'][1]: this is nan"),
        ({"params": {"pay": {1: 2, "1": 3}}}, "<mapping>['params']['pay']: '1' is given twice"),
        ({"params": 3}, "<mapping>['params']: params must be a mapping"),
        ({"reward": len}, "<mapping>['reward']: a builtin_function_or_method has no meaning"),
        ({"terminal_cost": 1}, "with 'reward' at <mapping>['reward']"),
    ],
)
def test_an_error_names_the_keys(change, said):
    with pytest.raises(InputError) as caught:
        load(annuity(pay=[1, 3]) | change)
    assert said in str(caught.value) and "line" not in str(caught.value).split("fix:")[0]


def test_other_slips():
    with pytest.raises(InputError, match="<text>, line 3: slip is 2"):
        loads("discount: 1\ngrid:\n  slip: 2\n  map: S 1")
    with pytest.raises(InputError, match=r"mdpsolve\.loads"):
        load("discount: 1\ngrid: {map: S 1}")
    with pytest.raises(InputError, match="a dict is not a spec's text"):
        loads({})
    endless = {}
    endless["params"] = endless
    with pytest.raises(InputError, match="holds itself"):
        load(endless)


def test_a_checkpoint_belongs_to_its_mapping(tmp_path):
    def swept(reward):
        model = load(annuity(pay=[1, 3]) | {"reward": reward, "start": {"s": 0}})
        found = sweep(model, {"k": [1, 2]}, checkpoint=tmp_path / "saved", jobs=1)
        return [point.value for point in found.points]

    assert swept("k * pay[1]") == swept("k * pay[1]") == approx([6, 12])
    with pytest.raises(InputError, match="another"):
        swept("k * k * pay[1]")


@pytest.mark.parametrize(
    ("index", "second"),
    [
        (pd.date_range("2024-01-01", periods=3), "2024-01-02"),
        (pd.date_range("2024-01-01", periods=3).date, "2024-01-02"),
        (pd.date_range("2024-01-01", periods=3, freq="h"), "2024-01-01 01:00"),
        (pd.date_range("2024-01-01", periods=3, tz="UTC"), "2024-01-02 00:00:00+00:00"),
        (pd.period_range("2024-01", periods=3, freq="M"), "2024-02"),
        ([1, 2, 3], "2"),
    ],
)
def test_a_series_gives_time_its_labels(index, second):
    def spec(price):
        rules = {"time": {"t": "price"}, "variables": {"s": "0..0"}, "reward": "price[t]"}
        return {"discount": 0.5, "params": {"price": price}, **rules}

    price = pd.Series([1.0, 4.0, 20.0], index)
    for model in load(spec(price)), load(spec({"now": 1}), params={"price": price}):
        assert solve(model).values == approx([8])
        assert model.step_of(second) == 1


def test_a_series_without_labels_is_set_as_a_list():
    assert load(annuity(pay=[0, 0]), params={"pay": pd.Series([3, 5])}).params["pay"] == [3, 5]
