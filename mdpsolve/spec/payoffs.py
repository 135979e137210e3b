"""What a table's `rewards` or `reward_rate` pays each outcome, by state, action and next state."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Integers, Mask
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import ANY, Source
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import Names

Decimals = NDArray[np.object_]

_ZERO = Decimal(0)


class Payoffs(NamedTuple):
    """A table's `pairs` of state and action have `widths` outcomes each, which lead `to`."""

    source: Source
    states: Names
    actions: Names
    terminal: Mask
    pairs: list[tuple[int, int]]
    widths: Integers
    to: Integers
    # Works out a text, given its line and file.
    number: Callable[[str, int | None, str], Decimal]

    def read(
        self, node: Node, depth: int = 3, padded: bool = False
    ) -> tuple[Decimals, dict[int, Decimal]]:
        """Each outcome's payoff, and the values that are given to terminal states.

        A `padded` table has a cell for every action, so there a 0 or an infinity says nothing.
        """
        tree = self._tree(node, 0, depth)
        values = self._checked(node.value, tree, padded) if isinstance(node.value, dict) else {}
        by_pair = [_below(_below(tree, state), action) for state, action in self.pairs]
        paid = np.repeat(np.fromiter(by_pair, object, len(by_pair)), self.widths)
        if any(isinstance(each, dict) for each in by_pair):
            paid = np.fromiter(map(_below, paid, self.to.tolist()), object, len(paid))
        return paid, values

    def _tree(self, node: Node, level: int, depth: int) -> Any:
        """A number, or a mapping from positions (and "*") to such trees."""
        source = self.source
        if not isinstance(node.value, dict) or level == depth:
            return self.number(source.text(node, "a reward"), node.line, source.file)
        names, kind = (self.actions, "action") if level == 1 else (self.states, "state")
        tree = {}
        for name, below in node.value.items():
            try:
                key = name if name == ANY else source.position(name, names, kind, below.key_line)
                tree[key] = self._tree(below, level + 1, depth)
            except InputError as error:
                if level == 0 and name in self.actions and name not in self.states:
                    fix = f'to pay for an action in every state, write "*": {{{name}: ...}}'
                    error.faults = [error.faults[0]._replace(fix=fix)]
                source.note(error.faults)
        return tree

    def _checked(self, named: dict[str, Node], tree: Any, padded: bool) -> dict[int, Decimal]:
        """The terminal states' values. Rewards for actions that a state lacks are faults."""
        pairs, values = set(self.pairs), {}
        for name, node in named.items():
            if (state := self.states.find(name)) is None or state not in tree:
                continue
            if padded and isinstance(paid := tree[state], dict):
                tree[state] = {
                    action: each
                    for action, each in paid.items()
                    if action == ANY or (state, action) in pairs or not _is_padding(each)
                }
                if not tree[state]:
                    continue
            if not isinstance(node.value, dict):
                if self.terminal[state]:
                    values[state] = tree[state]
            elif self.terminal[state]:
                cause = f"the terminal state '{name}' has no actions to pay for"
                self.source.fault(cause, "give it one number, its value", node.line)
            else:
                for action in tree[state]:
                    if action != ANY and (state, action) not in pairs:
                        cause = f"the state '{name}' has no action '{self.actions[action]}'"
                        line = node.value[self.actions[action]].key_line
                        self.source.fault(cause, "add it under transitions, or remove it", line)
        return values


def _is_padding(tree: Any) -> bool:
    if isinstance(tree, dict):
        return all(map(_is_padding, tree.values()))
    return not tree or bool(tree.is_infinite())


def _below(tree: Any, position: int) -> Any:
    return tree.get(position, tree.get(ANY, _ZERO)) if isinstance(tree, dict) else tree
