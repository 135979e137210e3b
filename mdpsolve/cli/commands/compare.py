import sys
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit, finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.model.solution import Status
from mdpsolve.report.comparison import ComparisonReport
from mdpsolve.report.writers import Report
from mdpsolve.studies.compare import compare


@click.command(epilog=options.example("mdpsolve compare specs/gridworld.yaml --plot bounds.png"))
@options.method_option(multiple=True, default=(), help="Run only this method. Repeatable.")
@click.option("--learners", is_flag=True, help="Also run every learner that fits.")
@click.option(
    "--steps", type=options.count, metavar="N", help="With --learners: the steps of each."
)
@click.option(
    "--seed", type=options.whole, default=0, metavar="N", help="With --learners.  [default: 0]"
)
@options.model_options
@options.limit_options
@options.output_options
def command(
    method: tuple[str, ...],
    learners: bool,
    steps: int | None,
    seed: int,
    source: options.ModelSource,
    limits: dict[str, Any],
    output: Output,
) -> None:
    """Solve by every method that fits, side by side.

    Each method has --time-limit seconds: by default ten times as long as `auto` takes, and at
    least three.
    """
    with working("loading") as meter:
        model = source.load()
        comparison, interrupted = so_far(
            lambda: compare(model, method, on_method=meter.say, **limits)
        )
        report: Report = ComparisonReport(comparison)
        if learners and not interrupted:
            from mdpsolve.report.learners import WithLearners
            from mdpsolve.studies.learn import compare_learners

            report = WithLearners(comparison, compare_learners(model, steps, seed, meter.say))
    output.emit(report)
    if not comparison.agree and not interrupted:
        sys.exit(Exit.FAILED)
    statuses = {run.status for run in comparison.results}
    answered = Status.CONVERGED in statuses or statuses == {Status.TRUNCATED}
    finish(Status.CONVERGED if answered else Status.NOT_CONVERGED, interrupted=interrupted)
