"""Checking users' arrays, and arranging them as rows."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdpsolve.numerics.arrays import (
    ROUNDOFF,
    SUM_TOLERANCE,
    Floats,
    Indices,
    Integers,
    as_indices,
    pointers,
    ranges,
)
from mdpsolve.numerics.jit import kernel, prefetch
from mdpsolve.numerics.rows import Rows
from mdpsolve.numerics.threads import split, spread
from mdpsolve.support.errors import InputError

# A row whose sum is off by no more than this, for each entry, is taken as it is.
_SUM_NOISE = 2 * ROUNDOFF


class Matrix(NamedTuple):
    """The parts of a CSR matrix, named as SciPy names them."""

    indptr: Integers
    indices: Integers
    data: Floats
    shape: tuple[int, int]

    def take(self, rows: Integers) -> Matrix:
        widths = np.diff(self.indptr)[rows]
        entries, shape = ranges(self.indptr[rows], widths), (len(rows), self.shape[1])
        return Matrix(pointers(widths), self.indices[entries], self.data[entries], shape)

    def without_zeros(self) -> Matrix:
        kept = self.data != 0
        return Matrix(pointers(kept)[self.indptr], self.indices[kept], self.data[kept], self.shape)


class PairArrays(NamedTuple):
    """A row for each pair, in any order.

    `entry_reward` is paid on top of `reward`. After `with_mean_rewards` it is all that an outcome
    pays, and `reward` is its mean.
    """

    state: Integers
    action: Integers
    matrix: Matrix
    reward: Floats
    entry_reward: Floats | None = None
    # How much of `reward` is uncertain because its terms cancelled.
    reward_error: Floats | float = 0.0


def check_pointers(pointer: Integers, groups: int, items: int, what: str) -> None:
    """Refuse pointers that do not cut `items` into `groups` runs."""
    ends_fit = pointer.shape == (groups + 1,) and pointer[0] == 0 and pointer[-1] == items
    if not ends_fit or np.any(pointer[1:] < pointer[:-1]):
        raise InputError(f"{what} are out of order or of the wrong length")


def allowed_rows(
    rows: Rows, pair_action: NDArray[np.int32], sign: float
) -> tuple[Rows, NDArray[np.int32], float]:
    """Valid rows with their rewards times `sign`, without the pairs that infinity rules out."""
    reward = rows.reward if sign > 0 else -rows.reward
    if reward.min(initial=0.0) > -np.inf:
        rows, rounding = normalised(rows, pair_action)
        return rows._replace(reward=reward), pair_action, rounding
    if np.isnan(reward).any():
        pair = int(np.isnan(reward).argmax())
        raise _row_fault(rows, pair, int(pair_action[pair]))
    rows, kept = rows._replace(reward=reward).without_ruled_out()
    stated = np.where(rows.reward == -np.inf, 0.0, sign * rows.reward)
    valid, rounding = normalised(rows._replace(reward=stated), pair_action[kept])
    return valid._replace(reward=rows.reward), pair_action[kept], rounding


def ordered_rows(
    state: ArrayLike, action: ArrayLike, transitions: Any, rewards: ArrayLike
) -> tuple[Rows, NDArray[np.int32]]:
    """Rows by state and action, and each one's action. Their numbers are not yet checked."""
    matrix = as_matrix(transitions)
    pair_count, state_count = matrix.shape
    states, actions = whole_array(state, "state"), whole_array(action, "action")
    reward = real_array(rewards, "rewards")
    # Only a sparse model can be so large that a copy matters.
    reward = reward if is_sparse(transitions) or matrix is transitions else reward.copy()
    if not states.shape == actions.shape == reward.shape == (pair_count,) or not state_count:
        raise InputError(
            f"state, action and rewards have shapes {states.shape}, {actions.shape} and "
            f"{reward.shape}, and transitions {matrix.shape}",
            "give each one entry for each row of transitions, which has a column for each state",
        )
    first_pair, pair_action = np.zeros(state_count + 1, np.uint32), np.empty(pair_count, np.int32)
    if _group_pairs(states, actions, first_pair, pair_action) >= 0:
        order = np.lexsort((actions, states))
        states, actions, reward = states[order], actions[order], reward[order]
        if (bad := _group_pairs(states, actions, first_pair, pair_action)) >= 0:
            raise InputError(
                f"state {states[bad]}, action {actions[bad]} is given twice or is out of range",
                f"give each pair once, with states from 0 to {state_count - 1} and actions from 0",
            )
        matrix = matrix.take(order)
    if matrix.indices.itemsize > 4 and np.any(matrix.indices >> 32):
        raise InputError("transitions has a column index that is out of range")
    rows = Rows.of(first_pair, matrix.indptr, matrix.indices, matrix.data, reward)
    ends = rows.first_entry
    if ends[0] != 0 or ends[-1] != rows.entry_count or np.any(ends[1:] < ends[:-1]):
        raise InputError("the transitions' row pointers are out of order")
    return rows, pair_action


def normalised(rows: Rows, pair_action: Integers) -> tuple[Rows, float]:
    """Refuse unsound rows; drop zeros and rescale, on a copy, where needed. Also their rounding."""
    ends = rows.first_entry
    reports = spread(_inspect, split(ends), rows)
    if faulty := [pair for pair, _, _ in reports if pair >= 0]:
        raise _row_fault(rows, faulty[0], int(pair_action[faulty[0]]))
    if any(untidy for _, untidy, _ in reports):
        matrix = Matrix(ends, rows.successor, rows.probability, (0, 0)).without_zeros()
        sums = np.add.reduceat(matrix.data, matrix.indptr[:-1].astype(np.int64))
        rescaled = matrix.data / np.repeat(sums, np.diff(matrix.indptr))
        rows = Rows.of(rows.first_pair, matrix.indptr, matrix.indices, rescaled, rows.reward)
    return rows, 4 * ROUNDOFF + _SUM_NOISE * max(widest for _, _, widest in reports)


@kernel
def _group_pairs(
    states: Integers, actions: Integers, first_pair: Indices, pair_action: NDArray[np.int32]
) -> int:
    """Fill the outputs and return -1, or return the first pair that is out of order or range."""
    last_state, last_action = -1, -1
    for pair in range(len(states)):
        state, action = states[pair], actions[pair]
        if state != last_state:
            if state < last_state or state >= len(first_pair) - 1:
                return pair
            for begun in range(last_state + 1, state + 1):
                first_pair[begun] = pair
            last_state, last_action = state, -1
        if state < 0 or action <= last_action or action >= 2**31 - 1:
            return pair
        pair_action[pair] = last_action = action
    for begun in range(last_state + 1, len(first_pair)):
        first_pair[begun] = len(states)
    return -1


@kernel
def _inspect(first: int, stop: int, rows: Rows) -> tuple[int, bool, int]:
    """The first unsound pair or -1; whether any has zeros or needs rescaling; the widest row."""
    first_pair, first_entry, successor, probability, reward, _ = rows
    untidy, widest = False, 0
    for pair in range(first, stop):
        total, least, highest = 0.0, 1.0, 0
        for entry in range(first_entry[pair] + 512, first_entry[pair + 1] + 512, 8):
            prefetch(probability, entry)
            prefetch(successor, entry)
        for entry in range(first_entry[pair], first_entry[pair + 1]):
            total += probability[entry]
            least = min(least, probability[entry])
            highest = max(highest, int(successor[entry]))
        width = int(first_entry[pair + 1]) - int(first_entry[pair])
        sound = least >= 0 and abs(total - 1) <= SUM_TOLERANCE and abs(reward[pair]) < np.inf
        if not sound or highest >= len(first_pair) - 1:
            return pair, untidy, widest
        untidy |= least == 0 or abs(total - 1) > _SUM_NOISE * width
        widest = max(widest, width)
    return -1, untidy, widest


def _row_fault(rows: Rows, pair: int, action: int) -> InputError:
    place = f"state {rows.pair_state()[pair]}, action {action}"
    probabilities = rows.probability[rows.entries_of(pair)]
    if not np.isfinite(rows.reward[pair]):
        fix = "give a finite number; a reward of -inf, or a cost of inf, rules the action out"
        return InputError(f"{place}: the reward is {rows.reward[pair]}", fix)
    if np.any(rows.successor[rows.entries_of(pair)] >= rows.state_count):
        return InputError(f"{place}: a next state is out of range")
    if wrong := probabilities[~np.isfinite(probabilities) | (probabilities < 0)].tolist():
        return InputError(f"{place}: a probability is {wrong[0]}", "give one from 0 to 1")
    return InputError(
        f"{place}: the probabilities sum to {probabilities.sum():.9g}, not 1",
        "make each row a distribution over next states, or leave the pair out",
    )


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def as_matrix(matrix: Any) -> Matrix:
    if isinstance(matrix, Matrix):
        return matrix
    if is_sparse(matrix) and matrix.ndim == 2:
        csr = matrix.tocsr()
        return Matrix(csr.indptr, csr.indices, real_array(csr.data, "transitions"), csr.shape)
    dense = real_array(matrix, "transitions")
    if dense.ndim != 2:
        raise InputError(
            f"a transition matrix has shape {dense.shape}",
            "from_arrays takes P[action, state, next state], and from_pairs P[pair, next state]",
        )
    row, column = np.nonzero(dense)
    indptr = pointers(np.bincount(row, minlength=len(dense)))
    return Matrix(indptr, as_indices(column), dense[row, column], (len(dense), dense.shape[1]))


def real_array(values: Any, what: str) -> Floats:
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        raise InputError(
            f"{what} has masked entries", "fill them; a reward of -inf rules a pair out"
        )
    try:
        if (array := np.asarray(values)).dtype == object:
            return np.array(array.tolist(), np.float64)
        return array.astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{what} is not a regular array of real numbers") from None


def whole_array(values: ArrayLike, what: str) -> Integers:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{what} must hold whole numbers")
    return np.require(array, np.int64, ["C", "A"])
