"""A slip in a call is named for what it is."""

from pathlib import Path

import pytest

import mdpsolve

SPEC = Path(__file__).parents[2] / "specs/inventory.yaml"


@pytest.fixture(scope="module")
def model():
    return mdpsolve.load(SPEC)


@pytest.mark.parametrize(
    ("function", "arguments", "keyword"),
    [("evaluate", (), "rule"), ("simulate", (), "episode"), ("sweep", ({"price": [6]},), "job")],
)
def test_a_misspelt_keyword_is_blamed_on_the_function_called(model, function, arguments, keyword):
    with pytest.raises(TypeError, match=rf"^{function}\(\) .* '{keyword}'"):
        getattr(mdpsolve, function)(model, *arguments, **{keyword: 1})


@pytest.mark.parametrize("keyword", ["tol", "time_limit", "max_iterations"])
def test_a_number_given_as_text_is_called_text(model, keyword):
    with pytest.raises(mdpsolve.InputError, match=f"{keyword} is the text '1'"):
        mdpsolve.solve(model, **{keyword: "1"})


def test_a_first_guess_must_be_numbers(model):
    with pytest.raises(mdpsolve.InputError, match="initial must hold"):
        mdpsolve.solve(model, initial=["a"] * len(model.states))


def test_looking_up_a_missing_state_names_it(model):
    assert model.states.index("stock=3") == 3
    with pytest.raises(ValueError, match="stock=999"):
        model.states.index("stock=999")


def test_a_point_of_a_sweep_prints_its_setting(model):
    assert "'price': 6" in repr(mdpsolve.sweep(model, {"price": [6]}).points[0])
