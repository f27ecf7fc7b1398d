import pytest

from tests.trace.examples import COMPUTE, NCCL, step_module, training_trace
from tests.trace.reading import micros, notices, only_benchmark, rows
from tests.trace.xspaces import Ref, Space, of_op
from xla_bench.trace.run_profile import read_run_profile


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return training_trace().write(tmp_path_factory.mktemp("trace") / "host.xplane.pb")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "host.xplane.pb"


def test_ops_are_timed_from_the_streams_alone(trace):
    ops = rows(trace, "ops")
    assert list(ops) == ["gemm.1", "MemcpyH2D", "all-reduce-start.3", "fusion.2"]
    fusion = ops["fusion.2"]
    assert micros(fusion, "total_time", "self_time", "mean", "median", "min", "max") == [280, 280, 70, 70, 40, 100]
    assert (fusion["count"], fusion["share"]) == (4, pytest.approx(280 / 1960))
    assert (fusion["shape"], fusion["source"]) == ("bf16[4096,4096]", "model.py:11")
    assert (ops["gemm.1"]["count"], ops["gemm.1"]["executions"]) == (8, 4)


@pytest.mark.parametrize(
    ("key", "table", "name", "time"),
    [
        ("kernel", "kernels", "splitk_reduce", 80),
        ("category", "categories", "matmul", 800),
        ("module", "modules", "step", 1480),
        ("scope", "scopes", "jit(step)/block/mlp", 800),
        ("source", "sources", "model.py:11", 280),
        ("device", "devices", "GPU:1", 1040),
        ("step", "steps", "train 6", 980),
        ("run", "runs", "(in no run)", 480),
    ],
)
def test_every_grouping_accounts_for_all_the_time(trace, key, table, name, time):
    found = only_benchmark(trace, group_by=key).tables[table].rows
    assert sum(row.get("self_time", 0) for row in found) == pytest.approx(1960e-6)
    assert [row["self_time"] for row in found if row["name"] == name] == [pytest.approx(time / 1e6)]


def test_a_scope_includes_the_scopes_inside_it(trace):
    scopes = rows(trace, "scopes", group_by="scope")
    assert micros(scopes["jit(step)/block"], "inclusive_time", "self_time") == [1080, 280]


def test_a_slash_inside_a_transformation_divides_no_scope(tmp_path):
    space = Space()
    space.gpu().event("Stream #1", "kernel", 0, 5, name="jit(f)/transpose(jvp(enc/attn))/dot", **of_op("dot"))
    scopes = rows(space.write(tmp_path / "t.xplane.pb"), "scopes", group_by="scope")
    assert set(scopes) == {"jit(f)", "jit(f)/transpose(jvp(enc/attn))"}


def test_a_span_splits_into_parts_that_count_overlaps_once(trace):
    split = rows(trace, "time_split")
    parts = ("span", "compute", "collectives", "copies", "idle")
    assert micros(split["GPU:0"], *parts) == [1420, 480, 160, 200, 580]
    assert micros(split["GPU:1"], *parts) == [1420, 600, 40, 200, 580]
    assert [name for name, row in split.items() if row.get("slowest")] == ["GPU:1"]
    gap = rows(trace, "gaps")["GPU:0"]
    assert [*micros(gap, "start", "duration"), gap["after"], gap["before"]] == [
        420,
        580,
        "all-reduce-start.3",
        "MemcpyH2D",
    ]


def test_copies_and_collectives_have_their_bandwidths(trace):
    copy = rows(trace, "copies")["host to device"]
    assert (copy["count"], copy["bytes"], copy["bandwidth"]) == (4, 9_600_000, pytest.approx(20e9))
    reduce = rows(trace, "collectives")["all-reduce-start.3"]
    assert (reduce["bytes"], reduce["group_size"]) == (4_000_000, 4)
    assert (reduce["algorithm_bandwidth"], reduce["bus_bandwidth"]) == pytest.approx((40e9, 60e9))


def test_peak_memory_is_the_devices_and_not_the_hosts(trace):
    assert only_benchmark(trace).metrics["peak_memory"].value == 900
    assert rows(trace, "memory")["xla_gpu_host_bfc"]["peak_memory"] == 5000


def test_the_roofline_takes_all_of_an_ops_kernels_as_one_execution(trace):
    roofline = rows(trace, "roofline")
    assert list(roofline) == ["gemm.1", "fusion.2"]
    gemm, fusion = roofline.values()
    assert (gemm["bound"], gemm["of_limit"]) == ("compute", pytest.approx(2 * 4096**3 / 989.4e12 / 200e-6))
    assert (fusion["bound"], fusion["of_limit"]) == ("memory", pytest.approx(4 * 4096**2 / 3352e9 / 70e-6))
    assert rows(trace, "roofline", filter="splitk")["gemm.1"] == gemm
    assert rows(trace, "roofline", peak_bandwidth=1e11)["gemm.1"]["bound"] == "memory"


def test_an_op_that_launches_one_kernel_twice_ran_once(path):
    space = Space()
    space.add_module("step", 1, step_module())
    gpu = space.gpu()
    for at, op in enumerate(["gemm.1", "gemm.1", "fusion.2"] * 3):
        gpu.event(COMPUTE, op, 100 * at, 100, **of_op(op))
    assert micros(rows(space.write(path), "roofline")["gemm.1"], "time") == [200]
    assert len(read_run_profile(path).runs) == 3


def test_findings_say_what_matters_most_first(trace):
    found = notices(trace)
    assert list(found)[:2] == ["idle", "top_op"]
    assert found["idle"].startswith("41% of the span is idle between launches.")
    assert "bound by compute, and runs at 69%" in found["top_op"]
    assert found["slow_device"].startswith("GPU:1 is the slowest")


def test_a_window_cuts_times_but_leaves_cut_events_out_of_rates(trace):
    window = {"start": 60e-6, "end": 1060e-6}
    assert micros(rows(trace, "ops", **window)["MemcpyH2D"], "total_time") == [240]
    assert micros(rows(trace, "time_split", **window)["GPU:0"], "span") == [1000]
    assert not rows(trace, "copies", **window)
    assert "from 0.000000 s to 0.001420 s" in notices(trace, start=5)["empty_window"]


def test_a_window_through_an_ops_kernels_does_not_flatter_its_roofline(trace):
    whole = rows(trace, "roofline")["gemm.1"]["time"]
    for start in (150e-6, 279e-6):
        assert rows(trace, "roofline", start=start)["gemm.1"]["time"] == pytest.approx(whole)
    assert "gemm.1" not in rows(trace, "roofline", start=279e-6, end=500e-6)


def test_a_filter_narrows_the_tables_but_not_the_shares_or_the_idle_time(trace):
    for text in ("FUSION", r"fusion\.\d$", "jit(step)/block/neg", "(step)/block/n", "p)/block/n"):
        assert {name: row["share"] for name, row in rows(trace, "ops", filter=text).items()} == {
            "fusion.2": pytest.approx(280 / 1960)
        }
    assert rows(trace, "time_split", filter="fusion") == rows(trace, "time_split")
    assert micros(rows(trace, "steps", filter="fusion", group_by="step")["train 5"], "busy_time") == [70]
    assert "nothing_matches" in notices(trace, filter="softmax")


def test_runs_without_ids_are_told_apart_by_their_kernels(trace):
    runs = read_run_profile(trace).runs
    assert [micros(vars(run), "start", "busy_time", "span") for run in runs] == [[100, 320, 320], [1100, 320, 320]]


def test_marked_runs_allow_for_clock_skew_and_leave_out_work_between_them(path):
    space = Space()
    host, gpu = space.plane("/host:CPU"), space.gpu()
    for at in (100, 1100):
        host.event("python", "xla_bench_run", at, 400)
        gpu.event(COMPUTE, "MemcpyD2D", at - 90, 50, memcpy_details="size:8")
        gpu.event(COMPUTE, "prepare", at - 30, 5, **of_op("copy", program=2))
        for start, op in ((-8, "gemm.1"), (100, "fusion.2"), (200, "fusion.2")):
            gpu.event(COMPUTE, op, at + start, 5, **of_op(op, module="step"))
    profile = read_run_profile(space.write(path), step_module())
    assert [micros(vars(run), "duration", "busy_time", "span") for run in profile.runs] == [[400, 15, 213]] * 2
    assert {op.name: op.source for op in profile.ops} == {"gemm.1": "model.py:10", "fusion.2": "model.py:11"}
    assert micros(vars(profile), "busy_time", "memcpy_time") == [30, 0]


def test_the_same_name_in_two_programs_is_two_ops_wherever_its_stats_sit(path):
    space = Space()
    gpu = space.gpu()
    gpu.metadata_id("on_metadata", hlo_op="call.1", hlo_module="m", program_id=-1)
    gpu.event(COMPUTE, "on_metadata", 0, 1)
    gpu.event(COMPUTE, "as_text", 1, 2, hlo_op="call.1", hlo_module="m", program_id=2**64 - 1)
    gpu.event(COMPUTE, "other", 3, 4, **of_op("call.1", program=2))
    ops = only_benchmark(space.write(path)).ops
    assert [(op.program, op.count) for op in ops] == [("2", 1), (str(2**64 - 1), 2)]


def test_command_buffers_hide_only_the_ops_that_their_kernels_do_not_name(path):
    space = Space()
    space.add_module("step", 1, step_module())
    gpu = space.gpu()
    gpu.event(COMPUTE, "sm90_xmma_gemm", 0, 30, cuda_graph_id=4, **of_op("command_buffer"))
    gpu.event(COMPUTE, "fusion_2", 30, 70, cuda_graph_id=4, **of_op("command_buffer"))
    profile = read_run_profile(space.write(path))
    assert [op.name for op in profile.ops] == ["fusion.2", "sm90_xmma_gemm"]
    assert profile.hidden_by_command_buffers
    assert "30% of the device time" in profile.warnings[0].message


@pytest.mark.parametrize(("kernels", "extent"), [([], "and their kernels"), (["unmarked"], "100% of the device time")])
def test_command_buffers_show_on_the_host_even_if_no_kernel_is_marked(path, kernels, extent):
    space = Space()
    space.plane("/host:CPU").event("python", "command_buffer::execute", 0, 5)
    for kernel in kernels:
        space.gpu().event(COMPUTE, kernel, 0, 30)
    assert extent in notices(space.write(path))["command_buffers"]


def test_a_kernel_belongs_to_the_step_that_launched_it(path):
    space = Space()
    host, gpu = space.plane("/host:CPU"), space.gpu()
    for step in range(2):
        host.event("python", "train", 10 * step, 10, step_num=step)
        host.event("python", "cuLaunchKernel", 10 * step + 1, 1, correlation_id=step + 1)
        gpu.event(COMPUTE, "kernel", 15 + 100 * step, 50 + step, correlation_id=step + 1)
    steps = rows(space.write(path), "steps", group_by="step")
    assert {name: micros(row, "busy_time") for name, row in steps.items()} == {"train 0": [50], "train 1": [51]}


def test_a_trace_cut_at_the_event_limit_says_so(path):
    space = training_trace()
    space.proto.warnings.append(b"Detected GPU events dropped on a: 7 events dropped because total events reaches max;")
    profile = read_run_profile(space.write(path))
    assert profile.truncated
    assert "7 events dropped" in profile.warnings[0].message


def test_a_trace_with_no_device_plane_gives_no_time_but_the_hosts_events(path):
    space = Space()
    host = space.plane("/host:CPU")
    host.event("python", "outer", 0, 10)
    host.event("python", "cuLaunchKernel", 2, 3, correlation_id=1, **of_op("fusion"))
    benchmark = only_benchmark(space.write(path))
    assert not benchmark.metrics
    assert "no device plane" in benchmark.warnings[0].message
    assert micros(rows(path, "host_events")["outer"], "total_time", "self_time") == [10, 7]


def test_kernels_with_no_op_are_classed_by_name(path):
    space = Space()
    gpu = space.gpu()
    kinds = {"ncclKernel_AllGather_RING": "all-gather", "TensorConversionOp": "kernel", "Cijk_Ailk": "matmul"}
    for name in kinds:
        gpu.event(NCCL, name, 0, 1)
    assert {name: row["category"] for name, row in rows(space.write(path), "ops").items()} == kinds


def test_lines_stamped_from_1970_do_not_overflow(path):
    space = Space()
    gpu = space.gpu()
    for line, stamp in ((COMPUTE, 1_700_000_000 * 10**9), (NCCL, 1_700_000_000 * 10**9 + 50_000)):
        gpu.line(line, stamp)
        gpu.event(line, "kernel", 0, 10)
    assert micros(rows(space.write(path), "time_split")["GPU:0"], "span", "busy") == [60, 20]


def test_on_a_tpu_a_loop_encloses_its_body_and_a_collective_runs_from_start_to_done(path):
    space = Space()
    tpu = space.plane("/device:TPU:0", device_type_string="TPU v5 Lite")
    start = (
        "%all-gather-start = (f32[250]{0}, f32[1000]{0}) all-gather-start(f32[250]{0} %x), replica_groups=[2,4]<=[8]"
    )
    tpu.event("XLA Ops", "%while.1 = (s32[]{:T(128)}) while((s32[]{:T(128)}) %t), body=%b", 0, 100)
    tpu.event("XLA Ops", start, 10, 1)
    tpu.event(
        "XLA Ops", "%fusion = f32[8]{0} fusion(f32[8]{0} %y), kind=kLoop", 11, 29, hlo_category=Ref("loop fusion")
    )
    tpu.event("XLA Ops", "%all-gather-done = f32[1000]{0} all-gather-done(%all-gather-start)", 40, 10)
    tpu.event("Async XLA Ops", start, 10, 40)
    assert micros(rows(space.write(path), "ops")["while.1"], "total_time", "self_time") == [100, 60]
    assert micros(rows(path, "time_split")["TPU:0"], "compute", "collectives") == [89, 11]
    (gather,) = rows(path, "collectives").values()
    assert (gather["bytes"], gather["bus_bandwidth"]) == (4000, pytest.approx(4000 / 40e-6 * 3 / 4))


@pytest.mark.parametrize(
    "name",
    [
        "stream_executor::gpu::(anonymous namespace)::DelayKernel(stream_executor::GpuSemaphoreState volatile*)",
        "_ZN15stream_executor3gpu12_GLOBAL__N_111DelayKernelEPVNS_17GpuSemaphoreStateES2_",
    ],
)
def test_the_kernel_that_holds_back_xlas_timer_is_no_work(path, name):
    space = Space()
    busy, waiting = space.gpu(0), space.gpu(1)
    for gpu in (busy, waiting):
        gpu.event("Stream #7", name, 0, 298, **of_op("fusion"))
    busy.event("Stream #7", "fusion", 298, 22, **of_op("fusion"))
    benchmark = only_benchmark(space.write(path))
    assert benchmark.metrics["device_time"].value == read_run_profile(path).busy_time == pytest.approx(22e-6)
    assert [(op.name, op.count) for op in benchmark.ops] == [("fusion", 1)]
