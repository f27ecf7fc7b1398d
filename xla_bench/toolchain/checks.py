"""Checks a checkout against a configuration: in `configure`, and again in `build` once it has the sources."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from xla_bench.toolchain import bazelrc
from xla_bench.toolchain.cuda import CAPABILITIES_VARIABLE, check_capabilities, installed_version
from xla_bench.toolchain.diagnostics import Diagnostics

RUNNER_PACKAGE = "xla/tools/multihost_hlo_runner"


def rc_lines(checkout: Path, rc: str) -> list[bazelrc.RcLine]:
    """All that Bazel will read, in its order, once `rc` is the checkout's xla_configure.bazelrc."""
    files = (Path("/etc/bazel.bazelrc"), checkout / ".bazelrc", Path.home() / ".bazelrc")
    return [line for file in files for line in bazelrc.read(file, checkout, rc)]


def check_checkout(checkout: Path, rc: str, checks: Diagnostics, extra_flags: Sequence[str] = ()) -> None:
    if not any((checkout / RUNNER_PACKAGE / name).is_file() for name in ("BUILD", "BUILD.bazel")):
        checks.warn(f"{checkout} has no {RUNNER_PACKAGE}/BUILD.", "Check out all of XLA before you build.")
    lines = rc_lines(checkout, rc)
    for file in bazelrc.values_of(extra_flags, "--bazelrc"):
        lines += bazelrc.read(checkout / file, checkout, rc)
    imports = [line.words[0] for line in lines if line.command.endswith("import") and line.words]
    if not any(name.endswith(bazelrc.CONFIGURED_RC) for name in imports):
        checks.error(
            f"{checkout / '.bazelrc'} does not import {bazelrc.CONFIGURED_RC}, so the configuration would be ignored.",
            f"Use a later XLA, or add the line: try-import %workspace%/{bazelrc.CONFIGURED_RC}",
        )
        lines += bazelrc.parse(rc)
    flags = bazelrc.build_flags(lines, extra_flags)
    defined = bazelrc.defined_configs(lines)
    for name in bazelrc.values_of(flags, "--config"):
        if name not in defined:
            nearest = difflib.get_close_matches(name, sorted(defined), n=3)
            checks.error(
                f"{checkout} does not define --config={name}"
                + (f" (it has {', '.join(nearest)})." if nearest else "."),
                f"Choose other compilers or another commit, or add a build:{name} line to {Path.home() / '.bazelrc'}.",
            )
    capabilities = bazelrc.last_value(flags, f"--repo_env={CAPABILITIES_VARIABLE}")
    if capabilities:
        check_capabilities(capabilities.split(","), cuda_version(flags), checks)
    uses_gcc = bazelrc.last_value(flags, "--action_env=GCC_HOST_COMPILER_PATH")
    if uses_gcc and bazelrc.last_value(flags, "--repo_env=USE_HERMETIC_CC_TOOLCHAIN") == "1":
        checks.warn(
            "this checkout compiles with a clang that it fetches, even when it is configured for gcc.",
            "To turn that off: xla-bench build --config=clang_local --repo_env=CC=" + uses_gcc,
        )


def cuda_version(flags: Sequence[str]) -> str | None:
    local = bazelrc.last_value(flags, "--repo_env=LOCAL_CUDA_PATH")
    return installed_version(Path(local)) if local else bazelrc.last_value(flags, "--repo_env=HERMETIC_CUDA_VERSION")
