import click
from click.shell_completion import get_completion_class


@click.command(epilog='\b\nExample:\n  eval "$(mdpsolve completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that makes Tab complete commands.

    Run the example's line from ~/.bashrc or ~/.zshrc; for fish, save the script as
    ~/.config/fish/completions/mdpsolve.fish.
    """
    completion = get_completion_class(shell)
    assert completion is not None
    program = context.find_root().command
    click.echo(completion(program, {}, "mdpsolve", "_MDPSOLVE_COMPLETE").source())
