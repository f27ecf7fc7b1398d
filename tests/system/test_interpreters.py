import os
import shutil
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tools import bootstrap
from xla_bench.installs import lockfiles

MINOR = "{}.{}".format(*sys.version_info)


@pytest.mark.parametrize("wanted", [MINOR, "{}.{}.{}".format(*sys.version_info), f"python{MINOR}"])
def test_a_python_version_is_found_behind_a_pyenv_shim_that_fails(tmp_path, monkeypatch, wanted):
    shims, real = tmp_path / "pyenv/shims", tmp_path / f"pyenv/versions/{MINOR}.0/bin"
    for folder in (shims, real, tmp_path / "bin"):
        folder.mkdir(parents=True)
    (shims / f"python{MINOR}").write_text("#!/bin/sh\necho 'pyenv: command not found' >&2; exit 127\n")
    (shims / f"python{MINOR}").chmod(0o755)
    (real / f"python{MINOR}").symlink_to(Path(sys.executable).resolve())
    (tmp_path / "bin/uv").symlink_to(shutil.which("uv") or find_uv_bin())
    variables = {"PATH": f"{shims}{os.pathsep}{tmp_path / 'bin'}", "PYENV_ROOT": str(shims.parent)}
    variables |= {"XLA_BENCH_PYTHON": wanted, "UV_PYTHON_DOWNLOADS": "never", "UV_PYTHON_INSTALL_DIR": str(tmp_path)}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(lockfiles, "install", lambda *_: None)
    with lockfiles.exclusive(tmp_path / "made") as guard:
        bootstrap._create(tmp_path / "made", guard)
    assert (tmp_path / "made/bin/python").resolve() == Path(sys.executable).resolve()
