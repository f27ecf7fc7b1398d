"""For a host that has jax and no network: the other packages lie beside the checkout, and jax is the host's own."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from tools.bootstrap import SOURCE_FINDER, get_uv, pins_of
from tools.environment import OFFLINE_PACKAGES
from xla_bench.installs import lockfiles

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
# jax brings these, and uv is of no use without a network.
_LEFT_OUT = ("jax==", "jaxlib==", "ml-dtypes==", "numpy==", "opt-einsum==", "scipy==", "uv==")
_FOR_GPU_TESTS = ("iniconfig==", "pluggy==", "pytest==")
_RECORD = "prepared.json"
_DESCRIBE_INTERPRETER = """
import importlib.util, json, sys
print(json.dumps(importlib.util.find_spec("jax") and ["%d.%d" % sys.version_info[:2], sys.executable, sys.path[1:]]))
"""


def fetch_packages(machine: str, pythons: Sequence[str]) -> Path:
    """One folder serves all the Pythons: they share the pure files, and a compiled one has its Python in its name."""
    folder = OFFLINE_PACKAGES / machine
    OFFLINE_PACKAGES.mkdir(exist_ok=True)
    with (
        lockfiles.exclusive(OFFLINE_PACKAGES / "lock") as guard,
        tempfile.TemporaryDirectory(dir=OFFLINE_PACKAGES) as name,
    ):
        scratch = Path(name)
        (scratch / "pins.txt").write_text("\n".join(_pins()))
        command = [str(get_uv(scratch, guard)), "pip", "install", "--quiet", "--require-hashes", "--no-deps"]
        command += ["--only-binary=:all:", f"--python={sys.executable}", f"--python-platform={machine}-manylinux_2_28"]
        for python in pythons:
            options = [f"--python-version={python}", f"--target={python}", "--requirement=pins.txt"]
            lockfiles.run_step([*command, *options], f"fetch the packages for Python {python}", guard, scratch)
            shutil.copytree(scratch / python, scratch / "all", dirs_exist_ok=True)
        shutil.rmtree(scratch / "all/bin", ignore_errors=True)  # scripts that name this machine's Python
        (scratch / "all" / _RECORD).write_text(json.dumps({"pythons": pythons, "pins": _digest(_pins())}))
        shutil.rmtree(folder, ignore_errors=True)
        (scratch / "all").rename(folder)
    return folder


def python_on_own_jax(environments: Path) -> Path | None:
    """An interpreter that sees the prepared packages, and behind them the host's. None if the host's has no jax.

    It is a virtual environment of a few small files, so that every child process finds the same packages.
    """
    chosen = os.environ.get("XLA_BENCH_PYTHON") or sys.executable
    found = shutil.which(chosen) or shutil.which(f"python{chosen}")
    asked = found and subprocess.run([found, "-c", _DESCRIBE_INTERPRETER], stdout=subprocess.PIPE, cwd="/")
    if not asked or asked.returncode or not (described := json.loads(asked.stdout.splitlines()[-1])):
        return None
    version, python, paths = described
    folders = [str(_prepared_for(version)), *paths]
    environment = environments / f"offline-{_digest([python, *folders])}"
    try:
        with lockfiles.exclusive(environment):
            if not (environment / "ready").exists():
                subprocess.run([python, "-m", "venv", "--without-pip", "--clear", str(environment)], check=True)
                # Unlike a plain path, addsitedir also reads a folder's .pth files, which editable installs need.
                lines = [f"import site; site.addsitedir({folder!a})\n" for folder in folders]
                (lockfiles.site_packages(environment) / "offline.pth").write_text("".join([*lines, SOURCE_FINDER]))
                (environment / "ready").touch()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {lockfiles.unwritable(environment, OSError(error))}")
    return environment / "bin/python"


def _prepared_for(python: str) -> Path:
    if int(python.partition(".")[2]) < 11:
        sys.exit(
            f"error: xla-bench needs Python 3.11 or later, and this jax is in Python {python}.\n"
            "  Name another Python that has jax: XLA_BENCH_PYTHON=/path/to/python3.12"
        )
    machine = os.uname().machine
    record = OFFLINE_PACKAGES / machine / _RECORD
    prepared = json.loads(record.read_text()) if record.exists() else {"pythons": []}
    if python not in prepared["pythons"]:
        problem = f"has nothing for Python {python} on {machine}"
    elif prepared["pins"] != _digest(_pins()):
        problem = "was prepared for other locks than this checkout has"
    else:
        return record.parent
    sys.exit(
        f"error: {OFFLINE_PACKAGES} {problem}.\n"
        f"  Where there is a network, run: tools/prepare-offline --machine={machine} --python={python}\n"
        "  Or delete that folder, to install every package from the network."
    )


def _pins() -> list[str]:
    base = [pin for pin in pins_of("base") if not pin.startswith(_LEFT_OUT)]
    return base + [pin for pin in pins_of("test") if pin.startswith(_FOR_GPU_TESTS)]


def _digest(lines: Sequence[str]) -> str:
    return f"{zlib.crc32(ascii(lines).encode()):08x}"
