"""Steps a second of each learner beside mdplib's Q-learning, and the time to fit a long log.

python -m benchmarks.learners
"""

import contextlib
import io
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.workloads import forest
from mdpsolve import Model, learn
from mdpsolve.solvers.learning.methods import CONTROL, PREDICTION

AGES, DISCOUNT, STEPS, LOG_ROWS = 50, 0.95, 5_000_000, 1_000_000


def best_seconds(call, repeats=3):
    times = []
    for _ in range(repeats):
        began = perf_counter()
        call()
        times.append(perf_counter() - began)
    return min(times)


def mdplib_rate(pairs, folder):
    from mdp import MDP

    chance = pairs.transitions.toarray().reshape(AGES, 2, AGES)
    reward = pairs.rewards.reshape(AGES, 2)
    with contextlib.redirect_stdout(io.StringIO()):
        peer = MDP(
            list(range(AGES)),
            [0, 1],
            lambda state, action, to: chance[state, action, to],
            lambda state, action, _: reward[state, action],
            transition_file=str(folder / "peer.csv"),
        )
    # Its epsilon falls from 1 to the one given, as ours does by default.
    options = {"s0": 0, "max_iter": STEPS, "verbose": False}
    return STEPS / best_seconds(lambda: peer.QLearning(DISCOUNT, 0.1, 0.1, **options), 5)


def cases(model):
    """The whole call is timed, with the exact solve and the scoring."""
    yield "q-learning", model, "q-learning", {}
    yield "q-learning, --runs 4 on two threads", model, "q-learning", {"runs": 4, "threads": 2}
    for name in CONTROL:
        if name not in ("q-learning", "r-learning", "least-squares"):
            yield name, model, name, {}
    yield "r-learning", model.posed(criterion="average"), "r-learning", {}
    yield "sarsa --lambda 0.8", model, "sarsa", {"lambda_": 0.8}
    yield "q-learning --exploration softmax", model, "q-learning", {"exploration": "softmax"}
    for name in PREDICTION:
        if name != "least-squares":
            yield f"{name} --policy", model, name, {"policy": "uniform"}
    yield "td --policy --lambda 0.8", model, "td", {"policy": "uniform", "lambda_": 0.8}


def fit_seconds(folder):
    """The whole process, on a walk among 1,000 states with 4 actions."""
    generator = np.random.default_rng(0)
    action = generator.integers(4, size=LOG_ROWS)
    to = np.cumsum(action - generator.integers(4, size=LOG_ROWS)) % 1000
    columns = [np.arange(LOG_ROWS) // 200, np.append(0, to[:-1]), action]
    rows = np.column_stack([*columns, generator.normal(size=LOG_ROWS), to])
    header = "episode,from,action,reward,to"
    np.savetxt(folder / "log.csv", rows, "%d,s%d,a%d,%.3f,s%d", header=header, comments="")
    command = [sys.executable, "-m", "mdpsolve", "fit", "log.csv", "--discount=0.9", "-oo.yaml"]
    return best_seconds(partial(subprocess.check_output, command, cwd=folder), 2)


def main():
    pairs = forest(AGES, discount=DISCOUNT)
    model = Model.from_pairs(*pairs[:4], discount=DISCOUNT)
    with TemporaryDirectory() as folder:
        peer = mdplib_rate(pairs, Path(folder))
        print(f"{'learner':<42}{'M steps/s':>10}{'x mdplib':>10}")
        print(f"{'mdplib q-learning':<42}{peer / 1e6:>10.1f}{1:>10.2f}")
        for label, posed, method, options in cases(model):
            settings = {"steps": STEPS, "threads": 1, **options}
            seconds = best_seconds(partial(learn, posed, method, **settings))
            rate = STEPS * options.get("runs", 1) / seconds
            print(f"{label:<42}{rate / 1e6:>10.1f}{rate / peer:>10.2f}", flush=True)
        print(f"\nfit, {LOG_ROWS:,} rows, whole process: {fit_seconds(Path(folder)):.1f} s")


if __name__ == "__main__":
    main()
