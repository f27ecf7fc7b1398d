"""The real traces that tools/test-gpu saves, read by us and by XLA's own reader. They need no GPU."""

import os
from pathlib import Path

import pytest

from benchmarks.gpu_timing import stream_seconds
from xla_bench import analyze

FOLDER = Path(os.environ.get("XLA_BENCH_GPU_TRACES") or Path(__file__).with_name("traces"))


def ops_of(trace):
    ops = analyze(trace).result.benchmarks[0].ops
    assert 0 < sum(op.self_time for op in ops) == pytest.approx(stream_seconds(trace), rel=1e-3)
    return ops


def saved(name):
    return sorted(FOLDER.glob(f"*_{name}.xplane.pb")) or pytest.skip(f"tools/test-gpu has saved no {name} trace")


def test_the_kernels_of_a_graph_are_all_counted():
    for trace in saved("graph"):
        ops_of(trace)


def test_an_all_reduce_is_a_collective():
    for trace in saved("all_reduce"):
        assert "collective" in {op.category for op in ops_of(trace)}


def test_the_two_readers_agree_on_a_trace_of_the_corpus(corpus):
    ops_of(corpus / "traces/rocm_gemm_jax08.xplane.pb")
