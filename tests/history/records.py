"""Runs and histories made up for tests."""

import datetime
import hashlib
import random

import msgspec

from tests.verdicts.records import benchmark, exact, times
from xla_bench.devices.description import Accelerator, Cpu, Machine
from xla_bench.history import store
from xla_bench.history.entry import Origin, entry_of
from xla_bench.results.model import Result, Revision, Setup
from xla_bench.results.store import save_result

LAPTOP = Machine(hostname="one", cpu=Cpu(model="Ryzen 7", architecture="x86_64", logical_cores=8))
SERVER = Machine(cpu=Cpu(model="EPYC 9654"), accelerators=[Accelerator(backend="rocm", index=0, name="MI300X")])
FIRST_DAY = datetime.datetime(2025, 1, 1, 3, tzinfo=datetime.UTC)


def commit_of(day):
    return hashlib.sha1(str(day).encode()).hexdigest()


def timed(id="matmul", time=0.01, jax="0.10.2", memory=4096, processes=1, **fields):
    setup = Setup(engine="embedded", backend="cpu", device_count=1, versions={"jax": jax})
    metrics = {"wall_time": times(time, processes=processes), "planned_memory": exact(memory)}
    return benchmark(id, **{"setup": setup, "metrics": metrics, **fields})


def broken(id="matmul", error="out of memory.\n  Use a smaller batch."):
    return timed(id, status="failed", error=error, metrics={})


def run_on(day, *benchmarks, machine=LAPTOP, branch="main", complete=True):
    return msgspec.structs.replace(
        Result.new(machine, benchmarks or [timed()], ["xla-bench", "run", "my module.hlo"], complete),
        created=f"{FIRST_DAY + datetime.timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}",
        revision=Revision(commit=commit_of(day), branch=branch),
    )


def written(folder, result):
    save_result(result, folder)
    return folder


def noisy(count, level=0.01, noise=0.02, seed=0):
    rng = random.Random(seed)
    return [level * rng.lognormvariate(0, noise) for _ in range(count)]


def stored(history, results, **origin):
    """Adds the runs without their pages, which is quick."""
    store.start_history(history)
    for result in results:
        entry = entry_of(result, Origin(commit=result.revision.commit, **origin))
        with store.adding_run(history, entry, result):
            pass
    return history
