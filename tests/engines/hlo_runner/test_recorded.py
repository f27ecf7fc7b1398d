"""What a real hlo_runner_main printed and traced on a CPU, at XLA's commit 183fa00cb5d8.

host.log and loop.xplane.pb (without its host name) are from hlo/loop.hlo, with --profile_execution --num_repeats=3.
failed.log is from a custom call that does not exist, and aborted.log from a trace into a folder that does not.
"""

import dataclasses
from pathlib import Path

import msgspec
import pytest

from xla_bench.engines.hlo_runner.saved_log import benchmarks_in_logs
from xla_bench.engines.hlo_runner.warnings import profiler_overhead
from xla_bench.trace.run_profile import read_run_profile

RECORDED = Path(__file__).parent / "recorded"


def test_its_trace_has_one_repeat_with_the_ops_described():
    trace = read_run_profile(RECORDED / "loop.xplane.pb")
    ops = {op.name: op for op in trace.ops}
    assert (ops["end"].count, ops["ynn_fusion"].count, ops["wrapped_tanh"].count) == (1, 50, 50)
    assert ops["wrapped_tanh"].shape == "f32[64,256]" and trace.busy_time == pytest.approx(ops["end"].total_time, 0.01)
    assert trace.warnings == profiler_overhead(trace) == []


def test_a_time_from_the_trace_of_a_long_loop_of_short_ops_is_warned_of():
    trace = read_run_profile(RECORDED / "loop.xplane.pb")
    long = dataclasses.replace(trace, ops=[msgspec.structs.replace(trace.ops[0], count=2_300_000)], busy_time=8.0)
    assert [notice.code for notice in profiler_overhead(long)] == ["profile_distorted"]


@pytest.mark.parametrize(("log", "error"), [("host", "every duration of loop.hlo is 0"), ("failed", "no time for")])
def test_a_log_without_times_is_no_result(log, error):
    [benchmark] = benchmarks_in_logs([(RECORDED / f"{log}.log").read_text()])
    assert benchmark.status == "failed" and error in benchmark.error


@pytest.mark.parametrize(
    ("log", "ending", "reason"),
    [
        ("failed", "exit 1", "No FFI handler registered for nowhere on a platform Host (canonical host)"),
        ("aborted", "kill -ABRT $$", "(NOT_FOUND: no/x.pb; No such file or directory"),
    ],
)
def test_a_failure_ends_with_xlas_reason_and_not_its_stack(runner, log, ending, reason):
    usage = "printf -- '--%s\\n' num_repeats device_type num_replicas num_partitions"
    runner.path.write_text(
        f"#!/bin/sh\n[ $1 = --help ] && {usage} && exit 1\ncat '{RECORDED}/{log}.log' >&2\n{ending}\n"
    )
    assert runner.failure("cpu").cause.endswith(reason)
