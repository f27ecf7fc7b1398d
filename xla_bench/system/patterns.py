"""What `--filter` matches."""

import contextlib
import re

FILTER_HELP = "plain text, text with * and ?, or a regular expression"
_SIGNS_OF_A_REGEX = re.compile(r"[\^$|+(\\]|\.\*|\[\w-\w")


def name_pattern(text: str) -> re.Pattern[str]:
    """For searching. Names such as "jit(f)/mlp" or "a[n=1]" hold a pattern's marks, so text matches as it is."""
    with_wildcards = ".*".join(re.escape(part).replace(r"\?", ".") for part in text.split("*") if part)
    if _SIGNS_OF_A_REGEX.search(text):
        with contextlib.suppress(re.error, OverflowError, RecursionError):
            return re.compile(f"{with_wildcards}|{text}", re.IGNORECASE)
    return re.compile(with_wildcards, re.IGNORECASE)
