"""Runs many commands in one MPI job, since starting one takes far longer than a small solve.

Usage: mpiexec -n N python driver.py COMMANDS.json RESULTS.json
"""

import json
import sys
from pathlib import Path

from click.testing import CliRunner

from mdpsolve.cli.main import program
from mdpsolve.parallel.launch import launched, run_on_ranks


def run(arguments):
    result = CliRunner(catch_exceptions=False).invoke(program, list(map(str, arguments)))
    return {"code": result.exit_code, "out": result.stdout, "err": result.stderr}


def run_all():
    commands = json.loads(Path(sys.argv[1]).read_text())
    results = {name: run(arguments) for name, arguments in commands.items()}
    Path(sys.argv[2]).write_text(json.dumps(results))


if __name__ == "__main__":
    launch = launched()
    run_on_ranks(launch, run_all) if launch else run_all()
