"""Ctrl-C at random moments of threaded solves: `python -m benchmarks.interrupts [N] [SEED]`.

Every run must exit with 130, as a shell reports it. The moments begin at the launch. One that finds
the solve finished, or Python itself still starting, says nothing of mdpsolve and is drawn again.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from time import perf_counter, sleep

QUEUES = """
discount: 0.999
params: {n: 300}
variables: {a: 0..n, b: 0..n}
decisions: {u: 0..1}
random: {e: {x: 0.3, y: 0.35, z: rest}}
next:
  a: clip(a + (e == x) * u - (e == y), 0, n)
  b: clip(b + (e == y and a > 0) - (e == z), 0, n)
reward: 30 * u * (e == x) - 0.01 * a - 0.02 * b
start: {a: 0, b: 0}
"""
QUESTIONS = {
    "horizon": ["--horizon", "5000"],
    "discounted": ["--discount", "0.99999"],
    "value iteration": ["--discount", "0.99999", "--method", "vi"],
    "average": ["--criterion", "average"],
    "total": ["--reach", "a == 40", "--avoid", "b == 40"],
}
LATEST_SECONDS = 2.0
SLOW_SECONDS = 2.0
PATIENCE_SECONDS = 60.0


def interrupted(command, moment):
    """How the command ends after Ctrl-C at this moment (None if it is no trial), and how soon."""
    with (
        tempfile.TemporaryFile() as answer,
        subprocess.Popen(
            command,
            stdout=answer,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        sleep(moment)
        answered = os.fstat(answer.fileno()).st_size > 0
        process.send_signal(signal.SIGINT)
        began = perf_counter()
        try:
            errors = process.communicate(timeout=PATIENCE_SECONDS)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            return "hung", PATIENCE_SECONDS
    code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    too_early = "KeyboardInterrupt" in errors and "in run_interruptibly" not in errors
    if (answered and code == 0) or (too_early and code != 0):
        return None, 0.0
    return f"exit {code}" + " with a traceback" * ("Traceback" in errors), perf_counter() - began


def duration(command):
    """The seconds that a run takes, once a first has compiled its kernels."""
    for _ in range(2):
        began = perf_counter()
        subprocess.run(command, capture_output=True)
    return perf_counter() - began


def main(count=200, seed=0):
    generator, endings, waits = random.Random(seed), Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "queues.yaml")
        spec.write_text(QUEUES)
        solve = [sys.executable, "-m", "mdpsolve", "solve", spec, "--threads", "4"]
        latest = {
            name: duration([*solve, *options, "--time-limit", str(LATEST_SECONDS)])
            for name, options in QUESTIONS.items()
        }
        while len(waits) < count:
            name = list(QUESTIONS)[len(waits) % len(QUESTIONS)]
            moment = generator.uniform(0, latest[name])
            ending, seconds = interrupted([*solve, *QUESTIONS[name]], moment)
            endings[ending or "drawn again"] += 1
            if ending:
                waits.append(seconds)
            if ending not in (None, "exit 130") or seconds > SLOW_SECONDS:
                print(f"{name}, after {moment:.3f} s: {ending}, {seconds:.1f} s later", flush=True)
    for ending, times in endings.most_common():
        print(f"{times:5}  {ending}")
    print(f"From Ctrl-C to exit: median {sorted(waits)[count // 2]:.2f} s, most {max(waits):.2f} s")
    return endings["exit 130"] != count


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
