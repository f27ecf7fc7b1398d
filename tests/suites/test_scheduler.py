import collections
import contextlib
import threading
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.suites.simulation import simulated_jobs
from xla_bench.suites.local import run_here
from xla_bench.suites.pools import try_locks
from xla_bench.suites.prepared import unmeasured
from xla_bench.suites.scheduler import Demand, Scheduler, best_order, total_time
from xla_bench.suites.watcher import Watcher


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@st.composite
def workloads(draw, most_jobs=30):
    devices = draw(st.integers(1, 9))
    shapes = draw(st.lists(st.tuples(st.integers(1, devices), st.floats(0, 100)), max_size=most_jobs))
    return devices, [Demand(str(number), *shape) for number, shape in enumerate(shapes)]


@seeded(300)
@given(workloads(), st.randoms(use_true_random=True) | st.randoms())
def test_no_device_is_shared_and_each_job_runs_once_in_whatever_order_jobs_end(workload, random):
    devices, demands = workload
    scheduler = Scheduler(best_order(demands, devices), devices)
    running, started = [], []
    while scheduler.has_waiting or running:
        # Another process may hold some of the devices.
        usable = {device for device in range(devices) if random.random() < 0.7}
        starts = scheduler.take(usable)
        assert all(set(start.devices) <= usable for start in starts)
        starts += scheduler.take(range(devices)) if not running else []
        running += starts
        started += [start.demand for start in starts]
        in_use = [device for start in running for device in start.devices]
        assert len(in_use) == len(set(in_use))
        assert all(len(start.devices) == start.demand.devices for start in running)
        scheduler.release(running.pop(random.randrange(len(running))))
    assert collections.Counter(started) == collections.Counter(demands)


@seeded(25)
@given(workloads(most_jobs=12))
def test_real_threads_and_locks_keep_those_promises_too(workload):
    devices, demands = workload
    jobs = simulated_jobs(demands, devices)
    guard, in_use, ran = threading.Lock(), set(), []

    def run(ready, progress):
        own = set(ready.job.runtime.devices)
        with guard:
            assert len(own) == ready.devices and not own & in_use
            in_use.update(own)
        assert all(try_locks(ready.pool.slots[device].locks) is None for device in own)
        time.sleep(0.002)
        with guard:
            in_use.difference_update(own)
        return unmeasured(ready.planned, "ok", "")

    run_here(jobs, run, lambda benchmark: ran.append(benchmark.id) is None, Watcher())
    assert sorted(ran) == sorted(demand.id for demand in demands)
    for slot in jobs[0].pool.slots if jobs else ():
        with try_locks(slot.locks) or contextlib.nullcontext() as held:
            assert held is not None


@seeded(100)
@given(st.lists(st.floats(0.1, 100), min_size=1, max_size=40), st.integers(1, 8))
def test_jobs_of_one_device_go_longest_first_and_leave_no_device_idle(seconds, devices):
    order = best_order([Demand(str(number), 1, each) for number, each in enumerate(seconds)], devices)
    assert [demand.seconds for demand in order] == sorted(seconds, reverse=True)
    assert total_time(order, devices) <= sum(seconds) / devices + max(seconds)


def test_a_long_narrow_job_does_not_wait_for_the_wide_ones():
    demands = [Demand("long", 1, 100), *(Demand(f"pair {number}", 2, 10) for number in range(10))]
    assert total_time(best_order(demands, 4), 4) == 100


def test_a_pair_of_devices_is_an_aligned_one():
    scheduler = Scheduler([Demand("pair", 2, 1)], 4)
    assert scheduler.take([1, 2]) == []
    assert [start.devices for start in scheduler.take([1, 2, 3])] == [(2, 3)]
