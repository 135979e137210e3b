"""A checkpoint file: a .npz archive of plain arrays, with a version and the job that it is for."""

import glob
import hashlib
import logging
import os
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.parallel.checksums import Checksum, checksum, joined_crc
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath, is_device, reading, replacing

VERSION = 1

_MARK = "mdpsolve_checkpoint"
# Saves are a tenth of the run so far apart, within these limits, and take a twentieth at most.
_MIN_SECONDS, _MAX_SECONDS = 0.5, 300.0


class OtherJob(InputError):
    """A checkpoint is sound, but not of this job."""


class Checkpoint:
    """`found` holds the arrays of the last save: none, if the file is yet to be made."""

    def __init__(self, path: FilePath, job: object) -> None:
        """`job` is told from other jobs by its repr."""
        self.path, self._job = os.fspath(path), hashlib.sha256(repr(job).encode()).hexdigest()
        if self.path == "-" or is_device(path):
            raise InputError("a checkpoint must be an ordinary file", "name one", self.path)
        self.found = self._read() if os.path.exists(path) and os.path.getsize(path) else {}
        # What a run left behind if it was killed in the middle of a save.
        for draft in glob.glob(f"{glob.escape(os.path.realpath(path))}.{'[0-9a-f]' * 8}.part"):
            with suppress(OSError):
                os.unlink(draft)
        self._began = self._next = monotonic()

    @property
    def due(self) -> bool:
        return monotonic() >= self._next

    def save(self, arrays: Mapping[str, Any]) -> None:
        before = monotonic()
        with replacing(self.path) as file:
            np.savez(file, **{_MARK: VERSION, "job": self._job, **arrays})
        now = monotonic()
        pause = min(max((now - self._began) / 10, _MIN_SECONDS), _MAX_SECONDS)
        self._next = now + max(pause, 20 * (now - before))

    def _read(self) -> dict[str, Any]:
        with reading(self.path, is_input=False) as file:
            try:
                with np.lib.npyio.NpzFile(file) as archive:
                    if archive[_MARK] > VERSION:
                        cause = "the checkpoint was written by a newer mdpsolve"
                        raise InputError(cause, "upgrade mdpsolve", self.path)
                    if str(archive["job"]) != self._job:
                        cause = "the checkpoint is of a different model or question"
                        fix = "name another file, or delete this one to start again"
                        raise OtherJob(cause, fix, self.path)
                    return {key: archive[key] for key in archive if key not in (_MARK, "job")}
            except InputError:
                raise
            except (zipfile.BadZipFile, EOFError, KeyError, ValueError, TypeError, RuntimeError):
                cause = "the file is not a checkpoint, or is damaged"
                raise InputError(cause, "name another file", self.path) from None


class FileCheckpointer:
    """Keeps a solve's values in a checkpoint, whatever the number of ranks.

    A bound is proven from the values themselves, so a resumed solve owes nothing to the run before
    it but a good start. Only under a horizon is the bound so far stored too. A solve may run
    several iterations in turn. Each has its arrays, under its number.
    """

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
            self._file = Checkpoint(path, _solve_job(model, shares, relative))
            self._arrays = self._file.found
            if self._arrays:
                logging.getLogger("mdpsolve").info("resuming from %s", self._file.path)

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


def _solve_job(model: Model, shares: Sequence[Sequence[Checksum]], relative: bool) -> object:
    # The steps of a horizon break ties in a way that a relative bound does not allow for.
    return "solve", identity(model, shares), bool(model.horizon and relative)


def may_be_of_matrix(path: FilePath, model: Model, relative: bool) -> bool:
    """Whether a checkpoint is not of this staged model, and so is at best of its matrix."""
    if not model.implicit or model.time:
        return False
    try:
        Checkpoint(path, _solve_job(model, [checksums_of(model)], relative))
    except OtherJob:
        return True
    return False


def checksums_of(model: Model) -> list[Checksum]:
    """What tells the rows of a range of states, and the values that they end with, from others."""
    final = model.final_value
    ends = [model.terminal_value, np.zeros(0) if final is None else final]
    if model.implicit:
        digest = hashlib.sha256(model.implicit.fingerprint().encode(errors="replace")).digest()
        return list(map(checksum, [*np.frombuffer(digest, np.uint32).reshape(-1, 1), *ends]))
    rows = model.rows
    if timing := model.timing:
        ends += [np.array([float(timing.exponential)]), timing.rate_or_duration, timing.reward_rate]
    shape = [np.diff(rows.first_pair), np.diff(rows.first_entry)]
    return list(map(checksum, [*shape, rows.successor, rows.probability, rows.reward, *ends]))


def identity(model: Model, shares: Sequence[Sequence[Checksum]]) -> tuple[object, ...]:
    """What tells a model from others, however its states were shared out."""
    # Checkpoints store a hash of this tuple's repr, so its items and their types must not change.
    return (
        *model.question.criterion.identity(),
        model.sign,
        *map(joined_crc, zip(*shares, strict=True)),
    )
