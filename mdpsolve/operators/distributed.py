"""One MPI rank's share of a stored matrix.

The rank holds the rows of its own states, followed by ghosts: the other ranks' states that those
rows lead to, stored as terminal states. Each method first fetches the ghosts' numbers from their
owners (a halo exchange), so every rank must call the same methods in the same order.
"""

from typing import Self

from mdpsolve.numerics.communicator import Communicator, Size
from mdpsolve.numerics.linear import DistributedSolver
from mdpsolve.numerics.rows import Rows
from mdpsolve.operators.stored import StoredOperator


class DistributedOperator(StoredOperator):
    def __init__(self, rows: Rows, discount: float, rounding: float, comm: Communicator) -> None:
        super().__init__(rows, discount, rounding)
        self.comm, self.matrix, self._solver = comm, None, DistributedSolver(comm)
        own = comm.own_count(rows.state_count)
        self._own_rows = rows._replace(first_pair=rows.first_pair[: own + 1])
        self.size = Size(*map(int, comm.sum(own, rows.pair_count, rows.entry_count)))
        # These ask all ranks, so they cannot wait for a use that only some ranks make.
        _ = self.has_terminals, self._relative_error, self._largest_reward_error

    def with_matrix(self, matrix: Rows) -> Self:
        return type(self)(matrix, self.discount, self.rounding, self.comm)
