import json
import subprocess

import msgspec
import pytest

from tests.history.records import run_on, timed, written
from tests.publish.conftest import git
from tests.support import cli_command, cli_environment
from xla_bench.results.store import load_result


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_artifacts(folder, day):
    written(folder, run_on(day, timed(artifacts={"dump": "big dump/", "log": "engine.log"})))
    (folder / "big dump").mkdir()
    (folder / "big dump" / "module.bin").write_bytes(b"\r\n" * 600_000)
    (folder / "engine.log").write_text("fine\n")
    return folder


def at_once(commands):
    jobs = [
        subprocess.Popen(cli_command(*words), cwd=folder, env=cli_environment(), stderr=subprocess.PIPE, text=True)
        for folder, words in commands
    ]
    logs = [job.communicate(timeout=300)[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0] * len(jobs), logs


def test_a_run_is_added_once_and_earlier_runs_stay_as_they_are(xla_bench, tmp_path):
    xla_bench("publish", with_artifacts(tmp_path / "first", 0), "--site=site")
    (run,) = tmp_path.glob("site/runs/*")
    before = snapshot(tmp_path / "site")
    assert load_result(run / "result.json.gz") == load_result(tmp_path / "first")
    assert (run / "artifacts/big dump/module.bin").stat().st_size == 1_200_000

    assert "has this run already" in xla_bench("publish", "first/result.json", "--site=site").stderr
    assert snapshot(tmp_path / "site") == before

    xla_bench("publish", with_artifacts(tmp_path / "second", 1), "--site=site", "--artifacts=false")
    assert snapshot(run).items() <= before.items()
    assert len(list(tmp_path.glob("site/runs/*/artifacts"))) == 1
    assert len(list(tmp_path.glob("site/assets/plot-*"))) == 1
    assert sum(map(len, snapshot(max(tmp_path.glob("site/runs/*"))).values())) < 20_000


def test_jobs_that_publish_to_one_folder_at_once_all_arrive(tmp_path):
    at_once([(tmp_path, ["publish", written(tmp_path / f"{day}", run_on(day)), "--site=site"]) for day in range(3)])
    runs = [run.name for run in tmp_path.glob("site/runs/*")]
    assert len(runs) == 3
    assert all(run in (tmp_path / "site/index.html").read_text() for run in runs)


def test_only_files_inside_the_result_are_published(xla_bench, tmp_path):
    (tmp_path / "private.txt").write_text("not for the site")
    artifacts = {"up": "../private.txt", "absolute": str(tmp_path / "private.txt"), "link": "link", "gone": "gone"}
    written(tmp_path / "out", run_on(0, timed(artifacts=artifacts)))
    (tmp_path / "out/link").symlink_to(tmp_path / "private.txt")
    assert xla_bench("publish", "out", "--site=site").stderr.count("so the site lacks it") == 4
    assert not any(b"not for the site" in content for content in snapshot(tmp_path / "site").values())


def test_pruning_takes_only_large_old_artifacts_and_says_so(xla_bench, tmp_path):
    xla_bench("publish", with_artifacts(tmp_path / "out", 0), "--site=site")
    (run,) = tmp_path.glob("site/runs/*")
    assert "pruned 0 artifacts" in xla_bench("publish", "--site=site", "--prune_artifacts=36500").stderr
    assert "module.bin (1.20 MB)" in xla_bench("publish", "--site=site", "--prune_artifacts=30", "--dry_run").stdout
    assert "pruned 1 artifact (1.20 MB)" in xla_bench("publish", "--site=site", "--prune_artifacts=30").stderr
    assert [path.name for path in snapshot(run / "artifacts")] == ["engine.log"]
    assert "<s>big dump/module.bin</s> pruned" in (run / "files.html").read_text()


def test_a_damaged_run_is_kept_and_stops_nothing(xla_bench, tmp_path):
    xla_bench("publish", written(tmp_path / "first", run_on(0)), "--site=site")
    (entry,) = tmp_path.glob("site/runs/*/entry.json")
    entry.write_text("<<<<<<< HEAD")
    assert "is damaged" in xla_bench("publish", written(tmp_path / "second", run_on(1)), "--site=site").stderr
    assert len(list(tmp_path.glob("site/runs/*/entry.json"))) == 2


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [("index.html", "my docs", "is in the way"), ("history.json", json.dumps({"schema_version": 2}), "Upgrade")],
)
def test_another_site_or_a_later_format_is_not_touched(xla_bench, tmp_path, name, content, complaint):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / name).write_text(content)
    assert complaint in xla_bench("publish", written(tmp_path / "out", run_on(0)), "--site=site", status=2).stderr
    assert [text for text in snapshot(tmp_path / "site").values() if text] == [content.encode()]


def test_a_result_with_no_date_is_refused(xla_bench, tmp_path):
    written(tmp_path / "out", msgspec.structs.replace(run_on(0), created="../../x"))
    assert "is not a date" in xla_bench("publish", "out", "--site=site", status=2).stderr


def test_jobs_that_push_at_once_all_arrive_and_leave_their_checkouts_alone(tmp_path, remote):
    clones = [remote.clone("shallow", "--depth=1"), remote.clone("whole"), remote.clone("third", "--depth=1")]
    (clones[1] / "staged.txt").write_text("work in progress")
    git(clones[1], "add", "staged.txt")
    refs = git(clones[1], "for-each-ref", "refs/heads", "refs/xla-bench")
    flags = ["--site=site", "--push=gh-pages"]
    at_once(
        [(clone, ["publish", written(tmp_path / f"{day}", run_on(day)), *flags]) for day, clone in enumerate(clones)]
    )
    assert len(remote.runs()) == 3
    assert all(run in remote.read("index.html") for run in remote.runs())
    assert git(remote.path, "rev-list", "--count", "gh-pages") == "3"
    assert git(clones[1], "status", "--short").splitlines() == ["A  staged.txt", "?? site/"]
    assert git(clones[1], "for-each-ref", "refs/heads", "refs/xla-bench") == refs
    assert git(clones[1], "rev-parse", "--is-shallow-repository") == "false"


def test_a_push_that_loses_the_race_starts_again_from_the_winner(xla_bench, tmp_path, remote):
    flags = ["--site=site", "--push=gh-pages"]
    xla_bench("publish", written(tmp_path / "0", run_on(0)), "--site=site", "--push=winner", cwd=remote.clone("one"))
    hook = remote.path / "hooks/pre-receive"
    hook.write_text('#!/bin/sh\nrm "$0"\ngit rev-parse winner > refs/heads/gh-pages\n')
    hook.chmod(0o755)
    clone = remote.clone("two", "--depth=1")
    xla_bench("publish", written(tmp_path / "1", run_on(1)), *flags, cwd=clone)
    assert not hook.exists()
    assert len(remote.runs()) == 2
    assert "up to date" in xla_bench("publish", tmp_path / "1", *flags, cwd=remote.clone("three")).stderr


def test_a_refused_push_loses_no_run(xla_bench, tmp_path, remote):
    hook = remote.path / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho protected branch\nexit 1\n")
    hook.chmod(0o755)
    clone, flags = remote.clone("job"), ["--site=site", "--push=gh-pages"]
    done = xla_bench("publish", written(tmp_path / "0", run_on(0)), *flags, cwd=clone, status=1)
    assert "protected branch" in done.stderr
    hook.unlink()
    xla_bench("publish", written(tmp_path / "1", run_on(1)), *flags, cwd=clone)
    assert len(remote.runs()) == 2


def test_the_site_can_share_its_branch_and_a_stale_copy_restores_nothing_pruned(xla_bench, tmp_path, remote):
    remote.commit("gh-pages", {"index.html": "my docs"})
    stale, fresh = remote.clone("stale"), remote.clone("fresh")
    git(stale, "config", "core.autocrlf", "true")
    flags = ["--site=site", "--push=gh-pages:dev/bench"]
    with_artifacts(tmp_path / "0", 0)
    done = xla_bench("publish", tmp_path / "0", "--site=site", "--push=gh-pages", cwd=stale, status=2)
    assert "--push=BRANCH:FOLDER" in done.stderr
    (stale / "site/notes.txt").write_text("not the site's")
    xla_bench("publish", tmp_path / "0", *flags, cwd=stale)
    (big,) = (name for name in remote.files() if name.endswith("module.bin"))
    assert git(remote.path, "cat-file", "-s", f"gh-pages:{big}") == "1200000"

    xla_bench("publish", *flags, "--prune_artifacts=0", cwd=fresh)
    xla_bench("publish", written(tmp_path / "1", run_on(1)), *flags, cwd=stale)
    assert len(remote.runs()) == 2
    assert big not in remote.files()
    assert "pruned" in remote.read(f"dev/bench/runs/{remote.runs()[0]}/files.html")
    assert [name for name in remote.files() if not name.startswith("dev/bench/") or "notes" in name] == ["index.html"]
    assert remote.read("index.html") == "my docs"


def test_pushing_from_outside_a_repository_says_so(xla_bench, tmp_path):
    done = xla_bench("publish", written(tmp_path / "out", run_on(0)), "--site=site", "--push=gh-pages", status=1)
    assert "--push needs a git repository" in done.stderr
