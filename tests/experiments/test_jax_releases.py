"""The real uv, on an index of tiny wheels that have jax's names."""

import concurrent.futures
import subprocess

import pytest

from tests.experiments.index import use_index, wheel, write_index
from xla_bench.installs.jax_releases import UnavailableRelease, python_for_jax, releases_between
from xla_bench.system.errors import InputError, XlaBenchError


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    releases = {"0.5.0": "", "0.5.1": "yanked", "0.9.0": "broken", "0.9.0.1": "", "0.10.0": ""}
    nightlies = {"0.10.1.dev20260101": "", "0.10.1.dev20260102": "", "0.10.1.dev20260103": ""}
    use_index(monkeypatch, tmp_path, releases)
    monkeypatch.setenv("XLA_BENCH_NIGHTLY_INDEX", write_index(tmp_path / "nightlies", nightlies))


def jax_of(python):
    return subprocess.check_output([python, "-I", "-c", "import jax; print(jax.__version__)"], text=True).strip()


@pytest.mark.parametrize(("name", "version"), [("latest", "0.10.0"), ("nightly", "0.10.1.dev20260103")])
def test_a_word_stands_for_a_release(name, version):
    assert jax_of(python_for_jax(name)) == version


def test_callers_at_once_share_one_compiled_environment_that_then_needs_no_index(tmp_path):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        (python,) = set(pool.map(python_for_jax, ["0.5.0", "v0.5", "0.5.0"]))
    assert list(python.parent.parent.glob("lib/*/site-packages/jax/__pycache__/*.pyc"))
    (tmp_path / "releases").rename(tmp_path / "gone")
    assert jax_of(python_for_jax("0.5.0")) == "0.5.0"


def test_a_folder_of_wheels_is_installed_again_when_they_change(tmp_path):
    for version in ("1.0", "2.0"):
        name = wheel(tmp_path / "dist", "jax", version)
        assert jax_of(python_for_jax(str(tmp_path / "dist"))) == version
        (tmp_path / "dist" / name).unlink()


@pytest.mark.parametrize("version", ["0.9.0", "0.7.7"])
def test_a_broken_or_absent_release_is_unavailable_and_leaves_nothing(tmp_path, version):
    with pytest.raises(UnavailableRelease, match=version):
        python_for_jax(version)
    assert not [path for path in tmp_path.glob("cache/xla-bench/jax/*") if path.is_dir()]


def test_an_index_that_cannot_be_reached_is_not_blamed_on_the_release(monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://index.invalid/simple")
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(XlaBenchError, match="network") as raised:
        python_for_jax("0.5.0")
    assert not isinstance(raised.value, UnavailableRelease)


@pytest.mark.parametrize("version", ["0.4.29", "--index=x", "newest", "no/such/folder"])
def test_what_is_not_a_usable_version_is_refused(version):
    with pytest.raises(InputError):
        python_for_jax(version)


def test_releases_are_listed_in_order_without_the_yanked():
    assert releases_between("0.5.0", "latest") == ["0.5.0", "0.9.0", "0.9.0.1", "0.10.0"]
    assert releases_between("0.10.0", "0.9.0") == ["0.10.0", "0.9.0.1", "0.9.0"]
    assert releases_between("0.9.0.1", "nightly") == ["0.9.0.1", "0.10.0", "0.10.1.dev20260103"]
    assert len(releases_between("0.10.1.dev20260101", "nightly")) == 3


@pytest.mark.parametrize(("plugin", "version"), [("rocm7", "0.10.0"), ("rocm7==0.5.0", "0.5.0")])
def test_a_plugin_is_of_jaxs_own_release_unless_it_is_pinned(plugin, version):
    environment = python_for_jax("0.10.0", plugin=plugin).parent.parent
    assert len(list(environment.glob(f"lib/*/site-packages/jax_rocm7_*-{version}.dist-info"))) == 2
    assert environment != python_for_jax("0.10.0").parent.parent
