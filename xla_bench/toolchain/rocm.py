"""ROCm's part of the configuration: an installed ROCm, or else the download that fits the GPUs."""

import dataclasses
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from xla_bench.devices.gpus import find_accelerators
from xla_bench.system.processes import capture
from xla_bench.toolchain.bazelrc import format_line, read_text
from xla_bench.toolchain.diagnostics import Diagnostics
from xla_bench.toolchain.options import ConfigureOptions

_DEFAULT_TARGETS = ("gfx908", "gfx90a", "gfx942")
_FIRST_ROCM = {"gfx942": (6, 0), "gfx950": (6, 5), "gfx1200": (6, 3), "gfx1201": (6, 3)}
_KNOWN_TARGET = re.compile(r"gfx(80[1-5]|810|90[024689ac]|94[012]|950|101[0-3]|103[0-6]|11[05][0-3]|12[05][01])")
_TARGET = re.compile(r"gfx[1-9][0-9a-f]{2,3}(:(xnack|sramecc)[+-])*")


@dataclasses.dataclass(frozen=True)
class Rocm:
    path: Path
    version: str | None


def find_rocm(version: str | None = None) -> Rocm | None:
    """The first of ROCM_PATH, hipcc's own, /opt/rocm and the newest /opt/rocm-*, among those of that `version`."""
    hipcc = shutil.which("hipcc")
    preferred = [os.environ.get("ROCM_PATH"), hipcc and Path(hipcc).resolve().parent.parent, "/opt/rocm"]
    numbered = sorted(Path("/opt").glob("rocm-*"), key=lambda path: _numbers(path.name), reverse=True)
    folders = [Path(path).absolute() for path in (*preferred, *numbered) if path]
    installed = (Rocm(folder, _version_in(folder)) for folder in folders if _holds_rocm(folder))
    return next((rocm for rocm in installed if _is_version(rocm.version, version)), None)


def downloads_of(checkout: Path) -> list[str]:
    """The ROCm builds that a checkout can fetch, such as rocm_7.13.0_gfx90a."""
    return re.findall(r'"(rocm_[\d.]+_\w+)": struct', read_text(checkout / "third_party/gpus/rocm/rocm_redist.bzl"))


def rocm_lines(options: ConfigureOptions, downloads: Sequence[str], checks: Diagnostics) -> list[str]:
    rocm = _rocm_at_given_path(options, checks) if options.rocm_path else find_rocm(options.rocm_version)
    known_targets = options.rocm_amdgpu_targets or _detect_targets(rocm)
    targets = known_targets or _DEFAULT_TARGETS
    if not known_targets:
        checks.warn(
            f"no AMD GPU was found, so the build is for a default list: {','.join(targets)}.",
            "For a faster build, name only the GPUs that you use: --rocm_amdgpu_targets=gfx942",
        )
    _check_targets(targets, rocm if known_targets else None, checks)
    # After the config, which sets targets of its own.
    lines = ["build --config rocm", format_line("build", "--repo_env", f"TF_ROCM_AMDGPU_TARGETS={','.join(targets)}")]
    if rocm:
        checks.note("ROCm", f"{rocm.version or 'of unknown version'}, at {rocm.path}")
        lines.append(format_line("build", "--repo_env", f"ROCM_PATH={rocm.path}"))
    elif download := _choose_download(downloads, targets, options.rocm_version, checks):
        checks.note("ROCm", f"{download}, fetched by Bazel")
        # A ROCM_PATH in the environment would win over the download.
        lines += ["build --repo_env ROCM_PATH=", format_line("build", "--repo_env", f"ROCM_DISTRO_VERSION={download}")]
    checks.note("gfx targets", ",".join(targets))
    return lines


def _rocm_at_given_path(options: ConfigureOptions, checks: Diagnostics) -> Rocm:
    folder = Path(options.rocm_path or "").expanduser().absolute()
    rocm = Rocm(folder, _version_in(folder))
    if not _holds_rocm(folder):
        checks.error(
            f"--rocm_path: {options.rocm_path} holds no ROCm (neither .info/version nor bin/hipcc).",
            "Name ROCm's top folder, such as /opt/rocm, or leave the flag out.",
        )
    elif rocm.version and not _is_version(rocm.version, options.rocm_version):
        checks.error(
            f"--rocm_version is {options.rocm_version}, but {folder} holds ROCm {rocm.version}.", "Remove one of them."
        )
    return rocm


def _detect_targets(rocm: Rocm | None) -> list[str]:
    targets = {device.architecture for device in find_accelerators() if device.backend == "rocm"}
    # Older releases of rocm-smi do not print the target.
    folders = [*([str(rocm.path / "bin")] if rocm else []), *os.get_exec_path()]
    for name in ("rocm_agent_enumerator", "rocminfo"):
        if not any(targets) and (tool := shutil.which(name, path=os.pathsep.join(folders))):
            targets = set(re.findall(r"\bgfx[1-9][0-9a-f]{2,3}\b", capture(tool).stdout))
    return sorted(target for target in targets if target)


def _check_targets(targets: Sequence[str], rocm: Rocm | None, checks: Diagnostics) -> None:
    for target in targets:
        first = _FIRST_ROCM.get(target.partition(":")[0], (0, 0))
        if not _TARGET.fullmatch(target):
            checks.error(f"{target!r} is not a gfx target.", "Write --rocm_amdgpu_targets=gfx90a,gfx942.")
        elif not _KNOWN_TARGET.fullmatch(target.partition(":")[0]):
            checks.warn(f"{target} is not a known AMD GPU.", "See your GPU's with: rocminfo | grep gfx")
        elif rocm and rocm.version and _numbers(rocm.version) < first:
            checks.error(
                f"ROCm {rocm.version} at {rocm.path} lacks {target}, which came in {first[0]}.{first[1]}.",
                "Name a later ROCm with --rocm_path, or other --rocm_amdgpu_targets.",
            )


def _choose_download(
    downloads: Sequence[str], targets: Sequence[str], version: str | None, checks: Diagnostics
) -> str | None:
    def supports(download: str, target: str) -> bool:
        family = download.rpartition("_")[2].replace("X", ".")
        return bool(re.fullmatch(family, target.partition(":")[0]))

    candidates = [download for download in downloads if _is_version(download.split("_")[1], version)]
    remedy = "Install ROCm, or name its folder with --rocm_path=DIR."
    if not candidates:
        if version:
            offered = f" XLA can fetch only {', '.join(downloads)}." if downloads else ""
            checks.error(f"ROCm {version} is not installed.{offered}", remedy)
        else:
            checks.warn("no ROCm is installed, so XLA is left to fetch its default one, if it has any.", remedy)
        return None
    best = max(candidates, key=lambda download: sum(supports(download, target) for target in targets))
    if unsupported := [target for target in targets if not supports(best, target)]:
        checks.warn(
            f"no ROCm is installed, and the one to be fetched, {best}, is not built for {', '.join(unsupported)}: "
            "calls to its libraries will fail on those GPUs.",
            remedy,
        )
    return best


def _holds_rocm(folder: Path) -> bool:
    return any(os.access(folder / name, os.F_OK) for name in (".info/version", "bin/hipcc"))


def _version_in(folder: Path) -> str | None:
    if stated := re.match(r"\s*(\d+(\.\d+)+)", read_text(folder / ".info/version")):
        return stated.group(1)
    header = read_text(folder / "include/rocm-core/rocm_version.h")
    return ".".join(re.findall(r"#define ROCM_VERSION_(?:MAJOR|MINOR|PATCH)\s+(\d+)", header)) or None


def _is_version(found: str | None, wanted: str | None) -> bool:
    return not wanted or f"{found}.".startswith(f"{wanted}.")


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
