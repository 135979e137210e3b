from typing import Any

from mdpsolve.cli import options
from mdpsolve.cli.job import CommandJob, with_job
from mdpsolve.cli.progress import working
from mdpsolve.report.sweep import SweepReport
from mdpsolve.studies.sweep import sweep


@options.command(
    "mdpsolve sweep specs/inventory.yaml --set price=5..10 --set discount=0.9,0.99",
    "mdpsolve sweep specs/inventory.yaml --rule 'order = max(0, S - stock)' --set S=8..16",
)
@options.swept_model_options
@options.rule_option
@options.method_option()
@options.jobs_option
@options.checkpoint_option
@options.limit_options
@options.output_options
@with_job
def command(job: CommandJob, **run: Any) -> None:
    """Vary params, and show where the policy changes.

    A NAME is a param, `discount`, `horizon`, or a name that only a --rule uses.
    """
    with working("solving") as meter:
        run.update(on_progress=meter.count, load_options=job.source.options, strict=False)
        result = job.run(sweep, job.source.paths[0], job.source.settings, **run)
    job.finish(SweepReport(result), *(point.status for point in result.points))
