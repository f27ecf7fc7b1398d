"""A benchmark's profile as one median run on one device: each op's time, their overlap, and the time outside them."""

import statistics

from msgspec.structs import replace

from xla_bench.results.figures import executions
from xla_bench.results.model import Benchmark, Op


def has_whole_runs(benchmark: Benchmark) -> bool:
    """Whether its ops are those of runs like the timed ones, and not of a part of one or of an analyzed trace."""
    time = benchmark.main_time()
    return bool(benchmark.profiled_runs and benchmark.ops and time and time.value > 0)


def busy_time(benchmark: Benchmark) -> float:
    return sum(op.median_time or 0.0 for op in benchmark.ops) - (benchmark.overlap_time or 0.0)


def with_median_run(benchmark: Benchmark) -> Benchmark:
    """An earlier release stored only totals, so there the ops' shares are those of the mean run."""
    if not has_whole_runs(benchmark) or benchmark.ops[0].median_time is not None:
        return benchmark
    ops = [replace(op, median_time=op.self_time / executions(benchmark)) for op in benchmark.ops]
    means, device_time = replace(benchmark, ops=ops), benchmark.metrics.get("device_time")
    # The ops are the last process's, and a CPU's distorted profile gave no device time.
    distorted = benchmark.setup.backend == "cpu" and any(each.code == "profile_distorted" for each in means.warnings)
    if distorted or not (device_time and device_time.samples and device_time.samples[-1]):
        return means
    overlap = max(busy_time(means) - statistics.fmean(device_time.samples[-1]), 0.0)
    return matched_to_device_time(replace(means, overlap_time=overlap))


def matched_to_device_time(benchmark: Benchmark) -> Benchmark:
    """The ops are from one process's profile, while the device time is the median over all the processes."""
    device_time, busy = benchmark.metrics.get("device_time"), busy_time(benchmark)
    return with_ops_scaled(benchmark, device_time.value / busy) if device_time and busy > 0 else benchmark


def with_ops_scaled(benchmark: Benchmark, factor: float) -> Benchmark:
    ops = [replace(op, median_time=op.median_time and op.median_time * factor) for op in benchmark.ops]
    return replace(benchmark, ops=ops, overlap_time=benchmark.overlap_time and benchmark.overlap_time * factor)


def ops_of_median_runs(benchmark: Benchmark) -> list[Op]:
    """With the totals that they would have if every profiled run had been the median one."""

    def typical(op: Op) -> Op:
        if op.median_time is None or not op.self_time:
            return op
        self_time = op.median_time * executions(benchmark)
        return replace(op, self_time=self_time, total_time=op.total_time - op.self_time + self_time)

    return list(map(typical, with_median_run(benchmark).ops))
