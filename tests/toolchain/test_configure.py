import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.toolchain import miniature
from xla_bench.toolchain import bazelrc
from xla_bench.toolchain.configuration import saved_configuration
from xla_bench.toolchain.older_checkouts import with_missing_configs

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or any(Path("/opt").glob("rocm*")), reason="describes a Linux host that has no ROCm"
)


def lines(path):
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def setting(checkout, name):
    flags = bazelrc.build_flags(bazelrc.read(checkout / ".bazelrc", checkout))
    return bazelrc.last_value(flags, f"--repo_env={name}")


def test_cuda_with_nccl_on_an_h100_host(host):
    host.nvidia("9.0", "9.0")
    done = host.configure("--backend", "CUDA", "--nccl", "--python_bin_path", host.bin / "sh")
    assert done.stderr == ""
    assert lines(host.rc) == [
        "build --config cuda_nvcc",
        "build:cuda --repo_env HERMETIC_CUDA_COMPUTE_CAPABILITIES=9.0",
        f"build --action_env PYTHON_BIN_PATH={host.bin}/sh",
        f"build --python_path {host.bin}/sh",
        "test --test_env LD_LIBRARY_PATH",
        "test --test_size_filters small,medium",
        "build --copt -Wno-sign-compare",
        "build --copt -Wno-error=unused-command-line-argument",
        "build --copt -Wno-gnu-offsetof-extensions",
        "build --build_tag_filters -no_oss,-rocm-only,-oneapi-only",
        "build --test_tag_filters -no_oss,-rocm-only,-oneapi-only",
        "test --build_tag_filters -no_oss,-rocm-only,-oneapi-only",
        "test --test_tag_filters -no_oss,-rocm-only,-oneapi-only",
    ]


@pytest.mark.parametrize(
    ("flags", "configs"),
    [
        ("--backend=cpu", []),
        ("--backend=cpu --clang_path=clang", ["clang_local"]),
        ("--backend=cuda", ["cuda_nvcc", "nonccl"]),
        ("--backend=cuda --nccl --cuda_compiler=clang", ["cuda_clang"]),
        ("--backend=cuda --nccl --clang_path=clang", ["clang_local", "cuda_nvcc_clang_local"]),
        ("--backend=cuda --nccl --clang_path=clang --cuda_compiler=CLANG", ["clang_local", "cuda_clang_local"]),
        ("--backend=cuda --nccl --host_compiler=GCC", ["cuda"]),
        ("--backend=rocm --rocm_compiler=hipcc", ["clang_local", "rocm"]),
        ("--backend=rocm --host_compiler=gcc", ["rocm"]),
    ],
)
def test_the_config_follows_the_compilers(host, checkout, flags, configs):
    host.compiler("clang", 19)
    host.compiler("gcc", 13)
    host.configure(*flags.split(), f"--xla_dir={checkout}")
    written = lines(checkout / "xla_configure.bazelrc")
    assert [line.split()[-1] for line in written if line.startswith("build --config")] == configs
    assert ("build --copt -Wno-c23-extensions" in written) == ("clang_local" in configs)
    assert miniature.git(checkout, "status", "--porcelain") == ""


@pytest.mark.parametrize("backend", ["CUDA", "ROCM"])
def test_a_host_with_no_gpu_and_no_compiler_gets_a_default_list_and_a_warning(host, backend):
    done = host.configure("--backend", backend)
    assert "default list" in done.stderr
    assert ("sm_80,sm_90" if backend == "CUDA" else "gfx90a,gfx942") in host.rc.read_text()


def test_the_default_list_holds_only_what_the_chosen_cuda_has(host):
    host.configure("--backend=cuda", "--cuda_version=12.6.3")
    assert "CAPABILITIES=sm_75,sm_80,compute_90\n" in host.rc.read_text()


def test_ptx_goes_to_the_newest_of_mixed_gpus(host):
    host.nvidia("10.0", "9.0")
    host.configure("--backend=cuda")
    assert "CAPABILITIES=sm_90,compute_100\n" in host.rc.read_text()


def test_flags_override_what_is_found_and_what_the_configs_set(host, checkout):
    host.nvidia("9.0")
    host.configure(
        "--backend=cuda", "--cuda_compiler=clang", "--cuda_compute_capabilities=8.0, 8.6", "--xla_dir", checkout
    )
    assert setting(checkout, "HERMETIC_CUDA_COMPUTE_CAPABILITIES") == "8.0,8.6"


def test_an_installed_rocm_and_its_gpus_are_found(host, checkout):
    rocm = host.rocm("6.4.1", "my rocm")
    host.environment["ROCM_PATH"] = str(rocm)
    host.program("rocm_agent_enumerator", "echo gfx000; echo gfx90a; echo gfx90a")
    done = host.configure("--backend=rocm", "--xla_dir", checkout)
    assert (setting(checkout, "ROCM_PATH"), setting(checkout, "TF_ROCM_AMDGPU_TARGETS")) == (str(rocm), "gfx90a")
    assert "6.4.1" in done.stdout and done.stderr == ""


@pytest.mark.parametrize(("target", "download"), [("gfx90a", "gfx90a"), ("gfx942", "gfx94X")])
def test_without_rocm_the_download_fits_the_gpu(host, checkout, target, download):
    done = host.configure("--backend=rocm", f"--rocm_amdgpu_targets={target}", "--xla_dir", checkout)
    assert setting(checkout, "ROCM_DISTRO_VERSION") == f"rocm_7.13.0_{download}" and done.stderr == ""


def test_a_numbered_clang_is_found_and_the_newest_wins(host):
    host.compiler("clang-9", 9)
    newest = host.compiler("clang-18", 18)
    host.configure("--backend=rocm")
    assert f"build --repo_env CC={newest}" in lines(host.rc)


def test_all_problems_come_at_once_and_a_good_configuration_stays(host, checkout):
    host.configure("--backend=cpu", "--xla_dir", checkout)
    saved = [checkout / "xla_configure.bazelrc", host.rc.with_suffix(".json")]
    before = [path.read_bytes() for path in saved]
    (checkout / ".bazelrc").write_text(miniature.BAZELRC.replace("common:nonccl", "common:no_nccl"))
    done = host.configure(
        *["--backend=cuda", "--host_compiler=gcc", "--cuda_compiler=clang", "--cuda_compute_capabilities=7.0,9"],
        *["--xla_dir", checkout],
        status=2,
    )
    for seen in [
        "5 problems",
        "gcc is not on PATH",
        "--gcc_path=PATH",
        "cannot work with --host_compiler=gcc",
        "CUDA 13.2.0 lacks compute capability 7.0",
        "--cuda_version=12.9.1",
        "'9' is not a compute capability",
        "does not define --config=nonccl (it has no_nccl",
    ]:
        assert seen in done.stderr
    assert [path.read_bytes() for path in saved] == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--backend=SYCL", "no SYCL platform"),
        ("--backend=cuda --os=darwin", "macOS has no CUDA"),
        ("--backend=cpu --clang_path=/nowhere/clang", "is not a program"),
        ("--backend=cpu --clang_path=clang-9", "too old"),
        ("--backend=cpu --clang_path=gcc", "is not a working clang"),
        ("--backend=cpu --host_compiler=gcc --gcc_path=c-only-gcc", "cannot execute cc1plus"),
        ("--backend=cpu --lld_path=/nowhere/ld.lld", "--lld_path"),
        ("--backend=cpu --python_bin_path=/nowhere/python", "--python_bin_path"),
        ("--backend=cpu --xla_dir=.", "not an XLA checkout"),
        ("--backend=cpu --xla_dir=nowhere", "does not exist"),
        ("--backend=cpu --xla_ref=--upload-pack=x", "names no commit"),
        ("--backend=cuda --cuda_version=12.6.3 --cuda_compute_capabilities=sm_100a", "came in 12.8"),
        ("--backend=cuda --cuda_version=twelve", "not a version"),
        ("--backend=cuda --cuda_version=10.2", "too old"),
        ("--backend=cuda --cuda_version=12.7.0", "released no CUDA 12.7.0"),
        ("--backend=cuda --cuda_compute_capabilities=9.5", "has compute capability 9.5"),
        ("--backend=cuda --local_cuda_path=cuda --cuda_compute_capabilities=12.0", "CUDA 12.4.1 lacks"),
        ("--backend=cuda --local_nccl_path=nowhere", "not a folder"),
        ("--backend=cuda --cuda_compiler=clang --clang_path=clang --cuda_compute_capabilities=10.0", "clang 20"),
        ("--backend=rocm --rocm_path=.", "holds no ROCm"),
        ("--backend=rocm --rocm_path=rocm --rocm_amdgpu_targets=gfx950", "lacks gfx950"),
        ("--backend=rocm --rocm_amdgpu_targets=mi300", "not a gfx target"),
        ("--backend=rocm --rocm_version=6.1", "not installed"),
        ("--backend=cpu --compiler_options=-O2\nbuild", "line break"),
        ("--nccl", "--backend"),
    ],
)
def test_what_would_fail_the_build_is_refused(host, flags, cause):
    for name, version in {"clang": 18, "clang-9": 9, "gcc": 13}.items():
        host.compiler(name, version)
    host.program(
        "c-only-gcc", '[ "$1" = -E ] && echo 13 || { echo "fatal error: cannot execute cc1plus" >&2; exit 1; }'
    )
    host.rocm("6.2.0")
    (host.folder / "cuda").mkdir()
    (host.folder / "cuda/version.json").write_text('{"cuda": {"name": "CUDA SDK", "version": "12.4.1"}}')
    assert cause in host.configure(*flags.split(" "), status=2).stderr
    assert not host.rc.exists()


def test_an_old_driver_gets_the_cuda_that_it_can_run(host):
    host.nvidia("8.0", driver="535.183.01")
    assert "--cuda_version=12.9.1" in host.configure("--backend=cuda").stderr
    assert host.configure("--backend=cuda", "--cuda_version=12.9.1").stderr == ""


def test_a_checkout_that_would_ignore_the_configuration_is_refused(host, checkout):
    (checkout / ".bazelrc").write_text("# try-import %workspace%/xla_configure.bazelrc\n")
    assert "does not import" in host.configure("--backend=cpu", "--xla_dir", checkout, status=2).stderr


def test_a_clone_keeps_its_configuration_beside_configure_py(host):
    clone = host.folder / "clone"
    shutil.copytree(ROOT / "xla_bench", clone / "xla_bench")
    shutil.copy(ROOT / "configure.py", clone)
    del host.environment["XLA_BENCH_CONFIG_DIR"]
    host.configure("--backend=cpu", script=clone / "configure.py")
    assert sorted(path.name for path in clone.glob("xla_configure.*")) == [
        "xla_configure.bazelrc",
        "xla_configure.json",
    ]


def test_the_hosts_real_gcc_is_accepted(host):
    host.environment["PATH"] = os.environ["PATH"]
    host.configure("--backend=cpu", "--host_compiler=gcc")
    assert lines(host.rc)[0] == f"build --action_env GCC_HOST_COMPILER_PATH={Path(shutil.which('gcc')).resolve()}"


def test_a_release_or_gpu_that_may_only_be_new_is_warned_of(host):
    assert "CUDA 99.9 is newer" in host.configure("--backend=cuda", "--cuda_version=99.9").stderr
    assert "gfx9999 is not a known AMD GPU" in host.configure("--backend=rocm", "--rocm_amdgpu_targets=gfx9999").stderr


@pytest.mark.parametrize(
    ("flags", "lacks", "stands_for"),
    [
        ("", "common:cuda_(nvcc_)?clang_local", "cuda_nvcc"),  # August 2025
        ("--cuda_compiler=clang", r"common:\w*clang_local", "cuda_clang"),  # rocm-jaxlib-v0.6.0
        ("", r"common:(\w*clang_local|cuda_nvcc)", "nvcc_clang"),  # rocm-jaxlib-v0.4.31
    ],
)
def test_a_local_clang_builds_older_checkouts_too(host, checkout, monkeypatch, flags, lacks, stands_for):
    host.compiler("clang", 19)
    older = [line for line in miniature.BAZELRC.splitlines(True) if not re.match(lacks, line)]
    (checkout / ".bazelrc").write_text("".join(["common:nvcc_clang --config=cuda\n", *older]))
    host.configure("--backend=cuda", "--clang_path=clang", *flags.split(), "--xla_dir", checkout)
    rc = bazelrc.read(checkout / ".bazelrc", checkout)
    used = bazelrc.values_of(bazelrc.build_flags(rc), "--config")
    assert {stands_for, "cuda"} <= set(used) <= bazelrc.defined_configs(rc)
    # A later commit of a bisection gets none of this.
    monkeypatch.setenv("XLA_BENCH_CONFIG_DIR", host.environment["XLA_BENCH_CONFIG_DIR"])
    (checkout / ".bazelrc").write_text(miniature.BAZELRC)
    later = bazelrc.parse(with_missing_configs(saved_configuration().rc, checkout))
    assert bazelrc.defined_configs(later) == {"cuda"}


@pytest.mark.parametrize(("version", "off"), [(11, ["avxvnniint8", "avx512fp16"]), (12, ["avxvnniint8"]), (13, [])])
def test_xnnpack_leaves_out_the_kernels_that_gcc_cannot_compile(host, version, off):
    host.compiler("gcc", version)
    host.configure("--backend=cpu", "--host_compiler=gcc")
    assert re.findall(r"--define=xnn_enable_(\w+)=false", host.rc.read_text()) == off
