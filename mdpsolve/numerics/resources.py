"""The memory and cores that this process may use, within a container's or Slurm's limits.

Written by hand: psutil and `os.process_cpu_count` know nothing of control groups, and joblib reads
only the top group's cores, whereas Slurm and systemd set their limits further down.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil, prod
from typing import Any

_MEMBERSHIP = "/proc/self/cgroup"
_GROUPS = "/sys/fs/cgroup"


@cache
def memory_limit() -> int:
    """The bytes that this process may fill: the least of all the limits on it."""
    limits = [sys.maxsize, _slurm("MEM_PER_NODE") << 20]
    limits.append(_slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE") << 20)
    for folder in _control_groups("memory"):
        limits += _numbers(folder, "memory.max", "memory.limit_in_bytes")
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def peak_memory() -> int:
    """The most bytes that this process has held at once, or 0 if the system does not say."""
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def refused_bytes(error: Any) -> int:
    """The size of the array for which NumPy found no room, or 0 for any other error."""
    return prod(error.shape) * error.dtype.itemsize if hasattr(error, "dtype") else 0


def allowed_cores() -> set[int]:
    """The numbers of the cores that this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable_cores(sharing: int = 1) -> int:
    """How many cores this process may keep busy, if `sharing` such processes have the same ones."""
    shared, own = _core_quotas()
    return max(min(min(len(allowed_cores()), shared) // sharing, own), 1)


@cache
def _core_quotas() -> tuple[int, int]:
    """The cores granted to the whole container or job on this machine, and to each of its tasks."""
    quotas = [_slurm("CPUS_ON_NODE") or sys.maxsize]
    for folder in _control_groups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                quotas.append(ceil(quota / period))
    return min(quotas), _slurm("CPUS_PER_TASK") or sys.maxsize


def _slurm(name: str) -> int:
    """One of the job's figures, or 0 for no limit. Memory is in units of 2**20 bytes."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _control_groups(controller: str) -> Iterator[str]:
    """The folders of this process's group and of all above it, since each one's limit holds."""
    with suppress(OSError, ValueError), open(_MEMBERSHIP) as file:
        for line in file:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            # Version 2 has one tree and names no controllers. Version 1 has a tree for each.
            if not controllers or controller in controllers.split(","):
                steps = [step for step in path.split("/") if step]
                for depth in range(len(steps) + 1):
                    yield os.path.join(_GROUPS, controllers and controller, *steps[:depth])


def _numbers(folder: str, *names: str) -> list[int]:
    """The numbers in those of the files that exist. `max` and -1, for no limit, are left out."""
    words: list[bytes] = []
    for name in names:
        with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
            words += file.read().split()
    return [int(word) for word in words if word.isdigit()]
