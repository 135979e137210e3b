"""NumPy .npz archives, named like the arguments of `Model.from_arrays` and `Model.from_pairs`.

The writer stores its arrays uncompressed and its pairs in order of state, so that a rank can
read a range of states alone.
"""

import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mdpsolve.formats.assembly import assembled, check_unpacked
from mdpsolve.formats.encoding import Feature, check_held
from mdpsolve.model.matrices import Matrix, PairArrays, as_matrix
from mdpsolve.model.model import Model
from mdpsolve.model.process import Observations
from mdpsolve.model.stacking import LAYOUTS, stacked_pairs
from mdpsolve.numerics.arrays import MAX_ENTRIES, SUM_TOLERANCE, as_floats, is_one, owners
from mdpsolve.numerics.resources import refused_bytes
from mdpsolve.support.errors import InputError, suggest
from mdpsolve.support.files import reading
from mdpsolve.support.names import ListedNames, Names, NumberedNames

FORMAT_VERSION = 1

_WHOLE, _REAL, _TEXT = "iu", "iufb", "US"
_KIND_WORDS = {_WHOLE: "whole numbers", _REAL: "numbers", _TEXT: "text", "b": "booleans"}
# Each array's kind of element, and the numbers of dimensions that it may have.
_KEYS: dict[str, tuple[str, tuple[int, ...]]] = {
    **dict.fromkeys(["format_version", "horizon"], (_WHOLE, (0,))),
    **dict.fromkeys(["format", "layout", "criterion", "objective"], (_TEXT, (0,))),
    **dict.fromkeys(["name", "description"], (_TEXT, (0,))),
    **dict.fromkeys(["states", "actions", "label_names", "observations"], (_TEXT, (1,))),
    **dict.fromkeys(["state", "action", "indptr", "indices", "shape", "terminal"], (_WHOLE, (1,))),
    **dict.fromkeys(["data", "outcome_rewards", "terminal_values"], (_REAL, (1,))),
    **dict.fromkeys(["start", "final_reward"], (_REAL, (0, 1))),
    "transitions": (_REAL, (2, 3)),
    "rewards": (_REAL, (1, 2, 3)),
    "discount": (_REAL, (0,)),
    "must_end": ("b", (0,)),
    "labels": ("b", (2,)),
    "observation_probability": (_REAL, (3,)),
}
_SHORT_KEYS = {"P": "transitions", "R": "rewards"}
_OPTIONS = ("discount", "horizon", "criterion", "states", "actions", "start", "final_reward")
DAMAGED = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, TokenError, OverflowError),
)


class _Arrays(dict[str, Any]):
    """A file's arrays. Scalars and text are Python's own."""

    def __missing__(self, key: str) -> Any:
        raise InputError(f"there is no array '{key}'", "see docs/formats.md for the layouts")


class _StoredNames(Names):
    """Names in UTF-8, decoded on demand: a million would take longer than the rest of the file."""

    def __init__(self, texts: NDArray[np.bytes_]) -> None:
        self._texts, size = texts, -(-texts.itemsize // 8)
        hashes = np.zeros(len(texts), np.uint64)
        for word in texts.astype(f"S{8 * size}").view(np.uint64).reshape(-1, size).T:
            hashes = (hashes ^ hashes >> np.uint64(29) ^ word) * np.uint64(0x9E3779B97F4A7C15)
        if not np.diff(np.sort(hashes)).all() and len(set(texts.tolist())) < len(texts):
            raise InputError("two states have the same name")

    def __len__(self) -> int:
        return len(self._texts)

    def take(self, indices: NDArray[np.integer[Any]]) -> list[str]:
        return [text.decode(errors="replace") for text in self._texts[indices].tolist()]


def read_npz(path: str) -> Model:
    """A model from dense arrays, or from a row for each pair."""
    return model_of(unpack(path))


def model_of(arrays: _Arrays) -> Model:
    options = {key: arrays.get(key) for key in _OPTIONS}
    if (objective := arrays.get("objective", "maximize")) != "unstated":
        options["objective"] = objective
    terminal = arrays.get("terminal", np.zeros(0, int)).tolist()
    if len(values := arrays.get("terminal_values", np.full(len(terminal), None))) != len(terminal):
        raise InputError("terminal_values must hold a number for each state in terminal")
    options["terminal"] = dict(zip(terminal, values.tolist(), strict=True))
    if "state" in arrays or "indptr" in arrays:
        pairs = _pair_rows(arrays)
    else:
        sign = -1.0 if objective == "minimize" else 1.0
        pairs, options["terminal"] = _dense(arrays, sign, options["terminal"])
    model = assembled(pairs, must_end=arrays.get("must_end"), **options)
    names = arrays.get("label_names", [])
    labels = arrays.get("labels", np.zeros((0, len(model.states)), bool))
    if labels.shape != (len(names), len(model.states)):
        raise InputError("labels must have a row for each of label_names, and a column per state")
    return replace(
        model,
        labels=dict(zip(names, labels, strict=True)),
        observations=_observations(arrays, model),
        **{key: arrays[key] for key in ("name", "description") if key in arrays},
    )


def unpack(path: str, skipped: Collection[str] = ()) -> _Arrays:
    """The file's arrays, but for the skipped ones."""
    with reading(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                files = {name.removesuffix(".npy"): name for name in archive.namelist()}
                files = {key: name for key, name in files.items() if key not in skipped}
                check_unpacked(sum(archive.getinfo(name).file_size for name in files.values()))
                arrays = _Arrays()
                # The version comes first, since a later one may have other arrays.
                for name in sorted(files, key="format_version".__ne__):
                    if (key := _SHORT_KEYS.get(name, name)) not in _KEYS:
                        raise InputError(f"there is an unknown array '{key}'", suggest(key, _KEYS))
                    if key in arrays:
                        raise InputError(f"two arrays hold the {key}", "keep one")
                    arrays[key] = _checked(key, _read_array(archive, files[name]))
                    if arrays.get("format_version", 0) > FORMAT_VERSION:
                        raise InputError("a newer mdpsolve wrote the file", "upgrade mdpsolve")
                return arrays
        except InputError:
            raise
        except DAMAGED as error:
            cause = f"the archive is truncated or corrupt, or holds pickles ({error})"
            raise InputError(cause, "save plain arrays with numpy.savez") from None


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        try:
            array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        except MemoryError as error:
            if 0 < refused_bytes(error) <= archive.getinfo(name).file_size:
                raise
            raise ValueError(f"{name} does not match its header") from None
        # The checksum is tested at the member's end.
        if member.read(1) or not array.itemsize:
            raise ValueError(f"{name} does not match its header")
    return array


def _checked(key: str, array: NDArray[Any]) -> Any:
    kinds, dimensions = _KEYS[key]
    if array.ndim not in dimensions or (array.size and array.dtype.kind not in kinds):
        raise InputError(
            f"{key} holds {array.dtype} in {array.ndim} dimensions",
            f"give {_KIND_WORDS[kinds]} in {' or '.join(map(str, dimensions))} dimensions",
        )
    if array.dtype.kind == "S":
        if key == "states":
            return _StoredNames(array)
        texts = [text.decode(errors="replace") for text in array.ravel().tolist()]
        return texts if array.ndim else texts[0]
    return array.tolist() if kinds == _TEXT or not array.ndim else array


def _pair_rows(arrays: _Arrays) -> PairArrays:
    state, paid = arrays["state"], arrays.get("outcome_rewards")
    if "transitions" in arrays:
        dense = arrays["transitions"]
        if dense.ndim != 2:
            raise InputError("with state and action, transitions must be P[pair, next state]")
        matrix = as_matrix(dense)
    else:
        shape, indices = tuple(arrays["shape"].tolist()), arrays["indices"]
        if arrays.get("format", "csr") != "csr" or len(shape) != 2 or min(shape) < 0:
            raise InputError("the transitions must be a CSR matrix of shape (pairs, states)")
        if shape[1] > min(len(state) + len(arrays.get("terminal", ())), MAX_ENTRIES):
            raise InputError(
                "some states have no action", "give them one, or list them in terminal"
            )
        matrix = Matrix(arrays["indptr"], indices, as_floats(arrays["data"]), shape)
    reward = arrays["rewards"] if paid is None else arrays.get("rewards", np.zeros(len(state)))
    by_entry = {len(part) for part in (matrix.indices, matrix.data, paid) if part is not None}
    if len(by_entry) > 1 or reward.shape != state.shape or len(state) != matrix.shape[0]:
        raise InputError(
            "the arrays' lengths do not agree",
            "state, action and rewards go by row; indices, data and outcome_rewards by entry",
        )
    return PairArrays(state, arrays["action"], matrix, as_floats(reward), paid)


def _dense(arrays: _Arrays, sign: float, terminal: Any) -> tuple[PairArrays, Any]:
    transitions, rewards = arrays["transitions"], arrays["rewards"]
    shape, layout = transitions.shape, arrays.get("layout")
    if layout is None and len(shape) == 3 and (len(set(shape)) > 1 or shape[0] == 1):
        same = {"action-first": shape[1:], "state-first": shape[::2], "action-last": shape[:2]}
        layout = next((name for name, sizes in same.items() if sizes[0] == sizes[1]), None)
    if layout not in LAYOUTS or len(shape) != 3:
        raise InputError(
            f"the layout of transitions, of shape {shape}, cannot be told",
            "add "
            + ", or ".join(
                f"layout='{name}' for P[{', '.join(LAYOUTS[name])}]" for name in LAYOUTS
            ),
        )
    return stacked_pairs(transitions, rewards, sign, terminal, layout)


def _observations(arrays: _Arrays, model: Model) -> Observations | None:
    if "observation_probability" not in arrays and "observations" not in arrays:
        return None
    seen, rows = as_floats(arrays["observation_probability"]), model.rows
    given = arrays.get("observations")
    names = NumberedNames(seen.shape[2]) if given is None else ListedNames(dict.fromkeys(given))
    if seen.shape != (len(model.actions), len(model.states), len(names)):
        raise InputError("observation_probability must be indexed [action, state, observation]")
    with np.errstate(all="ignore"):
        sums = seen.sum(axis=2)
    arrivals = sums[model.pair_action[owners(rows.first_entry)], rows.successor]
    wrong = ~is_one(arrivals) & ~rows.terminal()[rows.successor]
    if wrong.any() or not np.all((seen >= 0) & (seen <= 1 + SUM_TOLERANCE)):
        raise InputError("observation_probability must hold probabilities that sum to 1")
    return Observations(names, seen / np.where(sums > 0, sums, 1.0)[..., None])


def write_npz(model: Model, file: BinaryIO) -> None:
    check_held(model, ".npz", [Feature.EXPECT], ["discount", "objective"])
    rows, sign, seen = model.rows, model.sign, model.observations
    table = model.outcomes() if model.unmerged else rows
    terminal = np.flatnonzero(rows.terminal())
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "name": model.name,
        "description": model.description,
        "objective": "unstated",
        **model.question.options(),
        "must_end": model.question.criterion.must_end,
        "state": rows.pair_state(),
        "action": model.pair_action,
        "outcome_rewards" if model.unmerged else "rewards": sign * table.reward + 0.0,
        # These five are named so that scipy.sparse.load_npz opens the file too.
        "format": "csr",
        "shape": [rows.pair_count, rows.state_count],
        "indptr": table.first_entry,
        "indices": table.successor,
        "data": table.probability,
        "terminal": terminal,
        "terminal_values": sign * model.terminal_value[terminal] + 0.0,
        "start": model.start,
        "final_reward": None if model.final_value is None else sign * model.final_value,
        "label_names": _texts(model.labels) if model.labels else None,
        "labels": list(model.labels.values()) or None,
        "states": None if isinstance(model.states, NumberedNames) else _texts(model.states),
        "actions": _texts(model.actions),
        "observations": seen and _texts(seen.names),
        "observation_probability": seen and seen.probability,
    }
    present: dict[str, Any] = {
        key: np.asarray(str(value) if isinstance(value, str) else value)
        for key, value in arrays.items()
        if value is not None
    }
    np.savez(file, **present)


def _texts(names: Iterable[str]) -> NDArray[np.bytes_]:
    return np.array([name.encode() for name in names], np.bytes_)
