"""What `--set` names: a param, the discount or horizon, or a name that only a rule uses."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

from mdpsolve.formats.loading import is_spec, load, load_program
from mdpsolve.model.model import Model
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import FilePath
from mdpsolve.support.tablefiles import is_table_file

if TYPE_CHECKING:
    from mdpsolve.spec.program import Program

MAX_POINTS = 100_000

_QUESTION = ("discount", "horizon")


class Loader:
    """Makes a model for one setting after another. A spec is read only once."""

    def __init__(
        self,
        path: FilePath | Model,
        options: Mapping[str, Any],
        rules: Sequence[str] = (),
        read: Callable[..., Model] = load,
    ) -> None:
        self._path, self._options, self._read = path, options, read
        # These names mean a param only if the spec has one of that name.
        self._outside = {*_QUESTION, *re.findall(r"[^\W\d]\w*", " ".join(rules))}
        self._last: tuple[dict[str, Any], Model] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last": None}

    @cached_property
    def program(self) -> Program | None:
        """The spec at the path, if it is a path and of a spec."""
        path = self._path
        return load_program(path) if not isinstance(path, Model) and is_spec(path) else None

    def load(self, setting: Mapping[str, Any]) -> Model:
        if not setting and not isinstance(self._path, Model):
            # With no name to look up, a large spec need not be kept.
            return self._read(self._path, **self._options)
        shaping = self._shaping(setting)
        if self._last is None or not _same(self._last[0], shaping):
            self._last = None  # two large models might not fit
            self._last = shaping, self._build(shaping)
        model = self._last[1]
        own = {name: number(name, each) for name, each in setting.items() if name not in shaping}
        return replace(model, params={**model.params, **own}) if own else model

    def as_matrix(self, setting: Mapping[str, Any]) -> Model:
        """As `load`, with the rows stored. It leaves out the actions that no state has."""
        if isinstance(self._path, Model):
            return self.load(setting).stored()
        options = {**self._options, "storage": "matrix"}
        twin = Loader(self.program or self._path, options, (), self._read)
        twin._outside = self._outside
        return twin.load(setting)

    def alike(self, one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
        """Whether two settings differ only in names that the rules alone use."""
        return _same(self._shaping(one), self._shaping(other))

    def _param_names(self) -> Collection[str]:
        if isinstance(self._path, Model):
            return self._path.recipe.param_names if self._path.recipe else ()
        return self.program.params if self.program else self._options.get("params") or ()

    def _shaping(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        """The part of a setting that bears on the model."""
        own = self._outside.difference(_QUESTION, self._param_names())
        return {name: each for name, each in setting.items() if name not in own}

    def _build(self, setting: Mapping[str, Any]) -> Model:
        options = dict(self._options)
        params = {**(options.pop("params", None) or {}), **setting}
        for name in _QUESTION:
            if name in setting and name not in self._param_names():
                if options.get(name) is not None:
                    both = f"{option('params', flag='--set')} and {option(name)}"
                    raise InputError(f"{both} both give the {name}", "keep one")
                options[name] = number(name, params.pop(name))
        if isinstance(self._path, Model):
            return self._path.with_params(**params).posed(**options)
        return self._read(self.program or self._path, params=params or None, **options)


def _same(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether these are surely the same values. Tables and arrays must be the same objects."""
    return one.keys() == other.keys() and all(
        each is other[name]
        or (
            isinstance(each, str | Real) and type(each) is type(other[name]) and each == other[name]
        )
        for name, each in one.items()
    )


def number(name: str, value: Any) -> Any:
    """A setting's number, from text such as `9`, `1/3` or `80%`."""
    if not isinstance(value, str):
        return value
    from mdpsolve.spec.evaluate import constant_number

    try:
        exact = constant_number(value)
    except InputError:
        raise InputError(f"{name} is set to '{value}'", "give a number") from None
    return int(exact) if exact.denominator == 1 else float(exact)


def swept_values(name: str, text: str) -> list[Any]:
    """The values in `A,B,C`, where each may be `lo..hi` or `linspace(lo, hi, n)`."""
    from mdpsolve.spec.formula import split_at_commas
    from mdpsolve.spec.rules.declared import listed_values

    values: list[Any] = []
    for item in split_at_commas(text):
        if not item:
            given = option(name, text, f"--set {name}={text}")
            raise InputError(f"{given} has an empty value", "remove the extra comma")
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", item):
            values.append(number(name, item))
        else:
            is_file = is_table_file(item)
            values += (None if is_file else listed_values(item, MAX_POINTS)) or [item]
    return values
