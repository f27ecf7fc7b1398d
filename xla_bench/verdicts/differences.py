"""What differs between two results other than their figures: machine, versions, flags and module."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from xla_bench.devices.description import Machine
from xla_bench.jobs.option import Changes
from xla_bench.jobs.schema import recorded_options
from xla_bench.results.comparison import Difference
from xla_bench.results.metrics import label_of
from xla_bench.results.model import Benchmark, Setup
from xla_bench.system.units import format_quantity
from xla_bench.verdicts.thresholds import Thresholds, is_exact

_Facts = Mapping[str, str | None]


def machine_differences(base: Machine, head: Machine) -> list[Difference]:
    return list(_differing(_machine_facts(base), _machine_facts(head)))


def setup_differences(pairs: Sequence[tuple[Benchmark, Benchmark]], thresholds: Thresholds) -> list[Difference]:
    """A difference that every pair has is given once, with no id."""
    ids: dict[Difference, list[str]] = {}
    for base, head in pairs:
        for difference in (*_differing(_setup_facts(base), _setup_facts(head)), *_unjudged(base, head, thresholds)):
            ids.setdefault(difference, []).append(head.id)
    return [
        msgspec.structs.replace(difference, id=id)
        for difference, having in ids.items()
        for id in ([None] if len(having) == len(pairs) else having)
    ]


def conditions_of(setup: Setup) -> dict[str, str]:
    """By label, the options other than XLA's flags that can change a benchmark's figures. Each variable is one."""
    options = recorded_options(setup, Changes.CONDITIONS)
    return {
        **{f"${name}": value for name, value in setup.environment.items() if name != "XLA_FLAGS"},
        **{label_of(name): value for name, value in options.items() if name not in ("xla_flags", "environment")},
    }


def identity_of(setup: Setup) -> dict[str, str]:
    """The options that make it another benchmark on the same engine and devices, such as `cold_cache`."""
    options = recorded_options(setup, Changes.BENCHMARK)
    return {name: value for name, value in options.items() if name not in ("backend", "engine", "target")}


def _differing(base: _Facts, head: _Facts) -> Iterator[Difference]:
    for what in {**base, **head}:
        before, after = base.get(what) or None, head.get(what) or None
        if before != after:
            yield Difference(what=what, base=before, head=after)


def _unjudged(base: Benchmark, head: Benchmark, thresholds: Thresholds) -> Iterator[Difference]:
    """The compiler's figures that get no verdict still help to explain one."""
    for name, before in base.metrics.items():
        after = head.metrics.get(name)
        if after and after.value != before.value and is_exact(name, before) and not thresholds.judges(name):
            texts = [format_quantity(metric.value, metric.unit) for metric in (before, after)]
            if texts[0] != texts[1]:
                yield Difference(what=label_of(name), base=texts[0], head=texts[1])


def _machine_facts(machine: Machine) -> _Facts:
    return {
        "machine": machine.one_line(),
        "host": machine.hostname,
        "CPU governor": machine.cpu.governor if machine.cpu else None,
        **{f"{name} driver": version for name, version in machine.drivers.items()},
    }


def _setup_facts(benchmark: Benchmark) -> _Facts:
    setup, module = benchmark.setup, benchmark.module
    return {
        "kind": benchmark.kind,
        **{label_of(name): value for name, value in recorded_options(setup, Changes.BENCHMARK).items()},
        "device": setup.device_kind,
        "device count": str(setup.device_count or ""),
        **{f"{name} version": version for name, version in setup.versions.items()},
        "runner" if setup.engine == "hlo_runner" else "XLA": setup.build,
        "XLA flags": " ".join(setup.xla_flags),
        **conditions_of(setup),
        "module": f"sha256 {module.sha256[:12]}" if module else None,
        "arguments": setup.arguments,
    }
