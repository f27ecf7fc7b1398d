"""Decodes a plane's events into columns, a chunk at a time and all of a chunk's events in step.

An event that is not laid out as XLA's serializer does it (another order, an unknown field, damage) goes to protobuf.
"""

import dataclasses
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xla_bench.system.protos import text_of
from xla_bench.trace.arrays import ABSENT, Ints, Mask, Words, factorize, groups
from xla_bench.trace.schema import XSPACE
from xla_bench.trace.wire import LOOKAHEAD, Wire

StatValue = int | float | str | bytes

_CHUNK_EVENTS = 1 << 14
_MOST_STATS_IN_STEP = 64
_LONGEST_TEXT_IN_STEP = 2048
_DOUBLE, _UINT, _INT, _TEXT, _BYTES, _REF = 0x11, 0x18, 0x20, 0x2A, 0x32, 0x38
_TAG_OF_VALUE = {
    "double_value": _DOUBLE,
    "uint64_value": _UINT,
    "int64_value": _INT,
    "str_value": _TEXT,
    "bytes_value": _BYTES,
    "ref_value": _REF,
}
_WORD = 2**64 - 1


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
    decoder = _Decoder(wire, len(starts), stat_names, labels, numbers)
    for first in range(0, len(starts), _CHUNK_EVENTS):
        rows = slice(first, first + _CHUNK_EVENTS)
        decoder.add_chunk(rows, starts[rows].astype(np.int64))
    return decoder.finish()


class _Chunk:
    def __init__(self, first: int, count: int) -> None:
        self.first = first
        self.irregular = np.zeros(count, bool)
        self.metadata_id = np.zeros(count, np.uint64)
        self.labels: dict[str, tuple[Any, Words]] = {}  # each value's tag, or 0, and its bits

    def label(self, name: str) -> tuple[Any, Words]:
        if name not in self.labels:
            self.labels[name] = np.zeros(len(self.irregular), np.uint8), np.zeros(len(self.irregular), np.uint64)
        return self.labels[name]


class _Decoder:
    def __init__(
        self, wire: Wire, count: int, stat_names: Mapping[int, str], labels: Sequence[str], numbers: Sequence[str]
    ) -> None:
        self.wire = wire
        self.stat_names = stat_names
        self.label_names = set(labels)
        self.wanted = {key: name for key, name in stat_names.items() if name in labels or name in numbers}
        self.offset_ps = np.zeros(count, np.int64)
        self.duration_ps = np.zeros(count, np.int64)
        self.signature = np.zeros(count, np.int32)
        self.numbers: dict[str, Ints] = {}
        self.texts: dict[bytes, int] = {}
        self.distinct: list[_Chunk] = []
        self.distinct_count = 0

    def add_chunk(self, rows: slice, starts: Ints) -> None:
        chunk = _Chunk(rows.start, len(starts))
        last_safe = len(self.wire.data) - LOOKAHEAD
        chunk.irregular = starts > last_safe
        if not chunk.irregular.all():
            lengths, sizes = self.wire.varints(np.minimum(starts, last_safe))
            at = starts + sizes
            stop = at + lengths.view(np.int64)
            chunk.irregular |= stop > last_safe
            at[chunk.irregular] = stop[chunk.irregular] = 0
            chunk.metadata_id = self._optional(0x08, at, stop, chunk.irregular)
            self.offset_ps[rows] = self._optional(0x10, at, stop, chunk.irregular).view(np.int64)
            self.duration_ps[rows] = self._optional(0x18, at, stop, chunk.irregular).view(np.int64)
            self._read_stats(chunk, at, stop)
        for row in np.flatnonzero(chunk.irregular).tolist():
            length, start = self.wire.varint(int(starts[row]), len(self.wire.data))
            self._read_with_protobuf(chunk, row, self.wire.data[start : start + length])
        codes, examples = factorize([chunk.metadata_id, *(part for pair in chunk.labels.values() for part in pair)])
        self.signature[rows] = codes + self.distinct_count
        distinct = _Chunk(self.distinct_count, len(examples))
        distinct.metadata_id = chunk.metadata_id[examples]
        distinct.labels = {name: (tags[examples], bits[examples]) for name, (tags, bits) in chunk.labels.items()}
        self.distinct.append(distinct)
        self.distinct_count += len(examples)

    def finish(self) -> EventColumns:
        merged = _Chunk(0, self.distinct_count)
        for chunk in self.distinct:
            rows = slice(chunk.first, chunk.first + len(chunk.metadata_id))
            merged.metadata_id[rows] = chunk.metadata_id
            for name, (tags, bits) in chunk.labels.items():
                merged.label(name)[0][rows], merged.label(name)[1][rows] = tags, bits
        codes, examples = factorize([merged.metadata_id, *(part for pair in merged.labels.values() for part in pair)])
        signatures = [Signature(key, {}) for key in merged.metadata_id[examples].view(np.int64).tolist()]
        texts = list(self.texts)
        for name, (tags, bits) in merged.labels.items():
            for signature, tag, value in zip(signatures, tags[examples].tolist(), bits[examples].tolist(), strict=True):
                if tag:
                    signature.labels[name] = self._value(tag, value, texts)
        return EventColumns(self.offset_ps, self.duration_ps, codes.take(self.signature), signatures, self.numbers)

    def _optional(self, tag: int, at: Ints, stop: Ints, irregular: Mask) -> Words:
        """A varint field that may be left out. Moves `at` past it."""
        present = (self.wire.octets.take(at) == tag) & (at < stop)
        values, sizes = self.wire.varints(at + 1)
        sizes += 1
        if not present.all():
            values *= present
            sizes *= present
        at += sizes
        irregular |= (sizes > 11) | (at > stop)
        return values

    def _read_stats(self, chunk: _Chunk, at: Ints, stop: Ints) -> None:
        rows: Ints = np.arange(len(at))
        for _ in range(_MOST_STATS_IN_STEP):
            if not (unfinished := at < stop).all():
                rows, at, stop = rows[unfinished], at[unfinished], stop[unfinished]
            if not len(rows):
                return
            regular, keys, value_at, after = self._stat_heads(at, stop)
            if not regular.all():
                chunk.irregular[rows[~regular]] = True
                rows, stop, keys, value_at, after = (part[regular] for part in (rows, stop, keys, value_at, after))
            if len(keys) and keys.min() == keys.max():
                self._read_values(chunk, int(keys[0]), rows, value_at, after)
            else:
                for key in self.wanted:
                    if len(own := np.flatnonzero(keys == key)):
                        self._read_values(chunk, key, rows.take(own), value_at.take(own), after.take(own))
            at = after
        chunk.irregular[rows[at < stop]] = True

    def _stat_heads(self, at: Ints, stop: Ints) -> tuple[Mask, Any, Ints, Ints]:
        """For the stat at each position: whether it is regular, its id, and where its value starts and ends."""
        heads = self.wire.half_words[at]
        # Nearly always the length and the id take a byte each.
        regular = heads & 0x80FF80FF == 0x00080022
        keys = heads >> 24
        value_at = at + 4
        after = at + ((heads >> 8 & 0x7F) + 2)
        if not regular.all():
            odd, keys = np.flatnonzero(~regular), keys.astype(np.int64)
            lengths, length_sizes = self.wire.varints(at[odd] + 1)
            body = at[odd] + 1 + length_sizes
            odd_keys, key_sizes = self.wire.varints(body + 1)
            tagged = (heads[odd] & 0xFF == 0x22) & (self.wire.octets[body] == 0x08)
            regular[odd] = tagged & (length_sizes <= 4) & (key_sizes <= 10)
            keys[odd], value_at[odd] = odd_keys.view(np.int64), body + 1 + key_sizes
            after[odd] = body + lengths.view(np.int64)
        return regular & (after <= stop) & (value_at < after), keys, value_at, after

    def _read_values(self, chunk: _Chunk, key: int, rows: Ints, at: Ints, stop: Ints) -> None:
        if (name := self.wanted.get(key)) is None:
            return
        tags = self.wire.octets.take(at)
        bits, sizes = self.wire.varints(at + 1)
        body = at + sizes + 1
        whole = (tags == _INT) | (tags == _UINT)
        regular = (whole | (tags == _REF)) & (body == stop) & (sizes <= 10)
        if not regular.all():
            double = np.flatnonzero((tags == _DOUBLE) & (at + 9 == stop))
            bits[double] = self.wire.words[at[double] + 1]
            lengths = stop - body
            is_text = ((tags == _TEXT) | (tags == _BYTES)) & (sizes <= 4) & (bits.view(np.int64) == lengths)
            text = np.flatnonzero(is_text & (lengths <= _LONGEST_TEXT_IN_STEP))
            if name in self.label_names:
                bits[text] = self._text_codes(body[text], lengths[text])
            regular[double] = regular[text] = True
            chunk.irregular[rows[~regular]] = True
        where = slice(len(rows)) if rows[-1] == len(rows) - 1 else rows
        if name in self.label_names:
            chunk.label(name)[0][where], chunk.label(name)[1][where] = tags, bits
        else:
            self._number(name)[chunk.first :][where] = np.where(whole, bits.view(np.int64), ABSENT)

    def _text_codes(self, starts: Ints, lengths: Ints) -> Words:
        found = np.zeros(len(starts), np.uint64)
        for word_count, rows in groups(lengths >> 3):
            at, size = starts[rows], lengths[rows]
            words = self.wire.words[at + np.arange(0, 8 * word_count + 1, 8)[:, None]]
            words[-1] &= (np.uint64(1) << (8 * (size & 7)).astype(np.uint64)) - np.uint64(1)
            codes, examples = factorize([size, *words])
            bounds = zip(at[examples].tolist(), (at + size)[examples].tolist(), strict=True)
            found[rows] = np.array([self._text_code(self.wire.data[start:end]) for start, end in bounds])[codes]
        return found

    def _text_code(self, text: bytes) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def _number(self, name: str) -> Ints:
        if name not in self.numbers:
            self.numbers[name] = np.full(len(self.offset_ps), ABSENT)
        return self.numbers[name]

    def _read_with_protobuf(self, chunk: _Chunk, row: int, data: bytes) -> None:
        event = XSPACE.parse("XEvent", data)
        index = chunk.first + row
        chunk.metadata_id[row] = event.metadata_id & _WORD
        self.offset_ps[index] = ABSENT if event.HasField("num_occurrences") else event.offset_ps
        self.duration_ps[index] = event.duration_ps
        for tags, bits in chunk.labels.values():
            tags[row] = bits[row] = 0
        for column in self.numbers.values():
            column[index] = ABSENT
        for stat in event.stats:
            name, field = self.wanted.get(stat.metadata_id), stat.WhichOneof("choice")
            if name is None or field is None:
                continue
            tag, value = _TAG_OF_VALUE[field], getattr(stat, field)
            if name not in self.label_names:
                self._number(name)[index] = _signed(value & _WORD) if tag in (_INT, _UINT) else ABSENT
                continue
            if tag == _DOUBLE:
                value = int.from_bytes(struct.pack("<d", value), "little")
            chunk.label(name)[0][row] = tag
            chunk.label(name)[1][row] = self._text_code(value) if tag in (_TEXT, _BYTES) else value & _WORD

    def _value(self, tag: int, bits: int, texts: list[bytes]) -> StatValue:
        if tag == _REF:
            return self.stat_names.get(_signed(bits), "")
        if tag in (_TEXT, _BYTES):
            return text_of(texts[bits]) if tag == _TEXT else texts[bits]
        if tag == _DOUBLE:
            return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])
        return _signed(bits) if tag == _INT else bits


def stat_values(stats: Any, stat_names: Mapping[int, str]) -> dict[str, StatValue]:
    """Parsed XStat messages, by name."""
    values: dict[str, StatValue] = {}
    for stat in stats:
        if (field := stat.WhichOneof("choice")) and (name := stat_names.get(stat.metadata_id)) is not None:
            value = getattr(stat, field)
            if field == "ref_value":
                value = stat_names.get(_signed(value), "")
            values[name] = text_of(value) if field == "str_value" else value
    return values


def _signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)
