"""Models from files and into them, by extension."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from mdpsolve.model.criteria import Criterion
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective, check_goal
from mdpsolve.support.errors import InputError, blaming, suggest
from mdpsolve.support.files import FilePath, keeping_inputs, replacing

# Each extension's module in `formats` and function there, imported only when it is needed.
_READERS = {
    ".mdp": ("cassandra", "read_cassandra"),
    ".pomdp": ("cassandra", "read_cassandra"),
    ".umb": ("umb", "read_umb"),
    ".drn": ("drn", "read_drn"),
    ".npz": ("npz", "read_npz"),
    ".csv": ("tables", "read_csv"),
    ".tsv": ("tables", "read_csv"),
}
_WRITERS = {
    ".yaml": ("tables", "write_yaml"),
    ".yml": ("tables", "write_yaml"),
    ".json": ("tables", "write_json"),
    ".csv": ("tables", "write_csv"),
    ".mdp": ("cassandra_writer", "write_mdp"),
    ".pomdp": ("cassandra_writer", "write_pomdp"),
    ".umb": ("umb_writer", "write_umb"),
    ".npz": ("npz", "write_npz"),
}
_WITH_NAMED_REWARDS = (".umb", ".drn")
_COMPRESSED = (".gz", ".xz")
_GYM = "gym:"

MODEL_SUFFIXES = (".yaml", ".yml", ".json", *_READERS)


def load(
    path: FilePath,
    *,
    params: Mapping[str, Any] | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    criterion: str | None = None,
    objective: str | None = None,
    reward: str | None = None,
    until: str | Sequence[str] | None = None,
    reach: str | Sequence[str] | None = None,
    avoid: str | Sequence[str] | None = None,
    fully_observable: bool = False,
) -> Model:
    """The model in a file, in standard input (`-`) or in a Gymnasium environment (`gym:NAME`).

    `discount`, `horizon`, `criterion` and `objective` replace the file's own, and `reward` picks
    one of its named rewards. `reach` asks for the chance of reaching some states before those of
    `avoid`, and `until` for the total until then: each is a label, a state or a condition, or a
    list of them.
    A file that leaves the question open gives a model that can be checked and converted, and
    whose `unposed` says what solving it still needs.
    """
    name = os.fspath(path)
    suffix = format_suffix(name)
    if objective is not None and objective not in list(Objective):
        raise InputError(f"there is no objective '{objective}'", suggest(objective, Objective))
    if reward is not None and suffix not in _WITH_NAMED_REWARDS:
        raise InputError("--reward picks among the rewards of a UMB or DRN file", "drop it", name)
    if avoid is not None and reach is None:
        raise InputError("--avoid needs --reach", "say what to reach")
    for option, value in {"--until": until, "--reward": reward}.items():
        if reach is not None and value is not None:
            raise InputError(f"--reach asks for a probability, and takes no {option}", "drop it")
    check_goal(discount, criterion, reach=reach is not None, until=until is not None)
    if (until is not None or reach is not None) and [discount, horizon, criterion] == [None] * 3:
        discount = 1.0
        criterion = None if reach is not None else Criterion.TOTAL

    if not is_spec(name):
        choices = (reward, None if reach else objective) if suffix in _WITH_NAMED_REWARDS else ()
        model = _read(name, suffix, params, choices, discount, horizon, criterion)
    else:
        from mdpsolve.spec.reader import read_spec

        model = read_spec(
            name, params=params, discount=discount, horizon=horizon, criterion=criterion
        )
    if fully_observable:
        if model.observations is None:
            raise InputError("--fully-observable needs a model with observations", "drop it", name)
        model = replace(model, observations=None, expect=None)
    if objective is until is reach is None:
        return model
    from mdpsolve.formats.questions import asked

    texts = ([each] if isinstance(each, str) else each or [] for each in (until, reach, avoid))
    return asked(model, Objective(objective) if objective else None, *texts)


def format_suffix(name: str) -> str:
    """The extension that names a file's format. Storm adds another when it compresses one."""
    stem, suffix = os.path.splitext(name.lower())
    inner = os.path.splitext(stem)[1]
    return inner if suffix in _COMPRESSED and inner in _WITH_NAMED_REWARDS else suffix


def is_spec(name: str) -> bool:
    """Whether `load` takes this for a YAML or JSON spec."""
    return format_suffix(name) not in _READERS and not name.startswith(_GYM)


def _read(
    name: str,
    suffix: str,
    params: Mapping[str, Any] | None,
    choices: Sequence[str | None],
    discount: float | None,
    horizon: int | None,
    criterion: str | None,
) -> Model:
    with blaming(name):
        if name.startswith(_GYM):
            from mdpsolve.formats.gym import read_named_environment

            model = read_named_environment(name.removeprefix(_GYM), params or {})
        elif params:
            raise InputError(f"a {suffix} file has no params", f"drop --set {next(iter(params))}")
        else:
            model = _function(*_READERS[suffix])(name, *choices)
        return replace(model, file=name).posed(discount, horizon, criterion)


def convert(model: Model | FilePath, out: FilePath) -> None:
    """Write a model in the format of the extension of `out`, whole or not at all.

    What the format cannot hold is encoded equivalently or refused. The logger "mdpsolve" is told
    of whatever changes on the way.
    """
    name = os.fspath(out)
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in _WRITERS:
        fix = f"end the name in one of: {', '.join(_WRITERS)}"
        raise InputError(f"models are not written as '{suffix}' files", fix, name)
    with keeping_inputs():
        source = model if isinstance(model, Model) else load(model)
        with blaming(name), replacing(name) as file:
            _function(*_WRITERS[suffix])(source, file)


def _function(module: str, name: str) -> Any:
    return getattr(import_module(f"mdpsolve.formats.{module}"), name)
