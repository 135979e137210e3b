"""Keeping what each outcome pays, for a process that was made from mean rewards."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpsolve.model.matrices import Matrix, outcome_rows
from mdpsolve.model.process import AnyProcess, Outcomes, Process
from mdpsolve.numerics.arrays import Floats, Integers


def with_outcomes(
    process: AnyProcess,
    sign: float,
    pairs: tuple[Integers, Integers, Matrix],
    paid: Floats | None,
    error: Floats | float,
) -> AnyProcess:
    """A process made from these pairs, given what each entry pays and each mean reward's error."""
    if np.any(error):
        kept = np.broadcast_to(error, len(pairs[0]))[_origins(process, *pairs[:2])]
        rows = process.rows
        kept[rows.reward == -np.inf] = 0.0
        process = replace(process, rows=rows.with_rewards(rows.reward, kept))
    if paid is None:
        return process
    return replace(process, unmerged=partial(_outcomes, process, *pairs, sign * paid))


def _origins(process: Process, state: Integers, action: Integers) -> Integers:
    """Where each of the process's pairs is among those it was made from."""
    width = np.int64(len(process.actions))
    given = state.astype(np.int64) * width + action.astype(np.int64)
    order = np.argsort(given, kind="stable")
    return order[
        np.searchsorted(given[order], process.rows.pair_state() * width + process.pair_action)
    ]


def _outcomes(
    process: Process, state: Integers, action: Integers, matrix: Matrix, paid: Floats
) -> Outcomes:
    rows, paid = outcome_rows(process.rows, matrix, paid, _origins(process, state, action))
    return Outcomes(*rows[1:4], paid)
