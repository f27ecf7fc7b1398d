"""One module across two processes, on loopback."""

import json
import os
import subprocess

import psutil
import pytest

from tests.running import HLO, QUICK, counting_loop
from tests.support import cli_command, cli_environment, free_address, require_program


def test_mpirun_gives_one_result_with_each_ranks_times_and_trace(tmp_path):
    mpirun = [require_program("mpirun", "openmpi-bin"), "-n", "2", "--oversubscribe", "--bind-to", "none"]
    mpirun += ["--mca", "oob_tcp_if_include", "lo", *["--allow-run-as-root"] * (os.geteuid() == 0)]
    command = cli_command("run", HLO / "all_reduce.hlo", HLO / "sharded_matmul.hlo", "--time_budget=0.3")
    command += ["--format=json", f"--address={free_address()}"]
    done = subprocess.run([*mpirun, *command], cwd=tmp_path, env=cli_environment(), capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    (folder,) = (tmp_path / "xla-bench-out").iterdir()
    for benchmark in json.loads(done.stdout)["benchmarks"]:
        ranks = json.loads((folder / benchmark["artifacts"]["ranks"]).read_text())
        first, second = (rank["metrics"]["wall_time"]["samples"][0] for rank in ranks)
        assert benchmark["metrics"]["wall_time"]["samples"] == [[max(pair) for pair in zip(first, second, strict=True)]]
        assert first != second and len(benchmark["tables"]["ranks"]["rows"]) == 2
        reduce = next(op for op in benchmark["ops"] if op["category"] == "all-reduce")
        assert reduce["count"] == 2 * benchmark["profiled_runs"]
        assert len(list((folder / benchmark["artifacts"]["xspace"]).parent.glob("*.xplane.pb"))) == 2


def test_a_rank_that_dies_fails_the_job_long_before_its_timeout(tmp_path):
    (tmp_path / "m.hlo").write_text(counting_loop("constant(100)"))
    command = cli_command("run", "m.hlo", "--num_replicas=2", "--num_nodes=2", f"--address={free_address()}")
    command += ["--num_repeats=100000000", "--format=json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = cli_environment({"TMPDIR": str(tmp_path)})
    first, second = (
        subprocess.Popen([*command, f"--task_id={n}"], cwd=tmp_path, env=environment, **pipes) for n in (0, 1)
    )
    with first, second:
        try:
            next(line for line in first.stderr if b"timing run" in line)
            psutil.Process(second.pid).children()[0].kill()
            (benchmark,) = json.loads(first.communicate(timeout=120)[0])["benchmarks"]
            assert (first.returncode, benchmark["status"]) == (1, "failed")
            assert b"error: rank 1" in second.communicate(timeout=120)[1]
        finally:
            first.terminate()
            second.terminate()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--num_nodes=2"], "need a coordinator address"),
        (["--num_nodes=2", "--task_id=2", "--address=h:1"], "no task 2"),
    ],
)
def test_ranks_that_cannot_meet_are_refused(xla_bench, flags, words):
    assert words in xla_bench("run", HLO / "all_reduce.hlo", *QUICK, *flags, status=2).stderr
