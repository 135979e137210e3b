"""Noticing an MPI launcher. Without one, nothing of MPI is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.support.errors import InputError

if TYPE_CHECKING:
    from mdpsolve.parallel.ranks import Ranks

# Where Open MPI, MVAPICH, MPICH and its kin, and srun tell a process its rank and their number.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
APART = "set MDPSOLVE_MPI=off to run each process by itself"
_BAD_INPUT = 2

_led: list[Ranks] = []


class Launch(NamedTuple):
    rank: int
    size: int


def launched(environment: Mapping[str, str] = os.environ) -> Launch | None:
    """This process's place, if a launcher started it as one of several."""
    if environment.get("MDPSOLVE_MPI") == "off":
        return None
    for names in _VARIABLES:
        rank, size = (environment.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return Launch(int(rank), int(size)) if int(size) > 1 else None
    return None


def led_ranks() -> Ranks | None:
    """The ranks that await this process's tasks, if there are any."""
    return _led[0] if _led else None


def run_on_ranks(launch: Launch, program: Callable[[], None]) -> None:
    """Run the program on rank 0, with the other ranks at its service."""
    # Each rank would otherwise start a BLAS thread for every core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        world = _joined(launch)
    except InputError as error:
        if not launch.rank:
            raise
        # With no MPI to ask, a rank cannot know that rank 0 has failed too, and will say why.
        cause, fix = error.faults[0][:2]
        sys.stderr.write(f"rank {launch.rank} stops: {cause}; {fix}\n")
        sys.exit(_BAD_INPUT)
    if world.allreduce(world.bcast(sys.argv[1:]) != sys.argv[1:]):
        if world.rank:
            sys.exit(_BAD_INPUT)  # MPI's finalizing waits until rank 0 has spoken
        raise InputError("the ranks were given different commands", APART)
    from mdpsolve.parallel.ranks import Ranks

    ranks = Ranks(world)
    if ranks.rank:
        sys.exit(ranks.serve())
    _led.append(ranks)
    ranks.lead(program)


def _joined(launch: Launch) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"running on {launch.size} ranks needs mpi4py and an MPI library "
            f"({str(error).splitlines()[0]})",
            f"pip install mpi4py, or {APART}",
        ) from None
    world = MPI.COMM_WORLD
    if world.size != launch.size:
        raise InputError(
            f"the launcher started {launch.size} ranks, but the MPI library sees {world.size}",
            f"use that library's own mpiexec, or srun --mpi=pmix; or {APART}",
        )
    return world
