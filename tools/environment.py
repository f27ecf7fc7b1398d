"""Finds the Python environment that fits this clone's locks, makes it if need be, and starts a program in it.

XLA_BENCH_PYTHON chooses the interpreter, by path or by version. XLA_BENCH_ENVIRONMENTS chooses the folder.
Every start passes through here, so whatever only the first one needs is in bootstrap.py, and offline.py serves a host
with no network.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OWN_FOLDER = ROOT / ".venv-xla-bench"
OFFLINE_PACKAGES = ROOT / "offline-packages"
TEST_LOCKS = ("test", "tensorboard", "llama", "slurm")


def locks() -> dict[str, Path]:
    others = sorted((ROOT / "tools/locks").glob("*.txt"))
    return {"base": ROOT / "requirements_lock.txt", **{path.stem: path for path in others}}


def wanted_python() -> str:
    """What to ask uv for. Where python3 is too old, uv finds a newer one or downloads it."""
    chosen = os.environ.get("XLA_BENCH_PYTHON", "")
    if chosen and "/" not in chosen:
        return chosen
    return os.path.realpath(chosen or sys.executable) if chosen or sys.version_info[:2] >= (3, 11) else ">=3.11"


def prepare(lock_names: Sequence[str] = (), default_folder: Path = OWN_FOLDER) -> Path:
    """The environment's python. A changed lock gets a new environment, so a running benchmark keeps its own."""
    # Machines of two architectures may share one clone.
    interpreter = zlib.crc32(os.fsencode(f"{wanted_python()} {sys.platform} {os.uname().machine}"))
    packages = zlib.crc32(b"".join(path.read_bytes() for path in locks().values()))
    environment = _environments(default_folder) / f"{interpreter:08x}-{packages:08x}"
    names = ["base", *lock_names]
    if not all(is_installed(environment, name) for name in names):
        from tools.bootstrap import complete

        complete(environment, names)
    return environment / "bin/python"


def offline_python() -> Path | None:
    """An interpreter on the host's own jax, if it has one and tools/prepare-offline has fetched the rest."""
    if not OFFLINE_PACKAGES.exists():
        return None
    from tools.offline import python_on_own_jax

    return python_on_own_jax(_environments(OWN_FOLDER))


def is_installed(environment: Path, name: str) -> bool:
    # The link to the interpreter dangles once that has been removed.
    return (environment / "locks" / f"{name}.installed").exists() and (environment / "bin/python").exists()


def launch(arguments: Sequence[str], lock_names: Sequence[str] = (), python: Path | None = None) -> None:
    """Replaces this process, so that signals and the exit status are the program's own."""
    python = python or prepare(lock_names)
    with contextlib.suppress(OSError):  # while this is held, the environment is not removed as outdated
        in_use = os.open(python.parents[1] / "pyvenv.cfg", os.O_RDONLY)
        fcntl.flock(in_use, fcntl.LOCK_SH)
        os.set_inheritable(in_use, True)
    os.execve(python, [str(python), *arguments], {**os.environ, "XLA_BENCH_SOURCE": str(ROOT)})


def _environments(default_folder: Path) -> Path:
    return Path(os.environ.get("XLA_BENCH_ENVIRONMENTS") or default_folder).resolve()


if __name__ == "__main__":  # Bazel's repository rule
    repository_folder, purpose = sys.argv[1:]
    print(prepare(TEST_LOCKS if purpose == "test" else (), Path(repository_folder)))
