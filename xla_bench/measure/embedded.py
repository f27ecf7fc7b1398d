"""Measures a job in one worker: compile, first run, warm-up, samples, and then the profile."""

import dataclasses
import functools
import importlib
import threading
import time
from collections.abc import Generator

from xla_bench.devices.gpu_state import GpuState, processes_on
from xla_bench.devices.gpus import Device
from xla_bench.engines.accelerators import usable_devices
from xla_bench.engines.embedded.session import Session, open_session
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.measure import ranks
from xla_bench.measure.gpu_monitor import states_under_load, with_gpu_states
from xla_bench.measure.measurement import Measurement, sampled_metric
from xla_bench.measure.profile import with_ops_of_command_buffers, with_profile
from xla_bench.measure.sampling import Sampler
from xla_bench.measure.warnings import LoadMark, load_warnings, sample_warnings
from xla_bench.results.model import Notice

_LOAD_SECONDS = 0.05


def measure_embedded(job: Job, files: JobFiles, progress: Progress) -> Generator[Measurement, None, None]:
    if job.compile_only:
        from xla_bench.measure.compiled import measure_compiled

        yield from measure_compiled(job, files, progress)
        return
    gpus = usable_devices(job.runtime)
    others = processes_on(gpus)
    # numpy and protobuf load here while jax loads in the worker.
    loading = threading.Thread(target=importlib.import_module, args=["xla_bench.trace.run_profile"])
    loading.start()
    with open_session(job, files, progress) as session:
        loading.join()
        from xla_bench.measure.compiled import compiled_measurement

        setup = session.start()
        yield Measurement(setup, session.description.optimized)
        known = compiled_measurement(session, setup, session.compile())
        yield known
        session.load_arguments()
        first = session.first_run(job.dump_outputs)
        samples, warnings = _sample(session, first.time)
        metrics = {"wall_time": sampled_metric(samples), "first_run_time": sampled_metric([first.time])}
        if first.peak_memory is not None:
            metrics["peak_memory"] = sampled_metric([first.peak_memory], "B")
        known = dataclasses.replace(known, metrics=metrics | known.metrics, warnings=session.warnings + warnings)
        yield known
        if setup.backend != "cpu" and not job.runtime.ranks:
            states = _gpu_states(session, gpus[: setup.device_count], metrics["wall_time"].value)
            known = with_gpu_states(known, states, others)
        if job.profile:
            known = with_profile(known, session, files)
        if job.runtime.ranks:
            known = ranks.gathered(known, session, files)
        yield known
    if not job.runtime.ranks:
        yield with_ops_of_command_buffers(known, job, files, progress)


def _sample(session: Session, first_run_time: float) -> tuple[list[float], list[Notice]]:
    link, place = session.link, session.job.runtime.ranks
    if place and place.task_id:
        link.announce("following rank 0")
        return ranks.follow(session), []
    run = functools.partial(ranks.lead, session) if place else session.run
    sampler = Sampler(run, time.monotonic, session.job.sampling, link.deadline)
    link.announce("warming up")
    cost = sampler.warm_up(first_run_time)
    load_before, cpu_before = LoadMark.now(), session.cpu_time
    samples = sampler.sample(cost, lambda taken: link.announce(f"timing run {taken + 1:,}"))
    if place:
        ranks.stop_followers(session, len(samples))
        # Other ranks on this host would count as other programs.
        return samples, sample_warnings(samples)
    return samples, sample_warnings(samples) + load_warnings(load_before, LoadMark.now(), session.cpu_time - cpu_before)


def _gpu_states(session: Session, gpus: list[Device], wall_time: float) -> list[GpuState]:
    session.link.allow(session.job.timeout)
    session.link.announce("reading the GPU's clocks")
    return states_under_load(gpus, lambda: session.run(max(1, min(int(_LOAD_SECONDS / wall_time), 500))))
