"""The steps that solving commands share: load, run, emit, finish."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from mdpsolve.cli import options
from mdpsolve.cli.exits import Result, finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import Meter, working
from mdpsolve.model.model import Model
from mdpsolve.report.writers import Report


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
        result, self.interrupted = so_far(lambda: study(*arguments, **keywords, **self.limits))
        return result

    def finish(self, report: Report, *statuses: str) -> None:
        self.output.emit(report)
        finish(*statuses, interrupted=self.interrupted)


def job_options(
    models: options.Decorator = options.model_options,
    outputs: options.Decorator = options.output_options,
) -> options.Decorator:
    """The options of the model, the limits and the output, which reach a command as `job`."""

    def decorate(command: options.Command) -> options.Command:
        @wraps(command)
        def with_job(source: Any, limits: Any, output: Output, **given: Any) -> None:
            command(job=CommandJob(source, limits, output), **given)

        return models(options.limit_options(outputs(with_job)))

    return decorate
