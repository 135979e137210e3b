"""What the program imports to start."""

import subprocess
import sys
from pathlib import Path

import click
import pytest

from mdpsolve.cli.main import program

GRIDWORLD = Path(__file__).parents[2] / "specs" / "gridworld.yaml"


@pytest.mark.parametrize(
    ("arguments", "unneeded"), [(["--help"], "numpy"), (["solve", GRIDWORLD], "shutil")]
)
def test_a_quick_command_skips_a_slow_import(arguments, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "mdpsolve", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = done.stderr.split()
    assert "click" in imported
    assert unneeded not in imported


def test_the_list_of_commands_is_what_importing_them_gives():
    context, read, imported = click.Context(program), click.HelpFormatter(), click.HelpFormatter()
    program.format_commands(context, read)
    click.Group.format_commands(program, context, imported)
    assert read.getvalue() == imported.getvalue()
