import pytest

from tests.verdicts.records import benchmark, op, times
from xla_bench.experiments.steady_ops import steady_profile
from xla_bench.measure.measurement import OpProfile
from xla_bench.results.comparison import Comparison
from xla_bench.results.model import Setup
from xla_bench.verdicts.as_compared import as_compared


def profile(speed, **seconds):
    return OpProfile([op(name, time * speed, median_time=time * speed) for name, time in seconds.items()], 1, 0.0, 0.0)


def growth(base, head, base_time, ratio, backend="cpu"):
    sides = (
        benchmark(setup=Setup(backend=backend), metrics={"wall_time": times(1)}, ops=own.ops, profiled_runs=1)
        for own in map(steady_profile, (base, head))
    )
    row = Comparison(id="", metric="wall_time", verdict="", base=base_time, head=base_time * ratio, interval=(1, 2))
    before, after = as_compared(*sides, [row])
    return {old.name: new.median_time / old.median_time for old, new in zip(before.ops, after.ops, strict=True)}


def test_the_machines_drift_between_profiles_is_not_laid_to_the_ops():
    base = [profile(speed, dot=7, tanh=3) for speed in (1.0, 1.1, 1.5)]
    head = [profile(0.9, dot=7, tanh=3.3), profile(1, dot=7, tanh=3.3), profile(1, dot=7, tanh=9)]
    assert growth(base, head, 10, 1.03) == pytest.approx({"dot": 1, "tanh": 1.1})


@pytest.mark.parametrize(("backend", "ratio"), [("cuda", 1.03), ("cpu", 2.0)])
def test_a_slowdown_outside_the_ops_is_not_laid_to_them(backend, ratio):
    same = [profile(1, dot=7)]
    assert growth(same, same, 7, ratio, backend) == pytest.approx({"dot": 1})
