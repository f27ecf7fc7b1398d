"""Running an executable, with nothing but the run inside the clock."""

from __future__ import annotations

import contextlib
import gc
import math
import resource
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from xla_bench.hlo.shapes import Leaf

from . import rewriting, stablehlo, xla
from .backend import Backend
from .compiling import Compiled

Usage = tuple[float, float, int]  # user time, system time, page faults
# Asking the kernel before and after a shorter run would disturb it, and it has no time for many page faults.
_LEAST_SECONDS_FOR_USAGE = 200e-6
# glibc maps a larger block by itself. Freeing a smaller one can change whether the module's own buffers fault.
_LARGEST_HEAP_BLOCK = 32 << 20


class Runner:
    """Give it arguments with `place` or `adopt` before running."""

    def __init__(self, compiled: Compiled, backend: Backend) -> None:
        self.before_each_run: Callable[[], None] = lambda: None
        self.platform = backend.name
        self._executable = compiled.executable
        self._devices = backend.devices
        self._local = backend.local
        self._leaves = compiled.structure.arguments
        self._donations = compiled.donations
        self._relayouts: dict[tuple[str, xla.Device], xla.Executable] = {}
        self._donated: dict[int, list[np.ndarray]] = {}
        self._carried: dict[int, int] = {}
        self._arguments: list[xla.Array] = []
        self._movable: list[int] = []
        self._fastest = math.inf
        # With no output to wait for, a token says when the run is over.
        self._needs_token = not compiled.structure.outputs

    def place(self, values: Iterable[list[np.ndarray]]) -> None:
        """Each argument's value on each device. Every run starts from these values."""
        for position, everywhere in enumerate(values):
            on_devices = [everywhere[at] for at in self._local]
            if position in self._donations:
                self._donated[position] = on_devices
                self._arguments.append(None)
            else:
                self._arguments.append(self._place(self._leaves[position], on_devices))
                if self.platform == "cpu" and _is_large_and_plain(self._leaves[position]):
                    self._movable.append(position)

    def adopt(self, arrays: list[xla.Array]) -> None:
        """Arrays that are on the devices already. A donated one is renewed from the output that took its buffer."""
        self._arguments = arrays
        self._carried = {position: output for position, output in self._donations.items() if output is not None}

    @property
    def kept_bytes(self) -> int:
        """What the host holds on to, to renew the donated arguments from."""
        return sum({id(piece): piece.nbytes for pieces in self._donated.values() for piece in pieces}.values())

    @property
    def movable_bytes(self) -> int:
        return sum(self._leaves[position].bytes for position in self._movable) * len(self._local)

    def move_arguments(self) -> None:
        """Copies the large arguments to other pages of memory, one at a time."""
        for position in self._movable:
            buffers = {shard.device: shard.data for shard in self._arguments[position].addressable_shards}
            values = [xla.to_host(buffers[self._devices[at]]) for at in self._local]
            self._arguments[position] = self._place(self._leaves[position], values)

    def time(self, count: int, around: Callable[[], AbstractContextManager[object]] | None = None) -> list[float]:
        gc.disable()
        try:
            return [self.run_once(around or contextlib.nullcontext)[0] for _ in range(count)]
        finally:
            gc.enable()

    def time_with_usage(self, count: int) -> tuple[list[float], list[Usage]]:
        """The usage covers what the clock covers, and so not the renewal or the freeing of buffers."""
        usage: list[Usage] = []

        @contextlib.contextmanager
        def counting() -> Iterator[None]:
            old = resource.getrusage(resource.RUSAGE_SELF)
            yield
            new = resource.getrusage(resource.RUSAGE_SELF)
            usage.append((new.ru_utime - old.ru_utime, new.ru_stime - old.ru_stime, new.ru_minflt - old.ru_minflt))

        is_counted = self.platform == "cpu" and self._fastest > _LEAST_SECONDS_FOR_USAGE
        times = self.time(count, counting if is_counted else None)
        self._fastest = min([self._fastest, *times])
        return times, usage

    def run_once(self, around: Callable[[], AbstractContextManager[object]]) -> tuple[float, list[list[xla.Array]]]:
        """The seconds from launch until all is ready, and each output's buffer on each device."""
        # XLA frees a donated buffer when it runs, so each run needs its own copy.
        for position, on_devices in self._donated.items():
            self._arguments[position] = self._place(self._leaves[position], on_devices)
        self.before_each_run()
        execute, arguments, clock = self._executable.execute_sharded, self._arguments, time.perf_counter_ns
        with around():
            started = clock()
            if self._needs_token:
                execute(arguments, True).consume_token().block_until_ready()
                outputs = []
            else:
                outputs = execute(arguments).disassemble_into_single_device_arrays()
                for output in outputs:
                    for buffer in output:
                        buffer.block_until_ready()
            ended = clock()
        for position, output_position in self._carried.items():
            self._arguments[position] = xla.gather(outputs[output_position], self._devices)
        return (ended - started) / 1e9, outputs

    def _place(self, leaf: Leaf, on_devices: list[np.ndarray]) -> xla.Array:
        # One transfer for each device: a transfer to several would send the first value to all of them.
        pairs = zip(on_devices, self._local, strict=True)
        placed = xla.gather([self._on_device(leaf, value, self._devices[at]) for value, at in pairs], self._devices)
        xla.block_until_ready([placed])
        return placed

    def _on_device(self, leaf: Leaf, value: np.ndarray, device: xla.Device) -> xla.Array:
        if leaf.is_row_major and not leaf.dynamic:
            return xla.put(value, device, leaf.on_host)
        # A transfer gives a static, row-major array. A small program turns that into what the module takes.
        if (leaf.text, device) not in self._relayouts:
            module = rewriting.relayout_to(leaf)
            mlir = stablehlo.to_bytes(stablehlo.from_hlo(xla.hlo_from_text(str(module)), module))
            self._relayouts[leaf.text, device] = xla.compile_mlir(device.client, [device], mlir, xla.CompileOptions())
        results = self._relayouts[leaf.text, device].execute_sharded([xla.put(value, device)])
        return results.disassemble_into_single_device_arrays()[0][0]


def _is_large_and_plain(leaf: Leaf) -> bool:
    is_plain = leaf.is_row_major and leaf.bits >= 8 and not (leaf.dynamic or leaf.on_host)
    return is_plain and leaf.bytes > _LARGEST_HEAP_BLOCK
