"""Why the device was idle, on traces with known answers. Times are in ms."""

import random

import numpy as np
import pytest

from tests.trace.reading import notices, only_benchmark, rows
from tests.trace.xspaces import Space, of_op
from xla_bench.trace.idle import idle_intervals
from xla_bench.trace.intervals import innermost
from xla_bench.trace.load import load_trace

LOAD = "$data.py:16 load_batch"


def trace_of(path, step, more=(), steps=6, skew=0):
    """Steps of 100 ms. In each the host does `step` and launches from 69 to 70, and the GPU works from 70 to 100."""
    space = Space()
    host, gpu = space.plane("/host:CPU"), space.gpu()
    for at in range(0, 100 * steps, 100):
        for name, start, duration, *thread in [*step, ("PjitFunction(step)", 69, 1)]:
            host.event(thread[0] if thread else "python", name, 1000 * (at + start), 1000 * duration)
        gpu.event("Stream #1", "k", 1000 * (at + 70 + skew), 30_000, **of_op("fusion", module="jit_step"))
    for name, start, duration in more:
        host.event("python", name, 1000 * start, 1000 * duration)
    return space.write(path / "host.xplane.pb")


def per_gap(path, gaps=5, **query):
    table = only_benchmark(path, **query).tables["idle"].rows
    return {(row["name"], row["cause"], row.get("source")): round(row["time"] * 1000 / gaps, 6) for row in table}


def test_a_loader_is_named_and_not_its_helpers_its_builtins_or_the_loop(tmp_path):
    helpers = [("$data.py:12 tokenize", start, 1) for start in range(2, 60)]
    step = [(LOAD, 0, 62), ("$data.py:18 <listcomp>", 1, 60), *helpers, ("$time sleep", 61, 1)]
    path = trace_of(tmp_path, step, [("$train.py:1 <module>", 0, 600), ("$train.py:30 main", 0, 600)])
    assert per_gap(path) == {
        ("load_batch", "python", "data.py:16"): 62,
        ("main", "python", "train.py:30"): 7,
        ("launching step", "other", "train.py:30"): 1,
    }
    assert notices(path)["input_bound"] == "input-bound: 62% of a typical step waits for load_batch (data.py:16)."
    assert rows(path, "gaps")["GPU:0"]["waiting_for"] == "load_batch"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ([("$data.py:40 __next__", 0, 60), (LOAD, 0.5, 59)], ("load_batch", "python", "data.py:16")),
        ([(LOAD, 0, 60), ("$readers.py:800 read_csv", 0.5, 59)], ("load_batch", "python", "data.py:16")),
        ([("$builtins next", 0, 60), ("$contextlib.py:1 __enter__", 0, 59.5), (LOAD, 0, 59)], None),
        ([(LOAD, 0, 60), ("PjitFunction(convert_element_type)", 0, 1), ("$util.py:1 helper", 2, 20)], None),
        ([("$queue.py:9 get", 0, 60)], ("get", "python", "queue.py:9")),
        ([("$profiler.py:9 stop_trace", 0, 60)], ("library call stop_trace of profiler.py", "other", None)),
        ([("$std.py:1160 __iter__", 0, 60), (LOAD, 0.5, 59)], None),
        ([("read shard", 0, 60), (LOAD, 0.5, 59)], ("read shard", "annotation", None)),
        ([(LOAD, 0, 60), ("read shard", 0.5, 59)], ("read shard", "annotation", "data.py:16")),
        ([(LOAD, 0, 60), ("DevicePutWithSharding", 0.5, 59)], ("transfer to device", "transfer", "data.py:16")),
        ([("np.asarray(jax.Array)", 0, 60)], ("transfer to host", "transfer", None)),
        ([("$queue.py:154 get", 0, 60), ("$other.py:1 inner", 1, 58)], ("library call get of queue.py", "other", None)),
        ([("$_jit.py:206 __call__", 0, 60)], ("library call __call__ of _jit.py", "other", None)),
    ],
)
def test_the_most_telling_frame_comes_first(tmp_path, step, expected):
    found = per_gap(trace_of(tmp_path, step))
    assert next(iter(found)) == (expected or ("load_batch", "python", "data.py:16"))
    assert next(iter(found.values())) >= 59
    assert sum(found.values()) == pytest.approx(70)


def test_a_wait_for_a_loader_thread_names_that_threads_function(tmp_path):
    step = [("$data.py:40 __next__", 0, 65), ("$queue.py:154 get", 1, 63), ("$thread.py:53 run", 0, 65, "pool")]
    step += [("$data.py:4 decode", 0, 64, "pool")]
    assert notices(trace_of(tmp_path, step))["input_bound"] == (
        "input-bound: 65% of a typical step waits for __next__ (data.py:40)."
        " That waits for another thread, which is in decode (data.py:4)."
    )


def test_a_loader_that_overlaps_with_the_device_is_not_blamed(tmp_path):
    space = Space()
    host, gpu = space.plane("/host:CPU"), space.gpu()
    for at in range(0, 600, 100):
        host.event("python", "PjitFunction(step)", 1000 * at, 1000)
        host.event("python", LOAD, 1000 * (at + 1), 90_000)
        for start, duration in ((1, 20), (51, 50)):
            gpu.event("Stream #1", "k", 1000 * (at + start), 1000 * duration, **of_op("fusion", module="jit_step"))
    path = space.write(tmp_path / "host.xplane.pb")
    assert per_gap(path, gaps=6) == {("between the ops of launched work", "other", None): 30}
    assert "input_bound" not in notices(path)


def test_a_device_clock_that_leads_the_hosts_does_not_hide_the_loader(tmp_path):
    assert per_gap(trace_of(tmp_path, [(LOAD, 0, 62)], skew=-2))["load_batch", "python", "data.py:16"] == 62


def test_an_input_pipeline_in_several_small_parts_is_still_found(tmp_path):
    path = trace_of(tmp_path, [(LOAD, 0, 8), ("$data.py:30 augment", 10, 7), ("DevicePut", 20, 6)])
    assert notices(path)["input_bound"] == (
        "input-bound: 8% of a typical step waits for load_batch (data.py:16)."
        " It also waits 7% for augment (data.py:30), 6% for transfer to device."
    )


def test_logging_is_not_called_input(tmp_path):
    found = notices(trace_of(tmp_path, [("$train.py:5 log_batch_metrics", 0, 50), ("DevicePut", 60, 1)]))
    assert found["host_bound"] == "host-bound: 50% of a typical step waits for log_batch_metrics (train.py:5)."
    assert "input_bound" not in found


def test_without_the_python_tracer_it_says_what_to_turn_on(tmp_path):
    path = trace_of(tmp_path, [])
    assert per_gap(path) == {("untraced host code", "other", None): 69, ("launching step", "other", None): 1}
    assert "python_tracer_level=1" in notices(path)["idle"]


def test_fetching_a_result_is_no_transfer_while_another_device_still_computes_it(tmp_path):
    space = Space()
    host, fast, slow = space.plane("/host:CPU"), space.gpu(0), space.gpu(1)
    for at in (0, 100_000):
        host.event("python", "PjitFunction(step)", at, 0)
        host.event("python", "np.asarray(jax.Array)", at, 100_000)
        fast.event("Stream #1", "k", at, 10_000)
        slow.event("Stream #1", "k", at, 95_000)
    assert per_gap(space.write(tmp_path / "host.xplane.pb"), gaps=1) == {
        ("waiting for other devices", "other", None): 85,
        ("transfer to host", "transfer", None): 10,
    }


def test_a_compilation_runs_from_the_call_to_the_launch_and_a_first_one_is_no_recompilation(tmp_path):
    def compiling(function, at):
        call = (f"PjitFunction({function})", at, 50)
        traced = [("PjitFunction(add)", at + 1, 1), ("lower_sharding_computation", at + 5, 5)]
        return [call, call, *traced, ("backend_compile", at + 10, 30), ("ExecuteReplicated.__call__", at + 45, 4)]

    path = trace_of(tmp_path, [], [*compiling("step", 110), *compiling("step", 210), *compiling("evaluate", 310)])
    idle, found = rows(path, "idle"), notices(path)
    assert [idle[f"compiling {name}"]["time"] for name in ("step", "evaluate")] == pytest.approx([0.09, 0.045])
    assert found["recompilation"].startswith("step was compiled twice during the trace, for 90")
    assert list(rows(path, "recompilations")) == ["step"]
    assert notices(path, start=0.2)["recompilation"].startswith("step was compiled once during the trace, for 45")


def test_the_rows_still_add_up_when_only_the_first_are_shown(tmp_path):
    path = trace_of(tmp_path, [(f"phase {index}", 10 * index, 9) for index in range(6)])
    found = per_gap(path, top=3)
    assert (len(found), sum(found.values())) == (3, pytest.approx(70))


@pytest.mark.parametrize("seed", range(20))
def test_the_intervals_tile_the_gaps_whatever_the_host_recorded(tmp_path, seed):
    draw = random.Random(seed)
    names = [LOAD, "$a.py:1 f", "$time sleep", "note", "PjitFunction(f)", "backend_compile", "DevicePut", "A::b"]
    names += ["np.asarray(jax.Array)", "lower_sharding_computation", "ExecuteReplicated.__call__", "$queue.py:1 get"]
    space = Space()
    host, gpu, busy = space.plane("/host:CPU"), space.gpu(), np.zeros(1100, bool)
    for _ in range(draw.choice([0, 3, 80])):
        host.event(draw.choice("ab"), draw.choice(names), draw.randrange(1000), draw.choice([0, 15, 40, 400]))
    for start in [0, 1050, *draw.sample(range(1000), 15)]:
        gpu.event("Stream #1", "k", start, 50)
        busy[start : start + 50] = True
    path = space.write(tmp_path / "host.xplane.pb")
    (intervals,) = idle_intervals(load_trace([path]))
    covered = [at for start, end in zip(intervals.start, intervals.end, strict=True) for at in range(start, end, 10**6)]
    assert [at // 10**6 for at in covered] == np.flatnonzero(~busy).tolist()
    assert sum(row["share"] for row in only_benchmark(path).tables["idle"].rows) == pytest.approx(1)


def test_the_innermost_interval_is_the_last_to_start_of_those_that_hold_a_moment():
    draw = np.random.default_rng(0)
    start = np.sort(draw.integers(0, 300, 100))
    end, moments = start + draw.integers(0, 30, 100), np.arange(-1, 340)
    expected = [max(np.flatnonzero((start <= moment) & (moment < end)), default=-1) for moment in moments]
    assert innermost(start, end, moments).tolist() == expected
