"""Events as columns for pandas. A text column only points at strings that its events share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xla_bench.trace.model import PS_PER_SECOND, Activity, DeviceTrace, Trace

_TEXTS: dict[str, Callable[[Activity], str | None]] = {
    "op": lambda activity: activity.op,
    "kernel": lambda activity: activity.kernel,
    "category": lambda activity: activity.category,
    "module": lambda activity: activity.module,
    "program": lambda activity: activity.program or None,
    "scope": lambda activity: activity.facts.scope,
    "source": lambda activity: activity.facts.source,
}
_TIMES = ("start", "duration", "self_time")


def event_columns(traces: Mapping[str, Trace]) -> dict[str, NDArray[Any]]:
    count = sum(len(device.events) for trace in traces.values() for device in trace.devices)
    columns = {name: np.empty(count, object) for name in ("trace", "device", "lane", *_TEXTS)}
    columns |= {name: np.empty(count) for name in _TIMES}
    first = 0
    for name, trace in traces.items():
        texts = {key: trace.column(text_of, object) for key, text_of in _TEXTS.items()}
        for device in trace.devices:
            rows = slice(first, first := first + len(device.events))
            for key, values in {"trace": name, **_device_columns(device, texts)}.items():
                columns[key][rows] = values
    return columns


def _device_columns(device: DeviceTrace, texts: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    events = device.events
    return {
        "device": device.name,
        "lane": np.array(device.lanes, object)[events.lane],
        **{key: values[events.activity] for key, values in texts.items()},
        **{key: getattr(events, key) / PS_PER_SECOND for key in _TIMES},
    }
