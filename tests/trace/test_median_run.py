import pytest

from tests.trace.xspaces import Space, of_op
from xla_bench.trace.run_profile import read_run_profile


def test_a_stall_in_one_run_is_in_no_ops_time_and_overlap_is_per_device(tmp_path):
    space = Space()
    host, gpus = space.plane("/host:CPU"), [space.gpu(0), space.gpu(1)]
    for at, stall in ((1000, 0), (2000, 500), (3000, 0)):
        host.event("python", "xla_bench_run", at, 900)
        for gpu, dot in zip(gpus, (90, 110), strict=True):
            gpu.event("Stream #1(Compute)", "dot", at, dot, **of_op("dot"))
            gpu.event("Stream #2(Compute)", "copy", at + 60, 60 + stall, **of_op("copy"))
    profile = read_run_profile(space.write(tmp_path / "host.xplane.pb"))
    median = profile.median_run
    times = {op.name: time for op, time in zip(profile.ops, median.op_times, strict=True)}
    assert times == pytest.approx({"dot": 100e-6, "copy": 60e-6})
    assert (median.busy_time, median.overlap_time) == pytest.approx((120e-6, 40e-6))
