"""A model as a learner meets it: actions to take, and outcomes drawn."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.model import Model
from mdpsolve.model.process import Rules
from mdpsolve.numerics.arrays import Floats, Integers, as_indices, ranges
from mdpsolve.numerics.graphs import Graph
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.learning.records import Counts, Draws, Environment
from mdpsolve.support.errors import InputError

# Each pair takes several arrays of 8 bytes, so this is a few GB.
MAX_STAGED_PAIRS = 50_000_000

# A stock that runs low grows by this factor, so that a pair in demand is seldom restocked.
_GROWTH = 4


def environment_of(model: Model, exploring_starts: bool) -> Environment:
    """Without a start, or with exploring starts, episodes begin in any state equally often."""
    rows = operator_of(model).require_matrix()
    if (dead := model.dead_ends()).any():
        where = model.states.some(dead)
        raise InputError(
            f"a learner needs finite rewards, but every action is ruled out in {where}",
            "give a finite penalty there, or use solve",
            model.file,
        )
    first_pair, ends = rows.first_pair.astype(np.int64), rows.terminal()
    if model.question.criterion.idling_is_ending:
        # Formats without terminal states end an episode in one that stays put and pays nothing.
        graph = Graph(rows)
        ends = ~graph.owning(graph.moving | (rows.reward != 0))
    weights = ~ends * (1.0 if model.start is None or exploring_starts else model.start)
    if not weights.any():
        raise InputError("every episode is over as it starts", "start elsewhere", model.file)
    end_value = np.array(model.terminal_value, float)
    return Environment(model.discount, first_pair, ends, end_value, *_starts(weights), 0, 0)


def unrolled(env: Environment, model: Model, horizon: int, exploring_starts: bool) -> Environment:
    """With a copy of each state for each step, and a last copy in which every episode ends."""
    states, pairs = len(env.ends), int(env.first_pair[-1])
    if horizon * max(pairs, states) > MAX_STAGED_PAIRS:
        cause = (
            f"a horizon needs estimates for each step, and {horizon:,} steps of "
            f"{pairs:,} pairs are over the limit of {MAX_STAGED_PAIRS:,}"
        )
        raise InputError(cause, "shorten the horizon, or use a discount", model.file)
    counts = np.append(np.tile(np.diff(env.first_pair), horizon), np.zeros(states, np.int64))
    first_pair, ends = np.append(0, np.cumsum(counts)), counts == 0
    end_value = np.append(np.tile(env.end_value, horizon), model.values_at_horizon())
    starts = _starts(1.0 * ~ends) if exploring_starts else (env.starts, env.start_reached)
    return Environment(env.discount, first_pair, ends, end_value, *starts, states, pairs)


def _starts(weights: NDArray[np.floating]) -> tuple[Counts, Floats]:
    starts = np.flatnonzero(weights)
    return starts, np.cumsum(weights[starts]) / weights.sum()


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
