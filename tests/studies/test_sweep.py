from pathlib import Path

import pytest
from pytest import approx

from mdpsolve import InputError, Model, load, sweep
from mdpsolve.studies.settings import swept_values
from tests.studies.samples import BET, MACHINE, REPAIR, SHOP, loaded, saved


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1, 2.5,1e-3", [1, 2.5, 0.001]),
        ("2..4,10", [2, 3, 4, 10]),
        ("linspace(0, 1, 3)", [0, 0.5, 1]),
        ("[1, 2],[3]", ["[1, 2]", "[3]"]),
        ("1/3,../a.csv", ["1/3", "../a.csv"]),
    ],
)
def test_values_as_typed(text, values):
    assert swept_values("x", text) == values


@pytest.mark.parametrize("jobs", [1, 2])
def test_values_and_the_point_where_the_policy_changes(tmp_path, jobs):
    chances = [0.1 * tenths for tenths in range(1, 10)]
    points = sweep(saved(tmp_path, BET), {"p": chances}, jobs=jobs).points
    assert [point.value for point in points] == approx([max(1, 20 * p - 10) for p in chances])
    assert [point.change.states for point in points[1:]] == [0, 0, 0, 0, 1, 0, 0, 0]
    assert points[5].change.examples == [("table", "pass", "bet")]


def test_a_product_compares_neighbours(tmp_path):
    points = sweep(saved(tmp_path, SHOP), {"discount": [0.5, 0.9], "price": [3, 4]}).points
    assert [point.value for point in points] == approx([5, 7, 25, 35])
    assert [point.change.since for point in points[1:]] == [0, 0, 2]


def test_states_that_differ_are_matched_by_name(tmp_path):
    points = sweep(saved(tmp_path, SHOP), {"room": "1..3"}, jobs=2).points
    assert [point.change.states for point in points[1:]] == [2, 0]


def test_tuning_a_name_that_only_the_rule_uses(tmp_path):
    rules = ["order = max(0, level - stock)"]
    points = sweep(saved(tmp_path, SHOP), {"level": "1..4", "price": 3}, rules=rules).points
    assert [point.rule_value for point in points] == approx([2.5, 5, 4.5, 4])
    assert [point.rule_loss for point in points] == approx([2.5, 0, 0.5, 1], abs=1e-9)


def test_a_rule_may_use_a_swept_param(tmp_path):
    points = sweep(saved(tmp_path, SHOP), {"room": [2, 4]}, rules=["order = room - stock"]).points
    assert [point.rule_value for point in points] == approx([5, 4])


def test_a_param_named_discount_is_that_param(tmp_path):
    spec = BET.replace("{p: 0.6}", "{discount: 60, p: discount / 100}")
    points = sweep(saved(tmp_path, spec), {"discount": [75, 90]}).points
    assert [point.value for point in points] == approx([5, 8])


def test_a_model_in_memory_can_have_its_discount_swept(tmp_path):
    shop = loaded(tmp_path, SHOP)
    assert [point.value for point in sweep(shop, {"discount": [0.5, 0.9]}).points] == approx(
        [5, 25]
    )
    with pytest.raises(InputError, match="no spec with params"):
        sweep(Model.from_arrays([[[1.0]]], [1.0], discount=0.5), {"price": [1, 2]})


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_model_is_swept_without_its_file(tmp_path, jobs):
    path = Path(saved(tmp_path, SHOP))
    shop = load(path)
    path.unlink()
    points = sweep(shop, {"discount": [0.5, 0.9], "price": [3, 4]}, jobs=jobs).points
    assert [point.value for point in points] == approx([5, 7, 25, 35])


def test_a_model_resumes_only_the_checkpoint_of_its_own_spec(tmp_path):
    spec = "discount: 0.5\nparams: {p: 0}\ntransitions: {a: {go: a}}\nrewards: {a: 1 + SLOPE * p}"

    def values(slope):
        model = loaded(tmp_path, spec.replace("SLOPE", slope))
        points = sweep(model, {"p": [0, 1]}, checkpoint=tmp_path / "saved").points
        return [point.value for point in points]

    assert values("1") == values("1") == approx([2, 4])
    with pytest.raises(InputError, match="saved"):
        values("2")


def test_a_change_at_a_later_step_counts(tmp_path):
    spec = MACHINE.replace("{good: 2}", "{good: resale}") + "params: {resale: 2}\n"
    change = sweep(saved(tmp_path, spec), {"resale": [2, 9]}).points[1].change
    assert change.examples == [("worn at step 2", "run", "repair")]


def test_average_cost(tmp_path):
    spec = REPAIR.replace("fix: 5", "fix: bill") + "params: {bill: 5}\n"
    points = sweep(saved(tmp_path, spec), {"bill": [5, 10, 20]}).points
    assert [point.value for point in points] == approx([1, 2, 3])


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_error_names_its_point(tmp_path, jobs):
    with pytest.raises(InputError, match=r"at p=1\.5"):
        sweep(saved(tmp_path, BET), {"p": [0.1, 0.2, 1.5]}, jobs=jobs)


def test_too_many_points_are_refused(tmp_path):
    with pytest.raises(InputError, match="1,000,000 points"):
        sweep(saved(tmp_path, SHOP), {"room": range(1000), "price": range(1000)})


def test_real_values_are_compared_by_value_not_by_rounded_name(tmp_path):
    path = tmp_path / "price.yaml"
    path.write_text(
        "discount: 0.9\nparams: {top: 1, n: 2, low: 0}\nvariables: {s: low..low}\n"
        "decisions:\n  price: linspace(0, top, n)\nreward: price"
    )
    moved = sweep(path, {"top": [0.6, 1.4]}).points[1].change
    assert moved.examples == [("s=0", "price=0.6", "price=1.4")]
    assert sweep(path, {"top": [1.25], "n": [5, 21]}).points[1].change.states == 0
    assert not sweep(path, {"low": [0, 5]}).points[1].change.share_states
