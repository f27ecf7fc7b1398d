import json
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.suites.cluster import one_node_slurm, slurm
from tests.suites.suites import ON_THE_CPU, QUICK, benchmark, gate, in_background, saved, shell, statuses
from tests.support import ROOT, cli_command, cli_environment, free_address, missing, wait_until
from xla_bench.installs import has_extra

RUN = ("suite", "suite.toml", "--executor=slurm", "--output_dir=out")


@pytest.fixture(scope="module")
def cluster():
    if not has_extra("slurm"):
        missing("the slurm extra", "pip install submitit")
    with one_node_slurm() as variables:
        yield variables


def queue(cluster, fields, *flags):
    return slurm("squeue", "--noheader", "--array", f"--format={fields}", *flags, variables=cluster).splitlines()


def test_jobs_go_as_an_array_with_their_gpu_requests_and_are_collected(xla_bench, suite, cluster, tmp_path):
    shutil.copy(ROOT / "hlo/all_reduce.hlo", tmp_path)
    note = f'echo "$SLURM_JOB_GPUS $FROM_SETUP" > gpus; {ON_THE_CPU}'
    suite(
        f'{QUICK}[slurm]\npartition = "main"\nsetup = ["export FROM_SETUP=yes"]\noptions = {{ comment = "a b" }}\n'
        + benchmark(["a.hlo", "b.hlo"], 'backend = "cpu"')
        + benchmark("all_reduce.hlo", 'backend = "cuda"', f"python = {json.dumps(sys.executable)}", shell(note))
    )
    xla_bench(*RUN, env=cluster)
    assert statuses(tmp_path / "out") == {"a": "ok", "b": "ok", "all_reduce": "ok"}
    assert saved(tmp_path / "out")["b"]["metrics"]["argument_bytes"]["value"] == 8000
    assert (tmp_path / "gpus").read_text() == "0,1 yes\n"
    rows = sorted(queue(cluster, "%K|%b|%C|%k", "--states=all"))
    assert [re.sub("gres[:/]", "", row) for row in rows] == ["0|N/A|2|a b", "1|N/A|2|a b", "N/A|gpu:2|1|a b"]


def test_a_job_that_slurm_kills_is_reported_and_the_others_go_on(suite, cluster, tmp_path):
    suite(QUICK + benchmark("a.hlo", gate("a")) + benchmark("b.hlo"))
    with in_background(*RUN, "--cores_per_job=1", cwd=tmp_path, env=cluster) as process:
        wait_until((tmp_path / "a.started").exists)
        (first,) = [id for id in queue(cluster, "%i") if id.endswith("_0")]
        slurm("scancel", first, variables=cluster)
        assert process.wait(240) == 1
    a, b = saved(tmp_path / "out").values()
    assert (a["status"], a["error_kind"], b["status"]) == ("failed", "killed", "ok")
    assert f"cancelled in Slurm. (job {first}, CANCELLED)" in a["error"]


def test_a_job_that_dies_before_it_starts_is_reported_with_its_last_words(xla_bench, suite, cluster):
    suite('[slurm]\nsetup = ["echo no such module; exit 1"]\n' + benchmark("a.hlo"))
    assert "with no result. no such module" in xla_bench(*RUN, env=cluster, status=1).stderr


def test_ctrl_c_cancels_the_running_and_the_waiting_jobs(suite, cluster, tmp_path):
    suite(QUICK + benchmark(["a.hlo", "b.hlo", "c.hlo"], gate("a")))
    with in_background(*RUN, cwd=tmp_path, env=cluster) as process:
        wait_until((tmp_path / "a.started").exists)
        assert sorted(queue(cluster, "%T")) == ["PENDING", "PENDING", "RUNNING"]
        process.send_signal(signal.SIGINT)
        assert process.wait(240) == 130
    wait_until(lambda: not queue(cluster, "%i"))
    wait_until(lambda: not psutil.pid_exists(int((tmp_path / "a.started").read_text())))


def test_resume_keeps_what_the_cluster_finished_after_the_collector_was_killed(xla_bench, suite, cluster, tmp_path):
    suite(QUICK + benchmark("a.hlo", gate("a")))
    with in_background(*RUN, cwd=tmp_path, env=cluster):
        wait_until((tmp_path / "a.started").exists)
    (tmp_path / "a.open").touch()
    wait_until(lambda: not queue(cluster, "%i"))
    assert "1 of 1 jobs are kept" in xla_bench(*RUN, "--resume", env=cluster).stderr


def test_a_request_that_slurm_refuses_is_explained(xla_bench, suite, cluster):
    suite('[slurm]\npartition = "nowhere"\n' + benchmark("a.hlo"))
    stderr = xla_bench(*RUN, env=cluster, status=1).stderr
    assert "Slurm refused the jobs" in stderr and "invalid partition" in stderr


def test_srun_makes_its_tasks_the_ranks_of_one_run(cluster, tmp_path):
    run = cli_command("run", ROOT / "hlo/all_reduce.hlo", "--num_repeats=3", "--format=json")
    command = ["srun", "--ntasks=2", *run, f"--address={free_address()}"]
    done = subprocess.run(command, cwd=tmp_path, env=cli_environment(cluster), capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    (found,) = json.loads(done.stdout)["benchmarks"]
    assert [row["rank"] for row in found["tables"]["ranks"]["rows"]] == [0, 1]
