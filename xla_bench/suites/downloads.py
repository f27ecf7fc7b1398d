"""Modules from URLs, checked against their checksums and kept in the user's cache."""

import hashlib
import time
import urllib.parse
import urllib.request
from pathlib import Path

import urllib3

from xla_bench.programs.folders import MAX_MODULE_BYTES
from xla_bench.suites.model import Download
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.files import replacing
from xla_bench.system.places import cache_folder
from xla_bench.system.units import format_bytes

_SILENT_SECONDS = 60
_LONGEST_SECONDS = 3600
_UNCHECKED_SECONDS = 24 * 3600  # how long a file without a checksum is taken to be current
_RETRIES = urllib3.Retry(
    total=None,
    connect=2,
    read=2,
    status=2,
    other=0,
    redirect=10,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    respect_retry_after_header=False,
    raise_on_status=False,
)


def shown_url(url: str) -> str:
    """Without a password or a signed query."""
    parts = urllib.parse.urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def fetch(download: Download) -> Path:
    name = download.sha256 or "url-" + hashlib.sha256(download.url.encode()).hexdigest()
    path = cache_folder().with_name("modules") / name
    if path.is_file() and _is_current(path, download):
        return path
    url = shown_url(download.url)
    try:
        with replacing(path) as scratch:
            _save(download.url, scratch)
            if download.sha256 and (found := _sha256(scratch)) != download.sha256:
                raise XlaBenchError(
                    f"{url} has the sha256 {found}, and the suite expects {download.sha256}.",
                    "If the new file is the right one, put its checksum in the suite.",
                )
    except urllib3.exceptions.HTTPError as error:
        # The error's own text holds the whole URL.
        reason = type(getattr(error, "reason", None) or error).__name__
        remedy = f"Check the address and the network, or save the file as {path}"
        raise XlaBenchError(f"cannot download {url}: {reason}.", remedy) from None
    return path


def _is_current(path: Path, download: Download) -> bool:
    if download.sha256:
        return _sha256(path) == download.sha256
    return time.time() - path.stat().st_mtime < _UNCHECKED_SECONDS


def _save(url: str, path: Path) -> None:
    parts = urllib3.util.parse_url(url)
    proxy = (
        None if urllib.request.proxy_bypass(parts.host or "") else urllib.request.getproxies().get(parts.scheme or "")
    )
    with urllib3.ProxyManager(proxy, proxy_headers=_login(proxy, "proxy_")) if proxy else urllib3.PoolManager() as pool:
        response = pool.request(
            "GET", url, headers=_login(url), preload_content=False, retries=_RETRIES, timeout=_SILENT_SECONDS
        )
        if response.status != 200:
            raise XlaBenchError(f"cannot download {shown_url(url)}: HTTP {response.status}.", "Check the address.")
        deadline = time.monotonic() + _LONGEST_SECONDS
        with path.open("wb") as file:
            # As it was sent: a server can label a .gz file with an encoding, and the checksum is of the file.
            for chunk in response.stream(1 << 16, decode_content=False):
                file.write(chunk)
                if file.tell() > MAX_MODULE_BYTES or time.monotonic() > deadline:
                    limits = f"{format_bytes(MAX_MODULE_BYTES)} or an hour"
                    raise XlaBenchError(f"{shown_url(url)} takes more than {limits}.", "Check the address.")


def _login(url: str, kind: str = "") -> dict[str, str]:
    login = urllib3.util.parse_url(url).auth
    if not login:
        return {}
    login = urllib.parse.unquote(login)
    return urllib3.make_headers(proxy_basic_auth=login) if kind else urllib3.make_headers(basic_auth=login)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
