"""A host that has jax and no network, and a checkout that was prepared under another Python."""

import importlib.metadata
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import missing, require_program

OWN_VERSION = "{}.{}".format(*sys.version_info)


@pytest.fixture(scope="module")
def offline(clone, tmp_path_factory):
    """Runs a tool of the prepared clone with no network, under a Python that has only jax and what jax needs."""
    no_network = [require_program("unshare", "util-linux"), "--net", "--map-root-user"]
    if subprocess.call([*no_network, "true"]):
        missing("network namespaces", "allow unprivileged user namespaces")
    host = tmp_path_factory.mktemp("host")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", host], check=True)
    for name in ("jax", "jaxlib", "ml_dtypes", "numpy", "opt_einsum", "scipy"):
        for path in Path(sysconfig.get_path("purelib")).glob(f"{name}*"):
            if path.name.replace("-", ".").partition(".")[0] == name:
                (next(host.glob("lib/*/site-packages")) / path.name).symlink_to(path)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("XLA_BENCH_", "PYTHON"))}
    with_uv = variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([clone / "tools/prepare-offline", f"--python={OWN_VERSION},3.14"], env=with_uv, check=True)
    variables |= {"PATH": f"{host}/bin:/usr/bin:/bin", "XLA_BENCH_LOCK_DIR": str(host / "locks")}

    def run(tool, *words):
        return subprocess.run(
            [*no_network, clone / tool, *words], cwd=host, env=variables, capture_output=True, text=True
        )

    return run


def test_a_module_runs_on_the_hosts_own_jax(offline, clone):
    done = offline("tools/xla-bench", "run", clone / "hlo/softmax.hlo", "--num_repeats=3", "--format=json")
    assert done.returncode == 0, done.stderr
    (benchmark,) = json.loads(done.stdout)["benchmarks"]
    assert benchmark["setup"]["versions"]["jax"] == importlib.metadata.version("jax") and benchmark["ops"]
    assert not list(clone.glob(".venv-xla-bench/*/locks"))


def test_the_packages_are_small_and_serve_another_python(offline, clone):
    files = [path for path in clone.glob("offline-packages/**/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 30e6
    assert any(".cpython-314-" in path.name for path in files)


@pytest.mark.parametrize(
    ("change", "said"), [({"pins": "old"}, "other locks"), ({"pythons": ["3.99"]}, f"nothing for Python {OWN_VERSION}")]
)
def test_packages_that_do_not_fit_are_refused_with_the_command_that_mends_them(offline, clone, change, said):
    (record,) = clone.glob("offline-packages/*/prepared.json")
    before = record.read_text()
    record.write_text(json.dumps(json.loads(before) | change))
    done = offline("tools/xla-bench", "--help")
    record.write_text(before)
    assert done.returncode == 1 and said in done.stderr and "tools/prepare-offline --machine=" in done.stderr
