"""The recorded traces that trace_speed reads, and how they are enlarged."""

import dataclasses
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.trace.xspaces import XLine, XSpace, field, varint

MILLION = 1_000_000
CPU_LOOP = """
import sys, jax, jax.numpy as jnp
def step(index, x):
    return jnp.tanh(x @ x.T) + x.sum(axis=0) / (index + 1)
loop = jax.jit(lambda x: jax.lax.fori_loop(0, 5000, step, x))
x = loop(jnp.ones((32, 32))).block_until_ready()
options = jax.profiler.ProfileOptions()
options.python_tracer_level = 0
with jax.profiler.trace(sys.argv[1], profiler_options=options):
    for _ in range(20):
        loop(x).block_until_ready()
"""
# Stats that tie events together, so that each repeat needs values of its own.
_IDS = {b"correlation_id", b"run_id", b"_p", b"_c", b"group_id", b"step_num"}
_PLACEHOLDER = -0x1234_5678_9ABC_DEF1  # its varint has the greatest length, ten bytes
_BATCH_BYTES = 1 << 22


@dataclasses.dataclass(frozen=True)
class Shape:
    description: str
    source: str | None  # in the corpus: a program to record, or a device's trace

    @property
    def on_device(self) -> bool:
        return bool(self.source and self.source.endswith(".pb"))


SHAPES = {
    "train": Shape("20 steps of a Flax model, with jax.profiler.trace's defaults", "programs/train.py"),
    "cpu_loop": Shape("100,000 steps of a loop on the CPU, with the Python tracer off", None),
    "rocm": Shape("JAX on eight MI300", "traces/rocm_conv_jax08.xplane.pb"),
    "cuda": Shape("TensorFlow on CUDA", "traces/cuda_tf_multi_gpu.xplane.pb"),
    "tpu": Shape("inference on four TPU v6e", "traces/tpu_v6e_inference.xplane.pb"),
}


def write_traces(shape: Shape, corpus: Path | None, flax_python: str, usual: Path, tenfold: Path) -> None:
    source = corpus / shape.source if corpus and shape.source else None
    if source and shape.on_device:
        recorded = source.read_bytes()
        usual.write_bytes(enlarged(recorded, MILLION))
        tenfold.write_bytes(enlarged(recorded, 10 * MILLION))
        return
    with tempfile.TemporaryDirectory() as logs:
        program = [flax_python, "-B", str(source)] if source else [sys.executable, "-c", CPU_LOOP]
        subprocess.run(
            [*program, logs], check=True, stdout=subprocess.DEVNULL, env=os.environ | {"JAX_PLATFORMS": "cpu"}
        )
        recorded = next(Path(logs).rglob("*.xplane.pb")).read_bytes()
    usual.write_bytes(recorded)
    tenfold.write_bytes(enlarged(recorded, None))


def enlarged(recorded: bytes, device_events: int | None) -> bytes:
    """The trace played again and again until it has that many kernels or ops, or else ten times.

    The host's lines and the derived ones stop at that many events too: in a short trace they outnumber the kernels
    up to 14 times. Metadata, stats, empty planes and the events' order and encoding stay as they were recorded.
    """
    space = XSpace.FromString(recorded)
    lines = [(plane, line) for plane in space.planes for line in plane.lines if line.events]
    repeats = other_repeats = 10
    if device_events:
        work = sum(len(line.events) for _, line in lines if line.name.startswith((b"Stream #", b"XLA Ops")))
        others = sum(len(line.events) for plane, line in lines if not _is_devices_own(plane, line))
        repeats, other_repeats = math.ceil(device_events / work), math.ceil(device_events / max(work, others))
    origin_ns = min(line.timestamp_ns for _, line in lines)
    period_ps = max(
        (line.timestamp_ns - origin_ns) * 1000 + event.offset_ps + event.duration_ps
        for _, line in lines
        for event in line.events
    )
    planes = []
    for plane in space.planes:
        names = {entry.key: entry.value.name for entry in plane.stat_metadata}
        steps = {key: 1 << 14 for key, name in names.items() if name in _IDS}
        steps |= {key: period_ps for key, name in names.items() if name == b"device_offset_ps"}
        parts = [
            field(3, _repeated(line, repeats if _is_devices_own(plane, line) else other_repeats, period_ps, steps))
            for line in plane.lines
        ]
        planes.append(field(1, _with_fields(plane, "lines", parts)))
    space.ClearField("planes")
    return b"".join([*planes, space.SerializeToString()])


def _is_devices_own(plane, line) -> bool:
    return plane.name.startswith(b"/device:TPU") or line.name.startswith(b"Stream #")


def _repeated(line, repeats: int, period_ps: int, stat_steps: dict[int, int]) -> bytes:
    """Writes each repeat's values over placeholders, as padded varints, which protobuf then encodes as usual."""
    values, steps = [], []
    for event in line.events:
        values.append(event.offset_ps)
        steps.append(period_ps)
        event.offset_ps = _PLACEHOLDER
        for stat in event.stats:
            if stat.metadata_id in stat_steps and (kind := stat.WhichOneof("value")).endswith("int64_value"):
                values.append(getattr(stat, kind) % 2**64)
                steps.append(stat_steps[stat.metadata_id])
                setattr(stat, kind, _PLACEHOLDER % 2**64 if kind == "uint64_value" else _PLACEHOLDER)
    template = XLine(events=line.events).SerializeToString()
    places = np.array([found.start() for found in re.finditer(re.escape(varint(_PLACEHOLDER)), template)], int)
    first, step = np.array([value % 2**64 for value in values], np.uint64), np.array(steps, np.uint64)
    parts = []
    batches = min(repeats, 1 + len(template) * repeats // _BATCH_BYTES)
    for batch in np.array_split(np.arange(repeats, dtype=np.uint64), batches):
        copies = np.frombuffer(template, np.uint8)[None].repeat(len(batch), axis=0)
        moved = first + batch[:, None] * step
        for index in range(10):
            copies[:, places + index] = (moved >> 7 * index).astype(np.uint8) & 0x7F | (0x80 if index < 9 else 0)
        parts.append(XLine.FromString(copies.tobytes()).SerializeToString())
    return _with_fields(line, "events", parts)


def _with_fields(message, name: str, parts: list[bytes]) -> bytes:
    """The message with serialized `parts` in the place of one repeated field."""
    message.ClearField(name)
    number = message.DESCRIPTOR.fields_by_name[name].number
    before = {own.name: value for own, value in message.ListFields() if own.number < number}
    for key in before:
        message.ClearField(key)
    return b"".join([type(message)(**before).SerializeToString(), *parts, message.SerializeToString()])
