"""Gaussian elimination of a chain's blocks, within their envelope.

Each pivot is a sum of the weights that remain (Grassmann, Taksar and Heyman, Operations Research
33, 1985), so nothing cancels, however slowly the chain leaks. `linear` states the system.
"""

from typing import NamedTuple

from mdpsolve.numerics.arrays import Floats, Indices
from mdpsolve.numerics.components import Components
from mdpsolve.numerics.jit import helper, kernel, unsigned
from mdpsolve.numerics.krylov import Block
from mdpsolve.numerics.rows import Chain

TRAPPED = -1
# No Krylov solve is cheaper than this many operations for each entry and state.
_CHEAP_ELIMINATION = 200.0


class ChainSystem(NamedTuple):
    blocks: Components
    chain: Chain
    discount: float
    leak: Floats
    rhs: Floats
    solution: Floats


class Envelope(NamedTuple):
    """Room for the upper factor: row i is dense over the next first[i+1] - first[i] columns."""

    first: Floats
    factor: Floats
    row: Floats
    position: Indices


@kernel
def substitute(
    first: int, system: ChainSystem, block: Block, envelope: Envelope
) -> tuple[int, float]:
    """Solve blocks in order. Stops at one too costly to eliminate, leaving it in `block`.

    Returns that block's number, and the operations that it would take.
    """
    (_, first_state, states), chain, discount, leak, rhs, solution = system
    begin, end, successor, probability = chain
    for number in range(first, len(first_state) - 1):
        offset = first_state[number]
        size = int(first_state[number + 1]) - int(offset)
        if size == 1:
            state = states[offset]
            pivot, total = leak[state], rhs[state]
            for entry in range(begin[state], end[state]):
                weight = discount * probability[entry] if successor[entry] != state else 0.0
                pivot += weight
                total += weight * solution[successor[entry]]
            if pivot <= 0:
                return TRAPPED, 0.0
            solution[state] = total / pivot
            continue
        cost = _gather(number, system, block, envelope)
        if cost < 0:
            return TRAPPED, 0.0
        cheap = _CHEAP_ELIMINATION * (block.first_lower[size] + block.first_upper[size] + size)
        if cost > cheap or envelope.first[size] > len(envelope.factor):
            return number, cost
        if not _eliminate(0, size, size, block, envelope):
            return TRAPPED, 0.0
        for row in range(size):
            solution[states[offset + row]] = block.rhs[row]
    return len(first_state) - 1, 0.0


@helper
def _gather(number: int, system: ChainSystem, block: Block, envelope: Envelope) -> float:
    """Copy out one block. Returns the operations to eliminate it, or -1 if it never leaks."""
    (block_of, first_state, states), chain, discount, leak, rhs, solution = system
    begin, end, successor, probability = chain
    first_lower, lower_column, lower_weight, first_upper, upper_column, upper_weight, _, _ = block
    first_factor, _, _, position = envelope
    offset = first_state[number]
    size = int(first_state[number + 1]) - int(offset)
    for row in range(size):
        position[states[offset + row]] = row
    lower, upper, reach, cost, leaks = unsigned(0), unsigned(0), 0, 0.0, False
    for row in range(size):
        state = states[offset + row]
        leaving, total, leftmost = leak[state], rhs[state], row
        for entry in range(begin[state], end[state]):
            target, weight = successor[entry], discount * probability[entry]
            if block_of[target] != number:
                leaving += weight
                total += weight * solution[target]
            elif position[target] < row:
                lower_column[lower], lower_weight[lower] = position[target], weight
                lower += unsigned(1)
                leftmost = min(leftmost, position[target])
            elif position[target] > row:
                upper_column[upper], upper_weight[upper] = position[target], weight
                upper += unsigned(1)
                reach = max(reach, position[target])
        first_lower[row + 1], first_upper[row + 1] = lower, upper
        block.leak[row], block.rhs[row] = leaving, total
        leaks |= leaving > 0
        first_factor[row + 1] = first_factor[row] + max(reach - row, 0)
        cost += first_factor[row] - first_factor[leftmost] + 4 * (row - leftmost)
    return cost if leaks else -1.0


@helper
def _eliminate(first: int, stop: int, size: int, block: Block, envelope: Envelope) -> bool:
    """Factorise a range of rows. After the last, the block's right side holds its solution.

    Returns False if the system is singular.
    """
    first_lower, lower_column, lower_weight, first_upper, upper_column, upper_weight, _, _ = block
    first_factor, factor, work, _ = envelope
    leak, rhs = block.leak, block.rhs
    for row in range(first, stop):
        leftmost = row
        for entry in range(first_lower[row], first_lower[row + 1]):
            work[lower_column[entry]] += lower_weight[entry]
            leftmost = min(leftmost, lower_column[entry])
        for entry in range(first_upper[row], first_upper[row + 1]):
            work[upper_column[entry]] += upper_weight[entry]
        leaving, total = leak[row], rhs[row]
        for above in range(leftmost, row):
            weight, work[above] = work[above], 0.0
            if weight != 0:
                leaving += weight * leak[above]
                total += weight * rhs[above]
                start, column = unsigned(int(first_factor[above])), unsigned(above + 1)
                for step in range(unsigned(int(first_factor[above + 1])) - start):
                    work[column + step] += weight * factor[start + step]
        start, column = unsigned(int(first_factor[row])), unsigned(row + 1)
        width = unsigned(int(first_factor[row + 1])) - start
        pivot, work[row] = leaving, 0.0
        for step in range(width):
            pivot += work[column + step]
        if pivot <= 0:
            return False
        for step in range(width):
            factor[start + step], work[column + step] = work[column + step] / pivot, 0.0
        leak[row], rhs[row] = leaving / pivot, total / pivot
    for row in range(size - 1 if stop == size else -1, -1, -1):
        start, column, total = unsigned(int(first_factor[row])), unsigned(row + 1), rhs[row]
        for step in range(unsigned(int(first_factor[row + 1])) - start):
            total += factor[start + step] * rhs[column + step]
        rhs[row] = total
    return True


# The same steps by themselves, for a block that is eliminated a slice at a time.
gather, eliminate = kernel(_gather), kernel(_eliminate)
