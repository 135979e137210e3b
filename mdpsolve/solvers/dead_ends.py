"""States that are worth -inf: they have no action, or cannot avoid the risk of having none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Indices, Mask
from mdpsolve.numerics.graphs import Graph
from mdpsolve.operators.base import BellmanOperator


class Viable(NamedTuple):
    """A model in which nothing leads to the `doomed` states, and the pairs that it has kept."""

    model: Model
    doomed: Mask
    kept: Mask

    def lift_choice(self, whole: Model, choice: Indices) -> Indices:
        wanted = self.kept.copy()
        wanted[self.kept] = self.model.rows.taken(choice)
        return whole.rows.first_choice(wanted, np.zeros_like(choice))

    def lift(self, numbers: Floats, doomed: float) -> Floats:
        return np.where(self.doomed, doomed, numbers)

    def lift_q(
        self, q: Callable[[BellmanOperator], Floats], own: BellmanOperator, _: BellmanOperator
    ) -> Floats:
        whole = np.full(len(self.kept), -np.inf)
        whole[self.kept] = np.where(own.pairs.by_pair(self.doomed), -np.inf, q(own))
        return whole


def without_dead_ends(model: Model, keep_loops: bool) -> Viable | None:
    """Doomed states become terminal or, with `keep_loops`, stay put for nothing. None if none."""
    rows = model.rows
    if rows.reward.min(initial=0.0) > -np.inf:
        return None
    graph, safe = Graph(rows), rows.reward > -np.inf
    doomed = graph.owning(~safe)
    if model.discount:
        doomed, safe = graph.cannot_avoid(doomed, safe)
    if keep_loops:
        rest, kept = rows._replace(reward=np.where(safe, rows.reward, -np.inf)).without_ruled_out()
        finite = rest.reward > -np.inf
        rest = rest.with_rewards(np.where(finite, rest.reward, 0.0), finite * rest.reward_errors())
    else:
        rest, kept = rows.keep(safe), safe
    return Viable(replace(model, rows=rest, pair_action=model.pair_action[kept]), doomed, kept)
