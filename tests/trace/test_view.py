import contextlib
import gzip
import json
import re
import signal
import socket
import subprocess
import urllib.parse
import urllib.request

import psutil
import pytest

from tests import support
from tests.trace.examples import training_trace
from xla_bench.cli.main import main
from xla_bench.installs import extras, has_extra


@pytest.fixture
def viewing(tmp_path):
    if not has_extra("tensorboard"):
        support.missing("TensorBoard", "install the tensorboard extra")

    @contextlib.contextmanager
    def start(*words):
        (scratch := tmp_path / "scratch").mkdir()
        environment = support.cli_environment({"TMPDIR": str(scratch)})
        command = support.cli_command("view", "--port=0", *words)
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server.stdout.readline().strip(), psutil.Process(server.pid)
            finally:
                server.send_signal(signal.SIGTERM)
        assert server.returncode == 143
        assert not list(scratch.glob("xla-bench-view-*"))

    return start


def test_chromium_finds_the_modules_op_in_the_newest_result(viewing, xla_bench, tmp_path, browser):
    (tmp_path / "root.hlo").write_text("ENTRY main { x = f32[900,900] parameter(0)  ROOT r = f32[900,900] sqrt(x) }")
    result = json.loads(xla_bench("run", "root.hlo", "--num_repeats=2", "--format=json").stdout)
    op = result["benchmarks"][0]["ops"][0]["name"]
    with viewing() as (address, server), browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.set_default_timeout(120_000)
        page.route(lambda url: urllib.parse.urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        page.goto(address)
        timeline = page.frame_locator("iframe").frame_locator("iframe")
        timeline.get_by_text("/host:CPU").first.wait_for(state="attached")
        timeline.get_by_placeholder("Find Events").press_sequentially(op)
        timeline.get_by_text(re.compile(r"^\s*\d+ of [1-9]")).wait_for()
        timeline.get_by_text("→").first.click()
        timeline.locator("tr-ui-a-analysis-view").get_by_text(op).first.wait_for()
        page.screenshot(path=tmp_path / "tensorboard.png")
        assert {own.laddr.ip for own in server.net_connections() if own.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bare_trace_is_served_and_its_folder_left_alone(viewing, tmp_path, pack):
    bare = tmp_path / "bare" / "step.pb"
    bare.parent.mkdir()
    bare.write_bytes(pack(training_trace().proto.SerializeToString()))
    with viewing(bare) as (address, _):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        query = "/data/plugin/profile/data?run=step&tag=hlo_stats&host=step"
        with opener.open(urllib.parse.urljoin(address, query)) as response:
            table = json.loads(gzip.decompress(response.read()))
    assert "gemm.1" in str(table["rows"][0])
    assert list(bare.parent.iterdir()) == [bare]


def test_a_port_in_use_is_explained(viewing, xla_bench, tmp_path):
    trace = training_trace().write(tmp_path / "t.xplane.pb")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port=0" in xla_bench("view", trace, f"--port={taken.getsockname()[1]}", status=1).stderr


def test_nothing_is_served_for_a_bad_file_or_no_result(xla_bench, tmp_path):
    (tmp_path / "t.xplane.pb").touch()
    assert "is empty" in xla_bench("view", "t.xplane.pb", status=2).stderr
    assert "no result in" in xla_bench("view", status=2).stderr


def test_without_the_extra_it_prints_the_command_that_adds_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(extras.EXTRAS, "tensorboard", [("absent-distribution",)])
    monkeypatch.setattr(extras, "_is_managed", lambda _: False)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert main(["view", str(training_trace().write(tmp_path / "t.xplane.pb")), "--verbose"]) == 1
    assert "[tensorboard]" in capsys.readouterr().err
