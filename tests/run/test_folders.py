"""A dump whose modules share a fork server."""

import json
import sys

import pytest

from tests.running import ADD, counting_loop, run_module
from tests.support import run_cli
from xla_bench.engines.embedded.fork_server import sharing_startup
from xla_bench.jobs.job import Job, Sampling
from xla_bench.measure.jobs import measure_job
from xla_bench.programs.sizes import FolderProgram

pytestmark = [pytest.mark.jaxlib, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")]

# Runs in each worker before it compiles. It notes the worker's parent, and aborts for the module named crash.
SABOTAGE = """
import os, pathlib
started = max(pathlib.Path("out/benchmarks").glob("*/module.hlo"), key=lambda path: path.stat().st_mtime_ns).parent
print("parent", os.getppid(), "of", started.name, flush=True)
if started.name == "crash":
    os.abort()
"""


def sine(elements):
    return ADD.replace("2,3", str(elements)).replace("add(x, x)", "sine(x)")


def run_dump(folder, modules, *flags, status):
    (folder / "dump").mkdir()
    (folder / "sabotage.py").write_text(SABOTAGE)
    for number, (name, text) in enumerate(reversed(modules.items())):
        (folder / f"dump/module_{number:04}.{name}.before_optimizations.txt").write_text(text)
    flags = ("--import=sabotage.py", "--num_repeats=5", "--time_budget=0.01", "--output_dir=out", *flags)
    printed = run_cli("run", "dump", *flags, cwd=folder, status=status).stdout
    return printed, {each["id"]: each for each in json.loads((folder / "out/result.json").read_text())["benchmarks"]}


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folders")
    modules = {
        "step": sine(12_000_000),
        "first": sine(4_000_001),
        "second": sine(4_000_000),
        "replicated": sine(8).replace("double", "m, replica_count=4"),
        "crash": sine(4),
        "tiny": sine(2),
    }
    return folder, *run_dump(folder, modules, "--xla_cpu_enable_fast_math=true", status=1)


def test_the_largest_comes_first_and_the_trivial_ones_take_one_line(dump):
    folder, printed, benchmarks = dump
    assert list(benchmarks) == ["step", "first", "second", "replicated", "crash", "tiny"]
    assert printed.split("\n\n")[1].startswith("step\n") and "tiny" not in printed
    assert "trivial module" in printed and "--all_modules" in printed
    assert benchmarks["step"]["ops"] and not benchmarks["tiny"]["ops"]
    assert "wall time" in run_cli("report", "out", "--benchmark=tiny", "--format=table", cwd=folder).stdout


def test_the_modules_share_a_parent_and_a_crash_costs_only_one(dump):
    folder, printed, benchmarks = dump
    logs = {id: (folder / "out" / each["artifacts"]["log"]).read_text() for id, each in benchmarks.items()}
    parents = {id: log.partition("parent ")[2].partition(f" of {id}\n")[0] for id, log in logs.items()}
    assert all(map(str.isdigit, parents.values()))
    assert parents["step"] == parents["first"] == parents["second"] == parents["crash"] != parents["tiny"]
    assert [id for id, each in benchmarks.items() if each["status"] != "ok"] == ["crash"]
    assert "died of SIGABRT" in benchmarks["crash"]["error"] and "died of SIGABRT" in printed


def test_a_module_is_measured_as_if_none_had_come_before_it(dump, tmp_path):
    _, _, benchmarks = dump
    second = benchmarks["second"]
    alone = run_module(tmp_path, sine(4_000_000), "--xla_cpu_enable_fast_math=true").metrics["peak_memory"]
    assert second["metrics"]["peak_memory"]["value"] == pytest.approx(alone, rel=0.1)
    assert second["setup"]["xla_flags"] == ["--xla_cpu_enable_fast_math=true"]
    assert [benchmarks[id]["setup"]["device_count"] for id in ("second", "replicated", "tiny")] == [1, 4, 1]


def test_a_hang_costs_only_one(tmp_path):
    def measured(name, module, **fields):
        program = FolderProgram(name, "hlo", module.encode(), name)
        return measure_job(Job(program, sampling=Sampling(num_repeats=1), profile=False, **fields), tmp_path)

    endless = counting_loop("constant(2000000000)")
    with sharing_startup():
        before, hang, after = measured("before", ADD), measured("hang", endless, timeout=1), measured("after", ADD)
    assert (before.status, hang.status, after.status) == ("ok", "timeout", "ok")
