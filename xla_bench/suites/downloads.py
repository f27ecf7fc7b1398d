"""Modules from URLs, checked against their checksums and kept in the user's cache."""

import hashlib
import time
from pathlib import Path

from xla_bench.programs.folders import MAX_MODULE_BYTES
from xla_bench.suites.model import Download
from xla_bench.system import http
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.files import replacing
from xla_bench.system.paths import cache_folder
from xla_bench.system.redaction import shown_url

_UNCHECKED_SECONDS = 24 * 3600  # how long a file without a checksum is taken to be current


def fetch(download: Download) -> Path:
    name = download.sha256 or "url-" + hashlib.sha256(download.url.encode()).hexdigest()
    path = cache_folder().with_name("modules") / name
    if path.is_file() and _is_current(path, download):
        return path
    with replacing(path) as scratch:
        try:
            found = http.download(download.url, scratch, MAX_MODULE_BYTES)
        except XlaBenchError as error:
            raise XlaBenchError(error.cause, f"Check the URL and the network, or save the file as {path}") from None
        if download.sha256 and found != download.sha256:
            raise XlaBenchError(
                f"{shown_url(download.url)} has the sha256 {found}, and the suite expects {download.sha256}.",
                "If the new file is the right one, put its checksum in the suite.",
            )
    return path


def _is_current(path: Path, download: Download) -> bool:
    if download.sha256:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256
    return time.time() - path.stat().st_mtime < _UNCHECKED_SECONDS
