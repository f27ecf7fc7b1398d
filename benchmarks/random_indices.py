"""Programs that index, timed on random arguments and on indices like real ones. Each must be within 20%, or warned.

Usage: python benchmarks/random_indices.py [NAME ...]
"""

import functools
import sys
import tempfile

import jax
import jax.numpy as jnp
import numpy as np

import xla_bench

LIMIT = 0.2
random = np.random.default_rng(0)
normal = functools.partial(random.standard_normal, dtype=np.float32)


def word_ids(vocabulary, count):
    """By Zipf's law, as words and clicks are."""
    weights = 1 / np.arange(1, vocabulary + 1)
    return random.permutation(vocabulary)[random.choice(vocabulary, count, p=weights / weights.sum())]


def embedding(rows):
    return lambda table, ids: table[ids].sum(1), normal((rows, 32)), word_ids(rows, (4096, 32))


def two_tables():
    ids = np.stack([random.integers(0, 12, 200_000), random.integers(0, 500_000, 200_000)], 1)
    return lambda a, b, ids: a[ids[:, 0]] + b[ids[:, 1]], normal((12, 16)), normal((500_000, 16)), ids


def flat_index():
    rows, columns = random.integers(0, 4000, (2, 500_000))
    return lambda table, r, c: table[r * 4000 + c], normal(16_000_000), rows, columns


def routed_experts():
    def layer(x, weights, experts):
        order = jnp.argsort(experts)
        return jax.lax.ragged_dot(x[order], weights, jnp.bincount(experts, length=8))[jnp.argsort(order)]

    return layer, normal((1024, 128)), normal((8, 128, 128)), word_ids(8, 1024)


def expert_groups():
    return jax.lax.ragged_dot, normal((1024, 128)), normal((8, 128, 128)), np.bincount(word_ids(8, 1024), minlength=8)


def segment_sum(segments, promised=False):
    total = functools.partial(jax.ops.segment_sum, num_segments=segments, indices_are_sorted=promised)
    return lambda x, ids: total(x, ids), normal((300_000, 16)), np.sort(random.integers(0, segments, 300_000))


def paged_attention():
    def attend(query, keys, values, pages, lengths):
        keys, values = (pool[pages].reshape(16, -1, 64) for pool in (keys, values))
        scores = jnp.where(jnp.arange(keys.shape[1]) < lengths[:, None], jnp.einsum("bd,btd->bt", query, keys), -1e9)
        return jnp.einsum("bt,btd->bd", jax.nn.softmax(scores), values)

    pages, lengths = random.permutation(4096)[:2048].reshape(16, 128), random.integers(1, 2048, 16)
    return attend, normal((16, 64)), normal((4096, 16, 64)), normal((4096, 16, 64)), pages, lengths


PROGRAMS = {
    "small_embedding": lambda: embedding(2000),
    "large_embedding": lambda: embedding(1_000_000),
    "two_tables": two_tables,
    "flat_index": flat_index,
    "routed_experts": routed_experts,
    "expert_groups": expert_groups,
    "few_segments": lambda: segment_sum(1000),
    "many_segments": lambda: segment_sum(200_000),
    "sorted_segments": lambda: segment_sum(200_000, promised=True),
    "paged_attention": paged_attention,
}


def measure(function, arguments):
    with tempfile.TemporaryDirectory() as folder:
        run = xla_bench.benchmark(function, *arguments, time_budget=1, profile=False, output_dir=folder)
    return run.metrics["wall_time"], {warning.code for warning in run.result.benchmarks[0].warnings}


def main():
    missed = False
    print(f"{'program':18} {'real':>9} {'random':>9}  ratio")
    for name in sys.argv[1:] or PROGRAMS:
        function, *arguments = PROGRAMS[name]()
        arguments = [each.astype(np.int32) if each.dtype.kind == "i" else each for each in arguments]
        real, _ = measure(function, arguments)
        guessed, codes = measure(function, [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arguments])
        warned, close = "unrepresentative_inputs" in codes, abs(guessed / real - 1) <= LIMIT
        missed |= not (warned or close)
        note = "warned" if warned else "" if close else "MISSED"
        print(f"{name:18} {real * 1e3:6.2f} ms {guessed * 1e3:6.2f} ms  {guessed / real:5.2f}  {note}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
