"""Reports make blocks that suit any format, and the terminal lays them out."""

import tracemalloc
from collections import deque
from pathlib import Path

import mdpsolve
from mdpsolve.report.blocks import BREAK, DataTable, GridMap, Heading, Note, Page, Picture, Role
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.terminal import Screen
from tests.studies.samples import loaded

SPECS = Path(__file__).parents[2] / "specs"
ODD_NAMES = r"""
discount: 0.5
transitions: {"a\tb": {"<go>": "a\tb", stay: "a\tb"}}
rewards: {"a\tb": {"<go>": 5, stay: 1}}
"""


def of_kind(kind, report, page):
    return [block for block in report.blocks(page) if isinstance(block, kind)]


def test_tables_hold_names_as_they_are_and_no_layout(tmp_path):
    report = SolutionReport(mdpsolve.solve(loaded(tmp_path, ODD_NAMES)), q=True)
    values, q = of_kind(DataTable, report, Screen(colour=True))
    assert values.columns == {"state": ["a\tb"], "value": ["10"], "action": ["<go>"]}
    assert q.columns == {"state": ["a\tb"], "<go>": ["10"], "stay": ["6"]}
    assert q.chosen == {"<go>": [True], "stay": [False]}
    assert list(Screen(unicode=False).lines([q])) == [
        "state  <go>  stay",
        "-----  ----  ----",
        "a\\tb    10*    6",
    ]


def test_a_grid_needs_no_terminal():
    solution = mdpsolve.solve(mdpsolve.load(SPECS / "gridworld.yaml"))
    report = SolutionReport(solution, q=True)
    values, q = of_kind(GridMap, report, Page())
    for value, tile, with_q in zip(solution.values, values.tiles(6), q.tiles(6), strict=True):
        assert abs(float(tile.value) - value) < 1e-3
        chosen = [
            arrow for arrow, side in zip("↑→↓←", with_q.q, strict=False) if side.role == Role.CHOSEN
        ]
        assert set(chosen) == set(tile.arrows) - set("()")
    assert len(of_kind(Picture, report, Page())) == 1


def test_a_group_that_shows_nothing_leaves_no_gap():
    blocks = [Heading("a"), BREAK, Note(""), Picture(print), BREAK, Note("b", Role.BAD)]
    assert list(Screen(colour=True).lines(blocks)) == ["\x1b[1ma\x1b[0m", "", "\x1b[31mb\x1b[0m"]


def test_the_lines_of_a_long_table_are_not_all_held():
    cells = list(map(str, range(50_000)))
    tracemalloc.start()
    try:
        last = deque(Screen().lines([DataTable({"state": cells, "value": cells}, ["value"])]), 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert list(last) == ["49999  49999"]
    # A line takes over 50 bytes.
    assert peak < 20 * len(cells)
