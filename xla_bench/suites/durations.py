"""How long jobs took before, kept in the user's cache, so that the longest can start first."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from xla_bench.results.store import load_cached
from xla_bench.suites.prepared import PreparedJob
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.files import write_whole
from xla_bench.system.paths import cache_folder

_MOST_KEPT = 100_000
_UNKNOWN_SECONDS = 10.0
_COMPILED_BYTES_A_SECOND = 100_000


def key_of(ready: PreparedJob) -> str:
    return f"{ready.job.runtime.backend} {ready.id}"


def expected_seconds(jobs: Sequence[PreparedJob]) -> dict[str, float]:
    """By id. A new job is taken to be as long as any, since a long one that starts last costs the most."""
    stored = _stored()
    known = {ready.id: stored[key_of(ready)] for ready in jobs if key_of(ready) in stored}
    longest = max(known.values(), default=_UNKNOWN_SECONDS)
    guesses = {
        ready.id: longest + ready.job.sampling.processes * len(ready.job.program.data) / _COMPILED_BYTES_A_SECOND
        for ready in jobs
    }
    return guesses | known


def remember(seconds: Mapping[str, float]) -> None:
    """By `key_of`."""
    older = [(key, value) for key, value in _stored().items() if key not in seconds]
    with contextlib.suppress(XlaBenchError):
        write_whole(_file(), msgspec.json.encode(dict([*older, *seconds.items()][-_MOST_KEPT:])))


def _stored() -> dict[str, float]:
    return load_cached(_file(), dict[str, float]) or {}


def _file() -> Path:
    return cache_folder().with_name("durations.json")
