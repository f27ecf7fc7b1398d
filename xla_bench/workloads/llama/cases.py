"""What the user asks for, on the command line or in a suite file, and the benchmarks that it stands for."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import msgspec

from xla_bench.jobs.job import Job
from xla_bench.programs.program import Program
from xla_bench.results.model import Cell
from xla_bench.system.errors import InputError
from xla_bench.workloads.llama.catalog import TINY
from xla_bench.workloads.llama.mix import Mix, read_mix
from xla_bench.workloads.llama.sources import Source, find_source

MAX_CASES = 1_000
MAX_LENGTH = 1 << 24  # of a prompt, a context or a batch

_Sizes = tuple[tuple[int, ...], ...]  # prompt lengths, batch sizes and context lengths
_DEFAULTS: _Sizes = ((16, 32, 64, 128, 256, 512, 1024), (1, 32), (2048,))
_TINY_DEFAULTS: _Sizes = ((16, 64, 256), (1, 8), (512,))
_COMPILE_DEFAULTS: _Sizes = ((1024,), (32,), (2048,))
_SHORTEST_PROMPT, _CONTEXT_STEP = 16, 128


class LlamaOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a choice to us. No prompt lengths skip prefill, and no batch sizes skip decode."""

    model: str = "tiny"  # a built-in shape, a Hugging Face id or a folder
    dtype: Literal["f32", "bf16", "f16"] | None = None
    quantize: Literal["none", "int8", "fp8"] = "none"
    tensor_parallel: int | None = None
    random_weights: bool | None = None
    prompt_lengths: tuple[int, ...] | None = None
    batch_sizes: tuple[int, ...] | None = None
    context_lengths: tuple[int, ...] | None = None
    mix: str | None = None  # a file of prompt and answer lengths


class LlamaCase(msgspec.Struct, frozen=True, kw_only=True):
    """One step of one model, at one size."""

    source: Source
    dtype: str
    quantize: str
    devices: int
    phase: str  # prefill or decode
    batch: int  # 1 for prefill
    length: int  # of the prompt, or of the cache

    @property
    def name(self) -> str:
        return f"{self.source.name}_{self.phase}"

    @property
    def params(self) -> dict[str, Cell]:
        size = {"prompt": self.length} if self.phase == "prefill" else {"batch": self.batch, "context": self.length}
        quantize = {} if self.quantize == "none" else {"quantize": self.quantize}
        return {**size, "dtype": self.dtype, **quantize, "devices": self.devices}

    @property
    def tokens(self) -> int:
        """That one run takes in."""
        return self.length if self.phase == "prefill" else self.batch

    def job(self, like: Job | None = None) -> Job:
        """With the settings of `like`. Its program stays empty until the case is measured."""
        program = Program(self.name, "stablehlo", b"", self.name)
        like = like or Job(program)
        return dataclasses.replace(like, program=program, params={**like.params, **self.params})

    def step(self, platform: str) -> dict[str, Any]:
        """As the functions of models/ take it."""
        types = {"dtype": self.dtype, "quantize": self.quantize, "devices": self.devices, "platform": platform}
        model = {**dataclasses.asdict(self.source.architecture), **types}
        return {"model": model, "phase": self.phase, "batch": self.batch, "length": self.length}


@dataclasses.dataclass(frozen=True)
class LlamaPlan:
    cases: list[LlamaCase]
    mix: Mix | None  # the user's own

    def on(self, devices: int) -> "LlamaPlan":
        source = self.cases[0].source
        if not source.architecture.splits_over(devices):
            counts = ", ".join(map(str, source.architecture.device_counts()))
            raise InputError(
                f"{source.name} cannot be split over {devices} devices: its heads and its MLP must divide evenly.",
                f"--tensor_parallel can be {counts}.",
            )
        return LlamaPlan([msgspec.structs.replace(case, devices=devices) for case in self.cases], self.mix)


def plan(options: LlamaOptions, compile_only: bool = False, token: str | None = None) -> LlamaPlan:
    """On one device, unless the options say otherwise."""
    source = find_source(options.model, True if compile_only else options.random_weights, token)
    mix = read_mix(Path(options.mix)) if options.mix else None
    prompts, batches, contexts = _sizes(options, source, mix, compile_only)
    if len(prompts) + len(batches) * len(contexts) > MAX_CASES:
        raise InputError(f"these sizes make more than the limit of {MAX_CASES:,} cases.", "Give fewer.")
    if (largest := max([0, *prompts, *batches, *contexts])) > MAX_LENGTH:
        raise InputError(f"{largest:,} is past the limit of {MAX_LENGTH:,} for a length or a batch.", "Give less.")
    sizes = [("prefill", 1, length) for length in prompts]
    sizes += [("decode", batch, length) for length in contexts for batch in batches]
    if not sizes:
        raise InputError("there is nothing to measure.", "Give prompt lengths, or batch sizes and context lengths.")
    if mix and (max(prompts, default=0) < mix.longest_prompt or max(contexts, default=0) < mix.longest_request):
        raise InputError(
            f"{options.mix} has prompts of up to {mix.longest_prompt:,} tokens, and requests of up to "
            f"{mix.longest_request:,} with their answers, which is more than would be measured.",
            "Raise --prompt_lengths and --context_lengths, or leave them out.",
        )
    if mix and (compile_only or not batches):
        raise InputError("the throughput of a mix needs timed decode steps.", "Leave out --mix.")
    dtype = options.dtype or ("f32" if source.name == TINY else "bf16")
    cases = [
        LlamaCase(source=source, dtype=dtype, quantize=options.quantize, devices=1, phase=phase, batch=batch, length=n)
        for phase, batch, n in sizes
    ]
    return LlamaPlan(cases, mix).on(options.tensor_parallel or 1)


def _sizes(options: LlamaOptions, source: Source, mix: Mix | None, compile_only: bool) -> list[list[int]]:
    prompts, batches, contexts = (
        _COMPILE_DEFAULTS if compile_only else _TINY_DEFAULTS if source.name == TINY else _DEFAULTS
    )
    most = source.architecture.max_positions
    prompts, contexts = (tuple(min(length, most) for length in lengths) for lengths in (prompts, contexts))
    if mix:
        prompts = tuple({max(1 << (prompt - 1).bit_length(), _SHORTEST_PROMPT) for prompt, _ in mix.requests})
        contexts = (-(-mix.longest_request // _CONTEXT_STEP) * _CONTEXT_STEP,)
    pairs = ((options.prompt_lengths, prompts), (options.batch_sizes, batches), (options.context_lengths, contexts))
    return [sorted(set(default if given is None else given)) for given, default in pairs]
