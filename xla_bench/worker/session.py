"""The commands that the parent can send. Each public method is one, and takes and returns plain JSON."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from xla_bench.hlo.dataflow import TRANSPARENT_TARGETS

from . import arguments, checks, compiling, memory, npz, profiling, stablehlo, topology, xla
from .backend import describe_backend, start_backend
from .cache import cache_clearer
from .cupti import use_single_subscriber
from .exchange import Exchange
from .executing import Runner, Usage
from .extraction import extract
from .failure import Failure, Notice
from .imports import import_modules
from .model_inputs import call_model, model_inputs
from .pjrt_plugin import Plugin, open_plugin
from .placement import Split, splits_of
from .portable import portable_form
from .ranks import RankGroup
from .reading import ProgramFile, for_backend, read_source, with_constants
from .topology import Topology
from .warnings import module_warnings, output_warnings

_LARGEST_PRINTED_CONSTANTS = 4_000_000  # elements


class WorkerSession:
    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._plugin: Plugin | None = None

    def read(self, replicas: int | None, partitions: int | None, replay: bool | None, **file: Any) -> dict[str, Any]:
        """`file` has the fields of a ProgramFile."""
        self._report("parsing")
        self._file = ProgramFile(**file)
        self._source = source = read_source(self._file)
        module = source.structure
        declared = Topology(1, 1) if source.mlir is None else Topology(*stablehlo.declared_counts(source.mlir))
        inferred = topology.needed_by(module, declared, xla.partitioned_shardings(source.parsed))
        self._needed = topology.chosen(inferred, replicas, partitions, source.origin)
        self._replay = compiling.is_optimized(module) if replay is None else replay
        return {
            "name": module.name,
            "replicas": self._needed.replicas,
            "partitions": self._needed.partitions,
            "shardy": compiling.uses_shardy(source),
            "optimized": self._replay,
            "partitioned": compiling.is_partitioned(source, self._needed),
            "meshes": topology.meshes_in(module),
            "arguments": [str(leaf) for leaf in module.arguments],
            "outputs": [str(leaf) for leaf in module.outputs if not leaf.is_token],
            "warnings": module_warnings(source, self._needed),
        }

    def open_plugin(self, path: str, xla_flags: str) -> bool:
        """Before `start`. Returns whether it is for GPUs."""
        self._plugin = open_plugin(path, xla_flags)
        return self._plugin.is_for_gpus

    def start(
        self, backend: str, imports: list[str], ranks: dict[str, Any] | None, target: dict[str, Any] | None
    ) -> dict[str, Any]:
        self._group = RankGroup(**(ranks or {}))
        if target:
            self._backend = describe_backend(target, self._needed, self._plugin)
        else:
            if backend in ("auto", "cuda") and xla.has_nvidia_driver():
                use_single_subscriber(self._plugin.path if self._plugin else None)
            self._backend = start_backend(backend, self._needed, self._group, self._source.origin, self._plugin)
        self._source, warnings = for_backend(self._source, self._file, self._backend.name)
        calls = self._source.structure.instructions("custom-call")
        if any(not each.target.startswith(TRANSPARENT_TARGETS) for each in calls):  # loading takes half a second
            xla.load_builtin_custom_calls()
        import_modules(imports)
        return {
            "backend": self._backend.name,
            "device_kind": self._backend.devices[0].device_kind,
            "versions": xla.versions(self._backend.client),
            "fallback_reason": self._backend.fallback_reason,
            "warnings": warnings,
        }

    def prepare_for_runner(self, backend: str, path: str) -> list[Notice]:
        """In place of `start`. Writes the module as StableHLO text, unless hlo_runner_main can take the file itself."""
        self._source, warnings = for_backend(self._source, self._file, backend)
        if self._source.mlir is not None and not self._source.is_as_written:
            Path(path).write_text(self._source.mlir.operation.get_asm(enable_debug_info=True), "utf-8")
        return warnings

    def compile(
        self, host_bytes: int | None, hlo_path: str, proto_path: str, buffers_path: str, dump_to: str | None
    ) -> dict[str, Any]:
        """`host_bytes` is the memory that is free, or None if the module will not be run."""
        source, needed, backend = self._source, self._needed, self._backend
        problems = checks.unsupported_features(source.structure, source.origin, backend.name)
        problems += checks.too_few_devices(source.origin, needed, backend.name, len(backend.devices))
        if host_bytes is not None:
            at_least = sum(leaf.bytes for leaf in source.structure.arguments) // self._group.size
            room = memory.room_on(self._local_devices(), host_bytes)
            problems += memory.too_large(source.origin, "for its arguments alone", at_least, room)
        if self._replay and self._plugin and not self._plugin.can_replace_modules:
            cause = f"{source.origin} is already optimized, and the plugin is too old to replay such a module."
            remedy = "Use a plugin that has PJRT's XlaTransform extension, or the module from before_optimizations."
            problems.append(Failure("unreadable", cause, remedy))
        if problems:
            raise checks.combined(problems)
        self._report("compiling")

        def compiler(mlir: bytes, options: xla.CompileOptions) -> xla.Executable:
            return backend.compile(mlir, dataclasses.replace(options, dump_protos_to=dump_to))

        self._compiled = compiled = compiling.compile_source(source, needed, self._replay, backend.name, compiler)
        # A recorded function's constants may be the user's data, and this file gets published.
        with_values = 0 < compiled.elided_elements() <= _LARGEST_PRINTED_CONSTANTS and not self._file.is_recorded
        Path(hlo_path).write_text(xla.print_hlo(compiled.parsed, True) if with_values else compiled.printed, "utf-8")
        Path(proto_path).write_bytes(xla.hlo_to_proto(compiled.parsed))
        self._plan, buffer_assignment = memory.plan_of(compiled.executable)
        Path(buffers_path).write_bytes(buffer_assignment)
        return {"compile_time": compiled.seconds, "memory": self._plan, "warnings": compiled.warnings}

    def start_trace(self) -> None:
        """Before `compile`, to record XLA's passes."""
        self._profiler = None
        with contextlib.suppress(RuntimeError):  # a plugin's profiler may need its device
            self._profiler = xla.start_profiler(with_modules=False)

    def stop_trace(self, path: str) -> None:
        """The file is empty if the profiler failed."""
        Path(path).touch()
        with contextlib.suppress(RuntimeError):
            Path(path).write_bytes(self._profiler.stop() if self._profiler else b"")

    def write_executable(self, path: str) -> None:
        Path(path).write_bytes(xla.serialize(self._backend.client, self._compiled.executable))

    def load_arguments(
        self,
        host_bytes: int,
        mode: str,
        seed: int,
        path: str | None,
        label: str,
        provider: dict[str, Any] | None,
        cache_bytes: int | None,
    ) -> list[Notice]:
        """With `cache_bytes`, that much other data is read before each run."""
        optimized, devices = self._compiled.structure, self._local_devices()
        each_device = self._plan["planned_memory"]
        if self._backend.name == "cpu" and not provider:
            # The host keeps the donated arguments, to renew them from.
            each_device += sum(optimized.arguments[position].bytes for position in self._compiled.donations)
        room = memory.room_on(devices, host_bytes)
        if problems := memory.too_large(self._source.origin, "to run", each_device * len(devices), room):
            raise problems[0]
        self._report("reading the arguments" if path else "making the arguments")
        self._argument_source = (mode, seed, path, label)
        self._runner = Runner(self._compiled, self._backend)
        if cache_bytes:
            self._runner.before_each_run = cache_clearer(devices, cache_bytes)
        self._meter = memory.peak_meter(devices, self._plan["planned_memory"])
        warnings: list[Notice] = []
        if provider:
            self._runner.adopt(model_inputs(provider, self._backend.devices, optimized.arguments))
        else:
            values, warnings = self._argument_values()
            self._runner.place(values)
        self._meter.arguments_are_placed(self._runner.kept_bytes)
        return warnings

    def run(self, count: int) -> tuple[list[float], float, list[Usage]]:
        cpu_before = time.process_time()
        times, usage = self._runner.time_with_usage(count)
        return times, time.process_time() - cpu_before, usage

    def movable_bytes(self) -> int:
        return self._runner.movable_bytes

    def move_arguments(self) -> float:
        """Returns the CPU time that it took."""
        cpu_before = time.process_time()
        self._runner.move_arguments()
        return time.process_time() - cpu_before

    def first_run(self, outputs_path: str | None, check_outputs: bool) -> tuple[float, int | None, list[Notice]]:
        """Times one run and then looks at its outputs, which spares a slow module a second one."""
        self._group.from_first(None)
        seconds, outputs = self._runner.run_once(contextlib.nullcontext)
        peak, warnings = self._meter.finish()
        if outputs_path:
            self._save(outputs_path, "outputs", iter(outputs))
        warnings += output_warnings(self._source.structure.outputs, outputs) if check_outputs else []
        # The profiler's memory is measured from the peak of the runs alone.
        del outputs
        memory.reset_peak()
        return seconds, peak, warnings

    def dump_inputs(self, path: str) -> None:
        self._save(path, "arguments", self._argument_values()[0])

    def profile(self, most_runs: int, path: str, too_slow: float | None) -> list[float]:
        if self._plugin and not self._plugin.has_profiler:
            raise Failure("unsupported", "the plugin has no profiler.")
        devices = len(self._local_devices())
        planned = self._plan["planned_memory"] * devices
        optimized = self._compiled.structure
        too_slow = too_slow if self._backend.name == "cpu" and self._group.size == 1 else None
        agree = self._group.from_first
        xspace, times = profiling.record(self._runner, optimized, devices, most_runs, planned, agree, too_slow)
        Path(path).write_bytes(xspace)
        return times

    def from_first_rank(self, value: Any) -> Any:
        return self._group.from_first(value)

    def to_first_rank(self, path: str) -> None:
        """Rank 0 gets each rank's file, as PATH.RANK. The ranks then leave their group."""
        for rank, data in enumerate(self._group.to_first(Path(path).read_bytes())):
            Path(f"{path}.{rank}").write_bytes(data)
        self._group.leave()

    def extract(self, op: str) -> str:
        text = str(extract(with_constants(self._compiled.parsed), op))
        return xla.print_hlo(xla.hlo_from_text(text), large_constants=True)

    def write_portable(self, path: str) -> str:
        data, format = portable_form(self._source, self._needed)
        Path(path).write_bytes(data)
        return format

    def call_model(self, module: str, function: str, options: dict[str, Any]) -> Any:
        """A function of models/, which needs no other command before it."""
        return call_model(module, function, options)

    def exchange(self, step: str, **arguments: Any) -> Any:
        """Converts arguments and outputs for hlo_runner_main, which compiles the module itself."""
        return getattr(Exchange(self._source, self._needed), step)(**arguments)

    def _argument_values(self) -> tuple[Iterator[list[np.ndarray]], list[Notice]]:
        mode, seed, path, label = self._argument_source
        splits = self._splits("arguments")
        if path:
            return arguments.from_file(path, label, self._source.kept_arguments, splits, self._needed), []
        return arguments.generate(self._source.structure, splits, self._needed, mode, seed)

    def _splits(self, which: str) -> list[Split]:
        executable = self._compiled.executable
        shardings = executable.get_parameter_shardings if which == "arguments" else executable.get_output_shardings
        return splits_of(which, self._source, self._compiled.structure, shardings(), self._needed)

    def _save(self, path: str, which: str, values: Iterator[list[Any]]) -> None:
        pairs = (
            (split, each) for split, each in zip(self._splits(which), values, strict=True) if not split.whole.is_token
        )
        npz.save(path, ((split.join(each, self._needed.partitions), split.whole) for split, each in pairs))

    def _local_devices(self) -> list[xla.Device]:
        return [self._backend.devices[at] for at in self._backend.local]
