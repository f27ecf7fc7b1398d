"""On a real GPU: `device_time` against xprof's sum of the kernels, and `wall_time` against a bare loop.

Takes the backend, and exits with 1 if a target is missed. tools/test-gpu runs this after the GPU's tests.
"""

import importlib.util
import json
import sys
import tempfile
from pathlib import Path

import xla_bench
from benchmarks.run_overhead import ROOT, check_median, report
from xla_bench.system.units import format_seconds

# None donates an argument, so the trace holds nothing but the runs.
MODULES = ("sqrt_transpose", "matmul", "attention")
PAIRS, SECONDS_EACH = 4, 1


def xprof_kernel_seconds(xspace: Path) -> float:
    from xprof.convert import raw_to_tool_data

    text, _ = raw_to_tool_data.xspace_to_tool_data([str(xspace)], "kernel_stats", {"use_saved_result": False})
    table = json.loads(text)
    column = [each["id"] for each in table["cols"]].index("total_duration_us")
    return sum(row["c"][column]["v"] for row in table["rows"]) / 1e6


def stream_seconds(xspace: Path) -> float:
    """The sum of the events on the GPUs' streams, by XLA's own reader, which comes with jax."""
    from jax.profiler import ProfileData

    planes = [plane for plane in ProfileData.from_file(str(xspace)).planes if plane.name.startswith("/device:GPU")]
    streams = [line for plane in planes for line in plane.lines if line.name.startswith("Stream #")]
    return sum(event.duration_ns for line in streams for event in line.events) / 1e9


def check_device_time(name: str, backend: str, folder: Path) -> bool:
    run = xla_bench.benchmark(ROOT / "hlo" / f"{name}.hlo", backend=backend, output_dir=folder)
    (benchmark,) = run.result.benchmarks
    # xprof is too large for the packages that go to a host with no network.
    peer, read = (
        ("xprof", xprof_kernel_seconds) if importlib.util.find_spec("xprof") else ("ProfileData", stream_seconds)
    )
    if "device_time" not in benchmark.metrics or not (theirs := read(run.folder / benchmark.artifacts["xspace"])):
        return report(f"device time of {name}", benchmark.error or "the trace has no device events", False)
    (samples,) = benchmark.metrics["device_time"].samples
    gap = sum(samples) / theirs - 1
    figure = f"{gap:+.2%} against {peer}'s {format_seconds(theirs / len(samples))} a run"
    return report(f"device time of {name}", figure, abs(gap) <= 0.02)


def main(backend: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        results = [check_device_time(name, backend, Path(folder)) for name in MODULES if backend != "cpu"]
        results += [check_median(name, backend, PAIRS, Path(folder), SECONDS_EACH) for name in ("empty", *MODULES)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
