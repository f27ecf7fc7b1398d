"""Saves small real traces from plain jax, for test_saved_traces.py.

Run as: python -m tests.gpu.record_traces BACKEND FOLDER
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from xla_bench.worker.cupti import use_single_subscriber

RUNS = 3
MOST_BYTES = 1_000_000


def layers(x):
    for _ in range(3):
        x = jax.nn.softmax(x @ x)
    return x


def record(path, function, x, compiler_options=None):
    compiled = jax.jit(function, compiler_options=compiler_options)
    for _ in range(RUNS):  # a graph is captured only after the first runs
        compiled(x).block_until_ready()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(scratch, profiler_options=options):
            for _ in range(RUNS):
                compiled(x).block_until_ready()
        (trace,) = Path(scratch).rglob("*.xplane.pb")
        if (size := trace.stat().st_size) > MOST_BYTES:
            sys.exit(f"error: {path.name} has {size:,} bytes, which is too large for a fixture.")
        shutil.copyfile(trace, path)
    print(f"saved {path}: {size:,} bytes, from jax {jax.__version__} on {jax.devices()[0].device_kind}")


def main(backend, folder):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_platforms", backend)
    jax.config.update("jax_num_cpu_devices", 2)
    if backend == "cuda":
        use_single_subscriber(None)
    folder.mkdir(parents=True, exist_ok=True)
    square = np.ones((256, 256), np.float32)
    record(folder / f"{backend}_graph.xplane.pb", layers, jax.device_put(square), {"xla_gpu_graph_min_graph_size": 1})
    if jax.device_count() < 2:
        print("no trace of a collective was saved: that needs two GPUs.")
    else:
        mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), "rows")
        by_rows = jax.device_put(square, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
        record(folder / f"{backend}_all_reduce.xplane.pb", lambda x: x.sum(axis=0), by_rows)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
