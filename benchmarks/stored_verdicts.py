"""How often `compare` calls a 10% slowdown between two stored results of five processes, and its false alarms.

    python -m benchmarks.stored_verdicts --rounds=10
    python -m benchmarks.stored_verdicts --rounds=0  # only the simulation

Each round stores three results with `run --processes=5`: base, the same again, and a loop with 10% more steps. The
unchanged ones are then published to a history, so later rounds are also judged with `--history`, and against it.
Before them, one process on one core shows how much the machine's own speed varies.
The target: 9 slowdowns called in 10, and at most 1 false alarm in 200.
"""

import argparse
import collections
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.experiments.modules import loop_module
from tests.verdicts import simulation
from xla_bench.history.baseline import MIN_RUNS
from xla_bench.results.store import load_result
from xla_bench.verdicts.intervals import process_values

STEPS = {"base": 200, "same": 200, "slower": 220}
SPREADS = (0.01, 0.02, 0.03, 0.043)
BLOCKS, RUNS_IN_A_BLOCK = 40, 250


def simulate(trials):
    print(f"Simulated, {trials:,} trials each: 10% called / false alarms")
    for spread in SPREADS:
        cells = [f"the best possible of two results {simulation.best_power(spread, 1.1):.0%}"]
        for baseline in simulation.BASELINES:
            slower, same = (simulation.verdict_counts(trials, baseline, spread, ratio) for ratio in (1.1, 1.0))
            alarms = same["regressed"] + same["improved"]
            cells.append(f"{baseline} {slower['regressed'] / trials:.0%} / {alarms / trials:.2%}")
        print(f"  processes differ by {spread:.1%}: {'; '.join(cells)}", flush=True)


def xla_bench(folder, *words):
    done = subprocess.run([sys.executable, "-m", "xla_bench", *words], cwd=folder, capture_output=True, check=False)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr.decode())
    return done.stdout


def show_drift(folder):
    """Nothing in the process changes between these blocks, so no number of processes averages this out."""
    flags = ["--launcher=taskset -c 0", f"--num_repeats={BLOCKS * RUNS_IN_A_BLOCK}", "--profile=false"]
    xla_bench(folder, "run", "base/loop.hlo", *flags, "--output_dir=drift")
    (times,) = load_result(folder / "drift").benchmarks[0].metrics["wall_time"].samples
    medians = [statistics.median(times[at : at + RUNS_IN_A_BLOCK]) for at in range(0, len(times), RUNS_IN_A_BLOCK)]
    print(f"One process on one core, in ms for each {RUNS_IN_A_BLOCK} runs:", *(f"{m * 1e3:.2f}" for m in medians))


def one_round(folder, number, run_flags):
    """Yields each comparison's head, baseline and verdict."""
    for side in random.sample(list(STEPS), len(STEPS)):
        xla_bench(folder, "run", f"{side}/loop.hlo", "--processes=5", f"--output_dir={side}{number}", *run_flags)
    times = process_values(load_result(folder / f"base{number}").benchmarks[0].metrics["wall_time"])
    print(f"round {number}: base's processes differ by {statistics.stdev(map(math.log, times)):.1%}")
    ways = [[f"base{number}"], [f"base{number}", "--history=site"], ["site"]]
    for head in ("same", "slower"):
        for baseline, (base, *flags) in zip(simulation.BASELINES, ways, strict=True):
            if baseline == "result" or 2 * number >= MIN_RUNS:
                found = json.loads(xla_bench(folder, "compare", base, f"{head}{number}", *flags, "--format=json"))
                row = next(row for row in found["comparisons"] if row["metric"] == "wall_time")
                figures = "{:.3f} ({:.3f} to {:.3f})".format(row["ratio"], *row["interval"])
                advice = row.get("message", "").partition(": xla-bench ab")[0]
                print(f"  {head} against {baseline}: {figures} {row['verdict']}. {advice}", flush=True)
                yield head, baseline, row["verdict"]
    for side in ("base", "same"):
        xla_bench(folder, "publish", f"{side}{number}", "--site=site", "--artifacts=false")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10, help="each takes about a minute")
    parser.add_argument("--size", type=int, default=64, help="of the loop's matrix")
    parser.add_argument("--simulated", type=int, default=600, help="trials of each kind")
    parser.add_argument("flags", nargs="*", help="for run, after --")
    args = parser.parse_args()
    if args.simulated:
        simulate(args.simulated)
    counts = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as scratch:
        for side, steps in STEPS.items():
            Path(scratch, side).mkdir()
            Path(scratch, side, "loop.hlo").write_text(loop_module(steps, args.size))
        if args.rounds:
            show_drift(Path(scratch))
        for number in range(args.rounds):
            for head, baseline, verdict in one_round(Path(scratch), number, args.flags):
                counts[head, baseline][verdict] += 1
    for (head, baseline), verdicts in sorted(counts.items()):
        print(f"{head} against {baseline}: {', '.join(f'{count} {name}' for name, count in verdicts.most_common())}")
    slower, same = counts["slower", "result"], counts["same", "result"]
    return int(slower["regressed"] < 0.9 * args.rounds or same["regressed"] > args.rounds / 200)


if __name__ == "__main__":
    sys.exit(main())
