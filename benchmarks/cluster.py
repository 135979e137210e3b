"""Solving rule specs of 50 M transitions on MPI ranks: time, memory and traffic.

python -m benchmarks.cluster [speed|memory] [queue|inventory]
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

INVENTORY = """
discount: 0.99
params: {top: 6100}
variables: {stock: 0..top}
decisions:
  order: 0..min(120, top - stock)
random: {demand: poisson(25)}
let:
  left: max(stock + order - demand, 0)
next: {stock: left}
reward: 4 * (stock + order - left) - 0.05 * left - 2 * order - 15 * (order > 0)
"""


def specs():
    from benchmarks.rules import QUEUE

    queue = QUEUE.replace("top: 249", "top: 1890").replace("discount: 0.999", "discount: 0.99")
    return {"queue": queue, "inventory": INVENTORY}


def predicted_bytes(rank, states, pairs, entries, ghosts, all_states):
    """The formula of docs/clusters.md."""
    solving = 12 * entries + 72 * pairs + 70 * (states + ghosts) + all_states
    return 200e6 + max(solving, 120 * all_states * (rank == 0))


def measured_rank(folder, arguments):
    """Be one rank of `mdpsolve`, and leave a record of what it held and sent."""
    from mdpsolve.cli.main import main
    from mdpsolve.parallel.launch import launched

    record, launch = {"exchanges": 0, "sent": 0}, launched()
    if launch:
        _watch_communicator(record)
    sys.argv[1:] = arguments
    try:
        main()
    finally:
        record["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        (folder / f"{launch.rank if launch else 0}.json").write_text(json.dumps(record))


def _watch_communicator(record):
    from mdpsolve.parallel.communicator import MpiCommunicator

    connect, exchange = MpiCommunicator.connect, MpiCommunicator.exchange

    def connecting(comm, own):
        rows = connect(comm, own)
        record["size"] = [comm.count, rows.pair_count, rows.entry_count]
        record["size"] += [rows.state_count - comm.count, comm._offsets[-1]]
        return rows

    def exchanging(comm, numbers):
        exchange(comm, numbers)
        record["exchanges"] += 1
        record["sent"] += sum(buffer.nbytes for _, _, buffer in comm._outgoing)

    MpiCommunicator.connect, MpiCommunicator.exchange = connecting, exchanging


def launch(ranks, *command):
    """Seconds, and the last line printed."""
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)] * (ranks > 1)
    began = perf_counter()
    done = subprocess.run(
        [*launcher, sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True, check=True
    )
    return perf_counter() - began, done.stdout.splitlines()[-1]


def speed(path):
    times = []
    for ranks in (1, 2):
        launch(ranks, "mdpsolve", "solve", path, "--set", "top=300")  # compiles the kernels
        took, closing = launch(ranks, "mdpsolve", "solve", path, "--threads", "1")
        times.append(took)
        print(f"{path.stem}, {ranks} x 1 thread: {took:5.2f} s, {times[0] / took:.2f}x  {closing}")


def memory(path):
    for ranks in (1, 4):
        launch(ranks, "benchmarks.cluster", "rank", path.parent, "solve", path, "--threads", "1")
        records = [json.loads((path.parent / f"{at}.json").read_text()) for at in range(ranks)]
        if ranks == 1:
            alone = records[0]["peak"]
            print(f"{path.stem}: one process peaks at {alone / 1e6:,.0f} MB")
    print("rank    states     pairs transitions ghosts  MB share formula exchanges  bytes each")
    for rank, each in enumerate(records):
        states, pairs, entries, ghosts, _ = each["size"]
        print(
            f"{rank:4} {states:9,} {pairs:9,} {entries:11,} {ghosts:6,} {each['peak'] / 1e6:4.0f}"
            f" {each['peak'] / alone:4.0%} {predicted_bytes(rank, *each['size']) / 1e6:7.0f}"
            f" {each['exchanges']:9,} {each['sent'] // each['exchanges']:11,}"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["rank"]:
        measured_rank(Path(sys.argv[2]), sys.argv[3:])
    else:
        asked, texts = sys.argv[1:], specs()
        with tempfile.TemporaryDirectory() as scratch:
            for name in [name for name in texts if name in asked] or texts:
                spec = Path(scratch, f"{name}.yaml")
                spec.write_text(texts[name])
                parts = [speed, memory]
                for part in [each for each in parts if each.__name__ in asked] or parts:
                    part(spec)
