"""Checks whether an extra is installed, and installs it on demand."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import shlex
import sys
import urllib.parse
from pathlib import Path

from xla_bench.devices import gpus
from xla_bench.installs import lockfiles
from xla_bench.system.errors import XlaBenchError

# An extra is present if all the distributions of one of its alternatives are.
EXTRAS: dict[str, list[tuple[str, ...]]] = {
    "cuda": [("jax-cuda13-plugin",), ("jax-cuda12-plugin",)],
    "cuda12": [("jax-cuda12-plugin",)],
    "cuda-compile": [("jax-cuda13-plugin",), ("jax-cuda12-plugin",)],
    "rocm": [("jax-rocm7-plugin",), ("jax-rocm10-plugin",)],
    "tpu": [("libtpu",)],
    "tensorboard": [("tensorboard", "tensorboard-plugin-profile")],
    "llama": [("safetensors", "huggingface-hub")],
    "slurm": [("submitit",)],
}
_SERVED_BY = {"cuda": ("cuda", "cuda12"), "cuda-compile": ("cuda-compile", "cuda", "cuda12")}
_FIRST_DRIVER_OF_CUDA_13 = 580
_FIRST_ARCHITECTURE_OF_CUDA_13 = 75


def has_extra(name: str) -> bool:
    return python_with(name) is not None


def python_with(name: str) -> Path | None:
    """The interpreter that has the extra: this one, or that of an accelerator's overlay."""
    environment = Path(sys.prefix)
    for lock in _SERVED_BY.get(name, (name,)):
        overlay = lockfiles.overlay_of(environment, lock)
        is_whole = lockfiles.is_installed(environment, lock) and overlay.exists()
        if is_whole and _is_in(name, [str(lockfiles.site_packages(overlay))]):
            return overlay / "bin/python"
    if lockfiles.is_half_installed(environment, name) or (name == "cuda" and _has_only_the_cuda_compiler()):
        return None
    return Path(sys.executable) if _is_in(name, sys.path) else None


def require_extra(name: str) -> Path:
    """Returns the interpreter that has it. A clone's or Bazel's environment gets it; a user's own is never changed."""
    name = _variant_for_host(name)
    if python := python_with(name):
        return python
    environment = Path(sys.prefix)
    if not _is_managed(environment):
        raise XlaBenchError(f"this needs the {name} extra, which is not installed.", f"Add it: {install_command(name)}")
    try:
        with lockfiles.exclusive(environment) as guard:
            if not has_extra(name):  # another process may have been faster
                lockfiles.say(f"installing the {name} extra, once")
                lockfiles.install(environment, name, guard)
    except OSError as error:
        raise lockfiles.unwritable(environment, error) from None
    importlib.invalidate_caches()
    if python := python_with(name):
        return python
    raise XlaBenchError(f"the {name} extra has no packages for {sys.platform}.", "Use a Linux machine.")


def install_hint(name: str) -> str:
    if _is_managed(Path(sys.prefix)):
        return "The first command that needs it installs it."
    return f"Add it: {install_command(_variant_for_host(name))}"


def install_command(name: str) -> str:
    """Names the place that xla-bench came from, because no package index has it."""
    if (Path(sys.prefix) / "uv-receipt.toml").exists():
        installer = ["uv", "tool", "install"]
        # It replaces the tool's environment, so the extras that are there must be named again.
        name = ",".join([*filter(has_extra, ("tensorboard", "llama", "slurm")), name])
    elif importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        own_uv = Path(sys.executable).with_name("uv")
        installer = [str(own_uv) if own_uv.exists() else "uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *_requirement(name)])


def installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def fits_jaxlib(plugin_version: str) -> bool:
    """jax loads a GPU plugin only if it is of jaxlib's own release."""
    return plugin_version.split(".")[:3] == (installed_version("jaxlib") or "").split(".")[:3]


def _requirement(extra: str) -> list[str]:
    try:
        distribution = importlib.metadata.distribution("xla-bench")
    except importlib.metadata.PackageNotFoundError:
        return [f"{Path(__file__).resolve().parents[2]}[{extra}]"]
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # the pip of Python 3.11 refuses a URL without a host here
        return [f"xla-bench[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"]
    if url and not url.startswith("file:"):
        return [f"xla-bench[{extra}] @ {url}"]
    path = urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    if path and Path(path).exists():
        return [*(["-e"] if origin.get("dir_info", {}).get("editable") else []), f"{path}[{extra}]"]
    # The wheel is gone, so name the extra's own packages.
    from packaging.requirements import Requirement

    return [
        str(requirement).partition(";")[0].strip()
        for requirement in map(Requirement, distribution.requires or [])
        if requirement.marker and any(requirement.marker.evaluate({"extra": one}) for one in extra.split(","))
    ]


def _is_managed(environment: Path) -> bool:
    return lockfiles.lock_of(environment, "base").exists()


def _is_in(extra: str, folders: list[str]) -> bool:
    return any(
        all(next(iter(importlib.metadata.distributions(name=name, path=folders)), None) for name in alternative)
        for alternative in EXTRAS[extra]
    )


def _has_only_the_cuda_compiler() -> bool:
    """A plugin with neither wheel is different: it uses the CUDA that the system has."""
    libraries = installed_version("nvidia-cudnn-cu13") or installed_version("nvidia-cudnn-cu12")
    return installed_version("nvidia-cuda-nvcc") is not None and libraries is None


def _variant_for_host(name: str) -> str:
    if name not in ("cuda", "cuda-compile") or has_extra(name):
        return name
    driver = gpus.driver_versions().get("nvidia", "").partition(".")[0]
    old_driver = driver.isdecimal() and int(driver) < _FIRST_DRIVER_OF_CUDA_13
    old_gpu = any(
        int(device.architecture.removeprefix("sm_")) < _FIRST_ARCHITECTURE_OF_CUDA_13
        for device in gpus.find_accelerators()
        if device.backend == "cuda" and device.architecture
    )
    # Such a host compiles with CUDA 12 too, which is what it would run.
    return "cuda12" if old_driver or old_gpu else name
