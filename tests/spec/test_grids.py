from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.spec.helpers import assert_same_choices, assert_says, choices, load, refusal

STEPS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
CELLS = (
    "{G: {terminal: true, on_enter: 2}, M: {reward: -4, on_enter: -1}, C: {on_enter: -9, goto: S}}"
)


def spec(rows, *keys):
    lines = ["discount: 0.9", "grid:", "  map: |", *(f"    {row}" for row in rows)]
    return "\n".join(lines + [f"  {key}" for key in keys])


def by_hand(rows, slip):
    cells = {(r, c): symbol for r, row in enumerate(rows) for c, symbol in enumerate(row)}
    result = {}
    for (row, col), symbol in cells.items():
        for turn, action in enumerate(STEPS if symbol in ".SM" else []):
            reward, outcomes = -4 if symbol == "M" else -1, {}
            for side, chance in [(0, 1 - slip), (1, slip / 2), (3, slip / 2)]:
                down, right = list(STEPS.values())[(turn + side) % 4]
                to = row + down, col + right
                met = cells.get(to, "#")
                reward += chance * {"G": 2, "M": -1, "C": -9}.get(met, 0)
                name = "r{}c{}".format(*{"#": (row, col), "C": (0, 0)}.get(met, to))
                if chance:
                    outcomes[name] = outcomes.get(name, 0) + chance
            result[f"r{row}c{col}", action] = reward, outcomes
    return result


@given(
    st.lists(st.text("..#GMC7", min_size=4, max_size=4), min_size=1, max_size=4),
    st.sampled_from([0, Fraction(1, 5), Fraction(2, 3), 1]),
    st.sampled_from(["", " ", "\t"]),
)
def test_a_grid_compiles_as_it_would_by_hand(rows, slip, gap):
    rows[0] = "S" + rows[0][1:]
    keys = f"slip: {slip}", "step_reward: -1", f"cells: {CELLS}"
    # Without spaces, 77 is refused as ambiguous.
    gap = " " if "77" in "".join(rows) else gap
    model = load(spec(map(gap.join, rows), *keys))
    assert_same_choices(choices(model), by_hand(rows, slip))
    assert model.terminal_value.tolist() == [7 * (s == "7") for s in "".join(rows) if s not in "#C"]
    first_entry, _, chance, reward = model.outcomes()
    means = np.add.reduceat(chance * reward, first_entry[:-1].astype(int))
    assert means == pytest.approx(model.rows.reward)


def test_names_layout_and_start():
    model = load(spec([". # +1.5", "S S -2"], "step_cost: 1"))
    assert list(model.states) == ["r0c0", "r0c2", "r1c0", "r1c1", "r1c2"]
    assert [model.states.find(name) for name in ("r1c1", "r0c1", "r2c0")] == [3, None, None]
    assert model.states.columns["col"].tolist() == [0, 2, 0, 1, 2]
    assert model.layout.symbol.tolist() == [[".", "#", "+1.5"], ["S", "S", "-2"]]
    assert model.layout.state.tolist() == [[0, -1, 1], [2, 3, 4]]
    assert model.start.tolist() == [0, 0, 0.5, 0.5, 0]
    assert model.terminal_value.tolist() == [0, -1.5, 0, 0, 2]


def test_a_map_file():
    model = load("discount: 1\nstart: r0c1\ngrid: {map_file: m.txt}", {"m.txt": "\r\nS.\r\n#1\r\n"})
    assert (list(model.states), model.start.argmax()) == (["r0c0", "r0c1", "r1c1"], 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (spec(["S . .", ". .", ". . 1"]), "line 5: this row has 2 cells, not 3"),
        (spec(["S.", ".X"]), "line 5: the map's symbol 'X'"),
        (spec(["S.1"], "slip: 1.5"), "slip"),
        (spec(["S.1"], "noise: 0.2"), "'slip'"),
        (spec(["SC.."], "cells: {C: {goto: .}}"), "the map has 2"),
        (spec(["SC"], "cells: {C: {goto: S, terminal: true}}"), "no state"),
        (spec(["SG"], "step_cost: 1", "cells: {G: {reward: 1}}"), "mixes"),
        (spec(["#1"]), "no cell"),
        (spec(["S.", ".1"]).replace("|", ">"), "map: |"),
        (spec(["S.", ".1"]).replace("|", ""), "map: |"),
        ("discount: 1\ngrid: {slip: 0}", "map_file"),
    ],
    ids=range(11),
)
def test_refusals(text, words):
    assert_says(refusal(text), words)


def test_a_map_that_yaml_takes_for_comments():
    assert_says(refusal("discount: 0.9\ngrid:\n  map:\n    # S 1 #\n"), "line 3", "map: |")
