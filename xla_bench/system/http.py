"""The HTTP client: API requests and downloads, through the proxy that the environment names."""

import contextlib
import dataclasses
import email.utils
import hashlib
import io
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import urllib3

from xla_bench.system.errors import XlaBenchError
from xla_bench.system.redaction import shown_url
from xla_bench.system.units import format_bytes
from xla_bench.version import VERSION

ATTEMPTS = 5
MAX_WAIT = 300.0  # for one service, in all
MAX_REPLY_BYTES = 50_000_000

_TIMEOUT = urllib3.Timeout(connect=10, read=30)
_FIRST_PAUSE = 1.0
_DOWNLOAD_SILENCE_SECONDS = 60
_DOWNLOAD_SECONDS = 3600
_DOWNLOAD_RETRIES = urllib3.Retry(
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


@dataclasses.dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # in any letter case
    body: bytes

    def retry_after(self) -> float | None:
        value = self.headers.get("Retry-After", "").strip()
        if value.isdecimal():
            return float(value)
        with contextlib.suppress(ValueError, OverflowError):
            return max(email.utils.parsedate_to_datetime(value).timestamp() - time.time(), 0.0)
        return None


class NoReply(Exception):
    def __init__(self, reason: str, may_have_arrived: bool) -> None:
        super().__init__(reason)
        self.may_have_arrived = may_have_arrived


class Backoff:
    """Exponential backoff between attempts. Raises when the attempts or the time run out."""

    def __init__(self, service: str, say: Callable[[str], None], sleep: Callable[[float], None] = time.sleep) -> None:
        self._service, self._say, self._sleep = service, say, sleep
        self._failures = 0
        self._waited = 0.0

    def wait(self, reason: str, seconds: float | None = None, first_pause: float = _FIRST_PAUSE) -> None:
        pause = first_pause * 2**self._failures if seconds is None else seconds
        self._failures += 1
        self._waited += pause
        if self._failures >= ATTEMPTS:
            raise XlaBenchError(f"{self._service} failed {ATTEMPTS} times, last with: {reason}.", "Try again later.")
        if self._waited > MAX_WAIT:
            raise XlaBenchError(f"{self._service} asks for a wait of {pause:.0f} s: {reason}.", "Try again after that.")
        self._say(f"{self._service}: {reason}; trying again in {pause:.0f} s.")
        self._sleep(pause)


def send(method: str, url: str, headers: Mapping[str, str], body: object = None) -> Reply:
    """Sends `body` as JSON. It neither retries nor follows redirects. No error holds the path, which may be secret."""
    host = urllib.parse.urlsplit(url).hostname
    headers = {"User-Agent": f"xla-bench/{VERSION}", "Content-Type": "application/json; charset=utf-8", **headers}
    content = None if body is None else msgspec.json.encode(body)
    try:
        with _pool(url) as pool:
            response = pool.urlopen(method, url, body=content, headers=headers, redirect=False, preload_content=False)
            data = b""
            for chunk in response.stream(1 << 20):
                data += chunk
                if len(data) > MAX_REPLY_BYTES:
                    raise NoReply(f"the reply of {host} is too large", may_have_arrived=True)
            return Reply(response.status, response.headers, data)
    except (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError):
        raise NoReply(f"cannot connect to {host}", may_have_arrived=False) from None
    except urllib3.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise NoReply(f"the secure connection to {host} broke", may_have_arrived=True) from None
        raise XlaBenchError(
            f"the certificate of {host} is not trusted.", "Name your company's certificates in SSL_CERT_FILE."
        ) from None
    except (urllib3.exceptions.HTTPError, OSError):
        raise NoReply(f"the connection to {host} was lost", may_have_arrived=True) from None


def download(url: str, path: Path, limit_bytes: int) -> str:
    """Saves `url` as `path`, with retries and redirects. Returns its SHA-256."""
    digest, deadline = hashlib.sha256(), time.monotonic() + _DOWNLOAD_SECONDS
    try:
        with _opened(url) as source, path.open("wb") as file:
            while chunk := source.read(1 << 16):
                file.write(chunk)
                digest.update(chunk)
                if file.tell() > limit_bytes or time.monotonic() > deadline:
                    raise XlaBenchError(f"it takes more than {format_bytes(limit_bytes)} or an hour")
    except XlaBenchError as error:
        raise XlaBenchError(f"cannot download {shown_url(url)}: {error.cause}.") from None
    except urllib3.exceptions.HTTPError as error:
        reason = type(getattr(error, "reason", None) or error).__name__  # its text holds the whole URL
        raise XlaBenchError(f"cannot download {shown_url(url)}: {reason}.") from None
    return digest.hexdigest()


def is_web_address(text: str) -> bool:
    if not text.isprintable() or " " in text:
        return False
    try:
        address = urllib3.util.parse_url(text)
        return address.scheme in ("http", "https") and bool(address.host and urllib.parse.urlsplit(text).hostname)
    except ValueError:
        return False


def _opened(url: str) -> io.IOBase:
    address = urllib3.util.parse_url(url)
    if address.scheme == "file":  # a mirror on a shared disk
        try:
            return Path(urllib.parse.unquote(address.path or "")).open("rb")
        except OSError as error:
            raise XlaBenchError(str(error.strerror)) from None
    response = _pool(url).request(
        "GET",
        url,
        headers=urllib3.make_headers(basic_auth=_login(url)),
        preload_content=False,
        decode_content=False,  # a server can label a .gz file with an encoding, and a checksum is of the file
        retries=_DOWNLOAD_RETRIES,
        timeout=_DOWNLOAD_SILENCE_SECONDS,
    )
    if response.status != 200:
        raise XlaBenchError(f"HTTP {response.status}")
    return response


def _pool(url: str) -> urllib3.PoolManager:
    address = urllib.parse.urlsplit(url)
    proxy = urllib.request.getproxies().get(address.scheme)
    if not proxy or urllib.request.proxy_bypass(address.hostname or ""):
        return urllib3.PoolManager(timeout=_TIMEOUT, retries=False)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    headers = urllib3.make_headers(proxy_basic_auth=_login(proxy))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, timeout=_TIMEOUT, retries=False)


def _login(url: str) -> str | None:
    return urllib.parse.unquote(urllib3.util.parse_url(url).auth or "") or None
