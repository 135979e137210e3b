import sys
from time import perf_counter
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit
from mdpsolve.cli.job import CommandJob, job_options
from mdpsolve.cli.output import check_target
from mdpsolve.cli.progress import working
from mdpsolve.report.batch import BatchReport
from mdpsolve.studies.batch import Verdict, batch
from mdpsolve.support.files import replacing

_EXITS = {
    Verdict.FAILED: Exit.FAILED,
    Verdict.ERROR: Exit.BAD_INPUT,
    Verdict.NOT_CONVERGED: Exit.NOT_CONVERGED,
}


@options.command("mdpsolve batch specs --junit results.xml")
@options.jobs_option
@click.option("--junit", type=options.PATH, metavar="FILE", help="Also write JUnit XML.")
@options.method_option()
@job_options(options.models_options, options.unplotted_output_options)
def command(junit: str | None, job: CommandJob, **run: Any) -> None:
    """Solve many models and check their `expect`.

    Each MODEL is a file, or a folder to search. The exit code is the highest of theirs: 1 if an
    `expect` fails, 2 for a bad file, 3 if one does not converge.
    """
    check_target(junit)
    began = perf_counter()
    with working("solving") as meter:
        run.update(on_progress=meter.count, load_options=job.source.options)
        results = job.run(batch, job.source.paths, job.source.settings, **run)
    report = BatchReport(results, perf_counter() - began)
    # A file of results that lacked some would pass for a whole one.
    if junit is not None and not job.interrupted:
        with replacing(junit) as file:
            file.write(report.junit())
    job.finish(report)
    sys.exit(max((_EXITS.get(result.status, Exit.DONE) for result in results), default=Exit.DONE))
