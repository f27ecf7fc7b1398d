"""Holds `xla-bench run` against a bare jaxlib loop. Exits with 1 if a target is missed.

Both are alive at once, and the bare loop runs a batch beside each of xla-bench's, so that drift hits both alike.
Processes differ by a few percent among themselves, so each module gets several fresh pairs.

  python -m benchmarks.run_overhead
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scipy import stats

from xla_bench.engines.accelerators import ready_runtime
from xla_bench.engines.embedded.session import open_session
from xla_bench.jobs.job import Job, JobFiles, Runtime, Sampling
from xla_bench.measure.sampling import take_samples, until_precise, until_warm
from xla_bench.programs.loading import load_programs
from xla_bench.system.units import format_bytes, format_seconds

ROOT = Path(__file__).resolve().parent.parent
BARE_LOOP = ROOT / "benchmarks" / "bare_loop.py"
BARE = [sys.executable, str(BARE_LOOP)]
XLA_BENCH = [sys.executable, "-m", "xla_bench"]
OWN_PEAK = """
import re, sys
from xla_bench.cli.main import main
main(sys.argv[1:])
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def paired_medians(module: Path, backend: str, folder: Path, budget: float) -> tuple[float, float]:
    """The median that xla-bench reports, and the bare loop's over the same time."""
    job = Job(load_programs([module])[0], Runtime(backend=backend), sampling=Sampling(time_budget=budget))
    environment = {**os.environ, "JAX_PLATFORMS": backend, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    pipe, python = subprocess.PIPE, ready_runtime(job).python or sys.executable
    with (
        subprocess.Popen([python, BARE_LOOP, module], stdin=pipe, stdout=pipe, text=True, env=environment) as bare,
        open_session(job, JobFiles.of(job, folder)) as session,
    ):
        bare_times: list[float] = []

        def run_bare(count: int) -> None:
            print(count, file=bare.stdin, flush=True)
            bare_times.extend(json.loads(bare.stdout.readline()))

        def run_both(count: int) -> list[float]:
            bare_first = random.random() < 0.5
            if bare_first:
                run_bare(count)
            times = session.run(count)
            if not bare_first:
                run_bare(count)
            return times

        session.start()
        session.compile()
        session.load_arguments()
        run_bare(1)
        warm = take_samples([run_both], until_warm(budget), [session.first_run()["first_run_time"].value])
        samples = take_samples([run_both], until_precise(job.sampling), warm.costs).times()
        return statistics.median(samples), statistics.median(bare_times[-len(samples) :])


def report(label: str, figure: str, holds: bool) -> bool:
    print(f"{label:<28} {figure:<80} {'ok' if holds else 'MISSED'}", flush=True)
    return holds


def check_median(name: str, backend: str, pairs: int, folder: Path, budget: float) -> bool:
    medians = [paired_medians(ROOT / "hlo" / f"{name}.hlo", backend, folder, budget) for _ in range(pairs)]
    bare = statistics.median(peer for _, peer in medians)
    absolute = name == "empty"
    gaps = [(ours - peer) * 1e6 if absolute else (ours / peer - 1) * 100 for ours, peer in medians]
    gap, margin = statistics.fmean(gaps), stats.sem(gaps) * stats.t.ppf(0.975, pairs - 1)
    unit = " µs" if absolute else "%"
    figure = f"{gap:+.2f}{unit} ± {margin:.2f} (95%, {pairs} pairs) against the bare loop's {format_seconds(bare)}"
    return report(f"median of {name}", figure, abs(gap) <= 2)


def seconds_of(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=ROOT)
    return time.perf_counter() - started


def check_start(folder: Path, rounds: int) -> list[bool]:
    results = []
    for name in ("empty", "softmax"):
        module = str(ROOT / "hlo" / f"{name}.hlo")
        commands = ([*XLA_BENCH, "run", module, f"--output_dir={folder}"], [*BARE, module, "once"])
        trials = [[seconds_of(command) for command in commands] for _ in range(rounds)]
        print(f"{name}:", ", ".join(f"{ours:.2f} s / {bare:.2f} s" for ours, bare in trials))
        ours, bare = map(statistics.median, zip(*trials, strict=True))
        figure = f"{ours / bare:.2f} times the bare script ({format_seconds(ours)} against {format_seconds(bare)})"
        results.append(report(f"whole command on {name}", figure, ours <= 1.4 * bare))
    help_time = statistics.median(seconds_of([*XLA_BENCH, "run", "--help"]) for _ in range(rounds))
    command = [sys.executable, "-c", OWN_PEAK, "run", ROOT / "hlo/sqrt_transpose.hlo", f"--output_dir={folder}"]
    peak = 1024 * int(subprocess.run(command, check=True, capture_output=True, cwd=ROOT).stdout.split()[-1])
    return [
        *results,
        report("--help", format_seconds(help_time), help_time <= 0.3),
        report("the parent's memory", format_bytes(peak), peak < 150e6),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=12)
    parser.add_argument("--time_budget", type=float, default=3.0)
    parser.add_argument("--modules", nargs="*", default=["empty", "attention", "matmul", "sqrt_transpose"])
    parser.add_argument("--rounds", type=int, default=21, help="of the whole command; --modules alone skips the rest")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [check_median(name, "cpu", args.pairs, Path(folder), args.time_budget) for name in args.modules]
        results += check_start(Path(folder), args.rounds)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
