"""What `run` prints and stores."""

import csv
import hashlib
import io
import json
import re

import pytest

from tests.running import ADD, HLO, OPEN_LOOPS, QUICK, counting_loop, run_module


def test_the_table_and_the_folder_hold_the_whole_story(xla_bench, tmp_path):
    printed = xla_bench("run", HLO / "matmul.hlo", "--num_repeats=7", "--xla_cpu_enable_fast_math=true").stdout
    for pattern in (
        r"\AMachine: .* cores?",
        r"wall time +[\d.]+ m?s \(median of 7; IQR",
        r"compile time +\d",
        r"first run time +\d",
        r"planned memory +12.6 MB \(arguments 8.39 MB, outputs 4.19 MB",
        r"bytes accessed +12.6 MB, achieving [\d.]+ .B/s",
        r"flops +2.15 GFLOP, achieving [\d.]+ .FLOP/s",
        r"[\d.]+% +1 +matmul +f32\[1024,1024\]",
        r"\(outside any op\)",
        r"(?s)wall time +(\S+ m?s) .*The rows add up to the wall time, \1\.",
    ):
        assert re.search(pattern, printed), pattern
    (folder,) = (tmp_path / "xla-bench-out").iterdir()
    result = json.loads((folder / "result.json").read_text())
    (benchmark,) = result["benchmarks"]
    assert result["complete"] and {"cpu", "memory_bytes", "disk", "os"} <= set(result["machine"])
    assert {"python", "jax", "jaxlib", "numpy", "xla_bench"} <= set(benchmark["setup"]["versions"])
    assert benchmark["setup"]["xla_flags"] == ["--xla_cpu_enable_fast_math=true"]
    assert [len(process) for process in benchmark["metrics"]["wall_time"]["samples"]] == [7]
    kept = (folder / benchmark["artifacts"]["module"]).read_bytes()
    assert benchmark["module"]["sha256"] == hashlib.sha256(kept).hexdigest()
    assert re.fullmatch(r"plugins/profile/[^/]+/[^/]+\.xplane\.pb", benchmark["artifacts"]["xspace"])
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert files == {".xla-bench", "result.json", "result.md", *benchmark["artifacts"].values()}
    assert "null" not in (folder / "result.json").read_text()


@pytest.mark.jaxlib
def test_the_ops_of_a_loop_add_up_to_no_more_than_the_profiled_runs(tmp_path):
    benchmark = run_module(tmp_path, HLO / "loop.hlo", profile=True).benchmark
    runs, ops = benchmark["profiled_runs"], benchmark["ops"]
    loop = next(op for op in ops if op["category"] == "while")
    assert next(op for op in ops if op["category"] == "matmul")["count"] == 50 * runs
    assert loop["self_time"] < loop["total_time"] and benchmark["time_outside_ops"] >= 0
    # The counter's addition may run beside the product, and two copies come before the loop.
    inside = [op["self_time"] for op in ops if op["category"] != "copy" and op["shape"] != "s32[]"]
    assert sum(inside) <= loop["total_time"] * 1.001


@pytest.mark.jaxlib
def test_a_loop_of_a_million_steps_is_profiled_in_part_and_keeps_its_timing(tmp_path):
    ran = run_module(
        tmp_path,
        counting_loop("constant(1000000)", "next = f32[4096] negate(x)"),
        "--num_repeats=1",
        OPEN_LOOPS,
        profile=True,
    )
    assert "profile_partial" in ran.codes and "profiled_runs" not in ran.benchmark
    assert "wall_time" in ran.metrics and "device_time" not in ran.metrics
    assert 0 < max(op["count"] for op in ran.benchmark["ops"]) < 500_000


@pytest.mark.jaxlib
def test_a_loop_that_became_one_kernel_says_how_to_see_inside(tmp_path):
    # Releases differ in how large a loop they compile into one kernel by default.
    close_loops = OPEN_LOOPS.replace("=0", "=1000000")
    findings = run_module(tmp_path, counting_loop("constant(1000)"), close_loops, profile=True).benchmark["findings"]
    assert any(OPEN_LOOPS in finding["message"] for finding in findings)


def test_each_process_has_its_own_samples(tmp_path):
    metrics = run_module(tmp_path, ADD, "--processes=2").benchmark["metrics"]
    assert [len(process) for process in metrics["wall_time"]["samples"]] == [2, 2]
    assert len(metrics["compile_time"]["samples"]) == 2 and metrics["planned_memory"]["exact"]


def test_standard_input_gives_csv_and_a_used_folder_is_not_overwritten(xla_bench, tmp_path):
    flags = (*QUICK, "--profile=false", "--output_dir=out", "--format=csv")
    rows = list(csv.DictReader(io.StringIO(xla_bench("run", "-", *flags, input=ADD.encode()).stdout)))
    assert next(row for row in rows if row["name"] == "argument_bytes")["value"] == "24"
    assert rows[0]["benchmark"] == "double" and not list(tmp_path.rglob("*.xplane.pb"))
    first = (tmp_path / "out/result.json").read_bytes()
    xla_bench("run", *flags, input=ADD.encode())
    assert (tmp_path / "out/result.json").read_bytes() == first
    assert len(list(tmp_path.rglob("result.json"))) == 2


def test_a_compilation_cache_is_not_used_and_secrets_are_not_recorded(tmp_path):
    cache = tmp_path / "cache"
    variables = {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_UPLOAD_TOKEN": "hunter2",
        "XLA_FLAGS": "--xla_cpu_enable_fast_min_max=true",
    }
    ran = run_module(tmp_path, ADD, f"--xla_dump_to={tmp_path}/a dump", env=variables)
    assert not list(cache.glob("*"))
    assert "hunter2" not in (ran.folder / "result.json").read_text()
    assert ran.benchmark["setup"]["environment"]["JAX_COMPILATION_CACHE_DIR"] == str(cache)
    # jaxlib overrules this flag unless it is passed on.
    assert all("fast_min_max: false" not in path.read_text() for path in (tmp_path / "a dump").glob("*.debug_options"))
    assert list((tmp_path / "a dump").glob("*after_optimizations.txt"))


def test_the_worker_sees_neither_pythonpath_nor_the_current_folder(xla_bench, tmp_path):
    (tmp_path / "jax.py").write_text("raise SystemExit('the wrong jax')")
    (tmp_path / "chatty.py").write_text("print('@xla-bench nonsense')")
    done = xla_bench("run", HLO / "empty.hlo", *QUICK, "--import=chatty", "--launcher=env A=1", "--verbose")
    assert "$ env A=1 " in done.stderr and "nonsense" in done.stderr and "wall time" in done.stdout


def test_the_table_of_a_tiny_module_adds_up_to_its_timed_run_and_not_to_the_slower_profiled_one(tmp_path):
    ran = run_module(tmp_path, HLO / "empty.hlo", "--num_repeats=200", profile=True)
    ops = sum(op["self_time"] for op in ran.benchmark["ops"]) / ran.benchmark["profiled_runs"]
    if ops < ran.metrics["wall_time"] / 2:  # a loaded machine can stall the one op
        assert ops + ran.benchmark["time_outside_ops"] <= 1.001 * ran.metrics["wall_time"]
    assert ran.benchmark["time_outside_ops"] > 0
