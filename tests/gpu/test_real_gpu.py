"""These need a real GPU: tools/test-gpu runs them."""

import json
import os

import numpy as np
import pytest

from tests.running import HLO, counting_loop, normal, run_module
from xla_bench.devices.gpus import find_accelerators

GPUS = [device for device in find_accelerators() if device.backend != "tpu"]
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="needs a GPU")]


RUNNER = os.environ.get("XLA_BENCH_GPU_RUNNER")
needs_runner = pytest.mark.skipif(not RUNNER, reason="needs hlo_runner_main for this GPU, in XLA_BENCH_GPU_RUNNER")


def on_gpu(tmp_path, module, *flags, **options):
    ran = run_module(tmp_path, module, f"--backend={GPUS[0].backend}", "--num_repeats=20", *flags, **options)
    assert ran.benchmark["setup"]["backend"] == GPUS[0].backend
    return ran


def test_a_run_has_the_right_outputs_device_time_memory_and_clocks(tmp_path):
    x = np.abs(normal(5000, 6000))
    ran = on_gpu(tmp_path, HLO / "sqrt_transpose.hlo", inputs=[x], profile=True)
    assert np.allclose(ran.outputs[0], np.sqrt(x)) and np.array_equal(ran.outputs[1], x.T.reshape(300, 20, 5000))
    assert ran.metrics["device_time"] > 0 and "memcpy" not in {op["category"] for op in ran.benchmark["ops"]}
    assert ran.metrics["peak_memory"] == pytest.approx(360e6, rel=0.2)
    assert ran.benchmark["tables"]["gpus"]["rows"][0]["clock_mhz"] > 0


def test_ops_are_named_even_inside_command_buffers(tmp_path):
    ran = on_gpu(tmp_path, HLO / "attention.hlo", "--xla_gpu_graph_min_graph_size=1", profile=True)
    assert "matmul" in {op["category"] for op in ran.benchmark["ops"]}
    assert "command_buffers" not in ran.codes


def test_donation_and_a_cold_cache_leave_no_ops_of_their_own(tmp_path):
    warm, cold = (
        on_gpu(tmp_path, HLO / "gather_scatter.hlo", *flags, profile=True) for flags in ([], ["--cold_cache"])
    )
    assert {op["name"] for op in cold.benchmark["ops"]} == {op["name"] for op in warm.benchmark["ops"]}


def test_saved_autotuning_gives_the_same_kernels_again(tmp_path):
    first, again = (on_gpu(tmp_path, HLO / "matmul.hlo", f"--autotune_dir={tmp_path}/tuned") for _ in range(2))
    assert list((tmp_path / "tuned").rglob("*.textproto")) and first.optimized == again.optimized


def test_an_optimized_module_replays(tmp_path):
    first = on_gpu(tmp_path, HLO / "attention.hlo")
    again = on_gpu(tmp_path, first.optimized)
    assert np.array_equal(first.outputs[0], again.outputs[0]), json.dumps(again.benchmark["warnings"])


@pytest.mark.skipif(len(GPUS) < 2, reason="needs two GPUs")
def test_two_gpus_reduce(tmp_path):
    x = normal(2, 4096, 1024)
    assert np.array_equal(on_gpu(tmp_path, HLO / "all_reduce.hlo", inputs=[x]).outputs[0][1], x.sum(0))


def test_the_peak_memory_leaves_out_the_autotuners_padded_buffers(tmp_path):
    ran = on_gpu(tmp_path, HLO / "matmul.hlo")
    assert ran.metrics["peak_memory"] == pytest.approx(ran.metrics["planned_memory"], rel=0.2)


def test_the_profiler_starts_and_records_the_whole_of_a_loop(tmp_path):
    ran = on_gpu(tmp_path, HLO / "loop.hlo", profile=True)
    assert not {"profile_failed", "profile_partial"} & ran.codes and ran.metrics["device_time"] > 0
    assert max(op["count"] for op in ran.benchmark["ops"]) >= 50 * ran.benchmark["profiled_runs"]


@needs_runner
def test_the_runner_loads_from_any_folder_and_its_device_time_has_no_delay_kernel(tmp_path):
    theirs, ours = (
        on_gpu(tmp_path, HLO / "softmax.hlo", *flags, profile=True) for flags in ([f"--hlo_runner={RUNNER}"], [])
    )
    assert b"DelayKernel" not in (theirs.folder / theirs.benchmark["artifacts"]["xspace"]).read_bytes()
    assert theirs.metrics["device_time"] == pytest.approx(ours.metrics["device_time"], rel=0.5)
    assert theirs.metrics["device_time"] < 1.2 * theirs.metrics["runner_time"]


@needs_runner
def test_a_loop_that_makes_the_host_wait_is_timed_within_the_limit(xla_bench, tmp_path):
    (tmp_path / "loop.hlo").write_text(counting_loop("parameter(1)"))
    np.savez(tmp_path / "in.npz", normal(4096), np.int32(5))
    flags = [f"--hlo_runner={RUNNER}", f"--backend={GPUS[0].backend}", "--time_budget=3", "--timeout=60"]
    done = xla_bench("run", "loop.hlo", "--inputs=in.npz", *flags, "--format=json")
    [benchmark] = json.loads(done.stdout)["benchmarks"]
    codes = {warning["code"] for warning in benchmark["warnings"]}
    assert "sampling_cut_short" not in codes and benchmark["metrics"]["runner_time"]["value"] < 0.05
    assert ("delay_kernel_timeout" in codes) == (GPUS[0].backend == "cuda")
