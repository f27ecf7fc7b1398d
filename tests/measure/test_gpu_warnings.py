"""Every command warns of a throttled or shared GPU. The vendors' tools and the engine are stand-ins."""

import contextlib
import json
import types

import pytest

from tests.devices.vendor_tools import install_tool
from xla_bench.devices import visibility
from xla_bench.devices.gpus import Device
from xla_bench.engines.protocol import Description
from xla_bench.engines.watchdog import Watchdog
from xla_bench.experiments import ab
from xla_bench.experiments.probes import Prober
from xla_bench.experiments.shared_inputs import SharedInputs
from xla_bench.experiments.tune import tune
from xla_bench.jobs.job import Job, Runtime, Sampling
from xla_bench.measure import loop
from xla_bench.measure.gpu_monitor import GpuMonitor
from xla_bench.measure.jobs import measure_job
from xla_bench.programs.program import Program
from xla_bench.results.model import Setup, metrics_of
from xla_bench.results.writer import ResultWriter

# GPU 1 is hot and has a second user. Like the real tool, it lists our own processes too once they have started.
NVIDIA_SMI = """
import pathlib, sys
if "compute-apps" in sys.argv[1]:
    print("GPU-1, 4242")
    for path in pathlib.Path(sys.argv[0]).parent.glob("*.running"):
        print("GPU-0,", path.stem)
elif "clocks.sm" in sys.argv[1]:
    print("0, 1980, 1980, 2619, 40, [N/A], Not Active, Not Active, Not Active")
    print("1, 1410, 1980, 2619, 86, 699.12, Active, Active, Not Active")
"""
AMD_METRIC = {
    "gpu": 1,
    "clock": {"gfx_0": {"clk": {"value": 1410, "unit": "MHz"}, "max_clk": {"value": 1980}}, "mem_0": {"clk": "N/A"}},
    "power": {"socket_power": {"value": 699.12}, "throttle_status": "THROTTLED"},
}
AMD_REPORTS = {
    "metric": json.dumps({"gpu_data": [{"gpu": 0}, AMD_METRIC]}),
    "process": json.dumps(
        [
            {"gpu": 0, "process_list": [{"process_info": "No running processes detected"}]},
            {"gpu": 1, "process_list": [{"process_info": {"name": "python", "pid": 4242}}]},
        ]
    ),
}
TOOLS = {
    "cuda": ("nvidia-smi", NVIDIA_SMI),
    "rocm": ("amd-smi", f"import sys\nprint({AMD_REPORTS!r}.get(sys.argv[1], ''))"),
}
ONE_PAIR = ab.AbOptions(pairs=1)


class GpuSession:
    """Every run takes a millisecond."""

    compilation, cpu_time, usage, warnings = None, None, (), ()
    description = Description("step", 1, 1, False, False, False, [], [], [])

    def __init__(self, job, files, mark):
        self.job, self.files, self.watchdog, self.mark = job, files, Watchdog(job.timeout), mark
        self.is_persistent = job.runtime.engine == "embedded"
        self.time_metric = "wall_time" if self.is_persistent else "runner_time"

    def start(self):
        self.mark.touch()
        return Setup(engine=self.job.runtime.engine, backend="cuda", device_count=1)

    def compile(self):
        pass

    def load_arguments(self):
        pass

    def movable_bytes(self):
        return 0

    def first_run(self):
        return metrics_of(first_run_time=[1e-3] if self.is_persistent else None)

    def run(self, count):
        return [1e-3] * count


def install_gpus(monkeypatch, folder, backend):
    monkeypatch.setenv("PATH", install_tool(folder, *TOOLS[backend])["PATH"])
    cards = [Device(backend, index, "card", uuid=f"GPU-{index}") for index in range(2)]
    monkeypatch.setattr(visibility, "find_accelerators", lambda: cards)
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def job_on(monkeypatch, tmp_path):
    install_gpus(monkeypatch, tmp_path / "bin", "cuda")

    @contextlib.contextmanager
    def open_engine(job, files, _):
        mark = tmp_path / "bin" / f"{id(job)}.running"
        yield GpuSession(job, files, mark)
        mark.unlink()

    monkeypatch.setattr(loop, "open_engine", open_engine)
    monkeypatch.setattr(
        ab, "share_inputs", lambda base, head, *_, **__: SharedInputs([base, head], check_outputs=False)
    )

    def make(gpu, engine):
        runtime = Runtime(engine=engine, backend="cuda", devices=(gpu,))
        return Job(Program("step", "hlo", b"", "step.hlo"), runtime, sampling=Sampling(num_repeats=5), profile=False)

    return make


def from_run(job, folder):
    return [notice.message for notice in measure_job(job, folder).warnings]


def from_ab(job, folder):
    writers = [ResultWriter(folder / side) for side in ("base", "head")]
    warnings = ab.run_ab([(job, job)], ONE_PAIR, writers, print).warnings
    assert ("interleaved" in warnings[-1].message) == (job.runtime.engine == "embedded")
    return [notice.message for notice in warnings]


def from_tune_without_a_winner(job, folder):
    found = tune(job, {"xla_gpu_flag": ["1"]}, ONE_PAIR, folder, print)
    assert found.comparison is None
    return [notice.message for notice in found.warnings]


def from_a_step_of_bisect(job, folder):
    candidates = types.SimpleNamespace(runtime_for=lambda _: job.runtime)
    prober = Prober(job, candidates, "time", ONE_PAIR, folder, print)
    return [prober.step_of("b", prober.compare("a", "b")).message or ""]


@pytest.mark.parametrize("engine", ["embedded", "hlo_runner"])
@pytest.mark.parametrize("command", [from_run, from_ab, from_tune_without_a_winner, from_a_step_of_bisect])
def test_every_command_and_engine_warns_of_the_gpu_that_it_ran_on(job_on, tmp_path, command, engine):
    said = " ".join(command(job_on(1, engine), tmp_path))
    assert "GPU 1 was throttled by its power limit and heat" in said
    assert "GPU 1 was also held by process 4242." in said


def test_the_other_side_of_a_pair_and_an_unused_gpu_are_no_cause_for_a_warning(job_on, tmp_path):
    assert not any("GPU" in message for message in from_ab(job_on(0, "embedded"), tmp_path))


def test_a_side_is_warned_of_its_own_gpu(job_on, tmp_path):
    jobs = [job_on(0, "embedded"), job_on(1, "embedded")]
    outcome = ab.compare_jobs(SharedInputs(jobs, check_outputs=False), ONE_PAIR, tmp_path, print)
    codes = [[notice.code for notice in benchmark.warnings] for benchmark in outcome.benchmarks]
    assert codes == [[], ["gpu_throttled", "gpu_shared"]]


@pytest.mark.parametrize("backend", TOOLS)
def test_clocks_throttling_and_other_processes_are_read_from_each_vendors_tool(monkeypatch, tmp_path, backend):
    install_gpus(monkeypatch, tmp_path, backend)
    tables, warnings = GpuMonitor(Runtime(backend=backend)).check(2, None)
    quiet, hot = tables["gpus"].rows
    assert quiet["other_processes"] == 0 and "watts" not in quiet and "throttled_by" not in quiet
    assert (hot["clock_mhz"], hot["max_clock_mhz"], hot["watts"], hot["other_processes"]) == (1410, 1980, 699.12, 1)
    assert [(each.code, each.message[:5]) for each in warnings] == [("gpu_throttled", "GPU 1"), ("gpu_shared", "GPU 1")]
