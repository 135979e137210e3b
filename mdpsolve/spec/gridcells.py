"""What the symbols of a grid's map mean."""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpsolve.spec.gridmap import Map
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import Fault, InputError

FLOOR, WALL, START = ".", "#", "S"
MAX_SYMBOL_LENGTH = 32

_CELL_KEYS = ("terminal", "reward", "on_enter", "goto", "jump", "wall")


class Meaning(NamedTuple):
    """What a symbol does. `reward` is its R(s), and so a terminal cell's value."""

    reward: Fraction | float
    terminal: bool = False
    on_enter: Fraction | float = Fraction(0)
    goto: Node | None = None
    jump: Node | None = None
    wall: bool = False


SOLID = Meaning(Fraction(0), wall=True)


def read_meanings(source: Source, fields: Mapping[str, Node], grid: Map) -> list[Meaning]:
    """The meaning of each of the map's symbols."""
    floor = Meaning(Fraction(0))
    if "step_reward" in fields:
        with source.noting():
            floor = Meaning(source.extended_number(fields["step_reward"], "the step's reward"))
    meanings = {FLOOR: floor, START: floor, WALL: SOLID}
    cells = source.mapping(fields.get("cells"), "cells")
    for code, symbol in enumerate(grid.symbols):
        if symbol in meanings:
            continue
        short = len(symbol) <= MAX_SYMBOL_LENGTH
        if short and (symbol not in cells or not symbol.isidentifier()):
            with suppress(InputError):
                value = source.extended_number(Node(symbol, None), "a cell")
                meanings[symbol] = Meaning(value, terminal=True)
        if not short or (symbol not in meanings and symbol not in cells):
            cause = f"the map's symbol '{symbol[:40]}' has no meaning"
            fix = f"use . # S or a number, or define it under cells, in {MAX_SYMBOL_LENGTH}"
            line = grid.lines[int(np.argmax((grid.cells == code).any(axis=1)))]
            source.note([Fault(cause, f"{fix} characters at most", grid.file, line)])
    for symbol, node in cells.items():
        with source.noting():
            meanings[symbol] = _meaning(source, symbol, node, meanings.get(symbol, floor), floor)
    return [meanings.get(symbol, floor) for symbol in grid.symbols]


def _meaning(source: Source, symbol: str, node: Node, usual: Meaning, floor: Meaning) -> Meaning:
    if symbol == WALL:
        raise source.error(f"'{WALL}' is always a wall", "use another symbol", node.key_line)
    fields = source.fields(node, _CELL_KEYS, f"the cell '{symbol}'")
    if "wall" in fields and source.flag(fields["wall"], "wall"):
        if symbol == START:
            raise source.error(
                f"'{START}' is always the start", "use another symbol", node.key_line
            )
        return SOLID
    terminal = usual.terminal
    if "terminal" in fields:
        terminal = source.flag(fields["terminal"], "terminal")
    elif len(symbol) == 1:
        terminal = False  # a digit that is defined is a symbol like any letter
    elif terminal and "reward" in fields:
        cause = f"'{symbol}' is a number, which ends the episode, but has a reward of its own"
        raise source.error(cause, "add 'terminal: true' or 'terminal: false'", node.key_line)
    if "goto" in fields and (terminal or fields.keys() & {"reward", "jump"} or symbol == START):
        cause = f"'{symbol}' has a goto, so it is no state: it cannot end, pay, jump or start"
        raise source.error(cause, "give it only goto and on_enter", node.key_line)
    if "jump" in fields and terminal:
        cause = f"'{symbol}' is terminal, so it has no action to jump with"
        raise source.error(cause, "give it 'terminal: false', or no jump", node.key_line)
    reward = floor.reward if not terminal else usual.reward if usual.terminal else Fraction(0)
    numbers = {"reward": reward, "on_enter": Fraction(0)}
    numbers |= {key: source.extended_number(fields[key], key) for key in numbers if key in fields}
    targets = fields.get("goto"), fields.get("jump")
    return Meaning(numbers["reward"], terminal, numbers["on_enter"], *targets)
