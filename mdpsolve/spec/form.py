"""What a table, a grid and rules each provide, so that one reader can make a model of any."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.timing import Timing
from mdpsolve.model.transitions import Storage, Stored
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Integers, Mask, pointers
from mdpsolve.numerics.rows import Rows
from mdpsolve.spec.memory import Solving
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import ANY, Source
from mdpsolve.support.names import Names

if TYPE_CHECKING:
    from mdpsolve.model.implicit import Timeline


class RowBlock(NamedTuple):
    """The rows of some states: how many pairs each has, and how many entries each pair has."""

    pair_counts: Integers
    action: Integers
    reward: Floats
    entry_counts: Integers
    successor: Integers
    probability: Floats
    # As in Rows.
    reward_error: Floats = NOTHING
    timing: Timing | None = None


class Part(NamedTuple):
    """The rows of a range of states. Successors and actions are numbered as in the whole model."""

    rows: Rows
    pair_action: NDArray[np.int32]
    rounding: float = 4 * ROUNDOFF
    timing: Timing | None = None

    def fields(self) -> dict[str, Any]:
        """As those of a model."""
        stored = Stored(self.rows, self.pair_action)
        return {"transitions": stored, "rounding": self.rounding, "timing": self.timing}


class Form(ABC):
    """A spec that has been checked, whose rows can be built for any range of its states."""

    source: Source
    states: Names
    actions: Names
    terminal: Mask
    # With costs negated.
    terminal_value: Floats
    # The terminal states that are worth -inf, which the model holds as dead ends.
    fatal: Mask | None = None
    # Whether a part takes less time and memory than the whole.
    builds_in_parts = True
    # Whether its rows come with a timing.
    is_timed = False
    time: Timeline | None = None
    solving = Solving()
    storage = Storage.AUTO

    @property
    def is_implicit(self) -> bool:
        """Whether its model works its rows out only when they are asked for."""
        return False

    @abstractmethod
    def part(self, first: int, stop: int) -> Part:
        """The rows of states first..stop."""

    def marks(self, fractions: Floats) -> Integers:
        """The states before which about these fractions of the rows lie."""
        return (fractions * len(self.states)).astype(np.int64)

    def whole(self, part: Part, used: Mask | None = None) -> dict[str, Any]:
        """The fields of the model that depend on the form, given every state's rows.

        If those lack some pairs, `used` marks the actions that any pair has.
        """
        values = self.terminal_value
        return part.fields() | {
            "states": self.states,
            "actions": self.actions,
            "terminal_value": values if self.fatal is None else np.where(self.fatal, 0.0, values),
        }

    def built(self) -> dict[str, Any]:
        """Those fields, with every state's rows built now, unless the model is implicit."""
        self.storage.require_rules(self.source.file)
        return self.whole(self.part(0, len(self.states)))

    def start(self, node: Node | None) -> Floats | None:
        """The probability of starting in each state."""
        if node is None:
            return None
        source, weights = self.source, np.zeros(len(self.states))
        named = source.outcomes(node, "start")
        for name, probability in source.probabilities(named, "start", node.line).items():
            with source.noting():
                state = source.position(name, self.states, "state", named[name].key_line)
                weights[state] += probability
        return weights

    def final_value(self, node: Node) -> Floats:
        """What each state is worth when the horizon runs out, in the user's units."""
        source = self.source
        named = dict(node.value) if isinstance(node.value, dict) else {ANY: node}
        others = source.number(named.pop(ANY), "the final value") if ANY in named else 0
        values = np.where(self.terminal, 0.0, float(others))
        for name, value in named.items():
            with source.noting():
                state = source.position(name, self.states, "state", value.key_line)
                if self.terminal[state]:
                    cause = f"'{name}' is terminal, so it keeps its own value at the horizon"
                    raise source.error(cause, "remove it here", value.key_line)
                values[state] = source.number(value, "a final value")
        return values


def joined(blocks: Iterable[RowBlock], states: int, pairs: int, entries: int) -> Part:
    """Blocks end to end, given guesses of their total sizes, without ever holding two copies."""
    sizes = [states, pairs, pairs, pairs, entries, entries]
    kinds = [np.uint32, np.int32, np.float64, np.uint32, np.uint32, np.float64]
    arrays: list[Any] = [np.empty(size, kind) for size, kind in zip(sizes, kinds, strict=True)]
    used = [0] * len(arrays)
    errors, timings = NOTHING, []
    for block in blocks:
        timings += [block.timing] if block.timing else []
        if block.reward_error.any():
            begin, end = used[2], used[2] + len(block.reward)
            if end > len(errors):
                errors = np.append(errors, np.zeros(max(pairs, end + end // 8) - len(errors)))
            errors[begin:end] = block.reward_error
        for field, (array, values) in enumerate(zip(arrays, block[:6], strict=True)):
            end = used[field] + len(values)
            if end > len(array):
                array.resize(end + end // 8, refcheck=False)
            array[used[field] : end] = values
            used[field] = end
    for array, size in zip(arrays, used, strict=True):
        array.resize(size, refcheck=False)
    pair_counts, action, reward, entry_counts, successor, probability = arrays
    rows = Rows.of(pointers(pair_counts), pointers(entry_counts), successor, probability, reward)
    if len(errors):
        errors.resize(rows.pair_count, refcheck=False)
    timing = Timing.joined(timings) if timings else None
    return Part(rows._replace(reward_error=errors), action, timing=timing)
