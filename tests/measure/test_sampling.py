"""The stopping rules, on a clock that only the runs advance."""

import itertools
import statistics

import numpy as np
import pytest

from xla_bench.jobs.job import Sampling
from xla_bench.measure.sampling import MOST_SAMPLES, median_interval, precision, take_samples, until_precise, until_warm
from xla_bench.measure.warnings import LoadMark, load_warnings, sample_warnings


class Machine:
    def __init__(self, times):
        self.times, self.now = iter(times), 0.0

    def run(self, count):
        times = list(itertools.islice(self.times, count))
        self.now += sum(times)
        return times

    def measure(self, first_run_time, deadline=float("inf"), **plan):
        plan, runs = Sampling(**plan), [self.run]
        warm = take_samples(runs, until_warm(plan.time_budget, deadline), [first_run_time], clock=lambda: self.now)
        return take_samples(runs, until_precise(plan, deadline - self.now), warm.costs, clock=lambda: self.now).times()


def noisy(seconds, spread, seed=0):
    return iter((seconds * np.random.default_rng(seed).lognormal(0, spread, 100_000)).tolist())


def codes(notices):
    return [notice.code for notice in notices]


def test_slow_early_runs_are_no_samples():
    assert set(Machine(itertools.chain([0.08, 0.05, 0.03, 0.02], itertools.repeat(0.01))).measure(0.1)) == {0.01}


def test_a_steady_module_stops_early_with_a_tight_interval():
    machine = Machine(noisy(0.002, 0.05))
    samples = machine.measure(0.002)
    assert precision(samples) <= 0.01 and machine.now < 1
    assert statistics.median(samples) == pytest.approx(0.002, rel=0.02)
    assert sample_warnings(samples) == []


def test_a_noisy_module_stops_at_the_budget_and_is_warned_of():
    machine = Machine(noisy(0.05, 0.4))
    assert codes(sample_warnings(machine.measure(0.05, time_budget=2))) == ["noisy"]
    assert 2 <= machine.now < 3


def test_a_fixed_count_is_kept_to_and_samples_have_a_cap():
    assert len(Machine(noisy(1e-5, 0.1)).measure(1e-5, num_repeats=777)) == 777
    assert len(Machine(noisy(1e-6, 2)).measure(1e-6)) == MOST_SAMPLES


def test_a_slow_module_gets_three_samples_unless_the_timeout_is_near():
    assert len(Machine(itertools.repeat(100)).measure(100)) == 3
    assert codes(sample_warnings(Machine(itertools.repeat(100)).measure(100, deadline=250))) == ["few_samples"]


@pytest.mark.parametrize("count", [6, 10, 31, 200])
def test_the_interval_covers_the_true_median(count):
    trials = np.random.default_rng(count).exponential(size=(2000, count)).tolist()
    covered = [low <= np.log(2) <= high for low, high in map(median_interval, trials)]
    assert 0.94 <= np.mean(covered) <= 0.995


def test_drift_is_told_from_noise():
    steady = list(itertools.islice(noisy(0.01, 0.02), 90))
    assert "drift" not in codes(sample_warnings(steady))
    assert "drift" in codes(sample_warnings([time * (1 + at / 500) for at, time in enumerate(steady)]))


def test_our_own_work_does_not_count_as_a_busy_machine():
    def warnings_with(own_seconds):
        return codes(load_warnings(LoadMark(0, 10, 0, cores=2), LoadMark(1, 12, own_seconds, cores=2)))

    assert warnings_with(1.9) == warnings_with(None) == []
    assert warnings_with(1.0) == ["busy_machine"]
