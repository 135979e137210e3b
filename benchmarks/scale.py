"""Memory and sweep speed at 10 M and 100 M entries, and the first solve's compile time."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from time import perf_counter

import numpy as np
from scipy import sparse

import mdpsolve
from benchmarks import workloads
from benchmarks.memory import peak_megabytes
from mdpsolve.numerics.threads import thread_count, together
from mdpsolve.operators.stored import StoredOperator
from mdpsolve.solvers.iterate import Iterate

ACTIONS, SUCCESSORS = 5, 20


def least_seconds(call):
    def once():
        began = perf_counter()
        call()
        return perf_counter() - began

    return min(once() for _ in range(5))


def random_model(states):
    """Like `workloads.random`, but made in place, so that the peak is the solver's."""
    generator, pairs = np.random.default_rng(0), states * ACTIONS
    weights = generator.standard_exponential((pairs, SUCCESSORS))
    weights /= weights.sum(axis=1, keepdims=True)
    targets = generator.integers(states, size=weights.size, dtype=np.int32)
    pointer = np.arange(0, weights.size + 1, SUCCESSORS, dtype=np.int32)
    matrix = sparse.csr_array((weights.ravel(), targets, pointer), shape=(pairs, states))
    state, action = np.divmod(np.arange(pairs), ACTIONS)
    return mdpsolve.Model.from_pairs(
        state, action, matrix, generator.normal(size=pairs), discount=0.9
    )


def sweep_figures(model):
    rows = model.rows
    state = Iterate(StoredOperator(rows, 0.9), np.ones(rows.state_count))
    state.operator.restart(exhaustive=True)
    seconds = least_seconds(state.back_up)
    traffic = sum(array.nbytes for array in rows) + 20 * rows.state_count
    return {"ns an entry": 1e9 * seconds / rows.entry_count, "GB/s": traffic / seconds / 1e9}


def size(states):
    model = random_model(int(states))
    mdpsolve.solve(model, tol=1e-6)
    seconds = mdpsolve.solve(model, tol=1e-6).seconds
    per_entry = 1e6 * peak_megabytes() / model.rows.entry_count
    return {"solve, s": seconds, "bytes an entry": per_entry, **sweep_figures(model)}


def sweep(name):
    return sweep_figures(mdpsolve.Model.from_pairs(*workloads.SUITE[name]()[:4], discount=0.9))


def bandwidth(megabytes):
    parts = np.array_split(np.ones(int(megabytes) * 125_000), thread_count())
    seconds = least_seconds(partial(together, [part.max for part in parts]))
    return {"GB/s": int(megabytes) / 1e3 / seconds}


def cold(name):
    from numba.core import event

    pairs = workloads.SUITE[name]()
    with event.install_timer("numba:compiler_lock", (spent := []).append):
        mdpsolve.solve(mdpsolve.Model.from_pairs(*pairs[:4], discount=pairs.discount))
    return {"compiling, s": spent[0]}


JOBS = [
    (bandwidth, 800),
    (size, 100_000),
    (size, 1_000_000),
    *((sweep, name) for name in ("inventory", "savings", "grid", "forest")),
    *((cold, name) for name in ("random-0.9", "savings", "queue")),
]


def main():
    for job, argument in JOBS:
        if job.__name__ not in (sys.argv[1:] or [job.__name__]):
            continue
        with tempfile.TemporaryDirectory() as empty:
            cache = {"NUMBA_CACHE_DIR": empty} if job is cold else {}
            call = f"print(json.dumps({job.__name__}({argument!r})))"
            command = [sys.executable, "-c", f"from benchmarks.scale import *; {call}"]
            figures = json.loads(subprocess.check_output(command, env=os.environ | cache))
        text = ", ".join(f"{value:.3g} {name}" for name, value in figures.items())
        print(f"{job.__name__} {argument}: {text}", flush=True)


if __name__ == "__main__":
    main()
