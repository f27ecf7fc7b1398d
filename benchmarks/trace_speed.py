"""Times `xla-bench analyze` against xprof's op statistics and a loop over jax.profiler.ProfileData.

Each contender is a whole process, on recorded traces of several shapes. Exits with 1 if a target is missed.

  python -m benchmarks.trace_speed --corpus=DIR --flax_python=PYTHON --trace_dir=traces
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.trace_shapes import SHAPES, write_traces

OURS = ["-m", "xla_bench", "analyze"]
XPROF = """
import sys
from xprof.convert import raw_to_tool_data
table, _ = raw_to_tool_data.xspace_to_tool_data([sys.argv[1]], "hlo_stats", {"use_saved_result": False})
assert table
"""
# The least that anyone would write: it reads no stats, and only the lines that hold ops.
PROFILE_DATA = """
import collections, sys
from jax.profiler import ProfileData
lines = [line for plane in ProfileData.from_file(sys.argv[1]).planes for line in plane.lines]
totals = collections.Counter()
for line in [line for line in lines if line.name.startswith(("Stream #", "XLA Ops"))] or lines:
    for event in line.events:
        totals[event.name] += event.duration_ns
assert totals
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


class Ratio(NamedTuple):
    label: str
    value: float
    target: float
    is_floor: bool

    @property
    def holds(self) -> bool:
        return self.value >= self.target if self.is_floor else self.value <= self.target


def measure(command: list[str], trace: Path) -> Cost:
    """The trace gets a fresh folder, because xprof keeps its answers beside it."""
    with trace.open("rb") as stream:  # so that no contender waits for the disk
        while stream.read(1 << 20):
            pass
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        link = Path(folder) / "host.xplane.pb"
        link.symlink_to(trace)
        began = time.perf_counter()
        child = subprocess.Popen([sys.executable, *command, str(link)], stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            sys.exit(log.read().decode(errors="replace"))
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def why_left_out(name: str, args: argparse.Namespace) -> str | None:
    source = SHAPES[name].source
    if source and not (args.corpus and (args.corpus / source).exists()):
        return f"it needs {source} of the corpus: give --corpus"
    if (
        name == "train"
        and subprocess.run([args.flax_python, "-c", "import flax, optax"], capture_output=True).returncode
    ):
        return "it needs flax and optax: give --flax_python"
    return None


def compare(name: str, usual: Path, tenfold: Path, rounds: int) -> list[Ratio]:
    contenders = {
        "xla-bench": (OURS, usual),
        "xprof": (["-c", XPROF], usual),
        "ProfileData": (["-c", PROFILE_DATA], usual),
        "xla-bench, ten times the events": (OURS, tenfold),
    }
    results = [[measure(*job) for job in contenders.values()] for _ in range(rounds)]
    costs = [Cost(*map(min, zip(*own, strict=True))) for own in zip(*results, strict=True)]
    for label, cost in zip(contenders, costs, strict=True):
        print(f"  {label:<32} {cost.seconds:6.2f} s {cost.peak_bytes / 1e6:6.0f} MB")
    ours, xprof, loop, large = costs
    return [
        Ratio("xprof's time / ours", xprof.seconds / ours.seconds, 8 if SHAPES[name].on_device else 2, True),
        Ratio("ProfileData's time / ours", loop.seconds / ours.seconds, 1, True),
        Ratio("our memory / xprof's", ours.peak_bytes / xprof.peak_bytes, 0.5, False),
        Ratio("time for ten times the events", large.seconds / ours.seconds, 11, False),
    ]


def show(ratio: Ratio, suffix: str = "") -> None:
    target = f"at {'least' if ratio.is_floor else 'most'} {ratio.target:g}"
    print(f"  {ratio.label:<32} {ratio.value:6.2f}  {target}: {'ok' if ratio.holds else 'MISSED'}{suffix}", flush=True)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--corpus", type=Path, default=os.environ.get("XLA_BENCH_CORPUS"))
    parser.add_argument("--flax_python", default=sys.executable, help="a Python with flax and optax, to record train")
    parser.add_argument("--trace_dir", type=Path, help="keep the traces here (4 GB), and use those already there")
    parser.add_argument("--rounds", type=int, default=1, help="the best of this many counts")
    return parser.parse_args()


def main() -> int:
    args = parse_flags()
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.trace_dir or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name in args.shapes:
            usual, tenfold = folder / f"{name}.xplane.pb", folder / f"{name}_tenfold.xplane.pb"
            if not tenfold.exists():
                if reason := why_left_out(name, args):
                    print(f"{name} is left out: {reason}")
                    continue
                # In a child, because a process's peak memory starts from its parent's.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                    child.submit(write_traces, SHAPES[name], args.corpus, args.flax_python, usual, tenfold).result()
            print(f"{name}: {SHAPES[name].description}, {usual.stat().st_size / 1e6:.0f} MB", flush=True)
            ratios[name] = compare(name, usual, tenfold, args.rounds)
            for ratio in ratios[name]:
                show(ratio)
    if not ratios:
        return 1
    print(f"The worst of {', '.join(ratios)}:")
    for column in zip(*ratios.values(), strict=True):
        pick = min if column[0].is_floor else max
        name, worst = pick(zip(ratios, column, strict=True), key=lambda pair: pair[1].value)
        show(worst, f" ({name})")
    missed = [name for name, own in ratios.items() if not all(ratio.holds for ratio in own)]
    print(f"A target is missed on {', '.join(missed)}." if missed else "Every target holds.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
