from typing import Any

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.report.plan import PlanReport
from mdpsolve.studies.plan import plan


@options.command("mdpsolve plan specs/gridworld.yaml")
@options.start_option
@options.count_option("--steps", "Follow it this far, even round a loop.")
@options.method_option()
@job_options()
def command(job: CommandJob, **run: Any) -> None:
    """Show the sequence of actions from the start.

    Where outcomes are random, it follows the likeliest, and says how likely that route is.
    """
    with job.loaded("solving") as (model, meter):
        route = job.run(plan, model, on_iteration=meter.iteration, strict=False, **run)
    job.finish(PlanReport(route), route.solution.status)
