"""Decodes a plane's events into columns, a chunk at a time and all of a chunk's events in step.

An event that is not laid out as XLA's serializer does it (another order, an unknown field, damage) goes to protobuf.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xla_bench.system.protos import text_of
from xla_bench.trace.arrays import ABSENT, Ints, Mask, Words, factorize, groups, in_threads, joined
from xla_bench.trace.schema import XSPACE
from xla_bench.trace.wire import LOOKAHEAD, Wire

StatValue = int | float | str | bytes

_CHUNK_EVENTS = 1 << 15
_MOST_STATS_IN_STEP = 64
_MOST_WORDS_IN_STEP = 16
_DOUBLE, _UINT, _INT, _TEXT, _BYTES, _REF = 0x11, 0x18, 0x20, 0x2A, 0x32, 0x38
_IS_VALUE_TAG = np.isin(np.arange(256), (_DOUBLE, _UINT, _INT, _TEXT, _BYTES, _REF))
# A label is told from others by its encoded value. Its code is 0 if it is absent, the bytes themselves under a marker
# bit if they fit in a word, and otherwise this plus their index in a list.
_LISTED = 1 << 63


@dataclasses.dataclass(frozen=True)
class Signature:
    """What many events share: their metadata, and the stats that were asked for as labels."""

    metadata_id: int
    labels: dict[str, StatValue]


@dataclasses.dataclass(frozen=True)
class EventColumns:
    offset_ps: Ints  # ABSENT for an aggregated event, which has no place in time
    duration_ps: Ints
    signature: Ints
    signatures: list[Signature]
    numbers: dict[str, Ints]  # ABSENT where an event lacks the stat; a stat that all lack has no column


def decode_events(
    wire: Wire, starts: Ints, stat_names: Mapping[int, str], labels: Sequence[str], numbers: Sequence[str]
) -> EventColumns:
    """`labels` name stats with few distinct values, and `numbers` whole-number stats that differ between events."""
    count = len(starts)
    wanted = _Wanted({key: name for key, name in stat_names.items() if name in labels or name in numbers}, labels)
    columns = EventColumns(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int32), [], {})
    parts = [slice(first, first + _CHUNK_EVENTS) for first in range(0, count, _CHUNK_EVENTS)]

    def decode(rows: slice) -> _Keys:
        chunk = _Chunk(wire, wanted, starts[rows].astype(np.int64))
        columns.offset_ps[rows], columns.duration_ps[rows] = chunk.offset_ps, chunk.duration_ps
        for name, values in chunk.numbers.items():
            if name not in columns.numbers:
                columns.numbers.setdefault(name, np.full(count, ABSENT))
            columns.numbers[name][rows] = values
        columns.signature[rows], distinct = chunk.keys.distinct()
        return distinct

    each = in_threads(decode, parts)
    codes, distinct = _Keys.joined(each).distinct()
    first = 0
    for rows, keys in zip(parts, each, strict=True):
        columns.signature[rows] = codes[first : (first := first + len(keys.metadata_id))].take(columns.signature[rows])
    return dataclasses.replace(columns, signatures=distinct.signatures(stat_names))


class _Wanted:
    def __init__(self, names: dict[int, str], labels: Sequence[str]) -> None:
        self.names = names
        self.labels = labels
        self.ids: dict[str, list[int]] = {}
        for key, name in names.items():
            self.ids.setdefault(name, []).append(key)
        # The first byte of an id rules out nearly every other stat.
        self.low_bits = sorted({(key & 0x7F, name) for key, name in names.items()})


@dataclasses.dataclass(frozen=True)
class _Keys:
    """For each of some events, what decides its signature."""

    metadata_id: Words
    labels: dict[str, Words] = dataclasses.field(default_factory=dict)
    listed: dict[bytes, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["_Keys"]) -> "_Keys":
        whole = cls(np.concatenate([np.zeros(0, np.uint64), *(part.metadata_id for part in parts)]))
        first = 0
        for part in parts:
            rows = slice(first, first := first + len(part.metadata_id))
            renumbered = np.array([whole.code(value) for value in part.listed], np.uint64)
            for name, codes in part.labels.items():
                is_listed = codes >= _LISTED
                codes[is_listed] = renumbered[codes[is_listed] - _LISTED]
                whole.label(name)[rows] = codes
        return whole

    def label(self, name: str) -> Words:
        if name not in self.labels:
            self.labels[name] = np.zeros(len(self.metadata_id), np.uint64)
        return self.labels[name]

    def code(self, value: bytes) -> int:
        if len(value) < 8:
            return int.from_bytes(value + b"\1", "little")
        return self.listed.setdefault(value, _LISTED + len(self.listed))

    def distinct(self) -> tuple[Ints, "_Keys"]:
        """Each event's index among the distinct keys, and those keys."""
        codes, examples = factorize([self.metadata_id, *self.labels.values()])
        labels = {name: column[examples] for name, column in self.labels.items()}
        return codes, _Keys(self.metadata_id[examples], labels, self.listed)

    def signatures(self, stat_names: Mapping[int, str]) -> list[Signature]:
        listed = list(self.listed)

        @functools.cache
        def value_of(code: int) -> StatValue:
            encoded = listed[code - _LISTED] if code >= _LISTED else code.to_bytes(8, "little").rstrip(b"\0")[:-1]
            return _stat_value(XSPACE.parse("XStat", encoded), stat_names)

        signatures = [Signature(key, {}) for key in self.metadata_id.view(np.int64).tolist()]
        for name, codes in self.labels.items():
            for signature, code in itertools.compress(zip(signatures, codes.tolist(), strict=True), codes.tolist()):
                signature.labels[name] = value_of(code)
        return signatures


class _Chunk:
    """Decodes the events whose lengths lie at `starts`."""

    def __init__(self, wire: Wire, wanted: _Wanted, starts: Ints) -> None:
        self.wire = wire
        self.wanted = wanted
        self.numbers: dict[str, Ints] = {}
        last_safe = len(wire.data) - LOOKAHEAD
        self.irregular: Mask = starts > last_safe
        if self.irregular.all():
            self.keys = _Keys(np.zeros(len(starts), np.uint64))
            self.offset_ps, self.duration_ps = np.zeros_like(starts), np.zeros_like(starts)
        else:
            lengths, sizes = wire.varints(np.minimum(starts, last_safe))
            at = starts + sizes
            stop = at + lengths.view(np.int64)
            if stop.max() > last_safe or self.irregular.any():
                self.irregular |= stop > last_safe
                at[self.irregular] = stop[self.irregular] = 0
            self.keys = _Keys(self._optional(0x08, at, stop))
            self.offset_ps = self._optional(0x10, at, stop).view(np.int64)
            self.duration_ps = self._optional(0x18, at, stop).view(np.int64)
            self._read_stats(at, stop)
        for row in np.flatnonzero(self.irregular).tolist():
            length, start = wire.varint(int(starts[row]), len(wire.data))
            self._read_with_protobuf(row, wire.data[start : start + length])

    def _optional(self, tag: int, at: Ints, stop: Ints) -> Words:
        """A varint field that may be left out. Moves `at` past it."""
        present = (self.wire.octets.take(at) == tag) & (at < stop)
        values, sizes = self.wire.varints(at, skip=1)
        self.irregular |= present & (sizes > 10)
        sizes += 1
        if not present.all():
            values *= present
            sizes *= present
        at += sizes
        return values

    def _read_stats(self, at: Ints, stop: Ints) -> None:
        found: dict[str, list[tuple[Ints, Ints, Ints]]] = {}
        for rows, low_bits, before_id, after in self._stats_in_step(at, stop):
            least, most = low_bits.min(), low_bits.max()
            for bits, name in self.wanted.low_bits:
                if least == bits == most:
                    found.setdefault(name, []).append((rows, before_id, after))
                elif least <= bits <= most and len(own := (low_bits == bits).nonzero()[0]):
                    found.setdefault(name, []).append((rows.take(own), before_id.take(own), after.take(own)))
        for name, parts in found.items():
            rows, at, after = map(joined, zip(*parts, strict=True))
            keys, sizes = self.wire.varints(at, skip=3)
            at = at + (sizes + 3)
            ids = self.wanted.ids[name]
            own = keys.view(np.int64) == ids[0] if len(ids) == 1 else np.isin(keys.view(np.int64), ids)
            if not (regular := (at < after) & (sizes <= 10)).all():
                self.irregular[rows[~regular]] = True
            if self.irregular.any():
                own &= ~self.irregular[rows]
            if not own.all():
                rows, at, after = rows[own], at[own], after[own]
            if len(rows):
                (self._read_labels if name in self.wanted.labels else self._read_numbers)(name, rows, at, after)

    def _stats_in_step(self, at: Ints, stop: Ints) -> Iterator[tuple[Ints, Any, Ints, Ints]]:
        """Each event's first stat, then its second: the row, the id's low bits, 3 bytes before the id, and the end."""
        rows: Ints = np.arange(len(at))
        for _ in range(_MOST_STATS_IN_STEP):
            if not (unfinished := at < stop).all():
                self.irregular[rows[at > stop]] = True
                own = unfinished.nonzero()[0]
                rows, at, stop = rows.take(own), at.take(own), stop.take(own)
            if not len(rows):
                return
            # The stat's tag, its length (nearly always of one byte), the id's tag, and the id's first byte.
            heads = self.wire.half_words[at]
            after = at + ((heads >> 8).astype(np.uint8) + 2)
            low_bits = (heads >> 24).astype(np.uint8)
            if len(odd := (heads & 0x00FF80FF != 0x00080022).nonzero()[0]):
                lengths, sizes = self.wire.varints(at[odd], skip=1)
                body = at[odd] + 1 + sizes
                is_stat = (heads[odd] & 0xFF == 0x22) & (self.wire.octets[body] == 0x08) & (sizes <= 4)
                after[odd] = np.where(is_stat, body + lengths.view(np.int64), stop[odd] + 1)
                low_bits[odd] = self.wire.octets[body + 1]
                at = at.copy()
                at[odd] = body - 2
            yield rows, low_bits & 0x7F, at, after
            at = after
        self.irregular[rows[at != stop]] = True

    def _read_numbers(self, name: str, rows: Ints, at: Ints, stop: Ints) -> None:
        tags = self.wire.octets.take(at)
        bits, sizes = self.wire.varints(at, skip=1)
        values, left = bits.view(np.int64), stop - at - (sizes + 1)
        is_whole = (tags == _INT) | (tags == _UINT)
        if not (regular := is_whole & (left == 0) & (sizes <= 10)).all():
            regular |= (sizes <= 4) & (((tags == _TEXT) & (left == values)) | ((tags == _REF) & (left == 0)))
            self.irregular[rows[~regular]] = True
            values[~is_whole] = ABSENT
        self._number(name)[rows] = values

    def _read_labels(self, name: str, rows: Ints, at: Ints, stop: Ints) -> None:
        sizes = stop - at
        codes = self.wire.words[at]
        self.irregular[rows[~_IS_VALUE_TAG.take(codes.astype(np.uint8))]] = True
        _keep_bytes(codes, sizes)
        if len(long := (sizes >= 8).nonzero()[0]):
            codes[long] = self._listed_codes(at.take(long), sizes.take(long))
        self.keys.label(name)[rows] = codes

    def _listed_codes(self, starts: Ints, sizes: Ints) -> Words:
        found = np.empty(len(starts), np.uint64)
        for whole_words, rows in groups(np.minimum(sizes >> 3, _MOST_WORDS_IN_STEP)):
            at, size = starts.take(rows), sizes.take(rows)
            codes = examples = np.arange(len(rows))
            if whole_words < _MOST_WORDS_IN_STEP:
                words = self.wire.word_columns(at, whole_words + 1)
                _keep_bytes(words[-1], size)
                codes, examples = factorize(list(words))
            bounds = zip(at[examples].tolist(), size[examples].tolist(), strict=True)
            listed = [self.keys.code(self.wire.data[start : start + length]) for start, length in bounds]
            found[rows] = np.array(listed, np.uint64).take(codes)
        return found

    def _number(self, name: str) -> Ints:
        if name not in self.numbers:
            self.numbers[name] = np.full(len(self.irregular), ABSENT)
        return self.numbers[name]

    def _read_with_protobuf(self, row: int, data: bytes) -> None:
        event = XSPACE.parse("XEvent", data)
        self.keys.metadata_id[row] = event.metadata_id % 2**64
        self.offset_ps[row] = ABSENT if event.HasField("num_occurrences") else event.offset_ps
        self.duration_ps[row] = event.duration_ps
        for codes in self.keys.labels.values():
            codes[row] = 0
        for values in self.numbers.values():
            values[row] = ABSENT
        for stat in event.stats:
            name, field = self.wanted.names.get(stat.metadata_id), stat.WhichOneof("choice")
            if name is None or field is None:
                continue
            if name in self.wanted.labels:
                stat.ClearField("metadata_id")
                self.keys.label(name)[row] = self.keys.code(stat.SerializeToString())
            else:
                self._number(name)[row] = _signed(getattr(stat, field)) if field.endswith("int64_value") else ABSENT


def _keep_bytes(words: Words, sizes: Ints) -> None:
    """Cuts each word to its size, modulo 8, and puts a marker bit above."""
    marker = np.uint64(1) << (sizes << 3 & 63).view(np.uint64)
    words &= marker - np.uint64(1)
    words |= marker


def stat_values(stats: Any, stat_names: Mapping[int, str]) -> dict[str, StatValue]:
    """Parsed XStat messages, by name."""
    return {
        name: _stat_value(stat, stat_names)
        for stat in stats
        if stat.WhichOneof("choice") and (name := stat_names.get(stat.metadata_id)) is not None
    }


def _stat_value(stat: Any, stat_names: Mapping[int, str]) -> StatValue:
    field = stat.WhichOneof("choice")
    if field == "ref_value":
        return stat_names.get(_signed(stat.ref_value), "")
    value: StatValue = text_of(stat.str_value) if field == "str_value" else getattr(stat, field)
    return value


def _signed(bits: int) -> int:
    return bits - 2**64 if bits >= 2**63 else bits
