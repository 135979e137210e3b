import sys
from time import perf_counter
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit, finish, so_far
from mdpsolve.cli.output import Output, check_target
from mdpsolve.cli.progress import working
from mdpsolve.report.batch import BatchReport
from mdpsolve.studies.batch import Verdict, batch
from mdpsolve.support.files import replacing

_EXITS = {
    Verdict.FAILED: Exit.FAILED,
    Verdict.ERROR: Exit.BAD_INPUT,
    Verdict.NOT_CONVERGED: Exit.NOT_CONVERGED,
}


@click.command(epilog=options.example("mdpsolve batch specs --junit results.xml"))
@options.jobs_option
@click.option("--junit", type=options.PATH, metavar="FILE", help="Also write JUnit XML.")
@options.method_option()
@options.models_options
@options.limit_options
@options.unplotted_output_options
def command(
    jobs: int | None,
    junit: str | None,
    method: str,
    source: options.ModelSource,
    limits: dict[str, Any],
    output: Output,
) -> None:
    """Solve many models and check their `expect`.

    Each MODEL is a file, or a folder to search. The exit code is the highest of theirs: 1 if an
    `expect` fails, 2 for a bad file, 3 if one does not converge.
    """
    if junit is not None:
        check_target(junit)
    began = perf_counter()
    with working("solving") as meter:
        limits.update(method=method, jobs=jobs, load_options=source.options)
        results, interrupted = so_far(
            lambda: batch(source.paths, source.settings, on_progress=meter.count, **limits)
        )
    report = BatchReport(results, perf_counter() - began)
    # A file of results that lacked some would pass for a whole one.
    if junit is not None and not interrupted:
        with replacing(junit) as file:
            file.write(report.junit())
    output.emit(report)
    finish(interrupted=interrupted)
    sys.exit(max((_EXITS.get(result.status, Exit.DONE) for result in results), default=Exit.DONE))
