"""Reading Storm's explicit DRN format."""

import gzip
import io
import lzma
import os
import re
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mdpsolve.formats import assembly
from mdpsolve.formats.assembly import added, chosen_reward, local_actions
from mdpsolve.model.matrices import Matrix, PairArrays
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import is_one, owners
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import Unpacker, read_text
from mdpsolve.support.names import made_distinct

_Lines = Iterator[tuple[int, str]]

_UNSUPPORTED = {
    "CTMC": assembly.CONTINUOUS,
    "MA": assembly.CONTINUOUS,
    "MARKOV AUTOMATON": assembly.CONTINUOUS,
    "POMDP": assembly.HIDDEN,
    "SMG": assembly.PLAYERS,
}
_UNPACKERS: dict[str, Unpacker] = {".gz": gzip.open, ".xz": lzma.open}
_UNNAMED = "default"
_REWARD_NAMES = re.compile(r"@reward_models[^\r\n]*(?:\r\n?|\n)([^\r\n]*)")
_FIRST_REWARDS = re.compile(r"[\r\n][ \t]*(?:state|action) [^\[\r\n\"]*\[([^\]\r\n]*)\]")
_LABEL = re.compile(r'"([^"]*)"|(\S+)')
_REWARDS = re.compile(r'((?:"[^"]*"|[^"\[])*+)\[(.*)\]([^\]]*)')


def read_drn(path: str, reward: str | None = None, objective: str | None = None) -> Model:
    """An MDP or a Markov chain, with the reward of this name or its only one."""
    try:
        text = read_text(path, unpacker=_UNPACKERS.get(os.path.splitext(path)[1].lower()))
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        cause = f"the compressed file is truncated or corrupt ({error})"
        raise InputError(cause, "copy or export it again") from None
    lines = enumerate(io.StringIO(text, newline=None), 1)
    header = _header(lines)
    names = _reward_names(header, text)
    body = _Body(header, len(names), chosen_reward(names or [""], reward))
    body.read(lines)
    state_count, pair_count = len(body.first_pair) - 1, len(body.label)
    for key, found in (("nr_states", state_count), ("nr_choices", pair_count)):
        if (stated := "".join(header.get(key, [str(found)]))) != str(found):
            cause = f"@{key} is {stated[:30]}, but the file holds {found}"
            raise InputError(cause, "check that the file is complete")
    if state_count and body.first_pair[-2] == pair_count:
        raise InputError("the last state has no action", "check that the file is complete")
    state = owners(np.asarray(body.first_pair))
    action, actions = local_actions(state, np.asarray(body.label), list(body.action_names))
    matrix = Matrix(
        np.asarray(body.first_entry),
        np.asarray(body.successor),
        np.asarray(body.probability),
        (pair_count, state_count),
    )
    sums = np.bincount(owners(matrix.indptr), matrix.data, pair_count)
    if len(wrong := np.flatnonzero(~is_one(sums))):
        cause = f"this action's probabilities sum to {sums[wrong[0]]:.9g}, not 1"
        raise InputError(cause, "check that the file is complete", line=body.line[wrong[0]])
    paid, reward_error = added(np.asarray(body.state_reward)[state], np.asarray(body.pair_reward))
    labels = {name: np.zeros(state_count, bool) for name in body.labelled}
    for name, states in body.labelled.items():
        labels[name][states] = True
    pairs = PairArrays(state, action, matrix, paid, reward_error=reward_error)
    unchosen = names if reward is None else []
    return assembly.checker_model(pairs, labels, unchosen, objective, actions=actions or None)


def _reward_names(header: dict[str, list[str]], text: str) -> list[str]:
    """Storm puts a space after each name, so a reward without one shows only as a further space.

    Editors add and trim spaces, so it is the first list of rewards that says if there is one.
    """
    names = " ".join(header.get("reward_models", [])).split()
    first = _FIRST_REWARDS.search(text) if names else None
    if first and first[1].count(",") == len(names) and (line := _REWARD_NAMES.search(text)):
        names.insert([*line[1].split(" "), ""].index(""), made_distinct([*names, _UNNAMED])[-1])
    return names


def _header(lines: _Lines) -> dict[str, list[str]]:
    """The lines under each @key, up to @model."""
    header: dict[str, list[str]] = {}
    values = None
    for number, line in lines:
        text = line.strip()
        if text == "@model":
            break
        if text.startswith("@"):
            key, _, value = text[1:].partition(":")
            values = header[key.strip()] = [value.strip()] if value.strip() else []
        elif text and not text.startswith("//"):
            if values is None:
                raise InputError(f"expected '@type', but found '{text[:60]}'", line=number)
            values.append(text)
    else:
        raise InputError("there is no '@model' line", "check that the file is complete")
    kind = " ".join(header.get("type", [])).upper()
    if kind in _UNSUPPORTED:
        raise InputError(*_UNSUPPORTED[kind])
    if kind not in ("MDP", "DTMC") or "nr_states" not in header:
        raise InputError("the header needs '@type: MDP' or '@type: DTMC', and '@nr_states'")
    if parameters := " ".join(header.get("parameters", [])).split():
        cause = f"the model has parameters ({', '.join(parameters[:12])})"
        raise InputError(cause, "export it with a number in the place of each")
    if "interval" in "".join(header.get("value_type", [])).lower():
        raise InputError(*assembly.INTERVALS)
    return header


class _Body:
    """The states, actions and transitions after @model."""

    def __init__(self, header: dict[str, list[str]], reward_count: int, chosen: int | None) -> None:
        # The only reward of a file may have no name.
        self.reward_count, self.chosen = max(reward_count, 1), chosen
        definitions = (line.partition(":") for line in header.get("placeholders", []))
        self.placeholders = {name.strip(): value for name, _, value in definitions}
        self.first_pair, self.first_entry = array("q"), array("q")
        self.label, self.line, self.successor = array("q"), array("q"), array("q")
        self.state_reward, self.pair_reward, self.probability = array("d"), array("d"), array("d")
        self.action_names: dict[str, int] = {}
        self.labelled: dict[str, list[int]] = defaultdict(list)

    def read(self, lines: _Lines) -> None:
        in_action = False
        for number, line in lines:
            word, _, rest = (text := line.strip()).partition(" ")
            try:
                if word == "state":
                    self.state(rest)
                    in_action = False
                elif word == "action" and self.first_pair:
                    name, reward = self.split_reward(rest)
                    name, names = name.strip().removeprefix("__NOLABEL__"), self.action_names
                    self.label.append(names.setdefault(name, len(names)))
                    self.pair_reward.append(reward)
                    self.first_entry.append(len(self.successor))
                    self.line.append(number)
                    in_action = True
                elif in_action and text[:1].isdigit():
                    target, _, probability = text.partition(":")
                    self.successor.append(int(target))
                    self.probability.append(self.number(probability))
                elif text and not text.startswith("//"):
                    raise ValueError
            except InputError as error:
                raise InputError(*error.faults[0][:2], line=number) from None
            except (ValueError, ArithmeticError):
                fix = "write 'state N', then 'action NAME', then 'NEXT : PROBABILITY'"
                raise InputError(f"cannot read '{text[:60]}'", fix, line=number) from None
        self.first_pair.append(len(self.label))
        self.first_entry.append(len(self.successor))

    def state(self, text: str) -> None:
        text, reward = self.split_reward(text)
        index, _, labels = text.strip().partition(" ")
        state = len(self.first_pair)
        if int(index) != state:
            raise InputError(f"expected state {state}, but found {index[:30]}")
        self.first_pair.append(len(self.label))
        self.state_reward.append(reward)
        for quoted, bare in _LABEL.findall(labels):
            self.labelled[quoted or bare].append(state)

    def split_reward(self, text: str) -> tuple[str, float]:
        """A line without its list of rewards, and the chosen one of them."""
        if "[" not in text or not (match := _REWARDS.fullmatch(text)):
            return text, 0.0
        if "[" in match[2]:
            raise InputError(*assembly.INTERVALS)
        rewards = match[2].split(",")
        if len(rewards) != self.reward_count:
            raise InputError(f"there are {len(rewards)} rewards here, not {self.reward_count}")
        reward = 0.0 if self.chosen is None else self.number(rewards[self.chosen])
        return f"{match[1]} {match[3]}", reward

    def number(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            if "[" in text:
                raise InputError(*assembly.INTERVALS) from None
            text = self.placeholders.get(text.strip(), text)
            numerator, slash, denominator = text.partition("/")
            return float(Fraction(int(numerator), int(denominator)) if slash else text)
