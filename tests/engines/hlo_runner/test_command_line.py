"""hlo_runner_main's own command lines, and the choice of an engine."""

import json

import pytest

from tests.toolchain.hosts import Host
from xla_bench.cli.main import main


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--while_execution_count=3 --enable_mock_nccl", "cannot honour --while_execution_count, --enable_mock_nccl"),
        ("--dump_output_literal_to=x.txt", "--dump_outputs=F.npz"),
        ("--device_type=gpu --backend=cpu", "contradicts"),
        ("--engine=hlo_runner", "not configured"),
        ("--build", "not been configured"),
        ("--build --cold_cache", "cannot honour --cold_cache"),
        ("--build --target=h100", "cannot honour --target"),
        ("--build --jax=0.11.0", "cannot honour --jax"),
        ("--hlo_runner=nowhere", "does not exist"),
        ("--hlo_runner=RUNNER --engine=embedded", "Give one of them"),
        ("--hlo_runner=RUNNER --import=kernels", "cannot honour --import"),
        ("--hlo_runner=RUNNER --extract=root", "cannot honour --extract"),
        ("--hlo_runner=RUNNER --backend=tpu", "TPU"),
        ("--hlo_runner=RUNNER --dump_output_literal_to=x.pb", ".txt"),
    ],
)
def test_a_flag_that_the_engine_cannot_honour_is_refused_by_name(runner, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(runner.folder)
    monkeypatch.setenv("XLA_BENCH_CONFIG_DIR", "never-configured")
    words = [word.replace("RUNNER", str(runner.path)) for word in flags.split()]
    assert main(["run", "square.hlo", *words]) == 2 and cause in capsys.readouterr().err


def test_configured_but_not_built_runs_embedded_and_modules_keep_their_own_traces(runner, xla_bench, tmp_path):
    host = Host(tmp_path / "host")
    host.configure("--backend=CUDA", "--nccl")
    (runner.folder / "again.hlo").write_text((runner.folder / "square.hlo").read_text())
    flags = ["--num_repeats=1", "--xla_gpu_dump_xspace_to=t/x.xplane.pb", "--format=json"]
    done = xla_bench("run", "square.hlo", "again.hlo", *flags, env=host.environment)
    assert sorted(path.name for path in (runner.folder / "t").iterdir()) == ["x.again.xplane.pb", "x.square.xplane.pb"]
    setup = json.loads(done.stdout)["benchmarks"][0]["setup"]
    assert (setup["engine"], setup["backend"]) == ("embedded", "cpu")
    assert len([line for line in done.stderr.splitlines() if "xla-bench build" in line]) == 1
    assert "not built" in xla_bench("run", "square.hlo", "--engine=hlo_runner", env=host.environment, status=2).stderr
