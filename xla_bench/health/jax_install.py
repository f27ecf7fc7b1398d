"""jax, its plugins, and the devices that they find. jax itself is imported only in a child."""

import dataclasses
import importlib.metadata
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from xla_bench.health.model import Finding, Software, error, warning
from xla_bench.installs.extras import fits_jaxlib, install_hint, installed_version, python_with
from xla_bench.installs.lockfiles import overlay_of
from xla_bench.system.processes import capture
from xla_bench.version import VERSION

_PLUGIN = re.compile(r"jax-\w+-(plugin|pjrt)|libtpu(-nightly)?")
_START_SECONDS = 180
_COUNT_DEVICES = """
import os, sys
# By default jax would take most of each GPU's memory, from under whatever runs there.
os.environ.update(JAX_PLATFORMS=sys.argv[1], XLA_PYTHON_CLIENT_PREALLOCATE="false")
try:
    import jax
    print("\\ndevices:", len(jax.devices()))
except Exception as error:
    sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))
"""


@dataclasses.dataclass(frozen=True)
class JaxInstall:
    software: list[Software]
    devices: dict[str, int]
    findings: list[Finding]


def check_jax(backends: list[str]) -> JaxInstall:
    """`backends` are those that the machine has hardware for."""
    own_plugins = _plugins(sys.path)
    overlays = overlay_of(Path(sys.prefix), "").glob("*/lib/*/site-packages")
    plugins = _plugins([*map(str, overlays)]) | own_plugins
    findings = list(_plugin_findings(own_plugins))
    devices = {}
    for backend in ["cpu", *backends]:
        python = sys.executable if backend == "cpu" else python_with(backend)
        if python is None:
            findings.append(warning("no_plugin", f"jax has no plugin for {backend}.", install_hint(backend)))
            continue
        done = capture(python, "-I", "-c", _COUNT_DEVICES, backend, timeout=_START_SECONDS)
        if count := re.search(r"^devices: (\d+)$", done.stdout, re.MULTILINE):
            devices[backend] = int(count.group(1))
        else:
            findings.append(_cannot_start(backend, done.failure or "it printed nothing"))
    software = [
        Software(name="xla-bench", version=VERSION),
        Software(name="python", version=platform.python_version(), path=sys.executable),
        *(Software(name=name, version=installed_version(name)) for name in ("jax", "jaxlib")),
        *(Software(name=name, version=version) for name, version in plugins.items()),
    ]
    return JaxInstall(software, devices, findings)


def _plugins(folders: list[str]) -> dict[str, str]:
    found = {(one.name or "").lower().replace("_", "-"): one for one in importlib.metadata.distributions(path=folders)}
    return {name: found[name].version for name in sorted(found) if _PLUGIN.fullmatch(name)}


def _plugin_findings(plugins: dict[str, str]) -> Iterator[Finding]:
    gpu_plugins = {name: version for name, version in plugins.items() if name.endswith("-plugin")}
    for name, version in gpu_plugins.items():
        if not fits_jaxlib(version):
            yield warning(
                "plugin_version",
                f"{name} is {version} but jaxlib is {installed_version('jaxlib')}, so jax will not use it.",
                "Install the same release of both.",
            )
    if len(cuda := [name for name in gpu_plugins if name.startswith("jax-cuda")]) > 1:
        yield warning(
            "two_plugins", f"{' and '.join(cuda)} cannot both be loaded.", "Uninstall one, with its -pjrt package."
        )


def _cannot_start(backend: str, reason: str) -> Finding:
    if os.environ.get("XLA_FLAGS") and "flag" in reason.lower():
        remedy = "Correct XLA_FLAGS, or unset it."
    elif backend == "cpu":
        remedy = "Install jax and jaxlib again."
    else:
        remedy = "Check that the driver is new enough for the plugin, and that no variable hides the devices."
    return error("jax_failed", f"jax cannot start its {backend} backend: {reason}.", remedy)
