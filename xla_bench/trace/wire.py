"""Protobuf's wire format, read in place: one field at a time, or at many positions at once."""

import mmap
from collections.abc import Iterator

import numpy as np

from xla_bench.trace.arrays import Ints, Octets, Words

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

    def fields(self, at: int, stop: int, end: int) -> Iterator[tuple[int, int, int]]:
        """As `field`, for each field that begins before `stop`."""
        data = self.data
        while at < stop:
            tag = data[at]
            # The commonest kind, a short message or text, is worth a short cut.
            if tag & 0x87 == 2 < tag and at + 1 < end and (length := data[at + 1]) < 0x80 and at + 2 + length <= end:
                yield tag, at + 2, (at := at + 2 + length)
            else:
                tag, start, at = self.field(at, end)
                yield tag, start, at

    def split(self, at: int, end: int, wanted_tag: int) -> tuple[list[tuple[int, int]], bytes]:
        """Where a message's fields with one tag lie, and the message without them."""
        found, rest = [], bytearray()
        kept_from = at
        for tag, start, stop in self.fields(at, end, end):
            if tag == wanted_tag:
                found.append((start, stop))
                rest += self.data[kept_from:at]
                kept_from = stop
            at = stop
        return found, bytes(rest) + self.data[kept_from:end]

    def word_columns(self, at: Ints, count: int) -> Words:
        """The first word at each position, then the second, and so on. A wide gather costs as much as a narrow one."""
        runs = np.ndarray((len(self.data) - 8 * count + 1,), f"V{8 * count}", self.data, strides=(1,))
        return runs[at].view("<u8").reshape(-1, count).T.copy()

    def varints(self, at: Ints, skip: int = 0) -> tuple[Words, Octets]:
        """The varint `skip` bytes after each position, and its size: 11 where it does not end."""
        octets = self.octets[skip:]
        if len(at) and min(octets[at[0]], octets[at[0] + 1]) < 0x80 and (short := _short_varints(octets, at)):
            return short
        words = self.words[skip:][at]
        stops = ~words
        stops &= _HIGH_BITS
        scratch = stops - _ONE
        scratch ^= stops
        sizes = np.bitwise_count(scratch) >> np.uint8(3)
        words &= scratch
        longest = sizes.max(initial=0)
        # Squeezes out the continuation bits: within pairs of bytes, then fours, then all eight.
        for shift, mask in ((1, 0x007F007F007F007F), (2, 0x00003FFF00003FFF), (4, 0x000000000FFFFFFF)):
            if longest > shift:
                np.right_shift(words, np.uint64(shift), out=scratch)
                scratch &= np.uint64(mask << 7 * shift)
                words &= np.uint64(mask)
                words |= scratch
        if longest == 8 and len(long := (stops == 0).nonzero()[0]):
            ninth, tenth = octets[8:].take(at := at.take(long)), octets[9:].take(at)
            continues = ninth >= 0x80
            words[long] |= ((ninth & 0x7F) | (tenth * continues) << 7).astype(np.uint64) << np.uint64(56)
            sizes[long] = np.uint8(9) + continues + (continues & (tenth >= 0x80))
        return words, sizes


def _short_varints(octets: Octets, at: Ints) -> tuple[Words, Octets] | None:
    """None unless all fit in two bytes. Single bytes are much cheaper to gather than unaligned words."""
    first = octets.take(at)
    if first.max() < 0x80:
        return first.astype(np.uint64), np.ones(len(at), np.uint8)
    continues = first >> 7
    second = octets[1:].take(at) * continues
    if second.max() >= 0x80:
        return None
    return (second.astype(np.uint16) << 7 | first & 0x7F).astype(np.uint64), continues + 1
