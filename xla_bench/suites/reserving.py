"""How many devices a job needs, and keeping other xla-bench processes off them while it runs alone."""

import contextlib
import dataclasses
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from xla_bench.devices.gpus import Device
from xla_bench.engines.accelerators import usable_devices
from xla_bench.engines.embedded.session import open_session
from xla_bench.jobs.job import Job, JobFiles, Progress, Runtime
from xla_bench.suites.pools import Slot, cpu_pool, retry_pause, slot_of, try_locks, waiting_for
from xla_bench.system.errors import XlaBenchError

# Text without any of these runs on one device, and needs no parser to say so.
_MANY_DEVICES = re.compile(
    rb"sharding|sdy\.|mesh|(num_partitions|num_replicas|replica_count) ?= ?(\d\d|[2-9])|all.(reduce|gather|to)|"
    rb"reduce.scatter|collective"
)


@contextlib.contextmanager
def reserving(jobs: Sequence[Job], say: Progress) -> Iterator[None]:
    """For a command that places no jobs itself. It waits for its accelerators, but shares a CPU that is taken."""
    # Ranks on one host would wait for each other forever.
    timed = [(job, usable_devices(job.runtime)) for job in jobs if not (job.compile_only or job.runtime.ranks)]
    slots = list(dict.fromkeys(slot for job, devices in timed for slot in _slots_of(job, devices)))
    with contextlib.ExitStack() as held:
        if slots:
            held.enter_context(_waiting_for(slots, say))
        if any(not devices for _, devices in timed):
            held.enter_context(_cores_if_free(say))
        yield


def devices_needed(job: Job, progress: Progress = lambda _: None) -> int:
    """A module that cannot be read gets one device, and reports its own error there."""
    least = (job.num_replicas or 1) * (job.num_partitions or 1)
    if job.program.format in ("hlo", "stablehlo") and not _MANY_DEVICES.search(job.program.data):
        return least
    progress(f"counting the devices of {job.program.name}")
    # A launcher's container would not see the scratch folder, so our own jax reads the module then.
    python = None if job.runtime.launcher else job.runtime.python
    reader = dataclasses.replace(job, runtime=Runtime(backend="cpu", python=python))
    try:
        with tempfile.TemporaryDirectory() as folder, open_session(reader, JobFiles.of(job, Path(folder))) as session:
            return session.description.devices
    except XlaBenchError:
        return least


def _slots_of(job: Job, devices: Sequence[Device]) -> list[Slot]:
    is_open = job.runtime.devices is None and len(devices) > 1 and job.program.data
    return [slot_of(device) for device in devices[: devices_needed(job) if is_open else None]]


def _waiting_for(slots: Sequence[Slot], say: Progress) -> contextlib.ExitStack:
    names = sorted({name for slot in slots for name in slot.locks})
    if (held := try_locks(names)) is None:
        say(waiting_for(slots))
    while held is None:
        time.sleep(retry_pause())
        held = try_locks(names)
    return held


def _cores_if_free(say: Progress) -> contextlib.ExitStack:
    """Someone at a prompt should not have to wait for a night's suite, and the result notes a busy machine."""
    try:
        held = try_locks(cpu_pool(None).slots[0].locks)
    except XlaBenchError:
        return contextlib.ExitStack()
    if held is None:
        say("warning: another xla-bench is timing on these cores, so each will disturb the other.")
    return held or contextlib.ExitStack()
