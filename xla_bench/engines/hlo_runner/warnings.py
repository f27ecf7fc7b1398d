"""Where the runner does not do what its user would expect."""

from xla_bench.engines.environment import flags_in_force
from xla_bench.engines.hlo_runner.flags import WITHOUT_EFFECT, flag_values
from xla_bench.engines.protocol import Description
from xla_bench.jobs.job import Runtime
from xla_bench.results.model import Notice
from xla_bench.trace.run_profile import RunProfile

_PROFILER_SECONDS_PER_OP = 1e-6
_MANY_OPS = 1000

DELAY_TIMED_OUT = Notice(
    code="delay_kernel_timeout",
    message="the runner's timer could not hide the cost of launching, as happens when a while or a conditional makes "
    "the host wait for the GPU. So the runner time includes the host's work, and each repeat cost about 100 ms more, "
    "outside the timer.",
)
SECOND_LAUNCH_TIMED_OUT = Notice(
    code="sampling_cut_short",
    message="the time limit passed during a launch for more samples, so only the first launch's count. "
    "Allow more with --timeout=SECONDS.",
)


def command_buffer_findings(runtime: Runtime) -> list[Notice]:
    flags = flag_values(flags_in_force(runtime))
    if (
        runtime.backend == "cpu"
        or flags.get("xla_gpu_enable_command_buffer") == ""
        or flags.get("xla_enable_command_buffers_during_profiling") == "true"
    ):
        return []
    message = (
        "the ops and the device time are from a launch of their own. XLA uses no command buffers (CUDA graphs) "
        "while it is profiled, so launching kernels costs more there than in the timed repeats."
    )
    return [Notice(code="profiled_without_command_buffers", message=message)]


def ignored_flags(runtime: Runtime, module: Description) -> list[Notice]:
    asked = {name for name, value in flag_values(runtime.runner_flags).items() if value == "true"}
    reasons = [f"upstream's runner accepts --{name}, and does nothing" for name in WITHOUT_EFFECT if name in asked]
    is_partitioning = module.partitions > 1 or module.shardy or "use_spmd_partitioning" in asked
    if "disable_all_hlo_passes" in asked and is_partitioning:
        reasons.append("partitioning cancels --disable_all_hlo_passes (name passes with --xla_disable_hlo_passes)")
    return [Notice(code="flag_ignored", message=f"{'; '.join(reasons)}.")] if reasons else []


def profiler_overhead(trace: RunProfile) -> list[Notice]:
    """For a time that comes from a CPU's trace, and so has no run without the profiler to be held against."""
    count = sum(op.count for op in trace.ops)
    if count < _MANY_OPS or count * _PROFILER_SECONDS_PER_OP < (trace.busy_time or 0) * trace.device_count / 10:
        return []
    message = (
        f"a run executes {count:,} short ops, so much of this time is the profiler's own. "
        "For a time without it, use --engine=embedded, with your own XLA as --pjrt_plugin."
    )
    return [Notice(code="profile_distorted", message=message)]
