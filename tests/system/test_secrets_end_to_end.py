import gzip
import json
import shutil

import pytest

from tests.running import ADD, QUICK
from tests.support import run_cli
from xla_bench.suites import slurm, slurm_queue

SECRETS = ("hf_first1", "second-2", "third-3")
# It notes what it was given, and repeats it as a careless launcher would.
LAUNCHER = 'echo "$HF_TOKEN $2 $3" > given; echo "logging in with $HF_TOKEN and $2" >&2; shift 3; exec "$@"'
WORDS = ["env", "HF_TOKEN=hf_first1", "sh", "launch.sh", "--password", "second-2", "https://me:third-3@host/x"]


def leaks(folder, *runs):
    contents = {str(file): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    contents |= {name: gzip.decompress(data) for name, data in contents.items() if name.endswith(".gz")}
    contents["output"] = "".join(run.stdout + run.stderr for run in runs).encode()
    return [name for name, data in contents.items() if any(each.encode() in name.encode() + data for each in SECRETS)]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / "launch.sh").write_text(LAUNCHER)
    (folder / "add.hlo").write_text(ADD)
    flags = [f"--launcher={' '.join(WORDS)}", "--output_dir=out", "--profile=false", "--verbose", *QUICK]
    return folder, run_cli("run", "add.hlo", *flags, cwd=folder)


def test_the_child_gets_the_secrets_and_no_file_or_line_does(work):
    folder, run = work
    assert (folder / "given").read_text().split() == ["hf_first1", "second-2", "https://me:third-3@host/x"]
    assert not leaks(folder / "out", run)
    assert "logging in with *** and ***" in next((folder / "out").rglob("engine.log")).read_text()
    (benchmark,) = json.loads((folder / "out/result.json").read_text())["benchmarks"]
    assert " ".join(benchmark["setup"]["launcher"]) == "env HF_TOKEN=*** sh launch.sh --password *** https://host/x"


def test_an_old_result_is_reported_and_published_without_its_secrets(work, tmp_path):
    old = shutil.copytree(work[0] / "out", tmp_path / "old")
    result = json.loads((old / "result.json").read_text())
    result["command"] = ["xla-bench", "run", f"--launcher={' '.join(WORDS)}"]
    result["benchmarks"][0]["setup"]["launcher"] = WORDS
    (old / "result.json").write_text(json.dumps(result))
    next(old.rglob("engine.log")).write_text(f"$ {' '.join(WORDS)} python\nlogging in with hf_first1\n")
    runs = [run_cli("report", old, f"--format={name}", cwd=tmp_path) for name in ("json", "html")]
    runs.append(run_cli("publish", old, "--site=site", cwd=tmp_path))
    assert not leaks(tmp_path / "site", *runs)
    assert "logging in with ***" in next((tmp_path / "site").rglob("engine.log")).read_text()


def test_a_suite_files_secrets_are_in_no_id_file_or_error(work, tmp_path):
    shutil.copy(work[0] / "add.hlo", tmp_path)
    launcher = "env HF_TOKEN=hf_first1 sh -c 'echo $HF_TOKEN $DB_PASSWORD | tee given >&2; exit 1' --token third-3"
    (tmp_path / "suite.toml").write_text(
        f'[matrix]\nlauncher = ["{launcher}"]\nenvironment = [{{ DB_PASSWORD = "second-2" }}]\n'
        '[[benchmark]]\nmodule = "add.hlo"\n'
    )
    runs = [run_cli("suite", "suite.toml", flag, cwd=tmp_path, status=None) for flag in ("--list", "--output_dir=out")]
    assert (tmp_path / "given").read_text() == "hf_first1 second-2\n"
    assert "*** ***" in runs[1].stdout + runs[1].stderr and not leaks(tmp_path / "out", *runs)


def test_slurms_scripts_and_pickles_hold_no_secret_once_its_jobs_are_gone(tmp_path, monkeypatch):
    files = {"active": "name", "1_submission.sh": "export HF_TOKEN=hf_first1\nrun\n", "1_0_submitted.pkl": "second-2"}
    (tmp_path / "slurm").mkdir()
    for name, text in files.items():
        (tmp_path / "slurm" / name).write_text(text)
    monkeypatch.setattr(slurm_queue, "cancel", lambda _: None)
    slurm.cancel_leftovers(tmp_path)
    assert {file.name: file.read_text() for file in (tmp_path / "slurm").iterdir()} == {
        "1_submission.sh": "export HF_TOKEN=***\nrun\n"
    }
