from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import finish, so_far
from mdpsolve.cli.output import Output
from mdpsolve.cli.progress import working
from mdpsolve.report.sweep import SweepReport
from mdpsolve.studies.sweep import sweep


@click.command(
    epilog=options.example(
        "mdpsolve sweep specs/inventory.yaml --set price=5..10 --set discount=0.9,0.99",
        "mdpsolve sweep specs/inventory.yaml --rule 'order = max(0, S - stock)' --set S=8..16",
    )
)
@options.swept_model_options
@options.rule_option
@options.method_option()
@options.jobs_option
@options.checkpoint_option
@options.limit_options
@options.output_options
def command(
    source: options.ModelSource, limits: dict[str, Any], output: Output, **run: Any
) -> None:
    """Vary params, and show where the policy changes.

    A NAME is a param, `discount`, `horizon`, or a name that only a --rule uses.
    """
    with working("solving") as meter:
        run.update(limits, on_progress=meter.count, load_options=source.options, strict=False)
        result, interrupted = so_far(lambda: sweep(source.paths[0], source.settings, **run))
    output.emit(SweepReport(result))
    finish(*(point.status for point in result.points), interrupted=interrupted)
