import msgspec
import pytest

from xla_bench.devices.targets import find_target
from xla_bench.jobs.job import Job
from xla_bench.results.model import Benchmark, Metric, Op, Setup
from xla_bench.workloads.llama.cases import LlamaOptions, plan
from xla_bench.workloads.llama.footprint import needed_bytes, useful_flops
from xla_bench.workloads.llama.hardware import Hardware, find_hardware, misfit, usual_device_count
from xla_bench.workloads.llama.metrics import with_llama_metrics
from xla_bench.workloads.llama.parts import parts_table

H100 = Hardware(backend="cuda", kind="NVIDIA H100 80GB HBM3", count=1, memory=76_000_000_000)


def last_case(model="llama-3-8b", **study):
    return plan(LlamaOptions(model=model, **study)).cases[-1]


def test_the_batch_that_a_refusal_offers_is_the_largest_that_fits():
    assert misfit(last_case(batch_sizes=(128,)), H100) is None
    assert "--batch_sizes=220" in misfit(last_case(batch_sizes=(512,)), H100).remedy
    assert misfit(last_case(batch_sizes=(220,)), H100) is None
    assert misfit(last_case(batch_sizes=(221,)), H100).kind == "memory"


def test_when_no_batch_fits_the_refusal_says_what_would():
    assert "--context_lengths=" in misfit(last_case(context_lengths=(10**6,)), H100).remedy
    assert "--prompt_lengths=" in misfit(last_case(prompt_lengths=(10**6,), batch_sizes=()), H100).remedy
    assert "weights alone" in misfit(last_case("llama-3-70b"), H100).remedy
    assert "needs 2 devices" in misfit(last_case(tensor_parallel=2), H100).cause


@pytest.mark.parametrize(("count", "used"), [(1, 1), (6, 4), (8, 8)])
def test_every_accelerator_is_used_that_the_heads_divide_over(count, used):
    assert (
        usual_device_count(plan(LlamaOptions(model="llama-3-8b")), msgspec.structs.replace(H100, count=count)) == used
    )


@pytest.mark.parametrize(
    ("size", "quantize", "devices"), [("8b", "none", 1), ("70b", "none", 4), ("405b", "none", 16), ("405b", "fp8", 8)]
)
def test_a_target_gets_the_fewest_devices_that_fit(size, quantize, devices):
    planned = plan(LlamaOptions(model=f"llama-3.1-{size}", quantize=quantize), compile_only=True)
    target = find_hardware(Job(planned.cases[0].job().program, target=find_target("h100")))
    assert usual_device_count(planned, target) == devices


def test_the_shares_of_the_peaks_count_the_work_that_the_model_needs(tmp_path):
    case = last_case(batch_sizes=(32,), tensor_parallel=2)
    multiplied = 8_030_261_248 - 128_256 * 4096 - 65 * 4096
    assert useful_flops(case) == 32 * (2 * multiplied + 4 * 2048 * 32 * 4096)
    assert needed_bytes(case) == pytest.approx(2 * multiplied + 32 * 2048 * 32 * 2 * 1024 * 2, rel=1e-4)
    empty = Benchmark.new(id="", name="", params={}, kind="run", status="ok", error="", setup=Setup())
    timed = msgspec.structs.replace(empty, metrics={"wall_time": Metric.of_times([[0.005]])})
    (row,) = with_llama_metrics(case, H100, timed, tmp_path).tables["efficiency"].rows
    assert row["share_of_peak_flops"] == pytest.approx(useful_flops(case) / 0.005 / (2 * 989.4e12))
    assert row["share_of_peak_bandwidth"] == pytest.approx(needed_bytes(case) / 0.005 / (2 * 3.352e12))
    slow_probe = Hardware(backend="cpu", peak_flops=1e9, peak_bandwidth=1e14)
    (row,) = with_llama_metrics(case, slow_probe, timed, tmp_path).tables["efficiency"].rows
    assert "share_of_peak_flops" not in row and 0 < row["share_of_peak_bandwidth"] < 1


def test_an_op_that_lost_its_scope_goes_with_its_matrix_or_else_its_user():
    hlo = """ENTRY %main {
  %weights__layers___0___down____weight__.1 = f32[8,4]{1,0} parameter(0)
  %bitcast.1 = f32[2,4,4]{2,1,0} bitcast(%weights__layers___0___down____weight__.1)
  %dot.1 = f32[8]{0} dot(%x, %bitcast.1), lhs_contracting_dims={0}
  %sum = (f32[1]{0}, /*index=1*/f32[1]{0}) fusion(%dot.1), kind=kLoop, calls=%body
  %root = f32[1]{0} rsqrt(%sum), metadata={op_name="jit(llama_decode)/norm/rsqrt"}
  ROOT %psum.3 = f32[1]{0} all-reduce(%root), metadata={op_name="jit(llama_decode)/mlp/collectives/psum"}
}"""
    times = {"dot.1": 8.0, "sum": 4.0, "psum.3": 2.0, "memset": 1.0}
    ops = [
        Op(program="1", name=name, category="all-reduce" * ("psum" in name), count=2, total_time=time, self_time=time)
        for name, time in times.items()
    ]
    found = {row["part"]: row["time"] for row in parts_table(ops, 2, hlo).rows}
    assert found == {"mlp": 4, "norm": 2, "collectives": 1, "other": 0.5}
