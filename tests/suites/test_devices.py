"""GPUs here are a stand-in: nvidia-smi is a script, and a launcher notes its devices and runs the job on the CPU."""

import json
import os
import shutil
import sys

import pytest

from tests.devices.vendor_tools import H100, install_nvidia_smi
from tests.suites.suites import (
    ON_THE_CPU,
    QUICK,
    benchmark,
    gate,
    in_background,
    saved,
    shell,
    statuses,
    until,
)
from tests.support import ROOT, wait_until

RUN = ("suite", "suite.toml", "--output_dir=out")
ON_GPU = f'{QUICK}backend = "cuda"\npython = {json.dumps(sys.executable)}\n'
NOTE_DEVICES = 'echo "$CUDA_VISIBLE_DEVICES" >> devices'


@pytest.fixture
def gpus(tmp_path):
    cards = [{**H100, "uuid": f"GPU-{number}"} for number in range(4)]
    display = {**H100, "uuid": "GPU-9", "name": "NVIDIA L4", "memory.total": "23034"}
    return install_nvidia_smi(tmp_path / "bin", [*cards, display])


def noted(tmp_path):
    return (tmp_path / "devices").read_text().split()


def test_jobs_run_side_by_side_on_the_visible_gpus_and_a_wide_one_has_them_to_itself(xla_bench, suite, gpus, tmp_path):
    shutil.copy(ROOT / "hlo/all_reduce.hlo", tmp_path)
    # Neither of the two can go on until the other has started.
    meet = "; ".join([NOTE_DEVICES, until('[ "$(grep -cv , devices)" = 2 ]'), ON_THE_CPU])
    suite(
        ON_GPU
        + benchmark(["a.hlo", "b.hlo"], shell(meet))
        + benchmark("all_reduce.hlo", shell(f"{NOTE_DEVICES}; {ON_THE_CPU}"))
        + benchmark("c.hlo", "devices = 4", "optional = true")
    )
    xla_bench(*RUN, env={**gpus, "CUDA_VISIBLE_DEVICES": "3,1"})
    assert noted(tmp_path) in (["3,1", "3", "1"], ["3,1", "1", "3"])
    found = saved(tmp_path / "out")
    assert "it needs 4 devices, and this machine has 2 x NVIDIA H100" in found["c"]["error"]
    assert found["a"]["setup"] == found["b"]["setup"]


def test_a_job_never_lands_on_another_kind_of_gpu_by_chance(xla_bench, suite, gpus, tmp_path):
    many = "".join(benchmark("a.hlo", f'name = "{number}"') for number in range(6))
    suite(f"{ON_GPU}{shell(NOTE_DEVICES)}\n{many}" + benchmark("b.hlo", 'device_kind = "l4"'))
    xla_bench(*RUN, env=gpus, status=1)
    assert set(noted(tmp_path)[:6]) == {"0", "1", "2", "3"} and noted(tmp_path)[6:] == ["4"]


def test_the_job_that_took_longest_last_time_starts_first(xla_bench, suite, tmp_path):
    suite(QUICK + benchmark(["a.hlo", "b.hlo", "c.hlo"], shell("exit 1")))
    xla_bench(*RUN, status=1)
    file = tmp_path / "cache/xla-bench/durations.json"
    assert set(json.loads(file.read_text())) == {"cpu a", "cpu b", "cpu c"}
    file.write_text(json.dumps({"cpu a": 2, "cpu b": 1, "cpu c": 3}))
    lines = xla_bench(*RUN, status=1).stderr.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("started")] == ["c", "a", "b"]


def test_a_second_process_takes_only_the_gpus_that_the_first_leaves(xla_bench, suite, gpus, tmp_path):
    suite(
        ON_GPU
        + benchmark("a.hlo", gate("a"), "devices = 2")
        + benchmark(["b.hlo", "c.hlo", "d.hlo"], shell(NOTE_DEVICES))
    )
    with in_background(*RUN, "--filter=a", cwd=tmp_path, env=gpus):
        wait_until((tmp_path / "a.started").exists)
        xla_bench(*RUN, "--filter=b", "--filter=c", "--filter=d", env=gpus, status=1)
    assert set(noted(tmp_path)) == {"2", "3"}


def test_a_second_process_waits_for_the_cpu_until_the_first_is_dead(suite, tmp_path):
    suite(QUICK + benchmark("a.hlo", gate("a")) + benchmark("b.hlo"))
    with in_background(*RUN, "--filter=a", cwd=tmp_path) as first:
        wait_until((tmp_path / "a.started").exists)
        with in_background("suite", "suite.toml", "--filter=b", "--output_dir=second", cwd=tmp_path) as second:
            wait_until(lambda: "waiting for the CPU" in second.log.read_text())
            assert "started" not in second.log.read_text()
            first.kill()
            assert second.wait(240) == 0


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux")
def test_split_cores_run_jobs_side_by_side_each_on_its_own(xla_bench, suite, tmp_path):
    note = f'{sys.executable} -ISc "import os; print(*os.sched_getaffinity(0), sep=chr(44))" >> devices'
    meet = "; ".join([note, until('[ "$(grep -c . devices)" = 2 ]'), 'exec "$@"'])
    suite(QUICK + benchmark(["a.hlo", "b.hlo"], shell(meet)))
    done = xla_bench(*RUN, "--cores_per_job=1", "--format=json")
    assert len({int(core) for core in noted(tmp_path)}) == 2
    assert statuses(tmp_path / "out") == {"a": "ok", "b": "ok"}
    assert json.loads(done.stdout)["machine"]["cpu"]["usable_cores"] == 1
    assert "is more than the" in xla_bench(*RUN, "--cores_per_job=9999", status=2).stderr


def test_run_waits_for_its_gpu_and_takes_a_free_one_at_once(xla_bench, suite, gpus, tmp_path):
    suite(ON_GPU + benchmark("a.hlo", gate("a")))
    run = ("run", "b.hlo", f"--python={sys.executable}", "--launcher=false")
    with in_background(*RUN, cwd=tmp_path, env=gpus) as first:
        wait_until((tmp_path / "a.started").exists)
        assert "waiting" not in xla_bench(*run, "--devices=1", env=gpus, status=1).stderr
        with in_background(*run, cwd=tmp_path, env=gpus) as second:
            wait_until(lambda: "waiting for cuda:0" in second.log.read_text())
            first.kill()
            assert second.wait(240) == 1


def test_run_warns_of_a_suite_on_the_same_cores_and_goes_on(xla_bench, suite, tmp_path):
    suite(QUICK + benchmark("a.hlo", gate("a")))
    with in_background(*RUN, "--backend=cpu", cwd=tmp_path):
        wait_until((tmp_path / "a.started").exists)
        done = xla_bench("run", "b.hlo", "--backend=cpu", "--launcher=false", status=1)
    assert "another xla-bench is timing on these cores" in done.stderr
