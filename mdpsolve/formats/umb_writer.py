"""Writing UMB."""

import gzip
import io
import json
import tarfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mdpsolve import __version__
from mdpsolve.formats.encoding import Feature, check_held, notice, without_terminals
from mdpsolve.formats.umb import EXTRAS_VERSION, FORMAT_VERSION
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Mask, pointers
from mdpsolve.support.errors import option
from mdpsolve.support.names import NumberedNames

_DOUBLE = {"type": "double", "size": 64}
_BOOL = {"type": "bool", "size": 1}


def write_umb(model: Model, file: BinaryIO) -> None:
    lacks = [Feature.OBSERVATIONS, Feature.EXPECT, Feature.SPREAD, Feature.DEAD_ENDS]
    check_held(model, ".umb", lacks, ["discount", "objective"])
    if "discount" not in model.question.unstated:
        objective = option("objective", model.objective, f"--{model.objective}")
        question = f"{objective} {model.question.criterion.options_text()}"
        notice(f"only mdpsolve reads the criterion back from UMB; tell other tools: {question}")
    encoded = without_terminals(model)
    rows = encoded.rows.merged()
    # PRISM needs an initial state, and a model without a start may begin in any of its own.
    anywhere = np.arange(rows.state_count) < len(model.states)
    initial = anywhere if encoded.start is None else encoded.start > 0
    labels = {name: holds for name, holds in encoded.labels.items() if name != "init"}
    if model.rows.terminal().any():
        ended = np.ones(rows.state_count, bool)
        ended[: len(model.states)] = model.rows.terminal()
        labels.setdefault("terminal", ended)
    actions = [name.encode() for name in model.actions]
    reward = "reward" if model.sign > 0 else "cost"
    aps = {
        f"label-{number}": {"alias": name, "applies-to": ["states"], "type": _BOOL}
        for number, name in enumerate(labels)
    }
    rewards = {reward: {"alias": reward, "applies-to": ["choices"], "type": _DOUBLE}}
    index = {
        "format-version": FORMAT_VERSION,
        "format-revision": 0,
        "model-data": {"name": model.name, "description": model.description},
        "file-data": {
            "tool": "mdpsolve",
            "tool-version": __version__,
            "parameters": {"mdpsolve": _extras(model)},
        },
        "transition-system": {
            "time": "discrete",
            "#players": 1,
            "#states": rows.state_count,
            "#initial-states": int(initial.sum()),
            "#choices": rows.pair_count,
            "#choice-actions": len(actions),
            "#branches": rows.entry_count,
            "#branch-actions": 0,
            "#observations": 0,
            "branch-probability-type": _DOUBLE,
        },
        "annotations": {"rewards": rewards} | ({"aps": aps} if aps else {}),
    }
    members: dict[str, tuple[NDArray[Any], str]] = {
        "index.json": (np.frombuffer(json.dumps(index).encode(), np.uint8), "u1"),
        "state-to-choices.bin": (rows.first_pair, "<u8"),
        "state-is-initial.bin": (_bits(initial), "u1"),
        "choice-to-branches.bin": (rows.first_entry, "<u8"),
        "branch-to-target.bin": (rows.successor, "<u8"),
        "branch-to-probability.bin": (rows.probability, "<f8"),
        "actions/choices/values.bin": (encoded.pair_action, "<u4"),
        "actions/choices/string-mapping.bin": (pointers(np.array([*map(len, actions)])), "<u8"),
        "actions/choices/strings.bin": (np.frombuffer(b"".join(actions), np.uint8), "u1"),
        f"annotations/rewards/{reward}/choices/values.bin": (model.sign * rows.reward + 0.0, "<f8"),
    }
    for key, holds in zip(aps, labels.values(), strict=True):
        members[f"annotations/aps/{key}/states/values.bin"] = (_bits(holds), "u1")
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for name, (values, dtype) in members.items():
            data = values.astype(dtype, copy=False).tobytes()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def _extras(model: Model) -> dict[str, Any]:
    """What UMB has no place for."""
    final = model.final_value
    return model.question.options() | {
        "version": EXTRAS_VERSION,
        "must_end": model.question.criterion.must_end,
        "state_count": len(model.states),
        "states": None if isinstance(model.states, NumberedNames) else list(model.states),
        "terminal": _sparse(model.sign * model.terminal_value, model.rows.terminal()),
        "start": [] if model.start is None else _sparse(model.start, model.start > 0),
        "final_reward": None if final is None else (model.sign * final).tolist(),
    }


def _sparse(numbers: Floats, chosen: Mask) -> list[tuple[int, float]]:
    return list(zip(np.flatnonzero(chosen).tolist(), numbers[chosen].tolist(), strict=True))


def _bits(holds: Mask) -> NDArray[np.uint8]:
    return np.packbits(np.pad(holds, (0, -len(holds) % 64)), bitorder="little")
