"""One MPI rank's share of a stored matrix.

The rank holds the rows of its own states, followed by ghosts: the other ranks' states that those
rows lead to, stored as terminal states. Each method first fetches the ghosts' numbers from their
owners (a halo exchange), so every rank must call the same methods in the same order.
"""

from __future__ import annotations

from typing import Self

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices
from mdpsolve.numerics.communicator import Communicator, Size
from mdpsolve.numerics.linear import DistributedSolver
from mdpsolve.numerics.rows import Rows
from mdpsolve.operators.base import Backup, PolicySweep
from mdpsolve.operators.stored import StoredOperator


class DistributedOperator(StoredOperator):
    def __init__(self, rows: Rows, discount: float, rounding: float, comm: Communicator) -> None:
        super().__init__(rows, discount, rounding)
        self.comm, self.matrix, self._solver = comm, None, DistributedSolver(comm)
        self._own_rows = comm.own(rows)
        counts = (self._own_rows.state_count, rows.pair_count, rows.entry_count)
        self.size = Size(*map(int, comm.sum(*counts)))
        # These ask all ranks, so they cannot wait for a use that only some ranks make.
        _ = self.has_terminals, self._relative_error, self._largest_reward_error

    def back_up(
        self,
        values: Floats,
        result: Floats,
        choice: Indices,
        margin: float = 0.0,
        *,
        as_residual: bool = True,
    ) -> Backup:
        self.comm.exchange(values)
        return super().back_up(values, result, choice, margin, as_residual=as_residual)

    def back_up_in_place(self, values: Floats, gains: Floats, backwards: bool = False) -> None:
        self.comm.exchange(values)
        super().back_up_in_place(values, gains, backwards)

    def policy_sweep(self, choice: Indices) -> PolicySweep:
        own_sweep = super().policy_sweep(choice)

        def sweep(
            vector: Floats, origin: float, result: Floats, total: Floats
        ) -> tuple[float, float]:
            self.comm.exchange(vector)
            low, high = own_sweep(vector, origin, result, total)
            fall, high = self.comm.max(-low, high)
            return -fall, high

        return sweep

    def advantages(self, values: Floats) -> tuple[Floats, Floats]:
        self.comm.exchange(values)
        return super().advantages(values)

    def granularity(self, values: Floats) -> Floats:
        self.comm.exchange(values)
        return super().granularity(values)

    def _expectations(self, numbers: Floats) -> Floats:
        self.comm.exchange(numbers := np.array(numbers))
        return super()._expectations(numbers)

    def with_matrix(self, matrix: Rows) -> Self:
        return type(self)(matrix, self.discount, self.rounding, self.comm)
