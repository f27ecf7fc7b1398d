"""The devices that jax finds, and what a CPU can do, for which no data sheet is at hand."""

from __future__ import annotations

import functools
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

_TRIES = 8
_LONG_ENOUGH_SECONDS = 0.01


def describe(backend: str, cores: int, larger_than_caches: int) -> dict[str, Any]:
    config: Any = jax.config
    if backend != "auto":
        config.update("jax_platforms", backend)
    try:
        devices = jax.local_devices()
    except (RuntimeError, AssertionError) as error:
        return {"backend": backend, "failure": str(error) or "no device was found."}
    first = devices[0]
    if first.platform == "cpu":
        return {"backend": "cpu", "peak_flops": matmul_speed(), "peak_bandwidth": read_speed(cores, larger_than_caches)}
    gpu = "rocm" if "rocm" in first.client.platform_version.lower() else "cuda"
    return {
        "backend": gpu if first.platform == "gpu" else first.platform,
        "kind": first.device_kind,
        "count": len(devices),
        "memory": min((device.memory_stats() or {}).get("bytes_limit", 0) for device in devices) or None,
    }


def read_speed(cores: int, size: int) -> float:
    """Bytes a second with every core reading, by the faster of two kernels that owe nothing to XLA."""
    matrix = np.ones((size // 4 // 4096, 4096), np.float32)
    shares = np.array_split(matrix.view(np.int32), cores)
    with ThreadPoolExecutor(cores) as threads:
        scanning = _least_time(lambda: list(threads.map(np.max, shares)))
    return matrix.nbytes / min(scanning, _least_time(lambda: matrix @ matrix[0]))


def matmul_speed() -> float:
    """FLOP/s in f32, by numpy's BLAS, on a matrix large enough to keep the cores busy."""
    side, seconds, best = 256, 0.0, 0.0
    while seconds < _LONG_ENOUGH_SECONDS:
        side *= 2
        square = np.ones((side, side), np.float32)
        seconds = _least_time(functools.partial(np.matmul, square, square))
        best = max(best, 2 * side**3 / seconds)
    return best


def _least_time(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=_TRIES))
