"""A damaged file either still reads or raises InputError. MDPSOLVE_FUZZ sets the tries."""

import io
import json
import os
import random
import re
import tarfile
from contextlib import suppress

import numpy as np
import pytest

from mdpsolve import InputError, convert, load
from tests.formats.helpers import DRN, POMDP, loaded, umb_bytes

TRIES = int(os.environ.get("MDPSOLVE_FUZZ", 150))
WORDS = [
    b"",
    b"*",
    b":",
    b"-1",
    b"0",
    b"7",
    b"1e999",
    b"nan",
    b"9" * 30,
    b"[",
    b"]",
    b"\xff",
    b"1/0",
]
WORDS += ["²".encode(), b"start", b"uniform", b"reset", b"identity", b"state", b"action", b"@model"]
VALUES = [None, -1, 0, 1, 3, 2**70, 0.5, np.nan, np.inf, "", "x", True, [], [1], [[1, 2]], {}]


def scrambled(data, chance):
    at = chance.randrange(len(data))
    if chance.random() < 0.3:
        return data[:at]
    return data[:at] + bytes([chance.randrange(256)]) + data[at + chance.randrange(3) :]


def reworded(data, chance):
    words = re.split(rb"(\s+)", data)
    for _ in range(chance.randint(1, 3)):
        words[chance.randrange(len(words))] = chance.choice(chance.choice([WORDS, words]))
    return b"".join(words)


def reindexed(data, chance):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    node = index = json.loads(files["index.json"])
    while True:
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and chance.random() < 0.9):
            break
        node = node[key]
    node[key] = chance.choice(VALUES)
    if chance.random() < 0.7:
        files["index.json"] = json.dumps(index).encode()
    else:
        name = chance.choice(list(files))
        files[name] = scrambled(files[name], chance)
    return umb_bytes(files)


def rearrayed(data, chance):
    arrays = dict(np.load(io.BytesIO(data)))
    key = chance.choice(list(arrays))
    array = arrays.pop(key)
    if chance.random() < 0.4:
        arrays[key] = chance.choice([*VALUES[1:-1], *arrays.values()])
    elif array.size and array.dtype.kind in "iuf":
        arrays[key] = array.astype(float if array.dtype.kind == "f" else np.int64)
        odd = [np.nan, np.inf, -1, 0, 1e308] if array.dtype.kind == "f" else [-1, 0, 9, 2**40]
        arrays[key].flat[chance.randrange(array.size)] = chance.choice(odd)
    np.savez(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (".pomdp", reworded),
        (".pomdp", scrambled),
        (".drn", reworded),
        (".drn", scrambled),
        (".umb", reindexed),
        (".umb", scrambled),
        (".npz", rearrayed),
        (".npz", scrambled),
    ],
)
def test_only_input_errors_come_out(tmp_path, suffix, damage):
    path, chance = tmp_path / f"m{suffix}", random.Random(0)
    samples = [{".pomdp": POMDP, ".drn": DRN}.get(suffix, "").encode()]
    if suffix in (".umb", ".npz"):
        samples = [umb_bytes(), umb_bytes(mode="w:xz")] if suffix == ".umb" else []
        for name in ("grid/four-by-three", "table/horizon", "table/outcome-rewards"):
            convert(f"tests/cases/{name}.yaml", path)
            samples.append(path.read_bytes())
    if suffix == ".npz":
        convert(loaded(tmp_path, "m.pomdp", POMDP), path)
        samples.append(path.read_bytes())
        np.savez(path, P=np.full((3, 2, 2), 0.5), R=np.ones((3, 2, 2)), terminal=[1], start=0)
        samples.append(path.read_bytes())
    read = 0
    for _ in range(TRIES):
        path.write_bytes(damage(chance.choice(samples), chance))
        with suppress(InputError):
            model = load(path)
            read += 1
            assert model.rows.successor.max(initial=0) < len(model.states)
            assert (model.outcomes().reward < np.inf).all()  # -inf marks a dead end
    assert read < TRIES
