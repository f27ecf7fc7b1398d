import csv
import importlib.metadata
import io
import json

import pytest

from tests.devices.vendor_tools import H100, amd_smi_card, install_nvidia_smi, install_printer, install_tool
from xla_bench.devices import cpu, gpus
from xla_bench.devices.gpus import Device
from xla_bench.health import accelerators, host, jax_install

needs_no_real_gpu = pytest.mark.skipif(bool(gpus.inventories()), reason="a real accelerator would add to the stand-ins")


@pytest.fixture
def doctor(xla_bench, tmp_path):
    def run(*words, env=None, **options):
        return xla_bench("doctor", *words, env={"XLA_BENCH_CONFIG_DIR": str(tmp_path), **(env or {})}, **options)

    return run


def codes(findings):
    return [finding.code for finding in findings]


def errors_of(done):
    health = json.loads(done.stdout)
    errors = {finding["code"]: finding["message"] for finding in health["findings"] if finding["severity"] == "error"}
    assert health["healthy"] == (not errors)
    return errors


@pytest.mark.jaxlib
@needs_no_real_gpu
def test_it_shows_the_machine_jax_and_the_build_tools(doctor, tmp_path):
    install_tool(tmp_path / "bin", "bazel", "print('bazel 7.4.1')")
    done = doctor(env=install_tool(tmp_path / "bin", "clang", "print(18)"))
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["jaxlib", importlib.metadata.version("jaxlib")] in rows
    assert ["jax", "devices", "1", "cpu"] in rows
    assert ["bazel", "7.4.1"] in [row[:2] for row in rows]
    assert ["clang", "18"] in [row[:2] for row in rows]


@needs_no_real_gpu
def test_a_machine_that_meets_the_expectations_passes(doctor, tmp_path):
    env = install_printer(tmp_path / "bin", "amd-smi", {"gpu_data": [amd_smi_card(index) for index in range(8)]})
    done = doctor("--expect_devices=8", "--expect_arch=GFX90A:xnack-", "--format=json", env=env)
    assert not errors_of(done)
    assert len(json.loads(done.stdout)["machine"]["accelerators"]) == 8


@needs_no_real_gpu
def test_every_unmet_expectation_and_fault_is_reported_at_once(doctor, tmp_path):
    faulty = H100 | {"compute_cap": "8.0", "ecc.errors.uncorrected.volatile.total": "3"}
    env = install_nvidia_smi(tmp_path / "bin", [H100, faulty, None])
    errors = errors_of(doctor("--expect_devices=3", "--expect_arch=9.0", "--format=json", env=env, status=1))
    assert errors["device_count"] == "expected 3 accelerators, but the machine has 2."
    assert errors["architecture"] == "expected sm_90, but device 1 is sm_80."
    assert "GPU 1" in errors["gpu_memory_errors"]
    assert "Unable to determine the device handle" in errors["tool_failed"]


def test_a_jax_that_cannot_start_fails_and_a_damaged_configuration_is_a_warning(doctor, tmp_path):
    (tmp_path / "xla_configure.json").write_text("{")
    done = doctor("--format=csv", env={"XLA_FLAGS": "--xla_no_such_flag"}, status=1)
    findings = {row["code"]: row for row in csv.DictReader(io.StringIO(done.stdout)) if row["table"] == "findings"}
    assert "--xla_no_such_flag" in findings["jax_failed"]["message"]
    assert findings["jax_failed"]["remedy"] == "Correct XLA_FLAGS, or unset it."
    assert findings["configuration"]["severity"] == "warning"


def test_a_word_that_is_no_architecture_is_bad_usage(doctor):
    assert "'H100' is not an architecture such as sm_90" in doctor("--expect_arch=H100", status=2).stderr


@needs_no_real_gpu
@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({}, []),
        ({"utilization.gpu": "[N/A]", "ecc.errors.uncorrected.volatile.total": "[N/A]"}, []),
        ({"utilization.gpu": "97"}, ["gpu_in_use"]),
        ({"memory.used": "61000"}, ["gpu_in_use"]),
        ({"persistence_mode": "Disabled"}, ["persistence_mode"]),
        ({"clocks_throttle_reasons.sw_thermal_slowdown": "Active"}, ["gpu_throttled"]),
        ({"name": "NVIDIA T400"}, ["mixed_devices"]),
    ],
)
def test_the_state_of_an_nvidia_gpu_is_flagged(tmp_path, monkeypatch, state, expected):
    monkeypatch.setenv("PATH", install_nvidia_smi(tmp_path / "bin", [H100, H100 | state])["PATH"])
    assert codes(accelerators.accelerator_findings(tmp_path)) == expected


def test_the_state_of_an_amd_gpu_is_flagged(system):
    card = "sys/class/drm/card1/device"
    well = {f"{card}/gpu_busy_percent": 0, f"{card}/ras/umc_err_count": "ue: 0\nce: 4"}
    ill = {f"{card}/gpu_busy_percent": 80, f"{card}/ras/umc_err_count": "ue: 2\nce: 4"}
    assert not codes(accelerators.amd_findings(system(well)))
    root = system(ill | {"proc/sys/kernel/numa_balancing": 1})
    assert codes(accelerators.amd_findings(root)) == ["gpu_in_use", "gpu_memory_errors", "numa_balancing"]


def test_a_gpu_on_the_bus_without_a_driver_is_flagged(system):
    card = "sys/bus/pci/devices/0000:3b:00.0"
    root = system({f"{card}/vendor": "0x10de", f"{card}/class": "0x030200"})
    assert codes(accelerators.unlisted_findings(set(), root)) == ["gpu_unlisted"]
    assert not codes(accelerators.unlisted_findings({"cuda"}, root))


def test_devices_that_jax_does_not_see_fail_the_count():
    devices = [Device("cuda", index, "H100", "sm_90") for index in range(2)]
    assert not codes(accelerators.expectation_findings(devices, {"cpu": 1, "cuda": 2}, 2, "sm_90"))
    assert codes(accelerators.expectation_findings(devices, {"cpu": 1, "cuda": 1}, 2, None)) == ["device_count"]
    assert codes(accelerators.expectation_findings([], {"cpu": 1}, None, "sm_90")) == ["architecture"]


def test_plugins_that_jax_cannot_use_are_flagged():
    plugins = {"jax-cuda12-plugin": "0.4.30", "jax-cuda13-plugin": importlib.metadata.version("jaxlib")}
    assert codes(jax_install._plugin_findings(plugins)) == ["plugin_version", "two_plugins"]


def test_an_unsteady_clock_a_quota_and_low_memory_are_flagged(system, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(cpu, "allowed_cores", lambda: [4, 5, 6, 7])
    root = system(
        {
            "sys/devices/system/cpu/cpu4/cpufreq/scaling_governor": "powersave",
            "sys/devices/system/cpu/intel_pstate/no_turbo": 0,
            "sys/class/power_supply/BAT0/status": "Discharging",
            "proc/meminfo": "MemTotal: 1000000 kB\nMemAvailable: 50000 kB",
            "proc/self/cgroup": "0::/",
            "proc/self/mountinfo": "30 23 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
            "sys/fs/cgroup/cpu.max": "250000 100000",
        }
    )
    assert codes(host.clock_findings(root)) == ["cpu_governor", "cpu_boost", "on_battery"]
    quota, memory = host.limit_findings(root)
    assert "taskset -c 4,5'" in quota.remedy
    assert memory.code == "low_memory"


def test_only_load_on_our_own_cores_is_flagged(monkeypatch):
    monkeypatch.setattr(cpu, "allowed_cores", lambda: [2, 3])
    assert not codes(host.load_findings([100, 100, 2, 0]))
    assert codes(host.load_findings([0, 0, 100, 0])) == ["busy_cpu"]


def test_variables_are_flagged_only_with_values_that_do_harm():
    assert not codes(host.variable_findings({"CUDA_LAUNCH_BLOCKING": "0", "XLA_FLAGS": "--xla_gpu_autotune_level=4"}))
    found = host.variable_findings({"CUDA_LAUNCH_BLOCKING": "1", "XLA_FLAGS": "--xla_dump_to=dump"})
    assert [finding.message.partition("=")[0] for finding in found] == ["CUDA_LAUNCH_BLOCKING", "XLA_FLAGS"]
