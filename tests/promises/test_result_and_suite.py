"""`version_1/` was written by the first release. It is never written again, and every release must open it."""

import json
from pathlib import Path

import msgspec
import pytest

from xla_bench import load_result
from xla_bench.history.loading import load_subject
from xla_bench.results.comparison import Comparisons
from xla_bench.results.criteria import Manifest
from xla_bench.results.model import Result
from xla_bench.results.store import load_record, to_json

VERSION_1 = Path(__file__).parent / "version_1"
RESULT = VERSION_1 / "result.json"


def holds_all_of(stored, read):
    """A later release may add keys."""
    if isinstance(stored, dict):
        return all(key in read and holds_all_of(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(holds_all_of, stored, read))
    return stored == read


def test_a_result_of_version_1_opens_whole():
    stored = json.loads(RESULT.read_text("utf-8"))
    assert {each["kind"] for each in stored["benchmarks"]} == {"run", "compile"}
    assert holds_all_of(stored, msgspec.to_builtins(load_result(RESULT)))


@pytest.mark.parametrize("words", [["report", RESULT, "--format=html"], ["compare", RESULT, RESULT]])
def test_commands_take_a_result_of_version_1(xla_bench, words):
    assert "tiny_decode" in xla_bench(*words).stdout


def test_a_suite_of_version_1_gives_the_same_jobs(xla_bench):
    planned = json.loads(xla_bench("suite", VERSION_1 / "suite.toml", "--list", "--format=json").stdout)
    assert holds_all_of(json.loads((VERSION_1 / "plan.json").read_text()), planned)


@pytest.mark.parametrize(
    ("name", "record"),
    [
        *((f"{folder}/result.json", Result) for folder in ("cold", "analyzed", "suite_folder", "ab_folder/head")),
        *((f"{folder}/comparison.json", Comparisons) for folder in (".", "suite_folder", "ab_folder")),
        ("suite_folder/suite.json", Manifest),
    ],
)
def test_every_other_record_of_version_1_opens_whole(name, record):
    read = load_record(VERSION_1 / name, record, "record")
    assert holds_all_of(json.loads((VERSION_1 / name).read_text("utf-8")), json.loads(to_json(read)))


def test_the_folder_of_an_ab_of_version_1_opens_with_both_sides():
    subject = load_subject(VERSION_1 / "ab_folder", pytest.fail)
    assert subject.base.benchmarks[0].setup.xla_flags == []
    assert subject.benchmarks[0].setup.xla_flags == ["--xla_cpu_enable_fast_math=true"]
    assert [row.metric for row in subject.comparisons.comparisons] == ["wall_time"]
