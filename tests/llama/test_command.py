import datetime
import json
from pathlib import Path

import numpy as np
import pytest

from tests import support
from xla_bench.jobs.job import Job, Runtime, Sampling
from xla_bench.workloads.llama.cases import LlamaOptions, plan
from xla_bench.workloads.llama.hardware import Hardware
from xla_bench.workloads.llama.measuring import measure_cases

REFERENCE = Path(__file__).parent.parent / "models" / "reference"
TOKEN = "hf_notARealToken0123456789"
DECODE_ONLY = ("--backend=cpu", "--prompt_lengths=none")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One run of the default model on two devices: the process, its folder, and its benchmarks by name."""
    folder = tmp_path_factory.mktemp("llama")
    flags = ["--prompt_lengths=32", "--override_batch_size=4", "--context_lengths=64", "--tensor_parallel=2"]
    flags += ["--benchmark_save_offline_result_to_file=summary.md", "--hf_token", TOKEN, "--verbose"]
    done = support.run_cli("llama", *flags, "--backend=cpu", "--num_repeats=3", "--output_dir=out", cwd=folder)
    result = json.loads((folder / "out" / "result.json").read_text())
    return done, folder, {each["name"].removeprefix("tiny_"): each for each in result["benchmarks"]}


def values(benchmark):
    return {name: metric["value"] for name, metric in benchmark["metrics"].items()}


@pytest.mark.jaxlib
def test_token_rates_follow_from_the_measured_steps(run):
    _, _, benchmarks = run
    prefill, decode, offline = (values(benchmarks[name]) for name in ("prefill", "decode", "offline"))
    assert benchmarks["decode"]["id"] == "tiny_decode[batch=4,context=64,devices=2,dtype=f32]"
    assert prefill["time_to_first_token"] == prefill["wall_time"]
    assert prefill["tokens_per_second"] == pytest.approx(32 / prefill["wall_time"])
    assert decode["tokens_per_second"] == pytest.approx(4 / decode["wall_time"])
    assert decode["tokens_per_second_per_device"] == pytest.approx(2 / decode["wall_time"])
    assert 0 < offline["tokens_per_second"] < 32 / (prefill["wall_time"] + 31 / 4 * decode["wall_time"]) * 1.01
    assert "wall_time" not in offline


def test_the_memory_of_weights_and_cache_is_what_the_compiler_is_given(run):
    decode = values(run[2]["decode"])
    assert decode["cache_bytes"] == 2 * 2 * 4 * 2 * 64 * 32 * 4
    assert decode["argument_bytes"] == decode["weight_bytes"] + decode["cache_bytes"] + 2 * 4 * 4


@pytest.mark.jaxlib
def test_the_profile_is_divided_among_the_parts_of_the_model(run):
    for name in ("prefill", "decode"):
        shares = {row["part"]: row["share"] for row in run[2][name]["tables"]["parts"]["rows"]}
        assert shares.keys() >= {"attention", "mlp", "norm", "collectives", "head"}
        assert sum(shares.values()) == pytest.approx(1)


def test_the_summary_says_what_was_measured_and_what_is_derived(run):
    done, folder, _ = run
    for summary in (done.stdout, (folder / "summary.md").read_text()):
        for words in ("Prefill, measured", "Decode, measured", "Offline throughput, derived", "of peak", "per device"):
            assert words in summary


def test_the_token_is_in_no_output_and_no_file(run):
    done, folder, _ = run
    assert "boot.py" in done.stderr
    assert TOKEN not in done.stdout + done.stderr
    assert not [path for path in folder.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_the_executable_is_kept_with_its_date(run):
    _, folder, benchmarks = run
    kept = folder / "out" / benchmarks["decode"]["artifacts"]["executable"]
    name, _, date = kept.stem.rpartition("_")
    assert name == "tiny_decode_batch4_context64_f32_devices2"
    assert abs(datetime.date.fromisoformat(date) - datetime.date.today()).days <= 1
    assert kept.stat().st_size > 1000


def test_its_result_gets_verdicts_like_any_other(run):
    _, folder, benchmarks = run
    comparisons = json.loads(support.run_cli("compare", "out", "out", "--format=json", cwd=folder).stdout)[
        "comparisons"
    ]
    assert {each["id"] for each in comparisons if each["metric"] == "tokens_per_second"} == {
        each["id"] for each in benchmarks.values()
    }


def test_the_worker_gives_the_same_logits_from_a_checkpoint_sharded_or_not(tmp_path):
    logits = []
    for devices in (1, 2):
        study = LlamaOptions(model=str(REFERENCE / "llama3"), dtype="f32", tensor_parallel=devices, prompt_lengths=(9,))
        case, outputs = plan(study).cases[0], tmp_path / f"{devices}.npz"
        like = Job(
            case.job().program, Runtime(backend="cpu"), sampling=Sampling(1), profile=False, dump_outputs=outputs
        )
        (benchmark,) = measure_cases({case: case.job(like)}, Hardware(backend="cpu"), tmp_path, print)
        assert (benchmark.error, benchmark.setup.arguments) == (None, "weights of llama3")
        logits.append(np.load(outputs)["arr_1"][0, :61])
    np.testing.assert_allclose(*logits, atol=1e-4)
    assert logits[0].std() > 0.5


def test_jetstreams_line_is_refused_with_the_largest_batch_and_without_a_download(xla_bench, tmp_path):
    line = ["--model_id", "meta-llama/Meta-Llama-3-8B-Instruct", "--quantize_weights=0", "--override_batch_size=128000"]
    line += ["--hf_token=", "--internal_use_random_weights=True", "--benchmark_save_offline_result_to_file=result.md"]
    done = xla_bench("llama", *line, *DECODE_ONLY, "--format=json", status=1, env={"HF_HUB_OFFLINE": "1"})
    (refused,) = json.loads(done.stdout)["benchmarks"]
    assert (refused["error_kind"], refused["artifacts"]) == ("memory", {})
    assert "weights 16.1 GB, cache 34.4 TB" in refused["error"]
    assert "batch" in refused["error"].splitlines()[1]
    assert "34.4 TB" in (tmp_path / "result.md").read_text()


def test_exported_modules_are_modules_like_any_other(xla_bench):
    flags = ["--model", REFERENCE / "biased", "--dtype=f32", "--batch_sizes=2", "--context_lengths=8"]
    paths = xla_bench("llama", *flags, *DECODE_ONLY, "--tensor_parallel=2", "--export=modules").stdout.split()
    assert paths == [f"modules/biased_decode_batch2_context8_f32_devices2.{suffix}" for suffix in ("hlo", "mlir")]
    done = xla_bench("run", paths[0], "--backend=cpu", "--num_repeats=1", "--noprofile", "--format=json")
    (benchmark,) = json.loads(done.stdout)["benchmarks"]
    assert benchmark["setup"]["device_count"] == 2
    assert "elided" not in str(benchmark["warnings"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model=llama-3.1-8"], "did you mean llama-3.1-8b"),
        (["--tensor_parallel=3"], "can be 1, 2, 4, 8."),
        (["--batch_sizes=0"], "1 or more"),
        (["--context_lengths=2,048"], "thousands separator"),
        (["--quantize=fp8", "--quantize_weights=0"], "contradicts"),
        (["--batch_sizes=none", "--prompt_lengths=none"], "nothing to measure"),
        (["--random_weights=false"], "only a shape"),
        (["--hf_token=two words"], "Copy it again"),
        (["--output=."], "is a file"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(xla_bench, tmp_path, flags, message):
    assert message in xla_bench("llama", *flags, status=2).stderr
    assert not list(tmp_path.iterdir())
