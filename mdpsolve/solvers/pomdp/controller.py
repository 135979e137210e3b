"""A policy with a finite memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers

NO_NODE = -1


class Controller(NamedTuple):
    """Begin at node 0. Take its action, move to `successor[node, observation]`, and so on.

    The successor is NO_NODE where the observation cannot happen or the horizon is reached.
    From each state, a node earns at least its row of `vectors` (costs negated).
    """

    action: Integers
    successor: Integers
    vectors: Floats

    def merged(self) -> Controller:
        """One node in the place of those that would always act alike."""
        kind, count = self.action, 0
        while True:
            behaviour = np.column_stack([kind, np.append(kind, NO_NODE)[self.successor]])
            first, kind = distinct_rows(behaviour)
            if len(first) == count:
                break
            count = len(first)
        vectors = self.vectors[first]
        for node in np.flatnonzero(first[kind] != np.arange(len(kind))):
            vectors[kind[node]] = np.maximum(vectors[kind[node]], self.vectors[node])
        successor = np.append(kind, NO_NODE)[self.successor[first]]
        return Controller(self.action[first], successor, vectors)


def distinct_rows(table: Integers | Floats) -> tuple[Integers, Integers]:
    """The rows that differ from all before them, and which of those each row equals."""
    kinds: dict[bytes, int] = {}
    kind = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in table])
    return np.unique(kind, return_index=True)[1], kind


def reachable(successor: Integers, start: int) -> tuple[Integers, Integers]:
    """The nodes that a node leads to, nearest first, and their successors numbered likewise."""
    found, nodes = {start, NO_NODE}, [start]
    for node in nodes:
        fresh = [each for each in dict.fromkeys(successor[node].tolist()) if each not in found]
        found.update(fresh)
        nodes += fresh
    renumbered = np.full(len(successor) + 1, NO_NODE)
    renumbered[nodes] = np.arange(len(nodes))
    return np.array(nodes), renumbered[successor[nodes]]
