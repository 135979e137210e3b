"""Linear features of states: formulas, tiles, one-hot, or a caller's own matrix."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Mask
from mdpsolve.solvers.learning.records import Counts, Features
from mdpsolve.spec.formula import split_at_commas
from mdpsolve.support.errors import InputError

FeaturesLike = str | Sequence[str] | NDArray[Any]

MAX_TILINGS = 64
MAX_WEIGHTS = 50_000_000

_TILES = re.compile(r"tiles(?:\(\s*(\d{1,6})\s*(?:,\s*(\d{1,6})\s*)?\))?")
_ONE_HOT = ("one-hot", "onehot", "one_hot")


class Basis(NamedTuple):
    """Features to learn on. For formulas, `back` turns their weights into those of `names`."""

    features: Features
    names: Sequence[str] = ()
    back: Floats | None = None
    # Whether states share weights, as they do but under one-hot features.
    shared: bool = True

    def combined(self, weight: Floats, states: Counts, blocks: Counts | int) -> Floats:
        """The estimate of each of these states, by the weights that begin at its block."""
        first, index, value, _, _ = self.features
        total = np.zeros(len(states))
        for place in range(int(first[1]) if len(states) else 0):
            entry = first[states] + place
            total += weight[blocks + index[entry]] * value[entry]
        return total


def basis_of(model: Model, given: FeaturesLike, acting: Mask, whiten: bool) -> Basis:
    """With `whiten`, formulas are recombined so that one step size suits them all."""
    count = len(model.states)
    given = given.toarray() if hasattr(given, "toarray") else given
    texts = [given] if isinstance(given, str) else given
    if not all(isinstance(text, str) for text in texts):
        matrix = _checked_matrix(given, count)
        return _dense(matrix, [str(each) for each in range(matrix.shape[1])], acting, whiten)
    formulas = [part for text in texts for part in split_at_commas(text) if part]
    if not formulas:
        raise InputError("no features are given", "give formulas, tiles or one-hot")
    special = [each for each in formulas if each in _ONE_HOT or _TILES.fullmatch(each)]
    if special and len(formulas) > 1:
        raise InputError(f"{special[0]} cannot be mixed with other features", "give it alone")
    if formulas[0] in _ONE_HOT:
        return Basis(_even(np.arange(count)[:, None], np.ones((count, 1)), True), shared=False)
    if tiles := _TILES.fullmatch(formulas[0]):
        return Basis(_tiles(model, int(tiles[1] or 8), int(tiles[2] or 4)))
    from mdpsolve.spec.rules.queries import over_states

    matrix = np.stack([over_states(model, formula) for formula in formulas], axis=1)
    return _dense(matrix, formulas, acting, whiten)


def _checked_matrix(given: Any, count: int) -> Floats:
    fix = f"give formulas, or a row of finite numbers for each of {count:,} states"
    try:
        matrix = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError("the features are not numbers", fix) from None
    if matrix.ndim != 2 or len(matrix) != count or not np.isfinite(matrix).all():
        raise InputError(f"the features are an array of the shape {matrix.shape}", fix)
    return matrix


def _even(index: NDArray[Any], value: Floats, replacing: bool) -> Features:
    """The same number of features in each state."""
    first = np.arange(len(index) + 1) * index.shape[1]
    flat = index.astype(np.int64).ravel()
    return Features(first, flat, value.flatten(), int(flat.max()) + 1, replacing)


def _dense(matrix: Floats, names: Sequence[str], acting: Mask, whiten: bool) -> Basis:
    size = np.abs(matrix[acting]).max(axis=0, initial=0.0)
    if not size.any():
        raise InputError("the features are 0 in every state", "add the constant feature 1")
    back = np.eye(len(names))
    if whiten:
        back /= np.where(size > 0, size, 1.0)
        _, spread, axes = np.linalg.svd(matrix[acting] @ back, full_matrices=False)
        distinct = spread > 1e-10 * spread[0]
        back = back @ (axes[distinct].T / spread[distinct])
        back /= np.linalg.norm(matrix[acting] @ back, axis=1).max()
        matrix = matrix @ back
    index = np.broadcast_to(np.arange(matrix.shape[1]), matrix.shape)
    return Basis(_even(index, matrix, False), names, back)


def _tiles(model: Model, tilings: int, across: int) -> Features:
    """Grids of `across` tiles to each numeric variable, each shifted a little from the last."""
    if not (1 <= tilings <= MAX_TILINGS and across >= 1):
        fix = f"write tiles(TILINGS, ACROSS), with 1 to {MAX_TILINGS} tilings of 1 or more tiles"
        raise InputError(f"tiles({tilings}, {across}) is out of range", fix)
    count = len(model.states)
    columns = list(model.states.columns.values()) or [np.arange(count)]
    index, width = np.empty((count, tilings), np.int64), 0
    for tiling in range(tilings):
        tile = np.zeros(count, np.int64)
        for axis, column in enumerate(columns):
            if column.dtype.kind in "iuf":
                # Odd multiples keep the shifts off the diagonal.
                shift = tiling * (2 * axis + 1) % tilings / tilings
                share = (column - column.min()) / (np.ptp(column) or 1)
                column = np.floor(share * across * (1 - 1e-12) + shift)
            levels, level = np.unique(column, return_inverse=True)
            tile = np.unique(tile * len(levels) + level, return_inverse=True)[1]
        index[:, tiling] = width + tile
        width += int(tile.max()) + 1
    return _even(index, np.full(index.shape, tilings**-0.5), True)
