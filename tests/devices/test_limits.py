"""Cores and memory, as /proc and /sys show them on hosts and in containers."""

import os

import pytest

from xla_bench.devices import cpu
from xla_bench.devices.cgroups import cpu_quota
from xla_bench.devices.memory import available_memory, total_memory

GIB = 1 << 30
HOST = {"proc/meminfo": f"MemTotal:  {64 << 20} kB\nMemFree:  1024 kB\nMemAvailable:   {40 << 20} kB\n"}
VERSION_2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
DOCKER_VERSION_1 = (
    "40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
    "41 36 0:37 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
)


def test_a_host_without_limits_has_what_the_kernel_says(system):
    root = system(
        HOST
        | {"proc/self/cgroup": "0::/user", "proc/self/mountinfo": VERSION_2}
        | {"sys/fs/cgroup/user/memory.max": "max", "sys/fs/cgroup/user/cpu.max": "max 100000"}
    )
    assert (total_memory(root), available_memory(root), cpu_quota(root)) == (64 * GIB, 40 * GIB, None)


def test_the_limit_of_a_parent_group_binds_and_cached_files_count_as_free(system):
    root = system(
        HOST
        | {
            "proc/self/cgroup": "0::/job/step",
            "proc/self/mountinfo": VERSION_2,
            "sys/fs/cgroup/job/step/memory.max": 16 * GIB,
            "sys/fs/cgroup/job/step/memory.current": GIB,
            "sys/fs/cgroup/job/step/cpu.max": "400000 100000",
            "sys/fs/cgroup/job/memory.max": 8 * GIB,
            "sys/fs/cgroup/job/memory.current": 7 * GIB,
            "sys/fs/cgroup/job/memory.stat": f"anon {4 * GIB}\ninactive_file {2 * GIB}\nactive_file {GIB}",
            "sys/fs/cgroup/job/cpu.max": "50000 100000",
        }
    )
    assert (total_memory(root), available_memory(root), cpu.usable_cores(root)) == (8 * GIB, 4 * GIB, 0.5)


def test_a_container_under_cgroup_v1_sees_its_group_at_the_mount_point(system):
    root = system(
        HOST
        | {
            "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/",
            "proc/self/mountinfo": DOCKER_VERSION_1,
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 2 * GIB,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 2 * GIB,
            "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {GIB}",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 150000,
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        }
    )
    assert (total_memory(root), available_memory(root), cpu_quota(root)) == (2 * GIB, GIB, 1.5)


def test_a_system_that_hides_proc_still_has_memory_and_cores(tmp_path):
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < available_memory(tmp_path) <= total_memory(tmp_path) == installed
    assert cpu.usable_cores(tmp_path) == len(cpu.allowed_cores())


@pytest.mark.parametrize(
    ("cpuinfo", "model"),
    [
        ("model\t\t: 85\nmodel name\t: Intel(R) Xeon(R)   Gold 6154\n", "Intel(R) Xeon(R) Gold 6154"),
        ("CPU implementer\t: 0x41\nCPU part\t: 0xd4f\n", "Arm Neoverse V2"),
        ("CPU implementer\t: 0x51\nCPU part\t: 0xd4f\n", None),
    ],
)
def test_the_processor_is_named_on_x86_and_arm(system, monkeypatch, cpuinfo, model):
    monkeypatch.setattr("sys.platform", "linux")
    assert cpu.cpu_model(system({"proc/cpuinfo": cpuinfo})) == model


def test_threads_of_one_core_count_once_and_the_largest_cache_is_the_last(system, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(cpu, "allowed_cores", lambda: [0, 1])
    cores = "sys/devices/system/cpu/cpu"
    root = system(
        {f"{cores}{core}/topology/thread_siblings_list": ("0,2", "1,3")[core % 2] for core in range(4)}
        | {f"{cores}0/cache/index{level}/size": size for level, size in enumerate(["48K", "2048K", "32768K"])}
        | {f"{cores}{core}/cpufreq/scaling_governor": ("performance", "powersave")[core // 2] for core in range(4)}
    )
    assert (cpu.physical_cores(root), cpu.last_level_cache_bytes(root)) == (2, 32 << 20)
    assert cpu.governor(root) == "performance"
