"""The models of benchmarks/large, solved in stages: `python -m benchmarks.staged [SECTION...]`.

bespoke   seven of them, beside code written for each alone
untuned   the same, at params that the planner was not tuned on; replace them after further tuning
largest   two_products at 16,777,216 states
mdpax     two of them beside mdpax, at about the largest sizes that it finishes in ten minutes
others    the models of other kinds
growth    one backup and peak memory, at two sizes about ten times apart

Times are those of whole processes, after a small run of each has cached its kernels.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryFile
from time import perf_counter
from typing import NamedTuple

FOLDER = Path(__file__).with_name("large")
SMALL = {
    "perishable": "life=3 lead=2 most=8",
    "two_products": "life=2 most_a=9 most_b=7 mean_a=4 mean_b=3",
    "platelets": "life=3 most=8",
    "machines": "count=6",
    "savings": "points=500",
    "life_cycle": "points=300",
    "battery": "hours=200",
    "dual_sourcing": "slow=3 most=8",
    "wards": "count=3 beds=4",
    "two_assets": "cash_points=15 fund_points=15",
    "fishery": "points=8",
    "airline": "seats=5 periods=10",
    "queues": "stations=3 entries=2 room=4",
}
UNTUNED = {
    "perishable": "life=4 lead=3 most=11 waste=10",
    "two_products": "life=2 most_a=28 most_b=22 mean_a=11 mean_b=8",
    "platelets": "life=4 most=27",
    "machines": "count=8 call_out=80",
    "savings": "points=2000 incomes=25",
    "life_cycle": "points=1500 incomes=31",
    "battery": "capacity=3000 power=160 hours=4000",
}
LARGEST = "most_a=15 most_b=15 mean_a=5 mean_b=5"
MDPAX = {
    "perishable": "life=5 lead=2 most=11",
    "two_products": "life=3 most_a=11 most_b=5 mean_a=5 mean_b=2",
}
GROWTH = {
    "perishable": ("most=8", "most=12"),
    "savings": ("points=3000", "points=9500"),
    "dual_sourcing": ("slow=4", "slow=5"),
}
SMALL_GROWTH = {
    "perishable": ("life=3 most=6", "life=3 most=10"),
    "savings": ("points=100", "points=320"),
    "dual_sourcing": ("slow=2", "slow=3"),
}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    messages: str


def run(*command, env=None):
    """A child's peak starts at its parent's size, so this process imports nothing large."""
    with TemporaryFile("w+") as errors:
        began = perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=env
        ) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        seconds = perf_counter() - began
        errors.seek(0)
        messages = errors.read()
    if child.returncode:
        sys.exit(f"exit {child.returncode}: {' '.join(map(str, command))}\n{messages}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, megabytes, output, messages)


def ours(command, name, params, *options):
    settings = [f"--set={each}" for each in params.split()]
    path = FOLDER / f"{name}.yaml"
    return run(sys.executable, "-m", "mdpsolve", command, path, *settings, *options)


def solve(name, params, tol=1e-6):
    # At a small size `auto` would store the matrix, and leave the stages' kernels uncompiled.
    if name in SMALL:
        ours("solve", name, SMALL[name], "--storage=staged")
    # The default is 1e-6 too, but gives way to rounding, which 8,760 steps at 5e6 exceed.
    timed = partial(ours, "solve", name, params, *[f"--tol={tol}"] * (tol != 1e-6))
    # The full size may need kernels that the small one did not.
    return timed() if "compiling kernels" in (first := timed()).messages else first


def bespoke_solver(name, params):
    script = (sys.executable, FOLDER / "bespoke.py", name)
    run(*script, *SMALL[name].split())
    return run(*script, *params.split())


def agreement(own, other, tol):
    """Both are within `tol` of the truth, and ours is rounded to the digits that it shows."""
    ((key, theirs),) = json.loads(other.output).items()
    label = key.replace("_", " ").capitalize()
    shown = re.search(rf"^{label} +(-?[\d.]+)", own.output, re.MULTILINE)[1]
    gap, last_digit = abs(float(shown) - theirs), 10.0 ** -len(shown.partition(".")[2])
    return f"{'yes' if gap <= 2 * tol + last_digit / 2 else '**NO**'}, {gap:.0e} apart"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(*titles):
    row(*titles)
    print("|---" * len(titles) + "|")


def beside(peer, cases, ratio_title, ratio, tol=1e-6):
    """`cases` yields a name, its params, our run and the peer's."""
    sides = [f"{who}, {unit}" for unit in ("s", "MB") for who in ("mdpsolve", peer)]
    header("Model", "Params", *sides[:2], ratio_title, *sides[2:], "Answers agree")
    ratios = []
    for name, params, own, other in cases:
        ratios.append(ratio(own.seconds, other.seconds))
        times = (f"{each:.2f}" for each in (own.seconds, other.seconds, ratios[-1]))
        peaks = (f"{each.megabytes:,.0f}" for each in (own, other))
        row(name, params or "default", *times, *peaks, agreement(own, other, tol))
    if len(ratios) > 1:
        row("Geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}", "", "", "")


def beside_bespoke(asked, models, tol=1e-6, extra=""):
    cases = (
        (name, params, solve(name, params, tol), bespoke_solver(name, f"{params} {extra}"))
        for name, params in chosen(asked, models)
    )
    beside("bespoke", cases, "Ratio", lambda own, other: own / other, tol)


def chosen(asked, models, small=SMALL):
    return [
        (name, small.get(name) if asked.small else params)
        for name, params in models.items()
        if asked.only in name and (name in small or not asked.small)
    ]


def bespoke(asked):
    beside_bespoke(asked, dict.fromkeys(UNTUNED, ""))


def untuned(asked):
    beside_bespoke(asked, UNTUNED)


def largest(asked):
    beside_bespoke(asked, {"two_products": LARGEST}, 1e-4, "tol=1e-4")


def mdpax(asked):
    # mdpax shares states among devices, so each core is made one.
    env = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(os.cpu_count())} | dict(os.environ)
    script = (asked.mdpax_python, FOLDER / "with_mdpax.py")
    cases = (
        (name, params, solve(name, params), run(*script, name, *params.split(), env=env))
        for name, params in chosen(asked, MDPAX)
    )
    beside("mdpax", cases, "Times faster", lambda own, other: other / own)


def others(asked):
    names = sorted({path.stem for path in FOLDER.glob("*.yaml")} - set(UNTUNED))
    header("Model", "States", "Transitions, about", "Seconds", "Peak, MB")
    for name, params in chosen(asked, dict.fromkeys(names, "")):
        summary = ours("check", name, params).output
        counts = (
            re.search(rf"^{label} +\D*(\d[\d,]*\d)", summary, re.MULTILINE)[1]
            for label in ("States", "Transitions")
        )
        solved = solve(name, params)
        row(name, *counts, f"{solved.seconds:.2f}", f"{solved.megabytes:,.0f}")


def one_backup(name, params):
    """Prints the states, the stages' estimated cost and a backup's seconds."""
    import numpy as np

    import mdpsolve
    from benchmarks.scale import least_seconds
    from mdpsolve.operators.staged import StagedOperator
    from mdpsolve.solvers.iterate import Iterate

    values = {key: json.loads(value) for key, value in (each.split("=") for each in params.split())}
    model = mdpsolve.load(FOLDER / f"{name}.yaml", params=values, storage="staged")
    states = model.size.states
    iterate = Iterate(StagedOperator(model), np.random.default_rng(0).random(states))
    seconds = least_seconds(iterate.back_up)
    print(json.dumps([states, model.implicit.staging().backup_cost, seconds]))


def growth(asked):
    header("Model", "Params", "States", "Stages' cost, M", "Backup, ms", "Peak of a solve, MB")
    for name, sizes in chosen(asked, GROWTH, SMALL_GROWTH):
        figures = []
        for params in sizes:
            call = f"from benchmarks.staged import one_backup; one_backup({name!r}, {params!r})"
            states, cost, seconds = json.loads(run(sys.executable, "-c", call).output)
            peak = solve(name, params).megabytes
            figures.append((states, cost, seconds, peak))
            work = f"{cost / 1e6:,.2f}", f"{1e3 * seconds:.2f}"
            row(name, params, f"{states:,}", *work, f"{peak:,.0f}")
        row(
            "",
            "growth",
            *(f"{after / before:.1f}x" for before, after in zip(*figures, strict=True)),
        )


SECTIONS = {each.__name__: each for each in (bespoke, untuned, largest, mdpax, others, growth)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark")
    parser.add_argument("--only", default="", help="just the models whose names hold this word")
    parser.add_argument("--mdpax-python", default=sys.executable, help="a Python that has mdpax")
    asked = parser.parse_args()
    if unknown := set(asked.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown)}; choose from {', '.join(SECTIONS)}")
    for section in asked.sections or SECTIONS:
        print(f"\n## {section}\n")
        SECTIONS[section](asked)


if __name__ == "__main__":
    main()
