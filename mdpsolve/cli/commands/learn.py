import sys
from typing import Any

import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import Exit, tell
from mdpsolve.cli.job import CommandJob, with_job
from mdpsolve.cli.progress import working
from mdpsolve.report.learning import DIVERGENCE, LearningReport
from mdpsolve.solvers.learning.methods import CONTROL, EXPLORATIONS, IMPORTANCES, PREDICTION
from mdpsolve.studies.learn import learn
from mdpsolve.support.errors import InputError


def _in_place_of_model(context: click.Context, _: object, log: str | None) -> str | None:
    if log is not None:
        context.default_map = {"model": log}
    return log


def _rate(name: str, about: str) -> options.Decorator:
    return click.option(name, metavar="RATE", help=about)


@options.command(
    "mdpsolve learn specs/cliff.yaml --method sarsa --epsilon 0.1 --runs 10",
    "mdpsolve learn specs/random-walk.yaml --policy uniform --features '1, position'",
    "mdpsolve learn --log steps.csv --discount 0.9 --method monte-carlo",
)
@click.option(
    "--method",
    metavar="NAME",
    help=f"One of: {', '.join(CONTROL)}. With --policy: {', '.join(PREDICTION)}.  "
    "[default: q-learning; r-learning for average reward; td with --policy]",
)
@options.count_option(
    "--steps", "Learn for this many steps.  [default: 1e6, more for a large model]"
)
@options.count_option("--episodes", "Learn for this many episodes.")
@options.count_option(
    "--episode-steps", "Cut an episode short after this many.  [default: by the model]"
)
@click.option("--seed", type=options.whole, metavar="N", help="[default: 0]")
@options.count_option("--runs", "Learn with this many seeds, and give means with intervals.")
@_rate("--epsilon", "The chance of acting at random.")
@click.option("--exploration", type=click.Choice(EXPLORATIONS))
@_rate("--temperature", "Explore by softmax, at this temperature.")
@_rate("--alpha", "The step size.")
@_rate("--actor-alpha", "The step size of actor-critic's actor.")
@click.option("--lambda", "lambda_", type=float, metavar="L", help="Traces, for td and sarsa.")
@click.option("--initial", type=float, metavar="VALUE", help="Begin all estimates at this.")
@options.policy_options
@click.option(
    "--behaviour",
    "--behavior",
    type=options.PATH,
    metavar="FILE|uniform",
    help="Learn off-policy, from the steps of this policy.",
)
@click.option("--importance", type=click.Choice(IMPORTANCES), help="For off-policy Monte Carlo.")
@options.list_option(
    "--features",
    "FORMULAS|tiles|one-hot",
    "Learn weights for these, such as '1, row, col' or 'tiles(8, 4)'. Repeatable.",
)
@click.option(
    "--log",
    type=options.PATH,
    metavar="FILE",
    is_eager=True,
    callback=_in_place_of_model,
    help="Run batch td or monte-carlo on logged steps. MODEL is then optional.",
)
@options.count_option("--threads", "Use this many for --runs.  [default: every core]")
@options.view_options
@options.model_options
@options.output_options
@with_job
def command(
    log: str | None, choice: options.PolicyChoice, view: options.View, job: CommandJob, **given: Any
) -> None:
    """Learn from sampled steps alone, scored against the exact answer.

    With --policy or --rule, estimate that policy's values. A RATE is a constant (0.1), a range
    to cross during the run (1..0.05), or a fall with the number of visits (1/n, 20/n).
    """
    given = {key: value for key, value in given.items() if value not in (None, ())}
    method = given.pop("method", None)
    if log is not None:
        unused = {**given, **choice._asdict(), **view._asdict(), "plot": job.output.plot}
        _replay(log, method or "td", job, [key for key in unused if unused[key]])
        return
    with job.loaded("learning", choice.rules) as (model, meter):
        shown = view.of(model)
        given.update(policy=choice.policy, rules=choice.rules, curves=bool(job.output.plot))
        learning = job.run(learn, model, method, on_progress=meter.count, strict=False, **given)
    job.finish(LearningReport(learning, **shown))
    if learning.diverged:
        tell(DIVERGENCE)
        sys.exit(Exit.NOT_CONVERGED)


def _replay(log: str, method: str, job: CommandJob, unused: list[str]) -> None:
    from mdpsolve.report.fit import LogValuesReport
    from mdpsolve.solvers.learning.criteria import discount_for_log
    from mdpsolve.solvers.learning.replay import learn_from_log

    source = job.source
    alone = source.paths[0] == log
    if alone:
        unused += [key for key, value in source.options.items() if value and key != "discount"]
        unused += ["set"] * bool(source.settings)
    if unused:
        name = {"names": "state", "rules": "rule"}.get(unused[0], unused[0].strip("_"))
        raise InputError(f"--log takes no --{name.replace('_', '-')}", "drop it")
    with working("learning"):
        discount = source.options["discount"] if alone else discount_for_log(source.load())
        learned = learn_from_log(log, method, discount=discount)
    job.finish(LogValuesReport(learned))
