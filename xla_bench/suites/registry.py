"""XLA's benchmark_registry.pbtxt as a suite: each benchmark runs in each of its environments."""

import difflib
import platform
import re
import urllib.parse
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from xla_bench.jobs import values
from xla_bench.programs.loading import load_programs
from xla_bench.results.metrics import XLA_CI_GPU_NAMES
from xla_bench.suites.matrix import Choice
from xla_bench.suites.model import Absent, Case, Download, Source, Suite
from xla_bench.suites.settings import KEYS
from xla_bench.system.errors import InputError
from xla_bench.system.protos import Schema

# Text needs only the fields' names, so the numbers are our own.
_SCHEMA = Schema("""
Suite benchmarks:1:*Benchmark
Benchmark name:1:string description:2:string owner:3:string workload:4:Workload metrics:5:*Metric
  environment_configs:6:*Environment tags:7:*string metadata:8:*Pair
Workload action:1:string action_inputs:2:*Pair
Environment id:1:string runner_label:2:string container_image:3:string workload_action_inputs:4:*Pair tags:5:*string
  metrics:6:*Metric
Pair key:1:string value:2:string
Metric name:1:string pattern:2:string unit:3:string stats:4:*Statistic
Statistic comparison:1:Comparison
Comparison baseline:1:Number threshold:2:Number
Number value:1:double
""")
_METRICS = {"WALL_TIME": "wall_time"} | {theirs: ours for ours, theirs in XLA_CI_GPU_NAMES.items()}
# The registry's fixed baselines hold on the GPU that it names. A CPU's category does not say which CPU.
_BUDGETED = ("device_time", "peak_memory")
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "GB": 2.0**30}  # what XLA's scripts label GB is 2**30 bytes
_ARCHITECTURES = {"X86": "x86_64", "ARM64": "aarch64"}
_RUNNER_FLAGS = ("num_repeats", "num_replicas", "num_partitions", "hlo_argument_mode", "run_xla_backend_only")
# These change what the runner prints or how it is started, and not what is measured.
_IGNORED_FLAGS = ("input_format", "device_type", "log_output", "profile_execution", "xla_gpu_dump_xspace_to")


def read_registry(path: Path, text: str) -> Suite:
    cases, problems = [], []
    seen: set[tuple[str, str]] = set()
    for benchmark in _parsed(path, text).benchmarks:
        for environment in benchmark.environment_configs or [None]:
            try:
                if not benchmark.name or environment is None or not environment.id:
                    raise ValueError("a benchmark needs a name, and environment_configs with an id each.")
                if (benchmark.name, environment.id) in seen:
                    raise ValueError(f"the environment {environment.id} is there twice.")
                seen.add((benchmark.name, environment.id))
                cases.append(_case(benchmark, environment, path))
            except (ValueError, InputError) as error:
                line = text.count("\n", 0, max(text.find(f'"{benchmark.name}"'), 0)) + 1
                problems.append(f"{path}:{line}: {benchmark.name}: {error}")
    if problems:
        raise InputError(f"{path} cannot be run.", "\n".join(dict.fromkeys(problems)))
    return Suite(path, text, cases)


def _parsed(path: Path, text: str) -> Any:
    """Fields that a later schema adds are passed over, unless they look like a typo for one that we read."""
    try:
        suite = text_format.Parse(text, _SCHEMA.message_type("Suite")(), allow_unknown_field=True)
    except text_format.ParseError as error:
        raise InputError(f"{path}:{str(error)[:400]}", "Fix the registry; it is a protobuf in text form.") from None
    except RecursionError:
        raise InputError(f"{path} nests messages too deeply.", "Check that it is a benchmark registry.") from None
    known = {field.partition(":")[0] for fields in _SCHEMA.members.values() for field in fields} | {"stat"}
    typos = [
        f"{path}:{number}: unknown field {field[1]}. Did you mean {nearest[0]}?"
        for number, line in enumerate(text.split("\n"), 1)
        if (field := re.match(r"\s*(\w{1,100})\s*[:{]", line))
        and field[1] not in known
        and (nearest := difflib.get_close_matches(field[1].lower(), known, n=1, cutoff=0.8))
    ]
    if typos:
        raise InputError(typos[0], "\n".join(typos[1:50]))
    return suite


def _case(benchmark: Any, environment: Any, path: Path) -> Case:
    pairs = (*benchmark.workload.action_inputs, *environment.workload_action_inputs)
    inputs = {pair.key: pair.value for pair in pairs}
    if not inputs.get("hlo_path"):
        raise ValueError("its workload has no hlo_path.")
    settings = {
        **_hardware(inputs.get("hardware_category", "")),
        **_flags(f"{inputs.get('backend_flags', '')} {inputs.get('runtime_flags', '')}"),
        "tags": (*benchmark.tags, *environment.tags),
        "runs_on": (environment.runner_label,) if environment.runner_label else (),
        "container": environment.container_image or None,
        "optional": True,
    }
    settings["threshold"], budget = _limits([*benchmark.metrics, *environment.metrics])
    settings["budget"] = {} if settings["backend"] == "cpu" else budget
    # The environment is a label only: it adds no variable.
    return Case(
        benchmark.name, _source(inputs["hlo_path"], path), settings, [{"environment": Choice(environment.id, {})}]
    )


def _hardware(category: str) -> dict[str, Any]:
    family, _, kind = category.upper().partition("_")
    if family == "CPU":
        return {"backend": "cpu", "device_kind": _ARCHITECTURES.get(kind, kind) or platform.machine()}
    if family not in ("GPU", "TPU"):
        raise ValueError(f"{category!r} is not a hardware_category such as CPU_X86 or GPU_H100.")
    backend = "tpu" if family == "TPU" else "rocm" if kind.startswith("MI") else "cuda"
    return {"backend": backend, "device_kind": kind or None}


def _flags(text: str) -> dict[str, Any]:
    settings: dict[str, Any] = {"xla_flags": ()}
    for flag in values.flags(text):
        name, equals, value = flag[2:].partition("=")
        if name in _RUNNER_FLAGS:
            settings[name] = KEYS[name].parse(value if equals else "true")
        elif name in _IGNORED_FLAGS:
            continue
        elif name.startswith("xla_"):
            settings["xla_flags"] += (flag,)
        else:
            raise ValueError(f"the runner's flag --{name} has no counterpart in a suite.")
    return settings


def _limits(metrics: list[Any]) -> tuple[dict[str, float], dict[str, float]]:
    thresholds, budgets = {}, {}
    for metric in {metric.name: metric for metric in metrics}.values():
        name = _METRICS.get(metric.name)
        for comparison in (each.comparison for each in metric.stats if name and each.HasField("comparison")):
            assert name
            thresholds[name] = comparison.threshold.value
            if name in _BUDGETED and metric.unit in _UNITS and comparison.baseline.value > 0:
                budgets[name] = comparison.baseline.value * _UNITS[metric.unit] * (1 + comparison.threshold.value)
    return thresholds, budgets


def _source(location: str, registry: Path) -> Source:
    """A file of the module's name beside the registry comes first, for machines without a network."""
    url = re.sub("^gs://", "https://storage.googleapis.com/", location) if "://" in location else None
    name = Path(urllib.parse.urlsplit(url).path if url else location).name
    within = re.sub("^(user_repo|xla_src)/", "", location)
    in_checkout = [] if url else [folder / within for folder in registry.absolute().parents]
    found = next((each for each in (*in_checkout, registry.parent / name) if each.is_file()), None)
    if found is None:
        return Download(url, None) if url else Absent(within)
    program, *more = load_programs([found])
    if more:
        raise ValueError(f"{found} holds more than one module.")
    return program
