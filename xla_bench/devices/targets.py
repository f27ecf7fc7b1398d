"""Devices to compile for without having them, described as XLA's GPU compiler wants (a GpuTargetConfigProto)."""

import dataclasses
import re
from pathlib import Path

from xla_bench.devices.device_specs import SPECS, find_spec
from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input

MAX_TARGET_BYTES = 1_000_000

_MIB = 1 << 20
# XLA's numbers for element types.
_S8, _S32, _U8, _U32, _F16, _F32, _F64, _BF16, _F4 = 2, 4, 6, 8, 10, 11, 12, 16, 32
_F8_AND_F6 = (19, 20, 23, 24, 25, 28, 29, 33, 35, 36)


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    backend: str  # cpu, cuda or rocm
    description: str | None = dataclasses.field(default=None, repr=False)
    memory: int | None = None  # what a program can have of it
    spec_key: str | None = None  # in `device_specs.SPECS`
    origin: str = dataclasses.field(default="", compare=False)  # the name or path that the user gave


@dataclasses.dataclass(frozen=True)
class _Nvidia:
    product: str
    memory: int
    bandwidth: int
    l2_bytes: int
    shared_kib: int  # for each core
    ghz: float
    matrix_ghz: float
    lanes: int  # f32 units in each core
    half_rate: int  # 16-bit operations that a lane does in a clock
    matrix_rate: int  # 16-bit multiply-adds that each of a core's four matrix units does in a clock
    matrix_f64_rate: int  # 0 if they have no f64
    links: int = 18  # NVLink's
    f64_lanes: int = 64
    threads: int = 2048  # that a core can hold
    blocks: int = 32


_A100 = _Nvidia("A100-SXM4-80GB", 85_100_068_864, 2_039_040_000_000, 40 * _MIB, 164, 1.41, 1.41, 64, 2, 256, 16)
_L4 = _Nvidia("L4", 23_659_151_360, 300_048_000_000, 48 * _MIB, 100, 2.04, 2.04, 128, 1, 128, 0)
_H100 = _Nvidia("H100 80GB HBM3", 84_942_979_072, 3_352_320_000_000, 50 * _MIB, 228, 1.98, 1.8295201, 128, 2, 512, 32)
_NVIDIA = {
    "a100": dataclasses.replace(_A100, links=12, f64_lanes=32),
    "l4": dataclasses.replace(_L4, links=0, f64_lanes=2, threads=1536, blocks=24),
    "h100": _H100,
    "h200": dataclasses.replace(_H100, product="H200 141GB HBM3e", memory=151_397_597_184, bandwidth=4_800_000_000_000),
    "b200": _Nvidia("B200", 191_514_411_008, 7_672_320_000_000, 132_644_864, 228, 1.965, 1.8353101, 128, 1, 1024, 16),
}
_AMD = {"mi250": (1.7, 8 * _MIB), "mi300x": (2.1, 4 * _MIB)}  # GHz, and the L2 cache of one die
TARGET_NAMES = (*_NVIDIA, *_AMD, "cpu")


def find_target(name: str) -> Target:
    """By one of `TARGET_NAMES` in any letter case, or by the path of a description."""
    key = name.strip().lower()
    if key == "cpu":
        return Target(key, "cpu")
    if key in _NVIDIA or key in _AMD:
        return _described(key, _nvidia_description(key) if key in _NVIDIA else _amd_description(key), name)
    if not Path(name).is_file():
        raise InputError(
            f"there is no target {name!r}.",
            f"Choose among {', '.join(TARGET_NAMES)}, or name the gpu_target_config.pbtxt of a dump from the device.",
        )
    return _described(Path(name).stem, decode_text(read_input(Path(name), MAX_TARGET_BYTES)), name)


def _described(name: str, description: str, origin: str) -> Target:
    def field(key: str) -> str:
        found = re.search(rf'^[^#\n]*\b{key}\s*:\s*"?([^"\n]*)', description, re.MULTILINE)
        return found.group(1).strip() if found else ""

    backend, memory = field("platform_name").lower(), re.match(r"\d+", field("device_memory_size"))
    if backend not in ("cuda", "rocm") or "gpu_device_info" not in description:
        raise InputError(
            f"{origin} does not describe a CUDA or ROCm GPU: it needs gpu_device_info and platform_name.",
            "Take the gpu_target_config.pbtxt that --xla_dump_to writes on the device.",
        )
    spec = find_spec(field("device_description_str"))
    return Target(name, backend, description, int(memory[0]) if memory else None, spec.key if spec else None, origin)


def _nvidia_description(key: str) -> str:
    gpu, spec = _NVIDIA[key], SPECS[key]
    capability = major, minor = divmod(int(spec.architecture.removeprefix("sm_")), 10)
    scalar = {
        **dict.fromkeys((_S32, _U32), (gpu.ghz, 64, 1)),
        **dict.fromkeys((_F16, _BF16), (gpu.ghz, gpu.lanes, gpu.half_rate)),
        _F32: (gpu.ghz, gpu.lanes, 1),
        _F64: (gpu.ghz, gpu.f64_lanes, 1),
    }
    speeds = {_F32: 0.5, _F16: 1, _BF16: 1, _S8: 2, _U8: 2}
    speeds |= dict.fromkeys(_F8_AND_F6 if capability >= (8, 9) else (), 2) | ({_F4: 4} if major >= 10 else {})
    matrix = {element: (gpu.matrix_ghz, 4, int(speed * gpu.matrix_rate)) for element, speed in speeds.items()}
    matrix |= {_F64: (gpu.ghz, 4, gpu.matrix_f64_rate)} if gpu.matrix_f64_rate else {}
    features = "ACCELERATED_FEATURES" if major >= 9 else "NONE"
    fields = {
        "cuda_compute_capability": f"{{ major: {major} minor: {minor} feature_extension: {features} }}",
        "threads_per_warp": 32,
        "block_dim_limit_y": 65_535,
        "block_dim_limit_z": 65_535,
        "thread_dim_limit_x": 1024,
        "thread_dim_limit_y": 1024,
        "thread_dim_limit_z": 64,
        "shared_memory_per_block": 48 << 10,
        "shared_memory_per_block_optin": (gpu.shared_kib - 1) << 10,
        "shared_memory_per_core": gpu.shared_kib << 10,
        "reserved_shared_memory_per_block": 1024,
        "max_blocks_per_multiprocessor": gpu.blocks,
        "threads_per_core_limit": gpu.threads,
        "registers_per_core_limit": 65_536,
        "registers_per_block_limit": 65_536,
        "fpus_per_core": gpu.lanes,
        "clock_rate_ghz": gpu.ghz,
        "l2_cache_size": gpu.l2_bytes,
        "memory_bandwidth": gpu.bandwidth,
        "device_memory_size": gpu.memory,
        "scalar_unit_description": _rates(scalar),
        "matrix_unit_description": _rates(matrix),
        "device_interconnect_info": f"{{ active_links: {gpu.links} }}",
        "collective_memory_granularity": 2 * _MIB,
        "name": f'"NVIDIA {gpu.product}"',
        # The compiler chooses library calls by these.
        "driver_version": '"13.0.0"',
        "runtime_version": '"12.8.0"',
        "compile_time_toolkit_version": '"12.8.0"',
        "dnn_version": '"9.10.0"',
        "cub_version": '"3.1.2"',
    }
    return _description("CUDA", f"NVIDIA {gpu.product}", spec.cores, fields)


def _amd_description(key: str) -> str:
    spec, (ghz, l2_bytes) = SPECS[key], _AMD[key]
    shared = ("shared_memory_per_block", "shared_memory_per_block_optin", "shared_memory_per_core")
    fields = {
        "rocm_compute_capability": f'{{ gcn_arch_name: "{spec.architecture}:sramecc+:xnack-" }}',
        "threads_per_warp": 64,
        "block_dim_limit_y": 2**31 - 1,
        "block_dim_limit_z": 2**31 - 1,
        **dict.fromkeys(shared, 64 << 10),
        "fpus_per_core": 128,
        "clock_rate_ghz": ghz,
        "l2_cache_size": l2_bytes,
        "memory_bandwidth": int(spec.bandwidth),
        "device_memory_size": spec.memory,
    }
    return _description("ROCM", spec.name, spec.cores, fields)


def _rates(by_element: dict[int, tuple[float, int, int]]) -> str:
    entry = "rate_infos {{ key: {} value {{ clock_rate_ghz: {} units_per_core: {} ops_per_clock: {} }} }}"
    return "{ " + " ".join(entry.format(element, *rate) for element, rate in sorted(by_element.items())) + " }"


def _description(platform: str, product: str, cores: int, fields: dict[str, object]) -> str:
    limits = {"threads_per_block_limit": 1024, "threads_per_core_limit": 2048, "block_dim_limit_x": 2**31 - 1}
    lines = "".join(f"  {key}: {value}\n" for key, value in {"core_count": cores, **limits, **fields}.items())
    return f'gpu_device_info {{\n{lines}}}\nplatform_name: "{platform}"\ndevice_description_str: "{product}"\n'
