"""The `mdpsolve` program. Only the command that runs is imported."""

import gc
import os
from collections import Counter
from importlib import import_module
from typing import Any

import click

from mdpsolve import __version__
from mdpsolve.cli import commands
from mdpsolve.cli.exits import ending_cleanly, tell
from mdpsolve.parallel.launch import launched, led_ranks, run_on_ranks
from mdpsolve.support.errors import InputError, naming_options, suggest
from mdpsolve.support.files import keeping_inputs

_SPREAD_COMMANDS = ("solve", "sweep", "batch", "learn")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(commands.__path__[0])
        return sorted(name[:-3] for name in files if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = self.list_commands(ctx)
        if cmd_name not in known:
            if ctx.resilient_parsing:
                return None
            is_file = os.path.isfile(cmd_name)
            fix = f"to solve it, run: mdpsolve solve {cmd_name}" if is_file else None
            ctx.fail(f"there is no command '{cmd_name}'; {fix or suggest(cmd_name, known)}")
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        with ending_cleanly(), keeping_inputs(), naming_options():
            return super().invoke(ctx)


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    """Of an option that takes one value, click would keep the last and drop the others."""
    _, _, given = ctx.command.make_parser(ctx).parse_args(list(args))
    for option, times in Counter(given).items():
        single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if single and times > 1:
            name = max(option.opts, key=len)
            raise InputError(f"{name} is given {times} times, but takes one value", "keep one")


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  mdpsolve init gridworld\n  mdpsolve solve gridworld.yaml",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def program() -> None:
    """Solve Markov decision processes, with a proven error bound on every answer."""
    if ranks := led_ranks():
        name = click.get_current_context().invoked_subcommand
        if name not in _SPREAD_COMMANDS:
            tell(f"note: running on one rank of {ranks.size}: {name} cannot be spread")


def main() -> None:
    """Run the program as a process of its own."""
    try:
        if launch := launched():
            with ending_cleanly():
                run_on_ranks(launch, _run)
        else:
            _run()
    finally:
        gc.freeze()  # collecting would only slow the exit


def _run() -> None:
    with ending_cleanly():
        program(prog_name="mdpsolve")
