"""Whether `bisect` and `tune` find the answers to regressions that jax's users reported.

    python benchmarks/real_regressions.py

regressions/ holds running_sum.hlo (slow since jax 0.11.1, in its loop's dynamic-update-slice), total_only.hlo (that
loop without that op, as a control) and roughness.hlo (faster without YNNPACK's reductions). It installs jax releases.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODULES = Path(__file__).with_name("regressions")
ENDS = ("--good_jax=0.10.0", "--bad_jax=0.11.1")
FLAG = "--xla_cpu_experimental_ynn_fusion_type=-reduce"


def xla_bench(*words):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "xla_bench", *map(str, words), "--format=json", f"--output_dir={folder}"]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    return json.loads(output), time.monotonic() - started


def running_sum():
    found, seconds = xla_bench("bisect", MODULES / "running_sum.hlo", *ENDS)
    row = found["comparison"]["comparisons"][0]
    op = row["ops"][0]
    right = found.get("first_bad") == "0.11.1" and "dynamic-update-slice" in [*op.get("contains", []), op["name"]]
    return (
        right,
        seconds,
        f"first bad {found.get('first_bad')}, {row['ratio']:.0f} times, in {op['name']} {op.get('contains')}",
    )


def total_only():
    found, seconds = xla_bench("bisect", MODULES / "total_only.hlo", *ENDS, "--threshold=100%")
    return found["status"] == "not_reproduced", seconds, found.get("message")


def roughness():
    found, seconds = xla_bench("tune", MODULES / "roughness.hlo", "--jax=0.12.1")
    ratio = found["comparison"]["comparisons"][0]["ratio"] if "comparison" in found else 1
    return FLAG in found["best_flags"], seconds, f"{' '.join(found['best_flags'])}: {ratio:.2f} of the default's time"


def main():
    cases = {case.__name__: case for case in (running_sum, total_only, roughness)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    args = parser.parse_args()
    all_right = True
    for name in args.only:
        right, seconds, answer = cases[name]()
        print(f"{name}: {'right' if right else 'WRONG'} in {seconds:.0f} s: {answer}", flush=True)
        all_right &= right
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
