"""From a matrix for each action to a row for each pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpsolve.model.matrices import Matrix, PairArrays, as_matrix, is_sparse, real_array
from mdpsolve.numerics.arrays import as_floats, owners, pointers
from mdpsolve.support.errors import InputError


def stacked_pairs(
    transitions: Any, rewards: Any, sign: float, terminal: Mapping[int, float | None]
) -> tuple[PairArrays, Mapping[int, float | None]]:
    """P[action, state, next state] and its rewards, as pairs; and the terminal states.

    A terminal state that was given no value has its own R[state].
    """
    layout = "give P[action, state, next state], dense or as a list of sparse matrices"
    if is_sparse(transitions) or not np.iterable(transitions):
        raise InputError("the transitions are not one matrix for each action", layout)
    blocks = [as_matrix(block) for block in transitions]
    if not blocks or any(block.shape != (blocks[0].shape[0],) * 2 for block in blocks):
        shapes = sorted({block.shape for block in blocks})
        raise InputError(f"the actions' matrices have shapes {shapes}, not one square", layout)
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
    if shape != (action_count, state_count, state_count):
        raise InputError(
            f"the rewards have shape {shape}",
            f"give R[state] ({state_count},), R[state, action] {(state_count, action_count)} or "
            f"R[action, state, next state] {(action_count, state_count, state_count)}",
        )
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


def _are_sparse(matrices: Any) -> bool:
    return not is_sparse(matrices) and np.iterable(matrices) and is_sparse(next(iter(matrices), 0))
