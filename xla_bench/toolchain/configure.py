"""Turns the flags of `configure` into a bazelrc equivalent to the one from XLA's own configure.py."""

import dataclasses
import os
import re
import shutil
from pathlib import Path

from xla_bench.system.errors import XlaBenchError
from xla_bench.system.redaction import redact
from xla_bench.toolchain import bazelrc, sources
from xla_bench.toolchain.bazel import pinned_version
from xla_bench.toolchain.bazelrc import format_line
from xla_bench.toolchain.checks import check_checkout, cuda_version, rc_lines
from xla_bench.toolchain.compilers import Compiler, find_compiler, require_compiler
from xla_bench.toolchain.configuration import Configuration, is_xla
from xla_bench.toolchain.cuda import cuda_lines
from xla_bench.toolchain.diagnostics import Diagnostics
from xla_bench.toolchain.older_checkouts import with_missing_configs
from xla_bench.toolchain.options import ConfigureOptions
from xla_bench.toolchain.rocm import downloads_of, rocm_lines

_FETCHED_CLANG_VERSION = 18
# XLA built XNNPACK until December 2025. The first release of each compiler that has these instructions:
_XNNPACK_KERNELS = {"avxvnniint8": {"clang": 16, "gcc": 13}, "avx512fp16": {"clang": 14, "gcc": 12}}
_TAGS_LEFT_OUT = {"cpu": ["gpu"], "cuda": ["rocm-only", "oneapi-only"], "rocm": ["cuda-only", "oneapi-only"]}


def configure(options: ConfigureOptions, checks: Diagnostics) -> Configuration:
    """Writes nothing and uses no network. The result is valid only if `checks` has no error."""
    _check_options(options, checks)
    repository, ref = _choose_source(options, checks)
    checkout = Path(repository) if options.xla_dir and not ref and is_xla(Path(repository)) else None
    compiler = _host_compiler(options, checks)
    lines = _compiler_lines(options, compiler, checks)
    is_pinned = ref == sources.PINNED_COMMIT
    if options.backend == "cuda":
        version = sources.PINNED_CUDA_VERSION if is_pinned else None
        if checkout:
            version = cuda_version(bazelrc.build_flags(rc_lines(checkout, ""), ["--config=cuda"]))
        lines += cuda_lines(options, compiler if options.host_compiler == "clang" else None, version, checks)
    elif options.backend == "rocm":
        lines += rocm_lines(options, downloads_of(checkout) if checkout else sources.PINNED_ROCM_DOWNLOADS, checks)
        if compiler and compiler.kind == "clang":
            # Again, because some of XLA's ROCm configs name a clang of their own.
            lines.append(format_line("build", "--action_env", f"CLANG_COMPILER_PATH={compiler.path}"))
    lines += _common_lines(options, compiler, _may_use_bazel_9(checkout, ref), checks)
    if broken := next((line for line in lines if not line.isprintable()), None):
        checks.error(f"a bazelrc cannot hold a line break or control character: {broken!r}", "Remove it.")
    rc = "\n".join(["# Written by xla-bench configure.", *lines, ""])
    if checkout:
        check_checkout(checkout, with_missing_configs(rc, checkout), checks)
    return Configuration(backend=options.backend, repository=repository, ref=ref, rc=rc)


def _check_options(options: ConfigureOptions, checks: Diagnostics) -> None:
    if options.backend == "sycl":
        checks.error("hlo_runner_main has no SYCL platform.", "Use --backend=CPU, CUDA or ROCM.")
    if options.os == "darwin" and options.backend in ("cuda", "rocm"):
        checks.error(f"macOS has no {options.backend.upper()}.", "Use --backend=CPU, or configure on Linux.")
    for field in dataclasses.fields(options):
        backend = "rocm" if "rocm" in field.name else "cuda" if "cud" in field.name or "nccl" in field.name else None
        if backend and backend != options.backend and getattr(options, field.name) != field.default:
            checks.warn(f"--{field.name} has no effect on this backend.", f"It is for --backend={backend.upper()}.")
    unused = "gcc_path" if options.host_compiler == "clang" else "clang_path"
    if getattr(options, unused):
        checks.warn(f"--{unused} has no effect.", f"To use it, add --host_compiler={unused.partition('_')[0]}.")


def _choose_source(options: ConfigureOptions, checks: Diagnostics) -> tuple[str, str | None]:
    repository = options.xla_repo or sources.UPSTREAM
    if options.xla_repo and os.access(Path(repository).expanduser(), os.F_OK):
        repository = str(Path(repository).expanduser().resolve())
    if options.xla_dir:
        repository = str(Path(options.xla_dir).expanduser().resolve())
        if options.xla_repo:
            checks.error("--xla_dir and --xla_repo both say where XLA is.", "Remove one of them.")
        if not is_xla(Path(repository)):
            what = "is not an XLA checkout (no WORKSPACE beside an xla/ folder)"
            checks.error(
                f"--xla_dir: {options.xla_dir} {what if Path(repository).exists() else 'does not exist'}.",
                "Name the top folder of your clone, or leave the flag out and `build` fetches XLA.",
            )
            return repository, None
        if not options.xla_ref:
            checks.note("XLA", repository)
            return repository, None
    ref = options.xla_ref or ("HEAD" if options.xla_repo else sources.PINNED_COMMIT)
    try:
        repository, ref = sources.locate(repository, ref)
    except XlaBenchError as error:
        checks.error(f"--xla_ref: {error.cause}", error.remedy)
    if not shutil.which("git"):
        checks.warn("git is not on PATH, and `build` needs it to fetch XLA.", "Install git, or use --xla_dir=DIR.")
    checks.note("XLA", f"{ref} of {redact(repository)}, which `build` fetches")
    return repository, ref


def _host_compiler(options: ConfigureOptions, checks: Diagnostics) -> Compiler | None:
    """None where XLA's build fetches a clang of its own."""
    if options.host_compiler == "gcc":
        compiler = require_compiler("gcc", options.gcc_path, checks)
    elif options.clang_path or options.os != "linux" or (options.backend == "rocm" and find_compiler("clang")):
        compiler = require_compiler("clang", options.clang_path, checks)
    else:
        checks.note("host compiler", "clang, fetched by Bazel")
        return None
    checks.note("host compiler", str(compiler))
    return compiler


def _compiler_lines(options: ConfigureOptions, compiler: Compiler | None, checks: Diagnostics) -> list[str]:
    if options.host_compiler == "gcc":
        return [format_line("build", "--action_env", f"GCC_HOST_COMPILER_PATH={compiler.path}")] if compiler else []
    lines = []
    if compiler:
        lines += [
            "build --config clang_local",
            format_line("build", "--action_env", f"CLANG_COMPILER_PATH={compiler.path}"),
            format_line("build", "--repo_env", f"CC={compiler.path}"),
            format_line("build", "--repo_env", f"BAZEL_COMPILER={compiler.path}"),
        ]
    if options.lld_path or compiler:
        # Not resolved: lld behaves according to the name that it is called by.
        lld = shutil.which(str(Path(options.lld_path or "ld.lld").expanduser()))
        if lld:
            lines.append(format_line("build", "--linkopt", f"--ld-path={Path(lld).absolute()}"))
        elif options.lld_path:
            checks.error(f"--lld_path: {options.lld_path} is not a program.", "Install lld, or leave the flag out.")
        elif compiler and options.cuda_compiler == "clang" and not Path(compiler.path).with_name("ld.lld").exists():
            checks.warn("--cuda_compiler=clang links with lld, and ld.lld was not found.", "Install lld.")
    return lines


def _may_use_bazel_9(checkout: Path | None, ref: str | None) -> bool:
    if checkout:
        return not re.match(r"[5-8]\.", pinned_version(checkout) or sources.PINNED_BAZEL_VERSION)
    return ref != sources.PINNED_COMMIT


def _common_lines(
    options: ConfigureOptions, compiler: Compiler | None, for_bazel_9: bool, checks: Diagnostics
) -> list[str]:
    python = shutil.which(str(Path(options.python_bin_path).expanduser()))
    if not python:
        checks.error(f"--python_bin_path: {options.python_bin_path} is not a program.", "Name a Python 3.")
    python = str(Path(python or options.python_bin_path).absolute())
    library_path = os.environ.get("LD_LIBRARY_PATH") if options.ld_library_path is None else options.ld_library_path
    copts = list(options.compiler_options)
    if options.host_compiler == "clang":
        version = compiler.major_version or 0 if compiler else _FETCHED_CLANG_VERSION
        copts.append("-Wno-error=unused-command-line-argument")
        # upb defines a type inside offsetof, and clang has had two names for that warning.
        if version >= 16:
            copts.append("-Wno-c23-extensions" if version >= 19 else "-Wno-gnu-offsetof-extensions")
    tags = ["no_oss", *(["no_mac"] if options.os == "darwin" else []), *_TAGS_LEFT_OUT.get(options.backend, [])]
    tag_filter = ",".join(f"-{tag}" for tag in tags)
    return [
        *([format_line("build", "--action_env", f"LD_LIBRARY_PATH={library_path}")] if library_path else []),
        format_line("build", "--action_env", f"PYTHON_BIN_PATH={python}"),
        # XLA's own script writes a space here, which Bazel 9 rejects.
        format_line("build", f"--python_path={python}")
        if for_bazel_9
        else format_line("build", "--python_path", python),
        "test --test_env LD_LIBRARY_PATH",
        "test --test_size_filters small,medium",
        *(format_line("build", "--copt", copt) for copt in copts),
        *(
            f"build --define=xnn_enable_{kernels}=false"
            for kernels, first in _XNNPACK_KERNELS.items()
            if compiler and (compiler.major_version or 0) < first[compiler.kind]
        ),
        *(
            f"{command} --{kind}_tag_filters {tag_filter}"
            for command in ("build", "test")
            for kind in ("build", "test")
        ),
    ]
