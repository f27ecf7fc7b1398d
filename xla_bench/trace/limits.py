"""What a trace's devices are, and how fast they can be."""

import dataclasses
import math

from xla_bench.devices.device_specs import DeviceSpec, find_spec, spec_of_hardware
from xla_bench.hlo.op_facts import OpFacts
from xla_bench.trace.model import DeviceTrace, Trace


@dataclasses.dataclass(frozen=True)
class Peaks:
    kind: str | None = None
    spec: DeviceSpec | None = None
    flops: float | None = None  # for every type, in place of the spec's
    bandwidth: float | None = None

    def peak_flops(self, facts: OpFacts) -> float | None:
        if self.flops or not (self.spec and facts.dtype):
            return self.flops
        return self.spec.peak_flops(facts.dtype, facts.uses_matrix_unit, facts.highest_precision)


def device_limits(trace: Trace, peak_flops: float | None, peak_bandwidth: float | None) -> Peaks:
    """Devices of several kinds have no common limit but the one that the user gives."""
    each = list(map(_limits, trace.devices))
    limits = each[0] if each and all(own == each[0] for own in each) else Peaks()
    return dataclasses.replace(limits, flops=peak_flops or limits.flops, bandwidth=peak_bandwidth or limits.bandwidth)


def _limits(device: DeviceTrace) -> Peaks:
    def number(name: str) -> float:
        value = device.stats.get(name)
        return value if isinstance(value, int | float) and 0 < value < math.inf else 0

    name = device.stats.get("gpu_device_name") or device.stats.get("device_type_string")
    kind = name if isinstance(name, str) else None
    spec = find_spec(kind) if kind else None
    if device.backend == "tpu":
        # A trace's own peaks are for what its plane stands for, which may be one core of the chip.
        flops, bandwidth = number("peak_teraflops_per_second") * 1e12, number("peak_hbm_bw_gigabytes_per_second") * 1e9
        agrees = spec and (not flops or math.isclose(flops, spec.flops["bf16"], rel_tol=0.02))
        return Peaks(kind, spec, None if agrees else flops or None, bandwidth or (spec.bandwidth if spec else None))
    major, cores, memory = (int(number(stat)) for stat in ("compute_cap_major", "core_count", "memory_size"))
    spec = spec or spec_of_hardware(device.backend, major, cores, memory, number("memory_bandwidth"))
    # ROCm reports half of what HBM3 delivers.
    reported = number("memory_bandwidth") if device.backend == "cuda" else None
    return Peaks(kind or (spec.name if spec else None), spec, None, reported or (spec.bandwidth if spec else None))
