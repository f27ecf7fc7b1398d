"""The logic around a GPU, with stand-ins for the vendors' tools and the CPU in the GPU's place."""

import os
import sys

import msgspec
import pytest

from tests.running import ADD, HLO, run_module
from xla_bench import InputError
from xla_bench.devices import visibility
from xla_bench.devices.gpus import Device
from xla_bench.engines.accelerators import bytes_to_clear_cache
from xla_bench.jobs.job import Job, JobFiles, Runtime, Sampling
from xla_bench.measure.jobs import with_ops_of_command_buffers
from xla_bench.measure.measurement import Measurement
from xla_bench.programs.loading import load_programs
from xla_bench.results.model import Notice, Setup, metrics_of

NVIDIA_SMI = """#!/bin/sh
case "$1" in
  *compute-apps*) ;;
  -L) echo "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-aaa)"
      echo "GPU 1: NVIDIA H100 80GB HBM3 (UUID: GPU-bbb)"
      echo "  MIG 3g.40gb     Device  0: (UUID: MIG-ccc)"
      echo "  MIG 1g.10gb+me  Device  1: (UUID: MIG-ddd)" ;;
  *) echo "0, NVIDIA H100 80GB HBM3, 81559, GPU-aaa, 580.65, 9.0"
     echo "1, NVIDIA H100 80GB HBM3, 81559, GPU-bbb, 580.65, 9.0" ;;
esac
"""


def devices(backend, count):
    return [Device(backend, index, "card", uuid=f"GPU-{'abcd'[index] * 3}") for index in range(count)]


def put_on_path(folder, name, script):
    (folder / name).write_text(script)
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("backend", "variables", "expected", "chosen_card"),
    [
        ("cuda", {}, {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, 1),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "3, GPU-cc"}, {"CUDA_VISIBLE_DEVICES": "GPU-cc"}, 2),
        ("rocm", {}, {"ROCR_VISIBLE_DEVICES": "1"}, 1),
        ("rocm", {"ROCR_VISIBLE_DEVICES": "1,2,3", "HIP_VISIBLE_DEVICES": "0,2"}, {"HIP_VISIBLE_DEVICES": "2"}, 3),
        ("tpu", {"TPU_VISIBLE_CHIPS": "2,3"}, {"TPU_VISIBLE_CHIPS": "3", "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1"}, 3),
    ],
)
def test_the_second_device_is_the_second_of_those_that_the_user_allows(
    monkeypatch, backend, variables, expected, chosen_card
):
    monkeypatch.setattr(visibility, "find_accelerators", lambda: devices(backend, 4))
    chosen = visibility.selection_variables([1], "auto", variables)
    assert chosen.items() >= expected.items()
    assert [each.index for each in visibility.visible_devices(backend, variables | chosen)] == [chosen_card]
    with pytest.raises(InputError, match="there is no device 4"):
        visibility.selection_variables([4], backend, variables)


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        ("MIG-ddd,MIG-c", [(1, "MIG 1g.10gb+me", 10e9, "MIG-ddd"), (1, "MIG 3g.40gb", 40e9, "MIG-ccc")]),
        ("MIG-GPU-bbb/1/0", [(1, "MIG", None, "MIG-GPU-bbb/1/0")]),
        ("MIG-eee", []),
    ],
)
def test_a_mig_instance_is_a_device_with_its_own_name_and_memory(tmp_path, monkeypatch, allowed, expected):
    monkeypatch.setenv("PATH", put_on_path(tmp_path, "nvidia-smi", NVIDIA_SMI))
    found = visibility.visible_devices("auto", {"CUDA_VISIBLE_DEVICES": allowed})
    assert [(each.index, each.name.partition("HBM3 ")[2], each.memory_bytes, each.uuid) for each in found] == expected


def test_a_gpu_that_jax_cannot_use_is_a_warning_under_auto_and_an_error_when_asked_for(tmp_path):
    if visibility.find_accelerators():
        pytest.skip("this machine has a real accelerator")
    variables = {"PATH": put_on_path(tmp_path, "nvidia-smi", NVIDIA_SMI), "JAX_PLATFORMS": ""}
    # With --python, the clone does not fetch the plugin for the stand-in's sake.
    own = f"--python={sys.executable}"
    ran = run_module(tmp_path, ADD, own, "--devices=1", env=variables)
    warning = next(each["message"] for each in ran.benchmark["warnings"] if each["code"] == "cpu_fallback")
    assert "NVIDIA H100" in warning and "xla-bench doctor" in warning
    assert ran.benchmark["setup"]["environment"]["CUDA_VISIBLE_DEVICES"] == "1"
    error = run_module(tmp_path, ADD, own, "--backend=cuda", env=variables, status=1).benchmark["error"]
    assert "cannot use the cuda backend" in error


def test_hidden_ops_come_from_a_second_labelled_run_that_leaves_the_times_alone(tmp_path):
    job = Job(load_programs([HLO / "matmul.hlo"])[0], Runtime(backend="cpu"), sampling=Sampling(num_repeats=1))
    metrics = metrics_of(wall_time=[1.0], device_time=[0.5])
    hidden = Measurement(Setup(backend="cpu"), metrics=metrics, warnings=[Notice(code="command_buffers", message="")])
    known = with_ops_of_command_buffers(hidden, job, JobFiles.of(job, tmp_path), lambda _: None)
    assert known.metrics == metrics and known.warnings == []
    assert [op.category for op in known.profile.ops] == ["matmul"]
    assert msgspec.to_builtins(known.findings)[0]["code"] == "ops_without_command_buffers"
    assert (tmp_path / known.artifacts["xspace_without_command_buffers"]).exists()


def test_clearing_the_cache_is_in_neither_the_ops_nor_the_memory(tmp_path):
    ran = run_module(tmp_path, ADD.replace("2,3", "2500,4000"), "--cold_cache", "--backend=cpu", profile=True)
    assert ran.benchmark["setup"]["cold_cache"] and len(ran.benchmark["ops"]) == 1
    # The cache was cleared, by a reduction over a buffer far larger than the tolerance below.
    assert b"reduce" in next(tmp_path.rglob("*.xplane.pb")).read_bytes()
    assert bytes_to_clear_cache("cpu") > 4 * 16e6
    assert ran.metrics["peak_memory"] == pytest.approx(80e6, abs=16e6)  # the argument and the output
