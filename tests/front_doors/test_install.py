"""`xla-bench`, installed from a wheel or a git URL and run outside the checkout."""

import os
import shlex
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from tests.front_doors.outcomes import SMALL_MODULE, assert_benchmarked
from xla_bench.installs.lockfiles import installer_variables

ASK_FOR_AN_EXTRA = """
from xla_bench.system.errors import XlaBenchError
from xla_bench.installs import require_extra
try:
    require_extra("slurm")
except XlaBenchError as error:
    print(error.remedy.removeprefix("Add it: "))
"""


def output_of(*command, cwd=None):
    variables = {name: value for name, value in installer_variables().items() if not name.startswith("XLA_BENCH_")}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(clone):
    output_of(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", clone.parent / "my wheels", clone)
    return next(clone.parent.glob("my wheels/*.whl"))


@pytest.fixture(scope="module")
def git_url(clone):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    source = clone.parent / "source.git"
    output_of("git", "init", "--bare", source)
    for words in (["add", "."], [*identity, "commit", "-m", "All"]):
        output_of("git", f"--git-dir={source}", f"--work-tree={clone}", *words, cwd=clone)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module")
def install(clone):
    """One environment serves all the tests, so that jax's bytecode is compiled once."""
    programs = clone.parent / "my venv/bin"
    output_of(find_uv_bin(), "venv", "--python", os.path.realpath(sys.executable), programs.parent)

    def replace_with(source):
        target = ["--python", programs / "python"]
        output_of(find_uv_bin(), "pip", "uninstall", *target, "xla-bench", "submitit")
        # The lock only keeps a new release of a dependency from changing this test.
        output_of(find_uv_bin(), "pip", "install", *target, "-c", "requirements_lock.txt", source, cwd=clone)
        return programs

    return replace_with


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_install_runs_a_module_and_prints_a_command_that_adds_an_extra(install, source, request, tmp_path):
    programs = install(request.getfixturevalue(source))
    (tmp_path / "small.hlo").write_text(SMALL_MODULE)
    table = output_of(programs / "xla-bench", "run", "small.hlo", "--output_dir=out", cwd=tmp_path)
    assert_benchmarked(table, tmp_path / "out")
    command = output_of(programs / "python", "-I", "-c", ASK_FOR_AN_EXTRA)
    assert "[slurm]" in command
    output_of(*shlex.split(command), cwd=tmp_path)
    assert output_of(programs / "python", "-I", "-c", f"{ASK_FOR_AN_EXTRA}import submitit") == ""


def test_pip_takes_the_command_that_is_printed_after_it_installed_a_git_url(git_url, tmp_path):
    output_of(os.path.realpath(sys.executable), "-m", "venv", tmp_path)
    python = tmp_path / "bin/python"
    output_of(python, "-m", "pip", "install", "--no-deps", git_url)
    command = shlex.split(output_of(python, "-I", "-c", ASK_FOR_AN_EXTRA))
    assert command[:4] == [str(python), "-m", "pip", "install"]
    assert "xla-bench[slurm]" in output_of(*command, "--no-deps", "--dry-run").replace("xla_bench", "xla-bench")


def test_an_extras_own_packages_are_named_once_the_wheel_is_gone(install, wheel, tmp_path):
    (tmp_path / wheel.name).write_bytes(wheel.read_bytes())
    programs = install(tmp_path / wheel.name)
    (tmp_path / wheel.name).unlink()
    assert shlex.split(output_of(programs / "python", "-I", "-c", ASK_FOR_AN_EXTRA))[-1].startswith("submitit")


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(wheel, clone):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = [path for path in (clone / "xla_bench").rglob("*") if path.is_file() and path.name != "BUILD"]
    assert packed == {str(path.relative_to(clone)) for path in files}
