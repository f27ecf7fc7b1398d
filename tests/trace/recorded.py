"""Records real CPU traces into a folder: python recorded.py FOLDER."""

import os
import sys
import time
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax.profiler import StepTraceAnnotation, TraceAnnotation


def looped(x):
    with jax.named_scope("encoder"):
        y = jnp.tanh(x @ x)
    return jax.lax.fori_loop(0, 3, lambda _, c: jax.lax.fori_loop(0, 2, lambda _, d: jnp.sin(d @ x), c), y)


def sharded(x):
    return jnp.exp(x).sum(axis=0)


def record(folder, function, x, marked):
    compiled = jax.jit(function)
    compiled(x).block_until_ready()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        for step in range(2):
            with TraceAnnotation("xla_bench_run") if marked else StepTraceAnnotation("train", step_num=step):
                compiled(x).block_until_ready()


def load_batch(size):
    time.sleep(0.05)
    return np.ones((size, 8), np.float32)


def record_training(folder):
    """With the default options, so with the Python tracer."""
    step = jax.jit(sharded)
    step(load_batch(4))
    with jax.profiler.trace(folder):
        for size in (4, 4, 4, 3, 4, 4):
            step(load_batch(size)).block_until_ready()


if __name__ == "__main__":
    square = jnp.ones((256, 256))
    by_rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), "rows"), jax.sharding.PartitionSpec("rows"))
    record(Path(sys.argv[1]) / "looped", looped, square, marked=True)
    record(Path(sys.argv[1]) / "sharded", sharded, jax.device_put(square, by_rows), marked=False)
    record_training(Path(sys.argv[1]) / "training")
