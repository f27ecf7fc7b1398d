"""The flags of `configure`. None means that the value is detected."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConfigureOptions:
    backend: str  # cpu, cuda, rocm or sycl
    os: str  # linux, darwin or windows
    python_bin_path: str
    host_compiler: str = "clang"
    compiler_options: tuple[str, ...] = ("-Wno-sign-compare",)
    clang_path: str | None = None
    gcc_path: str | None = None
    lld_path: str | None = None
    ld_library_path: str | None = None

    cuda_compiler: str = "nvcc"
    nccl: bool = False
    cuda_compute_capabilities: tuple[str, ...] | None = None
    cuda_version: str | None = None
    cudnn_version: str | None = None
    local_cuda_path: str | None = None
    local_cudnn_path: str | None = None
    local_nccl_path: str | None = None

    rocm_path: str | None = None
    rocm_version: str | None = None
    rocm_amdgpu_targets: tuple[str, ...] | None = None

    xla_dir: str | None = None
    xla_ref: str | None = None
    xla_repo: str | None = None
