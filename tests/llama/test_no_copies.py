"""A copy of a weight or of the cache needs a buffer, so the compiler's memory plan shows whether there is one."""

import json

import pytest

from tests import support
from xla_bench.installs import has_extra
from xla_bench.workloads.llama.cases import LlamaOptions, plan
from xla_bench.workloads.llama.footprint import footprint

LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
BATCH, CONTEXT = 4, 4096
SIZES = {"f32": 4, "bf16": 2, "f16": 2, "int8": 1, "fp8": 1}


@pytest.mark.parametrize(
    ("target", "dtype", "quantize", "devices"),
    [
        pytest.param("cpu", "f32", "none", 1, marks=pytest.mark.jaxlib),
        pytest.param("cpu", "bf16", "int8", 2, marks=pytest.mark.jaxlib),
        ("h100", "bf16", "none", 1),
        ("h100", "bf16", "fp8", 2),
    ],
)
def test_the_decode_step_copies_neither_cache_nor_weights(xla_bench, model_folder, target, dtype, quantize, devices):
    if target != "cpu" and not has_extra("cuda-compile"):
        support.missing("the cuda-compile extra", "install xla-bench[cuda-compile]")
    folder = model_folder(**LLAMA_8B, num_hidden_layers=2, vocab_size=32_000)
    options = {"model": str(folder), "dtype": dtype, "quantize": quantize, "tensor_parallel": devices}
    flags = [f"--{name}={value}" for name, value in options.items()]
    flags += [f"--batch_sizes={BATCH}", f"--context_lengths={CONTEXT}", "--prompt_lengths=none"]
    (benchmark,) = json.loads(xla_bench("llama", *flags, f"--target={target}", "--format=json").stdout)["benchmarks"]
    metrics = {name: metric["value"] for name, metric in benchmark["metrics"].items()}
    smallest_matrix = 4096 * 4096 * SIZES[dtype if quantize == "none" else quantize] / devices
    one_layers_keys = metrics["cache_bytes"] / 4
    beyond_arguments = metrics["planned_memory"] - metrics["argument_bytes"]
    assert beyond_arguments < min(smallest_matrix, one_layers_keys)
    assert metrics["argument_bytes"] == metrics["weight_bytes"] + metrics["cache_bytes"] + 2 * 4 * BATCH
    study = LlamaOptions(**options, prompt_lengths=(), batch_sizes=(BATCH,), context_lengths=(CONTEXT,))
    assert beyond_arguments <= footprint(plan(study, compile_only=True).cases[0]).scratch
    assert benchmark["kind"] == "compile" and metrics["kernel_count"] > 10


@pytest.mark.jaxlib
def test_one_token_on_a_cpu_goes_to_no_library_that_would_repack_the_weights(xla_bench, model_folder, tmp_path):
    flags = ["--dtype=f32", "--batch_sizes=1", "--prompt_lengths=none", "--target=cpu", "--output_dir=out"]
    xla_bench("llama", f"--model={model_folder(**LLAMA_8B, num_hidden_layers=1)}", *flags)
    lines = next(tmp_path.glob("out/**/optimized.hlo")).read_text().splitlines()
    assert [line for line in lines if " dot(%weights" in line]
    assert not [line for line in lines if "__ynn_fusion" in line and "%weights" in line]
