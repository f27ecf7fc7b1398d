"""The job that is publishing, as GitHub Actions' variables and the result describe it."""

import dataclasses
import re
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from xla_bench.history.entry import Origin
from xla_bench.results.model import Revision
from xla_bench.system.errors import InputError
from xla_bench.system.files import read_input

_GITHUB = "https://github.com"
_USUAL_MAIN_BRANCHES = ("main", "master")
_MAX_EVENT_BYTES = 50_000_000


@dataclasses.dataclass(frozen=True)
class ForkHead:
    """All that a `workflow_run` event tells of a fork's pull request."""

    owner: str
    branch: str
    commit: str


@dataclasses.dataclass(frozen=True)
class Context:
    origin: Origin
    repository: str | None  # owner/name
    api_url: str
    pull_request: int | None
    fork_head: ForkHead | None  # to look the pull request up by, where the event has no number
    read_only_by_design: bool  # GitHub gives a fork's or Dependabot's pull request no token that can write


def read_context(
    environment: Mapping[str, str],
    revision: Revision | None,
    *,
    job: str | None = None,
    main_branch: str | None = None,
    pull_request: int | None = None,
    run_url: str | None = None,
) -> Context:
    """The keyword arguments overrule the environment."""
    event = _event(environment)
    repository = environment.get("GITHUB_REPOSITORY") or None
    server = (environment.get("GITHUB_SERVER_URL") or _GITHUB).rstrip("/")
    repository_url = f"{server}/{repository}" if repository else None
    run_id = environment.get("GITHUB_RUN_ID")
    fork_head = None if pull_request else _fork_head(event, repository)
    pull_request = None if fork_head else pull_request or _pull_request(event, environment)
    branch = (
        environment.get("GITHUB_HEAD_REF")
        or _at(event, "workflow_run", "head_branch")
        or (revision and revision.branch)
        or environment.get("GITHUB_REF_NAME")
        or None
    )
    main_branch = main_branch or _at(event, "repository", "default_branch")
    # A fork's branch can be named main too.
    proposed = bool(pull_request) or str(_at(event, "workflow_run", "event")).startswith("pull_request")
    origin = Origin(
        job=job or environment.get("GITHUB_JOB") or None,
        commit=revision.commit if revision else environment.get("GITHUB_SHA") or None,
        branch=f"pull request {pull_request}" if pull_request else branch,
        side_branch=proposed or bool(branch and branch not in ([main_branch] if main_branch else _USUAL_MAIN_BRANCHES)),
        repository_url=repository_url,
        run_url=run_url or (f"{repository_url}/actions/runs/{run_id}" if repository_url and run_id else None),
    )
    from_fork = "pull_request" in event and _at(event, "pull_request", "head", "repo", "full_name") != repository
    return Context(
        origin=origin,
        repository=repository,
        api_url=(environment.get("GITHUB_API_URL") or _api_of(server)).rstrip("/"),
        pull_request=pull_request,
        fork_head=fork_head,
        read_only_by_design=from_fork or environment.get("GITHUB_ACTOR") == "dependabot[bot]",
    )


def _api_of(server: str) -> str:
    address = urllib.parse.urlsplit(server)
    if server == _GITHUB or address.netloc.endswith(".ghe.com"):
        return f"{address.scheme}://api.{address.netloc}"
    return f"{server}/api/v3"


def _event(environment: Mapping[str, str]) -> dict[str, Any]:
    # A container can have the variable without the file.
    try:
        return msgspec.json.decode(read_input(Path(environment["GITHUB_EVENT_PATH"]), _MAX_EVENT_BYTES), type=dict)
    except (KeyError, InputError, msgspec.DecodeError):
        return {}


def _fork_head(event: dict[str, Any], repository: str | None) -> ForkHead | None:
    run = event.get("workflow_run")
    source, branch, commit = _at(run, "head_repository", "full_name"), _at(run, "head_branch"), _at(run, "head_sha")
    if _at(run, "event") != "pull_request" or source == repository or not (source and branch and commit):
        return None
    return ForkHead(str(source).partition("/")[0], branch, commit)


def _pull_request(event: dict[str, Any], environment: Mapping[str, str]) -> int | None:
    triggers = _at(event, "workflow_run", "pull_requests") or [None]
    in_ref = re.fullmatch(r"refs/pull/(\d+)/\w+", environment.get("GITHUB_REF", ""))
    number = (
        _at(event, "pull_request", "number")
        or (_at(event, "issue", "pull_request") and _at(event, "issue", "number"))
        or (_at(event, "workflow_run", "event") == "pull_request" and _at(triggers[0], "number"))
        or (in_ref and in_ref[1])
    )
    return int(number) if number else None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
