import sys

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.model.solution import Status
from mdpsolve.report.comparison import ComparisonReport
from mdpsolve.studies.compare import compare


@options.command("mdpsolve compare specs/gridworld.yaml --plot bounds.png")
@options.method_option(multiple=True, default=(), help="Run only this method. Repeatable.")
@click.option("--learners", is_flag=True, help="Also run every learner that fits.")
@options.count_option("--steps", "With --learners: the steps of each.")
@options.seed_option("With --learners.  [default: 0]")
@job_options()
def command(
    method: tuple[str, ...], learners: bool, steps: int | None, seed: int, job: CommandJob
) -> None:
    """Solve by every method that fits, side by side.

    Each method has --time-limit seconds: by default ten times as long as `auto` takes, and at
    least three.
    """
    with job.loaded("loading") as (model, meter):
        comparison, learnings = job.run(compare, model, method, on_method=meter.say), []
        if learners and not job.interrupted:
            from mdpsolve.studies.learn import compare_learners

            learnings = compare_learners(model, steps, seed, meter.say)
    statuses = {run.status for run in comparison.results}
    answered = Status.CONVERGED in statuses or statuses == {Status.TRUNCATED}
    # A disagreement is the worse news.
    status = Status.NOT_CONVERGED if comparison.agree and not answered else Status.CONVERGED
    job.finish(ComparisonReport(comparison, learnings), status)
    sys.exit(Exit.DONE if comparison.agree else Exit.FAILED)
