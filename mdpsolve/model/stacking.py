"""From a matrix for each action to a row for each pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpsolve.model.matrices import Matrix, PairArrays, as_matrix, is_sparse, real_array
from mdpsolve.numerics.arrays import as_floats, owners, pointers
from mdpsolve.support.errors import InputError, suggest

# The order of the three indices, in transitions and in rewards that have three.
LAYOUTS = {
    "action-first": ("action", "state", "next state"),
    "state-first": ("state", "action", "next state"),
    "action-last": ("state", "next state", "action"),
}


def indices_of(layout: str) -> tuple[str, str, str]:
    if layout not in LAYOUTS:
        raise InputError(f"there is no layout '{layout}'", suggest(layout, LAYOUTS))
    return LAYOUTS[layout]


def stacked_pairs(
    transitions: Any, rewards: Any, sign: float, terminal: Mapping[int, float | None], layout: str
) -> tuple[PairArrays, Mapping[int, float | None]]:
    """Transitions and rewards in one of the `LAYOUTS`, as pairs; and the terminal states.

    A terminal state that was given no value has its own R[state].
    """
    indices = indices_of(layout)
    order = ", ".join(indices)
    fix = f"give P[{order}], dense or as a list of sparse matrices, or another layout"
    if is_sparse(transitions) or not np.iterable(transitions):
        raise InputError(f"the transitions are not one matrix for each {indices[0]}", fix)
    blocks = [as_matrix(block) for block in _by_action(transitions, indices, "transitions")]
    if not blocks or any(block.shape != (blocks[0].shape[0],) * 2 for block in blocks):
        shapes = sorted({block.shape for block in blocks})
        raise InputError(f"the actions' matrices have shapes {shapes}, not one square", fix)
    action_count, state_count = len(blocks), blocks[0].shape[0]
    state, action = np.divmod(np.arange(state_count * action_count), action_count)
    matrix = Matrix(
        pointers(np.concatenate([np.diff(block.indptr) for block in blocks])),
        np.concatenate([block.indices for block in blocks]),
        np.concatenate([block.data for block in blocks]),
        (len(state), state_count),
    ).without_zeros()
    allowed = ~np.isin(state, list(terminal))
    state, action = state[allowed], action[allowed]
    matrix = matrix.take(action * state_count + state)
    if not (sparse := _are_sparse(rewards)):
        rewards = real_array(rewards.toarray() if is_sparse(rewards) else rewards, "rewards")
        if rewards.shape == (state_count,):
            own = {
                s: rewards[s] for s, v in terminal.items() if v is None and s in range(state_count)
            }
            terminal = {**terminal, **own}
        rewards = np.full(state_count, rewards) if rewards.ndim == 0 else rewards
        if rewards.shape in [(state_count,), (state_count, action_count)]:
            reward = rewards[state] if rewards.ndim == 1 else rewards.ravel()[allowed]
            return PairArrays(state, action, matrix, reward), terminal
    shape = (len(rewards), *rewards[0].shape) if sparse else rewards.shape
    wanted = tuple(action_count if index == "action" else state_count for index in indices)
    if shape != wanted:
        raise InputError(
            f"the rewards have shape {shape}",
            f"give R[state] ({state_count},), R[state, action] {(state_count, action_count)} or "
            f"R[{order}] {wanted}",
        )
    rewards = _by_action(rewards, indices, "rewards")
    pair, reward = owners(matrix.indptr), np.zeros(len(state))
    if sparse:
        from scipy.sparse import csr_array, vstack

        paid = csr_array(vstack(rewards))[(action * state_count + state)[pair], matrix.indices]
    else:
        paid = rewards[action[pair], state[pair], matrix.indices]
        # A pair with no outcome at all is ruled out if every outcome would rule it out.
        empty = np.flatnonzero(np.diff(matrix.indptr) == 0)
        barred = np.all(sign * rewards[action[empty], state[empty]] == -np.inf, axis=1)
        reward[empty[barred]] = -sign * np.inf
    return PairArrays(state, action, matrix, reward, as_floats(paid)), terminal


def _by_action(given: Any, indices: tuple[str, str, str], what: str) -> Any:
    """A matrix of states by next states for each action."""
    if not (axis := indices.index("action")):
        return given
    if not _are_sparse(given):
        if (array := real_array(given, what)).ndim != 3:
            cause = f"the {what} have shape {array.shape}"
            raise InputError(cause, f"index them by {', '.join(indices)}")
        return np.moveaxis(array, axis, 0)
    from scipy.sparse import csr_array, vstack

    if len(shapes := sorted({np.shape(block) for block in given})) > 1:
        cause = f"the states' matrices of {what} have shapes {shapes}"
        raise InputError(cause, f"index each by {', '.join(indices[1:])}")
    rows = csr_array(vstack([block if axis == 1 else block.T for block in given]))
    action_count = shapes[0][axis - 1]
    return [rows[action::action_count] for action in range(action_count)]


def _are_sparse(matrices: Any) -> bool:
    return not is_sparse(matrices) and np.iterable(matrices) and is_sparse(next(iter(matrices), 0))
