import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT
from tools.environment import locks
from tools.update_locks import entries, without_hashes
from xla_bench.installs.extras import EXTRAS
from xla_bench.installs.lockfiles import installer_variables
from xla_bench.version import VERSION

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = SETTINGS["project"]
WANTED = {"base": PROJECT["dependencies"], **PROJECT["optional-dependencies"], **SETTINGS["dependency-groups"]}


def pins(name, python):
    host = {
        "python_full_version": f"{python}.0",
        "python_version": python,
        "sys_platform": "linux",
        "platform_machine": "x86_64",
    }
    requirements = [Requirement(without_hashes(entry)) for entry in entries(locks()[name])]
    return {
        requirement.name: str(requirement.specifier).removeprefix("==")
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate(host)
    }


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.14"])
@pytest.mark.parametrize("name", WANTED)
def test_each_lock_meets_pyproject(name, python):
    pinned = pins("base", python) | pins(name, python)
    for requirement in map(Requirement, WANTED[name]):
        version = pinned.get(canonicalize_name(requirement.name))
        assert version and requirement.specifier.contains(version), f"{requirement}: run tools/update_locks.py"
    if name in EXTRAS:
        assert any(set(alternative) <= set(pinned) for alternative in EXTRAS[name])
    assert all(pinned[plugin] == pinned["jaxlib"] for plugin in pinned if re.fullmatch(r"jax-\w+-plugin", plugin))


def test_python_3_11_gets_the_oldest_supported_jax_and_later_ones_a_newer():
    assert f"jax>={pins('base', '3.11')['jax']}" in WANTED["base"]
    assert pins("base", "3.12")["jax"] == pins("base", "3.14")["jax"] != pins("base", "3.11")["jax"]


def test_every_pin_has_hashes_and_no_lock_names_an_index():
    assert set(locks()) == set(WANTED)
    assert set(EXTRAS) == set(PROJECT["optional-dependencies"])
    for path in locks().values():
        assert all("--hash=sha256:" in entry for entry in entries(path))
        assert not re.search(r"://|^-", path.read_text(), re.MULTILINE)


def test_the_bazel_module_has_the_packages_version():
    assert f'version = "{VERSION}"' in (ROOT / "MODULE.bazel").read_text()


def test_pips_mirror_is_passed_on_to_uv(tmp_path, monkeypatch):
    for name in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = file:///mirror%20one\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert installer_variables()["UV_DEFAULT_INDEX"] == "file:///mirror%20one"
