import json

import pytest

from tests.experiments.modules import CANCELS, OUTER_SUM
from xla_bench.experiments.flag_values import named_values
from xla_bench.system.errors import InputError


@pytest.fixture
def tune(xla_bench, tmp_path):
    def run(module, *words, status=0):
        (tmp_path / "m.hlo").write_text(module)
        return xla_bench("tune", "m.hlo", "--metric=planned_memory", "--output_dir=out", *words, status=status)

    return run


def test_a_flag_that_helps_is_confirmed(tune, tmp_path):
    done = tune(
        OUTER_SUM, "--xla_disable_all_hlo_passes=true", "--search=xla_disable_all_hlo_passes=false", "--format=json"
    )
    found = json.loads(done.stdout)
    assert found["best_flags"] == ["--xla_disable_all_hlo_passes=false"]
    assert found["comparison"]["comparisons"][0]["verdict"] == "improved"
    assert "XLA_FLAGS=--xla_disable_all_hlo_passes=false" in (tmp_path / "out/tune.md").read_text()


def test_flags_that_change_the_outputs_or_do_not_exist_are_dropped_and_the_default_stands(tune, tmp_path):
    done = tune(CANCELS, "--search=xla_cpu_enable_fast_math=true", "--search=xla_cpu_no_such_flag=1")
    trials = json.loads((tmp_path / "out/tune.json").read_text())["trials"]
    assert sorted(trial["outcome"] for trial in trials) == ["refused", "refused", "wrong_output"]
    assert "Nothing beats the default." in done.stdout


def test_values_are_written_as_a_list():
    assert named_values(["--xla-a=1, 2", "xla_a=2,3", "xla_b", "xla_c=x,y|", "xla_d=x,y|z", "xla_e="]) == {
        "xla_a": ["1", "2", "3"],
        "xla_b": ["true", "false"],
        "xla_c": ["x,y"],
        "xla_d": ["x,y", "z"],
        "xla_e": [""],
    }
    with pytest.raises(InputError, match="names no flag"):
        named_values(["=1"])
