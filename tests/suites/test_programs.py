"""Llama cases, and modules on XLA's runner, which is a stand-in here."""

import json
import shlex
import sys

import pytest

from tests.suites.suites import QUICK, benchmark, saved
from tests.toolchain.miniature import STAND_IN
from xla_bench.suites.plan import JobSelection, make_plan
from xla_bench.suites.suite_file import load_suite
from xla_bench.system.errors import InputError

LLAMA = "[[benchmark]]\nllama = { prompt_lengths = 16, batch_sizes = [2], context_lengths = [128] }\n"


def test_a_llama_gives_its_steps_and_the_throughput_derived_from_them(xla_bench, suite, tmp_path):
    suite(f'{QUICK}[matrix]\nbackend = ["cpu"]\n{LLAMA}')
    planned = json.loads(xla_bench("suite", "suite.toml", "--list", "--format=json").stdout)["jobs"]
    xla_bench("suite", "suite.toml", "--output_dir=out")
    found = saved(tmp_path / "out")
    assert list(found)[:2] == [job["id"] for job in planned]
    assert [each["name"] for each in found.values()] == ["tiny_prefill", "tiny_decode", "tiny_offline"]
    assert all(each["metrics"]["tokens_per_second"]["value"] > 0 for each in found.values())
    assert "2 of 2 jobs are kept" in xla_bench("suite", "suite.toml", "--output_dir=out", "--resume").stderr
    assert saved(tmp_path / "out") == found


def test_a_llamas_steps_stay_in_one_shard_and_off_the_runner(suite):
    loaded = load_suite(suite(f'[matrix]\nengine = ["embedded", "hlo_runner"]\n{LLAMA}'))
    assert [len(make_plan(loaded, JobSelection(shard=(index, 2)), {}).jobs) for index in (1, 2)] == [2, 0]


def test_a_mistake_in_a_llama_table_has_its_place(suite):
    with pytest.raises(InputError, match=r":2: benchmark.llama.batch_size: unknown key. Did you mean batch_sizes\?"):
        load_suite(suite(LLAMA.replace("batch_sizes", "batch_size")))


def test_engines_run_side_by_side_and_a_rebuilt_runner_is_measured_again(xla_bench, suite, tmp_path):
    runner = tmp_path / "hlo_runner_main"
    runner.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(STAND_IN / "main.py")])} "$@"\n')
    runner.chmod(0o755)
    suite(
        f'{QUICK}hlo_runner = "hlo_runner_main"\n[matrix]\nengine = ["embedded", "hlo_runner"]\n' + benchmark("a.hlo")
    )
    run = ("suite", "suite.toml", "--output_dir=out", "--resume")
    xla_bench(*run)
    assert [each["setup"]["engine"] for each in saved(tmp_path / "out").values()] == ["embedded", "hlo_runner"]
    runner.write_text("#!/bin/sh\nexit 1\n")
    assert "[2/2] failed a[engine=hlo_runner]" in xla_bench(*run, status=None).stderr
