"""The stand-in runner or a real one, in a folder where `xla-bench run` uses it."""

import dataclasses
import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.support import run_cli
from tests.toolchain.miniature import STAND_IN
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.binary import flags_of
from xla_bench.engines.hlo_runner.launching import Launcher
from xla_bench.engines.protocol import Description
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job, Runtime
from xla_bench.programs.loading import load_programs

SQUARE = """HloModule square
ENTRY main {
  x = f32[64,64] parameter(0)
  product = f32[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT root = f32[64,64] sqrt(product)
}
"""


@dataclasses.dataclass
class Runner:
    folder: Path
    path: Path

    @property
    def environment(self):
        return {"STAND_IN_CALLS": str(self.folder / "calls"), "XDG_CACHE_HOME": str(self.folder / "cache")}

    def run(self, *words, env=None, status=0):
        """The finished `xla-bench run`, with the first benchmark of its result as `.benchmark`."""
        flags = [f"--hlo_runner={self.path}", "--format=json", "--output_dir=out"]
        done = run_cli("run", *flags, *words, cwd=self.folder, env=self.environment | (env or {}), status=status)
        done.benchmark = json.loads(done.stdout)["benchmarks"][0] if done.stdout else None
        return done

    def failure(self, backend, *flags, **variables):
        """Of one launch, without the command line and the worker that reads the module."""
        module, watchdog = self.folder / "square.hlo", Watchdog(300)
        runtime = Runtime(backend=backend, hlo_runner=self.path, runner_flags=flags, environment=variables)
        job, description = Job(load_programs([module])[0], runtime), Description("m", 1, 1, *[False] * 3, [], [], [])
        launcher = Launcher(job, description, flags_of(self.path, runtime, watchdog), watchdog)
        with pytest.raises(JobFailed) as failure:
            launcher.launch(module, {}, self.folder / "engine.log")
        return failure.value

    def artifact(self, benchmark, name):
        return self.folder / "out" / benchmark["artifacts"][name]

    def launches(self):
        """The stand-in's flags and environment in each."""
        calls = self.folder / "calls"
        return (
            [json.loads(line) for line in calls.read_text().splitlines(True) if line.endswith("\n")]
            if calls.exists()
            else []
        )


def stand_in(folder):
    path = folder / "my build" / "hlo_runner_main"
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(STAND_IN / "main.py")])} "$@"\n')
    path.chmod(0o755)
    (folder / "square.hlo").write_text(SQUARE)
    return Runner(folder, path)


def real(folder):
    if not (path := os.environ.get("XLA_BENCH_REAL_RUNNER")):
        pytest.skip("needs XLA's hlo_runner_main: name it in XLA_BENCH_REAL_RUNNER")
    (folder / "square.hlo").write_text(SQUARE)
    return Runner(folder, Path(path).absolute())


def notices(benchmark):
    return {notice["code"]: notice["message"] for notice in benchmark["warnings"] + benchmark.get("findings", [])}
