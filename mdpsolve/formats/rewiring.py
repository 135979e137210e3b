"""A model with some pairs taken out, some put in and its rewards scaled, sampler included."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.process import Means, Outcomes, Rules
from mdpsolve.model.timing import TimedDraws, Timing
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers
from mdpsolve.numerics.rows import Rows


class AddedPairs(NamedTuple):
    """A sure move, under the first action, for each of some rising states that have no pairs."""

    state: Integers
    to: Integers
    reward: Floats


_NO_MOVES = AddedPairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def rewired(model: Model, kept: Mask, factor: float = 1.0, moves: AddedPairs = _NO_MOVES) -> Model:
    """The kept pairs, with their rewards times `factor`, and the new moves."""
    rows = model.rows if kept.all() else model.rows.keep(kept)
    at = rows.first_pair[moves.state].astype(np.int64)
    rules = model.rules and _RewiredRules(
        model.rules, np.insert(np.flatnonzero(kept), at, ~np.arange(len(at))), factor, moves
    )
    unmerged = model.unmerged if factor else None
    scaled = rows.with_rewards(_scaled(rows.reward, factor), abs(factor) * rows.reward_errors())
    return model.with_rows(
        _with_moves(scaled, moves, 1.0),
        np.insert(model.pair_action[kept], at, 0),
        timing=model.timing and _timing(model, kept, moves).scaled(factor),
        rules=rules,
        unmerged=unmerged and partial(_outcomes, model, kept, factor, moves),
        expect=None,
    )


def _scaled(reward: Floats, factor: float) -> Floats:
    """A dead end stays the worst of places, or, if rewards no longer count, one with no way out."""
    scaled: Floats = np.full(len(reward), -np.inf if factor else 0.0)
    np.multiply(factor, reward, out=scaled, where=reward != -np.inf)
    scaled += 0.0
    return scaled


def _with_moves(rows: Rows, moves: AddedPairs, probability: float | Floats) -> Rows:
    if not len(moves.state):
        return rows
    at = rows.first_pair[moves.state].astype(np.int64)
    entry = rows.first_entry[at].astype(np.int64)
    counts = np.diff(rows.first_pair)
    counts[moves.state] = 1
    return Rows(
        pointers(counts),
        pointers(np.insert(np.diff(rows.first_entry), at, 1)),
        np.insert(rows.successor, entry, moves.to),
        np.insert(rows.probability, entry, probability),
        np.insert(rows.reward, at, moves.reward),
        np.insert(rows.reward_error, at, 0.0) if len(rows.reward_error) else rows.reward_error,
    )


def _timing(model: Model, kept: Mask, moves: AddedPairs) -> Timing:
    assert model.timing
    # The entries' numbers take the same route as their probabilities.
    numbered = model.rows._replace(probability=np.arange(float(model.rows.entry_count)))
    rows = _with_moves(numbered.keep(kept), moves, -1.0)
    origin = rows.probability.astype(np.int64)
    return model.timing.moved(numbered.first_entry, origin, rows.first_entry)


def _outcomes(model: Model, kept: Mask, factor: float, moves: AddedPairs) -> Outcomes:
    first_entry, successor, probability, reward = model.outcomes()
    rows = Rows.of(model.rows.first_pair, first_entry, successor, probability, model.rows.reward)
    # The outcomes' rewards take the same route as their probabilities.
    paid = _with_moves(
        rows._replace(probability=_scaled(reward, factor)).keep(kept), moves, moves.reward
    )
    return Outcomes(*_with_moves(rows.keep(kept), moves, 1.0)[1:4], paid.probability)


@dataclass(frozen=True)
class _RewiredRules:
    rules: Rules
    # Each pair's number in `rules`, or the complement of its number among the moves.
    origin: Integers
    factor: float
    moves: AddedPairs

    def draw(self, pairs: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
        old = (origin := self.origin[pairs]) >= 0
        return self._with_moves(origin, *self.rules.draw(origin[old], generator))

    def draw_timed(self, pairs: Integers, generator: np.random.Generator) -> TimedDraws:
        old = (origin := self.origin[pairs]) >= 0
        drawn = self.rules.draw_timed(origin[old], generator)
        duration, rate = np.ones(len(pairs)), np.zeros(len(pairs))
        duration[old], rate[old] = drawn.duration, self.factor * drawn.reward_rate
        return TimedDraws(*self._with_moves(origin, *drawn[:2]), duration, rate)

    def _with_moves(self, origin: Integers, to: Integers, paid: Floats) -> tuple[Integers, Floats]:
        old = origin >= 0
        successor, reward = np.empty(len(origin), np.int64), np.empty(len(origin))
        successor[old], reward[old] = to, _scaled(paid, self.factor)
        move = ~origin[~old]
        successor[~old], reward[~old] = self.moves.to[move], self.moves.reward[move]
        return successor, reward

    def mean(self, formula: str) -> Means:
        value, rounding, reward_error = self.rules.mean(formula)
        origin = np.maximum(self.origin, -1)
        return Means(np.append(value, 0.0)[origin], rounding, np.append(reward_error, 0.0)[origin])
