"""The grid form: moves that may slip, on a map."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.process import Layout, Outcomes
from mdpsolve.numerics.arrays import Floats, Integers, Mask, as_floats, distinct, pointers
from mdpsolve.spec.exact import TOO_LARGE
from mdpsolve.spec.form import Form, Part, RowBlock, joined
from mdpsolve.spec.gridcells import SOLID, START, WALL, Meaning, read_meanings
from mdpsolve.spec.gridmap import read_map
from mdpsolve.spec.gridmoves import EXIT, Terrain
from mdpsolve.spec.gridnames import CellNames
from mdpsolve.spec.memory import fitting
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.ruled_out import fatal_states, stored_outcomes, without_ruled_out
from mdpsolve.spec.source import Source, endless_gain
from mdpsolve.support.names import ListedNames

_GRID_KEYS: tuple[str, ...] = ("map", "map_file", "slip", "step_reward", "cells")
_GRID_KEYS += ("bump_reward", "moves", "wind", "exit")
# For each of four moves, the direction meant and the two at right angles to it.
_WAYS: Integers = np.array([[0, 1, 3], [1, 2, 0], [2, 3, 1], [3, 0, 2]])
_BLOCK_STATES = 1 << 13


class _Steps(NamedTuple):
    """A row for each four moves of a state: the straight ones, then any diagonal ones."""

    own: Integers  # the state's symbol
    reached: Integers
    fee: Integers  # a symbol with the on_enter that is paid
    bumped: Mask  # whether bump_reward is paid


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
    """Rewards have costs negated. With `exit`, terminal cells act, and lead to a last state."""

    states: CellNames

    def __init__(self, source: Source, spec: Mapping[str, Node]) -> None:
        self.source, self.line = source, spec["grid"].key_line
        fields = source.fields(spec["grid"], _GRID_KEYS, "grid")
        self.slip, exits = Fraction(0), False
        self.bump: Fraction | float | None = None
        with source.noting():
            self.slip = _slip(source, fields["slip"]) if "slip" in fields else self.slip
        with source.noting():
            exits = "exit" in fields and source.flag(fields["exit"], "exit")
        grid = self.map = read_map(source, fields, self.line)
        meanings = self._read_rewards(fields)
        self.terrain = Terrain(source, fields, np.array([m.wall for m in meanings])[grid.cells])
        is_state = np.array([not (each.goto or each.wall) for each in meanings])[grid.cells]
        numbers = np.cumsum(is_state, dtype=np.int32).reshape(is_state.shape)
        self.state = np.where(is_state, numbers - 1, -1)
        self.symbol = grid.cells[is_state]
        ends = np.array([each.terminal for each in meanings])[self.symbol]
        if ends.all():
            raise source.error("the map has no cell to move from", "add floor: . or S", self.line)
        values = np.array([each.reward if each.terminal else 0 for each in meanings], float)
        self.has_end = exits and bool(ends.any())
        self.moving, self.end_value = ~ends, values[self.symbol]
        self.terminal, self.terminal_value = ends, self.end_value
        if self.has_end:
            self.terminal = np.arange(len(ends) + 1) == len(ends)
            self.moving, self.terminal_value = np.append(~ends, False), np.zeros(len(ends) + 1)
        self.fatal = fatal_states(self.terminal_value)
        # By symbol, the state in which a jump ends; -1 for none.
        self.jump = self._targets([each.jump for each in meanings], "jump")
        jumps = {grid.symbols[code]: int(to) for code, to in enumerate(self.jump) if to >= 0}
        self.states = CellNames(self.state, self.has_end, jumps)
        self.actions = ListedNames(self.terrain.moves + [EXIT] * self.has_end)
        # The wall around the map is a symbol of its own, which pays nothing.
        self.meanings = [*meanings, SOLID]
        self.walled = np.pad(grid.cells, 1, constant_values=len(meanings))
        # The state in which a move onto each cell ends.
        gotos = self._targets([each.goto for each in meanings], "goto")
        self.landing = np.pad(np.maximum(self.state, gotos[grid.cells]), 1, constant_values=-1)
        # A symbol that stands for all those with the same on_enter.
        alike = {each.on_enter: code for code, each in enumerate(self.meanings)}
        self.fee_class = np.array([alike[each.on_enter] for each in self.meanings], np.int32)

    def _read_rewards(self, fields: Mapping[str, Node]) -> list[Meaning]:
        source = self.source
        meanings = read_meanings(source, fields, self.map)
        with source.noting():
            if node := fields.get("bump_reward"):
                self.bump = source.sign * source.extended_number(node, "a bump's reward")
        meanings = [
            each._replace(reward=source.sign * each.reward, on_enter=source.sign * each.on_enter)
            for each in meanings
        ]
        paid = [self.bump or 0, *(n for each in meanings for n in (each.reward, each.on_enter))]
        if np.inf in paid:
            raise source.error(*endless_gain(source.sign), self.line)
        if any(number > 1e307 or -np.inf < number < -1e307 for number in paid):
            raise source.error("a reward is too large", TOO_LARGE[1], self.line)
        return meanings

    def _marked(self, symbol: str) -> Mask:
        """The states with this symbol."""
        marked = np.array([each == symbol for each in self.map.symbols])[self.symbol]
        return np.append(marked, False) if self.has_end else marked

    def _targets(self, nodes: list[Node | None], key: str) -> Integers:
        """The one state that each of these names; -1 for none."""
        found = np.full(len(nodes), -1, np.int32)
        for code, node in enumerate(nodes):
            if node:
                with self.source.noting():
                    name = self.source.text(node, key)
                    targets = np.flatnonzero(self._marked(name))
                    if len(targets) != 1:
                        cause = f"{key} needs one cell '{name}', and the map has {len(targets)}"
                        fix = "name a symbol that appears once, and is no wall or goto cell"
                        raise self.source.error(cause, fix, node.line)
                    found[code] = targets[0]
        return found

    def _steps(self, first: int, stop: int) -> _Steps:
        states = first + np.flatnonzero(self.moving[first:stop])
        here, own = self.terrain.cell(*self.states.place(states)), self.symbol[states]
        ends, bumped = self.terrain.made_from(here)
        reached = self.landing.take(ends)
        if len(jumping := np.flatnonzero(self.jump.take(own) >= 0)):
            reached[jumping] = self.jump[own[jumping], None]
            ends[jumping], bumped[jumping] = here[jumping, None], False
        entered = np.where(ends == here[:, None], -1, self.walled.take(ends))
        fee = self.fee_class.take(entered)
        bumped &= self.bump is not None
        by_four: list[Any] = [each.reshape(-1, 4) for each in (reached, fee, bumped)]
        return _Steps(np.repeat(own, len(self.terrain.moves) // 4), *by_four)

    def _block(self, first: int, stop: int) -> RowBlock:
        steps = self._steps(first, stop)
        to = steps.reached.take(_WAYS.ravel(), axis=1).reshape(-1, 3)
        ahead, right, left = to.T
        alike = (ahead == right) + 2 * (ahead == left) + 4 * (right == left)
        merged = _merged_probabilities(self.slip)
        probability = merged.take(alike, axis=0).ravel()
        kept = probability > 0
        entries = np.count_nonzero(merged, axis=1).take(alike), to.ravel()[kept], probability[kept]
        block = self._with_exits(first, stop, self._mean_rewards(steps).ravel(), *entries)
        return without_ruled_out(block, first, self.fatal)

    def _with_exits(
        self, first: int, stop: int, reward: Floats, counts: Integers, to: Integers, share: Floats
    ) -> RowBlock:
        """The rows of these states, given those of their moves."""
        moves = len(self.terrain.moves)
        action = np.tile(np.arange(moves, dtype=np.int32), len(reward) // moves)
        pair_counts = moves * self.moving[first:stop]
        if not self.has_end:
            return RowBlock(pair_counts, action, reward, counts, to, share)
        exits = ~(self.moving[first:stop] | self.terminal[first:stop])
        pair = pointers(pair_counts)[:-1][exits].astype(np.int64)
        entry = pointers(counts)[pair].astype(np.int64)
        return RowBlock(
            pair_counts + exits,
            np.insert(action, pair, moves),
            np.insert(reward, pair, self.end_value[first + np.flatnonzero(exits)]),
            np.insert(counts, pair, 1),
            np.insert(to, entry, len(self.states) - 1),
            np.insert(share, entry, 1.0),
        )

    def _mean_rewards(self, steps: _Steps) -> Floats:
        """By state and move, worked out exactly once for each kind of neighbourhood."""
        examples, kind = distinct([steps.own, *(2 * steps.fee + steps.bumped).T], len(steps.own))
        means = np.empty((len(examples), 4))
        probabilities = 1 - self.slip, self.slip / 2, self.slip / 2
        for row, at in enumerate(examples):
            step: Any = [self.meanings[steps.own[at]].reward, self.bump]
            paid = [
                step[bumped] + self.meanings[fee].on_enter
                for fee, bumped in zip(steps.fee[at], steps.bumped[at].tolist(), strict=True)
            ]
            for move, ways in enumerate(_WAYS):
                shares = zip(probabilities, ways, strict=True)
                means[row, move] = sum(share * paid[way] for share, way in shares if share)
        return means.take(kind, axis=0)

    def _outcomes(self) -> Outcomes:
        count = len(self.states)
        steps, probabilities = self._steps(0, count), _merged_probabilities(self.slip)[0]
        ways, pairs = _WAYS[:, probabilities > 0], steps.reached.size
        own, fee = np.array([(m.reward, m.on_enter) for m in self.meanings], float).T
        paid = np.where(steps.bumped, float(self.bump or 0), own[steps.own, None]) + fee[steps.fee]
        block = self._with_exits(
            0,
            count,
            np.zeros(pairs),
            np.full(pairs, ways.shape[1]),
            steps.reached[:, ways].ravel().astype(np.uint32),
            np.tile(probabilities[probabilities > 0], pairs),
        )
        reward = np.repeat(block.reward, block.entry_counts)
        reward[np.repeat(block.action < len(self.terrain.moves), block.entry_counts)] = paid[
            :, ways
        ].ravel()
        successor = block.successor.astype(np.uint32, copy=False)
        outcomes = Outcomes(pointers(block.entry_counts), successor, block.probability, reward)
        return stored_outcomes(block.pair_counts, outcomes, self.fatal)

    def part(self, first: int, stop: int) -> Part:
        moving = int(np.count_nonzero(self.moving[first:stop]))
        exits = stop - first - moving if self.has_end else 0
        moves, ways = moving * len(self.terrain.moves), _merged_probabilities(self.slip)[0]
        sizes = stop - first, moves + exits, moves * int(np.count_nonzero(ways)) + exits
        blocks = (
            self._block(begin, min(begin + _BLOCK_STATES, stop))
            for begin in range(first, stop, _BLOCK_STATES)
        )
        with fitting(sizes, self.source.file, self.line, self.solving):
            return joined(blocks, *sizes)

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        varies = self.bump is not None or any(each.on_enter for each in self.meanings)
        shown = [
            WALL if m.wall else s for s, m in zip(self.map.symbols, self.meanings, strict=False)
        ]
        return super().whole(part) | {
            "layout": Layout(np.array(shown)[self.map.cells], self.state),
            "unmerged": self._outcomes if self.slip and varies else None,
        }

    def start(self, node: Node | None) -> Floats | None:
        if node is None or (node.value in self.map.symbols and node.value not in self.states):
            marked = self._marked(START if node is None else str(node.value))
            if marked.any():
                return as_floats(marked / np.count_nonzero(marked))
        return super().start(node)


def _slip(source: Source, node: Node) -> Fraction:
    if not 0 <= (slip := source.number(node, "slip")) <= 1:
        raise source.error(f"slip is {float(slip):g}", "give a probability from 0 to 1", node.line)
    return slip
