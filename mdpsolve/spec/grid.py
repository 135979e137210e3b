"""The grid form: four moves that may slip, on a map."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.process import Layout, Outcomes
from mdpsolve.numerics.arrays import Floats, Integers, Mask, as_floats, distinct, pointers
from mdpsolve.spec.exact import TOO_LARGE
from mdpsolve.spec.form import Form, Part, RowBlock, joined
from mdpsolve.spec.gridmap import START, WALL, Map, Meaning, read_map, read_meanings
from mdpsolve.spec.memory import fitting
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.ruled_out import fatal_states, stored_outcomes, without_ruled_out
from mdpsolve.spec.source import Source, endless_gain
from mdpsolve.support.names import ListedNames, Names, numbered

_GRID_KEYS = ("map", "map_file", "slip", "step_reward", "cells")
_ACTIONS = ("up", "right", "down", "left")
# For each action, the direction meant and the two at right angles to it.
_WAYS: Integers = np.array([[0, 1, 3], [1, 2, 0], [2, 3, 1], [3, 0, 2]])
_BLOCK_STATES = 1 << 13


class CellNames(Names):
    """r0c0, r0c1, ... for the cells that are states."""

    def __init__(self, state: NDArray[np.int32]) -> None:
        self._state = state
        self._cells = np.flatnonzero(state >= 0)

    def __len__(self) -> int:
        return len(self._cells)

    def place(self, states: Integers | slice) -> tuple[Integers, Integers]:
        return np.divmod(self._cells[states], self._state.shape[1])

    def take(self, indices: Integers) -> list[str]:
        rows, cols = self.place(indices)
        return [f"r{row}c{col}" for row, col in zip(rows.tolist(), cols.tolist(), strict=True)]

    def find(self, name: str) -> int | None:
        if found := re.fullmatch(r"r(0|[1-9][0-9]{0,9})c(0|[1-9][0-9]{0,9})", name):
            (height, width), row, col = self._state.shape, int(found[1]), int(found[2])
            if row < height and col < width and self._state[row, col] >= 0:
                return int(self._state[row, col])
        return None

    @property
    def columns(self) -> Mapping[str, NDArray[Any]]:
        return dict(zip(["row", "col"], self.place(slice(None)), strict=True))


def _merged_probabilities(slip: Fraction) -> Floats:
    """The probabilities of ahead, right and left, by which of them end in the same state."""
    ahead, side = 1 - slip, slip / 2
    probabilities = np.zeros((8, 3))
    probabilities[0] = ahead, side, side
    probabilities[1] = ahead + side, 0, side
    probabilities[2] = ahead + side, side, 0
    probabilities[4] = ahead, slip, 0
    probabilities[7] = 1, 0, 0
    return probabilities


class Grid(Form):
    """Moves are made on the map with a wall around it. Rewards have costs negated."""

    states: CellNames

    def __init__(self, source: Source, spec: Mapping[str, Node]) -> None:
        self.source, self.line = source, spec["grid"].key_line
        fields = source.fields(spec["grid"], _GRID_KEYS, "grid")
        slip = Fraction(0)
        with source.noting():
            if "slip" in fields and not 0 <= (slip := source.number(fields["slip"], "slip")) <= 1:
                cause = f"slip is {float(slip):g}"
                source.fault(cause, "give a probability from 0 to 1", fields["slip"].line)
        grid = self.map = read_map(source, fields, self.line)
        meanings = [
            each._replace(reward=source.sign * each.reward, on_enter=source.sign * each.on_enter)
            for each in read_meanings(source, fields, grid)
        ]
        paid = [number for each in meanings for number in (each.reward, each.on_enter)]
        if np.inf in paid:
            raise source.error(*endless_gain(source.sign), self.line)
        if any(number > 1e307 or -np.inf < number < -1e307 for number in paid):
            raise source.error("a reward is too large", TOO_LARGE[1], self.line)
        open_cells = np.array([not each.goto for each in meanings]) & ~self._is(WALL)
        is_state = open_cells[grid.cells]
        numbers = np.cumsum(is_state, dtype=np.int32).reshape(is_state.shape)
        self.state = np.where(is_state, numbers - 1, -1)
        self.states = CellNames(self.state)
        self.actions = ListedNames(_ACTIONS)
        self.symbol = grid.cells[is_state]
        self.terminal = np.array([each.terminal for each in meanings])[self.symbol]
        if self.terminal.all():
            raise source.error("the map has no cell to move from", "add floor: . or S", self.line)
        values = np.array([each.reward if each.terminal else 0 for each in meanings], float)
        self.terminal_value = values[self.symbol]
        self.fatal = fatal_states(self.terminal_value)
        # The wall around the map is a symbol of its own, which pays nothing.
        self.meanings = [*meanings, Meaning(Fraction(0))]
        self.walled = np.pad(grid.cells, 1, constant_values=len(meanings))
        # The state in which a move onto each cell ends; -1 for a wall.
        self.landing = np.pad(self._landing(grid, meanings), 1, constant_values=-1)
        # The same number for symbols with the same on_enter.
        self.fee_class = numbered([str(each.on_enter) for each in self.meanings])[1]
        self.acts, self.slip = ~self.terminal, slip

    def _is(self, symbol: str) -> NDArray[np.bool_]:
        return np.array([each == symbol for each in self.map.symbols])

    def _landing(self, grid: Map, meanings: list[Meaning]) -> Integers:
        jumps = np.full(len(meanings), -1, np.int32)
        for code, meaning in enumerate(meanings):
            if meaning.goto:
                with self.source.noting():
                    name = self.source.text(meaning.goto, "goto")
                    targets = np.flatnonzero(self._is(name)[self.symbol])
                    if len(targets) != 1:
                        cause = f"goto needs one cell '{name}', and the map has {len(targets)}"
                        fix = "name a symbol that appears once, and is no wall or goto cell"
                        raise self.source.error(cause, fix, meaning.goto.line)
                    jumps[code] = targets[0]
        return np.maximum(self.state, jumps[grid.cells])

    def _neighbours(self, first: int, stop: int) -> tuple[Integers, Integers, Integers]:
        """The acting states' cells, and by direction the cell met and the state reached."""
        states = first + np.flatnonzero(self.acts[first:stop]).astype(np.int32)
        (row, col), width = self.states.place(states), self.walled.shape[1]
        here = (row + 1) * width + col + 1
        met = here[:, None] + [-width, 1, width, -1]
        reached = self.landing.take(met)
        return here, met, np.where(reached < 0, states[:, None], reached)

    def _block(self, first: int, stop: int) -> RowBlock:
        here, met, reached = self._neighbours(first, stop)
        to = reached.take(_WAYS.ravel(), axis=1).reshape(-1, 3)
        ahead, right, left = to.T
        alike = (ahead == right) + 2 * (ahead == left) + 4 * (right == left)
        merged = _merged_probabilities(self.slip)
        probability = merged.take(alike, axis=0).ravel()
        kept = probability > 0
        block = RowBlock(
            4 * self.acts[first:stop],
            np.tile(np.arange(4, dtype=np.int32), len(here)),
            self._mean_rewards(here, met).ravel(),
            np.count_nonzero(merged, axis=1).take(alike),
            to.ravel()[kept],
            probability[kept],
        )
        return without_ruled_out(block, first, self.fatal)

    def _mean_rewards(self, here: Integers, met: Integers) -> Floats:
        """By state and action, worked out exactly once for each kind of neighbourhood."""
        own, around = self.walled.take(here), self.walled.take(met)
        examples, kind = distinct([own, *self.fee_class.take(around).T], len(own))
        means = np.empty((len(examples), 4))
        probabilities = 1 - self.slip, self.slip / 2, self.slip / 2
        for row, state in enumerate(examples):
            paid = [self.meanings[symbol].on_enter for symbol in around[state]]
            for action, ways in enumerate(_WAYS):
                mean = sum(p * paid[way] for p, way in zip(probabilities, ways, strict=True) if p)
                means[row, action] = self.meanings[own[state]].reward + mean
        return means.take(kind, axis=0)

    def _outcomes(self) -> Outcomes:
        here, met, reached = self._neighbours(0, len(self.acts))
        probabilities = _merged_probabilities(self.slip)[0]
        ways = _WAYS[:, probabilities > 0]
        own, fee = np.array([(m.reward, m.on_enter) for m in self.meanings], float).T
        paid = own[self.walled.take(here), None] + fee[self.walled.take(met)]
        outcomes = Outcomes(
            pointers(np.full(4 * len(here), ways.shape[1])),
            reached[:, ways].ravel().astype(np.uint32),
            np.tile(probabilities[probabilities > 0], 4 * len(here)),
            paid[:, ways].ravel(),
        )
        return stored_outcomes(4 * self.acts, outcomes, self.fatal)

    def part(self, first: int, stop: int) -> Part:
        pairs = 4 * int(np.count_nonzero(self.acts[first:stop]))
        entries = pairs * int(np.count_nonzero(_merged_probabilities(self.slip)[0]))
        blocks = (
            self._block(begin, min(begin + _BLOCK_STATES, stop))
            for begin in range(first, stop, _BLOCK_STATES)
        )
        with fitting((stop - first, pairs, entries), self.source.file, self.line, self.solving):
            return joined(blocks, stop - first, pairs, entries)

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        by_outcome = self.slip and any(each.on_enter for each in self.meanings)
        return super().whole(part) | {
            "layout": Layout(np.array(self.map.symbols)[self.map.cells], self.state),
            "unmerged": self._outcomes if by_outcome else None,
        }

    def start(self, node: Node | None) -> Floats | None:
        if node is None or (node.value in self.map.symbols and node.value not in self.states):
            marked = self._is(START if node is None else str(node.value))[self.symbol]
            if marked.any():
                return as_floats(marked / np.count_nonzero(marked))
        return super().start(node)
