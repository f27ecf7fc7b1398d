"""Times an f32 decode step at batch 1 against reading its weights once at the machine's memory bandwidth.

The step is the median that `xla-bench llama` reports. The bandwidth is the best that numpy reaches on an array as large
as the weights, before or after. It needs about 6 GB of memory, and exits with 1 if the target is missed.

  python -m benchmarks.llama_decode
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile

from xla_bench.devices.cpu import cpu_model, last_level_cache_bytes, usable_cores
from xla_bench.models.hardware import read_speed
from xla_bench.system.units import format_bytes, format_seconds
from xla_bench.workloads.llama.cases import LlamaOptions, plan
from xla_bench.workloads.llama.footprint import footprint

TARGET = 1.5


def measure_decode(model: str, context: int) -> dict:
    flags = [f"--model={model}", f"--context_lengths={context}", "--batch_sizes=1", "--prompt_lengths=none"]
    flags += ["--dtype=f32", "--backend=cpu", "--random_weights", "--num_repeats=20", "--format=json"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "xla_bench", "llama", *flags, f"--output_dir={folder}"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["benchmarks"][0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="llama-3.2-1b", help="one with tied embeddings reads all its weights")
    parser.add_argument("--context", type=int, default=1024)
    args = parser.parse_args()
    weights = footprint(plan(LlamaOptions(model=args.model, dtype="f32", random_weights=True)).cases[0]).weights
    if weights < 4 * (last_level_cache_bytes() or 0):
        parser.error("the model must be far larger than the CPU's caches")
    cores = math.ceil(usable_cores())
    before = read_speed(cores, weights)
    decode = measure_decode(args.model, args.context)
    bandwidth = max(before, read_speed(cores, weights))
    step, reading = decode["metrics"]["wall_time"]["value"], weights / bandwidth
    print(f"{cpu_model()}, {cores} cores, jax {decode['setup']['versions']['jax']}")
    print(f"reading {format_bytes(weights)} at {format_bytes(bandwidth)}/s: {format_seconds(reading)}")
    print(f"{decode['id']}: {format_seconds(step)}")
    for part in decode["tables"]["parts"]["rows"]:
        print(f"  {part['part']:<10} {format_seconds(part['time']):>8}")
    print(f"ratio {step / reading:.2f}, target at most {TARGET}")
    return int(step > TARGET * reading)


if __name__ == "__main__":
    sys.exit(main())
