"""Rules that start xla-bench. They need no toolchain, and work from any workspace."""

load(":repositories.bzl", "shell_quote")

# A program that another target starts has no runfiles of its own, and uses that target's.
_LAUNCHER = """#!/bin/sh
runfiles=$0.runfiles
[ -d "$runfiles" ] || runfiles=${{RUNFILES_DIR:?cannot find the runfiles of $0}}
case $runfiles in /*) ;; *) runfiles=$PWD/$runfiles ;; esac
export XLA_BENCH_SOURCE="$runfiles"/{source}
{prelude}
exec "$runfiles"/{python} {words} "$@"
"""

_PYTEST_PRELUDE = """cd "$XLA_BENCH_SOURCE" || exit
export HYPOTHESIS_STORAGE_DIRECTORY="$TEST_TMPDIR/hypothesis" PYTHONDONTWRITEBYTECODE=1
set -- --junitxml="$XML_OUTPUT_FILE" -k "${TESTBRIDGE_TEST_ONLY:-}" "$@"
"""

# What tests need to find system programs, their own GPUs, the corpus, models, package mirrors and certificates.
_TEST_VARIABLES = [
    "CI",
    "CUDA_VISIBLE_DEVICES",
    "HF_ENDPOINT",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
    "HIP_VISIBLE_DEVICES",
    "PATH",
    "PIP_INDEX_URL",
    "REQUESTS_CA_BUNDLE",
    "ROCM_PATH",
    "ROCR_VISIBLE_DEVICES",
    "SSL_CERT_FILE",
    "XLA_BENCH_CI_CACHE",
    "XLA_BENCH_CORPUS",
]

_FILE_MARK = "\001"

def _runfiles_path(ctx, file):
    path = file.short_path
    return path[len("../"):] if path.startswith("../") else ctx.workspace_name + "/" + path

def _shell_word(ctx, word):
    """Makes each $(file LABEL) absolute, because a command runs in the caller's folder."""
    marked = word.replace("$(file ", _FILE_MARK + "$(rlocationpath ")
    expanded = ctx.expand_location(marked, ctx.attr.data)
    return '"$runfiles"/'.join([shell_quote(part) for part in expanded.split(_FILE_MARK)])

def _launcher(ctx, words, prelude = ""):
    # In the runfiles, //xla_bench:publish would hide the folder xla_bench/publish.
    folder = "/{}/{}/".format(ctx.label.package, ctx.label.name)
    hides_folder = any([folder in "/" + file.short_path for file in ctx.files._package])
    script = ctx.actions.declare_file(ctx.label.name + (".sh" if hides_folder else ""))
    content = _LAUNCHER.format(
        source = shell_quote(_runfiles_path(ctx, ctx.file._main).removesuffix("/xla_bench/__main__.py")),
        prelude = prelude,
        python = shell_quote(_runfiles_path(ctx, ctx.file._python)),
        words = " ".join([_shell_word(ctx, word) for word in words]),
    )
    ctx.actions.write(script, content, is_executable = True)
    runfiles = ctx.runfiles(ctx.files._package + ctx.files.data + [ctx.file._python])
    runfiles = runfiles.merge_all([target[DefaultInfo].default_runfiles for target in ctx.attr.data])
    return DefaultInfo(executable = script, runfiles = runfiles)

def _attributes(python):
    return {
        "data": attr.label_list(allow_files = True, doc = "Files that the program reads."),
        "_main": attr.label(default = Label("//xla_bench:__main__.py"), allow_single_file = True),
        "_package": attr.label(default = Label("//xla_bench:package")),
        "_python": attr.label(default = python, allow_single_file = True),
    }

def _command_impl(ctx):
    return [_launcher(ctx, ["-I", "-m", "xla_bench"] + ctx.attr.command)]

def _on_the_host():
    """A sandbox would keep a test from adding an extra, and hides an environment that lies under /tmp."""
    return [testing.ExecutionInfo({"no-sandbox": "1"}), RunEnvironmentInfo(inherited_environment = _TEST_VARIABLES)]

def _command_test_impl(ctx):
    return _command_impl(ctx) + _on_the_host()

_COMMAND_ATTRIBUTES = _attributes(Label("@xla_bench_python//:python")) | {
    "command": attr.string_list(doc = "The words after `xla-bench`. $(file LABEL) is the path of a file in `data`."),
}

xla_bench_binary = rule(
    implementation = _command_impl,
    attrs = _COMMAND_ATTRIBUTES,
    executable = True,
    doc = "An xla-bench command for `bazel run`, which adds the words after `--`.",
)

xla_bench_test = rule(
    implementation = _command_test_impl,
    attrs = _COMMAND_ATTRIBUTES,
    test = True,
    doc = "An xla-bench command that passes if it exits with 0.",
)

def _pytest_impl(ctx):
    words = ["-m", "pytest", "-p", "no:cacheprovider"] + [file.short_path for file in ctx.files.srcs]
    return [_launcher(ctx, words, _PYTEST_PRELUDE)] + _on_the_host()

pytest_test = rule(
    implementation = _pytest_impl,
    attrs = _attributes(Label("@xla_bench_test_python//:python")) | {"srcs": attr.label_list(allow_files = [".py"])},
    test = True,
    doc = "xla-bench's own tests. `data` must hold the `srcs` too.",
)
