import click

from mdpsolve.cli import options
from mdpsolve.cli.exits import tell
from mdpsolve.cli.output import check_target
from mdpsolve.cli.progress import working
from mdpsolve.formats.loading import convert
from mdpsolve.report.text import counted
from mdpsolve.support.errors import blaming


@options.command("mdpsolve convert specs/inventory.yaml inventory.npz")
@options.model_options
@click.argument("out", type=options.PATH)
def command(source: options.ModelSource, out: str) -> None:
    """Write a model in another file format.

    The extension of OUT picks it: .yaml, .json, .csv, .mdp, .pomdp, .umb or .npz.
    """
    check_target(out)
    with working("loading") as meter:
        model = source.load()
        with blaming(model.file):
            model = model.stored("writing a model file")
        meter.say("writing")
        convert(model, out)
    size = counted(len(model.states), "state"), counted(model.rows.entry_count, "transition")
    tell(f"wrote {out}: {', '.join(size)}")
