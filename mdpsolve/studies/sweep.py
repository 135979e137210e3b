"""Solving a model for each value of some params, to see where its policy changes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from hashlib import file_digest, sha256
from itertools import chain, product, takewhile
from math import prod
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from mdpsolve.model.model import Model, observed_model
from mdpsolve.model.solution import Solution, mean_bound
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.parallel.executor import Executor, Lost, executor_for
from mdpsolve.parallel.launch import led_ranks
from mdpsolve.studies.evaluate import evaluate
from mdpsolve.studies.results import headline, if_interrupted
from mdpsolve.studies.settings import MAX_POINTS, Loader, swept_values
from mdpsolve.studies.solve import MethodOptions, SolveOptions, solve
from mdpsolve.studies.sweep_points import Change, Point, PointStore, same_names
from mdpsolve.support.errors import InputError, check_keywords, option
from mdpsolve.support.files import FilePath, keeping_inputs, note_inputs, reading
from mdpsolve.support.names import Names
from mdpsolve.support.tablefiles import is_table_file

# A run of neighbouring points is one job, each point starting from the values of the last.
_LONGEST_RUN = 16
# A larger model keeps the cores busy by itself, and copies of it might not fit in memory.
_MAX_ENTRIES_TO_COPY = 20_000_000
# Every point keeps its policy, so one with more choices than this keeps only its first step.
_MAX_STEP_CELLS = 2_000_000
_EXAMPLES = 3


class Sweep(NamedTuple):
    """The points, last name fastest. `model` is the first point's."""

    model: Model
    names: list[str]
    points: list[Point]

    def __repr__(self) -> str:
        return f"<Sweep of {', '.join(self.names)}: {len(self.points):,} points>"


def sweep(
    path: FilePath | Model,
    params: Mapping[str, Iterable[Any]],
    *,
    rules: Sequence[str] = (),
    jobs: int | Executor | None = None,
    checkpoint: FilePath | None = None,
    load_options: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    **options: Unpack[MethodOptions],
) -> Sweep:
    """Solve a file or a model for every combination of these values, and price `rules` at each.

    Values may also be text, as after `--set`. `discount` and `horizon` count as names, and so
    does a name that only the rules use. Finished points are saved to `checkpoint`, and those
    that it already has are not solved again. The other options are those of `solve`.
    """
    check_keywords("sweep", options, SolveOptions)
    axes = _checked_axes(params)
    settings = [dict(zip(axes, each, strict=True)) for each in product(*axes.values())]
    loader = Loader(path, load_options or {}, rules)
    solver = _PointSolver(loader, rules, dict(options))
    # The first point shows up bad input, and loads the kernels for workers to inherit.
    with keeping_inputs() as inputs, _naming(settings[0]):
        model = loader.load(settings[0])
        note_inputs(_tables_named(path, axes))
    points: dict[int, Point] = {}
    store = None
    if checkpoint is not None:
        question = {key: options.get(key) for key in ("tol", "relative")} | dict(load_options or {})
        # How the model is held has no bearing on the answers.
        question.pop("storage", None)
        question |= {"rules": list(rules), "files": _digests(inputs, _unfiled(path, loader, axes))}
        store = _store(checkpoint, loader, model, settings, question)
        points |= store.found
    first = [] if 0 in points else solver(settings[:1])
    left = [position for position in range(1, len(settings)) if position not in points]
    crowded = jobs is None and model.size.entries > _MAX_ENTRIES_TO_COPY and not led_ranks()
    executor = executor_for(1 if crowded or len(left) < 2 else jobs)
    workers = executor.workers
    # A point is saved only once its whole run is back.
    size = 1 if workers == 1 or store else min(-(-len(left) // workers), _LONGEST_RUN)
    rest = [[settings[at] for at in left[at : at + size]] for at in range(0, len(left), size)]
    positions = iter([0] * len(first) + left)

    def finish() -> Sweep:
        if store:
            store.save()
        done = takewhile(points.__contains__, range(len(settings)))
        return _with_changes(model, axes, [points[position] for position in done])

    with if_interrupted(finish):
        for run in chain([first], executor.map(partial(solver, in_turn=workers == 1), rest)):
            if isinstance(run, Lost):
                raise InputError(f"a point was lost: {run.cause}", f"run fewer {option('jobs')}")
            for point, position in zip(run, positions, strict=False):
                points[position] = point
                if store:
                    store.add(position, point)
            on_progress(len(points), len(settings))
    return finish()


def _store(
    path: FilePath,
    loader: Loader,
    model: Model,
    settings: list[dict[str, Any]],
    question: Mapping[str, Any],
) -> PointStore:
    """A checkpoint that is not of a staged first point may be of its matrix."""
    from mdpsolve.parallel.checkpoint import OtherJob

    try:
        return PointStore(path, model, settings, question)
    except OtherJob:
        if not model.implicit or model.time or model.implicit.why_not_stored:
            raise
    return PointStore(path, loader.as_matrix(settings[0]), settings, question)


def _tables_named(path: FilePath | Model, axes: dict[str, list[Any]]) -> list[str]:
    """The files that later points may read: here, or beside the spec."""
    folder = os.path.dirname((path.file or "") if isinstance(path, Model) else path)
    named = [str(each) for values in axes.values() for each in values]
    places = (
        os.path.join(at, name) for name in named if is_table_file(name) for at in ("", folder)
    )
    return list(filter(os.path.isfile, places))


def _unfiled(path: FilePath | Model, loader: Loader, names: Iterable[str]) -> list[str]:
    """The text of a spec that later points are made from, where no file holds it."""
    if isinstance(path, Model):
        recipe = path.recipe
        return [recipe.contents()] if recipe and set(names) & set(recipe.param_names) else []
    piped = not os.path.isfile("/dev/stdin" if path == "-" else path)
    return [loader.program.text] if loader.program and piped else []


def _digests(paths: Iterable[str], texts: Iterable[str]) -> list[str]:
    """An edit to a spec or its tables may show at later points alone."""
    digests = [sha256(text.encode()).hexdigest() for text in texts]
    for path in filter(os.path.isfile, paths):
        with reading(path) as file:
            digests.append(file_digest(cast(Any, file), "sha256").hexdigest())
    return sorted(digests)


def _checked_axes(params: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    axes = {}
    for name, values in params.items():
        if isinstance(values, str):
            values = swept_values(name, values)
        several = isinstance(values, Iterable) and not isinstance(values, Mapping)
        listed = list(values) if several else [values]
        axes[name] = [each.item() if isinstance(each, np.generic) else each for each in listed]
    count = prod(map(len, axes.values()))
    if not axes or not count:
        example = option("params", '{"price": [6, 7, 8]}', "--set price=6,7,8")
        raise InputError("there is nothing to sweep", f"give values, as in {example}")
    if count > MAX_POINTS:
        raise InputError(f"the sweep has {count:,} points", f"keep it to {MAX_POINTS:,}")
    return axes


@contextmanager
def _naming(setting: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        at = ", ".join(f"{name}={value}" for name, value in setting.items())
        faults = [each._replace(cause=f"{each.cause} (at {at})") for each in error.faults]
        raise InputError.of(faults) from None


class _PointSolver:
    def __init__(self, loader: Loader, rules: Sequence[str], options: dict[str, Any]) -> None:
        self._loader, self._rules, self._options = loader, rules, options
        # The setting and the solution of the first point, and of the last.
        self._first: tuple[dict[str, Any], Solution] | None = None
        self._last: tuple[dict[str, Any], Solution] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_first": None, "_last": None}

    def __call__(self, settings: Sequence[dict[str, Any]], in_turn: bool = True) -> list[Point]:
        if not in_turn:
            # Which job a worker did before is a matter of timing, and must not show in a result.
            self._last = self._first
        points = []
        for setting in settings:
            with _naming(setting):
                points.append(self._point(setting))
            if in_turn:
                self._first = self._first or self._last
        return points

    def _point(self, setting: dict[str, Any]) -> Point:
        model = self._loader.load(setting)
        solution = self._optimum(model, setting)
        self._last = setting, solution
        value, bound, from_start = _summary(solution)
        status, error_bound = solution.status, solution.error_bound
        rule_value = rule_loss = None
        if self._rules:
            limits = {key: each for key, each in self._options.items() if key != "method"}
            priced = evaluate(model, rules=self._rules, optimum=solution, **limits)
            assert priced.losses is not None
            rule_value, rule_bound, _ = _summary(priced.solution)
            rule_loss = priced.policy_loss if from_start else _mean(priced.losses)
            status, error_bound = priced.status, error_bound + priced.error_bound
            bound += rule_bound
        stages = solution.stages if solution.chosen.choices.size <= _MAX_STEP_CELLS else None
        return Point(
            setting,
            status,
            error_bound,
            value,
            from_start,
            model.states,
            model.actions,
            solution.policy[None] if stages is None else stages,
            rule_value,
            rule_loss,
            value_error_bound=bound,
            ties=_ties(solution) if solution.ties_are_worth_listing else None,
            steps=model.time.steps if model.time else None,
        )

    def _optimum(self, model: Model, setting: dict[str, Any]) -> Solution:
        initial = None
        if self._last:
            last_setting, last = self._last
            if self._loader.alike(last_setting, setting):
                return last
            if same_names(last.model.states, model.states) and np.isfinite(last.values).all():
                initial = last.values
        return solve(observed_model(model), initial=initial, **self._options)


def _summary(solution: Solution) -> tuple[float, float, bool]:
    """A point's value, its bound, and whether it is the start's."""
    if (value := headline(solution)) is not None:
        return value, solution.start_error_bound, True
    evenly = np.full(len(solution.values), 1 / len(solution.values))
    return _mean(solution.proven), mean_bound(evenly, solution.proven, solution.error_bounds), False


def _ties(solution: Solution) -> Integers:
    asked = np.flatnonzero(solution.may_tie)
    tied = solution.tied_actions(asked)
    states = tied.by_pair(asked)
    keys = states * len(solution.model.actions) + tied.action
    return np.asarray(keys[tied.action != solution.policy[states]])


def _are_tied(point: Point, states: Integers, actions: Integers) -> Mask:
    keys = states * len(point.actions) + actions
    return (actions >= 0) & np.isin(keys, () if point.ties is None else point.ties)


def _mean(numbers: Floats) -> float:
    with np.errstate(invalid="ignore"):
        return float(numbers.mean())


def _with_changes(model: Model, axes: dict[str, list[Any]], points: list[Point]) -> Sweep:
    """Compare each point with the nearest earlier one that differs in a single name."""
    sizes = [len(values) for values in reversed(axes.values())]
    strides = [(prod(sizes[:at]), size) for at, size in enumerate(sizes)]
    compared = points[:1]
    for position, point in enumerate(points[1:], 1):
        since = position - next(stride for stride, size in strides if position // stride % size)
        compared.append(replace(point, change=_change(since, points[since], point)))
    swept = [name for name, values in axes.items() if len(values) > 1]
    return Sweep(model, swept or list(axes), compared)


def _change(since: int, old: Point, new: Point) -> Change:
    """Only states that both have, and that are terminal in neither, can change.

    A swap between two actions that tie at both points is no change.
    """
    new_states, _, states = _matched(new.states, old.states)
    old_actions, new_actions, actions = _matched(old.actions, new.actions)
    steps = len(new.policy) if len(new.policy) == len(old.policy) else 1
    before, after = old.policy[:steps, states], new.policy[:steps]
    differs = (states >= 0) & (before >= 0) & (after >= 0) & (actions[before] != after)
    if len(swapped := np.flatnonzero(differs[0])):
        back = _matched(new.actions, old.actions)[2][after[0, swapped]]
        differs[0, swapped] = ~(
            _are_tied(new, swapped, actions[before[0, swapped]])
            & _are_tied(old, states[swapped], back)
        )
    changed = np.flatnonzero(differs.any(axis=0))
    examples = []
    for state in changed[:_EXAMPLES].tolist():
        step = int(differs[:, state].argmax())
        when = new.steps[step] if new.steps else f"step {step + 1}"
        place = new_states[state] + f" at {when}" * (steps > 1)
        examples.append((place, old_actions[before[step, state]], new_actions[after[step, state]]))
    return Change(since, len(changed), examples, bool((states >= 0).any()))


def _matched(names: Names, among: Names) -> tuple[Names, Names, Integers]:
    """Both sets of names as compared, and where each name is among the others; -1 if it is not."""
    if same_names(names, among):
        return names, among, np.arange(len(names))
    # On different grids, the same rounded name can stand for different values.
    names, among = names.in_full(), among.in_full()
    known = {name: position for position, name in enumerate(among)}
    return names, among, np.array([known.get(name, -1) for name in names], np.int64)
