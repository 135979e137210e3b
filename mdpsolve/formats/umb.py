"""Reading UMB: a tar archive of index.json and little-endian arrays."""

import json
import lzma
import re
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.formats import assembly
from mdpsolve.formats.assembly import added, check_unpacked, local_actions
from mdpsolve.model.matrices import Matrix, PairArrays, check_pointers
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import MAX_ENTRIES, Floats, Indices, Mask, owners
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import reading

FORMAT_VERSION = 1
# The version of what mdpsolve keeps under file-data.parameters, for which UMB has no place.
EXTRAS_VERSION = 1

# Limits that no real model nears, so that a small archive cannot take much time or memory.
_MAX_MEMBERS = 100_000
_MAX_INDEX_BYTES = 1 << 28
_MAX_BYTES_AN_ITEM, _FEW_ITEMS = 256, 100_000
_CHUNK = 1 << 20
_DAMAGED = (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError)


def read_umb(path: str, reward: str | None = None, objective: str | None = None) -> Model:
    """An MDP or a Markov chain, with the reward of this name or its only one."""
    try:
        with reading(path) as file:
            try:
                with tarfile.open(fileobj=file) as archive:
                    members = _members(archive)
            except _DAMAGED as error:
                cause = f"the archive is truncated or corrupt ({str(error).splitlines()[0]})"
                raise InputError(cause, "copy or export it again") from None
        return _Archive(members).model(reward, objective)
    except InputError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        what = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"index.json is corrupt ({what})", "export the model again") from None


def _members(archive: tarfile.TarFile) -> dict[str, NDArray[np.uint8]]:
    """The archive's files, in one pass over it."""
    source: Any = archive.fileobj
    members, size, largest = {}, 0, np.inf
    for count, member in enumerate(archive):
        check_unpacked(size := size + max(member.size, 0))
        name = member.name.lstrip("./")
        if count > _MAX_MEMBERS:
            raise InputError(f"the archive has over {_MAX_MEMBERS:,} files")
        if member.size > (_MAX_INDEX_BYTES if name == "index.json" else largest):
            raise InputError(f"{name} unpacks to {member.size:,} bytes, too many for this model")
        if member.isfile() and member.size >= 0:
            data = members[name] = np.empty(member.size, np.uint8)
            for at in range(0, member.size, _CHUNK):
                if source.readinto(part := data[at : at + _CHUNK]) != len(part):
                    raise EOFError(f"{name} is cut short")
            if name == "index.json":
                counts = re.findall(rb'"#[a-z-]+"\s*:\s*(\d{1,20})', data.tobytes())
                largest = _MAX_BYTES_AN_ITEM * max([_FEW_ITEMS, *map(int, counts)])
    # Without this check, a cut between two files would pass for files that are left out.
    if source.tell() != archive.offset + tarfile.BLOCKSIZE:
        raise EOFError("its end is missing")
    # The checksum comes last.
    while ending := source.read(_CHUNK):
        check_unpacked(size := size + len(ending))
        if ending.strip(b"\0"):
            raise tarfile.ReadError("a file's header is damaged")
    if "index.json" not in members:
        raise InputError("the archive has no index.json")
    return members


class _Archive:
    def __init__(self, members: dict[str, NDArray[np.uint8]]) -> None:
        self.members = members
        self.index = json.loads(members["index.json"].tobytes())
        # The umbi package writes version 0 for the same layout.
        if self.index["format-version"] not in (0, FORMAT_VERSION):
            cause = f"the file is in version {self.index['format-version']} of UMB"
            raise InputError(cause, f"export it in version {FORMAT_VERSION}")
        self.system = system = self.index["transition-system"]
        for unsupported, reason in (
            (system["time"] != "discrete", assembly.CONTINUOUS),
            (system["#players"] > 1, assembly.PLAYERS),
            (system.get("#observations", 0) > 0, assembly.HIDDEN),
        ):
            if unsupported:
                raise InputError(*reason)
        self.count = {kind: self.number_of(kind) for kind in ("states", "choices", "branches")}
        # Files that are left out take no room, whatever the counts.
        if (most := max(self.count.values())) > max(sum(map(len, members.values())), _FEW_ITEMS):
            raise InputError(f"the archive is too small for the {most:,} items in index.json")

    def number_of(self, kind: str) -> int:
        count = self.system[f"#{kind}"]
        if not isinstance(count, int) or not 0 <= count <= MAX_ENTRIES:
            raise InputError(f"#{kind} is {count}; it must be from 0 to {MAX_ENTRIES:,}")
        return count

    def array(self, name: str, dtype: str, count: int) -> NDArray[Any]:
        """A file's values. One that is left out holds zeros."""
        if name not in self.members:
            return np.zeros(count, dtype)
        data, size = self.members.pop(name), count * np.dtype(dtype).itemsize
        if len(data) != size:
            raise InputError(f"{name} has {len(data):,} bytes, but index.json implies {size:,}")
        return data.view(dtype)

    def pointers(self, name: str, groups: int, items: int) -> Indices:
        """Where each group begins. A file that is left out gives each group one item."""
        if name not in self.members and groups != items:
            raise InputError(f"{name} is missing from the archive")
        given = name in self.members
        pointer = self.array(name, "<u8", groups + 1) if given else np.arange(groups + 1)
        check_pointers(pointer, groups, items, f"the pointers in {name}")
        return pointer.astype(np.uint32)

    def indices(self, name: str, dtype: str, count: int, limit: int) -> Indices:
        values = self.array(name, dtype, count)
        if count and values.max() >= limit:
            raise InputError(f"{name} holds {values.max()}, which is out of range")
        return values.astype(np.uint32, copy=False)

    def bits(self, name: str) -> Mask:
        count = self.count["states"]
        data = self.members.get(name)
        if data is None:
            return np.zeros(count, bool)
        if len(data) * 8 < count:
            raise InputError(f"{name} has {len(data):,} bytes, too few for {count:,} states")
        return np.unpackbits(data, count=count, bitorder="little").view(bool)

    def numbers(self, name: str, kind: Mapping[str, Any], count: int) -> Floats:
        form = kind["type"]
        if form.endswith("interval"):
            raise InputError(*assembly.INTERVALS)
        size = kind.get("size", 128 if form == "rational" else 64)
        if size == 64 and form in ("double", "int", "uint"):
            dtype = {"double": "<f8", "int": "<i8", "uint": "<u8"}[form]
            return self.array(name, dtype, count).astype(np.float64, copy=False)
        if form != "rational" or size % 128 or not 0 < size <= 1 << 20:
            raise InputError(f"{name} holds numbers of an unknown type ({form}, {size} bits)")
        if name not in self.members:
            return np.zeros(count)
        data = self.array(name, f"V{size // 8}", count)
        try:
            if size == 128:
                with np.errstate(all="raise"):
                    ratios: Floats = data.view("<i8")[::2] / data.view("<u8")[1::2]
                return ratios
            fractions, which = np.unique(data, return_inverse=True)
            return np.array([_ratio(fraction.tobytes()) for fraction in fractions])[which]
        except ArithmeticError:
            raise InputError(f"{name} holds a fraction that is not a finite number") from None

    def annotations(self, group: str) -> dict[str, tuple[str, Mapping[str, Any]]]:
        """The folder and the description of each annotation, by the name that users know."""
        listed = (self.index.get("annotations") or {}).get(group) or {}
        return {
            str(entry.get("alias") or key): (f"annotations/{group}/{key}", entry)
            for key, entry in listed.items()
        }

    def actions(self, state: Indices, first_pair: Indices) -> tuple[NDArray[Any], list[str] | None]:
        count = self.number_of("choice-actions")
        if not count:
            return np.arange(len(state)) - first_pair[state], None
        label = self.indices("actions/choices/values.bin", "<u4", len(state), count)
        if (strings := self.members.get("actions/choices/strings.bin")) is None:
            used, position = np.unique(label, return_inverse=True)
            return local_actions(state, position, list(map(str, used.tolist())))
        text = strings.tobytes()
        ends = self.pointers("actions/choices/string-mapping.bin", count, len(text)).tolist()
        names = [text[ends[at] : ends[at + 1]].decode(errors="replace") for at in range(count)]
        return local_actions(state, label, names)

    def rewarded(self, pairs: PairArrays, folder: str, entry: Mapping[str, Any]) -> PairArrays:
        if entry.get("probability-type"):
            raise InputError("the rewards are random variables", "export their means")
        paid = {
            kind: self.numbers(f"{folder}/{kind}/values.bin", entry["type"], self.count[kind])
            for kind in entry["applies-to"]
        }
        reward, reward_error = paid.get("choices", pairs.reward), pairs.reward_error
        if "states" in paid:
            by_state = paid["states"][pairs.state]
            reward, reward_error = added(reward, by_state) if "choices" in paid else (by_state, 0.0)
        return pairs._replace(
            reward=reward, entry_reward=paid.get("branches"), reward_error=reward_error
        )

    def pairs(self) -> tuple[PairArrays, list[str] | None]:
        states, choices, branches = self.count.values()
        first_pair = self.pointers("state-to-choices.bin", states, choices)
        kind = self.system.get("branch-probability-type")
        matrix = Matrix(
            self.pointers("choice-to-branches.bin", choices, branches),
            self.indices("branch-to-target.bin", "<u8", branches, states),
            self.numbers("branch-to-probability.bin", kind, branches)
            if kind
            else np.ones(branches),
            (choices, states),
        )
        state = owners(first_pair)
        action, names = self.actions(state, first_pair)
        return PairArrays(state, action, matrix, np.zeros(choices)), names

    def model(self, reward: str | None, objective: str | None) -> Model:
        pairs, actions = self.pairs()
        rewards = self.annotations("rewards")
        if (chosen := assembly.chosen_reward(list(rewards), reward)) is not None:
            pairs = self.rewarded(pairs, *list(rewards.values())[chosen])
        aps = self.annotations("aps")
        check_unpacked(len(aps) * self.count["states"])
        labels = {"init": self.bits("state-is-initial.bin")}
        labels |= {name: self.bits(f"{at}/states/values.bin") for name, (at, _) in aps.items()}
        parameters = (self.index.get("file-data") or {}).get("parameters")
        extras = dict(parameters.get("mdpsolve", {})) if isinstance(parameters, dict) else {}
        if extras:
            pairs, labels = _restored(pairs, labels, extras)
        unchosen = list(rewards) if reward is None else []
        model = assembly.checker_model(
            pairs, labels, unchosen, objective, actions=actions, **extras
        )
        about = self.index.get("model-data") or {}
        texts: dict[str, Any] = {key: str(about.get(key) or "") for key in ("name", "description")}
        return replace(model, **texts)


def _ratio(fraction: bytes) -> float:
    half = len(fraction) // 2
    numerator = int.from_bytes(fraction[:half], "little", signed=True)
    return numerator / int.from_bytes(fraction[half:], "little")


def _restored(
    pairs: PairArrays, labels: dict[str, Mask], extras: dict[str, Any]
) -> tuple[PairArrays, dict[str, Mask]]:
    """Undo the writer's encoding of terminal states, and turn `extras` into a model's options."""
    if extras.pop("version") != EXTRAS_VERSION:
        raise InputError("the file was written by a newer mdpsolve", "upgrade mdpsolve")
    count = range(pairs.matrix.shape[1] + 1)[extras.pop("state_count")]
    extras["terminal"] = dict(extras["terminal"])
    if start := dict(extras.pop("start")):
        extras["start"] = np.zeros(count)
        extras["start"][list(start)] = list(start.values())
    else:
        labels["init"][:] = False
    if extras["terminal"]:
        kept = np.flatnonzero(~np.isin(pairs.state, [*extras["terminal"], count]))
        matrix = pairs.matrix.take(kept)._replace(shape=(len(kept), count))
        pairs = PairArrays(pairs.state[kept], pairs.action[kept], matrix, pairs.reward[kept])
    return pairs, {name: holds[:count] for name, holds in labels.items()}
