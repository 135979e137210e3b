"""The stationary distribution of each closed class of a chain, with a proven bound.

It solves pi P = pi, by the elimination of `censoring` where that is affordable, and else by inverse
iteration. The error of the latter is bounded by its imbalance of flow times the hitting times of
one state (Cho and Meyer, Linear Algebra and its Applications 316, 2000).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, as_floats, pointers
from mdpsolve.numerics.backup import apply_chain
from mdpsolve.numerics.censoring import UNDERFLOW, Moves, eliminated, given_order, narrow_order
from mdpsolve.numerics.linear import solve_chain
from mdpsolve.numerics.rows import Chain

# Elimination is the first choice up to this many operations, and this many more for each move.
_QUICK_OPERATIONS, _QUICK_OPERATIONS_A_MOVE = 2e8, 200
# About a minute and a half.
_MAX_OPERATIONS = 3e11
# Each round of inverse iteration shrinks the error by about this, over the chain's spectral gap.
_SHIFT = 1e-11
# Each round gains five digits or more where it works at all, until the flows balance to rounding.
_MAX_ROUNDS, _BALANCED = 12, 1e-14


class Shares(NamedTuple):
    """Probabilities, each off by `relative` of itself and by a part of `absolute` at most."""

    values: Floats
    relative: float = np.inf
    absolute: float = np.inf

    @property
    def error_bound(self) -> float:
        """The most that all the errors of one distribution add up to."""
        return self.relative + self.absolute


class Effort(NamedTuple):
    """The bound to prove (inf for an estimate), and whether a long elimination may serve for it."""

    goal: float = np.inf
    patient: bool = False
    expired: Callable[[], bool] = lambda: False


def stationary(
    moves: Moves,
    rounding: float,
    effort: Effort,
    wanted: Callable[[Shares], Shares] = lambda shares: shares,
) -> Shares:
    """Shares that sum to 1 in each class, where each rate may be off by `rounding` of itself.

    `wanted` makes from them the result, whose bound is the one that has to meet the goal.
    """
    order = given_order(moves)
    quick = _QUICK_OPERATIONS + _QUICK_OPERATIONS_A_MOVE * len(moves.rate)
    if order.operations > quick and effort.goal < np.inf:
        order = min(order, narrow_order(moves), key=lambda each: each.operations)

    def by_elimination() -> Shares | None:
        if (found := eliminated(moves, order, effort.expired)) is None:
            return None
        weights, error = found
        error += len(weights) * (2 * rounding + ROUNDOFF)
        relative = 1.01 * float(np.expm1(error))
        return wanted(Shares(_normalised(weights, moves.class_of), relative, UNDERFLOW))

    tried = [by_elimination()] if order.operations <= quick else []
    if not any(each and each.error_bound <= effort.goal for each in tried):
        shares = _iterated(moves, effort.expired)
        error = _error(moves, shares, rounding, effort.expired) if effort.goal < np.inf else np.inf
        tried.append(found := wanted(Shares(shares, 2 * len(shares) * ROUNDOFF, error)))
        affordable = effort.patient and quick < order.operations <= _MAX_OPERATIONS
        if found.error_bound > effort.goal and affordable:
            tried.append(by_elimination())
    return min(filter(None, tried), key=lambda each: each.error_bound)


def _iterated(moves: Moves, expired: Callable[[], bool]) -> Floats:
    """Balance the flows of the chain in which no state stays put."""
    source, target, rate, class_of = moves
    size = len(class_of)
    pace = np.bincount(source, rate, size)
    flow = rate / pace[source]
    pointer, order = pointers(np.bincount(target, minlength=size)), np.argsort(target)
    inflow = Chain(pointer[:-1], pointer[1:], source[order], flow[order])
    leak = as_floats(1 + _SHIFT - np.bincount(target, flow, size))
    visits, arriving = _normalised(np.ones(size), class_of), np.empty(size)
    least = np.inf
    for _ in range(_MAX_ROUNDS):
        apply_chain(0, size, inflow, visits, 1.0, 0.0, False, arriving, np.zeros(0))
        imbalance = np.where(pace > 0, arriving - visits, 0.0)
        total = np.abs(imbalance).sum()
        if total <= _BALANCED * visits.sum() or not total < least / 2 or expired():
            break
        step, least = _solved(inflow, leak, imbalance, 1e-5, expired), total
        visits = _normalised(np.maximum(visits + step, 0), class_of)
    return _normalised(visits / np.where(pace > 0, pace, 1.0), class_of)


def _error(moves: Moves, shares: Floats, rounding: float, expired: Callable[[], bool]) -> float:
    """A bound on the sum of any class's errors.

    Flow that is out of balance in a state misplaces weight only until it reaches the class's root.
    """
    source, target, rate, class_of = moves
    size = len(shares)
    by_weight = np.argsort(-shares, kind="stable")
    root = np.zeros(size, np.bool_)
    root[by_weight[np.unique(class_of[by_weight], return_index=True)[1]]] = True
    leaving = np.bincount(source, minlength=size)
    relative_error = rounding + (leaving + np.bincount(target, minlength=size) + 4) * ROUNDOFF
    flow = shares[source] * rate
    inflow, outflow = np.bincount(target, flow, size), np.bincount(source, flow, size)
    imbalance = np.abs(inflow - outflow) + relative_error * (inflow + outflow) + 1e-300

    pointer = pointers(leaving)
    chain = Chain(pointer[:-1], np.where(root, pointer[:-1], pointer[1:]), target, rate)
    steps = _solved(chain, as_floats(root), as_floats(~root), 1e-3, expired)
    steps[root] = 0.0
    with np.errstate(all="ignore"):
        # If each step brings the root `pace` nearer, the true steps are at most steps / pace.
        gain = rate * (steps[source] - steps[target])
        doubt = relative_error * np.bincount(source, np.abs(gain), size)
        nearer = np.bincount(source, gain, size) - doubt
        pace = nearer[~root].min(initial=1.0)
        error = 2.02 * np.bincount(class_of, imbalance * steps).max() / pace
    return float(error) if pace > 0 and error >= 0 and shares[root].all() else np.inf


def _solved(
    chain: Chain, leak: Floats, rhs: Floats, reduction: float, expired: Callable[[], bool]
) -> Floats:
    """A guess, which the caller checks. It is 0 where the system is beyond the range of floats."""
    solution = solve_chain(chain, 1.0, leak, rhs, reduction, expired).solution
    return np.where(np.isfinite(solution), solution, 0.0)


def _normalised(weights: Floats, class_of: Indices) -> Floats:
    sums = np.bincount(class_of, weights)[class_of]
    return as_floats(weights / np.where(sums > 0, sums, 1.0))
