"""What tests of every folder share."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CORPUS = Path(os.environ.get("XLA_BENCH_CORPUS", ROOT.parent / "shared" / "corpus"))


def cli_command(*words):
    return [sys.executable, "-m", "xla_bench", *map(str, words)]


def cli_environment(extra=None):
    return {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        # A developer's configured clone must not decide which engine the tests get.
        "XLA_BENCH_CONFIG_DIR": str(ROOT / "tests" / "never-configured"),
        **(extra or {}),
    }


def run_cli(*words, cwd, status=0, env=None, input=None, timeout=300):
    """The finished process, once its exit status is `status` (None takes any) and it has shown no traceback."""
    done = subprocess.run(
        cli_command(*words), cwd=cwd, env=cli_environment(env), input=input or b"", capture_output=True, timeout=timeout
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, f"exit {done.returncode}\n{done.stderr}\n{done.stdout[-600:]}"
    return done


def missing(what, install_hint_it):
    """Skips the test, or under CI fails it, so that CI cannot pass by skipping."""
    message = f"needs {what}: {install_hint_it}"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def require_program(name, package):
    return shutil.which(name) or missing(name, f"install the package {package}")


def cpu_plugin():
    """OpenXLA's own build of its CPU plugin."""
    if not importlib.util.find_spec("xla_plugins"):
        pytest.skip("needs xla-cpu-pjrt, which the test lock has for Linux on x86-64")
    return Path(importlib.util.find_spec("xla_plugins.xla_cpu_pjrt").origin).with_name("xla_cpu_pjrt.so")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
