import numpy as np

from tests.trace.examples import COMPUTE, training_trace
from tests.trace.xspaces import US, Space
from xla_bench.trace.load import load_trace
from xla_bench.trace.timeline import build_timeline


def test_the_busiest_lanes_are_kept_each_device_with_its_hosts_work(tmp_path):
    trace = load_trace([training_trace().write(tmp_path / "t.xplane.pb")])
    whole = build_timeline(trace, max_events=1000)
    assert [count for lane in whole.lanes if not lane.is_host for count in lane.count] == [1] * 20
    small = build_timeline(trace, max_events=1000, max_lanes=1)
    assert [lane.name for lane in small.lanes] == [f"GPU:1 {COMPUTE}", "host, while GPU:1 is idle"]
    assert (small.omitted_lanes, small.event_count) == (5, 20)


def test_past_its_limit_a_lane_keeps_its_first_and_longest_events_and_counts_all(tmp_path):
    space = Space()
    gpu = space.gpu()
    durations = [500 if number in (700, 1500) else 1 for number in range(2000)]
    for start, duration in zip(np.cumsum([0, *durations]).tolist(), durations, strict=False):
        gpu.event(COMPUTE, "long" if duration > 1 else "short", start, duration)
    (lane,) = build_timeline(load_trace([space.write(tmp_path / "t.xplane.pb")]), max_events=120).lanes
    assert len(lane.start) <= 120
    assert (lane.count.sum(), (lane.end - lane.start).sum()) == (2000, sum(durations) * US)
    assert (lane.count[:50] == 1).all()
    single = [lane.labels[label].name for label in lane.label[lane.count == 1]]
    assert single.count("long") == 2
