"""Saves small real traces from plain jax, for test_saved_traces.py: python record_traces.py BACKEND FOLDER."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

BACKEND, FOLDER = sys.argv[1], Path(sys.argv[2])
os.environ.update(JAX_PLATFORMS=BACKEND, JAX_NUM_CPU_DEVICES="2", XLA_PYTHON_CLIENT_PREALLOCATE="false")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

RUNS = 3
MOST_BYTES = 1_000_000


def layers(x):
    for _ in range(3):
        x = jax.nn.softmax(x @ x)
    return x


def record(name, function, x, compiler_options=None):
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
            sys.exit(f"error: the {name} trace has {size:,} bytes, which is too large for a fixture.")
        FOLDER.mkdir(parents=True, exist_ok=True)
        saved = shutil.copyfile(trace, FOLDER / f"{BACKEND}_{name}.xplane.pb")
    print(f"saved {saved}: {size:,} bytes, from jax {jax.__version__} on {jax.devices()[0].device_kind}")


if __name__ == "__main__":
    square = np.ones((256, 256), np.float32)
    record("graph", layers, jnp.asarray(square), {"xla_gpu_graph_min_graph_size": 1})
    if jax.device_count() < 2:
        print("no trace of a collective was saved: that needs two GPUs.")
    else:
        mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), "rows")
        by_rows = jax.device_put(square, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
        record("all_reduce", lambda x: x.sum(axis=0), by_rows)
