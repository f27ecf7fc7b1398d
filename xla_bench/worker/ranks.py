"""The processes that run one module together. They talk through the key-value store of jax.distributed."""

from __future__ import annotations

import itertools
import json
from typing import Any

from . import xla
from .failure import Failure, xla_reason

# The parent's timeout is the real limit on waiting, and a rank that dies is noticed by its heartbeat.
_WAIT_MILLISECONDS = 7 * 24 * 3600 * 1000
_CHUNK_BYTES = 2_000_000


class RankGroup:
    def __init__(self, task_id: int = 0, num_nodes: int = 1, address: str | None = None) -> None:
        self.rank, self.size, self._address = task_id, num_nodes, address
        self._rounds = itertools.count()

    def connect(self) -> None:
        if self.size == 1:
            return
        try:
            self._store = xla.join_ranks(self.rank, self.size, self._address)
        except (RuntimeError, ValueError) as error:
            remedy = "Give every rank the same --address=HOST:PORT, on the host of task 0."
            raise Failure("setup", f"rank {self.rank} cannot join the others: {xla_reason(error)}", remedy) from None

    def from_first(self, value: Any) -> Any:
        """Rank 0's value, once every rank has asked for it."""
        if self.size == 1:
            return value
        key = self._next_key()
        if self.rank == 0:
            self._store.key_value_set(key, json.dumps(value))
        self._store.wait_at_barrier(key, _WAIT_MILLISECONDS)
        return json.loads(self._store.blocking_key_value_get(key, _WAIT_MILLISECONDS))

    def to_first(self, data: bytes) -> list[bytes]:
        """Every rank's data on rank 0, and nothing elsewhere. The hosts need share no file system."""
        key = self._next_key()
        if self.rank == 0:
            return [data, *(self._receive(f"{key}-{rank}") for rank in range(1, self.size))]
        starts = range(0, len(data), _CHUNK_BYTES)
        for number, start in enumerate(starts):
            self._store.key_value_set_bytes(f"{key}-{self.rank}-{number}", data[start : start + _CHUNK_BYTES])
        self._store.key_value_set(f"{key}-{self.rank}", str(len(starts)))
        return []

    def leave(self) -> None:
        if self.size > 1:
            xla.leave_ranks()

    def _receive(self, key: str) -> bytes:
        chunks = int(self._store.blocking_key_value_get(key, _WAIT_MILLISECONDS))
        get = self._store.blocking_key_value_get_bytes
        return b"".join(get(f"{key}-{number}", _WAIT_MILLISECONDS) for number in range(chunks))

    def _next_key(self) -> str:
        return f"xla-bench-{next(self._rounds)}"
