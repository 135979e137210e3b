"""A finite horizon, by backward induction on sets of vectors.

    V(b) = max over vectors v of b . v        (Smallwood and Sondik, 1973)

Backups are exact, by incremental pruning (Cassandra, Littman and Zhang, 1997), while the sets stay
small. The steps that are left are backed up at the beliefs that the start can reach. That is still
exact at the start, if those are few enough to list; otherwise the fast informed bound is the upper
bound.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.solvers.pomdp.budget import Budget
from mdpsolve.solvers.pomdp.controller import NO_NODE, Controller, distinct_rows, reachable
from mdpsolve.solvers.pomdp.informed import informed_backup
from mdpsolve.solvers.pomdp.process import HiddenProcess, chunks
from mdpsolve.solvers.pomdp.simplex import cheapest

# A step's beliefs are all listed up to this many, and sampled beyond it.
_MAX_BELIEFS, _SAMPLED_BELIEFS = 3_000, 200
# 160 MB for one table.
_MAX_CELLS = 20_000_000
# The arithmetic allowed for one backup.
_MUCH_WORK, _LITTLE_WORK = 20_000_000_000, 20_000_000
# A vector that is better by no more than this share of the vectors' spread is dropped too.
_NEGLIGIBLE = 1e-10


class _TooLarge(Exception):
    pass


def backward_induction(
    process: HiddenProcess, horizon: int, budget: Budget
) -> tuple[Controller, Controller, float]:
    """The controller, the first step's vectors and actions, and an upper bound at the start."""
    levels, complete = _reachable_beliefs(process, horizon)
    layers: list[Controller] = []
    vectors, informed = process.final[None], process.final[:, None]
    exact, loss = True, 0.0
    # Once sets grow, vectors that are better by only a trifle go too: in all, half the tolerance.
    prunings = horizon * (2 * process.observation_count + 1)
    tries = [(0.0, _LITTLE_WORK), (budget.tol / 2 / prunings, _MUCH_WORK)]
    while step := horizon - len(layers):
        with budget.interruptible():
            layer, lost = None, 0.0
            while tries and layer is None and not budget.note:
                trifle, work = tries[0]
                with suppress(_TooLarge):
                    if step > complete or not trifle:
                        layer, lost = _exact_backup(process, vectors, trifle, work, budget)
                tries = tries if layer else tries[1:]
            if layer is None:
                exact = exact and step <= complete and not budget.note
                beliefs = levels[0 if budget.note else min(step, len(levels)) - 1]
                layer = _point_backup(process, vectors, beliefs)
            informed, loss, vectors, layers = (
                informed_backup(process, informed),
                process.discount * loss + lost + 4 * process.allowance,
                layer.vectors,
                [layer, *layers],
            )
            if step > 1:
                budget.count(np.inf, foresight=0.0)
    budget.run.iterations = horizon
    upper = float((process.start @ informed).max())
    if exact:
        upper = min(upper, float((vectors @ process.start).max()) + loss)
    else:
        budget.stop("the horizon is too long for an exact answer")
    first = layers[0]._replace(action=process.offered[layers[0].action])
    return _joined(process, layers), first, upper + process.allowance


def _exact_backup(
    process: HiddenProcess, vectors: Floats, trifle: float, work: int, budget: Budget
) -> tuple[Controller, float]:
    """Every plan that is the best somewhere, and the most that pruning has lost."""

    def spend(more: int) -> None:
        nonlocal work
        work -= more
        if work < 0 or budget.is_half_over():
            raise _TooLarge

    prune = partial(pruned, trifle=trifle, spend=spend)
    layers, loss = [], 0.0
    for action, (moves, seen) in enumerate(zip(process.moves, process.seen, strict=True)):
        sums = process.reward[action][None] - process.allowance
        plans, lost = np.full((1, process.observation_count), NO_NODE), 0.0
        for observation in np.flatnonzero(seen.any(axis=0)):
            terms = process.discount * (moves @ (vectors * seen[:, observation]).T).T
            useful, lost_in_terms = prune(terms)
            if len(sums) * len(useful) * process.state_count > _MAX_CELLS:
                raise _TooLarge
            crossed = (sums[:, None] + terms[useful]).reshape(-1, process.state_count)
            simple = min(len(sums), len(useful)) == 1
            kept, lost_in_sums = (np.arange(len(crossed)), 0.0) if simple else prune(crossed)
            sums, plans = crossed[kept], plans[kept // len(useful)]
            plans[:, observation] = useful[kept % len(useful)]
            lost += lost_in_terms + lost_in_sums + process.allowance
        layers.append(Controller(np.full(len(sums), action), plans, sums))
        loss = max(loss, lost)
    layer = _stacked(layers)
    kept, lost = prune(layer.vectors)
    return _taken(layer, kept), loss + lost


def pruned(vectors: Floats, trifle: float, spend: Callable[[int], None]) -> tuple[Integers, float]:
    """The rows to keep, and the most that any belief loses by the others' going.

    A vector goes if a mixture of kept ones is as good in every state, but for `trifle`. Otherwise
    the same linear program gives a belief where it beats them all, and the best one there is kept.
    `spend` is told of each piece of work before it is done.
    """
    spread = np.ptp(vectors, axis=0)
    if not (scale := float(spread.max())):
        return np.zeros(1, np.int64), 0.0
    # From 1 to 2, so that the cheapest cover of a vector costs over 1 just where it is needed.
    table = 1 + (vectors - vectors.min(axis=0))[:, spread > 0] / scale
    size, loss = table.shape[1], 0.0
    kept = np.unique((table + 1e-9 * table.mean(axis=1, keepdims=True)).argmax(axis=0))
    left = np.setdiff1d(distinct_rows(table)[0], kept)
    while len(left):
        columns, fresh, covered = np.r_[table[kept], -np.eye(size)], [], []
        costs = np.r_[np.ones(len(kept)), np.zeros(size)]
        for some in chunks(len(left), len(columns) + size**2):
            rows = left[some]
            spend(len(rows) * size**2 * (len(columns) + 8 * size))
            column, amount, belief = cheapest(columns, costs, 2.0, table[rows])
            amount = amount * costs[column]
            shares = amount / np.maximum(amount.sum(axis=1, keepdims=True), 1e-300)
            excess = (table[rows] - (shares[:, None, :] @ columns[column])[:, 0]).max(axis=1)
            goes = excess <= max(trifle / scale, _NEGLIGIBLE)
            loss = max(loss, float(excess[goes].max(initial=0.0)))
            covered.append(rows[goes])
            fresh.append(left[(belief[~goes][:64] @ table[left].T).argmax(axis=1)])
        kept = np.union1d(kept, np.concatenate(fresh))
        left = np.setdiff1d(left, np.concatenate([kept, *covered]))
    return kept, loss * scale


def _point_backup(process: HiddenProcess, vectors: Floats, beliefs: Floats) -> Controller:
    """The best plan at each of these beliefs."""
    best = []
    for some in chunks(len(beliefs), process.observation_count * max(vectors.shape)):
        count, layers = len(beliefs[some]), []
        for action, seen in enumerate(process.seen):
            plans = (process.successors(beliefs[some], action) @ vectors.T).argmax(axis=2)
            arrivals = np.einsum("bos,so->bs", vectors[plans], seen)
            values = process.values_before(action, arrivals) - process.allowance
            plans[:, ~seen.any(axis=0)] = NO_NODE
            layers.append(Controller(np.full(count, action), plans, values))
        action = np.argmax([(each.vectors * beliefs[some]).sum(axis=1) for each in layers], axis=0)
        best.append(_taken(_stacked(layers), action * count + np.arange(count)))
    layer = _stacked(best)
    return _taken(layer, distinct_rows(layer.vectors)[0])


def _reachable_beliefs(process: HiddenProcess, horizon: int) -> tuple[list[Floats], int]:
    """The beliefs before each of the first steps, and for how many steps the lists are whole.

    If that is fewer than the horizon, a last list of some beliefs stands for all later steps.
    """
    levels = [process.start[None]]
    while len(levels) < horizon and len(levels[-1]) * process.seen.size <= _MAX_CELLS:
        joint = [process.successors(levels[-1], action) for action in range(len(process.seen))]
        beliefs = np.concatenate(joint).reshape(-1, process.state_count)
        beliefs = beliefs[beliefs.any(axis=1)]
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        levels.append(beliefs[distinct_rows(beliefs)[0]] if len(beliefs) else levels[-1])
        if len(levels[-1]) > _MAX_BELIEFS or sum(map(len, levels)) > 3 * _MAX_BELIEFS:
            break
    else:
        levels.append(levels[-1])
    beliefs = np.concatenate(levels)
    order = np.random.default_rng(0).permutation(len(beliefs))
    return [*levels[:-1], beliefs[order[:_SAMPLED_BELIEFS]]], len(levels) - 1


def _stacked(layers: list[Controller]) -> Controller:
    return Controller(*map(np.concatenate, zip(*layers, strict=True)))


def _taken(layer: Controller, rows: Integers) -> Controller:
    return Controller(layer.action[rows], layer.successor[rows], layer.vectors[rows])


def _joined(process: HiddenProcess, layers: list[Controller]) -> Controller:
    """The nodes of all steps that the best one at the start leads to."""
    whole, sizes = _stacked(layers), [len(layer.action) for layer in layers]
    next_layer = np.repeat(np.cumsum(sizes), sizes)[:, None]
    goes_on = (whole.successor >= 0) & (next_layer < len(whole.action))
    numbered = np.where(goes_on, whole.successor + next_layer, NO_NODE)
    nodes, successor = reachable(numbered, int((layers[0].vectors @ process.start).argmax()))
    return Controller(process.offered[whole.action[nodes]], successor, whole.vectors[nodes])
