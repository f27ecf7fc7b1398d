import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil

from tests.suites.suites import QUICK, SMALL, benchmark, gate, in_background, saved, shell, statuses
from tests.support import ROOT, cli_command, cli_environment, wait_until
from xla_bench.results.store import load_result

RUN = ("suite", "suite.toml", "--output_dir=out")


def started(stderr):
    return re.findall(r"^started (.+) on ", stderr, re.MULTILINE)


def test_the_smoke_suite_passes(xla_bench, tmp_path):
    done = xla_bench("suite", ROOT / "hlo/smoke.toml", "--backend=cpu", "--output_dir=out", "--format=json")
    result = json.loads(done.stdout)
    assert result == json.loads((tmp_path / "out/result.json").read_text())
    assert result["complete"] and {each["status"] for each in result["benchmarks"]} == {"ok"}
    assert saved(tmp_path / "out")["all_reduce"]["setup"]["device_count"] == 2
    assert all((tmp_path / "out" / each["artifacts"]["xspace"]).exists() for each in result["benchmarks"])
    # One at a time on the CPU, in plain lines.
    words = [line.split()[0] for line in done.stderr.splitlines() if line.startswith(("started", "["))]
    assert words == [word for number in range(1, 7) for word in ("started", f"[{number}/6]")]
    assert "\x1b" not in done.stderr


def test_each_cell_runs_with_its_own_setup(xla_bench, suite, tmp_path):
    suite(
        f"{QUICK}python = {json.dumps(sys.executable)}\n[matrix]\n"
        'xla_flags = { plain = "", fast = "--xla_cpu_enable_fast_math=true" }\n'
        'include = [{ xla_flags = "fast", environment = { OMP_NUM_THREADS = 3 }, launcher = { nice = "nice" } }]\n'
        + benchmark("a.hlo")
        + benchmark("b.hlo", 'target = "cpu"', "matrix = {}")
    )
    xla_bench(*RUN)
    plain, fast, compiled = saved(tmp_path / "out").values()
    assert (plain["id"], "xla_flags" in plain["setup"]) == ("a[xla_flags=plain]", False)
    assert fast["params"] == {"xla_flags": "fast", "environment": "OMP_NUM_THREADS=3", "launcher": "nice"}
    setup = fast["setup"]
    assert setup["xla_flags"] == ["--xla_cpu_enable_fast_math=true"]
    assert (setup["launcher"], setup["environment"]["OMP_NUM_THREADS"]) == (["nice"], "3")
    assert (compiled["id"], compiled["kind"]) == ("b[target=cpu]", "compile")
    assert compiled["metrics"]["argument_bytes"]["value"] == 8000


def test_no_kind_of_failure_stops_the_others(xla_bench, suite, tmp_path):
    suite(
        QUICK
        + benchmark("a.hlo", 'name = "crashes"', shell("kill -ABRT $$"))
        + benchmark("a.hlo", 'name = "hangs"', shell("sleep 600"), "timeout = 0.3")
        + benchmark("a.hlo", 'name = "no python"', 'python = "./nowhere"')
        + benchmark("a.hlo", 'name = "no wheels"', 'jax = "./dist"')
        + benchmark("a.hlo", 'name = "no launcher"', 'launcher = "./nowhere"')
        + benchmark("a.hlo", 'name = "no tpu"', 'backend = "tpu"')
        + benchmark("a.hlo", 'name = "optional"', 'backend = "tpu"', "optional = true")
        + benchmark("a.hlo")
    )
    done = xla_bench(*RUN, status=2)
    found = statuses(tmp_path / "out")
    assert [found.pop(id) for id in ("a", "optional", "hangs")] == ["ok", "skipped", "timeout"]
    assert list(found.values()) == ["failed"] * 5
    assert "SIGABRT" in done.stdout and "this machine has no tpu device" in done.stdout


def test_fail_fast_starts_nothing_after_a_failure(xla_bench, suite, tmp_path):
    suite(QUICK + benchmark(["a.hlo", "b.hlo"], shell("exit 9")))
    assert started(xla_bench(*RUN, "--fail_fast", status=1).stderr) == ["a"]
    assert statuses(tmp_path / "out") == {"a": "failed", "b": "skipped"}


def test_after_kill_9_resume_runs_only_the_rest_and_what_has_changed(xla_bench, suite, tmp_path):
    text = QUICK + benchmark(["a.hlo", "b.hlo"]) + benchmark("c.hlo", gate("c"))
    suite(text)
    with in_background(*RUN, cwd=tmp_path) as first:
        wait_until((tmp_path / "c.started").exists)
        assert "still writing to out" in xla_bench(*RUN, "--resume", status=2).stderr
        first.kill()
    before = load_result(tmp_path / "out")
    assert (before.complete, [each.id for each in before.benchmarks]) == (False, ["a", "b"])

    (tmp_path / "c.open").touch()
    assert started(xla_bench(*RUN, "--resume").stderr) == ["c"]
    after = load_result(tmp_path / "out")
    assert after.complete and after.benchmarks[:2] == before.benchmarks

    (tmp_path / "a.hlo").write_text(SMALL.format(size=7))
    suite(text + 'xla_flags = "--xla_cpu_enable_fast_math=true"')
    assert sorted(started(xla_bench(*RUN, "--resume").stderr)) == ["a", "c"]
    assert saved(tmp_path / "out")["a"]["metrics"]["argument_bytes"]["value"] == 28

    assert started(xla_bench(*RUN, "--resume", "--filter=b", env={"OMP_NUM_THREADS": "5"}).stderr) == ["b"]
    assert statuses(tmp_path / "out") == {"a": "ok", "b": "ok", "c": "ok"}


def test_resume_measures_again_what_lost_its_profile_to_a_full_disk(xla_bench, suite, tmp_path):
    # Without -B, Python would leave truncated bytecode behind.
    suite(
        QUICK
        + benchmark("a.hlo", "profile = true", shell('test -e freed || ulimit -f 4; py=$1; shift; exec "$py" -B "$@"'))
    )
    xla_bench(*RUN)
    lost = saved(tmp_path / "out")["a"]
    assert not lost["ops"] and "profile_failed" in [warning["code"] for warning in lost["warnings"]]
    (tmp_path / "freed").touch()
    assert started(xla_bench(*RUN, "--resume").stderr) == ["a"]
    assert saved(tmp_path / "out")["a"]["ops"]


def test_ctrl_c_ends_the_children_and_keeps_what_was_finished(suite, tmp_path):
    suite(QUICK + benchmark("a.hlo", shell("exit 1")) + benchmark("b.hlo", gate("b")))
    with in_background(*RUN, cwd=tmp_path) as process:
        wait_until((tmp_path / "b.started").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    assert not psutil.pid_exists(int((tmp_path / "b.started").read_text()))
    assert statuses(tmp_path / "out") == {"a": "failed"}
    assert "--resume" in process.log.read_text()


def test_progress_is_live_in_a_terminal_and_names_stay_text(suite, tmp_path):
    suite(QUICK + benchmark("a.hlo", 'name = "[bold]a\\u001b[5m"', shell("sleep 1.2; exit 1")))
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        cli_command(*RUN),
        cwd=tmp_path,
        env=cli_environment({"TERM": "xterm"}),
        stdout=subprocess.DEVNULL,
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while data := os.read(ours, 4096):
            shown += data
    os.close(ours)
    assert process.wait() == 1
    assert b"0 of 1 jobs done" in shown and rb"the CPU  [bold]a\x1b[5m: " in shown and b"\x1b[2K" in shown


def test_a_baseline_is_judged_by_each_benchmarks_threshold_and_a_budget_by_itself(xla_bench, suite, tmp_path):
    text = QUICK + benchmark("a.hlo", 'threshold = { planned_memory = "50%" }') + benchmark("b.hlo")
    suite(text)
    xla_bench(*RUN)
    base = json.loads((tmp_path / "out/result.json").read_text())
    for each in base["benchmarks"]:
        each["metrics"]["planned_memory"]["value"] /= 1.25
    (tmp_path / "base.json").write_text(json.dumps(base))

    def verdicts(*flags, status):
        done = xla_bench(*RUN, "--resume", "--metrics=planned_memory", *flags, status=status)
        assert not started(done.stderr) and done.stdout.splitlines()[-1].startswith("Verdicts: ")
        rows = json.loads((tmp_path / "out/comparison.json").read_text())["comparisons"]
        return {row["id"]: row["verdict"] for row in rows}

    assert verdicts("--baseline=base.json", "--junit=out.xml", status=3) == {"a": "unchanged", "b": "regressed"}
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert {case.get("name"): case.find("failure") is not None for case in cases} == {"a": False, "b": True}
    assert set(verdicts("--baseline=base.json", "--threshold=planned_memory=30%", status=0).values()) == {"unchanged"}

    suite(text + 'budget = { planned_memory = "15 kB", argument_bytes = 8000 }')
    assert verdicts("--threshold=3%", status=3) == {"b": "regressed"}
    # The result's file alone holds all that it was run with.
    criteria = json.loads((tmp_path / "out/result.json").read_text())["criteria"]
    assert criteria["threshold"] == {"time": 0.03} and criteria["limits"]["b"]["budget"]["planned_memory"] == 15000
    (tmp_path / "alone.json").write_bytes((tmp_path / "out/result.json").read_bytes())
    assert "b\nplanned_memory: It is over its budget" in xla_bench("compare", "out", "alone.json", status=3).stdout
    suite(QUICK + benchmark("a.hlo", 'threshold = { planned_memory = "50%" }'))
    assert verdicts("--baseline=base.json", status=1) == {"a": "unchanged", "b": "missing"}


def test_a_wrong_baseline_is_refused_before_anything_runs(xla_bench, suite, tmp_path):
    suite(benchmark("a.hlo"))
    assert "nowhere does not exist" in xla_bench(*RUN, "--baseline=nowhere", status=2).stderr
    assert not (tmp_path / "out").exists()
