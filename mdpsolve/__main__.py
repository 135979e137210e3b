"""The program's entry, ready for closed streams and for Ctrl-C while the rest loads."""

import gc
import os
import sys

from mdpsolve.support.signals import run_interruptibly


def main() -> None:
    run_interruptibly(_run)


def _run() -> None:
    # Importing makes many objects and no garbage: looking for some would slow the start.
    gc.set_threshold(200_000)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    from mdpsolve.cli.main import main as run

    run()


if __name__ == "__main__":
    main()
