"""What the runner does on a CUDA GPU, as read in XLA's source. Nothing is compiled, and the times are invented."""

import os
import sys
import time
from pathlib import Path

KERNEL_US, DELAY_US = 22, 298
DELAY_KERNEL = "stream_executor::gpu::(anonymous namespace)::DelayKernel(stream_executor::GpuSemaphoreState volatile*)"
TIMED_OUT = "W0000 cuda_timer.cc:88] Delay kernel timed out: measured time has sub-optimal accuracy."


def run_module(file, options, runs, _abort):
    """Repeat N takes N + 1 milliseconds. Every timed repeat but the first starts with the delay kernel."""
    module, repeats, is_timed = Path(file).read_bytes(), options["num_repeats"] * runs, options["profile_execution"]
    # The host waits for a predicate from the stream that the kernel holds, until the kernel gives up.
    for repeat in range(1, repeats) if is_timed and (b" while(" in module or b" conditional(" in module) else ():
        time.sleep(0.1)
        if repeat <= 5 and int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", "0")) <= 1:
            print(TIMED_OUT, file=sys.stderr)
    if runs and options["xla_gpu_dump_xspace_to"]:
        Path(options["xla_gpu_dump_xspace_to"]).write_bytes(xspace(is_delayed=is_timed and repeats > 1))
    for repeat in range(repeats * is_timed):
        print(f"## Execution time, file={file} repeat={repeat} duration={(repeat + 1) * 1_000_000}ns")


def xspace(is_delayed):
    """One kernel on one stream. Field numbers are from xplane.proto."""
    kernels = [(DELAY_KERNEL, 0, DELAY_US)] * is_delayed + [("fusion", DELAY_US, KERNEL_US)]
    line, names = encoded(2, b"Stream #7(Compute)"), b""
    for key, (name, start, duration) in enumerate(kernels, 1):
        line += encoded(4, encoded(1, key) + encoded(2, start * 10**6) + encoded(3, duration * 10**6))
        names += encoded(4, encoded(1, key) + encoded(2, encoded(1, key) + encoded(2, name.encode())))
    return encoded(1, encoded(2, b"/device:GPU:0") + encoded(3, line) + names)


def encoded(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
