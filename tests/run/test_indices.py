"""Random arguments for programs that index. Each program is lowered by jax, and its indices are then computed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from tests.running import run_module
from xla_bench.hlo.text import read_module
from xla_bench.worker import xla
from xla_bench.worker.index_values import unrepresentative
from xla_bench.worker.uses import find_uses
from xla_bench.worker.values import make_value

pytestmark = pytest.mark.jaxlib

COUNT = 20_000


def floats(*dims):
    return jax.ShapeDtypeStruct(dims, np.float32)


def ints(*dims):
    return jax.ShapeDtypeStruct(dims or (COUNT,), np.int32)


def drawn(function, *shapes):
    """The integer arguments, those that could not be followed, and those whose distribution matters."""
    lowered = jax.jit(function, keep_unused=True).lower(*shapes)
    return drawn_for(xla.hlo_from_mlir(lowered.as_text().encode()))


def drawn_for(parsed):
    module = read_module(xla.print_hlo(parsed))
    uses = find_uses(module)
    leaves = [(at, leaf) for at, leaf in enumerate(module.arguments) if leaf.is_integer]
    values = [make_value(leaf, at, uses, "use_random_inputs", 0, 0) for at, leaf in leaves]
    return values, *unrepresentative(module, uses.indices, is_random=True).values()


def assert_covers(index, rows):
    """In range, and spread evenly over the table."""
    assert index.min() >= 0 and index.max() < rows
    shares = np.histogram(index, 4, (0, rows))[0] / index.size
    np.testing.assert_allclose(shares, 0.25, atol=0.04)


FORMULAS = {
    "plain": lambda a, b: a,
    "row and column": lambda a, b: a * 200 + b,
    "column first": lambda a, b: b + 200 * a,
    "shifted": lambda a, b: (a << 6) + b,
    "offset": lambda a, b: a + 1000,
    "one-based": lambda a, b: a - 1,
    "backwards": lambda a, b: 39_999 - a,
    "divided": lambda a, b: a // 16,
    "wrapped": lambda a, b: a % 40_000,
    "hashed": lambda a, b: (a * 31 ^ b) % 40_000,
    "clipped": lambda a, b: a.clip(0, 39_999),
    "long": lambda a, b: functools.reduce(lambda index, _: index + 1, range(50), a),
    "overwritten": lambda a, b: jnp.asarray(a).at[0].set(1),
    "sliced": lambda a, b: a[::2] * 200 + b[1::2],
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("look_up", [lambda t, i: t[i], jnp.take, lambda t, i: t.at[i].add(1)])
def test_a_computed_index_covers_its_table(name, look_up):
    formula = FORMULAS[name]
    values, guessed, _ = drawn(lambda t, a, b: look_up(t, formula(a, b)), floats(40_000), ints(), ints())
    assert_covers(formula(*values), 40_000)
    assert not guessed


def test_an_index_of_three_levels_covers_its_table():
    (a, b, c), guessed, _ = drawn(lambda t, a, b, c: t[(a * 20 + b) * 50 + c], floats(40_000), ints(), ints(), ints())
    assert [each.max() for each in (a, b, c)] == [39, 19, 49] and not guessed


def test_each_row_of_a_flattened_batch_keeps_to_its_own_part():
    (ids,), guessed, _ = drawn(lambda t, ids: t[ids + jnp.arange(8)[:, None] * 500], floats(4000), ints(8, 2000))
    assert_covers(ids, 500)
    assert not guessed


@pytest.mark.parametrize(
    "function",
    [
        lambda s, t, ids: (s[ids[:, 0]], t[ids[:, 1]]),
        lambda s, t, ids: (jnp.take(s, ids.T[0]), jnp.take(t, ids.T[1])),
        lambda s, t, ids: jnp.outer(s, t)[ids[:, 0], ids[:, 1]],
        lambda s, t, ids: (s[ids.reshape(-1)[::2]], t[ids[:, ::-1][:, 0]]),
        lambda s, t, ids: (s[(rows := ids[s.argsort()])[:, 0]], t[rows[:, 1]]),
        lambda s, t, ids: (s[(wider := jnp.pad(ids, ((0, 0), (2, 1))))[:, 2]], t[wider[:, 3]]),
        lambda s, t, ids: jax.lax.map(lambda batch: (s[batch[:, 0]], t[batch[:, 1]]), ids.reshape(4, -1, 2)),
    ],
)
def test_each_column_gets_the_range_of_its_own_table(function):
    (ids,), guessed, _ = drawn(function, floats(12), floats(5000), ints(COUNT, 2))
    assert_covers(ids[:, 0], 12)
    assert_covers(ids[:, 1], 5000)
    assert not guessed


def test_a_bitcast_to_another_layout_moves_the_columns():
    text = """ENTRY e { s = f32[12] parameter(0) t = f32[5000] parameter(1) ids = s32[9000,2]{0,1} parameter(2)
      flat = s32[18000] bitcast(ids) a = s32[9000] slice(flat), slice={[0:9000]}
      b = s32[9000] slice(flat), slice={[9000:18000]}
      x = f32[9000] gather(s, a), HOW  y = f32[9000] gather(t, b), HOW  ROOT r = f32[9000] add(x, y) }"""
    how = "offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}"
    (ids,), _, _ = drawn_for(xla.hlo_from_text(text.replace("HOW", how)))
    assert_covers(ids[:, 0], 12)
    assert_covers(ids[:, 1], 5000)


def test_inside_a_shard_map_an_index_covers_one_shard():
    rows = PartitionSpec("devices")
    mesh = AbstractMesh((4,), ("devices",), (AxisType.Auto,))
    look_up = jax.shard_map(lambda s, t, ids: s[ids[1:, 0]] + t[ids[1:, 1]], mesh=mesh, in_specs=rows, out_specs=rows)
    traced = jax.jit(look_up).trace(floats(48), floats(4000), ints(COUNT, 2))
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    (ids,), guessed, _ = drawn_for(xla.hlo_from_mlir(text.encode()))
    used = ids.reshape(4, -1, 2)[:, 1:]
    assert_covers(used[..., 0], 12)
    assert_covers(used[..., 1], 1000)
    assert not guessed


def test_a_modulus_that_is_an_argument_is_the_size_of_the_table():
    (ids, size), guessed, _ = drawn(
        lambda t, ids, size: t[ids % size], floats(40_000), ints(), jax.ShapeDtypeStruct((), np.int32)
    )
    assert_covers(ids % size, 40_000)
    assert not guessed


def test_a_replay_buffer_that_is_sampled_up_to_an_argument_is_full():
    def sample(buffer, size, key):
        return buffer[jax.random.randint(key, (256,), 0, size)]

    size, key = jax.ShapeDtypeStruct((), np.int32), jax.ShapeDtypeStruct((2,), np.uint32)
    assert drawn(sample, floats(100_000), size, key)[0][0] == 100_000


def test_a_multiplicative_hash_covers_its_table():
    def hashed(ids):
        return (ids * np.uint32(2654435761)) >> 20

    (ids,), guessed, _ = drawn(lambda t, i: t[hashed(i)], floats(4096), jax.ShapeDtypeStruct((COUNT,), np.uint32))
    assert_covers(hashed(ids), 4096)
    assert not guessed


def test_experts_that_are_counted_into_groups_all_exist():
    def experts(x, weights, chosen):
        return jax.lax.ragged_dot(x[chosen.argsort()], weights, jnp.bincount(chosen, length=8))

    (chosen,), guessed, _ = drawn(experts, floats(COUNT, 4), floats(8, 4, 4), ints())
    assert_covers(chosen, 8)
    assert not guessed


def test_offsets_rise_from_zero_to_the_rows():
    (offsets,), guessed, _ = drawn(
        lambda x, w, at: jax.lax.ragged_dot(x, w, jnp.diff(at)), floats(512, 4), floats(8, 4, 4), ints(9)
    )
    assert (offsets[0], offsets[-1]) == (0, 512) and (np.diff(offsets) >= 0).all() and not guessed


@pytest.mark.parametrize(
    "step",
    [
        lambda t, at, ids: (t[ids] @ t.T).argmax(-1),
        lambda t, at, ids: ids.at[:, at + 1].set((t[ids[:, at]] @ t.T).argmax(-1)),
    ],
)
def test_a_decoding_loop_raises_no_doubt(step):
    (ids,), guessed, _ = drawn(
        lambda t, ids: jax.lax.fori_loop(0, 3, functools.partial(step, t), ids), floats(400, 8), ints(2000, 4)
    )
    assert_covers(ids, 400)
    assert not guessed


def test_positions_from_an_attention_mask_raise_no_doubt():
    mask = jax.ShapeDtypeStruct((8, 512), bool)
    assert not drawn(lambda t, mask: t[(mask.cumsum(1) - 1).clip(0)], floats(512, 64), mask)[1]


def test_an_unrolled_loop_leaves_one_mask():
    lowered = jax.jit(lambda t, ids: [t[ids[:, at]] for at in range(8)]).lower(floats(100), ints(50, 9))
    uses = find_uses(read_module(xla.print_hlo(xla.hlo_from_mlir(lowered.as_text().encode()))))
    [want] = [each for each in uses.indices.wanted[1] if each.strict]
    assert want.elements.tolist() == [[True] * 8 + [False]]


def test_a_module_that_cannot_be_followed_gets_arguments_and_a_warning(monkeypatch):
    monkeypatch.setattr("xla_bench.hlo.dataflow._MOST_CALLS", 1)
    (ids,), guessed, _ = drawn(jnp.take, floats(100), ints())
    assert ids.shape == (COUNT,) and guessed == {1}


def test_group_sizes_add_up_to_the_rows():
    (sizes,), guessed, _ = drawn(jax.lax.ragged_dot, floats(512, 16), floats(8, 16, 16), ints(8))
    assert sizes.sum() == 512 and sizes.min() > 0 and not guessed
    text = """ENTRY e { x = f32[96,4] parameter(0) w = f32[3,4,5] parameter(1) g = s32[3] parameter(2)
      ROOT r = f32[96,5] ragged-dot(x, w, g), lhs_contracting_dims={1}, rhs_contracting_dims={1},
        lhs_ragged_dims={0}, rhs_group_dims={0} }"""
    assert drawn_for(xla.hlo_from_text(text))[0][0].sum() == 96


def test_a_page_table_and_positions_each_get_their_range():
    def paged(pool, pages, positions):
        return pool[pages[positions // 16] * 16 + positions % 16]

    (pages, positions), guessed, _ = drawn(paged, floats(64_000), ints(3000), ints())
    assert_covers(pages, 4000)
    assert_covers(positions, 48_000)
    assert not guessed


def test_promises_of_order_and_uniqueness_are_kept():
    (ids,), _, _ = drawn(lambda x, i: jax.ops.segment_sum(x, i, 400, indices_are_sorted=True), floats(COUNT), ints())
    assert_covers(ids, 400)
    assert (np.diff(ids) >= 0).all()
    (ids,), _, _ = drawn(lambda t, i: t.at[i].set(1, unique_indices=True), floats(COUNT), ints())
    assert sorted(ids) == list(range(COUNT))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda t, a, b, x: t[a * b], {1, 2}),
        (lambda t, a, b, x: t[a + b], {1, 2}),
        (lambda t, a, b, x: t[(a * b).clip(0, 999_999)], {1, 2}),
        (lambda t, a, b, x: t[x.astype(int).clip(0, 999_999)], {3}),
        (lambda t, a, b, x: t[x.astype(int) % 1_000_000], {3}),
        (lambda t, a, b, x: jax.lax.fori_loop(0, 9, lambda _, s: (s[0] + t[s[1]], s[1] * 2), (x, a)), {1}),
        (lambda t, a, b, x: t[(x * 1e5).astype(int)], {3}),
        (lambda t, a, b, x: t[a.reshape(-1, 4) + jnp.array([0, 10, 500, 9000])], {1}),
        (lambda t, a, b, x: (t[a], x[:10][a]), {1}),
        (lambda t, a, b, x: jax.ffi.ffi_call("paged_attention", x)(t, b), {2}),
    ],
)
def test_what_cannot_be_followed_is_a_guess(function, arguments):
    assert drawn(function, floats(1_000_000), ints(), ints(), floats(COUNT))[1] == arguments


@pytest.mark.parametrize(
    "function",
    [
        lambda t, x, key: t[jnp.argsort(x[:, 0])],
        lambda t, x, key: t[x.argmax(1)],
        lambda t, x, key: t[jax.lax.top_k(x, 2)[1]],
        lambda t, x, key: t[jax.random.randint(key, (500,), 0, 64)],
        lambda t, x, key: t[jax.random.permutation(key, 64)],
        lambda t, x, key: t[(jax.random.uniform(key, (500,)) * 64).astype(int)],
        lambda t, x, key: jnp.zeros((1 << 20, 8)).at[jax.random.randint(key, (1 << 20,), 0, 1 << 20)].add(t[0]),
        lambda t, x, key: jnp.linalg.solve(t[:8], x[:8]),
        lambda t, x, key: t[x.round().astype(int).clip(0, 63)],
        lambda t, x, key: jax.lax.scan(lambda total, row: (total + row, total), x[0], x),
    ],
)
def test_indices_that_the_program_makes_itself_raise_no_doubt(function):
    assert drawn(function, floats(64, 8), floats(64, 8), jax.ShapeDtypeStruct((2,), np.uint32))[1:] == (set(), set())


def test_the_distribution_matters_only_where_lookups_in_a_large_table_are_much_of_the_work():
    def model(table, ids, weights):
        return jax.nn.softmax(table[ids] @ weights)

    assert drawn(model, floats(100_000, 64), ints(), floats(64, 8))[2] == {1}
    assert drawn(model, floats(100_000, 64), ints(), floats(64, 4096))[2] == set()
    assert drawn(model, floats(100, 64), ints(), floats(64, 8))[2] == set()
    assert drawn(lambda t, ids: t[ids % 100_000], floats(100_000, 64), ints())[2] == {1}
    assert drawn(lambda t, ids: t[ids.clip(0, 99_999)], floats(100_000, 64), ints())[2] == {1}


def test_the_warning_names_the_argument_and_real_inputs_end_it(tmp_path):
    module = jax.jit(lambda t, a, b: t[a * b]).lower(floats(100), ints(8), ints(8)).as_text()
    warnings = run_module(tmp_path, module).benchmark["warnings"]
    [message] = [each["message"] for each in warnings if each["code"] == "unrepresentative_inputs"]
    assert "argument 1 (s32[8])" in message and "2 (s32[8])" in message and "--inputs" in message
    inputs = [np.ones(100, "f4"), np.arange(8, dtype="i4"), np.arange(8, dtype="i4")]
    assert "unrepresentative_inputs" not in run_module(tmp_path, module, inputs=inputs).codes
