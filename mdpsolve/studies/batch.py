"""Solving many files, and checking the answers that they expect."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from mdpsolve.formats.loading import MODEL_SUFFIXES, format_suffix
from mdpsolve.model.model import Expectation, Model
from mdpsolve.model.solution import Solution, Status
from mdpsolve.parallel.executor import Executor, Lost, executor_for
from mdpsolve.studies.results import headline, if_interrupted
from mdpsolve.studies.settings import Loader
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath, keeping_inputs, note_inputs
from mdpsolve.support.tablefiles import is_table_file


class Verdict(StrEnum):
    PASSED = "passed"
    SOLVED = "solved"  # and nothing was expected
    FAILED = "failed"
    ERROR = "error"
    NOT_CONVERGED = "not-converged"


class FileResult(NamedTuple):
    """How one file fared. `start_value` is the gain under average reward."""

    file: str
    status: Verdict
    messages: tuple[str, ...] = ()
    seconds: float = 0.0
    states: int | None = None
    checks: int = 0
    start_value: float | None = None
    error_bound: float | None = None

    def __repr__(self) -> str:
        return f"<FileResult {self.file}: {self.status}>"


class _Number(NamedTuple):
    """An expected number, and the one that was found."""

    name: str
    found: float | None
    wanted: float
    error_bound: float


def batch(
    paths: FilePath | Iterable[FilePath],
    params: Mapping[str, Any] | None = None,
    *,
    method: str = "auto",
    tol: float | None = None,
    relative: bool = False,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    jobs: int | Executor | None = None,
    load_options: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> list[FileResult]:
    """Solve these files, and the models in these folders. The limits are those of `solve`."""
    files = model_files([paths] if isinstance(paths, str | os.PathLike) else paths)
    executor = executor_for(1 if len(files) < 2 or "-" in files else jobs)
    options = {"method": method, "tol": tol, "relative": relative, "threads": threads}
    options |= {"max_iterations": max_iterations, "time_limit": time_limit}
    job = partial(_run_file, load_options or {}, params or {}, options)
    results: list[FileResult] = []
    with if_interrupted(lambda: results):
        for file, result in zip(files, executor.map(job, files), strict=True):
            if isinstance(result, Lost):
                result = FileResult(file, Verdict.ERROR, (f"{file}: {result.cause}",)), {file}
            results.append(result[0])
            note_inputs(result[1])
            on_progress(len(results), len(files))
    return results


def model_files(paths: Iterable[FilePath]) -> list[str]:
    """These paths, with each folder replaced by the models under it, if it has any."""
    files = []
    for path in [os.fspath(each) for each in paths]:
        found = []
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if name[0] != ".")
            found += [os.path.join(folder, name) for name in sorted(names) if _is_model(name)]
        files += found or [path]
    return list(dict.fromkeys(files))


def _is_model(name: str) -> bool:
    # A CSV file or workbook beside specs is usually one of their tables.
    suffix = format_suffix(name)
    return name[0] != "." and suffix in MODEL_SUFFIXES and not is_table_file(name)


def _run_file(
    load_options: Mapping[str, Any], params: Mapping[str, Any], options: dict[str, Any], file: str
) -> tuple[FileResult, set[str]]:
    """How the file fared, and all the files that it read."""
    began = perf_counter()
    with keeping_inputs() as inputs:
        try:
            if os.path.isdir(file):
                raise InputError("the folder holds no model", "name a model file", file)
            result = _judge(file, Loader(file, load_options).load(params), options)
        except InputError as error:
            result = FileResult(file, Verdict.ERROR, tuple(map(str, error.faults)))
        except Exception as error:  # not even a lack of memory, or a bug, may stop the other files
            result = FileResult(file, Verdict.ERROR, (f"{file}: {error!r}",))
    return result._replace(seconds=perf_counter() - began), inputs


def _judge(file: str, model: Model, options: dict[str, Any]) -> FileResult:
    expect = model.expect or Expectation(0.0, {}, {})
    if model.observations and (expect.values or expect.policy or expect.gain is not None):
        raise InputError("where states are hidden, only start_value can be expected", file=file)
    solution: Any = solve(model, strict=False, **options)
    if solution.status != Status.CONVERGED:
        status, messages, checks = Verdict.NOT_CONVERGED, solution.notes, 0
    else:
        numbers = list(_numbers(solution, expect))
        bounds = [  # of those that are too close to call
            bound
            for _, found, wanted, bound in numbers
            if found is not None and abs(abs(found - wanted) - expect.tolerance) < bound
        ]
        if options.get("tol") is None and bounds:
            finer = {**options, "tol": max(expect.tolerance, min(bounds) / 1e4) / 100}
            again: Any = solve(model, strict=False, **finer)
            # A huge value may keep this run from its tolerance, yet the others' bounds hold.
            both = zip(numbers, _numbers(again, expect), strict=True)
            numbers = [min(pair, key=lambda each: each.error_bound) for pair in both]
            solution = min(solution, again, key=lambda each: each.error_bound)
        messages = (*_wrong_numbers(numbers, expect), *_wrong_actions(solution, expect))
        checks = len(numbers) + len(expect.policy)
        status = Verdict.FAILED if messages else Verdict.PASSED if checks else Verdict.SOLVED
    start_value = headline(solution)
    return FileResult(
        file, status, messages, 0.0, len(model.states), checks, start_value, solution.error_bound
    )


def _numbers(solution: Solution, expect: Expectation) -> Iterator[_Number]:
    """The bias has no bound, so that of the gain stands in for it."""
    for state, wanted in expect.values.items():
        name, found = f"the value of {solution.model.states[state]}", float(solution.values[state])
        yield _Number(name, found, wanted, float(solution.error_bounds[state]))
    bound = solution.error_bound if solution.model.observations else solution.start_error_bound
    if expect.start_value is not None:
        yield _Number("the start value", solution.start_value, expect.start_value, bound)
    if expect.gain is not None:
        yield _Number("the gain", solution.gain, expect.gain, bound)


def _wrong_numbers(numbers: Iterable[_Number], expect: Expectation) -> Iterator[str]:
    for what, found, wanted, _ in numbers:
        if found is None:
            yield f"{what} is expected to be {wanted:.12g}, but this model has none"
        elif found != wanted and not abs(found - wanted) <= expect.tolerance:
            form = ".17g" if f"{found:.12g}" == f"{wanted:.12g}" else ".12g"
            yield f"{what} is {found:{form}}, not {wanted:{form}} (tolerance {expect.tolerance:g})"


def _wrong_actions(solution: Solution, expect: Expectation) -> Iterator[str]:
    model = solution.model

    def named(actions: Iterable[int]) -> str:
        return ", ".join(model.actions[action] for action in sorted(actions) if action >= 0)

    for state, wanted in expect.policy.items():
        name = model.states[state]
        if isinstance(wanted, frozenset):
            table = solution.pair_table([state])
            tied = set(table.action[table.tied].tolist())
            if tied != wanted:
                yield f"the optimal actions in {name} are [{named(tied)}], not [{named(wanted)}]"
        elif (found := int(solution.policy[state])) != wanted:
            chosen, other = (named([each]) or "none" for each in (found, wanted))
            yield f"the action in {name} is {chosen}, not {other}"
