"""`run` on a stand-in with the habits that XLA's source gives the runner on a GPU."""

import subprocess

import pytest

from tests.engines.hlo_runner.runners import notices
from tests.running import HLO
from tests.support import require_program
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.launching import Launch, Launcher
from xla_bench.engines.hlo_runner.saved_log import benchmarks_in_logs
from xla_bench.jobs.job import Job, Runtime
from xla_bench.measure.jobs import measure_job
from xla_bench.programs.loading import load_programs

GPU = {"STAND_IN_GPU": "1"}


def test_the_trace_is_a_launch_of_its_own_and_the_cold_repeat_is_no_sample(runner):
    flags = ["--device_type=gpu", "--num_repeats=3", "--profile_execution", "--append_profile_to_csv_file=times"]
    benchmark = runner.run("square.hlo", *flags, "--enable_mock_nccl", "--num_nodes=4", env=GPU).benchmark
    metrics = benchmark["metrics"]
    assert metrics["runner_time"]["samples"] == [[0.002, 0.003, 0.004]] and "wall_time" not in metrics
    assert metrics["device_time"]["value"] == pytest.approx(22e-6) and len(benchmark["ops"]) == 1
    assert "profiled_without_command_buffers" in notices(benchmark) and "delay_kernel_timeout" not in notices(benchmark)
    assert benchmark["setup"]["runner_flags"] == ["--enable_mock_nccl=true"]
    timed, traced = runner.launches()
    assert [timed[name] for name in ("num_repeats", "num_replicas", "num_partitions", "num_nodes")] == [4, 1, 1, 4]
    assert not timed["xla_gpu_dump_xspace_to"] and not traced["profile_execution"] and traced["num_repeats"] > 1
    header, row = (runner.folder / "times_0.csv").read_text().splitlines()
    assert header == "Datetime,square.hlo" and row.endswith(", 3ms")
    [logged] = benchmarks_in_logs([runner.artifact(benchmark, "log").read_text()])
    assert logged.metrics["runner_time"].samples == metrics["runner_time"]["samples"]


def test_noisy_samples_lead_to_a_second_launch_that_fills_the_time_budget_with_the_delay_kernel_counted(runner):
    flags = ["--device_type=gpu", "--time_budget=3", "--profile=false"]
    logging = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_CPP_VMODULE": "gpu_compiler=3"}
    benchmark = runner.run(HLO / "loop.hlo", *flags, env=GPU | logging).benchmark
    first, second = runner.launches()
    assert second["environment"]["TF_CPP_VMODULE"] == "gpu_compiler=3"
    [samples] = benchmark["metrics"]["runner_time"]["samples"]
    assert first["num_repeats"] == 11 and len(samples) == int(3 / (0.0065 + 0.1))
    assert samples[-1] == second["num_repeats"] / 1000 and "delay_kernel_timeout" in notices(benchmark)


def test_the_first_samples_outlive_a_second_launch_that_times_out(runner, monkeypatch):
    def launch(_launcher, _module, flags, _log):
        if flags["num_repeats"] != "11":
            raise JobFailed("timeout", "the limit passed.")
        return Launch([1e-3] * 11, delay_timed_out=False)

    monkeypatch.setattr(Launcher, "launch", launch)
    runtime = Runtime(engine="hlo_runner", backend="cuda", hlo_runner=runner.path)
    benchmark = measure_job(Job(load_programs([HLO / "loop.hlo"])[0], runtime, profile=False), runner.folder)
    assert benchmark.status == "ok" and benchmark.metrics["runner_time"].samples == [[1e-3] * 10]
    assert "sampling_cut_short" in [notice.code for notice in benchmark.warnings]


def test_a_rocm_runner_finds_the_libraries_that_it_looks_for_relative_to_its_runfiles(runner):
    libraries = "external/local_config_rocm/rocm/rocm_dist/lib"
    binary = runner.folder / "rocm_runner"
    (folder := runner.folder / "rocm_runner.runfiles/xla" / libraries).mkdir(parents=True)

    def build(source, *flags):
        subprocess.run([require_program("gcc", "gcc"), "-xc", "-", *flags], input=source.encode(), check=True)

    build("void hipInit() {}", "-shared", "-fPIC", f"-o{folder}/libamdhip64.so")
    main = f'void hipInit(); int execv(); int main(int n, char** words) {{ hipInit(); execv("{runner.path}", words); }}'
    build(main, "-w", "-std=c99", f"-o{binary}", f"-L{folder}", "-lamdhip64", f"-Wl,-rpath,{libraries}")
    assert b"libamdhip64" in subprocess.run([binary, "--help"], capture_output=True).stderr
    runner.path = binary
    failure = runner.failure("rocm", **GPU, STAND_IN_FAULT="out_of_memory")
    assert "Out of memory" in failure.cause and "--gpu_client_mem_fraction" in failure.remedy
