"""`ab` copies large arguments to other memory between its blocks."""

import dataclasses
import functools

import numpy as np
import pytest

from xla_bench.engines.embedded.session import EmbeddedSession, open_session
from xla_bench.installs.jax_releases import python_for_jax
from xla_bench.jobs.job import Job, JobFiles, Runtime
from xla_bench.measure.interleaving import moving_arguments, until_ratio_precise
from xla_bench.measure.loop import measuring
from xla_bench.measure.sampling import Samples
from xla_bench.programs.program import Program

# `large` and `half` move. So does `column_major` on jax 0.4.30, which compiles it as row-major.
MIXED = b"""HloModule mixed, replica_count=2, entry_computation_layout={
  (f32[9000000]{0}, bf16[17000000]{0}, f32[3]{0}, f32[3000,3000]{0,1})->(f32[1000], bf16[1000], f32[3], f32[3,3])}
ENTRY main {
  large = f32[9000000] parameter(0)
  half = bf16[17000000] parameter(1)
  small = f32[3] parameter(2)
  column_major = f32[3000,3000]{0,1} parameter(3)
  a = f32[1000] slice(large), slice={[0:9000000:9000]}
  b = bf16[1000] slice(half), slice={[0:17000000:17000]}
  c = f32[3] negate(small)
  d = f32[3,3] slice(column_major), slice={[0:3], [0:3]}
  ROOT all = (f32[1000], bf16[1000], f32[3], f32[3,3]) tuple(a, b, c, d)
}
"""
NEGATE = "HloModule m{1}\nENTRY e {{\n  x = f32[{0}] parameter(0)\n  ROOT y = f32[{0}] negate(x)\n}}\n"
DONATED = ", input_output_alias={ {}: (0, {}, may-alias) }"


def job_of(text, **options):
    return Job(Program("module", "hlo", text, "module.hlo"), Runtime(backend="cpu", **options))


@pytest.mark.jaxlib
@pytest.mark.parametrize(("release", "megabytes"), [(None, 70), ("0.4.30", 106)])
def test_each_device_keeps_its_values(tmp_path, release, megabytes):
    job = job_of(MIXED, python=release and python_for_jax(release))
    job = dataclasses.replace(job, dump_outputs=tmp_path / "outputs.npz")
    with open_session(job, JobFiles.of(job, tmp_path)) as session:
        session.start()
        session.compile()
        session.load_arguments()
        session.first_run()
        before = dict(np.load(job.dump_outputs))
        assert session.movable_bytes() == 2 * megabytes * 1_000_000
        session.move_arguments()
        session.first_run()
    first = next(iter(before.values()))
    assert not np.array_equal(first[0], first[1])
    np.testing.assert_equal(dict(np.load(job.dump_outputs)), before)


@pytest.mark.parametrize(("floats", "header", "moves"), [(9e6, "", True), (8e6, "", False), (9e6, DONATED, False)])
def test_both_sides_move_equally_often(tmp_path, monkeypatch, floats, header, moves):
    moved, move = [], EmbeddedSession.move_arguments
    monkeypatch.setattr(EmbeddedSession, "move_arguments", lambda session: (moved.append(session), move(session)))
    job = job_of(NEGATE.format(int(floats), header).encode())
    files = [JobFiles.of(job, tmp_path / side) for side in ("base", "head")]
    rule = functools.partial(until_ratio_precise, seconds=0.5, precision=lambda _: 0.0)
    with measuring([job, job], files, [lambda _: None] * 2, rule) as measured:
        base, head = (moved.count(session) for session in measured.sessions)
    assert base == head and bool(base) == moves


@pytest.mark.parametrize(("size", "share"), [(100_000_000, 0.25), (10_000_000_000, 0), (0, 0)])
def test_moving_takes_a_quarter_of_the_time_or_does_not_start(size, share):
    samples, spent = Samples([], []), [0.0]

    def move():
        spent[0] += 0.08

    after_round = moving_arguments(move, size, lambda: spent[0])
    for rounds in range(1, 1000):
        samples.elapsed = rounds * 0.01 + spent[0]
        after_round(samples)
    assert spent[0] / samples.elapsed == pytest.approx(share, abs=0.01)
