"""Reading MATLAB's .mat files, with the variables that the MDPtoolbox takes."""

import math
import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpsolve.formats.isolation import isolated
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import reading
from mdpsolve.support.names import first_few

if TYPE_CHECKING:
    from mdpsolve.model.model import Model

# A variable has at most 2 GB, or as many numbers as this, in any version that is read.
MAX_NUMBERS = 1 << 28

_VARIABLES = ("P", "R", "discount")
_SAVE = "save it with save('model.mat', 'P', 'R', 'discount', '-v7')"
# How other files of this extension begin.
_UNREAD = {
    b"MATLAB 7.3": "MATLAB's version 7.3, which is HDF5",
    b"\x89HDF": "HDF5",
    b"# Created by Octave": "Octave's text format",
}
# Deflate packs at most 1,032 bytes into one, and a double may have been stored as a byte.
_MAX_GROWTH, _BASE_BYTES = 20_000, 2 << 30


def read_mat(path: str) -> "Model":
    from mdpsolve.formats.assembly import assembled
    from mdpsolve.model.stacking import stacked_pairs

    with reading(path) as file:
        opening = file.read(max(map(len, _UNREAD)))
    for mark, kind in _UNREAD.items():
        if opening.startswith(mark):
            raise InputError(f"the file is in {kind}, and that is not read", _SAVE)
    # SciPy's reader trusts the file, and one wrong byte can crash it.
    transitions, rewards, discount = isolated(partial(_read, path), _damaged())
    pairs, _ = stacked_pairs(transitions, rewards, 1.0, {}, "action-first")
    return assembled(pairs, discount=discount, objective="maximize", terminal=[])


def _damaged(detail: object = "") -> InputError:
    cause = "the file is damaged, or is not a MAT-file"
    return InputError(f"{cause} ({str(detail)[:200]})" if str(detail) else cause, _SAVE)


def _read(path: str) -> tuple[Any, Any, float | None]:
    """P and R as `stacked_pairs` takes them, and the discount."""
    from scipy.io import loadmat, whosmat

    _limit_memory(_BASE_BYTES + _MAX_GROWTH * os.path.getsize(path))
    try:
        listed = whosmat(path, appendmat=False)
        for name, shape, kind in listed:
            if name in _VARIABLES and kind != "sparse" and math.prod(shape) > MAX_NUMBERS:
                cause = f"{name} is {_size(shape)}, over the limit of {MAX_NUMBERS:,} numbers"
                raise InputError(cause, "save it as a cell array of sparse matrices")
        found = loadmat(path, appendmat=False, variable_names=_VARIABLES)
        for name in "PR":
            if name not in found:
                names = [each[0] for each in listed]
                cause = (
                    f"there is no variable {name}, only {first_few(names, len(names)) or 'none'}"
                )
                raise InputError(cause, "name the transitions P and the rewards R")
        return _arranged(**{name: found[name] for name in _VARIABLES if name in found})
    except InputError:
        raise
    except MemoryError:
        raise InputError("the file is damaged, or too large for the memory", _SAVE) from None
    except Exception as error:
        raise _damaged(error) from None


def _limit_memory(size: int) -> None:
    """So that a damaged size fails at once, and does not fill the machine first."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (size if soft < 0 else min(size, soft), hard))


def _arranged(P: Any, R: Any, discount: Any = None) -> tuple[Any, Any, float | None]:
    transitions, shape = _by_action(P, "P")
    states, _, actions = shape
    if shape[1] != states or not states * actions:
        fix = "give S x S x A, by state, next state and action, or a cell array of S x S matrices"
        raise InputError(f"P is {_size(shape)}", fix)
    if R.dtype != object and R.shape in [(states, actions), (states, 1), (1, states)]:
        rewards = _numbers(R, "R")
        rewards = rewards if isinstance(rewards, np.ndarray) else rewards.toarray()
        rewards = rewards if R.shape == (states, actions) else rewards.ravel()
    else:
        rewards, found = _by_action(R, "R")
        if found != shape:
            cause = f"R is {_size(found if R.dtype == object else R.shape)}, and P {_size(shape)}"
            raise InputError(cause, f"give R as {states} x {actions}, or as {_size(shape)}")
    if discount is not None and _numbers(discount, "discount").shape != (1, 1):
        raise InputError(f"discount is {_size(discount.shape)}", "give one number")
    return transitions, rewards, None if discount is None else float(discount[0, 0])


def _by_action(given: Any, name: str) -> tuple[Any, tuple[int, ...]]:
    """A matrix for each action, and the size of them all as MATLAB would give it."""
    from scipy.sparse import csr_array, issparse

    # MATLAB drops a last dimension of 1.
    if given.dtype != object and given.ndim == 3:
        return np.moveaxis(_numbers(given, name), 2, 0), given.shape
    cells = list(given.ravel("F")) if given.dtype == object else [given]
    blocks = [_numbers(cell, name) for cell in cells]
    if len(shapes := {block.shape for block in blocks}) != 1 or blocks[0].ndim != 2:
        cause = f"{name} holds {' and '.join(sorted(map(_size, shapes))[:5]) or 'nothing'}"
        raise InputError(cause, "give an S x S matrix for each action")
    if any(map(issparse, blocks)):
        blocks = list(map(csr_array, blocks))
    return blocks, (*blocks[0].shape, len(blocks))


def _numbers(given: Any, name: str) -> Any:
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} does not hold real numbers", "give double matrices")
    if not isinstance(given, np.ndarray):
        given = given.tocsc()
        given.check_format()
    return given.astype(np.float64, copy=False)


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))
