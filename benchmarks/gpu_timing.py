"""On a real GPU: `device_time` against xprof's sum of the kernels, and `wall_time` against a bare loop.

Exits with 1 if a target is missed. tools/test-gpu runs this after the GPU's tests.
"""

import json
import sys
import tempfile
from pathlib import Path

from xprof.convert import raw_to_tool_data

import xla_bench
from benchmarks.run_overhead import ROOT, check_median, report
from xla_bench.devices.gpus import find_accelerators
from xla_bench.system.units import format_seconds

# None donates an argument, so the trace holds nothing but the runs.
MODULES = ("sqrt_transpose", "matmul", "attention")


def xprof_kernel_seconds(xspace: Path) -> float:
    text, _ = raw_to_tool_data.xspace_to_tool_data([str(xspace)], "kernel_stats", {"use_saved_result": False})
    table = json.loads(text)
    column = [each["id"] for each in table["cols"]].index("total_duration_us")
    return sum(row["c"][column]["v"] for row in table["rows"]) / 1e6


def check_device_time(name: str, backend: str, folder: Path) -> bool:
    run = xla_bench.benchmark(ROOT / "hlo" / f"{name}.hlo", backend=backend, output_dir=folder)
    (benchmark,) = run.result.benchmarks
    (samples,) = benchmark.metrics["device_time"].samples
    theirs = xprof_kernel_seconds(run.folder / benchmark.artifacts["xspace"])
    gap = sum(samples) / theirs - 1
    figure = f"{gap:+.2%} against xprof's {format_seconds(theirs / len(samples))} a run"
    return report(f"device time of {name}", figure, abs(gap) <= 0.02)


def main() -> int:
    backend = next((device.backend for device in find_accelerators() if device.backend != "tpu"), None)
    if backend is None:
        sys.exit("This needs a GPU, and neither nvidia-smi nor amd-smi lists one.")
    with tempfile.TemporaryDirectory() as folder:
        results = [check_device_time(name, backend, Path(folder)) for name in MODULES]
        results += [check_median(name, backend, 5, Path(folder), budget=2) for name in ("empty", *MODULES)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
