"""Elements as XLA's Literal::Serialize writes them: those narrower than a byte share one, lowest bits first."""

import numpy as np

from xla_bench.hlo.shapes import array_bytes, bit_width


def packed_width(element: str) -> int:
    """A pred has a byte in memory, but only a bit here."""
    return 1 if element == "pred" else bit_width(element)


def pack(values: np.ndarray, element: str) -> np.ndarray:
    raw, bits = np.ascontiguousarray(values).reshape(-1).view(np.uint8), packed_width(element)
    if bits >= 8:
        return raw
    return np.packbits(np.unpackbits(raw[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")


def unpack(data: bytes | memoryview, element: str, count: int) -> np.ndarray:
    """The bytes of the first `count` elements, with a whole byte for each narrow one."""
    bits = packed_width(element)
    raw: np.ndarray = np.frombuffer(data, np.uint8, count=packed_bytes(element, count))
    if bits >= 8:
        return raw
    each_bit = np.unpackbits(raw, count=count * bits, bitorder="little")
    return np.packbits(each_bit.reshape(count, bits), axis=1, bitorder="little").ravel()


def packed_bytes(element: str, count: int) -> int:
    return array_bytes(count, packed_width(element))
