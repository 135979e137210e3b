"""Keeping a solve's values in a checkpoint, whatever the number of ranks.

A bound is proven from the values themselves, so a resumed solve owes nothing to the run before it
but a good start. Only under a horizon is the bound so far stored too.
"""

import logging
from typing import Any

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.parallel.checkpoint import Checkpoint, checksums_of, identity
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.support.files import FilePath

_log = logging.getLogger("mdpsolve")


class FileCheckpointer:
    """A solve may run several iterations in turn. Each has its arrays, under its number."""

    def __init__(
        self, path: FilePath, model: Model, relative: bool, comm: Communicator = SERIAL
    ) -> None:
        """With `comm`, each rank passes its part of the model, before it has ghosts."""
        self._comm = comm
        self._state: Iterate | None = None
        self._number = 0
        self._file: Checkpoint | None = None
        self._arrays: dict[str, Any] = {}
        if shares := self._comm.gather(checksums_of(model)):
            # The steps of a horizon break ties in a way that a relative bound does not allow for.
            job = "solve", identity(model, shares), bool(model.horizon and relative)
            self._file = Checkpoint(path, job)
            self._arrays = self._file.found
            if self._arrays:
                _log.info("resuming from %s", self._file.path)

    def resume(self, state: Iterate) -> dict[str, Any]:
        if state is self._state:
            return {}
        self._state, self._number = state, self._number + 1
        comm, prefix = self._comm, f"{self._number}."
        arrays = {
            key.removeprefix(prefix): array
            for key, array in self._arrays.items()
            if key.startswith(prefix)
        }
        fits = "values" in arrays and len(arrays["values"]) == state.operator.size.states
        listed = {key: None if each.ndim else each.item() for key, each in arrays.items() if fits}
        saved = {
            key: comm.scatter_states(arrays.get(key)) if number is None else number
            for key, number in comm.broadcast(listed).items()
        }
        if saved:
            acting = ~state.operator.terminal[: comm.own_count(len(state.values))]
            np.copyto(state.values[: len(acting)], saved["values"], where=acting)
        return saved

    def save(self, state: Iterate, now: bool = False, **more: Any) -> None:
        comm, file = self._comm, self._file
        if state is not self._state or not (now or comm.max(bool(file and file.due))[0]):
            return
        count = comm.own_count(len(state.values))
        for name, item in {"values": state.values, **more}.items():
            shares = comm.gather(item[..., :count]) if np.ndim(item) else []
            kept = np.concatenate(shares, axis=-1) if shares else item
            self._arrays[f"{self._number}.{name}"] = np.asarray(kept)
        if file:
            file.save(self._arrays)
