"""The logic of ab, bisect and tune, with simulated machines in place of processes."""

import functools
import math
import random
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xla_bench.experiments.bisection import find_boundary
from xla_bench.experiments.racing import Disqualified, search
from xla_bench.measure.interleaving import paired_log_ratio, until_ratio_precise
from xla_bench.measure.sampling import Samples, take_samples


class DriftingMachine:
    """Its speed wanders by a factor of two, and now and then a run is held up."""

    def __init__(self, seed):
        self.now, self.rng = 0.0, random.Random(seed)

    def runner(self, seconds):
        def once():
            taken = seconds * (1.5 + 0.5 * math.sin(self.now * 9)) * (5 if self.rng.random() < 0.05 else 1)
            self.now += taken
            return taken

        return lambda count: [once() for _ in range(count)]

    def interleave(self, base, head, repeats=None):
        rule = functools.partial(until_ratio_precise, seconds=1, precision=lambda _: 0.0, repeats=repeats)
        return take_samples([self.runner(base), self.runner(head)], rule, [base, head], self.rng, lambda: self.now)


def test_drift_hits_both_sides_alike():
    ratios = [math.exp(paired_log_ratio(DriftingMachine(seed).interleave(0.002, 0.00206))) for seed in range(40)]
    assert sum(ratios) / 40 == pytest.approx(1.03, abs=0.004)
    assert all(1.0 < ratio < 1.06 for ratio in ratios)


def runs_beside_bursts(seed, base, head):
    """Twelve rounds. In six of them on average, a burst holds up each run by up to twice."""
    rng = random.Random(seed)
    bursts = [rng.random() < 0.5 for _ in range(12)]

    def run(seconds, in_burst):
        return seconds * rng.gauss(1, 0.015) * (rng.uniform(1.3, 2) if in_burst else 1)

    return Samples([], [[[run(seconds, each), run(seconds, each)] for each in bursts] for seconds in (base, head)])


def test_long_runs_beside_bursts_give_the_true_ratio_more_steadily_than_their_median():
    long, short = (
        [paired_log_ratio(runs_beside_bursts(seed, seconds, 1.01 * seconds)) for seed in range(400)]
        for seconds in (0.03, 0.003)
    )
    assert math.exp(statistics.median(long)) == pytest.approx(1.01, abs=0.001)
    long_error, short_error = (statistics.median(abs(value - 0.01) for value in each) for each in (long, short))
    assert long_error < 0.9 * short_error


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.floats(0.02, 1)] * 2), min_size=1, max_size=30), st.floats(1, 10))
def test_the_ratio_of_long_runs_favours_neither_side_and_follows_a_slowdown(times, factor):
    base, head = ([[seconds] for seconds in side] for side in zip(*times, strict=True))
    ratio = paired_log_ratio(Samples([], [base, head]))
    assert paired_log_ratio(Samples([], [head, base])) == pytest.approx(-ratio, abs=1e-6)
    slower = [[factor * seconds] for (seconds,) in head]
    assert paired_log_ratio(Samples([], [base, slower])) == pytest.approx(ratio + math.log(factor), abs=1e-6)


def test_a_slowdown_of_most_long_runs_is_not_weighted_away():
    head = [[0.03 if number % 3 == 0 else 0.036 + number * 1e-5] for number in range(30)]
    assert math.exp(paired_log_ratio(Samples([], [[[0.03]] * 30, head]))) == pytest.approx(1.2, abs=0.01)


@pytest.mark.parametrize("repeats", [1, 7, 100])
def test_a_fixed_count_of_runs_is_kept_to(repeats):
    timed = DriftingMachine(0).interleave(1e-5, 0.1, repeats=repeats)
    assert len(timed.times(0)) == len(timed.times(1)) == repeats


@settings(derandomize=True, deadline=None)
@given(st.data(), st.integers(2, 80))
def test_bisection_brackets_the_first_bad_as_closely_as_skips_allow(data, count):
    first_bad = data.draw(st.integers(1, count - 1))
    skips = data.draw(st.sets(st.integers(0, count - 1))) - {0, count - 1}
    asked = []

    def judge(name):
        asked.append(name)
        return "skip" if int(name) in skips else "bad" if int(name) >= first_bad else "good"

    found = find_boundary([str(index) for index in range(count)], judge)
    usable = set(range(count)) - skips
    assert int(found.last_good) == max(index for index in usable if index < first_bad)
    assert int(found.first_bad) == min(index for index in usable if index >= first_bad)
    assert set(map(int, found.skipped)) <= skips and len(asked) == len(set(asked))
    assert skips or len(asked) <= math.ceil(math.log2(count))


def test_a_long_stretch_that_does_not_build_is_not_walked_through():
    asked = []

    def judge(name):
        asked.append(name)
        return "skip" if 400 <= int(name) < 600 else "bad" if int(name) >= 900 else "good"

    assert find_boundary([str(index) for index in range(1000)], judge).first_bad == "900"
    assert len(asked) <= 14


def raced(effects, values, seed=0):
    rng = random.Random(seed)

    def measure(setting):
        if "--wrong=1" in setting:
            raise Disqualified("wrong_output", "it differs")
        return rng.gauss(0, 0.005) + sum(math.log(ratio) for flags, ratio in effects.items() if {*flags} <= {*setting})

    entries = search(values, measure, threshold=0.01)
    chosen = [set(entry.setting) for entry in entries if entry.outcome == "chosen"]
    return chosen, {entry.setting: entry for entry in entries}


MANY = {name: ["1", "2"] for name in ("a", "b", "c", "d", "e", "wrong")}


@pytest.mark.parametrize("seed", range(10))
def test_flags_that_help_are_combined_and_losers_drop_after_one_pair(seed):
    effects = {("--a=1",): 0.9, ("--a=2",): 0.7, ("--c=1",): 0.93, ("--d=1",): 1.5, ("--wrong=1",): 0.1}
    chosen, entries = raced(effects, MANY, seed)
    assert chosen == [{"--a=2", "--c=1"}]
    assert len(entries["--d=1",].log_ratios) == 1 and entries["--wrong=1",].outcome == "wrong_output"


def test_a_small_grid_finds_flags_that_help_only_together():
    assert raced({("--a=1", "--b=1"): 0.8}, {"a": ["1"], "b": ["1"], "c": ["1"]})[0] == [{"--a=1", "--b=1"}]


def test_nothing_is_chosen_when_no_flag_matters():
    assert sum(bool(raced({}, MANY, seed)[0]) for seed in range(50)) <= 1
