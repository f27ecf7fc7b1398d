"""The worker's handling of a GPU's memory and profiler, on a mock of XLA's allocator and plugin."""

import os
import types

import pytest

from xla_bench.worker import cupti, memory

MB, GB = 10**6, 10**9


class Gpu:
    """As XLA's BFC allocator does, it keeps one peak for the life of the process."""

    platform = "gpu"

    def __init__(self, limit):
        self.limit, self.in_use, self.peak = limit, 0, 0

    def hold(self, count):
        self.in_use += count
        self.peak = max(self.peak, self.in_use)
        return types.SimpleNamespace(block_until_ready=lambda: None)

    def use_briefly(self, count):
        self.hold(count)
        self.hold(-count)

    def memory_stats(self):
        return {"bytes_in_use": self.in_use, "peak_bytes_in_use": self.peak, "bytes_limit": self.limit}


@pytest.mark.parametrize(
    ("autotuner", "run", "limit", "expected"),
    [
        (0, 2 * MB, GB, 3 * MB),
        (0, 0, GB, MB),  # all in place
        (50 * MB, 2 * MB, GB, 3 * MB),
        (50 * MB, 0, GB, MB),
        (50 * MB, 70 * MB, 80 * MB, 71 * MB),
        (50 * MB, 2 * MB, 80 * MB, None),  # no room for a filler
    ],
)
def test_the_peak_is_the_runs_or_else_absent_and_never_the_autotuners(monkeypatch, autotuner, run, limit, expected):
    monkeypatch.setattr(memory.xla, "put", lambda array, device: device.hold(array.nbytes))
    gpu = Gpu(limit)
    gpu.hold(7)
    gpu.use_briefly(autotuner)
    meter = memory.peak_meter([gpu], MB + run)
    gpu.hold(MB)
    meter.arguments_are_placed(0)
    gpu.use_briefly(run)
    peak, warnings = meter.finish()
    assert peak == expected and [each["code"] for each in warnings] == ["peak_memory_unknown"] * (expected is None)
    assert gpu.peak <= limit


@pytest.mark.parametrize(
    ("needed", "variables", "advice"),
    [
        (70 * GB, {}, "75% of the GPU's memory. Raise XLA_PYTHON_CLIENT_MEM_FRACTION above 0.88."),
        (81 * GB, {}, "a machine with more memory"),
        (70 * GB, {"XLA_CLIENT_MEM_FRACTION": ".5"}, "Raise XLA_CLIENT_MEM_FRACTION above 0.59."),
    ],
)
def test_a_module_that_fits_the_card_but_not_xlas_share_of_it_is_told_so(monkeypatch, needed, variables, advice):
    monkeypatch.setattr(os, "environ", variables)
    [failure] = memory.too_large("m.hlo", "to run", 2 * needed, memory.room_on([Gpu(60 * GB)] * 2, 0))
    assert advice in failure.remedy


FLAG = "--xla_gpu_enable_cupti_multi_subscriber"


@pytest.mark.parametrize(
    ("plugin_has", "given", "expected"),
    [(FLAG, "--a=1", f"--a=1 {FLAG}=false"), (FLAG, f"{FLAG}=true", f"{FLAG}=true"), ("--older", "--a=1", "--a=1")],
)
def test_cupti_gets_one_subscriber_if_the_plugin_has_the_flag(tmp_path, monkeypatch, plugin_has, given, expected):
    (tmp_path / "jax_plugins/xla_cuda13").mkdir(parents=True)
    (tmp_path / "jax_plugins/xla_cuda13/xla_cuda_plugin.so").write_text(plugin_has)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XLA_FLAGS", given)
    cupti.use_single_subscriber(None)
    assert os.environ["XLA_FLAGS"] == expected
