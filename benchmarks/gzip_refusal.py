"""Times how soon each command refuses a gzip file that expands past its limit. Exits with 1 if one takes over 2 s.

python -m benchmarks.gzip_refusal
"""

import gzip
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

TARGET_SECONDS = 2
PIECE_BYTES, PIECES = 1 << 24, 320
COMMANDS = ("analyze in", "view in", "run in", "compile in", "compare in in", "report in", "suite in", "llama --mix=in")


def one_member(piece: bytes, stated_size: int) -> bytes:
    """After a full flush deflate starts afresh, so one zipped piece can be repeated. The checksum is never reached."""
    zipper = zlib.compressobj(wbits=31)
    first, second = (zipper.compress(piece) + zipper.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + second * (PIECES - 1) + zipper.flush()[:-4] + (stated_size % 2**32).to_bytes(4, "little")


def main() -> int:
    zeros, text = bytes(PIECE_BYTES), b"HloModule again\n" * (PIECE_BYTES // 16)
    bombs = {
        "zeros": one_member(zeros, PIECE_BYTES * PIECES),
        "text, with a false size": one_member(text, 1_900_000_000),
        "many members": gzip.compress(zeros) * PIECES,
    }
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, bomb in bombs.items():
            Path(folder, "in").write_bytes(bomb)
            for command in COMMANDS:
                words = [sys.executable, "-m", "xla_bench", *command.replace("=in", f"={folder}/in").split()]
                began = time.perf_counter()
                done = subprocess.run([f"{folder}/in" if word == "in" else word for word in words], capture_output=True)
                seconds = time.perf_counter() - began
                if b"is larger than the limit" not in done.stderr:
                    sys.exit(f"{command} did not refuse {name} for its size: {done.stderr.decode()}")
                print(f"{name:<24} {command.split()[0]:<8} {seconds:5.2f} s", flush=True)
                slowest = max(slowest, seconds)
    holds = slowest <= TARGET_SECONDS
    print(f"The slowest took {slowest:.2f} s, at most {TARGET_SECONDS}: {'ok' if holds else 'MISSED'}")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
