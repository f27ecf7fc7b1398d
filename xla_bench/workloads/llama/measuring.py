"""Cases in, benchmarks out. What does not fit is refused first, before anything is fetched or allocated."""

import dataclasses
import datetime
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from xla_bench.jobs.job import Arguments, Job, JobFiles, Progress, Provider, prefixed
from xla_bench.measure.jobs import measure_job
from xla_bench.measure.measurement import benchmark_of
from xla_bench.results.folder import file_stem
from xla_bench.results.model import Benchmark
from xla_bench.system.files import write_whole
from xla_bench.workloads.llama.cases import LlamaCase
from xla_bench.workloads.llama.hardware import Hardware, misfit, with_whole_gpu
from xla_bench.workloads.llama.metrics import with_llama_metrics
from xla_bench.workloads.llama.request import request
from xla_bench.workloads.llama.sources import weight_files

Keep = Callable[[Benchmark], None]


def measure_cases(
    jobs: Mapping[LlamaCase, Job],
    hardware: Hardware,
    result_folder: Path,
    progress: Progress,
    keep: Keep = lambda _: None,
    token: str | None = None,
) -> list[Benchmark]:
    """The cases are of one model, and the jobs of one setup. `keep` gets each benchmark as it grows."""
    done = {}
    for case, job in jobs.items():
        if not job.compile_only and (failure := misfit(case, hardware)):
            failed = benchmark_of(job, JobFiles.of(job, result_folder), [], failure)
            # It was never lowered, so it has no module.
            done[case] = with_llama_metrics(case, hardware, msgspec.structs.replace(failed, module=None), result_folder)
            keep(done[case])
    if cases := [case for case in jobs if case not in done]:
        progress(f"loading {cases[0].source.weights}")
        files = weight_files(cases[0].source, token)
        progress("lowering the model")
        modules = _lower(cases, jobs[cases[0]], hardware.backend, "stablehlo")
        for number, (case, module) in enumerate(zip(cases, modules, strict=True), 1):
            job = _runnable(case, jobs[case], hardware, module, files)
            label = f"[{number}/{len(cases)}] {job.id}" if len(jobs) > 1 else ""
            done[case] = _measure(case, job, hardware, result_folder, prefixed(progress, label), keep)
    return [done[case] for case in jobs]


def export_modules(cases: Sequence[LlamaCase], job: Job, platform: str, folder: Path) -> list[Path]:
    paths = []
    for format, suffix in (("hlo", ".hlo"), ("stablehlo", ".mlir")):
        for case, module in zip(cases, _lower(cases, job, platform, format), strict=True):
            paths.append(folder / (_file_name(case) + suffix))
            write_whole(paths[-1], module)
    return sorted(paths)


def _lower(cases: Sequence[LlamaCase], job: Job, platform: str, format: str) -> list[str]:
    call = Provider("lowering", "module_texts", {"steps": [case.step(platform) for case in cases], "format": format})
    return request(job, call, list[str], "lowering the model", JAX_PLATFORMS="cpu")


def _runnable(case: LlamaCase, job: Job, hardware: Hardware, module: str, files: list[str]) -> Job:
    provider = Provider("arguments", "step_arguments", {**case.step(hardware.backend), "files": files})
    program = dataclasses.replace(job.program, data=module.encode())
    job = dataclasses.replace(job, program=program, arguments=Arguments(provider=provider), keep_executable=True)
    if job.compile_only or hardware.backend == "cpu":
        return job
    # The module is lowered for this backend, so the worker must not fall back to another.
    job = job.with_runtime(backend=hardware.backend)
    return job if hardware.backend == "tpu" else with_whole_gpu(job)


def _measure(case: LlamaCase, job: Job, hardware: Hardware, folder: Path, progress: Progress, keep: Keep) -> Benchmark:
    measured = measure_job(
        job, folder, progress, lambda partial: keep(with_llama_metrics(case, hardware, partial, folder))
    )
    benchmark = _with_dated_executable(with_llama_metrics(case, hardware, measured, folder), case, folder)
    keep(benchmark)
    return benchmark


def _with_dated_executable(benchmark: Benchmark, case: LlamaCase, folder: Path) -> Benchmark:
    """So that the file still says what it is once it has been copied out of the result."""
    if "executable" not in benchmark.artifacts:
        return benchmark
    kept = Path(benchmark.artifacts["executable"])
    dated = kept.with_name(f"{_file_name(case)}_{datetime.datetime.now(datetime.UTC):%Y-%m-%d}.executable")
    (folder / kept).replace(folder / dated)
    return msgspec.structs.replace(benchmark, artifacts={**benchmark.artifacts, "executable": dated.as_posix()})


def _file_name(case: LlamaCase) -> str:
    words = (f"{key}{value}" if isinstance(value, int) else str(value) for key, value in case.params.items())
    return "_".join([file_stem(case.source.name), case.phase, *words])
