"""The program's entry, ready for closed streams and for Ctrl-C while the rest loads."""

import os
import sys

from mdpsolve.support.signals import run_interruptibly


def main() -> None:
    run_interruptibly(_run)


def _run() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    from mdpsolve.cli.main import main as run

    run()


if __name__ == "__main__":
    main()
