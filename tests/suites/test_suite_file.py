import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.suites.suites import SMALL, benchmark
from tests.support import ROOT
from xla_bench.suites.plan import JobSelection, make_plan
from xla_bench.suites.settings import KEYS
from xla_bench.suites.suite_file import load_suite
from xla_bench.system.errors import InputError

A = benchmark("a.hlo")


def jobs(path, overrides=None, **selection):
    return {job.id: job for job in make_plan(load_suite(path), JobSelection(**selection), overrides or {}).jobs}


def test_every_mistake_is_reported_at_once_with_its_line_and_the_nearest_key(xla_bench, suite, tmp_path):
    suite(
        '[defaults]\ntimout = 5\n[matrix]\nbackend = ["cpu", "cuda"]\npython = [3.10]\n'
        + benchmark("a.hlo", "processes = 0")
        + benchmark("bb.hlo")
        + benchmark("c.hlo", "[benchmark.matrix]", 'jax = ["latest"]', "exclude = [", '{ jax = "0.9" },', "{ jx = 1 }]")
    )
    lines = [line.strip() for line in xla_bench("suite", "suite.toml", status=2).stderr.splitlines()]
    assert lines == [
        "error: suite.toml has 6 errors.",
        "suite.toml:2: defaults.timout: unknown key. Did you mean timeout?",
        'suite.toml:5: matrix.python: write 3.1 in quotation marks: as a number, "3.10" would be 3.1.',
        "suite.toml:8: benchmark.processes: 0 is not a whole number of 1 or more.",
        "suite.toml:10: benchmark.module: bb.hlo does not exist. Did you mean b.hlo?",
        "suite.toml:16: benchmark.matrix.exclude.jax: the matrix has no '0.9'. Use one of: latest.",
        "suite.toml:17: benchmark.matrix.exclude.jx: unknown key. Did you mean jax?",
    ]
    assert not (tmp_path / "xla-bench-out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no benchmark"),
        ("version = 2\n" + A, "format version 2"),
        ("[[benchmark]]\nmodule = a.hlo", ":2: this is not TOML"),
        (SMALL, "is a module, not a suite"),
        ("x = " + "[" * 5000, "too deeply"),
        ('[[benchmarks]]\nmodule = "a.hlo"', "Did you mean benchmark?"),
        ("[[benchmark]]\ntags = []", "it has no module"),
        (A + A, ":3: benchmark: an earlier benchmark has the id a too"),
        (benchmark("*.mlir"), "matches nothing"),
        (benchmark("suite.toml"), "holds no module"),
        (benchmark("https://127.0.0.1/a.hlo"), "needs sha256"),
        (A + "threshold = 5", "could be 5% or 500%"),
        (A + 'threshold = { wal_time = "5%" }', "Did you mean wall_time?"),
        (A + 'budget = { planned_memory = "2 ms" }', "one of the units B, kB"),
        (A + 'backend = "cdua"', "Did you mean cuda?"),
        (A + 'target = "h1000"', "there is no target"),
        (A + 'jax = "newest"', "is not a jax version"),
        (A + 'xla_flags = "xla_a=1"', "which is not a flag"),
        (A + 'python = "/bin/python"\njax = "latest"', "brings its own jax"),
        (A + 'backend = "tpu"\n[matrix]\nbackend = ["cpu"]', "no cell of the matrix fits"),
        (A + "[matrix]\nbackend = []", "it is empty"),
        (A + '[matrix]\njax = ["0.11", "0.11.0"]', "lists a value twice"),
        (A + '[slurm]\npartition = "a\\nb"', "one line"),
        (A + '[slurm]\noptions = { job-name = "x" }', "that a suite may set"),
    ],
)
def test_a_mistake_names_its_cause(suite, text, message):
    with pytest.raises(InputError) as error:
        load_suite(suite(text))
    assert message in str(error.value)


def test_a_matrix_past_the_limit_is_refused_before_it_is_expanded(suite):
    axes = "".join(f"{axis} = {json.dumps([f'--x{n}' for n in range(1000)])}\n" for axis in ("xla_flags", "launcher"))
    with pytest.raises(InputError, match="1,000,000 cells, and the limit is 10,000"):
        load_suite(suite(f"{A}[matrix]\n{axes}"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_and_people_spell_it_gives_the_same_jobs(suite, encoding):
    path = suite(benchmark("a.hlo", 'backend = "cpu"', "num_repeats = 2", "timeout = 120"))
    expected = jobs(path)
    path.write_text(
        '\n[[Benchmark]]\nModule = "a.hlo"\nbackend = "CPU"\nnum-repeats = 2\ntimeout = "2 min"',
        encoding,
        newline="\r\n",
    )
    assert jobs(path) == expected


def test_modules_come_from_paths_globs_and_dump_folders_beside_the_suite(suite, tmp_path):
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/module_0007.jit_step.before_optimizations.txt").write_text(SMALL.format(size=1))
    text = benchmark(["[ab].hlo", "a.hlo"]) + benchmark("c.hlo", 'name = "one"') + benchmark("dump", 'name = "train"')
    assert list(jobs(suite(text))) == ["a", "b", "one", "train.jit_step"]


def test_flags_go_before_a_benchmark_which_goes_before_the_defaults(suite):
    path = suite(
        '[defaults]\ntimeout = 1\nprocesses = 1\nrandom_seed = 1\nxla_flags = "--a"\ntags = "all"\nthreshold = "2%"\n'
        '[matrix]\nxla_flags = { b = "--b" }\n'
        + benchmark("a.hlo", "timeout = 2", "processes = 2", 'xla_flags = ["--c"]', "threshold = { flops = 0.1 }")
    )
    found = jobs(path, {"timeout": 3, "xla_flags": ("--d",)})["a[xla_flags=b]"].settings
    assert found.options == {"timeout": 3, "processes": 2, "random_seed": 1, "xla_flags": ("--a", "--b", "--c", "--d")}
    assert found.tags == ("all",)
    assert found.threshold == {"time": 0.02, "flops": 0.1}


def test_only_typed_flags_replace_settings(xla_bench, suite):
    suite('[matrix]\nbackend = ["cpu", "cuda"]\n' + benchmark("a.hlo", "timeout = 7", 'tags = ["x"]'))

    def listed(*flags):
        found = json.loads(xla_bench("suite", "suite.toml", "--list", "--format=json", *flags).stdout)["jobs"]
        return [(job["id"], job["timeout"], job["xla_flags"]) for job in found]

    assert listed() == [("a[backend=cpu]", 7, []), ("a[backend=cuda]", 7, [])]
    assert listed("--timeout", "600", "--backend=CUDA", "--xla_gpu_x=1") == [
        ("a[backend=cuda]", 600, ["--xla_gpu_x=1"])
    ]
    assert "agrees with --backend" in xla_bench("suite", "suite.toml", "--backend=tpu", status=2).stderr


def test_filters_and_tags_select(suite):
    path = suite(
        '[matrix]\nbackend = ["cpu", "tpu"]\n'
        + benchmark("a.hlo", 'tags = ["fast"]')
        + benchmark("b.hlo", 'tags = ["fast", "flaky"]', 'backend = "cpu"')
        + benchmark("c.hlo", "matrix = {}")
    )
    assert list(jobs(path, tags=["fast", "-flaky"])) == ["a[backend=cpu]", "a[backend=tpu]"]
    assert list(jobs(path, tags=["-FAST"])) == ["c"]
    assert list(jobs(path, filters=["=tpu", "b[*"])) == ["a[backend=tpu]", "b[backend=cpu]"]
    with pytest.raises(InputError, match="Did you mean fast"):
        jobs(path, tags=["fats"])
    with pytest.raises(InputError, match="--filter=z matches no job"):
        jobs(path, filters=["a", "z"])


@pytest.mark.parametrize("name", ["smoke", "nightly"])
def test_the_shipped_suites_list(xla_bench, name):
    assert "all_reduce" in xla_bench("suite", ROOT / f"hlo/{name}.toml", "--list").stdout


SCALARS = st.sampled_from(
    ["true", "0", "-1", "2.5", "nan", "1979-05-27", '""', '"cpu"', '"~x/y"', '"\\u0000"', '"a.hlo"']
)
NAMES = st.sampled_from([*KEYS, "module", "name", "sha256", "matrix", "include", "exclude", "options", "llama"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda each: f"[{', '.join(each)}]")
        | st.dictionaries(NAMES, inner, max_size=3).map(lambda each: "{" + ", ".join(map("=".join, each.items())) + "}")
    ),
    max_leaves=6,
)


@settings(max_examples=500, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["", "[defaults]", "[matrix]", "[slurm]", "[[benchmark]]", "[[matrix.include]]"]), NAMES, VALUES)
def test_any_value_anywhere_gives_jobs_or_an_input_error(suite, table, key, value):
    with contextlib.suppress(InputError):
        assert jobs(suite(f"{A}{table}\n{key} = {value}\n"))
