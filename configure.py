#!/usr/bin/env python3
"""Configures XLA for CPU, CUDA or ROCm. The same as `xla-bench configure`, but needs nothing installed.

./configure.py --backend CUDA --nccl
"""

# Any Python 3 must be able to read this file, if only to find a newer one.
import os
import shutil
import sys
from pathlib import Path

OLDEST_MINOR = 10


def main():
    if sys.version_info < (3, OLDEST_MINOR):
        for minor in range(20, OLDEST_MINOR - 1, -1):
            python = shutil.which("python3." + str(minor))
            if python:
                os.execv(python, [python, *sys.argv])
        sys.exit("error: configure.py needs Python 3.10 or later.\n  Install one, or use: tools/xla-bench configure")
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    from xla_bench.cli.main import main as run_command
    from xla_bench.system.errors import InputError

    try:
        return run_command(["configure", *expanded(sys.argv[1:], [])])
    except InputError as error:
        print("error: " + str(error), file=sys.stderr)
        return error.exit_status


def expanded(words, parents):
    """Expands --flagfile here, because xla-bench does it with absl-py, which a bare python3 lacks."""
    from xla_bench.system.errors import InputError
    from xla_bench.system.files import decode_text, read_input

    words = iter(words)
    for word in words:
        flag, equals, name = word.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            yield word
            continue
        path = Path(name if equals else next(words, "")).resolve()
        if path in parents:
            raise InputError("the flag file " + str(path) + " includes itself.", "Remove that --flagfile line.")
        lines = [line.strip() for line in decode_text(read_input(path, 10**6)).splitlines()]
        yield from expanded([line for line in lines if line and not line.startswith(("#", "//"))], [*parents, path])


if __name__ == "__main__":
    sys.exit(main())
