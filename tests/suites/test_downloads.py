import gzip
import hashlib
import http.server
import threading

import pytest

from tests.suites.suites import QUICK, SMALL, benchmark, saved
from xla_bench.suites.downloads import fetch
from xla_bench.suites.model import Download
from xla_bench.system.errors import XlaBenchError

MODULE = gzip.compress(SMALL.format(size=10).encode())
SHA256 = hashlib.sha256(MODULE).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        name = self.path.partition("?")[0]
        self.send_response({"/moved": 302, "/gone": 404}.get(name, 200))
        self.send_header("Location", "/step.hlo.gz")
        self.send_header("Content-Length", str(len(MODULE)))
        self.end_headers()
        self.wfile.write(MODULE[:10] if name == "/cut" else MODULE)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_url_is_fetched_once_never_to_list_and_its_query_is_kept_nowhere(xla_bench, suite, server, tmp_path):
    suite(QUICK + benchmark(f"{server.url}/step.hlo.gz?signature=hush", f'sha256 = "{SHA256.upper()}"'))
    assert "step" in xla_bench("suite", "suite.toml", "--list").stdout and not server.requests
    runs = [xla_bench("suite", "suite.toml", "--output_dir=out", "--resume") for _ in range(2)]
    assert server.requests == ["/step.hlo.gz?signature=hush"]
    assert saved(tmp_path / "out")["step"]["metrics"]["argument_bytes"]["value"] == 40
    files = [file.read_text(errors="replace") for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not any("hush" in text for text in [*files, *(run.stderr + run.stdout for run in runs)])


def test_a_damaged_copy_in_the_cache_is_fetched_again_through_a_redirect(server):
    download = Download(f"{server.url}/moved", SHA256)
    fetch(download).write_bytes(b"damaged")
    assert fetch(download).read_bytes() == MODULE


@pytest.mark.parametrize(
    ("path", "sha256", "message"),
    [("/a", "0" * 64, f"has the sha256 {SHA256}"), ("/gone", SHA256, "HTTP 404"), ("/cut", None, "cannot download")],
)
def test_a_bad_download_is_explained_and_not_kept(server, tmp_path, path, sha256, message):
    with pytest.raises(XlaBenchError, match=message) as error:
        fetch(Download(f"{server.url}{path}?hush", sha256))
    assert "hush" not in str(error.value)
    assert not [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]
