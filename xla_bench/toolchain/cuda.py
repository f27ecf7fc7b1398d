"""CUDA's part of the configuration, and which releases go with which GPUs, drivers and compilers."""

import re
from collections.abc import Sequence
from pathlib import Path

from xla_bench.devices.gpus import driver_versions, find_accelerators
from xla_bench.toolchain.bazelrc import format_line, read_text
from xla_bench.toolchain.compilers import Compiler
from xla_bench.toolchain.diagnostics import Diagnostics
from xla_bench.toolchain.options import ConfigureOptions

Release = tuple[int, int]

CAPABILITIES_VARIABLE = "HERMETIC_CUDA_COMPUTE_CAPABILITIES"
_DEFAULT_ARCHITECTURES = (75, 80, 90, 100, 120)
_OLDEST_CUDA = (11, 8)
_NEWEST_KNOWN_CUDA = (13, 3)
_NEVER_RELEASED = {(12, 7)}
_FIRST_CUDA: dict[int, Release] = {
    **dict.fromkeys((35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90), _OLDEST_CUDA),
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    **dict.fromkeys((88, 110), (13, 0)),
}
_DROPPED_IN_CUDA: dict[int, Release] = {
    **dict.fromkeys((35, 37), (12, 0)),
    **dict.fromkeys((50, 52, 53, 60, 61, 62, 70, 72, 101), (13, 0)),
}
_FIRST_CLANG = {87: 16, 89: 16, 90: 16, 100: 20, 101: 20, 120: 20, 103: 21, 121: 21, 88: 22, 110: 22}
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
_LAST_OF_MAJOR = {11: "11.8", 12: "12.9.1"}
_CAPABILITY = re.compile(r"(\d{1,2})\.(\d)|(?:sm|compute)_(\d{2,3})[af]?")


def cuda_lines(
    options: ConfigureOptions, clang: Compiler | None, default_version: str | None, checks: Diagnostics
) -> list[str]:
    """`default_version` is the CUDA that the checkout downloads by default, if that is known."""
    if options.cuda_compiler == "clang" and options.host_compiler == "gcc":
        checks.error(
            "--cuda_compiler=clang cannot work with --host_compiler=gcc.",
            "Use --cuda_compiler=nvcc with gcc, or --host_compiler=clang.",
        )
    variables = {
        "HERMETIC_CUDA_VERSION": _checked_version("--cuda_version", options.cuda_version, checks),
        "HERMETIC_CUDNN_VERSION": _checked_version("--cudnn_version", options.cudnn_version, checks),
        "LOCAL_CUDA_PATH": _checked_folder("--local_cuda_path", options.local_cuda_path, checks),
        "LOCAL_CUDNN_PATH": _checked_folder("--local_cudnn_path", options.local_cudnn_path, checks),
        "LOCAL_NCCL_PATH": _checked_folder("--local_nccl_path", options.local_nccl_path, checks),
    }
    local = variables["LOCAL_CUDA_PATH"]
    version = installed_version(Path(local)) if local else variables["HERMETIC_CUDA_VERSION"] or default_version
    device_clang = clang if options.cuda_compiler == "clang" else None
    capabilities = (
        options.cuda_compute_capabilities
        or _detect_capabilities()
        or _default_capabilities(version, device_clang, checks)
    )
    _check_release(None if local else variables["HERMETIC_CUDA_VERSION"], checks)
    check_capabilities(capabilities, version, checks)
    _check_clang(capabilities, device_clang, checks)
    _check_driver(version, checks)
    checks.note("CUDA", f"{version or 'of unknown version'}, " + (f"at {local}" if local else "fetched by Bazel"))
    checks.note("capabilities", ",".join(capabilities))
    checks.note("NCCL", "yes" if options.nccl else "no")

    variables[CAPABILITIES_VARIABLE] = ",".join(capabilities)
    lines = [format_line("build", "--config", _config_name(options, clang))]
    if clang:
        lines.append(format_line("build", "--action_env", f"CLANG_CUDA_COMPILER_PATH={clang.path}"))
    lines += [format_line("build:cuda", "--repo_env", f"{name}={value}") for name, value in variables.items() if value]
    if options.cuda_compiler == "clang":
        # This config sets its own list after it has taken in the build:cuda lines.
        lines.append(format_line("build", "--repo_env", f"{CAPABILITIES_VARIABLE}={','.join(capabilities)}"))
    return lines if options.nccl else [*lines, "build --config nonccl"]


def check_capabilities(capabilities: Sequence[str], version: str | None, checks: Diagnostics) -> None:
    release = _release(version)
    if release and release < _OLDEST_CUDA:
        checks.error(f"CUDA {version} is too old for XLA.", f"Use --cuda_version={_LAST_OF_MAJOR[12]} or later.")
        return
    for capability in capabilities:
        number = _number(capability)
        if number is None:
            checks.error(
                f"{capability!r} is not a compute capability.",
                "Write --cuda_compute_capabilities=8.0,9.0, or sm_80,compute_90.",
            )
        elif number not in _FIRST_CUDA:
            report = checks.error if release and release <= _NEWEST_KNOWN_CUDA else checks.warn
            report(
                f"no CUDA up to {_dotted(_NEWEST_KNOWN_CUDA)} has compute capability {capability}.",
                "See your GPU's with: nvidia-smi --query-gpu=compute_cap --format=csv",
            )
        elif release and release < _FIRST_CUDA[number]:
            checks.error(
                f"CUDA {version} lacks compute capability {capability}, which came in {_dotted(_FIRST_CUDA[number])}.",
                f"Use --cuda_version={_dotted(_FIRST_CUDA[number])}.0 or later, or other --cuda_compute_capabilities.",
            )
        elif release and number in _DROPPED_IN_CUDA and release >= _DROPPED_IN_CUDA[number]:
            major = _DROPPED_IN_CUDA[number][0]
            checks.error(
                f"CUDA {version} lacks compute capability {capability}, which CUDA {major} dropped.",
                f"Use --cuda_version={_LAST_OF_MAJOR[major - 1]}, or other --cuda_compute_capabilities.",
            )


def installed_version(folder: Path) -> str | None:
    if stated := re.search(r'"cuda"\s*:\s*\{[^}]*?"version"\s*:\s*"([\d.]+)"', read_text(folder / "version.json")):
        return stated.group(1)
    macro = re.search(r"#define CUDA_VERSION (\d+)(\d\d)\d\b", read_text(folder / "include/cuda.h"))
    return f"{macro.group(1)}.{int(macro.group(2))}" if macro else None


def _config_name(options: ConfigureOptions, clang: Compiler | None) -> str:
    if options.host_compiler == "gcc":
        return "cuda"
    if options.cuda_compiler == "clang":
        return "cuda_clang_local" if clang else "cuda_clang"
    return "cuda_nvcc_clang_local" if clang else "cuda_nvcc"


def _detect_capabilities() -> list[str]:
    found = {_number(device.architecture or "") for device in find_accelerators() if device.backend == "cuda"}
    numbers = sorted(number for number in found if number)
    # XLA's rules give PTX to the last x.y in text order, where 10.0 comes before 9.0.
    if numbers and numbers[0] < 100 <= numbers[-1]:
        return _with_ptx_for_newest(numbers)
    return [f"{number // 10}.{number % 10}" for number in numbers]


def _default_capabilities(version: str | None, clang: Compiler | None, checks: Diagnostics) -> list[str]:
    release = max(_release(version) or _NEWEST_KNOWN_CUDA, _OLDEST_CUDA)
    clang_version = clang.major_version if clang else None
    capabilities = _with_ptx_for_newest(
        [
            number
            for number in _DEFAULT_ARCHITECTURES
            if _FIRST_CUDA[number] <= release and not (clang_version and clang_version < _FIRST_CLANG.get(number, 0))
        ]
    )
    checks.warn(
        f"no NVIDIA GPU was found, so the build is for a default list: {','.join(capabilities)}.",
        "For a faster build, name only the GPUs that you use: --cuda_compute_capabilities=9.0",
    )
    return capabilities


def _with_ptx_for_newest(numbers: list[int]) -> list[str]:
    return [*(f"sm_{number}" for number in numbers[:-1]), f"compute_{numbers[-1]}"]


def _check_release(version: str | None, checks: Diagnostics) -> None:
    if not (release := _release(version)):
        return
    last = _release(_LAST_OF_MAJOR.get(release[0]))
    if release in _NEVER_RELEASED or (last and release > last):
        checks.error(f"NVIDIA released no CUDA {version}.", f"Use --cuda_version={_LAST_OF_MAJOR[release[0]]}.")
    elif release > _NEWEST_KNOWN_CUDA:
        checks.warn(
            f"CUDA {version} is newer than {_dotted(_NEWEST_KNOWN_CUDA)}, the newest that xla-bench knows.",
            "Check that it exists: the build stops at its start if XLA cannot fetch it.",
        )


def _check_clang(capabilities: Sequence[str], clang: Compiler | None, checks: Diagnostics) -> None:
    for capability in capabilities:
        needed = _FIRST_CLANG.get(_number(capability) or 0, 0)
        if clang and clang.major_version and clang.major_version < needed:
            checks.error(
                f"{clang} cannot compile for capability {capability}.",
                f"Use clang {needed} or later, or --cuda_compiler=nvcc.",
            )


def _check_driver(version: str | None, checks: Diagnostics) -> None:
    release, driver = _release(version), driver_versions().get("nvidia", "")
    branch = int(driver.partition(".")[0]) if driver.partition(".")[0].isdecimal() else None
    if release and branch and branch < _OLDEST_DRIVER.get(release[0], 0):
        # Only a warning: the runner may be meant for another host.
        checks.warn(
            f"CUDA {version} needs driver {_OLDEST_DRIVER[release[0]]} or later, and this host has {driver}: "
            "the runner will build, but not start here.",
            f"Update the driver, or use --cuda_version={_LAST_OF_MAJOR[12 if branch >= _OLDEST_DRIVER[12] else 11]}.",
        )


def _checked_version(flag: str, version: str | None, checks: Diagnostics) -> str | None:
    if version and not re.fullmatch(r"\d{1,4}(\.\d{1,4}){1,3}", version):
        checks.error(f"{flag}: {version!r} is not a version.", "Write its numbers in full, such as 12.9.1.")
        return None
    return version


def _checked_folder(flag: str, path: str | None, checks: Diagnostics) -> str | None:
    if not path:
        return None
    folder = Path(path).expanduser().absolute()
    if not folder.is_dir():
        checks.error(f"{flag}: {path} is not a folder.", "Correct it, or leave it out and Bazel fetches a copy.")
    return str(folder)


def _number(capability: str) -> int | None:
    match = _CAPABILITY.fullmatch(capability)
    return int("".join(filter(None, match.groups()))) if match else None


def _release(version: str | None) -> Release | None:
    match = re.match(r"(\d+)\.(\d+)", version or "")
    return (int(match.group(1)), int(match.group(2))) if match else None


def _dotted(release: Release) -> str:
    return f"{release[0]}.{release[1]}"
