"""Holds `run DUMP` against a fresh process and a full measurement for each module. Exits with 1 if a target is missed.

The peer is `run` with the same modules named one by one. It takes minutes.

  XLA_FLAGS=--xla_dump_to=dump python your_program.py
  python -m benchmarks.dump_folder dump --first=train_step
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.run_overhead import XLA_BENCH, report, seconds_of
from xla_bench.programs.folders import module_files
from xla_bench.results.store import load_result

TARGET_RATIO = 0.25


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    parser.add_argument("--first", default="train_step", help="part of the name of the module that must come first")
    args = parser.parse_args()
    dump = args.dump.absolute()
    files = list(map(str, module_files(dump)))
    with tempfile.TemporaryDirectory() as folder:
        ours = seconds_of([*XLA_BENCH, "run", str(dump), f"--output_dir={folder}/ours"])
        first = load_result(f"{folder}/ours").benchmarks[0].id
        is_first = report("the first table", first, args.first in first)
        peer = seconds_of([*XLA_BENCH, "run", *files, f"--output_dir={folder}/peer"])
    figure = f"{ours / peer:.2f} of the time one by one ({ours:.0f} s against {peer:.0f} s)"
    return 0 if report(f"{len(files)} modules", figure, ours <= TARGET_RATIO * peer) and is_first else 1


if __name__ == "__main__":
    sys.exit(main())
