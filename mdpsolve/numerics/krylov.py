"""BiCGSTAB for one strongly connected block where elimination would fill in, or across MPI ranks.

See Saad, Iterative Methods for Sparse Linear Systems (2003), sections 7.4.2 and 9.2.2. SciPy's
solver cannot span ranks, or fuse the preconditioner with the product.

The preconditioner is the incomplete factorisation (D - L) D^-1 (D - U) that changes only the
diagonal, modified to keep part of each row's sum. Eisenstat's identity applies it and the matrix
together for the price of the matrix alone.

A rank factorises only the part among its own states. With rows divided by their pivots,
and G the weights on ghosts, the preconditioned matrix takes v to

    up + (1 - L)^-1 (v + excess * up - G up),    where up = (1 - U)^-1 v

So the ghosts are refreshed once, between the two sweeps, and G is stored as a part of L.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.numerics.jit import helper, kernel, unsigned
from mdpsolve.numerics.rows import Chain

# The share of the dropped fill that is moved to the diagonal. Near 1 it turns unstable.
_COMPENSATION = 0.6
# Progress is looked at, and the best solution kept, once in this many steps.
_STEPS_A_ROUND = 6
# BiCGSTAB may wander for dozens of steps before it falls again.
_IDLE_ROUNDS = 12
# L or U of a block.
_Triangle = tuple[Indices, Indices, Floats]


class Block(NamedTuple):
    """The system (leak + row sums of L + U) x - L x - U x = rhs, for L and U not negative."""

    first_lower: Indices
    lower_column: Indices
    lower_weight: Floats
    first_upper: Indices
    upper_column: Indices
    upper_weight: Floats
    leak: Floats
    rhs: Floats


class _Vectors(NamedTuple):
    """A number for each row. Only `up` and `down` go on over the ghosts."""

    pivot: Floats
    excess: Floats
    # The weights on the rows just before and after. A sweep has those numbers in a register, and
    # would otherwise wait for each to pass through memory.
    before: Floats
    after: Floats
    residual: Floats
    shadow: Floats
    direction: Floats
    up: Floats
    down: Floats


class Search(NamedTuple):
    """BiCGSTAB's vectors. The residual is measured times the `pivot`, unless that is empty."""

    solution: Floats
    residual: Floats
    shadow: Floats
    direction: Floats
    image: Floats
    second_image: Floats
    pivot: Floats

    @classmethod
    def of(cls, residual: Floats, shadow: Floats, direction: Floats, pivot: Floats) -> "Search":
        solution, image, second_image = np.zeros((3, len(residual)))
        return cls(solution, residual, shadow, direction, image, second_image, pivot)


def iterate(
    block: Block,
    size: int,
    goal: float,
    max_steps: float,
    expired: Callable[[], bool],
    comm: Communicator = SERIAL,
    ghosts: int = 0,
) -> tuple[Floats, float, int]:
    """The best solution found, ghosts included, an estimate of its residual, and the steps taken.

    Scales the block's weights, so the block cannot be used again.
    """
    vectors = _Vectors._make([*np.zeros((7, size)), *np.zeros((2, size + ghosts))])
    pivot, excess, before, after, *_, up, down = vectors
    lower, upper = (*block[:3], before, excess, up, down), (*block[3:6], after, up)
    (scale,) = comm.max(float(np.abs(block.rhs[:size]).max()))
    if scale == 0:
        return up, 0.0, 0

    def apply(vector: Floats, result: Floats, against: Floats) -> tuple[float, ...]:
        """The preconditioned matrix times `vector`; its products with `against` and with itself."""
        _sweep_up(*upper, vector)
        comm.exchange(up)
        return comm.sum(*_sweep_down(*lower, vector, result, against))

    # The rows of a transposed system have no sums worth keeping.
    compensation = _COMPENSATION if block.leak[:size].min() >= 0 else 0.0
    (product,) = comm.sum(_precondition(block, vectors, scale, compensation))
    search = Search.of(*vectors[4:7], pivot)
    limits = goal / scale, max_steps, _IDLE_ROUNDS, expired
    best, least, steps = bicgstab(apply, search, product, *limits, comm)
    _sweep_up(*upper, best)
    comm.exchange(up)
    with np.errstate(over="ignore"):
        return up * scale, least * scale, steps


def bicgstab(
    apply: Callable[[Floats, Floats, Floats], tuple[float, ...]],
    search: Search,
    product: float,
    goal: float,
    max_steps: float,
    idle_rounds: int,
    expired: Callable[[], bool],
    comm: Communicator = SERIAL,
) -> tuple[Floats, float, int]:
    """The best solution found, an estimate of its residual, and the steps taken.

    `product` is that of the first residual and the shadow. `apply` is as in `iterate`.
    """
    solution, residual, shadow, direction, image, second_image, pivot = search
    best, least, largest, idle, steps = np.zeros(len(solution)), np.inf, np.inf, 0, 0
    while least > goal and abs(product) < np.inf and idle < idle_rounds:
        if steps >= max_steps or expired():
            break
        for _ in range(_STEPS_A_ROUND):
            steps += 1
            stride = _ratio(product, apply(direction, image, shadow)[0])
            _subtract(residual, stride, image)
            damping = _ratio(*apply(residual, second_image, residual))
            own = _move(solution, stride, direction, damping, residual, second_image, shadow, pivot)
            previous, (product,), (largest,) = product, comm.sum(own[0]), comm.max(own[1])
            if largest <= goal or not abs(product) < np.inf:
                break
            # After a breakdown this is 0, and the search starts again from the residual.
            turn = _ratio(product, previous) * _ratio(stride, damping)
            _turn(direction, turn, residual, damping, image)
        idle = 0 if largest < 0.9 * least else idle + 1
        if largest < least and abs(product) < np.inf:
            best[:], least = solution, largest
    return best, least, steps


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else 0.0


@kernel
def split_share(chain: Chain, discount: float, block: Block) -> None:
    """Fill a block's weights from the chain of one rank, whose ghosts come last."""
    begin, end, successor, probability = chain
    count, one = unsigned(len(block.leak)), unsigned(1)
    below = above = unsigned(0)
    for row in range(count):
        for entry in range(begin[row], end[row]):
            column, weight = successor[entry], discount * probability[entry]
            if row < column < count:
                block.upper_column[above], block.upper_weight[above] = column, weight
                above += one
            elif column != row:
                block.lower_column[below], block.lower_weight[below] = column, weight
                below += one
        block.first_lower[row + one], block.first_upper[row + one] = below, above


@kernel
def _precondition(block: Block, vectors: _Vectors, scale: float, compensation: float) -> float:
    """Find the pivots, divide the rows by them, and set up the first residual."""
    first_lower, lower_column, lower_weight, first_upper, _, upper_weight, _, _ = block
    pivot, excess, before, after, residual, shadow, direction, onward, down = vectors
    product, lower, upper = 0.0, 0, 0
    for row in range(len(pivot)):
        below, above, filled, carried = 0.0, 0.0, 0.0, block.rhs[row] / scale
        for entry in range(lower, first_lower[row + 1]):
            below += lower_weight[entry]
            filled += lower_weight[entry] * onward[lower_column[entry]]
            carried += lower_weight[entry] * down[lower_column[entry]]
        for entry in range(upper, first_upper[row + 1]):
            above += upper_weight[entry]
        diagonal = max(block.leak[row] + below + above, 1e-300)
        pivot[row] = max(diagonal - compensation * filled, 0.05 * diagonal)
        inverse = 1.0 / pivot[row]
        lower = _scale(row, lower, inverse, row - 1, block[:3], before)
        upper = _scale(row, upper, inverse, row + 1, block[3:6], after)
        onward[row], excess[row] = above * inverse, diagonal * inverse - 2.0
        down[row] = residual[row] = direction[row] = carried * inverse
        shadow[row] = 0.5 + (row * 40_503 % 1021) / 1021 + residual[row]
        product += shadow[row] * residual[row]
    return product


@helper
def _scale(
    row: int, begin: int, factor: float, neighbour: int, triangle: _Triangle, apart: Floats
) -> int:
    """Scale a row, set its neighbour's weight apart, and close the gap. Returns its old end."""
    first, column, weight = triangle
    end, place = int(first[row + 1]), unsigned(first[row])
    for entry in range(unsigned(begin), unsigned(end)):
        if column[entry] == neighbour:
            apart[row] += factor * weight[entry]
        else:
            column[place], weight[place] = column[entry], factor * weight[entry]
            place += unsigned(1)
    first[row + 1] = place
    return end


@kernel
def _sweep_up(
    first: Indices, column: Indices, weight: Floats, after: Floats, up: Floats, vector: Floats
) -> None:
    last = 0.0
    for back in range(len(vector)):
        row = unsigned(len(vector) - 1 - back)
        total = vector[row]
        for entry in range(first[row], first[row + unsigned(1)]):
            total += weight[entry] * up[column[entry]]
        up[row] = last = total + after[row] * last


@kernel
def _sweep_down(
    first: Indices,
    column: Indices,
    weight: Floats,
    before: Floats,
    excess: Floats,
    up: Floats,
    down: Floats,
    vector: Floats,
    image: Floats,
    against: Floats,
) -> tuple[float, float]:
    for ghost in range(len(vector), len(up)):
        down[ghost] = -up[ghost]
    product, square, last = 0.0, 0.0, 0.0
    for row in range(unsigned(len(vector))):
        total = vector[row] + excess[row] * up[row]
        for entry in range(first[row], first[row + unsigned(1)]):
            total += weight[entry] * down[column[entry]]
        down[row] = last = total + before[row] * last
        image[row] = total = last + up[row]
        product += total * against[row]
        square += total * total
    return product, square


@kernel
def _subtract(residual: Floats, stride: float, image: Floats) -> None:
    for row in range(unsigned(len(residual))):
        residual[row] -= stride * image[row]


@kernel
def _move(
    solution: Floats,
    stride: float,
    direction: Floats,
    damping: float,
    residual: Floats,
    image: Floats,
    shadow: Floats,
    pivot: Floats,
) -> tuple[float, float]:
    """Take a step. Returns the new residual's product with the shadow, and its largest term."""
    product = largest = 0.0
    for row in range(unsigned(len(residual))):
        solution[row] += stride * direction[row] + damping * residual[row]
        residual[row] = left = residual[row] - damping * image[row]
        product += shadow[row] * left
        largest = max(largest, abs(left) * pivot[row] if len(pivot) else abs(left))
    return product, largest


@kernel
def _turn(direction: Floats, turn: float, residual: Floats, damping: float, image: Floats) -> None:
    for row in range(unsigned(len(direction))):
        direction[row] = residual[row] + turn * (direction[row] - damping * image[row])
