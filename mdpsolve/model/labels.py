"""Following the labels of pandas' Series and DataFrames, which NumPy would drop."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpsolve.model.stacking import indices_of
from mdpsolve.numerics.arrays import Integers
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import first_few


def is_labelled(given: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(given, pandas.Series | pandas.DataFrame)


@dataclass
class LabelAxis:
    """The states or the actions. If they have no names yet, the first labels met name them."""

    kind: str
    names: Sequence[str] | None

    def positions(self, labels: Any, what: str, some: bool = False) -> Integers:
        """Where each label belongs: by name, or else by number. `some` may leave names out."""
        texts = list(map(str, labels))
        numbers = np.asarray(labels, np.int64) if labels.dtype.kind in "iu" else None
        if len(set(texts)) < len(texts):
            twice = Counter(texts).most_common(1)[0][0]
            raise InputError(f"{what} has the label '{twice}' twice", "give each label once")
        whole = numbers is not None and np.array_equal(np.sort(numbers), np.arange(len(texts)))
        if self.names is None:
            self.names = [str(at) for at in range(len(texts))] if whole else texts
        known = {str(name): at for at, name in enumerate(self.names)}
        strays, complete = [each for each in texts if each not in known], len(texts) == len(known)
        if not strays and (complete or some):
            return np.array([known[each] for each in texts], np.int64)
        if numbers is not None and whole and complete:
            return numbers
        missing = sorted(known.keys() - texts, key=known.__getitem__)
        cause = (
            f"has labels that are no {self.kind}s: {first_few(strays, len(strays))}"
            if strays
            else f"has no label for the {self.kind}s {first_few(missing, len(missing))}"
        )
        fix = f"label it by the {self.kind}s ({first_few(known, len(known))}), or pass .to_numpy()"
        raise InputError(f"{what} {cause}", fix)


def arranged(given: Any, what: str, *axes: LabelAxis | None) -> Any:
    """An array, or lists of such, with its last dimensions in the order of these axes."""
    if not is_labelled(given):
        nested = isinstance(given, list | tuple) and holds_labels(given)
        return [arranged(each, what, *axes) for each in given] if nested else given
    array = given.to_numpy()
    for at, (labels, axis) in enumerate(zip(given.axes, (None, *axes)[-array.ndim :], strict=True)):
        if axis is not None:
            array = array.take(np.argsort(axis.positions(labels, what)), axis=at)
    return array


def holds_labels(given: Any) -> bool:
    """Whether this is labelled, or is a list that holds something labelled."""
    if "pandas" in sys.modules and isinstance(given, list | tuple) and given:
        return not np.isscalar(given[0]) and any(map(holds_labels, given))
    return is_labelled(given)


def of_arrays(
    transitions: Any, rewards: Any, options: dict[str, Any], layout: str
) -> tuple[Any, Any]:
    """The arguments of `from_arrays` without their labels, and `options` changed to match."""
    if not any(map(holds_labels, [transitions, rewards, *options.values()])):
        return transitions, rewards
    first, *others = indices_of(layout)
    if is_labelled(transitions):
        fix = f"give a list of them, one for each {first}"
        raise InputError("the transitions are one table", fix)
    states, actions = (
        LabelAxis("state", options.get("states")),
        LabelAxis("action", options.get("actions")),
    )
    inner = [actions if index == "action" else states for index in others]
    transitions = arranged(transitions, "transitions", *inner)
    by_dimensions = {1: [states], 2: [states, actions]}
    rewards = arranged(rewards, "rewards", *by_dimensions.get(_depth(rewards), inner))
    count = len(transitions) if first == "state" else _width(next(iter(transitions), ()))
    _of_options(options, states, count)
    options["actions"] = actions.names
    return transitions, rewards


def of_pairs(given: dict[str, Any], options: dict[str, Any]) -> list[Any]:
    """The first four arguments of `from_pairs` without their labels, and `options` likewise."""
    if not any(map(holds_labels, [*given.values(), *options.values()])):
        return list(given.values())
    states, arrays = LabelAxis("state", options.get("states")), dict(given)
    arrays["transitions"] = arranged(given["transitions"], "transitions", None, states)
    indexes = {what: each.index for what, each in given.items() if is_labelled(each)}
    first = next(iter(indexes.values()), None)
    for what, index in indexes.items():
        array = np.asarray(arrays[what])
        if index.nlevels == 2 and what not in ("state", "action") and "state" not in indexes:
            array = array[_pair_order(index, what, arrays, states.names, options.get("actions"))]
        elif not index.equals(first):
            rows = LabelAxis("row", list(map(str, first)))  # type: ignore[arg-type]
            array = array[np.argsort(rows.positions(index, what))]
        arrays[what] = array
    _of_options(options, states, _width(arrays["transitions"]))
    return list(arrays.values())


def _pair_order(
    index: Any, what: str, arrays: dict[str, Any], states: Any, actions: Any
) -> Integers:
    """The row of each pair, where rows are labelled by state and action."""
    pairs = list(
        zip(*(np.asarray(arrays[key]).tolist() for key in ("state", "action")), strict=False)
    )
    rows = {(str(state), str(action)): row for row, (state, action) in enumerate(index)}
    for names in [(states, actions), (states, None), (None, actions), (None, None)]:
        order = [rows.get(tuple(map(_name, pair, names)), -1) for pair in pairs]  # type: ignore[arg-type]
        if len(order) == len(index) and min(order, default=0) >= 0:
            return np.array(order, np.int64)
    raise InputError(
        f"the labels of {what} are not the pairs in state and action",
        "name them with states= and actions=, or pass .to_numpy()",
    )


def _name(number: int, names: Sequence[str] | None) -> str:
    return str(names[number] if names is not None and number in range(len(names)) else number)


def _of_options(options: dict[str, Any], states: LabelAxis, count: int) -> None:
    if states.names is None:
        # Labels on a few states cannot say what the order of all of them is.
        states.names = list(map(str, range(count)))
    options["states"] = states.names
    options["final_reward"] = arranged(options.get("final_reward"), "final_reward", states)
    for what in ("start", "terminal"):
        given: Any = options.get(what)
        if not is_labelled(given):
            continue
        if given.ndim != 1:
            raise InputError(f"{what} is a table", "give one of its columns")
        kind, numbered = given.dtype.kind, given.index.dtype.kind in "iu"
        if what == "terminal" and kind not in "bf" and (numbered or kind not in "iu"):
            options[what] = given.tolist()  # a column that lists the states
            continue
        positions = states.positions(given.index, what, some=True)
        if what == "terminal" and kind == "b":
            options[what] = positions[given.to_numpy(bool)]
        else:
            options[what] = dict(zip(positions.tolist(), given.tolist(), strict=True))


def _depth(given: Any) -> int:
    if isinstance(given, list | tuple) and given:
        return 1 + _depth(given[0])
    return int(getattr(given, "ndim", 0))


def _width(matrix: Any) -> int:
    if isinstance(matrix, list | tuple) and matrix:
        matrix = matrix[0]
    return int(np.shape(matrix)[-1]) if np.ndim(matrix) else 0
