"""The results.json of XLA's benchmark CI, which holds one benchmark."""

import os
import re

from xla_bench.results.enums import Status
from xla_bench.results.metrics import XLA_CI_GPU_NAMES
from xla_bench.results.model import Benchmark, Result
from xla_bench.results.store import to_json
from xla_bench.system.errors import InputError
from xla_bench.verdicts.subject import Subject

_GPU_BACKENDS = ("cuda", "rocm", "gpu")
# What XLA's script labels GB is 2**30 bytes, and its baselines are in that unit.
_UNITS = {"s": (1e3, "ms"), "B": (2**-30, "GB")}
_CARD = re.compile(r"\b(?:MI|GB|GH|[ABHLTV])\d+[A-Z]?\b")


def render_xla_ci(subject: Subject, _top: int | None) -> str:
    result = subject.require_result()
    if len(result.benchmarks) != 1:
        example = f"--benchmark={result.benchmarks[0].id}" if result.benchmarks else "--benchmark=ID"
        raise InputError(
            f"XLA's results.json holds one benchmark, and this result has {len(result.benchmarks)}.",
            f"Choose one: {example}",
        )
    benchmark = result.benchmarks[0]
    names = XLA_CI_GPU_NAMES if benchmark.setup.backend in _GPU_BACKENDS else {}
    metrics = {}
    for name, metric in benchmark.metrics.items():
        factor, unit = _UNITS.get(metric.unit, (1, metric.unit))
        metrics[names.get(name, name.upper())] = {"value": metric.value * factor, "unit": unit}
    return to_json(
        {
            "benchmark_name": benchmark.name,
            "config_id": benchmark.id,
            "hardware_category": _hardware_category(result, benchmark),
            "run_status": "SUCCESS" if benchmark.status == Status.OK else "FAILURE",
            "error_message": benchmark.error or "",
            "commit_sha": result.revision.commit if result.revision else os.environ.get("GITHUB_SHA", ""),
            "workflow_run_id": os.environ.get("GITHUB_RUN_ID", ""),
            "metrics": metrics,
        }
    )


def _hardware_category(result: Result, benchmark: Benchmark) -> str:
    backend = benchmark.setup.backend or ""
    if backend in _GPU_BACKENDS:
        card = _CARD.search((benchmark.setup.device_kind or "").upper())
        return f"GPU_{card[0]}" if card else "GPU"
    if backend == "cpu":
        architecture = result.machine.cpu.architecture if result.machine.cpu else None
        return {"x86_64": "CPU_X86", "aarch64": "CPU_ARM64", "arm64": "CPU_ARM64"}.get(architecture or "", "CPU")
    return backend.upper()
