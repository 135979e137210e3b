"""What `--set` names: a param, the discount or horizon, or a name that only a rule uses."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mdpsolve.formats.loading import load
from mdpsolve.model.model import Model
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath, is_device, reading

MAX_POINTS = 100_000

_QUESTION = ("discount", "horizon")


class Loader:
    """Loads one file under one setting after another, building it again only if it must."""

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
        self._may_reload = self._stdin_kept = self._was_read = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last": None}

    def load(self, setting: Mapping[str, Any]) -> Model:
        outside = {name: each for name, each in setting.items() if name in self._outside}
        options, self._may_reload = dict(self._options), bool(setting)
        params = {name: each for name, each in setting.items() if name not in outside}
        options["params"] = {**(options.get("params") or {}), **params} or None
        question = {name: number(name, outside[name]) for name in _QUESTION if name in outside}
        model = self._asked(options, question) if question else self._built(options)
        if params_after_all := outside.keys() & model.params.keys():
            self._outside -= params_after_all
            return self.load(setting)
        for name in question:
            if options.get(name) is not None:
                raise InputError(f"--set and --{name} both give the {name}", "keep one")
        own = {name: number(name, each) for name, each in outside.items() if name not in question}
        return replace(model, params={**model.params, **own}) if own else model

    def _asked(self, options: dict[str, Any], question: dict[str, Any]) -> Model:
        try:
            return self._built(options | question)
        except InputError:
            # A param that is named `discount` need not lie between 0 and 1.
            with suppress(InputError):
                if question.keys() & (model := self._built(options)).params.keys():
                    return model
            raise

    def _built(self, options: dict[str, Any]) -> Model:
        if self._last is None or self._last[0] != options:
            self._last = None
            self._last = options, self._build(dict(options))
        return self._last[1]

    def _build(self, options: dict[str, Any]) -> Model:
        if isinstance(self._path, Model):
            if options.pop("params"):
                raise InputError("a Model's params are fixed", "pass the path of its file")
            return self._path.posed(**options)
        if self._path == "-" and self._may_reload:
            self._rewind_stdin()
        elif self._was_read and is_device(self._path):
            fix = "pipe the spec to standard input, and give - as the model"
            raise InputError("it can be read only once", fix, os.fspath(self._path))
        self._was_read = True
        return self._read(self._path, **options)

    def _rewind_stdin(self) -> None:
        """A pipe can be read only once, so put a copy of it in its place."""
        if not self._stdin_kept:
            from shutil import copyfileobj
            from tempfile import TemporaryFile

            with reading("-") as pipe, TemporaryFile() as copy:
                copyfileobj(pipe, copy)
                os.dup2(copy.fileno(), sys.stdin.fileno())
            self._stdin_kept = True
        os.lseek(sys.stdin.fileno(), 0, os.SEEK_SET)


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
            raise InputError(f"--set {name}={text} has an empty value", "remove the extra comma")
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", item):
            values.append(number(name, item))
        else:
            is_file = item.lower().endswith(".csv")
            values += (None if is_file else listed_values(item, MAX_POINTS)) or [item]
    return values
