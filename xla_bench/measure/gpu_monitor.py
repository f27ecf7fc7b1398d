"""Whether the GPUs that a benchmark ran on were throttled or shared."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from xla_bench.devices.gpu_state import GpuState, processes_on, read_states
from xla_bench.engines.accelerators import usable_devices
from xla_bench.jobs.job import Runtime
from xla_bench.results.model import Cell, Notice, Table
from xla_bench.results.tables import columns, table

_COLUMNS = columns(
    "index:count:GPU",
    "clock_mhz:MHz:clock",
    "max_clock_mhz:MHz:highest",
    "memory_clock_mhz:MHz:memory clock",
    "celsius:°C:temperature",
    "watts:W:power",
    "throttled_by",
    "other_processes:count",
)


class GpuMonitor:
    """Create it before our own processes start, so that they do not count as other users of the GPUs."""

    def __init__(self, runtime: Runtime) -> None:
        self._gpus = [device for device in usable_devices(runtime) if device.backend != "tpu"]
        # Other ranks on this host would count too.
        self._others = {} if runtime.ranks else processes_on(self._gpus)

    def check(self, count: int, keep_busy: Callable[[], object] | None) -> tuple[dict[str, Table], list[Notice]]:
        """Returns a table of the first `count` GPUs, and the warnings about them.

        An idle GPU lowers its clocks, and the vendor's tool can disturb a timing. So this comes after the timing, and
        `keep_busy` makes untimed runs meanwhile, where the engine can.
        """
        gpus = self._gpus[:count]
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read_states, gpus)
            while gpus and keep_busy and not reading.done():
                keep_busy()
        states = reading.result()
        title = "GPUs, under this load" if keep_busy else "GPUs, just after the timing"
        tables = {"gpus": table(title, _COLUMNS, map(self._row, states))} if states else {}
        throttled = [f"GPU {s.index} was throttled by {' and '.join(s.throttled_by)}" for s in states if s.throttled_by]
        others = {gpu.index: ", ".join(self._others.get(gpu.index, ())) for gpu in gpus}
        shared = [f"GPU {index} was also held by process {pids}" for index, pids in others.items() if pids]
        found = (
            ("gpu_throttled", throttled, "Lock the clocks at a speed that can be sustained, or improve the cooling."),
            ("gpu_shared", shared, "Choose a free one with --devices."),
        )
        return tables, [
            Notice(code=code, message=f"{'; '.join(seen)}. {remedy}") for code, seen, remedy in found if seen
        ]

    def _row(self, state: GpuState) -> dict[str, Cell]:
        others = len(self._others[state.index]) if state.index in self._others else None
        return {**vars(state), "throttled_by": " and ".join(state.throttled_by), "other_processes": others}
