"""The throughput of a whole mix of requests, derived from the measured steps."""

import bisect
import collections
import dataclasses
import functools
import heapq
import statistics
from collections.abc import Mapping, Sequence

from xla_bench.jobs.job import Job
from xla_bench.results.enums import Kind, Status
from xla_bench.results.model import Benchmark, Cell, Metric, Notice, Table
from xla_bench.results.tables import columns
from xla_bench.workloads.llama.cases import LlamaCase, LlamaPlan
from xla_bench.workloads.llama.metrics import token_rates
from xla_bench.workloads.llama.mix import Mix, chat_mix

COLUMNS = columns(
    "requests_per_second:count:requests/s",
    "all_tokens_per_second:count:with prompts",
    "prefill_share:fraction:time in prefill",
    "occupancy:fraction:slots in use",
)


@dataclasses.dataclass(frozen=True)
class Schedule:
    prefills: Mapping[int, int]  # how many at each measured length
    decode_steps: int


def schedule(mix: Mix, prompt_lengths: Sequence[int], batch: int) -> Schedule:
    """Continuous batching: a slot that frees takes the next request. Prefill gives each answer's first token."""
    free_at = [0] * min(batch, len(mix.requests))
    for _, answer in mix.requests:
        heapq.heapreplace(free_at, free_at[0] + answer - 1)
    padded = (prompt_lengths[bisect.bisect_left(prompt_lengths, prompt)] for prompt, _ in mix.requests)
    return Schedule(collections.Counter(padded), max(free_at))


def offline_benchmarks(plan: LlamaPlan, benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
    """One for each decode case whose context holds the mix. `benchmarks` are the plan's, from one setup."""
    measured = {case: found for case in plan.cases if (found := benchmark_for(case, benchmarks))}
    prefills = {case.length: measured.get(case) for case in plan.cases if case.phase == "prefill"}
    derived = []
    for case, decode in measured.items():
        if case.phase == "decode" and prefills and decode.kind == Kind.RUN:
            mix = plan.mix or chat_mix(max(prefills), case.length)
            if mix.longest_request <= case.length:
                derived.append(_offline(case, mix, prefills, decode))
    return derived


def offline_name(case: LlamaCase) -> str:
    return f"{case.source.name}_offline"


def benchmark_for(case: LlamaCase, benchmarks: Sequence[Benchmark]) -> Benchmark | None:
    """A suite may have added params of its own."""
    params = case.params
    return next((each for each in benchmarks if each.name == case.name and params.items() <= each.params.items()), None)


def _offline(case: LlamaCase, mix: Mix, prefills: Mapping[int, Benchmark | None], decode: Benchmark) -> Benchmark:
    name = offline_name(case)
    # Other prompt lengths pad the prompts otherwise, and so give a figure that must not be compared with this one.
    params = {**decode.params, "mix": mix.name, "prompts": "+".join(map(str, sorted(prefills)))}
    work = schedule(mix, sorted(prefills), case.batch)
    steps = [(work.decode_steps, decode), *((count, prefills[length]) for length, count in work.prefills.items())]
    timed = [(count, time) for count, each in steps if each and each.status == Status.OK and (time := each.main_time())]
    identity = Job(dataclasses.replace(case.job().program, name=name), params=params).id
    benchmark = functools.partial(
        Benchmark.new, id=identity, name=name, params=params, kind=Kind.RUN, setup=decode.setup
    )
    if len(timed) < len(steps):
        return benchmark(status=Status.SKIPPED, error="a step that it is derived from was not measured.")
    total = _total_time(timed)
    requests, answers = len(mix.requests), sum(answer for _, answer in mix.requests)
    prompts = sum(prompt for prompt, _ in mix.requests)
    row: dict[str, Cell] = {
        "requests_per_second": requests / total.value,
        "all_tokens_per_second": (prompts + answers) / total.value,
        "prefill_share": 1 - work.decode_steps * timed[0][1].value / total.value,
        "occupancy": (answers - requests) / (work.decode_steps * case.batch) if work.decode_steps else None,
    }
    message = (
        f"derived, not run: the answers' tokens a second for {requests:,} requests (on average "
        f"{prompts / requests:,.0f} tokens in and {answers / requests:,.0f} out), each prefilled at the next measured "
        "length and decoded with continuous batching. Moving a prompt's cache into its slot is not counted."
    )
    return benchmark(
        status=Status.OK,
        metrics=token_rates(answers, case.devices, total),
        tables={"offline": Table(title="Offline throughput", columns=COLUMNS, rows=[row])},
        findings=[Notice(code="derived", message=message)],
    )


def _total_time(steps: list[tuple[int, Metric]]) -> Metric:
    """With a sample from each process of the steps, so that a verdict sees how far processes differ."""
    each_step = [[count * statistics.median(process) for process in time.samples] for count, time in steps]
    samples = [[sum(process)] for process in zip(*each_step, strict=False)]
    return Metric(unit="s", better="lower", value=sum(count * time.value for count, time in steps), samples=samples)
