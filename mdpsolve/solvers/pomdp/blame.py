"""Where the gap at the start comes from, traced in two ways.

One trace follows the upper bound's actions and splits, and blames each split for the information
that it gives away. The other follows true successors, and blames the gap where they run out.
"""

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.solvers.pomdp.graph import NO_POINT, BeliefGraph
from mdpsolve.solvers.pomdp.upper import Upper

# A weight that is not worth following.
FAINT = 1e-7
# The edges that bear this much of the blame are mended; the rest are many, and matter little.
_SHARE_TO_MEND = 0.6


def traced_splits(upper: Upper, weight: Floats, sweeps: int) -> Floats:
    """How much the start's upper bound draws on each Q-value, from an earlier estimate of that."""
    graph, q = upper.graph, upper.q
    actions = np.arange(q.shape[1])
    weight = np.pad(weight, [(0, len(q) - len(weight)), (0, 0)])
    choices = [upper.mixed(pool, q).argmax(axis=1) for pool in graph.pools]
    for _ in range(sweeps):
        sent, weight = graph.process.discount * weight.ravel(), np.zeros_like(q)
        weight[graph.root, q[graph.root].argmax()] = 1.0
        targets, amounts = [], []
        for pool, choice in zip(graph.pools, choices, strict=True):
            edges = pool.edges
            rows = np.flatnonzero(sent[edges.pair] > FAINT)
            flow, action = sent[edges.pair[rows], None], choice[rows, None]
            weight[pool.states] += edges.rest[rows].T @ (flow * (action == actions))
            targets.append((edges.parts[rows] * len(actions) + action).ravel())
            amounts.append((edges.amounts[rows] * flow).ravel())
        arriving = np.bincount(np.concatenate(targets), np.concatenate(amounts), q.size)
        weight += arriving.reshape(q.shape)
    return weight


def traced_links(graph: BeliefGraph, q: Floats, depth: int) -> Floats:
    """The discounted visits to each point and action, acting on `q` and moving along links."""
    every = [pool.edges for pool in graph.pools]
    point, action = np.divmod(np.concatenate([edges.pair for edges in every]), q.shape[1])
    link = np.concatenate([edges.link for edges in every])
    probability = graph.process.discount * np.concatenate([edges.amounts[:, 0] for edges in every])
    best = q.argmax(axis=1)
    followed = (link != NO_POINT) & (action == best[point])
    point, link, probability = point[followed], link[followed], probability[followed]
    front, visits = np.bincount([graph.root], [1.0], len(q)), np.zeros_like(q)
    for _ in range(depth):
        visits[np.arange(len(q)), best] += front
        front = np.bincount(link, probability * front[point], len(q))
    return visits


def worst(parts: list[Floats], most: int) -> Mask:
    """The fewest items that bear a good share of the blame, up to `most` of them."""
    blame = np.maximum(np.concatenate(parts), 0.0)
    blamed = np.flatnonzero(blame)
    order: Integers = blamed[np.argsort(-blame[blamed], kind="stable")[:most]]
    borne = np.cumsum(blame[order]) - blame[order]
    marked = np.zeros(len(blame), bool)
    marked[order[borne < _SHARE_TO_MEND * blame.sum()]] = True
    return marked
