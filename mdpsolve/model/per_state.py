"""Checking what users give state by state: terminal values, final values and probabilities."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdpsolve.model.matrices import real_array, whole_array
from mdpsolve.numerics.arrays import SUM_TOLERANCE, Floats, as_floats
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError, whole_number
from mdpsolve.support.names import ListedNames


def terminal_numbers(terminal: Any, states: Sequence[str] | None) -> dict[int, float | None]:
    """Each terminal state's number and any value, from numbers, names, a mask or a mapping."""
    if not isinstance(terminal, Mapping):
        terminal = list(terminal) if isinstance(terminal, Set) else terminal
        listed = np.atleast_1d(() if terminal is None else terminal)
        listed = np.flatnonzero(listed) if listed.dtype == bool else listed
        if len(terminal := dict.fromkeys(listed.tolist())) < len(listed):
            raise InputError("terminal lists a state twice", "give a mask the type bool")
    if any(isinstance(state, str) for state in terminal):
        names = ListedNames(map(str, () if states is None else states))
        return {names.require(str(state), "state"): value for state, value in terminal.items()}
    return dict(terminal)


def terminal_values(rows: Rows, terminal: Mapping[int, float | None], sign: float) -> Floats:
    """Each state's value if terminal, once the states without pairs are seen to be those named."""
    named = whole_array(list(terminal), "terminal")
    without_pairs = np.flatnonzero(rows.terminal())
    if len(stray := np.setdiff1d(without_pairs, named)):
        raise InputError(f"state {stray[0]} has no action", "give it one, or list it in terminal=")
    if len(stray := np.setdiff1d(named, without_pairs)):
        raise InputError(f"terminal state {stray[0]} has actions or is out of range")
    values = np.zeros(rows.state_count)
    stated = real_array([value or 0.0 for value in terminal.values()], "terminal")
    values[named] = sign * stated + 0.0
    return by_state(rows, values, "terminal") if terminal else values


def by_state(rows: Rows, numbers: ArrayLike, what: str) -> Floats:
    """A finite number for each state."""
    array = real_array(numbers, what)
    if array.shape not in [(), (rows.state_count,)] or not np.isfinite(array).all():
        raise InputError(f"{what} must be a finite number for each of {rows.state_count} states")
    return np.broadcast_to(array, rows.state_count).copy()


def probabilities_of(rows: Rows, given: Any, what: str) -> Floats:
    """Each state's probability, from a state's number, a mapping from those, or an array."""
    if np.ndim(given) == 0:
        by_number = given if isinstance(given, Mapping) else {np.asarray(given).item(): 1.0}
        given = np.zeros(rows.state_count)
        for state, probability in by_number.items():
            number = whole_number(f"the state in {what}", state, 0, rows.state_count - 1)
            given[number] += probability
    probabilities = by_state(rows, given, what)
    if probabilities.min() < 0 or abs(probabilities.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"{what} must be a state's number, or probabilities that sum to 1")
    return as_floats(probabilities / probabilities.sum())
