"""A suite's own costs: idle devices, planning, and saving. Run it as: python -m benchmarks.suite_scheduling

The devices are simulated: a job sleeps for its time. The scheduler, its threads and its locks are the real ones.
The scheduler knows each job's time to within 20%, as it does from an earlier run of the same suite.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from tests.suites.simulation import simulated_jobs
from xla_bench.results.model import Metric, Op
from xla_bench.results.writer import ResultWriter
from xla_bench.suites import durations
from xla_bench.suites.local import run_here
from xla_bench.suites.prepared import unmeasured
from xla_bench.suites.scheduler import Demand, best_order, total_time
from xla_bench.suites.watcher import Watcher

DEVICES = 8
MIXES = {"one device each": [1], "1, 2, 4 and 8 devices": [1] * 14 + [2] * 3 + [4] * 2 + [8]}
MOST_OVER_BOUND = 1.10
MOST_PLANNING_SECONDS = 1.0
MOST_SAVING_GROWTH = 1.5


def workload(seed, widths, count=80):
    dice = random.Random(seed)
    return [Demand(f"job{n}", dice.choice(widths), 0.12 * dice.lognormvariate(0, 0.8)) for n in range(count)]


def lower_bound(demands):
    """All the work spread evenly, or the longest job after those that take every device."""
    whole = sum(demand.seconds for demand in demands if demand.devices == DEVICES)
    longest = max(demand.seconds for demand in demands if demand.devices < DEVICES)
    return max(sum(demand.seconds * demand.devices for demand in demands) / DEVICES, whole + longest)


def run_over_bound(demands):
    """As on a second night: the jobs' times are known, to within a fifth."""
    jobs, seconds = simulated_jobs(demands, DEVICES), {demand.id: demand.seconds for demand in demands}
    dice = random.Random(0)
    durations.remember({durations.key_of(job): seconds[job.id] * dice.uniform(0.8, 1.2) for job in jobs})

    def run(ready, _):
        time.sleep(seconds[ready.id])
        return unmeasured(ready.planned, "ok", "")

    started = time.perf_counter()
    run_here(jobs, run, lambda _: True, Watcher())
    return (time.perf_counter() - started) / lower_bound(demands)


def planning_seconds(folder):
    """Of the whole command, with Python's start: 100 modules in 10 cells."""
    module = (Path(__file__).parent.parent / "hlo/attention.hlo").read_text()
    for number in range(100):
        (folder / f"module{number}.hlo").write_text(module)
    flags = json.dumps([f"--xla_cpu_parallel_codegen_split_count={count}" for count in range(1, 6)])
    suite = folder / "suite.toml"
    suite.write_text(f'[matrix]\nbackend = ["cpu", "cuda"]\nxla_flags = {flags}\n[[benchmark]]\nmodule = "*.hlo"\n')
    times = []
    for _ in range(5):
        started = time.perf_counter()
        listed = subprocess.check_output([sys.executable, "-m", "xla_bench", "suite", suite, "--list", "--format=json"])
        times.append(time.perf_counter() - started)
        assert len(json.loads(listed)["jobs"]) == 1000
    return statistics.median(times)


def saving_seconds(folder, count=3000, window=500):
    """The mean for the first and for the last jobs, with the rewrites of result.json that fall among them."""
    (job,) = simulated_jobs([Demand("job", 1, 1)], 1)
    ops = [Op(program="1", name=f"fusion.{n}", category="loop", count=9, total_time=1, self_time=1) for n in range(50)]
    samples = [[random.random() for _ in range(100)] for _ in range(5)]
    benchmark = unmeasured(job.planned, "ok", "")
    benchmark = msgspec.structs.replace(benchmark, ops=ops, metrics={"wall_time": Metric.of_times(samples)})
    writer, times = ResultWriter(folder), []
    for number in range(count):
        started = time.perf_counter()
        writer.add(msgspec.structs.replace(benchmark, id=f"job{number}"))
        times.append(time.perf_counter() - started)
    return statistics.fmean(times[:window]), statistics.fmean(times[-window:])


def main():
    holds = []

    def report(text, is_met):
        holds.append(is_met)
        print(f"{'ok    ' if is_met else 'MISSED'} {text}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"XDG_CACHE_HOME": name, "XLA_BENCH_LOCK_DIR": f"{name}/locks"}
        for mix, widths in MIXES.items():
            ratio = max(run_over_bound(workload(seed, widths)) for seed in range(3))
            report(f"{mix}: {ratio:.3f} x the lower bound, the worst of 3 runs", ratio <= MOST_OVER_BOUND)
            loads = [workload(seed, widths) for seed in range(200)]
            ratio = max(total_time(best_order(load, DEVICES), DEVICES) / lower_bound(load) for load in loads)
            report(f"{mix}: {ratio:.3f} x the lower bound, the worst of 200 computed", ratio <= MOST_OVER_BOUND)
        seconds = planning_seconds(folder)
        report(f"1,000 jobs planned in {seconds:.2f} s", seconds < MOST_PLANNING_SECONDS)
        first, last = saving_seconds(folder / "result")
        text = f"saving a job: {first * 1e3:.2f} ms for the first 500 of 3,000, {last * 1e3:.2f} ms for the last 500"
        report(text, last / first <= MOST_SAVING_GROWTH)
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
