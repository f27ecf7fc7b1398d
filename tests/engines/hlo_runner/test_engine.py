"""`run` on a runner that is older, newer or broken, which only the stand-in can be."""

import contextlib
import json
import os
import subprocess
import time

import numpy as np
import psutil
import pytest

from tests.support import cli_command, cli_environment

ONCE = ("--backend=cpu", "--num_repeats=1")


def test_a_module_that_only_the_runner_can_read_still_runs(runner):
    module = runner.folder / "square.hlo"
    module.write_text(module.read_text().replace("sqrt", "brand-new-op"))
    assert "unread_module" in [warning["code"] for warning in runner.run(module, *ONCE).benchmark["warnings"]]
    module.write_text(module.read_text().replace("brand-new-op", "no-such-op"))
    assert "square.hlo:5:" in runner.run(module, *ONCE, status=2).benchmark["error"]


def test_an_abort_fails_one_benchmark_with_its_reason_and_the_log_is_capped(runner):
    benchmark = runner.run("square.hlo", *ONCE, env={"STAND_IN_FAULT": "flood"}, status=1).benchmark
    assert benchmark["status"] == "failed" and "SIGABRT" in benchmark["error"] and "planted fault" in benchmark["error"]
    log = (runner.folder / "out" / benchmark["artifacts"]["log"]).read_text()
    assert len(log) < 17_000_000 and "planted fault" in log[-200:]


def test_a_hang_is_a_timeout(runner):
    done = runner.run("square.hlo", *ONCE, "--timeout=3", env={"STAND_IN_FAULT": "hang"}, status=1)
    assert done.benchmark["status"] == "timeout"
    assert not any(psutil.pid_exists(launch["pid"]) for launch in runner.launches())


def test_the_runner_does_not_outlive_a_killed_command(runner):
    command = cli_command("run", "square.hlo", *ONCE, f"--hlo_runner={runner.path}")
    environment = cli_environment(runner.environment | {"STAND_IN_FAULT": "hang"})
    with subprocess.Popen(command, cwd=runner.folder, env=environment) as parent:
        while not runner.launches():
            assert parent.poll() is None
            time.sleep(0.05)
        child = psutil.Process(runner.launches()[0]["pid"])
        while not any("kill" in " ".join(each.cmdline()) for each in psutil.Process(parent.pid).children()):
            time.sleep(0.05)
        parent.kill()
    deadline = time.monotonic() + 60
    with contextlib.suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_what_the_runner_cannot_do_is_said(runner):
    benchmark = runner.run("square.hlo", *ONCE, env={"STAND_IN_LACKS": "xla_gpu_dump_xspace_to"}, status=1).benchmark
    assert "no time" in benchmark["error"] and benchmark["metrics"] == {}
    no_gpu, no_flag = runner.failure("cuda"), runner.failure("cpu", "--my_flag")
    assert "Could not find registered platform" in no_gpu.cause and no_gpu.exit_status == 1
    assert "has no --my_flag" in no_flag.cause and no_flag.exit_status == 2


def test_a_program_that_is_no_runner_is_not_given_a_module(runner):
    runner.path.write_text("#!/bin/sh\necho 'error while loading shared libraries: libcudart.so' >&2; exit 127\n")
    assert "libcudart.so" in runner.run("square.hlo", status=1).benchmark["error"]


@pytest.mark.skipif(not os.environ.get("XLA_BENCH_REAL_XLA"), reason="opt in with XLA_BENCH_REAL_XLA=CHECKOUT")
def test_a_real_checkout_builds_and_its_runner_agrees_with_the_embedded_engine(runner, xla_bench, tmp_path):
    """Takes hours the first time. XLA_BENCH_REAL_BACKEND is CPU unless it is set."""
    backend, env = os.environ.get("XLA_BENCH_REAL_BACKEND", "cpu"), {"XLA_BENCH_CONFIG_DIR": str(tmp_path)}
    xla_bench("configure", "--backend", backend, "--xla_dir", os.environ["XLA_BENCH_REAL_XLA"], env=env)
    xla_bench("build", env=env, timeout=None)
    np.savez(tmp_path / "in.npz", np.random.default_rng(0).random((64, 64), np.float32))
    flags = ["square.hlo", "--inputs=in.npz", "--format=json"]
    done = xla_bench("run", *flags, "--engine=hlo_runner", "--backend", backend, "--dump_outputs=a.npz", env=env)
    xla_bench("run", *flags, "--engine=embedded", "--backend=cpu", "--dump_outputs=b.npz", env=env)
    benchmark = json.loads(done.stdout)["benchmarks"][0]
    assert benchmark["ops"] and {"device_time", "planned_memory"} <= set(benchmark["metrics"])
    assert ("runner_time" in benchmark["metrics"]) == (backend.lower() != "cpu")
    np.testing.assert_allclose(np.load(tmp_path / "a.npz")["arr_0"], np.load(tmp_path / "b.npz")["arr_0"], rtol=1e-2)
