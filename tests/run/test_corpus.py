"""XLA's own test and benchmark modules."""

import json

import numpy as np
import pytest

from tests.running import IS_OLDEST_JAX, QUICK, run_module

FAILURES = {
    "single_gemm_fusion": "optimized for a GPU",
    "multiple_gemm_fusions": "optimized for a GPU",
    "transformer_engine_softmax": "te_scaled_softmax_forward_ffi",
    "hlo_llama31_70b_bf16_16x8": "te_fused_attn_forward_ffi",
    "hlo_llama3_8b_bf16_activation_offloading_1x8": "te_fused_attn_forward_ffi",
}
if IS_OLDEST_JAX:
    FAILURES["topk_logits_k10_1x50000_bf16"] = 'unexpected attribute "is_stable"'
DEVICES = {
    "sharded_2_devices": 2,
    "sharded_computation": 2,
    "sharded_unoptimized_hlo_snapshot": 2,
    "sharded_16_devices": 16,
    "u4_all_gather_1x8": 8,
}


def test_every_module_runs_or_fails_for_its_known_reason(xla_bench, corpus):
    files = [path for path in sorted(corpus.glob("hlo/*")) if path.stem != "fp8_gemm_loop"]
    files += corpus.glob("large/hlo_llama*")
    flags = ("--num_repeats=1", "--time_budget=0.01", "--profile=false", "--format=json")
    done = xla_bench("run", *files, *flags, status=2 if IS_OLDEST_JAX else 1, timeout=900)
    benchmarks = json.loads(done.stdout)["benchmarks"]
    assert len(benchmarks) == len(files)
    errors = {each["id"]: each["error"] for each in benchmarks if each["status"] != "ok"}
    assert set(errors) == set(FAILURES), errors
    assert all(words in errors[name] for name, words in FAILURES.items()), errors
    counts = {each["id"]: each["setup"]["device_count"] for each in benchmarks if each["status"] == "ok"}
    assert {name: count for name, count in counts.items() if count > 1} == DEVICES


def test_a_snapshot_gives_each_device_its_own_recorded_arguments(tmp_path, corpus):
    (output,) = run_module(tmp_path, corpus / "hlo/sharded_unoptimized_hlo_snapshot.pbtxt", *QUICK).outputs
    assert len(np.unique(output)) == 8


@pytest.mark.jaxlib
def test_custom_fusions_keep_their_backend_config(tmp_path, corpus):
    inputs = list(np.random.default_rng(0).random((5, 512, 512), np.float32))
    ran = run_module(tmp_path, corpus / "hlo/xnn.parallel_dots.optimized.hlo", inputs=inputs)
    assert ran.optimized.count("__ynn_fusion") == 4
    assert np.allclose(ran.outputs[0], sum(inputs[0] @ each for each in inputs[1:]).sum(1), rtol=1e-4)
