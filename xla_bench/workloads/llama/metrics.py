"""What follows from a case's measured time and its profile."""

from pathlib import Path

import msgspec

from xla_bench.devices.device_specs import find_spec
from xla_bench.hlo.roofline import roofline
from xla_bench.results.median_run import ops_of_median_runs
from xla_bench.results.model import Benchmark, Cell, Metric, Notice, Table, metrics_of
from xla_bench.results.tables import columns
from xla_bench.system.units import format_quantity
from xla_bench.workloads.llama.cases import LlamaCase
from xla_bench.workloads.llama.footprint import footprint, largest_that_fits, needed_bytes, useful_flops
from xla_bench.workloads.llama.hardware import Hardware
from xla_bench.workloads.llama.parts import parts_table

EFFICIENCY_COLUMNS = columns(
    "flops_per_second:FLOP/s:compute",
    "share_of_peak_flops:fraction:of peak",
    "bytes_per_second:B/s:bandwidth",
    "share_of_peak_bandwidth:fraction:of peak",
)


def with_llama_metrics(case: LlamaCase, hardware: Hardware, benchmark: Benchmark, result_folder: Path) -> Benchmark:
    size = footprint(case)
    metrics, tables = dict(benchmark.metrics), dict(benchmark.tables)
    findings, warnings = list(benchmark.findings), list(benchmark.warnings)
    if time := benchmark.main_time():
        metrics |= {"time_to_first_token": time} if case.phase == "prefill" else {}
        metrics |= token_rates(case.tokens, case.devices, time)
        tables["efficiency"] = _efficiency(case, hardware, time.value)
    metrics |= metrics_of(weight_bytes=size.weights, cache_bytes=size.cache)
    if benchmark.ops and benchmark.profiled_runs:
        hlo = (result_folder / benchmark.artifacts["optimized_hlo"]).read_text("utf-8")
        tables["parts"] = parts_table(ops_of_median_runs(benchmark), benchmark.profiled_runs * case.devices, hlo)
    if case.phase == "decode" and (room := hardware.room(case.devices)):
        batch = largest_that_fits(case, "batch", room)
        where = f"{format_quantity(room, 'B')}{' on each device' * (case.devices > 1)} at a context of {case.length}"
        message = f"the largest batch that fits in {where} is {batch}." if batch else f"no batch fits in {where}."
        findings.append(Notice(code="largest_batch", message=message))
    if case.length > (most := case.source.architecture.max_positions):
        message = f"{case.source.name} was made for {most:,} positions: the times hold, but its answers would be poor."
        warnings.append(Notice(code="long_context", message=message))
    setup = benchmark.setup
    if setup.arguments == "model":
        setup = msgspec.structs.replace(setup, arguments=case.source.weights)
    return msgspec.structs.replace(
        benchmark, setup=setup, metrics=metrics, tables=tables, findings=findings, warnings=warnings
    )


def token_rates(tokens: int, devices: int, time: Metric) -> dict[str, Metric]:
    def rate(count: float) -> Metric:
        samples = [[count / seconds for seconds in process] for process in time.samples]
        return Metric(unit="tokens/s", better="higher", value=count / time.value, samples=samples)

    return {"tokens_per_second": rate(tokens), "tokens_per_second_per_device": rate(tokens / devices)}


def _efficiency(case: LlamaCase, hardware: Hardware, seconds: float) -> Table:
    flops, moved = useful_flops(case), needed_bytes(case)
    peak_flops, peak_bandwidth, origin = hardware.peak_flops, hardware.peak_bandwidth, "measured on this CPU with numpy"
    if spec := find_spec(hardware.kind or ""):
        # Quantized weights are converted before the product, so it runs at the speed of the activations' type.
        each = spec.peak_flops(case.dtype)
        peak_flops, peak_bandwidth = each and each * case.devices, spec.bandwidth * case.devices
        origin = f"from the data sheet of {case.devices} x {spec.name}"
    elif peak_flops and flops / seconds > peak_flops:
        peak_flops = None  # numpy was measured under load, or XLA has faster kernels for this type
    model = roofline(flops, moved, peak_flops, peak_bandwidth)
    row: dict[str, Cell] = {"flops_per_second": flops / seconds, "bytes_per_second": moved / seconds}
    row |= {"share_of_peak_flops": model.compute_time / seconds} if model.compute_time else {}
    row |= {"share_of_peak_bandwidth": model.memory_time / seconds} if model.memory_time else {}
    peaks = [format_quantity(peak, unit) for peak, unit in ((peak_flops, "FLOP/s"), (peak_bandwidth, "B/s")) if peak]
    note = "Derived from the step's time: the arithmetic that the model needs, and its weights and cache moved once. "
    note += f"The peaks are {' and '.join(peaks)}, {origin}." if peaks else f"The peaks of {hardware.kind} are unknown."
    return Table(title="Share of the peaks", columns=EFFICIENCY_COLUMNS, rows=[row], note=note)
