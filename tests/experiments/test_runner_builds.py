"""`ab` and `bisect` on builds of a miniature XLA, with real git and Bazel. The runner is a stand-in on jaxlib."""

import json

import pytest

from tests.bazel_support import real_bazel
from tests.experiments.modules import NO_FUSION, OUTER_SUM
from tests.support import cpu_plugin, require_program, run_cli
from tests.toolchain import miniature
from tests.toolchain.hosts import own_folders

STOPS_FUSING = f"""#include <cstdlib>
const char* flags = getenv("XLA_FLAGS");
int unfused = setenv("XLA_FLAGS", (std::string(flags ? flags : "") + " {NO_FUSION}").c_str(), 1);
"""


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    """A way to run commands, and three commits after the first."""
    require_program("g++", "g++")
    folder = tmp_path_factory.mktemp("builds")
    (folder / "outer.hlo").write_text(OUTER_SUM)
    with real_bazel(7, folder / "bazel") as bazel:
        checkout = miniature.create(folder / "xla", bazel.version)
        environment = own_folders(folder / "files") | bazel.environment

        def run(*words, status=0, **variables):
            return run_cli(*words, cwd=folder, env=environment | variables, status=status, timeout=900).stdout

        run("configure", "--backend=cpu", "--host_compiler=gcc", "--xla_dir", checkout)
        commits = []
        for subject, code in (("Break the build", "not C++"), ("Mend it", ""), ("Stop fusing", STOPS_FUSING)):
            miniature.set_note(checkout, "first", code)
            commits.append(miniature.commit(checkout, subject))
        yield run, commits


def test_the_first_bad_commit_is_found_past_one_that_does_not_build(configured):
    run, commits = configured
    ends = "--good_ref=main~3", "--bad_ref=main"
    found = json.loads(run("bisect", "outer.hlo", *ends, "--look_for=memory", "--format=json"))
    assert (found["last_good"], found["first_bad"], found["subject"]) == (*commits[1:], "Stop fusing")
    assert [step["verdict"] for step in found["steps"]] == ["good", "skip", "good", "bad"]
    assert f'--head_hlo_runner="$(xla-bench build --xla_ref={commits[2]})"' in found["reproduce"]

    base, head = (run("build", f"--xla_ref={commit}").strip() for commit in commits[1:])
    sides = f"--base_hlo_runner={base}", f"--head_hlo_runner={head}"
    timed = json.loads(run("ab", "outer.hlo", *sides, "--processes=1", "--num_repeats=1", "--format=json", status=None))
    assert timed["comparisons"][0]["metric"] == "device_time" and timed["comparisons"][0]["verdict"] != "wrong_output"
    codes = {warning["code"] for warning in timed["warnings"]}
    assert "whole_processes" in codes and "outputs_unchecked" not in codes


def test_commits_are_bisected_as_plugins_too(configured):
    run, commits = configured
    flags = "--good_ref=main~1", "--bad_ref=main", "--engine=embedded", "--look_for=memory", "--format=json"
    real = {"MINIATURE_PLUGIN": str(cpu_plugin())}
    found = json.loads(run("bisect", "outer.hlo", *flags, **real))
    assert (found["last_good"], found["first_bad"]) == tuple(commits[1:])
    assert f'--head_pjrt_plugin="$(xla-bench build --plugin --xla_ref={commits[2]})"' in found["reproduce"]

    (build,) = json.loads(run("build", "--plugin", "--format=json"))["builds"]
    assert build["plugin"] and not build["in_use"] and build["runner"].endswith("pjrt_c_api_cpu_plugin.so")
    ran = json.loads(
        run("compile", "outer.hlo", "--target=cpu", f"--pjrt_plugin={build['id']}", "--format=json", **real)
    )
    versions = ran["benchmarks"][0]["setup"]["versions"]
    assert (versions["pjrt_plugin"], versions["xla"]) == (build["id"], commits[2])
