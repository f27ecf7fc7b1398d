"""A benchmark's `llama` table: a case for each step of the model, and the throughput derived from the steps."""

import collections
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xla_bench.jobs import values
from xla_bench.results.model import Benchmark
from xla_bench.suites.mistakes import Mistakes, Place
from xla_bench.suites.model import LlamaStep
from xla_bench.suites.plan import PlannedJob
from xla_bench.workloads.llama import cases
from xla_bench.workloads.llama.catalog import short_name
from xla_bench.workloads.llama.offline import offline_benchmarks
from xla_bench.workloads.llama.options import LlamaOptions


def read_llama(value: object, place: Place, folder: Path, compile_only: bool, mistakes: Mistakes) -> list[LlamaStep]:
    fields = mistakes.read_table(place, value, _READERS)
    if not isinstance(value, dict) or len(fields) < len(value):
        return []
    if "mix" in fields:
        fields["mix"] = str(folder / fields["mix"])
    if "model" in fields and not short_name(fields["model"]) and os.path.exists(folder / fields["model"]):  # noqa: PTH110
        fields["model"] = str((folder / fields["model"]).absolute())
    with mistakes.at(place):
        plan = cases.plan(LlamaOptions(**fields), compile_only)
        return [LlamaStep(case, plan) for case in plan.cases]
    return []


def derived_benchmarks(jobs: Sequence[PlannedJob], benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
    by_id = {benchmark.id: benchmark for benchmark in benchmarks}
    plans, steps = {}, collections.defaultdict(list)
    for job in jobs:
        if isinstance(job.source, LlamaStep) and job.id in by_id:
            plans[job.unit] = job.source.plan
            steps[job.unit].append(by_id[job.id])
    return [derived for unit, plan in plans.items() for derived in offline_benchmarks(plan, steps[unit])]


def _sizes(value: object) -> tuple[int, ...]:
    return tuple(map(values.integer(1), value if isinstance(value, list) else [value]))


_READERS: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("model", "mix"), values.word),
    "dtype": values.one_of("f32", "bf16", "f16"),
    "quantize": values.one_of("none", "int8", "fp8"),
    "tensor_parallel": values.integer(1),
    "random_weights": values.boolean,
    **dict.fromkeys(("prompt_lengths", "batch_sizes", "context_lengths"), _sizes),
}
