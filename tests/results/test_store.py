import json

import pytest

from tests.support import run_cli
from xla_bench import InputError, XlaBenchError, load_result
from xla_bench.results.folder import claim_folder, unique_stem
from xla_bench.results.model import Benchmark, Setup
from xla_bench.results.writer import ResultWriter
from xla_bench.system.files import replacing

STORED = {
    "schema_version": 1,
    "created": "2026-01-31T09:00:00Z",
    "complete": True,
    "machine": {"from_the_future": 1},
    "benchmarks": [
        {
            **{"id": "a", "name": "a", "params": {}, "kind": "new_kind", "status": "ok", "setup": {}},
            **{"ops": [], "warnings": [], "artifacts": {}, "also_new": []},
            "metrics": {"wall_time": {"unit": "s", "better": "lower", "value": 0.151, "samples": [[0.151]]}},
        }
    ],
}


def failed(name):
    return Benchmark.new(id=name, name=name, params={}, kind="run", status="failed", error="", setup=Setup())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_reader_passes_over_new_keys_new_values_and_lines_above(tmp_path, encoding):
    (tmp_path / "r.json").write_bytes(("a log line\r\n" + json.dumps(STORED, indent=1)).encode(encoding))
    assert load_result(tmp_path / "r.json").benchmarks[0].metrics["wall_time"].value == 0.151


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps({**STORED, "schema_version": 99}), "format version 99"),
        (json.dumps(STORED)[:-5], "not whole JSON"),
        ("[" * 100_000, "not whole JSON"),
        ("{}", "is not a result"),
    ],
    ids=["newer", "cut", "nested", "foreign"],
)
def test_a_file_that_is_no_result_says_why(tmp_path, text, words):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(InputError, match=words):
        load_result(tmp_path)


def test_a_writer_that_never_finishes_loses_no_benchmark(tmp_path):
    writer = ResultWriter(tmp_path)
    names = ["a", "A", "a/b", "a_b", "../up", *map(str, range(50))]
    for name in names:
        writer.add(failed(name))
    result = load_result(tmp_path)
    assert not result.complete and sorted(each.id for each in result.benchmarks) == sorted(names)
    assert len({unique_stem(name).lower() for name in names}) == len(names)


def test_no_two_runs_get_the_same_folder(tmp_path):
    folders = [claim_folder(tmp_path / "out") for _ in range(4)]
    assert folders[0] == tmp_path / "out" and len(set(folders)) == 4


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(XlaBenchError, match="No space"), replacing(tmp_path / "f") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_the_folder_of_an_interrupted_ab_says_so_and_names_its_sides(tmp_path):
    for name in (".xla-bench", "base/result.json", "head/result.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    error = run_cli("report", tmp_path, cwd=tmp_path, status=2).stderr
    assert "was interrupted" in error and f"{tmp_path}/base and {tmp_path}/head" in error
