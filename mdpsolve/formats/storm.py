"""Reading PRISM and JANI models. Storm builds them, and hands them over as UMB."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.formats.isolation import isolated, scratch_folder
from mdpsolve.formats.storm_builder import Built, Constant, UndefinedConstants, build
from mdpsolve.formats.umb import read_umb
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.evaluate import constant_number
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import read_text
from mdpsolve.support.names import Names

_FLAGS = {"true": True, "false": False}


class Valuations(Names):
    """`x=1 y=2 done=false`, from each variable's value in each state."""

    def __init__(self, variables: Mapping[str, NDArray[Any]]) -> None:
        self._variables = variables

    def __len__(self) -> int:
        return len(next(iter(self._variables.values())))

    def take(self, indices: Integers) -> list[str]:
        parts = []
        for name, column in self._variables.items():
            values, which = np.unique(column[indices], return_inverse=True)
            texts = [f"{name}={str(value).lower()}" for value in values.tolist()]
            parts.append(np.array(texts, object)[which].tolist())
        return list(map(" ".join, zip(*parts, strict=True)))

    def find(self, name: str) -> int | None:
        typed = [part.partition("=") for part in name.replace(",", " ").split()]
        if sorted(part[0] for part in typed) != sorted(self._variables):
            return None
        states: Any = slice(None)
        for variable, _, text in typed:
            if text not in _FLAGS and not re.fullmatch(r"-?[0-9]{1,18}", text):
                return None
            same = self._variables[variable][states] == (
                _FLAGS[text] if text in _FLAGS else int(text)
            )
            states = np.flatnonzero(same) if isinstance(states, slice) else states[same]
        return int(states[0]) if len(states) else None

    @property
    def columns(self) -> Mapping[str, NDArray[Any]]:
        return self._variables


def read_with_storm(
    path: str, reward: str | None, objective: str | None, params: Mapping[str, Any]
) -> Model:
    """An MDP or a Markov chain, with these constants set."""
    constants = {name: _constant(name, value) for name, value in params.items()}
    with scratch_folder() as folder:
        source = os.path.join(folder, "model" + os.path.splitext(path)[1].lower())
        with open(source, "wb") as file:
            file.write(read_text(path).encode())
        built = _built(source, constants, archive := os.path.join(folder, "model.umb"))
        states = Valuations(built.variables) if built.variables else None
        try:
            model = read_umb(archive, reward, objective)
        except InputError as error:
            # A faulty row is given by its numbers, which the user has never seen.
            cause = error.faults[0].cause
            if not states or not (row := re.match(r"state (\d+), action \d+", cause)):
                raise
            cause = f"in state {states[int(row[1])]}{cause[row.end() :]}"
            raise InputError(cause, "correct the command that applies there") from None
    return replace(model, states=states or model.states, params=built.constants)


def _built(source: str, constants: Mapping[str, Constant], archive: str) -> Built:
    fix = "check that its variables are bounded, and that no formula divides by 0"
    crashed = InputError("Storm crashed, or ran out of memory, while building the model", fix)
    try:
        return isolated(partial(build, source, constants, archive), crashed)
    except UndefinedConstants as undefined:
        names = undefined.args
        flags = " ".join(f"--set {name}=VALUE" for name in names)
        cause = f"these constants have no value: {', '.join(names)}"
        raise InputError(cause, f"give {option('params', flag=flags)}") from None


def _constant(name: str, value: Any) -> Constant:
    if (text := str(value).strip()).lower() in _FLAGS:
        return _FLAGS[text.lower()]
    try:
        return constant_number(text)
    except InputError:
        cause = f"the constant '{name}' is set to '{text[:60]}'"
        raise InputError(cause, "give a number, true or false") from None
