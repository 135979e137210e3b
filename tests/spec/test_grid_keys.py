"""Bumps, king's moves, wind, exits, jumps and walls, and maps from spreadsheets."""

import random
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from mdpsolve import evaluate, plan, simulate, solve
from mdpsolve import load as load_any
from mdpsolve.report.blocks import ArrowMap, GridMap, Page
from mdpsolve.report.plan import PlanReport
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.terminal import Screen
from mdpsolve.spec.reader import open_spec
from tests.spec.helpers import ROOT, assert_same_choices, assert_says, choices, load, refusal
from tests.spec.test_grids import spec

COMPASS = ["up", "up-right", "right", "down-right", "down", "down-left", "left", "up-left"]
CELLS = """{G: {terminal: true, reward: 3, on_enter: 2}, M: {reward: -4, on_enter: -1},
    C: {on_enter: -9, goto: J}, J: {jump: S, reward: 6, on_enter: 5}, K: {jump: J},
    W: {wall: true}}"""
FEES = {"G": 2, "M": -1, "C": -9, "J": 5}
BOOK = [". . . +1", ". # . -1", "S . . ."]


def by_hand(rows, slip, king, wind, bump, exits):
    cells = {(r, c): symbol for r, row in enumerate(rows) for c, symbol in enumerate(row)}
    name = "r{0[0]}c{0[1]}".format
    at = {symbol: name(place) for place, symbol in cells.items()}

    def free(row, col):
        return cells.get((row, col), "#") not in "#W"

    def move(row, col, way):
        down, right = ("down" in way) - ("up" in way), ("right" in way) - ("left" in way)
        gusts = [-1 if wind[col] > 0 else 1] * abs(wind[col])
        if gusts and gusts[0] == -down:
            down, gusts = 0, gusts[1:]
        if not (hit := not free(row + down, col + right)):
            row, col = row + down, col + right
        for gust in gusts:
            row += gust * free(row + gust, col)
        return (row, col), hit

    result = {}
    for place, symbol in cells.items():
        if symbol in "G7" and exits:
            result[name(place), "exit"] = 3 if symbol == "G" else 7, {"end": 1}
        for action in COMPASS[::2] + COMPASS[1::2] * king if symbol in ".SMJK" else []:
            own, reward, outcomes = {"M": -4, "J": 6}.get(symbol, -1), 0, {}
            for turn, chance in [(0, 1 - slip), (2, slip / 2), (6, slip / 2)]:
                end, hit = move(*place, COMPASS[(COMPASS.index(action) + turn) % 8])
                paid = bump if hit and bump is not None else own
                reward += chance * (paid + (end != place) * FEES.get(cells[end], 0))
                to = at["J"] if cells[end] == "C" else name(end)
                outcomes |= {to: outcomes.get(to, 0) + chance} if chance else {}
            if symbol in "JK":
                reward, outcomes = own, {at["S" if symbol == "J" else "J"]: 1}
            result[name(place), action] = reward, outcomes
    return result


def generated(seed, height, width, **fixed):
    rng = random.Random(seed)
    symbols = ["S", "J", *rng.choices(".....#WGMCK7", k=height * width - 2)]
    rng.shuffle(symbols)
    rows = [symbols[at : at + width] for at in range(0, len(symbols), width)]
    keys = {
        "slip": rng.choice([0, Fraction(1, 5), 1]),
        "king": rng.random() < 0.5,
        "wind": rng.choices([0, 0, 1, 2, -1, -3, 500], k=width) if seed % 3 else [0] * width,
        "bump": rng.choice([None, 0, -20]),
        "exits": rng.random() < 0.5,
    } | fixed
    lines = [
        f"slip: {keys['slip']}",
        "step_reward: -1",
        f"cells: {CELLS}",
        f"exit: {keys['exits']}",
    ]
    lines += ["moves: king"] * keys["king"] + [f"wind: {keys['wind']}"] * any(keys["wind"])
    lines += [f"bump_reward: {keys['bump']}"] * (keys["bump"] is not None)
    return spec(map(rng.choice([" ", ",", "; "]).join, rows), *lines), by_hand(rows, **keys)


@pytest.mark.parametrize("seed", range(80))
def test_a_grid_compiles_as_it_would_by_hand(seed):
    text, wanted = generated(seed, 1 + seed % 5, 4)
    model = load(text)
    assert_same_choices(choices(model), wanted)
    first_entry, _, chance, reward = model.outcomes()
    assert np.add.reduceat(chance * reward, first_entry[:-1].astype(int)) == approx(
        model.rows.reward
    )


def test_thousands_of_cells(tmp_path):
    text, wanted = generated(1, 110, 105, slip=0.25, king=True, bump=-20, exits=True)
    found = choices(model := load(text))
    assert len(model.states) > 8192 and list(found) == list(wanted)
    assert found == wanted  # eighths add up exactly
    (tmp_path / "grid.yaml").write_text(text)
    form, count = open_spec(tmp_path / "grid.yaml", {}, False).form, len(model.states)
    parts = [form.part(*span).rows for span in [(0, 99), (99, count - 1), (count - 1, count)]]
    assert np.array_equal(np.concatenate([rows.successor for rows in parts]), model.rows.successor)


@pytest.mark.parametrize("moves", ["four", "king"])
def test_the_windy_world_is_the_books(moves):
    """There, a move and the wind are added up, and the sum is held to the map."""
    wind, steps = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0], np.full((7, 10), 99)
    ways = [
        (a, b)
        for a in (-1, 0, 1)
        for b in (-1, 0, 1)
        if (a or b) and (moves == "king" or not a * b)
    ]
    row, col = np.indices(steps.shape)
    for _ in range(30):
        ends = [(np.clip(row + a - wind, 0, 6), np.clip(col + b, 0, 9)) for a, b in ways]
        steps = 1 + np.min([steps[end] for end in ends], axis=0)
        steps[3, 7] = 0
    solution = solve(load_any(ROOT / "specs/windy.yaml", params={"moves": moves}))
    assert solution.values == approx(-steps.ravel())
    assert solution.start_value == approx(-15 if moves == "four" else -7)


def test_the_random_policy_among_jumps_has_the_books_values():
    values = evaluate(load_any(ROOT / "specs/jumps.yaml"), "uniform").values.round(1).tolist()
    assert values[:5] + values[-5:] == [3.3, 8.8, 4.4, 5.3, 1.5, -1.9, -1.3, -1.2, -1.4, -2.0]


@pytest.mark.parametrize(
    ("sweeps", "values"),
    [
        (0, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
        (1, [0, 0, 0, 1, 0, 0, -1, 0, 0, 0, 0]),
        (2, [0, 0, 0.72, 1, 0, 0, -1, 0, 0, 0, 0]),
        (3, [0, 0.52, 0.78, 1, 0, 0.43, -1, 0, 0, 0, 0]),
        (4, [0.37, 0.66, 0.83, 1, 0, 0.51, -1, 0, 0, 0.31, 0]),
        (5, [0.51, 0.72, 0.84, 1, 0.27, 0.55, -1, 0, 0.22, 0.37, 0.13]),
        (100, [0.64, 0.74, 0.85, 1, 0.57, 0.57, -1, 0.49, 0.43, 0.48, 0.28]),
    ],
)
def test_exits_count_sweeps_as_berkeley_does(sweeps, values):
    model = load(spec(BOOK, "slip: 0.2", "exit: true"))
    assert solve(model, sweeps=sweeps).values.round(2).tolist() == [*values, 0]


def test_exits_change_no_optimal_value():
    rows, keys = ["S . +inf", ". . .", ". . 5"], ["slip: 0.2", "step_cost: 1", "bump_cost: 3"]
    plain, exiting = (load(spec(rows, *keys, f"exit: {flag}")) for flag in (False, True))
    assert solve(exiting).values == approx([*solve(plain).values, 0])
    assert "exit" not in load(spec(["S ."], "exit: true")).actions


def test_a_bump_is_paid_only_when_it_happens():
    model = load(spec(["S 0"], "slip: 0.5", "bump_reward: -1"), discount=1)
    returns = simulate(model, {"r0c0": "right"}, episodes=50, seed=1).returns
    assert set(returns.tolist()) >= {0, -1, -2} and not (returns % 1).any()
    barred = load(spec(["S . 0"], "bump_reward: -inf"))
    assert [action for state, action in choices(barred) if state == "r0c0"] == ["right"]


def test_the_wind_may_be_a_param():
    text = "params: {gusts: [1, 0]}\n" + spec([". .", "S 1"], "wind: gusts")
    assert choices(load(text))["r1c0", "right"][1] == {"r0c1": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", ".,.,1.5\r\nS,#,-1\r\n"),
        ("m.txt", "., ., 1.5\nS, #, -1"),
        ("m.csv", "\ufeff.;.;1,5\r\nS;#;\N{MINUS SIGN}1\r\n"),
        ("m.csv", '".",".","1,5"\n"S","#","-1"\n'),
        ("m.csv", ",,,,\n,.,.,1.5,\n,S,#,-1,\n,,,,\n\n"),
        ("m.tsv", "\t.\t.\t1,5\n\tS\t#\t-1\n"),
        ("m.csv", ". . 1.5\nS # min(-1,0)"),
    ],
)
def test_a_map_from_a_spreadsheet(name, text):
    model = load(f"discount: 0.9\ngrid: {{map_file: {name}}}", {name: text})
    assert choices(model) == choices(load(spec([". . 1.5", "S # -1"])))
    assert model.terminal_value.tolist() == [0, 0, 1.5, 0, -1] and model.start[3] == 1


def test_digits_and_commas_as_symbols():
    maze = load(spec(["0.0,1.0", "0.0,9.0"], "cells: {0: {}, 1: {wall: true}}"))
    assert maze.layout.symbol.tolist() == [["0", "#"], ["0", "9.0"]]
    assert len(load(spec(["S,,1"], "cells: {',': {reward: -2}}")).states) == 4


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (spec(["S,.,.", ".,,1"]), "line 5: cell 2 of this row is empty"),
        (spec(["S,.,.", ".,1", ".,.,."]), "line 5: this row has 2 cells"),
        (spec(["0,1,2", "S,.,1"]), "number the columns"),
        (spec(["S;1.500"]), "may be 1500 or 1.500"),
        (spec([",,"]), "the map is empty"),
        (spec(["S . 1,5"]), "symbol '1,5'"),
        (spec(["S.1"], "wind: [0, 1]"), "line 5: the wind has 2 numbers, and the map has 3"),
        (spec(["S.1"], "wind: [0, 0.5, 0]"), "whole number"),
        (spec(["S.1"], "wind: 1"), "not a list"),
        (spec(["S.1"], "moves: 8"), "four or king"),
        (spec(["S.1"], "bump_reward: inf"), "reward of inf"),
        (spec(["S.1"], "bump_cost: 1", "step_reward: 1"), "mixes"),
        (spec(["SA.."], "cells: {A: {jump: .}}"), "jump needs one cell '.', and the map has 2"),
        (spec(["SAC"], "cells: {A: {jump: C}, C: {goto: S}}"), "no wall or goto"),
        (spec(["SA"], "cells: {A: {jump: S, goto: S}}"), "no state"),
        (spec(["SA"], "cells: {A: {jump: S, terminal: true}}"), "no action to jump with"),
        (spec(["S."], "cells: {S: {wall: true}}"), "always the start"),
    ],
    ids=range(17),
)
def test_refusals(text, words):
    assert_says(refusal(text), words)


class Cramped(Page):
    def fits(self, block):
        return False


def drawn():
    rows, cells = ["S W J", "W . W", "W W 9"], "cells: {W: {wall: true}, J: {jump: S}}"
    return SolutionReport(solve(load(spec(rows, cells, "moves: king", "exit: true"))), q=True)


def test_text_shows_diagonals_jumps_and_exits():
    (boxes,) = (block for block in drawn().blocks(Page()) if isinstance(block, GridMap))
    shown = [(tile.label, tile.arrows) for tile in boxes.tiles(3)]
    assert shown == [("S", "↘"), ("J to S", ""), ("", "↘"), ("", "exit")]
    (arrows,) = (block for block in drawn().blocks(Cramped()) if isinstance(block, ArrowMap))
    assert arrows.arrows()[:4] == "↘@↘*"
    assert "S 3" in (text := "".join(Screen(unicode=False).lines([boxes]))) and text.isascii()


def test_a_route_ends_at_its_exit():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    PlanReport(plan(drawn().model)).draw(figure)
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_plot_shows_them_too():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    drawn().draw(figure)
    axes = figure.axes[0]
    (moves,) = axes.collections
    assert moves.U.tolist() == moves.V.tolist() and len(moves.U) == 2 and moves.U.min() > 0
    assert [text.xy for text in axes.texts if hasattr(text, "xy")] == [(0, 0)]
    assert "exit" in [text.get_text() for text in axes.texts]


def test_a_map_in_a_workbook(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in [[], [None, ".", ".", 1.125], [None, "S", "#", -1]]:
        book.active.append(row)
    book.save(tmp_path / "m.xlsx")
    model = load_any({"discount": 1, "grid": {"map_file": tmp_path / "m.xlsx"}})
    assert model.layout.symbol.tolist() == [[".", ".", "1.125"], ["S", "#", "-1"]]
