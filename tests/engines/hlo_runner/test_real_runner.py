"""XLA's own modules, and the flags that are passed on, through a real runner. They take minutes, so they are opt-in."""

import dataclasses
import json
import os
import re
import shutil

import numpy as np
import pytest

from tests.engines.hlo_runner.runners import notices, real
from tests.run.test_corpus import DEVICES, FAILURES
from tests.running import HLO, counting_loop
from tests.support import CORPUS
from xla_bench.engines.hlo_runner.flags import PASSED_ON, WITHOUT_EFFECT
from xla_bench.engines.registry import open_engine
from xla_bench.jobs.job import Arguments, Job, JobFiles, Runtime
from xla_bench.programs.loading import load_programs

pytestmark = pytest.mark.skipif(
    not os.environ.get("XLA_BENCH_RUNNER_CORPUS"), reason="opt in with XLA_BENCH_RUNNER_CORPUS=1"
)
ONCE = ("--backend=cpu", "--num_repeats=1")
MODULES = [path for path in sorted(CORPUS.glob("hlo/*")) if path.stem != "fp8_gemm_loop"]
NOT_COMPARED = (
    # The runner writes its outputs as text, and these have tens of millions of values.
    *("auto_layout", "fixed_layout", "gpu_hlo", "resnet50", "sharded_computation", "u4_all_gather"),
    "dynamic_shaped_arguments",  # it becomes a copy, and XLA's copy leaves the output's size unset
)
# The two builds of XLA round differently: one divides where the other multiplies by the reciprocal, for example.
TOLERANCES = {
    "dlrm_keras_jax_f32_train_step": {"rtol": 1e-5, "atol": 1e-6},
    "layer_norm_1x4096x768_bf16": {"rtol": 2**-7},
}


@pytest.fixture
def runner(tmp_path):
    return real(tmp_path)


def test_every_module_runs_or_fails_for_its_known_reason(runner, corpus, xla_bench):
    flags = (f"--hlo_runner={runner.path}", *ONCE, "--format=json")
    benchmarks = json.loads(xla_bench("run", *MODULES, *flags, status=1, timeout=1800).stdout)["benchmarks"]
    errors = {each["id"]: each["error"] for each in benchmarks if each["status"] != "ok"}
    assert len(benchmarks) == len(MODULES) and set(errors) == FAILURES.keys() & {path.stem for path in MODULES}
    assert all(FAILURES[name] in error for name, error in errors.items()), errors
    counts = {each["id"]: each["setup"]["device_count"] for each in benchmarks if each["status"] == "ok"}
    assert {name: count for name, count in counts.items() if count > 1} == DEVICES
    distorted = [each["id"] for each in benchmarks if "profile_distorted" in notices(each)]
    assert "in_place_dynamic_update_slice_fusion" in distorted


@pytest.mark.parametrize(
    "path",
    [path for path in MODULES if path.stem not in FAILURES and not path.stem.startswith(NOT_COMPARED)],
    ids=lambda path: path.name,
)
def test_both_engines_give_equal_outputs_for_equal_inputs(runner, path):
    def outputs(job, save_inputs_at=None):
        job = dataclasses.replace(job, dump_outputs=runner.folder / f"{job.runtime.engine}.npz")
        with open_engine(job, JobFiles.of(job, runner.folder), lambda _: None) as session:
            session.start()
            session.compile()
            session.load_arguments()
            if save_inputs_at:
                session.dump_inputs(save_inputs_at)
            session.first_run()
        return list(np.load(job.dump_outputs).values())

    job, inputs = Job(load_programs([path])[0], Runtime(backend="cpu")), runner.folder / "inputs.npz"
    expected = outputs(job, inputs)
    on_runner = job.with_runtime(engine="hlo_runner", hlo_runner=runner.path)
    found = outputs(dataclasses.replace(on_runner, arguments=Arguments(inputs=inputs)))
    for ours, theirs in zip(found, expected, strict=True):
        if path.stem in TOLERANCES and ours.dtype == np.float32:
            np.testing.assert_allclose(ours, theirs, **TOLERANCES[path.stem], strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_it_takes_a_real_value_for_a_dynamic_argument(runner, corpus):
    np.savez(runner.folder / "in.npz", np.zeros(4194304, np.float32))
    benchmark = runner.run(corpus / "hlo/dynamic_shaped_arguments.hlo", *ONCE, "--inputs=in.npz").benchmark
    assert benchmark["metrics"]["device_time"]["value"] > 0


@pytest.mark.parametrize("name", ["computed_index.mlir", "ragged_dot.mlir"])
def test_its_random_indices_are_warned_of(runner, corpus, name):
    assert "out of range" in notices(runner.run(corpus / "faults" / name, *ONCE).benchmark)["unrepresentative_inputs"]


def test_every_flag_that_is_passed_on_is_taken_and_has_its_effect(runner):
    (runner.folder / "loop.hlo").write_text(counting_loop("constant(1000)"))
    (runner.folder / "execution.pbtxt").write_text("num_replicas: 1")
    (runner.folder / "debug.pbtxt").write_text("xla_dump_hlo_as_dot: true")
    seen = set()

    def optimized(module, *flags):
        shutil.rmtree(runner.folder / "out", ignore_errors=True)
        benchmark = runner.run(module, *ONCE, *flags).benchmark
        seen.update(re.findall(r"--(\w+)", " ".join(benchmark["setup"].get("runner_flags", []))))
        return runner.artifact(benchmark, "optimized_hlo").read_text()

    softmax, plain = HLO / "softmax.hlo", optimized(HLO / "softmax.hlo")
    assert " fusion(" in plain and plain == optimized(
        softmax,
        *(f"--{name}" for name in WITHOUT_EFFECT),
        *["--remove_infeed_outfeed=false", "--execution_options_path=execution.pbtxt", "--enable_mock_nccl"],
        *["--debug_options_file=debug.pbtxt", "--gpu_client_mem_fraction=0.5", "--run_single_shard_id=0"],
        "--gpu_client_initialization_timeout_sec=10",
    )
    assert "kind=kCustom" in optimized(softmax, "--use_spmd_partitioning", "--use_shardy_partitioner")
    for flag in ("--disable_all_hlo_passes", "--is_spmd_partitioned_module"):
        assert " fusion(" not in optimized("square.hlo", flag)
    optimized("loop.hlo", "--while_execution_count=3", "--dump_output_literal_to=values/x.txt")
    assert (runner.folder / "values/x.task_0.device_0.literal_0.txt").read_text() == "s32[] 3"
    assert seen == set(PASSED_ON)
