import json
import re

from tests.suites.suites import benchmark
from xla_bench.suites.matrix import Choice, expand
from xla_bench.suites.plan import JobSelection, make_plan
from xla_bench.suites.suite_file import load_suite


def cell(**labels):
    return {key: Choice(label, label) for key, label in labels.items()}


def axes(**labels):
    return {key: [Choice(label, label) for label in each] for key, each in labels.items()}


def jobs(path):
    return {job.id: job.settings for job in make_plan(load_suite(path), JobSelection(), {}).jobs}


def test_include_extends_the_cells_that_it_fits_and_else_adds_one():
    include = [cell(c="1"), cell(c="2", b="p"), cell(a="x", d="1"), cell(a="z"), cell(a="z", b="p")]
    assert expand(axes(a="xy", b="pq"), [], include) == [
        cell(a="x", b="p", c="2", d="1"),
        cell(a="x", b="q", c="1", d="1"),
        cell(a="y", b="p", c="2"),
        cell(a="y", b="q", c="1"),
        cell(a="z"),
        cell(a="z", b="p"),
    ]


def test_exclude_needs_only_a_partial_match_and_include_can_bring_a_cell_back():
    assert expand(axes(a="xy", b="pq"), [cell(a="x"), cell(a="y", b="q")], [cell(a="x", b="q")]) == [
        cell(a="y", b="p"),
        cell(a="x", b="q"),
    ]


def test_without_axes_each_include_is_a_cell():
    assert expand({}, [], [cell(a="x"), cell(b="p")]) == [cell(a="x"), cell(b="p")]
    assert expand({}, [], []) == [{}]


def test_named_choices_keep_ids_short_and_rules_take_a_name_or_a_value(suite):
    found = jobs(
        suite(
            "[matrix]\n"
            'launcher = { rocm6 = "docker run rocm:6", rocm7 = "docker run rocm:7" }\n'
            "environment = [{}, { OMP_NUM_THREADS = 1, HF_TOKEN = 'hush' }]\n"
            'exclude = [{ launcher = "rocm6", environment = {} }]\n'
            'include = [{ launcher = "docker run rocm:7", plugin = "rocm7", timeout = 9 }]\n' + benchmark("a.hlo")
        )
    )
    assert list(found) == [
        "a[environment=HF_TOKEN OMP_NUM_THREADS=1,launcher=rocm6]",
        "a[environment=none,launcher=rocm7,plugin=rocm7]",
        "a[environment=HF_TOKEN OMP_NUM_THREADS=1,launcher=rocm7,plugin=rocm7]",
    ]
    *_, last = found.values()
    assert (last.option("launcher"), last.option("timeout")) == (("docker", "run", "rocm:7"), 9)
    assert last.option("environment") == {"OMP_NUM_THREADS": "1", "HF_TOKEN": "hush"}


def test_an_axis_multiplies_only_the_jobs_that_it_bears_on(suite):
    matrix = (
        '[matrix]\nbackend = ["cpu", "cuda"]\nengine = ["embedded", "hlo_runner"]\n'
        'plugin = ["cuda12", "cuda13", "rocm7"]\nhlo_runner = ["old", "new"]\n'
    )
    assert list(jobs(suite(matrix + benchmark("a.hlo")))) == [
        "a[backend=cpu,engine=embedded]",
        "a[backend=cpu,engine=hlo_runner,hlo_runner=old]",
        "a[backend=cpu,engine=hlo_runner,hlo_runner=new]",
        "a[backend=cuda,engine=embedded,plugin=cuda12]",
        "a[backend=cuda,engine=embedded,plugin=cuda13]",
        "a[backend=cuda,engine=hlo_runner,hlo_runner=old]",
        "a[backend=cuda,engine=hlo_runner,hlo_runner=new]",
    ]


def test_a_folder_of_wheels_is_beside_the_suite_and_its_id_holds_no_absolute_path(suite, tmp_path):
    found = jobs(suite('[matrix]\npython = ["3.12"]\njax = ["0.11", "Nightly", "./dist"]\n' + benchmark("a.hlo")))
    assert {id: settings.option("jax") for id, settings in found.items()} == {
        "a[jax=0.11.0,python=3.12]": "0.11.0",
        "a[jax=nightly,python=3.12]": "nightly",
        "a[jax=./dist,python=3.12]": str(tmp_path / "dist"),
    }


def test_a_workflows_cells_cover_every_job_once(xla_bench, suite):
    suite(
        '[matrix]\nbackend = ["cpu", "cuda"]\nxla_flags = ["--a=\'$(x) y\'"]\n'
        'include = [{ backend = "cuda", runs_on = ["self-hosted", "gpu"], container = "cuda:13" }]\n'
        + benchmark(["a.hlo", "b.hlo"])
        + benchmark("c.hlo", "matrix = {}", 'runs_on = "small"')
    )
    (line,) = xla_bench("suite", "suite.toml", "--format=github_matrix").stdout.splitlines()
    cells = json.loads(line)["include"]
    assert [(each.get("backend"), each.get("runs_on"), each.get("container")) for each in cells] == [
        ("cpu", None, None),
        ("cuda", ["self-hosted", "gpu"], "cuda:13"),
        (None, "small", None),
    ]
    assert all(re.fullmatch(r"[\w.=-]+", each["cell"]) for each in cells)
    plans = [xla_bench("suite", "suite.toml", "--list", "--format=json", f"--cell={each['cell']}") for each in cells]
    assert [[job["name"] for job in json.loads(plan.stdout)["jobs"]] for plan in plans] == [["a", "b"]] * 2 + [["c"]]
