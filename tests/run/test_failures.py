import json
import signal
import subprocess

import psutil
import pytest

from tests.running import ADD, HLO, QUICK, counting_loop, normal, run_module
from tests.support import cli_command, cli_environment, wait_until
from xla_bench import load_result

ENDLESS = counting_loop("constant(2000000000)")
MLIR = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.add %x, %y : tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


def custom_call(target, more=""):
    return ADD.replace("add(x, x)", f'custom-call(x), custom_call_target="{target}"{more}')


@pytest.mark.jaxlib
@pytest.mark.parametrize(
    ("text", "place", "word"),
    [
        ("Look:\n\n```\n" + ADD.replace("add(x, x)", "add(x, y)") + "```\n", "m.hlo:8:", "y"),
        ("\n" + MLIR, "m.hlo:3:", "%y"),
    ],
)
def test_a_parse_error_shows_the_file_the_line_and_a_caret(tmp_path, text, place, word):
    ran = run_module(tmp_path, text, status=2)
    first, excerpt, caret, _ = ran.benchmark["error"].splitlines()
    assert first.startswith(place) and place in ran.stderr
    assert excerpt[caret.index("^") :].startswith(word)


@pytest.mark.jaxlib
@pytest.mark.parametrize("more", ["", ", api_version=API_VERSION_TYPED_FFI"])
def test_a_missing_custom_call_is_named(tmp_path, more):
    error = run_module(tmp_path, custom_call("my_kernel", more), status=1).benchmark["error"]
    assert "custom call my_kernel," in error and "--import" in error


@pytest.mark.jaxlib
def test_an_imported_module_registers_its_custom_call(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "import jax\nfrom jaxlib.cpu import _lapack\n"
        "jax.ffi.register_ffi_target('my_cholesky', _lapack.registrations()['lapack_spotrf_ffi'])\n"
    )
    module = """ENTRY main {
      x = f32[1,1] parameter(0)
      ROOT y = (f32[1,1], s32[]) custom-call(x), custom_call_target="my_cholesky",
        api_version=API_VERSION_TYPED_FFI, backend_config={uplo = 76 : ui8}
    }"""
    assert run_module(tmp_path, module, f"--import={tmp_path}/kernels.py", inputs=[[[9.0]]]).outputs[0] == 3


def test_a_module_optimized_for_another_backend_says_so(tmp_path):
    module = custom_call("__cublas$gemm", ', backend_config={"gemm_backend_config":{}}')
    assert "is optimized for a GPU" in run_module(tmp_path, module, status=1).benchmark["error"]


@pytest.mark.parametrize(
    "module",
    [
        ADD.replace("2,3", "1000000,1000000"),
        "ENTRY main {\n x = f32[] parameter(0)\n ROOT y = f32[1000000,1000000] broadcast(x), dimensions={}\n}",
    ],
)
def test_a_module_too_large_is_refused_with_both_sizes(tmp_path, module):
    benchmark = run_module(tmp_path, module, status=1).benchmark
    assert benchmark["error_kind"] == "memory"
    assert "needs 4,000.0 GB" in benchmark["error"] and "B is available" in benchmark["error"]


@pytest.mark.parametrize(
    ("death", "words"), [("os.abort()", "died of SIGABRT"), ("os.kill(os.getpid(), 9)", "was killed")]
)
def test_a_death_or_a_timeout_fails_only_that_benchmark(xla_bench, tmp_path, death, words):
    (tmp_path / "once.py").write_text(f"import os\nif not os.path.exists('died'):\n    os.mkdir('died')\n    {death}\n")
    flags = (*QUICK, "--import=once", "--format=json", "--profile=false")
    done = xla_bench("run", HLO / "matmul.hlo", HLO / "empty.hlo", *flags, status=1)
    first, second = json.loads(done.stdout)["benchmarks"]
    assert (first["status"], second["status"]) == ("failed", "ok")
    assert words in first["error"] and first["error"].endswith(first["artifacts"]["log"])


def test_a_timeout_is_its_own_status(tmp_path):
    benchmark = run_module(tmp_path, ENDLESS, "--timeout=3", status=1).benchmark
    assert benchmark["status"] == "timeout" and "limit of 3 s" in benchmark["error"]


def test_a_profiler_that_dies_costs_only_the_op_table(tmp_path):
    (tmp_path / "broken.py").write_text(
        "import os, sys\nsys.modules['xla_bench.worker.xla'].start_profiler = os.abort\n"
    )
    ran = run_module(tmp_path, ADD, f"--import={tmp_path}/broken.py", inputs=[normal(2, 3)], profile=True)
    assert "profile_failed" in ran.codes and "wall_time" in ran.metrics and ran.benchmark["ops"] == []


def test_an_unknown_xla_flag_is_an_error(xla_bench):
    assert "--xla_cpu_no_such_flag" in xla_bench("run", HLO / "empty.hlo", "--xla_cpu_no_such_flag=1", status=2).stderr


def test_a_backend_that_was_asked_for_never_falls_back(tmp_path):
    assert "cannot use the tpu backend" in run_module(tmp_path, ADD, "--backend=TPU", status=1).benchmark["error"]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_child_and_keeps_what_was_finished(tmp_path, number, status):
    (tmp_path / "endless.hlo").write_text(ENDLESS)
    command = cli_command("run", HLO / "empty.hlo", "endless.hlo", *QUICK, "--profile=false", "--output_dir=out")
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=cli_environment(),
        stderr=subprocess.PIPE,
    ) as parent:
        try:
            next(line for line in parent.stderr if b"endless: running" in line)
            children = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.send_signal(number)
        assert b"Traceback" not in parent.stderr.read()
    assert parent.returncode == status and children
    wait_until(lambda: all(map(is_gone, children)), seconds=120)
    result = load_result(tmp_path / "out")
    assert not result.complete and [(each.id, each.status) for each in result.benchmarks] == [("empty", "ok")]
