"""A table written as entries with wildcards, where later entries replace earlier ones.

The table is never expanded: a cell's value is that of the last entry to match it, found by one
search for each pattern of wildcards in use.
"""

from array import array
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.support.errors import InputError

ANY = -1
# A few wildcards can name more cells than memory holds.
MAX_CELLS = 50_000_000


class _Layer(NamedTuple):
    """The entries with one pattern of wildcards: their sorted keys, and the last entry at each."""

    named: list[bool]
    keys: Integers
    entry: Integers


class Overlay:
    """Write every entry first, with `set` and `fill`; then read."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self._strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._places = array("q")
        self._values = array("d")
        self._sources = array("q")

    def set(self, place: list[int], value: float, source: int) -> None:
        """Add an entry. `source` says where in the file it stands."""
        self._places.extend(place)
        self._values.append(value)
        self._sources.append(source)

    def fill(
        self, place: list[int], cells: Sequence[Integers], values: Floats, source: int
    ) -> None:
        """Add an entry for each of the cells below a place."""
        _check_size(len(self._values) + len(values))
        columns = [*(np.full(len(values), index) for index in place), *cells]
        self._places.frombytes(np.column_stack(columns).astype(np.int64).tobytes())
        self._values.frombytes(values.tobytes())
        self._sources.extend([source] * len(values))

    @cached_property
    def _place(self) -> Integers:
        return np.frombuffer(self._places, np.int64).reshape(-1, len(self.shape))

    @cached_property
    def _value(self) -> Floats:
        """The entries' values, and last the 0 of a cell that no entry matches."""
        return np.append(self._values, 0.0)

    @cached_property
    def _layers(self) -> list[_Layer]:
        pattern = (self._place != ANY) @ (1 << np.arange(len(self.shape)))
        layers = []
        for bits in np.flatnonzero(np.bincount(pattern)).tolist():
            named = [bool(bits >> axis & 1) for axis in range(len(self.shape))]
            entries = np.flatnonzero(pattern == bits)[::-1]
            keys = self._keys(list(self._place[entries].T), named)
            keys, latest = np.unique(keys, return_index=True)
            layers.append(_Layer(named, keys, entries[latest]))
        return layers

    def _keys(self, cells: Sequence[Integers], named: Sequence[bool]) -> Integers:
        keys = np.zeros(len(cells[0]), np.int64)
        for index, stride, counts in zip(cells, self._strides, named, strict=True):
            keys += index * (stride * counts)
        return keys

    def at(self, cells: Sequence[Integers]) -> Floats:
        """The values of these cells, given as an array of indices for each axis."""
        latest = np.full(len(cells[0]), -1)
        for named, keys, entry in self._layers:
            wanted = self._keys(cells, named)
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            latest = np.maximum(latest, np.where(keys[found] == wanted, entry[found], -1))
        values: Floats = self._value[latest]
        return values

    def nonzero(self) -> tuple[list[Integers], Floats]:
        """The cells that are not 0, in order, and their values."""
        candidates, count = [np.zeros(0, np.int64)], 0
        for named, keys, entry in self._layers:
            keys = keys[self._value[entry] != 0]
            free = [axis for axis, counts in enumerate(named) if not counts]
            _check_size(count := count + len(keys) * prod(self.shape[axis] for axis in free))
            for axis in free if len(keys) else ():
                keys = np.add.outer(keys, np.arange(self.shape[axis]) * self._strides[axis]).ravel()
            candidates.append(keys)
        keys = np.sort(np.concatenate(candidates))
        cells = np.unravel_index(keys[np.diff(keys, prepend=-1) != 0], self.shape)
        values = self.at(cells)
        return [axis[values != 0] for axis in cells], values[values != 0]

    def varies_along(self, axis: int) -> bool:
        return any(layer.named[axis] for layer in self._layers)

    def last_source(self, place: list[int]) -> int | None:
        """Where the last entry that touches the cells below a place stands."""
        front = self._place[:, : len(place)]
        touching = np.flatnonzero(((front == place) | (front == ANY)).all(axis=1))
        return self._sources[touching[-1]] if len(touching) else None

    def first_infinite(self, allowed: float) -> int | None:
        """Where the first entry stands that is neither a finite number nor the allowed one."""
        faulty = np.flatnonzero(~np.isfinite(self._value) & np.not_equal(self._value, allowed))
        return self._sources[faulty[0]] if len(faulty) else None


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"the entries fill {cells:,} cells, over this format's limit of {MAX_CELLS:,}",
            "store a model of this size as .npz",
        )
