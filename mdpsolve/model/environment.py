"""The table `P` in which a Gymnasium environment lists its transitions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpsolve.model.matrices import Matrix, PairArrays
from mdpsolve.numerics.arrays import pointers
from mdpsolve.support.errors import InputError


def listed_transitions(env: Any) -> tuple[PairArrays, dict[str, Any]]:
    """Its pairs, and keywords of `from_pairs`."""
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P"):
        fix = "use one with a table P, such as FrozenLake-v1, CliffWalking-v1 or Taxi"
        raise InputError("the environment does not list its transitions", fix)
    if getattr(inner, "fickle_passenger", False):
        raise InputError("P leaves out the fickle passenger's change of mind", "turn that off")
    try:
        listed = [(s, a, list(row)) for s, rows in _items(inner.P) for a, row in _items(rows)]
        state, action = np.array([pair[:2] for pair in listed], np.int64).T
        outcomes = [outcome for _, _, row in listed for outcome in row]
        probability, successor, reward, terminated = np.array(outcomes, np.float64).T.copy()
        count = len(inner.P)
        start = getattr(inner, "initial_state_distrib", None)
        start = None if start is None else np.asarray(start, np.float64).reshape(count)
        if not np.isin(np.r_[state, successor], np.arange(count)).all():
            raise ValueError("a state is out of range")
    except (TypeError, ValueError) as error:
        fix = "P[state][action] must list (probability, next state, reward, terminated)"
        raise InputError(f"the environment's P cannot be read ({error})", fix) from None
    target, ends, widths = successor.astype(np.int64), terminated != 0, [len(p[2]) for p in listed]

    terminal = np.zeros(count, bool)
    terminal[target[ends & (probability > 0)]] = True
    terminal[target[~ends & (probability > 0)]] = False
    if start is not None:
        terminal &= start == 0
    else:  # an episode may begin anywhere, so only a state that earns nothing can be closed
        terminal[np.repeat(state, widths)[~ends | (reward != 0)]] = False
    defaults: dict[str, Any] = {"start": start}
    if (elsewhere := ends & ~terminal[target]).any():
        target[elsewhere] = count
        defaults["states"] = [*map(str, range(count)), "end"]
        defaults["start"] = None if start is None else np.append(start, 0.0)
    kept = np.flatnonzero(~terminal[state])
    shape = (len(state), count + int(elsewhere.any()))
    matrix = Matrix(pointers(np.array(widths)), target, probability, shape)
    matrix, paid = matrix.take(kept), matrix._replace(data=reward).take(kept).data
    defaults["terminal"] = np.setdiff1d(np.arange(shape[1]), state[kept])
    return PairArrays(state[kept], action[kept], matrix, np.zeros(len(kept)), paid), defaults


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
