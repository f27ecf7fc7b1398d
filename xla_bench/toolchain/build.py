"""Builds the runner or the PJRT plugin for a configuration, unless the build cache has it."""

import contextlib
import dataclasses
import platform
import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from xla_bench.system.errors import InputError
from xla_bench.system.files import write_whole
from xla_bench.system.git import GitError, commit_of, git
from xla_bench.system.paths import cache_folder, cache_lock
from xla_bench.system.redaction import redact_words
from xla_bench.toolchain import bazel, bazelrc, build_cache, sources
from xla_bench.toolchain.bazel_command import (
    BuildOptions,
    build_command,
    check_disk,
    output_file,
    output_flags,
    output_root,
)
from xla_bench.toolchain.bazel_run import BuildFailed, run_build
from xla_bench.toolchain.build_cache import Build
from xla_bench.toolchain.checks import check_checkout, rc_lines
from xla_bench.toolchain.configuration import Configuration, digest, is_xla
from xla_bench.toolchain.diagnostics import Diagnostics
from xla_bench.toolchain.older_checkouts import with_missing_configs
from xla_bench.toolchain.tree_state import TreeState, tree_state

Callback = Callable[[str], None]

# XLA imports these if they exist. Git does not track them, so a commit in our own work tree has neither.
_PERSONAL_RC_FILES = (".bazelrc.user", ".tf_configure.bazelrc")
_TOLERATE_WARNINGS = ("--copt=-Wno-error", "--host_copt=-Wno-error")
_DEFAULT_OPTIONS = BuildOptions()


@dataclasses.dataclass(frozen=True)
class CurrentRunner:
    build: Build
    change: str | None  # how the checkout differs from what was built, if it does


def build_configured(
    configuration: Configuration, report: Callback, warn: Callback, options: BuildOptions = _DEFAULT_OPTIONS
) -> Build:
    """The build of the configured checkout or ref as it is now. If it is a runner, `run` uses it from here on."""
    if checkout := configuration.checkout:
        if not is_xla(checkout):
            raise InputError(f"the checkout {checkout} is gone.", "Name another: xla-bench configure --xla_dir=DIR")
        with _lock_tree(checkout, report):
            state = tree_state(checkout)
            build = _cached(configuration, state, checkout, options) or _build(
                configuration, state, checkout, options, report, warn
            )
    else:
        build = build_ref(configuration, configuration.ref or "", report, warn, options)
    if not build.plugin:
        build_cache.select(configuration.id, build, options)
    return build


def rebuild_current(configuration: Configuration, report: Callback, warn: Callback) -> Build:
    """With the Bazel flags of the last build, so that the new runner differs from it in its sources only."""
    return build_configured(configuration, report, warn, build_cache.last_options(configuration.id))


def build_ref(
    configuration: Configuration, ref: str, report: Callback, warn: Callback, options: BuildOptions = _DEFAULT_OPTIONS
) -> Build:
    """The runner or plugin of any commit, built if need be. Raises BuildFailed if it is the commit that is at fault."""
    repository, ref = sources.locate(configuration.repository, ref)
    report(f"fetching {ref}")
    state = TreeState(sources.resolve(repository, ref, warn), None)
    if build := _cached(configuration, state, None, options):
        return build
    with _lock_tree(sources.work_tree(repository), report):
        if build := _cached(configuration, state, None, options):
            return build
        _check_disk(configuration, sources.work_tree(repository), options, lambda _: None)
        report(f"checking out {state.commit}")
        return _build(configuration, state, sources.check_out(repository, state.commit or ""), options, report, warn)


def current_runner(configuration: Configuration) -> CurrentRunner | None:
    """What `run` should use, or None if nothing is built. Uses neither Bazel nor the network."""
    last, checkout = build_cache.last_build(configuration.id), configuration.checkout
    if checkout and is_xla(checkout):
        state = tree_state(checkout)
        exact = build_cache.find_build(_build_id(configuration, state, checkout, last.bazel_flags if last else []))
        if exact or not last:
            return CurrentRunner(exact, None) if exact else None
        moved = state.commit and state.commit != last.commit
        change = f"has changed to commit {(state.commit or '')[:12]}" if moved else "has changed"
        return CurrentRunner(last, f"the checkout {checkout} {change}")
    if last is None or checkout:
        return CurrentRunner(last, f"the checkout {checkout} has been removed") if last else None
    repository = Path(configuration.repository)
    now = commit_of(repository, configuration.ref or "") if repository.is_absolute() else None
    has_moved = now and now != last.commit
    return CurrentRunner(last, f"{configuration.ref} has changed to commit {(now or '')[:12]}" if has_moved else None)


def planned_commands(configuration: Configuration, options: BuildOptions) -> list[str]:
    """What `build_configured` would run, for a shell. Changes nothing and uses no network."""
    folder = configuration.checkout or sources.work_tree(configuration.repository)
    commands = [["cd", str(folder)]]
    version = bazel.pinned_version(folder)
    if configuration.ref:
        commands = [
            ["git", "init", str(folder)],
            *commands,
            ["git", "fetch", configuration.repository, configuration.ref],
            ["git", "checkout", "--detach", "FETCH_HEAD"],
            ["cp", str(configuration.rc_path), bazelrc.CONFIGURED_RC],
        ]
        version = version or (sources.PINNED_BAZEL_VERSION if configuration.ref == sources.PINNED_COMMIT else None)
    found = bazel.named_bazel(options.bazel, folder) if options.bazel else bazel.find_bazel(version, folder)
    notes = [] if found or not version else [f"# Bazel {version} is first downloaded to {bazel.download_path(version)}"]
    lines = rc_lines(folder, configuration.rc)
    output = output_file(configuration.backend, options.plugin)
    commands.append(build_command(found or bazel.Bazel("bazel", version), output, options.bazel_flags, lines))
    return [*notes, *(shlex.join(redact_words(command)) for command in commands)]


def _cached(
    configuration: Configuration, state: TreeState, checkout: Path | None, options: BuildOptions
) -> Build | None:
    build_id = _build_id(configuration, state, checkout, output_flags(options.bazel_flags), options.plugin)
    return None if options.force else build_cache.find_build(build_id)


def _build_id(
    configuration: Configuration, state: TreeState, checkout: Path | None, flags: Sequence[str], plugin: bool = False
) -> str:
    folder = checkout or cache_folder()
    personal = [Path.home() / ".bazelrc", *(folder / name for name in _PERSONAL_RC_FILES)]
    personal += map(folder.joinpath, bazelrc.values_of(flags, "--bazelrc"))
    lines = [*bazelrc.parse(configuration.rc), *(line for file in personal for line in bazelrc.read(file, folder))]
    settings = output_flags(bazelrc.build_flags(lines, flags))
    sections = [repr(line) for line in lines if line.config and output_flags(bazelrc.joined(line.words))]
    # People who work on LLVM or Triton build XLA against their own copy, whose sources count as well.
    overrides = [
        *bazelrc.values_of(settings, "--override_repository"),
        *bazelrc.values_of(settings, "--override_module"),
    ]
    paths = (override.partition("=")[2].replace("%workspace%", str(folder)) for override in overrides)
    overridden = [repr(tree_state(folder / Path(path).expanduser())) for path in paths if path]
    product = [str(output_file(configuration.backend, plugin))] if plugin else []
    return digest(repr(state), platform.system(), platform.machine(), *settings, *sections, *overridden, *product)


def _build(
    configuration: Configuration, state: TreeState, tree: Path, options: BuildOptions, report: Callback, warn: Callback
) -> Build:
    is_users = tree == configuration.checkout
    flags = output_flags(options.bazel_flags)
    build_id = _build_id(configuration, state, tree if is_users else None, flags, options.plugin)
    _check_disk(configuration, tree, options, warn)
    rc = with_missing_configs(configuration.rc, tree)
    _check_sources(rc, tree, is_users, options, warn)
    if bazelrc.read_text(tree / bazelrc.CONFIGURED_RC) != rc:
        write_whole(tree / bazelrc.CONFIGURED_RC, rc)
    chosen = _bazel_for(tree, options, report, warn)
    log = cache_folder() / "logs" / f"{build_id}.log"
    output = output_file(configuration.backend, options.plugin)

    def attempt(*more_flags: str) -> Path:
        command = build_command(chosen, output, [*options.bazel_flags, *more_flags], rc_lines(tree, rc))
        return run_build(command, output, tree, chosen.environment(), log, report)

    try:
        built = attempt()
    except BuildFailed as failure:
        # A newer compiler warns about an old commit, and nobody can fix that commit.
        if is_users or "-Werror" not in failure.remedy:
            raise
        warn(f"a warning stopped the build of {state.commit}, so it is built again with -Wno-error.")
        built = attempt(*_TOLERATE_WARNINGS)
    if is_users and (
        _build_id(configuration, tree_state(tree), tree, flags, options.plugin) != build_id
        or bazelrc.read_text(tree / bazelrc.CONFIGURED_RC) != rc
    ):
        warn(f"{tree} changed during the build, so the build may have only some of the changes.\n  Build again.")
        # It matches neither state of the checkout, and must never be found as the runner of either.
        build_id = digest(build_id, secrets.token_hex())
        state = TreeState(state.commit, build_id)
    build = Build(
        id=build_id,
        backend=configuration.backend,
        commit=state.commit,
        changes=state.changes,
        subject=_subject(tree, state.commit),
        bazel_flags=flags,
        created=time.time(),
        plugin=options.plugin,
    )
    report(f"copying {output.name} to the cache")
    build_cache.store(build, built)
    return build


def _check_disk(configuration: Configuration, tree: Path, options: BuildOptions, warn: Callback) -> None:
    bazel_output = tree / output_root(options.bazel_flags, rc_lines(tree, configuration.rc))
    check_disk(bazel_output, configuration.backend, options.min_free_bytes, warn)


def _check_sources(rc: str, tree: Path, is_users: bool, options: BuildOptions, warn: Callback) -> None:
    checks = Diagnostics()
    check_checkout(tree, rc, checks, options.bazel_flags)
    for warning in checks.warnings:
        warn(warning)
    try:
        checks.raise_errors("it was not started")
    except InputError as error:
        raise error if is_users else BuildFailed(error.cause, error.remedy) from None


def _bazel_for(tree: Path, options: BuildOptions, report: Callback, warn: Callback) -> bazel.Bazel:
    version = bazel.pinned_version(tree)
    if not options.bazel:
        return bazel.find_bazel(version, tree) or bazel.download_bazel(version, report)
    named = bazel.named_bazel(options.bazel, tree)
    if not bazel.is_release(named, version):
        warn(f"{named.path} is Bazel {named.version}, but the checkout pins {version}.")
    return named


def _lock_tree(tree: Path, report: Callback) -> contextlib.AbstractContextManager[object]:
    return cache_lock(f"tree-{digest(str(tree))}", on_wait=lambda: report(f"waiting for another build in {tree}"))


def _subject(tree: Path, commit: str | None) -> str:
    with contextlib.suppress(GitError):
        return git(tree, "log", "--no-show-signature", "-1", "--format=%s", commit, "--") if commit else ""
    return ""
