"""Keeps one comment for each job on a pull request, through GitHub's REST API."""

import contextlib
import dataclasses
import hashlib
import re
import time
import urllib.parse
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from xla_bench.publish.context import ForkHead
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.http import Backoff, NoReply, Reply, send

MAX_COMMENT_BYTES = 65_536
MAX_PAGES = 1_000

_API_VERSION = "2022-11-28"
_MAX_REDIRECTS = 5
_SECONDARY_LIMIT_PAUSE = 60.0
_NEXT_PAGE = re.compile(r'<([^>]+)>\s*;\s*rel="next"')

_Body = TypeVar("_Body")


class Refused(XlaBenchError):
    """GitHub said no, and would say so again."""

    def __init__(self, reply: Reply) -> None:
        remedies = {
            401: "Check that GITHUB_TOKEN is a token for this host, and has not expired.",
            403: "Give the job `permissions: pull-requests: write`.",
            404: "Check GITHUB_REPOSITORY and the pull request's number, and that the token may read them.",
        }
        super().__init__(f"GitHub answered {_reason(reply)}.", remedies.get(reply.status, ""))
        self.status = reply.status


class _Uncertain(Exception):
    """The request failed, but may have taken effect."""


class _User(msgspec.Struct):
    login: str = ""
    type: str = ""


class _Comment(msgspec.Struct):
    id: int
    body: str | None = None
    html_url: str = ""
    user: _User | None = None


class _Head(msgspec.Struct):
    sha: str


class _Pull(msgspec.Struct):
    number: int
    head: _Head


def marker(job: str | None) -> str:
    """The unseen first line by which a job knows its comment. A name itself could end an HTML comment."""
    return f"<!-- xla-bench {hashlib.sha256((job or '').encode(errors='replace')).hexdigest()[:16]} -->\n"


@dataclasses.dataclass(frozen=True)
class Repository:
    api_url: str
    name: str  # owner/name
    token: str = dataclasses.field(repr=False)
    backoff: Backoff

    @property
    def url(self) -> str:
        return f"{self.api_url}/repos/{urllib.parse.quote(self.name)}"

    def open_pull_request(self, head: ForkHead) -> int | None:
        """None once it is closed or has a newer commit, whose own run will comment."""
        query = {"state": "open", "head": f"{head.owner}:{head.branch}", "per_page": 100}
        found = _decode(self.request("GET", f"{self.url}/pulls?{urllib.parse.urlencode(query)}"), list[_Pull])
        return next((pull.number for pull in found if pull.head.sha == head.commit), None)

    def request(self, method: str, url: str, body: object = None) -> Reply:
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self.token}",
            "X-GitHub-Api-Version": _API_VERSION,
        }
        redirects = 0
        while True:
            try:
                reply = send(method, url, headers, body)
            except NoReply as failure:
                if method == "POST" and failure.may_have_arrived:
                    raise _Uncertain(str(failure)) from None
                self.backoff.wait(str(failure))
                continue
            if reply.status < 300:
                return reply
            if reply.status < 400 and "Location" in reply.headers and redirects < _MAX_REDIRECTS:
                url, redirects = self.on_this_host(url, reply.headers["Location"]), redirects + 1
            elif _is_rate_limit(reply):
                self.backoff.wait(_reason(reply), _stated_wait(reply), _SECONDARY_LIMIT_PAUSE)
            elif reply.status < 500:
                raise Refused(reply)
            elif method == "POST":
                raise _Uncertain(_reason(reply))
            else:
                self.backoff.wait(_reason(reply), reply.retry_after())

    def on_this_host(self, current: str, link: str) -> str:
        url = urllib.parse.urljoin(current, link)
        ours, theirs = urllib.parse.urlsplit(self.api_url), urllib.parse.urlsplit(url)
        if (ours.scheme, ours.netloc.lower()) != (theirs.scheme, theirs.netloc.lower()):
            raise XlaBenchError(
                f"GitHub pointed to {theirs.netloc}, and the token is for {ours.netloc} alone.",
                "Set GITHUB_API_URL to the address that the server calls its own.",
            )
        return url


@dataclasses.dataclass(frozen=True)
class PullRequest:
    repository: Repository
    number: int

    def keep_comment(self, job: str | None, text: str) -> str:
        """Writes or updates the job's comment, and gives its address."""
        body = {"body": marker(job) + text}
        while True:
            if own := self._own_comments(job):
                if updated := self._update(own, body):
                    return updated.html_url
                self.repository.backoff.wait("the comment was deleted meanwhile")
                continue
            try:
                posted = _decode(self.repository.request("POST", self._comments_url(), body), _Comment)
            except _Uncertain as failure:
                self.repository.backoff.wait(str(failure))
                continue
            # A request that seemed lost, or a twin of this job, may have posted as well.
            with contextlib.suppress(XlaBenchError):
                if len(own := self._own_comments(job)) > 1:
                    posted = self._update(own, body) or posted
            return posted.html_url

    def _update(self, own: list[_Comment], body: dict[str, str]) -> _Comment | None:
        """Keeps the oldest, as a twin would. None if it is gone."""
        first, *doubles = (f"{self._issues_url()}/comments/{comment.id}" for comment in own)
        try:
            updated = _decode(self.repository.request("PATCH", first, body), _Comment)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise
        for double in doubles:
            with contextlib.suppress(Refused):
                self.repository.request("DELETE", double)
        return updated

    def _own_comments(self, job: str | None) -> list[_Comment]:
        start = marker(job).strip()
        marked = {comment.id: comment for comment in self._comments() if (comment.body or "").startswith(start)}
        authors = {number: comment.user or _User() for number, comment in marked.items()}
        login = self._login() if any(author.type != "Bot" for author in authors.values()) else None
        return [marked[n] for n in sorted(marked) if authors[n].type == "Bot" or authors[n].login == login]

    def _login(self) -> str | None:
        """None for an app's token, such as a workflow's, which is no user."""
        try:
            return _decode(self.repository.request("GET", f"{self.repository.api_url}/user"), _User).login
        except Refused:
            return None

    def _comments(self) -> Iterator[_Comment]:
        url = f"{self._comments_url()}?per_page=100"
        for _ in range(MAX_PAGES):
            reply = self.repository.request("GET", url)
            yield from _decode(reply, list[_Comment])
            if not (following := _NEXT_PAGE.search(reply.headers.get("Link", ""))):
                return
            url = self.repository.on_this_host(url, following[1])
        raise XlaBenchError(f"the pull request has more than {MAX_PAGES:,} pages of comments.")

    def _issues_url(self) -> str:
        return f"{self.repository.url}/issues"

    def _comments_url(self) -> str:
        return f"{self._issues_url()}/{self.number}/comments"


def _is_rate_limit(reply: Reply) -> bool:
    said_so = _stated_wait(reply) is not None or b"rate limit" in reply.body.lower()
    return reply.status == 429 or (reply.status == 403 and said_so)


def _stated_wait(reply: Reply) -> float | None:
    if (seconds := reply.retry_after()) is not None:
        return seconds
    reset = reply.headers.get("X-RateLimit-Reset", "")
    if reply.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 0.0) + 1
    return None


def _reason(reply: Reply) -> str:
    try:
        return f"{reply.status} ({str(msgspec.json.decode(reply.body)['message'])[:200].rstrip('.')})"
    except (msgspec.DecodeError, KeyError, TypeError):
        return str(reply.status)


def _decode(reply: Reply, body_type: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(reply.body, type=body_type)
    except msgspec.DecodeError as error:
        raise XlaBenchError(
            f"the answer is not that of GitHub's API: {error}.",
            "Check GITHUB_API_URL. For GitHub Enterprise Server it ends in /api/v3.",
        ) from None
