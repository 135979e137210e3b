"""Gymnasium environments, by name."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from inspect import signature
from numbers import Real
from typing import Any

from mdpsolve.model.model import Model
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
        model = Model.from_gymnasium(env, discount=1).asking(unstated=frozenset(["discount"]))
    return replace(model, params=dict(settings))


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
