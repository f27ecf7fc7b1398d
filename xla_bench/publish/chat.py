"""Tells Slack or Google Chat of a failure or a regression, through an incoming webhook."""

import html
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any

from xla_bench.history.entry import Origin
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.http import Backoff, NoReply, is_web_address, send
from xla_bench.system.text import printable
from xla_bench.verdicts.outcome import Outcome

WEBHOOK_VARIABLE = "XLA_BENCH_CHAT_WEBHOOK"
SLACK, GOOGLE_CHAT = "Slack", "Google Chat"

# With these, a message is far below Slack's 50 blocks of 3,000 characters and Google Chat's 32,000 bytes.
_MAX_PROBLEMS = 10
_MAX_LINE = 400
_RETRY_STATUSES = (429, 503)


def check_webhook(webhook: str | None) -> str:
    if not webhook:
        raise InputError("--chat needs a webhook.", f"Put its URL in the variable {WEBHOOK_VARIABLE}.")
    if not is_web_address(webhook.strip()):
        raise InputError(f"{WEBHOOK_VARIABLE} is not a web address.", "Copy the webhook's whole URL, from https:// on.")
    return webhook.strip()


def service_of(webhook: str | None) -> str:
    """By the path, so that it holds behind a relay too."""
    return GOOGLE_CHAT if "/v1/spaces/" in urllib.parse.urlsplit(webhook or "").path else SLACK


def chat_message(service: str, outcome: Outcome, origin: Origin, links: Mapping[str, str]) -> dict[str, Any]:
    """Users' text goes only where the service reads no markup and no mention."""
    repository = "/".join((origin.repository_url or "").split("/")[3:])
    place = " · ".join(filter(None, [repository, origin.job, origin.branch, (origin.commit or "")[:8]]))
    lines = [
        f"{problem.id[: _MAX_LINE // 2]} {problem.kind.replace('_', ' ')}: {problem.detail}".removesuffix(": ")
        for problem in outcome.problems[:_MAX_PROBLEMS]
    ]
    if len(outcome.problems) > _MAX_PROBLEMS:
        lines.append(f"and {len(outcome.problems) - _MAX_PROBLEMS:,} more")
    texts = [
        html.escape(" ".join(printable(line).split())[:_MAX_LINE], quote=False) for line in (place, *lines) if line
    ]
    urls = {label: urllib.parse.quote(url, safe=":/?&=%#") for label, url in links.items()}
    return (_for_slack if service == SLACK else _for_google_chat)(f"xla-bench: {outcome.headline}", texts, urls)


def send_message(webhook: str, message: dict[str, Any], backoff: Backoff) -> None:
    """A webhook cannot be asked what it has received, so only a message that surely did not arrive is sent again."""
    service = service_of(webhook)
    unsure = "The message may have arrived, so it was not sent again. Look in the chat before you publish again."
    while True:
        try:
            reply = send("POST", webhook, {}, message)
        except NoReply as failure:
            if failure.may_have_arrived:
                raise XlaBenchError(f"{service}: {failure}.", unsure) from None
            backoff.wait(str(failure))
            continue
        if reply.status < 300:
            return
        if reply.status in _RETRY_STATUSES:
            backoff.wait(f"it answered {reply.status}", reply.retry_after())
            continue
        remedy = unsure if reply.status >= 500 else f"Check that {WEBHOOK_VARIABLE} is a webhook that still exists."
        raise XlaBenchError(f"{service} answered {reply.status}{_error_code(reply.body)}.", remedy)


def _error_code(body: bytes) -> str:
    """Only the service's word for it: the rest of an answer can repeat the secret URL."""
    found = re.fullmatch(rb"\s*([a-z_]{1,40})\s*", body) or re.search(rb'"status":\s*"([A-Z_]{1,40})"', body)
    return f" ({found[1].decode()})" if found else ""


def _for_slack(headline: str, texts: list[str], links: Mapping[str, str]) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": {"type": "plain_text", "text": headline}},
        *({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}} for text in texts),
    ]
    if links:
        line = " · ".join(f"<{url.replace('&', '&amp;')}|{label}>" for label, url in links.items())
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": line, "verbatim": True}})
    return {"text": headline, "blocks": blocks}


def _for_google_chat(headline: str, texts: list[str], links: Mapping[str, str]) -> dict[str, Any]:
    widgets: list[dict[str, Any]] = [{"textParagraph": {"text": text}} for text in texts]
    if links:
        buttons = [{"text": label, "onClick": {"openLink": {"url": url}}} for label, url in links.items()]
        widgets.append({"buttonList": {"buttons": buttons}})
    cards = [{"cardId": "xla-bench", "card": {"sections": [{"widgets": widgets}]}}]
    return {"text": headline, **({"cardsV2": cards} if widgets else {})}
