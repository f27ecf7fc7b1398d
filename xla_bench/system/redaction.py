"""Masks the secrets in text that is shown or stored."""

import re

_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")
_BAZEL_SECRET = re.compile(r"(--\w*header=[^=]*=|--\w+_env=\w*(?:token|secret|password|key)\w*=)(.+)", re.IGNORECASE)


def redact(text: str) -> str:
    return _URL_LOGIN.sub("", _BAZEL_SECRET.sub(r"\1...", text))


def shown_url(url: str) -> str:
    """Without its login, or its query, which may be a signature."""
    return re.split("[?#]", _URL_LOGIN.sub("", url))[0]
