"""`auto` beside every named method, on each shape of `shapes.py`, at two sizes ten times apart.

A named method is stopped once it has had as long as `auto` took, since it is then not the faster.
Each solve runs in a forked process, which is ended if it overstays.
"""

import argparse
import math
import multiprocessing

import mdpsolve
from benchmarks import shapes
from mdpsolve.numerics.jit import expect_work
from mdpsolve.solvers.methods.table import METHODS

# Quick solves are repeated, and the least time counts.
ROUNDS, ENOUGH_SECONDS = 3, 0.5


def run(model, method, limit, pipe):
    times = []
    while len(times) < ROUNDS and sum(times) < ENOUGH_SECONDS:
        solution = mdpsolve.solve(model, method, time_limit=limit, strict=False)
        times.append(solution.seconds if solution.status == "converged" else math.inf)
        pipe.send(min(times))


def seconds(model, method, limit):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=run, args=(model, method, limit, theirs))
    process.start()
    least = math.inf
    process.join(limit + ENOUGH_SECONDS)
    process.kill()
    while ours.poll():
        least = ours.recv()
    return least


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="shapes whose name holds this text")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=120.0, help="seconds for `auto`")
    options = parser.parse_args()
    expect_work(math.inf)
    for question in shapes.QUESTIONS:
        for method in METHODS:
            mdpsolve.solve(shapes.posed(*shapes.lattice(50), question), method)
        for shape in shapes.lattice, shapes.tree, shapes.minefield:
            mdpsolve.solve(shapes.posed(*shape(12_000), question))
    print(f"| Shape | States | {' | '.join(shapes.QUESTIONS)} |\n" + "|---" * 6 + "|")
    worst = 0.0
    for name, (shape, largest) in shapes.SHAPES.items():
        for size in (largest // 10, largest) if options.only in name else ():
            arrays, cells = shape(size, options.seed), []
            for question in shapes.QUESTIONS:
                model = shapes.posed(*arrays, question)
                auto = seconds(model, "auto", options.limit)
                assert auto < math.inf, f"auto did not converge on {name}, {size}, {question}"
                best, method = min((seconds(model, each, auto), each) for each in list(METHODS)[1:])
                worst = max(worst, auto / best)
                beaten = f" ({auto / best:.1f} times {method})" if best < auto else ""
                cells.append(f"{auto:.3g}{beaten}")
            print(f"| {name} | {len(arrays[1]):,} | {' | '.join(cells)} |", flush=True)
    print(f"\nAt worst, auto takes {worst:.1f} times as long as the best named method.")


if __name__ == "__main__":
    main()
