import collections
import json

import pytest

from tests import support
from tests.trace.examples import training_trace
from tests.trace.reading import notices, only_benchmark, rows
from xla_bench.api.analyze import analyze
from xla_bench.installs import has_extra

ROCM = ["rocm_conv_jax08", "rocm_conv_legacy", "rocm_gemm_jax08"]


@pytest.fixture
def real(corpus):
    return lambda name: corpus / "traces" / f"{name}.xplane.pb"


@pytest.fixture
def xprof_rows(tmp_path):
    if not has_extra("tensorboard"):
        support.missing("xprof", "install the tensorboard extra")
    from xprof.convert import raw_to_tool_data

    def read(trace, tool):
        link = tmp_path / "linked.xplane.pb"  # xprof writes beside its input
        link.symlink_to(trace)
        table = json.loads(raw_to_tool_data.xspace_to_tool_data([str(link)], tool, {})[0])
        keys = [column["id"] for column in table["cols"]]
        return [{key: cell and cell["v"] for key, cell in zip(keys, row["c"], strict=False)} for row in table["rows"]]

    return read


@pytest.mark.parametrize("name", [*ROCM, "tpu_v6e_inference", "cuda_tf_multi_gpu", "host_only_tf_2021"])
def test_real_traces_give_their_expected_totals(corpus, real, name):
    expected = json.loads((corpus / "traces" / "expected.json").read_text())[real(name).name]
    analysis = analyze(real(name), group_by="device")
    sums, splits = ({row["name"]: row for row in analysis.tables.get(key, [])} for key in ("devices", "time_split"))
    assert len(sums) == expected["active_devices"]
    for plane, figures in expected["per_device"].items():
        own, split = (table[plane.removeprefix("/device:")] for table in (sums, splits))
        found = {"events": own["count"], "sum_s": own["total_time"], "busy_s": split["busy"], "span_s": split["span"]}
        assert found == pytest.approx(figures, rel=1e-12)
        assert sum(split[part] for part in ("compute", "collectives", "copies", "idle")) == pytest.approx(split["span"])
    idle = sum(row["time"] for row in analysis.tables.get("idle", []))
    assert idle == pytest.approx(sum(own["span_s"] - own["busy_s"] for own in expected["per_device"].values()))
    ops = {(op.program, op.name): op for op in analysis.result.benchmarks[0].ops}
    assert sum(op.self_time for op in ops.values()) == pytest.approx(expected["device_sum_s"])
    for top in expected["top_hlo_ops_by_program"]:
        op = ops[top["program_id"], top["name"]]
        assert (op.count, op.total_time) == (top["count"], pytest.approx(top["total_s"]))
    assert list(analysis.events["op"]).count(None) == expected["no_hlo_op_events"]
    totals = {row["name"]: row.get("time") for row in analysis.tables.get("xla_stats", [])}
    assert totals.get("Device Memcpy Time", 0) * len(sums) == pytest.approx(expected["memcpy_sum_s"])


def assert_ops_agree(trace, theirs, key):
    ours = {(row.get("program"), row["name"]): row for row in analyze(trace).tables["ops"]}
    assert len(theirs) > 2
    for row in theirs:
        own = ours[row["program_id"], row["hlo_op_name"]]
        assert (own["count"], own[key] * 1e6) == (row["occurrences"], pytest.approx(row["total_self_time"], rel=1e-3))


@pytest.mark.parametrize("name", [*ROCM, "tpu_v6e_inference"])
def test_op_times_agree_with_xprof(real, xprof_rows, name):
    theirs = [row for row in xprof_rows(real(name), "hlo_stats") if row["hlo_op_name"] != "IDLE"]
    assert_ops_agree(real(name), theirs, "device_clock_time" if "tpu" in name else "self_time")


def test_op_times_of_a_built_cuda_trace_agree_with_xprof(tmp_path, xprof_rows):
    trace = training_trace().write(tmp_path / "built" / "host.xplane.pb")
    assert_ops_agree(trace, xprof_rows(trace, "hlo_stats"), "self_time")


def test_kernel_times_agree_with_xprof(real, xprof_rows):
    theirs = collections.Counter()
    for row in xprof_rows(real("cuda_tf_multi_gpu"), "kernel_stats"):
        theirs[row["kernel_name"]] += row["total_duration_us"]
    ours = rows(real("cuda_tf_multi_gpu"), "kernels", group_by="kernel")
    assert len(theirs) > 5
    assert {name: ours[name]["total_time"] * 1e6 for name in theirs} == pytest.approx(dict(theirs), rel=1e-3)


def test_rocms_copy_kernels_are_copies_with_the_direction_of_their_launch(real):
    copies = rows(real("rocm_gemm_jax08"), "copies")
    assert (copies["host to device"]["count"], copies["host to device"]["unsized"]) == (12, 12)
    assert "bandwidth" not in copies["host to device"]


def test_a_gpu_is_known_by_its_hardware_and_its_library_calls_have_a_roofline(real):
    benchmark = only_benchmark(real("rocm_gemm_jax08"))
    gemm = benchmark.tables["roofline"].rows[0]
    assert (benchmark.setup.device_kind, gemm["flops"], gemm["bound"]) == ("MI300X", 2 * 8192 * 8192 * 4096, "compute")
    convolution = rows(real("rocm_conv_legacy"), "roofline")["cudnn-conv.1.0"]
    assert (convolution["executions"], convolution["time"]) == (5, pytest.approx(0.001539832 / 5))


def test_a_profiler_that_failed_to_load_is_shown_and_not_a_time_of_zero(real):
    assert "Failed to load libcupti" in notices(real("host_only_tf_2021"))["profiler_error"]
    assert not only_benchmark(real("host_only_tf_2021")).metrics


def test_unrelated_traces_in_one_folder_are_not_taken_for_hosts(corpus):
    assert len(analyze(corpus / "traces").result.benchmarks) == 6


def test_a_tpus_runs_are_counted_once_though_each_chip_numbers_them(real):
    runs = analyze(real("tpu_v6e_inference"), group_by="run", top=0).tables["runs"]
    counts = collections.Counter(row["name"] for row in runs)
    assert counts == {"jit_f": 100, "jit__psum": 3, "jit_broadcast_in_dim": 1}
