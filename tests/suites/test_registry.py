import json
import platform

import pytest

from tests.suites.suites import SMALL, saved
from xla_bench.suites.model import Download
from xla_bench.suites.plan import JobSelection, make_plan
from xla_bench.suites.suite_file import load_suite
from xla_bench.system.errors import InputError

CPU = "CPU_X86" if platform.machine() == "x86_64" else "CPU_ARM64"
REGISTRY = f"""
benchmarks {{
  name: "step"
  field_of_a_later_schema {{ any: 1 }}
  workload {{
    action_inputs {{ key: "hlo_path" value: "user_repo/xla/hlo/step.hlo" }}
    action_inputs {{ key: "runtime_flags" value: "--num_repeats=4 --xla_cpu_enable_fast_math=true" }}
  }}
  environment_configs {{ id: "cpu" workload_action_inputs {{ key: "hardware_category" value: "{CPU}" }} }}
  environment_configs {{ id: "gpu" workload_action_inputs {{ key: "hardware_category" value: "GPU_Z9" }} }}
}}
"""


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "xla/hlo").mkdir(parents=True)
    (tmp_path / "xla/tools").mkdir()
    (tmp_path / "xla/hlo/step.hlo").write_text(SMALL.format(size=10))
    (tmp_path / "xla/tools/registry.pbtxt").write_text(REGISTRY)
    return tmp_path / "xla/tools/registry.pbtxt"


def test_a_registry_runs_on_the_hardware_that_is_here_and_skips_the_rest(xla_bench, registry, tmp_path):
    xla_bench("suite", registry, "--processes=1", "--noprofile", "--output_dir=out")
    cpu, gpu = saved(tmp_path / "out").values()
    assert (cpu["id"], cpu["setup"]["xla_flags"]) == ("step[environment=cpu]", ["--xla_cpu_enable_fast_math=true"])
    assert [len(samples) for samples in cpu["metrics"]["wall_time"]["samples"]] == [4]
    assert (gpu["status"], gpu["error"]) == ("skipped", "this machine has no Z9 cuda device that it may use.")


def test_a_module_that_the_checkout_lacks_fails_only_its_own_job(xla_bench, registry, tmp_path):
    (tmp_path / "xla/hlo/step.hlo").unlink()
    assert "there is no xla/hlo/step.hlo" in xla_bench("suite", registry, status=1).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("workload {", "worklod {", ":5: unknown field worklod. Did you mean workload?"),
        ('name: "step"', "name: step", "registry.pbtxt:3:"),
        ("GPU_Z9", "FPGA", ":3: step: 'FPGA' is not a hardware_category"),
        ("--num_repeats=4", "--mystery", "--mystery has no counterpart"),
        ('id: "gpu"', 'id: "cpu"', "is there twice"),
    ],
)
def test_a_mistake_in_a_registry_has_its_line(registry, old, new, message):
    registry.write_text(REGISTRY.replace(old, new))
    with pytest.raises(InputError) as error:
        load_suite(registry)
    assert message in str(error.value)


def test_xlas_own_registry_is_read_as_it_is(xla_bench, corpus):
    path = corpus / "registry/benchmark_registry.pbtxt"
    jobs = {job.id: job for job in make_plan(load_suite(path), JobSelection(), {}).jobs}
    assert len(jobs) == 8
    l4 = jobs["gemma3_1b_flax_call[environment=gpu_l4]"]
    assert isinstance(l4.source, Download) and l4.source.url.endswith("/gemma3_1b_flax_call.hlo")
    assert (l4.settings.option("backend"), l4.settings.device_kind, l4.settings.option("num_repeats")) == (
        "cuda",
        "L4",
        5,
    )
    assert l4.settings.threshold == {"device_time": 0.3, "memcpy_time": 0.3, "peak_memory": 0.1}
    assert l4.settings.budget == pytest.approx({"device_time": 0.0195, "peak_memory": 1.87 * 2**30 * 1.1})
    assert (
        len(
            jobs["nv_maxtext_1n1g_jit_train_step_before_optimization[environment=gpu_b200]"].settings.option(
                "xla_flags"
            )
        )
        == 10
    )
    cells = json.loads(xla_bench("suite", path, "--tags=scheduled", "--format=github_matrix").stdout)["include"]
    assert [cell["runs_on"] for cell in cells] == ["linux-x86-g2-16-l4-1gpu", "linux-x86-n2-128"]
