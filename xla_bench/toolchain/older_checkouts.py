"""Lets one configuration build any commit, by defining the configs that older checkouts do not have."""

from pathlib import Path

from xla_bench.toolchain import bazelrc
from xla_bench.toolchain.checks import rc_lines

_MARK = "  # added by xla-bench: this checkout lacks the config"
# A config comes before the one that it stands for.
_DEFINITIONS = {
    "clang_local": "--repo_env=USE_HERMETIC_CC_TOOLCHAIN=0",
    "cuda_clang_local": "--config=cuda_clang",
    "cuda_nvcc_clang_local": "--config=cuda_nvcc",
    "cuda_nvcc": "--config=nvcc_clang",
}


def with_missing_configs(rc: str, checkout: Path) -> str:
    """Before XLA fetched its own clang, its plain configs did what the `_local` ones do now."""
    for name, definition in _DEFINITIONS.items():
        lines = rc_lines(checkout, rc)
        if f"--config={name}" in bazelrc.build_flags(lines) and name not in bazelrc.defined_configs(lines):
            rc = rc.removesuffix("\n") + f"\nbuild:{name} {definition}{_MARK}\n"
    return rc


def without_added_configs(rc: str) -> str:
    return "".join(line for line in rc.splitlines(keepends=True) if _MARK not in line)
