"""The whole chain, with real git, real Bazel and a real C++ compiler. The tests share one server."""

import dataclasses
import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.bazel_support import real_bazel
from tests.support import ROOT, cli_command, cli_environment, require_program, run_cli, wait_until
from tests.toolchain import miniature
from tests.toolchain.hosts import own_folders
from tests.toolchain.miniature import PACKAGE, commit, describe, git, set_note


@dataclasses.dataclass
class Bench:
    checkout: Path
    environment: dict
    bazel: object

    def __call__(self, *words, env=None, **options):
        return run_cli(*words, cwd=self.checkout.parent, env=self.environment | (env or {}), **options)

    def start(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(cli_command(*words), env=cli_environment(self.environment), **pipes)

    def builds(self):
        return json.loads(self("build", "--list", "--format=json").stdout)["builds"]

    def hold_the_build(self, folder):
        """The next build stops halfway, says its process id in `started`, and goes on once `go` exists."""
        (self.checkout / PACKAGE / "prepare.sh").write_text(
            f"cd '{folder}'; echo $$ >> id; cp id copy; mv copy started; while [ ! -e go ]; do sleep 0.1; done\n"
        )
        return folder / "started", folder / "go"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    require_program("g++", "g++")
    folder = tmp_path_factory.mktemp("build")
    with real_bazel(7, folder / "bazel") as bazel:
        checkout = miniature.create(folder / "my xla", bazel.version)
        git(checkout, "tag", "start")
        yield Bench(checkout, own_folders(folder / "my files") | bazel.environment, bazel)


@pytest.fixture
def bench(workspace):
    git(workspace.checkout, "reset", "--hard", "start")
    git(workspace.checkout, "clean", "-fd")
    workspace("configure", "--backend=cpu", "--host_compiler=gcc", "--xla_dir", workspace.checkout)
    return workspace


def test_each_state_of_the_checkout_is_built_once_and_the_checkout_is_left_alone(bench):
    first = bench("build").stdout
    set_note(bench.checkout, "second")
    status = git(bench.checkout, "status", "--porcelain", "--branch")
    second = bench("build")
    assert "with local changes" in second.stderr and git(bench.checkout, "status", "--porcelain", "--branch") == status
    assert (describe(first), describe(second.stdout)) == ("first cudart", "second cudart")

    set_note(bench.checkout, "first")
    again = bench("build", "--jobs=1", "--bazel=/bin/false")
    assert again.stdout == first and "Already built" in again.stderr
    assert [build["runner"] for build in bench.builds() if build["in_use"]] == [first.strip()]


def test_bazel_flags_pass_through_and_make_another_build_but_secrets_stay_out(bench):
    set_note(bench.checkout, "plain", '#ifdef LOUD\n#undef NOTE\n#define NOTE "loud"\n#endif\n')
    runner = bench("build", "--remote_header=Authorization=Bearer hunter2", "--", "--copt=-DLOUD", "-j", "2").stdout
    assert describe(runner) == "loud cudart"
    assert describe(bench("build").stdout) == "plain cudart"
    refused = bench("build", "--force", "--remote_hedaer_header=x=hunter2", status=1)
    assert "Unrecognized option" in refused.stderr and "hunter2" not in refused.stderr
    logs = list(Path(bench.environment["XDG_CACHE_HOME"]).glob("xla-bench/xla/logs/*"))
    assert logs and not any("hunter2" in log.read_text() for log in logs)


def test_a_failed_build_shows_the_first_real_error_and_keeps_nothing(bench):
    before = bench.builds()
    set_note(bench.checkout, "broken", '#pragma message "noise"\nint broken = undeclared_name;\n')
    error = bench("build", status=1).stderr
    assert "note.h:3" in error and "undeclared_name" in error and "noise" not in error
    assert "noise" in Path(error.rpartition("Full log: ")[2].strip()).read_text()
    assert [build["id"] for build in bench.builds()] == [build["id"] for build in before]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_build_stops_its_compilers_and_can_be_resumed(bench, tmp_path, number, status):
    started, go = bench.hold_the_build(tmp_path)
    count = len(bench.builds())
    with bench.start("build") as build:
        try:
            wait_until(lambda: started.exists() or build.poll(), seconds=300)
            action = psutil.Process(int(started.read_text()))
            build.send_signal(number)
            assert build.wait(120) == status
            wait_until(lambda: not action.is_running() or action.status() == psutil.STATUS_ZOMBIE, seconds=300)
        finally:
            go.touch()
    assert len(bench.builds()) == count
    assert describe(bench("build").stdout) == "first cudart"


def test_of_two_builds_at_once_one_shows_progress_and_the_other_waits_for_its_runner(bench, tmp_path):
    started, go = bench.hold_the_build(tmp_path)
    with bench.start("build") as build:
        try:
            wait_until(lambda: started.exists() or build.poll(), seconds=300)
            assert any("Executing genrule" in line and " / " in line for line in build.stderr)
            second = bench.start("build")
            assert any("waiting for another build" in line for line in second.stderr)
        finally:
            go.touch()
        assert build.communicate()[0] == second.communicate()[0] != ""
    assert (build.returncode, second.returncode, len(started.read_text().split())) == (0, 0, 1)


def test_a_runner_whose_sources_changed_under_it_is_never_taken_for_either_state(bench, tmp_path):
    started, go = bench.hold_the_build(tmp_path)
    with bench.start("build") as build:
        try:
            wait_until(lambda: started.exists() or build.poll(), seconds=300)
            (bench.checkout / "xla/new.h").touch()
        finally:
            go.touch()
        doubtful, warnings = build.communicate()
    assert "changed during the build" in warnings
    (bench.checkout / "xla/new.h").unlink()
    assert bench("build").stdout != doubtful


def test_it_builds_when_bazel_run_started_it(bench, tmp_path):
    (bench.checkout / PACKAGE / "prepare.sh").write_text(f"echo \"[$PYTHONSAFEPATH$RUNFILES_DIR]\" > '{tmp_path}/seen'")
    launcher = {"BUILD_WORKING_DIRECTORY": str(tmp_path), "BUILD_WORKSPACE_DIRECTORY": str(tmp_path)}
    launcher |= {"PYTHONSAFEPATH": "1", "RUNFILES_DIR": "/elsewhere"}
    bench("build", "--action_env=PYTHONSAFEPATH", "--action_env=RUNFILES_DIR", env=launcher)
    assert (tmp_path / "seen").read_text() == "[]\n"


def test_run_uses_the_built_runner_warns_when_it_is_stale_and_can_build_first(bench):
    def run(*flags):
        done = bench("run", ROOT / "hlo/softmax.hlo", "--num_repeats=1", "--format=json", *flags)
        benchmark = json.loads(done.stdout)["benchmarks"][0]
        assert benchmark["setup"]["build"] in done.stderr
        return benchmark, "stale_build" in [warning["code"] for warning in benchmark["warnings"]]

    bench("build", "--define=mine=1")
    set_note(bench.checkout, "edited")
    old, is_stale = run("--compile_only")
    assert is_stale and old["setup"]["versions"]["xla"] == git(bench.checkout, "rev-parse", "HEAD")
    new, is_stale = run("--build")
    assert not is_stale and new["setup"]["build"].endswith("with local changes --define=mine=1")
    assert new["setup"]["engine"] == "hlo_runner" and new["ops"]
    by_id = f"--hlo_runner={old['setup']['versions']['hlo_runner']}"
    assert "cannot run on cuda" in bench("run", ROOT / "hlo/softmax.hlo", by_id, "--backend=cuda", status=2).stderr


def test_an_old_commit_is_built_elsewhere_even_if_it_warns(bench):
    set_note(bench.checkout, "old", "static int unused;\n")
    old = commit(bench.checkout, "Warn")
    set_note(bench.checkout, "new")
    commit(bench.checkout, "Mend")
    set_note(bench.checkout, "uncommitted")
    status = git(bench.checkout, "status", "--porcelain=v2", "--branch")
    done = bench("build", "--xla_ref=HEAD~1")
    assert describe(done.stdout) == "old cudart" and "-Wno-error" in done.stderr
    assert git(bench.checkout, "status", "--porcelain=v2", "--branch") == status

    # The same commit, now fetched as a pull request, is the same build.
    git(bench.checkout, "update-ref", "refs/pull/5/head", old)
    bench("configure", "--backend=cpu", "--host_compiler=gcc", "--xla_repo", bench.checkout.as_uri(), "--xla_ref=pr/5")
    assert bench("build").stdout == done.stdout


def test_a_cached_runner_outlives_bazels_output_and_the_pruning_of_others(bench):
    set_note(bench.checkout, "doomed")
    doomed = Path(bench("build").stdout.strip())
    set_note(bench.checkout, "first")
    runner = Path(bench("build").stdout.strip())
    ptxas = f"hlo_runner_main.runfiles/_main/{PACKAGE}/ptxas"
    assert (runner.parent / ptxas).samefile(doomed.parent / ptxas)
    bench.bazel.run("clean", "--expunge", cwd=bench.checkout)
    assert "would remove" in bench("build", "--prune", "--keep=1", "--dry_run").stdout and doomed.exists()
    bench("build", "--prune", "--keep=1")
    assert describe(runner) == "first cudart" and not doomed.exists()
    bench("build", "--prune", "--keep=0")
    cache = Path(bench.environment["XDG_CACHE_HOME"], "xla-bench/xla")
    assert "The build cache is empty" in bench("build", "--list").stdout and not list(cache.glob("files/*"))


def test_bazel_9_understands_the_configuration_as_it_was_meant(xla_bench, host, tmp_path):
    rocm = host.rocm("6.4.1", 'my "rocm" #1\\')
    with real_bazel(9, tmp_path / "bazel") as bazel:
        checkout = miniature.create(tmp_path / "xla", bazel.version)

        def build(*flags):
            host.configure(*flags, "--xla_dir", checkout)
            return json.loads(describe(xla_bench("build", env=host.environment | bazel.environment).stdout))

        cuda = build(
            "--backend=CUDA", "--cuda_compiler=clang", "--cuda_compute_capabilities=9.0", "--cuda_version=12.9.1"
        )
        amd = build("--backend=ROCM", "--rocm_amdgpu_targets=gfx90a", "--rocm_path", rocm)
    assert (cuda["platform"], cuda["no_nccl_support"], cuda["COMPILATION_MODE"]) == ("cuda", "true", "opt")
    assert (cuda["HERMETIC_CUDA_COMPUTE_CAPABILITIES"], cuda["HERMETIC_CUDA_VERSION"]) == ("9.0", "12.9.1")
    assert (amd["platform"], amd["TF_ROCM_AMDGPU_TARGETS"], amd["ROCM_PATH"]) == ("rocm", "gfx90a", str(rocm))
