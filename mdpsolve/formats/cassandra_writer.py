"""Writing Cassandra's .mdp and .pomdp files, in the plainest form that other readers take."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from mdpsolve.formats.cassandra import OWN_COMMENT
from mdpsolve.formats.encoding import Feature, check_held, notice, tell_of_end, without_terminals
from mdpsolve.formats.overlay import MAX_CELLS
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.names import Names, made_distinct

_HOLDS = (Feature.OBSERVATIONS, Feature.START)
_KEYWORDS = (
    *("discount", "values", "states", "actions", "observations", "T", "O", "R", "uniform"),
    *("identity", "reward", "cost", "start", "include", "exclude", "reset"),
)


def write_mdp(model: Model, file: BinaryIO) -> None:
    if model.observations is not None:
        fix = f"convert to .pomdp, or drop them with {option('fully_observable')}"
        raise InputError("a .mdp file cannot hold observations", fix)
    _write(model, file, ".mdp")


def write_pomdp(model: Model, file: BinaryIO) -> None:
    if model.observations is None:
        raise InputError("a .pomdp file needs observations", "convert to .mdp")
    _write(model, file, ".pomdp")


def _write(model: Model, file: BinaryIO, suffix: str) -> None:
    check_held(model, suffix, [part for part in Feature if part not in _HOLDS])
    encoded = without_terminals(model)
    tell_of_end(model, encoded)
    if model.rows.pair_count < (~model.rows.terminal()).sum() * len(model.actions):
        notice("each state must have every action: one that it lacks repeats its first")
    file.writelines(f"{line}\n".encode() for line in _lines(encoded))


def _lines(model: Model) -> Iterator[str]:
    rows, seen = model.rows.merged(), model.observations
    pair = _pair_table(model)
    yield from (f"# {line}" for line in f"{model.name}\n{model.description}".strip().splitlines())
    yield f"discount: {_decimals(np.array([model.discount]))[0]}"
    yield f"values: {'reward' if model.objective == Objective.MAXIMIZE else 'cost'}"
    axes = {"states": model.states, "actions": model.actions}
    axes |= {"observations": seen.names} if seen else {}
    legal = {kind: _legal(names, kind) for kind, names in axes.items()}
    for kind, names in legal.items():
        yield f"{kind}: {len(names) if names[0] == '0' else ' '.join(names)}"
    states, actions = legal["states"], legal["actions"]
    if model.start is not None:
        yield _start(model.start, states, hidden=seen is not None)
    ends, successor = rows.first_entry.tolist(), rows.successor.tolist()
    probabilities, rewards = _decimals(rows.probability), _decimals(model.sign * rows.reward + 0.0)
    anything = " : * : *" if seen else " : *"
    for state, pairs in zip(states, pair.tolist(), strict=True):
        yield ""
        for action, at in zip(actions, pairs, strict=True):
            for entry in range(ends[at], ends[at + 1]):
                yield f"T: {action} : {state} : {states[successor[entry]]} {probabilities[entry]}"
            if rewards[at] != "0.0":
                yield f"R: {action} : {state}{anything} {rewards[at]}"
    if seen:
        yield ""
        # A state that an action never leads to may have no observations, but the format needs some.
        filled = seen.probability.copy()
        filled[..., 0] += ~filled.any(axis=2)
        for (a, s, o), probability in zip(
            np.argwhere(filled).tolist(), _decimals(filled[filled != 0]), strict=True
        ):
            yield f"O: {actions[a]} : {states[s]} : {legal['observations'][o]} {probability}"


def _start(probabilities: Floats, states: list[str], hidden: bool) -> str:
    if hidden:
        return f"start: {' '.join(_decimals(probabilities))}"
    if np.count_nonzero(probabilities) == 1:
        return f"start: {states[probabilities.argmax()]}"
    notice("an MDP in this format has one start state: only mdpsolve reads this start back")
    return f"{OWN_COMMENT}start: {' '.join(_decimals(probabilities))}"


def _pair_table(model: Model) -> Integers:
    """The pair that stands for each action in each state."""
    rows, action_count = model.rows, len(model.actions)
    cells = rows.state_count * action_count
    if cells <= MAX_CELLS:
        pair = np.repeat(rows.first_pair[:-1, None], action_count, axis=1)
        pair[rows.pair_state(), model.pair_action] = np.arange(rows.pair_count)
        cells = int(np.diff(rows.first_entry)[pair].sum())
    if cells > MAX_CELLS:
        cause = f"with every action in every state, the model is over {MAX_CELLS:,} transitions"
        raise InputError(cause, "convert to .npz")
    return pair


def _legal(names: Names, kind: str) -> list[str]:
    """Names that begin with a letter, hold no sign but - and _, and are no keyword."""
    given = list(names)
    if all(name == str(position) for position, name in enumerate(given)):
        return given
    spelt = (re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in given)
    begun = (name if name[:1].isalpha() else f"{kind[0]}{name}" for name in spelt)
    legal = made_distinct([*_KEYWORDS, *begun], "_")[len(_KEYWORDS) :]
    if changed := next((both for both in zip(given, legal, strict=True) if both[0] != both[1]), ()):
        notice(f"{kind} are renamed to suit the format: {changed[0]!r} is now {changed[1]}")
    return legal


def _decimals(numbers: Floats) -> list[str]:
    """Exact text without exponents, which some readers lack."""
    values, which = np.unique(numbers, return_inverse=True)
    texts = [
        text if "e" not in (text := repr(value)) else np.format_float_positional(value, trim="0")
        for value in values.tolist()
    ]
    return [texts[at] for at in which.tolist()]
