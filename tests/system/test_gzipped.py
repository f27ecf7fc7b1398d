import gzip
import random

import pytest

from xla_bench.system import gzipped
from xla_bench.system.errors import InputError

LIMIT, STRIDE = 1 << 26, 1 << 21


@pytest.fixture
def unzipped_sizes(monkeypatch):
    sizes, chunks = [], gzipped._chunks
    monkeypatch.setattr(gzipped, "_FORECAST_EVERY_BYTES", STRIDE)
    monkeypatch.setattr(gzipped, "_chunks", lambda *args: (sizes.append(len(own[0])) or own for own in chunks(*args)))
    return sizes


def noise(size):
    return random.Random(0).randbytes(size)


def stating(size, data):
    return data[:-4] + size.to_bytes(4, "little")


BOMBS = {
    "zeros": lambda: gzip.compress(bytes(LIMIT + STRIDE), 1),
    "a trailer that lies": lambda: stating(LIMIT - 1, gzip.compress(bytes(LIMIT + STRIDE), 1)),
    "many members": lambda: gzip.compress(bytes(1 << 20)) * 65,
    "a small last member": lambda: gzip.compress(b"one line of text\n" * 2**16) * 200 + gzip.compress(b"."),
    "an ordinary start": lambda: gzip.compress(noise(3 * STRIDE), 0) + gzip.compress(bytes(1 << 20)) * 200,
    "ordinary throughout": lambda: gzip.compress(noise(1 << 15).hex().encode() + bytes(1 << 19)) * 300,
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_file_that_expands_past_the_limit_is_refused_early(kind, unzipped_sizes):
    with pytest.raises(InputError, match=r"in, once unzipped, is larger than the limit of .*on course for"):
        gzipped.unzip(BOMBS[kind](), "in", LIMIT)
    assert sum(unzipped_sizes) < LIMIT / 3


@pytest.mark.parametrize("zeros", [STRIDE - 9000, 2 * STRIDE - 9000, 3 * STRIDE - 9000, 8 * STRIDE])
def test_a_long_run_before_ordinary_bytes_is_no_reason_to_refuse(zeros, unzipped_sizes):
    content = bytes(zeros) + noise(STRIDE)
    assert gzipped.unzip(gzip.compress(content, 1), "in", LIMIT) == content


def test_members_and_padding_read_as_the_gzip_module_reads_them():
    rng = random.Random(0)
    for _ in range(100):
        members = [gzip.compress(rng.randbytes(rng.choice([0, 9, 8169, 20_000])), 1) for _ in range(rng.randint(1, 4))]
        data = b"".join(member + bytes(rng.choice([0, 0, 1, 9000])) for member in members)
        assert gzipped.unzip(data, "in", LIMIT) == gzip.decompress(data)
        for damaged in (data + b"more", data + members[0][:-1], data + stating(5, members[0])):
            with pytest.raises(InputError, match="damaged or truncated"):
                gzipped.unzip(damaged, "in", LIMIT)
