"""Models from files and into them, by extension."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.model.criteria import Criterion
from mdpsolve.model.model import Model
from mdpsolve.model.question import Objective, check_goal
from mdpsolve.model.transitions import Storage
from mdpsolve.support.errors import InputError, blaming, option
from mdpsolve.support.files import FilePath, collector_paused, keeping_inputs, replacing
from mdpsolve.support.tablefiles import TABLE_SUFFIXES

if TYPE_CHECKING:
    from mdpsolve.spec.program import Program

_BUILT_BY_STORM = (".prism", ".pm", ".nm", ".jani")
# The module and function that read each format, and that write it. Each is imported on demand.
_READ = {
    **dict.fromkeys([".mdp", ".pomdp"], "formats.cassandra:read_cassandra"),
    ".umb": "formats.umb:read_umb",
    ".drn": "formats.drn:read_drn",
    **dict.fromkeys(_BUILT_BY_STORM, "formats.storm:read_with_storm"),
    ".npz": "formats.npz:read_npz",
    ".mat": "formats.matlab:read_mat",
    **dict.fromkeys(TABLE_SUFFIXES, "spec.reader:read_transitions"),
}
_WRITTEN = {
    **dict.fromkeys([".yaml", ".yml"], "formats.tables:write_yaml"),
    ".json": "formats.tables:write_json",
    ".csv": "formats.tables:write_csv",
    ".mdp": "formats.cassandra_writer:write_mdp",
    ".pomdp": "formats.cassandra_writer:write_pomdp",
    ".umb": "formats.umb_writer:write_umb",
    ".npz": "formats.npz:write_npz",
}
_EXPLICIT = (".umb", ".drn")
_WITH_NAMED_REWARDS = (*_EXPLICIT, *_BUILT_BY_STORM)
_COMPRESSED = (".gz", ".xz")
_GYM = "gym:"

MODEL_SUFFIXES = (".yaml", ".yml", ".json", *_READ)


def load(
    path: FilePath | Mapping[str, Any],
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
    storage: str | None = None,
) -> Model:
    """The model in a file, in standard input (`-`) or in a Gymnasium environment (`gym:NAME`).

    A mapping is a spec, and may hold NumPy's numbers and arrays.
    `discount`, `horizon`, `criterion` and `objective` replace the file's own, and `reward` picks
    one of its named rewards. `reach` asks for the probability of reaching some states before
    those of `avoid`, and `until` for the total until then: each is a label, a state or a condition,
    or a list of them. `storage` says how a rule spec is held: "auto", "matrix" or "staged".
    A file that leaves the question open gives a model that can be checked and converted, and
    whose `unposed` says what solving it still needs.
    """
    if isinstance(path, Mapping):
        path = load_program(path)
    name = os.fspath(path)
    if "\n" in name and not os.path.exists(name):
        raise InputError("this is a text, not a file's name", "pass it to mdpsolve.loads")
    suffix = format_suffix(name)
    wanted = None if objective is None else Objective.of(objective)
    if reward is not None and suffix not in _WITH_NAMED_REWARDS:
        cause = f"{option('reward')} picks among the rewards of a PRISM, JANI, UMB or DRN file"
        raise InputError(cause, "drop it", name)
    if avoid is not None and reach is None:
        raise InputError(f"{option('avoid')} needs {option('reach')}", "say what to reach")
    for keyword, value in {"until": until, "reward": reward}.items():
        if reach is not None and value is not None:
            cause = f"{option('reach')} asks for a probability, and takes no {option(keyword)}"
            raise InputError(cause, "drop it")
    check_goal(discount, criterion, reach=reach is not None, until=until is not None)
    if (until is not None or reach is not None) and [discount, horizon, criterion] == [None] * 3:
        discount = 1.0
        criterion = None if reach is not None else Criterion.TOTAL

    posing = Overrides(discount, horizon, criterion)
    goal = _Goal(fully_observable, wanted, _texts(until), _texts(reach), _texts(avoid))
    held = Storage.of(storage)
    if is_spec(name):
        with collector_paused():
            return _SpecRecipe(load_program(path), posing, goal, held).make(params or {})
    held.require_rules(name)
    with blaming(name):
        model = _read(name, params or {}, reward, None if reach else objective)
        return goal.asked_of(replace(model, file=name).posed(*posing))


def loads(text: str, **options: Any) -> Model:
    """The model in a spec's YAML or JSON text. The keywords are those of `load`."""
    from mdpsolve.spec.program import parse_program

    if not isinstance(text, str):
        fix = "pass a path or a mapping to mdpsolve.load"
        raise InputError(f"a {type(text).__name__} is not a spec's text", fix)
    return load(parse_program(text), **options)


def load_program(path: FilePath | Mapping[str, Any]) -> Program:
    """A spec, read once. `load` takes it in place of its path."""
    from mdpsolve.spec.memory import telling_of_shortage
    from mdpsolve.spec.program import mapping_program, read_program

    if isinstance(path, Mapping):
        with collector_paused():
            return mapping_program(path)
    with collector_paused(), telling_of_shortage(os.fspath(path)):
        return read_program(path)


class Overrides(NamedTuple):
    """The keywords of `load` that change the question and leave the rows as they are."""

    discount: float | None = None
    horizon: int | None = None
    criterion: str | None = None


class _Goal(NamedTuple):
    """The keywords of `load` that change a model once it is built."""

    fully_observable: bool
    objective: Objective | None
    until: tuple[str, ...]
    reach: tuple[str, ...]
    avoid: tuple[str, ...]

    def asked_of(self, model: Model) -> Model:
        if self.fully_observable:
            if model.observations is None:
                cause = f"{option('fully_observable')} needs a model with observations"
                raise InputError(cause, "drop it", model.file)
            model = replace(model, observations=None, expect=None)
        if not (self.objective or self.until or self.reach):
            return model
        from mdpsolve.formats.questions import asked

        return asked(model, self.objective, self.until, self.reach, self.avoid)


def _texts(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


class _SpecRecipe(NamedTuple):
    """It keeps what was asked, not the resulting question: a spec's discount may use params."""

    program: Program
    posing: Overrides
    goal: _Goal
    storage: Storage
    # The calls of `Model.posed` since loading.
    later: tuple[Overrides, ...] = ()

    @property
    def param_names(self) -> Collection[str]:
        return self.program.params.keys()

    def make(self, params: Mapping[str, Any]) -> Model:
        from mdpsolve.spec.reader import read_spec

        program, posing = self.program.with_params(params), self.posing
        if "time" in program.fields and (self.goal.until or self.goal.reach):
            # The goal is what `time` refuses, and not the criterion that the goal implies.
            posing = Overrides(posing.discount)
        with program.placing_faults():
            model = self.goal.asked_of(read_spec(program, **posing._asdict(), storage=self.storage))
        for posing in self.later:
            model = model.posed(*posing)
        # A program can be far larger than its model, and without params it is of no more use.
        return replace(model, recipe=self._replace(program=program)) if program.params else model

    def posed(
        self, discount: float | None, horizon: int | None, criterion: str | None
    ) -> _SpecRecipe:
        return self._replace(later=(*self.later, Overrides(discount, horizon, criterion)))

    def contents(self) -> str:
        params = [each.as_typed() for each in self.program.params.values()]
        # Plain tuples, so that stored checkpoints outlive the names of these classes.
        asked = [tuple(each) for each in (self.posing, self.goal, *self.later)]
        return repr((self.program.contents(), params, asked))


def format_suffix(name: str) -> str:
    """The extension that names a file's format. Storm adds another when it compresses one."""
    stem, suffix = os.path.splitext(name.lower())
    inner = os.path.splitext(stem)[1]
    return inner if suffix in _COMPRESSED and inner in _EXPLICIT else suffix


def is_spec(path: FilePath) -> bool:
    """Whether `load` takes this for a YAML or JSON spec."""
    name = os.fspath(path)
    return format_suffix(name) not in _READ and not name.startswith(_GYM)


def _read(name: str, params: Mapping[str, Any], reward: str | None, objective: str | None) -> Model:
    if name.startswith(_GYM):
        from mdpsolve.formats.gym import read_named_environment

        return read_named_environment(name.removeprefix(_GYM), params)
    suffix = format_suffix(name)
    read: Callable[..., Model] = _imported(_READ[suffix])
    if suffix in _BUILT_BY_STORM:
        return read(name, reward, objective, params)
    if params:
        fix = f"drop {option('params', flag=f'--set {next(iter(params))}')}"
        raise InputError(f"a {suffix} file has no params", fix)
    return read(name, reward, objective) if suffix in _WITH_NAMED_REWARDS else read(name)


def convert(model: Model | FilePath, out: FilePath) -> None:
    """Write a model in the format of the extension of `out`, whole or not at all.

    What the format cannot hold is encoded equivalently or refused. The logger "mdpsolve" is told
    of whatever changes on the way.
    """
    name = os.fspath(out)
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in _WRITTEN:
        fix = f"end the name in one of: {', '.join(_WRITTEN)}"
        raise InputError(f"models are not written as '{suffix}' files", fix, name)
    with keeping_inputs():
        source = model if isinstance(model, Model) else load(model)
        with blaming(source.file):
            source = source.stored("writing a model file")
        with blaming(name), replacing(name) as file:
            _imported(_WRITTEN[suffix])(source, file)


def _imported(function: str) -> Any:
    module, name = function.split(":")
    return getattr(import_module(f"mdpsolve.{module}"), name)
