"""Results made up for tests."""

from xla_bench.devices.description import Machine
from xla_bench.results.model import Benchmark, Metric, Op, Result, Setup
from xla_bench.results.store import save_result


def times(center, spread=0.002, processes=5):
    offsets = [(index - (processes - 1) / 2) * spread for index in range(processes)]
    return Metric.of_times([[center * (1 + offset) * step for step in (0.999, 1, 1.001)] for offset in offsets])


def exact(value, unit="B"):
    return Metric(unit=unit, better="lower", value=value, exact=True)


def op(name, time, **fields):
    return Op(
        **{"program": "1", "category": "fusion", "count": 1, **fields}, name=name, total_time=time, self_time=time
    )


def benchmark(id="matmul", **fields):
    defaults = {"params": {}, "kind": "run", "status": "ok", "setup": Setup(), "ops": [], "artifacts": {}}
    return Benchmark(**{**defaults, "metrics": {"wall_time": times(0.01)}, **fields}, id=id, name=id, warnings=[])


def result(*benchmarks, machine=None):
    return Result.new(machine or Machine(), benchmarks)


def saved(folder, *benchmarks, **fields):
    save_result(result(*benchmarks, **fields), folder)
    return folder
