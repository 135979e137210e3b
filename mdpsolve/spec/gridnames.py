"""The names of a grid's states."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Integers
from mdpsolve.support.names import Names

END = "end"


class CellNames(Names):
    """r0c0, r0c1, ... for the cells that are states, and then `end` if exits lead there.

    `jumps` has the state in which each symbol's jump ends.
    """

    def __init__(self, state: NDArray[np.int32], has_end: bool, jumps: Mapping[str, int]) -> None:
        self._state, self._has_end, self.jumps = state, has_end, jumps
        self._cells = np.append(np.flatnonzero(state >= 0), np.full(int(has_end), -1))

    def __len__(self) -> int:
        return len(self._cells)

    def place(self, states: Integers | slice) -> tuple[Integers, Integers]:
        """Rows and columns. Both are -1 for the end."""
        rows, cols = np.divmod(self._cells[states], self._state.shape[1])
        return rows, np.where(rows < 0, -1, cols)

    def take(self, indices: Integers) -> list[str]:
        places = zip(*(each.tolist() for each in self.place(indices)), strict=True)
        return [END if row < 0 else f"r{row}c{col}" for row, col in places]

    def find(self, name: str) -> int | None:
        if found := re.fullmatch(r"r(0|[1-9][0-9]{0,9})c(0|[1-9][0-9]{0,9})", name):
            (height, width), row, col = self._state.shape, int(found[1]), int(found[2])
            if row < height and col < width and self._state[row, col] >= 0:
                return int(self._state[row, col])
        return len(self) - 1 if self._has_end and name == END else None

    @property
    def columns(self) -> Mapping[str, NDArray[Any]]:
        return dict(zip(["row", "col"], self.place(slice(None)), strict=True))


def jumps_of(states: Names) -> Mapping[str, int]:
    return states.jumps if isinstance(states, CellNames) else {}
