"""`bazel run` and `bazel test`, in each way that Bazel 7 and 9 can read this workspace."""

import dataclasses
import functools
import json
import re

import pytest

from tests.bazel_support import real_bazel
from tests.front_doors.outcomes import SMALL_MODULE, assert_benchmarked
from xla_bench.cli.main import COMMANDS

MODES = {
    "7-WORKSPACE": (7, "common --noenable_bzlmod\n"),
    "7-MODULE": (7, "common --noenable_workspace\n"),
    "9-MODULE": (9, ""),
}
USER_MODULE = """\
bazel_dep(name = "xla_bench")
local_path_override(module_name = "xla_bench", path = {clone})
"""
USER_WORKSPACE = """\
local_repository(name = "xla_bench", path = {clone})
load("@xla_bench//bazel:repositories.bzl", "xla_bench_repositories")
xla_bench_repositories()
"""
USER_BUILD = """\
load("@xla_bench//bazel:rules.bzl", "xla_bench_binary", "xla_bench_test")
xla_bench_binary(name = "overview", command = ["doctor", "--flagfile=$(file flags.txt)"], data = ["flags.txt"])
xla_bench_test(name = "passes", command = ["--version"])
xla_bench_test(name = "fails", command = ["it's no $(command)"])
"""


@dataclasses.dataclass(frozen=True)
class Mode:
    bazel: object
    flags: str


@pytest.fixture(scope="module", params=MODES)
def mode(request, clone, shared_environments, tmp_path_factory):
    major, flags = MODES[request.param]
    with real_bazel(major, tmp_path_factory.mktemp("bazel")) as bazel:
        # The project's own .bazelrc imports this file.
        (clone / ".bazelrc.offline").write_text(flags)
        yield Mode(functools.partial(bazel.run, env=shared_environments), flags)


def test_run_takes_paths_from_the_callers_folder(mode, clone, tmp_path):
    (clone / "docs/small.hlo").write_text(SMALL_MODULE)
    done = mode.bazel("run", "//xla_bench:run", "--", "small.hlo", f"--output_dir={tmp_path}/out", cwd=clone / "docs")
    assert_benchmarked(done.stdout, tmp_path / "out")


def test_every_command_is_a_target(mode, clone):
    targets = mode.bazel("query", "kind(xla_bench_binary, //xla_bench:all)", cwd=clone).stdout.split()
    commands = {name for name in COMMANDS if (clone / f"xla_bench/cli/{name}.py").exists()}
    assert {target.partition(":")[2] for target in targets} == {"xla_bench", *commands}


def test_a_command_that_has_a_folder_of_its_name_finds_that_folder(mode, clone):
    for name, flag in (("llama", "--model=none"), ("publish", "--dry_run")):
        done = mode.bazel("run", f"//xla_bench:{name}", "--", flag, cwd=clone, status=2)
        assert "error: " in done.stderr and "obscured" not in done.stderr


def test_a_commands_exit_status_and_message_come_through(mode, clone):
    done = mode.bazel("run", "//xla_bench", "--", "no such command", cwd=clone, status=2)
    assert "unknown command 'no such command'" in done.stderr


def test_all_targets_build_and_the_quick_tests_pass(mode, clone):
    done = mode.bazel("test", "//...", "--test_tag_filters=quick", "--test_output=all", cwd=clone)
    assert re.search(r"//tests:devices/test_limits +PASSED", done.stdout)
    assert re.search(r"\b\d+ passed in", done.stdout)


def test_each_test_file_outside_this_folder_is_a_target(mode, clone):
    targets = mode.bazel("query", "tests(//...)", cwd=clone).stdout.split()
    files = [path.relative_to(clone / "tests") for path in clone.glob("tests/**/test_*.py")]
    assert {f"//tests:{path.with_suffix('')}" for path in files if path.parts[0] != "front_doors"} <= set(targets)


def test_another_workspace_uses_the_rules(mode, clone, tmp_path):
    location = json.dumps(str(clone))
    (tmp_path / "MODULE.bazel").write_text(USER_MODULE.format(clone=location))
    (tmp_path / "WORKSPACE").write_text(USER_WORKSPACE.format(clone=location))
    (tmp_path / ".bazelrc").write_text(mode.flags)
    (tmp_path / "BUILD").write_text(USER_BUILD)
    (tmp_path / "flags.txt").write_text("--help\n")
    (tmp_path / "elsewhere").mkdir()
    assert "--expect_devices" in mode.bazel("run", "//:overview", cwd=tmp_path / "elsewhere").stdout
    done = mode.bazel("test", "//...", "--test_output=errors", cwd=tmp_path, status=3)
    assert re.search(r"//:passes +PASSED", done.stdout)
    assert 'unknown command "it\'s no $(command)"' in done.stdout


def test_a_changed_lock_is_installed_again(mode, clone):
    lock = clone / "requirements_lock.txt"
    original = lock.read_text()
    mode.bazel("build", "//xla_bench", cwd=clone)
    try:
        lock.write_text("this is no requirement\n")
        done = mode.bazel("build", "//xla_bench", cwd=clone, status=1)
    finally:
        lock.write_text(original)
    assert "could not make its Python environment" in done.stderr
