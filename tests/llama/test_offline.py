import dataclasses
import statistics

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xla_bench.results.model import Benchmark, Metric, Setup
from xla_bench.system.errors import InputError
from xla_bench.workloads.llama.cases import LlamaOptions, plan
from xla_bench.workloads.llama.mix import Mix, chat_mix, read_mix
from xla_bench.workloads.llama.offline import offline_benchmarks, schedule

REQUESTS = [(10, 5), (1200, 3), (1200, 3)]


@pytest.fixture
def mix_file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "ours.csv").write_text(text, encoding, newline="")
        return tmp_path / "ours.csv"

    return write


def measured(case, *times):
    job = case.job()
    empty = Benchmark.new(
        id=job.id, name=case.name, params=case.params, kind="run", status="ok", error=None, setup=Setup()
    )
    return msgspec.structs.replace(empty, metrics={"wall_time": Metric.of_times([[time] for time in times])})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=30), st.integers(1, 8))
def test_the_schedule_takes_as_many_steps_as_a_server_that_refills_its_slots(answers, batch):
    waiting, slots, steps = [answer - 1 for answer in answers if answer > 1], [], 0
    while waiting or slots:
        free = batch - len(slots)
        slots, waiting = slots + waiting[:free], waiting[free:]
        slots, steps = [left - 1 for left in slots if left > 1], steps + 1
    assert schedule(Mix("", [(1, answer) for answer in answers]), [1], batch).decode_steps == steps


def test_the_throughput_of_a_users_mix_is_its_answers_over_the_time_of_its_steps(mix_file):
    planned = plan(LlamaOptions(mix=str(mix_file("10,5\n1200,3\n1200,3\n")), batch_sizes=(2,)))
    assert [(case.phase, case.length) for case in planned.cases] == [
        ("prefill", 16),
        ("prefill", 2048),
        ("decode", 1280),
    ]
    steps = [measured(case, time, 3 * time) for case, time in zip(planned.cases, (0.5, 5, 0.25), strict=True)]
    (offline,) = offline_benchmarks(planned, steps)
    assert offline.id == "tiny_offline[batch=2,context=1280,devices=1,dtype=f32,mix=ours,prompts=16+2048]"
    rate = offline.metrics["tokens_per_second"]
    assert (rate.value, rate.samples) == (11 / 23, [[11 / 11.5], [11 / 34.5]])
    steps[0] = msgspec.structs.replace(steps[0], status="failed")
    assert [(each.status, each.metrics) for each in offline_benchmarks(planned, steps)] == [("skipped", {})]
    assert offline_benchmarks(dataclasses.replace(planned, cases=planned.cases[2:]), steps) == []


def test_a_mix_longer_than_what_is_measured_is_refused(mix_file):
    with pytest.raises(InputError, match="requests of up to 1,203"):
        plan(LlamaOptions(mix=str(mix_file("1200,3")), context_lengths=(1024,)))


def test_the_built_in_mix_has_the_documented_medians_and_stays_within_the_measured_lengths():
    assert [statistics.median_low(each) for each in zip(*chat_mix(1024, 2048).requests, strict=True)] == [128, 192]
    cut = chat_mix(64, 100)
    assert (cut.longest_prompt, cut.longest_request) == (50, 100)


@pytest.mark.parametrize(
    "text",
    [
        "10 5\n1200  3\n\n# a note\n1200 3",
        "Requests, March\r\n\r\nCount;Answer;Prompt\r\n1;5;10\r\n2;3;1 200\r\n;;\r\n",
        'TIMESTAMP,ContextTokens,GeneratedTokens\n"1 May, 9:00",10.0,5\n,"1,200",3\n,1200,3,\n',
        '{"prompt": "Hello", "prompt_len": 10, "output_len": 5}\n'
        '{"input_tokens": 1200, "output_tokens": 3, "count": 2}',
        '[{"prompt": 10, "answer": 5}, {"answer": 3, "prompt": "1200", "count": 2}]',
        "```csv\nprompt,answer,count\n1.0E+01,5,1\n1.2e3,3,2\n```",
        "| prompt | answer | count |\n|---|---|---|\n| 10 | 5 | 1 |\n| 1200 | 3 | 2 |",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_mix_reads_the_same_however_it_was_saved(mix_file, text, encoding):
    assert read_mix(mix_file(text, encoding)).requests == REQUESTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prompt,answer\n", "holds no requests"),
        ("prompt,answer\n10,5\n1,200,3", "line 3"),
        ("prompt;answer\n1.200;3", "'1.200' is not a whole number"),
        ("prompt,answer\n#N/A,3\n10,5", "'#N/A' is not a whole number"),
        ("prompt,answer\n10,0", "'0' is not a whole number of 1 or more"),
        ("prompt,input,answer\n1,2,3", "either could be meant"),
        ("0,10,5\n1,1200,3", "line 1"),
        ("prompt,answer,count\n1,1,999999999", "limit of 2,000,000"),
        ('[{"prompt": 3}]', "entry 1"),
    ],
)
def test_a_mix_that_could_be_misread_is_refused_with_its_place(mix_file, text, message):
    with pytest.raises(InputError, match=r"ours\.csv") as refusal:
        read_mix(mix_file(text))
    assert message in refusal.value.cause


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from([*'\n\n,,; \t"[]{}:0', "prompt", "answer", "count", "12", "\0"])).map("".join))
def test_any_text_is_a_mix_or_a_refusal(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        assert min(map(min, read_mix(path).requests)) >= 1
    except InputError as refusal:
        assert "any.csv" in refusal.cause
