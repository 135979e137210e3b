"""Limits are read from files laid out as Linux lays them out, and from Slurm's variables."""

import os

import pytest

from mdpsolve.numerics import resources
from mdpsolve.numerics.threads import thread_count
from mdpsolve.parallel.executor import FORKS, executor_for

MB = 1 << 20


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a machine of 64 cores with these groups, files and Slurm variables."""

    def forget():
        resources.memory_limit.cache_clear()
        resources._core_quotas.cache_clear()

    def set_up(membership, files, slurm):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        for name in [name for name in os.environ if name.startswith("SLURM_")]:
            monkeypatch.delenv(name)
        for name, value in slurm.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        monkeypatch.setattr(resources, "_MEMBERSHIP", str(tmp_path / "membership"))
        monkeypatch.setattr(resources, "_GROUPS", str(tmp_path))
        monkeypatch.setattr(resources, "allowed_cores", lambda: set(range(64)))
        forget()

    yield set_up
    forget()


LIMITED = {
    "container": ("0::/", {"memory.max": 300 * MB, "cpu.max": "250000 100000"}, {}),
    "limit on a parent group": (
        "0::/job/step",
        {
            "job/memory.max": 300 * MB,
            "job/cpu.max": "300000 100000",
            "job/step/memory.max": "max",
            "job/step/cpu.max": "max 100000",
            "other/memory.max": MB,
        },
        {},
    ),
    "version 1, seen from inside": (
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
        {
            "memory/memory.limit_in_bytes": 300 * MB,
            "cpu/cpu.cfs_quota_us": 150000,
            "cpu/cpu.cfs_period_us": 50000,
        },
        {},
    ),
    "slurm, by node": ("0::/", {}, {"MEM_PER_NODE": 300, "CPUS_PER_TASK": 3, "CPUS_ON_NODE": 6}),
    "slurm, by core": ("0::/", {}, {"MEM_PER_CPU": 100, "CPUS_ON_NODE": 3}),
}


@pytest.mark.parametrize("case", LIMITED)
def test_limits_set_the_defaults(machine, case):
    machine(*LIMITED[case])
    assert resources.memory_limit() == 300 * MB
    assert thread_count() == 3
    assert executor_for(None).workers == (3 if FORKS else 1)


def test_without_limits_the_whole_machine_is_used(machine):
    files = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    files["memory/memory.limit_in_bytes"] = 9223372036854771712
    machine("2:memory:/\n1:cpu:/", files, {"MEM_PER_NODE": 0})
    assert resources.memory_limit() == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert thread_count() == 64


def test_ranks_divide_a_job_but_not_a_task(machine):
    machine("0::/", {}, {"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 16})
    assert [resources.usable_cores(ranks) for ranks in (1, 4, 8, 32)] == [4, 4, 2, 1]
