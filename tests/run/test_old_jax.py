"""The worker under the oldest release that can be compared with."""

import json

import numpy as np
import pytest

from tests.running import HLO, normal, run_module
from xla_bench.engines.embedded.session import open_session
from xla_bench.jobs.job import Job, JobFiles
from xla_bench.programs.loading import load_programs


@pytest.mark.parametrize("name", ["sharded_matmul", "gather_scatter"])
def test_the_portable_form_gives_the_same_outputs_on_jax_0_4_30(tmp_path, name):
    job = Job(load_programs([HLO / f"{name}.hlo"])[0])
    with open_session(job, JobFiles.of(job, tmp_path)) as session:
        portable = session.portable_program()
    old, new = (run_module(tmp_path, portable.data, *flags, profile=True) for flags in (["--jax=0.4.30"], []))
    assert old.benchmark["setup"]["versions"]["jax"] == "0.4.30", json.dumps(old.benchmark)
    assert old.benchmark["setup"]["device_count"] == new.benchmark["setup"]["device_count"]
    for before, after in zip(old.outputs, new.outputs, strict=True):
        np.testing.assert_allclose(before, after, atol=1e-4)


def test_hlo_text_runs_on_jax_0_4_30(tmp_path):
    x = normal(2, 4096, 1024)
    assert np.array_equal(
        run_module(tmp_path, HLO / "all_reduce.hlo", "--jax=0.4.30", inputs=[x]).outputs[0][1], x.sum(0)
    )
