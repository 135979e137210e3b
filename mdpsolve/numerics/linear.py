"""Solving a chain's linear system, one strongly connected block at a time.

For each state s, with w = discount * probability and self-loops left out:

    (leak[s] + sum of w) * x[s] - sum of w * x[s'] = rhs[s]

A block is solved by elimination or by a Krylov method, whichever looks quicker. Elimination's cost
is known beforehand, so the Krylov method is given up once it has cost as much.

Work is counted in sweeps: one is a product of the chain's matrix with a vector.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics import elimination, krylov
from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.communicator import Communicator
from mdpsolve.numerics.components import strong_components
from mdpsolve.numerics.elimination import TRAPPED, ChainSystem, Envelope
from mdpsolve.numerics.jit import expect_work
from mdpsolve.numerics.krylov import Block
from mdpsolve.numerics.rows import Chain

# Measured costs in sweeps: of a Krylov step, and of finding and copying out the blocks.
_KRYLOV_STEP, _SET_UP = 6.0, 12.0
# Elimination's inner loop is vectorised: this many of its operations take as long as one entry.
_OPERATIONS_AN_ENTRY = 1.5
# About ten seconds.
_MAX_OPERATIONS = 2e10
# Half a gigabyte.
_MAX_FACTOR_ENTRIES = 1 << 26
# About a twentieth of a second, between two looks at the clock.
_OPERATIONS_A_SLICE = 2e8
# The most that float64 lets a Krylov method shrink a residual.
FINEST_REDUCTION = 1e-14


class Goal(NamedTuple):
    """Shrink each block's residual to this share of the right side, within these limits."""

    reduction: float
    max_work: float
    expired: Callable[[], bool]


class Solved(NamedTuple):
    solution: Floats
    # Whether every block met its goal, and an estimate of the largest residual: inf on failure.
    done: bool
    residual: float
    work: float
    largest_block: int = 0


class ChainSolver:
    """Solves one chain after another, and expects each to be like the last."""

    def __init__(self) -> None:
        # The Krylov method's last work, and how many solves it sits out after its latest failure.
        self._krylov_work, self._rest, self._failures = 0.0, 0, 0

    def solve(
        self, chain: Chain, discount: float, leak: Floats, rhs: Floats, asked: Goal
    ) -> Solved:
        reduction, max_work, expired = asked
        blocks = strong_components(chain)
        size, count = len(rhs), len(blocks.first) - 1
        largest = int(np.diff(blocks.first).max())
        entries = _entries(chain) if largest > 1 else 0
        room = min(largest * largest // 2, 16 * (entries + largest), _MAX_FACTOR_ENTRIES)
        block, position = _block(largest, entries), np.empty(size, np.uint32)
        envelope = Envelope(np.zeros(largest + 1), np.empty(room), np.zeros(largest), position)
        solution, number, scale = np.zeros(size), 0, 0.0
        system = ChainSystem(blocks, chain, discount, leak, rhs, solution)
        done, worst, work, self._rest = True, 0.0, _SET_UP, self._rest - 1
        expected = max_work if self._rest >= 0 else self._krylov_work
        while worst < math.inf and not (number and expired()):
            number, operations = elimination.substitute(number, system, block, envelope)
            if number == count:
                return Solved(solution, done, worst, work, largest)
            if number == TRAPPED:
                break
            states = blocks.states[blocks.first[number] : blocks.first[number + 1]]
            rows = len(states)
            weight = rows + int(block.first_lower[rows]) + int(block.first_upper[rows])
            fill = int(envelope.first[rows])
            cost = operations / weight / _OPERATIONS_AN_ENTRY
            cost = cost if fill <= _MAX_FACTOR_ENTRIES else math.inf
            scale = scale or float(np.abs(rhs).max())
            own_scale = float(np.abs(block.rhs[:rows]).max())
            goal = max(reduction * min(scale, own_scale), FINEST_REDUCTION * own_scale)
            residual, spent = math.inf, 0.0
            if cost > expected:
                steps = min(cost, max_work) / _KRYLOV_STEP
                solution[states], residual, steps = krylov.iterate(
                    block, rows, goal, steps, expired
                )
                spent = steps * _KRYLOV_STEP
                if rows == largest:
                    self._note(spent, residual <= goal)
            if residual > goal and cost <= max(max_work, expected):
                roomy = envelope._replace(factor=np.empty(fill))
                elimination.gather(number, system, block, roomy)
                spent += cost
                if _eliminated(rows, operations, block, roomy, expired):
                    solution[states], residual = block.rhs[:rows], 0.0
            done, worst = done and residual <= goal, max(worst, residual)
            work += spent * weight / (entries + size)
            number += 1
        return Solved(solution, False, math.inf, work, largest)

    def _note(self, work: float, done: bool) -> None:
        self._failures = 0 if done else self._failures + 1
        self._krylov_work, self._rest = (work, 0) if done else (0.0, 2**self._failures - 2)


class DistributedSolver(ChainSolver):
    """The chains of all ranks make one block together, for the Krylov method."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm

    def solve(
        self, chain: Chain, discount: float, leak: Floats, rhs: Floats, asked: Goal
    ) -> Solved:
        reduction, max_work, expired = asked
        comm, own = self._comm, self._comm.own_count(len(rhs))
        chain = chain._replace(begin=chain.begin[:own], end=chain.end[:own])
        block = _block(own, _entries(chain))._replace(leak=leak[:own], rhs=rhs[:own])
        krylov.split_share(chain, discount, block)
        goal = max(reduction, FINEST_REDUCTION) * comm.max(float(np.abs(block.rhs).max()))[0]
        given = (block, own, goal, max_work / _KRYLOV_STEP, expired, comm, len(rhs) - own)
        solution, residual, steps = krylov.iterate(*given)
        return Solved(solution, residual <= goal, residual, _SET_UP + steps * _KRYLOV_STEP)


def solve_chain(
    chain: Chain,
    discount: float,
    leak: Floats,
    rhs: Floats,
    reduction: float = 0.0,
    expired: Callable[[], bool] = lambda: False,
) -> Solved:
    """One chain's solution, for no more than a few seconds' elimination."""
    max_work = _MAX_OPERATIONS / _OPERATIONS_AN_ENTRY / (_entries(chain) + len(rhs))
    goal = Goal(reduction, max(max_work, 1e4), expired)
    return ChainSolver().solve(chain, discount, leak, rhs, goal)


def _eliminated(
    size: int, operations: float, block: Block, envelope: Envelope, expired: Callable[[], bool]
) -> bool:
    """Eliminate a slice of rows at a time, so that a time limit or Ctrl-C is soon noticed."""
    expect_work(operations)
    cuts = np.linspace(0, size, min(int(operations / _OPERATIONS_A_SLICE), size - 1) + 2, dtype=int)
    return all(
        not expired() and elimination.eliminate(first, stop, size, block, envelope)
        for first, stop in pairwise(cuts.tolist())
    )


def _entries(chain: Chain) -> int:
    return int(np.sum(chain.end - chain.begin, dtype=np.int64))


def _block(size: int, entries: int) -> Block:
    lower, upper = (
        (np.zeros(size + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))
        for _ in range(2)
    )
    return Block(*lower, *upper, np.empty(size), np.empty(size))
