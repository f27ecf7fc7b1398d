import collections
import csv
import gzip
import io
import json
import subprocess
import sys

import pandas
import pytest

from tests import support
from tests.trace.examples import COMPUTE, STEP_HLO, step_module, training_trace
from tests.trace.reading import micros, only_benchmark, rows
from tests.trace.xspaces import Space, field
from xla_bench.api.analyze import analyze
from xla_bench.system.errors import InputError

TABLES = {"ops", "kernels", "categories", "modules", "scopes", "sources", "devices", "runs", "steps", "host_events"}
TABLES |= {"phases", "idle", "time_split", "gaps", "copies", "collectives", "memory", "roofline", "xla_stats"}


@pytest.fixture
def trace(tmp_path):
    return training_trace().write(tmp_path / "host.xplane.pb")


def test_every_table_comes_in_every_format(xla_bench, analyzed, trace):
    tables = analyzed(trace, "--group_by=all")["tables"]
    assert set(tables) == TABLES
    as_csv = list(csv.DictReader(io.StringIO(xla_bench("analyze", trace, "--group_by=all", "--format=csv").stdout)))
    assert {row["table"] for row in as_csv} >= TABLES
    assert float(next(row for row in as_csv if row["table"] == "ops")["self_time"]) == pytest.approx(800e-6)
    for format in ("table", "markdown"):
        text = xla_bench("analyze", trace, "--group_by=all", f"--format={format}").stdout.replace("\\", "")
        assert all(table["title"] in text for table in tables.values())
        assert "41% of the span is idle between launches" in text


def test_flags_choose_the_groups_the_rows_and_the_window(analyzed, trace):
    benchmark = analyzed(trace, "--group_by=Kernels", "--top=1", "--filter=gemm|fusion", "--start=1ms", "--end=1200us")
    assert "ops" not in benchmark["tables"]
    (row,) = benchmark["tables"]["kernels"]["rows"]
    assert [row["name"], *micros(row, "total_time")] == ["sm90_xmma_gemm", 200]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--group_by=colour"], "cannot group by 'colour'"),
        (["--start=2", "--end=1s"], "window is empty"),
        (["--start=soon"], "is not a time"),
        (["--format=xla_stats", "--start=1"], "--start has no effect"),
    ],
)
def test_a_bad_flag_is_explained(xla_bench, trace, flags, complaint):
    assert complaint in xla_bench("analyze", trace, *flags, status=2).stderr


def test_xla_stats_has_the_lines_of_xlas_tool(xla_bench, trace, tmp_path):
    assert xla_bench("analyze", trace, "--format=xla_stats").stdout == (
        "Device Time: 980.00 us\nDevice Memcpy Time: 240.00 us\nPeak Memory: 900 bytes\n"
        "Host Wall Time: 2000.00 us\nGPU Wall Time: 1420.00 us\n"
    )
    space = Space(started_ns=5, lasted_ns=70_000)
    host = space.plane("/host:CPU")
    host.event("python", "outer", 0, 30)
    host.event("python", "inner", 0, 20)
    done = xla_bench("analyze", space.write(tmp_path / "cpu.xplane.pb"), "--format=xla_stats")
    assert done.stdout == "CPU Time: 50.00 us\nWall Time: 70.00 us\n"
    assert "no device plane" in done.stderr


@pytest.mark.parametrize("session", ["plugins/profile/2026_01_01", "copied"])
def test_the_hosts_of_a_log_folder_are_one_profile_on_one_clock(tmp_path, session):
    training_trace().write(tmp_path / session / "a.xplane.pb")
    later = training_trace(started_ns=10**18 + 30_000).proto.SerializeToString()
    (tmp_path / session / "b.xplane.pb.gz").write_bytes(gzip.compress(later))
    (tmp_path / session / "a.trace.json.gz").write_bytes(gzip.compress(b"{}"))
    assert rows(tmp_path, "ops")["fusion.2"]["count"] == 8
    starts = pandas.DataFrame(analyze(tmp_path).events).groupby("device").start.min().to_dict()
    assert starts == pytest.approx({"a/GPU:0": 0, "a/GPU:1": 0, "b/GPU:0": 30e-6, "b/GPU:1": 30e-6})


def test_each_session_and_each_file_is_a_benchmark_with_its_own_id(tmp_path, trace):
    for session in ("first", "second"):
        training_trace().write(tmp_path / "logs" / "plugins" / "profile" / session / "host.xplane.pb")
    result = analyze(tmp_path / "logs", trace, trace).result
    assert [benchmark.id for benchmark in result.benchmarks] == ["first", "second", "host", "host#2"]


def test_a_kept_result_holds_its_trace_and_can_come_from_a_pipe(xla_bench, trace, tmp_path):
    xla_bench("analyze", trace, "--output_dir=kept")
    (benchmark,) = json.loads((tmp_path / "kept" / "result.json").read_text())["benchmarks"]
    assert (tmp_path / "kept" / benchmark["artifacts"]["xspace"]).read_bytes() == trace.read_bytes()
    assert "gemm.1" in xla_bench("analyze", "/dev/stdin", input=trace.read_bytes()).stdout
    assert (
        "not a pipe" in xla_bench("analyze", "/dev/stdin", "--output_dir=x", input=trace.read_bytes(), status=2).stderr
    )


FOREIGN = {
    "is empty": lambda whole: b"",
    "is a truncated trace": lambda whole: whole[:-200],
    "truncated gzip": lambda whole: gzip.compress(whole)[:-30],
    "a Chrome trace": lambda whole: gzip.compress(b'{"displayTimeUnit":"ns","traceEvents":[]}'),
    "an HLO proto": lambda whole: step_module(),
    "is an HLO proto": lambda whole: field(1, step_module()),
    "an HLO module": lambda whole: STEP_HLO.encode("utf-16"),
    "a Git LFS pointer": lambda whole: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
    "a web page": lambda whole: b"\n<!DOCTYPE html><html></html>",
    "a zip archive": lambda whole: b"PK\x03\x04" + whole,
    "is text": lambda whole: b"\nsome notes\n",
    "is not an xspace trace": lambda whole: bytes(range(256)),
}


@pytest.mark.parametrize("what", FOREIGN)
def test_a_file_that_is_no_trace_is_named_for_what_it_is(trace, what):
    trace.write_bytes(FOREIGN[what](trace.read_bytes()))
    with pytest.raises(InputError) as raised:
        analyze(trace)
    assert raised.value.cause.startswith(str(trace))
    assert what in raised.value.cause
    assert raised.value.remedy


def test_a_reading_that_goes_on_says_so_on_standard_error(trace, tmp_path):
    command = support.cli_command("analyze", "/dev/stdin", "--format=json")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, env=support.cli_environment({}), **pipes) as child:
        assert child.stderr.readline().endswith(b" s] reading stdin\n")  # while the trace has yet to come
        assert json.loads(child.communicate(trace.read_bytes())[0])["benchmarks"][0]["status"] == "ok"


def test_a_folder_without_traces_is_bad_input(xla_bench, tmp_path):
    assert "holds no .xplane.pb" in xla_bench("analyze", tmp_path, status=2).stderr


def test_unknown_fields_planes_and_stats_change_nothing(trace, tmp_path):
    space = training_trace()
    space.plane("/device:QPU:0", qubits=5).event("Stream #1", "gate", 0, 9, spin=0.5)
    for plane in space.proto.planes:
        for message in (plane, *plane.lines, *(event for line in plane.lines for event in line.events)):
            message.MergeFromString(field(90, b"new"))
    space.proto.MergeFromString(field(90, b"new"))
    assert only_benchmark(space.write(tmp_path / "later" / trace.name)) == only_benchmark(trace)


def test_pandas_takes_the_events_and_the_tables_as_they_are(trace):
    analysis = analyze(trace)
    events, ops = pandas.DataFrame(analysis.events), pandas.DataFrame(analysis.tables["ops"]).set_index("name")
    assert len(events) == 20
    assert events.groupby("op").self_time.sum().to_dict() == pytest.approx(ops.self_time.drop("MemcpyH2D").to_dict())
    assert set(events[events.op == "fusion.2"].lane) == {COMPUTE}


def test_analyzing_loads_no_jax_scipy_or_pandas(trace):
    code = f"""import sys; from xla_bench.cli.main import main; main(["analyze", {str(trace)!r}])
sys.exit(", ".join({{"jax", "jaxlib", "scipy", "pandas"}} & set(sys.modules)) or 0)"""
    subprocess.run([sys.executable, "-c", code], env=support.cli_environment(), check=True, capture_output=True)


def test_perfetto_gets_every_event_on_tracks_where_they_nest(xla_bench, tmp_path):
    space = Space()
    gpu = space.gpu()
    for name, start, duration in (('a "quoted"\nname', 0, 10), ("overlaps", 5, 10), ("after", 15.001, 1)):
        gpu.event(COMPUTE, name, start, duration)
    space.plane("/host:CPU").event("python", "launch", 0, 1)
    records = json.loads(xla_bench("analyze", space.write(tmp_path / "t.xplane.pb"), "--format=perfetto").stdout)
    names = {own["tid"]: own["args"]["name"] for own in records["traceEvents"] if own["ph"] == "M"}
    tracks = collections.defaultdict(list)
    for own in records["traceEvents"]:
        if own["ph"] == "X":
            tracks[names[own["pid"]], names[own["tid"]]].append((own["name"], own["ts"], own["dur"]))
    assert tracks == {
        ("GPU:0", COMPUTE): [('a "quoted"\nname', 0, 10), ("after", 15.001, 1)],
        ("GPU:0", f"{COMPUTE} (2)"): [("overlaps", 5, 10)],
        ("host t", "python"): [("launch", 0, 1)],
    }
