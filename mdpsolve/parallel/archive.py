"""Reading a range of states from a .npz model whose pairs are uncompressed and in order."""

import zipfile
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.formats.loading import Overrides, load
from mdpsolve.formats.npz import DAMAGED, model_of, unpack
from mdpsolve.model.matrices import Matrix, PairArrays, allowed_rows, ordered_rows
from mdpsolve.model.model import Model
from mdpsolve.model.outcomes import with_mean_rewards
from mdpsolve.numerics.arrays import MAX_ENTRIES, Floats, Integers, Mask, as_floats
from mdpsolve.parallel.checksums import Checksum, checksum, joined_crc
from mdpsolve.parallel.sources import CannotPartition, RowBuilder, RowSource
from mdpsolve.spec.form import Part
from mdpsolve.support.errors import InputError, blaming
from mdpsolve.support.files import reading

_BY_PAIR = ("state", "action", "rewards")
_BY_ENTRY = ("indices", "data", "outcome_rewards")
_REAL = ("rewards", "data", "outcome_rewards")
_OTHER_LAYOUTS = ("P", "R", "transitions", "observation_probability", "observations")


class _StoredArray(NamedTuple):
    """Where an array lies in the file. `header` is the checksum of what its member has before."""

    path: str
    offset: int
    dtype: np.dtype[Any]
    length: int
    header: Checksum
    crc: int

    def read(self, first: int, stop: int) -> NDArray[Any]:
        with reading(self.path) as file:
            file.seek(self.offset + first * self.dtype.itemsize)
            return np.fromfile(file, self.dtype, stop - first)

    def at(self, position: int) -> int:
        return int(self.read(position, position + 1)[0])

    def search(self, number: float) -> int:
        return bisect_left(range(self.length), number, key=self.at)


class ArchiveSource(RowSource):
    """Rank 0 reads what goes by state, and each rank the rows of its range."""

    def __init__(self, path: str, overrides: Overrides) -> None:
        self._path, self._overrides = path, overrides
        stored = self._stored = _located(path)
        try:
            with blaming(path):
                self.model = _without_pairs(path, stored).posed(*overrides)
        except InputError as error:
            raise CannotPartition(str(error)) from None

    def whole(self) -> Model:
        return load(self._path, **self._overrides._asdict())

    def _quantiles(self, fractions: Floats) -> Integers:
        state, indptr = self._stored["state"], self._stored["indptr"]
        pairs = (indptr.search(each * self._stored["data"].length) for each in fractions)
        return np.array([state.at(min(pair, state.length - 1)) for pair in pairs], np.int64)

    def builder(self, first: int, stop: int) -> RowBuilder:
        model = self.model
        terminal = np.diff(model.rows.first_pair[first : stop + 1]) == 0
        counts = len(model.states), len(model.actions)
        return partial(_read, self._stored, first, terminal, counts, model.sign)

    def fault(self, reports: list[dict[str, Checksum]]) -> InputError | None:
        for key, array in self._stored.items():
            if joined_crc([array.header, *(report[key] for report in reports)]) != array.crc:
                return CannotPartition(f"{key} does not match its checksum")
        return None


def _located(path: str) -> dict[str, _StoredArray]:
    with reading(path) as file, suppress(*DAMAGED, KeyError), zipfile.ZipFile(file) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        keys = members.keys() & {"indptr", *_BY_PAIR, *_BY_ENTRY}
        stored = {key: _locate(path, file, archive, members[key]) for key in keys}
        pairs, entries = stored["state"].length, stored["data"].length
        lengths = dict.fromkeys(_BY_PAIR, pairs) | dict.fromkeys(_BY_ENTRY, entries)
        lengths["indptr"] = pairs + 1
        sound = all(
            each.length == lengths[key] and each.dtype.kind in ("iuf" if key in _REAL else "iu")
            for key, each in stored.items()
        )
        whole = keys >= {"action", "indptr", "indices"} and keys & {"rewards", "outcome_rewards"}
        if sound and whole and pairs and members.keys().isdisjoint(_OTHER_LAYOUTS):
            return stored
    raise CannotPartition("it does not hold uncompressed sparse pairs")


def _locate(
    path: str, file: BinaryIO, archive: zipfile.ZipFile, member: zipfile.ZipInfo
) -> _StoredArray:
    # Opening a member leaves the file at its data, as the array's magic string then confirms. The
    # member itself is not used, as seeking in it may read all that lies before.
    with archive.open(member):
        start = file.tell()
    if member.compress_type != zipfile.ZIP_STORED or np.lib.format.read_magic(file) != (1, 0):
        raise ValueError
    (length,), _, dtype = np.lib.format.read_array_header_1_0(file)
    offset = file.tell()
    if offset + length * dtype.itemsize != start + member.file_size:
        raise ValueError
    file.seek(start)
    header = checksum(file.read(offset - start))
    return _StoredArray(path, offset, dtype, length, header, member.CRC)


def _without_pairs(path: str, stored: dict[str, _StoredArray]) -> Model:
    """The file's model, with all but its pairs checked. A loop stands in for each state's own."""
    arrays, pairs = unpack(path, stored.keys()), stored["state"].length
    shape, terminal = arrays["shape"].tolist(), arrays.get("terminal", np.zeros(0, int))
    if len(shape) != 2 or shape[0] != pairs:
        raise InputError("the shape does not fit the pairs")
    if not 0 < shape[1] <= min(pairs + len(terminal), MAX_ENTRIES):
        raise InputError("some states have no action")
    acting = np.flatnonzero(~np.isin(np.arange(shape[1]), terminal)).astype(np.uint32)
    # Without names, only the pairs say how many actions there are.
    last = len(arrays["actions"]) - 1 if "actions" in arrays else _greatest(stored["action"])
    arrays.update(
        state=acting,
        action=np.broadcast_to(last, len(acting)),
        rewards=np.zeros(len(acting)),
        shape=np.array([len(acting), shape[1]]),
        indptr=np.arange(len(acting) + 1, dtype=np.uint32),
        indices=acting,
        data=np.ones(len(acting)),
    )
    return replace(model_of(arrays), file=path)


def _greatest(array: _StoredArray, block: int = 1 << 22) -> int:
    firsts = range(0, array.length, block)
    return max(int(array.read(first, min(first + block, array.length)).max()) for first in firsts)


def _read(
    stored: dict[str, _StoredArray],
    first: int,
    terminal: Mask,
    counts: tuple[int, int],
    sign: float,
) -> tuple[Part, dict[str, Checksum]]:
    """The rows of the states from `first` on, one for each of `terminal`, and their checksums."""
    (states, actions), stop = counts, first + len(terminal)
    begin = stored["state"].search(first) if first else 0
    end = stored["state"].search(stop) if stop < states else stored["state"].length
    disorder = CannotPartition("its pairs are not in order of state")
    if begin > end:
        raise disorder
    indptr = stored["indptr"].read(begin, end + 1)
    low, high = int(indptr[0]), int(indptr[-1])
    if not 0 <= low <= high <= stored["data"].length:
        raise disorder
    spans = dict.fromkeys(_BY_PAIR, (begin, end)) | dict.fromkeys(_BY_ENTRY, (low, high))
    arrays = {key: stored[key].read(*span) for key, span in spans.items() if key in stored}
    # Neighbouring ranges share a pointer, which counts with the earlier one.
    sums = {key: checksum(each) for key, each in arrays.items()}
    sums["indptr"] = checksum(indptr[1:] if first else indptr)
    state, action = arrays["state"], arrays["action"]
    falls = (state[1:] < state[:-1]) | ((state[1:] == state[:-1]) & (action[1:] < action[:-1]))
    if falls.any() or np.any((state < first) | (state >= stop) | (action >= actions)):
        raise disorder
    with blaming(stored["state"].path):
        data = as_floats(arrays["data"])
        matrix = Matrix(indptr - low, arrays["indices"], data, (len(state), states))
        reward = as_floats(arrays.get("rewards", np.zeros(len(state))))
        pairs = PairArrays(state, action, matrix, reward, arrays.get("outcome_rewards"))
        pairs = with_mean_rewards(pairs)
        reward, reward_error = pairs.reward, np.atleast_1d(pairs.reward_error)
        rows, pair_action = ordered_rows(state, action, matrix, reward)
        if reward_error.any():
            reward_error = reward_error[rows._replace(reward=sign * reward).without_ruled_out()[1]]
        rows, pair_action, rounding = allowed_rows(rows, pair_action, sign)
    rows = rows._replace(first_pair=rows.first_pair[first : stop + 1].copy())
    if not np.array_equal(rows.terminal(), terminal):
        raise disorder
    return Part(rows.with_rewards(rows.reward, reward_error), pair_action, rounding), sums
