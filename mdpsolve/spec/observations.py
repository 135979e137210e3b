"""What is seen after each action and arrival, which makes a table a POMDP."""

from collections.abc import Iterator

import numpy as np

from mdpsolve.model.process import Observations
from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.form import Form
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import ANY, Source
from mdpsolve.support.names import ListedNames, Names

MAX_CELLS = 200_000_000


def read_observations(form: Form, node: Node, arrivals: tuple[Integers, Integers]) -> Observations:
    """The probabilities by action, arrival state and observation, given the possible arrivals.

    The end of an episode is seen by itself, so a terminal state's probabilities are all 0.
    """
    source = form.source
    stated = [
        (actions, states, seen)
        for actions, by_state in _level(source, node, form.actions, "action")
        for states, seen in _level(source, by_state, form.states, "state")
    ]
    spelt = [source.outcomes(seen, "an observation") for _, _, seen in stated]
    names = ListedNames(dict.fromkeys(name for seen in spelt for name in seen if name != ANY))
    shape = len(form.actions), len(form.states), len(names)
    if not 0 < shape[0] * shape[1] * shape[2] <= MAX_CELLS:
        cause = "there are {:,} actions, {:,} states and {:,} observations".format(*shape)
        raise source.error(cause, f"keep their product from 1 to {MAX_CELLS:,}", node.key_line)
    # An arrival that cannot happen need not be stated.
    probability, covered = np.full(shape, 1 / len(names)), np.zeros(shape[:2], bool)
    for (actions, states, leaf), seen in zip(stated, spelt, strict=True):
        covered[np.ix_(actions, states)] = True
        if ANY in seen:
            seen = {name: seen.get(name, seen[ANY]) for name in names}
        with source.noting():
            row = np.zeros(len(names))
            weights = source.probabilities(seen, "these observations", leaf.key_line)
            for name, weight in weights.items():
                row[names.require(name, "observation")] = weight
            probability[np.ix_(actions, states)] = row
    probability[:, form.terminal] = 0
    known = (arrivals[0] >= 0) & (arrivals[1] >= 0)
    possible = np.zeros_like(covered)
    possible[arrivals[0][known], arrivals[1][known]] = True
    for action, state in np.argwhere(possible & ~covered & ~form.terminal):
        cause = f"nothing is observed when '{form.actions[action]}' ends in '{form.states[state]}'"
        source.fault(cause, 'add it, or a "*" for all that are not listed', node.key_line)
    return Observations(names, probability)


def _level(source: Source, node: Node, names: Names, kind: str) -> Iterator[tuple[Integers, Node]]:
    """The positions that each key stands for, and what is under it."""
    named = source.mapping(node, f"observations by {kind}")
    listed = []
    for name, below in named.items():
        if name != ANY:
            with source.noting():
                listed.append((source.position(name, names, kind, below.key_line), below))
    yield from ((np.array([position]), below) for position, below in listed)
    if ANY in named:
        yield np.delete(np.arange(len(names)), [position for position, _ in listed]), named[ANY]
