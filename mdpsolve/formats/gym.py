"""Gymnasium environments that list their transitions in `P`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from inspect import signature
from numbers import Real
from typing import Any

import numpy as np

from mdpsolve.formats.assembly import Pairs, assembled
from mdpsolve.model.matrices import Matrix
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import pointers
from mdpsolve.spec.evaluate import constant_number
from mdpsolve.spec.nodes import Node, parse_yaml
from mdpsolve.spec.source import FLAGS
from mdpsolve.support.errors import InputError


def read_named_environment(name: str, settings: Mapping[str, Any]) -> Model:
    """The environment that `gymnasium.make(name, **settings)` gives. Text is read as in specs."""
    try:
        import gymnasium
    except ImportError:
        fix = "install it with: pip install gymnasium"
        raise InputError("this model needs Gymnasium", fix) from None
    settings = {
        key: _plain(parse_yaml(value, f"the value set for {key}"))
        if isinstance(value, str)
        else value
        for key, value in settings.items()
    }
    try:
        with warnings.catch_warnings(action="ignore"):
            env = gymnasium.make(name, **settings)
    except Exception as error:  # an environment's constructor may raise anything
        raise InputError(f"Gymnasium cannot make it: {error}") from None
    with closing(env):
        _check_kinds(env.unwrapped, settings)
        return replace(_model(env, {}), params=dict(settings))


def _plain(node: Node) -> Any:
    """A truth value, None, a number such as 1/3 or 80%, text, or a list or mapping of them."""
    if isinstance(node.value, dict):
        return {key: _plain(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return list(map(_plain, node.value))
    if node.style:
        return node.value
    if (word := node.value.lower()) in FLAGS or word in ("null", "~", "none"):
        return FLAGS.get(word)
    try:
        number = constant_number(node.value)
    except InputError:
        return node.value
    return int(number) if number.denominator == 1 else float(number)


def _check_kinds(env: Any, settings: Mapping[str, Any]) -> None:
    """An environment takes any text for true, so a setting must be of its default's kind."""
    for name, parameter in signature(type(env)).parameters.items():
        value = settings.get(name, default := parameter.default)
        if isinstance(default, bool) and value not in (True, False):
            raise InputError(f"{name} is set to {value!r}", "give true or false")
        if isinstance(default, Real) and isinstance(value, str):
            raise InputError(f"{name} is set to {value!r}", "give a number")


def read_environment(env: Any, **options: Any) -> Model:
    """The model behind an environment. The options are those of `Model.from_pairs`.

    States and actions keep their numbers. A state that is entered only as an episode terminates
    is terminal. Other terminating steps lead to an extra last state, `end`.
    """
    model = _model(env, options)
    if model.unposed:
        raise InputError("no discount is given", "pass discount= or horizon=")
    return model


def _model(env: Any, options: Mapping[str, Any]) -> Model:
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P"):
        fix = "use one with a table P, such as FrozenLake-v1, CliffWalking-v1 or Taxi"
        raise InputError("the environment does not list its transitions", fix)
    if getattr(inner, "fickle_passenger", False):
        raise InputError("P leaves out the fickle passenger's change of mind", "turn that off")
    try:
        listed = [(s, a, list(row)) for s, rows in _items(inner.P) for a, row in _items(rows)]
        state, action = np.array([pair[:2] for pair in listed], np.int64).T
        outcomes = [outcome for _, _, row in listed for outcome in row]
        chance, successor, reward, terminated = np.array(outcomes, np.float64).T.copy()
        count = len(inner.P)
        start = getattr(inner, "initial_state_distrib", None)
        start = None if start is None else np.asarray(start, np.float64).reshape(count)
        if not np.isin(np.r_[state, successor], np.arange(count)).all():
            raise ValueError("a state is out of range")
    except (TypeError, ValueError) as error:
        fix = "P[state][action] must list (probability, next state, reward, terminated)"
        raise InputError(f"the environment's P cannot be read ({error})", fix) from None
    target, ends, widths = successor.astype(np.int64), terminated != 0, [len(p[2]) for p in listed]

    terminal = np.zeros(count, bool)
    terminal[target[ends & (chance > 0)]] = True
    terminal[target[~ends & (chance > 0)]] = False
    if start is not None:
        terminal &= start == 0
    else:  # an episode may begin anywhere, so only a state that earns nothing can be closed
        terminal[np.repeat(state, widths)[~ends | (reward != 0)]] = False
    defaults: dict[str, Any] = {"objective": "maximize", "start": start}
    if (elsewhere := ends & ~terminal[target]).any():
        target[elsewhere] = count
        defaults["states"] = [*map(str, range(count)), "end"]
        defaults["start"] = None if start is None else np.append(start, 0.0)
    kept = np.flatnonzero(~terminal[state])
    shape = (len(state), count + int(elsewhere.any()))
    matrix = Matrix(pointers(np.array(widths)), target, chance, shape)
    paid = matrix._replace(data=reward).take(kept).data
    pairs = Pairs(state[kept], action[kept], matrix.take(kept), np.zeros(len(kept)), paid)
    name = getattr(getattr(env, "spec", None), "id", "")
    return replace(assembled(pairs, **(defaults | dict(options))), name=name)


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
