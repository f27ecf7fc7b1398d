"""Reads the xspace files of one profile, one for each host, into a trace."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from xla_bench.results.model import Notice
from xla_bench.trace import host as host_plane
from xla_bench.trace.accelerators import AcceleratorReader, is_accelerator, is_derived, work_lines
from xla_bench.trace.activities import Catalog, Modules
from xla_bench.trace.model import DeviceTrace, Host, Role, Trace
from xla_bench.trace.xspace import Line, XSpace, open_xspace

# A line's timestamp counts from the profile's start or, in older traces, from 1970.
_EPOCH_FROM_NS = 10**15
_DAY_NS = 86_400 * 10**9
_DROPPED = re.compile(r"dropped|truncat|reaches max|buffer (is )?full", re.I)


def load_trace(
    paths: Sequence[Path], optimized_module: bytes | None = None, progress: Callable[[str], None] = lambda _: None
) -> Trace:
    """`optimized_module`, a serialized HloModuleProto, describes the ops of a program that the trace lacks."""
    loader = _Loader(optimized_module, progress)
    for path in paths:
        progress(f"reading {path.name}")
        with open_xspace(path) as space:
            loader.add(path, space)
    devices = loader.devices
    if len(loader.hosts) > 1:
        devices = [dataclasses.replace(own, name=f"{loader.hosts[own.host].name}/{own.name}") for own in devices]
    trace = Trace(loader.hosts, devices, loader.catalog.activities, list(dict.fromkeys(loader.warnings)))
    trace.warnings.extend(_command_buffer_warnings(trace))
    if not devices:
        trace.warnings.append(_no_device_warning(loader.saw_device_plane))
    return trace


class _Loader:
    def __init__(self, optimized_module: bytes | None, progress: Callable[[str], None]) -> None:
        self.progress = progress
        self.optimized_module = optimized_module
        self.catalog = Catalog()
        self.hosts: list[Host] = []
        self.devices: list[DeviceTrace] = []
        self.warnings: list[Notice] = []
        self.saw_device_plane = False
        self.epoch_ns: int | None = None

    def add(self, path: Path, space: XSpace) -> None:
        index, origin_ns = len(self.hosts), self._origin_ns(space)
        modules = Modules(space, self.optimized_module)
        self.warnings += _profiler_notices(space)
        threads = space.plane(host_plane.HOST_PLANE)
        accelerators = list(filter(is_accelerator, space.planes))
        self.saw_device_plane |= bool(accelerators)
        working = list(filter(work_lines, accelerators))
        self._report(path, threads.lines if threads else [], "the host")
        timed = host_plane.host_events(threads, origin_ns, for_cpu_ops=not working) if threads else None
        reader = AcceleratorReader(index, origin_ns, self.catalog, modules, timed)
        devices, unplaced = [], 0
        for plane in working:
            self._report(path, work_lines(plane), plane.name.removeprefix("/device:"))
            device, lost = reader.read(plane)
            devices += [device] if len(device.events) else []
            unplaced += lost
        if threads and timed and len(rows := host_plane.cpu_op_rows(timed)):
            if working:
                self._warn("cpu_ops_left_out", f"{len(rows):,} ops ran on the CPU backend, and are in no table.")
            else:
                devices = host_plane.read_cpu_devices(threads, timed, rows, index, self.catalog, modules)
                unplaced += timed.unplaced
        if unplaced:
            self._warn(
                "unplaced_events", f"{unplaced:,} events of {path.name} have no possible time, and are left out."
            )
        self.devices += devices
        self.hosts.append(host_plane.read_host(self._host_name(path, space), space, timed, modules))

    def _report(self, path: Path, lines: list[Line], owner: str) -> None:
        self.progress(f"reading {path.name}: {sum(len(line.starts) for line in lines):,} events of {owner}")

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def _host_name(self, path: Path, space: XSpace) -> str:
        name = path.name.partition(".xplane")[0] or next(iter(space.hostnames), "host")
        return f"{name}#{len(self.hosts)}" if any(host.name == name for host in self.hosts) else name

    def _origin_ns(self, space: XSpace) -> int:
        """The line timestamp that is time 0: the start of the first host's profile."""
        lines = [line for plane in space.planes for line in plane.lines if not is_derived(plane, line)]
        stamps = [line.timestamp_ns for line in lines if len(line.starts)]
        absolute = [stamp for stamp in stamps if stamp > _EPOCH_FROM_NS]
        bounds = host_plane.profile_bounds_ns(space)
        began = min(absolute) if absolute else bounds[0] if bounds else None
        if began is None:
            return 0
        self.epoch_ns = self.epoch_ns or began
        lead = began - self.epoch_ns if abs(began - self.epoch_ns) < _DAY_NS else 0
        return (began if absolute else 0) - lead


def _profiler_notices(space: XSpace) -> list[Notice]:
    dropped = [text for text in (*space.errors, *space.warnings) if _DROPPED.search(text)]
    dropped += [
        f"{plane.name} dropped {plane.stats['dropped_traces']!s} traces."
        for plane in space.planes
        if plane.stats.get("dropped_traces")
    ]
    dropped += [
        f"{plane.name} dropped trace buffers."
        for plane in filter(is_accelerator, space.planes)
        if any(raw.name == b"Trace Buffers Dropped" for raw in plane.raw_metadata.values())
    ]
    cut = "The trace was cut at the profiler's event limit, so counts and times are too low. Profile fewer runs."
    return [
        *(Notice(code="truncated", message=f"{cut} It says: {text}") for text in dropped),
        *(
            Notice(code=f"profiler_{kind}", message=f"The profiler reported: {text}")
            for kind, texts in (("error", space.errors), ("warning", space.warnings))
            for text in texts
            if text not in dropped
        ),
    ]


def _command_buffer_warnings(trace: Trace) -> list[Notice]:
    used = any(host.used_command_buffers for host in trace.hosts)
    # Not every profiler marks the kernels of a command buffer, or records them at all.
    hidden = trace.column(lambda own: own.in_command_buffer or (used and not own.op and own.role != Role.COPY), bool)
    unrecorded = used and (trace.roles == Role.COPY).all()
    if not (hidden.any() or unrecorded):
        return []
    time = sum(int(np.sum(own.events.self_time, where=hidden[own.events.activity])) for own in trace.devices)
    total = sum(int(own.events.self_time.sum()) for own in trace.devices)
    extent = f"of {time / max(total, 1):.0%} of the device time, which is listed by kernel"
    message = (
        f"Command buffers hide the ops {'and their kernels' if unrecorded else extent}."
        " To see them, profile with --xla_gpu_enable_command_buffer= (an empty value)."
    )
    return [Notice(code="command_buffers", message=message)]


def _no_device_warning(saw_device_plane: bool) -> Notice:
    cause = "The trace's device planes are empty" if saw_device_plane else "The trace has no device plane"
    message = (
        f"{cause} and it has no XLA CPU ops, so it cannot say how long a device or an op took."
        " Check that the device's profiler loaded, and that the work finished before the profile stopped."
    )
    if not saw_device_plane:
        message += " On a CPU, jax 0.7 needs host_tracer_level=3, and 0.4.30 --xla_cpu_enable_xprof_traceme=true."
    return Notice(code="no_device_events", message=message)
