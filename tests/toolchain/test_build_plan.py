"""What `build` does before Bazel starts."""

import hashlib
import shlex

import pytest

from tests.toolchain import miniature
from xla_bench.toolchain.bazel import download_path
from xla_bench.toolchain.bazel_command import fitting_jobs
from xla_bench.toolchain.bazel_run import first_error


@pytest.fixture
def build(xla_bench, host, checkout):
    host.configure("--backend=cpu", "--xla_dir", checkout)
    return lambda *flags, **options: xla_bench("build", *flags, env=host.environment, **options)


def last_command(done):
    return shlex.split(done.stdout.splitlines()[-1])


def test_building_before_configuring_says_how_to_configure(xla_bench, host):
    assert "xla-bench configure" in xla_bench("build", env=host.environment, status=2).stderr


@pytest.mark.parametrize("text", ["", "[]", '{"backend": 1, "repository": 1, "ref": 1, "rc": 1}'])
def test_a_damaged_configuration_is_named(build, host, text):
    host.rc.with_suffix(".json").write_text(text)
    assert "xla_configure.json is damaged" in build(status=2).stderr


def test_a_dry_run_prints_the_commands_and_changes_nothing(build, host, checkout):
    host.program("bazel", "echo bazel 9.0.0")
    pinned = host.program("bazel-7.7.1", "echo bazel 7.7.1")
    done = build("--dry_run", "--config=asan", "--output_user_root=/big disk", "--", "-c", "dbg")
    command = last_command(done)
    assert shlex.split(done.stdout.splitlines()[0]) == ["cd", str(checkout)]
    assert command[:6] == [str(pinned), "--output_user_root=/big disk", "build", "-c", "opt", "--dynamic_mode=off"]
    assert command[-4:] == ["--config=asan", "--compilation_mode=dbg", "--", f"//{miniature.PACKAGE}:hlo_runner_main"]
    assert {"--jobs", "--disk_cache"} <= {word.partition("=")[0] for word in command}
    assert not (host.folder / "cache").exists()


@pytest.mark.parametrize(("backend", "kind"), [("cpu", "cpu"), ("cuda", "gpu")])
def test_a_plugin_is_upstreams_target_for_the_backend(xla_bench, host, backend, kind):
    host.configure(f"--backend={backend}")
    done = xla_bench("build", "--plugin", "--dry_run", env=host.environment)
    assert last_command(done)[-1] == f"//xla/pjrt/c:pjrt_c_api_{kind}_plugin.so"


def test_with_no_source_named_the_pinned_commit_is_fetched(xla_bench, host):
    host.configure("--backend=cpu")
    plan = xla_bench("build", "--dry_run", env=host.environment).stdout
    assert "git fetch https://github.com/openxla/xla.git 183fa00cb5d8" in plan and "Bazel 8.7.0" in plan


def test_the_users_own_jobs_and_cache_stand_and_passwords_are_not_shown(build, host):
    (host.folder / "home/.bazelrc").write_text("build --jobs=64\n")
    command = last_command(build("--dry_run", "--remote_cache=https://me:hunter2@cache.invalid"))
    assert "--remote_cache=https://cache.invalid" in command
    assert not {"--jobs", "--disk_cache"} & {word.partition("=")[0] for word in command}


@pytest.mark.parametrize(("cores", "gigabytes", "jobs"), [(96, 32, 11), (8, 512, 8), (4, 2, 1), (1.5, 64, 2)])
def test_jobs_fit_the_memory_and_the_cores(cores, gigabytes, jobs):
    assert fitting_jobs(cores, gigabytes * 10**9) == jobs


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--min_free_gb=100000000"], 1, "free, and a build needs"),
        (["--config=asna"], 2, "does not define --config=asna"),
        (["--config", "asan"], 2, "--config=asan"),
        (["--bazel=/nowhere"], 2, "--bazel"),
        (["--xla_ref=nowhere"], 2, "has no commit"),
        (["--keep=1"], 2, "--prune"),
        (["--prune", "--keeep=9"], 2, "--keeep"),
    ],
)
def test_what_cannot_work_is_refused_before_bazel_starts(build, flags, status, cause):
    assert cause in build(*flags, status=status).stderr


def test_the_wrong_bazel_is_not_used(build, host):
    host.program("bazel", "echo bazel 6.5.0")
    error = build(status=1).stderr
    assert "needs Bazel 7.7.1, and PATH has 6.5.0" in error and "Bazelisk" in error


def test_the_pinned_bazel_is_downloaded_once_and_only_if_its_checksum_holds(build, host, tmp_path):
    release = tmp_path / "mirror" / "7.7.1" / download_path("7.7.1").name
    release.parent.mkdir(parents=True)
    release.write_text("#!/bin/sh\necho 'ERROR: the downloaded one ran'; exit 2\n")
    checksum = release.with_name(f"{release.name}.sha256")
    host.environment["BAZELISK_BASE_URL"] = (tmp_path / "mirror").as_uri()
    checksum.write_text("0" * 64)
    assert "does not match its checksum" in build(status=1).stderr
    checksum.write_text(f"{hashlib.sha256(release.read_bytes()).hexdigest()}  {release.name}\n")
    assert "the downloaded one ran" in build(status=1).stderr
    release.unlink()
    assert "the downloaded one ran" in build(status=1).stderr


def test_condas_bazel_is_called_without_its_wrapper(build, host):
    host.program("bazel", "exit 1")
    real = host.program("bazel-real", "echo 'bazel 7.7.1- (@non-git)'")
    install = host.folder / "share/bazel/install/abc"
    install.mkdir(parents=True)
    (install / "A-server.jar").touch()
    assert last_command(build("--dry_run"))[:2] == [str(real), f"--install_base={install}"]


def test_a_repository_rules_error_is_shown_without_its_traceback():
    log = "$ bazel\nINFO: x\nERROR: fetching cuda:\n   Traceback\n\tFile a\nError in fail: no such CUDA\nERROR: later\n"
    assert first_error(log) == "ERROR: fetching cuda:\nError in fail: no such CUDA"
