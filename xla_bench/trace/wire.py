"""Protobuf's wire format, read in place: one field at a time, or at many positions at once."""

import mmap

import numpy as np

from xla_bench.trace.arrays import Ints, Words

Data = bytes | mmap.mmap

# The readers of many positions look this far beyond each.
LOOKAHEAD = 64
_HIGH_BITS = np.uint64(0x8080808080808080)
_ONE = np.uint64(1)


class DamagedError(Exception):
    """The bytes are not protobuf."""


class CutShortError(DamagedError):
    def __init__(self, needed_bytes: int) -> None:
        super().__init__(needed_bytes)
        self.needed_bytes = needed_bytes


class Wire:
    def __init__(self, data: Data) -> None:
        self.data = data
        self.octets = np.frombuffer(data, np.uint8)
        # The eight and the four bytes that start at each position.
        self.words: Words = np.ndarray((max(len(data) - 7, 0),), "<u8", data, strides=(1,))
        self.half_words = np.ndarray((max(len(data) - 3, 0),), "<u4", data, strides=(1,))

    def field(self, at: int, end: int) -> tuple[int, int, int]:
        """The tag of the field at `at`, and where its value starts and ends."""
        tag, start = self.varint(at, end)
        if tag < 8 or tag >> 32 or tag & 7 not in (0, 1, 2, 5):
            raise DamagedError
        if tag & 7 == 0:
            stop = self.varint(start, end)[1]
        elif tag & 7 == 2:
            length, start = self.varint(start, end)
            stop = start + length
        else:
            stop = start + (8 if tag & 7 == 1 else 4)
        if stop > end:
            raise CutShortError(stop)
        return tag, start, stop

    def varint(self, at: int, end: int) -> tuple[int, int]:
        value = shift = 0
        while at < end:
            octet = self.data[at]
            at += 1
            value |= (octet & 0x7F) << shift
            if octet < 0x80:
                return value, at
            shift += 7
            if shift > 63:
                raise DamagedError
        raise CutShortError(at + 1)

    def split(self, start: int, end: int, wanted_tag: int) -> tuple[list[tuple[int, int]], bytes]:
        """Where a message's fields with one tag lie, and the message without them."""
        found, rest = [], []
        kept_from = at = start
        while at < end:
            tag, value_start, stop = self.field(at, end)
            if tag == wanted_tag:
                found.append((value_start, stop))
                rest.append(self.data[kept_from:at])
                kept_from = stop
            at = stop
        return found, b"".join([*rest, self.data[kept_from:end]])

    def varints(self, at: Ints) -> tuple[Words, Ints]:
        """The varint at each position, and its size: 11 where it does not end."""
        if len(at) and min(self.data[at[0]], self.data[at[0] + 1]) < 0x80 and (short := self._short_varints(at)):
            return short
        words = self.words[at]
        stops = ~words
        stops &= _HIGH_BITS
        own_bits = stops ^ (stops - _ONE)
        sizes = (np.bitwise_count(own_bits) >> 3).astype(np.int64)
        words &= own_bits
        longest = sizes.max(initial=0)
        # Squeezes out the continuation bits: within pairs of bytes, then fours, then all eight.
        for shift, mask in ((1, 0x007F007F007F007F), (2, 0x00003FFF00003FFF), (4, 0x000000000FFFFFFF)):
            if longest > shift:
                upper = words >> np.uint64(shift)
                upper &= np.uint64(mask << 7 * shift)
                words &= np.uint64(mask)
                words |= upper
        if longest == 8 and len(long := np.flatnonzero(stops == 0)):
            ninth, tenth = self.octets[at[long] + 8], self.octets[at[long] + 9]
            continues = ninth >= 0x80
            words[long] |= ((ninth & 0x7F) | (tenth * continues) << 7).astype(np.uint64) << np.uint64(56)
            sizes[long] = 9 + continues + (continues & (tenth >= 0x80))
        return words, sizes

    def _short_varints(self, at: Ints) -> tuple[Words, Ints] | None:
        """None unless all fit in two bytes. Single bytes are much cheaper to gather than unaligned words."""
        first = self.octets.take(at)
        if first.max() < 0x80:
            return first.astype(np.uint64), np.ones(len(at), np.int64)
        continues = first >> 7
        second = self.octets[1:].take(at) * continues
        if second.max() >= 0x80:
            return None
        return (second.astype(np.uint16) << 7 | first & 0x7F).astype(np.uint64), (continues + 1).astype(np.int64)
