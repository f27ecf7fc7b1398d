"""Makes the environment, with nothing but python3 and the locks."""

from __future__ import annotations

import contextlib
import importlib.util
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import IO

from tools.environment import OWN_FOLDER, is_installed, locks, wanted_python
from xla_bench.installs import lockfiles
from xla_bench.installs.interpreters import path_with_shims_last
from xla_bench.system.errors import ExitStatus, Terminated, XlaBenchError
from xla_bench.system.locks import acquire

# The environment holds no path of a clone, so clones and Bazel can share it. `python -I` still runs this line.
SOURCE_FINDER = "import os, sys; sys.path += filter(None, [os.environ.get('XLA_BENCH_SOURCE')])\n"


def complete(environment: Path, lock_names: list[str]) -> None:
    """Installs what is missing, or ends the process with a message."""
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        with lockfiles.exclusive(environment) as guard:
            if not is_installed(environment, "base"):
                _create(environment, guard)
                _remove_outdated(environment)
            for name in lock_names:
                if not is_installed(environment, name):
                    lockfiles.say(f"installing the {name} packages, once")
                    lockfiles.install(environment, name, guard)
    except XlaBenchError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {lockfiles.unwritable(environment, error)}")
    except KeyboardInterrupt as interruption:
        lockfiles.say("interrupted; the next start makes the environment again")
        sys.exit(ExitStatus.TERMINATED if isinstance(interruption, Terminated) else ExitStatus.INTERRUPTED)


def _create(environment: Path, guard: IO[bytes]) -> None:
    lockfiles.say(f"making a Python environment in {environment}, once")
    for debris in filter(Path.is_dir, environment.parent.glob(f"{environment.name}*")):  # of an interrupted start
        shutil.rmtree(debris)
    # Beside the environment, because /tmp may forbid running programs.
    with tempfile.TemporaryDirectory(prefix=f"{environment.name}.", dir=environment.parent) as scratch:
        uv = get_uv(Path(scratch), guard)
        command = [str(uv), "venv", "--quiet", "--no-project", "--relocatable", "--python", wanted_python()]
        try:
            lockfiles.run_step(
                [*command, str(environment)], "find Python", guard, Path(scratch), PATH=path_with_shims_last()
            )
        except XlaBenchError:
            raise _no_python() from None
        site_packages = lockfiles.site_packages(environment)
        if int(re.findall(r"3\.(\d+)", site_packages.parent.name)[0]) < 11:
            raise _no_python()
        (site_packages / "xla_bench_source.pth").write_text(SOURCE_FINDER)
        (environment / "locks").mkdir()
        for name, path in locks().items():
            shutil.copyfile(path, lockfiles.lock_of(environment, name))
        lockfiles.install(environment, "base", guard, uv)


def get_uv(scratch: Path, guard: IO[bytes]) -> Path:
    """The machine's own, or else the locked release, which pip fetches."""
    if on_path := shutil.which("uv"):
        return Path(on_path).absolute()
    python = sys.executable
    if not importlib.util.find_spec("pip"):
        if not (importlib.util.find_spec("venv") and importlib.util.find_spec("ensurepip")):
            raise XlaBenchError(
                f"{python} has neither pip nor a complete venv module, so it cannot install packages.",
                "On Debian or Ubuntu: sudo apt-get install python3-venv\nElsewhere, install pip or uv.",
            )
        lockfiles.run_step([python, "-m", "venv", "pip"], "set up pip", guard, scratch)
        python = str(scratch / "pip/bin/python")
    (scratch / "uv.txt").write_text("\n".join(pin for pin in pins_of("base") if pin.startswith("uv==")))
    options = ["--quiet", "--disable-pip-version-check", "--no-user", "--require-hashes", "--target", "uv"]
    lockfiles.run_step([python, "-m", "pip", "install", *options, "-r", "uv.txt"], "fetch uv", guard, scratch)
    return scratch / "uv/bin/uv"


def pins_of(lock_name: str) -> list[str]:
    """Each with its hashes."""
    return re.findall(r"^\w(?:.*\\\n)*.*", locks()[lock_name].read_text(), re.MULTILINE)


def _remove_outdated(current: Path) -> None:
    """Those of the same interpreter that nothing runs in. In a shared folder, another clone may still want them."""
    if current.parent != OWN_FOLDER:
        return
    for settings in current.parent.glob(f"{current.name.partition('-')[0]}-*/pyvenv.cfg"):
        if settings.parent != current:
            with contextlib.suppress(OSError), acquire(settings, timeout=0):  # `launch` holds it
                shutil.rmtree(settings.parent)


def _no_python() -> XlaBenchError:
    return XlaBenchError(
        f"xla-bench needs Python 3.11 or later, and found none for {wanted_python()!r}.",
        "Install one, and name it if it is not on PATH: XLA_BENCH_PYTHON=/path/to/python3.12",
    )


def _raise_terminated(*_: object) -> None:
    raise Terminated
