"""Q-values, and the actions that a bound cannot rule out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpsolve.core.graphs import Graph
from mdpsolve.core.rows import ROUNDOFF, Floats, Integers
from mdpsolve.core.search import Problem
from mdpsolve.solution import PairValues


@dataclass(frozen=True)
class Lookahead:
    """One step before `values`, which are within `bound`. It is taken only if someone asks."""

    problem: Problem
    values: Floats
    gains: Floats | None
    bound: float
    chosen_pairs: Integers
    sign: float

    def __call__(self) -> PairValues:
        """Q-values in the user's units; under average reward, less the gain."""
        problem, values, gains, bound = self.problem, self.values, self.gains, self.bound
        rows, infinite = problem.rows, np.isinf(values)
        finite = np.where(infinite, 0.0, values)
        advantage, doubt = problem.weigh(finite)
        own = rows.by_pair(finite)
        q = rank = advantage + own
        doubt += 4 * ROUNDOFF * np.abs(own) + (problem.discount and problem.discount * bound)
        if infinite.any():
            graph = Graph(rows)
            for infinity in (np.inf, -np.inf):
                risking = graph.risking(values == infinity)
                q[risking], doubt[risking] = infinity, 0.0
        if gains is not None:
            q -= rows.by_pair(gains)
            unpaid = Problem(rows.with_rewards(np.zeros(len(q))), 1.0, problem.rounding)
            drift, drift_doubt = unpaid.weigh(gains)
            rank = np.where(drift + drift_doubt + 2 * bound >= 0, q, -np.inf)
            doubt += 64 * ROUNDOFF * np.abs(values).max()
        with np.errstate(invalid="ignore"):
            tied = ~(rank + doubt < rows.best_of_state(rank - doubt))
        tied[self.chosen_pairs[self.chosen_pairs >= 0]] = True
        return PairValues(self.sign * q + 0.0, tied)
