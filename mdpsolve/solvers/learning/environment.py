"""A model as a learner meets it: actions to take, and outcomes drawn."""

from __future__ import annotations

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.process import Rules
from mdpsolve.numerics.arrays import Floats, Integers, as_indices, ranges
from mdpsolve.numerics.graphs import Graph
from mdpsolve.solvers.learning.records import Draws, Environment
from mdpsolve.support.errors import InputError

MAX_STAGED_PAIRS = 50_000_000

_GROWTH = 4


def environment_of(model: Model, exploring_starts: bool = False) -> Environment:
    """Without a start, or with exploring starts, episodes begin in any state equally often."""
    rows, horizon = model.rows, model.horizon
    if (dead := model.dead_ends()).any():
        where = model.states.some(dead)
        raise InputError(
            f"a learner needs finite rewards, but every action is ruled out in {where}",
            "give a finite penalty there, or use solve",
            model.file,
        )
    first_pair, ends = rows.first_pair.astype(np.int64), rows.terminal()
    if horizon is None and model.criterion != "average" and not model.question.criterion.must_end:
        # Formats without terminal states end an episode in one that stays put and pays nothing.
        graph = Graph(rows)
        ends = ~graph.owning(graph.moving | (rows.reward != 0))
    weights = ~ends * (1.0 if model.start is None or exploring_starts else model.start)
    if not weights.any():
        raise InputError("every episode is over as it starts", "start elsewhere", model.file)
    end_value = model.terminal_value
    if horizon is not None:
        if horizon * max(rows.pair_count, rows.state_count) > MAX_STAGED_PAIRS:
            cause = (
                f"a horizon needs estimates for each step, and {horizon:,} steps of "
                f"{rows.pair_count:,} pairs are over the limit of {MAX_STAGED_PAIRS:,}"
            )
            raise InputError(cause, "shorten the horizon, or use a discount", model.file)
        counts = np.append(np.tile(np.diff(first_pair), horizon), np.zeros(len(ends), np.int64))
        first_pair, ends = np.append(0, np.cumsum(counts)), counts == 0
        end_value = np.append(np.tile(end_value, horizon), model.values_at_horizon())
        weights = np.tile(weights, horizon if exploring_starts else 1)
    starts = np.flatnonzero(weights)
    reached = np.cumsum(weights[starts]) / weights.sum()
    step = (0, 0) if horizon is None else (rows.state_count, rows.pair_count)
    end_value = np.array(end_value, float)
    return Environment(model.discount, first_pair, ends, end_value, starts, reached, *step)


def table_draws(model: Model) -> Draws:
    """The draws of a model that lists its outcomes. Runs can share them."""
    first_entry, successor, probability, reward = model.outcomes()
    pointer, none = first_entry.astype(np.int64), np.zeros(0, np.int64)
    reached = np.cumsum(probability)
    reached -= np.repeat(np.append(0.0, reached)[pointer[:-1]], np.diff(pointer))
    # The loop is compiled for writable arrays, and a model's may be a caller's read-only ones.
    successor = np.require(as_indices(successor), None, "W")
    reward = np.require(reward, float, ["W", "C"])
    return Draws(pointer[:-1], pointer[1:], reached, successor, reward, none, none)


class Stock:
    """Fresh draws from a spec's rules, which only draw in bulk. A pair in demand gets more."""

    def __init__(self, rules: Rules, pair_count: int, generator: np.random.Generator) -> None:
        self._rules, self._generator, self._filled = rules, generator, 0
        self._largest = int(np.clip((1 << 24) // pair_count, 256, 16384))
        self._size = np.zeros(pair_count, np.int64)
        begin, end, spare, low = np.zeros((4, pair_count), np.int64)
        self.draws = Draws(begin, end, np.zeros(0), np.zeros(0, np.uint32), np.zeros(0), spare, low)
        opening = int(np.clip((1 << 20) // pair_count, 4, 256))
        self._fill(np.arange(pair_count), np.full(pair_count, opening))

    def replenish(self, count: int) -> None:
        """Draw anew for the first `count` pairs that are listed as low."""
        pairs = self.draws.low[:count]
        self._fill(pairs, np.minimum(_GROWTH * self._size[pairs], self._largest))

    def _fill(self, pairs: Integers, sizes: Integers) -> None:
        draws, grown = self.draws, sizes > self._size[pairs]
        draws.end[pairs[grown]] = self._filled + np.cumsum(sizes[grown])
        self._filled += int(sizes[grown].sum())
        if self._filled > len(draws.reward):
            room = self._filled * 3 // 2
            reward: Floats = np.resize(draws.reward, room)
            draws = draws._replace(successor=np.resize(draws.successor, room), reward=reward)
        self._size[pairs], draws.spare[pairs] = sizes, sizes // 2
        draws.begin[pairs] = draws.end[pairs] - sizes
        places = ranges(draws.begin[pairs], sizes)
        drawn = self._rules.draw(np.repeat(pairs, sizes), self._generator)
        draws.successor[places], draws.reward[places] = drawn
        self.draws = draws
