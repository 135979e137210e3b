"""Rewards that depend on the outcome: a process holds their means, and keeps them for sampling."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpsolve.model.matrices import Matrix, PairArrays, check_pointers
from mdpsolve.model.process import AnyProcess, Outcomes, Process
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, as_floats, denoised, owners
from mdpsolve.numerics.rows import Rows


def with_mean_rewards(pairs: PairArrays) -> PairArrays:
    """Checked pairs whose `entry_reward` is all that an outcome pays, and `reward` its mean."""
    state, _, matrix, reward, paid, error = pairs
    check_pointers(matrix.indptr, len(state), len(matrix.data), "the transitions' row pointers")
    if paid is None:
        return pairs
    with np.errstate(invalid="ignore"):  # opposite infinities are refused later
        paid = paid + np.repeat(reward, np.diff(matrix.indptr)) if reward.any() else as_floats(paid)
    mean, cancelled = _means(matrix, paid)
    reward = np.where(np.isinf(reward), reward, mean)
    return pairs._replace(reward=reward, entry_reward=paid, reward_error=error + cancelled)


def _means(matrix: Matrix, paid: Floats) -> tuple[Floats, Floats]:
    """Each row's mean of what its entries pay, and the error that cancelling terms leave."""
    pair, count = owners(matrix.indptr), len(matrix.indptr) - 1
    if (infinite := np.isinf(paid)).any():
        mean, noise = _means(matrix, np.where(infinite, 0.0, paid))
        infinite &= matrix.data != 0
        infinity = np.bincount(pair[infinite], paid[infinite], count)
        return np.where(infinity == 0, mean, infinity), np.where(infinity == 0, noise, 0.0)
    with np.errstate(all="ignore"):  # unsound rows are refused by `normalised`
        terms = paid * matrix.data / np.bincount(pair, matrix.data)[pair]
        mean, size = (as_floats(np.bincount(pair, each, count)) for each in (terms, np.abs(terms)))
        return denoised(mean, size, (2.0 * np.diff(matrix.indptr) + 4) * ROUNDOFF)


def with_outcomes(process: AnyProcess, sign: float, pairs: PairArrays) -> AnyProcess:
    """A process made from these averaged pairs, with their entries' rewards and means' errors."""
    if np.any(pairs.reward_error):
        rows, origin = process.rows, _origins(process, pairs.state, pairs.action)
        error = np.broadcast_to(pairs.reward_error, len(pairs.state))[origin]
        error[rows.reward == -np.inf] = 0.0
        process = process.with_rows(rows.with_rewards(rows.reward, error))
    if pairs.entry_reward is None:
        return process
    paid = sign * pairs.entry_reward
    return replace(process, unmerged=partial(_outcomes, process, *pairs[:3], paid))


def _origins(process: Process, state: Integers, action: Integers) -> Integers:
    """Where each of the process's pairs is among those it was made from."""
    width = np.int64(len(process.actions))
    given = state.astype(np.int64) * width + action.astype(np.int64)
    wanted = process.rows.pair_state() * width + process.pair_action
    order = np.argsort(given, kind="stable")
    return order[np.searchsorted(given[order], wanted)]


def _outcomes(
    process: Process, state: Integers, action: Integers, matrix: Matrix, paid: Floats
) -> Outcomes:
    rows, origin = process.rows, _origins(process, state, action)
    numbered = matrix._replace(indices=np.arange(len(paid)))
    ends, entry, probability, _ = numbered.take(origin).without_zeros()
    unmerged = Rows.of(rows.first_pair, ends, matrix.indices[entry], probability, rows.reward)
    # The rewards take the same route as their probabilities.
    paid = unmerged._replace(probability=paid[entry]).without_ruled_out()[0].probability
    _, ends, successor, probability, *_ = unmerged.without_ruled_out()[0]
    pair = owners(ends)
    paid[rows.reward[pair] == -np.inf] = -np.inf
    return Outcomes(ends, successor, probability / np.bincount(pair, probability)[pair], paid)
