"""The steps that solving commands share: load, run, emit, finish."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit, tell
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import Meter, working
from mdpsolve.model.model import Model
from mdpsolve.model.solution import Status
from mdpsolve.report.writers import Report
from mdpsolve.support.errors import Unfinished

Result = TypeVar("Result")


@dataclass
class CommandJob:
    source: options.ModelSource
    limits: dict[str, Any]
    output: Output
    interrupted: bool = False

    @contextmanager
    def loaded(self, task: str, rules: Sequence[str] = ()) -> Iterator[tuple[Model, Meter]]:
        """Load the model, and show the progress of this task on it."""
        with working("loading") as meter:
            model = self.source.load(rules=rules)
            meter.say(task)
            yield model, meter

    def run(self, study: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        """A study's result within the limits or, after Ctrl-C, what it had by then."""
        try:
            return study(*arguments, **keywords, **self.limits)
        except Unfinished as interruption:
            self.interrupted = True
            return cast(Result, interruption.result)

    def finish(self, report: Report, *statuses: str) -> None:
        """Put out the results, and say so if they fall short."""
        self.output.emit(report)
        if self.interrupted:
            raise KeyboardInterrupt
        if Status.NOT_CONVERGED in statuses:
            tell("not converged: the answer is the best so far, and its error bound is true")
            sys.exit(Exit.NOT_CONVERGED)


def with_job(command: options.Command) -> options.Command:
    """Pass the options of the model, the output and any limits as `job`."""

    @wraps(command)
    def joined(source: options.ModelSource, output: Output, **given: Any) -> None:
        limits = given.pop("limits", {})
        command(job=CommandJob(source, limits, output), **given)

    return joined


def job_options(
    models: options.Decorator = options.model_options,
    outputs: options.Decorator = options.output_options,
) -> options.Decorator:
    """All the options that make a `job`, in their usual order."""
    return lambda command: models(options.limit_options(outputs(with_job(command))))
