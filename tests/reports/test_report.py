import csv
import io
import json
from xml.etree import ElementTree

import pytest

from tests.history.records import broken, commit_of, run_on, timed, written
from tests.reports.browser import HOSTILE
from tests.verdicts.records import exact, times
from xla_bench.history.loading import load_subject
from xla_bench.reports.formats import render
from xla_bench.results.model import Metric, Setup
from xla_bench.results.store import to_json
from xla_bench.system.errors import InputError
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.subject import Subject

BASE = run_on(0, *(timed(name, processes=5) for name in ("steady", "slower", "crashes", "dropped")))
HEAD = run_on(1, timed("steady", processes=5), timed("slower", 0.012, processes=5), broken("crashes"))


def as_format(format, *benchmarks, **fields):
    return render(format, Subject(run_on(0, *benchmarks, **fields)))


def test_junit_has_a_regression_as_a_failure_and_a_crash_as_an_error(xla_bench, tmp_path):
    written(tmp_path / "base", BASE)
    xla_bench("report", written(tmp_path / "head", HEAD), "--baseline=base", "--output=new/junit.XML")
    (suite,) = ElementTree.parse(tmp_path / "new/junit.XML").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["4", "1", "2", "0"]
    faults = {case.get("name"): [(f.tag, f.get("type")) for f in case if f.get("type")] for case in suite}
    assert faults == {
        "steady": [],
        "slower": [("failure", "regressed")],
        "crashes": [("error", "failed")],
        "dropped": [("error", "missing")],
    }
    assert float(suite[1].get("time")) == pytest.approx(0.012)


def test_junit_does_not_pass_an_interrupted_run():
    assert ElementTree.fromstring(as_format("junit", timed(), complete=False)).get("errors") == "1"


def test_names_stay_text_in_junit_and_json():
    benchmarks = [*map(timed, HOSTILE), broken("\x00\uffff", "]]>\x1b[31m")]
    assert [case.get("name") for case in ElementTree.fromstring(as_format("junit", *benchmarks))[0]][:-1] == HOSTILE
    entries = json.loads(as_format("github_action_benchmark", *benchmarks))
    assert [entry["name"] for entry in entries[::2]] == [f"{name} / wall_time" for name in HOSTILE]
    assert [json.loads(as_format("xla_ci", timed(name)))["config_id"] for name in HOSTILE] == HOSTILE


def test_github_action_benchmark_gets_each_direction_in_a_file_of_its_own():
    rate = Metric(unit="tokens/s", better="higher", value=120.0)
    decode = timed("decode", metrics={"wall_time": times(0.01, processes=1), "tokens_per_second": rate})
    assert json.loads(as_format("github_action_benchmark", decode, broken())) == [
        {"name": "decode / wall_time", "unit": "s", "value": 0.01, "range": "± 5e-06", "extra": "jax 0.10.2"}
    ]
    (bigger,) = json.loads(as_format("github_action_benchmark_bigger", decode))
    assert (bigger["name"], bigger["value"]) == ("decode / tokens_per_second", 120)


def test_xla_ci_gets_its_own_names_and_units(xla_bench, tmp_path):
    metrics = {"device_time": times(0.0105), "memcpy_time": times(0.0012), "peak_memory": exact(4.5 * 2**30)}
    on_gpu = timed("gemma", setup=Setup(backend="cuda", device_kind="NVIDIA L4"), metrics=metrics)
    written(tmp_path / "out", run_on(0, on_gpu, broken()))
    done = xla_bench("report", "out", "--format=xla_ci", "--benchmark=gemma", env={"GITHUB_RUN_ID": "99"})
    assert json.loads(done.stdout) == {
        "benchmark_name": "gemma",
        "config_id": "gemma",
        "hardware_category": "GPU_L4",
        "run_status": "SUCCESS",
        "error_message": "",
        "commit_sha": commit_of(0),
        "workflow_run_id": "99",
        "metrics": {
            "GPU_DEVICE_TIME": {"value": pytest.approx(10.5), "unit": "ms"},
            "GPU_DEVICE_MEMCPY_TIME": {"value": pytest.approx(1.2), "unit": "ms"},
            "PEAK_GPU_MEMORY": {"value": 4.5, "unit": "GB"},
        },
    }
    failure = json.loads(as_format("xla_ci", broken()))
    assert (failure["run_status"], failure["hardware_category"]) == ("FAILURE", "CPU_X86")
    with pytest.raises(InputError, match="--benchmark=gemma"):
        as_format("xla_ci", on_gpu, broken())


def test_a_comparison_is_read_alone_beside_its_result_and_in_abs_folder(tmp_path):
    verdicts = compare_results(BASE, HEAD)
    written(tmp_path / "ab/base", BASE)
    written(tmp_path / "ab/head", HEAD)
    written(tmp_path / "suite", HEAD)
    for name in ("alone.json", "ab/comparison.json", "suite/comparison.json"):
        (tmp_path / name).write_text(to_json(verdicts))
    subjects = [load_subject(tmp_path / name, pytest.fail) for name in ("alone.json", "suite", "ab")]
    assert [(each.comparisons, each.result, each.base) for each in subjects] == [
        (verdicts, None, None),
        (verdicts, HEAD, None),
        (verdicts, HEAD, BASE),
    ]
    assert "| slower | wall_time | 10.0 ms | 12.0 ms | 1.200 |" in render("markdown", subjects[0])
    rows = list(csv.DictReader(io.StringIO(render("csv", subjects[2]))))
    assert {row["table"] for row in rows} >= {"comparisons", "head_metrics"}


def test_the_default_is_the_table_that_run_prints(xla_bench, tmp_path):
    assert "12.0 ms" in xla_bench("report", written(tmp_path / "out", HEAD)).stdout


@pytest.mark.parametrize(
    ("flag", "complaint"), [("--output=out/result.json", "would overwrite"), ("--benchmark=slowr", "nearest: slower")]
)
def test_a_mistake_is_refused_and_the_result_is_kept(xla_bench, tmp_path, flag, complaint):
    written(tmp_path / "out", HEAD)
    assert complaint in xla_bench("report", "out", flag, status=2).stderr
    assert load_subject(tmp_path / "out", pytest.fail).result == HEAD
