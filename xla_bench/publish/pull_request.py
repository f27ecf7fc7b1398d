"""`publish --github`: the step summary, and the pull request's comment."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from xla_bench.publish.comment import render_comment
from xla_bench.publish.context import Context
from xla_bench.publish.github import MAX_COMMENT_BYTES, PullRequest, Refused, Repository, marker
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.files import write_error
from xla_bench.system.http import Backoff, is_web_address
from xla_bench.verdicts.subject import Subject

# GitHub drops the whole summary of a step that writes more.
MAX_SUMMARY_BYTES = 2**20

_READ_ONLY = "There is no comment, because GitHub gives a read-only token to a pull request from a fork or Dependabot."
_ROOM_FOR_A_NOTE = 500


def comment_text(subject: Subject, context: Context, links: Mapping[str, str]) -> str:
    return render_comment(subject, context.origin, links, MAX_COMMENT_BYTES - len(marker(context.origin.job)))


def publish_to_github(
    subject: Subject,
    context: Context,
    links: Mapping[str, str],
    environment: Mapping[str, str],
    say: Callable[[str], None],
) -> None:
    """The summary comes first, since it needs no token and no network."""
    summary = Path(environment["GITHUB_STEP_SUMMARY"]) if environment.get("GITHUB_STEP_SUMMARY") else None
    if summary:
        used = summary.stat().st_size if summary.exists() else 0
        if (room := MAX_SUMMARY_BYTES - used - _ROOM_FOR_A_NOTE) > MAX_COMMENT_BYTES // 10:
            _append(summary, render_comment(subject, context.origin, links, room), say)
    if context.pull_request is None and context.fork_head is None:
        if summary is None:
            raise InputError("--github found no pull request, and no step summary.", "Name one: --pull_request=NUMBER")
        say("wrote the step summary; there is no pull request to comment on")
        return
    try:
        repository = _repository(context, environment, say)
        number = repository.open_pull_request(context.fork_head) if context.fork_head else context.pull_request
        if number is None:
            say("no comment: the fork's pull request is closed, or has a newer commit")
            return
        text = comment_text(subject, context, links)
        say(f"commented: {PullRequest(repository, number).keep_comment(context.origin.job, text)}")
    except (Refused, _NoToken) as error:
        if not context.read_only_by_design or (isinstance(error, Refused) and error.status != 403):
            raise
        say(_READ_ONLY + (" The step summary has the results." if summary else ""))
        if summary:
            _append(summary, f"> {_READ_ONLY}\n", say)


class _NoToken(XlaBenchError):
    """A fork's job gets no secrets, so a token kept in one is empty there."""


def _repository(context: Context, environment: Mapping[str, str], say: Callable[[str], None]) -> Repository:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", context.repository or "") or not context.repository:
        raise InputError("--github does not know the repository.", "Set GITHUB_REPOSITORY=OWNER/NAME.")
    if not is_web_address(context.api_url):
        raise InputError("GITHUB_API_URL is not a web address.", "It is like https://HOST/api/v3.")
    token = (environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise _NoToken(
            "GITHUB_TOKEN is not a token." if token else "the comment needs a token, and GITHUB_TOKEN is not set.",
            "In a workflow, give the step `env: {GITHUB_TOKEN: ${{ github.token }}}`.",
        )
    return Repository(context.api_url, context.repository, token, Backoff("GitHub", say))


def _append(summary: Path, text: str, say: Callable[[str], None]) -> None:
    try:
        with summary.open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")
    except OSError as error:
        say(f"warning: no step summary: {write_error(summary, error).cause}")
