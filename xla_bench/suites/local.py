"""Runs jobs on this machine: one on each free device, each from a thread that supervises its children."""

import collections
import contextlib
import dataclasses
import os
import queue
import threading
from collections.abc import Callable, Sequence

import psutil

from xla_bench.jobs.job import Progress
from xla_bench.results.model import Benchmark
from xla_bench.suites.durations import expected_seconds
from xla_bench.suites.pools import Pool, retry_pause, try_locks, waiting_for
from xla_bench.suites.prepared import PreparedJob
from xla_bench.suites.scheduler import Demand, Scheduler, Start, best_order
from xla_bench.suites.watcher import Watcher

Run = Callable[[PreparedJob, Progress], Benchmark]
Keep = Callable[[Benchmark], bool]  # says whether to go on


class _Cancelled(BaseException):
    pass


def run_here(jobs: Sequence[PreparedJob], run: Run, keep: Keep, watcher: Watcher) -> None:
    """One pool at a time, because the compiler of a GPU's job would disturb a job that is timed on the CPU."""
    by_pool: dict[Pool, list[PreparedJob]] = collections.defaultdict(list)
    for ready in jobs:
        assert ready.pool is not None
        by_pool[ready.pool].append(ready)
    for pool, own in by_pool.items():
        if not _PoolRun(pool, own, run, watcher).until_done(keep):
            return


class _PoolRun:
    def __init__(self, pool: Pool, jobs: Sequence[PreparedJob], run: Run, watcher: Watcher) -> None:
        self._pool, self._run, self._watcher = pool, run, watcher
        self._jobs = {ready.id: ready for ready in jobs}
        seconds = expected_seconds(jobs)
        demands = [Demand(ready.id, pool.slots_for(ready.devices), seconds[ready.id]) for ready in jobs]
        self._scheduler = Scheduler(best_order(demands, len(pool.slots)), len(pool.slots))
        self._locks: dict[int, contextlib.ExitStack] = {}
        self._threads: dict[Start, threading.Thread] = {}
        self._ended: queue.SimpleQueue[tuple[Start, Benchmark | BaseException]] = queue.SimpleQueue()
        self._cancelled = threading.Event()

    def until_done(self, keep: Keep) -> bool:
        """After `keep` has said to stop, the jobs that are running still finish."""
        going_on = True
        try:
            while self._threads or (going_on and self._scheduler.has_waiting):
                if going_on and self._scheduler.has_waiting:
                    self._start_what_fits()
                self._unlock_idle()
                try:
                    start, outcome = self._ended.get(timeout=retry_pause())
                except queue.Empty:
                    continue
                self._threads.pop(start).join()
                self._scheduler.release(start)
                if isinstance(outcome, BaseException):
                    raise outcome
                going_on &= keep(outcome)
        finally:
            self._end_running_jobs()
            for held in self._locks.values():
                held.close()
        return going_on

    def _start_what_fits(self) -> None:
        slots = self._pool.slots
        for index in sorted(self._scheduler.idle - self._locks.keys()):
            if held := try_locks(slots[index].locks):
                self._locks[index] = held
        taken = [slots[index] for index in sorted(self._scheduler.idle - self._locks.keys())]
        for start in self._scheduler.take(self._locks):
            self._watcher.started(start.demand.id, " ".join(slots[index].label for index in start.devices))
            thread = threading.Thread(target=self._work, args=(start,), daemon=True)
            self._threads[start] = thread
            thread.start()
        self._watcher.step("", waiting_for(taken) if taken and self._scheduler.has_waiting else None)

    def _unlock_idle(self) -> None:
        for index in self._scheduler.idle & self._locks.keys():
            self._locks.pop(index).close()

    def _work(self, start: Start) -> None:
        ready = self._jobs[start.demand.id]
        slots = [self._pool.slots[index] for index in start.devices]

        def progress(doing: str) -> None:
            if self._cancelled.is_set():
                raise _Cancelled
            self._watcher.step(ready.id, doing)

        try:
            if slots[0].cores:
                os.sched_setaffinity(0, slots[0].cores)  # of this thread alone, and so of its children
            positions = tuple(slot.position for slot in slots if slot.position is not None)
            placed = dataclasses.replace(ready, job=ready.job.with_runtime(devices=positions or None))
            self._ended.put((start, self._run(placed, progress)))
        except BaseException as error:
            self._ended.put((start, error))

    def _end_running_jobs(self) -> None:
        """A thread cannot be interrupted, but it returns once its child is dead."""
        self._cancelled.set()
        for thread in self._threads.values():
            while thread.is_alive():
                for child in psutil.Process().children():
                    with contextlib.suppress(psutil.Error):
                        child.kill()
                thread.join(0.1)
